//! What became of one variant's users, in words.

use super::words::{counted, list, whose};
use crate::metrics::{Ending, Figures, Metric, Plan, Rules, Run, Scope, VariantRun, mean};
use crate::model::settings::Priority;
use crate::units::text::{percent, seconds};

/// Calls that the end of the run cut off are mentioned above this share.
const MANY_CUT_OFF: f64 = 0.05;

/// Completes "it …".
pub fn outcome(figures: &Figures, plan: &Plan) -> String {
    format!("{}, and {}", recovery(figures, plan), calls(figures, plan))
}

/// Completes "it …".
fn recovery(figures: &Figures, plan: &Plan) -> String {
    let seeds = figures.evidence(Metric::Recovered);
    let failing = failing_parts(figures, plan);
    let slowest = figures.get(Metric::SlowestRecovery).zip(figures.get(Metric::RecoveryTime));
    let earlier = slowest.filter(|(slowest, last)| *slowest > last + 1.0).map(|(slowest, _)| {
        format!(" after the last fault (but takes {} after an earlier one)", seconds(slowest))
    });
    let earlier = earlier.unwrap_or_default();
    match figures.get(Metric::RecoveryTime) {
        _ if seeds.is_empty() => "ends too soon to be judged".into(),
        _ if let Some(shed) = only_sheds(figures, plan) => format!("ends healthy but for {shed}"),
        _ if let Some(parts) = failing => format!("does not recover for {parts}"),
        _ if figures.never_recovers() && figures.always_falls_behind() => {
            "does not recover, with a backlog that is still growing".into()
        }
        _ if figures.never_recovers() => "does not recover".into(),
        _ if !figures.always_recovers() => {
            let recovering = seeds.iter().filter(|seed| seed.1 == 1.0).count();
            format!("recovers in {recovering} of {}", counted(seeds.len(), "seed"))
        }
        _ if figures.always_falls_behind() => {
            "is healthy so far, but with a backlog that is still growing".into()
        }
        _ if figures.get(Metric::Unhealthy) == Some(0.0) => match short_of_objective(figures, plan)
        {
            Some(shares) => format!(
                "misses its objective ({shares}), but by too few calls to count as unhealthy"
            ),
            None => "stays healthy".into(),
        },
        _ if let Some(times) = figures.get(Metric::Recurrences) => {
            format!("is unhealthy {times:.0} times over, but catches up each time")
        }
        None | Some(0.0) => format!("recovers at once{earlier}"),
        Some(time) => format!("recovers in {}{earlier}", seconds(time)),
    }
}

/// The share on time of each judged group or kind that has less than it is promised.
fn short_of_objective(figures: &Figures, plan: &Plan) -> Option<String> {
    let several = plan.parts().len() > 1;
    let short = plan.judged_parts().filter_map(|(scope, objective)| {
        let on_time = figures.at(&scope).get(Metric::OnTime)?;
        let whose = if several { format!(" for {}", whose(&scope)) } else { String::new() };
        (on_time < objective.success).then(|| format!("{} on time{whose}", percent(on_time)))
    });
    Some(list(short)).filter(|told| !told.is_empty())
}

/// The sheddable kinds that never recover, if all else always does.
pub fn only_sheds(figures: &Figures, plan: &Plan) -> Option<String> {
    let mut others =
        plan.judged_parts().filter(|it| plan.priority(&it.0) != Priority::Sheddable).peekable();
    let is_well = |it: &Figures| it.always_recovers() || it.get(Metric::CallCount) == Some(0.0);
    let rest_is_well = others.peek().is_some() && others.all(|it| is_well(figures.at(&it.0)));
    failing_parts(figures, plan).filter(|_| rest_is_well)
}

/// The judged groups or kinds that never recover, if others may.
pub fn failing_parts(figures: &Figures, plan: &Plan) -> Option<String> {
    let judged = plan.judged_parts().map(|part| part.0);
    let calling = judged.filter(|scope| figures.at(scope).get(Metric::CallCount) != Some(0.0));
    let (failing, others): (Vec<_>, Vec<_>) =
        calling.partition(|it| figures.at(it).never_recovers());
    let name = |scope: &Scope| match plan.priority(scope) {
        Priority::Normal => whose(scope),
        priority => format!("the {} {}", priority.name(), whose(scope)),
    };
    (!failing.is_empty() && !others.is_empty()).then(|| list(failing.iter().map(name)))
}

/// How many of the judged calls succeed, as a clause.
pub fn calls(figures: &Figures, plan: &Plan) -> String {
    let judged = Judged::of(figures, plan);
    let noun = if judged.is_all { "call" } else { "judged call" };
    let Some(success) = judged.share(Metric::Success) else {
        return format!("no {noun} ends before the run does");
    };
    let mut remarks = Vec::new();
    let on_time = judged.share(Metric::OnTime).filter(|share| *share < success - 0.01);
    if let Some(on_time) = on_time.filter(|_| !figures.always_recovers()) {
        remarks.push(format!("{} on time", percent(on_time)));
    }
    let cut_off = judged.sum(Metric::CutOff) / judged.sum(Metric::CallCount);
    if cut_off > MANY_CUT_OFF {
        remarks
            .push(format!("not counting the {} that the end of the run cut off", percent(cut_off)));
    } else if success < 1.0 && judged.sum(Metric::GaveUp) == 0.0 {
        remarks.push("the rest are still open".into());
    }
    let remarks =
        if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) };
    match success {
        _ if let Some(split) = split_by_recovery(figures, noun) => split,
        1.0 => format!("every {noun} succeeds{remarks}"),
        _ => format!("{} of {noun}s succeed{remarks}", percent(success)),
    }
}

