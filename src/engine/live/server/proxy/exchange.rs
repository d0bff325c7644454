//! One request and its answer on a connection to the upstream. Both flow at once, since a server
//! may answer before it has read the body (RFC 9112 section 9.5).

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use hyper::body::Body;
use tokio::time::{Instant, sleep};

use super::outgoing::Outgoing;
use super::received::Received;
use crate::engine::live::http::{Connection, Failure, Framing, poll_reply, poll_write_all};
use crate::engine::live::server::handshake::Handshake;
use crate::engine::live::server::message::chunk;
use crate::policy::outcome::Outcome;
use crate::units::Nanos;

/// Once this much of a body has been read, it is passed on before any more is.
pub const PIECE_BYTES: usize = 32 << 10;

pub struct Exchange<'a> {
    pub connection: Connection,
    pub received: Received,
    /// Whether the answer has ended.
    pub whole: bool,
    request: &'a Outgoing,
    framing: Framing,
    upload: Upload,
    /// What is left of the head, and of the latest piece of a streamed body.
    unwritten: Chain<&'a [u8], Bytes>,
    written: usize,
    /// Whether either side has sent or taken anything since this was last cleared.
    progressed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Upload {
    /// The client has more of the body to come.
    Streaming,
    Ending,
    Done,
    /// The upstream reads no more, but may have answered.
    Refused,
}

impl<'a> Exchange<'a> {
    pub fn new(connection: Connection, request: &'a Outgoing) -> Self {
        let framing = if request.head_only { Framing::head_only() } else { Framing::default() };
        Self {
            connection,
            received: Received::default(),
            whole: false,
            request,
            framing: framing.without_limit(),
            upload: if request.stream.is_some() { Upload::Streaming } else { Upload::Ending },
            unwritten: request.bytes.as_slice().chain(Bytes::new()),
            written: 0,
            progressed: false,
        }
    }

    pub fn is_reusable(&self) -> bool {
        self.whole && self.framing.keeps_alive() && self.upload == Upload::Done
    }

    /// Goes on until the answer is whole, or until `enough` of it has come and the rest has not.
    pub async fn read(
        &mut self,
        timeout: Nanos,
        enough: impl Fn(&Received) -> bool,
    ) -> Result<(), Failure> {
        let mut silence = pin!(sleep(timeout.into()));
        let mut has_waited = false;
        poll_fn(|cx| {
            let written = self.written;
            self.poll_upload(cx)?;
            self.progressed = self.written > written;
            if self.poll_answer(cx)?.is_ready() || enough(&self.received) {
                return Poll::Ready(Ok(()));
            }
            if std::mem::replace(&mut has_waited, true) && self.progressed {
                silence.as_mut().reset(Instant::now() + timeout.into());
            }
            ready!(silence.as_mut().poll(cx));
            Poll::Ready(Err(
                if self.upload == Upload::Streaming && !self.unwritten.has_remaining() {
                    let why = format!("the client sent no more of its body for {timeout}");
                    Failure::new(Outcome::Status(408), why)
                } else {
                    let why = format!("the server was silent for {timeout} (--upstream-timeout)");
                    Failure::new(Outcome::Timeout, why)
                },
            ))
        })
        .await
    }

    /// Ready once the answer is whole, or a whole piece of it is waiting.
    fn poll_answer(&mut self, cx: &mut Context) -> Poll<Result<(), Failure>> {
        while !self.whole && self.received.body.len() < PIECE_BYTES {
            let Self { connection, framing, received, written, .. } = self;
            let whole = ready!(poll_reply(connection.stream(), cx, framing, received, *written))?;
            if received.status == Some(101) && self.request.handshake != Some(Handshake::WebSocket)
            {
                received.fault = Some("the server switched protocols without being asked");
            }
            if let Some(why) = received.fault {
                return Poll::Ready(Err(Failure::new(Outcome::ProtocolError, why)));
            }
            (self.whole, self.progressed) = (whole, true);
        }
        Poll::Ready(Ok(()))
    }

    /// Sends as much as there is and as the upstream takes. It fails only by the client's fault.
    fn poll_upload(&mut self, cx: &mut Context) -> Result<(), Failure> {
        while matches!(self.upload, Upload::Streaming | Upload::Ending) {
            let Self { connection, unwritten, written, .. } = self;
            match poll_write_all(connection.stream(), cx, unwritten, written) {
                Poll::Pending => break,
                Poll::Ready(Err(_)) => self.upload = Upload::Refused,
                Poll::Ready(Ok(())) if self.upload == Upload::Ending => self.upload = Upload::Done,
                Poll::Ready(Ok(())) if self.poll_body(cx)?.is_pending() => break,
                Poll::Ready(Ok(())) => {}
            }
        }
        Ok(())
    }

    /// Takes the next piece of the client's body.
    fn poll_body(&mut self, cx: &mut Context) -> Poll<Result<(), Failure>> {
        let broke_off = || Failure::new(Outcome::Status(400), "the client's body broke off");
        let stream = self.request.stream.as_ref().ok_or_else(broke_off)?;
        let mut source = stream.source.borrow_mut();
        let source = source.as_mut().ok_or_else(broke_off)?;
        stream.begun.set(true);
        stream.reader.set(Some(cx.waker().clone()));
        let frame = ready!(Pin::new(source).poll_frame(cx)).transpose().map_err(|_| broke_off())?;
        // Trailers come last, and are dropped (RFC 9112 section 7.1.2).
        let data = frame.and_then(|frame| frame.into_data().ok());
        self.upload = if data.is_some() { Upload::Streaming } else { Upload::Ending };
        *self.unwritten.last_mut() = match data {
            Some(data) if data.is_empty() || !stream.chunked => data,
            Some(data) => chunk(&data).into(),
            None if stream.chunked => chunk(&[]).into(),
            None => Bytes::new(),
        };
        Poll::Ready(Ok(()))
    }
}
