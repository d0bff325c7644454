//! Finds the settings under which a scenario repeats what was observed, and how sure that is.
//!
//! A fitted model is believed. So the answer is not one point but all that fit about as well, and
//! the variants are ranked under several of them.

mod chance;
mod distance;
mod fitter;
mod search;
mod unknown;

use self::fitter::{Fitter, within};
use self::search::{Candidate, extremes};
pub use self::unknown::Unknown;
use super::{Comparison, StudyError, StudyInput, StudyRunner};
use crate::metrics::Run;
use crate::scenario::{Scenario, ScenarioError, Variant};

pub const MOST_UNKNOWNS: usize = 8;
/// The search finds only some of the settings that fit, so a range is widened by this share of
/// itself at each end.
const UNSEEN: f64 = 0.1;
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

#[derive(Debug)]
struct Search {
    best: Candidate,
    missed: Vec<usize>,
    /// The greatest distance that fits. Absent if nothing does, or the search was stopped.
    limit: Option<f64>,
    candidates: Vec<Candidate>,
    trials: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Fits,
    /// With the observed series, by number, that even the nearest settings miss.
    NothingFits(Vec<usize>),
    Stopped,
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
    /// Under the best fit, and then under those at the ends of each range.
    pub rankings: Vec<Ranking>,
    /// Each set of values that was tried on several seeds, its distance, and whether it fits.
    pub candidates: Vec<(Vec<String>, f64, bool)>,
    pub trials: usize,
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
        let Some(search) = Fitter::new(self, runner).run() else {
            return if runner.is_stopped() { Ok(None) } else { Err(StudyError::NothingRuns) };
        };
        let fits = search.limit.map(|limit| within(&search.candidates, limit));
        let ends = |at: usize| fits.as_ref().map(|fits| extremes(fits, at));
        let estimate = |(at, unknown): (usize, &Unknown)| Estimate {
            unknown: unknown.clone(),
            best: search.best.position[at],
            range: ends(at).map(|ends| {
                let [low, high] = ends.map(|end| end.position[at]);
                let unseen = UNSEEN * (high - low);
                ((low - unseen).max(0.0), (high + unseen).min(1.0))
            }),
        };
        let candidate = |it: &Candidate| {
            (self.values(&it.position), it.distance, Some(it.distance) <= search.limit)
        };
        let mut fit = Fit {
            conclusion: match search.limit {
                Some(_) => Conclusion::Fits,
                None if search.missed.is_empty() => Conclusion::Stopped,
                None => Conclusion::NothingFits(search.missed.clone()),
            },
            estimates: self.unknowns.iter().enumerate().map(estimate).collect(),
            scenario: self.scenario_at(&search.best.position)?,
            run: None,
            rankings: Vec::new(),
            candidates: search.candidates.iter().map(candidate).collect(),
            trials: search.trials,
        };
        let is_ranked = fits.is_some() && self.variants.len() > 1;
        let others = (0..self.unknowns.len()).filter(|_| is_ranked).filter_map(ends).flatten();
        let under: Vec<&Candidate> = [&search.best].into_iter().chain(others).collect();
        runner.plan(under.len() * self.variants.len());
        for Candidate { position, .. } in under {
            let values = self.values(position);
            if fit.rankings.iter().any(|known| known.values == values) {
                continue;
            }
            let Some(run) = self.run_at(position, empty, runner)? else {
                // Agreement among only some of the fits would be taken for more than it is.
                fit.rankings.clear();
                break;
            };
            fit.rankings.extend(is_ranked.then(|| Ranking { values, leaders: leaders(&run) }));
            fit.run.get_or_insert(run);
        }
        Ok(Some(fit))
    }

    fn values(&self, position: &[f64]) -> Vec<String> {
        self.unknowns.iter().zip(position).map(|(unknown, at)| unknown.text(*at)).collect()
    }

    fn scenario_at(&self, position: &[f64]) -> Result<Scenario, ScenarioError> {
        let facts = self.unknowns.iter().zip(position).map(|(it, at)| it.assignment(*at));
        self.input.scenario.with_facts(&self.variants[0].name, &facts.collect::<Vec<_>>())
    }

    fn run_at(
        &self,
        position: &[f64],
        empty: &Run,
        runner: &mut StudyRunner,
    ) -> Result<Option<Run>, StudyError> {
        let names: Vec<String> = self.variants.iter().map(|it| it.name.clone()).collect();
        let variants = self.scenario_at(position)?.resolve(&names, self.input.overrides)?;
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
