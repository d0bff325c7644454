//! Runs whose plain counts would suggest the wrong conclusion.

use serde_json::json;

use crate::Ran;
use crate::support::{figure, simulate, variant};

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

#[test]
fn a_queue_that_keeps_growing_has_not_recovered_though_nothing_fails() {
    let recovered = |rate: &str, more: &[&str]| {
        figures(QUEUE, &[&[&*format!("clients.app.rate={rate}")], more].concat(), 1, ["recovered"])
            [0]
    };
    // At 103/s the wait is 0.9 s by the end, and at 104/s it passes 1 s.
    assert_eq!(["99/s", "104/s", "3000/s"].map(|rate| recovered(rate, &[])), [1.0, 0.0, 0.0]);
    let behind = Ran::sim(QUEUE, "--set=clients.app.rate=103/s").findings();
    assert_eq!(behind.recovery()["state"], "falls_behind");
    assert!(
        Ran::of(QUEUE, "sweep --seeds=1 --find-limit=clients.app.rate").number_after("up to ")
            <= 101.0
    );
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
    // It opens half a second into the outage, for 15 s. A hundredth of that is not timed.
    let [time] =
        figures(QUEUE, &[&breaker[..], &[&outage(", for='2s'")]].concat(), 1, ["recovery_s"]);
    assert!((time - 0.99 * (20.5 - 7.0)).abs() < 0.1, "{time}");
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
    // An M/M/1 queue with ten places loses 5.1% at this load.
    assert_eq!(figures(QUEUE, &set, 1, ["recovered"]), [0.0]);
    let lenient = [&set[..], &["recovery.success=80%"]].concat();
    assert_eq!(figures(QUEUE, &lenient, 1, ["recovered", "recovery_s"]), [1.0, 0.0]);
}

#[test]
fn leaving_the_excess_open_for_ever_does_not_beat_refusing_it() {
    let variants =
        "[variants.lifo]\nbackend.queue_policy = 'lifo'\n[variants.short]\nbackend.queue = 10";
    let found = Ran::sim(&format!("{QUEUE}{variants}"), "--set=clients.app.rate=108/s").findings();
    assert_ne!(found.winner(), Some("lifo"), "{found}");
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
    // Behind a growing queue only the last second's are: 3,000 of the other 3,480 get through.
    let [cut_off, share] = figures(QUEUE, &[], 1, ["cut_off", "success_share"]);
    assert!((cut_off - 120.0).abs() <= 1.0 && (share - 3000.0 / 3480.0).abs() < 0.001);
    // With most calls cut off, nothing can be said.
    let ran = Ran::sim(QUEUE, "--set=recovery.within=1m --set=clients.app.rate=500/s");
    let found = ran.findings();
    assert_eq!((&found.recovery()["state"], &*ran.cell("recovered")), (&json!("unknown"), ""));
    assert!(
        (found.get(json!({ "about": "cut_off" }))["share"].as_f64().unwrap() - 0.8).abs() < 0.001
    );
}

#[test]
fn a_steady_error_rate_is_not_a_slow_recovery() {
    let set =
        ["clients.app.rate=20/s", "backend.error_rate=3%", "duration=200s", "recovery.success=90%"];
    let times: Vec<f64> =
        (1..=20).map(|seed| figures(QUEUE, &set, seed, ["recovery_s"])[0]).collect();
    assert!(times.iter().filter(|time| **time > 0.0).count() <= 1, "{times:?}");
    let outage = "events.bad={at='50s', for='10s', set.backend.error_rate='100%'}";
    // The budget of 10 calls lasts for half of the outage's first second.
    assert_eq!(figures(QUEUE, &[&set[..], &[outage]].concat(), 1, ["unhealthy_s"]), [10.0]);
}

#[test]
fn an_outage_without_errors_is_not_called_healthy() {
    // Two clients in a loop have only two calls to be late with, however long the stall.
    let stall = |rest| {
        let event = format!("--set=events.stall={{at='5s',set.backend.stalled=true{rest}}}");
        let ran = Ran::sim(QUEUE, &format!("--set=clients.app={{arrival='loop',count=2}} {event}"));
        ran.findings().recovery()["state"].clone()
    };
    assert_eq!([stall(",for='5s'"), stall("")], ["recovers", "never"]);
}

#[test]
fn a_short_outage_at_the_very_end_is_not_a_recovery() {
    // 50 calls of 10,000 fail at once, so 99% succeed and nothing is open.
    let set =
        ["clients.app.rate=10/s", "duration=1000s", "events.dead={at='995s', set.backend.down=1}"];
    assert_eq!(
        figures(QUEUE, &set, 1, ["success_share", "unfinished", "recovered"]),
        [0.995, 0.0, 0.0]
    );
}

#[test]
fn a_blip_that_has_passed_is_forgiven_but_not_one_after_another() {
    // Each blip fails 20 of 27,000 calls: more than the bucket's 10, but under a thousandth.
    let blip = |at: u32| {
        format!("events.at{at}={{at='{at}s', for='222ms', set.backend.down=1, fault=false}}")
    };
    let recovered = |times: &[u32]| {
        let blips: Vec<_> = times.iter().map(|at| blip(*at)).collect();
        let mut set = vec!["clients.app.rate=90/s", "duration=300s"];
        set.extend(blips.iter().map(String::as_str));
        figures(QUEUE, &set, 1, ["recovered"])
    };
    assert_eq!(
        [recovered(&[280]), recovered(&Vec::from_iter((20..=280).step_by(20)))],
        [[1.0], [0.0]]
    );
}

#[test]
fn a_small_group_recovers_from_an_outage_that_a_budget_of_ten_would_hide() {
    // 8 of 60 calls fail, and the 42 after them succeed.
    let outage = "events.dead={at='10s', for='8s', set.backend.down=1}";
    let set = ["clients.app.rate=1/s", "duration=60s", outage];
    assert_eq!(
        figures(QUEUE, &set, 1, ["recovered", "recovery_s", "unhealthy_s"]),
        [1.0, 0.0, 2.0]
    );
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
fn advice_does_not_buy_recovery_by_giving_up() {
    let quota = r#"
        duration = "60s"
        clients.app = { count = 1000, arrival = "once", start = "1s", retry = { max_attempts = 2 } }
        limits.minute = { kind = "quota", limit = 100, window = "1m" }
    "#;
    // The quota lets 100 through in the run, whatever the clients do.
    for variant in Ran::of(quota, "advise --only=clients --no-tune --seeds=2").advised() {
        assert_eq!(
            figure(&variant, &simulate(&variant, 1), "succeeded"),
            100.0,
            "{}",
            variant.name
        );
    }
}

#[test]
fn a_queue_that_starves_some_calls_is_not_said_to_recover() {
    let text = format!("{QUEUE}[variants.fifo]\n[variants.lifo]\nbackend.queue_policy = 'lifo'");
    let starved =
        json!({ "variant": "lifo", "calls_hang": true, "recovery": { "state": "never" } });
    Ran::sim(&text, "").findings().has(starved);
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
    let ran = Ran::sim(text, "");
    let found = ran.findings();
    assert_eq!(found.recovery()["parts"], json!([{ "group": "pay" }]));
    found.has(json!({ "kind": "failures", "whose": { "group": "pay" }, "limit": "limits.auth" }));
    assert!(
        ran.says("events.late comes after").file("report.md").contains("events.late comes after")
    );
    assert_eq!(
        Ran::sim(text, "--set=limits.auth=none").findings().recovery()["after_fault"],
        "tweak"
    );
}
