//! A request for a connection that stays open, and the built-in server's answer to it.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::Frame;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::head::Head;
use super::message::{Body, HangUp, Headers, Response};
use super::upgraded::Upgraded;
use crate::engine::live::http::{EVENT_STREAM, is_event_stream, items};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handshake {
    WebSocket,
    /// As a browser's EventSource asks for them. A POST that streams its answer is ordinary work.
    Events,
}

impl Handshake {
    #[inline]
    pub fn of(head: &Head) -> Option<Self> {
        if head.method != "GET" {
            return None;
        }
        let mut upgrades = head.values("upgrade").flat_map(items);
        if upgrades.any(|it| it.eq_ignore_ascii_case(b"websocket")) && !head.is_http_1_0 {
            return Some(Self::WebSocket);
        }
        head.header("accept").is_some_and(is_event_stream).then_some(Self::Events)
    }

    /// The answer that opens the connection. Nothing is ever sent on it.
    pub fn response(self, head: &Head) -> Response {
        let mut headers = Headers::new();
        headers.add("server", b"herdsim-backend");
        if self == Self::Events {
            headers.add("content-type", EVENT_STREAM.as_bytes());
            headers.add("cache-control", b"no-cache");
            // Otherwise nginx holds the head back until a buffer has filled.
            headers.add("x-accel-buffering", b"no");
            return Response { status: 200, headers, body: Body::Streamed(Box::pin(NoEvents)) };
        }
        let key = head.header("sec-websocket-key").unwrap_or_default();
        headers.add("sec-websocket-accept", derive_accept_key(key).as_bytes());
        // A browser that offers subprotocols fails unless one is chosen.
        if let Some(first) = head.values("sec-websocket-protocol").flat_map(items).next() {
            headers.add("sec-websocket-protocol", first);
        }
        Response::upgrade(headers, Upgraded::Silent)
    }
}

struct NoEvents;

impl hyper::body::Body for NoEvents {
    type Data = Bytes;
    type Error = HangUp;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HangUp>>> {
        Poll::Pending
    }
}
