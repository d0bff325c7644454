//! The one table of a screen, with a small chart of whatever tells the run's story.

use unicode_width::UnicodeWidthStr;

use super::document::Block;
use super::grid::{Grid, WIDTH};
use super::words::{self, NOTHING, whose};
use super::{sentences, statuses, table};
use crate::metrics::Metric::{self, *};
use crate::metrics::{Figures, Run, Scope, VariantRun};
use crate::model::settings::Priority;
use crate::study::Comparison;
use crate::study::recovery::Recovery;
use crate::units::Nanos;

const BARS: std::ops::RangeInclusive<usize> = 14..=30;
/// Below this, retries are no news.
const SOME_RETRIES: f64 = 1.05;
const MOST_PARTS: usize = 8;

pub fn blocks(run: &Run, comparison: &Comparison) -> Vec<Block> {
    let statuses = statuses::table(run).filter(|_| run.variants.len() == 1).map(Block::Table);
    if statuses.is_some() && statuses::say_it_all(run) {
        return Vec::from_iter(statuses);
    }
    if !run.visibility().calls {
        return vec![Block::Table(table::outcomes(run, comparison))];
    }
    let retries = comparison.figures.iter().any(|it| it.get(Amplification) > Some(SOME_RETRIES));
    let mut grid = match &run.variants[..] {
        [only] => by_part(only, &comparison.figures[0]),
        _ => by_variant(run, comparison),
    };
    let room = |grid: &Grid| WIDTH.saturating_sub(grid.lines(usize::MAX)[0].1.width() + 2);
    if !retries || room(&grid) < *BARS.start() {
        grid.remove_last_column();
    }
    let grid = grid.without_empty_columns();
    let has_harm = grid.header.iter().any(|heading| heading == Harm.label());
    let bars = bars(run, comparison, room(&grid).min(*BARS.end()));
    let legend = has_harm.then(|| Block::Note(harm_legend(run)));
    [Block::Summary(grid, bars)].into_iter().chain(legend).chain(statuses).collect()
}

pub fn harm_legend(run: &Run) -> String {
    let mut kinds = run.variants.iter().flat_map(|variant| &variant.plan.kinds);
    let weighed =
        if kinds.any(|it| it.priority != Priority::Normal) { ", weighed by priority" } else { "" };
    let has_repeats = |it: &VariantRun| {
        let mut servers = it.trials.iter().flat_map(|trial| &trial.server);
        it.plan.counts_duplicates() && servers.any(|server| !server.duplicates.is_empty())
    };
    let repeats = if run.variants.iter().any(has_repeats) { " and repeated writes" } else { "" };
    format!("Harm counts failed calls{repeats}, and slow calls in part{weighed}.")
}

fn cell(figures: &Figures, metric: Metric) -> String {
    figures.get(metric).map_or(NOTHING.into(), |value| words::roughly(metric, value))
}

pub fn by_variant(run: &Run, comparison: &Comparison) -> Grid {
    let mut grid =
        Grid::new(&["variant"], [Harm.label(), "success", "recovers", "p99", "attempts/call"]);
    for (variant, all) in run.variants.iter().zip(&comparison.figures) {
        let [harm, success, p99, attempts] =
            [Harm, Success, CallP99, Amplification].map(|it| cell(all.at(&Scope::Judged), it));
        let recovers = sentences::recovery_cell(&Recovery::of(variant, all));
        grid.push(&[&table::marked_name(run, variant)], [harm, success, recovers, p99, attempts]);
    }
    grid
}

/// With nothing to compare, the rows are the groups or kinds.
fn by_part(variant: &VariantRun, figures: &Figures) -> Grid {
    const COLUMNS: [Metric; 5] = [CallCount, Success, CallP50, CallP99, Amplification];
    let parts = Vec::from_iter(variant.plan.parts().into_iter().map(|part| part.0));
    let parts = if (2..=MOST_PARTS).contains(&parts.len()) { parts } else { Vec::new() };
    let labels = &[""][..parts.len().min(1)];
    let mut grid = Grid::new(labels, ["calls", "success", "p50", "p99", "attempts/call"]);
    let whole = if parts.is_empty() { variant.plan.judged_scope() } else { Scope::Run };
    for scope in [whole].into_iter().chain(parts) {
        grid.push(
            &[whose(&scope).as_str()][..labels.len()],
            COLUMNS.map(|it| cell(figures.at(&scope), it)),
        );
    }
    grid
}

/// A heading, and a line for each variant's first seed. Empty where there is no story or no room.
fn bars(run: &Run, comparison: &Comparison, room: usize) -> Vec<String> {
    let any = |metric, least| comparison.figures.iter().any(|it| it.get(metric) >= Some(least));
    let width = room.min(run.variants.iter().map(|it| it.series.clients.len()).max().unwrap_or(0));
    let (has_waves, span) = (any(Waves, 2.0), run.recorded());
    if width < *BARS.start() || !(has_waves || any(Unhealthy, 1.0)) {
        return Vec::new();
    }
    let height = |variant: &VariantRun, column: usize| {
        let edge = |column: usize| Nanos(span.0 / width as u64 * column as u64);
        let bins = variant.plan.bins_in(&(edge(column)..edge(column + 1)));
        let tallies =
            variant.series.clients.iter().take(bins.end).skip(bins.start).map(|it| it.tally);
        let count = match has_waves {
            true => tallies.map(|it| it.attempts).max().unwrap_or(0) as f64,
            false => tallies.map(|it| it.succeeded).sum::<u64>() as f64 / bins.len() as f64,
        };
        count / variant.plan.bin.secs()
    };
    let rows = Vec::from_iter(
        run.variants.iter().map(|it| Vec::from_iter((0..width).map(|at| height(it, at)))),
    );
    let top = rows.iter().flatten().copied().fold(0.0, f64::max);
    let bar = |height: &f64| {
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(height / top * 8.0).ceil() as usize]
    };
    let heading = if has_waves { "load over time" } else { "calls served" };
    [heading.into()]
        .into_iter()
        .chain(rows.iter().map(|row| row.iter().map(bar).collect()))
        .collect()
}
