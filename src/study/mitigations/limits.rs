//! Mitigations that add a limit, tune one of the scenario's, or change what a refusal says.

use toml_edit::Array;

use super::declaration::Unit::{Count, PerSecond, SecondsFrom};
use super::declaration::{Declaration, declare};
use super::evidence::Evidence;
use crate::model::server::capacity::Capacities;
use crate::model::settings::{Arrival, KindSpec, Priority, ServiceSpec};
use crate::policy::limit::{LimitRule, LimitSpec};
use crate::policy::refusal::{RefusalSpec, RetryAfter};
use crate::units::{Rate, ServiceId, parse_number};

/// Groups, and kinds of request, that get a limit of their own, at most.
const MOST_LIMITED: usize = 3;

pub(super) fn declared(seen: &Evidence) -> Vec<Declaration> {
    let (settings, mut all) = (seen.settings, Vec::new());
    for service in &settings.services {
        all.extend(service.limits.iter().flat_map(|limit| own(seen, service, limit)));
    }
    for (at, service) in seen.services().filter(|it| seen.is_troubled(it.0)) {
        all.extend(caps(seen, at, service));
    }
    let (backend, counts) = (settings.backend(), seen.server.totals.tally);
    if seen.variant.timeline.settings().any(|it| it.maintenance.active) {
        all.extend(hints(&["maintenance"], &settings.maintenance.refusal));
    }
    if counts.shed + counts.no_backend > 0 {
        all.extend(hints(&["balancer"], &backend.balancer.refusal));
    }
    if counts.queue_full + counts.queue_timeouts > 0 {
        all.extend(hints(&["backend"], &backend.fleet.refusal));
    }
    if seen.is_troubled(settings.backend_id()) {
        all.extend(by_caller(seen).into_iter().chain(by_kind(seen)));
    }
    all
}

/// A random hint, and then one that books a time.
fn hints(table: &[&str], refusal: &RefusalSpec) -> Vec<Declaration> {
    let (low, high) = match refusal.retry_after {
        RetryAfter::Between(low, high) => (low.ceil_secs(), high.ceil_secs()),
        RetryAfter::None | RetryAfter::AtReset => (1, 1),
        RetryAfter::Spread => return Vec::new(),
    };
    vec![
        declare(table, "jittered-hint", "send a random Retry-After")
            .tune("retry_after", SecondsFrom(low), &[6.0, 25.0], (high - low + 1) as f64..=300.0)
            .also_jointly(),
        declare(table, "spread-hint", "book each refused client a time when there will be room")
            .set("retry_after", "spread")
            .also_jointly(),
    ]
}

fn own(seen: &Evidence, service: &ServiceSpec, limit: &LimitSpec) -> Vec<Declaration> {
    // These stand for a fault and for a bill.
    if limit.dry_run || matches!(limit.rule, LimitRule::FailFirst(_) | LimitRule::Spend(_)) {
        return Vec::new();
    }
    let table = service.limit_keys(limit);
    let refused = seen
        .server
        .limits
        .iter()
        .any(|it| it.path == table.join(".") && it.refused + it.delayed > 0);
    let mut all = if refused { hints(&table, &limit.refusal) } else { Vec::new() };
    // nginx cannot book a time.
    all.truncate(if matches!(limit.rule, LimitRule::NginxReq(_) | LimitRule::NginxConn(_)) {
        1
    } else {
        2
    });
    // With nothing behind it that could be overloaded, the limit itself is the capacity.
    let is_capacity = Capacities::planned(seen.settings, &seen.demand).without_limits.is_none();
    for (key, unit, name, what) in [
        ("rate", PerSecond, "higher-rate", "raise the limit's rate"),
        ("burst", Count, "higher-burst", "allow a larger burst"),
        ("limit", Count, "higher-limit", "raise the limit"),
        ("max", Count, "higher-cap", "allow more requests in progress"),
    ] {
        let text =
            table.iter().chain([&key]).try_fold(&seen.variant.tree, |node, key| node.get(key));
        let number = |text: &str| text.parse().map(Rate::per_second).or(parse_number(text)).ok();
        let own = text.and_then(|it| number(it.scalar()?));
        let takes_burst = key == "burst" && matches!(limit.rule, LimitRule::NginxReq(_));
        let Some(own) = own.filter(|it| *it > 0.0).or(takes_burst.then_some(1.0)) else { continue };
        all.extend([
            declare(&table, name, what)
                .when(refused)
                .raise(key, unit, own)
                .adds_capacity(is_capacity),
            declare(&table, "lower-limit", "lower the limit")
                .when(!is_capacity)
                .lower(key, unit, own),
        ]);
    }
    all.push(
        declare(&table, "by-priority", "refuse the least important requests first")
            .when(matches!(limit.rule, LimitRule::Concurrency(_) | LimitRule::Adaptive(_)))
            .when(refused && has_priorities(seen) && !limit.shed_by_priority)
            .set("shed_by_priority", true),
    );
    all
}

