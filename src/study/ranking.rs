//! Which variant is best for its users. Nothing here depends on the order of the variants.
//!
//! Of those that meet the expectations and do the work, the leaders have the least harm. A leader
//! that sacrifices someone is set aside, and of the rest the one that loads the servers least wins.

use super::comparison::{Comparison, Lead};
use crate::metrics::expect::Expectation;
use crate::metrics::{Column, Harm, Metric, Run, Scope, VariantId};
use crate::model::settings::Priority;

/// A closed loop that gets this share of another's calls done does about as much work.
const SAME_WORK: f64 = 0.9;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranking {
    /// The contenders that are not left out, by rising harm. Empty if their harm is not known.
    pub order: Vec<VariantId>,
    pub left_out: Vec<(VariantId, LeftOut)>,
    /// Those whose harm does not differ from the least, in the same order.
    pub leaders: Vec<VariantId>,
    /// The worst sacrifice of each leader that makes one.
    pub sacrifices: Vec<Sacrifice>,
    /// The winner, or several with no clear difference between them. Empty in a trade.
    pub best: Vec<VariantId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LeftOut {
    Misses(Expectation),
    /// A closed loop can keep its harm low by making few calls.
    LessWork {
        than: VariantId,
        column: Column,
    },
}

/// Some calls that clearly fare worse under a leader, by over half of what any others gain.
#[derive(Clone, Debug, PartialEq)]
pub struct Sacrifice {
    pub leader: VariantId,
    pub against: VariantId,
    pub loses: Column,
    /// Where it gains most, if it clearly does.
    pub gains: Option<Column>,
    /// Weighed by priority.
    points: f64,
}

impl Ranking {
    pub fn of(run: &Run, comparison: &Comparison) -> Self {
        Self::among(run, comparison, &comparison.contenders)
    }

    /// Of some of the contenders.
    pub fn among(run: &Run, comparison: &Comparison, variants: &[VariantId]) -> Self {
        if variants.iter().any(|one| comparison.harm(*one).is_none()) {
            return Self::default();
        }
        let judge = Judge { run, comparison };
        let (mut order, mut left_out) = (variants.to_vec(), Vec::new());
        for test in [Judge::missed_expectation, Judge::less_work] {
            let out = order.iter().filter_map(|one| Some((*one, test(&judge, *one, &order)?)));
            let out = Vec::from_iter(out);
            if out.len() < order.len() {
                order.retain(|one| out.iter().all(|it| it.0 != *one));
                left_out.extend(out);
            }
        }
        let harm = |one: &VariantId| comparison.harm(*one).unwrap_or_default();
        order.sort_by(|a, b| harm(a).total_cmp(&harm(b)));
        let is_leader = |one: &VariantId| !comparison.leads(order[0], *one, &Metric::Harm.into());
        let leaders = Vec::from_iter(order.iter().copied().filter(is_leader));
        let pairs = leaders.iter().flat_map(|one| order.iter().map(move |other| (*one, *other)));
        let all = Vec::from_iter(pairs.flat_map(|(one, other)| judge.sacrifices(one, other)));
        let best = judge.best(&leaders, &all);
        let worst = |own: &[Sacrifice]| {
            own.iter()
                .reduce(|worst, it| if it.points > worst.points { it } else { worst })
                .cloned()
        };
        let sacrifices = all.chunk_by(|a, b| a.leader == b.leader).filter_map(worst).collect();
        Self { order, left_out, leaders, sacrifices, best }
    }

    pub fn winner(&self) -> Option<VariantId> {
        self.best.first().copied().filter(|_| self.best.len() == 1)
    }

    /// Whether more seeds might yet tell its leaders apart.
    pub fn is_unsure(&self, comparison: &Comparison) -> bool {
        let harm = Metric::Harm.into();
        let may_lose = |one: &VariantId| match comparison.lead_of(self.order[0], *one, &harm) {
            Lead::Clear => !comparison.is_tested(),
            Lead::Unsure => true,
            Lead::None => false,
        };
        self.order.iter().any(may_lose)
    }
}

pub(super) struct Judge<'a> {
    pub run: &'a Run,
    pub comparison: &'a Comparison,
}

