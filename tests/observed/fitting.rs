//! `fit`, on a real recording and on incidents whose settings are known. `benches/incidents.py`
//! does the second on a larger scale.

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use herdsim::metrics::Run;
use herdsim::scenario::{Overrides, Scenario};
use herdsim::study::fit::{Conclusion, Question};
use herdsim::study::{StudyInput, StudyRunner};
use tempfile::TempDir;

use super::{folder_with, said, support};

const MODEL: &str = r#"
duration = "20s"
bin = "1s"
clients.app = { arrival = "poisson", rate = "30/s", timeout = "1s", retry.max_attempts = 3 }
backend = { workers = 2, service = "exp(45ms)" }
events.stall = { at = "6s", for = "3s", set.backend.stalled = true }
"#;
const OBSERVED: &str = r#"
observed.attempts.file = "incident/timeseries.csv"
observed.succeeded.file = "incident/timeseries.csv"
"#;
const FIT: &str =
    "fit model.toml --vary clients.app.rate=10/s..60/s --vary events.stall.at=2s..15s";

/// A folder with an incident, which differs from `MODEL` by `options`, and a model to fit to it.
fn incident(options: &str, variants: &str) -> TempDir {
    let model = format!("{MODEL}{OBSERVED}{variants}");
    let folder = folder_with(&[("truth.toml", MODEL), ("model.toml", &model)]);
    said(&folder, &format!("sim truth.toml --seeds 1 --out incident {options}"), 0);
    folder
}

fn estimates(folder: &TempDir) -> Vec<HashMap<String, String>> {
    support::read_csv(&folder.path().join("fit/fit.csv"))
}

fn holds(row: &HashMap<String, String>, truth: f64) -> bool {
    (row["low"].parse().unwrap()..=row["high"].parse().unwrap()).contains(&truth)
}

#[test]
fn the_ranges_hold_the_truth_and_the_fitted_file_runs_from_anywhere() {
    let variants = "[variants.today]\n[variants.short]\nbackend.queue = 5\n\
                    [variants.quiet]\nclients.app.rate = '1/s'";
    let folder =
        incident("--seed 7 --set clients.app.rate=38/s --set events.stall.at=9s", variants);
    let told = said(&folder, &format!("{FIT} --out fit"), 0);
    assert!(told.contains("The model fits") && told.contains("fits tried: short"), "{told}");
    let rows = estimates(&folder);
    assert!(holds(&rows[0], 38.0) && holds(&rows[1], 9.0), "{told}");
    assert!(rows.iter().all(|row| row["certainty"] == "settled"), "{told}");

    let fitted = fs::read_to_string(folder.path().join("fit/fitted.toml")).unwrap();
    let rates = support::variants(&fitted, &[]).into_iter().map(|it| it.tree.to_json());
    let rates: Vec<_> = rates.map(|tree| tree["clients"]["app"]["rate"].clone()).collect();
    assert_eq!(rates, [&rows[0]["value"], &rows[0]["value"], "1/s"]);
}

#[test]
fn the_same_seed_gives_the_same_fit() {
    let folder = incident("--seed 8", "");
    let [first, second] = ["a", "b"].map(|out| {
        said(
            &folder,
            &format!("fit model.toml --vary events.stall.at=2s..15s --effort 0.2 --out {out}"),
            0,
        );
        ["candidates.csv", "fitted.toml"]
            .map(|file| fs::read(folder.path().join(out).join(file)).unwrap())
    });
    assert_eq!(first, second);
}

#[test]
fn a_model_of_the_wrong_shape_fits_nothing() {
    // With much less traffic, a lucky seed's few retries cannot be told from chance.
    let size = "--set backend.workers=6";
    let truth = "--set clients.app.retry.max_attempts=1 --set clients.app.rate=55/s";
    let folder = incident(&format!("{size} {truth}"), "");
    let told = said(&folder, &format!("{FIT} {size} --effort 0.2 --out fit"), 1);
    assert!(told.contains("Nothing in these ranges fits"), "{told}");
    assert!(estimates(&folder).iter().all(|row| row["low"].is_empty()));
    let fitted = fs::read_to_string(folder.path().join("fit/fitted.toml")).unwrap();
    assert!(fitted.contains("Nothing in these ranges fits"));
}

