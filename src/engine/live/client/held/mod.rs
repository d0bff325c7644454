//! Clients that hold a connection. One task makes a handshake and then holds what it opened, so
//! that ending the task closes the connection at any stage.

mod head;
mod opening;
mod session;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use self::head::{Head, Unopened};
pub use self::opening::open_all;
use self::session::Session;
use super::browser::Browser;
use super::context::{ClientContext, NO_REPLY};
use super::pool::{Lease, Owner};
use super::routes::Filling;
use super::state::DueAttempt;
use crate::engine::live::clock::Clock;
use crate::engine::live::http::Failure;
use crate::metrics::ClientEvent;
use crate::model::request::Request;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::scenario::{Protocol, StreamSpec};

/// What a handshake waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Connection,
    Reply,
    Ready,
}

/// A handshake that the model has asked for, until it has been told how that ended.
struct Attempt<'a> {
    context: &'a ClientContext,
    send: &'a DueAttempt,
    stage: Option<Stage>,
}

/// An `async fn` would keep its arguments twice, in every connection that is held.
#[expect(clippy::manual_async_fn)]
pub fn attempt(
    context: Arc<ClientContext>,
    clock: Clock,
    send: DueAttempt,
) -> impl Future<Output = ()> {
    async move {
        let mut lease = None;
        // Boxed, so that a connection that is held does not keep the handshake's memory.
        let Some(mut session) = Box::pin(handshake(&context, clock, &send, &mut lease)).await
        else {
            return;
        };
        hold(&context, &send.request, &mut session).await;
    }
}

async fn handshake<'a>(
    context: &ClientContext,
    clock: Clock,
    send: &DueAttempt,
    lease: &'a mut Option<Lease>,
) -> Option<Session<'a>> {
    let mut attempt = Attempt { context, send, stage: Some(Stage::Connection) };
    let filling = {
        let mut state = context.state();
        state.leaving(send, clock.now());
        let attempts = state.clients.call_of(send.flight)?.attempts;
        context.filling(&state, &send.request, attempts)
    };
    let reached = |stage| attempt.stage = Some(stage);
    let opened = open(context, &send.request, filling, clock, lease, reached).await;
    attempt.end(clock, opened)
}

impl Attempt<'_> {
    /// Tells the model, and gives the session back if the client is now connected.
    fn end<'a>(
        &mut self,
        clock: Clock,
        opened: Result<Session<'a>, Unopened>,
    ) -> Option<Session<'a>> {
        let Self { context, send, .. } = *self;
        context.lost.fetch_add((self.stage.take() == Some(Stage::Connection)).into(), Relaxed);
        let (reply, failure) = match (&opened, spec(context, &send.request).protocol) {
            (Ok(_), Protocol::WebSocket) => (Reply::new(Outcome::Accepted(101)), None),
            (Ok(_), Protocol::Sse) => (Reply::new(Outcome::OK), None),
            (Err(Unopened::Refused(reply)), _) => (**reply, None),
            (Err(Unopened::Failed(failure)), _) => (Reply::new(failure.outcome), Some(failure)),
        };
        let (mut state, now) = (context.state(), clock.now());
        let is_awaited = state.advance(now) && state.clients.is_in_flight(send.flight);
        if is_awaited && opened.is_ok() {
            let task = state.flight(send.flight).task.take();
            state.held.extend(task.map(|task| (send.request.client, task)));
        }
        if state.reply(now, send.flight, &reply, failure) {
            context.wake_driver.notify_one();
        }
        opened.ok().filter(|_| is_awaited)
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let waited_for = match self.stage {
            None => return,
            Some(Stage::Connection) => None,
            Some(Stage::Reply) => Some(NO_REPLY),
            Some(Stage::Ready) => {
                Some("the server took the connection, but no message held `ready`")
            }
        };
        self.context.cut_off(self.send, waited_for);
    }
}

fn spec<'a>(context: &'a ClientContext, request: &Request) -> &'a StreamSpec {
    context.routes.handshake(request.group).stream.as_ref().expect("a handshake has one")
}

/// Makes a handshake on a new connection, which it leaves in `lease`.
async fn open<'a>(
    context: &ClientContext,
    request: &Request,
    filling: Filling,
    clock: Clock,
    lease: &'a mut Option<Lease>,
    mut reached: impl FnMut(Stage),
) -> Result<Session<'a>, Unopened> {
    let (spec, group) = (spec(context, request), usize::from(request.group));
    let (connected, _) = context.connect(Owner::Nobody, request.client).await?;
    let connection = &mut lease.insert(connected).connection;
    reached(Stage::Reply);
    let (message, first_messages) = context.routes.fill_handshake(request.group, &filling);
    let mut extra = context.identity.headers(
        context.routes.handshake(request.group).has_key,
        request,
        &context.settings.groups[group],
        request.client - context.first_clients[group],
        context.nonce,
    );
    let (mut browser, mut head) = (Browser::new(context, request), Head::default());
    browser.find_jar(&context.state());
    let rewritten = browser.add_cookies(&message, &mut extra);
    let sent = rewritten.as_deref().unwrap_or(&message);
    let framing = head.exchange(connection, sent, extra, spec.protocol, clock).await;
    browser.keep_cookies(&message, head.values("set-cookie"));
    let mut session = Session::new(connection, spec.protocol, head, framing?).await;
    reached(Stage::Ready);
    for text in first_messages {
        session.send(text).await?;
    }
    if let Some(ready) = &spec.ready {
        session.read_until(Some(ready), spec).await?;
    }
    Ok(session)
}

/// Until the connection is lost, which the driver then tells the model.
async fn hold(context: &ClientContext, request: &Request, session: &mut Session<'_>) {
    let ended = session.read_until(None, spec(context, request)).await;
    let mut state = context.state();
    // On another thread, the model may just have closed it.
    if state.held.get(&request.client).is_some_and(|task| task.id() == tokio::task::id()) {
        state.held.remove(&request.client);
        state.disconnected.push(request.client);
        if let (Err(Failure { why, .. }), false) = (ended, context.identity.built_in) {
            state.generator.count_event(ClientEvent::ConnectionLost(why.into()), 1);
        }
        context.wake_driver.notify_one();
    }
}
