//! Finds the settings under which a scenario repeats what was observed, and how sure that is.
//!
//! A fitted model is believed. So the answer is not one point but all that fit about as well, and
//! the variants are ranked under several of them.

mod curve;
mod features;
mod finalists;
mod fitter;
mod forest;
mod misses;
mod search;
mod trials;
mod unknown;

use self::curve::Target;
pub(crate) use self::finalists::Luck;
use self::fitter::{Judged, Outcome};
use self::misses::Stretch;
use self::trials::Position;
pub(crate) use self::unknown::Unknown;
use super::smaller::Scale;
use super::{Comparison, StudyError, StudyInput, StudyRunner};
use crate::metrics::{Record, Run, SeriesColumn};
use crate::scenario::{Scenario, ScenarioError, Variant};
use crate::units::Nanos;

pub const MOST_UNKNOWNS: usize = 8;
/// The data do not settle a setting whose range is this share of the one searched, or whose ends
/// differ by this factor.
const UNSETTLED: (f64, f64) = (0.5, 2.0);

#[derive(Debug)]
pub struct Question<'a> {
    pub input: StudyInput<'a>,
    /// The first is the one to fit.
    pub variants: &'a [Variant],
    pub unknowns: Vec<Unknown>,
    /// The share by which a model that fits may be off, on top of chance.
    pub tolerance: f64,
    /// Multiplies the length of the search.
    pub effort: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    Fits,
    NothingFits(Vec<Miss>),
    Stopped,
}

/// A stretch of an observed series that even the nearest simulations miss, by more than chance and
/// the tolerance explain.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    pub column: SeriesColumn,
    pub from: Nanos,
    pub to: Nanos,
    /// Means over the stretch. The model's is under the nearest values, if it has one there.
    pub observed: f64,
    pub model: Option<f64>,
}

/// What the data say of one setting.
#[derive(Debug)]
pub struct Estimate {
    pub unknown: Unknown,
    /// Positions in its range, as [`Unknown::text`] takes them.
    pub best: f64,
    /// The least and the most that fit about as well.
    pub range: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
pub enum Certainty {
    Settled,
    /// Its range ends where the search did, and may go on beyond.
    AtEdge,
    Unsettled,
}

/// The variants under one set of values that fits.
#[derive(Debug)]
pub struct Ranking {
    pub values: Vec<String>,
    /// Those that no other beats. Empty if they cannot be ranked.
    pub leaders: Vec<String>,
}

#[derive(Debug)]
pub struct Fit {
    pub conclusion: Conclusion,
    pub estimates: Vec<Estimate>,
    /// The scenario with the best values.
    pub scenario: Scenario,
    /// Its variants. Absent if there was no time to run them.
    pub run: Option<Run>,
    /// Where there is any, the run begins with a seed that takes the observed course.
    pub luck: Option<Luck>,
    /// With few calls, the share by which the model could be off for a while and still fit.
    pub hidden_miss: Option<f64>,
    /// Under the best fit, and then under those at the ends of each range.
    pub rankings: Vec<Ranking>,
    /// Each set of values that was tried, its distance, and whether it fits.
    pub candidates: Vec<(Vec<String>, f64, bool)>,
    pub trials: usize,
    /// Of the system that was searched, and that the ranges' ends are ranked on.
    pub scale: Scale,
}

impl Estimate {
    pub fn certainty(&self) -> Option<Certainty> {
        let (low, high) = self.range?;
        let [least, most] = [low, high].map(|end| self.unknown.value(end));
        Some(match () {
            () if high - low >= UNSETTLED.0 || (least > 0.0 && most >= UNSETTLED.1 * least) => {
                Certainty::Unsettled
            }
            () if (low == 0.0 && least > 0.0) || high == 1.0 => Certainty::AtEdge,
            () => Certainty::Settled,
        })
    }
}

impl<'a> Question<'a> {
    /// Each of `vary` is `PATH=LOW..HIGH`.
    pub fn new(
        input: StudyInput<'a>,
        variants: &'a [Variant],
        vary: &[String],
        tolerance: f64,
        effort: f64,
    ) -> Result<Self, StudyError> {
        if variants[0].observed.is_empty() {
            return Err(StudyError::NothingObserved);
        }
        let mut unknowns: Vec<Unknown> = Vec::new();
        for text in vary {
            let unknown = Unknown::parse(text, input, &variants[0].name)?;
            let is_repeated = unknowns.iter().any(|known| known.path == unknown.path);
            if is_repeated || unknown.path.starts_with("observed.") || vary.len() > MOST_UNKNOWNS {
                return Err(StudyError::Unknowns);
            }
            unknowns.push(unknown);
        }
        Ok(Self { input, variants, unknowns, tolerance, effort })
    }

