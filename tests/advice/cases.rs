//! Incidents whose right advice is known. Each file's opening comment gives it.

use std::fs;

use herdsim::scenario::library;

use super::Advised;
use crate::support;

pub fn case(name: &str, options: &str) -> Advised {
    Advised::of(
        &fs::read_to_string(support::data(&format!("advice/{name}.toml"))).unwrap(),
        options,
    )
}

/// Ten workers of 60 ms serve 167 calls a second.
#[test]
fn a_mitigation_that_cannot_run_is_skipped() {
    let advised = case("aborts-closed-loop", "--only backend --no-tune --seeds 3");
    assert!(advised.figure(1, "goodput_per_s") > 150.0);
}

/// The tighter limit allows 238 calls a minute.
#[test]
fn the_user_of_an_api_gets_a_number_of_workers_or_a_pace() {
    let advised = case("aborts-on-own-variant", "--only clients");
    let is_pace = |path: &String| path == "clients.w.count" || path.contains("throttle");
    assert!(advised.changed(1).iter().any(is_pace), "{}", advised.said);
    assert!(advised.figure(1, "success_share") > 0.99);
    assert!(advised.figure(1, "goodput_per_s") > 0.95 * 238.0 / 60.0);
}

#[test]
fn the_clients_own_tries_and_timeout_are_tried() {
    let options = "--only clients.sdk.timeout --only clients.sdk.retry.max_attempts --no-tune --seeds 3 --set duration=90s";
    let report = case("client-settings-untried", options).file("report.md");
    for name in ["fewer-tries", "short-timeout", "long-timeout"] {
        assert!(report.contains(&format!("| {name} ")), "{report}");
    }
}

#[test]
fn a_cure_that_collapses_in_some_seeds_is_passed_over() {
    let advised =
        case("collapses-in-some-seeds", "--only backend.queue --only balancer --no-tune --seeds 3");
    assert!(advised.changed(1).iter().any(|path| path.starts_with("balancer.health_check.")));
    assert!((0..4).all(|seed| advised.again(1, "success_share", seed) > 0.999));
}

#[test]
fn the_operators_restart_earns_no_credit_and_one_setting_is_enough() {
    let options = "--only backend.queue --only backend.abandoned --only services.redis --no-tune --seeds 1 --set events.failover.at=5s";
    let advised = case("credits-manual-restart", options);
    assert_eq!(advised.says("restart").changed(1).len(), 1, "{}", advised.said);
    assert!(advised.variants[0].plan.marks.iter().all(|event| event.name != "restart"));
    assert_eq!([0, 1].map(|at| advised.figure(at, "recovered")), [0.0, 1.0]);
    assert!(advised.figure(1, "recovery_s") < 30.0);
}

#[test]
fn a_cron_job_is_spread_and_the_server_alone_loses_no_call() {
    let advised = case("cron-keeps-failures", "--no-tune --seeds 3");
    assert_eq!(advised.changed(1), ["clients.cron.within"]);
    assert_eq!(advised.changed(2), ["backend.queue_policy"]);
    assert!(
        advised.figure(1, "on_time_share") > 0.999 && advised.figure(2, "success_share") > 0.999
    );

    let advised = case("no-cure-cron", "--no-tune --only clients");
    assert_eq!(advised.changed(1), ["clients.agents.within"]);
    assert!(advised.figure(1, "success_share") > 0.999);
}

#[test]
fn a_queue_is_kept_under_what_crashes_an_instance() {
    let advised = case("drops-best-cure", "--no-tune --keep clients");
    assert!(advised.variants[1].settings().backend().fleet.queue.places.0 < 96, "{}", advised.said);
    assert!((0..4).all(|seed| advised.again(1, "crashes", seed) == 0.0));
}

#[test]
fn no_pick_loses_calls_that_the_baseline_keeps() {
    let advised = case("harmful-server-pick", "--no-tune --keep clients --seeds 3");
    for pick in 1..advised.variants.len() {
        for seed in 0..3 {
            assert!(advised.again(pick, "succeeded", seed) > advised.again(0, "succeeded", seed));
        }
    }
    let advised = case("harmful-server-pick", "--no-tune --only limits --seeds 3");
    assert_eq!(advised.variants.len(), 1, "{}", advised.said);
}

/// One retry leaves 3% of 3%.
#[test]
fn a_flaky_dependency_gets_a_retry() {
    let advised = case("no-cure-flaky-dependency", "");
    assert_eq!(advised.changed(1), ["backend.uses.pay.retry.max_attempts"]);
    assert!(advised.figure(1, "success_share") > 0.9985);
}

