//! An autoscaler on a running fleet. Its arithmetic is tested beside the rule.

use crate::harness::run;

/// The instances that are up just after each of these seconds.
fn instances<const N: usize>(text: &str, seconds: [usize; N]) -> [u32; N] {
    let ran = run(&format!("bin = '1s'\nclients.a.arrival = 'constant'\n{text}"));
    seconds.map(|second| ran.record.series.server[second].backends_up)
}

/// Saturated instances read 100%, so at a target of 50% each step only doubles the fleet. A step
/// takes a reading of 15 s that is 15 s old, and the new instances take 30 s to start.
#[test]
fn a_saturated_fleet_grows_one_slow_step_at_a_time() {
    let text = "duration = '130s'\nclients.a.rate = '100/s'
        backend = { workers = 1, queue = 5, service = '1s', autoscale = { min = 2, max = 50, target = '50%' } }";
    assert_eq!(instances(text, [58, 60, 118, 120]), [2, 4, 4, 8]);
}

/// The fleet is saturated, and its target asks for four times as many instances.
#[test]
fn the_first_step_is_kubernetes_own_with_a_behavior_and_without() {
    let text = "duration = '62s'\nclients.a.rate = '500/s'\n[backend]\nworkers = 4\nqueue = 4
        service = '20ms'\n[backend.autoscale]\nmin = 2\nmax = 40\ntarget = '25%'";
    assert_eq!(instances(text, [58, 60]), [2, 4]);
    assert_eq!(instances(&format!("{text}\nup = {{}}"), [58, 60]), [2, 6]);
}

const WAITING: &str = "duration = '30s'\nclients.a.rate = '100/s'\nservices.db.service = '90ms'
    [backend]\ncount = 4\nworkers = 5\nservice = '10ms'\nuses.db = {}
    [backend.autoscale]\nmax = 20\nevery = '5s'\nmetric_age = '0s'\nstart_delay = '0s'\ndown.window = '10s'\n";

/// One worker's worth of its own work, and nine of waiting.
#[test]
fn cpu_leaves_out_the_workers_that_wait() {
    assert_eq!(instances(&format!("{WAITING}target = '12.5%'"), [8, 10]), [4, 2]);
    let text = format!("{WAITING}target = '30%'\nmetric = 'workers'");
    assert_eq!(instances(&text, [3, 5, 28]), [4, 7, 7]);
}

#[test]
fn an_event_keeps_the_scaled_count_unless_it_sets_one() {
    let text = format!(
        "{WAITING}target = '30%'\nmetric = 'workers'
         [events]\na = {{ at = '7s', set.backend.queue = 50 }}\nb = {{ at = '12s', set.backend.count = 15 }}"
    );
    assert_eq!(instances(&text, [8, 12, 28]), [7, 15, 7]);
}

#[test]
fn new_instances_make_their_start_up_calls() {
    let text = format!(
        "{WAITING}target = '30%'\nmetric = 'workers'
         [backend.uses.config]\non = 'startup'\n[services.config]\nworkers = 1\nservice = '1500ms'"
    );
    assert_eq!(instances(&text, [5, 6, 8, 9]), [4, 5, 6, 7]);
}
