//! Mitigations for whoever makes calls: a group of clients, a proxy, or an edge between services.

use super::declaration::Unit::{Count, PerSecond, Percent, Seconds, SecondsFrom};
use super::declaration::{Declaration, declare};
use super::evidence::{Evidence, SOME_FAILURES};
use crate::metrics::EdgeStats;
use crate::model::clients::ClientTally;
use crate::model::settings::{Arrival, CallPolicy, EdgeSpec, GroupSpec, Strip, Trigger};
use crate::policy::backoff::Curve;
use crate::policy::limit;
use crate::policy::retry::OnHint;
use crate::units::{Nanos, ServiceId};

/// More tries than this are not advised.
const MOST_TRIES: f64 = 10.0;

struct Caller<'a> {
    table: Vec<&'a str>,
    policy: &'a CallPolicy,
    tally: ClientTally,
    callee: ServiceId,
}

pub(super) fn declared(seen: &Evidence) -> Vec<Declaration> {
    let mut all = Vec::new();
    // Only a service counts what becomes of the tries of the proxies before it.
    let proxy = |table, policy, callee| {
        let (timeouts, gave_up) = (seen.stats(callee).tally.abandoned, seen.lost(callee));
        Caller {
            table,
            policy,
            tally: ClientTally { timeouts, gave_up, ..Default::default() },
            callee,
        }
    };
    for hop in seen.settings.hops() {
        let upstream = &hop.uses[0];
        all.extend(proxy(hop.keys(), &upstream.call, upstream.to).limits(seen));
        all.push(
            declare(&hop.keys(), "forward-hints", "let the origin's headers through")
                .when(upstream.strip.contains(&Strip::RetryAfter))
                .set("strip", toml_edit::Array::new())
                .also_jointly(),
        );
    }
    for (at, service) in seen.services().filter(|it| seen.is_troubled(it.0)) {
        let table = [service.front_keys(), vec!["balancer"]].concat();
        let balancer = proxy(table, &service.balancer.call, at);
        if service.fleet.count > 1 || *balancer.policy != CallPolicy::ONE_TRY {
            all.extend(balancer.limits(seen).into_iter().chain(balancer.next_instance(seen)));
        }
    }
    let edges = seen
        .services()
        .flat_map(|(from, it)| it.uses.iter().enumerate().map(move |edge| (from, edge)));
    for ((from, (place, edge)), stats) in edges.zip(&seen.server.edges) {
        let is_faulted =
            seen.variant.timeline.settings().any(|it| it.services[from].uses[place] != *edge);
        let may_hold = (is_faulted || edge.pool.limit().is_some()) && seen.is_troubled(from);
        let is_failing =
            (stats.tally.failed() + stats.lost()) as f64 > SOME_FAILURES * stats.tally.calls as f64;
        if may_hold || is_failing || seen.leads_to_trouble(edge.to) {
            all.extend(on_edge(seen, from, edge, stats));
        }
    }
    for (group, stats) in seen.settings.groups.iter().zip(&seen.trial.clients.groups) {
        // Nobody can make a scraper change its ways.
        if seen.variant.plan.objective(&group.name).is_some_and(|it| it.judged) {
            let table = vec!["clients", &group.name];
            let caller =
                Caller { table, policy: &group.call, tally: stats.tally, callee: ServiceId::ENTRY };
            all.extend(
                [caller.limits(seen), caller.retries(seen), caller.pace(seen, group)].concat(),
            );
        }
    }
    all
}

