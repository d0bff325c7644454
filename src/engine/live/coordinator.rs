//! Starts a batch of trials on one clock, and gathers their reports into the live state.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::channel::{Channel, Command, Report, ServerHealth};
use super::client::{self, Identity};
use super::clock::Clock;
use super::http::{Target, TargetOptions};
use super::rows::{RowPairer, UnsavedRows};
use super::server::conduct::ClientProfile;
use super::server::{self, ClientKey, ExternalClients, OwnClients, Upstream};
use crate::engine::host::BacklogGuard;
use crate::engine::live::state::{LiveState, TrialStage};
use crate::engine::lock;
use crate::metrics::{AttemptLog, Folding, Trial, VariantId};
use crate::model::timeline::Timeline;
use crate::scenario::Variant;
use crate::units::Nanos;
use crate::units::text::seconds;

/// How far ahead an event made by hand is set, so that every thread hears of it in time.
const EVENT_LEAD_TIME: Nanos = Nanos::from_millis(100);
/// A set start is announced only this far ahead, since a half that waits for it hears no stop.
const START_NOTICE: Duration = Duration::from_millis(500);

/// Which halves are herdsim's own.
pub enum Mode {
    BuiltIn,
    Target {
        target: Box<Target>,
        identity: Identity,
    },
    Serve {
        listener: TcpListener,
        metrics: Option<TcpListener>,
        key: ClientKey,
        upstream: Option<Box<Upstream>>,
    },
}

/// One trial to run.
pub struct TrialSpec {
    pub variant_id: VariantId,
    pub variant: Variant,
    pub seed: u64,
    pub log: Option<AttemptLog>,
    /// On a shard, the Unix time at which it is due to start, and what has gone wrong before.
    pub start_at: Option<u64>,
    pub shard_faults: Vec<String>,
}

/// A trial under way.
struct RunningTrial {
    variant_id: VariantId,
    seed: u64,
    clients: Option<UnboundedSender<Command>>,
    server: Option<UnboundedSender<Command>>,
    health: ServerHealth,
    rows: RowPairer,
    shard_faults: Vec<String>,
}

/// A batch's clock, and where to send commands for each variant.
type ActiveBatch = (Clock, Vec<(VariantId, UnboundedSender<Command>)>);

/// Lets another thread stop the running batch, or change its timeline.
pub struct Control<'a> {
    pub stop: &'a AtomicBool,
    /// Threads that send for each trial; by default, a share of the cores.
    pub threads: Option<usize>,
    /// A trial ends once it has made so many calls, which is then its duration.
    pub calls: Option<u64>,
    active: Mutex<Option<ActiveBatch>>,
    epoch: Mutex<Option<u64>>,
}

impl<'a> Control<'a> {
    pub fn new(stop: &'a AtomicBool, threads: Option<usize>) -> Self {
        Self { stop, threads, calls: None, active: Mutex::default(), epoch: Mutex::default() }
    }

    /// The Unix time of the latest batch's time 0.
    pub fn epoch(&self) -> Option<u64> {
        *lock(&self.epoch)
    }

    /// The earliest time at which an event can still be added, while a batch runs.
    pub fn earliest_event_time(&self) -> Option<Nanos> {
        let active = lock(&self.active);
        active
            .as_ref()
            .map(|(clock, _)| (clock.now() + EVENT_LEAD_TIME).ceil_to(Nanos::from_millis(10)))
    }

    /// Gives a running variant a timeline that differs only from [`Self::earliest_event_time`] on.
    pub fn replace_timeline(&self, variant_id: VariantId, timeline: &Arc<Timeline>) {
        let active = lock(&self.active);
        for (_, commands) in
            active.iter().flat_map(|active| &active.1).filter(|half| half.0 == variant_id)
        {
            _ = commands.send(Command::Replace(Arc::clone(timeline)));
        }
    }
}

type HalfThread = JoinHandle<io::Result<Vec<ClientProfile>>>;

