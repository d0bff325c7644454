//! How the clients tell of each attempt and call, and of where a group stands.

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::presence::ConnectionTally;
use crate::model::tally::ClientTally;
use crate::policy::outcome::{CallResult, Outcome};
use crate::policy::reply::Reply;
use crate::policy::retry::GiveUp;
use crate::units::Nanos;

/// Hears of every call as it arrives, and of every attempt and call as it ends.
pub trait Observer {
    fn attempt_ended(&mut self, call: &Call, sent: Nanos, now: Nanos, outcome: Outcome);
    fn call_arrived(&mut self, call: &Call);
    fn call_ended(&mut self, call: &Call, now: Nanos, result: CallResult);
    fn retry_scheduled(&mut self, at: Nanos);

    // The rest are for an observer that keeps tallies of its own.
    fn attempt_sent(&mut self, _: &Call) {}
    /// `backed_off` says whether the backoff had a say in the wait for a retry.
    fn attempt_failed(&mut self, _: &Call, _: &Reply, _backed_off: bool) {}
    fn gave_up(&mut self, _: &Call, _: GiveUp) {}
}

/// Where a group stands at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupState {
    pub tally: ClientTally,
    pub in_flight: u64,
    /// Calls asleep before a retry.
    pub waiting: u64,
    /// The share of the budget that is left, as a mean over a sample of clients.
    pub budget_level: Option<f64>,
    /// The share of breakers that are open, over the same sample.
    pub breakers_open: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connections: Option<ConnectionTally>,
}

/// Of the counts. Shares do not add.
impl std::iter::Sum for GroupState {
    fn sum<I: Iterator<Item = Self>>(groups: I) -> Self {
        groups.fold(Self::default(), |sum, group| Self {
            tally: sum.tally + group.tally,
            in_flight: sum.in_flight + group.in_flight,
            waiting: sum.waiting + group.waiting,
            connections: ConnectionTally::sum(sum.connections, group.connections),
            ..sum
        })
    }
}
