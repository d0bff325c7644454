//! Work that goes on, or waits, after its caller has left.

use super::warning::{Lint, LintKind};
use crate::model::server::Demand;
use crate::model::settings::{Abandoned, CallPolicy, EdgeSpec, ServiceSpec, Settings, Trigger};
use crate::policy::limit::{LimitKey, LimitRule, LimitSpec};
use crate::policy::queue::Order;
use crate::units::text::seconds;
use crate::units::{Nanos, ServiceId, Size};

pub fn lints(settings: &Settings) -> Vec<Lint> {
    let of_service = |(at, _)| {
        let pools = unbounded_pool_waits(settings, at);
        pools.chain(short_timeout(settings, at)).chain(long_queue(settings, at))
    };
    settings.working_services().flat_map(of_service).collect()
}

/// The edges that lead to a service, each with the service that has it.
fn callers(
    settings: &Settings,
    service: ServiceId,
) -> impl Iterator<Item = (ServiceId, &EdgeSpec)> {
    let edges =
        settings.services().flat_map(|(at, spec)| spec.uses.iter().map(move |edge| (at, edge)));
    edges.filter(move |(_, edge)| edge.to == service)
}

/// The shortest time for which a direct caller waits for a service, and who then leaves, such as
/// "clients leave". `None` if they all wait for ever.
pub fn longest_wait_for(settings: &Settings, service: ServiceId) -> Option<(Nanos, String)> {
    if service == settings.backend_id() {
        return tightest_timeout(settings);
    }
    let wait = |policy: &CallPolicy| policy.timeout.min(policy.deadline);
    let edges = callers(settings, service).map(|(from, edge)| {
        (wait(&edge.call), format!("`{}` gives up", settings.services[from].name))
    });
    let balancer =
        (wait(&settings.services[service].balancer.call), "its balancer gives up".into());
    edges.chain([balancer]).filter(|it| it.0 != Nanos::NEVER).min_by_key(|it| it.0)
}

/// The shortest time for which anything in front of the backend waits for it, and who then
/// leaves, such as "clients leave". `None` if they all wait for ever.
fn tightest_timeout(settings: &Settings) -> Option<(Nanos, String)> {
    let clients = settings.groups.iter().map(|group| group.call.timeout.min(group.call.deadline));
    let hops = settings.hops().iter();
    let longest_wait = |proxy: &CallPolicy| proxy.timeout.min(proxy.deadline);
    clients
        .map(|timeout| (timeout, "clients leave".to_string()))
        .chain(
            hops.map(|hop| {
                (longest_wait(&hop.uses[0].call), format!("hop `{}` gives up", hop.name))
            }),
        )
        .chain([(longest_wait(&settings.backend().balancer.call), "the balancer gives up".into())])
        .filter(|(timeout, _)| *timeout != Nanos::NEVER)
        .min_by_key(|(timeout, _)| *timeout)
}

/// Whether pools bound its queue: each connection is held until its request has been answered.
fn is_pooled(settings: &Settings, service: ServiceId) -> bool {
    callers(settings, service).all(|(_, edge)| {
        edge.pool != Size::UNLIMITED && edge.call.timeout.min(edge.call.deadline) == Nanos::NEVER
    })
}

/// Whether a service stops calling its dependencies when its own caller's time is up.
fn stops_in_time(service: &ServiceSpec, kind: u8) -> bool {
    let work = service.fleet.work_for(kind);
    work.pass_deadline || work.abandoned == Abandoned::Cancel
}

fn kinds(settings: &Settings) -> impl Iterator<Item = u8> + use<> {
    (0..=u8::MAX).take(settings.kinds.len())
}

/// The most time that timeouts and retries allow a call along an edge, if they bound it.
fn time_allowed(edge: &EdgeSpec) -> Option<Nanos> {
    let CallPolicy { timeout, deadline, .. } = edge.call;
    let tries = if timeout == Nanos::NEVER {
        timeout
    } else {
        timeout.times(edge.call.max_attempts().into())
    };
    Some(tries.min(deadline)).filter(|time| *time != Nanos::NEVER)
}

