//! An instance: its queue, its costs, its cache and its deaths.

use crate::harness::{Bench, assert_near, run};

fn one_worker(more: &str) -> String {
    format!("[backend]\nworkers = 1\nservice = '100ms'\n{more}")
}

#[test]
fn a_queue_serves_in_the_order_of_its_policy_and_refuses_as_set() {
    for (keys, story) in [
        ("", "200@100 200@200 200@300 200@400"),
        ("queue = 2", "200@100 200@200 200@300 503@30"),
        ("queue_policy = 'lifo'", "200@100 200@400 200@300 200@200"),
        // The queue has stood for 90 ms when the first is taken, and for 190 ms at the next.
        ("queue_policy = 'adaptive_lifo'", "200@100 200@200 200@400 200@300"),
        ("queue_timeout = '150ms'", "200@100 200@200 503@170 503@180"),
    ] {
        assert_eq!(Bench::ask(&one_worker(keys), [0, 10, 20, 30]).story(), story, "{keys}");
    }
}

#[test]
fn codel_lets_a_newcomer_to_a_standing_queue_wait_only_its_target() {
    let story = Bench::ask(&one_worker("queue_policy = 'codel'"), [0, 10, 50, 120]).story();
    assert_eq!(story, "200@100 200@200 503@150 503@125");
}

#[test]
fn work_for_departed_clients_is_served_skipped_or_cancelled() {
    for (abandoned, done, wasted) in
        [("serve", 300, 0.2), ("skip", 200, 0.1), ("cancel", 150, 0.05)]
    {
        let mut bench = Bench::ask(&one_worker(&format!("abandoned = '{abandoned}'")), [0, 0, 0]);
        assert_eq!(bench.leave(40, 1).leave(50, 0).story(), format!("- - 200@{done}"));
        let work = bench.end().work;
        assert_near(work.useful, 0.1, 1e-9);
        assert_near(work.wasted, wasted, 1e-9);
        assert_near(work.idle.unwrap(), 60.0 - 0.1 - wasted, 1e-9);
    }
}

#[test]
fn a_stall_lets_work_finish_but_starts_none() {
    let text = one_worker("[events.a]\nat = '50ms'\nfor = '1s'\nset.backend.stalled = true");
    assert_eq!(Bench::ask(&text, [0, 200]).story(), "200@100 200@1150");
}

#[test]
fn service_slows_with_contention_and_by_the_slowdown() {
    let text = "backend = { service = '100ms', contention = '10ms', slowdown = 2 }";
    assert_eq!(Bench::ask(text, [0, 0, 0, 1000]).story(), "200@220 200@240 200@260 200@1220");
}

#[test]
fn only_the_degraded_instances_are_slow_and_failing() {
    let text = "backend = { count = 3, service = '10ms', degraded = { count = 1, slowdown = 5, error_rate = '100%' } }";
    assert_eq!(Bench::ask(text, [0; 3]).story(), "200@10 200@10 500@50");
}

#[test]
fn refusals_take_worker_time_ahead_of_the_queue() {
    let mut bench = Bench::ask(&one_worker("queue = 1\nrefusal_cost = '30ms'"), [0; 4]);
    assert_eq!(bench.story(), "200@100 200@260 503@0 503@0");
    assert_near(bench.end().work.overhead, 0.06, 1e-9);
}

#[test]
fn a_connection_is_paid_for_as_often_as_its_mode_opens_one() {
    for (mode, opened) in [("pooled", 1.0), ("per_client", 3.0), ("per_attempt", 60.0)] {
        let ran = run(&format!(
            "clients.a = {{ count = 3, arrival = 'constant', rate = '1/s', connection = '{mode}' }}
             backend.connection_cost = '10ms'"
        ));
        assert_near(ran.get("overhead_work_s"), opened * 0.01, 1e-9);
    }
}

