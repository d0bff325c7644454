//! All that is concluded of a run, as findings: what is best, what that costs, and what went wrong.

use super::changes::{Change, Rivals, calls_hang};
use super::comparison::{Comparison, Lead};
use super::finding::{Connected, Exclusion, Finding, Outcome, Withheld};
use super::ranking::{Judge, LeftOut, Ranking};
use super::recovery::Recovery;
use super::{causes, cautions};
use crate::metrics::{Column, Figures, Metric, Run, Scope, VariantId, VariantRun};
use crate::units::Id;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// The winner, or those that are level at the top.
    pub best: Vec<VariantId>,
    /// Never set unless the run is whole, valid and tested.
    pub winner: Option<VariantId>,
}

impl Verdict {
    pub fn of(run: &Run, comparison: &Comparison) -> Self {
        Self::from_ranking(run, comparison, Ranking::of(run, comparison))
    }

    /// For a study that has chosen one variant by rules of its own.
    pub fn for_pick(run: &Run, comparison: &Comparison, pick: VariantId) -> Self {
        let order =
            Vec::from_iter([VariantId::BASELINE, pick].into_iter().take(1 + pick.index().min(1)));
        Self::from_ranking(
            run,
            comparison,
            Ranking { order, best: vec![pick], ..Ranking::default() },
        )
    }

    fn from_ranking(run: &Run, comparison: &Comparison, ranking: Ranking) -> Self {
        if let Some(reason) = withheld(run, comparison) {
            let findings = [vec![Finding::NoVerdict { reason }], cautions::of(run)].concat();
            return Self { findings, ..Self::default() };
        }
        let variants = || run.variants.iter().zip(&comparison.figures);
        let (mut findings, judge) = (Vec::new(), Decision { run, comparison, ranking: &ranking });
        let is_contest = comparison.contenders.len() > 1;
        match () {
            () if !is_contest => {}
            () if ranking.order.is_empty() => findings.extend(judge.without_harm()),
            () if ranking.best.is_empty() => findings.extend(judge.trade()),
            () => findings.extend(judge.best()),
        }
        findings.extend(variants().map(|(variant, it)| Finding::Outcome(outcome(variant, it))));
        findings.extend(judge.exclusions());
        findings.extend(causes::of(&run.variants[0], &comparison.figures[0]));
        findings.extend(cautions::of(run));
        let winner = ranking.winner().filter(|_| is_contest && comparison.is_tested());
        Self { findings, winner, best: if is_contest { ranking.best } else { Vec::new() } }
    }

    pub fn outcome(&self, variant: &str) -> Option<&Outcome> {
        self.findings.iter().find_map(|finding| match finding {
            Finding::Outcome(outcome) if outcome.variant == variant => Some(outcome),
            _ => None,
        })
    }
}

fn withheld(run: &Run, comparison: &Comparison) -> Option<Withheld> {
    match () {
        () if !run.visibility().calls => Some(Withheld::NoCalls),
        () if !run.is_valid() => Some(Withheld::NotValid),
        () if !run.info.complete => Some(Withheld::Partial),
        () => comparison.contenders.is_empty().then_some(Withheld::NothingSent),
    }
}

pub fn outcome(variant: &VariantRun, figures: &Figures) -> Outcome {
    let (judged, parts) =
        (figures.at(&Scope::Judged), || variant.plan.judged_parts().map(|it| it.1));
    let [success, on_time] = [Metric::Success, Metric::OnTime].map(|it| judged.get(it));
    let allowed = 1.0 - parts().map(|objective| objective.success).fold(1.0, f64::min);
    let within = parts().next().and_then(|first| first.within);
    Outcome {
        variant: variant.name.clone(),
        harm_share: judged.get(Metric::Harm),
        success_share: success,
        calls_hang: calls_hang(judged),
        late_share: success
            .zip(on_time)
            .map(|(all, on_time)| all - on_time)
            .filter(|late| *late > allowed + 1e-9),
        within_s: within.filter(|_| parts().all(|it| it.within == within)).map(|it| it.secs()),
        connected: connected(variant, judged),
        recovery: Recovery::of(variant, figures),
    }
}

fn connected(variant: &VariantRun, judged: &Figures) -> Option<Connected> {
    let disconnects = judged.get(Metric::Disconnects)?;
    Some(Connected {
        all: variant.plan.judged_are_connected(),
        disconnects,
        stranded: judged.get(Metric::Stranded)?,
        connected_share: judged.get(Metric::ConnectedShare)?,
        mean_offline_s: judged
            .get(Metric::Offline)
            .filter(|_| disconnects > 0.0)
            .map(|it| it / disconnects),
    })
}

struct Decision<'a> {
    run: &'a Run,
    comparison: &'a Comparison,
    ranking: &'a Ranking,
}

