//! Reads a metric from a trial, for the whole run or for a part of it, and compares values.
//!
//! The metrics themselves are listed in [`super::catalog`].

use std::fmt;

use super::definition::Source;
use super::{
    Better, Cell, GraphServiceId, GroupStats, Metric, Plan, Scope, ServiceStats, Trial, Unit,
    Visibility,
};
use crate::units::Id;

/// Past this share of failures, the gap that matters grows no further.
const MANY_FAILURES: f64 = 0.2;

/// A metric of the whole run or of a part of it. It prints as `[expect]` names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub scope: Scope,
    pub metric: Metric,
}

impl From<Metric> for Column {
    fn from(metric: Metric) -> Self {
        Self { scope: Scope::Run, metric }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.metric.name();
        match &self.scope {
            Scope::Run => f.write_str(name),
            Scope::Judged => write!(f, "judged.{name}"),
            Scope::Group(group) => write!(f, "groups.{group}.{name}"),
            Scope::Request(request) => write!(f, "requests.{request}.{name}"),
            Scope::Segment { group, request } => {
                write!(f, "groups.{group}.requests.{request}.{name}")
            }
            Scope::Service(service) => write!(f, "services.{service}.{name}"),
        }
    }
}

impl serde::Serialize for Column {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Column {
    pub fn read(&self, visibility: Visibility, plan: &Plan, trial: &Trial) -> Cell {
        self.metric.read_in(&self.scope, visibility, plan, trial)
    }
}

impl Metric {
    /// Those of the whole run, in the order of the CSV's columns.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(|metric| !metric.is_of_services())
    }