impl Caller<'_> {
    fn declare(&self, name: &'static str, what: &'static str) -> Declaration {
        declare(&self.table, name, what)
    }

    fn tries(&self) -> f64 {
        self.policy.max_attempts().into()
    }

    /// Sets a timeout below the present one, and below the wait of those above.
    fn sooner(&self, seen: &Evidence, declaration: Declaration) -> Declaration {
        let (least, most) = (seen.slow_latency(self.callee), seen.tightest_timeout(self.callee));
        declaration.tune("timeout", Seconds, &[1.2 * least, most / 3.0], least..=0.9 * most)
    }

    /// How long and how often it tries.
    fn limits(&self, seen: &Evidence) -> Vec<Declaration> {
        let (CallPolicy { timeout, deadline, budget, .. }, tries) = (self.policy, self.tries());
        vec![
            self.sooner(seen, self.declare("short-timeout", "give up on a slow try sooner")),
            self.declare("long-timeout", "wait longer for a reply")
                .when(self.tally.timeouts > 0)
                .raise("timeout", Seconds, timeout.secs())
                .also_jointly(),
            self.declare("long-deadline", "allow a call more time")
                .when(self.tally.gave_up > 0)
                .raise("deadline", Seconds, deadline.secs()),
            self.declare("fewer-tries", "retry less")
                .tune("retry.max_attempts", Count, &[1.0], 1.0..=tries - 1.0)
                .also_jointly(),
            self.declare("retry-budget", "hold retries to a share of first tries")
                .when(tries > 1.0 && budget.is_none())
                .set("budget.kind", "ratio")
                .set("budget.window", "10s")
                .tune("budget.ratio", Percent, &[10.0], 5.0..=50.0)
                .also_jointly(),
        ]
    }

    /// For a balancer.
    fn next_instance(&self, seen: &Evidence) -> Vec<Declaration> {
        let retry = |name, what| {
            let declaration = self.declare(name, what).when(self.tries() == 1.0);
            declaration
                .set("retry.max_attempts", 2)
                .set("retry.backoff", "none")
                .set("retry.on_hint", "ignore")
        };
        vec![
            retry("try-next", "try a failed request at another instance"),
            self.sooner(seen, retry("try-next-sooner", "try a slow request at another instance")),
        ]
    }

    /// For those that can afford to wait between tries.
    fn retries(&self, seen: &Evidence) -> Vec<Declaration> {
        let (tries, tally) = (self.tries(), self.tally);
        let rule = self.policy.retry.as_ref().map(|it| &it.default).filter(|_| tries > 1.0);
        let heeds_hints = rule.map(|it| it.on_hint != OnHint::Ignore);
        let heeds_hints = heeds_hints.filter(|_| tally.refusals_with_hint > 0);
        let full_jitter = |declaration: Declaration, usual: &[f64]| {
            let is_curved =
                rule.is_none_or(|it| matches!(it.backoff.curve, Curve::Exponential { .. }));
            (declaration.set_some("retry.backoff", (!is_curved).then_some("exponential")))
                .set("retry.cap", "30s")
                .set("retry.jitter", "full")
                .set("retry.on_hint", "ignore")
                .tune("retry.base", Seconds, usual, 0.05..=30.0)
                .also_jointly()
        };
        let patient = self.declare("patient-retries", "try ten times, with full jitter");
        let patient = patient.when(tally.gave_up > 0 && tries < MOST_TRIES);
        let hedged = self.declare("timeout-and-retry", "give up on a slow try, and try again");
        vec![
            self.declare("more-tries", "retry a failed call")
                .when(tally.gave_up > 0)
                .tune("retry.max_attempts", Count, &[2.0 * tries], tries + 1.0..=MOST_TRIES)
                .also_jointly(),
            self.sooner(seen, hedged.when(tries == 1.0).set("retry.max_attempts", 3)),
            full_jitter(
                self.declare("full-jitter", "back off with full jitter").when(tries > 1.0),
                &[1.0, 8.0],
            ),
            full_jitter(patient.set("retry.max_attempts", MOST_TRIES as i64), &[0.5, 5.0]),
            self.declare("obey-hints", "wait at least as long as Retry-After says")
                .when(heeds_hints == Some(false))
                .set("retry.on_hint", "floor")
                .also_jointly(),
            self.declare("jitter-hints", "add a random wait to Retry-After")
                .when(heeds_hints == Some(true))
                .tune("retry.hint_jitter", SecondsFrom(0), &[6.0], 1.0..=120.0)
                .also_jointly(),
            self.declare("retry-refusals", "retry after any refusal or error")
                .when(rule.is_some() && tally.gave_up_not_retryable > 0)
                .set(
                    "retry.on",
                    toml_edit::Array::from_iter(["429", "5xx", "timeout", "connection"]),
                ),
            self.declare("no-budget", "remove the retry budget")
                .when(tally.gave_up_budget > 0)
                .set("budget", "none"),
            self.declare("no-breaker", "remove the circuit breaker")
                .when(tally.gave_up_breaker > 0)
                .set("breaker", "none"),
            self.declare("breaker", "open a circuit breaker when half the tries fail")
                .when(self.policy.breaker.is_none() && tally.failed() > 0)
                .set("breaker.failure_ratio", "50%"),
        ]
    }

    /// When and how fast a group sends.
    fn pace(&self, seen: &Evidence, group: &GroupSpec) -> Vec<Declaration> {
        let plan = &seen.variant.plan;
        let spread = |own: f64, most: f64| {
            let declaration = self.declare("spread-start", "start each client at a random time");
            declaration
                .tune("within", Seconds, &[most / 8.0, most], 1.1 * own..=most)
                .also_jointly()
        };
        let served = seen.per_second(self.tally.succeeded);
        let capacity = plan.graph.bottleneck.as_ref().map_or(served, |it| it.calls_per_second);
        let by_arrival = match group.arrival {
            // The last of them must still have time to finish.
            Arrival::Once { within } => {
                Some(spread(within.secs(), (plan.duration - group.start).secs() / 2.0))
            }
            Arrival::Periodic { within, every } => {
                Some(spread(within.secs(), every.min(plan.duration - group.start).secs()))
            }
            Arrival::Loop { think, .. } => {
                let (count, needed) =
                    (f64::from(group.count), seen.latency(ServiceId::ENTRY) + think.mean().secs());
                let declaration = self.declare("fewer-workers", "run fewer workers");
                Some(declaration.tune(
                    "count",
                    Count,
                    &[served * needed, capacity * needed, count / 2.0],
                    1.0..=count - 1.0,
                ))
            }
            _ => None,
        };
        let reconnect = group.reconnect.map_or(f64::MAX, |it| 2.0 * it.mean().secs());
        let of_costs = seen.settings.all_limits().filter(|limit| limit.unit == limit::Unit::Cost);
        let cost_rates =
            of_costs.filter_map(|it| Some(0.97 * it.rule.capacity(Nanos::ZERO)?.per_second));
        let others = [
            self.declare("spread-reconnects", "reconnect after a random delay")
                .tune(
                    "reconnect",
                    SecondsFrom(0),
                    &[5.0, 30.0],
                    1.1 * reconnect..=plan.duration.secs() / 2.0,
                )
                .also_jointly(),
            self.declare("pace", "send at a steady rate")
                .when(self.tally.throttled > 0)
                .set("throttle.kind", "rate")
                .tune("throttle.rate", PerSecond, &[0.97 * capacity, served], 0.0..=f64::MAX),
            self.declare("pace-by-cost", "send at a steady rate of cost, such as tokens")
                .when(self.tally.throttled > 0)
                .set("throttle.kind", "rate")
                .set("throttle.unit", "cost")
                .tune("throttle.rate", PerSecond, &Vec::from_iter(cost_rates), 0.0..=f64::MAX),
            self.declare("more-in-flight", "allow more calls at once").raise(
                "in_flight.max",
                Count,
                group.in_flight.as_ref().map_or(0, |it| it.max).into(),
            ),
            self.declare("idempotency-key", "send a key, so that a retry is not done twice")
                .when(!group.idempotency_key && seen.server.totals.tally.duplicate_effects > 0)
                .set("idempotency_key", true)
                .also_jointly(),
        ];
        by_arrival.into_iter().chain(others).collect()
    }
}

