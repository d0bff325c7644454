//! A smaller copy of a system behaves like the real one.

use std::sync::atomic::AtomicBool;

use herdsim::scenario::Variant;
use herdsim::study::StudyRunner;
use herdsim::study::smaller::Scale;

use crate::support::{figure, simulate, variant};

const SYSTEM: &str = r#"
duration = "20s"
bin = "1s"
clients.app = { count = 4000, arrival = "poisson", rate = "2000/s", timeout = "1s" }
backend = { count = 10, workers = 20, service = "40ms", uses.db.on = "cache_miss", cache = { keys = 100000, skew = 0.9, ttl = "5s" } }
services.db = { workers = 30, service = "exp(10ms)" }
"#;

/// A count at full size, as the real system and a twentieth of it give it.
fn both(real: &Variant, name: &str) -> [f64; 2] {
    let copy = Scale(20).copy(real);
    let of_copy: f64 = (1..=4).map(|seed| figure(&copy, &simulate(&copy, seed), name)).sum();
    [figure(real, &simulate(real, 1), name), 20.0 * of_copy / 4.0]
}

#[test]
fn whatever_bounds_the_real_system_bounds_the_copy_alike() {
    for bound in [
        "backend.down=7",
        "services.db.workers=3",
        "backend.uses.db.pool=2",
        "limits.all={ kind = 'token_bucket', rate = '900/s', burst = 500 }",
        "limits.each={ kind = 'quota', key = 'client', limit = 3, window = '1m' }",
        "limits.own={ kind = 'token_bucket', rate = '90/s', burst = 50, per_replica = true }",
        "clients.app.throttle={ kind = 'rate', rate = '700/s', scope = 'group' }",
    ] {
        let more = ["backend.abandoned=cancel", "backend.queue=200", bound];
        let [real, copy] = both(&variant(SYSTEM, &more), "succeeded");
        assert!((copy / real - 1.0).abs() < 0.1, "{bound}: {real} and {copy}");
    }
}

/// The copy's one `db` worker is five times as slow, and holds the backend's for that much longer.
#[test]
fn workers_that_wait_for_a_small_service_serve_as_many_calls() {
    let text = r#"
        duration = "20s"
        clients.app = { arrival = "poisson", rate = "3000/s" }
        backend = { count = 12, workers = 2, queue = 20, service = "10ms", uses.db = {} }
        services.db = { workers = 4, service = "1ms" }
    "#;
    let [real, copy] = both(&variant(text, &[]), "succeeded");
    assert!((copy / real - 1.0).abs() < 0.1, "{real} and {copy}");
}

#[test]
fn a_skewed_cache_misses_as_often() {
    let [real, copy] = both(&variant(SYSTEM, &[]), "cache_misses");
    assert!((copy / real - 1.0).abs() < 0.05, "{real} and {copy}");
}

#[test]
fn a_copy_is_taken_only_if_it_behaves_like_the_real_system() {
    let stop = AtomicBool::new(false);
    let scale = |more: &[&str]| {
        let real = variant(SYSTEM, &[&["duration=80s"], more].concat());
        let mut runner = StudyRunner::new(1, &stop, |_| ());
        Scale::checked(&real, Scale::SMALLEST, &simulate(&real, 1).series, &mut runner)
    };
    assert!(scale(&[]).0 >= 5);
    // One worker must be made slower, and then no longer beats this timeout.
    let tight = ["services.db={ workers = 1, service = '0.2ms' }", "backend.uses.db.timeout=0.7ms"];
    assert_eq!(scale(&tight), Scale::FULL);
    assert_eq!(scale(&["clients.app.rate=100/s"]), Scale::FULL);
}