impl Decision<'_> {
    fn rivals(&self, ours: VariantId, theirs: VariantId) -> Rivals<'_> {
        Rivals { run: self.run, comparison: self.comparison, ours, theirs }
    }

    fn name(&self, variant: VariantId) -> String {
        self.run.variants[variant].name.clone()
    }

    fn best(&self) -> Vec<Finding> {
        let (Ranking { order, best, .. }, baseline) = (self.ranking, self.comparison.contenders[0]);
        let is_unsure = |a, b| self.comparison.lead_of(a, b, &Metric::Harm.into()) == Lead::Unsure;
        let mut findings = vec![Finding::Best {
            variants: best.iter().map(|one| self.name(*one)).collect(),
            all_level: best.len() == self.comparison.contenders.len(),
            tested: self.comparison.is_tested(),
            unsure: best.iter().any(|a| best.iter().any(|b| is_unsure(*a, *b))),
            decided_by: self.decider(best[0]),
        }];
        let runner_up = order.iter().copied().find(|one| !best.contains(one));
        for &one in best {
            // The baseline is what the reader runs today; if that is best, the next is the question.
            let rival = Some(baseline).filter(|it| *it != one).or(runner_up);
            let gains = rival.map(|it| self.rivals(one, it).gains()).unwrap_or_default();
            let mut costs = match rival {
                Some(rival) => self.rivals(one, rival).costs(),
                None => self.costs_among_equals(one),
            };
            if let Some(next) = runner_up.filter(|it| Some(*it) != rival) {
                let is_new = |it: &Change| costs.iter().all(|known| known.column != it.column);
                costs.extend(Vec::from_iter(
                    self.rivals(one, next).costs().into_iter().filter(is_new),
                ));
            }
            findings.extend(gains.into_iter().map(Finding::Gain));
            findings.extend(costs.into_iter().map(Finding::Cost));
            findings.extend(self.left_failing(one).filter(|_| one != baseline));
        }
        findings
    }

    /// Where all are level the baseline too may have a price: in each figure, against the furthest.
    fn costs_among_equals(&self, one: VariantId) -> Vec<Change> {
        let others = self.ranking.best.iter().filter(|it| **it != one);
        let mut costs = Vec::from_iter(others.flat_map(|it| self.rivals(one, *it).costs()));
        let gap = |it: &Change| (it.value - it.other_value).abs();
        costs.sort_by(|a, b| gap(b).total_cmp(&gap(a)));
        let is_first = |at: &usize| costs[..*at].iter().all(|it| it.column != costs[*at].column);
        (0..costs.len()).filter(is_first).map(|at| costs[at].clone()).collect()
    }

    /// The success of those that a variant leaves unhealthy while the rest recover.
    fn left_failing(&self, one: VariantId) -> impl Iterator<Item = Finding> {
        let parts = match Recovery::of(&self.run.variants[one], &self.comparison.figures[one]) {
            Recovery::Except { parts, .. } => parts,
            _ => Vec::new(),
        };
        parts.into_iter().filter_map(move |scope| {
            let column = Column { scope, metric: Metric::Success };
            let value = self.comparison.get(one, &column).filter(|success| *success < 1.0)?;
            let baseline_value = self.comparison.get(self.comparison.contenders[0], &column);
            Some(Finding::Figure { variant: self.name(one), column, value, baseline_value })
        })
    }

    /// What puts a winner ahead of the next leader, whose harm is no different.
    fn decider(&self, winner: VariantId) -> Option<Change> {
        let Ranking { leaders, best, sacrifices, .. } = self.ranking;
        let next = *leaders.iter().find(|one| !best.contains(one)).filter(|_| best.len() == 1)?;
        let spared = sacrifices.iter().find(|it| it.leader == next).map(|it| it.loses.clone());
        let spared = spared.filter(|column| self.comparison.leads(winner, next, column));
        let lighter =
            || Judge { run: self.run, comparison: self.comparison }.less_load(winner, next);
        self.rivals(winner, next).change(spared.or_else(lighter)?)
    }

    /// Both sides must be clear, so the gain may be what the other would sacrifice in its turn.
    fn trade(&self) -> Option<Finding> {
        let sacrifices = &self.ranking.sacrifices;
        sacrifices.iter().find_map(|it| {
            let has_parts = self.run.variants[it.leader].plan.parts().len() > 1;
            let own = it.gains.clone().filter(|_| has_parts).into_iter();
            let spared = sacrifices.iter().map(|other| other.loses.clone());
            let mut gains = own.chain([Metric::Harm.into()]).chain(spared);
            let gain = gains.find(|column| self.comparison.leads(it.leader, it.against, column))?;
            let rivals = self.rivals(it.leader, it.against);
            let (loses, gains) = rivals.change(it.loses.clone()).zip(rivals.change(gain))?;
            Some(Finding::Trade { loses, gains })
        })
    }

    /// There is no ranking, but the other figures can still be held against the baseline's.
    fn without_harm(&self) -> Vec<Finding> {
        let (baseline, others) = (self.comparison.contenders[0], &self.comparison.contenders[1..]);
        let is_old = |it: &VariantRun| it.trials.iter().any(|it| it.clients.all.harm.is_none());
        let reason = if self.run.variants.iter().any(is_old) {
            Withheld::NoHarm
        } else {
            Withheld::NothingSent
        };
        let changes = others.iter().flat_map(|one| {
            let rivals = self.rivals(*one, baseline);
            let costs = rivals.costs().into_iter().map(Finding::Cost);
            rivals.gains().into_iter().map(Finding::Gain).chain(costs)
        });
        [Finding::NoVerdict { reason }].into_iter().chain(changes).collect()
    }

    fn exclusions(&self) -> Vec<Finding> {
        let (contenders, all) =
            (&self.comparison.contenders, VariantId::all(self.run.variants.len()));
        let mismatched = all.filter(|one| !contenders.contains(one)).filter_map(|one| {
            let mismatch = self.comparison.mismatch(self.run, one, contenders[0])?;
            let other = self.run.variants[one].same_as.clone().unwrap_or(self.name(contenders[0]));
            Some((one, Exclusion::NotComparable { other, mismatch }))
        });
        let left_out = self.ranking.left_out.iter().filter_map(|(one, why)| {
            let reason = match why {
                LeftOut::Misses(expectation) => {
                    Exclusion::Misses { expectation: expectation.to_string() }
                }
                LeftOut::LessWork { than, column } => {
                    Exclusion::LessWork(self.rivals(*one, *than).change(column.clone())?)
                }
            };
            Some((*one, reason))
        });
        let finding = |(one, reason)| Finding::NotRanked { variant: self.name(one), reason };
        mismatched.chain(left_out).map(finding).collect()
    }
}
