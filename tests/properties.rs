//! What must hold for any input. The cases are seeded, so a failure repeats.

mod support;

use herdsim::metrics::Record;
use herdsim::model::clients::ClientTally;
use herdsim::policy::hint;
use herdsim::policy::outcome::Outcome;
use herdsim::policy::reply::{HintHeader, Reply};
use herdsim::policy::retry::{RetryPolicy, RetryState};
use herdsim::scenario::{Overrides, Scenario, library, trace};
use herdsim::units::{KeyedRng, Nanos};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use support::{simulate, simulate_attempts, variant};

/// Settings that an event cannot change, one choice from each line.
#[rustfmt::skip]
const FIXED: &[&[&str]] = &[
    &["clients.a.arrival = 'once'\nclients.a.within = '200ms'", "clients.a.arrival = 'poisson'\nclients.a.rate = '60/s'", "clients.a.arrival = 'periodic'\nclients.a.every = '500ms'", "clients.a.arrival = 'loop'\nclients.a.think = '50ms..300ms'"],
    &["", "clients.a.connection = 'per_client'", "clients.a.connection = 'per_attempt'"],
    &["", "clients.a.reconnect = '0s..100ms'"],
    &["", "", "clients.a.in_flight = { max = 5, when_full = 'wait' }", "clients.a.in_flight = { max = 1, scope = 'client' }"],
    &["", "hops.h = {}", "hops.h = { timeout = '30ms', retry = { max_attempts = 2, base = '10ms' }, budget = { kind = 'concurrent', max = 2 } }", "hops.h = { limits.c = { kind = 'nginx_conn', max = 1, status = 444 }, map_status = { 5xx = 429 } }\nhops.i.preset = 'envoy'"],
];

/// Settings for the start or for an event. None keeps an idle system from serving a call.
#[rustfmt::skip]
const CHANGING: &[&[&str]] = &[
    &["clients.a.timeout = '15ms'", "clients.a.timeout = '200ms'"],
    &["clients.a.retry = { max_attempts = 3, backoff = 'none' }", "clients.a.preset = 'polite'", "clients.a.preset = 'grpc'", "clients.a.preset = 'naive'"],
    &["clients.a.idempotency_key = true", "clients.a.idempotency_key = false"],
    &["clients.a.budget = { kind = 'concurrent', max = 2 }", "clients.a.budget = { kind = 'fixed', limit = 5, window = '1s' }"],
    &["clients.a.breaker = { min_samples = 5, open_for = '200ms' }", "clients.a.breaker = { blocks = 'retries', scope = 'client', min_samples = 1 }"],
    &["clients.a.throttle = { kind = 'adaptive' }", "clients.a.throttle = { kind = 'rate', rate = '40/s' }"],
    &["network.latency = 'exp(10ms)'", "network.latency = '1ms'"],
    &["limits.x = { kind = 'token_bucket', rate = '30/s', burst = 3, retry_after = 'spread' }", "limits.x = { kind = 'concurrency', max = 1 }", "limits.x = { kind = 'quota', limit = 20, window = '1s', headers = 'ietf' }", "limits.x = { kind = 'concurrency', max = 1, per_replica = true }", "limits.x = { kind = 'adaptive', every = '20ms', shed_by_priority = true }", "limits.x = { kind = 'adaptive', algorithm = 'aimd', min = 1, slow_above = '20ms', per_replica = true }"],
    &["limits.y = { kind = 'nginx_req', rate = '40r/s', burst = 10 }", "limits.y = { kind = 'nginx_req', rate = '9r/s', burst = 5, per_replica = true }", "limits.y = { kind = 'nginx_conn', max = 1 }", "limits.y = { kind = 'sliding_window', limit = 2, window = '1s', key = 'client' }"],
    &["balancer.policy = 'least_connections'", "balancer.policy = 'two_choices'", "balancer.policy = 'random'"],
    &["balancer.health_check = { interval = '300ms', fall = 1, rise = 1, max_backlog = 3 }", "balancer.health_check = { interval = '400ms', fall = 2, panic_below = '60%' }", "balancer.health_check = { interval = '300ms', timeout = '30ms', restart_after = 2 }"],
    &["balancer.outlier = { rule = 'envoy', failures = 1, for = '1s', max_ejected = '100%' }", "balancer.outlier = { rule = 'nginx', for = '1s' }"],
    &["balancer.slow_start = '1s'"],
    &["balancer.shed = { healthy_below = '90%', for = '100ms', drop_connections = true }", "balancer.shed = { backlog_above = 6, for = '50ms' }"],
    &["balancer.timeout = '25ms'"],
    &["balancer.retry = { max_attempts = 2, backoff = 'none' }"],
    &["backend.count = 2", "backend.count = 5"],
    &["backend.workers = 1", "backend.workers = 3"],
    &["backend.queue = 0", "backend.queue = 4"],
    &["backend.queue_policy = 'lifo'", "backend.queue_policy = 'codel_adaptive_lifo'", "backend.queue_timeout = '20ms'", "backend.queue_policy = 'priority'"],
    &["backend.service = 'exp(20ms)'", "backend.service = '40ms'"],
    &["backend.abandoned = 'skip'", "backend.abandoned = 'cancel'"],
    &["backend.contention = '1ms'", "backend.refusal_cost = '3ms'", "backend.connection_cost = '2ms'"],
    &["backend.crash_above = 4\nbackend.restart_delay = '200ms'"],
    &["backend.cache = { keys = 20, miss = '30ms', ttl = '1s' }", "backend.cache = { keys = 3, miss = '80ms', ttl = '100ms', skew = 1, coalesce = 'service' }", "backend.cache = { keys = 3, miss = '80ms', ttl = '100ms', ttl_jitter = '50%', stale_for = '50ms', coalesce = 'instance' }"],
];

