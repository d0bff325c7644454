//! A response on its way to a client, in a form that costs little to write.

use std::borrow::Cow;
use std::pin::Pin;

use bytes::Bytes;

use super::upgraded::Upgraded;

/// Closes the connection without a reply, or in the middle of one.
#[derive(Debug, thiserror::Error)]
#[error("the connection is closed on purpose")]
pub struct HangUp;

pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Body,
}

pub enum Body {
    Whole(Cow<'static, [u8]>),
    Streamed(Stream),
    Upgraded(Upgraded),
}

pub type Stream = Pin<Box<dyn hyper::body::Body<Data = Bytes, Error = HangUp>>>;

impl Response {
    /// One with only a status and a body.
    pub fn plain(status: u16, text: impl Into<String>) -> Self {
        let body = Body::Whole(text.into().into_bytes().into());
        Self { status, headers: Headers::default(), body }
    }

    /// One that switches to a WebSocket.
    pub fn upgrade(mut headers: Headers, upgraded: Upgraded) -> Self {
        headers.add("connection", b"upgrade");
        headers.add("upgrade", b"websocket");
        Self { status: 101, headers, body: Body::Upgraded(upgraded) }
    }
}

/// Header lines as they go on the wire.
#[derive(Default)]
pub struct Headers {
    lines: Vec<u8>,
    pub has_length: bool,
    pub has_date: bool,
}

impl Headers {
    /// With room for the usual few.
    #[inline]
    pub fn new() -> Self {
        Self { lines: Vec::with_capacity(256), ..Self::default() }
    }

    /// `name` is in lower case, and `value` has no line break.
    #[inline(always)]
    pub fn add(&mut self, name: &str, value: &[u8]) {
        self.has_length |= name == "content-length";
        self.has_date |= name == "date";
        for part in [name.as_bytes(), b": ", value, b"\r\n"] {
            self.lines.extend_from_slice(part);
        }
    }

    pub fn set(&mut self, name: &str, value: &[u8]) {
        self.remove(|known| known == name);
        self.add(name, value);
    }

    pub fn remove(&mut self, unwanted: impl Fn(&str) -> bool) {
        if self.iter().any(|(name, _)| unwanted(name)) {
            let old = std::mem::replace(self, Self::new());
            old.iter().filter(|it| !unwanted(it.0)).for_each(|(name, value)| self.add(name, value));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.lines.split(|byte| *byte == b'\n').filter_map(|line| {
            let (name, rest) = line.split_at(line.iter().position(|byte| *byte == b':')?);
            Some((str::from_utf8(name).ok()?, rest[1..].trim_ascii()))
        })
    }

    pub fn into_lines(self) -> Vec<u8> {
        self.lines
    }
}

/// A piece of a body as a chunk. An empty one is the last (RFC 9112 section 7.1).
pub fn chunk(piece: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat()
}
