//! Fewer instances and workers, each as busy as a real one.

use num_integer::gcd;

use super::amounts::{Divisors, Rounding, count, shrink_call, shrink_limit, shrink_zone};
use crate::model::server::Demand;
use crate::model::settings::{FleetSpec, ServiceSpec, Settings};
use crate::model::timeline::{Action, ServiceAction, Timeline};
use crate::policy::coalesce::Coalesce;
use crate::policy::limit::{LimitKey, Unit};
use crate::units::{Nanos, ServiceId, Size};

/// Instances that are kept where they can fail one by one, so that a share of them still can.
const LEAST_WATCHED: u32 = 10;

/// How many of a service's instances make one of the copy's. Every number of instances in the
/// timeline stays whole, and the workers are rounded as little as can be.
pub fn merged(timeline: &Timeline, service: ServiceId, divisor: f64) -> u32 {
    let (mut common, mut most) = (0, u32::MAX);
    for phase in &timeline.phases {
        let spec = &phase.settings.services[service];
        let fleet = &spec.fleet;
        common = [fleet.count, fleet.down, fleet.degraded.count].into_iter().fold(common, gcd);
        for action in &phase.actions {
            match action {
                Action::OnService(on, _) if *on != service => {}
                Action::OnService(_, ServiceAction::Restart(amount)) => {
                    common = gcd(common, amount.of(fleet.count));
                }
                Action::OnService(_, ServiceAction::Deploy(deploy)) => {
                    common = gcd(common, deploy.batch_size(fleet.count));
                }
                Action::Burst { .. }
                | Action::OnService(
                    _,
                    ServiceAction::DropConnections(_)
                    | ServiceAction::FlushQueues
                    | ServiceAction::FlushCache(_),
                ) => {}
            }
        }
        most = most.min(fleet.count / least_instances(spec).max(1));
    }
    let workers = timeline.initial().services[service].fleet.workers.limit();
    let cost = |merged: &u32| {
        let each = divisor / f64::from(*merged);
        let off = workers
            .map_or(1.0, |it| f64::from(count(it, each).max(1)) * each / f64::from(it.max(1)));
        // Other things equal, an instance stays its real size.
        off.ln().abs() + 0.02 * each.ln().abs()
    };
    let whole = (1..=common.min(most)).filter(|merged| common.is_multiple_of(*merged));
    whole.min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or(1)
}

fn least_instances(spec: &ServiceSpec) -> u32 {
    let (fleet, balancer) = (&spec.fleet, &spec.balancer);
    let loads_apart = fleet.cache.as_ref().is_some_and(|it| it.coalesce == Coalesce::Instance);
    let is_watched = balancer.health.is_some()
        || balancer.outlier.is_some()
        || fleet.crash_above != Size::UNLIMITED;
    match () {
        () if fleet.autoscale.is_some() || loads_apart => fleet.count,
        () if is_watched => LEAST_WATCHED,
        () => balancer.call.max_attempts(),
    }
}