#[rustfmt::skip]
const FAULTS: &[&str] = &[
    "set.backend.stalled = true", "set.backend.down = 1", "set.backend.error_rate = '60%'",
    "set.backend.degraded = { count = 1, stalled = true }", "set.maintenance.active = true",
    "set.limits.z = { kind = 'spend', limit = 5 }",
];
const ACTIONS: &[&str] =
    &["", "drop_connections = true", "flush_queues = true", "restart = '50%'", "burst.a = 30"];

/// Long after the last call, work takes no time and one more call arrives.
const PROBE: &str = "
    [clients.probe]\narrival = 'once'\ncount = 1\nstart = '299s'
    [events.probe]\nat = '290s'
    set.backend = { service = '0s', contention = '0s', connection_cost = '0s', cache = 'none' }";

fn changes(chance: f64, prefix: &'static str) -> impl Strategy<Value = String> {
    let each: Vec<_> =
        CHANGING.iter().map(|choices| prop::option::weighted(chance, select(*choices))).collect();
    each.prop_map(move |chosen| {
        let lines = chosen.into_iter().flatten().flat_map(str::lines);
        lines.map(|line| format!("{prefix}{line}\n")).collect()
    })
}

fn scenarios() -> impl Strategy<Value = String> {
    let fixed: Vec<_> = FIXED.iter().map(|choices| select(*choices)).collect();
    let event = (0..2500, 1..1500, select(FAULTS), select(ACTIONS), changes(0.1, "set."));
    (fixed, changes(0.5, ""), prop::collection::vec(event, 0..4)).prop_map(
        |(fixed, base, events)| {
            let mut text = format!(
                "duration = '300s'\nbin = '10s'\nclients.a.count = 20\nclients.a.until = '3s'
             clients.a.deadline = '5s'\n{}\n{base}",
                fixed.join("\n")
            );
            for (n, (at, span, fault, action, set)) in events.into_iter().enumerate() {
                text += &format!(
                    "[events.e{n}]\nat = '{at}ms'\nfor = '{span}ms'\n{action}\n{fault}\n{set}"
                );
            }
            text + PROBE
        },
    )
}

