//! The aggregates that the views draw for a range of bins.

use super::segment_tree::Aggregate;
use crate::metrics::{ClientBin, Stack};
use crate::model::clients::OutcomeClass::{self, *};
use crate::model::server::ServerState;

/// Enough latency bands for the longest run.
const BANDS: usize = 80;

#[derive(Debug, Default)]
pub struct Traffic {
    /// First tries, retries.
    pub sent: Stack<2>,
    /// Successes, 429, 5xx, timeouts, other failures.
    pub ended: Stack<5>,
    /// In flight, waiting to retry.
    pub open: Stack<2>,
    /// Zero with no connected group.
    pub connected: Stack<1>,
    pub calls: f64,
    pub gave_up: f64,
}

impl Aggregate for Traffic {
    type Bin = ClientBin;

    fn add(&mut self, bin: &ClientBin) {
        let (tally, number) = (&bin.tally, |count: u64| count as f64);
        let of = |class: OutcomeClass| class.count(tally);
        self.sent.add([tally.attempts.saturating_sub(tally.retries), tally.retries].map(number));
        let (http_5xx, other) = (of(Http503) + of(Other5xx), of(OtherStatus) + of(Connection));
        self.ended.add([of(Success), of(Http429), http_5xx, of(Timeout), other].map(number));
        self.open.add([bin.in_flight, bin.waiting].map(number));
        self.connected.add([number(bin.connected.unwrap_or(0))]);
        self.calls += number(tally.calls);
        self.gave_up += number(tally.gave_up);
    }

    fn merge(&mut self, later: &Self) {
        self.sent.merge(&later.sent);
        self.ended.merge(&later.ended);
        self.open.merge(&later.open);
        self.connected.merge(&later.connected);
        self.calls += later.calls;
        self.gave_up += later.gave_up;
    }
}

#[derive(Debug, Default)]
pub struct Load {
    /// In service, queued.
    pub depth: Stack<2>,
    /// Worker-seconds: useful, wasted, overhead.
    pub work: Stack<3>,
    pub instances: Stack<1>,
    /// Zero with no adaptive limit.
    pub limit: Stack<1>,
    /// The lowest, so that a short outage survives as a spike does.
    pub capacity: Option<f64>,
}

impl Load {
    fn bound(&mut self, capacity: Option<f64>) {
        self.capacity = self.capacity.into_iter().chain(capacity).reduce(f64::min);
    }
}

impl Aggregate for Load {
    type Bin = ServerState;

    fn add(&mut self, bin: &ServerState) {
        self.depth.add([bin.backlog.saturating_sub(bin.queued), bin.queued].map(f64::from));
        self.work.add([bin.work.useful, bin.work.wasted, bin.work.overhead]);
        self.instances.add([bin.backends_up.into()]);
        self.limit.add([bin.adaptive_limit.unwrap_or(0.0)]);
        self.bound(bin.capacity);
    }

    fn merge(&mut self, later: &Self) {
        self.depth.merge(&later.depth);
        self.work.merge(&later.work);
        self.instances.merge(&later.instances);
        self.limit.merge(&later.limit);
        self.bound(later.capacity);
    }
}

/// Successful calls by latency band.
#[derive(Debug)]
pub struct Bands(pub [u32; BANDS]);

impl Default for Bands {
    fn default() -> Self {
        Self([0; BANDS])
    }
}

impl Aggregate for Bands {
    type Bin = ClientBin;

    fn add(&mut self, bin: &ClientBin) {
        for (band, calls) in &bin.bands {
            let count = &mut self.0[usize::from(*band).min(BANDS - 1)];
            *count = count.saturating_add(*calls);
        }
    }

    fn merge(&mut self, later: &Self) {
        for (count, more) in self.0.iter_mut().zip(&later.0) {
            *count = count.saturating_add(*more);
        }
    }
}
