//! What a report's first page adds to the screen, so that it stands alone: what happened and when,
//! a chart, the calls that failed, and the settings to change.

use super::chart::connections;
use super::chart::time::{self, Shown};
use super::document::{Block, Document};
use super::grid::Grid;
use super::words::{self, about, list, share, whose};
use super::{notes, sentences, summary, table};
use crate::metrics::{EventMark, Metric, Run, VariantId};
use crate::study::verdict::Verdict;
use crate::study::{Comparison, settings};

/// What fits on a page. The appendix has all of each.
const MOST_WARNINGS: usize = 3;
const MOST_ROWS: usize = 6;

pub fn add_to(page: &mut Document, run: &Run, comparison: &Comparison, verdict: &Verdict) {
    let warnings = notes::warnings(run).into_iter().chain(run.info.missed.iter().cloned());
    page.warnings = warnings.take(MOST_WARNINGS).collect();
    page.notes.clone_from(&run.info.author_notes);
    page.happened = happened(run, verdict);
    page.blocks.push(Block::Page);
    let change =
        verdict.best.first().copied().filter(|_| !verdict.best.contains(&VariantId::BASELINE));
    let shown = || [VariantId::BASELINE].into_iter().chain(change);
    if summary::is_connected(run) {
        page.charts(connections::charts(run).take(1));
    } else if run.variants.iter().any(|variant| !variant.series.clients.is_empty()) {
        // With two variants or fewer, the main chart is small enough to be the overview.
        page.charts([match run.variants.len() {
            ..=2 => time::attempts(&Shown::all(run), comparison),
            _ => time::attempts(&Shown::some(run, shown()), comparison).saved_as("overview.svg"),
        }]);
    }
    page.table(
        "Calls that failed or never ended",
        "",
        impact(run, comparison, &Vec::from_iter(shown())),
    );
    page.table("What to change", "", change.and_then(|one| changes(run, one)));
}

fn happened(run: &Run, verdict: &Verdict) -> String {
    let (baseline, at) =
        (&run.variants[0], |time: crate::units::Nanos| words::moment(run, time.secs()));
    let event = |mark: &EventMark| match mark.until.filter(|until| *until < baseline.plan.duration)
    {
        Some(until) => format!("{} from {} to {}", mark.name, at(mark.at), at(until)),
        None => format!("{} at {}", mark.name, at(mark.at)),
    };
    let mut marks =
        Vec::from_iter(baseline.plan.marks.iter().filter(|it| it.at < baseline.plan.duration));
    marks.sort_by_key(|mark| mark.at);
    let events = (!marks.is_empty())
        .then(|| format!("What happens: {}.", list(marks.into_iter().map(event))));
    // The answer about an only variant is its story.
    let story = verdict.outcome(&baseline.name).filter(|_| run.variants.len() > 1).map(|it| {
        let (name, calls) = (words::name(&baseline.name), sentences::calls(it));
        format!("As things stand ({name}), {calls}. It {}.", sentences::recovery(&it.recovery))
    });
    Vec::from_iter(events.into_iter().chain(story)).join(" ")
}

/// For each group or kind, the worst first. `None` if no call fails.
fn impact(run: &Run, comparison: &Comparison, variants: &[VariantId]) -> Option<Grid> {
    let names = Vec::from_iter(variants.iter().map(|one| match run.variants.len() {
        1 => "failed".into(),
        _ => format!("failed with {}", table::marked_name(run, &run.variants[*one])),
    }));
    let had_their_time = |one: VariantId, scope| {
        let get = |metric| comparison.figures[one].at(scope).get(metric);
        Some(get(Metric::CallCount)? - get(Metric::CutOff).unwrap_or(0.0))
    };
    let failed = |one: VariantId, scope| {
        let get = |metric| comparison.figures[one].at(scope).get(metric);
        Some((
            (had_their_time(one, scope)? - get(Metric::Succeeded)?).round().abs(),
            1.0 - get(Metric::Success)?,
        ))
    };
    let (parts, mut rows) = (run.variants[0].plan.parts(), Vec::new());
    for (scope, _) in parts.iter().filter(|_| run.visibility().calls) {
        let Some(calls) = had_their_time(VariantId::BASELINE, scope) else { continue };
        let lost = Vec::from_iter(variants.iter().map(|one| failed(*one, scope)));
        rows.push((lost.iter().flatten().map(|it| it.0).fold(0.0, f64::max), scope, calls, lost));
    }
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut grid =
        Grid::new(&["whose"], ["calls"].into_iter().chain(names.iter().map(String::as_str)));
    for (_, scope, calls, lost) in rows.iter().take(MOST_ROWS) {
        let cell = |it: &Option<(f64, f64)>| {
            it.map_or(words::NOTHING.into(), |(calls, part)| {
                format!("{} ({})", about(calls), share(part))
            })
        };
        grid.push(&[&whose(scope)], [about(*calls)].into_iter().chain(lost.iter().map(cell)));
    }
    rows.first().filter(|worst| worst.0 > 0.0).map(|_| grid)
}

fn changes(run: &Run, variant: VariantId) -> Option<Grid> {
    let mut grid = Grid::new(&["setting", "from", "to"], []);
    for (path, before, after) in
        settings::changes(&run.variants[0].scenario, &run.variants[variant].scenario)
    {
        let [before, after] = [before, after].map(|value| value.unwrap_or("not set".into()));
        grid.push(&[&path, &before, &after], []);
    }
    if grid.rows.len() > MOST_ROWS {
        let more = grid.rows.drain(MOST_ROWS - 1..).count();
        grid.push(&[&format!("and {more} more: see the appendix"), "", ""], []);
    }
    (!grid.rows.is_empty()).then_some(grid)
}