fn short_timeout(settings: &Settings, at: ServiceId) -> Option<Lint> {
    let (service, (timeout, who)) = (&settings.services[at], longest_wait_for(settings, at)?);
    let needed = |edge: &&EdgeSpec| {
        !matches!(edge.on, Trigger::Startup(_))
            && kinds(settings).any(|kind| edge.carries(kind) && !stops_in_time(service, kind))
    };
    let edges = service.uses.iter().filter(needed);
    let (edge, allowed) =
        edges.filter_map(|it| Some((it, time_allowed(it)?))).max_by_key(|it| it.1)?;
    (allowed > timeout).then(|| {
        let problem = format!(
            "may go on trying for {allowed}, but {who} after {timeout}: the rest is work for nobody"
        );
        let remedy =
            "shorten timeout or lower max_attempts, or set pass_deadline = true on the service";
        Lint::new(LintKind::ShortTimeout, &service.edge_keys(edge), problem, remedy)
    })
}

fn long_queue(settings: &Settings, at: ServiceId) -> Option<Lint> {
    let service = &settings.services[at];
    let (fleet, queue) = (&service.fleet, &service.fleet.queue);
    let (workers, (timeout, who)) = (fleet.workers.limit()?, longest_wait_for(settings, at)?);
    let is_plain = queue.order == Order::Fifo
        && queue.codel_target.is_none()
        && fleet.work.abandoned != Abandoned::Cancel;
    if !is_plain || (at != settings.backend_id() && is_pooled(settings, at)) {
        return None;
    }
    let caps = service.limits.iter().filter_map(|limit| most_held(limit, fleet.count));
    let places = caps.map(|most| most.saturating_sub(workers)).fold(queue.places.0, u32::min);
    let held = Demand::at(settings, Nanos::ZERO).worker_time(service, at);
    let drain = f64::from(places) * held / f64::from(workers);
    (drain.min(queue.timeout.secs()) > timeout.secs()).then(|| {
        let holds = match Size(places) {
            Size::UNLIMITED => "has an unlimited queue".into(),
            _ => format!("queues up to {} of work", seconds(drain)),
        };
        let problem = format!(
            "{holds}, but {who} after {timeout}: a backlog can make all their requests late"
        );
        let remedy = "shorten queue, or set queue_timeout or queue_policy = \"adaptive_lifo\"";
        Lint::new(LintKind::LongQueue, &service.keys(), problem, remedy)
    })
}

/// The most requests that a limit lets each of a service's instances hold. One that adapts falls to
/// its lowest when a queue grows.
fn most_held(limit: &LimitSpec, instances: u32) -> Option<u32> {
    let meets_all = limit.groups.is_none() && limit.kinds.is_none() && !limit.dry_run;
    let most = match &limit.rule {
        _ if !meets_all || limit.key != LimitKey::Global => return None,
        LimitRule::Concurrency(cap) => cap.max,
        LimitRule::Adaptive(cap) => cap.min,
        _ => return None,
    };
    Some(if limit.per_replica { most } else { most.div_ceil(instances.max(1)) })
}

fn unbounded_pool_waits(settings: &Settings, at: ServiceId) -> impl Iterator<Item = Lint> {
    let service = &settings.services[at];
    let is_left = longest_wait_for(settings, at).is_some()
        || callers(settings, at).any(|(from, _)| {
            kinds(settings).all(|kind| stops_in_time(&settings.services[from], kind))
        });
    let waits_for_ever = move |edge: &&EdgeSpec| {
        let waits = |kind: u8| {
            // Threads that hold one connection each cannot outnumber a pool of their own size.
            let most_calls = match service.fleet.work_for(kind).holds_worker {
                true => u64::from(service.fleet.workers.0) * u64::from(edge.fanout),
                false => u64::MAX,
            };
            edge.carries(kind)
                && most_calls > edge.pool.0.into()
                && !(is_left && stops_in_time(service, kind))
        };
        edge.pool != Size::UNLIMITED
            && !matches!(edge.on, Trigger::Startup(_))
            && edge.pool_timeout.min(edge.call.deadline) == Nanos::NEVER
            && kinds(settings).any(waits)
    };
    service.uses.iter().filter(waits_for_ever).map(move |edge| {
        let problem = format!(
            "waits for a connection without limit, so requests pile up in `{}` whenever `{}` is slow",
            service.name, settings.services[edge.to].name
        );
        Lint::new(LintKind::UnboundedPoolWait, &service.edge_keys(edge), problem, "set pool_timeout")
    })
}
