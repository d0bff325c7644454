//! `herdsim compare`, on runs that `sim` saved.

mod findings;
mod support;

use std::fs;

use findings::Findings;
use herdsim::metrics::{Run, VariantId};
use herdsim::study::Comparison;
use herdsim::study::regression::{Gate, Namesakes, Tolerance};
use serde_json::{Value, json};
use tempfile::TempDir;

const SCENARIO: &str = r#"
duration = "10s"
clients.app = { arrival = "poisson", rate = "200/s" }
backend.error_rate = "30%"
"#;

fn saved(after: &[&str]) -> TempDir {
    runs_of([SCENARIO; 2], after)
}

fn compare(folder: &TempDir, more: &[&str], code: i32) -> String {
    let mut command = support::herdsim(folder.path());
    let done = command.args(["compare", "before", "after"]).args(more).assert().code(code);
    let output = done.get_output();
    if more.contains(&"--format") {
        return String::from_utf8(output.stdout.clone()).unwrap();
    }
    let said = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
    Vec::from_iter(said.split_whitespace()).join(" ")
}

fn findings(folder: &TempDir, more: &[&str], code: i32) -> Findings {
    Findings::of(&compare(folder, &[more, &["--format", "json"]].concat(), code))
}

/// Whether the gate fails, with this column among those that got worse.
#[track_caller]
fn assert_worse(folder: &TempDir, column: &str) {
    findings(folder, &["--fail-if-worse"], 1).has(json!({ "kind": "worse", "column": column }));
}

/// The runs `before` and `after` of two scenarios, with more arguments for the second.
fn runs_of(texts: [&str; 2], more: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text, more) in [("before", texts[0], &[][..]), ("after", texts[1], more)] {
        fs::write(folder.path().join("test.toml"), text).unwrap();
        let sim = ["sim", "test.toml", "--seeds=5", "--out", name];
        support::herdsim(folder.path()).args(sim).args(more).assert().success();
    }
    folder
}

fn edit_after(folder: &TempDir, edit: impl Fn(&mut Value)) {
    let path = folder.path().join("after/run.json");
    let mut run = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut run);
    fs::write(path, run.to_string()).unwrap();
}

#[test]
fn a_real_servers_unknown_settings_are_not_listed_as_changes() {
    let folder = saved(&["--set", "backend=none", "--set", "clients.app.timeout=1s"]);
    assert!(compare(&folder, &[], 0).contains("backend = "));
    edit_after(&folder, |run| run["target"] = "http://127.0.0.1:1/".into());
    let text = compare(&folder, &[], 0);
    assert!(
        text.contains("clients.app.timeout")
            && !text.contains("backend = ")
            && !text.contains("backend."),
        "{text}"
    );
}

#[test]
fn a_run_does_not_win_by_being_measured_differently() {
    for setting in ["bin=1s", "recovery.success=50%", "recovery.within=5s", "recovery.patience=1ms"]
    {
        let found =
            findings(&changed(&format!("{SCENARIO}backend.service = '500ms'"), setting), &[], 0);
        assert_eq!(found.lacks(json!({ "kind": "gain" })).winner(), None, "{setting}");
    }
}

