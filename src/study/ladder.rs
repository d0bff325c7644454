//! Which variant is better for its users.
//!
//! Two variants are compared step by step, weightiest first, for each judged group and kind of
//! request. The first step with a clear lead decides. If it has clear leads both ways, that is a
//! trade and neither wins, unless the kinds' priorities settle it.

use super::contenders;
use crate::metrics::{
    Better, Column, Difference, Figures, Metric, Objective, Plan, Run, Scope, mean,
};
use crate::model::settings::Priority;

/// A call that is lost weighs as much as this many that are late.
const LATE_CALLS_PER_LOST: f64 = 4.0;
/// A point of a critical kind's calls outweighs up to this many of a normal kind's.
const NORMAL_PER_CRITICAL: f64 = 10.0;
/// Lost calls are a cost from this share up, even where they are too few to decide a rank.
const LOST_CALLS_TOLD: f64 = 0.001;
/// How soon a group's trouble ends, and how much of it there is.
const SPEED: [Metric; 3] = [Metric::RecoveryTime, Metric::SlowestRecovery, Metric::OnTime];
/// What decides between variants that serve their users equally well.
const TIE_BREAKS: [Metric; 6] = [
    // Percentiles are of successes, so they cannot show calls that are left to starve.
    Metric::OldestOpen,
    Metric::CallP99,
    Metric::Amplification,
    Metric::BackendAmplification,
    Metric::CallP50,
    Metric::PeakAttempts,
];

/// How one variant stands against another.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Wins(Column),
    Loses(Column),
    /// Each is clearly better at something that the other cannot make up for.
    Trade {
        ours: Vec<Column>,
        theirs: Vec<Column>,
    },
    Level,
}

/// A gap that is large enough to matter, in the table or over all seeds.
#[derive(Clone, Debug)]
struct Lead {
    column: Column,
    ours: bool,
    /// Whether the table shows it, and its 95% interval lies wholly beyond what matters.
    clear: bool,
}

/// A run's variants, ready to be judged. They are named by their place in the run.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub figures: Vec<Figures>,
    /// The most variants that met the same work and faults. Empty unless the run is whole and valid.
    pub contenders: Vec<usize>,
    /// The settings of measurement in which they differ, each with the metrics that it voids.
    pub measured_apart: Vec<(&'static str, &'static [Metric])>,
    /// Whose calls count: the judged kinds or groups, or the whole run if that is the same thing or
    /// the contenders' groups differ.
    pub judged: Vec<Scope>,
    closed_loops: Vec<Scope>,
    /// Those of the judged that are not of normal priority.
    critical: Vec<Scope>,
    sheddable: Vec<Scope>,
}

impl Comparison {
    pub fn of(run: &Run) -> Self {
        let visible = run.visibility();
        let figures: Vec<_> = run.variants.iter().map(|one| Figures::of(visible, one)).collect();
        let sound = visible.calls && run.info.complete && run.is_valid();
        let contenders = if sound { contenders::largest_set(run, &figures) } else { Vec::new() };
        let plans: Vec<_> = match contenders[..] {
            [] => run.variants.iter().map(|variant| &variant.plan).collect(),
            _ => contenders.iter().map(|one| &run.variants[*one].plan).collect(),
        };
        let first = plans[0];
        let parts = shared_parts(&plans);
        let scopes = |closed_only: bool| -> Vec<Scope> {
            let chosen = parts.iter().filter(|(_, all)| {
                all.iter().any(|it| it.judged) && (all[0].closed_loop || !closed_only)
            });
            chosen.map(|part| part.0.clone()).collect()
        };
        let (judged, closed_loops) = match scopes(false) {
            judged if parts.len() > 1 && !judged.is_empty() => (judged, scopes(true)),
            _ => {
                let closed = first.objectives.iter().any(|it| it.closed_loop);
                (vec![Scope::Run], Vec::from_iter(closed.then_some(Scope::Run)))
            }
        };
        let of_priority = |priority| -> Vec<Scope> {
            let some = judged.iter().filter(|scope| first.priority(scope) == priority);
            Some(Vec::from_iter(some.cloned()))
                .filter(|it| it.len() < judged.len())
                .unwrap_or_default()
        };
        let (critical, sheddable) =
            (of_priority(Priority::Critical), of_priority(Priority::Sheddable));
        let mut measured_apart: Vec<(_, &[_])> = Vec::new();
        if plans.iter().any(|plan| plan.bin != first.bin) {
            use Metric::{PeakAttempts, PeakLoad, PeakRetries, Waves};
            measured_apart.push(("bin", &[PeakAttempts, PeakRetries, PeakLoad, Waves]));
        }
        let promise = |it: &Objective| (it.within, it.success, it.waiting);
        let by_group = first.groups.iter().zip(&first.objectives).any(|(name, ours)| {
            plans
                .iter()
                .filter_map(|plan| plan.objective(name))
                .any(|it| promise(it) != promise(ours))
        });
        let promised_otherwise = by_group
            || parts.iter().any(|(_, all)| all.iter().any(|it| promise(it) != promise(&all[0])));
        if promised_otherwise {
            use Metric::{OnTime, Recovered, RecoveryTime, SlowestRecovery};
            measured_apart.push(("recovery", &[Recovered, RecoveryTime, SlowestRecovery, OnTime]));
        }
        Self { figures, contenders, measured_apart, judged, closed_loops, critical, sheddable }
    }

