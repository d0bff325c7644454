//! The clients' half of a live trial: the model says when to send, and tasks do the sending.

mod addresses;
mod attempt;
mod browser;
mod capture;
mod content;
mod context;
mod cookies;
mod held;
mod identity;
mod pool;
mod preconnect;
mod replay;
mod reply_reader;
mod routes;
mod state;
mod values;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::addresses::Addresses;
use self::attempt::attempt;
use self::context::ClientContext;
pub use self::identity::{Identity, SourceRange};
use self::pool::{ConnectionStats, Pool};
pub use self::preconnect::PRECONNECT_TIMEOUT;
use self::preconnect::preconnect;
pub use self::routes::Routes;
use self::state::ClientState;
pub use self::values::{Rows, Values};
use super::channel::{Channel, ClientReport, Command, REPORT_EVERY, Report};
use super::clock::Clock;
use super::http::Target;
use super::runtime;
use super::sizing::{UNREAD_LIMIT, descriptor_limit, for_connections};
use crate::engine::host::BacklogGuard;
use crate::engine::live::state::TrialStage;
use crate::metrics::{AttemptLog, ClientEvent, ClientRecorder, Generator};
use crate::model::clients::Clients;
use crate::scenario::Variant;
use crate::units::{Nanos, Share};

/// The most sends in each turn of the event loop. Without a limit replies wait behind sends, and
/// each wave comes back wider than the last.
const SENDS_PER_TURN: u64 = 64;
/// After this long with nothing read, the missing requests were lost with their connections.
const UNREAD_TIMEOUT: Nanos = Nanos::from_millis(250);
/// Reports between those that carry histograms.
const REPORTS_PER_FACTS: u64 = 4;

pub struct ClientSetup {
    pub variant: Variant,
    pub seed: u64,
    pub log: Option<AttemptLog>,
    pub target: Target,
    pub identity: Identity,
    /// The built-in server's count of requests read.
    pub received: Option<Arc<AtomicU64>>,
    pub guard: BacklogGuard,
    /// Trials that run at once.
    pub trials: usize,
    /// On a shard, the Unix time at which it is due to start.
    pub start_at: Option<u64>,
    /// The trial ends once so many have.
    pub calls: Option<u64>,
}

struct ClientDriver {
    context: Arc<ClientContext>,
    clock: Clock,
    channel: Channel,
    guard: BacklogGuard,
    received: Option<Arc<AtomicU64>>,
    launched: u64,
    /// The server's count when it last moved, and the time.
    last_progress: (u64, Nanos),
    reports: u64,
    descriptor_limit: u64,
}

/// Runs the clients on this thread, or on `threads` of their own.
pub fn run(setup: ClientSetup, channel: Channel, threads: usize) -> std::io::Result<()> {
    let runtime = runtime::builder(threads).build()?;
    let driver = runtime.block_on(runtime.spawn(run_trial(setup, channel)))?;
    drop(runtime);
    driver.into_iter().for_each(ClientDriver::finish);
    Ok(())
}

