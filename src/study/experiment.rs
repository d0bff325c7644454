//! One variant with changes on top of it, as `advise` and `audit` resolve, run and write it.

use super::runner::Job;
use super::{StudyError, StudyInput, StudyRunner, checks};
use crate::metrics::{Figures, Metric, VariantRun, Visibility};
use crate::scenario::{BASE, Overrides, Patch, ScenarioError, Setting, Variant};

/// The name of a baseline that its file does not name.
const TODAY: &str = "today";

#[derive(Clone)]
pub(super) struct Experiment<'a> {
    input: StudyInput<'a>,
    source: &'a str,
    overrides: Overrides,
    pub variant: Variant,
}

impl<'a> Experiment<'a> {
    pub fn of(input: StudyInput<'a>, base: &'a Variant) -> Self {
        let name = if base.name == BASE { TODAY } else { &base.name };
        let variant = Variant { name: name.into(), ..base.clone() };
        Self { input, source: &base.name, overrides: input.overrides.clone(), variant }
    }

    pub fn with(&self, settings: &[Setting]) -> Result<Self, ScenarioError> {
        let overrides = self.overrides.then(Patch::of("advice", settings)?);
        let variant = self.input.scenario.variant(self.source, &overrides)?;
        let variant =
            Variant { name: self.variant.name.clone(), ..variant.judged_by(self.input.idle) };
        Ok(Self { input: self.input, source: self.source, overrides, variant })
    }

    /// Under a name that is not its present one.
    pub fn named(mut self, name: String) -> Self {
        self.variant.name = if name == self.variant.name { name + "-again" } else { name };
        self
    }

    /// Fails unless the scenario can have a setting or a table at this dotted path.
    pub fn check_path(&self, path: &str) -> Result<(), ScenarioError> {
        let overrides = self.overrides.then(Patch::parse(path, &format!("{path} = \"none\""))?);
        self.input.scenario.merged(self.source, &overrides).map(drop)
    }

    /// A scenario with this as its first variant.
    pub fn to_toml(&self, others: &[&Self]) -> Result<String, ScenarioError> {
        let all = [self].into_iter().chain(others.iter().copied());
        let all: Vec<_> = all.map(|it| (it.variant.name.as_str(), &it.overrides)).collect();
        self.input.scenario.forks_to_toml(self.source, &all)
    }
}

/// An experiment at full size, and its trials so far under the scenario's own seeds.
pub(super) struct Runs<'a> {
    pub experiment: Experiment<'a>,
    pub run: VariantRun,
    /// What each trial counts for in the study's plan.
    pub weight: usize,
}

impl<'a> Runs<'a> {
    pub fn of(experiment: Experiment<'a>) -> Self {
        Self { run: experiment.variant.empty_run(), experiment, weight: 1 }
    }

    pub fn rename(&mut self, name: String) {
        self.experiment = self.experiment.clone().named(name);
        self.run.name.clone_from(&self.experiment.variant.name);
    }

    pub fn extend_to(&mut self, seeds: u64, runner: &mut StudyRunner) -> Result<(), StudyError> {
        let jobs = Vec::from_iter(Job::each(
            &self.experiment.variant,
            self.run.trials.len() as u64..seeds,
        ));
        runner.run(&jobs, self.weight * jobs.len(), |_, record| {
            let record = record?;
            if let Some(why) = record.trial.halted {
                return Err(StudyError::Halted { variant: self.run.name.clone(), why });
            }
            self.run.add(record);
            Ok(())
        })
    }

    /// What its first trial took, in attempts.
    pub fn work(&self) -> Result<u64, StudyError> {
        match self.run.trials.first().ok_or(StudyError::Stopped)?.clients.all.tally.calls {
            0 if !self.experiment.variant.settings().has_connected_clients() => {
                Err(StudyError::NoCalls)
            }
            _ => Ok(checks::cost(&self.run)),
        }
    }

    pub fn figures(&self) -> Figures {
        Figures::of(Visibility::FULL, &self.run)
    }

    pub fn harm(&self) -> f64 {
        self.figures().get(Metric::Harm).unwrap_or_default()
    }
}
