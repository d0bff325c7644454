//! A service's instances: which are alive, and how their workers spend their time.

use super::tally::{InstanceState, Work, WorkerTime};
use crate::model::settings::FleetSpec;
use crate::model::slab::Handle;
use crate::policy::balance::Balancer;
use crate::policy::health::{CheckStreak, Liveness};
use crate::policy::outlier::OutlierState;
use crate::policy::queue::Queue;
use crate::policy::restart::CrashLoop;
use crate::units::{Nanos, Size};

#[derive(Debug, Default)]
pub struct Instance {
    pub alive: bool,
    /// Counts deaths, so that a timer set before the last one is ignored.
    pub generation: u32,
    /// When a crash or a restart is over.
    pub restarting_until: Nanos,
    /// Workers that may start work: none while dead or stalled.
    pub workers: u32,
    /// Workers in use: on a request, waiting for its dependencies, or on overhead.
    pub busy: u32,
    on_overhead: u32,
    /// Requests begun and not yet answered.
    serving: u32,
    /// Those of them that wait for their dependencies.
    calling: u32,
    pub queue: Queue<Handle>,
    /// The jobs sent to it, some long finished. Kept only where instances can crash.
    pub sent: Vec<Handle>,
    /// Work owed for refusals, done ahead of the queue.
    pub overhead_owed: Nanos,
    pub startup: Startup,
    /// Whether it is alive and has not been scaled away.
    in_service: bool,
    pub healthy: bool,
    /// Whether a deploy keeps it out of the balancer, until it has restarted.
    pub draining: bool,
    /// When its slow start ends.
    pub warm_at: Nanos,
    pub streak: CheckStreak,
    pub being_checked: bool,
    pub liveness: Liveness,
    pub crash_loop: CrashLoop,
    pub outlier: OutlierState,
    /// Whether the balancer has taken it out for the failures of its requests.
    pub ejected: bool,
}

/// Where an instance is with the calls that it makes as it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Startup {
    #[default]
    Due,
    Calling(Handle),
    Done,
}

/// A number of workers, and its integral over time in worker-nanoseconds.
#[derive(Debug, Default)]
struct Gauge {
    level: u64,
    since: Nanos,
    area: f64,
}

impl Gauge {
    fn set(&mut self, level: u64, now: Nanos) {
        *self = Self { level, since: now, area: self.area(now) };
    }

    fn area(&self, now: Nanos) -> f64 {
        self.area + self.level as i64 as f64 * (now - self.since).0 as i64 as f64
    }
}

impl Instance {
    /// Makes it a new instance, with no history, that runs from `at`.
    pub fn start_afresh(&mut self, at: Nanos) {
        (self.restarting_until, self.crash_loop) = (at, CrashLoop::default());
        (self.outlier, self.liveness) = Default::default();
    }

    pub fn is_usable(&self) -> bool {
        self.healthy && !self.ejected
    }

    #[inline]
    pub fn backlog(&self) -> u32 {
        self.serving + self.queue.waiting()
    }

    #[inline]
    pub fn free_workers(&self) -> u32 {
        self.workers.saturating_sub(self.busy)
    }

    #[inline]
    fn has_idle_worker(&self) -> bool {
        self.busy < self.workers && self.workers != Size::UNLIMITED.0
    }

    /// Workers without a limit are never idle.
    fn idle_workers(&self) -> u64 {
        if self.workers == Size::UNLIMITED.0 { 0 } else { self.free_workers().into() }
    }
}

#[derive(Debug, Default)]
pub struct Fleet {
    /// Any beyond `count` have been scaled away, and only finish what they have.
    pub instances: Vec<Instance>,
    pub balancer: Balancer,
    pub serving: u32,
    pub calling: u32,
    pub queued: u32,
    pub alive: u32,
    /// Those that pass their checks and are not ejected.
    pub healthy: u32,
    pub ejected: u32,
    /// Worker-nanoseconds.
    pub useful: f64,
    pub wasted: f64,
    pub overhead: f64,
    /// Whether workers have ever been limited, so that idle time means something.
    pub counts_idle: bool,
    /// Worker-nanoseconds up to `changed`, and the workers in each state since.
    idle: f64,
    occupied: f64,
    idle_workers: u64,
    occupied_workers: u64,
    changed: Nanos,
    blocked: Gauge,
    provisioned: Gauge,
    /// Whether so few are healthy that the balancer ignores health.
    pub panicking: bool,
    /// When the first slow start in the rotation ends, worked out when first asked for.
    pub first_warm: Option<Nanos>,
}

impl Fleet {
    #[inline]
    pub fn backlog(&self) -> u32 {
        self.serving + self.queued
    }

    pub fn longest_queue(&self) -> u32 {
        let instances = if self.queued > 0 { &self.instances[..] } else { &[] };
        instances.iter().map(|it| it.queue.waiting()).max().unwrap_or(0)
    }

    /// Workers that wait for a dependency.
    pub fn blocked(&self) -> u32 {
        self.blocked.level as u32
    }

    /// Gives a request a worker, and returns how many the instance now works on.
    #[inline]
    pub fn start_serving(&mut self, index: u32, now: Nanos) -> u32 {
        self.serving += 1;
        let instance = self.occupy(index, now);
        instance.serving += 1;
        instance.serving - instance.calling
    }

