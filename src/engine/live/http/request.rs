//! A request that is ready to send, over either protocol. It may hold secrets, so it has no `Debug`.

use std::sync::Arc;

use bytes::Bytes;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};

use super::encoding::in_url;
use super::list::says_close;

pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// Headers about one HTTP/1.1 connection, which HTTP/2 forbids (RFC 9113 section 8.2.2).
pub(super) const OF_CONNECTION: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "te", "upgrade"];

const OF_BODY: [&str; 5] =
    ["content-length", "content-type", "content-encoding", "content-language", "content-location"];

/// A header added to one request. The name is in lower case.
pub type Header = (HeaderName, Vec<u8>);

pub(super) fn takes_body(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}

fn is_idempotency_key(name: &HeaderName) -> bool {
    name == IDEMPOTENCY_KEY || name == "x-idempotency-key"
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub body: Bytes,
    /// The HTTP/1.1 request up to its blank line.
    pub head: Vec<u8>,
    /// Whether it says `Connection: close`, which rules out another (RFC 9112 section 9.6).
    pub closes: bool,
    has_key: bool,
    origin: Arc<(Scheme, Authority)>,
    /// The head as HTTP/2 sends it, where that is worth keeping.
    http2: Option<Box<(Uri, HeaderMap)>>,
}

impl Request {
    /// One with no head or body yet. `origin` is for HTTP/2, which may have no Host header to go by.
    pub(super) fn bare(method: Method, origin: (Scheme, Authority), headers: &HeaderMap) -> Self {
        let closes = headers.get_all(header::CONNECTION).iter().any(|it| says_close(it.as_bytes()));
        let (has_key, origin) = (headers.keys().any(is_idempotency_key), Arc::new(origin));
        Self { method, body: Bytes::new(), head: Vec::new(), closes, has_key, origin, http2: None }
    }

    /// Another of the same kind. `head` is without Content-Length.
    pub(super) fn with(&self, mut head: Vec<u8>, has_length: bool, body: Bytes) -> Self {
        if has_length {
            for part in ["content-length: ", itoa::Buffer::new().format(body.len()), "\r\n"] {
                head.extend(part.as_bytes());
            }
        }
        let (method, origin) = (self.method.clone(), Arc::clone(&self.origin));
        Self { method, body, head, origin, http2: None, ..*self }
    }

    /// The same with another method and path. A method that takes no body loses it.
    pub fn aimed_at(&self, method: Method, path_and_query: &str) -> Self {
        let head = self.head_without(&method, path_and_query, &["content-length"]);
        let has_length = takes_body(&method);
        let body = if has_length { self.body.clone() } else { Bytes::new() };
        Self { method, ..self.with(head, has_length, body) }
    }

    /// The request that follows a redirect with this status, as the Fetch standard has it.
    pub fn redirected(&self, status: u16, path_and_query: &str) -> Self {
        let becomes_get = match status {
            303 => self.method != Method::HEAD,
            301 | 302 => self.method == Method::POST,
            _ => false,
        };
        let (method, dropped, body) = match becomes_get {
            true => (Method::GET, &OF_BODY[..], Bytes::new()),
            false => (self.method.clone(), &[][..], self.body.clone()),
        };
        let head = self.head_without(&method, path_and_query, dropped);
        Self { method, ..self.with(head, false, body) }
    }

    /// The same without its `Cookie` headers, and what they held.
    pub fn take_cookies(&self) -> (Self, Vec<u8>) {
        let values = self.header_lines().filter_map(|line| line.strip_prefix(b"cookie:"));
        let cookies = Vec::from_iter(values.map(<[u8]>::trim_ascii)).join(&b"; "[..]);
        let head = self.head_without(&self.method, self.path_and_query(), &["cookie"]);
        (self.with(head, false, self.body.clone()), cookies)
    }

    /// It may be secret.
    pub fn path_and_query(&self) -> &str {
        let target = self.head.split(|byte| *byte == b' ').nth(1);
        target.and_then(|it| str::from_utf8(it).ok()).unwrap_or("/")
    }

    fn header_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.head.split_inclusive(|byte| *byte == b'\n').skip(1)
    }

    fn head_without(&self, method: &Method, path_and_query: &str, names: &[&str]) -> Vec<u8> {
        let is_kept = |line: &&[u8]| {
            let name = line.split(|byte| *byte == b':').next().unwrap_or_default();
            names.iter().all(|dropped| dropped.as_bytes() != name)
        };
        let mut head = format!("{method} {} HTTP/1.1\r\n", in_url(path_and_query)).into_bytes();
        self.header_lines().filter(is_kept).for_each(|line| head.extend(line));
        head
    }

    /// As HTTP/1.1 sends it, with `extra` headers, up to the end of this much of its body.
    #[inline]
    pub fn bytes(&self, extra: &[Header], body: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.head.len() + 128 + body.len());
        bytes.extend(&self.head);
        for (name, value) in extra {
            for part in [name.as_ref(), b": ".as_slice(), value, b"\r\n"] {
                bytes.extend(part);
            }
        }
        bytes.extend(b"\r\n");
        bytes.extend(body);
        bytes
    }

    /// Makes it cheaper to send many times.
    pub fn reusable(self) -> Self {
        Self { http2: self.head_for_http2().map(Box::new), ..self }
    }

    /// Whether sending it twice does no harm (RFC 9110 section 9.2.2).
    pub fn is_idempotent(&self, extra: &[Header]) -> bool {
        self.method.is_idempotent()
            || self.has_key
            || extra.iter().any(|header| is_idempotency_key(&header.0))
    }

    /// Absent if its path is too long for a URI.
    pub fn for_http2(&self, extra: &[Header]) -> Option<http::Request<()>> {
        let (uri, mut headers) =
            self.http2.as_deref().cloned().or_else(|| self.head_for_http2())?;
        // HTTP/2 takes white space around a value for a malformed request.
        headers.extend(extra.iter().filter(|extra| extra.0 != header::CONNECTION).filter_map(
            |(name, value)| Some((name.clone(), HeaderValue::from_bytes(value.trim_ascii()).ok()?)),
        ));
        let mut request = http::Request::new(());
        (*request.method_mut(), *request.uri_mut()) = (self.method.clone(), uri);
        *request.headers_mut() = headers;
        Some(request)
    }

    /// Reads our own head back, so that both protocols send what one piece of code wrote.
    fn head_for_http2(&self) -> Option<(Uri, HeaderMap)> {
        let mut lines = self.head.trim_ascii_end().split(|byte| *byte == b'\n');
        let path = lines.next()?.split(|byte| *byte == b' ').nth(1)?;
        let (scheme, mut authority) = (*self.origin).clone();
        let mut headers = HeaderMap::new();
        for line in lines {
            let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
            let (name, value) = (HeaderName::from_bytes(name).ok()?, value[1..].trim_ascii());
            if name == header::HOST {
                authority = value.try_into().ok()?;
            } else if !OF_CONNECTION.contains(&name.as_str())
                || name == header::TE && value == b"trailers"
            {
                headers.append(name, HeaderValue::from_bytes(value).ok()?);
            }
        }
        let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(path);
        Some((uri.build().ok()?, headers))
    }
}
