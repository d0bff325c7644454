//! What must hold for any graph. The cases are seeded, so a failure repeats.

use herdsim::model::settings::Role;
use herdsim::units::Nanos;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::variant;
use crate::whole::Whole;

const SERVICES: [&str; 5] = ["backend", "s1", "s2", "s3", "s4"];

/// At most one from each line. None keeps an idle system from serving a call.
#[rustfmt::skip]
const SERVICE: &[&[&str]] = &[
    &["count = 2", "count = 3"],
    &["workers = 1", "workers = 3"],
    &["queue = 0", "queue = 4"],
    &["queue_policy = 'lifo'", "queue_policy = 'codel_adaptive_lifo'", "queue_timeout = '20ms'"],
    &["service = 'exp(8ms)'", "service = '10ms'"],
    &["abandoned = 'skip'", "abandoned = 'cancel'", "requests.x.abandoned = 'cancel'"],
    &["holds_worker = false", "requests.y.holds_worker = false"],
    &["pass_deadline = true"],
    &["contention = '1ms'", "refusal_cost = '3ms'", "connection_cost = '2ms'"],
    &["crash_above = 6"],
];

#[rustfmt::skip]
const FRONT: &[&[&str]] = &[
    &["limits.c = { kind = 'concurrency', max = 3 }", "limits.c = { kind = 'concurrency', max = 1, per_replica = true, requests = ['x'] }", "limits.c = { kind = 'nginx_conn', max = 1, key = 'client' }"],
    &["limits.r = { kind = 'nginx_req', rate = '80r/s', burst = 20 }"],
    &["balancer.policy = 'least_connections'"],
    &["balancer.timeout = '25ms'", "balancer.retry = { max_attempts = 2, backoff = 'none' }"],
    &["balancer.health_check = { interval = '300ms', fall = 1, rise = 1 }"],
    &["balancer.shed = { healthy_below = '90%', for = '100ms', drop_connections = true }"],
];

#[rustfmt::skip]
const EDGE: &[&[&str]] = &[
    &["share = '50%'"],
    &["times = 2", "fanout = 2", "times = 2\nfanout = 2"],
    &["pool = 1", "pool = 3", "pool = 1\npool_timeout = '10ms'"],
    &["latency = 'exp(3ms)'", "latency = '1ms'"],
    &["timeout = '12ms'", "timeout = '100ms'", "deadline = '30ms'"],
    &["retry = { max_attempts = 2, backoff = 'none', on_hint = 'ignore' }", "retry = { max_attempts = 3, base = '5ms' }"],
    &["budget = { kind = 'concurrent', max = 1 }", "budget = { kind = 'fixed', limit = 5, window = '1s', scope = 'service' }"],
    &["breaker = { min_samples = 3, open_for = '50ms' }", "breaker = { min_samples = 2, blocks = 'retries', scope = 'service' }"],
    &["on_failure = 'pass'", "on_failure = 'ignore'", "on_failure = 503"],
];

const TRIGGERS: &[&str] = &["", "", "", "requests = ['x']", "on = 'cache_miss'", "on = 'startup'"];
const FAULTS: &[&str] =
    &["stalled = true", "down = 1", "error_rate = '60%'", "count = 4", "slowdown = 5"];
const ACTIONS: &[&str] = &[
    "",
    "drop_connections = true",
    "flush_queues = true",
    "restart = 'all'",
    "flush_cache = true",
    "deploy = { drain = '100ms' }",
    "deploy = { batch = 2, surge = true }",
    "drop_connections = '50%'",
];

