//! Counts one group's calls of one kind, where there are several kinds. The model counts by group.

use super::bands::BinLatency;
use super::kinds::Segment;
use super::plan::Plan;
use super::series::ClientBin;
use crate::model::clients::{Call, ClientTally, GroupState};
use crate::policy::reply::Reply;
use crate::policy::retry::GiveUp;
use crate::units::Nanos;

pub(super) struct OpenBin {
    pub at_start: ClientTally,
    pub latency: BinLatency,
}

impl OpenBin {
    pub fn new(plan: &Plan) -> Self {
        Self { at_start: ClientTally::default(), latency: BinLatency::new(plan) }
    }

    pub fn close(&mut self, state: &GroupState) -> ClientBin {
        ClientBin {
            tally: state.tally - std::mem::replace(&mut self.at_start, state.tally),
            in_flight: state.in_flight,
            waiting: state.waiting,
            connected: state.connections.map(|it| it.connected),
            ..self.latency.take()
        }
    }
}

pub(super) struct SegmentRecorder {
    /// The group, if these calls are its handshakes.
    connected_group: Option<usize>,
    state: GroupState,
    bin: OpenBin,
}

impl SegmentRecorder {
    pub fn new(plan: &Plan, segment: &Segment) -> Self {
        let connected_group = segment.objective.handshakes.then_some(segment.group);
        Self { connected_group, state: GroupState::default(), bin: OpenBin::new(plan) }
    }

    pub fn state(&self, groups: &[GroupState]) -> GroupState {
        let connections = self.connected_group.and_then(|group| groups[group].connections);
        GroupState { connections, ..self.state }
    }

    pub fn close_bin(&mut self, groups: &[GroupState]) -> ClientBin {
        self.bin.close(&self.state(groups))
    }

    pub fn call_arrived(&mut self) {
        self.state.tally.calls += 1;
    }

    pub fn attempt_sent(&mut self, call: &Call) {
        let retries = u64::from(call.attempts > 1);
        self.state.tally.attempts += 1;
        self.state.tally.retries += retries;
        self.state.in_flight += 1;
        self.state.waiting -= retries;
    }

    pub fn attempt_ended(&mut self) {
        self.state.in_flight -= 1;
    }

    pub fn attempt_failed(&mut self, reply: &Reply, backed_off: bool) {
        self.state.tally.count_failure(reply);
        self.state.tally.backoffs += u64::from(backed_off);
        self.state.waiting += 1;
    }

    pub fn gave_up(&mut self, call: &Call, reason: GiveUp) {
        self.state.tally.count_giving_up(reason);
        self.state.waiting -= u64::from(call.attempts > 0);
    }

    pub fn succeeded(&mut self, latency: Nanos) {
        self.state.tally.succeeded += 1;
        self.bin.latency.record(latency);
    }
}
