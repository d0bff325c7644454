//! `sweep`, `--find-limit`, `advise` and `audit`, through the real binary.

mod advice;
mod support;

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use herdsim::metrics::Metric;
use herdsim::report::sweep::of_sweep;
use herdsim::scenario::{Overrides, Scenario};
use herdsim::study::sweep::Sweep;
use herdsim::study::{StudyInput, StudyRunner};
use tempfile::TempDir;

const METASTABLE: &str = include_str!("data/acceptance/metastable.toml");

/// The share that succeeds is the limit's rate over the clients', or all of them.
const LIMITED: &str = r#"
duration = "20s"
clients.app = { arrival = "constant", rate = "50/s" }
limits.edge = { kind = "token_bucket", rate = "90/s", burst = 2 }
"#;

/// Runs a command on a scenario, into `out`. Returns all that it said.
fn study(text: &str, command: &str, code: i32) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("test.toml"), text).unwrap();
    let mut herdsim = support::herdsim(folder.path());
    let done =
        herdsim.args(command.split(' ')).args(["test.toml", "--out", "out"]).assert().code(code);
    let said = [&done.get_output().stdout[..], &done.get_output().stderr].concat();
    (folder, String::from_utf8(said).unwrap())
}

fn number_after(text: &str, words: &str) -> f64 {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let (_, rest) = text.split_once(words).unwrap_or_else(|| panic!("no `{words}` in {text}"));
    rest.split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()
        .unwrap()
        .trim_end_matches('.')
        .parse()
        .unwrap()
}

#[test]
fn a_sweep_has_a_row_for_each_point_and_seed() {
    let command =
        "sweep --vary clients.app.rate=100..400/s:100 --vary limits.edge.rate=50/s,200/s --seeds 2";
    let (folder, said) = study(LIMITED, command, 0);
    let rows = support::read_csv(&folder.path().join("out/sweep.csv"));
    assert_eq!(rows.len(), 4 * 2 * 2);
    for row in rows {
        let number = |column: &str| row[column].trim_end_matches("/s").parse::<f64>().unwrap();
        let expected = (number("limits.edge.rate") / number("clients.app.rate")).min(1.0);
        assert!((number("success_share") - expected).abs() < 0.005, "{row:?}");
    }
    assert!(said.contains("in every seed at 2 of 8 points"), "{said}");
    assert!(fs::read_to_string(folder.path().join("out/sweep.svg")).unwrap().contains("Heat map"));
}

#[test]
fn a_sweep_gives_the_success_only_of_the_points_that_it_calls_healthy() {
    // At 180/s half of the calls succeed.
    let (_, said) = study(LIMITED, "sweep --vary clients.app.rate=30/s,60/s,180/s --seeds 1", 0);
    let said = Vec::from_iter(said.split_whitespace()).join(" ");
    assert!(said.contains("at 30/s, 60/s, where 100% of calls succeed"), "{said}");
}

#[test]
fn a_bad_question_is_refused_before_anything_is_written() {
    for (command, message) in [
        ("sweep --vary clients.app.rat=1/s,2/s", "did you mean `rate`"),
        ("sweep --vary clients.app.rate=1/s,fast", "not a rate"),
        ("sweep --vary clients.app.rate", "has no values"),
        ("sweep --vary seed=1..400:1 --vary backend.count=1..400:1", "the limit is 5,000"),
        ("sweep --vary seed=1..400:1 --seeds 9999", "the limit is 100,000"),
        ("sweep --vary seed=1,2 --vary seed=3,4", "two different"),
        ("sweep --vary seed=1,2 --figure wavs", "did you mean `waves`"),
        ("sweep --find-limit clients.ap.rate", "did you mean `app`"),
        ("sweep --find-limit backend.error_rate", "Give a range"),
        ("sweep --find-limit clients.app.rate --test expect", "no [expect]"),
        ("advise --variant a --variant b", "one variant"),
    ] {
        let (folder, said) = study(LIMITED, command, 2);
        assert!(said.contains(message) && !folder.path().join("out").exists(), "{command}: {said}");
    }
}

#[test]
fn a_stopped_sweep_keeps_its_whole_points_and_says_so() {
    let (scenario, overrides) =
        (Scenario::parse("test", LIMITED, "".into()).unwrap(), Overrides::default());
    let input =
        StudyInput { scenario: &scenario, overrides: &overrides, idle: &Default::default() };
    let vary = ["seed=1..400:1".to_string()];
    let mut sweep = Sweep::plan(input, &support::variants(LIMITED, &[]), &vary, 2).unwrap();
    let stop = AtomicBool::new(false);
    sweep
        .run(
            input,
            &mut StudyRunner::new(2, &stop, |done| stop.store(done > 0.7, Ordering::Relaxed)),
        )
        .unwrap();
    assert!((1..400).contains(&sweep.results.points.len()));
    assert!(
        sweep
            .results
            .points
            .iter()
            .all(|point| point.figures.by_seed(Metric::CallCount).len() == 2)
    );
    assert!(of_sweep(&sweep, &[]).answer[0].sentences[0].starts_with("PARTIAL"));
}

#[test]
fn the_limit_is_found_from_either_side_and_for_an_expectation() {
    // Healthy is 99% success, so the clients may reach 90 / 0.99, and the limit fall to 50 × 0.99.
    for (command, words, expected) in [
        ("clients.app.rate", " up to ", 90.9),
        ("clients.app.rate --set clients.app.rate=700/s", " up to ", 90.9),
        ("limits.edge.rate", " down to ", 49.5),
        (
            "clients.app.rate --set expect.success_share=>=50% --test expect",
            "expectations with clients.app.rate up to ",
            180.0,
        ),
        (
            "clients.app.rate --set expect.calls=<=1500",
            "expectations with clients.app.rate up to ",
            75.0,
        ),
    ] {
        let (_, said) = study(LIMITED, &format!("sweep --seeds 1 --find-limit {command}"), 0);
        assert!((number_after(&said, words) / expected - 1.0).abs() < 0.025, "{said}");
    }
}

#[test]
fn a_whole_setting_gets_a_whole_limit_and_no_edge_is_an_answer() {
    // 50 a second for 90 ms each keeps 4.5 workers busy.
    let text = format!("{LIMITED}backend = {{ workers = 12, service = \"90ms\", queue = 0 }}");
    assert_eq!(
        number_after(&study(&text, "sweep --find-limit backend.workers", 0).1, "down to "),
        5.0
    );
    let (_, said) = study(LIMITED, "sweep --find-limit backend.service=1ms..1s", 0);
    assert!(said.contains("ends healthy at every value tried, from 1ms to 1000ms"), "{said}");
}

#[test]
fn a_search_in_a_range_tries_the_present_value() {
    // Only 45/s to 55/s holds, which even steps over the range would miss.
    let text = "duration = '10s'\nexpect.calls = '450..550'\nclients.app = { arrival = 'constant', rate = '50/s' }";
    let (_, said) = study(text, "sweep --find-limit clients.app.rate=1/s..1000/s", 0);
    assert!(
        (54.0..=55.0).contains(&number_after(&said, "expectations with clients.app.rate up to ")),
        "{said}"
    );
}

#[test]
fn the_metastable_limit_is_just_under_the_papers() {
    // Bronson and others give 150/s for an endless run; draining the backlog in time costs a little.
    let (_, said) = study(METASTABLE, "sweep --variant one-retry --find-limit clients.app.rate", 0);
    assert!((135.0..=150.0).contains(&number_after(&said, " up to ")), "{said}");
    assert!(said.contains("you run at 280/s"), "{said}");
}
