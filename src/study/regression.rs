//! Whether a later run is clearly worse than an earlier one: the gate of `compare --fail-if-worse`.
//!
//! Every figure gets a one-sided t test of whether it lost more than its tolerance. The tests
//! share one chance of a false alarm equally (Bonferroni), so adding groups adds none.

use std::str::FromStr;

use super::changes::{Change, Rivals, inner_retries};
use super::{Comparison, Mismatch};
use crate::metrics::expect::parse_value;
use crate::metrics::{
    Better, Column, Difference, Metric, Objective, Plan, Run, Scope, Unit, VariantId, mean,
};
use crate::units::{Id, Share};

/// Of the promised 5%, half is for the tests. The other half is for seeds that happen to agree.
const FALSE_ALARMS: f64 = 0.025;

const GATED: [Metric; 11] = [
    Metric::Harm,
    Metric::Goodput,
    Metric::Success,
    Metric::Recovered,
    Metric::DuplicateEffects,
    Metric::RecoveryTime,
    Metric::OnTime,
    Metric::CallP99,
    Metric::CallP50,
    Metric::Amplification,
    Metric::OptionalLost,
];
const JUDGED_BY_OBJECTIVE: [Metric; 4] =
    [Metric::Harm, Metric::Recovered, Metric::RecoveryTime, Metric::OnTime];

/// How much worse a figure may get.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// For every figure: a share of its earlier value, or for a share of calls, of the failures.
    All(f64),
    /// For one figure, in its own unit.
    Amount(Metric, f64),
    /// For one figure that is not itself a share: a share of its earlier value.
    Share(Metric, f64),
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let share = |text: &str| match text.trim().parse() {
            Ok(Share(share)) if text.contains('%') => Ok(share),
            _ => Err("write a percentage such as 20%, or COLUMN=AMOUNT such as call_p99_ms=50ms"),
        };
        let Some((name, amount)) = text.split_once('=') else { return Ok(Self::All(share(text)?)) };
        let metric = GATED.into_iter().find(|it| it.name() == name.trim());
        let names = || GATED.map(Metric::name).join(", ");
        let metric =
            metric.ok_or_else(|| format!("the columns that are judged are {}", names()))?;
        Ok(match metric.unit() {
            Unit::Flag => Self::Amount(metric, share(amount)?),
            unit if unit != Unit::Share && amount.contains('%') => {
                Self::Share(metric, share(amount)?)
            }
            _ => Self::Amount(
                metric,
                parse_value(metric, amount.trim()).map_err(|it| it.to_string())?,
            ),
        })
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum GateError {
    #[error(
        "no later run has a variant of the same name as one in the first, so there is nothing to judge"
    )]
    NothingAlike,
    #[error(
        "`{variant}` has {seeds} of the {needed} seeds that it takes to tell a regression from chance. Run it again with --seeds 5 or more"
    )]
    TooFewSeeds { variant: String, seeds: usize, needed: usize },
    #[error("`{0}` did not run to its end, so it cannot be judged")]
    Partial(String),
    #[error(
        "the runs were saved under different rules of success and recovery. Run the older one again"
    )]
    OtherRules,
    #[error(
        "`{0}` met other faults than before, so the runs cannot be compared. Run both with the same events; one that is a fix needs `fault = false`"
    )]
    OtherFaults(String),
}

#[derive(Debug, Default)]
pub struct Gate {
    pub regressions: Vec<Change>,
    /// The figures that were tested.
    pub tests: usize,
    /// Figures that rose, but over so many more successes that those alone could explain it.
    pub excused: Vec<Change>,
    /// Those with no namesake, and the later ones that had other work or another objective.
    pub unpaired: Vec<VariantId>,
    pub other_work: Vec<VariantId>,
    pub other_objective: Vec<VariantId>,
}

/// Two variants of one name, from runs that were saved apart.
#[derive(Clone, Copy, Debug)]
pub struct Namesakes {
    pub earlier: VariantId,
    pub later: VariantId,
}

struct Test {
    namesakes: Namesakes,
    column: Column,
    before: Vec<(u64, f64)>,
    after: Vec<(u64, f64)>,
}

