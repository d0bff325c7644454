//! What a winner gains over a rival, and what it pays.

use super::words::{self, list, quoted};
use crate::metrics::{Comparison, Figures, Run};

const GAINS_TOLD: usize = 3;
/// A variant that gets this much of the winner's share done is a choice worth pricing it against.
const WITHIN_REACH: f64 = 0.8;

fn contrast(column: &str, ours: &Figures, theirs: &Figures) -> String {
    let [a, b] = [ours, theirs].map(|figures| match (column, figures.get(column)) {
        ("recovered", Some(1.0)) => "always".into(),
        ("recovered", Some(0.0)) => "never".into(),
        ("recovered", _) => format!("in {} seeds", words::figure(figures, column)),
        _ => words::figure(figures, column),
    });
    match column {
        "recovered" if ours.by_seed(column).len() == 1 && a == "never" => {
            "no recovery against recovery".into()
        }
        "recovered" if ours.by_seed(column).len() == 1 => "recovery against no recovery".into(),
        "recovered" => format!("recovery {a} against {b}"),
        _ => format!("{} {a} against {b}", words::label(column)),
    }
}

/// The columns on which `a` is clearly better than `b`, without those that repeat another.
fn advantages(comparison: &Comparison, a: &Figures, b: &Figures) -> Vec<&'static str> {
    let better = comparison.criteria().filter(|criterion| criterion.clearly_favours(a, b));
    let mut columns: Vec<_> = better.map(|criterion| criterion.column).collect();
    for (echo, of) in [
        ("goodput_per_s", "success_share"),
        ("gave_up_share", "success_share"),
        ("backend_amplification", "amplification"),
    ] {
        if columns.contains(&of) {
            columns.retain(|column| *column != echo);
        }
    }
    columns
}

pub fn gains(run: &Run, comparison: &Comparison, winner: usize, rival: usize) -> String {
    let (ours, theirs) = (&comparison.figures[winner], &comparison.figures[rival]);
    let gains = advantages(comparison, ours, theirs).into_iter().take(GAINS_TOLD);
    let gains = list(gains.map(|column| contrast(column, ours, theirs)));
    format!("It beats {}: {gains}.", quoted(&run.variants[rival].name))
}

/// Where the winner is worse than its rival, or than any variant that gets nearly as much done.
pub fn price(run: &Run, comparison: &Comparison, winner: usize, rival: usize) -> String {
    let ours = &comparison.figures[winner];
    let success = |figures: &Figures| figures.get("success_share").unwrap_or(0.0);
    let near = |one: &usize| success(&comparison.figures[*one]) >= WITHIN_REACH * success(ours);
    let (mut told, mut costs) = (Vec::new(), Vec::new());
    for other in [rival].into_iter().chain(comparison.contenders.iter().copied().filter(near)) {
        let theirs = &comparison.figures[other];
        let clear =
            |column| ours.less(theirs, column).is_some_and(|it| it.is_clear() != Some(false));
        // Lost calls are a price even when they are too few to decide the ranking.
        let lost = success(theirs) - success(ours);
        let loses = lost > 0.005
            || (lost > 1.0 - success(theirs) && ours.get("gave_up") > theirs.get("gave_up"));
        let p50 = ours.get("call_p50_ms").zip(theirs.get("call_p50_ms"));
        let slower = p50.is_some_and(|(ours, theirs)| ours > (1.25 * theirs).max(theirs + 5.0));
        let mut columns = advantages(comparison, theirs, ours);
        if loses && clear("success_share") && !columns.contains(&"success_share") {
            columns.insert(0, "success_share");
        }
        columns.extend(
            (slower && clear("call_p50_ms") && !columns.contains(&"call_p99_ms"))
                .then_some("call_p50_ms"),
        );
        // Percentiles are of successes, so they cannot show calls that are left to starve.
        let oldest = ours.get("oldest_open_s").zip(theirs.get("oldest_open_s"));
        let starves = oldest.is_some_and(|(ours, theirs)| ours > 2.0 * theirs + 5.0);
        columns.extend((starves && clear("oldest_open_s")).then_some("oldest_open_s"));
        columns.retain(|column| !told.contains(column));
        if !columns.is_empty() {
            let but = match comparison.gets_more_done(winner, other) {
                true => {
                    format!(" (where {} of calls succeed)", words::figure(theirs, "success_share"))
                }
                false => String::new(),
            };
            let worse = list(columns.iter().map(|column| contrast(column, ours, theirs)));
            costs.push(format!("{worse} under {}{but}", quoted(&run.variants[other].name)));
            told.extend(columns);
        }
    }
    if ours.get("evictions") > Some(0.0) {
        costs.push(format!(
            "a limit that leaks, as its zone was full for {} keys",
            words::figure(ours, "evictions")
        ));
    }
    match costs.is_empty() {
        true => "Its price: none that these figures show.".into(),
        false => format!("Its price: {}.", costs.join("; ")),
    }
}
