//! Overrides follow one set of rules, and what is written out runs as it was promised to.

use std::fs;

use herdsim::scenario::lint::{LintKind, lints};
use herdsim::scenario::{Overrides, Patch, Scenario, Setting, Variant, library};
use herdsim::study::smaller::Scale;
use herdsim::study::{mitigations, settings};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::{self, data, figure, simulate, variant, variants};

const REMOVED_LIMIT: &str = include_str!("../data/conclusions/removed-limit.toml");
const HOP_TIMEOUT: &str = include_str!("../data/conclusions/hop-timeout.toml");

fn assert_same_run(copy: &Variant, original: &Variant, text: &str) {
    assert_eq!((copy.seed, &copy.plan), (original.seed, &original.plan), "{text}");
    assert!(copy.timeline == original.timeline, "{}:\n{text}", original.name);
}

/// Runs `advise` with one seed. Gives each variant that it writes, once that has given its figures.
fn advise(text: &str, base: &str, set: &[&str]) -> Vec<Variant> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("test.toml"), text).unwrap();
    let mut command = support::herdsim(folder.path());
    command.args(["advise", "test.toml", "--out", "out", "--seeds", "1", "--variant", base]);
    command.arg("--no-tune").args(set.iter().flat_map(|one| ["--set", one])).assert().success();
    let rows = support::read_csv(&folder.path().join("out/advice.csv"));
    let written = fs::read_to_string(folder.path().join("out/advised.toml")).unwrap();
    let advised = variants(&written, &[]);
    for (variant, row) in advised.iter().zip(rows) {
        let record = simulate(variant, variant.seed);
        for column in ["calls", "attempts", "succeeded", "gave_up"] {
            let promised: f64 = row[column].parse().unwrap();
            assert_eq!(figure(variant, &record, column), promised, "{text}\n{set:?}\n{written}");
        }
    }
    advised
}

#[test]
fn a_limit_that_the_variant_removed_stays_removed_in_advice_and_in_a_replay() {
    let set = ["limits.edge.rate=50/s"];
    let advised = advise(REMOVED_LIMIT, "open", &set);
    let has_no_edge = |it: &Variant| it.settings().all_limits().all(|limit| limit.name != "edge");
    assert!(advised.len() > 1 && advised.iter().all(has_no_edge));

    let scenario = Scenario::parse("test", REMOVED_LIMIT, data("")).unwrap();
    let replay = scenario.to_toml(&[("open", &Overrides::parse(set).unwrap())]).unwrap();
    assert!(variant(&replay, &[]).settings().backend().limits.is_empty(), "{replay}");
}

#[test]
fn a_status_changes_in_one_step_while_a_rate_ramps() {
    let ramp = variant(include_str!("../data/conclusions/status-ramp.toml"), &[]);
    let phases = &ramp.timeline.phases;
    let statuses = phases.iter().map(|phase| phase.settings.backend().limits[0].refusal.status);
    assert!(statuses.eq([429].into_iter().chain([503; 201])));
    assert!(phases.windows(2).all(|pair| pair[0].settings != pair[1].settings));

    let text = "duration = '9s'\nevents.a = { at = '1s', over = '5s', set.balancer.no_backend_status = 502 }";
    let timeline = variant(text, &[]).timeline;
    assert!(timeline.settings().skip(1).all(|it| it.backend().balancer.no_backend_status == 502));
}

#[test]
fn a_word_in_another_spelling_gives_the_same_results_and_is_stored_the_same() {
    let typed = include_str!("../data/conclusions/capital-loop.toml");
    let clean = typed.replace("Loop", "loop");
    let [said, expected] = [typed, &clean].map(|text| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("test.toml"), text).unwrap();
        let done = support::herdsim(folder.path()).args(["sim", "test.toml"]).assert().success();
        String::from_utf8(done.get_output().stdout.clone()).unwrap()
    });
    assert_eq!(said, expected);

    let stored = |set: &[&str]| variant(&clean, set).empty_run().scenario;
    for (typed, clean) in [
        ("backend.queue_policy=Adaptive-LIFO", "backend.queue_policy=adaptive_lifo"),
        ("backend.stalled=Yes", "backend.stalled=true"),
        ("backend.count='4'", "backend.count=4"),
        ("backend.queue=INF", "backend.queue=unlimited"),
        ("backend.cache=None", "backend.cache=none"),
        ("hops.a.map_status.5XX=502", "hops.a.map_status.5xx=502"),
    ] {
        assert_eq!(stored(&[typed]), stored(&[clean]), "{typed}");
    }
    let differ = |a: &str, b: &str| !settings::changes(&stored(&[a]), &stored(&[b])).is_empty();
    assert!(!differ("duration=2m", "duration=120s"));
    assert!(!differ("backend.error_rate=0.2", "backend.error_rate=20%"));
    assert!(differ("duration=2m", "duration=121s"));
}

