//! One attempt on the wire. Dropping it closes its connection, which is how a client gives up.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::browser::Browser;
use super::context::{ClientContext, NO_REPLY, Origin};
use super::pool::{Lease, Owner};
use super::reply_reader::ReplyReader;
use super::state::DueAttempt;
use crate::engine::live::clock::Clock;
use crate::engine::live::http::{Delivery, Failure, Header, Request};
use crate::policy::reply::Reply;

/// Times that one attempt is sent again to an HTTP/2 server that refuses it.
const MOST_REFUSALS: u8 = 5;

struct Attempt<'a> {
    context: &'a ClientContext,
    clock: Clock,
    send: DueAttempt,
    owner: Owner,
    headers: Vec<Header>,
    reader: ReplyReader<'a>,
    browser: Browser<'a>,
    stage: AttemptStage,
    refusals: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AttemptStage {
    Connecting,
    Exchanging,
    Ended,
}

pub async fn attempt(context: Arc<ClientContext>, clock: Clock, send: DueAttempt) {
    let request = &send.request;
    let group = usize::from(request.group);
    let route = context.routes.of(request.kind);
    let mut attempt = Attempt {
        context: &context,
        clock,
        send,
        owner: context.owner(request.group, request.client),
        headers: context.identity.headers(
            route.has_key,
            request,
            &context.settings.groups[group],
            request.client - context.first_clients[group],
            context.nonce,
        ),
        reader: ReplyReader::new(clock, route),
        browser: Browser::new(&context, request),
        stage: AttemptStage::Connecting,
        refusals: 0,
    };
    let (mut own, mut open) = {
        let (mut state, now) = (context.state(), clock.now());
        state.leaving(&send, now);
        attempt.browser.find_jar(&state);
        let open = context.reuse(&mut state.pool, attempt.owner, now);
        match route.is_fixed {
            true => (None, open),
            false => match context.own_request(state, &send) {
                Some(own) => (Some(own), open),
                None => return,
            },
        }
    };
    let result = loop {
        let asked = own.as_deref().unwrap_or(&route.request);
        let rewritten = attempt.browser.add_cookies(asked, &mut attempt.headers);
        let message = rewritten.as_deref().unwrap_or(asked);
        let result = loop {
            let (mut lease, origin) = match open.take() {
                Some(lease) => (lease, Origin::Reused),
                None => {
                    attempt.stage = AttemptStage::Connecting;
                    match Box::pin(context.connect(attempt.owner, request.client)).await {
                        Ok(connected) => connected,
                        Err(failure) => break Err(failure),
                    }
                }
            };
            attempt.stage = AttemptStage::Exchanging;
            match lease.connection.exchange(message, &attempt.headers, &mut attempt.reader).await {
                Ok(false) if attempt.met_idle_timeout(origin) => {}
                Ok(reusable) => break Ok(reusable.then_some(lease)),
                Err(failure) => match attempt.prepare_resend(message, failure, lease, origin) {
                    Ok(next) => open = next,
                    Err(failure) => break Err(failure),
                },
            }
        };
        attempt.browser.keep_cookies(asked, attempt.reader.content.all("set-cookie"));
        match result {
            Ok(lease) => match attempt.browser.follow(asked, &mut attempt.reader) {
                Some(next) => (own, open) = (Some(next), lease),
                None => break Ok(lease),
            },
            failed => break failed,
        }
    };
    attempt.end(result);
}

impl Attempt<'_> {
    /// Some servers send 408 as they close an idle connection. A request that crosses it may be
    /// repeated (RFC 9110 section 15.5.9).
    fn met_idle_timeout(&mut self, origin: Origin) -> bool {
        let crossed = self.reader.status() == Some(408)
            && origin == Origin::Reused
            && !self.context.identity.built_in;
        if crossed {
            self.context.state().generator.resent += 1;
            self.reader.next_reply();
        }
        crossed
    }

    /// Gives the failure back if it ends the attempt. Otherwise the request is to be sent again,
    /// on the connection returned or on a new one.
    #[cold]
    fn prepare_resend(
        &mut self,
        request: &Request,
        failure: Failure,
        lease: Lease,
        origin: Origin,
    ) -> Result<Option<Lease>, Failure> {
        let context = self.context;
        let needs_new_connection = match failure.delivery {
            Delivery::Failed => return Err(failure),
            // A connection that is retired after serving others has refused nobody.
            Delivery::NotSent | Delivery::Retired if origin != Origin::Opened => false,
            Delivery::NotSent | Delivery::Retired | Delivery::Refused => {
                self.refusals += 1;
                if self.refusals > MOST_REFUSALS {
                    return Err(failure);
                }
                false
            }
            // A server that closes a new connection has failed, and the built-in one means to.
            Delivery::NotReceived | Delivery::Unanswered
                if origin != Origin::Reused || context.identity.built_in =>
            {
                return Err(failure);
            }
            Delivery::Unanswered if !request.is_idempotent(&self.headers) => {
                let why = format!(
                    "{failure}. It may only have been closing an idle connection, but a request \
                     that is not idempotent is never sent twice"
                );
                return Err(Failure::new(failure.outcome, why));
            }
            Delivery::NotReceived | Delivery::Unanswered => true,
        };
        let mut state = context.state();
        state.generator.resent += u64::from(failure.delivery != Delivery::NotSent);
        state.pool.retire(self.owner, lease);
        Ok(match needs_new_connection {
            true => None,
            false => context.reuse(&mut state.pool, self.owner, self.clock.now()),
        })
    }

    fn end(&mut self, result: Result<Option<Lease>, Failure>) {
        if std::mem::replace(&mut self.stage, AttemptStage::Ended) == AttemptStage::Connecting {
            self.context.lost.fetch_add(1, Relaxed);
        }
        let (captured, lease) = match result {
            Ok(lease) => (self.reader.captures(), lease),
            Err(failure) => (Err(failure), None),
        };
        let reply = match &captured {
            Ok(_) => self.reader.reply(),
            Err(failure) => Reply::new(failure.outcome),
        };
        let (mut state, now) = (self.context.state(), self.clock.now());
        let failure = match captured {
            Ok(values) if values.is_empty() => None,
            // Before the reply, which may lead to a call that needs them.
            Ok(values) => {
                let slot = self.context.slot(self.send.request.group, self.send.request.client);
                state.keep(slot, self.context.routes.names.len(), values);
                None
            }
            Err(failure) => Some(failure),
        };
        let wake_driver = state.reply(now, self.send.flight, &reply, failure.as_ref());
        if let Some(lease) = lease {
            state.pool.put(self.owner, lease, now);
        }
        if wake_driver {
            self.context.wake_driver.notify_one();
        }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let waited_for = match (self.stage, self.reader.status()) {
            (AttemptStage::Ended, _) => return,
            (AttemptStage::Connecting, _) => None,
            (AttemptStage::Exchanging, None) => Some(NO_REPLY),
            (AttemptStage::Exchanging, Some(_)) => Some("the reply began, but did not end"),
        };
        self.context.cut_off(&self.send, waited_for);
    }
}
