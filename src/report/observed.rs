//! How far a run is from what was observed, in words.

use super::grid::Grid;
use super::words::{list, name};
use crate::metrics::{Gap, Run, SeriesColumn};
use crate::units::text::{percent, rounded, seconds};

pub const NOTE: &str = "The run is averaged over the same times as each observed point. “Apart” is the mean size of the difference at a point, as a share of the observed mean. Chance is part of it.";

pub fn unit(column: SeriesColumn) -> &'static str {
    match () {
        () if column.is_count() => "per second",
        () if column.is_latency() => "ms",
        () => "level",
    }
}

pub fn value(column: SeriesColumn, value: f64) -> String {
    match () {
        () if column.is_count() => format!("{}/s", rounded(value)),
        () if column.is_latency() => seconds(value / 1e3),
        () => rounded(value),
    }
}

pub fn apart(column: SeriesColumn, gap: Gap) -> String {
    match gap.observed_mean {
        0.0 => value(column, gap.typical),
        mean => percent(gap.typical / mean),
    }
}

/// For the baseline.
pub fn sentence(run: &Run) -> Option<String> {
    let baseline = &run.variants[0];
    let gaps = run.info.observed.iter().filter_map(|observed| {
        let apart = apart(observed.column, observed.gap(&baseline.series, baseline.plan.bin)?);
        Some(format!("{apart} in {}", observed.column.name()))
    });
    let gaps = Some(list(gaps)).filter(|gaps| !gaps.is_empty())?;
    let name = if run.variants.len() == 1 { "the run" } else { name(&baseline.name) };
    Some(format!("At a typical point, {name} differs from what was observed by {gaps}."))
}

pub fn table(run: &Run) -> Option<Grid> {
    let figures = ["observed mean", "run's mean", "apart", "furthest apart"];
    let mut grid = Grid::new(&["series", "from"], figures);
    for observed in &run.info.observed {
        let Some(gap) = observed.gap(&run.variants[0].series, run.variants[0].plan.bin) else {
            continue;
        };
        let (show, (point, own)) = (|it| value(observed.column, it), gap.widest);
        let at = seconds(point.middle().secs());
        let widest = format!("{} against {} at {at}", show(point.value), show(own));
        let cells =
            [show(gap.observed_mean), show(gap.run_mean), apart(observed.column, gap), widest];
        grid.push(&[observed.column.name(), &observed.source], cells);
    }
    (!grid.rows.is_empty()).then_some(grid)
}