impl Gate {
    pub fn judge(
        run: &Run,
        comparison: &Comparison,
        pairs: &[Namesakes],
        tolerances: &[Tolerance],
    ) -> Result<Self, GateError> {
        let seeds = |variant: VariantId, column: &Column| {
            comparison.figures[variant].at(&column.scope).by_seed(column.metric).to_vec()
        };
        // A variant that collapses in half of its seeds does so in all n of one run and none of the
        // other once in 4^n times. No test can tell that from a regression.
        let needed = (pairs.len() as f64 / FALSE_ALARMS).log(4.0).ceil() as usize;
        let is_paired =
            |one: &VariantId| pairs.iter().any(|pair| [pair.earlier, pair.later].contains(one));
        let unpaired = VariantId::all(run.variants.len()).filter(|one| !is_paired(one)).collect();
        let (mut gate, mut tests) = (Self { unpaired, ..Self::default() }, Vec::new());
        for &namesakes in pairs {
            let Namesakes { earlier: a, later: b } = namesakes;
            match comparison.mismatch(run, a, b) {
                Some(Mismatch::Rules) => return Err(GateError::OtherRules),
                Some(Mismatch::Faults) => {
                    return Err(GateError::OtherFaults(run.variants[b].name.clone()));
                }
                Some(Mismatch::Work) => gate.other_work.push(b),
                Some(Mismatch::Repeat | Mismatch::Objective) | None => {}
            }
            let scopes = shared_scopes(&run.variants[a].plan, &run.variants[b].plan);
            gate.other_objective.extend(scopes.iter().any(|scope| !scope.is_alike).then_some(b));
            for (one, variant) in [a, b].map(|one| (one, &run.variants[one])) {
                let (name, seeds) =
                    (variant.name.clone(), seeds(one, &Metric::CallCount.into()).len());
                if variant.trials.iter().any(|trial| !trial.complete) {
                    return Err(GateError::Partial(name));
                }
                if seeds < needed {
                    return Err(GateError::TooFewSeeds { variant: name, seeds, needed });
                }
            }
            let columns = columns(&scopes).into_iter().chain(inner_retries(&run.variants[a].plan));
            tests.extend(columns.filter_map(|column| {
                let (before, after) = (seeds(a, &column), seeds(b, &column));
                let is_enough = before.len().min(after.len()) >= needed;
                is_enough.then_some(Test { namesakes, column, before, after })
            }));
        }
        gate.tests = Some(tests.len()).filter(|count| *count > 0).ok_or(GateError::NothingAlike)?;
        let confidence = 1.0 - FALSE_ALARMS / gate.tests as f64;
        for test in tests {
            let (Namesakes { earlier: a, later: b }, column) =
                (test.namesakes, test.column.clone());
            let Some([other_value, value]) = test.run(tolerances, confidence) else { continue };
            let success = Column { scope: column.scope.clone(), metric: Metric::Success };
            let [before, after] = [a, b].map(|one| mean(&seeds(one, &success)));
            let added = before.zip(after).map_or(0.0, |(before, after)| 1.0 - before / after);
            let is_excused = match column.metric {
                Metric::OptionalLost => {
                    !Rivals { run, comparison, ours: b, theirs: a }.has_fewer_whole_replies()
                }
                metric => metric.tail().is_some_and(|tail| added > tail / 2.0),
            };
            let [against, variant] = [a, b].map(|one| run.variants[one].name.clone());
            let list = if is_excused { &mut gate.excused } else { &mut gate.regressions };
            list.push(Change { variant, against, column, value, other_value, caveat: None });
        }
        // More attempts by the clients reach every service, and are said once.
        let by_clients =
            gate.regressions.iter().filter(|it| it.column.metric == Metric::Amplification);
        let by_clients = Vec::from_iter(by_clients.map(|it| it.variant.clone()));
        gate.regressions.retain(|it| {
            it.column.metric != Metric::ServiceAmplification || !by_clients.contains(&it.variant)
        });
        Ok(gate)
    }
}

/// Some calls that both variants make.
struct SharedScope {
    scope: Scope,
    closed_loop: bool,
    /// Whether both hold them to the same objective.
    is_alike: bool,
}

impl SharedScope {
    fn new(scope: Scope, ours: &Objective, theirs: &Objective) -> Self {
        Self { scope, closed_loop: ours.closed_loop, is_alike: ours.asks_the_same_as(theirs) }
    }
}

