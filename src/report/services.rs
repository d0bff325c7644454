//! The report's section on services: the graph, each service over time, and their tables.

use super::chart::{graph, services};
use super::document::Document;
use super::grid::Grid;
use super::words::{self, NOTHING, list, name};
use crate::metrics::Metric::{self, *};
use crate::metrics::{GraphEdgeId, Run, Scope};
use crate::study::Comparison;
use crate::units::Id;

const UNBOUNDED: &str = "unbounded";
const LOAD: [Metric; 5] =
    [ServiceAmplification, BusyShare, BlockedShare, ServiceWastedShare, QueueP99];
const REQUESTS: [Metric; 7] = [
    ServiceReceived,
    ServiceSucceeded,
    ServiceRefused,
    ServiceFailed,
    ServiceAbandoned,
    ServiceBacklog,
    PeakInstances,
];

/// Adds nothing unless the backend has dependencies that the run could see.
pub fn add_to(page: &mut Document, run: &Run, comparison: &Comparison) {
    let Some(loads) = loads(run, comparison) else { return };
    page.heading("Services");
    page.list(Vec::from_iter(capacity(run)));
    page.charts([graph::draw(run, comparison)]);
    page.charts(services::workers(run).into_iter().chain(services::queues(run)));
    let note = "Busy and waiting are shares of worker time: on a service's own work, and held by a \
        dependency. Amplification is the requests that it got over those that it would have got \
        with no retries.";
    page.table("Load by service", note, loads);
    let note = "A request is abandoned when its direct caller leaves before the reply.";
    page.table("Requests by service", note, by_service(run, comparison, &REQUESTS));
    page.table("By edge", "Amplification is the edge's own attempts over its calls.", edges(run));
}

/// Who is busy, who is only waiting, and where the queue stands.
pub fn loads(run: &Run, comparison: &Comparison) -> Option<Grid> {
    // A stampede of cache misses or start-ups is no retry, so only the count shows it.
    let mut edges = run.variants.iter().flat_map(|variant| &variant.plan.graph.edges);
    let count = edges.any(|edge| !edge.planned).then_some(ServiceReceived);
    by_service(run, comparison, &Vec::from_iter(count.into_iter().chain(LOAD)))
}

fn by_service(run: &Run, comparison: &Comparison, metrics: &[Metric]) -> Option<Grid> {
    let mut grid = Grid::new(&["variant", "service"], metrics.iter().map(|metric| metric.label()));
    for (number, variant) in run.with_services() {
        for service in &variant.plan.graph.services {
            let figures = comparison.figures[number].at(&Scope::Service(service.name.clone()));
            let cells = metrics.iter().map(|metric| words::figure(figures, *metric));
            grid.push(&[name(&variant.name), &service.name], cells);
        }
    }
    (!grid.rows.is_empty()).then(|| grid.without_empty_columns())
}

fn edges(run: &Run) -> Grid {
    let figures =
        ["calls", "amplification", "gave up", "timeouts", "pool timeouts", "breaker open"];
    let mut grid = Grid::new(&["variant", "service", "uses"], figures);
    for (_, variant) in run.with_services() {
        let graph = &variant.plan.graph;
        for (number, edge) in GraphEdgeId::enumerate(&graph.edges) {
            let stats = run.edge_totals(variant, number);
            let mean = |count: u64| words::count(count as f64 / run.shown(variant).count() as f64);
            let (it, amplification) = (stats.tally, stats.amplification().number());
            let amplification =
                amplification.map_or(NOTHING.into(), |it| words::value(Amplification, it));
            let rest = [it.gave_up, it.timeouts, it.gave_up_throttle, it.gave_up_breaker].map(mean);
            let cells = [mean(it.calls), amplification].into_iter().chain(rest);
            grid.push(&[name(&variant.name), &graph.services[edge.from].name, &edge.name], cells);
        }
    }
    grid
}

/// Names the bottleneck of each variant.
pub fn capacity(run: &Run) -> Option<String> {
    let mut by_phrase: Vec<(String, Vec<String>)> = Vec::new();
    for (_, variant) in run.with_services() {
        let [warm, cold] = [&variant.plan.graph.bottleneck, &variant.plan.graph.cold_bottleneck]
            .map(|it| {
                let it = it.as_ref()?;
                Some(format!(
                    "{}, set by `{}`",
                    words::value(Capacity, it.calls_per_second),
                    it.path
                ))
            });
        let mut phrase = warm.unwrap_or(UNBOUNDED.into());
        phrase.extend(
            cold.map(|cold| format!(", while every lookup hits; with an empty cache it is {cold}")),
        );
        match by_phrase.iter_mut().find(|known| known.0 == phrase) {
            Some((_, names)) => names.push(name(&variant.name).to_string()),
            None => by_phrase.push((phrase, vec![name(&variant.name).to_string()])),
        }
    }
    let text = match &by_phrase[..] {
        [] => return None,
        [(only, _)] if only == UNBOUNDED => return None,
        [(only, _)] => only.clone(),
        all => Vec::from_iter(all.iter().map(|it| format!("{}, under {}", it.0, list(&it.1))))
            .join("; "),
    };
    Some(format!("Nominal capacity at the start is {text}."))
}
