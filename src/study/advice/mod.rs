//! Which fix to ship: a search for it, and then figures from seeds that the search did not use.

mod change;
mod search;
mod stand_in;
mod trials;

use std::ops::RangeInclusive;

pub use self::change::Change;
pub(super) use self::change::Ownership;
pub(super) use self::search::Search;
use self::search::USUAL_TRIALS;
pub use self::search::{Pick, Tuning, WorkingRange};
pub(super) use self::stand_in::{CHEAP, StandIn};
pub(super) use self::trials::Trials;
use super::experiment::{Experiment, Runs};
use super::mitigations::Mitigation;
use super::smaller::Scale;
use super::{StudyError, StudyInput, StudyRunner};
use crate::metrics::expect::Expectation;
use crate::metrics::{Better, Harm, Metric, Run, RunInfo, Unit, Visibility, mean};
use crate::scenario::{Setting, Variant};

/// Fewer seeds give no interval to speak of, and more are added only where it is too wide.
const FEWEST_SEEDS: u64 = 3;
const USUAL_SEEDS: u64 = 12;
const MOST_SEEDS: u64 = 48;
/// Most of a copy's bad luck would not befall the real system.
const SEEDS_ON_A_COPY: u64 = 4;
/// At full size, advice should remove this share of what it removed on a smaller copy.
const KEPT_PROMISE: f64 = 0.85;
/// A change that removes this share of what another does is about as good.
const AS_GOOD: f64 = 0.9;

#[derive(Debug)]
pub struct Question {
    /// Dotted paths. Only what lies under the first may change, and nothing under the second.
    pub only: Vec<String>,
    pub keep: Vec<String>,
    pub tuning: Tuning,
    /// The seeds that confirm the advice. By default, as many as are cheap.
    pub seeds: Option<u32>,
    /// Whether a large system too is searched as it is, and not on a smaller copy.
    pub full_size: bool,
}

#[derive(Debug)]
pub struct Advice {
    /// The baseline, and then each pick. In a search that was stopped, only the baseline.
    pub run: Run,
    /// The advice and then, if that needs the clients or more capacity, the best that needs neither.
    pub picks: Vec<Pick>,
    /// False if nearly every call is on time as it is. Nothing is tried then.
    pub is_troubled: bool,
    /// The variants of `run`.
    pub variants: Vec<Variant>,
    /// The baseline and the advice with no event, if there is a fault to remove.
    pub quiet_day: Option<Run>,
    /// Each mitigation, with each value that it had.
    pub tried: Vec<Mitigation>,
    /// The operator's own fixes, by the names of their events.
    pub left_out: Vec<String>,
    /// A scenario with the baseline and the picks.
    pub toml: String,
}

impl Advice {
    pub fn search(
        input: StudyInput,
        base: &Variant,
        info: RunInfo,
        question: &Question,
        runner: &mut StudyRunner,
    ) -> Result<Self, StudyError> {
        let fixes = base.plan.marks.iter().filter(|event| event.fault_ends.is_none());
        let left_out: Vec<String> = fixes.map(|event| event.name.clone()).collect();
        let today =
            with_goals_only(Experiment::of(input, base))?.with(&removing(left_out.iter()))?;
        let ownership = &Ownership {
            only: paths(&today, &question.only)?,
            keep: paths(&today, &question.keep)?,
        };

        let mut finalists = vec![Runs::of(today.clone())];
        runner.plan(25);
        finalists[0].extend_to(1, runner)?;
        let mut stand_in = StandIn::of(&finalists[0], runner)?;
        if question.full_size {
            stand_in.scale = Scale::FULL;
        }
        let mut found = Found::on(&stand_in, &mut finalists, ownership, question, runner)?;
        if let Some(larger) = stand_in.larger().filter(|_| found.has_misled && !runner.is_stopped())
        {
            stand_in = larger;
            found = Found::on(&stand_in, &mut finalists, ownership, question, runner)?;
        }

        let toml =
            today.to_toml(&Vec::from_iter(finalists[1..].iter().map(|it| &it.experiment)))?;
        // What was observed had the operator's fixes in it.
        let observed = if left_out.is_empty() { info.observed } else { Vec::new() };
        let info = RunInfo { complete: !runner.is_stopped(), observed, ..info };
        finalists.truncate(if info.complete { usize::MAX } else { 1 });
        let Found { picks, is_troubled, tried, .. } = found;
        Ok(Self {
            quiet_day: quiet_day(&finalists, &stand_in, runner).map(|both| run_of(&info, both)),
            variants: finalists.iter().map(|it| it.experiment.variant.clone()).collect(),
            run: run_of(&info, finalists),
            picks,
            is_troubled,
            tried,
            left_out,
            toml,
        })
    }
}