#[test]
fn a_queue_is_sized_and_checked_against_the_tightest_timeout_above_it() {
    let base = variant(HOP_TIMEOUT, &[]);
    let offered = mitigations::for_variant(&base, &simulate(&base, 1).trial, Scale::FULL);
    // Half of the hop's second, at six workers and 40 ms, is 75 requests.
    let queue = offered.iter().find(|it| it.name == "short-queue").unwrap().settings().remove(0);
    assert!((70..=75).contains(&queue.value().parse().unwrap()), "{queue}");

    let warning = |set: &[&str]| {
        let found = lints(&variant(HOP_TIMEOUT, set)).into_iter();
        found
            .filter(|lint| lint.kind == LintKind::LongQueue)
            .map(|lint| lint.problem)
            .collect::<String>()
    };
    assert!(warning(&[]).contains("hop `api` gives up after 1s"));
    assert!(warning(&["balancer.timeout=500ms"]).contains("the balancer gives up after 500ms"));
    assert_eq!(warning(&["backend.queue=50"]), "");
}

#[test]
fn a_table_marked_replace_does_not_merge() {
    let text = "duration = '9s'\nbackend = { workers = 2, queue = 5 }";
    let expected = variant("duration = '9s'\nbackend.count = 3", &[]).timeline;
    let by_variant = format!("{text}\nvariants.a.backend = {{ replace = true, count = 3 }}");
    assert_eq!(variant(&by_variant, &[]).timeline, expected);
    assert_eq!(variant(text, &["backend.count=3", "backend.replace=true"]).timeline, expected);
    let event = "events.a = { at = '1s', set.backend = { replace = true, count = 3 } }";
    assert_eq!(&variant(text, &[event]).timeline.phases[1].settings, expected.initial());
}

#[test]
fn a_variant_an_assignment_and_an_event_make_the_same_change() {
    let text = format!(
        "duration = '2s'\n{}\n",
        FILE[..6].iter().map(|it| it[0]).collect::<Vec<_>>().join("\n")
    );
    for change in [
        "limits.x = { kind = 'nginx_req', rate = '30/s' }",
        "limits.x.status = 'none'",
        "limits.y = 'none'",
        "clients.a.retry = { replace = true, max_attempts = 2 }",
    ] {
        let expected = variant(&format!("{text}[variants.v]\n{change}"), &[]).timeline;
        assert_eq!(variant(&text, &[change]).timeline, expected, "{change}");
        let by_event = variant(&format!("{text}[events.e]\nat = '1s'\nset.{change}"), &[]);
        assert_eq!(&by_event.timeline.phases[1].settings, expected.initial(), "{change}");
    }
}

#[test]
fn a_replay_of_each_built_in_scenario_repeats_it() {
    let set = ["seed=7", "events.added={at='1s', set.backend.slowdown=2.5}"];
    let overrides = Overrides::parse(set).unwrap();
    for built_in in library::scenarios() {
        let scenario = Scenario::load(built_in.name).unwrap();
        let all: Vec<_> = scenario.variant_names().map(|name| (name, &overrides)).collect();
        let replay = scenario.to_toml(&all).unwrap();
        let (copies, originals) =
            (variants(&replay, &[]), scenario.resolve(&[], &overrides).unwrap());
        assert_eq!(copies.len(), originals.len());
        for (copy, original) in copies.iter().zip(&originals) {
            assert_same_run(copy, original, &replay);
            assert!(copy.expect.is_empty(), "{replay}");
        }
    }
}

/// One choice from each line makes a file.
#[rustfmt::skip]
const FILE: &[&[&str]] = &[
    &["clients.a = { count = 9, arrival = 'poisson', rate = '90/s', timeout = '200ms', retry = { max_attempts = 3, base = '30ms' } }",
      "clients.a = { count = 90, arrival = 'once', within = '1s', preset = 'openai-python', retry.base = '50ms', timeout = '300ms' }",
      "clients.a = { count = 40, arrival = 'periodic', every = '1s', preset = 'grpc', budget = { kind = 'fixed', limit = 5, window = '1s', scope = 'client' } }"],
    &["", "clients.'b.c \"d\"' = { count = 3, arrival = 'constant', rate = '9/s', retry.max_attempts = 2 }"],
    &["limits.x = { kind = 'token_bucket', rate = '30/s', burst = 3, status = 503 }", "limits.x = { kind = 'quota', limit = 40, window = '1s', retry_after = '1s' }"],
    &["limits.y = { kind = 'concurrency', max = 30 }", "limits.y = 'none'"],
    &["", "hops.h = { timeout = '90ms', retry.max_attempts = 2, strip = ['retry_after'] }"],
    &["backend = { workers = 1, service = 'exp(10ms)' }", "backend = { workers = 2, service = '30ms', queue = 90 }"],
    &["events.e = { at = '500ms', for = '500ms', set.backend.stalled = true }", "events.e = { at = '1s', over = '30ms', set.backend.slowdown = 3, set.limits.x.status = 429 }"],
];

