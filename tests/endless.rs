//! A simulation that would never end is refused, and one that is only busy is not.

mod support;

use std::sync::atomic::AtomicBool;

use herdsim::engine::sim::{self, Watch};

const LOOP: &str = "duration = '60s'\nclients.app = { count = 10, arrival = 'loop' }";

fn refusal(text: &str, set: &[&str]) -> String {
    let (variant, stop) = (support::variant(text, set), AtomicBool::new(false));
    sim::run(&variant, 1, None, &Watch::new(&stop, 1)).unwrap_err().to_string()
}

#[test]
fn calls_that_repeat_at_one_instant_are_refused_by_their_setting() {
    assert!(refusal(LOOP, &[]).contains("`clients.app.think`"));
    let retries = "clients.app.retry={ max_attempts='unlimited', backoff='none' }";
    let said = refusal(LOOP, &[retries, "backend.error_rate=100%"]);
    assert!(said.contains("`clients.app.retry.backoff`"), "{said}");
}

#[test]
fn a_loop_that_would_pass_the_limit_on_calls_is_refused_with_its_pace() {
    let said = refusal(LOOP, &["clients.app.think=10ns"]);
    assert!(said.contains("`clients.app` makes 1.0e9 calls a second"), "{said}");
}

#[test]
fn a_loop_that_is_as_quick_for_only_a_moment_runs() {
    let pause = "events.pause={ at='4ms', set.clients.app.think='1h' }";
    let variant = support::variant(LOOP, &["clients.app.think=10ns", pause]);
    let calls = support::figure(&variant, &support::simulate(&variant, 1), "calls");
    assert_eq!(calls, 10.0 * (4e6 / 10.0 + 1.0));
}
