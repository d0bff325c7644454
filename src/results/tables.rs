//! The columns and rows of each CSV file.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use super::rows::Rows;
use super::trial_key::TrialKey;
use crate::metrics::{
    Cell, ClientBin, Engine, Latency, Metric, Run, Scope, Series, Trial, VariantRun, band_range_ms,
};
use crate::model::clients::ClientTally;
use crate::model::server::{ServerTally, Work};
use crate::units::Nanos;

const CLIENT_LEVELS: [&str; 5] =
    ["in_flight", "waiting", "call_p50_ms", "call_p99_ms", "connected"];
const SERVER_LEVELS: [&str; 10] = [
    "backlog",
    "queued",
    "backends_up",
    "backends_healthy",
    "capacity_per_s",
    "useful_work_s",
    "wasted_work_s",
    "overhead_work_s",
    "idle_work_s",
    "adaptive_limit",
];

pub fn summary(run: &Run) -> Rows {
    of_trials(run, |variant| &variant.trials)
}

pub fn checks(run: &Run) -> Rows {
    of_trials(run, |variant| &variant.checks)
}

fn of_trials(run: &Run, trials: fn(&VariantRun) -> &[Trial]) -> Rows {
    let mut rows =
        Rows::with_header(["variant", "seed"].into_iter().chain(Metric::all().map(Metric::name)));
    let all = run.variants.iter().flat_map(|it| trials(it).iter().map(move |trial| (it, trial)));
    for (variant, trial) in all {
        let cells = Metric::all().map(|metric| metric.read(run.visibility(), &variant.plan, trial));
        cells.fold(rows.text(&variant.name).count(trial.seed), Rows::figure).end();
    }
    rows
}

pub fn groups(run: &Run) -> Rows {
    let keys = ["variant", "seed", "group", "judged"].into_iter();
    let mut rows = Rows::with_header(keys.chain(Metric::of_groups().map(Metric::name)));
    for (variant, trial) in run.trials() {
        let groups = variant.plan.groups.iter().zip(&variant.plan.objectives);
        for (number, (name, objective)) in groups.take(trial.clients.groups.len()).enumerate() {
            rows.text(&variant.name).count(trial.seed).text(name).figure(objective.judged);
            let cells = Metric::of_groups()
                .map(|it| it.read_of(trial.clients.groups.get(number), run.visibility(), trial));
            cells.fold(&mut rows, Rows::figure).end();
        }
    }
    rows
}

pub fn requests(run: &Run) -> Rows {
    let keys = ["variant", "seed", "request", "priority", "judged"].into_iter();
    let mut rows = Rows::with_header(keys.chain(Metric::of_groups().map(Metric::name)));
    for (variant, trial) in run.trials().filter(|_| run.visibility().calls) {
        let plan = &variant.plan;
        for (number, kind) in plan.kinds.iter().enumerate() {
            let judged = plan.segments.is_empty()
                || plan.segments.iter().any(|it| it.kind == number && it.objective.judged);
            rows.text(&variant.name).count(trial.seed).text(&kind.name);
            rows.text(kind.priority.name()).figure(judged);
            let scope = Scope::Request(kind.name.clone());
            let cells =
                Metric::of_groups().map(|it| it.read_in(&scope, run.visibility(), plan, trial));
            cells.fold(&mut rows, Rows::figure).end();
        }
    }
    rows
}

pub fn layers(run: &Run) -> Rows {
    let header = "variant,seed,layer,attempts,amplification,refused,delayed,evictions,admitted_cost,too_large";
    let mut rows = Rows::with_header(header.split(','));
    for (variant, trial) in run.trials() {
        let Some(server) = &trial.server else { continue };
        let calls = trial.clients.all.tally.calls;
        let layers = server.layers.iter().map(|layer| (&layer.name, layer.attempts, None));
        for (name, attempts, limit) in
            layers.chain(server.limits.iter().map(|limit| (&limit.path, limit.seen, Some(limit))))
        {
            rows.text(&variant.name).count(trial.seed).text(name);
            rows.count(attempts).figure(Cell::ratio(attempts, calls));
            rows.maybe(limit.map(|limit| limit.refused)).maybe(limit.map(|limit| limit.delayed));
            rows.maybe(limit.map(|limit| limit.evictions));
            let cost = limit.and_then(|limit| limit.cost);
            rows.maybe(cost.map(|it| it.admitted)).maybe(cost.map(|it| it.too_large)).end();
        }
    }
    rows
}

pub fn timeseries_header(engine: Engine) -> Rows {
    let clients = [&["variant", "seed", "t_s"], ClientTally::NAMES, &CLIENT_LEVELS].concat();
    let wall_clock: &[&str] = if engine == Engine::Sim { &[] } else { &["time"] };
    Rows::with_header([&clients, ServerTally::NAMES, &SERVER_LEVELS, wall_clock].concat())
}