/// An eighth of the run has about 40 calls, and four standard deviations of that are 63% of it.
#[test]
fn a_fit_to_few_calls_says_that_a_wrong_model_could_pass() {
    let folder = incident("--set clients.app.rate=12/s", "");
    let told = said(&folder, &format!("{FIT} --effort 0.2 --out fit"), 0);
    assert!(told.contains("too few calls"), "{told}");
}

/// The stack took 80 calls a second and was locked from 20 s. It never recovered, so its graphs
/// cannot show when the lock ended.
#[test]
fn a_real_storm_gives_its_load_and_its_start_but_not_its_length() {
    let file = support::data("real-stack/prometheus-rates.json");
    let scenario = format!(
        "duration = '50s'
        clients.app = {{ arrival = 'poisson', rate = '1/s', timeout = '1s', retry.max_attempts = 3 }}
        backend = {{ workers = 6, service = 'exp(38ms)' }}
        events.lock = {{ at = '1s', for = '1s', set.backend.stalled = true }}
        observed.attempts = {{ file = {file:?}, smoothing = '4s' }}"
    );
    let folder = folder_with(&[("stack.toml", &scenario)]);
    let vary = "--vary clients.app.rate=40/s..120/s --vary events.lock.at=10s..40s --vary events.lock.for=3s..24s";
    let told = said(&folder, &format!("fit stack.toml {vary} --effort 0.5 --out fit"), 0);
    for (row, truth) in estimates(&folder).iter().zip([80.0, 20.0]) {
        assert!((row["best"].parse::<f64>().unwrap() / truth - 1.0).abs() < 0.1, "{told}");
    }
    assert!(told.contains("`events.lock.for` cannot be told from the data"), "{told}");
}

