//! What is kept of an attempt's replies: the headers that matter to it, and the start of the last body.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

/// The longest body that a capture reads, packed or unpacked.
pub const BODY_BYTES: usize = 1 << 20;
const TOO_LONG: &str = "the reply is longer than 1 MiB";

/// It may hold secrets, so it has no `Debug`.
#[derive(Default)]
pub struct Content {
    /// Each as `name:value`. Those of redirects come first.
    headers: Vec<Vec<u8>>,
    /// Where the last reply's begin.
    last: usize,
    pub body: Vec<u8>,
}

impl Content {
    pub fn next_reply(&mut self) {
        self.last = self.headers.len();
        self.body.clear();
    }

    pub fn keep(&mut self, name: &str, value: &[u8]) {
        self.headers.push([name.as_bytes(), b":", value].concat());
    }

    /// The last reply's values of a header.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.headers[self.last..].iter().filter_map(move |line| value_of(line, name))
    }

    pub fn header<'a>(&'a self, name: &'a str) -> Option<&'a [u8]> {
        self.all(name).next()
    }

    /// Those, and then the values in the redirects that led to it, latest first.
    pub fn of_any_reply<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let earlier = self.headers[..self.last].iter().rev();
        self.all(name).chain(earlier.filter_map(move |line| value_of(line, name)))
    }

    pub fn is_html(&self) -> bool {
        let media = self.header("content-type").unwrap_or_default().to_ascii_lowercase();
        media.starts_with(b"text/html") || media.starts_with(b"application/xhtml")
    }

    pub fn is_packed(&self) -> bool {
        self.header("content-encoding").is_some()
    }

    pub fn whole_body(&self) -> Result<Cow<'_, [u8]>, &'static str> {
        if self.body.is_empty() {
            return Err("the reply has no body");
        }
        match self.unpack(BODY_BYTES + 1) {
            (body, _) if body.len().max(self.body.len()) > BODY_BYTES => Err(TOO_LONG),
            (body, unpacked) => unpacked.map(|()| body),
        }
    }

    /// As much of the body as can be unpacked, up to `most` bytes, and why no more can.
    pub fn unpack(&self, most: usize) -> (Cow<'_, [u8]>, Result<(), &'static str>) {
        let packed = self.body.as_slice();
        let Some(coding) = self.header("content-encoding") else { return (packed.into(), Ok(())) };
        let decoder: Box<dyn Read> = match coding.trim_ascii().to_ascii_lowercase().as_slice() {
            b"" | b"identity" => return (packed.into(), Ok(())),
            b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(packed)),
            b"deflate" if packed.first().is_some_and(|it| it & 0x0f == 8) => {
                Box::new(ZlibDecoder::new(packed))
            }
            // Some servers leave out zlib's wrapper (RFC 9110 section 8.4.1.2).
            b"deflate" => Box::new(DeflateDecoder::new(packed)),
            _ => {
                let why = "the reply is compressed, but not by gzip or deflate. Ask for no other in Accept-Encoding";
                return (Cow::default(), Err(why));
            }
        };
        let mut body = Vec::new();
        let read = decoder.take(most as u64).read_to_end(&mut body);
        (body.into(), read.map(drop).map_err(|_| "the reply's compression is damaged"))
    }
}

fn value_of<'a>(line: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (own, rest) = line.split_at_checked(name.len())?;
    rest.strip_prefix(b":").filter(|_| own.eq_ignore_ascii_case(name.as_bytes()))
}
