//! What each service and each edge did, over a trial or a part of it.

use serde::{Deserialize, Serialize};

use super::cell::Cell;
use super::graph::{Graph, Service};
use crate::model::clients::ClientTally;
use crate::model::server::{ServerTally, ServiceTally, Work, WorkerTime};
use crate::units::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceStats {
    pub tally: ServiceTally,
    /// The calls to it along edges that are not [planned](super::graph::Edge::planned).
    pub unplanned_calls: u64,
    pub work: Work,
    pub time: WorkerTime,
    /// The worker time of all its instances, up or not. Absent with unlimited workers.
    pub fleet_time: Option<f64>,
    /// The most at the end of any bin.
    pub peak_backlog: u32,
    pub peak_instances: u32,
    pub queue_p99_ms: Option<f64>,
}

impl ServiceStats {
    /// The requests that it would have got with nothing retried, given the calls of each kind.
    pub fn needed(&self, service: &Service, calls: impl Iterator<Item = u64>) -> f64 {
        let planned = calls.zip(&service.requests_per_call).map(|(calls, per)| calls as f64 * per);
        planned.sum::<f64>() + self.unplanned_calls as f64
    }

    /// Some worker-seconds as a share of all that it had. Empty with unlimited workers.
    pub fn share_of_workers(&self, seconds: f64) -> Cell {
        self.time.provisioned.map(|all| Cell::quotient(seconds, all)).into()
    }

    pub fn wasted_share(&self) -> Cell {
        let Work { useful, wasted, overhead, .. } = self.work;
        Cell::quotient(wasted, useful + wasted + overhead)
    }

    /// Its counts since `earlier`, with no peaks.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        Self {
            tally: self.tally - earlier.tally,
            unplanned_calls: self.unplanned_calls - earlier.unplanned_calls,
            work: Work { idle: None, ..self.work - earlier.work },
            time: self.time - earlier.time,
            ..Self::default()
        }
    }
}

/// A service's counts within one bin, and its levels at the end of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServiceBin {
    /// Its peaks are the backlog and the instances at the end of the bin.
    pub stats: ServiceStats,
    /// Requests that a worker is working on, that wait for a dependency, and that wait for a worker.
    pub working: u32,
    pub calling: u32,
    pub queued: u32,
    /// Its own calls that wait for a connection from a pool.
    pub pool_waiting: u32,
    pub adaptive_limit: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EdgeStats {
    pub tally: ClientTally,
    /// Calls that the calling service dropped because it no longer wanted them.
    pub cancelled: u64,
}

impl EdgeStats {
    /// The most that any optional edge lost of its calls. No figure of the clients shows that.
    pub fn optional_lost(graph: &Graph, all: &[Self]) -> Option<f64> {
        let optional =
            graph.edges.iter().zip(all).filter(|(edge, it)| edge.optional && it.ended() > 0);
        optional.map(|(_, it)| it.tally.gave_up as f64 / it.ended() as f64).reduce(f64::max)
    }

    pub fn amplification(&self) -> Cell {
        Cell::ratio(self.tally.attempts, self.tally.calls)
    }

    /// Calls that ended without success.
    pub fn lost(&self) -> u64 {
        self.tally.gave_up + self.cancelled
    }

    pub fn ended(&self) -> u64 {
        self.tally.succeeded + self.lost()
    }
}

/// What is kept of a service once in a trial, and not for each bin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceRecord {
    pub tally: ServerTally,
    pub peak_load: Option<f64>,
    /// The most that waited at the end of any bin, for a worker or for a pool.
    pub peak_queue: u32,
    /// Absent if nothing ever waited in it or was lost there.
    pub worst: Option<WorstStretch>,
}

/// The time around the moment at which most requests waited in a service or were lost there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorstStretch {
    pub from: Nanos,
    pub to: Nanos,
    pub load: ServiceLoad,
}

/// The services and the edges in a part of a run. Levels are means over its bins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Period {
    pub from: Nanos,
    pub length: Nanos,
    pub services: Vec<ServiceLoad>,
    pub edges: Vec<EdgeLoad>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceLoad {
    pub stats: ServiceStats,
    pub backlog: f64,
    /// Requests that wait for a worker, and its own calls that wait for a pool.
    pub queued: f64,
    pub pool_waiting: f64,
    /// The most of those two together.
    pub peak_queue: u32,
    /// Those queued at the instance that had most, where several were up.
    pub queued_at_one: f64,
    /// The share of its instances that are up.
    pub up: f64,
    /// The share of the time for which they all were stalled.
    pub stalled: f64,
    /// Its workers', in its own requests a second. Absent unless they were what bounded it throughout.
    pub capacity: Option<f64>,
}

impl ServiceLoad {
    /// The length of all its queues.
    pub fn waiting(&self) -> f64 {
        self.queued + self.pool_waiting
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EdgeLoad {
    pub stats: EdgeStats,
    /// Calls under way, and those of them that wait for a connection.
    pub open: f64,
    pub pool_waiting: f64,
}

/// A service on average over some bins, as a plot shows it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServiceUse {
    /// All its workers. Absent if they are unlimited.
    pub workers: Option<f64>,
    /// Those on its own work, those of them whose work is wasted, and those held by a dependency.
    pub busy: f64,
    pub wasted: f64,
    pub blocked: f64,
    pub received_per_s: f64,
    pub calling: f64,
    pub queued: f64,
    pub pool_waiting: f64,
    pub instances: f64,
}

impl ServiceUse {
    /// `None` of no bins.
    pub fn of<'a>(bins: impl Iterator<Item = &'a ServiceBin>, bin: Nanos) -> Option<Self> {
        let (mut sum, mut count, mut work) = (Self::default(), 0.0, 0.0);
        for ServiceBin { stats, calling, queued, pool_waiting, .. } in bins {
            count += 1.0;
            work += stats.work.useful + stats.work.wasted + stats.work.overhead;
            sum.workers = stats.time.provisioned.map(|time| time + sum.workers.unwrap_or(0.0));
            sum.busy += stats.time.busy;
            sum.wasted += stats.work.wasted;
            sum.blocked += stats.time.blocked;
            sum.received_per_s += stats.tally.received as f64;
            sum.calling += f64::from(*calling);
            sum.queued += f64::from(*queued);
            sum.pool_waiting += f64::from(*pool_waiting);
            sum.instances += f64::from(stats.peak_instances);
        }
        let seconds = count * bin.secs();
        (count > 0.0).then(|| Self {
            workers: sum.workers.map(|time| time / seconds),
            busy: sum.busy / seconds,
            // Work is known to be wasted only when it ends, so its share then stands for the time.
            wasted: if work > 0.0 { sum.busy / seconds * sum.wasted / work } else { 0.0 },
            blocked: sum.blocked / seconds,
            received_per_s: sum.received_per_s / seconds,
            calling: sum.calling / count,
            queued: sum.queued / count,
            pool_waiting: sum.pool_waiting / count,
            instances: sum.instances / count,
        })
    }
}