async fn run_trial(setup: ClientSetup, mut channel: Channel) -> Option<ClientDriver> {
    let ClientSetup {
        variant,
        seed,
        log,
        target,
        identity,
        received,
        guard,
        trials,
        start_at,
        calls,
    } = setup;
    let cost = if identity.built_in { 2 } else { 1 };
    let settings = Arc::clone(variant.timeline.initial());
    let mut clients = Clients::new(Arc::clone(&variant.timeline), seed);
    calls.inspect(|calls| clients.limit_calls(*calls));
    if !identity.built_in {
        clients.close_own_connections();
    }
    let context = Arc::new(ClientContext {
        state: Mutex::new(ClientState::new(
            clients,
            ClientRecorder::new(&variant.plan, log),
            &variant.plan,
        )),
        wake_driver: Default::default(),
        addresses: Addresses::of(&target),
        routes: Routes::new(&target, &variant, &identity)
            .expect("they were checked before the run"),
        target,
        identity,
        first_clients: running_totals(settings.groups.iter().map(|group| group.count)),
        first_slots: running_totals(settings.groups.iter().map(|group| group.slots())),
        settings,
        stats: Arc::new(ConnectionStats {
            cost,
            allowance: for_connections(trials),
            ..ConnectionStats::default()
        }),
        nonce: RandomState::new().hash_one(seed),
        lost: AtomicU64::new(0),
    });
    channel.report(Report::Stage(TrialStage::Connecting));
    let connecting = async {
        let deadline = preconnect::deadline(start_at);
        held::open_all(&context, deadline).await;
        preconnect(&context, deadline).await;
    };
    tokio::select! {
        () = connecting => {}
        _ = channel.commands.recv() => return None,
    }
    channel.report(Report::Stage(TrialStage::Waiting));
    let clock = channel.start().await?;
    let (launched, last_progress, reports) = Default::default();
    let mut driver = ClientDriver {
        context,
        clock,
        channel,
        guard,
        received,
        launched,
        last_progress,
        reports,
        descriptor_limit: descriptor_limit(),
    };
    driver.drive().await;
    driver.flush().await;
    // This tells the server that the connections which close next were open at the end.
    driver.channel.commands.close();
    Some(driver)
}

/// The sum of the counts before each.
fn running_totals(counts: impl Iterator<Item = u32>) -> Vec<u32> {
    counts.scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect()
}

impl ClientDriver {
    async fn drive(&mut self) {
        let context = Arc::clone(&self.context);
        let mut timer = std::pin::pin!(tokio::time::sleep_until(self.clock.instant(Nanos::ZERO)));
        timer.as_mut().await;
        let mut next_report = Nanos::ZERO;
        loop {
            let (now, wake) = {
                let mut state = context.state();
                let now = self.clock.now();
                if !state.advance(now) {
                    return;
                }
                state.lose_connections(now);
                if now >= next_report {
                    next_report = now.next_multiple(REPORT_EVERY);
                    self.report(&mut state, now);
                }
                let launched = self.launch(&mut state, now);
                state.driver_wakes = match (state.outbox.is_empty(), launched) {
                    (true, _) => state.next_wake(now).min(next_report),
                    (false, 0) => now + Nanos::MILLISECOND,
                    (false, _) => now,
                };
                (now, state.driver_wakes)
            };
            let command = if wake <= now {
                tokio::task::yield_now().await;
                self.channel.commands.try_recv().ok()
            } else {
                if timer.deadline() != self.clock.instant(wake) {
                    timer.as_mut().reset(self.clock.instant(wake));
                }
                tokio::select! {
                    biased;
                    command = self.channel.commands.recv() => Some(command.unwrap_or(Command::Stop)),
                    () = context.wake_driver.notified() => None,
                    () = &mut timer => None,
                }
            };
            command.into_iter().for_each(|command| self.handle(command));
        }
    }

    fn handle(&mut self, command: Command) {
        let mut state = self.context.state();
        let now = self.clock.now();
        if !state.advance(now) {
            return;
        }
        match command {
            Command::Replace(timeline) => state.clients.replace_timeline(timeline),
            Command::ConnectionsDropped(share) => {
                // Of a smaller share, each is found closed when it is next taken.
                if share == Share::ALL {
                    state.pool = Pool::default();
                }
                state.clients.connections_dropped(now, share);
            }
            Command::Stop => state.end = now + Nanos(1),
            Command::Start(_) => {}
        }
    }

    /// Requests sent to the built-in server that it has not read.
    fn unread(&mut self, now: Nanos) -> u64 {
        let Some(received) = &self.received else { return 0 };
        let accounted = received.load(Relaxed) + self.context.lost.load(Relaxed);
        if accounted != self.last_progress.0 || accounted >= self.launched {
            self.last_progress = (accounted, now);
        } else if now - self.last_progress.1 > UNREAD_TIMEOUT {
            self.launched = accounted;
        }
        self.launched.saturating_sub(accounted)
    }

