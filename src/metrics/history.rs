//! The services over a trial, in few enough steps to keep. It finds where each was at its worst.

use std::ops::Range;

use super::graph::GraphServiceId;
use super::service_stats::{EdgeLoad, EdgeStats, Period, ServiceLoad, ServiceStats, WorstStretch};
use crate::units::{Id, Nanos};

/// Steps that are kept, times the services and edges. Beyond it, steps are made twice as long.
const CELLS: usize = 4096;
const FEWEST_STEPS: usize = 64;
/// Trouble under this share of its peak is no part of a worst stretch.
const TRIFLE: f64 = 0.02;

/// The services and edges up to the end of a bin. Counts are totals, and levels are sums over the
/// bins, but `peak_queue` is that of the last step alone.
#[derive(Clone, Debug, Default)]
struct Totals {
    at: Nanos,
    bins: u32,
    services: Vec<ServiceLoad>,
    /// By service, the bins in which it had a capacity.
    bounded: Vec<u32>,
    edges: Vec<EdgeLoad>,
}

#[derive(Debug)]
pub(super) struct History {
    /// At the start, and at the end of each whole step.
    steps: Vec<Totals>,
    bins_per_step: u32,
    most_steps: usize,
    latest: Totals,
}

impl History {
    pub fn new(services: usize, edges: usize) -> Self {
        let start = Totals {
            services: vec![ServiceLoad::default(); services],
            bounded: vec![0; services],
            edges: vec![EdgeLoad::default(); edges],
            ..Totals::default()
        };
        Self {
            steps: vec![start.clone()],
            bins_per_step: 1,
            most_steps: (CELLS / (services + edges).max(4)).max(FEWEST_STEPS) / 2 * 2,
            latest: start,
        }
    }

    /// Takes the counts up to `now`, and the levels then.
    pub fn add_bin(
        &mut self,
        now: Nanos,
        services: impl Iterator<Item = ServiceLoad>,
        edges: impl Iterator<Item = EdgeLoad>,
    ) {
        let totals = &mut self.latest;
        (totals.at, totals.bins) = (now, totals.bins + 1);
        for ((sum, bounded), bin) in
            totals.services.iter_mut().zip(&mut totals.bounded).zip(services)
        {
            *bounded += u32::from(bin.capacity.is_some());
            *sum = ServiceLoad {
                stats: bin.stats,
                backlog: sum.backlog + bin.backlog,
                queued: sum.queued + bin.queued,
                pool_waiting: sum.pool_waiting + bin.pool_waiting,
                peak_queue: sum.peak_queue.max(bin.peak_queue),
                queued_at_one: sum.queued_at_one + bin.queued_at_one,
                up: sum.up + bin.up,
                stalled: sum.stalled + bin.stalled,
                capacity: Some(sum.capacity.unwrap_or(0.0) + bin.capacity.unwrap_or(0.0)),
            };
        }
        for (sum, bin) in totals.edges.iter_mut().zip(edges) {
            let (open, pool_waiting) = (sum.open + bin.open, sum.pool_waiting + bin.pool_waiting);
            *sum = EdgeLoad { stats: bin.stats, open, pool_waiting };
        }
        if totals.bins.is_multiple_of(self.bins_per_step) {
            self.end_step();
            if self.steps.len() > self.most_steps {
                self.double_steps();
            }
        }
    }

    /// Ends the last step, which may be a short one.
    pub fn finish(&mut self) {
        if !self.latest.bins.is_multiple_of(self.bins_per_step) {
            self.end_step();
        }
    }

    pub fn worst_of(&self, service: GraphServiceId) -> Option<WorstStretch> {
        let period = self.over(worst_steps(&self.trouble(service))?);
        let (from, to) = (period.from, period.from + period.length);
        Some(WorstStretch { from, to, load: period.services[service] })
    }

    /// The worst stretch of the service that has most trouble in its own.
    pub fn worst(&self) -> Option<Period> {
        let each = GraphServiceId::all(self.latest.services.len()).filter_map(|service| {
            let trouble = self.trouble(service);
            let steps = worst_steps(&trouble)?;
            Some((trouble[steps.clone()].iter().sum::<f64>(), steps))
        });
        each.max_by(|a, b| a.0.total_cmp(&b.0)).map(|worst| self.over(worst.1))
    }

    /// In each step, the requests that waited in a service, and those that it lost in a second.
    fn trouble(&self, service: GraphServiceId) -> Vec<f64> {
        let of_step = |ends: &[Totals]| {
            let load = ends[1].since(&ends[0], service);
            let (lost, seconds) =
                (load.stats.tally.lost() as f64, (ends[1].at - ends[0].at).secs());
            load.waiting() + if seconds > 0.0 { lost / seconds } else { 0.0 }
        };
        self.steps.windows(2).map(of_step).collect()
    }

