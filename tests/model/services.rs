//! One test for each key of a service's `uses`, request by request.

use herdsim::model::server::{EdgeState, ServiceState};
use herdsim::policy::reply::{HintHeader, Layer};
use herdsim::units::{Nanos, ServiceId};

use crate::harness::{Bench, assert_near, hint_millis};
use crate::whole;

const END: Nanos = Nanos::from_secs(60);
const DB: &str = "services.db.service = '10ms'";

fn service(bench: &mut Bench, name: &str) -> ServiceState {
    bench.end();
    whole::service(&mut bench.server, name, END)
}

fn edge(bench: &mut Bench, name: &str) -> EdgeState {
    bench.end();
    whole::edge(&mut bench.server, name, END)
}

/// A backend that uses a database of 10 ms along an edge with these keys.
fn using(keys: &str, rest: &str, times: impl IntoIterator<Item = u64>) -> Bench {
    Bench::ask(&format!("backend.uses.db = {{ {keys} }}\n{DB}\n{rest}"), times)
}

#[test]
fn a_worker_does_its_own_work_and_then_goes_through_its_dependencies_in_order() {
    let text = format!(
        "backend = {{ service = '1ms', uses = {{ auth = {{}}, db = {{}} }} }}\n{DB}\nservices.auth.service = '5ms'"
    );
    assert_eq!(Bench::ask(&text, [0]).story(), "200@16");
    assert_eq!(Bench::ask(&text.replace("db = {}", "db.parallel = true"), [0]).story(), "200@11");
    let mut failing = Bench::ask(&format!("{text}\nservices.auth.error_rate = '100%'"), [0]);
    assert_eq!(
        (failing.story().as_str(), service(&mut failing, "db").tally.received),
        ("500@6", 0)
    );
}

#[test]
fn a_thread_waits_for_its_dependency_and_an_event_loop_does_not() {
    let own = "backend.workers = 1\nbackend.service = '1ms'";
    let mut threads = using("", own, [0, 0]);
    assert_eq!(threads.story(), "200@11 200@22");
    let time = service(&mut threads, "backend").time;
    assert_near(time.busy, 0.002, 1e-9);
    assert_near(time.blocked, 0.020, 1e-9);
    assert_eq!(time.provisioned, Some(60.0));
    let waits = threads.server.take_queue_waits(ServiceId::ENTRY);
    assert_eq!((waits.counts()[0], waits.counts().iter().sum::<u64>()), (1, 2));
    let mut event_loop = using("", &format!("{own}\nbackend.holds_worker = false"), [0, 0]);
    assert_eq!(event_loop.story(), "200@11 200@12");
    assert_eq!(service(&mut event_loop, "backend").time.blocked, 0.0);
}

#[test]
fn repeats_go_in_turn_and_copies_at_once() {
    let mut bench = using("times = 3, fanout = 4, latency = '1ms'", "", [0]);
    assert_eq!((bench.story().as_str(), service(&mut bench, "db").tally.received), ("200@36", 12));
}

#[test]
fn a_failed_copy_waits_for_the_others_and_ends_the_repeats() {
    let mut bench =
        using("times = 3, fanout = 2", "services.db.workers = 1\nservices.db.queue = 0", [0]);
    assert_eq!((bench.story().as_str(), service(&mut bench, "db").tally.received), ("500@10", 2));
}

#[test]
fn each_instance_has_a_pool_that_is_waited_for_in_order() {
    assert_eq!(using("pool = 1", "", [0, 1, 2]).story(), "200@10 200@20 200@30");
    assert_eq!(using("pool = 1", "backend.count = 2", [0, 1, 2]).story(), "200@10 200@11 200@20");
    let grown = "events.a = { at = '3ms', set.backend.uses.db.pool = 3 }";
    assert_eq!(using("pool = 1", grown, [0, 1, 2]).story(), "200@10 200@13 200@13");
}

#[test]
fn the_timeout_starts_once_there_is_a_connection_and_the_pools_own_is_not_retried() {
    assert_eq!(using("pool = 1, timeout = '11ms'", "", [0, 0]).story(), "200@10 200@20");
    let mut bench = using("pool = 1, pool_timeout = '4ms', retry.max_attempts = 3", "", [0, 0]);
    assert_eq!(
        (bench.story().as_str(), edge(&mut bench, "db").tally.gave_up_throttle),
        ("200@10 500@4", 1)
    );
}