#[test]
fn a_timeout_costs_the_client_its_connection() {
    let ran = run("clients.a = { arrival = 'constant', rate = '1/s', timeout = '50ms' }
                   backend = { service = '100ms', connection_cost = '10ms' }");
    assert_near(ran.get("wasted_work_s"), 60.0 * 0.11, 1e-9);
}

#[test]
fn a_crash_loses_everything_held_until_the_restart() {
    let text = one_worker("crash_above = 2\nrestart_delay = '1s'");
    let mut bench = Bench::ask(&text, [0, 10, 20, 1019, 1020]);
    assert_eq!(bench.story(), "502@20 502@20 502@20 503@1019 200@1120");
    assert_eq!(bench.end().tally.crashes, 1);
}

#[test]
fn the_network_delays_both_ways() {
    let text = "network.latency = '7ms'\nbackend.service = '100ms'";
    assert_eq!(Bench::ask(text, [0]).story(), "200@114");
}

const ONE_KEY: &str = "backend.cache = { keys = 1, miss = '100ms', warm = false, ttl = '1s' }";

#[test]
fn a_cache_hits_from_a_fill_until_its_ttl() {
    let story = Bench::ask(ONE_KEY, [0, 50, 200, 1100]).story();
    assert_eq!(story, "200@100 200@150 200@200 200@1200");
}

#[test]
fn a_reply_that_nobody_hears_fills_no_cache() {
    assert_eq!(Bench::ask(ONE_KEY, [0]).leave(50, 0).send(200, |_| {}).story(), "- 200@300");
}

#[test]
fn a_retry_wants_the_same_cache_entry_as_its_first_try() {
    // Half of the entries are gone for good, since a miss outlasts the timeout.
    let ran = run(
        "clients.a = { count = 4000, arrival = 'once', timeout = '50ms', retry.max_attempts = 4 }
         backend.cache = { keys = 1000, miss = '100ms' }
         events.a = { at = '0s', flush_cache = '50%' }",
    );
    assert_near(ran.get("success_share"), 0.5, 0.032);
}

#[test]
fn a_cold_cache_misses_once_for_each_key_that_is_drawn() {
    let ran = run("clients.a = { arrival = 'constant', rate = '100/s', until = '10s' }
                   backend.cache = { keys = 1000, miss = '1ms', warm = false }");
    // n draws from n keys reach 1 − 1/e of them, with a deviation of about 10.
    assert_near(ran.get("cache_misses"), 632.0, 40.0);
}

#[test]
fn a_key_makes_retries_share_one_piece_of_work() {
    // Attempts go at 0, 400 and 800 ms, and the first one's work is done at 1000 ms.
    for (key, counts) in [(false, [0, 3, 2, 0]), (true, [1, 1, 0, 1])] {
        let ran = run(&format!(
            "clients.a = {{ arrival = 'once', timeout = '400ms', idempotency_key = {key}, retry = {{ max_attempts = 3, backoff = 'none' }} }}
             backend.service = '1s'"
        ));
        assert_eq!(ran.counts(["succeeded", "served", "duplicate_effects", "replayed"]), counts);
    }
}

#[test]
fn a_key_replays_work_that_is_done_but_not_work_that_failed() {
    for (error_rate, story) in [("0%", "200@100 200@500"), ("100%", "500@100 500@600")] {
        let mut bench = Bench::new(&one_worker(&format!("error_rate = '{error_rate}'")));
        for at in [0, 500] {
            bench.send(at, |request| (request.call, request.idempotent) = (7, true));
        }
        assert_eq!(bench.story(), story);
    }
}

#[test]
fn capacity_is_the_tighter_of_the_fleet_and_the_limits() {
    let fleet = "backend = { count = 4, down = 1, workers = 2, service = '100ms' }";
    let limit =
        "limits.a = { kind = 'token_bucket', rate = '15/s', burst = 1, per_replica = true }";
    for (text, capacity) in [(fleet.into(), 60.0), (format!("{fleet}\n{limit}"), 45.0)] {
        assert_near(Bench::new(&text).end().capacity.unwrap(), capacity, 1e-9);
    }
}
