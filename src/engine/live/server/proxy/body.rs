//! A body that streams to a client. Its request is recorded when it has ended, unless that was a
//! handshake.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::sync::mpsc::Receiver;

use super::state::Piece;
use crate::engine::live::server::handler::ServerContext;
use crate::engine::live::server::identifier::ClientIdentifier;
use crate::engine::live::server::message::HangUp;
use crate::engine::live::server::peer::Peer;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::Nanos;

pub struct Streamed<D: ClientIdentifier> {
    pub context: Rc<ServerContext<D>>,
    pub peer: Rc<Peer>,
    /// Absent once the request has been recorded.
    pub record: Option<D::Record>,
    pub reply: Reply,
    pub is_event_stream: bool,
    pub first: Bytes,
    pub rest: Receiver<Piece>,
    pub end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Whole,
    /// It is told only once what came before has been written.
    Broken,
}

impl<D: ClientIdentifier> Unpin for Streamed<D> {}

impl<D: ClientIdentifier> Streamed<D> {
    /// `cause` is how it fell short, if it did.
    fn end(&mut self, cause: Option<(Outcome, &str)>) {
        if self.end.is_some() {
            return;
        }
        self.end = Some(if cause.is_some() { End::Broken } else { End::Whole });
        let Some(record) = self.record.take() else {
            self.peer.idle_since.set(self.now());
            return self.context.with_driver(|driver| driver.release(&self.peer));
        };
        let now = self.context.with_driver(|driver| {
            cause.inspect(|(outcome, why)| driver.wire.count_cause(Some(*outcome), why));
            driver.advance()
        });
        let reply = cause.map_or(self.reply, |(outcome, _)| Reply::new(outcome));
        self.context.answered(&self.peer, record, &reply, now);
    }

    fn now(&self) -> Nanos {
        self.context.driver.borrow().clock.now()
    }
}

impl<D: ClientIdentifier> Body for Streamed<D> {
    type Data = Bytes;
    type Error = HangUp;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HangUp>>> {
        if let Some(end) = self.end {
            return Poll::Ready((end == End::Broken).then_some(Err(HangUp)));
        }
        self.peer.unread_since.set(Nanos::NEVER);
        let piece = match std::mem::take(&mut self.first) {
            first if !first.is_empty() => Some(Piece::More(first)),
            _ => ready!(self.rest.poll_recv(cx)),
        };
        let why = match piece {
            Some(Piece::More(bytes)) => {
                self.peer.unread_since.set(self.now());
                return Poll::Ready(Some(Ok(Frame::data(bytes))));
            }
            Some(Piece::Last(bytes)) => {
                self.end(None);
                return Poll::Ready(Some(Ok(Frame::data(bytes))));
            }
            Some(Piece::Broken(failure)) => format!("the upstream's answer broke off: {failure}"),
            None => "the scenario took the instance down in the middle of its answer".into(),
        };
        self.end(Some((Outcome::Reset, &why)));
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<D: ClientIdentifier> Drop for Streamed<D> {
    fn drop(&mut self) {
        self.end(match (self.peer.closed_by.get(), self.is_event_stream) {
            (Some(why), _) => Some((Outcome::Reset, why)),
            (None, true) => None,
            (None, false) => {
                Some((Outcome::Timeout, "the client left in the middle of the answer"))
            }
        });
    }
}
