//! Each step of the ranking, on variants whose harm is set by hand.

use serde_json::json;

use crate::findings::Findings;
use crate::{Ran, assert_near, case, text};

/// With no service time, a variant's harm is the share of its calls that fail.
const STEADY: &str = "duration = '20s'
    clients.app = { arrival = 'constant', rate = '200/s' }
    backend.service = '0s'\n";

const TWO_KINDS: &str = "duration = '20s'
    requests = { many = {}, few = {} }
    clients.many = { arrival = 'constant', rate = '450/s', request = 'many' }
    clients.few = { arrival = 'constant', rate = '50/s', request = 'few' }
    backend.service = '0s'\n";

/// The findings on variants `a`, `b`, …, whose winners must be the same in the opposite order.
#[track_caller]
fn ranked(base: &str, variants: &[&str]) -> Findings {
    let tables =
        variants.iter().zip(['a', 'b', 'c']).map(|(it, name)| format!("[variants.{name}]\n{it}\n"));
    let [ahead, back] = [String::from_iter(tables.clone()), String::from_iter(tables.rev())]
        .map(|tables| Ran::sim(&format!("{base}{tables}"), "--seeds=4").findings());
    assert_eq!(ahead.winner(), back.winner(), "{ahead}\n{back}");
    ahead
}

#[test]
fn harms_differ_by_over_a_tenth_and_over_a_tenth_of_a_point() {
    // Harm is w / (w + 30 s).
    let best = |a: &str, b: &str| {
        let [a, b] = [a, b].map(|time| format!("backend.service = '{time}'"));
        ranked(STEADY, &[&a, &b]).best().join(" ")
    };
    assert_eq!(best("1s", "1100ms"), "a b");
    assert_eq!(best("1s", "1130ms"), "a");
    assert_eq!(best("1ms", "30ms"), "a b");
    assert_eq!(best("1ms", "32ms"), "a");
}

#[test]
fn a_variant_that_misses_the_scenarios_expectation_is_left_out_if_another_meets_it() {
    let variants = ["backend.service = '300ms'", "backend.error_rate = '20%'"];
    assert_eq!(ranked(STEADY, &variants).winner(), Some("a"));
    let found = ranked(&format!("{STEADY}expect.call_p99_ms = '< 100ms'\n"), &variants);
    found.has(json!({ "kind": "not_ranked", "variant": "a" }));
    assert_eq!(found.winner(), Some("b"));
    let found = ranked(&format!("{STEADY}expect.calls = 1\n"), &variants);
    assert_eq!(found.lacks(json!({ "kind": "not_ranked" })).winner(), Some("a"));
}

#[test]
fn a_closed_loop_cannot_win_by_doing_less() {
    let found = case("closed-loop", "sim --seeds=4 --format=json").findings();
    let reason = json!({ "less_work": { "against": "today" } });
    found.has(json!({ "kind": "not_ranked", "variant": "slow-retry", "reason": reason }));
    assert_eq!(found.winner(), Some("today"));
}

#[test]
fn a_closed_loop_that_is_held_back_for_other_callers_is_a_cost() {
    // The batch alone would keep 20 requests at 2 workers, so that every call of the web times out.
    let base = "duration = '20s'
        clients.web = { arrival = 'constant', rate = '10/s', timeout = '500ms' }
        clients.batch = { arrival = 'loop', count = 20 }
        backend = { workers = 2, service = '100ms' }\n";
    let found = ranked(base, &["", "clients.batch.count = 1"]);
    assert_eq!(found.lacks(json!({ "kind": "not_ranked" })).winner(), Some("b"));
    assert_near(found.change("cost", "groups.batch.goodput_per_s")[0], 10.0, 0.02);
}

#[test]
fn a_sheddable_loop_is_not_held_back_where_that_helps_nobody_else() {
    // With 4 workers nobody waits, so fewer loops only halve the export.
    let base = "duration = '20s'
        requests = { page = {}, export.priority = 'sheddable' }
        clients.web = { arrival = 'constant', rate = '10/s', request = 'page' }
        clients.batch = { arrival = 'loop', count = 2, request = 'export' }
        backend = { workers = 4, service = '100ms' }\n";
    let found = ranked(base, &["", "clients.batch.count = 1"]);
    assert_eq!(found.has(json!({ "kind": "not_ranked", "variant": "b" })).winner(), Some("a"));
}

#[test]
fn a_leader_just_past_a_sacrifice_is_level_with_one_just_short_of_it() {
    // The many gain 40 points, so that the few may lose up to 20.
    let few = |share| format!("backend.requests.few.error_rate = '{share}'");
    let today = "backend.requests.many.error_rate = '40%'";
    let base = TWO_KINDS.replace("'20s'", "'400s'");
    assert_eq!(ranked(&base, &[today, &few("19.2%"), &few("20.8%")]).best(), ["b", "c"]);
}

#[test]
fn a_leader_does_not_win_on_load_by_losing_calls() {
    // Every success counts 3/4 or more, so a tenth of calls lost adds under a tenth to the harm.
    let base = "duration = '20s'
        clients.app = { arrival = 'constant', rate = '500/s' }
        backend = { service = '3s', error_rate = '10%' }
        recovery.patience = '1s'\n";
    let retry = "clients.app.retry = { max_attempts = 5, backoff = 'none' }";
    let found = ranked(base, &["clients.app.retry.max_attempts = 1", retry]);
    assert_eq!(found.best(), ["a", "b"]);
}