/// One search, and the picks of it that held at full size.
struct Found {
    picks: Vec<Pick>,
    tried: Vec<Mitigation>,
    is_troubled: bool,
    /// Whether the advice did much worse there than in the search.
    has_misled: bool,
}

impl Found {
    /// Leaves the picks after the baseline in `finalists`.
    fn on<'a>(
        stand_in: &StandIn<'a>,
        finalists: &mut Vec<Runs<'a>>,
        ownership: &Ownership,
        question: &Question,
        runner: &mut StudyRunner,
    ) -> Result<Self, StudyError> {
        let (work, weight) = (finalists[0].work()?, stand_in.saving() as usize);
        let seeds = question.seeds.map_or(affordable_seeds(work), u64::from);
        runner.plan(USUAL_TRIALS + 3 * weight * seeds as usize);
        let most = if stand_in.scale == Scale::FULL { USUAL_SEEDS } else { SEEDS_ON_A_COPY };
        let trials =
            Trials::new(stand_in.clone(), affordable_seeds(stand_in.work()).min(most), runner);
        let is_troubled = trials.is_troubled();
        let mut search = Search { trials, ownership, tuning: question.tuning };
        let mut picks = Vec::from_iter(is_troubled.then(|| search.recommend()).flatten());
        if picks.iter().any(|pick| pick.change.needs_clients() || pick.change.adds_capacity()) {
            picks.extend(search.recommend_for_server());
        }
        let tried = search.trials.changes().flat_map(|change| change.0.clone()).collect();

        finalists.truncate(1);
        for pick in &picks {
            finalists.push(Runs::of(stand_in.full.with(&pick.change.settings())?));
        }
        finalists.iter_mut().for_each(|it| it.weight = weight);
        let quiet_day = 2 * FEWEST_SEEDS as usize * stand_in.scale.0 as usize;
        runner.plan(weight * seeds as usize * finalists.len() + quiet_day);
        let most = question.seeds.map_or((MOST_SEEDS * CHEAP / work).min(MOST_SEEDS), u64::from);
        let mut dropped = confirm(finalists, seeds..=most.max(seeds), runner)?;
        let harms = Vec::from_iter(finalists.iter().map(Runs::harm));
        let falls_short = |pick: &Pick| {
            dropped.contains(&1) || 1.0 - harms[1] / harms[0] < KEPT_PROMISE * pick.promise
        };
        let has_misled = picks.first().is_some_and(falls_short);
        // Neither the clients nor the capacity need change if the rest does about as well.
        let is_as_good = |harm: &f64| harms[0] - harm >= AS_GOOD * (harms[0] - harms[1]);
        let is_level = |harm: &f64| *harm <= harms[1] || !Harm::gap_matters(*harm, harms[1]);
        if dropped.is_empty()
            && !runner.is_stopped()
            && harms.get(2).is_some_and(|it| is_as_good(it) && is_level(it))
        {
            dropped.push(1);
        }
        for at in dropped.into_iter().rev() {
            finalists.remove(at);
            picks.remove(at - 1);
        }
        for (at, (pick, otherwise)) in picks.iter().zip(["advised", "alternative"]).enumerate() {
            // Several names together are too long for a table.
            let is_taken = |name| finalists[1..=at].iter().any(|it| it.run.name == name);
            let name = match &pick.change.0[..] {
                [only] if !is_taken(only.name) => only.name,
                _ => otherwise,
            };
            finalists[at + 1].rename(name.into());
        }
        Ok(Self { picks, tried, is_troubled, has_misled })
    }
}

/// The seeds that a trial of so much work is given.
pub(super) fn affordable_seeds(work: u64) -> u64 {
    (USUAL_SEEDS * CHEAP / work).clamp(FEWEST_SEEDS, USUAL_SEEDS)
}

