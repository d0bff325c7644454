//! Harm, on traffic so regular that its definition gives the figure.

use crate::support::{figure, simulate, variant, variants};
use crate::{Ran, assert_near};

/// Each call succeeds after 10 s, long before the end.
const SLOW: &str = "duration = '60s'
    clients.app = { arrival = 'constant', rate = '10/s', until = '20s' }
    backend.service = '10s'\n";

fn harm(text: &str, set: &[&str]) -> f64 {
    let variant = variant(text, set);
    figure(&variant, &simulate(&variant, 1), "harm_share")
}

fn harms(ran: &Ran, file: &str) -> Vec<f64> {
    ran.rows(file).iter().map(|row| row["harm_share"].parse().unwrap()).collect()
}

#[test]
fn a_success_counts_its_wait_over_its_wait_and_the_patience() {
    for (set, expected) in [
        ("backend.service=0s", 0.0),
        ("backend.service=10s", 10.0 / 40.0),
        ("backend.service=30s", 0.5),
        ("recovery.patience=2s", 10.0 / 12.0),
        ("recovery.within=1s", 10.0 / 40.0),
        ("backend.error_rate=100%", 1.0),
        ("clients.app.timeout=1s", 1.0),
    ] {
        assert!((harm(SLOW, &[set]) - expected).abs() < 1e-6, "{set}");
    }
}

#[test]
fn the_wait_runs_from_when_the_call_was_due_through_all_its_tries() {
    let set = [
        "clients.app={count=10,retry={max_attempts=2,backoff='constant',base='5s',on=['5xx']}}",
        "clients.app.until=4s",
        "events.errors={at='0s',for='14.5s',set.backend.error_rate='100%'}",
    ];
    // A try that fails, the backoff, and a try that succeeds.
    assert_near(harm(SLOW, &set), 25.0 / 55.0, 1e-5);
}

#[test]
fn a_kinds_patience_comes_before_its_groups_and_that_before_the_scenarios() {
    let text = "duration = '20s'
        recovery.patience = '90s'
        requests = { a = {}, b = {}, c.recovery.patience = '2500ms' }
        clients.a = { arrival = 'once', count = 10, request = 'a' }
        clients.b = { arrival = 'once', count = 10, request = 'b', recovery.patience = '10s' }
        clients.c = { arrival = 'once', count = 20, request = 'c', recovery.patience = '10s' }
        backend.service = '10s'";
    let ran = Ran::of(text, "sim --seeds=1");
    assert_eq!([harms(&ran, "groups.csv"), harms(&ran, "requests.csv")], [[0.1, 0.5, 0.8]; 2]);
    assert_near(ran.number("harm_share"), (0.1 + 0.5 + 2.0 * 0.8) / 4.0, 1e-5);
}

#[test]
fn a_critical_call_weighs_ten_a_sheddable_one_a_tenth_and_an_unjudged_one_nothing() {
    let text = "duration = '5s'
        requests = { pay.priority = 'critical', page = {}, ad.priority = 'sheddable', bot = {} }
        clients.pay = { arrival = 'once', count = 10, request = 'pay' }
        clients.page = { arrival = 'once', count = 10, request = 'page' }
        clients.ad = { arrival = 'once', count = 10, request = 'ad' }
        clients.bot = { arrival = 'once', count = 500, request = 'bot', judged = false }
        backend.service = '0s'";
    for (kind, weight) in [("pay", 10.0), ("page", 1.0), ("ad", 0.1), ("bot", 0.0)] {
        let fails = format!("backend.requests.{kind}.error_rate=100%");
        assert!((harm(text, &[&fails]) - weight / 11.1).abs() < 1e-6, "{kind}");
    }
    let ran = Ran::of(text, "sim --seeds=1 --set=backend.requests.ad.error_rate=100%");
    assert_eq!(harms(&ran, "requests.csv"), [0.0, 0.0, 1.0, 0.0]);
}

#[test]
fn an_overdue_call_is_lost_and_one_that_is_cut_off_is_left_out() {
    let text = "duration = '10s'
        clients.app = { arrival = 'constant', rate = '100/s' }
        backend = { workers = 1, service = '0s' }
        events.hang = { at = '4.995s', set.backend.stalled = true }";
    // Half of the 1,000 calls hang, and 100 of those come due in each second.
    assert_near(harm(text, &["recovery.within=1s"]), 400.0 / 900.0, 0.003);
    assert_near(harm(text, &["recovery.within=3s"]), 200.0 / 700.0, 0.005);
    assert_eq!(harm(text, &["recovery.within=6s"]), 0.0);
}

#[test]
fn work_that_is_done_twice_is_a_lost_call_only_where_the_scenario_says_that_it_matters() {
    // Both tries of the ten slow calls time out and are carried out. The 90 others take no time.
    let text = "duration = '20s'
        requests = { slow = {}, quick = {} }
        clients.a = { arrival = 'once', count = 10, request = 'slow', timeout = '1s', retry = { max_attempts = 2, on = ['timeout'] } }
        clients.b = { arrival = 'once', count = 90, request = 'quick' }
        backend = { service = '0s', requests.slow.service = '2s' }\n";
    for (set, lost) in [
        ("requests.slow.method=GET", 10.0),
        ("requests.slow.method=PUT", 10.0),
        ("requests.quick.method=POST", 10.0),
        ("requests.slow.method=POST", 20.0),
        ("requests.slow.method=PATCH", 20.0),
    ] {
        assert!((harm(text, &[set]) - lost / 100.0).abs() < 1e-6, "{set}");
    }
    let keyed = format!("{text}[variants.a]\n[variants.b]\nclients.a.idempotency_key = true");
    let plain = &variants(&keyed, &[])[0];
    assert_near(figure(plain, &simulate(plain, 1), "harm_share"), 0.2, 1e-5);
}
