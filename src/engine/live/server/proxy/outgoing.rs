//! A client's request as it goes to the upstream. It may hold secrets, so it has no `Debug`.

use std::cell::{Cell, RefCell};
use std::task::Waker;

use http::Method;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::task::spawn_local;

use super::hop_by_hop::{is_hop_by_hop, lowered, named_in};
use super::upstream::Upstream;
use crate::engine::live::server::handshake::Handshake;
use crate::engine::live::server::head::Head;
use crate::engine::live::server::peer::Peer;

pub struct Outgoing {
    /// The head, and the body unless that is streamed.
    pub bytes: Vec<u8>,
    pub head_only: bool,
    pub handshake: Option<Handshake>,
    /// By its method alone, since a proxy cannot know that the server honours an idempotency key
    /// (RFC 9110 section 9.2.2).
    pub idempotent: bool,
    pub stream: Option<Box<BodyStream>>,
}

/// A body that passes through as it comes, and so only once.
pub struct BodyStream {
    pub source: RefCell<Option<Incoming>>,
    pub chunked: bool,
    pub begun: Cell<bool>,
    /// That of the task that waits for its next piece.
    pub reader: Cell<Option<Waker>>,
    /// Whether the client sends it only when it is asked to.
    on_request: bool,
}

impl Outgoing {
    pub fn new(head: &Head, source: Option<Incoming>, peer: &Peer, upstream: &Upstream) -> Self {
        let held = head.body.unwrap_or_default();
        let length = source.as_ref().map_or(Some(held.len() as u64), |it| it.size_hint().exact());
        let mut out = Vec::with_capacity(256 + held.len());
        let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| out.extend_from_slice(part));
        let (path, query) = (head.path, head.query);
        let prefix = if path == "*" { "" } else { &upstream.prefix };
        put(&[head.method.as_bytes(), b" ", prefix.as_bytes(), path.as_bytes()]);
        query.inspect(|query| put(&[b"?", query.as_bytes()]));

        // A whole URL as the target goes before `Host` (RFC 9112 section 3.2.2).
        let asked = head.authority.map(str::as_bytes).or_else(|| head.header("host"));
        let host = asked.filter(|_| upstream.keeps_host).unwrap_or(upstream.authority.as_bytes());
        put(&[b" HTTP/1.1\r\nhost: ", host, b"\r\n"]);

        let named = Vec::from_iter(head.values("connection").flat_map(named_in));
        let idempotent =
            Method::from_bytes(head.method.as_bytes()).is_ok_and(|it| it.is_idempotent());
        let (mut buffer, mut on_request, mut framed) = (String::new(), false, false);
        let (mut has_host, mut has_scheme, mut forwarded_for) = (false, false, Vec::new());
        for header in head.headers {
            let (name, value) = (lowered(header.name, &mut buffer), header.value);
            let passes = !is_hop_by_hop(name) && !named.iter().any(|it| it == name);
            let mut copies = passes;
            match name {
                "host" => copies = false,
                "content-length" => (copies, framed) = (false, true),
                // hyper has taken off only the chunks, which are put on again.
                "transfer-encoding" => (copies, framed) = (length.is_none(), true),
                "expect" if value.eq_ignore_ascii_case(b"100-continue") => {
                    (copies, on_request) = (false, true)
                }
                "x-forwarded-for" if passes => {
                    forwarded_for.extend([value, b", "].concat());
                    copies = false;
                }
                "x-forwarded-host" => has_host = passes,
                "x-forwarded-proto" => has_scheme = passes,
                _ => {}
            }
            if copies {
                put(&[name.as_bytes(), b": ", value, b"\r\n"]);
            }
        }
        if let Some(length) = length.filter(|_| framed) {
            put(&[b"content-length: ", itoa::Buffer::new().format(length).as_bytes(), b"\r\n"]);
        }
        let address = peer.address_text.get_or_init(|| peer.address.to_string().into());
        put(&[b"x-forwarded-for: ", &forwarded_for, address.as_bytes(), b"\r\n"]);
        asked.filter(|_| !has_host).inspect(|host| put(&[b"x-forwarded-host: ", host, b"\r\n"]));
        if !has_scheme {
            put(&[b"x-forwarded-proto: http\r\n"]);
        }
        let handshake = Handshake::of(head);
        if handshake == Some(Handshake::WebSocket) {
            put(&[b"connection: upgrade\r\nupgrade: websocket\r\n"]);
        }
        let version = if head.is_http_1_0 { b"1.0" } else { b"1.1" };
        put(&[b"via: ", version, b" herdsim\r\n\r\n", held]);

        let stream = source.map(|source| {
            let (source, chunked) = (RefCell::new(Some(source)), length.is_none());
            let (begun, reader) = Default::default();
            Box::new(BodyStream { source, chunked, begun, reader, on_request })
        });
        Self { bytes: out, head_only: head.method == "HEAD", handshake, idempotent, stream }
    }

    /// The `Host` that it is sent with.
    pub fn host(&self) -> &str {
        let line = self.bytes.split(|byte| *byte == b'\n').nth(1).unwrap_or_default();
        str::from_utf8(&line["host: ".len()..]).unwrap_or_default().trim_end()
    }

    /// Whether all of it is still there to be sent.
    pub fn is_intact(&self) -> bool {
        self.stream.as_ref().is_none_or(|it| !it.begun.get() && it.source.borrow().is_some())
    }

    /// Reads the rest of the body into nothing. Many clients read no reply until they have sent it.
    pub fn discard_body(&self) {
        let Some(stream) = &self.stream else { return };
        stream.reader.take().into_iter().for_each(Waker::wake);
        if let Some(mut source) = stream.source.take()
            && (stream.begun.get() || !stream.on_request)
        {
            spawn_local(async move { while let Some(Ok(_)) = source.frame().await {} });
        }
    }
}