fn some(of: &'static [&[&str]], chance: f64) -> impl Strategy<Value = Vec<&'static str>> {
    let each: Vec<_> =
        of.iter().map(|choices| prop::option::weighted(chance, select(*choices))).collect();
    each.prop_map(|chosen| chosen.into_iter().flatten().flat_map(str::lines).collect())
}

fn lines(prefix: &str, settings: &[&str]) -> String {
    settings.iter().filter(|it| !it.is_empty()).map(|it| format!("{prefix}{it}\n")).collect()
}

fn path(service: usize) -> String {
    if service == 0 { "backend.".into() } else { format!("services.{}.", SERVICES[service]) }
}

/// Edges lead only to later services, so there is no cycle.
fn graphs() -> impl Strategy<Value = String> {
    let edge = prop::option::weighted(0.5, (select(TRIGGERS), any::<bool>(), some(EDGE, 0.35)));
    let service = (some(SERVICE, 0.45), some(FRONT, 0.2), prop::collection::vec(edge, 4));
    let event = (
        0..2000,
        1..1000,
        0..5usize,
        select(FAULTS),
        select(ACTIONS),
        some(EDGE, 0.2),
        some(SERVICE, 0.15),
    );
    let front = select(
        &[
            "",
            "hops.h.timeout = '40ms'",
            "network.latency = '2ms'",
            "clients.a.idempotency_key = true",
        ][..],
    );
    (front, prop::collection::vec(service, 5), prop::collection::vec(event, 0..4)).prop_map(
        |(front, services, events)| {
            let mut text = format!(
                "duration = '400s'\n{front}\nrequests = {{ x = {{}}, y.then = 'x' }}
             clients.a.count = 20\nclients.a.arrival = 'poisson'\nclients.a.rate = '60/s'
             clients.a.until = '2s'\nclients.a.mix = {{ x = '50%', y = '50%' }}
             clients.a.timeout = '80ms'\nclients.a.retry.max_attempts = 2\n"
            );
            let mut first_edges = [const { None }; 5];
            for (at, (own, front, edges)) in services.iter().enumerate() {
                text += &lines(
                    &path(at),
                    &["restart_delay = '150ms'", "cache = { keys = 9, miss = '1ms', ttl = '1s' }"],
                );
                text += &(lines(&path(at), own)
                    + &lines(&if at == 0 { String::new() } else { path(at) }, front));
                for (to, edge) in SERVICES[at + 1..].iter().zip(edges) {
                    let Some((trigger, parallel, settings)) = edge else { continue };
                    let prefix = format!("{}uses.{to}.", path(at));
                    let parallel = format!("parallel = {}", *parallel && first_edges[at].is_some());
                    text += &(lines(&prefix, &[trigger, &parallel]) + &lines(&prefix, settings));
                    first_edges[at].get_or_insert(prefix);
                }
            }
            for (n, (at, span, service, fault, action, edge, own)) in events.into_iter().enumerate()
            {
                text += &format!("[events.e{n}]\nat = '{at}ms'\nfor = '{span}ms'\n");
                if !action.is_empty() {
                    text += &format!("{action}\nservice = '{}'\n", SERVICES[service]);
                }
                let own = own.into_iter().filter(|it| !it.starts_with("count")).chain([fault]);
                text += &lines(&format!("set.{}", path(service)), &Vec::from_iter(own));
                text.extend(
                    first_edges[service]
                        .iter()
                        .map(|prefix| lines(&format!("set.{prefix}"), &edge)),
                );
            }
            // Start-up calls may be unable to succeed, and would then be made for ever.
            text += "[events.calm]\nat = '300s'\n";
            text + &(0..5).map(|at| format!("set.{}down = 'all'\n", path(at))).collect::<String>()
        },
    )
}

/// Checks the counts at any moment. Gives the calls and the requests that are still open.
fn assert_adds_up(whole: &mut Whole) -> u64 {
    let (settings, now) = (whole.server.settings().clone(), whole.now);
    let mut sent = vec![(0, 0); settings.services.len()];
    let mut open = 0;
    for ((_, spec), edge) in settings.edges().zip(whole.server.edge_states(now)) {
        let tally = edge.tally;
        assert_eq!(tally.attempts, tally.ended() + edge.cancelled_attempts + edge.in_flight);
        let calls = tally.calls - tally.succeeded - tally.gave_up - edge.cancelled_calls;
        assert!(
            calls >= edge.in_flight + edge.pool_waiting
                && tally.attempts - tally.retries <= tally.calls
        );
        open += calls + edge.pool_in_use;
        let sent = &mut sent[spec.to];
        *sent = (sent.0 + tally.attempts, sent.1 + tally.succeeded);
    }
    for (index, spec) in settings.services() {
        let state = whole.server.service_state(index, now);
        let (tally, time, work) = (state.tally, state.time, state.fleet.work);
        open += tally.received - tally.succeeded - tally.refused - tally.failed - tally.abandoned;
        open += u64::from(state.fleet.backlog);
        open += whole.server.instances_of(index).iter().map(|it| u64::from(it.busy)).sum::<u64>();
        assert_eq!(state.fleet.backlog, state.working + state.calling + state.fleet.queued);
        assert!(state.blocked <= state.calling);
        if spec.role == Role::Dependency {
            assert!(tally.received <= sent[index].0 && tally.succeeded >= sent[index].1);
        }
        if whole.server.held() == 0
            && spec.role == Role::Dependency
            && spec.fleet.refusal_cost.is_zero()
        {
            assert!(time.busy <= work.useful + work.wasted + work.overhead + 1e-6);
        }
    }
    open
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_graph_adds_up_repeats_and_leaves_nothing_held(text in graphs(), seed: u64) {
        let variant = variant(&text, &[]);
        let mut whole = Whole::start(&variant, seed);
        for millis in [300, 1100, 1900] {
            whole.advance(Nanos::from_millis(millis));
            assert_adds_up(&mut whole);
        }
        whole.advance(Nanos::from_secs(299));
        if !text.contains("'startup'") {
            prop_assert_eq!((assert_adds_up(&mut whole), whole.server.held()), (0, 0));
        }
        whole.advance(variant.plan.duration);
        prop_assert_eq!((assert_adds_up(&mut whole), whole.server.held()), (0, 0));
        prop_assert_eq!(whole.seen.calls.len(), whole.seen.arrivals.len());
        prop_assert!(whole.seen == Whole::run(&variant, seed).seen);
    }
}