/// Changes for a variant or `--set`. Many undo, or depend on, others.
#[rustfmt::skip]
const CHANGES: &[&str] = &[
    "limits.x = 'none'", "limits.x.status = 403", "limits.x.retry_after = 'none'", "limits = 'none'",
    "limits.x = { kind = 'Token-Bucket', rate = '30/s', burst = 9 }", "limits.x = { kind = 'nginx_req', rate = '30/s' }",
    "limits.y = { kind = 'concurrency', max = 4 }", "limits.y = 'none'", "limits.y.key = 'group'",
    "limits.z = { kind = 'spend', limit = 150 }", "limits.z = 'none'",
    "clients.a.retry = 'none'", "clients.a.retry.max_attempts = 4", "clients.a.preset = 'polite'", "clients.a.preset = 'none'",
    "clients.a.retry = { replace = true, max_attempts = 2 }", "clients.a.retry.when.5XX.base = '9ms'",
    "clients.a.budget = 'none'", "clients.a.budget = { kind = 'ratio', ratio = '5%', window = '1s', min_rate = '1/s' }",
    "clients.a.budget = { kind = 'fixed', limit = 9, window = '2s' }", "clients.a.budget.scope = 'client'",
    "clients.a = { arrival = 'constant', rate = '70/s' }", "clients.a = { arrival = 'Once', count = 50 }", "clients.a = { arrival = 'periodic', every = '1s' }",
    "hops = 'none'", "hops.h = 'none'", "hops.h.timeout = '150ms'", "hops.h.retry = 'none'", "hops.g = {}",
    "backend = 'none'", "backend.workers = 3", "backend.service = '20ms'", "backend.queue = 'none'",
    "events = 'none'", "events.e = 'none'", "events.e.for = '1s'", "events.e.set.backend = 'none'", "events.e.set.limits.x = 'none'",
    "events.e = { at = '200ms', set.backend.error_rate = '30%' }", "events.f = { at = '1s', set.backend = { replace = true, workers = 2 } }",
    "seed = 5", "seed = '18446744073709551615'", "duration = '3s'",
];

/// A file whose variant `v` can take the `--set`s.
fn studies() -> impl Strategy<Value = (String, Vec<&'static str>)> {
    let lines: Vec<_> = FILE.iter().map(|choices| select(*choices)).collect();
    let changes = || prop::collection::vec(select(CHANGES), 0..6);
    (lines, changes(), changes()).prop_map(|(lines, own, wanted)| {
        let resolves = |text: &str, set: &[&str]| {
            let scenario = Scenario::parse("test", text, data(""));
            scenario.and_then(|it| it.variant("v", &Overrides::parse(set)?)).is_ok()
        };
        let mut text = format!("duration = '2s'\n{}\n[variants.v]\n", lines.join("\n"));
        for change in own {
            if resolves(&format!("{text}{change}"), &[]) {
                text += &format!("{change}\n");
            }
        }
        let mut set = Vec::new();
        for change in wanted {
            if resolves(&text, &[&set[..], &[change]].concat()) {
                set.push(change);
            }
        }
        (text, set)
    })
}

fn seeded(cases: u32) -> ProptestConfig {
    let default = ProptestConfig::default();
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..default }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_replay_repeats_the_run((text, set) in studies()) {
        let scenario = Scenario::parse("test", &text, data("")).unwrap();
        let key_press = [
            Setting::new(&["events", "kill-1", "at"], "700ms"),
            Setting::new(&["events", "kill-1", "set", "backend", "down"], 1),
        ];
        let overrides = Overrides::parse(&set).unwrap().then(Patch::of("key", &key_press).unwrap());
        let replay = scenario.to_toml(&[("v", &overrides)]).unwrap();
        assert_same_run(&variant(&replay, &[]), &scenario.resolve(&["v".into()], &overrides).unwrap()[0], &replay);
    }

    #[test]
    fn any_mitigation_is_written_as_it_was_tried((text, set) in studies()) {
        let scenario = Scenario::parse("test", &text, data("")).unwrap();
        let overrides = Overrides::parse(&set).unwrap();
        let base = scenario.resolve(&["v".into()], &overrides).unwrap().remove(0);
        let offered = mitigations::for_variant(&base, &simulate(&base, base.seed).trial, Scale::FULL);
        for mitigation in offered.iter().skip(text.len() % 5).step_by(5) {
            let with_it = overrides.then(Patch::of("advice", &mitigation.settings()).unwrap());
            let Ok(tried) = scenario.variant("v", &with_it) else { continue };
            let file = scenario.forks_to_toml("v", &[("v", &overrides), ("w", &with_it)]).unwrap();
            let written = variants(&file, &[]);
            assert!(written[0].timeline == base.timeline && written[1].timeline == tried.timeline, "{file}");
        }
    }
}

#[test]
fn any_variant_that_advise_writes_gives_the_figures_that_it_promised() {
    let printed = std::cell::Cell::new(0);
    proptest!(seeded(15), |((text, set) in studies())| {
        printed.set(printed.get() + advise(&text, "v", &set).len() - 1);
    });
    assert!(printed.get() >= 5, "{}", printed.get());
}