    /// Whether some of the judged kinds matter more than others.
    pub fn has_priorities(&self) -> bool {
        !(self.critical.is_empty() && self.sheddable.is_empty())
    }

    /// Whether every contender has seeds enough to tell a difference from chance.
    pub fn is_tested(&self) -> bool {
        !self.contenders.iter().any(|one| self.has_one_seed(*one))
    }

    fn has_one_seed(&self, variant: usize) -> bool {
        self.figures[variant].evidence(Metric::CallCount).len() < 2
    }

    /// A metric for each judged group or kind, or for the run if they do not have it.
    pub fn columns(&self, metric: Metric) -> Vec<Column> {
        let scopes = if metric.is_of_groups() { &self.judged[..] } else { &[Scope::Run] };
        scopes.iter().map(|scope| Column { scope: scope.clone(), metric }).collect()
    }

    pub fn get(&self, variant: usize, column: &Column) -> Option<f64> {
        self.figures[variant].at(&column.scope).get(column.metric)
    }

    /// Whether `a` is surely better than `b` by enough to matter: what it takes to claim a gain.
    pub fn is_clearly_better(&self, a: usize, b: usize, column: &Column) -> bool {
        self.lead(a, b, column.clone()).is_some_and(|lead| lead.ours && lead.clear)
    }

    /// Whether the gap in the table matters, and is surely above zero: enough to warn of a cost.
    pub fn is_better(&self, a: usize, b: usize, column: &Column) -> bool {
        let most = if column.metric == Metric::Success { LOST_CALLS_TOLD } else { f64::MAX };
        self.gain(a, b, column, Figures::get).is_some_and(|(gain, least)| gain > least.min(most))
            && self.surely_gains(a, b, column, 0.0)
    }

    pub fn standing(&self, a: usize, b: usize) -> Standing {
        let leads = self.deciding_leads(a, b);
        let clear = |ours: bool| -> Vec<Column> {
            let side = leads.iter().filter(|lead| lead.clear && lead.ours == ours);
            let mut columns: Vec<_> = side.map(|lead| lead.column.clone()).collect();
            columns.sort_by_key(|column| self.priority(&column.scope));
            columns
        };
        let (mut ours, mut theirs) = (clear(true), clear(false));
        // However few they are, no gain of a lower priority pays for lost calls of a higher one.
        let lost_by = |side: usize, other: usize, gains: &[Column]| -> Vec<Column> {
            let best = gains.first().map(|gain| self.priority(&gain.scope));
            let higher = |it: &Column| best.is_some_and(|best| self.priority(&it.scope) < best);
            let columns = self.columns(Metric::Success).into_iter().filter(higher);
            columns.filter(|column| self.is_better(other, side, column)).collect()
        };
        if theirs.is_empty() {
            theirs = lost_by(a, b, &ours);
        } else if ours.is_empty() {
            ours = lost_by(b, a, &theirs);
        }
        // A lead that is not clear wins nothing, but more seeds might yet bear it out.
        let opposed = |winner: bool| leads.iter().any(|lead| lead.ours != winner);
        match (ours.is_empty(), theirs.is_empty()) {
            (false, false) => Standing::Trade { ours, theirs },
            (false, true) if !opposed(true) => Standing::Wins(ours.remove(0)),
            (true, false) if !opposed(false) => Standing::Loses(theirs.remove(0)),
            _ => Standing::Level,
        }
    }

