//! A sweep, or the search for a breaking point, in words, a table and a chart.

use super::answer::{NOTE, RESULT};
use super::chart::Chart;
use super::chart::sweep::{heat_map, lines};
use super::document::{Block, Document, Statement};
use super::grid::Grid;
use super::words::{self, counted, list, time};
use super::{sentences, table};
use crate::metrics::Metric::{
    self, Amplification, CallP99, DuplicateEffects, Goodput, Harm, Recovered, Success,
};
use crate::metrics::Scope;
use crate::study::breaking_point::{BreakingPoint, Criterion, Probe, VariantSearch};
use crate::study::sweep::{Point, Replacement, Sweep};

const TABLED: [Metric; 5] = [Harm, Success, Recovered, CallP99, Amplification];
const CHARTED: [Metric; 4] = [Success, Recovered, Amplification, CallP99];
/// With less of the workers' time to spare than this, queues take very long to settle.
const LEAST_IDLE: f64 = 0.1;
const MOST_CALLS: f64 = 0.99;

impl Point {
    fn repeats_writes(&self) -> bool {
        self.plan.counts_duplicates() && self.figures.get(DuplicateEffects) >= Some(1.0)
    }

    /// Completes "At 300/s …".
    fn story(&self) -> String {
        match self.halted {
            true => "its backlog outgrows memory".into(),
            false => format!(
                "it {}, and {}",
                sentences::recovery(&self.outcome.recovery),
                sentences::calls(&self.outcome)
            ),
        }
    }
}

/// `metrics` are the columns to chart, if not the usual ones. The sweep must have a point.
pub fn of_sweep(sweep: &Sweep, metrics: &[Metric]) -> Document {
    let paths: Vec<&str> = sweep.dimensions.iter().map(|it| it.path.as_str()).collect();
    let series: Vec<Vec<&Point>> = sweep.by_variant().map(|it| it.iter().collect()).collect();
    let (done, size) = (sweep.results.points.len(), sweep.size());
    let partial = (done < size)
        .then(|| format!("PARTIAL: stopped after {done} of {}.", counted(size, "point")));
    let summaries = series
        .iter()
        .map(|points| summary(points, subject(&points[0].variant, sweep.variants.len())));
    let answer = [
        Statement::new(RESULT, partial.into_iter().chain(summaries)),
        Statement::new(
            NOTE,
            sweep.replaced.iter().map(replacement).chain(cautions(&sweep.results.points)),
        ),
    ];
    let chart = match paths[..] {
        [path] => lines(path, &series, charted(metrics)),
        _ => heat_map(sweep, charted(metrics)[0]),
    };
    let blocks = [Block::Table(grid(&paths, &series, metrics)), Block::Page];
    document(answer.into(), blocks.into(), chart, &sweep.results.points)
}

/// The search must have a point. Its probes are in the report, and its answer is a sentence.
pub fn of_breaking_point(breaking_point: &BreakingPoint, metrics: &[Metric]) -> Document {
    let BreakingPoint { path, searches, results } = breaking_point;
    let points = &results.points;
    let probed =
        |search: &VariantSearch| search.probes.iter().map(|it| &points[it.point]).collect();
    let series: Vec<Vec<&Point>> =
        searches.iter().filter(|it| !it.probes.is_empty()).map(probed).collect();
    let edge = |search: &VariantSearch| {
        let sentences =
            describe_edge(search, points, path, &subject(&search.variant, searches.len()));
        Statement::new("Limit", sentences).keeping(2)
    };
    let replaced = searches.iter().find_map(|search| search.replaced.as_ref()).map(replacement);
    let meaning = format!(
        "A value of {path} holds if it does in every seed, within the scenario's duration."
    );
    let answer = searches
        .iter()
        .map(edge)
        .chain([Statement::new(NOTE, replaced.into_iter().chain([meaning]))]);
    let blocks = [Block::Page, Block::Table(grid(&[path], &series, metrics))];
    document(answer.collect(), blocks.into(), lines(path, &series, charted(metrics)), points)
}

