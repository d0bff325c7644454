//! The variants' figures side by side, as data. A run may still be growing.

use super::grid::Grid;
use super::sentences;
use super::words::{self, NOTHING, list, name, time, whose};
use crate::metrics::Metric::{self, *};
use crate::metrics::{Difference, Plan, Rules, Run, VariantId, VariantRun};
use crate::scenario::BASE;
use crate::study::Comparison;
use crate::study::recovery::Recovery;
use crate::units::Id;

const OUTCOMES: [Metric; 8] =
    [Harm, Success, OnTime, GaveUp, Recovered, Amplification, CallP50, CallP99];
/// `serve` sees requests, and cannot tell which of them belong to one call.
const REQUESTS: [Metric; 6] = [Attempts, Success, Http429, Http503, CallP50, CallP99];
const HERD: [Metric; 5] = [PeakRetries, PeakLoad, Waves, WavePeriod, WaveHeight];
const WORK: [Metric; 7] =
    [Goodput, WastedShare, IdleShare, IdleWhileWaiting, DuplicateEffects, Fairness, OldestOpen];
const OF_PARTS: [Metric; 7] = [CallCount, Harm, Success, OnTime, Recovered, Amplification, CallP99];
/// The metrics whose differences from the baseline are tested.
pub const TESTED: [Metric; 5] = [Harm, Success, RecoveryTime, CallP99, Amplification];

/// What became of the calls: a row for each variant, in the run's order.
pub fn outcomes(run: &Run, comparison: &Comparison) -> Grid {
    if run.visibility().calls {
        return columns(run, comparison, &OUTCOMES).without_empty_columns();
    }
    let mut grid = columns(run, comparison, &REQUESTS);
    for heading in &mut grid.header {
        *heading = heading.replace("attempts", "requests").replace("call", "success");
    }
    grid
}

/// What the columns of [`outcomes`] mean.
pub fn outcomes_caption(run: &Run) -> Option<String> {
    let has_fault = run.variants.iter().any(|variant| variant.plan.faults().next().is_some());
    let from = if has_fault { "the end of the last fault" } else { "the first trouble" };
    let plans = run.variants.iter().map(|variant| &variant.plan).filter(|_| run.visibility().calls);
    Some(format!(
        "{} Recovery is timed from {from}. A call is one thing that a user wants done, and amplification is attempts per call.",
        objectives(plans)?
    ))
}

/// What "healthy" meant, as sentences.
pub fn objectives<'a>(plans: impl Iterator<Item = &'a Plan>) -> Option<String> {
    let (mut promises, mut unjudged) = (Vec::<(String, Vec<String>)>::new(), Vec::new());
    for plan in plans.filter(|plan| plan.rules == Rules::Current) {
        for (part, (scope, objective)) in plan.each_part().zip(plan.parts()) {
            let share = (objective.success * 1e8).round() / 1e6;
            let promise =
                format!("{share}% of calls succeed within {}", time(objective.within?.secs()));
            let (names, name) = match promises.iter().position(|known| known.0 == promise) {
                _ if !objective.judged => (&mut unjudged, plan.groups[part.group].clone()),
                Some(known) => (&mut promises[known].1, whose(&scope)),
                None => (&mut promises.push_mut((promise, Vec::new())).1, whose(&scope)),
            };
            names.extend((!names.contains(&name)).then_some(name));
        }
    }
    let phrase = match &promises[..] {
        [] => return None,
        [(only, _)] => only.clone(),
        all => Vec::from_iter(all.iter().map(|(it, names)| format!("{it} for {}", list(names))))
            .join("; "),
    };
    let unjudged =
        (!unjudged.is_empty()).then(|| format!(" Harm and health leave out {}.", list(unjudged)));
    Some(format!("Healthy means that {phrase}.{}", unjudged.unwrap_or_default()))
}

