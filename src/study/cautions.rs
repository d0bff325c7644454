//! What a reader could misread, or would not see, in a run's table.

use super::finding::{Caution, Finding};
use crate::metrics::{GraphEdgeId, Run, Scope, Trial, VariantRun};
use crate::units::Id;

/// Calls that the end of the run cut off, and those lost to an optional dependency, matter from
/// these shares.
const MANY_CUT_OFF: f64 = 0.05;
const MANY_LOST: f64 = 0.01;

/// Each once, with all the variants that it holds for.
pub fn of(run: &Run) -> Vec<Finding> {
    let mut all = Vec::<(Caution, Vec<String>)>::new();
    for variant in run.variants.iter().filter(|variant| !variant.trials.is_empty()) {
        let of_calls =
            [before_fault(variant), no_time(variant), cut_off(run, variant), false_page(variant)];
        let of_calls = of_calls.into_iter().flatten().chain(backoffs(variant));
        let of_calls = of_calls.filter(|_| run.visibility().calls);
        for caution in of_calls.chain(optional_calls(run, variant)).chain(limits(variant)) {
            match all.iter_mut().find(|known| known.0 == caution) {
                Some((_, names)) => names.push(variant.name.clone()),
                None => all.push((caution, vec![variant.name.clone()])),
            }
        }
    }
    all.sort_by_key(|(caution, _)| caution.is_minor());
    all.into_iter().map(|(caution, variants)| Finding::Caution { variants, caution }).collect()
}

fn in_most_seeds(variant: &VariantRun, holds: impl Fn(&Trial) -> Option<bool>) -> bool {
    let trials = || variant.trials.iter().chain(&variant.checks);
    trials().filter(|trial| holds(trial) == Some(true)).count() * 2 > trials().count()
}

/// The objective may ask more of some calls than they ever get.
fn before_fault(variant: &VariantRun) -> Option<Caution> {
    let first = variant.plan.faults().map(|fault| fault.at).min();
    let first = first.filter(|_| !variant.plan.cycles.has_herd)?;
    let is_unhealthy = |part: &Scope| {
        in_most_seeds(variant, |it| {
            Some(part.calls(&variant.plan, it)?.health?.first_breach? < first)
        })
    };
    let parts = Vec::from_iter(variant.plan.judged_parts().map(|part| part.0).filter(is_unhealthy));
    (!parts.is_empty()).then_some(Caution::UnhealthyBeforeFault { parts })
}

fn no_time(variant: &VariantRun) -> Option<Caution> {
    let plan = &variant.plan;
    let last = plan.faults().max_by_key(|fault| plan.end_of(fault))?;
    let is_late = plan.end_of(last).max(last.until.unwrap_or_default()) > plan.duration.scaled(0.8);
    (is_late && in_most_seeds(variant, |trial| Some(!trial.clients.all.health?.recovered())))
        .then(|| Caution::NoTimeToRecover { event: last.name.clone() })
}

fn cut_off(run: &Run, variant: &VariantRun) -> Option<Caution> {
    let judged = || run.shown(variant).filter_map(|it| Scope::Judged.calls(&variant.plan, it));
    let [cut_off, calls] =
        [judged().map(|it| it.cut_off).sum::<u64>(), judged().map(|it| it.tally.calls).sum()];
    let share = cut_off as f64 / calls as f64;
    (share > MANY_CUT_OFF).then_some(Caution::CutOff { share })
}

fn false_page(variant: &VariantRun) -> Option<Caution> {
    let misleads = |trial: &Trial| {
        let (alert, tally) = (trial.alert?, trial.clients.all.tally);
        let unavailable = tally.http_5xx() + tally.timeouts + tally.connection_errors();
        Some(alert.paged() && alert.backend_healthy? && tally.throttled_as_5xx * 2 > unavailable)
    };
    in_most_seeds(variant, misleads).then_some(Caution::FalsePage)
}

fn backoffs(variant: &VariantRun) -> impl Iterator<Item = Caution> {
    let is_unused = |group: usize| {
        let tallies =
            || variant.trials.iter().filter_map(|it| Some(it.clients.groups.get(group)?.tally));
        tallies().any(|it| it.retries > 0)
            && tallies().all(|it| it.backoffs == 0 && it.refusals_with_hint >= it.retries)
    };
    let groups = variant.plan.groups.iter().enumerate().filter(move |group| is_unused(group.0));
    groups.map(|(_, name)| Caution::BackoffUnused { group: name.clone() })
}

/// A call succeeds without an optional dependency, so no figure of the clients shows what they lost.
fn optional_calls(run: &Run, variant: &VariantRun) -> impl Iterator<Item = Caution> {
    let graph = &variant.plan.graph;
    GraphEdgeId::enumerate(&graph.edges).filter(|it| it.1.optional).filter_map(|(number, edge)| {
        let stats = run.edge_totals(variant, number);
        let [service, uses] = [edge.from, edge.to].map(|at| graph.services[at].name.clone());
        let share = stats.tally.gave_up as f64 / stats.ended() as f64;
        (share >= MANY_LOST).then_some(Caution::OptionalCallsLost { service, uses, share })
    })
}

fn limits(variant: &VariantRun) -> impl Iterator<Item = Caution> {
    let servers =
        || variant.trials.iter().chain(&variant.checks).filter_map(|it| it.server.as_ref());
    servers().take(1).flat_map(|server| &server.limits).filter_map(move |limit| {
        let mut same = servers().flat_map(|it| &it.limits).filter(|it| it.path == limit.path);
        match limit.path.clone() {
            path if let Some(cost) = limit.cost.filter(|cost| cost.too_large > 0) => {
                Some(Caution::NeverFits {
                    limit: path,
                    largest: cost.largest.into(),
                    allowance: cost.allowance.into(),
                })
            }
            path if limit.evictions > 0 => Some(Caution::ZoneFull { limit: path }),
            path => same
                .all(|it| it.refused + it.delayed == 0)
                .then_some(Caution::LimitUnused { limit: path }),
        }
    })
}