fn assert_adds_up(record: &Record) {
    let (all, server) = (&record.trial.clients.all, &record.trial.server.as_ref().unwrap().totals);
    let tally = all.tally;
    assert_eq!(tally.calls, tally.succeeded + tally.gave_up + all.unfinished);
    assert_eq!(tally.attempts, tally.ended() + all.unfinished_attempts);
    assert_eq!(tally.attempts, server.tally.received);
    let named = ClientTally::NAMES.iter().zip(tally.values());
    let reasons = named.filter(|(name, _)| name.starts_with("gave_up_")).map(|(_, count)| count);
    assert_eq!(tally.gave_up, reasons.sum::<u64>());
    assert_eq!(tally, record.series.clients.iter().map(|bin| bin.tally).sum());
    assert_eq!(tally, record.trial.clients.groups.iter().map(|group| group.tally).sum());
    assert_eq!(server.tally, record.series.server.iter().map(|bin| bin.tally).sum());
}

/// Whether no run of events in `times` outnumbers what `allowed` gives for its span in seconds.
fn stays_within(times: &[Nanos], allowed: impl Fn(f64) -> f64) -> bool {
    (0..times.len()).all(|first| {
        (first..times.len())
            .all(|last| (last - first + 1) as f64 <= allowed((times[last] - times[first]).secs()))
    })
}

fn policies() -> Vec<RetryPolicy> {
    let policy = |preset: library::BuiltIn| {
        let arrival = if preset.text.contains("\nprotocol =") { "connected" } else { "once" };
        let text = format!(
            "duration = '1s'\n[clients.a]\narrival = '{arrival}'\ncount = 1\n{}",
            preset.text
        );
        variant(&text, &[]).settings().groups[0].call.retry.clone()
    };
    library::presets().into_iter().filter_map(policy).collect()
}

fn hint_bytes() -> impl Strategy<Value = Vec<u8>> {
    let likely = "(t=)?-?[0-9]{0,30}(\\.[0-9]{0,3})?|(Sun|Fri), [0-3][0-9] (Jan|Dec) [0-9]{4} 23:59:[56]0 GMT";
    prop_oneof![any::<Vec<u8>>(), likely.prop_map(String::into_bytes)]
}

/// Values at and past the ends of what each kind of key takes.
const ODD_VALUES: &str = "'(|-|1e|0\\.)[0-9]{0,20}(|s|ns|y|%|/s|/0s|r/m|k|s\\.\\.[0-9]{1,12}s)'|'\\PC{0,6}'|\\[\\]|\\{\\}|true|nan";

fn cases(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn any_scenario_adds_up_repeats_and_leaves_nothing_behind(text in scenarios(), seed: u64) {
        let whole = variant(&text, &[]);
        let record = simulate(&whole, seed);
        assert_adds_up(&record);
        prop_assert!(record == simulate(&whole, seed));
        let (clients, server) = (&record.trial.clients, record.trial.server.as_ref().unwrap());
        prop_assert_eq!((clients.all.unfinished, server.totals.backlog), (0, 0));
        prop_assert_eq!(clients.groups[1].tally.succeeded, 1, "a place was never given back");
        assert_adds_up(&simulate(&variant(&text, &["duration=1.5s", "bin=100ms"]), seed));
    }
}