fn on_edge(
    seen: &Evidence,
    from: ServiceId,
    edge: &EdgeSpec,
    stats: &EdgeStats,
) -> Vec<Declaration> {
    let (service, callee) = (&seen.settings.services[from], edge.to);
    let caller =
        Caller { table: service.edge_keys(edge), policy: &edge.call, tally: stats.tally, callee };
    let mut all = [caller.limits(seen), caller.retries(seen)].concat();
    if matches!(edge.on, Trigger::Startup(_)) {
        return all;
    }
    let (own, wait) = (f64::from(edge.pool.0), seen.tightest_timeout(from) / 10.0);
    let usual =
        seen.per_second(stats.tally.calls) * seen.latency(callee) / f64::from(service.fleet.count);
    let small_pool = |declaration: Declaration| {
        declaration.tune("pool", Count, &[1.0 + usual + 2.0 * usual.sqrt()], usual..=own - 1.0)
    };
    let bulkhead = |wait: Nanos| {
        let declaration =
            caller.declare("bulkhead", "limit the calls at once, and fail the rest soon");
        small_pool(declaration.when(edge.pool_timeout > wait).set("pool_timeout", wait.to_string()))
    };
    all.extend([
        caller.declare("large-pool", "allow more calls at once").raise("pool", Count, own),
        small_pool(caller.declare("small-pool", "allow fewer calls at once")),
        bulkhead(Nanos::from_millis(50)),
        // A worker is held while it waits, and a quick service has few to spare.
        bulkhead(Nanos::from_millis(5)),
        (caller.declare("short-pool-wait", "limit the wait for a connection"))
            .when(edge.pool.limit().is_some())
            .tune("pool_timeout", Seconds, &[wait], 0.01..=0.9 * edge.pool_timeout.secs()),
        (caller.declare("long-pool-wait", "wait longer for a connection"))
            .when(stats.tally.gave_up_throttle > 0)
            .raise("pool_timeout", Seconds, edge.pool_timeout.secs()),
    ]);
    all
}
