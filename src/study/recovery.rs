//! How a variant ends, over its seeds. Every table and sentence shows this one outcome.

use serde::Serialize;

use crate::metrics::{Figures, Health, Metric, Objective, Plan, Scope, VariantRun};
use crate::model::settings::Priority;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Recovery {
    /// The run was too short, or had too few calls, to tell.
    Unknown,
    /// It was never unhealthy, and meets its objective.
    NoTrouble,
    Recovers {
        seconds: f64,
        /// Whether that is timed from the end of a fault that lasted a while.
        fault_has_ended: bool,
        /// The fault from whose end that is timed, where there are several.
        after_fault: Option<String>,
        /// The time after an earlier fault, if that is over a second longer.
        earlier_s: Option<f64>,
        /// The operator's fix, if the trouble lasted until it came.
        after_fix: Option<String>,
    },
    /// Its trouble comes again and again, but the calls that meet it all get done.
    CatchesUp,
    /// It is healthy so far, but its backlog is still growing.
    FallsBehind,
    InSomeSeeds {
        recovered: usize,
        seeds: usize,
    },
    /// All recover but these.
    Except {
        parts: Vec<Scope>,
        /// Whether they are all sheddable.
        sheddable: bool,
    },
    /// It ends unhealthy in every seed, while in the first its backlog is still shrinking.
    Draining,
    Never,
}

impl Recovery {
    pub fn of(variant: &VariantRun, figures: &Figures) -> Self {
        let (plan, seeds) = (&variant.plan, figures.evidence(Metric::Recovered));
        let parts = || plan.judged_parts().map(|part| part.0);
        let failing = Vec::from_iter(parts().filter(|it| figures.at(it).never_recovers()));
        let is_known = |it: &Scope| !figures.at(it).evidence(Metric::Recovered).is_empty();
        let others = Vec::from_iter(parts().filter(|it| !failing.contains(it) && is_known(it)));
        let others_do = others.iter().all(|it| figures.at(it).always_recovers());
        let recovered = seeds.iter().filter(|seed| seed.1 == 1.0).count();
        // A small group's budget can absorb an outage that still costs it its objective.
        let is_met = |(scope, objective): (Scope, &Objective)| {
            figures
                .at(&scope)
                .get(Metric::OnTime)
                .is_none_or(|share| share >= objective.success - 1e-9)
        };
        match () {
            () if seeds.is_empty() => Self::Unknown,
            () if !failing.is_empty() && !others.is_empty() && others_do => Self::Except {
                sheddable: failing.iter().all(|it| plan.priority(it) == Priority::Sheddable),
                parts: failing,
            },
            () if recovered == 0 && variant.series.is_draining(plan) => Self::Draining,
            () if recovered == 0 => Self::Never,
            () if recovered < seeds.len() => Self::InSomeSeeds { recovered, seeds: seeds.len() },
            () if figures.always_falls_behind() => Self::FallsBehind,
            () if figures.get(Metric::Unhealthy) == Some(0.0)
                && plan.judged_parts().all(is_met) =>
            {
                Self::NoTrouble
            }
            () if figures.get(Metric::Recurrences).is_some() => Self::CatchesUp,
            () => Self::Recovers {
                seconds: figures.get(Metric::RecoveryTime).unwrap_or_default(),
                fault_has_ended: plan
                    .faults()
                    .any(|it| plan.end_of(it) > it.at && Some(plan.end_of(it)) == plan.fault_end()),
                after_fault: last_of_several_faults(plan),
                earlier_s: (figures.get(Metric::SlowestRecovery))
                    .filter(|slowest| Some(slowest - 1.0) > figures.get(Metric::RecoveryTime)),
                after_fix: awaited_fix(variant),
            },
        }
    }

    /// Whether every seed ends healthy, and not just until a growing backlog makes calls late.
    pub fn is_healthy(&self) -> bool {
        matches!(self, Self::NoTrouble | Self::Recovers { .. } | Self::CatchesUp)
    }
}

fn last_of_several_faults(plan: &Plan) -> Option<String> {
    let last = plan.faults().max_by_key(|fault| plan.end_of(fault))?;
    let is_earlier = |it| plan.end_of(it) < plan.end_of(last);
    plan.faults().any(is_earlier).then(|| last.name.clone())
}

/// The last fix that came in the midst of the trouble, in most seeds.
fn awaited_fix(variant: &VariantRun) -> Option<String> {
    let trials = || variant.trials.iter().chain(&variant.checks).map(|trial| &trial.clients.all);
    let is_in_trouble = |at| {
        let spans =
            |it: Health, within| Some(it.first_breach? < at && at <= it.last_breach? + within);
        let seeds = trials().filter_map(|it| spans(it.health?, it.within?)).filter(|spans| *spans);
        seeds.count() * 2 > trials().count()
    };
    let fixes = variant.plan.marks.iter().filter(|mark| mark.fault_ends.is_none());
    fixes.filter(|fix| is_in_trouble(fix.at)).max_by_key(|fix| fix.at).map(|fix| fix.name.clone())
}