/// The judged groups that both plans have, or else all calls, and then the judged kinds.
fn shared_scopes(before: &Plan, after: &Plan) -> Vec<SharedScope> {
    let group = |name: &String| {
        let (ours, theirs) = (before.objective(name)?, after.objective(name)?);
        Some(SharedScope::new(Scope::Group(name.clone()), ours, theirs))
    };
    let mut scopes: Vec<_> = before.judged_groups().filter_map(group).collect();
    if before.groups.len() == 1 && after.groups.len() == 1 || scopes.is_empty() {
        let firsts = before.objectives.first().zip(after.objectives.first());
        scopes = Vec::from_iter(firsts.map(|it| SharedScope::new(Scope::Run, it.0, it.1)));
    }
    let later = after.parts();
    let kind = |(scope, ours)| {
        let theirs = later.iter().find(|part| part.0 == scope)?.1;
        Some(SharedScope::new(scope, ours, theirs))
    };
    let kinds = before.judged_parts().filter(|_| !before.segments.is_empty());
    let kinds: Vec<_> = kinds.filter_map(kind).collect();
    // A group's health is that of its kinds, so it means the same only if all of theirs does.
    let kinds_are_alike = kinds.iter().all(|kind| kind.is_alike);
    scopes.iter_mut().for_each(|group| group.is_alike &= kinds_are_alike);
    scopes.extend(kinds);
    scopes
}

/// What is judged of two variants.
fn columns(scopes: &[SharedScope]) -> Vec<Column> {
    let mut columns = Vec::new();
    for &SharedScope { ref scope, closed_loop, is_alike } in scopes {
        let applies = |metric: &Metric| match metric {
            // In an open loop it only repeats the share of successes.
            Metric::Goodput => closed_loop,
            _ if JUDGED_BY_OBJECTIVE.contains(metric) => is_alike,
            _ => metric.is_of_groups(),
        };
        let metrics = GATED.into_iter().filter(applies);
        columns.extend(metrics.map(|metric| Column { scope: scope.clone(), metric }));
    }
    columns.extend(GATED.into_iter().filter(|metric| !metric.is_of_groups()).map(Column::from));
    columns
}

impl Test {
    /// The means before and after, if it got clearly worse.
    fn run(mut self, tolerances: &[Tolerance], confidence: f64) -> Option<[f64; 2]> {
        let metric = self.column.metric;
        let (before, after) = (mean(&self.before)?, mean(&self.after)?);
        let (loss, usual) = metric.gain(before, after)?;
        let is_share_of_calls =
            metric.unit() == Unit::Share && matches!(metric.better(), Better::Higher(..));
        let size = if is_share_of_calls { 1.0 - before } else { before };
        // A service's `amplification` takes the tolerance of the clients'.
        let is_it = |of: Metric| of.name() == metric.name();
        let own = tolerances.iter().rev().find_map(|tolerance| match *tolerance {
            Tolerance::Amount(of, amount) => is_it(of).then_some(amount),
            Tolerance::Share(of, share) => is_it(of).then_some(share * size),
            Tolerance::All(_) => None,
        });
        let general = tolerances.iter().rev().find_map(|tolerance| match *tolerance {
            // A share of nothing is nothing, and a wider tolerance must not be the stricter.
            Tolerance::All(share) if share > 0.0 => Some((share * size).max(least_gap(metric))),
            Tolerance::All(_) => Some(0.0),
            Tolerance::Amount(..) | Tolerance::Share(..) => None,
        });
        // Pairs of only the few seeds that they share would waste the rest.
        if !self.before.iter().map(|it| it.0).eq(self.after.iter().map(|it| it.0)) {
            self.before.iter_mut().for_each(|seed| seed.0 = !seed.0);
        }
        let margin = Difference::at(confidence, &self.before, &self.after)?.margin?;
        let is_worse = loss - margin > own.or(general).unwrap_or(usual) + 1e-9;
        is_worse.then_some([before, after])
    }
}

fn least_gap(metric: Metric) -> f64 {
    match metric.better() {
        Better::Higher(least, _) | Better::Lower(least, _) => least,
        Better::Neither => 0.0,
    }
}
