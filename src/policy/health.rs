//! Health checks: an instance changes state only after several results in a row.

use crate::units::{Nanos, Size};

#[derive(Clone, Debug, PartialEq)]
pub struct HealthSpec {
    pub interval: Nanos,
    /// How long a check may wait in the queue. With no bound, it does not go through the queue.
    pub timeout: Nanos,
    /// The failures in a row after which the instance is killed, as by a liveness probe.
    pub restart_after: Option<u32>,
    pub fall: u32,
    pub rise: u32,
    /// A check fails on an instance with more requests than this, as one behind them would.
    pub max_backlog: Size,
    /// The largest share of the fleet that checks may take out.
    pub max_ejected: f64,
    /// Below this healthy share, health is ignored and every instance gets traffic.
    pub panic_below: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Passed,
    Failed,
}

/// The results in a row that disagree with an instance's present state.
#[derive(Clone, Copy, Debug, Default)]
pub struct CheckStreak(u32);

impl CheckStreak {
    /// Takes a check's result, and says whether the instance now counts as healthy.
    pub fn check(&mut self, spec: &HealthSpec, healthy: bool, check: Check) -> bool {
        let passed = check == Check::Passed;
        self.0 = if passed == healthy { 0 } else { self.0.saturating_add(1) };
        if self.0 >= if healthy { spec.fall } else { spec.rise } { passed } else { healthy }
    }
}

/// The checks in a row that a running instance has failed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Liveness(u32);

impl Liveness {
    pub fn must_restart(&mut self, spec: &HealthSpec, check: Check) -> bool {
        self.0 = if check == Check::Passed { 0 } else { self.0.saturating_add(1) };
        spec.restart_after.is_some_and(|failures| self.0 >= failures)
    }
}
