//! Tries the usual faults at every service of a system that has had no incident, and ranks them.

mod auditor;
mod faults;

use self::auditor::Auditor;
pub use self::auditor::Outcome;
pub use self::faults::{Fault, Kind};
use super::advice::CHEAP;
use super::experiment::Experiment;
use super::sweep::Sweep;
use super::{StudyError, StudyInput, StudyRunner};
use crate::scenario::Variant;
use crate::units::Nanos;

/// The faults that get their limits and a search for a cure, whatever those cost.
const WORST: usize = 3;
/// The trials of a cheap system that the limits of the other faults may take.
const TRIALS_FOR_LIMITS: u64 = 60;
const TRIALS_PER_LIMIT: u64 = 12;

#[derive(Debug)]
pub struct Audit {
    /// That of the faults that have one.
    pub length: Nanos,
    /// Worst first.
    pub outcomes: Vec<Outcome>,
    /// Those under which the system could not be simulated to the end.
    pub skipped: Vec<Fault>,
    /// Load against length, for the worst fault that has a length.
    pub map: Option<Sweep>,
    /// False if it was stopped first.
    pub finished: bool,
}

impl Audit {
    pub fn run<'a>(
        input: StudyInput<'a>,
        base: &'a Variant,
        length: Option<Nanos>,
        runner: &'a mut StudyRunner,
    ) -> Result<Self, StudyError> {
        let faults = Fault::all(base.settings());
        runner.plan(4 * faults.len() + 100);
        let (mut auditor, work) = Auditor::new(Experiment::of(input, base), length, runner)?;
        let (mut all, mut skipped) = (Vec::new(), Vec::new());
        for fault in faults {
            match auditor.try_fault(&fault) {
                Ok(runs) => all.extend(runs.map(|runs| (fault, runs))),
                Err(StudyError::Refusal(_) | StudyError::Halted { .. }) => skipped.push(fault),
                Err(error) => return Err(error),
            }
        }
        auditor.rank(&mut all);

        let with_limits = WORST.max((TRIALS_FOR_LIMITS * CHEAP / work / TRIALS_PER_LIMIT) as usize);
        let (mut outcomes, mut map) = (Vec::<Outcome>::new(), None);
        for (fault, runs) in all {
            let mut outcome = auditor.outcome(fault, &runs)?;
            let (fault, is_down) = (&outcome.fault, outcome.down > 0);
            if is_down && outcomes.len() < with_limits {
                (outcome.survives, outcome.safe_load) =
                    (auditor.survives(fault)?, auditor.safe_load(fault)?);
            }
            if is_down {
                let mut known = Vec::from_iter(outcomes.iter().filter_map(|it| it.cure.clone()));
                known.dedup();
                outcome.cure = auditor.first_cure(&runs, known)?;
            }
            if map.is_none() && fault.kind.has_length() && !auditor.runner.is_stopped() {
                map = Some(auditor.map(fault, &runs)?);
            }
            if is_down && outcome.cure.is_none() && outcomes.len() < WORST {
                outcome.cure = auditor.search_for_cure(&runs)?;
            }
            if let Some(cure) = &outcome.cure {
                let cured = runs.experiment.with(&cure.settings())?.named(cure.name());
                outcome.toml = runs.experiment.to_toml(&[&cured])?;
            }
            outcomes.push(outcome);
        }
        Ok(Self {
            length: auditor.length,
            outcomes,
            skipped,
            map,
            finished: !auditor.runner.is_stopped(),
        })
    }
}
