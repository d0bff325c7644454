//! The one table of a screen, with a small chart of whatever tells the run's story.

use unicode_width::UnicodeWidthStr;

use super::document::Block;
use super::grid::{Grid, WIDTH};
use super::words::{self, NOTHING, list, whose};
use super::{sentences, statuses, table};
use crate::metrics::Metric::{self, *};
use crate::metrics::{ClientBin, Figures, Run, Scope, VariantRun};
use crate::model::settings::Priority;
use crate::study::Comparison;
use crate::study::changes::calls_hang;
use crate::study::recovery::Recovery;
use crate::units::Nanos;

const BARS: std::ops::RangeInclusive<usize> = 14..=30;
/// Below this, retries are no news.
const SOME_RETRIES: f64 = 1.05;
/// A chart that never falls below this share of its top says nothing.
const FLAT: f64 = 0.7;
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
    let plan = &run.variants[0].plan;
    let unjudged =
        list(plan.groups.iter().zip(&plan.objectives).filter(|it| !it.1.judged).map(|it| it.0));
    let unjudged = (!unjudged.is_empty())
        .then(|| format!("The verdict leaves out the calls of {unjudged} (judged = false)."));
    let legend = has_harm.then(|| {
        let healthy = table::objectives(run.variants.iter().map(|it| &it.plan));
        let healthy = healthy.filter(|it| it.len() <= WIDTH && unjudged.is_none());
        let hang = comparison.figures.iter().any(|it| calls_hang(it.at(&Scope::Judged)));
        let hang =
            (hang && !is_connected(run)).then(|| "Calls overdue at the end are lost.".into());
        Vec::from_iter([harm_legend(run)].into_iter().chain(hang).chain(healthy)).join(" ")
    });
    let legend = legend.into_iter().chain(unjudged).map(Block::Note);
    [Block::Summary(grid, bars)].into_iter().chain(legend).chain(statuses).collect()
}

pub fn harm_legend(run: &Run) -> String {
    let objectives = || run.variants.iter().flat_map(|it| it.plan.judged_parts()).map(|it| it.1);
    let patience = objectives().next().map(|it| it.patience);
    let half = match patience.filter(|first| objectives().all(|it| it.patience == *first)) {
        Some(patience) => format!("a wait of {} as half", words::time(patience.secs())),
        None => "a wait as part of one".into(),
    };
    if is_connected(run) {
        return format!("Harm is the share of clients left offline, counting {half}.");
    }
    let mut kinds = run.variants.iter().flat_map(|variant| &variant.plan.kinds);
    let weighed = match kinds.any(|it| it.priority != Priority::Normal) {
        true => " Critical calls weigh 10, and sheddable ones 0.1.",
        false => "",
    };
    let has_repeats = |it: &VariantRun| {
        let mut servers = it.trials.iter().flat_map(|trial| &trial.server);
        it.plan.counts_duplicates() && servers.any(|server| !server.duplicates.is_empty())
    };
    let repeats = if run.variants.iter().any(has_repeats) { " or repeated" } else { "" };
    format!("Harm is the share of calls lost{repeats}, counting {half}.{weighed}")
}

fn cell(figures: &Figures, metric: Metric) -> String {
    figures.get(metric).map_or(NOTHING.into(), |value| words::roughly(metric, value))
}

/// Whether its judged clients all hold connections, so that their calls are their ways back.
pub fn is_connected(run: &Run) -> bool {
    run.variants.iter().all(|variant| variant.plan.judged_are_connected())
}

fn by_variant(run: &Run, comparison: &Comparison) -> Grid {
    let ([served, wait], [heading, latency]) = match is_connected(run) {
        true => ([Stranded, MeanOffline], ["gave up", "offline"]),
        false => ([Success, CallP99], ["success", "p99"]),
    };
    let mut grid =
        Grid::new(&["variant"], [Harm.label(), heading, "recovers", latency, "attempts/call"]);
    for (variant, all) in run.variants.iter().zip(&comparison.figures) {
        let [harm, served, wait, attempts] =
            [Harm, served, wait, Amplification].map(|it| cell(all.at(&Scope::Judged), it));
        let recovers = sentences::recovery_cell(&Recovery::of(variant, all));
        grid.push(&[&table::marked_name(run, variant)], [harm, served, recovers, wait, attempts]);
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

#[derive(Clone, Copy)]
enum Story {
    Connections,
    Waves,
    Service,
}

impl Story {
    fn of(run: &Run, comparison: &Comparison) -> Option<Self> {
        let any = |metric, least| comparison.figures.iter().any(|it| it.get(metric) >= Some(least));
        match () {
            () if is_connected(run) => Some(Self::Connections),
            () if any(Waves, 2.0) => Some(Self::Waves),
            () => any(Unhealthy, 1.0).then_some(Self::Service),
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Connections => "connected",
            Self::Waves => "load over time",
            Self::Service => "calls served",
        }
    }

    fn height(self, bins: &[ClientBin], length: Nanos) -> f64 {
        let all = bins.iter();
        match self {
            Self::Connections => all.filter_map(|it| it.connected).min().unwrap_or(0) as f64,
            Self::Waves => {
                all.map(|it| it.tally.attempts).max().unwrap_or(0) as f64 / length.secs()
            }
            Self::Service => {
                all.map(|it| it.tally.succeeded).sum::<u64>() as f64
                    / length.times(bins.len().max(1) as u64).secs()
            }
        }
    }
}

/// A heading, and a line for each variant's first seed. Empty where there is no room, or the lines
/// would be flat or all alike.
fn bars(run: &Run, comparison: &Comparison, room: usize) -> Vec<String> {
    let width = room.min(run.variants.iter().map(|it| it.series.clients.len()).max().unwrap_or(0));
    let Some(story) = Story::of(run, comparison).filter(|_| width >= *BARS.start()) else {
        return Vec::new();
    };
    let span = run.recorded();
    let height = |variant: &VariantRun, column: usize| {
        let edge = |column: usize| Nanos(span.0 / width as u64 * column as u64);
        let (bins, all) =
            (variant.plan.bins_in(&(edge(column)..edge(column + 1))), &variant.series.clients);
        story.height(
            all.get(bins.start..bins.end.min(all.len())).unwrap_or_default(),
            variant.plan.bin,
        )
    };
    let rows = Vec::from_iter(
        run.variants.iter().map(|it| Vec::from_iter((0..width).map(|at| height(it, at)))),
    );
    let top = rows.iter().flatten().copied().fold(0.0, f64::max);
    let bar = |height: &f64| {
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(height / top * 8.0).ceil() as usize]
    };
    let lines = Vec::from_iter(rows.iter().map(|row| String::from_iter(row.iter().map(bar))));
    let is_flat = rows.iter().flatten().all(|height| *height >= FLAT * top);
    let are_alike = lines.len() > 1 && lines.iter().all(|line| *line == lines[0]);
    if is_flat || are_alike { Vec::new() } else { [vec![story.heading().into()], lines].concat() }
}
