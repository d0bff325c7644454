//! Records each service and each edge, the backend as any other.

use super::graph::{Graph, GraphServiceId};
use super::history::History;
use super::latency::Latency;
use super::peak_load::{LoadMeters, Reading};
use super::plan::Plan;
use super::service_stats::{
    EdgeLoad, EdgeStats, ServiceBin, ServiceLoad, ServiceRecord, ServiceStats,
};
use super::trial::ServerStats;
use crate::model::server::capacity::Part;
use crate::model::server::{EdgeState, QueueWaits, Server, ServiceState};
use crate::units::{Id, Nanos, ServiceId, Size};

#[derive(Debug)]
pub(super) struct ServiceRecorder {
    graph: Graph,
    totals: Vec<Totals>,
    at_bin_start: Reading,
    loads: LoadMeters,
    history: History,
}

#[derive(Debug, Default)]
struct Totals {
    queue_waits: Latency,
    peak_backlog: u32,
    peak_queue: u32,
    peak_instances: u32,
    /// In all bins, and in the last.
    fleet_time: Option<f64>,
    fleet_time_of_bin: Option<f64>,
    /// The part of `fleet_time` that deploys added, which says nothing of what was up.
    surge_time: f64,
}

impl ServiceRecorder {
    pub fn new(plan: &Plan) -> Self {
        let graph = plan.graph.clone();
        let (services, edges) = (graph.services.len(), graph.edges.len());
        Self {
            totals: graph.services.iter().map(|_| Totals::default()).collect(),
            at_bin_start: Reading {
                at: Nanos::ZERO,
                services: vec![Default::default(); graph.hops.len() + services],
                edges: vec![Default::default(); edges],
            },
            loads: LoadMeters::new(&graph),
            history: History::new(services, edges),
            graph,
        }
    }

    /// Gives each service's bin, unless the backend is alone: the server's own series is then its.
    pub fn close_bin(&mut self, server: &mut Server, now: Nanos) -> Option<Vec<ServiceBin>> {
        let (reading, hops) = (self.read(server, now), self.graph.hops.len());
        self.loads.add_bin(&self.graph, &self.at_bin_start, &reading);
        let services = reading.services.iter().zip(&server.settings().services).skip(hops);
        for (totals, (state, spec)) in self.totals.iter_mut().zip(services) {
            let per_instance =
                f64::from(spec.fleet.workers.0) * (now - self.at_bin_start.at).secs();
            let time = f64::from(spec.fleet.count + state.surge) * per_instance;
            totals.surge_time += f64::from(state.surge) * per_instance;
            totals.fleet_time_of_bin = (spec.fleet.workers != Size::UNLIMITED).then_some(time);
            totals.fleet_time =
                totals.fleet_time.into_iter().chain(totals.fleet_time_of_bin).reduce(|a, b| a + b);
            totals.peak_backlog = totals.peak_backlog.max(state.fleet.backlog);
            totals.peak_queue = totals.peak_queue.max(state.fleet.queued + state.pool_waiting);
            totals.peak_instances = totals.peak_instances.max(state.fleet.backends_up);
        }
        self.add_to_history(&reading, server);
        let before = std::mem::replace(&mut self.at_bin_start, reading);
        let has_dependencies = self.graph.has_dependencies();
        let bin = |service: GraphServiceId| {
            let queue_p99_ms = self.take_queue_waits(server, service);
            let state = &self.at_bin_start.services[self.graph.in_settings(service)];
            let [old, new] =
                [&before, &self.at_bin_start].map(|it| stats(&self.graph, it, service));
            ServiceBin {
                stats: ServiceStats {
                    peak_backlog: state.fleet.backlog,
                    peak_instances: state.fleet.backends_up,
                    queue_p99_ms,
                    fleet_time: self.totals[service].fleet_time_of_bin,
                    ..new.since(&old)
                },
                working: state.working,
                calling: state.calling,
                queued: state.fleet.queued,
                pool_waiting: state.pool_waiting,
                adaptive_limit: state.fleet.adaptive_limit,
            }
        };
        has_dependencies
            .then(|| GraphServiceId::all(before.services.len() - hops).map(bin).collect())
    }

    /// All that concerns the services, but for their worst stretches.
    pub fn so_far(&self, server: &mut Server, now: Nanos) -> ServerStats {
        let (reading, hops) = (self.read(server, now), self.graph.hops.len());
        let mut waits: Vec<_> = self.totals.iter().map(|it| it.queue_waits.clone()).collect();
        for (service, wait) in server.open_queue_waits(now) {
            waits[service.index() - hops].record(wait);
        }
        let service = |(service, totals): (GraphServiceId, &Totals)| ServiceStats {
            peak_backlog: totals.peak_backlog,
            peak_instances: totals.peak_instances,
            fleet_time: totals.fleet_time,
            queue_p99_ms: waits[service].quantile_ms(0.99),
            ..stats(&self.graph, &reading, service)
        };
        let record = |(service, totals): (GraphServiceId, &Totals)| ServiceRecord {
            tally: reading.services[self.graph.in_settings(service)].fleet.tally,
            peak_load: self
                .loads
                .peak_of(&self.graph, self.graph.in_settings(service))
                .map(|peak| peak.load),
            peak_queue: totals.peak_queue,
            worst: None,
        };
        ServerStats {
            services: GraphServiceId::enumerate(&self.totals).map(service).collect(),
            records: GraphServiceId::enumerate(&self.totals).map(record).collect(),
            edges: reading.edges.iter().map(edge_stats).collect(),
            peak_load: self.loads.peak(&self.graph),
            peak_backlog: self.totals.first().map_or(0, |backend| backend.peak_backlog),
            ..ServerStats::default()
        }
    }

