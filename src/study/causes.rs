//! Why a variant's users fared as they did. A part is named only if it made over half of the effect.

use std::ops::Range;

use super::diagnosis::{Diagnosis, Root, State};
use super::finding::{Failure, Finding};
use super::recovery::Recovery;
use crate::metrics::{Column, Figures, Metric, Scope, ServerStats, Trial, VariantRun};
use crate::model::clients::ClientTally;
use crate::model::server::LimitCount;

/// From this share of attempts or calls, failures are worth a word.
const MANY: f64 = 0.01;
const MANY_RETRIES: f64 = 1.3;

/// The deepest cause first.
pub(super) fn of(variant: &VariantRun, figures: &Figures) -> Vec<Finding> {
    let name = || variant.name.clone();
    let seeds = figures.by_seed(Metric::CallCount).len();
    let trials = Vec::from_iter(variant.trials.iter().chain(&variant.checks).take(seeds));
    let shown = Trials { variant, trials };
    // Where only some calls stay in trouble, theirs are the failures that matter.
    let whose = match Recovery::of(variant, figures) {
        Recovery::Except { mut parts, .. } if parts.len() == 1 => parts.remove(0),
        _ => variant.plan.judged_scope(),
    };
    let (failures, judged) = (shown.failures(whose), shown.tally(&Scope::Judged));
    let is_limit = matches!(failures, Some(Finding::Failures { limit: Some(_), .. }));
    let were_refused = judged.refusals * 2 > judged.failed();
    // What a limit turned away never troubled a service, and neither did callers that are not judged.
    let is_theirs = were_refused || variant.plan.judged_scope() == Scope::Run;
    let mut diagnosis = Diagnosis::of(variant).filter(|it| {
        !is_limit
            && (is_theirs || !matches!(it.root, Some(Root { state: State::Refuses { .. }, .. })))
    });
    // A service's requests and its capacity are those at its limits, which are not its workers'.
    if let Some(Root { state: State::Busy { capacity_per_s, .. }, .. }) =
        diagnosis.as_mut().and_then(|it| it.root.as_mut())
    {
        capacity_per_s
            .take_if(|_| shown.servers().flat_map(|it| &it.limits).any(|it| it.refused > 0));
    }
    let trouble = diagnosis.map(|diagnosis| Finding::Trouble { variant: name(), diagnosis });
    let figure = |column: Column, least: f64| {
        let value = figures.at(&column.scope).get(column.metric).filter(|value| *value >= least)?;
        Some(Finding::Figure { variant: name(), column, value, baseline_value: None })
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
    let (first, last) = match trouble {
        Some(_) => ([trouble, None], failures),
        None => ([shown.onset(), failures], None),
    };
    let all = first.into_iter().chain([waves(variant, figures)]).chain(figures_told);
    all.chain([last]).flatten().collect()
}

/// The limit behind most of some failures.
struct Source {
    path: String,
    made_all: bool,
}

/// Those behind the variant's figures.
struct Trials<'a> {
    variant: &'a VariantRun,
    trials: Vec<&'a Trial>,
}

impl Trials<'_> {
    fn tally(&self, whose: &Scope) -> ClientTally {
        self.trials
            .iter()
            .filter_map(|it| whose.calls(&self.variant.plan, it))
            .map(|it| it.tally)
            .sum()
    }

    fn servers(&self) -> impl Iterator<Item = &ServerStats> {
        self.trials.iter().filter_map(|trial| trial.server.as_ref())
    }

    fn onset(&self) -> Option<Finding> {
        let plan = &self.variant.plan;
        let fault_of = |trial: &&Trial| {
            let judged = Scope::Judged.calls(plan, trial)?;
            // A slow call shows only once it is overdue.
            let (breach, within) = (judged.health?.first_breach?, judged.within?);
            plan.fault_at(breach - within, within).filter(|fault| fault.at <= breach)
        };
        let faults = Vec::from_iter(self.trials.iter().filter_map(fault_of));
        let seeds = |name: &String| faults.iter().filter(|it| it.name == *name).count();
        let fault = faults.iter().find(|it| seeds(&it.name) * 2 > self.trials.len())?;
        let (variant, at_s) = (self.variant.name.clone(), fault.at.secs());
        Some(Finding::Onset { variant, fault: fault.name.clone(), at_s })
    }

    /// The one status of some class that ever came. Only the histograms tell them all apart.
    fn only_status(&self, class: Range<u16>) -> Option<Failure> {
        let failed = self
            .variant
            .latency
            .attempts
            .iter()
            .filter(|it| !it.0.is_success() && it.1.count() > 0);
        let mut statuses = failed
            .filter_map(|it| it.0.status())
            .filter(|it| class.contains(it) && ![429, 503].contains(it));
        statuses.next().filter(|_| statuses.next().is_none()).map(Failure::Status)
    }

    fn failures(&self, whose: Scope) -> Option<Finding> {
        let (variant, tally) = (self.variant, self.tally(&whose));
        let finding = |(failure, count): (Failure, u64), of: u64, limit: Option<Source>| {
            let (variant, share) = (variant.name.clone(), count as f64 / of as f64);
            (share >= MANY).then_some(Finding::Failures {
                variant,
                whose: whose.clone(),
                failure,
                share,
                all_by_limit: limit.as_ref().is_some_and(|it| it.made_all),
                limit: limit.map(|it| it.path),
            })
        };
        let unsent = [
            (Failure::Breaker, tally.gave_up_breaker),
            (Failure::ClientLimit, tally.gave_up_throttle),
        ];
        if let Some(most) = unsent.into_iter().find(|it| it.1 * 2 > tally.gave_up) {
            return finding(most, tally.calls, None);
        }
        let classes = [
            (Failure::Status(429), tally.http_429),
            (Failure::Status(503), tally.http_503),
            (self.only_status(0..500).unwrap_or(Failure::OtherStatus), tally.http_other),
            (self.only_status(500..1000).unwrap_or(Failure::ServerError), tally.http_5xx_other),
            (Failure::Timeout, tally.timeouts),
            (Failure::Connection, tally.connection_errors()),
        ];
        let most = classes.into_iter().find(|it| it.1 * 2 > tally.failed())?;
        finding(most, tally.ended(), self.refusing_limit(&tally, most.1))
    }

    /// A limit whose refusals must be over half of so many of some calls' failures.
    fn refusing_limit(&self, of_them: &ClientTally, failures: u64) -> Option<Source> {
        let servers = || self.servers();
        let refused_by = |path: &str| -> u64 {
            servers()
                .flat_map(|it| &it.limits)
                .filter(|it| it.path == path)
                .map(|it| it.refused)
                .sum()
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
        let uncounted = self.tally(&Scope::Run).refusals.saturating_sub(refusals);
        // The least that it can have made, were all other failures among them. A dependency's refusals
        // may reach the clients as anything.
        let as_source = |limit: &LimitCount| {
            let (own, not_refused) = (refused_by(&limit.path), of_them.failed() - of_them.refusals);
            let others = refusals - own + dry_run + uncounted + not_refused;
            let is_most = failures.saturating_sub(others).min(own) * 2 > failures;
            (is_most && !limit.path.starts_with("services."))
                .then(|| Source { path: limit.path.clone(), made_all: others == 0 })
        };
        servers().next()?.limits.iter().find_map(as_source)
    }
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
