//! A request's way into the model, and its reply's way out.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::sync::Notify;

use super::driver::ServerDriver;
use super::head::Head;
use super::identifier::ClientIdentifier;
use super::message::{HangUp, Response};
use super::peer::Peer;
use super::response;
use crate::model::request::Request;
use crate::model::slab::Handle;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::Nanos;

pub struct ServerContext<D> {
    pub driver: RefCell<ServerDriver>,
    pub identifier: RefCell<D>,
    pub wake_timer: Notify,
}

/// A request in the model. It is dropped when its client leaves.
pub struct Pending<'a, D: ClientIdentifier> {
    context: &'a ServerContext<D>,
    ticket: Handle,
    record: Option<D::Record>,
    /// When it was accepted, until it has had to wait.
    accepted: Option<Nanos>,
    /// The answer to a handshake, if it succeeds.
    pub opening: Option<Box<Response>>,
}

impl<D: ClientIdentifier> Drop for Pending<'_, D> {
    fn drop(&mut self) {
        if let Some(record) = self.record.take() {
            let (now, reset) = self.context.with_driver(|driver| driver.abandon(self.ticket));
            self.context.identifier.borrow_mut().finish(record, reset.as_ref(), now);
        }
    }
}

impl<D: ClientIdentifier> ServerContext<D> {
    pub fn with_driver<T>(&self, act: impl FnOnce(&mut ServerDriver) -> T) -> T {
        let mut driver = self.driver.borrow_mut();
        let result = act(&mut driver);
        if driver.needs_timer() {
            self.wake_timer.notify_one();
        }
        result
    }

    /// Hands a request to the model, once `adapt` has had the last word on it.
    #[inline]
    pub fn accept(
        &self,
        head: &Head,
        peer: &Rc<Peer>,
        adapt: impl FnOnce(&mut Request),
    ) -> Option<Pending<'_, D>> {
        let (ticket, record, accepted) = self.with_driver(|driver| {
            let now = driver.advance();
            let (mut request, record) =
                self.identifier.borrow_mut().identify(head, peer, driver, now)?;
            adapt(&mut request);
            Some((driver.accept(now, request, peer), Some(record), Some(now)))
        })?;
        peer.requests.set(peer.requests.get() + 1);
        peer.idle_since.set(Nanos::NEVER);
        Some(Pending { context: self, ticket, record, accepted, opening: None })
    }

    /// The last of a reply is about to be written.
    pub fn answered(&self, peer: &Peer, record: D::Record, reply: &Reply, now: Nanos) {
        if peer.held.get().is_none() {
            peer.idle_since.set(now);
        }
        self.identifier.borrow_mut().finish(record, Some(reply), now);
    }
}

impl<D: ClientIdentifier> Pending<'_, D> {
    /// The model's reply, with the record to finish and the time.
    #[inline]
    pub fn poll_reply(&mut self, cx: &mut Context) -> Poll<(Reply, D::Record, Nanos)> {
        let accepted = self.accepted.take();
        let reply = ready!(self.context.driver.borrow_mut().poll_reply(self.ticket, cx.waker()));
        let now = accepted.unwrap_or_else(|| self.context.with_driver(ServerDriver::advance));
        Poll::Ready((reply, self.record.take().expect("a request has one reply"), now))
    }

    #[inline]
    pub fn poll_response(
        &mut self,
        cx: &mut Context,
        peer: &Peer,
    ) -> Poll<Result<Response, HangUp>> {
        let (mut reply, record, now) = ready!(self.poll_reply(cx));
        if let Some(opening) = self.opening.take_if(|_| reply.outcome.is_success()) {
            reply.outcome = Outcome::judged(opening.status, true);
            self.context.answered(peer, record, &reply, now);
            return Poll::Ready(Ok(*opening));
        }
        self.context.answered(peer, record, &reply, now);
        Poll::Ready(self.response(&reply))
    }

    #[inline]
    pub fn response(&self, reply: &Reply) -> Result<Response, HangUp> {
        let driver = self.context.driver.borrow();
        response::of_reply(reply, &driver.server, driver.clock.epoch).ok_or(HangUp)
    }
}
