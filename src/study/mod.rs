//! Questions about several trials: which variant is best, sweeps, breaking points and advice.

pub(crate) mod advice;
pub(crate) mod audit;
pub(crate) mod breaking_point;
mod causes;
pub(crate) mod cautions;
pub mod changes;
pub(crate) mod checks;
mod comparison;
mod contenders;
pub(crate) mod diagnosis;
mod experiment;
pub(crate) mod finding;
pub mod fit;
pub mod mitigations;
pub(crate) mod range;
pub(crate) mod ranking;
pub(crate) mod recovery;
pub mod regression;
mod runner;
pub mod settings;
pub mod smaller;
pub mod sweep;
pub(crate) mod verdict;

pub use comparison::Comparison;
pub(crate) use contenders::Mismatch;
pub use runner::StudyRunner;

use crate::engine::sim::Refusal;
use crate::scenario::{IdleLatency, Overrides, Scenario, ScenarioError, Variant};
use crate::units::text::grouped;

/// A scenario with the command line's changes, on top of which a study makes its own.
#[derive(Clone, Copy, Debug)]
pub struct StudyInput<'a> {
    pub scenario: &'a Scenario,
    pub overrides: &'a Overrides,
    /// The baseline's, so that every point is judged alike.
    pub idle: &'a IdleLatency,
}

#[derive(Debug, thiserror::Error)]
pub enum StudyError {
    #[error(transparent)]
    Scenario(#[from] ScenarioError),
    #[error(transparent)]
    Refusal(#[from] Refusal),
    #[error(transparent)]
    Range(#[from] range::RangeError),
    #[error("`--vary {0}` has no values. Write PATH=A,B,C or PATH=LOW..HIGH")]
    NoValues(String),
    #[error("`{0}` has over {most} values", most = range::MOST_VALUES)]
    TooManyValues(String),
    #[error("`{path}` is given `{value}` twice")]
    RepeatedValue { path: String, value: String },
    #[error("--vary takes one setting, or two different ones")]
    Dimensions,
    #[error("this sweep has {} {what}; the limit is {}. Take fewer values or seeds, or choose a --variant", grouped(*.size as u64), grouped(*.most as u64))]
    TooLarge { size: usize, most: usize, what: &'static str },
    #[error(
        "in variant `{variant}`, `{path}` has no number above zero to start from. Give a range: --find-limit {path}=LOW..HIGH"
    )]
    NoStart { variant: String, path: String },
    #[error("variant `{0}` has no [expect] to test")]
    NoExpectations(String),
    #[error("`{variant}` cannot be run to its end: {why}")]
    Halted { variant: String, why: String },
    #[error("the scenario makes no calls within its duration")]
    NoCalls,
    #[error("`{0}` is not a dotted path, such as services.db")]
    NotAPath(String),
    #[error("this system is not healthy even with no fault. `herdsim advise` looks for a fix")]
    Unhealthy,
    #[error(
        "an audit needs calls that keep coming, and these clients call only once. For a herd, use `herdsim advise`"
    )]
    NoTraffic,
    #[error("stopped before there was any result")]
    Stopped,
    #[error(
        "there is nothing to fit to. Add a series to the scenario, such as [observed.attempts] with file = \"grafana.csv\""
    )]
    NothingObserved,
    #[error("`--vary {0}` has no range. Write PATH=LOW..HIGH")]
    NoRange(String),
    #[error("--vary takes up to {most} different settings of the model", most = fit::MOST_UNKNOWNS)]
    Unknowns,
    #[error("`{0}` is the same at both ends of its range. Does --set or the variant replace it?")]
    NoEffect(String),
    #[error("no values in these ranges could be simulated to the end")]
    NothingRuns,
}

impl StudyInput<'_> {
    /// Whether a setting takes only whole numbers. Its reader is the one to know.
    fn is_whole(&self, name: &str, path: &str, form: &range::ValueFormat, near: f64) -> bool {
        self.with(name, &[format!("{path}={}", form.write(near.floor() + 0.5))]).is_err()
    }

    /// A variant with some more `PATH=VALUE` assignments.
    fn with(&self, name: &str, assignments: &[String]) -> Result<Variant, ScenarioError> {
        let overrides = self.overrides.with_assignments(assignments)?;
        Ok(self.scenario.variant(name, &overrides)?.judged_by(self.idle))
    }
}