/// Where seeds differ in recovery and so in success, their mean describes no run.
fn split_by_recovery(figures: &Figures, noun: &str) -> Option<String> {
    let success = |recovered: f64| {
        let is_such = |seed| figures.evidence(Metric::Recovered).contains(&(seed, recovered));
        let seeds = figures.evidence(Metric::Success).iter().filter(|it| is_such(it.0));
        mean(&seeds.copied().collect::<Vec<_>>())
    };
    let (with, without) = (success(1.0)?, success(0.0)?);
    ((with - without).abs() > 0.01 && noun == "call").then(|| {
        format!("{} of calls succeed in those, but {} in the rest", percent(with), percent(without))
    })
}

/// The judged groups' figures, taken together.
struct Judged<'a> {
    groups: Vec<&'a Figures>,
    is_all: bool,
}

impl<'a> Judged<'a> {
    fn of(figures: &'a Figures, plan: &Plan) -> Self {
        let is_all = plan.objectives.iter().all(|objective| objective.judged);
        let groups = plan.judged_groups().map(|name| figures.at(&Scope::Group(name.clone())));
        Self { groups: if is_all { vec![figures] } else { groups.collect() }, is_all }
    }

    fn sum(&self, metric: Metric) -> f64 {
        self.groups.iter().filter_map(|group| group.get(metric)).sum()
    }

    fn share(&self, metric: Metric) -> Option<f64> {
        let weighed = self.groups.iter().filter_map(|group| {
            let calls = group.get(Metric::CallCount)? - group.get(Metric::CutOff)?;
            Some((calls * group.get(metric)?, calls))
        });
        weighed.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(part, calls)| part / calls)
    }
}

/// Why a variant with one seed did not recover.
pub fn why_not_recovered(variant: &VariantRun) -> Option<String> {
    let [trial] = &variant.trials[..] else { return None };
    let groups = trial.clients.groups.iter().zip(&variant.plan.objectives);
    let judged = groups.filter(|it| it.1.judged).filter_map(|it| Some((it.0.health?, it.0)));
    let (health, stats) = judged.max_by_key(|it| it.0.ending)?;
    let last = health.last_breach.map(|time| seconds(time.secs()));
    Some(match (health.ending, last) {
        (Ending::Serving | Ending::Drained, _) => return None,
        (Ending::Stuck, _) => {
            let overdue = counted((stats.unfinished - stats.cut_off) as usize, "overdue call");
            format!("It ends with {overdue} still open.")
        }
        (Ending::Stranded, _) => {
            let stranded = counted(stats.connections?.stranded as usize, "client");
            format!("It ends with {stranded} stranded.")
        }
        (Ending::Breaching, last) => {
            format!("Too many calls are still failing or late at {}, near the end.", last?)
        }
        (Ending::Recurring, _) => format!(
            "Its trouble comes {} times over, and the run ends before it would be due again.",
            health.recurrences?
        ),
        (Ending::Unproven, Some(last)) => {
            format!(
                "Calls fail or are late until {last}, and too few go well after that to show a recovery."
            )
        }
        (Ending::Unproven, None) => "Its last calls go badly.".into(),
    })
}

/// What "on time" and "healthy" meant in a run, as sentences.
pub fn objectives(run: &Run) -> Option<String> {
    let plans = run.variants.iter().map(|variant| &variant.plan);
    objectives_of(plans.filter(|_| run.visibility().calls))
}

pub fn objectives_of<'a>(plans: impl Iterator<Item = &'a Plan>) -> Option<String> {
    let (mut promises, mut unjudged) = (Vec::<(String, Vec<String>)>::new(), Vec::new());
    for plan in plans.filter(|plan| plan.rules == Rules::Current) {
        for (place, (scope, objective)) in plan.parts().into_iter().enumerate() {
            // It is a group that is not judged, whatever its kinds of request.
            let group = plan.segments.get(place).filter(|_| !objective.judged);
            let scope = group.map_or(scope, |it| Scope::Group(plan.groups[it.group].clone()));
            let (name, within) = (whose(&scope), objective.within?);
            let share = format!("{}%", (objective.success * 1e8).round() / 1e6);
            let promise =
                format!("{share} of calls on time, which is within {}", seconds(within.secs()));
            let names = match promises.iter().position(|known| known.0 == promise) {
                _ if !objective.judged => &mut unjudged,
                Some(known) => &mut promises[known].1,
                None => &mut promises.push_mut((promise, Vec::new())).1,
            };
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }
    let told = match &promises[..] {
        [] => return None,
        [(only, _)] => only.clone(),
        all => all
            .iter()
            .map(|(it, names)| format!("{it} for {}", list(names)))
            .collect::<Vec<_>>()
            .join("; "),
    };
    let unjudged = if unjudged.is_empty() {
        String::new()
    } else {
        format!(" Not judged: {}.", list(unjudged))
    };
    Some(format!("Healthy means {told}.{unjudged}"))
}
