//! Runs whose plain counts would suggest the wrong conclusion.

mod support;

use support::{figure, herdsim, simulate, variant};

/// One worker that serves 100 a second, and clients that never time out.
const QUEUE: &str = r#"
duration = "30s"
clients.app = { arrival = "constant", rate = "120/s" }
backend = { workers = 1, service = "10ms" }
"#;

fn figures<const N: usize>(text: &str, set: &[&str], seed: u64, columns: [&str; N]) -> [f64; N] {
    let variant = variant(text, set);
    let record = simulate(&variant, seed);
    columns.map(|column| (figure(&variant, &record, column) * 1e6).round() / 1e6)
}

/// What a command prints, on both streams and on one line.
fn said(text: &str, args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.toml"), text).unwrap();
    let output =
        herdsim(folder.path()).args([args[0], "s.toml"]).args(&args[1..]).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap().replace('\n', " ")
}

#[test]
fn a_queue_that_keeps_growing_has_not_recovered_though_nothing_fails() {
    let recovered = |rate: &str, more: &[&str]| {
        figures(QUEUE, &[&[&*format!("clients.app.rate={rate}")], more].concat(), 1, ["recovered"])
            [0]
    };
    assert_eq!(["99/s", "103/s", "3000/s"].map(|rate| recovered(rate, &[])), [1.0, 0.0, 0.0]);
    let slow_but_unbounded = ["backend.workers=unlimited", "backend.service=2s"];
    assert_eq!(recovered("120/s", &slow_but_unbounded), 1.0);
    let ramp = "events.rush={at='0s', over='30s', set.clients.app.rate='900/s'}";
    assert_eq!(recovered("10/s", &[&slow_but_unbounded[..], &[ramp]].concat()), 1.0);
    assert_eq!(recovered("50/s", &["events.cron={at='29.9s', burst.app=500}"]), 1.0);
}

#[test]
fn a_queue_in_the_client_is_as_much_a_backlog_as_one_in_the_server() {
    for queue in ["in_flight={max=1, when_full='wait'}", "throttle={kind='rate', rate='100/s'}"] {
        let behind = |rate: &str| {
            let set = [&*format!("clients.app.{queue}"), &format!("clients.app.rate={rate}")];
            figures(QUEUE, &set, 1, ["recovered", "falling_behind"])
        };
        assert_eq!([behind("99/s"), behind("120/s")], [[1.0, 0.0], [0.0, 1.0]], "{queue}");
    }
}

#[test]
fn the_silence_of_an_open_breaker_is_not_recovery() {
    let breaker = [
        "clients.app.rate=50/s",
        "clients.app.breaker={open_for='15s', window='1s', min_samples=5}",
    ];
    let outage = |rest| format!("events.dead={{at='5s', set.backend.down='all'{rest}}}");
    assert_eq!(figures(QUEUE, &[&breaker[..], &[&outage("")]].concat(), 1, ["recovered"]), [0.0]);
    // It opens within the sixth second, so calls fail until the twenty-first.
    let brief = outage(", for='2s'");
    assert_eq!(
        figures(QUEUE, &[&breaker[..], &[&brief]].concat(), 1, ["recovery_s"]),
        [21.0 - 7.0]
    );
}

#[test]
fn a_full_queues_steady_losses_are_not_a_slow_recovery() {
    let set = [
        "clients.app.arrival=poisson",
        "clients.app.rate=90/s",
        "backend.service=exp(10ms)",
        "backend.queue=9",
        "duration=600s",
    ];
    let [unhealthy, time] = figures(QUEUE, &set, 1, ["unhealthy_s", "recovery_s"]);
    assert!(unhealthy > 0.0 && time == 0.0, "{unhealthy} {time}");
}

#[test]
fn refusing_the_excess_beats_leaving_it_open_for_ever() {
    let variants =
        "[variants.lifo]\nbackend.queue_policy = 'lifo'\n[variants.short]\nbackend.queue = 10";
    let text = said(&format!("{QUEUE}{variants}"), &["sim", "--set=clients.app.rate=108/s"]);
    assert!(text.contains("“short” does best"), "{text}");
}

