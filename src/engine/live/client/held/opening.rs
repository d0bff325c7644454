//! Opens the connections that clients hold when the run begins.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{hold, open};
use crate::engine::live::client::context::ClientContext;
use crate::engine::live::client::preconnect::{AT_ONCE, PRECONNECT_TIMEOUT};
use crate::engine::live::clock::Clock;
use crate::model::request::Request;

/// A limiter may refuse most of them at first, so each is tried again after a pause, for as long
/// as some get through.
const PAUSE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(600);

/// A client that is left without one loses its connection at time 0. Only a shard has a `deadline`.
pub async fn open_all(context: &Arc<ClientContext>, deadline: Option<Instant>) {
    let all = Vec::from_iter(context.state().clients.connected());
    let (mut waiting, mut opening) = (VecDeque::from(all.clone()), FuturesUnordered::new());
    let (mut last_success, mut missed) = (Instant::now(), all.len() as u64);
    let in_turn = async {
        loop {
            while opening.len() < AT_ONCE
                && let Some(member @ (group, client)) = waiting.pop_front()
            {
                let request = context.state().clients.opening_request(group, client);
                opening.push(async move { (member, try_once(context, request).await) });
            }
            match opening.next().await {
                None => break,
                Some((_, true)) => (last_success, missed) = (Instant::now(), missed - 1),
                Some((member, false)) if last_success.elapsed() < PATIENCE => {
                    waiting.push_back(member)
                }
                Some((_, false)) => waiting.clear(),
            }
        }
    };
    _ = timeout_at(deadline.unwrap_or(Instant::now() + LONGEST), in_turn).await;
    drop(opening);
    let mut state = context.state();
    let missing = all.iter().map(|member| member.1).filter(|it| !state.held.contains_key(it));
    state.disconnected = missing.collect();
    state.generator.preconnects_missed += missed;
}

/// True if a task now holds the client's connection.
async fn try_once(context: &Arc<ClientContext>, request: Request) -> bool {
    let (opened, is_open) = oneshot::channel();
    let task = tokio::spawn(open_and_hold(Arc::clone(context), request, opened));
    let limit = context.settings.groups[usize::from(request.group)].call.timeout;
    // Leaving the wait, for whatever reason, ends the handshake.
    if let Ok(Ok(confirm)) = timeout(PRECONNECT_TIMEOUT.min(limit.into()), is_open).await {
        context.state().held.insert(request.client, task.abort_handle());
        return confirm.send(()).is_ok();
    }
    sleep(PAUSE).await;
    false
}

async fn open_and_hold(
    context: Arc<ClientContext>,
    request: Request,
    mut opened: oneshot::Sender<oneshot::Sender<()>>,
) {
    let mut lease = None;
    let session = Box::pin(async {
        let filling = context.filling(&context.state(), &request, 1);
        let session = tokio::select! {
            () = opened.closed() => return None,
            session = open(&context, &request, filling, Clock::stopped(), &mut lease, |_| {}) => session.ok()?,
        };
        let (confirm, confirmed) = oneshot::channel();
        opened.send(confirm).ok()?;
        confirmed.await.ok().map(|()| session)
    });
    if let Some(mut session) = session.await {
        hold(&context, &request, &mut session).await;
    }
}
