//! `audit`.

use std::collections::HashMap;
use std::fs;

use tempfile::TempDir;

use crate::{study, support};

/// `db` takes 40 calls a second and gets 24, or 72 once every try times out.
const SYSTEM: &str = r#"
duration = "10s"
clients.app = { arrival = "poisson", rate = "24/s", timeout = "1s", retry.max_attempts = 3 }
backend = { service = "1ms", uses.auth = {}, uses.db = {} }
services.auth = { count = 2, service = "1ms" }
services."d/b" = { service = "1ms" }
services.db = { workers = 2, service = "50ms" }
events.old = { at = "1s", set.backend.error_rate = "100%" }
"#;

fn audit(text: &str, options: &str, code: i32) -> (TempDir, String, Vec<HashMap<String, String>>) {
    let (folder, said) = study(text, format!("audit {options}").trim(), code);
    let rows = support::read_csv(&folder.path().join("out/audit.csv"));
    (folder, said, rows)
}

#[test]
fn the_weak_service_is_first_with_its_limits_a_cure_and_a_scenario_that_repeats_it() {
    let (folder, said, rows) = audit(SYSTEM, "--fail-if-stuck", 1);
    let (worst, read) =
        (&rows[0], |name: &str| fs::read_to_string(folder.path().join("out").join(name)).unwrap());
    assert_eq!([&worst["service"], &worst["fault"], &worst["recovered"]], ["db", "stall", "false"]);
    // Three tries of each call fit below 40 / 72 of the load, and drain a backlog only well below.
    assert!((0.3..=0.55).contains(&worst["safe_load_share"].parse::<f64>().unwrap()), "{worst:?}");
    // A backlog of one second's work, 40 calls, takes under two seconds to gather.
    assert!((0.5..=2.0).contains(&worst["survives_s"].parse::<f64>().unwrap()), "{worst:?}");
    assert!(said.lines().count() <= 24 && said.contains(&worst["cure"]), "{said}");
    assert!(read("map.svg").contains("share of today"));

    for row in &rows {
        let variants = support::variants(&read(&row["scenario"]), &[]);
        let recovers = |at: usize| {
            support::figure(&variants[at], &support::simulate(&variants[at], 99), "recovered")
                == 1.0
        };
        assert!(
            row["recovered"].is_empty() || row["recovered"] == recovers(0).to_string(),
            "{row:?}"
        );
        assert!(row["cure"].is_empty() || recovers(1), "{row:?}");
    }
    let tried = |service: &str| rows.iter().filter(|row| row["service"] == service).count();
    assert_eq!(["backend", "auth", "db", "clients"].map(tried), [5, 6, 5, 1]);
}

/// With no timeout, a 20 s stall at 93% of capacity takes 260 s to drain.
#[test]
fn a_backlog_that_is_only_slow_to_drain_is_not_stuck() {
    let text = r#"
        duration = "10s"
        clients.app = { arrival = "constant", rate = "18.6/s" }
        backend = { workers = 1, service = "50ms" }
    "#;
    let (_, _, rows) = audit(text, "--for 20s", 0);
    assert_eq!(rows.iter().find(|row| row["fault"] == "stall").unwrap()["recovered"], "true");
}

#[test]
fn a_sound_system_passes_and_one_that_is_already_down_is_refused() {
    let (_, said, rows) = audit(SYSTEM, "--fail-if-stuck --set services.db.queue=10", 0);
    assert!(rows.iter().all(|row| row["recovered"] == "true"), "{said}");
    let (folder, said) = study(SYSTEM, "audit --set services.db.workers=1", 2);
    assert!(said.contains("herdsim advise") && !folder.path().join("out").exists(), "{said}");
}

/// The real stack stayed down after its database was locked for 8 s.
#[test]
fn the_storm_that_was_recorded_on_the_real_stack_is_found() {
    let (_, _, rows) = audit(include_str!("../data/acceptance/stack.toml"), "", 0);
    assert_eq!(
        [&rows[0]["service"], &rows[0]["fault"], &rows[0]["recovered"]],
        ["db", "stall", "false"]
    );
    assert!(rows[0]["survives_s"].parse::<f64>().unwrap() < 8.0);
}

#[test]
fn connected_clients_meet_a_deploy() {
    let text = herdsim::scenario::library::scenario("handshake-timeout").unwrap().text;
    let (_, said, rows) = audit(text, "", 0);
    assert!(
        rows.iter().any(|row| row["fault"] == "deploy") && rows[0]["recovered"] == "false",
        "{said}"
    );
}
