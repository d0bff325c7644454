//! What a real server answered: the rate of requests, and each status with its count and latency.

use super::grid::Grid;
use super::words::{NOTHING, about, name, share, time};
use crate::metrics::{Latency, Run, Trial, VariantRun};
use crate::policy::outcome::Outcome;
use crate::units::text::grouped;

pub const NOTE: &str = "Each request is one attempt, so a retry counts again. Latency runs from when \
                        a request was due to the end of its reply. Counts are summed over the seeds.";

fn elapsed(variant: &VariantRun) -> f64 {
    variant.trials.iter().map(|trial| trial.clients.elapsed.secs()).sum()
}

fn ended(variant: &VariantRun) -> u64 {
    variant.latency.attempts.iter().map(|(_, latency)| latency.count()).sum()
}

/// Requests that were still waiting for their reply when the run ended.
fn unanswered(variant: &VariantRun) -> u64 {
    variant.trials.iter().map(|trial| trial.clients.all.unfinished_attempts).sum()
}

fn label(outcome: Outcome) -> String {
    match outcome {
        Outcome::Accepted(status) => format!("{status} (a success)"),
        Outcome::Rejected(status) => format!("{status} (a failure)"),
        other => other.to_string(),
    }
}

/// A row for each way in which attempts ended, successes first. Absent unless the server is real.
pub fn table(run: &Run) -> Option<Grid> {
    run.has_real_answers().then_some(())?;
    let skipped = usize::from(run.variants.len() == 1);
    let figures = ["requests", "share", "per second", "p50", "p90", "p99", "slowest"];
    let mut grid = Grid::new(&["variant", "status"][skipped..], figures);
    for variant in &run.variants {
        let figures = |count: u64, latency: &Latency| {
            let at = |it| latency.quantile_ms(it).map_or(NOTHING.into(), |ms| time(ms / 1e3));
            let part = count as f64 / (ended(variant) + unanswered(variant)) as f64;
            let counts = [grouped(count), share(part), about(count as f64 / elapsed(variant))];
            counts.into_iter().chain([0.5, 0.9, 0.99, 1.0].map(at))
        };
        let mut ends =
            Vec::from_iter(variant.latency.attempts.iter().filter(|it| it.1.count() > 0));
        ends.sort_by_key(|(outcome, _)| !outcome.is_success());
        for (outcome, latency) in ends {
            grid.push(
                &[name(&variant.name), &label(*outcome)][skipped..],
                figures(latency.count(), latency),
            );
        }
        if let open @ 1.. = unanswered(variant) {
            grid.push(
                &[name(&variant.name), "unanswered"][skipped..],
                figures(open, &Latency::default()),
            );
        }
    }
    Some(grid).filter(|grid| !grid.rows.is_empty())
}

/// The sentence that leads the results of a single variant against a real server, or of `serve`.
pub fn totals(run: &Run) -> Option<String> {
    let [only] = &run.variants[..] else { return None };
    let (open, succeeded) = (unanswered(only), only.latency.successful_attempts().count());
    let all = Some(ended(only) + open)
        .filter(|all| *all > 0 && (run.has_real_answers() || !run.visibility().calls))?;
    let mut totals = format!(
        "{} requests a second: {} in {}, and {} of them succeeded.",
        about(all as f64 / elapsed(only)),
        grouped(all),
        time(elapsed(only)),
        share(succeeded as f64 / all as f64),
    );
    let overdue = |trial: &Trial| trial.clients.all.unfinished > trial.clients.all.cut_off;
    if open > 0 && only.trials.iter().any(overdue) {
        let oldest = only.trials.iter().map(|trial| trial.clients.all.oldest_open).max()?;
        let (open, oldest) = (grouped(open), time(oldest.secs()));
        totals += &format!(
            " The run ended with {open} unanswered, and its oldest call open for {oldest}."
        );
    }
    Some(totals)
}

/// Whether it is a plain load test, in which each call is one request and nothing is staged.
pub fn say_it_all(run: &Run) -> bool {
    let [only] = &run.variants[..] else { return false };
    let is_plain = only.plan.marks.is_empty()
        && only.plan.parts().len() == 1
        && only
            .trials
            .iter()
            .map(|it| it.clients.all.tally)
            .all(|it| it.retries + it.gave_up_breaker + it.gave_up_throttle == 0);
    run.has_real_answers() && (is_plain || !run.visibility().calls)
}
