//! The columns and rows of the CSV files about services and their edges.

use std::ops::Range;

use super::rows::Rows;
use super::trial_key::TrialKey;
use crate::metrics::{Cell, GraphServiceId, Metric, Run, Series};
use crate::model::server::ServerTally;
use crate::units::Id;

/// The server's counts, less the first two, which for one service only repeat `received`.
const OWN_COUNTS: Range<usize> = 2..ServerTally::NAMES.len();
const LEVELS: [&str; 5] = ["working", "calling", "queued", "pool_waiting", "adaptive_limit"];

pub fn services(run: &Run) -> Rows {
    let metrics = Metric::of_services().map(Metric::name);
    let keys = ["variant", "seed", "service"].into_iter();
    let more = ["capacity_per_s", "bottleneck", "peak_load", "peak_queue"];
    let counts = ServerTally::NAMES[OWN_COUNTS].iter().copied();
    let mut rows = Rows::with_header(keys.chain(metrics).chain(more).chain(counts));
    for (variant, trial) in run.trials() {
        let (plan, recorded) = (&variant.plan, trial.server.iter().flat_map(|it| &it.services));
        for ((number, service), _) in GraphServiceId::enumerate(&plan.graph.services).zip(recorded)
        {
            rows.text(&variant.name).count(trial.seed).text(&service.name);
            let read = |metric: Metric| metric.read_service(run.visibility(), plan, trial, number);
            Metric::of_services().map(read).fold(&mut rows, Rows::figure);
            let bottleneck = plan.graph.bottleneck.as_ref().filter(|it| it.service == Some(number));
            rows.figure(Cell::from(service.capacity));
            rows.text(bottleneck.map_or("", |it| &it.path));
            let record = trial.server.as_ref().and_then(|it| it.records.get(number.index()));
            rows.figure(Cell::from(record.and_then(|it| it.peak_load)));
            rows.maybe(record.map(|it| u64::from(it.peak_queue)));
            for count in OWN_COUNTS {
                rows.maybe(record.map(|it| it.tally.values()[count]));
            }
            rows.end();
        }
    }
    rows
}

pub fn edges(run: &Run) -> Rows {
    let header = "variant,seed,service,edge,to,calls,attempts,amplification,succeeded,gave_up,\
        cancelled,timeouts,refusals,gave_up_budget,gave_up_breaker,pool_timeouts";
    let mut rows = Rows::with_header(header.split(','));
    for (variant, trial) in run.trials() {
        let (graph, recorded) = (&variant.plan.graph, trial.server.iter().flat_map(|it| &it.edges));
        for (edge, stats) in graph.edges.iter().zip(recorded) {
            let ([from, to], it) =
                ([edge.from, edge.to].map(|at| &graph.services[at]), stats.tally);
            rows.text(&variant.name).count(trial.seed);
            rows.text(&from.name).text(&edge.name).text(&to.name);
            rows.count(it.calls).count(it.attempts).figure(stats.amplification());
            rows.count(it.succeeded).count(it.gave_up).count(stats.cancelled);
            rows.count(it.timeouts).count(it.refusals).count(it.gave_up_budget);
            rows.count(it.gave_up_breaker).count(it.gave_up_throttle).end();
        }
    }
    rows
}

pub fn timeseries_header() -> Rows {
    let keys = ["variant", "seed", "service", "t_s"].into_iter();
    Rows::with_header(keys.chain(Metric::of_services().map(Metric::name)).chain(LEVELS))
}

pub fn timeseries(trial: &TrialKey, series: &Series, first: usize, bins: Range<usize>) -> Rows {
    let plan = trial.plan;
    let (mut rows, metrics) = (Rows::default(), Vec::from_iter(Metric::of_services()));
    for (index, of_services) in bins.filter_map(|bin| Some((bin, series.services.get(bin)?))) {
        let calls = series.calls_by_kind(plan, index);
        for (service, bin) in plan.graph.services.iter().zip(of_services) {
            rows.text(trial.name).count(trial.seed).text(&service.name);
            rows.seconds(trial.time_of(first + index));
            let needed = calls.as_ref().map(|it| bin.stats.needed(service, it.iter().copied()));
            let cells = metrics.iter().map(|metric| metric.read_stats(&bin.stats, needed));
            cells.fold(&mut rows, Rows::cell);
            let levels = [bin.working, bin.calling, bin.queued, bin.pool_waiting].map(u64::from);
            levels.into_iter().fold(&mut rows, Rows::count).cell(bin.adaptive_limit.into()).end();
        }
    }
    rows
}