#[test]
fn finds_the_change_its_size_and_the_winner() {
    let folder = saved(&["--set", "backend.error_rate=10%"]);
    let json: Value = serde_json::from_str(&compare(&folder, &["--format", "json"], 0)).unwrap();
    assert_eq!(json["verdict"]["winner"], "after/base");
    let after = &json["variants"][1];
    assert_eq!(after["changed_settings"], json!({ "backend.error_rate": "10%" }));
    let gain = &after["differences"]["success_share"];
    assert!(
        (gain["mean"].as_f64().unwrap() - 0.2).abs() < 0.015 && gain["clear"] == true,
        "{gain}"
    );

    let text = compare(&folder, &["--out", "both"], 0);
    assert!(text.contains(r#"backend.error_rate = "10%""#), "{text}");
    assert!(fs::read_to_string(folder.path().join("both/report.html")).unwrap().contains("after"));
}

#[test]
fn other_seeds_of_the_same_scenario_show_no_clear_difference() {
    let found = findings(&saved(&["--seed", "100"]), &[], 0);
    found.has(json!({ "kind": "best", "all_level": true }));
    found.lacks(json!({ "kind": "gain" })).lacks(json!({ "kind": "cost" }));
}

#[test]
fn a_saved_run_compares_as_it_was_printed() {
    let folder = saved(&[]);
    let stdout = |args: &[&str]| {
        let done = support::herdsim(folder.path())
            .args(args)
            .args(["--format", "json"])
            .assert()
            .success();
        String::from_utf8(done.get_output().stdout.clone()).unwrap()
    };
    assert_eq!(stdout(&["compare", "before"]), stdout(&["sim", "test.toml", "--seeds", "5"]));
}

#[test]
fn what_cannot_be_compared_is_refused_or_left_without_a_winner() {
    let folder = saved(&["--set", "backend.error_rate=0%"]);
    assert!(compare(&folder, &["--variant", "absent"], 2).contains("`absent`"));
    assert!(compare(&folder, &["nowhere"], 2).contains("not found"));
    edit_after(&folder, |run| {
        run["variants"][0]["trials"][0]["generator"]["local_errors"] = 1.into()
    });
    assert!(compare(&folder, &[], 3).contains("No verdict"));
    edit_after(&folder, |run| run["engine"] = "serve".into());
    assert!(compare(&folder, &[], 2).contains("`serve` counts requests"));
}

#[test]
fn a_strangers_run_cannot_drive_the_terminal() {
    let folder = saved(&[]);
    edit_after(&folder, |run| {
        run["target"] = "http://a/\x1b[2J".into();
        run["program_version"] = "\x1b[2J".into();
    });
    assert!(!compare(&folder, &[], 0).contains('\x1b'));
}

#[test]
fn the_gate_fails_a_run_that_is_worse_by_more_than_the_tolerance() {
    // Success falls from 70% to 60%, so failures grow by a third.
    let folder = saved(&["--set", "backend.error_rate=40%"]);
    assert_worse(&folder, "success_share");
    compare(&folder, &["--fail-if-worse", "--out", "both"], 1);
    assert_eq!(support::read_csv(&folder.path().join("both/compare.csv")).len(), 2);
    compare(&folder, &["--fail-if-worse", "--tolerance", "50%"], 0);
    let by_column = [
        "--tolerance=success_share=12%",
        "--tolerance=on_time_share=12%",
        "--tolerance=harm_share=12%",
    ];
    compare(&folder, &[&["--fail-if-worse"], &by_column[..]].concat(), 0);
    compare(&folder, &["--fail-if-worse", by_column[0]], 1);
    let better = ["compare", "after", "before", "--fail-if-worse"];
    support::herdsim(folder.path()).args(better).assert().success();
}

#[test]
fn the_gate_sees_one_group_get_worse_while_the_total_improves() {
    let folder = tempfile::tempdir().unwrap();
    let text = "duration = '5s'
        clients.big = { arrival = 'poisson', rate = '200/s' }
        clients.small = { arrival = 'poisson', rate = '20/s' }
        limits.edge = { kind = 'token_bucket', rate = '1/s', burst = 1 }";
    fs::write(folder.path().join("test.toml"), text).unwrap();
    for (name, limited, seeds) in
        [("before", "big", "3"), ("after", "small", "3"), ("one", "big", "1")]
    {
        let set = format!("limits.edge.groups={limited}");
        let sim = ["sim", "test.toml", "--seeds", seeds, "--set", &set, "--out", name];
        support::herdsim(folder.path()).args(sim).assert().success();
    }
    assert_worse(&folder, "groups.small.success_share");
    assert!(compare(&folder, &["one", "--fail-if-worse"], 2).contains("3 of the 4 seeds"));
}

fn changed(text: &str, setting: &str) -> TempDir {
    runs_of([text; 2], &["--set", setting])
}

#[test]
fn the_gate_sees_a_kind_of_request_get_worse_while_the_total_stays() {
    let text = "duration = '10s'
        requests = { pay.priority = 'critical', bot.priority = 'sheddable' }
        clients.app = { arrival = 'poisson', rate = '600/s', mix = { pay = '20%', bot = '80%' } }
        backend = { workers = 2, queue = 4, queue_policy = 'priority', service = '5ms' }";
    assert_worse(&changed(text, "backend.queue_policy=fifo"), "requests.pay.success_share");
}

#[test]
fn the_gate_excuses_a_latency_that_rose_only_because_slow_calls_now_succeed() {
    let text = "duration = '10s'
        recovery.within = '10s'
        clients.app = { arrival = 'poisson', rate = '200/s', timeout = '100ms' }
        backend.service = 'exp(100ms)'";
    let said = compare(&changed(text, "clients.app.timeout=5s"), &["--fail-if-worse"], 0);
    assert!(said.contains("so count in it: call p99"), "{said}");
    let slower = changed(&text.replace("= '100ms'", "= '5s'"), "backend.service=exp(200ms)");
    assert_worse(&slower, "call_p99_ms");
}

#[test]
fn chance_alone_fails_the_gate_under_once_in_twenty() {
    let folder = saved(&[]);
    let template = herdsim::results::open(&folder.path().join("before")).unwrap();
    let small =
        ["duration=2s", "bin=1s", "backend.service=exp(20ms)", "clients.app.retry.max_attempts=2"];
    let variant = support::variant(SCENARIO, &small);
    let of_three_seeds = |number: u64| {
        let mut run = variant.empty_run();
        (0..3).for_each(|seed| run.add(support::simulate(&variant, 3 * number + seed)));
        run
    };
    let is_alarm = |pair: &u64| {
        let variants = vec![of_three_seeds(2 * pair), of_three_seeds(2 * pair + 1)];
        let run = Run { info: template.info.clone(), variants };
        let pair = Namesakes { earlier: VariantId::BASELINE, later: VariantId(1) };
        let gate = Gate::judge(&run, &Comparison::of(&run), &[pair], &[Tolerance::All(0.0)]);
        !gate.unwrap().regressions.is_empty()
    };
    assert!((0..200).filter(is_alarm).count() < 10);
}

#[test]
fn the_gates_summary_opens_with_what_got_worse_and_other_faults_are_refused() {
    let texts = [
        include_str!("data/conclusions/gate-before.toml"),
        include_str!("data/conclusions/gate-after.toml"),
    ];
    let summary = compare(&runs_of(texts, &[]), &["--fail-if-worse", "--format", "markdown"], 1);
    assert!(summary.starts_with("- **Worse:**") && summary.contains("amplification"), "{summary}");
    let spared = runs_of(texts, &["--set=events.blip.set.backend.slowdown=1"]);
    assert!(compare(&spared, &["--fail-if-worse"], 2).contains("met other faults"));
}

#[test]
fn runs_are_judged_by_one_within_in_either_order() {
    // The slower service alone would get a longer `within`.
    let text = include_str!("data/conclusions/gate-passes-slower-recovery.toml");
    let folder = changed(text, "backend.service=exp(107ms)");
    assert_worse(&folder, "recovery_s");
    let mut command = support::herdsim(folder.path());
    let reversed = command.args(["compare", "after", "before", "--format=json"]).output().unwrap();
    let both =
        [findings(&folder, &[], 0), Findings::of(&String::from_utf8_lossy(&reversed.stdout))];
    let [ahead, back] =
        both.map(|it| ["before/base", "after/base"].map(|run| it.outcome(run).clone()));
    assert_eq!(ahead, back);
    assert!(ahead[0]["within_s"].is_number() && ahead[0]["within_s"] == ahead[1]["within_s"]);
}

#[test]
fn a_renamed_kind_is_the_same_work() {
    let text = "duration = '5s'
        requests = { read = {}, write = {} }
        clients.app = { arrival = 'poisson', rate = '200/s', mix = { read = '80%', write = '20%' } }";
    let folder = runs_of([text, &text.replace("write", "add")], &[]);
    findings(&folder, &[], 0).lacks(json!({ "kind": "not_ranked" }));
    assert!(!compare(&folder, &["--fail-if-worse"], 0).contains("other work"));
}

#[test]
fn the_gate_fails_a_change_that_loses_every_call_to_an_optional_dependency() {
    let text = "duration = '5s'
        clients.app = { arrival = 'poisson', rate = '100/s' }
        backend.uses.recs.on_failure = 'ignore'
        services.recs.service = '5ms'";
    assert_worse(&changed(text, "services.recs.error_rate=100%"), "optional_lost_share");
}
