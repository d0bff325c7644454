//! One HTTP/2 connection, and an exchange on one of its streams.

use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::Reason;
use h2::client::SendRequest;
use tokio::io::{AsyncRead, AsyncWrite};

use super::failure::ReplyProgress::{self, Begun, NotBegun};
use super::failure::{Delivery, Failure};
use super::framing::{ENDLESS, HEAD_BYTES, REPLY_BYTES, ReplySink};
use super::request::{Header, Request};
use crate::policy::outcome::Outcome;

/// The fewest streams that RFC 9113 section 6.5.2 advises a server to allow.
pub const MOST_STREAMS: usize = 100;

/// A handle on a connection, which closes when its last handle is dropped.
#[derive(Clone)]
pub struct Http2(SendRequest<Bytes>);

impl Http2 {
    pub(super) async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, Failure> {
        let mut builder = h2::client::Builder::new();
        builder
            .enable_push(false)
            .max_header_list_size(HEAD_BYTES as u32)
            .initial_window_size(1 << 20)
            .initial_connection_window_size(4 << 20)
            // Late replies to attempts that timed out would otherwise end the whole connection.
            .max_local_error_reset_streams(None);
        let failed = |error| failure(&error, NotBegun).with(Delivery::Failed);
        let (sender, mut connection) = builder.handshake(stream).await.map_err(failed)?;
        let ping = connection.ping_pong();
        tokio::spawn(connection);
        // The server's settings come before its answer, and say how many streams it takes.
        if let Some(mut ping) = ping {
            ping.ping(h2::Ping::opaque()).await.map_err(failed)?;
        }
        Ok(Self(sender))
    }

    /// How many requests it may carry at once, so that none waits unseen for a free stream.
    pub fn stream_limit(&self) -> usize {
        self.0.current_max_send_streams().clamp(1, MOST_STREAMS)
    }

    pub(super) fn is_usable(&mut self) -> bool {
        matches!(self.0.poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Ok(())))
    }

    pub(super) async fn exchange(
        &mut self,
        request: &Request,
        extra: &[Header],
        sink: &mut impl ReplySink,
    ) -> Result<(), Failure> {
        let too_long = || Failure::new(Outcome::LocalError, "the path is too long for HTTP/2");
        let head = request.for_http2(extra).ok_or_else(too_long)?;
        let sent = self.0.send_request(head, request.body.is_empty());
        let (reply, mut body) = sent.map_err(|error| match failure(&error, NotBegun) {
            ours if ours.outcome == Outcome::LocalError => ours,
            closed => closed.with(Delivery::NotSent),
        })?;
        if !request.body.is_empty() {
            // If the stream has been reset, the reply says why.
            _ = body.send_data(request.body.clone(), true);
        }
        let (head, mut body) = reply.await.map_err(|error| failure(&error, NotBegun))?.into_parts();
        sink.head(
            head.status.as_u16(),
            head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())),
        );
        let mut received = 0;
        while let Some(bytes) = body.data().await {
            let bytes = bytes.map_err(|error| failure(&error, Begun))?;
            received += bytes.len() as u64;
            if received > REPLY_BYTES && !head.headers.contains_key(http::header::CONTENT_LENGTH) {
                return Err(Failure::new(Outcome::ProtocolError, ENDLESS));
            }
            sink.body(&bytes);
            _ = body.flow_control().release_capacity(bytes.len());
        }
        Ok(())
    }
}

fn failure(error: &h2::Error, reply: ReplyProgress) -> Failure {
    // The error's own text is not used where it may hold what the server wrote.
    match (error.get_io(), error.reason()) {
        (Some(io), _) if io.kind() == std::io::ErrorKind::InvalidData => {
            Failure::new(Outcome::TlsError, io.to_string())
        }
        (Some(io), _) => Failure::broken(io, reply),
        (None, Some(reason)) if error.is_remote() => {
            let frame = if error.is_go_away() { "GOAWAY" } else { "RST_STREAM" };
            // GOAWAY fails only the streams that it names as unprocessed.
            let delivery = match (reply == Begun, error.is_go_away(), reason) {
                (false, true, Reason::NO_ERROR) => Delivery::Retired,
                (false, true, _) | (false, _, Reason::REFUSED_STREAM) => Delivery::Refused,
                _ => Delivery::Failed,
            };
            Failure::new(Outcome::Reset, format!("the server sent {frame} with {reason:?}"))
                .with(delivery)
        }
        (None, Some(reason)) => Failure::new(
            Outcome::ProtocolError,
            format!("the reply is not valid HTTP/2 ({reason})"),
        ),
        (None, None) => Failure::new(
            Outcome::LocalError,
            format!("the request cannot be sent over HTTP/2 ({error})"),
        ),
    }
}
