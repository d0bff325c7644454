//! The run's settings over time. Events have already been worked into plain phases.

use std::sync::Arc;

use super::settings::{DeploySpec, Settings};
use crate::units::{Amount, Nanos, ServiceId, Share};

/// Something done once, as opposed to a setting that changes.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Done to a service, by its place in the settings.
    OnService(ServiceId, ServiceAction),
    /// Extra calls from a group, spread over `within`.
    Burst { group: u8, calls: u32, within: Nanos },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServiceAction {
    /// A share of those that lead to the service: for the backend, the clients' own.
    DropConnections(Share),
    FlushQueues,
    FlushCache(Share),
    Restart(Amount),
    Deploy(DeploySpec),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    pub at: Nanos,
    pub settings: Arc<Settings>,
    pub actions: Vec<Action>,
}

/// Phases in order of time; the first is at zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    pub phases: Vec<Phase>,
}

impl Timeline {
    /// The kinds of call that a group can make at any time, in order.
    pub fn kinds_of(&self, group: usize) -> Vec<u8> {
        let mut kinds = Vec::new();
        for settings in self.settings() {
            let spec = &settings.groups[group];
            let drawn = spec.mix.iter().map(|share| share.0);
            kinds.extend(drawn.chain(spec.reconnect_kind).chain(spec.first_kind));
        }
        // A chain that began in one phase goes on by the settings of the next.
        let mut next = 0;
        kinds.sort_unstable();
        kinds.dedup();
        while let Some(&kind) = kinds.get(next) {
            for then in self.settings().filter_map(|it| it.kinds[usize::from(kind)].then) {
                kinds.extend((!kinds.contains(&then)).then_some(then));
            }
            next += 1;
        }
        kinds.sort_unstable();
        kinds
    }

    pub fn initial(&self) -> &Arc<Settings> {
        &self.phases[0].settings
    }

    /// The settings of every phase.
    pub fn settings(&self) -> impl Iterator<Item = &Settings> {
        self.phases.iter().map(|phase| &*phase.settings)
    }
}

/// A place on a timeline.
#[derive(Debug)]
pub struct Cursor {
    timeline: Arc<Timeline>,
    entered: usize,
    next: Nanos,
}

impl Cursor {
    pub fn new(timeline: Arc<Timeline>) -> Self {
        Self { timeline, entered: 0, next: Nanos::ZERO }
    }

    /// When the next phase begins.
    #[inline]
    pub fn next(&self) -> Nanos {
        self.next
    }

    pub fn enter(&mut self) -> Phase {
        let phase = self.timeline.phases[self.entered].clone();
        self.seek(self.entered + 1);
        phase
    }

    /// Switches to a timeline that is the same as this one up to the last phase entered.
    pub fn replace(&mut self, timeline: Arc<Timeline>) {
        let entered = self.timeline.phases[..self.entered].last().map(|phase| phase.at);
        self.timeline = timeline;
        self.seek(self.timeline.phases.partition_point(|phase| Some(phase.at) <= entered));
    }

    /// When the first phase still to come that passes `test` begins.
    pub fn first_time(&self, test: impl Fn(&Settings) -> bool) -> Nanos {
        let ahead = &self.timeline.phases[self.entered..];
        ahead.iter().find(|phase| test(&phase.settings)).map_or(Nanos::NEVER, |phase| phase.at)
    }

    fn seek(&mut self, entered: usize) {
        self.entered = entered;
        self.next = self.timeline.phases.get(entered).map_or(Nanos::NEVER, |phase| phase.at);
    }
}