fn document(
    mut answer: Vec<Statement>,
    blocks: Vec<Block>,
    chart: Chart,
    points: &[Point],
) -> Document {
    answer.retain(|statement| !statement.sentences.is_empty());
    let mut page = Document { answer, blocks, ..Document::default() };
    page.charts([chart]);
    page.blocks.extend(table::objectives(points.iter().map(|point| &point.plan)).map(Block::Note));
    if points.iter().all(|point| point.variant == points[0].variant) {
        page.leave_out_variants();
    }
    page
}

/// How a sentence opens that is about one of so many variants.
fn subject(variant: &str, variants: usize) -> String {
    if variants == 1 { "It".into() } else { variant.into() }
}

fn replacement(Replacement { path, event, at }: &Replacement) -> String {
    format!(
        "The event {event} replaces {path} for good at {}, so only the time before that was varied. For the rest, vary events.{event}.set.{path}.",
        time(at.secs())
    )
}

/// What the columns for success and recovery do not show.
fn cautions(points: &[Point]) -> impl Iterator<Item = String> {
    let repeats = points.iter().any(Point::repeats_writes).then_some(
        "Some writes are done twice. That counts as harm, but not against success or health.",
    );
    let hang = points.iter().any(|point| point.outcome.calls_hang);
    let hang = hang.then_some("A call that is overdue when the run ends counts as no success.");
    repeats.into_iter().chain(hang).map(String::from)
}

fn charted(metrics: &[Metric]) -> &[Metric] {
    if metrics.is_empty() { &CHARTED } else { metrics }
}

fn grid(paths: &[&str], series: &[Vec<&Point>], metrics: &[Metric]) -> Grid {
    let any = |test: fn(&Point) -> bool| series.iter().flatten().any(|point| test(point));
    let is_loop = any(|point| point.plan.objectives.iter().any(|it| it.closed_loop));
    let telling = [(Goodput, is_loop), (DuplicateEffects, any(Point::repeats_writes))];
    let telling = telling.into_iter().filter(|it| it.1 && !metrics.contains(&it.0)).map(|it| it.0);
    let extra = metrics.iter().copied().filter(|column| !TABLED.contains(column)).chain(telling);
    let columns: Vec<Metric> = TABLED.into_iter().chain(extra).collect();
    // The last key says enough, unless both settings share it.
    let mut names: Vec<&str> = paths.iter().filter_map(|path| path.rsplit('.').next()).collect();
    if names.first() == names.get(1) {
        names = paths.into();
    }
    let headings = columns.iter().map(|it| if *it == Recovered { "recovers" } else { it.label() });
    let mut grid = Grid::new(&[&["variant"], &names[..]].concat(), headings);
    for point in series.iter().flatten() {
        let labels =
            Vec::from_iter([&point.variant].into_iter().chain(&point.values).map(String::as_str));
        let cell = |metric: &Metric| match *metric {
            Recovered if point.halted => "out of memory".into(),
            Recovered => sentences::recovery_cell(&point.outcome.recovery),
            usual if TABLED.contains(&usual) => point
                .figures
                .at(&Scope::Judged)
                .get(usual)
                .map_or(words::NOTHING.into(), |it| words::roughly(usual, it)),
            chosen => words::figure(&point.figures, chosen),
        };
        grid.push(&labels, columns.iter().map(cell));
    }
    grid
}

/// Where one variant ends healthy, and how many calls succeed there.
fn summary(points: &[&Point], subject: String) -> String {
    let values = |recovers: bool| {
        let stretches = points.chunk_by(|a, b| a.recovers() == b.recovers());
        list(stretches.filter(|it| it[0].recovers() == recovers).map(|stretch| match stretch {
            [first, _, .., last] => format!("{} to {}", first.values[0], last.values[0]),
            few => Vec::from_iter(few.iter().map(|point| point.values[0].as_str())).join(", "),
        }))
    };
    let is_line = points[0].values.len() == 1;
    let healthy = Vec::from_iter(points.iter().filter(|point| point.recovers()));
    let at = match healthy.len() {
        0 => "at none of the points tried".into(),
        all if all == points.len() => "at every point tried".into(),
        _ if is_line => format!("at {}", values(true)),
        some => format!("at {some} of {} points", points.len()),
    };
    let shares = || healthy.iter().filter_map(|point| point.outcome.success_share);
    let ends = [shares().reduce(f64::min), shares().reduce(f64::max)];
    let mut ends = Vec::from_iter(ends.into_iter().flatten().map(words::share));
    ends.dedup();
    let succeed =
        (!ends.is_empty()).then(|| format!(", where {} of calls succeed", ends.join(" to ")));
    let not_at = (is_line && (1..points.len()).contains(&healthy.len()))
        .then(|| format!(", but not at {}", values(false)));
    let rest = String::from_iter(succeed.into_iter().chain(not_at));
    format!("{subject} ends healthy in every seed {at}{rest}.")
}

