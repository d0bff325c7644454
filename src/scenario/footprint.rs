//! The memory that a variant needs whatever the server does, known before it runs.
//!
//! The sizes are rough, and include the room that tables take when they double.

use super::Variant;
use crate::model::settings::{Arrival, GroupSpec, ServiceSpec, Settings};
use crate::model::timeline::Action;
use crate::policy::budget::{BudgetRule, Scope};
use crate::policy::limit::{LimitKey, LimitRule};
use crate::policy::throttle::ThrottleRule;
use crate::units::Nanos;

const CLIENT_RECORD: f64 = 16.0;
const PLANNED_CALL: f64 = 64.0;
/// For each call that is due at the same instant as the others of its group.
const SORTING: f64 = 96.0;
/// One client's share of a budget, breaker, throttle, cap or limit.
const STATE: f64 = 32.0;
const WINDOWED_STATE: f64 = 256.0;
/// On both sides, with its timer.
const CONNECTION: f64 = 96.0;
const INSTANCE: f64 = 300.0;
const WINDOW_ENTRY: f64 = 16.0;

impl Variant {
    /// Bytes for its clients and their budgets, breakers and limits. A backlog and the results come on top.
    pub fn bytes_needed(&self) -> u64 {
        let phases = &self.timeline.phases;
        let bursts = phases.iter().flat_map(|phase| &phase.actions).map(|action| match action {
            Action::Burst { calls, within, .. } => f64::from(*calls) * planned_call(*within),
            _ => 0.0,
        });
        let of_phase = |settings: &Settings| {
            let groups = settings.groups.iter().map(|group| of_group(group, self.plan.duration));
            let fleets: f64 = settings.services.iter().map(of_service).sum();
            fleets + groups.sum::<f64>() + settings.client_count() as f64 * of_limits(settings)
        };
        let most = self.timeline.settings().map(of_phase).fold(0.0, f64::max);
        (most + bursts.fold(0.0, f64::max)) as u64
    }
}

fn planned_call(within: Nanos) -> f64 {
    PLANNED_CALL + if within < Nanos::MILLISECOND { SORTING } else { 0.0 }
}

fn of_group(group: &GroupSpec, duration: Nanos) -> f64 {
    let budget = group.call.budget.as_ref().map(|budget| match budget.rule {
        BudgetRule::Window { window, .. } => (budget.scope, Some(window)),
        _ => (budget.scope, None),
    });
    let throttle = group.throttle.as_ref().map(|throttle| match throttle.rule {
        ThrottleRule::Adaptive { window, .. } => (throttle.scope, Some(window)),
        ThrottleRule::Rate { .. } | ThrottleRule::CostRate { .. } => (throttle.scope, None),
    });
    let breaker = group.call.breaker.as_ref().map(|breaker| (breaker.scope, Some(breaker.window)));
    let cap = group.in_flight.as_ref().map(|cap| (cap.scope, None));
    let (per_second, planned) = match group.arrival {
        Arrival::Poisson { per_second } | Arrival::Constant { per_second } => (per_second, 0.0),
        Arrival::Once { within }
        | Arrival::Periodic { within, .. }
        | Arrival::Loop { within, .. } => (0.0, planned_call(within)),
        Arrival::Connected => (0.0, CONNECTION + PLANNED_CALL),
        Arrival::Trace(_) => (0.0, 0.0),
    };
    let count = f64::from(group.slots());
    let of_state = |(scope, window): (Scope, Option<Nanos>)| {
        let copies = if scope == Scope::Client { count } else { 1.0 };
        match window {
            None => copies * STATE,
            Some(Nanos::NEVER) => copies * WINDOWED_STATE,
            Some(window) => {
                let times = per_second * window.min(duration).secs();
                copies * WINDOWED_STATE + times * WINDOW_ENTRY
            }
        }
    };
    let states = [budget, throttle, breaker, cap].into_iter().flatten().map(of_state);
    count * (CLIENT_RECORD + planned) + states.sum::<f64>()
}

fn of_service(service: &ServiceSpec) -> f64 {
    let instance = INSTANCE + service.uses.len() as f64 * WINDOWED_STATE;
    let cache_keys = service.fleet.cache.as_ref().map_or(0, |cache| cache.keys);
    let most = service.fleet.autoscale.as_ref().map_or(0, |it| it.max).max(service.fleet.count);
    f64::from(most) * instance + f64::from(cache_keys) * size_of::<Nanos>() as f64
}

/// For one client.
fn of_limits(settings: &Settings) -> f64 {
    let by_client = settings.all_limits().filter(|limit| limit.key == LimitKey::Client);
    by_client
        .map(|limit| match limit.rule {
            LimitRule::SlidingWindow { .. } => WINDOWED_STATE / 2.0,
            LimitRule::Adaptive { .. } => WINDOWED_STATE,
            _ => STATE,
        })
        .sum()
}
