//! The scenario's limits, queues, hops and faults, in front of a real server.

use std::io::Write;
use std::time::{Duration, Instant};

use super::Proxy;
use super::app::{App, read_chunks, read_until};
use crate::assert_has;
use crate::process::Bench;

const STREAM: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n";

#[test]
fn a_worker_is_held_until_the_real_answer_has_ended() {
    let bench = Bench::new("backend = { workers = 1, queue = 1, service = '1h' }");
    let app = App::start();
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let (mut first, mut asked) = (proxy.get("/first"), app.next());
    asked.write(STREAM);
    read_until(&mut first.0, "a\n\r\n");
    let mut second = proxy.get("/second");
    proxy.await_metric("queued 1.0");
    assert_has(&proxy.get("/third").send(b""), &["503 Service", "retry-after: 1", "overloaded"]);
    assert!(app.is_idle());
    asked.write("0\r\n\r\n");
    drop(asked);
    assert_eq!(read_chunks(&mut first.0), b"");
    let asked = app.next();
    assert_has(&asked.head, &["/second"]);
    asked.answer("500 Oops", "the app's own");
    assert_has(&second.send(b""), &["500", "the app's own"]);
    let (printed, results) = proxy.stop();
    assert_eq!(results.outcomes(), "200 500 503");
    assert_eq!(results.counts(["served", "queue_full"]), [2, 1]);
    assert_has(&printed, &["`backend.service` adds nothing"]);
    let bins = bench.rows("timeseries.csv");
    assert!(
        bins.iter().all(|bin| bin["capacity_per_s"].is_empty()),
        "nothing says what it can take"
    );
}

#[test]
fn a_delay_holds_back_one_route_alone() {
    let bench = Bench::new(
        "requests = { slow.path = '/a', other.path = '/b' }\nbackend.requests.slow.delay = '2s'",
    );
    let app = App::start();
    let proxy = Proxy::start(&bench, &app.url, &[]);
    proxy.relay(&app, "200 OK", "the run has begun");
    let (began, slow) = (Instant::now(), proxy.get("/a"));
    proxy.await_metric("backlog 1.0");
    for (path, mut client) in [("GET /b ", proxy.get("/b")), ("GET /a ", slow)] {
        let asked = app.next();
        assert_has(&asked.head, &[path]);
        asked.answer("200 OK", "");
        assert_has(&client.send(b""), &["200 OK"]);
    }
    assert!(began.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_hop_retries_a_real_failure_and_its_cap_counts_a_stream_to_the_end() {
    let bench = Bench::new(
        "[hops.gateway]
        retry = { max_attempts = 2, on = [503], base = '1ms' }
        strip = ['retry_after']
        map_status = { 429 = 500 }
        limits.cap = { kind = 'concurrency', max = 1 }
        [limits]
        hour = { kind = 'quota', limit = 9, window = '1h', headers = 'x-ratelimit' }",
    );
    let app = App::start();
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let mut client = proxy.send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 3\r\n\r\nhi\n");
    for wire in ["HTTP/1.1 503 Busy\r\nContent-Length: 4\r\n\r\nbusy", STREAM] {
        assert_eq!(read_until(app.next().write(wire).stream(), "\n"), "hi\n");
    }
    assert_has(&read_until(&mut client.0, "a\n\r\n"), &["200 OK", "x-ratelimit-remaining: 7"]);
    assert_has(&proxy.get("/").send(b""), &["concurrency_limit_exceeded"]);
    drop(client);
    proxy.await_metric("backlog 0.0");
    let reply = proxy.relay(&app, "429 Slow\r\nRetry-After: 7", "slow down");
    assert_has(&reply, &["500 Internal", "server: herdsim-gateway", "slow down"]);
    assert!(!reply.contains("retry-after"), "{reply}");
    let (printed, results) = proxy.stop();
    assert_eq!(results.outcomes(), "timeout 503 500");
    assert_has(&printed, &["the client left in the middle of the answer"]);
}

#[test]
fn a_body_that_cannot_be_sent_again_gets_the_apps_answer_and_no_retry() {
    let bench = Bench::new(
        "hops.edge.retry = { max_attempts = 3, on_hint = 'ignore', base = '1ms' }
        balancer.retry = { max_attempts = 2, on = [429], on_hint = 'ignore' }
        limits.first = { kind = 'fail_first', attempts = 1, key = 'global' }",
    );
    let app = App::start();
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let long = format!("Content-Length: 100000\r\n\r\n{}!\r\n\r\n", "x".repeat(99_995));
    for body in ["Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", &long] {
        let (mut client, mut asked) =
            (proxy.send(&format!("POST / HTTP/1.1\r\n{body}")), app.next());
        assert!(body.ends_with(&read_until(asked.stream(), "\r\n\r\n")));
        asked.answer("429 Slow\r\nRetry-After: 1", "slow down");
        assert_has(&client.send(b""), &["429 Too", "retry-after: 1", "slow down"]);
    }
    // The limit's refusal left the body unread, so the hop could still try again after that.
    assert_eq!(proxy.stop().1.counts(["origin_attempts", "served", "http_429"]), [3, 2, 2]);
    assert!(app.is_idle());
}

#[test]
fn work_whose_client_has_left_is_done_or_cancelled_as_the_scenario_says() {
    let (bench, app) = (Bench::new("backend.workers = 1"), App::start());
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let (first, asked, second) = (proxy.get("/first"), app.next(), proxy.get("/second"));
    proxy.await_metric("queued 1.0");
    drop((first, second));
    proxy.await_metric("replies_total{outcome=\"timeout\"} 2");
    asked.answer("200 OK", "");
    let asked = app.next();
    assert_has(&asked.head, &["/second"]);
    asked.answer("200 OK", "");
    proxy.await_metric("served_abandoned_total 2");
    assert_eq!(proxy.stop().1.counts(["succeeded", "timeouts"]), [0, 2]);

    let bench = Bench::new("backend.abandoned = 'cancel'");
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let (client, asked) = (proxy.get("/"), app.next());
    drop(client);
    asked.await_close();

    // Events need have no end, so a client that has had enough of them has not failed.
    let (mut client, mut asked) = (proxy.get("/"), app.next());
    asked.write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n");
    read_until(&mut client.0, "data: 1\n\n\r\n");
    drop(client);
    asked.await_close();
    assert_eq!(proxy.stop().1.outcomes(), "timeout 200");
}

#[test]
fn the_apps_own_refusals_are_in_the_conduct_report_and_its_keys_are_its_own() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &app.url, &[]);
    for (start, body) in
        [("429 Slow\r\nRetry-After: 100", "wait"), ("200 OK", "one"), ("200 OK", "two")]
    {
        let mut client = proxy.send("POST / HTTP/1.1\r\nHost: test\r\nIdempotency-Key: k\r\n\r\n");
        app.next().answer(start, body);
        assert_has(&client.send(b""), &[body]);
    }
    let (printed, results) = proxy.stop();
    assert_has(&printed, &["came back before Retry-After, 1 of 1"]);
    assert_eq!(results.counts(["http_429", "refusals_with_hint", "replayed"]), [1, 1, 0]);
}

