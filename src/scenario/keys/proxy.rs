//! `[hops.NAME]` and `[balancer]`: the layers that pass a request on.

use super::budget::Owner;
use super::limits::{Limits, limits};
use super::outlier::{OutlierKeys, outlier};
use super::refusal::{RefusalKeys, refusal};
use super::requests::Kinds;
use super::retry::{RetryingKeys, bounded_call_policy};
use crate::model::settings::{
    self, BalancerSpec, EdgeSpec, GroupSpec, ServiceSpec, ShedSpec, Strip,
};
use crate::policy::balance::Balance;
use crate::policy::health::HealthSpec;
use crate::policy::outcome::{Outcome, Pattern};
use crate::policy::refusal::RefusalSpec;
use crate::scenario::error::Result;
use crate::scenario::field::keys;
use crate::scenario::key_types::*;
use crate::units::ServiceId;

keys! {
    HopKeys("hop", Role::Plain) {
        limits: Limits, "The hop's own limits";
        timeout: TimeLimit, "How long it waits for one try upstream. A try that times out gives 504";
        deadline: TimeLimit, "How long all its tries and the waits between them may take, after which it answers 504";
        strip: List<Choice<Strip>>, "What it drops from the upstream's replies";
        map_status: ByOutcome<MappedStatus>, "Statuses that it replaces, such as `{ 429 = 503, 5xx = 502 }`";
        retrying: RetryingKeys;
    }
    BalancerKeys("balancer", Role::Plain) {
        policy: Choice<Balance> = "round_robin", "How it picks an instance";
        health_check: Table<HealthCheckKeys>, "Active health checks. Without them or `outlier`, the balancer knows at once when an instance dies";
        outlier: Table<OutlierKeys>, "Passive ejection of an instance whose requests fail";
        slow_start: Nanos = "0s", "An instance that becomes healthy ramps to its full share over this long";
        shed: Table<ShedKeys>, "Refusing all requests for a while when the fleet is in trouble";
        timeout: TimeLimit, "How long it waits for one try at an instance. A try that times out gives 504";
        deadline: TimeLimit, "How long all its tries and the waits between them may take, after which it answers 504";
        no_backend_status: Status, "The status when no instance is healthy, if it is not `status`. HAProxy sends 503, nginx 502";
        retrying: RetryingKeys;
        refusal: RefusalKeys;
    }
    HealthCheckKeys("health_check", Role::Plain) {
        interval: Nanos = "2s", "The time between checks of one instance. A check fails if the instance is dead or stalled, and otherwise at its `error_rate`";
        timeout: TimeLimit, "With a timeout, a check waits in the instance's queue, and fails if that is full or no worker takes it in time. It is 1 s beside `restart_after`. With `\"unlimited\"`, checks bypass the queue";
        restart_after: AtLeastOne, "The failed checks in a row after which the instance is killed and restarted, as by a liveness probe";
        fall: AtLeastOne = "3", "The failed checks in a row that take an instance out. Until then, a dead instance gives 502";
        rise: AtLeastOne = "2", "The passed checks in a row that bring it back";
        max_backlog: Size = "unlimited", "A check also fails on an instance that holds more requests than this";
        max_ejected: Fraction = "100%", "The most of the fleet that checks may take out";
        panic_below: Fraction = "0%", "When less than this share of the fleet is healthy, all instances get traffic";
    }
    ShedKeys("shed", Role::Plain) {
        r#for: NonZeroTime, "How long everything is refused, once a threshold is crossed. Required";
        healthy_below: Fraction = "0%", "It sheds when the healthy share of the fleet falls below this";
        backlog_above: Size = "unlimited", "It sheds when the fleet holds more requests than this";
        drop_connections: bool = "false", "Whether crossing `healthy_below` also drops every connection to the service";
    }
}

pub struct MappedStatus;

key_types! {
    MappedStatus(Shape::Status) -> u16 = |entry| entry.node.read(|text| match text.trim().parse() {
        Ok(status @ (200 | 400..600)) => Ok(status),
        _ => Err(format!("`{text}` is not 200 or a status from 400 to 599")),
    });
}

/// `next` is the service behind it.
pub fn hop(
    keys: &HopKeys,
    next: ServiceId,
    groups: &[GroupSpec],
    kinds: &Kinds,
) -> Result<ServiceSpec> {
    let name = keys.table.name.clone();
    if ["origin", "balancer", "backend"].contains(&name.as_str()) {
        let error = keys.table.place.error(format!("`{name}` is the name of a built-in layer"));
        return Err(error.help("give the hop another name"));
    }
    let is_status = |mapping: &(Pattern, u16)| {
        matches!(mapping.0, Pattern::Class(_) | Pattern::Exactly(Outcome::Status(_)))
    };
    let must = "have statuses as its keys, such as 429 or 5xx";
    let map_status = keys.map_status.checked(|all| all.iter().all(is_status), must)?;
    let (limits, strip) =
        (limits(&keys.limits, groups, kinds, settings::Role::Hop)?, keys.strip.get()?);
    let call = bounded_call_policy(&keys.retrying, &keys.timeout, &keys.deadline, Owner::Clients)?;
    Ok(ServiceSpec::hop(
        name,
        limits,
        EdgeSpec { strip, map_status, ..EdgeSpec::proxy(next, call) },
    ))
}

pub fn balancer(keys: &BalancerKeys) -> Result<BalancerSpec> {
    let refusal = refusal(&keys.refusal, RefusalSpec::BUSY)?;
    Ok(BalancerSpec {
        policy: keys.policy.get()?,
        health: keys.health_check.map(health_check)?,
        outlier: keys.outlier.map(outlier)?,
        slow_start: keys.slow_start.get()?,
        shed: keys.shed.map(shed)?,
        call: bounded_call_policy(&keys.retrying, &keys.timeout, &keys.deadline, Owner::Clients)?,
        no_backend_status: keys.no_backend_status.optional()?.unwrap_or(refusal.status),
        refusal,
    })
}

fn health_check(keys: HealthCheckKeys) -> Result<HealthSpec> {
    let restart_after = keys.restart_after.optional()?;
    let usual_timeout = if restart_after.is_some() { Nanos::SECOND } else { Nanos::NEVER };
    Ok(HealthSpec {
        timeout: keys.timeout.optional()?.unwrap_or(usual_timeout),
        restart_after,
        interval: keys.interval.checked(|time| *time >= Nanos::MILLISECOND, "be at least 1ms")?,
        fall: keys.fall.get()?,
        rise: keys.rise.get()?,
        max_backlog: keys.max_backlog.get()?,
        max_ejected: keys.max_ejected.get()?,
        panic_below: keys.panic_below.get()?,
    })
}

fn shed(keys: ShedKeys) -> Result<ShedSpec> {
    if !keys.healthy_below.is_set() && !keys.backlog_above.is_set() {
        let error = keys.table.place.error("shedding needs a line to cross");
        return Err(error.help("add `healthy_below` or `backlog_above`"));
    }
    Ok(ShedSpec {
        healthy_below: keys.healthy_below.get()?,
        backlog_above: keys.backlog_above.get()?,
        window: keys.r#for.get()?,
        drop_connections: keys.drop_connections.get()?,
    })
}