/// Where one variant's edge is, and then what lies on each side of it.
fn describe_edge(search: &VariantSearch, points: &[Point], path: &str, name: &str) -> Vec<String> {
    let write = |value| search.form.write(value);
    let (holds, fails) = match search.criterion {
        Criterion::Recovery => ("ends healthy", "does not end healthy"),
        Criterion::Expect => ("meets its expectations", "misses its expectations"),
        Criterion::Both => {
            ("ends healthy and meets its expectations", "ends unhealthy or misses an expectation")
        }
    };
    let partial = if search.finished { "" } else { "PARTIAL: so far, " };
    let Some((first, last)) = search.probes.first().zip(search.probes.last()) else {
        return vec![format!("PARTIAL: {name} was not tried.")];
    };
    let present = match (&search.replaced, &search.present) {
        (Some(replaced), _) => {
            format!(", but that is only its value until {}", time(replaced.at.secs()))
        }
        (None, Some(present)) => format!("; you run at {}", present.0),
        (None, None) => String::new(),
    };
    let Some((low, high)) = search.edge() else {
        let (from, to) = (write(first.value), write(last.value));
        let (does, tried) = match first.holds {
            true if from == to => (holds, format!("at {from}")),
            false if from == to => (fails, format!("at {from}")),
            true => (holds, format!("at every value tried, from {from} to {to}")),
            false => {
                let values = words::list(search.probes.iter().map(|probe| write(probe.value)));
                (holds, format!("at none of {values}"))
            }
        };
        let at =
            |probe: &Probe| format!("At {} {}.", write(probe.value), points[probe.point].story());
        let mut ends = vec![at(first), at(last)];
        ends.dedup();
        return vec![format!("{partial}{name} {does} {tried}{present}."), ends.join(" ")];
    };
    let (good, bad, direction) =
        if low.holds { (low, high, "up to") } else { (high, low, "down to") };
    let ratio = search.present.as_ref().and_then(|it| it.1).filter(|_| search.replaced.is_none());
    let ratio = ratio.filter(|it| *it != good.value && good.value > 0.0 && low.holds);
    // Where calls fail on both sides of the limit, the way to it is no headroom.
    let Point { outcome, plan, figures, .. } = &points[good.point];
    let fails_anyway = outcome.success_share.is_some_and(|it| it < MOST_CALLS);
    let ratio = ratio.filter(|_| !fails_anyway);
    let ratio = ratio.map_or(String::new(), |it| match it / good.value {
        share @ ..1.0 => format!(", {} of that", words::share(share)),
        times => format!(", {} times that", words::about(times)),
    });
    let why = match &points[bad.point] {
        point if point.halted || (search.criterion != Criterion::Expect && !point.recovers()) => {
            point.story()
        }
        point => {
            format!("you {}; {}", point.misses[0], sentences::calls(&point.outcome))
        }
    };
    let outcome = points[good.point].story();
    // Workers that a passing fault keeps busy say nothing of a longer run.
    let is_steady = plan.faults().next().is_none();
    let idle = figures.get(Metric::IdleShare).filter(|idle| is_steady && *idle < LEAST_IDLE);
    let mut sentences = vec![
        format!(
            "{partial}{name} {holds} with {path} {direction} {}{present}{ratio}.",
            write(good.value)
        ),
        format!("At {} {outcome}. At {} {why}.", write(good.value), write(bad.value)),
    ];
    sentences.extend(idle.map(|idle| {
        let (value, busy) = (write(good.value), words::share(1.0 - idle));
        format!(
            "At {value} the workers are {busy} busy, so a longer run may not hold. Leave headroom."
        )
    }));
    sentences
}
