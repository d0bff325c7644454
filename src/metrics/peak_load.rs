//! The highest load on any part of any service: the requests that it has to take, over its capacity.

use serde::{Deserialize, Serialize};

use super::graph::{Graph, GraphEdgeId};
use crate::model::server::capacity::Part;
use crate::model::server::{EdgeState, ServiceState, Weighed};
use crate::units::{Id, Nanos, ServiceId};

/// Bins are joined until they have room for this many requests: one request is not an overload.
const LEAST_PLACES: f64 = 10.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeakLoad {
    pub load: f64,
    /// The name of a service or of a hop.
    pub service: String,
    pub part: Part,
    /// When the bins began that had it.
    pub at: Nanos,
    pub requests_per_s: f64,
    /// For requests such as those.
    pub capacity_per_s: f64,
}

/// The server at the end of a bin. The hops come first among the services, and have no edges here.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub at: Nanos,
    pub services: Vec<ServiceState>,
    pub edges: Vec<EdgeState>,
}

/// One part of a service over some bins in a row.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    from: Nanos,
    seconds: f64,
    requests: Weighed,
    places: f64,
    /// Whether any request was refused or had to wait.
    held_up: bool,
}

impl Span {
    /// More than the nominal rate with nothing held up drew on a burst or a quota: no overload.
    fn load(&self) -> Option<f64> {
        let load = self.requests.sum / self.places;
        (self.requests.sum > 0.0 && (self.held_up || load <= 1.0)).then_some(load)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Meter {
    open: Span,
    /// Of the spans that had enough room. Absent until one has ended.
    highest: Option<Span>,
}

impl Meter {
    fn add(&mut self, bin: Span) {
        let open = &mut self.open;
        open.from = if open.seconds == 0.0 { bin.from } else { open.from };
        open.seconds += bin.seconds;
        open.requests = open.requests + bin.requests;
        open.places += bin.places;
        open.held_up |= bin.held_up;
        if open.places >= LEAST_PLACES * open.requests.typical().max(1.0) - 1e-6 {
            let ended = std::mem::take(open);
            self.highest = self.highest.filter(|it| it.load() >= ended.load()).or(Some(ended));
        }
    }
}

#[derive(Debug)]
pub(super) struct LoadMeters {
    /// By service, the hops first.
    meters: Vec<[Meter; Part::ALL.len()]>,
    /// The graph's edges, each after all that lead to its caller.
    callers_first: Vec<GraphEdgeId>,
}

impl LoadMeters {
    pub fn new(graph: &Graph) -> Self {
        let (mut callers_first, depths) =
            (Vec::from_iter(GraphEdgeId::all(graph.edges.len())), graph.depths());
        callers_first.sort_by_key(|edge| depths[graph.edges[*edge].from]);
        let meters = vec![Default::default(); graph.hops.len() + graph.services.len()];
        Self { meters, callers_first }
    }

    pub fn add_bin(&mut self, graph: &Graph, before: &Reading, after: &Reading) {
        let seconds = (after.at - before.at).secs();
        let held_back = self.held_back(graph, before, after);
        for (service, meters) in self.meters.iter_mut().enumerate() {
            let (old, new) = (&before.services[service], &after.services[service]);
            for (place, part) in Part::ALL.into_iter().enumerate() {
                let (earlier, later) = (old.parts[place], new.parts[place]);
                let Some(capacity) = later.capacity.filter(|it| it * seconds > 0.0) else {
                    continue;
                };
                let is_queued = part == Part::Workers && has_queue(new);
                let more = held_back.get(service).filter(|_| is_queued).unwrap_or(&0.0);
                meters[place].add(Span {
                    from: before.at,
                    seconds,
                    requests: later.requests - earlier.requests + Weighed::of(*more, 1.0),
                    places: capacity * seconds,
                    held_up: is_queued || later.held_up > earlier.held_up,
                });
            }
        }
    }

    /// By service, the requests of this bin that its own queue kept from reaching it: the growth of
    /// the queues for pools and for blocked workers above it, and what those turned away.
    ///
    /// Whether a request will miss a cache is not known until it is served, so it counts only then.
    fn held_back(&self, graph: &Graph, before: &Reading, after: &Reading) -> Vec<f64> {
        let mut held = vec![0.0; if graph.edges.is_empty() { 0 } else { self.meters.len() }];
        for &place in &self.callers_first {
            let edge = &graph.edges[place];
            let [from, to] = [edge.from, edge.to].map(|it| graph.in_settings(it));
            if !has_queue(&after.services[to]) {
                continue;
            }
            let [old, new] = [before, after].map(|it| {
                let (pool, caller) = (&it.edges[place], &it.services[from].fleet);
                let turned_away = caller.tally.queue_full + caller.tally.queue_timeouts;
                let for_pool = pool.pool_waiting + pool.tally.gave_up_throttle;
                (for_pool, u64::from(caller.queued) + turned_away)
            });
            held[to] += new.0.saturating_sub(old.0) as f64;
            let (caller, calls) = (&after.services[from], after.edges[place].tally.calls);
            if edge.planned && caller.calling > caller.working {
                let begun = caller.fleet.tally.served + u64::from(caller.calling);
                let requests = new.1.saturating_sub(old.1) as f64 + held[from];
                held[to] += requests * calls as f64 / begun as f64;
            }
        }
        held
    }

    pub fn peak_of(&self, graph: &Graph, service: ServiceId) -> Option<PeakLoad> {
        let mut names = graph.hops.iter().chain(graph.services.iter().map(|it| &it.name));
        let name = names.nth(service.index())?;
        highest(self.meters[service].iter().zip(Part::ALL).filter_map(|(meter, part)| {
            let span = meter.highest.unwrap_or(meter.open);
            let (load, requests_per_s) = (span.load()?, span.requests.count / span.seconds);
            Some(PeakLoad {
                load,
                service: name.clone(),
                part,
                at: span.from,
                requests_per_s,
                capacity_per_s: requests_per_s / load,
            })
        }))
    }

    pub fn peak(&self, graph: &Graph) -> Option<PeakLoad> {
        highest(
            ServiceId::all(self.meters.len()).filter_map(|service| self.peak_of(graph, service)),
        )
    }
}

fn has_queue(service: &ServiceState) -> bool {
    service.fleet.queued + service.pool_waiting > 0
}

fn highest(peaks: impl Iterator<Item = PeakLoad>) -> Option<PeakLoad> {
    peaks.max_by(|a, b| a.load.total_cmp(&b.load))
}