/// The same for each group's calls of each kind. `None` where it would only repeat the totals.
pub fn parts(run: &Run, comparison: &Comparison) -> Option<Grid> {
    let mut grid = Grid::new(&["variant", "whose"], OF_PARTS.map(Metric::label));
    for (variant, figures) in run.variants.iter().zip(&comparison.figures) {
        for (scope, _) in variant.plan.parts() {
            let cells = OF_PARTS.map(|metric| words::figure(figures.at(&scope), metric));
            grid.push(&[name(&variant.name), &whose(&scope)], cells);
        }
    }
    (grid.rows.len() > run.variants.len() && run.visibility().calls)
        .then(|| grid.without_empty_columns())
}

/// The waves and the peaks.
pub fn herd(run: &Run, comparison: &Comparison) -> Grid {
    let happened =
        |metric: &Metric| comparison.figures.iter().any(|it| it.get(*metric) > Some(0.0));
    columns(run, comparison, &Vec::from_iter(HERD.into_iter().filter(happened)))
        .without_empty_columns()
}

/// What the server's capacity went on, and who got it.
pub fn work(run: &Run, comparison: &Comparison) -> Grid {
    columns(run, comparison, &WORK).without_empty_columns()
}

/// Any metrics, with a row for each variant.
pub fn columns(run: &Run, comparison: &Comparison, metrics: &[Metric]) -> Grid {
    let mut grid = Grid::new(&["variant"], metrics.iter().map(|metric| metric.label()));
    for (variant, figures) in run.variants.iter().zip(&comparison.figures) {
        let cells = metrics.iter().map(|metric| match metric {
            Recovered => sentences::recovery_cell(&Recovery::of(variant, figures)),
            _ => words::figure(figures, *metric),
        });
        grid.push(&[&marked_name(run, variant)], cells);
    }
    grid
}

/// `None` if the metric does not mean the same for both.
pub fn less_baseline(
    run: &Run,
    comparison: &Comparison,
    variant: VariantId,
    metric: Metric,
) -> Option<Difference> {
    let same_rules = run.variants[variant].plan.rules == run.variants[0].plan.rules;
    let is_comparable = same_rules || ![Success, RecoveryTime].contains(&metric);
    comparison.figures[variant].less(&comparison.figures[0], metric).filter(|_| is_comparable)
}

/// Each variant less the baseline, with 95% intervals. `None` if nothing can be tested.
pub fn differences(run: &Run, comparison: &Comparison) -> Option<Grid> {
    let mut grid = Grid::new(&["variant"], TESTED.map(Metric::label));
    let mut tested = false;
    for (number, variant) in VariantId::enumerate(&run.variants).skip(1) {
        let cells = TESTED.map(|column| match less_baseline(run, comparison, number, column) {
            Some(difference) => {
                tested |= difference.margin.is_some();
                let size = words::difference(column, difference);
                let column = column.into();
                let differs = comparison.leads(number, VariantId::BASELINE, &column)
                    || comparison.leads(VariantId::BASELINE, number, &column);
                match difference.is_clear().map(|_| differs) {
                    Some(true) => size,
                    Some(false) => format!("({size})"),
                    None => format!("{size}, untested"),
                }
            }
            None => NOTHING.into(),
        });
        grid.push(&[name(&variant.name)], cells);
    }
    (tested && !comparison.contenders.is_empty()).then(|| grid.without_empty_columns())
}

/// What [`differences`] needs said.
pub fn differences_caption(run: &Run) -> String {
    let baseline = name(&run.variants[0].name);
    format!("Change from {baseline}, with 95% intervals. In brackets: no clear difference.")
}

/// A variant's name, with a warning if its figures cannot be taken at their word.
pub fn marked_name(run: &Run, variant: &VariantRun) -> String {
    let trials = || variant.trials.iter();
    let mark = match () {
        () if trials().any(|trial| !trial.is_valid()) => " (not valid)",
        () if trials().any(|trial| !trial.complete) => " (partial)",
        () => "",
    };
    let is_unnamed = run.variants.len() == 1 && variant.name == BASE;
    format!("{}{mark}", if is_unnamed { "" } else { name(&variant.name) }).trim_start().into()
}
