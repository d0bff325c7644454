//! Virtual time: jump from one timer to the next. The same seed gives the same record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::host::BacklogGuard;
pub use super::runaway::Refusal;
use super::runaway::Runaway;
use crate::metrics::{AttemptLog, ClientRecorder, Record, ServerRecorder, Trial};
use crate::model::clients::{Clients, Command};
use crate::model::server::{Output, Server};
use crate::model::settings::Settings;
use crate::model::slab::{ENTRIES_IN_CACHE, Handle};
use crate::scenario::Variant;
use crate::units::Nanos;

/// Steps between looks at the stop flag, the backlog and the clock's progress.
const STEPS_PER_LOOK: u64 = 1 << 16;

/// What trials that run side by side share.
#[derive(Debug)]
pub struct Watch<'a> {
    pub stop: &'a AtomicBool,
    /// Virtual milliseconds done, summed over trials.
    pub progress: AtomicU64,
    /// A trial is halted once its clients have made more attempts than this.
    pub most_attempts: u64,
    pub guard: BacklogGuard,
}

impl<'a> Watch<'a> {
    /// For `trials` trials run through [`super::parallel`].
    pub fn new(stop: &'a AtomicBool, trials: usize) -> Self {
        let guard = BacklogGuard::shared_by(super::parallel::threads_for(trials));
        Self { stop, progress: AtomicU64::new(0), most_attempts: u64::MAX, guard }
    }
}

struct World {
    clients: Clients,
    server: Server,
    recorder: ClientRecorder,
    /// The server's job for each attempt in flight, by the attempt's slot.
    jobs: Vec<Handle>,
    last_sender: u8,
    /// Steps between looks: fewer where one step can fan out into many requests.
    batch: u64,
    has_much_client_state: bool,
}

/// Simulates one variant under one seed.
pub fn run(
    variant: &Variant,
    seed: u64,
    log: Option<AttemptLog>,
    watch: &Watch,
) -> Result<Record, Refusal> {
    simulate(variant, seed, log, watch).map(|it| it.record)
}

pub(crate) struct Simulated {
    pub record: Record,
    /// The most attempts that were ever in flight at once.
    pub most_in_flight: u64,
}

pub(crate) fn simulate(
    variant: &Variant,
    seed: u64,
    log: Option<AttemptLog>,
    watch: &Watch,
) -> Result<Simulated, Refusal> {
    let plan = &variant.plan;
    if !watch.guard.fits(variant.bytes_needed(), 0) {
        return Err(Refusal::TooLarge { variant: variant.name.clone() });
    }
    let mut world = World {
        clients: Clients::new(Arc::clone(&variant.timeline), seed),
        server: Server::new(Arc::clone(&variant.timeline), seed),
        recorder: ClientRecorder::new(plan, log),
        jobs: Vec::new(),
        last_sender: 0,
        batch: (STEPS_PER_LOOK / variant.timeline.settings().map(fan_out).max().unwrap_or(1))
            .max(1),
        has_much_client_state: variant.timeline.settings().any(Settings::has_much_client_state),
    };
    let adopt = |client| world.server.adopt(Nanos::ZERO, client).is_some();
    world.clients.connect(adopt, &mut world.recorder);
    let mut server_recorder = ServerRecorder::new(plan);
    let (mut reported, mut runaway, mut halted) = (Nanos::ZERO, Runaway::new(variant), None);
    let end = loop {
        let now = match world.outgrows_cache() {
            true => world.advance::<true>(&mut server_recorder, plan.duration),
            false => world.advance::<false>(&mut server_recorder, plan.duration),
        };
        watch.progress.fetch_add(now.0 / 1_000_000 - reported.0 / 1_000_000, Ordering::Relaxed);
        reported = now;
        runaway.look(&world.clients, now, world.batch, world.last_sender)?;
        if now < plan.duration {
            let tally = world.clients.totals().tally;
            let is_spinning = || {
                (tally.attempts > watch.most_attempts).then(|| "it makes too many attempts".into())
            };
            halted = watch.guard.check(&tally, world.server.held()).or_else(is_spinning);
        }
        if now == plan.duration || halted.is_some() || watch.stop.load(Ordering::Relaxed) {
            break now;
        }
    };
    let (server, server_series) = server_recorder.finish(&mut world.server, end);
    let (clients, latency, mut series) = world.recorder.finish(world.clients, end);
    series.append(server_series);
    let trial = Trial {
        seed,
        complete: end == plan.duration,
        halted,
        clients,
        server: Some(server),
        ..Trial::default()
    };
    Ok(Simulated {
        record: Record { trial, series, latency },
        most_in_flight: world.jobs.len() as u64,
    })
}

