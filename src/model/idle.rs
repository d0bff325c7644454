//! How long a call takes when nothing is wrong and nothing else is going on.

use std::sync::Arc;

use super::clients::{Call, Observer};
use super::settings::{Arrival, CallPolicy, Degraded, GroupSpec, Role, Settings};
use super::system::System;
use super::timeline::{Phase, Timeline};
use crate::policy::outcome::{CallResult, Outcome};
use crate::units::{Dist, Nanos, Size};

/// Enough calls to place the 99th percentile within about a tenth.
const CALLS: usize = 2000;
/// If the first quarter of them are all this quick, the exact figure is too small to matter.
const QUICK: Nanos = Nanos::from_millis(100);
/// A bound on the work, for a system in which one call takes very many steps.
const STEPS: usize = 500_000;

/// The p99 latency of one group's calls, made one at a time. It is the same under every seed.
pub fn p99_latency(settings: &Settings, group: &GroupSpec) -> Nanos {
    let settings = Arc::new(alone(settings, group));
    let phase = Phase { at: Nanos::ZERO, settings, actions: Vec::new() };
    let timeline = Arc::new(Timeline { phases: vec![phase] });
    let mut seen = Successes(Vec::new());
    let mut system = System::new(&timeline, 1, &mut seen);
    for _ in 0..STEPS {
        let now = system.next_wake();
        let is_quick = seen.0.len() == CALLS / 4 && seen.0.iter().all(|latency| *latency < QUICK);
        if now == Nanos::NEVER || seen.0.len() == CALLS || is_quick {
            break;
        }
        system.step(now, &mut seen);
    }
    seen.0.sort_unstable();
    seen.0.get(seen.0.len() * 99 / 100).copied().unwrap_or_default()
}

/// The same for calls of one kind, made as this group would make them.
pub fn p99_latency_of_kind(settings: &Settings, group: &GroupSpec, kind: u8) -> Nanos {
    let mut settings = settings.clone();
    settings.kinds.iter_mut().for_each(|kind| kind.then = None);
    p99_latency(&settings, &GroupSpec { mix: vec![(kind, 1.0)], ..group.clone() })
}

/// One patient client in a loop, and a server that refuses and fails nothing.
fn alone(settings: &Settings, group: &GroupSpec) -> Settings {
    let client = GroupSpec {
        // Randomness is keyed by name, and like groups should get the same answer.
        name: String::new(),
        count: 1,
        start: Nanos::ZERO,
        until: Nanos::NEVER,
        arrival: Arrival::Loop { within: Nanos::ZERO, think: Dist::Fixed(Nanos::ZERO) },
        call: CallPolicy::ONE_TRY,
        throttle: None,
        in_flight: None,
        ..group.clone()
    };
    let mut idle = Settings { groups: vec![client], ..settings.clone() };
    idle.maintenance.active = false;
    for service in &mut idle.services {
        service.limits.clear();
        (service.balancer.health, service.balancer.shed) = (None, None);
        service.balancer.outlier = None;
        let fleet = &mut service.fleet;
        fleet.autoscale = None;
        // Only a fan-out needs more than one instance for one call.
        if service.role != Role::Dependency {
            fleet.count = 1;
        }
        (fleet.down, fleet.stalled, fleet.degraded) = (0, false, Degraded::NONE);
        fleet.crash_above = Size::UNLIMITED;
        fleet
            .work_by_kind
            .iter_mut()
            .chain([&mut fleet.work])
            .for_each(|work| work.error_rate = 0.0);
        // On an idle system, entries that can expire have.
        fleet.cache.iter_mut().for_each(|cache| cache.starts_warm &= cache.ttl == Nanos::NEVER);
    }
    idle
}

struct Successes(Vec<Nanos>);

impl Observer for Successes {
    fn call_ended(&mut self, call: &Call, now: Nanos, result: CallResult) {
        self.0.extend(result.is_success().then(|| now - call.due));
    }

    fn call_arrived(&mut self, _: &Call) {}

    fn attempt_ended(&mut self, _: &Call, _: Nanos, _: Nanos, _: Outcome) {}

    fn retry_scheduled(&mut self, _: Nanos) {}
}
