//! Virtual time: jump from one timer to the next. The same seed gives the same record.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::host::BacklogGuard;
pub use super::runaway::Refusal;
use super::runaway::Runaway;
use crate::metrics::{AttemptLog, ClientRecorder, Record, ServerRecorder, Trial};
use crate::model::clients::Command;
use crate::model::settings::Settings;
use crate::model::slab::ENTRIES_IN_CACHE;
use crate::model::system::System;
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
    system: System,
    recorder: ClientRecorder,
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
    let mut recorder = ClientRecorder::new(plan, log);
    let mut world = World {
        system: System::new(&variant.timeline, seed, &mut recorder),
        recorder,
        last_sender: 0,
        batch: (STEPS_PER_LOOK / variant.timeline.settings().map(fan_out).max().unwrap_or(1))
            .max(1),
        has_much_client_state: variant.timeline.settings().any(Settings::has_much_client_state),
    };
    let mut server_recorder = ServerRecorder::new(plan);
    let (mut reported, mut runaway, mut halted) = (Nanos::ZERO, Runaway::new(variant), None);
    let end = loop {
        let now = match world.outgrows_cache() {
            true => world.advance::<true>(&mut server_recorder, plan.duration),
            false => world.advance::<false>(&mut server_recorder, plan.duration),
        };
        watch.progress.fetch_add(now.0 / 1_000_000 - reported.0 / 1_000_000, Ordering::Relaxed);
        reported = now;
        runaway.look(&world.system.clients, now, world.batch, world.last_sender)?;
        if now < plan.duration {
            let tally = world.system.clients.totals().tally;
            let is_spinning = || {
                (tally.attempts > watch.most_attempts).then(|| "it makes too many attempts".into())
            };
            halted = watch.guard.check(&tally, world.system.server.held()).or_else(is_spinning);
        }
        if now == plan.duration || halted.is_some() || watch.stop.load(Ordering::Relaxed) {
            break now;
        }
    };
    let (server, server_series) = server_recorder.finish(&mut world.system.server, end);
    let (clients, latency, mut series) = world.recorder.finish(world.system.clients, end);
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
        most_in_flight: world.system.jobs.len() as u64,
    })
}

fn fan_out(settings: &Settings) -> u64 {
    settings.most_requests().into_iter().skip(settings.hops().len()).max().unwrap_or(1)
}

impl World {
    fn outgrows_cache(&self) -> bool {
        let System { server, jobs, .. } = &self.system;
        self.has_much_client_state || jobs.len().max(server.held()) > ENTRIES_IN_CACHE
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
            let System { clients, server, .. } = &mut self.system;
            let (clients_wake, server_wake) = (clients.next_wake(), server.next_wake());
            now = clients_wake.min(server_wake);
            // The clients' marks include every bin's end.
            if self.recorder.next_mark() <= now {
                now = self.recorder.next_mark();
                self.recorder.mark(clients);
                if server_recorder.next_mark() == now {
                    server_recorder.mark(server);
                }
                if now == duration {
                    break;
                }
                continue;
            }
            // On a tie the server goes first: a worker freed now can take a request sent now.
            if server_wake <= clients_wake {
                if PREFETCH {
                    server.prefetch(now, |tickets| clients.prefetch_replies(tickets));
                }
                server.step(now);
            } else {
                if PREFETCH && self.has_much_client_state {
                    clients.prefetch(|some| server.prefetch_clients(some));
                }
                if let Some(command) = clients.step(now, &mut self.recorder) {
                    if PREFETCH && matches!(command, Command::Abandon { .. }) {
                        self.prefetch_timeouts();
                    }
                    if let Command::Send { request, .. } = &command {
                        self.last_sender = request.group;
                    }
                    self.system.execute(command, now);
                }
            }
            self.system.deliver(now, &mut self.recorder);
        }
        now
    }

    #[inline(never)]
    fn prefetch_timeouts(&mut self) {
        let System { clients, server, jobs } = &mut self.system;
        if let Some(flights) = clients.prefetch_timeouts() {
            server.prefetch_departures(flights.map(|it| jobs.get(it?.slot()).copied()));
        }
    }
}
