//! Every built-in scenario tells a true story, and is small enough to run live.

mod support;

use std::sync::LazyLock;

use herdsim::metrics::{Engine, Record, Run, RunInfo, Visibility};
use herdsim::report::document::Detail;
use herdsim::report::format::{Format, Results};
use herdsim::scenario::{Scenario, library};
use support::{herdsim, simulate, variants};
use unicode_width::UnicodeWidthStr;

/// Roughly what loopback adds to a live run.
const LIVE: &str = "network.latency=0.5ms..3ms";

/// What `sim NAME --seeds 5` records of each.
static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
    let run = |name: &str, text| {
        let info = RunInfo {
            program_version: String::new(),
            engine: Engine::Sim,
            scenario: name.into(),
            title: Scenario::parse(name, text, "".into()).unwrap().title,
            target: None,
            upstream: None,
            started: None,
            complete: true,
            unsaved: None,
            notes: Vec::new(),
            author_notes: Vec::new(),
            observed: Vec::new(),
            missed: Vec::new(),
            warnings: Vec::new(),
        };
        let all = variants(text, &[]).into_iter().map(|variant| {
            let mut run = variant.empty_run();
            (1..=5).for_each(|seed| run.add(simulate(&variant, seed)));
            run
        });
        Run { info, variants: all.collect() }
    };
    library::scenarios().iter().map(|it| run(it.name, it.text)).collect()
});

#[test]
fn every_variant_meets_its_expectations_under_any_seed() {
    let mut misses = Vec::new();
    for (scenario, run) in library::scenarios().iter().zip(&*RUNS) {
        assert!(run.variants.len() > 1, "{} compares nothing", scenario.name);
        for (variant, plain) in variants(scenario.text, &[LIVE]).iter().zip(&run.variants) {
            assert!(!variant.expect.is_empty(), "{} {}", scenario.name, variant.name);
            let live = Vec::from_iter((6..=10).map(|seed| simulate(variant, seed).trial));
            for (plan, trials) in [(&plain.plan, &plain.trials), (&variant.plan, &live)] {
                let missed = variant
                    .expect
                    .iter()
                    .filter_map(|it| it.report(Visibility::FULL, plan, trials));
                misses
                    .extend(missed.map(|why| format!("{} {}: {why}", scenario.name, variant.name)));
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

/// Accept changed screens with `INSTA_UPDATE=always cargo test --test scenarios`, and read them.
#[test]
fn every_answer_fits_one_screen() {
    // A gap and the line that names the report follow.
    const LINES: usize = 24 - 2;
    for run in RUNS.iter().filter(|run| run.variants.len() <= 4) {
        let screen = Results::of(run, Detail::Screen).render(Format::Text);
        assert!(screen.lines().count() <= LINES, "{screen}");
        assert!(screen.lines().all(|line| line.width() <= 80), "{screen}");
        insta::with_settings!({ snapshot_path => "snapshots/sim", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(run.info.scenario.as_str(), screen);
        });
    }
}

#[test]
fn the_program_adds_only_a_gap_and_the_reports_path_to_the_screen() {
    let (folder, name) = (tempfile::tempdir().unwrap(), "spend-limit");
    let done = herdsim(folder.path()).args(["sim", name, "--seeds=5", "--out=a"]).output().unwrap();
    let [stdout, stderr] = [done.stdout, done.stderr].map(|it| String::from_utf8(it).unwrap());
    let run = RUNS.iter().find(|run| run.info.scenario == name).unwrap();
    assert_eq!(stdout, Results::of(run, Detail::Screen).render(Format::Text));
    let rest = Vec::from_iter(stderr.lines().filter(|line| !line.starts_with("simulating")));
    assert!(matches!(rest[..], ["", report] if report.width() <= 80), "{stderr}");
}

fn records(name: &str) -> Vec<Record> {
    let all = variants(library::scenario(name).unwrap().text, &[LIVE]);
    all.iter().map(|variant| simulate(variant, 1)).collect()
}

#[test]
fn all_variants_together_fit_a_live_run_on_two_cores() {
    for scenario in library::scenarios() {
        let all = records(scenario.name);
        let bins = all[0].series.clients.len();
        assert!(bins <= 600, "{} lasts over a minute", scenario.name);
        // The first scenario is the acceptance herd, whose wave is steeper but brief.
        let most = if scenario.name == "fixed-vs-jittered" { 3500 } else { 2500 };
        for bin in 0..bins {
            let bins = || all.iter().map(|record| &record.series.clients[bin]);
            assert!(bins().map(|bin| bin.tally.attempts).sum::<u64>() < most, "{}", scenario.name);
            assert!(bins().map(|bin| bin.in_flight).sum::<u64>() < 9000, "{}", scenario.name);
        }
    }
}

/// `expect` sees only whole runs, so what a story says of groups is checked here.
#[test]
fn the_groups_fare_as_the_stories_say() {
    let shares = |record: &Record| -> Vec<f64> {
        let groups = record.trial.clients.groups.iter();
        groups.map(|group| group.tally.succeeded as f64 / group.tally.calls as f64).collect()
    };
    let rollout: Vec<_> = records("partial-rollout").iter().map(shares).collect();
    let (early, late) = (0, 1);
    assert!(rollout[1][early] < 0.4 && rollout[1][late] > 0.85, "{rollout:?}");
    assert!(rollout[2][early] > 0.55, "{rollout:?}");

    let mix: Vec<_> = records("sdk-mix").iter().map(shares).collect();
    let (openai, botocore, go) = (0, 3, 4);
    assert!(mix[0][openai] < 0.5 && mix[0][go] > 0.95, "{mix:?}");
    assert!(mix[0][botocore] > mix[2][botocore] + 0.2, "{mix:?}");

    assert!(records("nginx-503-vs-429").iter().all(|record| shares(record)[0] > 0.99));
}

#[test]
fn every_scenario_is_under_one_theme() {
    let mut listed: Vec<_> = library::scenarios_by_theme().flat_map(|theme| theme.1).collect();
    listed.sort_by_key(|scenario| scenario.name);
    assert!(listed == library::scenarios());
}

#[test]
fn the_list_fits_80_columns() {
    let listed = herdsim(std::path::Path::new(".")).arg("list").output().unwrap().stdout;
    let listed = String::from_utf8(listed).unwrap();
    assert!(listed.contains("degraded-fleet") && listed.contains("okhttp@"));
    assert_eq!(listed.lines().find(|line| line.chars().count() > 80), None);
}