    /// With the last bin closed.
    pub fn finish(mut self, server: &mut Server, now: Nanos) -> ServerStats {
        GraphServiceId::all(self.totals.len())
            .for_each(|service| _ = self.take_queue_waits(server, service));
        self.history.finish();
        let mut stats = self.so_far(server, now);
        for (record, service) in stats.records.iter_mut().zip((0..).map(GraphServiceId)) {
            record.worst = self.history.worst_of(service);
        }
        ServerStats { worst: self.history.worst(), ..stats }
    }

    /// Adds a service's latest waits to its totals, and gives their p99.
    fn take_queue_waits(&mut self, server: &mut Server, service: GraphServiceId) -> Option<f64> {
        let waits = server.take_queue_waits(self.graph.in_settings(service));
        let (all, mut seen, mut p99) = (waits.counts().iter().sum::<u64>(), 0, None);
        for (step, count) in waits.counts().iter().enumerate().filter(|step| *step.1 > 0) {
            let micros = (QueueWaits::start_of(step) + QueueWaits::start_of(step + 1)) / 2;
            self.totals[service].queue_waits.record_micros(micros, *count);
            seen += count;
            p99 = p99.or((seen * 100 >= all * 99).then_some(micros as f64 / 1e3));
        }
        p99
    }

    fn add_to_history(&mut self, reading: &Reading, server: &Server) {
        let both = reading.services.iter().zip(&server.settings().services);
        let services = (0..).map(GraphServiceId).zip(both.skip(self.graph.hops.len())).map(
            |(at, (state, spec))| ServiceLoad {
                stats: ServiceStats {
                    fleet_time: self.totals[at]
                        .fleet_time
                        .map(|it| it - self.totals[at].surge_time),
                    ..stats(&self.graph, reading, at)
                },
                backlog: state.fleet.backlog.into(),
                queued: state.fleet.queued.into(),
                pool_waiting: state.pool_waiting.into(),
                peak_queue: state.fleet.queued + state.pool_waiting,
                queued_at_one: match state.fleet.backends_up {
                    0 | 1 => 0.0,
                    _ => state.longest_queue.into(),
                },
                stalled: u8::from(spec.fleet.stalled).into(),
                up: f64::from(state.fleet.backends_up) / f64::from(spec.fleet.count.max(1)),
                capacity: workers_capacity(state),
            },
        );
        let edges = reading.edges.iter().map(|state| {
            let stats = edge_stats(state);
            let open = (stats.tally.calls - stats.ended()) as f64;
            EdgeLoad { stats, open, pool_waiting: state.pool_waiting as f64 }
        });
        self.history.add_bin(reading.at, services, edges);
    }

    fn read(&self, server: &mut Server, now: Nanos) -> Reading {
        let hops = self.graph.hops.len();
        let services = ServiceId::all(hops + self.graph.services.len());
        Reading {
            at: now,
            services: services.map(|index| server.service_state(index, now)).collect(),
            edges: match self.graph.edges.is_empty() {
                true => Vec::new(),
                // Each hop has one edge, and they come first.
                false => server.edge_states(now).split_off(hops),
            },
        }
    }
}

/// A service's counts up to a reading, with no peaks.
fn stats(graph: &Graph, reading: &Reading, service: GraphServiceId) -> ServiceStats {
    let state = &reading.services[graph.in_settings(service)];
    let edges = graph.edges.iter().zip(&reading.edges);
    let unplanned = edges.filter(|(edge, _)| edge.to == service && !edge.planned);
    ServiceStats {
        tally: state.tally,
        unplanned_calls: unplanned.map(|(_, state)| state.tally.calls).sum(),
        work: state.fleet.work,
        time: state.time,
        ..ServiceStats::default()
    }
}

/// Behind a tighter limit the workers never get what the service receives, so the two do not compare.
fn workers_capacity(state: &ServiceState) -> Option<f64> {
    let tightest = state.parts.iter().filter_map(|part| part.capacity).reduce(f64::min);
    tightest.filter(|_| tightest == state.parts[Part::Workers as usize].capacity)
}

fn edge_stats(state: &EdgeState) -> EdgeStats {
    EdgeStats { tally: state.tally, cancelled: state.cancelled_calls }
}