    /// The leads of the first step that has a clear one, after the unclear ones of those before it.
    fn deciding_leads(&self, a: usize, b: usize) -> Vec<Lead> {
        let sheddable = &self.sheddable;
        let main =
            &Vec::from_iter(self.judged.iter().filter(|it| !sheddable.contains(it)).cloned());
        let step = |metric: Metric, scopes: &[Scope]| -> Vec<Lead> {
            let scopes = if metric.is_of_groups() { scopes } else { &[Scope::Run] };
            let columns = scopes.iter().map(|scope| Column { scope: scope.clone(), metric });
            columns.filter_map(|column| self.lead(a, b, column)).collect()
        };
        let speed =
            |scopes: &[Scope]| Vec::from_iter(scopes.iter().flat_map(|it| self.speed(a, b, it)));
        let mut leads = self.outcomes(a, b, main);
        self.drop_outweighed(a, b, &mut leads);
        let shed = self.outcomes(a, b, sheddable);
        if !is_clear(&leads) && is_clear(&shed) {
            // Sheddable calls may be given up to keep others on time, but not only to recover sooner.
            let spared = step(Metric::OnTime, main);
            leads.extend(if is_clear(&spared) { spared } else { shed });
            leads.extend(speed(main));
            return leads;
        }
        let ties = |scopes| TIE_BREAKS.into_iter().map(move |metric| step(metric, scopes));
        let mut steps = std::iter::once_with(|| step(Metric::DuplicateEffects, main))
            .chain(std::iter::once_with(|| speed(main)))
            .chain(std::iter::once_with(|| [shed, speed(sheddable)].concat()))
            .chain(ties(&main[..]))
            .chain(ties(&sheddable[..]));
        while !is_clear(&leads) {
            let Some(more) = steps.next() else { break };
            leads.extend(more);
        }
        leads
    }

    fn priority(&self, scope: &Scope) -> Priority {
        match () {
            () if self.critical.contains(scope) => Priority::Critical,
            () if self.sheddable.contains(scope) => Priority::Sheddable,
            () => Priority::Normal,
        }
    }

    /// The leads in whether calls get done. Beside a clear one, the speed of the other scopes counts
    /// too, since a group that loses no calls can still be worse off.
    fn outcomes(&self, a: usize, b: usize, scopes: &[Scope]) -> Vec<Lead> {
        let outcomes: Vec<_> = scopes.iter().map(|it| self.outcome(a, b, it)).collect();
        let mut leads = outcomes.concat();
        if is_clear(&leads) {
            let others = scopes.iter().zip(&outcomes).filter(|it| !is_clear(it.1));
            leads.extend(others.flat_map(|it| self.speed(a, b, it.0)));
        }
        leads
    }

    /// The first metric with a clear lead speaks for a scope, after the unclear ones before it.
    fn speed(&self, a: usize, b: usize, scope: &Scope) -> Vec<Lead> {
        let mut leads = Vec::new();
        for metric in SPEED {
            if !is_clear(&leads) {
                leads.extend(self.lead(a, b, Column { scope: scope.clone(), metric }));
            }
        }
        leads
    }