/// `per_client` has the divisor of one client's load in each group.
pub fn shrink(
    settings: &mut Settings,
    merged: &[u32],
    divisor: f64,
    per_client: &[f64],
    rounding: &Rounding,
) {
    let (real, high_cost) = (times_held(settings), settings.high_cost());
    // By Little's law, what stays longer takes more places.
    let ratio = |(copy, real): (f64, &f64)| if *real > 0.0 { copy / real } else { 1.0 };
    let times_slower = |settings: &Settings| -> Vec<f64> {
        times_held(settings).into_iter().zip(&real).map(ratio).collect()
    };
    for at in settings.callees_first().unwrap_or_default() {
        let ServiceSpec { fleet, uses, .. } = &settings.services[at];
        let each = divisor / f64::from(merged[at]);
        if !fleet.work.holds_worker || uses.is_empty() || fleet.workers.limit().is_none() {
            shrink_fleet(&mut settings.services[at].fleet, merged[at], each, 1.0);
            continue;
        }
        // What it waits for may have been made slower, and holds its workers for longer.
        let (exact, longer) = (f64::from(fleet.workers.0) / each, times_slower(settings)[at]);
        shrink_fleet(&mut settings.services[at].fleet, merged[at], each, longer);
        // A slower worker makes up for rounding in its own work, but not in its waiting. How much
        // of that a cache's misses cause is not known.
        let fleet = &settings.services[at].fleet;
        let due = if fleet.cache.is_some() { longer } else { times_slower(settings)[at] };
        rounding.note(exact * due, fleet.workers.0.into());
    }
    let slower = times_slower(settings);
    for ((service, merged), own) in settings.services.iter_mut().zip(merged).zip(&slower) {
        let divisors = Divisors { shared: divisor, each: divisor / f64::from(*merged) };
        let balancer = &mut service.balancer;
        shrink_call(&mut balancer.call, Divisors { shared: divisor, each: divisor });
        if let Some(health) = &mut balancer.health {
            health.max_backlog.0 = count(health.max_backlog.0, divisors.each / own);
        }
        if let Some(shed) = &mut balancer.shed {
            shed.backlog_above.0 = count(shed.backlog_above.0, divisor / own);
        }
        for edge in &mut service.uses {
            shrink_call(&mut edge.call, divisors);
            rounding.cap(&mut edge.pool.0, divisors.each / slower[edge.to]);
        }
        for limit in &mut service.limits {
            let mut each = divisor;
            if limit.key == LimitKey::Client {
                let applies =
                    |group: &u8| limit.groups.as_ref().is_none_or(|it| it.contains(group));
                let met = (0..=u8::MAX).zip(per_client).filter(|it| applies(&it.0)).map(|it| *it.1);
                each = met.clone().fold(f64::INFINITY, f64::min).min(divisor);
                // One limit cannot suit groups whose clients were divided unlike.
                met.for_each(|it| {
                    rounding.note(each, if it.is_nan() { f64::INFINITY } else { it })
                });
                shrink_zone(&mut limit.rule, divisor / each);
            }
            let replicas = if limit.per_replica { f64::from(*merged) } else { 1.0 };
            shrink_limit(&mut limit.rule, each / replicas, *own, rounding);
            // Calls cost as much in the copy, so a divided allowance may have no room for them.
            if limit.unit == Unit::Cost && each > replicas {
                let allowance = f64::from(limit.rule.properties(limit.key).allowance.0);
                rounding.note(allowance, allowance + high_cost);
            }
        }
    }
}

/// `each` divides what one instance has, and a request holds a worker `longer` times as long.
fn shrink_fleet(fleet: &mut FleetSpec, merged: u32, each: f64, longer: f64) {
    for instances in [&mut fleet.count, &mut fleet.down, &mut fleet.degraded.count] {
        *instances /= merged;
    }
    let workers = count(fleet.workers.0, each / longer);
    let slower = match fleet.workers.limit() {
        Some(real @ 1..) => f64::from(workers) * each / longer / f64::from(real),
        _ => 1.0,
    };
    fleet.workers.0 = workers;
    for work in std::iter::once(&mut fleet.work).chain(&mut fleet.work_by_kind) {
        work.slowdown *= slower;
        work.contention = work.contention.scaled(each / longer / slower);
    }
    fleet.refusal_cost = fleet.refusal_cost.scaled(slower);
    fleet.queue.places.0 = count(fleet.queue.places.0, each);
    fleet.max_connections.0 = count(fleet.max_connections.0, each);
    fleet.crash_above.0 = count(fleet.crash_above.0, each);
}

/// For each service, the time that it holds requests for each call, when nothing queues.
fn times_held(settings: &Settings) -> Vec<f64> {
    let demand = Demand::at(settings, Nanos::ZERO);
    let held = |(index, service): (ServiceId, &ServiceSpec)| {
        let time = |kind| {
            let work = service.fleet.work_for(kind);
            work.service.mean().secs() * work.slowdown + demand.waits(index, kind)
        };
        // One that only a cache's misses reach gets no requests here.
        match demand.mean(|kind| demand.requests(index, kind) * time(kind)) {
            0.0 => demand.mean(time),
            held => held,
        }
    };
    settings.services().map(held).collect()
}