/// Like the other series, it gives some `bins` of a series that starts at the trial's row `first`.
pub fn timeseries(trial: &TrialKey, series: &Series, first: usize, bins: Range<usize>) -> Rows {
    let mut rows = Rows::default();
    for (clients, index) in series.clients[bins.clone()].iter().zip(bins) {
        let time = trial.time_of(first + index);
        rows.text(trial.name).count(trial.seed).seconds(time);
        client_bin(&mut rows, clients);
        if let Some(server) = series.server.get(index) {
            let levels =
                [server.backlog, server.queued, server.backends_up, server.backends_healthy];
            let counts = server.tally.values().into_iter().chain(levels.map(u64::from));
            let Work { useful, wasted, overhead, idle } = server.work;
            let figures = [
                server.capacity,
                Some(useful),
                Some(wasted),
                Some(overhead),
                idle,
                server.adaptive_limit,
            ];
            figures
                .map(Cell::from)
                .into_iter()
                .fold(counts.fold(&mut rows, Rows::count), Rows::cell);
        } else {
            (0..ServerTally::NAMES.len() + SERVER_LEVELS.len()).for_each(|_| _ = rows.text(""));
        }
        if let Some(epoch) = trial.epoch {
            let since_1970 = Duration::from_secs(epoch) + Duration::from(time);
            rows.figure(humantime::format_rfc3339_millis(UNIX_EPOCH + since_1970));
        }
        rows.end();
    }
    rows
}

fn client_bin<'a>(rows: &'a mut Rows, bin: &ClientBin) -> &'a mut Rows {
    let rows = bin.tally.values().into_iter().fold(rows, Rows::count);
    rows.count(bin.in_flight)
        .count(bin.waiting)
        .millis(bin.call_p50_ms)
        .millis(bin.call_p99_ms)
        .maybe(bin.connected)
}

pub fn group_timeseries_header() -> Rows {
    Rows::with_header(
        [&["variant", "seed", "group", "request", "t_s"], ClientTally::NAMES, &CLIENT_LEVELS]
            .concat(),
    )
}

pub fn group_timeseries(
    trial: &TrialKey,
    series: &Series,
    first: usize,
    bins: Range<usize>,
) -> Rows {
    let plan = trial.plan;
    let mut rows = Rows::default();
    for index in bins {
        let mut row = |group: usize, request: &str, bin: &ClientBin| {
            rows.text(trial.name).count(trial.seed).text(&plan.groups[group]).text(request);
            client_bin(rows.seconds(trial.time_of(first + index)), bin).end();
        };
        if let Some(bins) = series.segments.get(index) {
            for (segment, bin) in plan.segments.iter().zip(bins) {
                row(segment.group, &plan.kinds[segment.kind].name, bin);
            }
            continue;
        }
        // The recorder keeps no rows of its own for an only group, and `serve` knows no kinds.
        let only = std::slice::from_ref(&series.clients[index]);
        let request = if let [kind] = &plan.kinds[..] { &kind.name } else { "" };
        let bins = series.groups.get(index).map_or(only, Vec::as_slice);
        (0..plan.groups.len()).zip(bins).for_each(|(group, bin)| row(group, request, bin));
    }
    rows
}

pub fn latency(run: &Run) -> Rows {
    let header = "variant,kind,outcome,from_ms,to_ms,count,cumulative_share";
    let mut rows = Rows::with_header(header.split(','));
    let mut histogram = |variant: &VariantRun, kind: &str, outcome: &str, latency: &Latency| {
        let mut seen = 0;
        for bucket in latency.buckets() {
            seen += bucket.count;
            // Microseconds are to milliseconds as milliseconds are to seconds.
            let (from, to) = (Nanos::from_millis(bucket.from_us), Nanos::from_millis(bucket.to_us));
            rows.text(&variant.name).text(kind).text(outcome).seconds(from).seconds(to);
            rows.count(bucket.count).cell(Cell::ratio(seen, latency.count())).end();
        }
    };
    for variant in &run.variants {
        histogram(variant, "call", "success", &variant.latency.calls);
        for (outcome, latency) in &variant.latency.attempts {
            histogram(variant, "attempt", &outcome.to_string(), latency);
        }
    }
    rows
}

pub fn heatmap_header() -> Rows {
    Rows::with_header(["variant", "seed", "t_s", "from_ms", "to_ms", "calls"])
}

/// Successful calls, by when they ended and how long they took.
pub fn heatmap(trial: &TrialKey, series: &Series, first: usize, bins: Range<usize>) -> Rows {
    let mut rows = Rows::default();
    for index in bins {
        for &(band, calls) in &series.clients[index].bands {
            let (from, to) = band_range_ms(band);
            rows.text(trial.name).count(trial.seed).seconds(trial.time_of(first + index));
            rows.cell(from.into()).cell(to.into()).count(calls.into()).end();
        }
    }
    rows
}