    /// `empty` says what is run. `None` if it was stopped before any result.
    pub fn answer(&self, empty: &Run, runner: &mut StudyRunner) -> Result<Option<Fit>, StudyError> {
        let target = Target::new(&self.variants[0].observed, self.tolerance);
        let Some(outcome) = fitter::fit(self, &target, runner) else {
            return if runner.is_stopped() { Ok(None) } else { Err(StudyError::NothingRuns) };
        };
        let Outcome { best, mut judged, candidates, scale, simulations } = outcome;
        let fitting = || candidates.iter().filter(|it| it.1).map(|it| &it.0.position);
        let ends = (0..self.unknowns.len()).flat_map(|at| {
            let order = move |a: &&Position, b: &&Position| a[at].total_cmp(&b[at]);
            fitting().min_by(order).into_iter().chain(fitting().max_by(order))
        });
        let ends: Vec<&Position> = ends.filter(|_| self.variants.len() > 1).collect();
        runner.plan((1 + ends.len() / scale.0 as usize) * self.variants.len());
        let luck = judged.as_ref().and_then(|it| it.luck);
        let run = match judged.as_mut().and_then(|it| it.record.take()) {
            Some(record) if self.variants.len() == 1 => Some(self.run_of(&best, record, empty)?),
            _ => self.run_at(&best, Scale::FULL, luck.map_or(0, |it| it.first), empty, runner)?,
        };
        let conclusion = match &judged {
            None => Conclusion::Stopped,
            Some(Judged { missed, .. }) if missed.is_empty() => Conclusion::Fits,
            Some(Judged { missed, .. }) => Conclusion::NothingFits(
                missed.iter().map(|it| self.miss(it, run.as_ref())).collect(),
            ),
        };
        let ranges = judged.map(|it| it.ranges).filter(|_| conclusion == Conclusion::Fits);
        let mut rankings = Vec::new();
        if let Some(run) = run.as_ref().filter(|it| ranges.is_some() && it.variants.len() > 1) {
            rankings.push(Ranking { values: self.values(&best), leaders: leaders(run) });
            runner.plan(ends.len() * self.variants.len());
            self.rank_under(&ends, scale, &mut rankings, empty, runner)?;
        }
        let estimate = |(at, unknown): (usize, &Unknown)| Estimate {
            unknown: unknown.clone(),
            best: best[at],
            range: ranges.as_ref().map(|ranges| ranges[at]),
        };
        let candidates =
            candidates.iter().map(|(it, fits)| (self.values(&it.position), it.distance, *fits));
        Ok(Some(Fit {
            conclusion,
            estimates: self.unknowns.iter().enumerate().map(estimate).collect(),
            scenario: self.scenario_at(&best)?,
            run,
            luck,
            hidden_miss: misses::hidden_by_chance(&target),
            rankings,
            candidates: candidates.collect(),
            trials: simulations,
            scale,
        }))
    }

    fn rank_under(
        &self,
        fits: &[&Position],
        scale: Scale,
        rankings: &mut Vec<Ranking>,
        empty: &Run,
        runner: &mut StudyRunner,
    ) -> Result<(), StudyError> {
        for position in fits {
            let values = self.values(position);
            if rankings.iter().any(|known| known.values == values) {
                continue;
            }
            let Some(run) = self.run_at(position, scale, 0, empty, runner)? else {
                // Agreement among only some of the fits would be taken for more than it is.
                rankings.clear();
                break;
            };
            rankings.push(Ranking { values, leaders: leaders(&run) });
        }
        Ok(())
    }

