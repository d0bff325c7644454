//! What a search simulates in place of a large incident: a shorter run of a smaller copy.

use super::change::Change;
use crate::metrics::expect::Expectation;
use crate::metrics::{Plan, Unit};
use crate::model::settings::Arrival;
use crate::scenario::{Setting, Variant};
use crate::study::experiment::{Experiment, Runs};
use crate::study::smaller::Scale;
use crate::study::{StudyError, StudyRunner};
use crate::units::Nanos;

/// The work of a trial that is cheap enough to search with, in attempts.
pub(in crate::study) const CHEAP: u64 = 150_000;
/// A trial is at least so many times cheaper than the real run. The fewer workers a copy has, the
/// more calls a short queue or a small pool loses by chance, so it is no smaller than it must be.
const LEAST_SAVING: f64 = 130.0;
/// A shortened run goes on for at least this long after its last change.
const AFTERMATH: Nanos = Nanos::from_secs(180);
/// The share of the run by which a deploy that was made slower must have ended.
const DEPLOYED_BY: f64 = 0.8;
/// A search reads no time series.
const BINS: u64 = 50;

#[derive(Clone)]
pub(in crate::study) struct StandIn<'a> {
    pub full: Experiment<'a>,
    pub scale: Scale,
    /// What shortens the run, and the share of it that is left.
    pub shortening: Vec<Setting>,
    kept: f64,
    real_work: u64,
    real_harm: f64,
}

impl<'a> StandIn<'a> {
    /// For an experiment that has had a trial.
    pub fn of(real: &Runs<'a>, runner: &mut StudyRunner) -> Result<Self, StudyError> {
        let (full, is_costly) = (real.experiment.clone(), real.work()? > CHEAP);
        let Plan { duration, bin, .. } = full.variant.plan;
        let end =
            settled_by(&full.variant).filter(|_| is_costly).map_or(duration, |it| it.min(duration));
        let time = |key, time: Nanos| Setting::new(&[key], time.to_string());
        let shortening = vec![time("duration", end), time("bin", bin.max(Nanos(end.0 / BINS)))];
        // Expectations are about the run as it is.
        let (shortening, kept) =
            match full.variant.expect.is_empty() && full.with(&shortening).is_ok() {
                true => (shortening, end.secs() / duration.secs()),
                false => (Vec::new(), 1.0),
            };
        let saving = LEAST_SAVING.max(real.work()? as f64 / CHEAP as f64);
        let smallest = Scale(Scale::SMALLEST.0.min((saving * kept) as u32));
        let scale = if is_costly {
            Scale::checked(&full.variant, smallest, &real.run.series, runner)
        } else {
            Scale::FULL
        };
        Ok(Self { full, scale, shortening, kept, real_work: real.work()?, real_harm: real.harm() })
    }

    /// The next larger copy, short of the real thing.
    pub fn larger(&self) -> Option<Self> {
        let scale = *Scale::ladder(&self.full.variant, Scale(self.scale.0 / 2)).first()?;
        Some(Self { scale, ..self.clone() })
    }

    /// The work of one of its trials, in attempts.
    pub fn work(&self) -> u64 {
        (self.real_work as f64 / self.saving()) as u64
    }

    /// How many times cheaper it is than the real thing.
    pub fn saving(&self) -> f64 {
        f64::from(self.scale.0) / self.kept
    }

    /// Nothing if the scenario cannot take the change, or the copy is too small to show it.
    pub fn with(&self, change: &Change) -> Option<Variant> {
        let real =
            self.full.with(&[change.settings(), self.shortening.clone()].concat()).ok()?.variant;
        // A slower deploy must not win by being unfinished at the end.
        let in_time = real.plan.duration.scaled(DEPLOYED_BY);
        let mut events = real.plan.marks.iter().zip(&self.full.variant.plan.marks);
        let is_late = events.any(|(new, old)| new.fault_ends > old.fault_ends.max(Some(in_time)));
        let copy = (!is_late && self.scale.suits(&real)).then(|| self.scale.copy(&real))?;
        let is_of_size =
            |it: &Expectation| matches!(it.column.metric.unit(), Unit::Count | Unit::PerSecond);
        let expect =
            real.expect.into_iter().filter(|it| self.scale == Scale::FULL || !is_of_size(it));
        Some(Variant { expect: expect.collect(), ..copy })
    }

    /// The most harm that a change may be credited with removing. Chance can tip a copy into a
    /// collapse that the real system is spared.
    pub fn most_harm(&self) -> f64 {
        if self.scale == Scale::FULL { f64::INFINITY } else { self.real_harm }
    }

    /// The harm of the whole run, if it goes on as a trial ends.
    pub fn whole_harm(&self, harm: Option<f64>, at_the_end: Option<f64>) -> f64 {
        self.kept * harm.unwrap_or(0.0) + (1.0 - self.kept) * at_the_end.unwrap_or(0.0)
    }
}

/// A time by which nothing new is to be expected. Only steady traffic and a fixed fleet have one.
fn settled_by(variant: &Variant) -> Option<Nanos> {
    let (settings, last_phase) = (variant.settings(), variant.timeline.phases.last()?.at);
    let is_steady = |it: &Arrival| {
        matches!(it, Arrival::Poisson { .. } | Arrival::Constant { .. } | Arrival::Loop { .. })
    };
    let changes = settings.groups.iter().flat_map(|group| [group.start, group.until]);
    let last = changes.filter(|at| *at < variant.plan.duration).fold(last_phase, Nanos::max);
    let has_event = variant.plan.faults().next().is_some();
    let is_fixed = settings.services.iter().all(|service| service.fleet.autoscale.is_none());
    (has_event && is_fixed && settings.groups.iter().all(|group| is_steady(&group.arrival)))
        .then(|| last + AFTERMATH)
}