/// Runs trials side by side to their end. `tick` is called after reports, on this thread; if it
/// returns false the batch stops. The result is the rows that it has not taken, and in `Mode::Serve`
/// the clients' conduct.
pub fn run_batch(
    specs: Vec<TrialSpec>,
    mode: &Mode,
    control: &Control,
    live: &Mutex<LiveState>,
    mut tick: impl FnMut(&mut [UnsavedRows]) -> bool,
) -> io::Result<(Vec<UnsavedRows>, Vec<ClientProfile>)> {
    let mut unsaved =
        Vec::from_iter(specs.iter().map(|it| UnsavedRows::new(it.variant_id, it.seed)));
    let start_at = specs.iter().find_map(|spec| spec.start_at);
    let (sender, reports) = mpsc::channel();
    let mut launcher = Launcher {
        mode,
        trials: specs.len(),
        threads: control.threads,
        calls: control.calls,
        reports: sender,
        halves: Vec::new(),
    };
    let mut running = specs
        .into_iter()
        .enumerate()
        .map(|(index, spec)| launcher.launch(index, spec))
        .collect::<io::Result<Vec<_>>>()?;
    let Launcher { halves, reports: sender, .. } = launcher;
    drop(sender);

    let (mut ready, mut stopping) = (0, false);
    loop {
        let first = match reports.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Disconnected) => break,
            first => first.ok(),
        };
        for (index, report) in first.into_iter().chain(reports.try_iter()) {
            let live = &mut *lock(live);
            match report {
                Report::Ready => ready += 1,
                Report::Stage(stage) => live.snapshots[running[index].variant_id].stage = stage,
                // A half that goes before the start has failed, and the rest would wait for ever.
                Report::Exited if ready < halves.len() => stopping = true,
                report => {
                    let trial = &mut running[index];
                    trial.take(report, live);
                    trial
                        .rows
                        .pass_on(&mut unsaved[index], &mut live.run.variants[trial.variant_id]);
                }
            }
        }
        if ready == halves.len()
            && !stopping
            && let Some(batch) = start(&mut running, start_at)
        {
            ready += 1;
            *lock(&control.epoch) = Some(batch.0.epoch);
            *lock(&control.active) = Some(batch);
        }
        stopping |= !tick(&mut unsaved) || control.stop.load(Relaxed);
        if stopping {
            running.iter().for_each(RunningTrial::stop);
        }
    }
    *lock(&control.active) = None;
    let mut conduct = Vec::new();
    for half in halves {
        conduct.extend(half.join().map_err(|_| io::Error::other("a thread of the run panicked"))??);
    }
    let live = &mut *lock(live);
    for (trial, unsaved) in running.iter_mut().zip(&mut unsaved) {
        let variant = &mut live.run.variants[trial.variant_id];
        live.snapshots[trial.variant_id].stage = TrialStage::Done;
        for Trial { clients, complete, .. } in &mut variant.trials {
            if control.calls == Some(clients.all.tally.succeeded + clients.all.tally.gave_up) {
                variant.plan.duration = clients.elapsed;
                variant.plan.bin = variant.plan.bin.min(clients.elapsed);
            }
            *complete = clients.elapsed == variant.plan.duration;
        }
        trial.rows.finish(unsaved, variant);
    }
    live.run.judge();
    Ok((unsaved, conduct))
}

/// `None` while it is too early. A late shard moves its time 0, since to catch up it would have to
/// send all that was due in one burst.
fn start(running: &mut [RunningTrial], at: Option<u64>) -> Option<ActiveBatch> {
    let clock = match at.map(Clock::starting_at) {
        None => Clock::starting_soon(),
        Some(Ok(clock)) if clock.time_to_start() > START_NOTICE => return None,
        Some(Ok(clock)) => clock,
        Some(Err(ago)) => {
            let clock = Clock::starting_soon();
            let late = seconds((ago + clock.time_to_start()).as_secs_f64().round());
            let fault = format!(
                "it started {late} late, out of step with the other shards. \
                 Give a later --start-at, and check this host's clock."
            );
            running.iter_mut().for_each(|trial| trial.shard_faults.push(fault.clone()));
            clock
        }
    };
    let halves = running.iter().flat_map(|trial| {
        [&trial.server, &trial.clients]
            .into_iter()
            .flatten()
            .map(|commands| (trial.variant_id, commands.clone()))
    });
    let halves = halves.inspect(|(_, commands)| _ = commands.send(Command::Start(clock)));
    Some((clock, halves.collect()))
}

struct Launcher<'a> {
    mode: &'a Mode,
    trials: usize,
    threads: Option<usize>,
    calls: Option<u64>,
    reports: Sender<(usize, Report)>,
    halves: Vec<HalfThread>,
}

