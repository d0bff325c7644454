//! Why a variant's users fared as they did. A part is named only if it made over half of the effect.

use super::diagnosis::{Diagnosis, State};
use super::finding::{Failure, Finding};
use super::recovery::Recovery;
use crate::metrics::{Column, Figures, Metric, Scope, VariantRun};
use crate::model::clients::ClientTally;
use crate::model::server::LimitCount;

/// From this share of attempts or calls, failures are worth a word.
const MANY: f64 = 0.01;
const MANY_RETRIES: f64 = 1.3;

/// The deepest cause first.
pub(super) fn of(variant: &VariantRun, figures: &Figures) -> Vec<Finding> {
    let name = || variant.name.clone();
    // Where only some calls stay in trouble, theirs are the failures that matter.
    let whose = match Recovery::of(variant, figures) {
        Recovery::Except { mut parts, .. } if parts.len() == 1 => parts.remove(0),
        _ => variant.plan.judged_scope(),
    };
    let (failures, judged) = (failures(variant, whose), tally(variant, &Scope::Judged));
    let is_limit = matches!(failures, Some(Finding::Failures { limit: Some(_), .. }));
    let were_refused = judged.refusals * 2 > judged.failed();
    // The refusals of a limit are told once, and those of callers that are not judged not at all.
    let diagnosis =
        Diagnosis::of(variant).filter(|it| match it.root.as_ref().map(|it| &it.state) {
            Some(State::Refuses { .. }) => {
                !is_limit && (were_refused || variant.plan.judged_scope() == Scope::Run)
            }
            _ => true,
        });
    let trouble = diagnosis.map(|diagnosis| Finding::Trouble { variant: name(), diagnosis });
    let figure = |column: Column, least: f64| {
        let value = figures.at(&column.scope).get(column.metric).filter(|value| *value >= least)?;
        Some(Finding::Figure { variant: name(), column, value })
    };
    let by_clients = Column { scope: variant.plan.judged_scope(), metric: Metric::Amplification };
    let sent = figures.get(Metric::Amplification).unwrap_or(1.0);
    let calls = figures.get(Metric::CallCount).unwrap_or(0.0).max(1.0);
    let duplicates_count = variant.plan.counts_duplicates();
    let figures_told = [
        figure(by_clients, MANY_RETRIES),
        figure(Metric::BackendAmplification.into(), MANY_RETRIES * sent),
        figure(Metric::DuplicateEffects.into(), MANY * calls).filter(|_| duplicates_count),
        figure(Metric::LivenessRestarts.into(), 1.0),
        figure(Metric::Ejections.into(), 1.0),
    ];
    let (first, last) =
        if is_limit || trouble.is_none() { (failures, None) } else { (None, failures) };
    let all = [first, trouble, waves(variant, figures)].into_iter().chain(figures_told);
    all.chain([last]).flatten().collect()
}

/// Over the run's own seeds.
fn tally(variant: &VariantRun, whose: &Scope) -> ClientTally {
    variant.trials.iter().filter_map(|it| whose.calls(&variant.plan, it)).map(|it| it.tally).sum()
}

fn failures(variant: &VariantRun, whose: Scope) -> Option<Finding> {
    let tally = tally(variant, &whose);
    let finding = |(failure, count): (Failure, u64), of: u64, limit| {
        let (variant, share) = (variant.name.clone(), count as f64 / of as f64);
        (share >= MANY).then_some(Finding::Failures {
            variant,
            whose: whose.clone(),
            failure,
            share,
            limit,
        })
    };
    let unsent =
        [(Failure::Breaker, tally.gave_up_breaker), (Failure::ClientLimit, tally.gave_up_throttle)];
    if let Some(most) = unsent.into_iter().find(|it| it.1 * 2 > tally.gave_up) {
        return finding(most, tally.calls, None);
    }
    // Only the histograms, which are of all groups together, tell every status apart.
    let ends = variant.latency.attempts.iter().filter(|_| whose == Scope::Run);
    let failed = ends.filter(|it| !it.0.is_success());
    let statuses = failed.filter_map(|it| Some((Failure::Status(it.0.status()?), it.1.count())));
    let classes = [
        (Failure::Status(429), tally.http_429),
        (Failure::Status(503), tally.http_503),
        (Failure::OtherStatus, tally.http_other),
        (Failure::ServerError, tally.http_5xx_other),
        (Failure::Timeout, tally.timeouts),
        (Failure::Connection, tally.connection_errors()),
    ];
    let most = statuses.chain(classes).find(|it| it.1 * 2 > tally.failed())?;
    finding(most, tally.ended(), refusing_limit(variant, &tally, most.1))
}

/// A limit whose refusals must be over half of so many of some calls' failures.
fn refusing_limit(variant: &VariantRun, of_them: &ClientTally, failures: u64) -> Option<String> {
    let servers = || variant.trials.iter().filter_map(|trial| trial.server.as_ref());
    let refused_by = |path: &str| -> u64 {
        servers().flat_map(|it| &it.limits).filter(|it| it.path == path).map(|it| it.refused).sum()
    };
    let refusals: u64 = servers()
        .map(|it| {
            let (own, by_limits) =
                (it.totals.tally, it.limits.iter().map(|it| it.refused).sum::<u64>());
            by_limits + own.queue_full + own.queue_timeouts + own.shed + own.no_backend
        })
        .sum();
    let dry_run: u64 = servers().map(|it| it.totals.tally.dry_run_refusals).sum();
    // Those that nothing counts, such as of maintenance, show only at the clients.
    let uncounted = tally(variant, &Scope::Run).refusals.saturating_sub(refusals);
    // The least that it can have made, were all other failures among them. A dependency's refusals
    // may reach the clients as anything.
    let is_the_cause = |limit: &&LimitCount| {
        let (own, not_refused) = (refused_by(&limit.path), of_them.failed() - of_them.refusals);
        let others = refusals - own + dry_run + uncounted + not_refused;
        failures.saturating_sub(others).min(own) * 2 > failures
            && !limit.path.starts_with("services.")
    };
    servers().next()?.limits.iter().find(is_the_cause).map(|limit| limit.path.clone())
}

fn waves(variant: &VariantRun, figures: &Figures) -> Option<Finding> {
    let waves = figures.get(Metric::Waves).filter(|waves| *waves >= 2.0)?;
    // A period that only a few seeds show is not the variant's.
    let is_usual =
        figures.by_seed(Metric::WavePeriod).len() * 2 > figures.by_seed(Metric::Waves).len();
    let period_s = figures.get(Metric::WavePeriod).filter(|_| is_usual);
    let height_per_s = figures.get(Metric::WaveHeight);
    Some(Finding::Waves { variant: variant.name.clone(), waves, period_s, height_per_s })
}
