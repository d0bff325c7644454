//! Opens kept-alive connections before time 0, so that the first wave is as sharp as the rest.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::context::ClientContext;
use super::pool::Owner;
use crate::engine::live::clock::Clock;
use crate::units::Nanos;

/// The longest that a run's start waits for its connections.
pub const PRECONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Beyond a few round trips, how long a real server may go without taking another connection.
const PROGRESS_TIMEOUT: Duration = Duration::from_millis(500);
/// A shard stops opening connections this long before its start, which cannot wait.
const BEFORE_THE_START: Duration = Duration::from_millis(200);
/// Connections for a group that shares them.
const FOR_A_POOL: u32 = 32;
pub const AT_ONCE: usize = 64;

/// When a shard that is due to start at this Unix time must have opened its connections.
pub fn deadline(start_at: Option<u64>) -> Option<Instant> {
    let clock = Clock::starting_at(start_at?).ok()?;
    Some(Instant::now() + clock.time_to_start().saturating_sub(BEFORE_THE_START))
}

/// Stops at the first that fails or is slow. The rest are left for attempts to open, and to report.
pub async fn preconnect(context: &Arc<ClientContext>, deadline: Option<Instant>) {
    let deadline = deadline.unwrap_or(Instant::now() + PRECONNECT_TIMEOUT);
    let progress_timeout = match context.identity.built_in {
        true => PRECONNECT_TIMEOUT,
        false => PROGRESS_TIMEOUT + 4 * context.target.connect_time,
    };
    let groups = context.settings.groups.iter().zip(&context.first_clients).zip(0..=u8::MAX);
    let mut wanted = Vec::new();
    for ((spec, &first), group) in groups {
        let count = match context.owner(group, first) {
            _ if spec.handshake_kind().is_some() => 0,
            Owner::Group(_) => spec.slots().min(if context.target.http2 { 1 } else { FOR_A_POOL }),
            Owner::Client(_) => spec.slots(),
            Owner::Nobody => 0,
        };
        wanted.extend((0..count).map(|slot| (group, first + spec.share.client(slot))));
    }
    let (mut missing, mut wanted) = (wanted.len() as u64, wanted.into_iter());
    let mut opening = JoinSet::new();
    loop {
        for (group, client) in wanted.by_ref().take(AT_ONCE - opening.len()) {
            let (context, owner) = (Arc::clone(context), context.owner(group, client));
            opening.spawn(async move {
                let opened = context.connect(owner, client).await;
                opened.map(|(lease, _)| context.state().pool.put(owner, lease, Nanos::ZERO))
            });
        }
        match timeout_at(deadline.min(Instant::now() + progress_timeout), opening.join_next()).await
        {
            Ok(Some(Ok(Ok(())))) => missing -= 1,
            _ => break,
        }
    }
    context.state().generator.preconnects_missed += missing;
}
