//! One connection's requests, from hyper to the model and back.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;

use http::request::Parts;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::Notify;

use super::connections::Peer;
use super::core::Core;
use super::door::Door;
use super::wire::{self, Answer};
use crate::model::slab::Handle;
use crate::units::Nanos;

/// The longest body that is read, and thrown away.
const BODY_BYTES: usize = 16 << 20;

pub struct Shared<D> {
    pub core: RefCell<Core>,
    pub door: RefCell<D>,
    pub wake_timer: Notify,
}

/// Makes hyper close the connection without a reply.
#[derive(Debug, thiserror::Error)]
#[error("the connection is closed on purpose")]
pub struct HangUp;

/// A request in the model. hyper drops it when its client leaves.
struct Pending<'a, D: Door> {
    shared: &'a Shared<D>,
    ticket: Handle,
    visit: Option<D::Visit>,
    entered: Nanos,
    /// The request's emptied map serves for the reply, and hyper passes it on to the next request.
    headers: HeaderMap,
}

impl<D: Door> Drop for Pending<'_, D> {
    fn drop(&mut self) {
        if let Some(visit) = self.visit.take() {
            let (now, reset) = self.shared.with_core(|core| core.abandon(self.ticket));
            self.shared.door.borrow_mut().leave(visit, reset.as_ref(), now);
        }
    }
}

impl<D: Door> Shared<D> {
    fn with_core<T>(&self, act: impl FnOnce(&mut Core) -> T) -> T {
        let mut core = self.core.borrow_mut();
        let result = act(&mut core);
        if core.needs_timer() {
            self.wake_timer.notify_one();
        }
        result
    }

    pub fn handle<'a>(
        &'a self,
        peer: &'a Rc<Peer>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Answer, HangUp>> + 'a {
        peer.mid_request.set(true);
        // The head holds hyper's read buffer. Unless it is gone before hyper next reads, which is
        // before it polls this future, hyper allocates another.
        let (mut pending, with_body) = match request.body().is_end_stream() {
            true => (self.enter(request.into_parts().0, peer), None),
            false => (None, Some(Box::new(request.into_parts()))),
        };
        async move {
            if let Some(mut request) = with_body {
                if !discard(&mut request.1).await? {
                    let why = "The body is over 16 MiB.\n";
                    return Ok(wire::plain(StatusCode::PAYLOAD_TOO_LARGE, why));
                }
                pending = self.enter(request.0, peer);
            }
            match &mut pending {
                Some(pending) => pending.answer(peer).await,
                None => {
                    let why = "This server is only for its run's own clients.\n";
                    Ok(wire::plain(StatusCode::BAD_REQUEST, why))
                }
            }
        }
    }

    fn enter(&self, mut head: Parts, peer: &Rc<Peer>) -> Option<Pending<'_, D>> {
        let (ticket, visit, entered) = self.with_core(|core| {
            let now = core.advance();
            let (request, visit) = self.door.borrow_mut().enter(&head, peer, core, now)?;
            Some((core.accept(now, request), Some(visit), now))
        })?;
        peer.requests.set(peer.requests.get() + 1);
        peer.idle_since.set(Nanos::NEVER);
        head.headers.clear();
        Some(Pending { shared: self, ticket, visit, entered, headers: head.headers })
    }
}

impl<D: Door> Pending<'_, D> {
    async fn answer(&mut self, peer: &Peer) -> Result<Answer, HangUp> {
        let (shared, mut waited) = (self.shared, false);
        let reply = poll_fn(|context| {
            let polled = shared.core.borrow_mut().poll_reply(self.ticket, context.waker());
            waited |= polled.is_pending();
            polled
        })
        .await;
        let now = if waited { shared.with_core(Core::advance) } else { self.entered };
        peer.idle_since.set(now);
        peer.mid_request.set(false);
        if let Some(visit) = self.visit.take() {
            shared.door.borrow_mut().leave(visit, Some(&reply), now);
        }
        let (core, headers) = (shared.core.borrow(), std::mem::take(&mut self.headers));
        wire::answer(&reply, headers, &core.server, core.clock.epoch).ok_or(HangUp)
    }
}

/// Reads a body to its end. False if it is too long.
async fn discard(body: &mut Incoming) -> Result<bool, HangUp> {
    // Before the first read, which would invite a client that asked to go on.
    if body.size_hint().lower() > BODY_BYTES as u64 {
        return Ok(false);
    }
    let mut received = 0;
    while received <= BODY_BYTES && !body.is_end_stream() {
        let Some(frame) = body.frame().await else { break };
        received += frame.map_err(|_| HangUp)?.data_ref().map_or(0, |bytes| bytes.len());
    }
    Ok(received <= BODY_BYTES)
}