    /// Where one side saves critical calls, drops the other's leads in normal kinds, except those
    /// that are out of all proportion to what is saved.
    fn drop_outweighed(&self, a: usize, b: usize, leads: &mut Vec<Lead>) {
        let is_critical = |lead: &Lead| self.critical.contains(&lead.column.scope);
        let gap = |lead: &Lead| {
            let gaps = [Metric::Success, Metric::OnTime].map(|metric| {
                let column = Column { scope: lead.column.scope.clone(), metric };
                let gain = self.gain(a, b, &column, Figures::get).map_or(0.0, |it| it.0);
                if lead.ours { gain } else { -gain }
            });
            gaps[0].max(gaps[1]).max(0.0)
        };
        let saved = leads.iter().filter(|lead| lead.clear && is_critical(lead));
        if let Some((side, most)) =
            saved.map(|it| (it.ours, gap(it))).max_by(|x, y| x.1.total_cmp(&y.1))
        {
            leads.retain(|it| {
                is_critical(it) || it.ours == side || gap(it) >= NORMAL_PER_CRITICAL * most
            });
        }
    }

    pub fn beats(&self, a: usize, b: usize) -> bool {
        matches!(self.standing(a, b), Standing::Wins(_))
    }

    /// Whether `a` beats `b` with no more calls done and no shorter trouble.
    pub fn only_breaks_a_tie(&self, a: usize, b: usize) -> bool {
        matches!(self.standing(a, b), Standing::Wins(column) if TIE_BREAKS.contains(&column.metric))
    }

    /// Those of some variants that none of the unbeaten beats, in the order given.
    pub fn leaders(&self, among: &[usize]) -> Vec<usize> {
        let unbeaten_by = |rivals: &[usize]| -> Vec<usize> {
            let unbeaten = |one: &usize| !rivals.iter().any(|rival| self.beats(*rival, *one));
            among.iter().copied().filter(unbeaten).collect()
        };
        unbeaten_by(&unbeaten_by(among))
    }

    /// The contenders in tiers, best first.
    pub fn tiers(&self) -> Vec<Vec<usize>> {
        let (mut rest, mut tiers) = (self.contenders.clone(), Vec::new());
        while !rest.is_empty() {
            let (mut leaders, baseline) = (self.leaders(&rest), self.contenders[0]);
            // To be unbeaten is no reason to stand above the baseline.
            if rest.contains(&baseline) && !leaders.contains(&baseline) {
                leaders.retain(|one| self.standing(*one, baseline) != Standing::Level);
            }
            rest.retain(|one| !leaders.contains(one));
            tiers.push(leaders);
        }
        tiers
    }

    /// Every column that puts a variant below the tier before its own, or makes a trade in the first.
    pub fn deciding(&self, tiers: &[Vec<usize>]) -> Vec<Column> {
        let mut deciding = Vec::new();
        for (place, tier) in tiers.iter().enumerate() {
            let near = tiers[place.saturating_sub(1)..=place].concat();
            for (a, b) in near.iter().flat_map(|a| tier.iter().map(move |b| (*a, *b))) {
                let columns = match self.standing(a, b) {
                    Standing::Wins(column) if !tier.contains(&a) => vec![column],
                    Standing::Trade { ours, .. } if place == 0 => ours,
                    Standing::Wins(_)
                    | Standing::Trade { .. }
                    | Standing::Loses(_)
                    | Standing::Level => Vec::new(),
                };
                for column in columns {
                    if !deciding.contains(&column) {
                        deciding.push(column);
                    }
                }
            }
        }
        deciding
    }

    /// The leads in whether one group's calls get done.
    fn outcome(&self, a: usize, b: usize, scope: &Scope) -> Vec<Lead> {
        let column = |metric| Column { scope: scope.clone(), metric };
        let lead = |metric| self.lead(a, b, column(metric));
        // A closed loop can keep its shares high by making few calls.
        let work = lead(Metric::Goodput).filter(|_| self.closed_loops.contains(scope));
        if work.as_ref().is_some_and(|work| work.clear) {
            return Vec::from_iter(work);
        }
        let (mut success, recovered) = (lead(Metric::Success), lead(Metric::Recovered));
        let gap =
            |metric| self.gain(a, b, &column(metric), Figures::get).map_or(0.0, |it| it.0.abs());
        let mut on_time = lead(Metric::OnTime).filter(|on_time| {
            success.as_ref().is_some_and(|success| success.ours != on_time.ours)
                && gap(Metric::OnTime) >= LATE_CALLS_PER_LOST * gap(Metric::Success)
        });
        // Shedding a few calls is worth a recovery that spares many more. Short of that, it is a trade.
        if let (Some(spared), Some(recovered)) = (&on_time, &recovered)
            && spared.ours == recovered.ours
            && recovered.clear
        {
            (success, on_time) = (None, None);
        }
        [work, success, recovered, on_time].into_iter().flatten().collect()
    }

