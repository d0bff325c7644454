//! The clients' side: a request goes to the model, and the reply is the model's own or the real one.

use std::rc::Rc;
use std::task::{Context, Poll, ready};

use hyper::body::Incoming;

use super::body::Streamed;
use super::outgoing::Outgoing;
use super::state::{Answer, Proxy, Rest};
use crate::engine::live::http::Failure;
use crate::engine::live::server::handler::Pending;
use crate::engine::live::server::head::Head;
use crate::engine::live::server::identifier::ClientIdentifier;
use crate::engine::live::server::message::{Body, HangUp, Headers, Response};
use crate::engine::live::server::peer::Peer;
use crate::engine::live::server::response;
use crate::engine::live::server::upgraded::Upgraded;
use crate::model::server::Server;
use crate::model::settings::Strip;
use crate::policy::hint::is_rate_limit;
use crate::policy::outcome::Outcome;
use crate::policy::reply::{ErrorCode, HintHeader, Layer, Reply};

/// A request whose client waits. It is dropped when the client leaves.
pub struct Relayed<'a, D: ClientIdentifier> {
    proxy: &'a Proxy<D>,
    pending: Pending<'a, D>,
    request: Rc<Outgoing>,
    kind: u8,
    /// Taken once it has its reply.
    call: Option<u32>,
}

impl<D: ClientIdentifier> Drop for Relayed<'_, D> {
    fn drop(&mut self) {
        self.close(true);
    }
}

impl<D: ClientIdentifier> Proxy<D> {
    pub fn accept(
        &self,
        head: &Head,
        streamed: Option<Incoming>,
        peer: &Rc<Peer>,
    ) -> Option<Relayed<'_, D>> {
        let request = Rc::new(Outgoing::new(head, streamed, peer, &self.upstream));
        let call = self.requests.borrow_mut().open(Rc::clone(&request));
        let mut kind = 0;
        // What an idempotency key means is for the real server to say.
        let pending = self.context.accept(head, peer, |it| {
            (it.call, it.idempotent) = (call, false);
            kind = it.kind;
        })?;
        Some(Relayed { proxy: self, pending, request, kind, call: Some(call) })
    }

    /// A real answer's headers, as the hops and limits in front of the upstream leave them.
    fn relay_headers(&self, headers: &mut Headers, reply: &Reply) {
        let driver = self.context.driver.borrow();
        let is_wait = |name: &str| HintHeader::ALL.iter().any(|known| known.0 == name);
        for strip in strips(&driver.server) {
            match strip {
                Strip::RetryAfter => headers.remove(|name| is_wait(name) && !is_rate_limit(name)),
                Strip::RateLimit => headers.remove(is_rate_limit),
                Strip::ErrorCode | Strip::Server => {}
            }
        }
        if reply.layer != Layer::Backend {
            headers.set("server", response::layer_name(reply.layer, &driver.server).as_bytes());
        }
        response::add_quota(headers, reply, &driver.server, driver.clock.epoch);
    }
}

fn strips(server: &Server) -> impl Iterator<Item = &Strip> {
    server.settings().hops().iter().flat_map(|hop| &hop.uses[0].strip)
}

impl<D: ClientIdentifier> Relayed<'_, D> {
    fn close(&mut self, left: bool) -> Option<Result<Answer, Failure>> {
        let call = self.call.take()?;
        let may_be_sent = self.proxy.context.driver.borrow().server.may_send_unwanted(left);
        self.proxy.requests.borrow_mut().close(call, may_be_sent)
    }

    pub fn poll_response(
        &mut self,
        cx: &mut Context,
        peer: &Rc<Peer>,
    ) -> Poll<Result<Response, HangUp>> {
        let (mut reply, record, now) = ready!(self.pending.poll_reply(cx));
        let context = &self.proxy.context;
        let hides_body = !reply.outcome.is_success()
            && strips(&context.driver.borrow().server).any(|strip| *strip == Strip::ErrorCode);
        let (answer, status) =
            match (self.close(reply.outcome == Outcome::Reset), reply.outcome.status()) {
                (Some(Ok(answer)), Some(status)) if reply.relayed && !hides_body => {
                    (answer, status)
                }
                (answer, _) => {
                    self.request.discard_body();
                    context.with_driver(|driver| driver.release(peer));
                    context.answered(peer, record, &reply, now);
                    if reply.outcome == Outcome::LocalError {
                        let why =
                            "herdsim ran short of something on its own host. The run is not valid.";
                        let body = response::error_body("proxy_error", why);
                        return Poll::Ready(Ok(Response::plain(503, body)));
                    }
                    let response = self.pending.response(&reply)?;
                    let failure = answer.and_then(Result::err);
                    return Poll::Ready(Ok(self.with_cause(response, &reply, failure)));
                }
            };
        let Answer { mut headers, body, needs_rewriting, is_event_stream, rest } = answer;
        if needs_rewriting {
            headers = self.proxy.upstream.origin(self.request.host()).rewrite(&headers);
        }
        self.proxy.relay_headers(&mut headers, &reply);
        let kind = self.proxy.kinds.get(usize::from(self.kind));
        if let Some(listed) = kind.and_then(|kind| kind.success.as_ref()) {
            reply.outcome = Outcome::judged(status, listed.iter().any(|it| it.contains(&status)));
        }
        if matches!(rest, Rest::Nothing | Rest::Body(_)) && peer.held.get().is_some() {
            // The upstream has given a handshake an ordinary answer.
            context.with_driver(|driver| driver.release(peer));
        }
        let (rest, record) = match rest {
            Rest::Nothing => {
                self.request.discard_body();
                context.answered(peer, record, &reply, now);
                return Poll::Ready(Ok(Response {
                    status,
                    headers,
                    body: Body::Whole(body.into()),
                }));
            }
            Rest::Tunnel(tunnel) => {
                context.answered(peer, record, &Reply::new(Outcome::Accepted(101)), now);
                return Poll::Ready(Ok(Response::upgrade(headers, Upgraded::Tunnel(tunnel))));
            }
            Rest::Events(rest) => {
                context.answered(peer, record, &reply, now);
                (rest, None)
            }
            Rest::Body(rest) => (rest, Some(record)),
        };
        let body = Body::Streamed(Box::pin(Streamed {
            context: Rc::clone(context),
            peer: Rc::clone(peer),
            record,
            reply,
            is_event_stream,
            first: body.into(),
            rest,
            end: None,
        }));
        Poll::Ready(Ok(Response { status, headers, body }))
    }

    /// Says why the last try at the upstream failed, if that is what the reply is about.
    fn with_cause(&self, response: Response, reply: &Reply, failure: Option<Failure>) -> Response {
        let Some(failure) = failure else { return response };
        // What follows the first sentence is advice for those who send load.
        let why = failure.why.split(". ").next().unwrap_or_default();
        let (code, why) = match (reply.code, failure.outcome) {
            (Some(code @ (ErrorCode::BadGateway | ErrorCode::GatewayTimeout)), _) => {
                (code.name(), format!("the upstream gave no usable answer: {why}"))
            }
            (None, Outcome::Status(_)) => ("incomplete_request", why.into()),
            _ => return response,
        };
        self.proxy.context.driver.borrow_mut().wire.count_cause(Some(reply.outcome), &why);
        let message = format!("{}{}.", why[..1].to_uppercase(), &why[1..]);
        let body = Body::Whole(response::error_body(code, &message).into_bytes().into());
        Response { body, ..response }
    }
}
