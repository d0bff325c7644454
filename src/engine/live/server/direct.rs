//! Answers plain requests without hyper, which would add a tenth to their cost and 16 KB of
//! buffers to each connection.
//!
//! A request is plain if one read brings exactly all of it, and nothing in it bears on framing but
//! one `Content-Length`. At the first that is not, the connection goes to hyper for good. So
//! nothing is rejected here, and hyper alone judges what is malformed.

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::StatusCode;
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

use super::answerer::{Answerer, Begun};
use super::head::{Head, split_target};
use super::identifier::ClientIdentifier;
use super::message::{Body, Response, Stream, chunk};
use super::peer::Peer;
use super::upgraded::Upgraded;
use crate::engine::live::http::says_close;

const READ_BYTES: usize = 16 << 10;
const MOST_HEADERS: usize = 64;

/// What a request asks of the way that it is answered.
#[derive(Clone, Copy)]
struct Manner {
    head_only: bool,
    closes: bool,
}

/// What follows a response's first write.
enum Rest {
    Nothing,
    Stream { body: Stream, chunked: bool },
    Upgraded(Upgraded),
}

struct Connection<'a> {
    stream: &'a mut TcpStream,
    /// Bytes that are not one plain request.
    unread: Vec<u8>,
}

/// Serves until the connection ends, or until it has bytes that are for hyper, which it returns.
pub async fn serve<D: ClientIdentifier>(
    stream: &mut TcpStream,
    answerer: &Answerer<D>,
    peer: &Rc<Peer>,
) -> Option<Vec<u8>> {
    let mut connection = Connection { stream, unread: Vec::new() };
    while connection.unread.is_empty() {
        let mut open: Option<(Begun<D>, Manner)> = None;
        let answered = poll_fn(|cx| {
            if open.is_none() {
                ready!(connection.poll_read(cx, |bytes| {
                    open = parse(bytes, |head| answerer.begin(head, None, peer));
                    open.is_some()
                }));
            }
            let Some((begun, manner)) = &mut open else { return Poll::Ready(None) };
            match begun.poll_response(cx, peer) {
                Poll::Ready(response) => Poll::Ready(Some((response, *manner))),
                Poll::Pending => connection.poll_closed(cx).map(|()| None),
            }
        });
        let Some((response, manner)) = answered.await else { break };
        drop(open);
        let (bytes, rest) =
            encode(response.ok()?, manner, answerer.context.driver.borrow_mut().date());
        connection.stream.write_all(&bytes).await.ok()?;
        match rest {
            Rest::Nothing => {}
            Rest::Stream { body, chunked } => {
                Box::pin(connection.write_stream(body, chunked)).await?
            }
            Rest::Upgraded(upgraded) => {
                Box::pin(upgraded.serve(connection.stream, connection.unread)).await;
                return None;
            }
        }
        if manner.closes {
            return None;
        }
    }
    Some(connection.unread).filter(|unread| !unread.is_empty())
}

impl Connection<'_> {
    /// Reads once, and keeps the bytes unless `take` takes them. None come at the end.
    #[inline]
    fn poll_read(&mut self, cx: &mut Context, take: impl FnOnce(&[u8]) -> bool) -> Poll<()> {
        let mut space = [MaybeUninit::uninit(); READ_BYTES];
        let mut buffer = ReadBuf::uninit(&mut space);
        _ = ready!(Pin::new(&mut *self.stream).poll_read(cx, &mut buffer));
        if !take(buffer.filled()) {
            self.unread = buffer.filled().into();
        }
        Poll::Ready(())
    }

    /// Ready if the client has left. As in hyper, that goes unseen behind a pipelined request.
    fn poll_closed(&mut self, cx: &mut Context) -> Poll<()> {
        if self.unread.is_empty() {
            ready!(self.poll_read(cx, |_| false));
        }
        if self.unread.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    async fn write_stream(&mut self, mut body: Stream, chunked: bool) -> Option<()> {
        loop {
            let next = poll_fn(|cx| match body.as_mut().poll_frame(cx) {
                Poll::Pending => self.poll_closed(cx).map(|()| None),
                ready => ready.map(Some),
            });
            let frame = next.await?.transpose().ok()?;
            let is_last = frame.is_none();
            let piece = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
            match chunked && (is_last || !piece.is_empty()) {
                true => self.stream.write_all(&chunk(&piece)).await.ok()?,
                false => self.stream.write_all(&piece).await.ok()?,
            }
            if is_last {
                return Some(());
            }
        }
    }
}

/// Gives `begin` the request, if the bytes are exactly one plain one.
#[inline]
fn parse<T>(bytes: &[u8], begin: impl FnOnce(&Head) -> T) -> Option<(T, Manner)> {
    let mut space = [const { MaybeUninit::uninit() }; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut []);
    let httparse::Status::Complete(used) =
        request.parse_with_uninit_headers(bytes, &mut space).ok()?
    else {
        return None;
    };
    let (method, target, body) = (request.method?, request.path?, &bytes[used..]);
    let (mut length, mut closes) = (None, false);
    for header in request.headers.iter() {
        let is = |name: &str| header.name.eq_ignore_ascii_case(name);
        if is("connection") {
            closes |= says_close(header.value);
        } else if is("transfer-encoding")
            || is("expect")
            || (is("content-length") && length.replace(header.value).is_some())
        {
            return None;
        }
    }
    let is_whole = match length {
        None => body.is_empty(),
        Some(length) => length == itoa::Buffer::new().format(body.len()).as_bytes(),
    };
    let is_path = target.starts_with('/') && !target.contains('#');
    if !is_whole || !is_path || request.version != Some(1) || method == "CONNECT" {
        return None;
    }
    let ((path, query), headers) = (split_target(target), &*request.headers);
    let head = Head { method, path, query, headers, body: Some(body), ..Head::default() };
    Some((begin(&head), Manner { head_only: method == "HEAD", closes }))
}

#[inline]
fn encode(response: Response, manner: Manner, date: &[u8]) -> (Vec<u8>, Rest) {
    let Response { status, mut headers, body } = response;
    let (whole, rest) = match body {
        Body::Whole(bytes) => (bytes, Rest::Nothing),
        Body::Streamed(body) => {
            (Default::default(), Rest::Stream { body, chunked: !headers.has_length })
        }
        Body::Upgraded(upgraded) => (Default::default(), Rest::Upgraded(upgraded)),
    };
    let never_has_body = matches!(status, 101 | 204 | 304);
    // A real answer to HEAD has no body to tell the length from.
    let is_framed = headers.has_length || never_has_body || (manner.head_only && whole.is_empty());
    if !is_framed && matches!(rest, Rest::Stream { .. }) {
        headers.add("transfer-encoding", b"chunked");
    } else if !is_framed {
        headers.add("content-length", itoa::Buffer::new().format(whole.len()).as_bytes());
    }
    if manner.closes && status != 101 {
        headers.add("connection", b"close");
    }
    if !headers.has_date {
        headers.add("date", date);
    }
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    let (reason, lines) = (status.canonical_reason().unwrap_or_default(), headers.into_lines());
    let whole = if manner.head_only || never_has_body { &[][..] } else { &whole };
    let mut bytes = Vec::with_capacity(64 + lines.len() + whole.len());
    for part in [b"HTTP/1.1 ", status.as_str().as_bytes(), b" ", reason.as_bytes(), b"\r\n"] {
        bytes.extend_from_slice(part);
    }
    for part in [&lines[..], b"\r\n", whole] {
        bytes.extend_from_slice(part);
    }
    (bytes, rest)
}