#[test]
fn a_connection_is_kept_unless_its_attempt_timed_out() {
    let cost = "services.db.connection_cost = '5ms'";
    assert_eq!(using("", cost, [0, 100]).story(), "200@15 200@110");
    assert_eq!(using("timeout = '12ms'", cost, [0, 100]).story(), "500@12 500@112");
}

#[test]
fn a_failure_is_answered_relayed_or_ignored() {
    let refusing =
        "services.db.limits.a = { kind = 'quota', limit = 0, window = '9s', retry_after = '7s' }";
    let reply = |keys| using(keys, refusing, [0]).reply(0);
    let seen = ["", "on_failure = 503", "on_failure = 'pass'", "on_failure = 'ignore'"].map(reply);
    assert_eq!(seen.map(|it| it.outcome.to_string()), ["500", "503", "429", "200"]);
    assert_eq!(
        seen.map(|it| hint_millis(&it, HintHeader::RetryAfter)),
        [None, None, Some(7000), None]
    );
    assert_eq!((seen[0].layer, seen[2].layer), (Layer::Backend, Layer::Service(ServiceId(1))));
    assert_eq!(using("timeout = '3ms', on_failure = 'pass'", "", [0]).story(), "504@3");
}

#[test]
fn a_reply_that_is_still_on_the_network_can_time_out() {
    let mut bench = using("latency = '4ms', timeout = '16ms'", "", [0]);
    assert_eq!((bench.story().as_str(), service(&mut bench, "db").tally.succeeded), ("500@16", 1));
    assert_eq!(bench.server.held(), 0);
}

#[test]
fn serving_goes_on_to_the_dependencies_and_cancelling_hangs_up_on_them() {
    let after_leaving = |rest: &str| {
        let mut bench =
            using("times = 2", &format!("services.db.abandoned = 'cancel'\n{rest}"), [0]);
        let db = service(bench.leave(4, 0), "db");
        (db.tally.received, db.tally.abandoned, (db.fleet.work.wasted * 1e3).round())
    };
    // The database's own caller stays, but its work is wasted all the same.
    assert_eq!(after_leaving(""), (2, 0, 20.0));
    assert_eq!(after_leaving("backend.abandoned = 'cancel'"), (1, 1, 4.0));
}

#[test]
fn a_deadline_passed_down_cuts_a_try_short_and_starts_no_other() {
    let at_db = |rest: &str| {
        let mut bench = using("times = 5", rest, []);
        let db = service(bench.send(0, |it| it.deadline = Nanos::from_millis(25)), "db").tally;
        (db.received, db.abandoned)
    };
    assert_eq!(at_db(""), (5, 0));
    assert_eq!(at_db("backend.pass_deadline = true"), (3, 1));
    assert_eq!(at_db("backend.pass_deadline = true\nhops.a = {}"), (3, 1));
    assert_eq!(at_db("backend.pass_deadline = true\nhops.a.timeout = '15ms'"), (2, 1));
}

#[test]
fn a_breaker_belongs_to_an_instance_unless_the_service_shares_it() {
    let at_db = |scope: &str| {
        let keys = format!("breaker = {{ min_samples = 2, {scope} }}");
        let mut bench = using(
            &keys,
            "backend.count = 2\nservices.db.error_rate = '100%'",
            (0..20).map(|n| n * 20),
        );
        service(&mut bench, "db").tally.received
    };
    assert_eq!([at_db(""), at_db("scope = 'instance'"), at_db("scope = 'service'")], [4, 4, 2]);
}

#[test]
fn a_probe_that_is_cancelled_leaves_room_for_another() {
    let rest = "backend.abandoned = 'cancel'\nevents.a = { at = '0s', for = '50ms', set.services.db.error_rate = '100%' }";
    let mut bench = using("breaker = { min_samples = 1, open_for = '1s' }", rest, [0, 2000]);
    assert_eq!(bench.leave(2005, 1).send(3000, |_| {}).story(), "500@10 - 200@3010");
}

#[test]
fn only_a_miss_goes_to_the_dependency_and_only_a_load_that_worked_is_kept() {
    let cache = "backend.cache = { keys = 1, warm = false }";
    assert_eq!(using("on = 'cache_miss'", cache, [0, 5, 20]).story(), "200@10 200@15 200@20");
    let failing = format!("{cache}\nservices.db.error_rate = '100%'");
    assert_eq!(
        using("on = 'cache_miss', on_failure = 'ignore'", &failing, [0, 20]).story(),
        "200@10 200@30"
    );
}

