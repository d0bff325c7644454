//! What answers a listener's requests, however they were read.

use std::rc::Rc;
use std::task::{Context, Poll};

use hyper::body::Incoming;

use super::handler::{Pending, ServerContext};
use super::handshake::Handshake;
use super::head::Head;
use super::identifier::ClientIdentifier;
use super::message::{HangUp, Response};
use super::peer::Peer;
use super::prometheus;
use super::proxy::{Proxy, Relayed};
use crate::policy::outcome::Outcome;
use crate::units::Nanos;

pub struct Answerer<D> {
    pub context: Rc<ServerContext<D>>,
    pub role: Role<D>,
}

pub enum Role<D> {
    Model,
    Proxy(Rc<Proxy<D>>),
    Metrics,
}

/// A request that has been taken in. Dropping it says that its client has left.
pub enum Begun<'a, D: ClientIdentifier> {
    Model(Pending<'a, D>),
    Proxy(Relayed<'a, D>),
    Answered(Option<Response>),
}

impl<D: ClientIdentifier> Answerer<D> {
    /// `streamed` is a body that the proxy passes on as it comes.
    #[inline]
    pub fn begin(&self, head: &Head, streamed: Option<Incoming>, peer: &Rc<Peer>) -> Begun<'_, D> {
        let refusal = |status, why| Begun::Answered(Some(self.refuse(head, peer, status, why)));
        let stranger = || refusal(400, "herdsim takes only its run's own clients here");
        match &self.role {
            // Only the run's own clients come before the start, with the connections that they hold.
            Role::Model if self.context.driver.borrow().clock.is_stopped() => {
                Begun::Answered(self.adopt(head, peer))
            }
            Role::Model => {
                let mut is_handshake = false;
                let pending = self.context.accept(head, peer, |it| is_handshake = it.handshake);
                let Some(mut pending) = pending else { return stranger() };
                if is_handshake {
                    pending.opening = Handshake::of(head).map(|it| Box::new(it.response(head)));
                }
                Begun::Model(pending)
            }
            Role::Proxy(_) if head.method == "CONNECT" => {
                refusal(501, "herdsim has one fixed upstream, and takes no CONNECT")
            }
            Role::Proxy(proxy) if proxy.upstream.is_left_by(head.path) => refusal(
                400,
                "herdsim takes no `.` or `..` in a path, which could lead out of the upstream's",
            ),
            Role::Proxy(proxy) => {
                proxy.accept(head, streamed, peer).map_or_else(stranger, Begun::Proxy)
            }
            Role::Metrics => Begun::Answered(Some(prometheus::scrape(
                &mut self.context.driver.borrow_mut(),
                &*self.context.identifier.borrow(),
            ))),
        }
    }

    #[cold]
    fn adopt(&self, head: &Head, peer: &Rc<Peer>) -> Option<Response> {
        let (driver, handshake) = (&mut *self.context.driver.borrow_mut(), Handshake::of(head)?);
        let (request, _) =
            self.context.identifier.borrow_mut().identify(head, peer, driver, Nanos::ZERO)?;
        driver.adopt(request.client, peer).then(|| handshake.response(head))
    }

    /// Turns a request away before it reaches the model.
    pub fn refuse(&self, head: &Head, peer: &Rc<Peer>, status: u16, why: &str) -> Response {
        self.count(head, peer, Outcome::Status(status), why);
        Response::plain(status, format!("{why}.\n"))
    }

    /// Records a request that never reached the model.
    #[cold]
    pub fn count(&self, head: &Head, peer: &Rc<Peer>, outcome: Outcome, why: &str) {
        if !matches!(self.role, Role::Metrics) {
            self.context.with_driver(|driver| {
                driver.wire.count_cause(Some(outcome), why);
                self.context.identifier.borrow_mut().turned_away(head, peer, outcome, driver);
            });
        }
    }
}

impl<D: ClientIdentifier> Begun<'_, D> {
    #[inline]
    pub fn poll_response(
        &mut self,
        cx: &mut Context,
        peer: &Rc<Peer>,
    ) -> Poll<Result<Response, HangUp>> {
        match self {
            Self::Model(pending) => pending.poll_response(cx, peer),
            Self::Proxy(relayed) => relayed.poll_response(cx, peer),
            Self::Answered(response) => Poll::Ready(response.take().ok_or(HangUp)),
        }
    }
}
