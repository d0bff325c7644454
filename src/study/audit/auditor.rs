//! What one fault does to a system, how much of it the system survives, and what cures it.

use super::faults::{self, Fault};
use crate::metrics::{Harm, Metric, Trial, Visibility};
use crate::model::settings::Arrival;
use crate::scenario::Setting;
use crate::study::advice::{self, Change, Ownership, Search, StandIn, Trials, Tuning};
use crate::study::experiment::{Experiment, Runs};
use crate::study::sweep::{Dimension, StudyResults, Sweep};
use crate::study::{StudyError, StudyRunner};
use crate::units::Nanos;

const LEAD_IN: Nanos = Nanos::from_secs(5);
/// By default a fault outlasts every client's timeout, within these bounds.
const SHORTEST_FAULT: Nanos = Nanos::from_secs(20);
const LONGEST_FAULT: Nanos = Nanos::from_secs(120);
/// A run goes on for this many lengths of the fault, and one that ends in trouble is repeated at
/// this many times its duration, in case it is only slow to drain.
const AFTERMATH: u64 = 5;
const SECOND_LOOK: u64 = 4;
/// The harm at the end, above a quiet day's, of a system that is still down.
const STILL_DOWN: f64 = 0.01;
/// The lengths that are tried, as shares of the whole fault, and the shares of today's load.
const LENGTHS: [f64; 9] = [0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 0.75];
const LOADS: [f64; 9] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
const MAP_LENGTHS: [f64; 6] = [0.025, 0.05, 0.1, 0.25, 0.5, 1.0];
const MAP_LOADS: [f64; 6] = [0.2, 0.4, 0.6, 0.8, 1.0, 1.2];

#[derive(Debug)]
pub struct Outcome {
    pub fault: Fault,
    pub harm: f64,
    pub seeds: usize,
    /// The seeds in which the system is still down at the end.
    pub down: usize,
    /// How long the run goes on after the fault, and how long the system takes to recover.
    pub watched: Nanos,
    pub recovery_s: Option<f64>,
    /// The longest such fault, and the most of today's load, at which every seed recovers. They
    /// are zero if none does, and absent where they were not looked for.
    pub survives: Option<Nanos>,
    pub safe_load: Option<f64>,
    /// A change with which every seed recovers.
    pub cure: Option<Change>,
    /// A scenario that repeats it, with the cure as its second variant.
    pub toml: String,
}

impl Outcome {
    pub fn is_stuck(&self) -> bool {
        self.down == self.seeds
    }
}

pub(super) struct Auditor<'a, 'r> {
    calm: Experiment<'a>,
    start: Nanos,
    pub length: Nanos,
    /// The harm of the last tenth of a run with no fault.
    usual_harm: f64,
    seeds: u64,
    pub runner: &'a mut StudyRunner<'r>,
}

impl<'a, 'r> Auditor<'a, 'r> {
    /// Also gives the work of one trial.
    pub fn new(
        base: Experiment<'a>,
        length: Option<Nanos>,
        runner: &'a mut StudyRunner<'r>,
    ) -> Result<(Self, u64), StudyError> {
        let (system, plan) = (base.variant.settings(), &base.variant.plan);
        if system.groups.iter().all(|group| matches!(group.arrival, Arrival::Once { .. })) {
            return Err(StudyError::NoTraffic);
        }
        let timeouts =
            system.groups.iter().map(|it| it.call.timeout).filter(|it| *it != Nanos::NEVER);
        let outlasting = timeouts.max().unwrap_or_default().times(2);
        let length = length.unwrap_or(outlasting.clamp(SHORTEST_FAULT, LONGEST_FAULT));
        let starts = system.groups.iter().map(|it| it.start).filter(|it| *it < plan.duration);
        let start = starts.max().unwrap_or_default() + LEAD_IN;
        let duration = start + length + length.max(SHORTEST_FAULT).times(AFTERMATH);

        let mut settings = advice::removing(plan.marks.iter().map(|event| &event.name));
        let of_the_incident = ["expect", "notes", "observed"]
            .into_iter()
            .filter(|key| base.variant.tree.get(key).is_some());
        settings.extend(of_the_incident.map(|key| Setting::new(&[key], "none")));
        settings.extend([
            lasting(duration),
            Setting::new(&["bin"], plan.bin.max(Nanos::SECOND).to_string()),
        ]);
        let ending = system.groups.iter().filter(|group| group.until != Nanos::NEVER);
        settings
            .extend(ending.map(|group| Setting::new(&["clients", &group.name, "until"], "none")));
        // A rate that follows a recording would bring that incident along.
        settings.extend(
            faults::load(system, 1.0)
                .filter(|_| !base.variant.observed.is_empty())
                .unwrap_or_default(),
        );
        let mut calm = Runs::of(base.with(&settings)?);
        calm.extend_to(1, runner)?;
        // A connected client does nothing until a fault makes it.
        let work = calm.work()?
            + if system.has_connected_clients() { 4 * system.client_count() } else { 0 };
        let seeds = advice::affordable_seeds(work);
        calm.extend_to(seeds.min(3), runner)?;
        if calm.figures().never_recovers() {
            return Err(StudyError::Unhealthy);
        }
        let usual_harm = calm.figures().get(Metric::LastTenthHarm).unwrap_or_default();
        Ok((Self { calm: calm.experiment, start, length, usual_harm, seeds, runner }, work))
    }