/// The places of those that do not clearly lower the first's harm. Seeds are added while chance
/// could explain a gap that matters.
fn confirm(
    all: &mut [Runs],
    seeds: RangeInclusive<u64>,
    runner: &mut StudyRunner,
) -> Result<Vec<usize>, StudyError> {
    let (mut count, most) = seeds.into_inner();
    loop {
        all[0].extend_to(count, runner)?;
        // One that cannot be run to its end has no harm to show.
        let harm = |one: &mut Runs| match one.extend_to(count, runner) {
            Ok(()) => one.figures().by_seed(Metric::Harm).to_vec(),
            Err(_) => Vec::new(),
        };
        let harms: Vec<_> = all.iter_mut().map(harm).collect();
        let matters = |at: &usize| {
            let means = mean(&harms[*at]).zip(mean(&harms[0]));
            means.is_some_and(|(after, before)| after < before && Harm::gap_matters(after, before))
        };
        // One seed has no interval, and is taken at its word.
        let holds = |at: &usize| {
            Harm::is_clearly_lower(&harms[*at], &harms[0]) || (most == 1 && matters(at))
        };
        let failed: Vec<usize> =
            (1..all.len()).filter(|at| !holds(at) && !runner.is_stopped()).collect();
        if count == most || !failed.iter().any(matters) {
            return Ok(failed);
        }
        count = most.min(2 * count);
    }
}

/// The baseline and the advice with no event, for as long as the search ran them.
fn quiet_day<'a>(
    finalists: &[Runs<'a>],
    stand_in: &StandIn,
    runner: &mut StudyRunner,
) -> Option<Vec<Runs<'a>>> {
    let plan = &finalists[0].run.plan;
    let both = finalists.get(..2).filter(|_| plan.faults().next().is_some())?;
    let mut settings = removing(plan.marks.iter().map(|event| &event.name));
    settings.extend(stand_in.shortening.iter().cloned().chain([Setting::new(&["expect"], "none")]));
    let quiet = |one: &Runs<'a>| {
        let mut quiet = Runs::of(one.experiment.with(&settings).ok()?);
        quiet.weight = stand_in.scale.0 as usize;
        quiet.extend_to(FEWEST_SEEDS, runner).ok().filter(|()| !runner.is_stopped())?;
        Some(quiet)
    };
    both.iter().map(quiet).collect()
}

fn run_of(info: &RunInfo, finalists: Vec<Runs>) -> Run {
    let misses = finalists.iter().skip(1).flat_map(|Runs { experiment, run, .. }| {
        experiment
            .variant
            .expect
            .iter()
            .filter_map(|it| it.report(Visibility::FULL, &run.plan, &run.trials))
    });
    let info = RunInfo { missed: misses.collect(), ..info.clone() };
    Run { info, variants: finalists.into_iter().map(|it| it.run).collect() }
}

pub(super) fn removing<'a>(events: impl Iterator<Item = &'a String>) -> Vec<Setting> {
    events.map(|name| Setting::new(&["events", name], "none")).collect()
}

/// An `[expect]` describes the incident, and is no goal, if it has a condition such as
/// `recovered = false`, or is a built-in scenario's and so falls away with any change.
fn with_goals_only(base: Experiment) -> Result<Experiment, StudyError> {
    let changed =
        base.with(&[Setting::new(&["duration"], base.variant.plan.duration.to_string())])?;
    let expect = &changed.variant.expect;
    let is_goal = *expect == base.variant.expect && !expect.iter().any(asks_for_trouble);
    Ok(if is_goal { base } else { base.with(&[Setting::new(&["expect"], "none")])? })
}

fn asks_for_trouble(expectation: &Expectation) -> bool {
    let metric = expectation.column.metric;
    let is_bounded = matches!(metric.unit(), Unit::Flag | Unit::Share | Unit::Index);
    match metric.better() {
        Better::Higher(..) => !expectation.allows(if is_bounded { 1.0 } else { 1e12 }),
        Better::Lower(..) => !expectation.allows(0.0) && !expectation.allows(1.0),
        Better::Neither => false,
    }
}

fn paths(today: &Experiment, paths: &[String]) -> Result<Vec<Vec<String>>, StudyError> {
    let keys = |path: &String| {
        let keys = toml_edit::Key::parse(path).map_err(|_| StudyError::NotAPath(path.clone()))?;
        today.check_path(path)?;
        Ok(keys.iter().map(|key| key.get().into()).collect())
    };
    paths.iter().map(keys).collect()
}
