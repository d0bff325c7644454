//! What the server counts, and what can be seen of it at one moment.

use serde::{Deserialize, Serialize};

use super::admitted::Weighed;
use super::capacity::Part;
use crate::model::tally::{ClientTally, counters};
use crate::policy::reply::Reply;
use crate::units::Steps;

counters! {
    /// What a service has done, or all of them together. The field names are the CSV columns.
    ServerTally {
        /// Attempts that came from clients.
        received,
        /// Attempts that got past the hops, their retries included.
        origin_attempts,
        /// Attempts that the balancer sent to an instance.
        backend_attempts,
        /// Requests that an instance worked on to the end.
        served,
        /// Those of them whose client, or any caller on the way, had left.
        served_abandoned,
        /// Times that a call's work was done again.
        duplicate_effects,
        /// Repeats that an idempotency key made harmless.
        replayed,
        queue_full,
        queue_timeouts,
        shed,
        no_backend,
        crashes,
        liveness_restarts,
        ejections,
        /// Requests that nginx made wait.
        delayed,
        dry_run_refusals,
        evictions,
        cache_hits,
        cache_misses,
        cache_coalesced,
        cache_stale,
    }
}

counters! {
    /// What became of the requests that reached a service. Those not counted twice are still in it.
    ServiceTally {
        received,
        succeeded,
        /// Turned away, by the service or by one whose refusal it passed on.
        refused,
        failed,
        /// The direct caller left before the reply.
        abandoned,
    }
}

impl ServiceTally {
    /// Those that ended in no success.
    pub fn lost(&self) -> u64 {
        self.refused + self.failed + self.abandoned
    }

    #[inline]
    pub(super) fn count(&mut self, reply: &Reply) {
        if reply.outcome.is_success() {
            self.succeeded += 1;
        } else if reply.is_refusal() {
            self.refused += 1;
        } else {
            self.failed += 1;
        }
    }
}

/// Counts of waits, in steps of about 3%.
pub type QueueWaits = Steps<5>;

/// Worker-seconds of a service's own work, which counts when its request ends, and of idleness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// On successes that a client was still waiting for.
    pub useful: f64,
    /// On requests whose client had left, or whose instance died.
    pub wasted: f64,
    /// On errors, refusals and their connections.
    pub overhead: f64,
    /// Absent until workers are limited.
    pub idle: Option<f64>,
}

impl std::ops::Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            useful: self.useful + other.useful,
            wasted: self.wasted + other.wasted,
            overhead: self.overhead + other.overhead,
            idle: self.idle.into_iter().chain(other.idle).reduce(|a, b| a + b),
        }
    }
}

impl std::ops::Sub for Work {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            useful: self.useful - earlier.useful,
            wasted: self.wasted - earlier.wasted,
            overhead: self.overhead - earlier.overhead,
            idle: self.idle.map(|idle| idle - earlier.idle.unwrap_or(0.0)),
        }
    }
}

/// The server's counts up to a moment, or over a bin, and its levels at the end of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerState {
    pub tally: ServerTally,
    pub work: Work,
    /// The backend's requests: in service, waiting for their dependencies, or in a queue.
    pub backlog: u32,
    pub queued: u32,
    pub backends_up: u32,
    /// Those that the balancer takes for healthy.
    pub backends_healthy: u32,
    /// Requests a second that the bottleneck can take; absent if nothing bounds it.
    pub capacity: Option<f64>,
    /// Where its first adaptive limit stands, if it has one.
    #[serde(default)]
    pub adaptive_limit: Option<f64>,
}

/// Worker-seconds, counted as they pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerTime {
    /// On the service's own work, overhead included.
    pub busy: f64,
    /// Held while waiting for a dependency or for a connection to it.
    pub blocked: f64,
    /// All workers of the instances that are up, stalled or not. Absent until workers are limited.
    pub provisioned: Option<f64>,
}

impl std::ops::Sub for WorkerTime {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            busy: self.busy - earlier.busy,
            blocked: self.blocked - earlier.blocked,
            provisioned: self.provisioned.map(|all| all - earlier.provisioned.unwrap_or(0.0)),
        }
    }
}

/// One service's counts up to a moment, and its levels then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceState {
    pub tally: ServiceTally,
    /// As for the backend. `received` and `capacity` are in this service's own requests.
    pub fleet: ServerState,
    pub time: WorkerTime,
    /// Requests on which a worker is doing the service's own work.
    pub working: u32,
    /// Requests that wait for their dependencies.
    pub calling: u32,
    /// Those of them that hold a worker.
    pub blocked: u32,
    /// Its own calls that wait for a connection from a pool.
    pub pool_waiting: u32,
    /// The most that wait for a worker at any one instance.
    pub longest_queue: u32,
    /// Instances beyond its count, which a deploy has started or not yet stopped.
    pub surge: u32,
    pub parts: [PartState; Part::ALL.len()],
}

/// The counts of one part of a service up to a moment, and its capacity then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartState {
    /// Those that reached it, with the retries of every layer before it.
    pub requests: Weighed,
    /// Those that it had no room for: refused, or delayed by a limit.
    pub held_up: u64,
    /// Mean requests a second; absent if nothing bounds it.
    pub capacity: Option<f64>,
}

/// One edge's counts up to a moment, and its levels then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EdgeState {
    /// As for clients. `gave_up_throttle` counts the calls that ran out of `pool_timeout`.
    pub tally: ClientTally,
    /// Calls, and attempts, that the calling service dropped because it no longer wanted them.
    pub cancelled_calls: u64,
    pub cancelled_attempts: u64,
    pub in_flight: u64,
    /// Over all calling instances.
    pub pool_in_use: u64,
    pub pool_waiting: u64,
    pub budget_level: Option<f64>,
    pub breakers_open: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceState {
    pub alive: bool,
    pub healthy: bool,
    pub stalled: bool,
    pub busy: u32,
    pub queued: u32,
    /// The long-lived ones that it holds.
    #[serde(default, skip_serializing_if = "holds_none")]
    pub connections: u32,
}

fn holds_none(connections: &u32) -> bool {
    *connections == 0
}

/// The attempts that reached one layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerCount {
    pub name: String,
    pub attempts: u64,
}

/// What one limit did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitCount {
    /// Its dotted path in the scenario.
    pub path: String,
    pub seen: u64,
    /// Those that a dry run let through included.
    pub refused: u64,
    pub delayed: u64,
    pub evictions: u64,
    /// Only where it spends costs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<CostCount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CostCount {
    pub admitted: u64,
    /// Requests that cost more than the limit's whole allowance, so that no wait could get them in.
    pub too_large: u64,
    /// The cost of the dearest of those, and the allowance that it met. 0 if there was none.
    pub largest: u32,
    pub allowance: u32,
}