proptest! {
    #![proptest_config(cases(1000))]

    #[test]
    fn a_limiter_never_admits_more_than_its_bound(
        kind in 0..5, rate in 1u32..50, size in 1u32..20, load in 10u32..150, seed: u64,
    ) {
        let limit = match kind {
            0 => format!("'token_bucket', rate = '{rate}/s', burst = {size}"),
            1 => format!("'nginx_req', rate = '{rate}r/s', burst = {size}, nodelay = true"),
            2 => format!("'quota', limit = {size}, window = '1s'"),
            3 => format!("'sliding_window', limit = {size}, window = '1s'"),
            _ => format!("'concurrency', max = {size}"),
        };
        let text = format!(
            "duration = '5s'\nbackend.service = '1s'\nlimits.a = {{ kind = {limit} }}
             clients.a = {{ arrival = 'poisson', rate = '{load}/s', until = '4s' }}"
        );
        let attempts = simulate_attempts(&variant(&text, &[]), seed).1;
        let admitted = attempts.iter().filter(|row| row.end.unwrap().1.is_success());
        let times: Vec<Nanos> = admitted.map(|row| row.sent).collect();
        let (rate, size) = (f64::from(rate), f64::from(size));
        let allowed = |span: f64| match kind {
            0 => size + rate * span + 1e-6,
            // nginx's clock has whole milliseconds.
            1 => size + 1.0 + rate * (span + 0.001),
            2 => size * (span.ceil() + 1.0),
            _ => size * (span.floor() + 1.0),
        };
        prop_assert!(!times.is_empty() && stays_within(&times, allowed));
    }

    #[test]
    fn a_budget_never_grants_more_than_its_rule(
        kind in 0..3, percent in 0u32..100, size in 1u32..30, failing in 1u32..=100, seed: u64,
    ) {
        let share = f64::from(percent) / 100.0;
        let budget = match kind {
            0 => format!("'ratio', ratio = '{percent}%', window = '1s'"),
            1 => format!("'fixed', limit = {size}, window = '1s'"),
            _ => format!("'bucket', capacity = {size}, refill = {share}"),
        };
        // With no delay anywhere, a retry is sent at the instant that it is granted.
        let text = format!(
            "duration = '4s'\nbackend.error_rate = '{failing}%'\n[clients.a]\narrival = 'poisson'
             rate = '50/s'\nretry = {{ max_attempts = 9, backoff = 'none' }}
             budget = {{ kind = {budget} }}"
        );
        let attempts = simulate_attempts(&variant(&text, &[]), seed).1;
        for (index, _) in attempts.iter().enumerate().filter(|(_, row)| row.attempt > 1) {
            let (mut first_tries, mut retries, mut successes) = (0.0, 0.0, 0.0);
            for row in attempts[..=index].iter().rev() {
                if kind < 2 && attempts[index].sent - row.sent >= Nanos::SECOND {
                    break;
                }
                *(if row.attempt == 1 { &mut first_tries } else { &mut retries }) += 1.0;
                successes += f64::from(u8::from(row.end.unwrap().1.is_success()));
                let earned = if kind == 2 { share * successes } else { 0.0 };
                prop_assert!(kind == 0 || retries <= f64::from(size) + earned + 1e-6);
            }
            prop_assert!(kind != 0 || retries <= share * first_tries + 1e-6);
        }
    }

    #[test]
    fn any_bytes_in_a_hint_give_a_wait_within_the_clients_largest(
        policy in select(policies()),
        header in select(&HintHeader::ALL[..]),
        bytes in hint_bytes(),
        epoch in prop_oneof![Just(1_800_000_000), any::<u64>()],
        clock: i64,
    ) {
        let mut reply = Reply::new(Outcome::Status(503));
        reply.hints.insert(hint::parse(header.1, &bytes, epoch));
        let decided = policy.decide(&reply, 1, &mut RetryState::default(), KeyedRng::new(epoch), || clock);
        // No preset's first backoff is over 3 s.
        let most = policy.default.hints.max + Nanos::from_secs(3);
        prop_assert!(decided.ok().is_none_or(|retry| retry.wait <= most));
    }

    #[test]
    fn any_value_for_any_key_is_read_or_refused_with_a_place(
        built_in in select(library::scenarios()),
        line: prop::sample::Index,
        value in ODD_VALUES,
    ) {
        let mut lines: Vec<String> = built_in.text.lines().map(String::from).collect();
        let settings: Vec<_> = lines.iter_mut().filter(|line| line.contains(" = ")).collect();
        let line = line.index(settings.len());
        let line = settings.into_iter().nth(line).unwrap();
        *line = format!("{} = {value}", line.split_once(" = ").unwrap().0);
        let read = Scenario::parse("odd.toml", &lines.join("\n"), ".".into())
            .and_then(|scenario| scenario.resolve(&[], &Overrides::default()));
        prop_assert!(read.err().is_none_or(|error| error.to_string().contains("odd.toml:")));
    }

    #[test]
    fn any_trace_is_refused_or_comes_out_in_order(rows in "([0-9]{1,4}[,;][ab\"]?\r?\n|\\PC{0,3}\n?){0,8}") {
        if let Ok(trace) = trace::parse(&format!("t_ms,key\n{rows}")) {
            prop_assert!(trace.calls.is_sorted_by_key(|call| call.0));
            prop_assert!(trace.calls.iter().all(|call| call.1 < trace.clients()));
        }
    }
}