    pub fn of_services() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(|metric| metric.is_of_services())
    }

    fn is_of_services(self) -> bool {
        matches!(self.source(), Source::Service(_) | Source::OverNeeded(_))
    }

    /// Those that a client group and a kind of request have too.
    pub fn of_groups() -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(|metric| metric.is_of_groups())
    }

    /// The counts of calls that gave up, by reason.
    pub fn give_up_reasons() -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(|metric| metric.topic() == Self::GaveUpAttempts.topic())
    }

    /// For a percentile of call latency, the share of the successes that lie beyond it.
    pub fn tail(self) -> Option<f64> {
        let tails = [
            (Self::CallP50, 0.5),
            (Self::CallP90, 0.1),
            (Self::CallP99, 0.01),
            (Self::CallMax, 0.0),
        ];
        tails.into_iter().find(|tail| tail.0 == self).map(|tail| tail.1)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|metric| metric.name() == name)
    }

    pub fn is_of_groups(self) -> bool {
        matches!(
            self.source(),
            Source::Tally(_) | Source::Rate(_) | Source::Calls(_) | Source::Health(_)
        )
    }

    /// Its value for a whole trial.
    pub fn read(self, visibility: Visibility, plan: &Plan, trial: &Trial) -> Cell {
        let server = trial.server.as_ref();
        match self.source() {
            _ if !self.is_visible(visibility) => Cell::Empty,
            Source::Trial(read) => read(plan, trial),
            Source::Herd(read) => trial.herd.as_ref().map(read).into(),
            Source::Server(read) => server.map(read).into(),
            Source::ServerTally(read) => server.map(|it| read(&it.totals.tally)).into(),
            Source::Generator(read) => trial.generator.as_ref().map(read).into(),
            Source::Service(_) | Source::OverNeeded(_) => Cell::Empty,
            Source::Tally(_) | Source::Rate(_) | Source::Calls(_) | Source::Health(_) => {
                self.read_calls(&trial.clients.all, trial)
            }
        }
    }

    /// Its value for a part of a trial.
    pub fn read_in(
        self,
        scope: &Scope,
        visibility: Visibility,
        plan: &Plan,
        trial: &Trial,
    ) -> Cell {
        match scope {
            Scope::Run => self.read(visibility, plan, trial),
            Scope::Service(name) => (plan.graph.service(name))
                .map(|service| self.read_service(visibility, plan, trial, service))
                .into(),
            Scope::Judged | Scope::Group(_) | Scope::Request(_) | Scope::Segment { .. } => {
                self.read_of(scope.calls(plan, trial), visibility, trial)
            }
        }
    }

    /// Its value for some of a trial's calls.
    pub fn read_of(
        self,
        calls: Option<&GroupStats>,
        visibility: Visibility,
        trial: &Trial,
    ) -> Cell {
        calls.filter(|_| self.is_visible(visibility)).map(|it| self.read_calls(it, trial)).into()
    }

    /// Its value for a service.
    pub fn read_service(
        self,
        visibility: Visibility,
        plan: &Plan,
        trial: &Trial,
        service: GraphServiceId,
    ) -> Cell {
        let Some(stats) = trial.server.as_ref().and_then(|it| it.services.get(service.index()))
        else {
            return Cell::Empty;
        };
        let kinds = match &trial.clients.kinds[..] {
            [] => std::slice::from_ref(&trial.clients.all),
            kinds => kinds,
        };
        let needed =
            stats.needed(&plan.graph.services[service], kinds.iter().map(|it| it.tally.calls));
        self.read_stats(stats, visibility.calls.then_some(needed))
    }

    /// Its value for a service of which the clients' calls needed so many requests.
    pub fn read_stats(self, stats: &ServiceStats, needed: Option<f64>) -> Cell {
        match self.source() {
            Source::Service(read) => read(stats),
            Source::OverNeeded(read) => {
                needed.map(|it| Cell::quotient(read(stats) as f64, it)).into()
            }
            Source::Tally(_)
            | Source::Rate(_)
            | Source::Calls(_)
            | Source::Health(_)
            | Source::Trial(_)
            | Source::Herd(_)
            | Source::Server(_)
            | Source::ServerTally(_)
            | Source::Generator(_) => Cell::Empty,
        }
    }

    fn read_calls(self, stats: &GroupStats, trial: &Trial) -> Cell {
        match self.source() {
            Source::Tally(read) => read(&stats.tally).into(),
            Source::Rate(read) => {
                Cell::quotient(read(&stats.tally) as f64, trial.clients.elapsed.secs())
            }
            Source::Calls(read) => read(stats),
            Source::Health(read) => stats.health.as_ref().map(read).into(),
            Source::Trial(_)
            | Source::Herd(_)
            | Source::Server(_)
            | Source::ServerTally(_)
            | Source::Generator(_)
            | Source::Service(_)
            | Source::OverNeeded(_) => Cell::Empty,
        }
    }

    /// `serve` cannot tell a retry from a first try.
    fn is_visible(self, visibility: Visibility) -> bool {
        use Metric::{Amplification, BackendAmplification, PeakRetries, Retries};
        let of_retries =
            matches!(self, Amplification | BackendAmplification | Retries | PeakRetries);
        visibility.calls
            || !(of_retries || self == Self::Harm || matches!(self.source(), Source::Health(_)))
    }

    /// By how much `ours` is better than `theirs`, and the least gap between them that matters.
    pub fn gain(self, ours: f64, theirs: f64) -> Option<(f64, f64)> {
        // A call takes under one attempt only where calls are refused or held back: no merit.
        let least = if self.unit() == Unit::Multiple { 1.0 } else { 0.0 };
        let (ours, theirs) = (ours.max(least), theirs.max(least));
        let (gain, absolute, relative) = match self.better() {
            Better::Higher(absolute, relative) => (ours - theirs, absolute, relative),
            Better::Lower(absolute, relative) => (theirs - ours, absolute, relative),
            Better::Neither => return None,
        };
        let size = match (self.unit(), self.better()) {
            // Of the failures, so that 99.9% beats 99% but 52% is level with 51%.
            (Unit::Share, Better::Higher(..)) => (1.0 - ours.min(theirs)).min(MANY_FAILURES),
            _ => ours.max(theirs),
        };
        Some((gain, absolute.max(relative * size)))
    }
}