    fn lead(&self, a: usize, b: usize, column: Column) -> Option<Lead> {
        let (gain, least) = self.gain(a, b, &column, |it, metric| mean(it.evidence(metric)))?;
        let (leader, other) = if gain > 0.0 { (a, b) } else { (b, a) };
        let (shown, least_shown) = self.gain(leader, other, &column, Figures::get)?;
        (gain.abs() > least).then(|| {
            let clear = shown > least_shown && self.surely_gains(leader, other, &column, least);
            Lead { column, ours: leader == a, clear }
        })
    }

    /// As [`Metric::gain`], of the figures that `read` gives. `None` if they cannot be compared.
    fn gain(
        &self,
        a: usize,
        b: usize,
        Column { scope, metric }: &Column,
        read: fn(&Figures, Metric) -> Option<f64>,
    ) -> Option<(f64, f64)> {
        let is_void = self.measured_apart.iter().any(|apart| apart.1.contains(metric));
        let [ours, theirs] = [a, b].map(|one| self.figures[one].at(scope));
        let (gain, least) =
            metric.gain(read(ours, *metric)?, read(theirs, *metric)?).filter(|_| !is_void)?;
        let leader = if gain > 0.0 { ours } else { theirs };
        // Health that a growing backlog will end is no gain.
        if *metric == Metric::Recovered && leader.always_falls_behind() {
            return Some((0.0, least));
        }
        if ![Metric::Success, Metric::OnTime].contains(metric) || leader.always_recovers() {
            return Some((gain, least));
        }
        // Where calls still go badly, keeping them open until they are cut off flatters a share. So
        // the lead counts only as far as it also holds over all calls.
        let of_all = |it| {
            Some(
                read(it, *metric)?
                    * (1.0 - read(it, Metric::CutOff)? / read(it, Metric::CallCount)?),
            )
        };
        Some(((of_all(ours)? - of_all(theirs)?).clamp(gain.min(0.0), gain.max(0.0)), least))
    }

    /// Whether `a`'s gain is over `least` even at the far end of its interval, if it has one.
    fn surely_gains(&self, a: usize, b: usize, column: &Column, least: f64) -> bool {
        let [ours, theirs] =
            [a, b].map(|one| self.figures[one].at(&column.scope).evidence(column.metric));
        let sign = if matches!(column.metric.better(), Better::Lower(..)) { -1.0 } else { 1.0 };
        Difference::between(ours, theirs).is_some_and(|gap| match gap.margin {
            Some(margin) => sign * gap.mean - margin > least,
            None => self.has_one_seed(a) || self.has_one_seed(b),
        })
    }
}

fn is_clear(leads: &[Lead]) -> bool {
    leads.iter().any(|lead| lead.clear)
}

/// The finest parts that all plans have, each with its objective in every plan: the kinds, or else
/// the groups, or else none.
fn shared_parts(plans: &[&Plan]) -> Vec<(Scope, Vec<Objective>)> {
    type Parts<'a> = Vec<(Scope, &'a Objective)>;
    fn groups(plan: &Plan) -> Parts<'_> {
        plan.groups.iter().cloned().map(Scope::Group).zip(&plan.objectives).collect()
    }
    let shared = |parts_of: fn(&Plan) -> Parts<'_>| {
        let all: Vec<_> = plans.iter().map(|plan| parts_of(plan)).collect();
        let with_objectives = |(scope, _): &(Scope, _)| {
            let each = all.iter().map(|parts| {
                let part = parts.iter().find(|part| part.0 == *scope);
                part.filter(|_| parts.len() == all[0].len()).map(|part| *part.1)
            });
            Some((scope.clone(), each.collect::<Option<_>>()?))
        };
        all[0].iter().map(with_objectives).collect::<Option<_>>()
    };
    shared(Plan::parts).or_else(|| shared(groups)).unwrap_or_default()
}
