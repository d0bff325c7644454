//! How servers escape a URL in their logs, and the URL that was asked for.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Escapes {
    /// A JSON value has been unescaped already.
    #[default]
    None,
    /// nginx's `\x22`, and Apache's `\"`.
    Backslash,
    /// HAProxy's `#22`.
    Hash,
    /// CloudFront encodes some characters once more, `%` among them.
    Percent,
}

impl Escapes {
    /// What cannot stand in a request line is left in percent encoding.
    pub fn undo(self, logged: &str) -> String {
        let (mut url, mut rest) = (String::with_capacity(logged.len()), logged.as_bytes());
        while let Some(&first) = rest.first() {
            let (byte, length) = self.escape(rest).unwrap_or((first, 1));
            match byte {
                b'!'..=b'~' if byte != b'#' => url.push(byte.into()),
                _ => url.push_str(percent_encoding::percent_encode_byte(byte)),
            }
            rest = &rest[length..];
        }
        url
    }

    /// The byte that the text's start stands for, and the length of its escape.
    fn escape(self, text: &[u8]) -> Option<(u8, usize)> {
        let hex = |at: usize| {
            let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
            Some((digit(at)? * 16 + digit(at + 1)?) as u8)
        };
        match (self, text) {
            (Self::Backslash, [b'\\', b'x', ..]) => Some((hex(2)?, 4)),
            (Self::Backslash, [b'\\', byte @ (b'"' | b'\\'), ..]) => Some((*byte, 2)),
            (Self::Hash, [b'#', ..]) => Some((hex(1)?, 3)),
            (Self::Percent, [b'%', ..]) => {
                let is_its_own = |byte: &u8| match byte {
                    b'%' => hex(3).is_some(),
                    _ => b"<>\"{}|\\^~[]`'".contains(byte),
                };
                Some((hex(1).filter(is_its_own)?, 3))
            }
            _ => None,
        }
    }
}