    fn over(&self, steps: Range<usize>) -> Period {
        self.between(&self.steps[steps.start], &self.steps[steps.end])
    }

    fn between(&self, start: &Totals, end: &Totals) -> Period {
        let bins = f64::from(end.bins - start.bins);
        let within = || self.steps.iter().filter(|it| it.bins > start.bins && it.bins <= end.bins);
        let service = |service: GraphServiceId| ServiceLoad {
            peak_queue: within().map(|it| it.services[service].peak_queue).max().unwrap_or(0),
            ..end.since(start, service)
        };
        let edge = |(old, new): (&EdgeLoad, &EdgeLoad)| EdgeLoad {
            stats: EdgeStats {
                tally: new.stats.tally - old.stats.tally,
                cancelled: new.stats.cancelled - old.stats.cancelled,
            },
            open: (new.open - old.open) / bins,
            pool_waiting: (new.pool_waiting - old.pool_waiting) / bins,
        };
        Period {
            from: start.at,
            length: end.at - start.at,
            services: GraphServiceId::all(end.services.len()).map(service).collect(),
            edges: start.edges.iter().zip(&end.edges).map(edge).collect(),
        }
    }

    fn end_step(&mut self) {
        self.steps.push(self.latest.clone());
        self.latest.services.iter_mut().for_each(|service| service.peak_queue = 0);
    }

    fn double_steps(&mut self) {
        self.bins_per_step *= 2;
        let mut steps = std::mem::take(&mut self.steps).into_iter();
        self.steps.extend(steps.next());
        while let (Some(first), Some(mut second)) = (steps.next(), steps.next()) {
            for (kept, dropped) in second.services.iter_mut().zip(first.services) {
                kept.peak_queue = kept.peak_queue.max(dropped.peak_queue);
            }
            self.steps.push(second);
        }
    }
}

impl Totals {
    /// A service's counts and mean levels, without its peak.
    fn since(&self, start: &Self, service: GraphServiceId) -> ServiceLoad {
        let (old, new) = (&start.services[service], &self.services[service]);
        let bins = self.bins - start.bins;
        let mean = |old: f64, new: f64| (new - old) / f64::from(bins);
        let is_bounded = self.bounded[service] - start.bounded[service] == bins;
        ServiceLoad {
            stats: new.stats.since(&old.stats),
            backlog: mean(old.backlog, new.backlog),
            queued: mean(old.queued, new.queued),
            pool_waiting: mean(old.pool_waiting, new.pool_waiting),
            peak_queue: 0,
            queued_at_one: mean(old.queued_at_one, new.queued_at_one),
            stalled: mean(old.stalled, new.stalled),
            up: up_share(&old.stats, &new.stats).unwrap_or(mean(old.up, new.up)),
            capacity: (new.capacity.filter(|_| is_bounded))
                .map(|sum| mean(old.capacity.unwrap_or(0.0), sum)),
        }
    }
}

/// The steps around the peak in which trouble mostly stands above its usual level, with its rise
/// and its fall. `None` if there is no trouble at all.
fn worst_steps(trouble: &[f64]) -> Option<Range<usize>> {
    let (peak, &most) = trouble.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
    let mut sorted = trouble.to_vec();
    let usual = *sorted.select_nth_unstable_by(trouble.len() / 10, f64::total_cmp).1;
    // Trouble that fills the run is its own usual level.
    let line = (2.0 * usual).clamp(TRIFLE * most, most / 4.0);
    let reach = |outwards: Vec<f64>| {
        let (mut lead, mut best, mut reach) = (0, 0, 0);
        for (step, level) in outwards.iter().enumerate().skip(1) {
            lead += if *level > line { 1 } else { -1 };
            if lead > best {
                (best, reach) = (lead, step);
            }
        }
        reach + outwards[reach..].windows(2).take_while(|it| 0.0 < it[1] && it[1] < it[0]).count()
    };
    let before = reach(trouble[..=peak].iter().rev().copied().collect());
    let (from, to) = (peak - before, peak + 1 + reach(trouble[peak..].to_vec()));
    // Trouble has no beginning or end unless it is clearly less beyond.
    let mean = |steps: &[f64]| steps.iter().sum::<f64>() / steps.len() as f64;
    let goes_on = |beyond: &[f64]| 2.0 * mean(beyond) > mean(&trouble[from..to]);
    let start = if goes_on(&trouble[..from]) { 0 } else { from };
    let end = if goes_on(&trouble[to..]) { trouble.len() } else { to };
    (most > 0.0).then_some(start..end)
}

/// By worker time, which unlike the count at each bin's end misses no outage within a bin.
fn up_share(old: &ServiceStats, new: &ServiceStats) -> Option<f64> {
    let whole = new.fleet_time? - old.fleet_time.unwrap_or(0.0);
    let up = (new.time - old.time).provisioned?;
    (whole > 0.0).then(|| (up / whole).min(1.0))
}