fn fan_out(settings: &Settings) -> u64 {
    settings.most_requests().into_iter().skip(settings.hops().len()).max().unwrap_or(1)
}

impl World {
    fn outgrows_cache(&self) -> bool {
        self.has_much_client_state || self.jobs.len().max(self.server.held()) > ENTRIES_IN_CACHE
    }

    /// Takes a batch of steps, and returns the time reached.
    #[inline(never)]
    fn advance<const PREFETCH: bool>(
        &mut self,
        server_recorder: &mut ServerRecorder,
        duration: Nanos,
    ) -> Nanos {
        let mut now = Nanos::ZERO;
        for _ in 0..self.batch {
            let (clients_wake, server_wake) = (self.clients.next_wake(), self.server.next_wake());
            now = clients_wake.min(server_wake);
            // The clients' marks include every bin's end.
            if self.recorder.next_mark() <= now {
                now = self.recorder.next_mark();
                self.recorder.mark(&mut self.clients);
                if server_recorder.next_mark() == now {
                    server_recorder.mark(&mut self.server);
                }
                if now == duration {
                    break;
                }
                continue;
            }
            // On a tie the server goes first: a worker freed now can take a request sent now.
            if server_wake <= clients_wake {
                if PREFETCH {
                    self.server.prefetch(now, |tickets| self.clients.prefetch_replies(tickets));
                }
                self.server.step(now);
            } else {
                if PREFETCH && self.has_much_client_state {
                    self.clients.prefetch(|clients| self.server.prefetch_clients(clients));
                }
                if let Some(command) = self.clients.step(now, &mut self.recorder) {
                    if PREFETCH && matches!(command, Command::Abandon { .. }) {
                        self.prefetch_timeouts();
                    }
                    self.execute(command, now);
                }
            }
            self.server.drain_outputs(|output| match output {
                Output::Reply { ticket, reply } | Output::Connected { ticket, reply, .. } => {
                    self.clients.reply(now, *ticket, reply, &mut self.recorder)
                }
                Output::Disconnected { client, .. } => {
                    self.clients.connection_lost(now, *client, &mut self.recorder)
                }
                Output::ConnectionsDropped(share) => self.clients.connections_dropped(now, *share),
            });
        }
        now
    }

    #[inline(never)]
    fn prefetch_timeouts(&mut self) {
        if let Some(flights) = self.clients.prefetch_timeouts() {
            self.server.prefetch_departures(flights.map(|it| self.jobs.get(it?.slot()).copied()));
        }
    }

    #[inline(always)]
    fn execute(&mut self, command: Command, now: Nanos) {
        match command {
            Command::Send { flight, request } => {
                if flight.slot() >= self.jobs.len() {
                    self.jobs.resize(flight.slot() + 1, Handle::default());
                }
                self.last_sender = request.group;
                self.jobs[flight.slot()] = self.server.accept(now, request, flight);
            }
            Command::Abandon { flight } => self.server.abandon(now, self.jobs[flight.slot()]),
            Command::Close => unreachable!("the model's server closes the connections"),
        }
    }
}