/// Successes fall to zero at 20 s. When they return is largely luck, which must not blur that.
#[test]
fn the_start_of_a_real_outage_is_found_to_within_two_steps() {
    let stack = fs::read_to_string(support::data("acceptance/stack.toml")).unwrap();
    let file = support::data("real-stack/no-retries-seed2.csv");
    let observed = format!("[observed]\nattempts.file = {file:?}\nsucceeded.file = {file:?}");
    let guess = stack.replace(r#"at = "20s""#, r#"at = "9s""#).replace("100s", "50s");
    let folder = folder_with(&[("stack.toml", &format!("{guess}\n{observed}"))]);
    let vary = "--vary events.lock.at=5s..40s --vary events.lock.for=1s..30s";
    let told = said(
        &folder,
        &format!("fit stack.toml --variant no-retries {vary} --effort 0.6 --out fit"),
        0,
    );
    let rows = estimates(&folder);
    assert!(holds(&rows[0], 20.0) && holds(&rows[1], 8.0), "{told}");
    assert!(!told.contains("too few calls"), "{told}");
    assert!(!holds(&rows[0], 18.0) && !holds(&rows[0], 22.0), "{told}");
}

#[test]
fn a_brief_outage_that_the_model_lacks_is_named() {
    let file = support::data("fit/brief-outage.csv");
    let scenario = format!(
        "duration = '200s'
        clients.web = {{ arrival = 'poisson', rate = '20/s', timeout = '1s' }}
        backend = {{ workers = 4, queue = 20, service = 'exp(50ms)' }}
        observed = {{ attempts.file = {file:?}, succeeded.file = {file:?} }}"
    );
    let folder = folder_with(&[("a.toml", &scenario)]);
    let told =
        said(&folder, "fit a.toml --vary clients.web.rate=10/s..100/s --effort 0.1 --out fit", 1);
    assert!(told.contains("From 30 s to 35 s, `succeeded` was 0.2"), "{told}");
}

/// The file's own value stays down, as the shop did. The quicker ones recover.
#[test]
fn the_fit_is_no_further_off_than_the_values_in_the_file() {
    let folder = folder_with(&[]);
    for file in ["good-guess.toml", "ingress.csv"] {
        fs::copy(support::data("fit").join(file), folder.path().join(file)).unwrap();
    }
    let vary = "--vary services.postgres.service=exp(5ms)..exp(30ms) --effort 0.1";
    let short = "--set duration=150s";
    support::herdsim(folder.path())
        .args(format!("fit good-guess.toml {vary} {short} --out fit").split(' '))
        .output()
        .unwrap();
    let apart = |file: &str, out: &str| -> f64 {
        said(&folder, &format!("sim {file} {short} --seeds 1 --out {out}"), 0);
        let run = herdsim::results::open(&folder.path().join(out)).unwrap();
        let (own, observed) = (&run.variants[0], run.info.observed.iter());
        let gaps = observed.map(|it| it.gap(&own.series, own.plan.bin).unwrap());
        gaps.map(|gap| gap.typical / gap.observed_mean).sum()
    };
    assert!(apart("fit/fitted.toml", "fitted") <= apart("good-guess.toml", "guess"));
}

#[test]
fn a_large_system_is_searched_on_a_copy_and_answered_at_full_size() {
    let large = "--set duration=100s --set backend.workers=80 --set clients.app.timeout=2s";
    let truth = "--set clients.app.rate=900/s --set events.stall.at=41s";
    let folder = incident(&format!("--seed 5 {large} {truth}"), "");
    let vary = "--vary clients.app.rate=600/s..1400/s --vary events.stall.at=20s..80s";
    let told = said(
        &folder,
        &format!("fit model.toml {large} {vary} --effort 0.4 --details --out fit"),
        0,
    );
    let rows = estimates(&folder);
    assert!(
        told.contains("on a copy") && holds(&rows[0], 900.0) && holds(&rows[1], 41.0),
        "{told}"
    );
    assert!(!holds(&rows[1], 39.0) && !holds(&rows[1], 43.0), "{told}");
}

#[test]
fn a_stop_keeps_the_best_so_far_and_claims_nothing() {
    let folder = incident("--seed 9", "");
    let empty: Run = herdsim::results::open(&folder.path().join("incident")).unwrap();
    let scenario = Scenario::load(folder.path().join("model.toml").to_str().unwrap()).unwrap();
    let (overrides, stop) = (Overrides::default(), AtomicBool::new(false));
    let variants = scenario.resolve(&[], &overrides).unwrap();
    let input = StudyInput { scenario: &scenario, overrides: &overrides, idle: &variants[0].idle };
    let question = Question::new(input, &variants, &["events.stall.at=2s..15s".into()], 0.1, 1.0);
    let mut runner =
        StudyRunner::new(2, &stop, |done| _ = stop.fetch_or(done > 0.1, Ordering::Relaxed));
    let fit = question.unwrap().answer(&empty, &mut runner).unwrap().unwrap();
    assert_eq!(fit.conclusion, Conclusion::Stopped);
    let estimate = &fit.estimates[0];
    assert!(estimate.range.is_none() && (estimate.unknown.value(estimate.best) - 6.0).abs() < 1.0);
}

#[test]
fn a_question_that_cannot_be_answered_is_refused() {
    let folder = incident("--seed 9", "");
    for (command, why) in [
        ("truth.toml --vary backend.workers=1..4", "nothing to fit to"),
        ("model.toml --vary backend.workers", "has no range"),
        ("model.toml --vary backend.wrkers=1..4", "did you mean `workers`"),
        ("model.toml --vary backend.workers=1..4 --set backend.workers=2", "same at both ends"),
        (
            "model.toml --vary backend.workers=1..4 --vary backend.workers=2..3",
            "different settings",
        ),
    ] {
        let told = said(&folder, &format!("fit {command} --out fit"), 2);
        assert!(told.contains(why) && !folder.path().join("fit").exists(), "{told}");
    }
}