#[test]
fn any_service_can_be_scaled() {
    let advised = case("no-cure-in-dependency", "--no-tune --seeds 3 --set duration=2m");
    assert!(advised.changed(1).iter().all(|path| path.starts_with("services.api.")));
    assert_eq!(advised.figure(1, "recovered"), 1.0);
}

#[test]
fn a_scraper_gets_a_limit_for_each_client() {
    let advised = case("no-cure-scraper", "--no-tune --seeds 3");
    let [limit] = &advised.variants[1].settings().backend().limits[..] else {
        panic!("{}", advised.said)
    };
    assert_eq!(limit.key, herdsim::policy::limit::LimitKey::Client);
    assert!(advised.figure(1, "harm_share") < 0.002);
}

#[test]
fn a_slow_pod_gets_another_balancing_policy() {
    assert_eq!(case("no-cure-slow-pod", "--no-tune --seeds 3").changed(1), ["balancer.policy"]);
}

/// Critical and normal calls are 168 of the 200 a second that it can take.
#[test]
fn the_advice_meets_the_scenarios_expectations() {
    let advised = case("priority-misses-expect", "--seeds 3");
    let (variant, visibility) = (&advised.variants[1], herdsim::metrics::Visibility::FULL);
    for seed in 100..104 {
        let trial = support::simulate(variant, seed).trial;
        assert_eq!(variant.expect[0].miss(visibility, &variant.plan, &trial), None);
        let browse = trial.clients.kinds[1].tally;
        assert!(browse.gave_up * 500 < browse.calls, "{}", advised.said);
    }
}

#[test]
fn a_quiet_days_cost_includes_worker_time() {
    let advised = case("quiet-day-ignores-fleet", "--no-tune --seeds 3");
    let (_, quiet_day) = advised.says("With no fault").said.split_once("With no fault").unwrap();
    assert!(quiet_day.split(". ").next().unwrap().contains("worker"), "{quiet_day}");
}

/// 20 workers at 100 calls a second can each be held for 200 ms.
#[test]
fn a_timeout_is_tuned_to_what_the_workers_can_bear() {
    let advised = case("tunes-timeout-badly", "--seeds 3");
    assert_eq!(advised.changed(1), ["backend.uses.recs.timeout"]);
    assert!(advised.figure(1, "success_share") > 0.999);
    let (_, range) = advised.said.split_once("works from ").unwrap();
    assert!((150.0..=200.0).contains(&crate::number_after(range, " to ")), "{range}");
}

/// The limit allows 33,333 tokens a second, and a call costs 1,646 on average.
#[test]
fn workers_against_a_limit_on_tokens_get_a_number_or_a_pace() {
    let advised = Advised::of(library::scenario("token-limits").unwrap().text, "--only clients");
    let is_pace = |path: &String| path.ends_with(".count") || path.contains("throttle");
    assert!(advised.changed(1).iter().any(is_pace), "{}", advised.said);
    assert!(advised.figure(1, "success_share") > 0.98 && advised.figure(1, "goodput_per_s") > 18.0);
    assert!(!advised.said.contains("and more"), "{}", advised.said);
}

/// Four calls in ten never touch `db`, and fail only because its callers hold every worker. So the
/// stall of 30 s need fail no more than three calls in ten. `db` itself sees only four requests.
#[test]
fn a_stalled_dependency_is_kept_from_holding_every_worker() {
    let text = r#"
        duration = "60s"
        clients.app = { arrival = "poisson", rate = "90/s", timeout = "2s" }
        backend = { workers = 4, queue = 200, service = "10ms", uses.db.share = "60%" }
        services.db = { workers = 1, service = "exp(7ms)" }
        events.fault = { at = "5s", for = "30s", set.services.db.stalled = true }
    "#;
    let advised = Advised::of(text, "--keep clients --seeds 3");
    assert!(advised.changed(1).iter().all(|path| !path.ends_with("workers")), "{}", advised.said);
    assert!(advised.figure(1, "success_share") > 0.68, "{}", advised.said);
}

/// 1,200 handshakes take auth 24 s, so nobody need wait if they come no faster than that.
#[test]
fn a_reconnect_storm_gets_a_gentler_deploy_that_ends_within_the_run() {
    let text = include_str!("../data/acceptance/reconnect.toml");
    let advised = Advised::of(text, "--seeds 3");
    assert!(advised.changed(1).iter().any(|path| path.contains(".deploy.")), "{}", advised.said);
    assert!(advised.figure(1, "offline_s") < advised.figure(0, "offline_s") / 10.0);
    assert!(advised.figure(1, "disconnects") >= 1200.0);
    let report = advised.file("report.md");
    for name in ["long-drain", "small-batches", "spread-reconnects", "cap", "least-connections"] {
        assert!(report.contains(&format!("| {name} ")), "no {name} in {report}");
    }
}