#[test]
fn the_cost_of_connecting_is_overhead() {
    let set = [
        "clients.app.rate=10/s",
        "clients.app.connection=per_attempt",
        "backend.connection_cost=20ms",
    ];
    let variant = variant(QUEUE, &set);
    let work = simulate(&variant, 1).trial.server.unwrap().totals.work;
    assert_eq!([work.useful, work.overhead], [3.0, 6.0]);
}

#[test]
fn calls_cut_off_by_the_end_do_not_count_against_a_slow_server() {
    let set = ["backend.workers=unlimited", "backend.service=1s", "duration=10s"];
    assert_eq!(
        figures(QUEUE, &set, 1, ["unfinished", "cut_off", "success_share"]),
        [120.0, 120.0, 1.0]
    );
    // Behind a growing queue they do: 100 of each 120 get through.
    let [cut_off, share] = figures(QUEUE, &[], 1, ["cut_off", "success_share"]);
    assert!(cut_off == 0.0 && (share - 100.0 / 120.0).abs() < 0.001);
}

#[test]
fn a_steady_error_rate_is_not_a_slow_recovery() {
    let set = ["clients.app.rate=20/s", "backend.error_rate=3%", "duration=200s"];
    let times: Vec<f64> =
        (1..=20).map(|seed| figures(QUEUE, &set, seed, ["recovery_s"])[0]).collect();
    assert!(times.iter().filter(|time| **time > 0.0).count() <= 1, "{times:?}");
    let outage = "events.bad={at='50s', for='10s', set.backend.error_rate='100%'}";
    assert_eq!(figures(QUEUE, &[&set[..], &[outage]].concat(), 1, ["unhealthy_s"]), [10.0]);
}

#[test]
fn an_outage_without_errors_is_not_called_healthy() {
    let stall = "--set=events.stall={at='5s', for='5s', set.backend.stalled=true}";
    let text = said(QUEUE, &["sim", "--set=clients.app={arrival='loop', count=2}", stall]);
    assert!(text.contains("recovers at once") && !text.contains("stays healthy"), "{text}");
}

#[test]
fn one_request_at_a_slow_server_is_no_overload() {
    assert_eq!(
        figures(QUEUE, &["clients.app.rate=1/s", "backend.service=500ms"], 1, ["peak_load"]),
        [0.5]
    );
    assert_eq!(figures(QUEUE, &["bin=60s"], 1, ["peak_load"]), [1.2]);
}

#[test]
fn advice_does_not_buy_recovery_by_giving_up_or_hide_starvation() {
    let quota = r#"
        duration = "60s"
        clients.app = { count = 1000, arrival = "once", start = "1s", retry = { max_attempts = 2 } }
        limits.minute = { kind = "quota", limit = 100, window = "1m" }
    "#;
    let text = said(quota, &["advise"]);
    assert!(text.contains("None of the usual mitigations clearly helps"), "{text}");
    let text = said(
        &format!("{QUEUE}[variants.fifo]\n[variants.lifo]\nbackend.queue_policy = 'lifo'"),
        &["sim"],
    );
    assert!(text.contains("No variant recovers") && text.contains("oldest open call"), "{text}");
}

#[test]
fn what_the_total_hides_is_pointed_out() {
    let text = r#"
        duration = "20s"
        clients.app = { arrival = "constant", rate = "100/s" }
        clients.pay = { arrival = "constant", rate = "1/s" }
        limits.auth = { kind = "spend", limit = 2, status = 401, groups = ["pay"] }
        events.outage = { at = "2s", for = "2s", set.backend.stalled = true }
        events.tweak = { at = "15s", set.backend.queue = 1000 }
        events.late = { at = "25s", flush_queues = true }
    "#;
    let text = said(text, &["sim"]);
    for remark in [
        "18 ended in 401",
        "only 10.0% of the calls of clients.pay",
        "timed from the end of event tweak",
        "events.late comes after",
    ] {
        assert!(text.contains(remark), "no {remark:?} in {text}");
    }
}