    /// Nothing if the load cannot be changed.
    fn with(
        &self,
        fault: &Fault,
        length: Nanos,
        load: f64,
    ) -> Result<Option<Experiment<'a>>, StudyError> {
        let Some(settings) = faults::load(self.calm.variant.settings(), load) else {
            return Ok(None);
        };
        let system = if load == 1.0 { self.calm.clone() } else { self.calm.with(&settings)? };
        Ok(Some(system.with(&fault.event(system.variant.settings(), self.start, length))?))
    }

    fn is_down(&self, runs: &Runs, trial: &Trial) -> bool {
        let read = |metric: Metric| metric.read(Visibility::FULL, &runs.run.plan, trial).number();
        // A client that is still offline makes no new call that could show harm.
        let is_harmed = self.calm.variant.settings().has_connected_clients()
            || read(Metric::LastTenthHarm).is_none_or(|harm| harm > self.usual_harm + STILL_DOWN);
        read(Metric::Recovered) == Some(0.0) && is_harmed
    }

    fn down(&self, runs: &Runs) -> usize {
        runs.run.trials.iter().filter(|trial| self.is_down(runs, trial)).count()
    }

    /// Its trials: one or two if the system recovers, and otherwise all. Nothing after a stop.
    pub fn try_fault(&mut self, fault: &Fault) -> Result<Option<Runs<'a>>, StudyError> {
        let Some(mut runs) = self.with(fault, self.length, 1.0)?.map(Runs::of) else {
            return Ok(None);
        };
        runs.extend_to(self.seeds.div_ceil(8), self.runner)?;
        if self.down(&runs) > 0 {
            let duration = runs.run.plan.duration.times(SECOND_LOOK);
            let mut longer = Runs::of(runs.experiment.with(&[lasting(duration)])?);
            // A backlog that outgrows memory is not draining.
            let has_run = longer.extend_to(1, self.runner).is_ok();
            if has_run && self.down(&longer) == 0 && self.is_down(&runs, &runs.run.trials[0]) {
                runs = longer;
            }
            runs.extend_to(if self.down(&runs) > 0 { self.seeds } else { 2 }, self.runner)?;
        }
        Ok(Some(runs).filter(|_| !self.runner.is_stopped()))
    }

    /// By the share of seeds that stay down, and then by harm. Of harms that do not differ, a fault
    /// at the service that stays overloaded comes first: the others only set that one off.
    pub fn rank(&self, all: &mut [(Fault, Runs)]) {
        let down = |runs: &Runs| self.down(runs) as f64 / runs.run.trials.len() as f64;
        let lost = |runs: &Runs| runs.harm() * runs.run.plan.duration.secs();
        let descending = |value: f64| std::cmp::Reverse(value.to_bits());
        all.sort_by_cached_key(|(_, runs)| (descending(down(runs)), descending(lost(runs))));
        let Some(worst) = all.first().map(|it| it.1.harm()) else { return };
        let is_level = |runs: &Runs| down(runs) == 1.0 && !Harm::gap_matters(runs.harm(), worst);
        let level = all.iter().take_while(|it| is_level(&it.1)).count();
        all[..level]
            .sort_by_key(|(fault, runs)| (most_wasteful(runs) != Some(&fault.service), fault.kind));
    }

    pub fn outcome(&self, fault: Fault, runs: &Runs) -> Result<Outcome, StudyError> {
        let (plan, down) = (&runs.run.plan, self.down(runs));
        Ok(Outcome {
            harm: runs.harm(),
            seeds: runs.run.trials.len(),
            down,
            watched: plan.duration - plan.fault_end().unwrap_or_default(),
            recovery_s: runs.figures().get(Metric::RecoveryTime).filter(|_| down == 0),
            survives: Some(self.length).filter(|_| down == 0 && fault.kind.has_length()),
            safe_load: Some(1.0).filter(|_| down == 0),
            cure: None,
            toml: runs.experiment.to_toml(&[])?,
            fault,
        })
    }

    /// Whether every seed does. It stops at the first that does not.
    fn recovers(&mut self, experiment: Experiment, seeds: u64) -> Result<bool, StudyError> {
        let mut runs = Runs::of(experiment);
        for seeds in [1, seeds] {
            if runs.extend_to(seeds, self.runner).is_err() || self.down(&runs) > 0 {
                return Ok(false);
            }
        }
        Ok(!self.runner.is_stopped())
    }

    /// The highest of some rising values at which it recovers, by bisection, or else zero.
    fn highest(
        &mut self,
        values: &[f64],
        at: impl Fn(&Self, f64) -> Result<Option<Experiment<'a>>, StudyError>,
    ) -> Result<Option<f64>, StudyError> {
        let (mut holds, mut open) = (0.0, values);
        while let Some(&value) = open.get(open.len() / 2) {
            let Some(experiment) = at(self, value)? else { return Ok(None) };
            match self.recovers(experiment, self.seeds.div_ceil(3).max(2))? {
                true => (holds, open) = (value, &open[open.len() / 2 + 1..]),
                false => open = &open[..open.len() / 2],
            }
        }
        Ok(Some(holds).filter(|_| !self.runner.is_stopped()))
    }

    pub fn survives(&mut self, fault: &Fault) -> Result<Option<Nanos>, StudyError> {
        if !fault.kind.has_length() {
            return Ok(None);
        }
        let share =
            self.highest(&LENGTHS, |it, share| it.with(fault, it.length.scaled(share), 1.0))?;
        Ok(share.map(|share| self.length.scaled(share)))
    }

    pub fn safe_load(&mut self, fault: &Fault) -> Result<Option<f64>, StudyError> {
        self.highest(&LOADS, |it, share| it.with(fault, it.length, share))
    }

    /// The first of some changes with which every seed recovers.
    pub fn first_cure(
        &mut self,
        runs: &Runs,
        known: Vec<Change>,
    ) -> Result<Option<Change>, StudyError> {
        for change in known {
            // A gentler deploy cannot be applied to any other fault.
            let Ok(changed) = runs.experiment.with(&change.settings()) else { continue };
            if self.recovers(changed, self.seeds)? {
                return Ok(Some(change));
            }
        }
        Ok(None)
    }

    pub fn search_for_cure(&mut self, runs: &Runs) -> Result<Option<Change>, StudyError> {
        let stand_in = StandIn::of(runs, self.runner)?;
        self.runner.plan(100);
        let (trials, ownership) = (Trials::new(stand_in, 3, self.runner), &Ownership::default());
        let mut search = Search { trials, ownership, tuning: Tuning::UsualValues };
        let found = Vec::from_iter(search.cure());
        self.first_cure(runs, found)
    }

    pub fn map(&mut self, fault: &Fault, runs: &Runs) -> Result<Sweep, StudyError> {
        let lengths = MAP_LENGTHS.map(|share| self.length.scaled(share));
        let can_vary = faults::load(self.calm.variant.settings(), 0.5).is_some();
        let loads = if can_vary { &MAP_LOADS[..] } else { &[1.0] };
        let percent = |share: &f64| format!("{:.0}%", 100.0 * share);
        let dimensions = vec![
            Dimension {
                path: "length of the fault".into(),
                values: lengths.map(|it| it.to_string()).into(),
            },
            Dimension {
                path: "share of today's load".into(),
                values: loads.iter().map(percent).collect(),
            },
        ];
        let (mut points, mut variants) = (Vec::new(), Vec::new());
        let name = format!("{} at {}", fault.kind, fault.service);
        for (length, load) in
            lengths.iter().flat_map(|length| loads.iter().map(move |it| (length, it)))
        {
            let experiment = self.with(fault, *length, *load)?;
            let experiment =
                experiment.map(|it| it.with(&[lasting(runs.run.plan.duration)])).transpose()?;
            variants.extend(experiment.map(|it| it.named(name.clone()).variant));
            points.push(vec![length.to_string(), percent(load)]);
        }
        let mut results = StudyResults::new(&["length", "load"]);
        self.runner
            .simulate(&variants, |at, run| results.add(&variants[at], points[at].clone(), &run))?;
        Ok(Sweep { dimensions, variants: vec![name], replaced: None, results })
    }
}

fn lasting(duration: Nanos) -> Setting {
    Setting::new(&["duration"], duration.to_string())
}

/// The service whose workers spend the largest share of their time on work that nobody waits for.
fn most_wasteful<'a>(runs: &'a Runs) -> Option<&'a String> {
    let services = &runs.run.trials.first()?.server.as_ref()?.services;
    let shares =
        services.iter().map(|it| it.share_of_workers(it.work.wasted).number().unwrap_or(0.0));
    let (service, _) =
        runs.run.plan.graph.services.iter().zip(shares).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(&service.name)
}