fn has_priorities(seen: &Evidence) -> bool {
    seen.settings.kinds.iter().any(|kind| kind.priority != seen.settings.kinds[0].priority)
}

fn caps(seen: &Evidence, at: ServiceId, service: &ServiceSpec) -> [Declaration; 2] {
    let (fleet, usual) = (&service.fleet, seen.usual_load(at).max(seen.full_load(at)));
    let all = |each: u32| f64::from(each) * f64::from(fleet.count);
    let room = fleet.workers.limit().map_or(1.0 + usual + 3.0 * usual.sqrt(), all);
    let cap = |name, what| {
        declare(&[service.front_keys(), vec!["limits", name]].concat(), name, what)
            .set_some("shed_by_priority", has_priorities(seen).then_some(true))
    };
    let most = 0.9 * all(fleet.crash_above.0);
    [
        cap("cap", "limit the requests in progress").set("kind", "concurrency").tune(
            "max",
            Count,
            &[2.0 * room],
            1.0..=most,
        ),
        // Under the workers, it would refuse what an idle service could take.
        cap("adaptive-limit", "cap the requests in progress by a limit that follows latency")
            .when(fleet.workers.limit().is_some())
            .set("kind", "adaptive")
            .set("min", room as i64)
            .set("max", 10 * room as i64),
    ]
}

/// Limits on each client, and on each of the busiest groups.
fn by_caller(seen: &Evidence) -> Vec<Declaration> {
    let groups = seen.settings.groups.iter().zip(&seen.trial.clients.groups);
    let mut rates: Vec<_> =
        groups.map(|(it, stats)| (it, seen.per_second(stats.tally.calls))).collect();
    rates.sort_by(|a, b| b.1.total_cmp(&a.1));
    let busiest =
        rates.iter().map(|(group, rate)| rate / f64::from(group.count)).fold(0.0, f64::max);
    let bucket = |name, what, key: &str, usual: &[f64]| {
        (declare(&["limits", name], name, what).set("kind", "token_bucket").set("key", key))
            .set("burst", 20)
            .tune("rate", PerSecond, usual, 0.0..=f64::MAX)
    };
    let is_trace = rates.iter().any(|it| matches!(it.0.arrival, Arrival::Trace(_)));
    let usual =
        if is_trace { [2.0 * busiest, 8.0 * busiest] } else { [busiest / 4.0, busiest / 25.0] };
    let for_each = bucket("client-limit", "limit each client's rate", "client", &usual);
    let for_one = rates.iter().take(MOST_LIMITED).map(|(group, rate)| {
        bucket("tenant-limit", "limit one group's rate", "group", &[*rate, rate / 4.0])
            .when(rates.len() > 1)
            .set("groups", Array::from_iter([&group.name]))
    });
    [for_each.when(is_trace || rates.len() > 1)].into_iter().chain(for_one).collect()
}

/// Caps on the kinds that matter least, and among those on the ones that cost most.
fn by_kind(seen: &Evidence) -> Vec<Declaration> {
    let (backend, at) = (seen.settings.backend(), seen.settings.backend_id());
    let kinds = (0..=u8::MAX).zip(&seen.settings.kinds).zip(&seen.trial.clients.kinds);
    let mut loads: Vec<_> = kinds
        .filter(|((_, kind), _)| kind.priority != Priority::Critical)
        .map(|((number, kind), stats)| {
            let latency = seen.demand.latency(backend, at, Some(&[number])).secs();
            (kind, seen.per_second(stats.tally.calls) * latency)
        })
        .collect();
    let is_kept = |kind: &KindSpec| kind.priority != Priority::Sheddable;
    loads.sort_by(|a, b| is_kept(a.0).cmp(&is_kept(b.0)).then(b.1.total_cmp(&a.1)));
    let caps = loads.into_iter().take(MOST_LIMITED).map(|(kind, usual)| {
        // Three standard deviations more leave room for its ordinary peaks.
        declare(&["limits", &format!("shed-{}", kind.name)], "shed", "limit one kind of request")
            .set("kind", "concurrency")
            .set("requests", Array::from_iter([&kind.name]))
            .tune(
                "max",
                Count,
                &[usual + 3.0 * usual.sqrt(), usual / 2.0, seen.full_load(at)],
                1.0..=f64::MAX,
            )
    });
    caps.collect()
}
