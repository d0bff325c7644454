//! Keeps the series of a long live run small, by joining its rows into longer bins.
//!
//! The files get every row. What is kept in memory is the series that a longer `bin` would give.

use super::plan::Plan;
use super::series::{ClientBin, Series};
use super::service_stats::{ServiceBin, ServiceStats};
use crate::model::server::{ServerState, WorkerTime};
use crate::units::Nanos;

/// A run up to this long keeps every row as a bin, however short its rows are.
const ORDINARY: Nanos = Nanos::from_secs(3600);
/// The most bins that are kept of a longer one: an hour's at the default `bin`.
const MOST_BINS: u64 = 36_000;
/// Until its bins have their final length, a run keeps up to this many: half of them fill a screen.
const EARLY_BINS: usize = 1200;

/// A row or a bin that can take in the one after it. Counts add up, and levels are the later's.
pub trait Join {
    fn join(&mut self, later: &Self);
}

/// Appends a row to the bins that `rows_per_bin` rows each make. `row` counts from 0.
pub fn push_row<T: Join>(bins: &mut Vec<T>, row: usize, rows_per_bin: u32, item: T) {
    match bins.last_mut() {
        Some(last) if !row.is_multiple_of(rows_per_bin as usize) => last.join(&item),
        _ => bins.push(item),
    }
}

/// Turns one trial's rows into bins as they come.
#[derive(Debug)]
pub struct Folding {
    /// The rows that do not fill a bin yet.
    rest: Series,
    /// Bins are made twice as long whenever there are this many, until they are long enough.
    fold_at: usize,
}

impl Folding {
    /// For a run that is meant to reach its duration.
    pub fn early() -> Self {
        Self { rest: Series::default(), fold_at: EARLY_BINS }
    }

    /// For a run that is usually stopped long before it.
    pub fn late() -> Self {
        Self { rest: Series::default(), fold_at: MOST_BINS as usize }
    }

    /// Adds rows to `kept`, whose bins `plan` describes. The rows of groups are not kept.
    pub fn add(&mut self, rows: Series, plan: &mut Plan, kept: &mut Series) {
        let Series { clients, server, services, client_frames, fleet_frames, .. } = rows;
        kept.append(Series { client_frames, fleet_frames, ..Series::default() });
        self.rest.append(Series { clients, server, services, ..Series::default() });
        self.fill(plan, kept, |rows, per_bin| rows / per_bin);
    }

    /// Makes a last bin of the rows that are left.
    pub fn finish(&mut self, plan: &mut Plan, kept: &mut Series) {
        self.fill(plan, kept, usize::div_ceil);
    }

    fn fill(&mut self, plan: &mut Plan, kept: &mut Series, bins_of: fn(usize, usize) -> usize) {
        loop {
            let per_bin = plan.rows_per_bin as usize;
            let ready = bins_of(self.rest.clients.len(), per_bin);
            let room = match plan.duration > ORDINARY && plan.bins() > MOST_BINS {
                true => self.fold_at - kept.clients.len(),
                false => usize::MAX,
            };
            match (ready, room) {
                (0, _) => return,
                (_, 0) => {
                    kept.join_every(2);
                    plan.set_rows_per_bin(plan.rows_per_bin * 2);
                }
                _ => {
                    let mut rows = self.rest.take_rows(ready.min(room) * per_bin);
                    rows.join_every(per_bin);
                    rows.clients.iter_mut().for_each(|bin| bin.steps = Vec::new());
                    kept.append(rows);
                }
            }
        }
    }
}

impl Plan {
    /// The most bins that a live run keeps in memory.
    pub fn live_bins(&self) -> u64 {
        if self.duration > ORDINARY { self.bins().min(MOST_BINS) } else { self.bins() }
    }
}

impl Series {
    fn join_every(&mut self, count: usize) {
        fn join<T: Join>(bins: &mut Vec<T>, count: usize) {
            let mut place = 0;
            bins.dedup_by(|later, kept| {
                place += 1;
                let joins = place % count != 0;
                if joins {
                    kept.join(later);
                }
                joins
            });
        }
        join(&mut self.clients, count);
        join(&mut self.server, count);
        join(&mut self.services, count);
    }
}

impl Join for ClientBin {
    /// Percentiles cannot be joined, so only the bands are left to tell the latency.
    fn join(&mut self, later: &Self) {
        self.tally = self.tally + later.tally;
        (self.in_flight, self.waiting) = (later.in_flight, later.waiting);
        self.connected = later.connected;
        (self.call_p50_ms, self.call_p99_ms) = (None, None);
        later.bands.iter().for_each(|&(band, calls)| self.add_to_band(band, calls));
    }
}

fn sum(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

impl Join for ServerState {
    fn join(&mut self, later: &Self) {
        *self = Self { tally: self.tally + later.tally, work: self.work + later.work, ..*later }
    }
}

impl Join for Vec<ServiceBin> {
    fn join(&mut self, later: &Self) {
        self.iter_mut().zip(later).for_each(|(service, later)| service.join(later));
    }
}

impl Join for ServiceBin {
    fn join(&mut self, later: &Self) {
        let (a, b) = (self.stats, later.stats);
        let stats = ServiceStats {
            tally: a.tally + b.tally,
            unplanned_calls: a.unplanned_calls + b.unplanned_calls,
            work: a.work + b.work,
            time: WorkerTime {
                busy: a.time.busy + b.time.busy,
                blocked: a.time.blocked + b.time.blocked,
                provisioned: sum(a.time.provisioned, b.time.provisioned),
            },
            fleet_time: sum(a.fleet_time, b.fleet_time),
            queue_p99_ms: None,
            ..b
        };
        *self = Self { stats, ..*later };
    }
}
