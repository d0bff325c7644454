//! When a variant is said to recover, and for what it is blamed if it does not.

use serde_json::json;

use crate::{Ran, assert_near, case, text};

#[test]
fn a_variant_has_one_outcome_wherever_it_is_shown() {
    let ran = Ran::sim(&text("healthy-and-not-recovered"), "--seeds=3");
    let parts = json!([{ "request": "search" }]);
    let except = json!({ "state": "except", "parts": parts, "sheddable": true });
    assert_eq!(*ran.findings().recovery(), except);
    let report = ran.file("report.md");
    let rows = report.lines().filter(|line| line.starts_with("| sheds |"));
    assert_eq!(rows.filter(|row| row.contains("not for search")).count(), 2, "{report}");
    assert!(!report.contains("not recover"), "{report}");
}

#[test]
fn a_probe_with_too_few_calls_to_tell_does_not_block_a_recovery() {
    let found = Ran::sim(&text("probe-blocks-recovery"), "--seeds=2").findings();
    assert_eq!(found.recovery()["state"], "never");
    for variant in ["q", "cancel"] {
        let recovery = &found.outcome(variant)["recovery"];
        assert!(recovery["seconds"].as_f64().is_some_and(|time| time < 4.0), "{recovery}");
    }
}

#[test]
fn a_quota_that_runs_out_in_every_window_never_recovers_wherever_the_run_ends() {
    for seconds in (70..=190).step_by(15) {
        let ran =
            Ran::sim(&text("quota-recovers"), &format!("--seeds=2 --set=duration={seconds}s"));
        assert_eq!(ran.findings().recovery()["state"], "never", "{seconds} s");
    }
}

#[test]
fn steady_errors_are_healthy_only_up_to_the_objective_at_any_load() {
    for rate in [2, 10, 100] {
        let command =
            format!("sweep --find-limit=backend.error_rate --set=clients.web.rate={rate}/s");
        let limit = case("steady-errors-recover", &command).number_after(" up to ");
        // Three seeds of 120 calls cannot place 1% any closer.
        assert!((0.2..1.5).contains(&limit), "{limit}% at {rate}/s");
    }
}

#[test]
fn calls_that_a_fault_delayed_are_not_errors_that_never_stop() {
    // The outage's four calls succeed late, in the last second. No call after it is late.
    let text = "duration = '30s'
        events.outage = { at = '24s', for = '200ms', set.backend.down = 1 }
        [clients.app]
        arrival = 'constant'
        rate = '20/s'
        retry = { max_attempts = 2, backoff = 'constant', base = '5.5s', on_hint = 'ignore' }";
    assert_eq!(Ran::sim(text, "--seeds=1").findings().recovery()["state"], "no_trouble");
}

#[test]
fn a_recovery_that_waited_for_an_operator_says_so() {
    // From 5 s, 150 calls a second meet one instance that serves 100.
    let text = "duration = '40s'
        clients.app = { arrival = 'constant', rate = '50/s' }
        backend = { workers = 1, queue = 5, service = '10ms' }
        events.surge = { at = '5s', set.clients.app.rate = '150/s' }
        events.scale = { at = '20s', fault = false, set.backend.count = 2 }";
    let ran = Ran::sim(text, "--seeds=1");
    let found = ran.says("only after").findings();
    assert_eq!(found.recovery()["after_fix"], "scale");
    assert_near(found.recovery()["seconds"].as_f64().unwrap(), 15.0, 0.02);
    let over_by_then = Ran::sim(text, "--seeds=1 --set=events.surge.for=5s").findings();
    over_by_then.has(json!({ "recovery": { "state": "recovers", "after_fix": null } }));
}

#[test]
fn a_limit_is_blamed_for_a_page_only_if_it_made_most_of_the_errors() {
    let false_page = json!({ "about": "false_page" });
    let found = Ran::sim(&text("wrong-cause-of-page"), "--seeds=2").findings();
    found.lacks(false_page.clone()).has(json!({ "kind": "failures", "limit": null }));
    found.has(json!({ "kind": "trouble", "root": { "service": "db", "state": "refuses" } }));
    let limited = "--seeds=2 --set=services.db.workers=100 --set=limits.bot.groups=app";
    let found = Ran::sim(&text("wrong-cause-of-page"), limited).findings();
    found.has(false_page).has(json!({ "kind": "failures", "limit": "limits.bot" }));
}

#[test]
fn the_queue_that_is_named_is_the_one_for_a_pool() {
    let found = Ran::sim(&text("longest-queue-ignores-pool"), "--seeds=1").findings();
    let queue = json!({ "service": "backend", "pool": "db" });
    let trouble = found.get(json!({ "queue": queue, "root": { "service": "db" } }));
    assert_near(
        trouble["queue"]["requests"].as_f64().unwrap(),
        (100.0 - 200.0 / 3.0) * 150.0,
        0.08,
    );
}

#[test]
fn trouble_that_is_over_by_the_end_is_still_placed() {
    let ran = Ran::sim(&text("peak-load-dependency"), "--seeds=1");
    let found = ran.findings();
    let trouble = found.get(json!({ "root": { "service": "db", "state": "busy" } }));
    // The queue grows by 200 a second for 5 s, and then shrinks by 100 a second.
    assert_near(trouble["from_s"].as_f64().unwrap(), 20.0, 0.01);
    assert_near(trouble["to_s"].as_f64().unwrap(), 35.0, 0.01);
    assert_near(ran.number("peak_load"), 400.0 / 200.0, 0.01);
}

#[test]
fn a_sweep_says_when_an_event_replaces_what_it_varies() {
    let command = "sweep --seeds=1 --variant=slow --find-limit=clients.web.rate=50/s..200/s";
    case("find-limit-overridden", command)
        .says("vary events.surge.set.clients.web.rate")
        .never_says("you run at");
}

#[test]
fn an_autoscaler_with_no_behavior_first_goes_from_two_to_four() {
    let rows = case("first-scale-up", "sim --seeds=1 --set=duration=100s").rows("timeseries.csv");
    let mut sizes = Vec::from_iter(rows.iter().map(|row| row["backends_up"].as_str()));
    sizes.dedup();
    assert_eq!(sizes[..2], ["2", "4"]);
}

#[test]
fn a_run_that_ends_while_a_backlog_shrinks_says_so() {
    // The stall leaves 800 requests, which the spare 20 a second take 40 s to work off.
    let text = "backend = { workers = 1, service = '10ms', queue = 'unlimited' }
        events.stall = { at = '2s', for = '10s', set.backend.stalled = true }
        clients.app = { arrival = 'constant', rate = '80/s', timeout = '60s', retry.max_attempts = 1 }";
    let state = |args: &str| Ran::sim(text, args).findings().recovery()["state"].clone();
    assert_eq!(state("--seeds=1 --set=duration=40s"), "draining");
    assert_eq!(state("--seeds=1 --set=duration=40s --set=clients.app.timeout=1s"), "draining");
    assert_eq!(state("--seeds=1 --set=duration=80s"), "recovers");
    assert_eq!(state("--seeds=1 --set=duration=40s --set=clients.app.rate=100/s"), "never");
}