    #[inline]
    pub fn stop_serving(&mut self, index: u32, now: Nanos) {
        self.serving -= 1;
        self.vacate(index, now).serving -= 1;
    }

    /// A request being served starts to wait for its dependencies.
    pub fn start_calling(&mut self, index: u32, holds_worker: bool, now: Nanos) {
        self.calling += 1;
        self.instances[index as usize].calling += 1;
        match holds_worker {
            true => self.blocked.set(self.blocked.level + 1, now),
            false => _ = self.vacate(index, now),
        }
    }

    /// Undoes [`Self::start_calling`].
    pub fn stop_calling(&mut self, index: u32, holds_worker: bool, now: Nanos) {
        self.calling -= 1;
        self.instances[index as usize].calling -= 1;
        match holds_worker {
            true => self.blocked.set(self.blocked.level - 1, now),
            false => _ = self.occupy(index, now),
        }
    }

    /// Puts a worker on a slice of the overhead that is owed, and returns its length.
    pub fn start_overhead(&mut self, index: u32, now: Nanos) -> Nanos {
        let instance = self.occupy(index, now);
        let owed = instance.overhead_owed;
        let slice = Nanos(owed.0 / u64::from(instance.workers)).max(owed.min(Nanos::MILLISECOND));
        (instance.overhead_owed, instance.on_overhead) = (owed - slice, instance.on_overhead + 1);
        self.overhead += slice.0 as f64;
        slice
    }

    /// False if the instance has died since the slice began.
    pub fn end_overhead(&mut self, index: u32, generation: u32, now: Nanos) -> bool {
        let survived = self.instances[index as usize].generation == generation;
        if survived {
            self.vacate(index, now).on_overhead -= 1;
        }
        survived
    }

    pub fn set_alive(&mut self, index: u32, alive: bool, spec: &FleetSpec, now: Nanos) {
        self.pass_time(now);
        let instance = &mut self.instances[index as usize];
        self.idle_workers -= instance.idle_workers();
        if instance.alive && !alive {
            let lost = std::mem::take(&mut instance.on_overhead);
            (instance.busy, instance.overhead_owed) = (instance.busy - lost, Nanos::ZERO);
            instance.generation += 1;
            instance.liveness = Liveness::default();
            self.occupied_workers -= u64::from(lost);
        }
        instance.alive = alive;
        instance.workers = if alive && !spec.is_stalled(index) { spec.workers.0 } else { 0 };
        self.idle_workers += instance.idle_workers();
        self.alive -= u32::from(instance.in_service);
        instance.in_service = alive && index < spec.count;
        self.alive += u32::from(instance.in_service);
        let each = spec.workers.limit().unwrap_or(0);
        self.provisioned.set(u64::from(self.alive) * u64::from(each), now);
    }

    #[inline(always)]
    fn occupy(&mut self, index: u32, now: Nanos) -> &mut Instance {
        self.pass_time(now);
        self.occupied_workers += 1;
        let instance = &mut self.instances[index as usize];
        self.idle_workers -= u64::from(instance.has_idle_worker());
        instance.busy += 1;
        instance
    }

    #[inline(always)]
    fn vacate(&mut self, index: u32, now: Nanos) -> &mut Instance {
        self.pass_time(now);
        self.occupied_workers -= 1;
        let instance = &mut self.instances[index as usize];
        instance.busy -= 1;
        self.idle_workers += u64::from(instance.has_idle_worker());
        instance
    }

    #[inline(always)]
    fn pass_time(&mut self, now: Nanos) {
        (self.idle, self.occupied) = self.worker_nanos(now);
        self.changed = now;
    }

    /// Idle, and occupied.
    #[inline(always)]
    fn worker_nanos(&self, now: Nanos) -> (f64, f64) {
        let elapsed = (now - self.changed).0 as i64 as f64;
        let add = |so_far: f64, workers: u64| so_far + workers as i64 as f64 * elapsed;
        (add(self.idle, self.idle_workers), add(self.occupied, self.occupied_workers))
    }

    pub fn work(&self, now: Nanos) -> Work {
        Work {
            useful: self.useful / 1e9,
            wasted: self.wasted / 1e9,
            overhead: self.overhead / 1e9,
            idle: self.counts_idle.then(|| self.worker_nanos(now).0 / 1e9),
        }
    }

    pub fn worker_time(&self, now: Nanos) -> WorkerTime {
        let blocked = self.blocked.area(now);
        WorkerTime {
            busy: (self.worker_nanos(now).1 - blocked).max(0.0) / 1e9,
            blocked: blocked / 1e9,
            provisioned: self.counts_idle.then(|| self.provisioned.area(now) / 1e9),
        }
    }

    pub fn states(&self, spec: &FleetSpec) -> Vec<InstanceState> {
        let state = |(instance, index): (&Instance, u32)| InstanceState {
            alive: instance.alive,
            healthy: instance.is_usable(),
            stalled: spec.is_stalled(index),
            busy: instance.busy,
            queued: instance.queue.waiting(),
            connections: 0,
        };
        self.instances.iter().zip(0..spec.count).map(state).collect()
    }
}