#[test]
fn a_leader_that_costs_some_over_half_of_what_others_gain_is_a_trade() {
    let against = |base: &str, few: &str| {
        let b = format!("backend.requests.few.error_rate = '{few}'");
        ranked(base, &["backend.requests.many.error_rate = '40%'", &b])
    };
    let slight = against(TWO_KINDS, "15%");
    assert_eq!(slight.winner(), Some("b"));
    assert_near(slight.change("cost", "requests.few.success_share")[0], 0.85, 0.02);
    let trade = json!({
        "kind": "trade",
        "loses": { "variant": "b", "column": "requests.few.harm_share" },
        "gains": { "variant": "b", "column": "requests.many.harm_share" },
    });
    assert_eq!(against(TWO_KINDS, "25%").has(trade).winner(), None);
    let sheddable = TWO_KINDS.replace("few = {}", "few.priority = 'sheddable'");
    assert_eq!(against(&sheddable, "100%").winner(), Some("b"));
}

#[test]
fn a_leader_that_ends_in_collapse_is_a_trade() {
    // The spend runs out for the last 1.5 s, which is 7.5% of all calls.
    let found = ranked(
        STEADY,
        &["backend.error_rate = '15%'", "limits.credit = { kind = 'spend', limit = 3700 }"],
    );
    let loses = json!({ "variant": "b", "column": "last_tenth_harm_share" });
    assert_eq!(found.has(json!({ "kind": "trade", "loses": loses })).winner(), None);
}

#[test]
fn of_leaders_the_one_that_sends_least_wins() {
    let base = "duration = '20s'
        clients.app = { arrival = 'constant', rate = '100/s' }
        backend.service = '0s'
        limits.credit = { kind = 'spend', limit = 1000, status = 503 }\n";
    let tries = |most| {
        format!(
            "clients.app.retry = {{ max_attempts = {most}, backoff = 'none', on_hint = 'ignore' }}"
        )
    };
    let found = ranked(base, &[&tries(4), &tries(2)]);
    let decided_by = json!({ "column": "amplification", "value": 1.5, "other_value": 2.5 });
    assert_eq!(found.has(json!({ "decided_by": decided_by })).winner(), Some("b"));
    assert_eq!(ranked(base, &[&tries(4), &tries(2), &tries(2)]).best(), ["b", "c"]);
}

#[test]
fn the_order_of_variants_does_not_choose_the_winner() {
    // Large is better in the spike, and ten times slower for the rest of the run.
    let outcomes =
        ["--variant=small --variant=large", "--variant=large --variant=small"].map(|order| {
            let found =
                Ran::sim(&text("order-flips-winner"), &format!("--seeds=10 {order}")).findings();
            found.has(json!({ "kind": "trade", "loses": { "variant": "large" } }));
            ["small", "large"].map(|variant| found.outcome(variant).clone())
        });
    assert_eq!(outcomes[0], outcomes[1]);
}

#[test]
fn a_variant_is_said_to_gain_only_on_one_that_it_does_beat() {
    // 117, 108 and 100 ms: only the ends are a tenth apart, and in harm by under a tenth of a point.
    let found = Ran::sim(&text("unbeaten-is-not-beats"), "--seeds=2").findings();
    found.has(json!({ "kind": "best", "all_level": true }));
    found.has(json!({ "kind": "gain", "variant": "a", "against": "c", "column": "call_p99_ms" }));
    found.lacks(json!({ "kind": "gain", "variant": "b" }));
}

#[test]
fn a_few_repeated_reads_do_not_make_a_herd_the_winner() {
    let found = Ran::sim(&text("herd-beats-jitter"), "--seeds=4").findings();
    assert_eq!(found.lacks(json!({ "column": "duplicate_effects" })).winner(), Some("real-fix"));
}

#[test]
fn more_instances_are_a_price_at_any_service() {
    let found = Ran::sim(&text("larger-dependency-is-free"), "--seeds=3").findings();
    let [big, today] = found.change("cost", "services.db.fleet_worker_s");
    assert_eq!(found.winner(), Some("big"));
    assert_near(big / today, 50.0, 1e-9);
}

#[test]
fn a_percentile_of_the_few_calls_that_survive_a_collapse_is_marked_as_theirs() {
    // Today only the quick calls before the stall succeed.
    let found = Ran::sim(&text("probe-blocks-recovery"), "--seeds=3 --variant=today --variant=q");
    let against = json!({ "kind": "cost", "against": "today", "column": "call_p99_ms" });
    assert_eq!(found.findings().get(against)["caveat"], "few_succeed");
}

#[test]
fn calls_that_wait_to_retry_when_the_run_ends_do_not_win_it() {
    // All four serve the same 200 calls a second, so the two that hardly retry are best.
    let text = include_str!("../../scenarios/jitter-is-not-enough.toml");
    let found = Ran::sim(text, "--seeds=4").findings();
    assert!(found.best().iter().all(|it| ["budget", "throttle"].contains(it)), "{found}");
}