    /// Starts as many due attempts as the limits allow, and returns how many.
    fn launch(&mut self, state: &mut ClientState, now: Nanos) -> u64 {
        let room = SENDS_PER_TURN.min(UNREAD_LIMIT.saturating_sub(self.unread(now)));
        let mut launched = 0;
        while launched < room {
            let Some(send) = state.outbox.pop_front() else { break };
            if state.clients.is_in_flight(send.flight) {
                let context = Arc::clone(&self.context);
                let task = match send.request.handshake {
                    true => tokio::spawn(held::attempt(context, self.clock, send)),
                    false => tokio::spawn(attempt(context, self.clock, send)),
                };
                state.flight(send.flight).task = Some(task.abort_handle());
                launched += 1;
            } else {
                // It timed out before it could leave.
                state.lateness.record(now - send.due);
            }
        }
        self.launched += launched;
        launched
    }

    /// Lets the attempts that were counted reach the server, so that its count agrees with ours.
    async fn flush(&mut self) {
        let context = Arc::clone(&self.context);
        let limit = Instant::now()
            + Duration::from_millis(if self.received.is_some() { 1000 } else { 250 });
        while Instant::now() < limit {
            {
                let (mut state, now) = (context.state(), self.clock.now());
                let launched = self.launch(&mut state, now);
                let arrived = match self.received {
                    Some(_) => self.unread(now) == 0,
                    None => (state.flights.dense().iter().flat_map(|flight| &flight.task))
                        .all(|task| task.is_finished()),
                };
                if launched == 0 && state.outbox.is_empty() && arrived {
                    return;
                }
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    fn report(&mut self, state: &mut ClientState, now: Nanos) {
        let frame = state.recorder.frame(state.clients.group_states(now), now);
        let totals = frame.totals();
        if let Some(why) = self.guard.check(&totals.tally, state.outbox.len()) {
            self.channel.report(Report::Halted(why));
        }
        let stats = self.reports.is_multiple_of(REPORTS_PER_FACTS).then(|| {
            let sizes: Vec<u64> =
                self.context.settings.groups.iter().map(|group| group.slots().into()).collect();
            let (mut stats, latency) = state.recorder.so_far(&frame, &sizes);
            stats.keep_timings(&state.lateness, &state.connect_time);
            (stats, latency, self.generator(state))
        });
        self.reports += 1;
        self.channel.report(Report::Clients(Box::new(ClientReport {
            series: state.recorder.take_series(),
            frame,
            stats,
        })));
    }

    fn generator(&self, state: &ClientState) -> Generator {
        let (mut counted, stats) = (state.generator.clone(), &self.context.stats);
        counted.set_timings(&state.lateness, &state.connect_time);
        counted.count_event(ClientEvent::LoggedInAgain, state.clients.logins_again());
        counted.stalls.elapsed = self.clock.now().min(state.end);
        // The built-in server fails as its scenario says, which needs no explaining.
        counted.causes.retain(|_| !self.context.identity.built_in);
        Generator {
            http2: self.context.target.http2,
            connections_opened: stats.opened.load(Relaxed),
            connections_open: stats.open.load(Relaxed),
            connections_peak: stats.peak.load(Relaxed),
            descriptor_limit: self.descriptor_limit,
            ..counted
        }
    }

    /// Reports the whole trial. Every attempt's task must be gone.
    fn finish(self) {
        let (now, mut state) = (self.clock.now(), self.context.state());
        for send in std::mem::take(&mut state.outbox) {
            state.lateness.record(now - send.due);
        }
        let generator = self.generator(&state);
        drop(state);
        let context = Arc::into_inner(self.context).expect("the runtime has dropped its tasks");
        let ClientState { mut clients, recorder, end, lateness, connect_time, .. } =
            context.state.into_inner().unwrap_or_else(PoisonError::into_inner);
        let frame = recorder.frame(clients.group_states(end), end);
        let (mut stats, latency, series) = recorder.finish(clients, end);
        stats.keep_timings(&lateness, &connect_time);
        self.channel.report(Report::Clients(Box::new(ClientReport {
            series,
            frame,
            stats: Some((stats, latency, generator)),
        })));
    }
}
