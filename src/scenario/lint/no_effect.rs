//! Lints for settings that are valid but can have no effect, so that the run is not what was meant.

use super::connections;
use super::warning::{Lint, LintKind};
use crate::model::settings::{Arrival, GroupSpec, Settings};
use crate::policy::limit::Unit;
use crate::policy::outcome::Pattern;
use crate::policy::queue::Order;
use crate::policy::throttle::ThrottleRule;
use crate::scenario::variant::Variant;
use crate::units::text::grouped;
use crate::units::{Cost, Nanos, Size};

fn lint(keys: &[&str], problem: impl Into<String>, remedy: &'static str) -> Lint {
    Lint::new(LintKind::NoEffect, keys, problem, remedy)
}

pub fn no_effect(variant: &Variant) -> Vec<Lint> {
    let (duration, always) = (variant.plan.duration, |test: &dyn Fn(&Settings) -> bool| {
        variant.timeline.settings().all(test)
    });
    let mut lints = connections::lints(variant);
    let never_waits = |it: &Settings| {
        let stalls = it.backend().fleet.stalled || it.backend().fleet.degraded.stalled;
        it.backend().fleet.queue.places != Size::UNLIMITED
            && it.backend().fleet.workers == Size::UNLIMITED
            && !stalls
    };
    if always(&never_waits) {
        lints.push(lint(
            &["backend"],
            "has a `queue` that never fills, because workers are unlimited",
            "set `workers`",
        ));
    }
    let settings = variant.settings();
    for (number, service) in settings.services().skip(1) {
        if settings.edges().all(|(_, edge)| edge.to != number) {
            lints.push(lint(
                &service.keys(),
                "is called by no service",
                "name it in a `uses` table",
            ));
        }
    }
    for (number, service) in settings.services() {
        let never_ejects = |it: &Settings| {
            let (fleet, balancer) = (&it.services[number].fleet, &it.services[number].balancer);
            let most = fleet.autoscale.as_ref().map_or(0, |it| it.max).max(fleet.count);
            balancer.outlier.as_ref().is_some_and(|it| it.failures > 0 && !it.may_eject(0, most))
        };
        if always(&never_ejects) {
            lints.push(lint(
                &[service.front_keys(), vec!["balancer", "outlier"]].concat(),
                "can never eject, because the fleet is too small to lose one instance",
                if service.fleet.count == 1 {
                    "raise `count`"
                } else {
                    "raise `max_ejected` or `count`"
                },
            ));
        }
        let has_no_priorities = |it: &Settings| {
            it.services[number].fleet.queue.order == Order::Priority
                && it.kinds.iter().all(|kind| kind.priority == it.kinds[0].priority)
        };
        if always(&has_no_priorities) {
            lints.push(lint(
                &service.keys(),
                "has a priority queue, but all requests have the same priority",
                "give a kind in [requests] a `priority`",
            ));
        }
        for (place, edge) in service.uses.iter().enumerate() {
            if always(&|it| {
                let edge = &it.services[number].uses[place];
                edge.pool == Size::UNLIMITED && edge.pool_timeout != Nanos::NEVER
            }) {
                let keys = service.edge_keys(edge);
                lints.push(lint(
                    &keys,
                    "has a `pool_timeout`, but no pool to wait for",
                    "set `pool`",
                ));
            }
        }
    }
    for (number, group) in variant.settings().groups.iter().enumerate() {
        let keys = ["clients", &group.name];
        if always(&|it| {
            it.groups[number].call.budget.is_some() && it.groups[number].call.retry.is_none()
        }) {
            lints.push(lint(&keys, "has a budget but no retries", "add `retry`"));
        }
        if always(&|it| has_unreachable_rule(&it.groups[number])) {
            lints.push(lint(
                &keys,
                "has a `when` rule for an outcome that it does not retry",
                "add the outcome to `on`",
            ));
        }
        if let Arrival::Trace(trace) = &group.arrival
            && let played = trace.calls.partition_point(|call| group.start + call.0 < duration)
            && played < trace.calls.len()
        {
            let [played, all] = [played, trace.calls.len()].map(|calls| grouped(calls as u64));
            lints.push(lint(
                &keys,
                format!("replays only {played} of its trace's {all} calls before the run ends"),
                "lengthen `duration`",
            ));
        }
        if group.start >= duration {
            lints.push(lint(&keys, "starts after the run has ended", "lengthen `duration`"));
        }
    }
    let spends_cost = |it: &Settings| {
        let mut throttles = it.groups.iter().flat_map(|group| &group.throttle);
        it.all_limits().any(|limit| limit.unit == Unit::Cost)
            || throttles.any(|throttle| matches!(throttle.rule, ThrottleRule::CostRate { .. }))
    };
    if let Some(kind) = settings.kinds.iter().find(|kind| kind.cost != Cost::ONE)
        && always(&|it| !spends_cost(it))
    {
        let remedy = "set unit = \"cost\" on a limit or a throttle";
        lints.push(lint(&["requests", &kind.name], "has a `cost` that nothing spends", remedy));
    }
    for mark in variant.plan.marks.iter().filter(|mark| mark.at >= duration) {
        lints.push(lint(
            &["events", &mark.name],
            "comes after the run has ended",
            "lengthen `duration`",
        ));
    }
    lints
}

fn has_unreachable_rule(group: &GroupSpec) -> bool {
    let Some(policy) = &group.call.retry else { return false };
    policy.when.iter().any(|(pattern, rule)| {
        matches!(pattern, Pattern::Exactly(outcome) if rule.on == policy.default.on && !rule.on.iter().any(|on| on.matches(*outcome)))
    })
}