#[test]
fn an_instance_is_ready_once_its_start_up_calls_have_succeeded() {
    let restart = "backend.restart_delay = '100ms'\nevents.a = { at = '1s', restart = 'all' }";
    assert_eq!(
        using("on = 'startup'", restart, [0, 1105, 1111]).story(),
        "200@0 503@1105 200@1111"
    );
    let outage = "events.b = { at = '1s', for = '250ms', set.services.db.error_rate = '100%' }";
    let mut bench = using("on = 'startup'", &format!("{restart}\n{outage}"), [1325, 1331]);
    assert_eq!(bench.story(), "503@1325 200@1331");
    assert_eq!((bench.end().tally.crashes, service(&mut bench, "db").tally.received), (2, 3));
    let grown = "events.a = { at = '1s', set.backend.count = 4 }";
    assert_eq!(service(&mut using("on = 'startup'", grown, []), "db").tally.received, 3);
}

#[test]
fn an_event_acts_on_the_service_that_it_names() {
    for action in ["restart = 'all'", "drop_connections = true"] {
        let event = format!("events.a = {{ at = '4ms', service = 'db', {action} }}");
        assert_eq!(using("on_failure = 'pass'", &event, [0]).story(), "502@4");
    }
    let flush =
        "services.db.workers = 1\nevents.a = { at = '4ms', service = 'db', flush_queues = true }";
    assert_eq!(using("on_failure = 'pass'", flush, [0, 0]).story(), "200@10 503@4");
}

#[test]
fn a_long_queue_that_a_dependency_refuses_at_once_does_not_deepen_the_stack() {
    let rest = "backend.workers = 1\nservices.db.down = 1\nevents.a = { at = '0s', for = '1s', set.backend.stalled = true }";
    assert_eq!(
        service(&mut using("", rest, std::iter::repeat_n(1, 50_000)), "backend").tally.failed,
        50_000
    );
}

#[test]
fn capacity_is_that_of_the_bottleneck_under_the_mix() {
    let system = "requests = { read = {}, search = {}, ping = {} }
        clients.a = { arrival = 'poisson', rate = '1/s', mix = { read = '60%', search = '20%', ping = '20%' } }
        backend.count = 2\nbackend.service = '4ms'\nbackend.uses.db.requests = ['read', 'search']
        services.db = { workers = 8, service = '10ms', requests.search.service = '50ms' }";
    // A call takes 0.6 × 10 + 0.2 × 50 = 16 ms of the database, and 4 ms more of a thread.
    for (change, path, per_second) in [
        ("", "services.db.workers", 500.0),
        ("backend.workers = 4", "backend.workers", 400.0),
        ("backend.workers = 4\nbackend.holds_worker = false", "services.db.workers", 500.0),
        ("backend.uses.db.pool = 2", "backend.uses.db.pool", 250.0),
        ("backend.uses.db.times = 2", "services.db.workers", 250.0),
        ("limits.a = { kind = 'concurrency', max = 2 }", "limits.a", 100.0),
        (
            "limits.a = { kind = 'concurrency', max = 2, requests = ['search'] }",
            "services.db.workers",
            500.0,
        ),
        ("backend.workers = 40\nbackend.uses.db.on_failure = 'ignore'", "backend.workers", 4000.0),
    ] {
        let mut bench = Bench::new(&format!("{system}\n{change}"));
        let bottleneck = bench.server.bottleneck(Nanos::ZERO).unwrap();
        assert_eq!(bottleneck.path(bench.server.settings()), path, "{change}");
        assert_near(bottleneck.per_second, per_second, 1e-6);
        assert_eq!(bench.state(0).capacity, Some(bottleneck.per_second));
    }
}

#[test]
fn the_deepest_graph_that_is_allowed_runs_at_one_instant() {
    let layer = |n| {
        format!("services.s{n}.balancer.timeout = '1s'\nservices.s{n}.uses.s{} = {{}}\n", n + 1)
    };
    let hops: String = (0..16).map(|n| format!("hops.h{n} = {{}}\n")).collect();
    let layers: String = (1..16).map(layer).collect();
    let text = format!("{hops}backend.uses.s1 = {{}}\n{layers}services.s16 = {{}}");
    assert_eq!(Bench::ask(&text, [0]).story(), "200@0");
}