impl Judge<'_> {
    /// Of the leaders, given all their sacrifices.
    fn best(&self, leaders: &[VariantId], sacrifices: &[Sacrifice]) -> Vec<VariantId> {
        let made_by = |one: VariantId| sacrifices.iter().filter(move |it| it.leader == one);
        let is_fair = |one: &VariantId| made_by(*one).next().is_none();
        let is_behind = |one: VariantId, others: &[VariantId]| {
            others.iter().any(|other| {
                made_by(one).any(|it| self.comparison.leads(*other, one, &it.loses))
                    || self.less_load(*other, one).is_some()
            })
        };
        let fair = Vec::from_iter(leaders.iter().copied().filter(is_fair));
        let lightest = Vec::from_iter(fair.iter().copied().filter(|one| !is_behind(*one, &fair)));
        let ahead = if lightest.is_empty() { fair } else { lightest };
        // To be just short of a sacrifice is no clear lead over one that is just past it.
        let is_level =
            |one: &VariantId| !is_fair(one) && !ahead.is_empty() && !is_behind(*one, &ahead);
        leaders.iter().copied().filter(|one| ahead.contains(one) || is_level(one)).collect()
    }

    /// An expectation of one variant alone describes that variant, and is no goal.
    fn missed_expectation(&self, one: VariantId, among: &[VariantId]) -> Option<LeftOut> {
        let (variants, visibility) = (&self.run.variants, self.run.visibility());
        let (plan, trials) = (&variants[one].plan, self.run.shown(&variants[one]));
        let is_goal =
            |it: &&Expectation| among.iter().all(|one| variants[*one].expect.contains(it));
        let is_missed = |it: &&Expectation| {
            trials.clone().any(|trial| it.miss(visibility, plan, trial).is_some())
        };
        variants[one].expect.iter().filter(is_goal).find(is_missed).cloned().map(LeftOut::Misses)
    }

    fn less_work(&self, one: VariantId, among: &[VariantId]) -> Option<LeftOut> {
        let plan = &self.run.variants[one].plan;
        let loops = plan.judged_parts().filter(|it| it.1.closed_loop).map(|it| it.0);
        // Less work for one loop and more for another is for the harm to settle.
        let columns = Vec::from_iter(loops.map(|scope| Column { scope, metric: Metric::Goodput }));
        let work = |it: &(VariantId, Column)| self.comparison.get(it.0, &it.1).unwrap_or_default();
        // A loop that is held back for the sake of other callers is a cost, and no cheat.
        let gains = |scope: &Scope, other: VariantId| {
            let of = |metric| Column { scope: scope.clone(), metric };
            plan.priority(scope) != Priority::Sheddable
                && self.comparison.leads(one, other, &of(Metric::Harm))
                && !self.comparison.leads(other, one, &of(Metric::Goodput))
        };
        let does_more = |other: VariantId| {
            self.only_leads(other, one, &columns)?;
            if self.parts(one).any(|scope| gains(&scope, other)) {
                return None;
            }
            let is_far = |it: &&Column| {
                let [theirs, ours] = [other, one].map(|variant| work(&(variant, (*it).clone())));
                self.comparison.leads(other, one, it) && ours < SAME_WORK * theirs
            };
            Some((other, columns.iter().find(is_far)?.clone()))
        };
        let busier = among.iter().copied().filter_map(does_more);
        let (than, column) = busier.max_by(|a, b| work(a).total_cmp(&work(b)))?;
        Some(LeftOut::LessWork { than, column })
    }

    /// Where `ours` clearly sends less, if it nowhere clearly sends more, nor loses more calls.
    pub fn less_load(&self, ours: VariantId, theirs: VariantId) -> Option<Column> {
        let scope = self.run.variants[ours].plan.judged_scope();
        let success = Column { scope, metric: Metric::Success };
        let lost = |one| 1.0 - self.comparison.get(one, &success).unwrap_or_default();
        if Harm::gap_matters(lost(theirs), lost(ours))
            && self.comparison.leads(theirs, ours, &success)
        {
            return None;
        }
        let services = self.run.variants[ours].plan.graph.services.iter();
        let received = services.map(|service| Column {
            scope: Scope::Service(service.name.clone()),
            metric: Metric::ServiceReceived,
        });
        let mut received = Vec::from_iter(received);
        let load = |column: &Column| self.comparison.get(theirs, column).unwrap_or(0.0);
        received.sort_by(|a, b| load(b).total_cmp(&load(a)));
        let sent = [Metric::Amplification, Metric::BackendAmplification].map(Column::from);
        self.only_leads(ours, theirs, &Vec::from_iter(sent.into_iter().chain(received)))
    }

    /// The first column in which `ours` leads, if `theirs` leads in none.
    fn only_leads(&self, ours: VariantId, theirs: VariantId, columns: &[Column]) -> Option<Column> {
        let first = |a, b| columns.iter().find(|column| self.comparison.leads(a, b, column));
        first(ours, theirs).filter(|_| first(theirs, ours).is_none()).cloned()
    }

    /// The judged parts of a variant that have calls enough to tell.
    pub fn parts(&self, variant: VariantId) -> impl Iterator<Item = Scope> {
        let has_calls = move |scope: &Scope| self.comparison.has_enough(variant, scope);
        self.run.variants[variant].plan.judged_parts().map(|part| part.0).filter(has_calls)
    }

    fn sacrifices(&self, leader: VariantId, against: VariantId) -> Vec<Sacrifice> {
        let (plan, comparison) = (&self.run.variants[leader].plan, self.comparison);
        let gain = |column: &Column| {
            let both = comparison.get(leader, column).zip(comparison.get(against, column));
            let weight = Harm::weight(plan.priority(&column.scope));
            both.map_or(0.0, |(ours, theirs)| (theirs - ours) * weight)
        };
        let parts = self.parts(leader).map(|scope| Column { scope, metric: Metric::Harm });
        let parts = Vec::from_iter(parts);
        let sacrifice = |loses: &Column| {
            let others = parts.iter().filter(|other| *other != loses);
            let most = others.max_by(|a, b| gain(a).total_cmp(&gain(b)));
            let (points, gains) = (-gain(loses), most.map_or(0.0, gain));
            (points > gains / 2.0 && comparison.leads(against, leader, loses)).then(|| Sacrifice {
                leader,
                against,
                loses: loses.clone(),
                gains: most.filter(|it| comparison.leads(leader, against, it)).cloned(),
                points,
            })
        };
        let protected = parts.iter().filter(|it| plan.priority(&it.scope) != Priority::Sheddable);
        // It would only show where in a quota's window, or between two jobs, the run happens to end.
        let has_long_cycle = [leader, against]
            .into_iter()
            .any(|one| self.run.variants[one].plan.cycles.are_long_for(plan.duration.scaled(0.1)));
        let last_tenth = (!has_long_cycle).then(|| Metric::LastTenthHarm.into());
        protected.chain(&last_tenth).filter_map(sacrifice).collect()
    }
}
