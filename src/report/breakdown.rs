//! A run's totals taken apart: by why calls ended, by layer and by limit.
//!
//! Counts are means over seeds. A table is `None` where it would only repeat the totals.

use super::grid::Grid;
use super::table;
use super::words::{self, NOTHING};
use crate::metrics::{Metric, Run, ServerStats, Trial, VariantRun};
use crate::study::Comparison;

/// A mean over the seeds, in the unit of `like`.
fn mean(
    run: &Run,
    variant: &VariantRun,
    like: Metric,
    value: impl Fn(&Trial) -> Option<f64>,
) -> String {
    let values: Vec<f64> = run.shown(variant).filter_map(value).collect();
    match values.len() {
        0 => NOTHING.into(),
        count => words::value(like, values.iter().sum::<f64>() / count as f64),
    }
}

fn first_server(variant: &VariantRun) -> Option<&ServerStats> {
    variant.trials.first()?.server.as_ref()
}

pub fn endings(run: &Run, comparison: &Comparison) -> Option<Grid> {
    let happened =
        |ending: &Metric| comparison.figures.iter().any(|it| it.get(*ending) > Some(0.0));
    let failures = Metric::give_up_reasons().chain([Metric::Unfinished]);
    let all_succeeded = !failures.clone().any(|it| happened(&it));
    let all = [Metric::CallCount, Metric::Succeeded].into_iter().chain(failures);
    let endings: Vec<_> = all.filter(happened).collect();
    (!all_succeeded && run.visibility().calls).then(|| table::columns(run, comparison, &endings))
}

pub fn layers(run: &Run) -> Option<Grid> {
    let per = format!("per {}", run.visibility().unit());
    let mut grid = Grid::new(&["variant", "layer"], ["attempts that reach it", &per]);
    let mut informative = false;
    for variant in &run.variants {
        let Some(server) = first_server(variant) else { continue };
        let tally = server.totals.tally;
        informative |= server.layers.len() > 2 || tally.backend_attempts > tally.origin_attempts;
        for (index, layer) in server.layers.iter().enumerate() {
            let attempts =
                |trial: &Trial| Some(trial.server.as_ref()?.layers.get(index)?.attempts as f64);
            let per_call = |trial: &Trial| {
                let calls = Some(trial.clients.all.tally.calls).filter(|calls| *calls > 0)?;
                Some(attempts(trial)? / calls as f64)
            };
            let cells = [
                mean(run, variant, Metric::Attempts, attempts),
                mean(run, variant, Metric::Amplification, per_call),
            ];
            grid.push(&[words::name(&variant.name), &layer.name], cells);
        }
    }
    informative.then_some(grid)
}

pub fn limits(run: &Run) -> Option<Grid> {
    let mut grid =
        Grid::new(&["variant", "limit"], ["seen", "refused", "delayed", "zone evictions"]);
    for variant in &run.variants {
        for (index, limit) in first_server(variant).iter().flat_map(|it| &it.limits).enumerate() {
            let cells = [0, 1, 2, 3].map(|place| {
                mean(run, variant, Metric::Attempts, |trial| {
                    let it = trial.server.as_ref()?.limits.get(index)?;
                    Some([it.seen, it.refused, it.delayed, it.evictions][place] as f64)
                })
            });
            grid.push(&[words::name(&variant.name), &limit.path], cells);
        }
    }
    (!grid.rows.is_empty()).then_some(grid)
}
