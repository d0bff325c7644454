//! The calls that came due in one stretch of a run, for an `[expect]` that is confined to it.

use std::fmt;

use super::Metric::{self, *};
use super::latency::LatencyCounts;
use super::{Cell, ClientStats, GroupStats, Latency, Plan, Stretch, Trial, Visibility};
use crate::model::clients::Call;
use crate::policy::outcome::{CallResult, Outcome};
use crate::units::Nanos;

impl Stretch {
    /// What can be told from a set of calls and their attempts.
    pub const METRICS: [Metric; 19] = [
        CallCount,
        Succeeded,
        GaveUp,
        Success,
        GaveUpShare,
        OnTime,
        Goodput,
        Attempts,
        Retries,
        Amplification,
        CallP50,
        CallP90,
        CallP99,
        CallMax,
        Http429,
        Http503,
        Http5xxOther,
        Timeouts,
        ErrorShare,
    ];

    pub fn calls<'a>(self, plan: &Plan, trial: &'a Trial) -> Option<&'a GroupStats> {
        trial.clients.stretches.get(plan.stretches.iter().position(|stretch| *stretch == self)?)
    }

    pub fn read(self, metric: Metric, visibility: Visibility, plan: &Plan, trial: &Trial) -> Cell {
        let Some(all) = self.calls(plan, trial).cloned() else { return Cell::Empty };
        let clients = ClientStats { elapsed: self.to - self.from, all, ..ClientStats::default() };
        metric.read(visibility, plan, &Trial { clients, ..Trial::default() })
    }
}

impl fmt::Display for Stretch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", self.from, self.to)
    }
}

pub(super) struct StretchRecorder {
    stretch: Stretch,
    /// Each group's.
    within: Vec<Option<Nanos>>,
    end: Nanos,
    stats: GroupStats,
    latency: LatencyCounts,
}

impl StretchRecorder {
    pub fn new(stretch: Stretch, plan: &Plan) -> Self {
        let within: Vec<_> = plan.objectives.iter().map(|objective| objective.within).collect();
        let on_time = within.iter().all(Option::is_some).then_some(0);
        let stats = GroupStats { on_time, ..GroupStats::default() };
        Self { stretch, within, end: plan.duration, stats, latency: LatencyCounts::default() }
    }

    fn holds(&self, call: &Call) -> bool {
        let Stretch { from, to, group } = self.stretch;
        (from..to).contains(&call.due) && group.is_none_or(|group| group == call.group)
    }

    fn within(&self, call: &Call) -> Nanos {
        self.within[usize::from(call.group)].unwrap_or(super::objective::LEAST_WITHIN)
    }

    /// Whether the run ends before the call is overdue.
    fn may_be_cut_off(&self, call: &Call) -> bool {
        call.due + self.within(call) > self.end
    }

    pub fn call_arrived(&mut self, call: &Call) {
        if self.holds(call) {
            self.stats.tally.calls += 1;
            self.stats.cut_off += u64::from(self.may_be_cut_off(call));
        }
    }

    pub fn attempt_ended(&mut self, call: &Call, outcome: Outcome) {
        if self.holds(call) {
            let tally = &mut self.stats.tally;
            tally.attempts += 1;
            tally.retries += u64::from(call.attempts > 1);
            if !outcome.is_success() {
                tally.count_outcome(outcome);
            }
        }
    }

    pub fn call_ended(&mut self, call: &Call, now: Nanos, result: CallResult) {
        if !self.holds(call) {
            return;
        }
        self.stats.cut_off -= u64::from(self.may_be_cut_off(call));
        if result.is_success() {
            let on_time = u64::from(now - call.due <= self.within(call));
            self.stats.on_time = self.stats.on_time.map(|calls| calls + on_time);
            self.stats.tally.succeeded += 1;
            self.latency.record(now - call.due);
        } else {
            self.stats.tally.gave_up += 1;
        }
    }

    pub fn latency(&self) -> Latency {
        Latency::from(&self.latency)
    }

    pub fn finish(&self) -> GroupStats {
        GroupStats { call_latency: self.latency().percentiles(), ..self.stats.clone() }
    }
}