    fn miss(&self, stretch: &Stretch, run: Option<&Run>) -> Miss {
        let series = &self.variants[0].observed[stretch.series];
        let points = &series.points[stretch.points.clone()];
        let mean = |values: Vec<f64>| {
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let model = run.map(|run| &run.variants[0]).and_then(|baseline| {
            let own = series.counterpart(&baseline.series, baseline.plan.bin);
            mean(own[stretch.points.clone()].iter().flatten().copied().collect())
        });
        Miss {
            column: series.column,
            from: points[0].from,
            to: points[points.len() - 1].to,
            observed: mean(points.iter().map(|it| it.value).collect()).unwrap_or_default(),
            model,
        }
    }

    /// The scenario's own values. One that it does not state is taken from its range's middle.
    fn start(&self) -> Option<Position> {
        let own: Vec<_> =
            self.unknowns.iter().map(|it| it.position_in(&self.variants[0])).collect();
        own.iter().any(Option::is_some).then(|| own.iter().map(|it| it.unwrap_or(0.5)).collect())
    }

    /// The smaller copies that can tell apart the values of every range, the smallest first.
    fn copies(&self) -> Vec<Scale> {
        let middle = vec![0.5; self.unknowns.len()];
        let ends = (0..middle.len()).flat_map(|at| {
            [0.0, 1.0].map(|end| [&middle[..at], &[end], &middle[at + 1..]].concat())
        });
        let ends: Vec<Variant> = ends.filter_map(|it| self.variant_at(&it)).collect();
        let is_shown = self.variants[0].observed.iter().all(|it| Scale::shows(it.column));
        let ladder = self
            .variant_at(&middle)
            .filter(|_| is_shown)
            .map(|it| Scale::ladder(&it, Scale::SMALLEST));
        ladder.into_iter().flatten().filter(|scale| ends.iter().all(|it| scale.suits(it))).collect()
    }

    /// The variant that is fitted. `None` if these values cannot go together.
    fn variant_at(&self, position: &[f64]) -> Option<Variant> {
        let scenario = self.scenario_at(position).ok()?;
        let variant = scenario.variant(&self.variants[0].name, self.input.overrides);
        Some(variant.ok()?.judged_by(self.input.idle))
    }

    fn values(&self, position: &[f64]) -> Vec<String> {
        self.unknowns.iter().zip(position).map(|(unknown, at)| unknown.text(*at)).collect()
    }

    fn scenario_at(&self, position: &[f64]) -> Result<Scenario, ScenarioError> {
        let facts = self.unknowns.iter().zip(position).map(|(it, at)| it.assignment(*at));
        self.input.scenario.with_facts(&self.variants[0].name, &facts.collect::<Vec<_>>())
    }

    fn run_of(&self, position: &[f64], mut record: Record, empty: &Run) -> Result<Run, StudyError> {
        let mut variant = self.variant_at(position).ok_or(StudyError::NothingRuns)?.empty_run();
        record.trial.judge(&variant.plan);
        variant.add(record);
        let mut run = Run { info: empty.info.clone(), variants: vec![variant] };
        run.info.complete = true;
        Ok(run)
    }

    fn run_at(
        &self,
        position: &[f64],
        scale: Scale,
        later_seed: u64,
        empty: &Run,
        runner: &mut StudyRunner,
    ) -> Result<Option<Run>, StudyError> {
        let names: Vec<String> = self.variants.iter().map(|it| it.name.clone()).collect();
        let variants = self.scenario_at(position)?.resolve(&names, self.input.overrides)?;
        let copy =
            |it: &Variant| Variant { seed: it.seed.wrapping_add(later_seed), ..scale.copy(it) };
        let variants: Vec<_> = variants.iter().map(copy).collect();
        let mut run = Run { info: empty.info.clone(), variants: Vec::new() };
        runner.simulate(&variants, |_, variant| run.variants.push(variant))?;
        let complete = run.trials().all(|(_, trial)| trial.complete);
        run.info.complete = complete;
        Ok((run.variants.len() == variants.len()).then_some(run))
    }
}

fn leaders(run: &Run) -> Vec<String> {
    let comparison = Comparison::of(run);
    let leaders = super::ranking::Ranking::of(run, &comparison).best.into_iter();
    let is_ranked = comparison.contenders.len() > 1;
    leaders.filter(|_| is_ranked).map(|one| run.variants[one].name.clone()).collect()
}