impl Launcher<'_> {
    fn launch(&mut self, index: usize, spec: TrialSpec) -> io::Result<RunningTrial> {
        let TrialSpec { variant_id, variant, seed, log, start_at, shard_faults } = spec;
        let channel = || {
            let (sender, commands) = unbounded_channel();
            (sender, Channel { commands, trial: index, reports: self.reports.clone() })
        };
        let guard = BacklogGuard::shared_by(self.trials);
        let received = Arc::new(AtomicU64::new(0));
        let server_setup = |listener, metrics, clients| server::ServerSetup {
            variant: variant.clone(),
            seed,
            listener,
            metrics,
            upstream: None,
            received: Arc::clone(&received),
            clients,
            guard,
        };
        let mut running = RunningTrial {
            variant_id,
            seed,
            clients: None,
            server: None,
            health: ServerHealth::default(),
            rows: match self.mode {
                Mode::BuiltIn => RowPairer::with_server(Folding::early()),
                Mode::Target { .. } => RowPairer::clients_only(Folding::early()),
                Mode::Serve { .. } => RowPairer::with_server(Folding::late()),
            },
            shard_faults,
        };
        let (server_thread, client_thread) = (
            thread::Builder::new().name("server".into()),
            thread::Builder::new().name("clients".into()),
        );

        if let Mode::Serve { listener, metrics, key, upstream } = self.mode {
            let setup = server_setup(
                listener.try_clone()?,
                metrics.as_ref().map(TcpListener::try_clone).transpose()?,
                None,
            );
            let setup = server::ServerSetup { upstream: upstream.as_deref().cloned(), ..setup };
            let ((commands, channel), key) = (channel(), key.clone());
            let serve = move || {
                let clients = ExternalClients::new(&setup.variant, seed, key, log);
                server::run(setup, clients, channel).map(|identifier| identifier.conduct.kinds)
            };
            self.halves.push(server_thread.spawn(serve)?);
            return Ok(RunningTrial { server: Some(commands), ..running });
        }
        let (client_commands, client_channel) = channel();
        let (target, identity, received) = if let Mode::Target { target, identity } = self.mode {
            (Target::clone(target), identity.clone(), None)
        } else {
            let listener = server::listen((Ipv4Addr::LOCALHOST, 0).into())?;
            let target = Target::new(
                &format!("http://{}/", listener.local_addr()?),
                &TargetOptions::default(),
            )
            .map_err(io::Error::other)?;
            let (setup, (commands, channel)) =
                (server_setup(listener, None, Some(client_commands.clone())), channel());
            let identifier = OwnClients {
                clients: variant.settings().client_count(),
                groups: variant.plan.groups.len(),
            };
            self.halves.push(
                server_thread
                    .spawn(move || server::run(setup, identifier, channel).map(|_| Vec::new()))?,
            );
            running.server = Some(commands);
            (target, Identity { built_in: true, ..Identity::default() }, Some(received))
        };
        // A server on this host needs cores too.
        let cores = thread::available_parallelism().map_or(1, usize::from)
            / if target.address.ip().is_loopback() { 2 } else { 1 };
        let threads = self.threads.unwrap_or(cores / self.trials);
        let setup = client::ClientSetup {
            variant,
            seed,
            log,
            target,
            identity,
            received,
            guard,
            trials: self.trials,
            start_at,
            calls: self.calls,
        };
        self.halves.push(
            client_thread
                .spawn(move || client::run(setup, client_channel, threads).map(|()| Vec::new()))?,
        );
        Ok(RunningTrial { clients: Some(client_commands), ..running })
    }
}

impl RunningTrial {
    /// The clients stop first, so that the server sees all that they sent.
    fn stop(&self) {
        let open = |commands: &&UnboundedSender<Command>| !commands.is_closed();
        _ = self
            .clients
            .iter()
            .chain(&self.server)
            .find(open)
            .map(|commands| commands.send(Command::Stop));
    }

    fn take(&mut self, report: Report, live: &mut LiveState) {
        if let Report::Exited = report {
            // Whichever half has gone, the other has nothing more to do.
            return self
                .clients
                .iter()
                .chain(&self.server)
                .for_each(|commands| _ = commands.send(Command::Stop));
        }
        let (variant, snapshot) =
            (&mut live.run.variants[self.variant_id], &mut live.snapshots[self.variant_id]);
        if variant.trials.is_empty() {
            let shard_faults = std::mem::take(&mut self.shard_faults);
            variant.trials.push(Trial { seed: self.seed, shard_faults, ..Trial::default() });
            snapshot.stage = TrialStage::Running;
        }
        let trial = &mut variant.trials[0];
        let mut generator = None;
        match report {
            Report::Clients(report) => {
                self.rows.reported.append(report.series);
                snapshot.clients = report.frame;
                if let Some(stats) = report.stats {
                    (trial.clients, variant.latency, generator) = (stats.0, stats.1, Some(stats.2));
                }
            }
            Report::Server(report) => {
                self.rows.reported.append(report.series);
                (snapshot.fleet, trial.server, self.health) =
                    (report.frame, Some(report.stats), report.health);
            }
            Report::Halted(why) => {
                trial.halted.get_or_insert(why);
                self.stop();
            }
            Report::Stage(_) | Report::Ready | Report::Exited => {}
        }
        trial.generator = generator.or(trial.generator.take());
        if let Some(generator) = &mut trial.generator {
            (generator.server_lag_p99_ms, generator.listen_overflows) =
                (self.health.lag_p99_ms, self.health.listen_overflows);
            generator.server_lag_max_ms = self.health.lag_max_ms;
            generator.local_errors =
                trial.clients.all.tally.local_errors + self.health.accept_errors;
            generator.local_error =
                generator.local_error.take().or_else(|| self.health.accept_error.clone());
        }
    }
}