#[test]
fn a_slowdown_stretches_the_real_wait_and_a_hint_that_is_past_binds_nobody() {
    let (bench, app) = (Bench::new("backend.slowdown = 4"), App::start());
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let request = "GET / HTTP/1.1\r\nIdempotency-Key: k\r\n\r\n";
    let (mut client, asked, began) = (proxy.send(request), app.next(), Instant::now());
    std::thread::sleep(Duration::from_millis(100));
    asked.answer("503 Busy\r\nRetry-After: Sun, 06 Nov 1994 08:49:37 GMT", "");
    client.send(b"");
    assert!(began.elapsed() >= Duration::from_millis(400));
    client.0.get_mut().write_all(request.as_bytes()).unwrap();
    app.next().answer("200 OK", "");
    client.send(b"");
    proxy.stop();
    let row = &bench.rows("conduct.csv")[0];
    assert_eq!([&row["returns"], &row["returns_early"]], ["1", "0"]);
}

#[test]
fn kinds_are_told_by_method_and_path_for_limits_and_for_what_is_a_success() {
    let bench = Bench::new(
        "requests.item = { path = '/items/{{id}}', success = [404] }
        requests.order = { method = 'POST', path = '/orders' }
        limits.orders = { kind = 'spend', limit = 0, requests = ['order'] }",
    );
    let app = App::start();
    let proxy = Proxy::start(&bench, &app.url, &[]);
    assert_has(&proxy.send("POST /orders?a HTTP/1.1\r\n\r\n").send(b""), &["429 Too"]);
    for path in ["/orders", "/items/7"] {
        let mut client = proxy.get(path);
        app.next().answer("404 Not Found", "none");
        assert_has(&client.send(b""), &["404 Not Found", "none"]);
    }
    assert_eq!(proxy.stop().1.outcomes(), "429 404 404_accepted");
}

#[test]
fn faults_apply_and_what_describes_the_work_is_left_out() {
    let bench = Bench::new(
        "backend = { error_rate = '100%', uses.db = {}, cache = { keys = 9, miss = '1s' } }
        services.db.service = '1h'
        events.db = { at = '1h', service = 'db', restart = 1 }
        events.both = { at = '1h', flush_cache = true, set.backend.stalled = true }",
    );
    let app = App::start();
    let proxy = Proxy::start(&bench, &app.url, &[]);
    assert_has(&proxy.get("/").send(b""), &["500 Internal", "internal_error"]);
    assert!(app.is_idle());
    let left_out =
        "work: backend.uses, backend.cache, services, events.db, events.both.flush_cache.";
    assert_has(&proxy.stop().0, &[left_out]);

    let bench = Bench::new("backend.crash_above = 1");
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let (mut client, mut asked) = (proxy.get("/"), app.next());
    asked.write(STREAM);
    read_until(&mut client.0, "a\n\r\n");
    assert_has(&proxy.get("/").send(b""), &["502 Bad Gateway"]);
    asked.await_close();
    assert_eq!(read_until(&mut client.0, "0\r\n\r\n"), "");
    assert_eq!(proxy.stop().1.outcomes(), "reset 502");
}
