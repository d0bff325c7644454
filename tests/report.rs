//! The verdict, the tables and the report's files.

mod findings;
mod support;

use std::fs;
use std::path::Path;

use findings::Findings;
use herdsim::metrics::{Engine, Generator, Run, RunInfo};
use herdsim::report::document::Detail;
use herdsim::report::format::{Format, Results};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

const HERD: &str = include_str!("data/acceptance/herd.toml");

/// One worker that takes 10 ms, and a short queue: 100 a second get through.
const OVERLOAD: &str = r#"
duration = "10s"
clients.app = { arrival = "poisson", rate = "200/s" }
backend = { workers = 1, queue = 5, service = "10ms" }
"#;

fn run(text: &str, seeds: u64) -> Run {
    let simulated = |variant: &herdsim::scenario::Variant| {
        let mut run = variant.empty_run();
        (1..=seeds).for_each(|seed| run.add(support::simulate(variant, seed)));
        run
    };
    let info = RunInfo {
        program_version: "0".into(),
        engine: Engine::Sim,
        scenario: "test".into(),
        title: "Test".into(),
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
    Run { info, variants: support::variants(text, &[]).iter().map(simulated).collect() }
}

fn verdict(run: &Run) -> Findings {
    Findings::of(&render(run, Format::Json))
}

fn render(run: &Run, format: Format) -> String {
    Results::of(run, Detail::Screen).render(format)
}

fn file(run: &Run, name: &str) -> String {
    let files = Results::of(run, Detail::Screen).report().files();
    files.into_iter().find(|file| file.0 == name).unwrap().1
}

#[test]
fn dropping_calls_does_not_win() {
    let mut run = run(HERD, 2);
    run.variants.retain(|variant| ["fixed", "budget"].contains(&&*variant.name));
    let found = verdict(&run);
    assert_eq!(found.winner(), Some("fixed"));
    found.has(json!({ "kind": "gain", "against": "budget", "column": "success_share" }));
    assert!(
        (found.get(json!({ "kind": "waves" }))["period_s"].as_f64().unwrap() - 5.0).abs() < 0.05
    );
}

#[test]
fn the_winner_is_told_with_its_price() {
    // Half of all attempts fail, so ten tries get 99.9% through at about two attempts a call.
    let text = format!(
        "{OVERLOAD}[variants.once]\nbackend = {{ workers = 9, error_rate = \"50%\" }}\n[variants.again]\n\
         backend = {{ workers = 9, error_rate = \"50%\" }}\nclients.app.retry = {{ max_attempts = 10, backoff = \"none\" }}"
    );
    let found = verdict(&run(&text, 3));
    let [again, once] = found.change("cost", "amplification");
    assert_eq!(found.winner(), Some("again"));
    assert!((again / once - 2.0).abs() < 0.1, "{found}");
}

#[test]
fn identical_variants_have_no_clear_difference() {
    for seeds in [1, 4] {
        let run = run(&format!("{OVERLOAD}[variants.a]\n[variants.b]"), seeds);
        let level = json!({ "kind": "best", "all_level": true, "tested": seeds > 1 });
        assert_eq!(verdict(&run).has(level).winner(), None);
        assert!(!file(&run, "report.md").contains("What to change"));
    }
}

#[test]
fn less_work_or_no_fault_does_not_win() {
    let lighter = format!("{OVERLOAD}[variants.a]\n[variants.half]\nclients.app.rate = \"50/s\"");
    let spared = format!(
        "{OVERLOAD}events.outage = {{ at = \"1s\", set.backend.down = 1 }}\n[variants.a]\n[variants.calm]\nevents.outage = \"none\""
    );
    for text in [lighter, spared] {
        assert_eq!(verdict(&run(&text, 1)).winner(), None);
        let run =
            run(&format!("{text}\n[variants.fix]\nbackend = {{ count = 2, workers = 2 }}"), 3);
        assert_eq!(verdict(&run).has(json!({ "kind": "not_ranked" })).winner(), Some("fix"));
    }
}

#[test]
fn a_closed_loop_is_ranked_though_its_calls_differ() {
    let text = r#"
        duration = "5s"
        clients.app = { count = 4, arrival = "loop" }
        variants.slow.backend.service = "100ms"
        variants.fast.backend.service = "10ms"
    "#;
    assert_eq!(verdict(&run(text, 2)).winner(), Some("fast"));
}

#[test]
fn a_partial_or_invalid_run_has_no_winner_and_says_why() {
    let whole = run(&format!("{OVERLOAD}[variants.a]\n[variants.b]\nbackend.workers = 9"), 3);
    assert_eq!(verdict(&whole).winner(), Some("b"));
    let (mut partial, mut invalid, mut unstarted) = (whole.clone(), whole.clone(), whole.clone());
    (partial.info.complete, partial.variants[0].trials[1].complete) = (false, false);
    invalid.variants[0].trials[1].generator =
        Some(Generator { local_errors: 1, ..Default::default() });
    unstarted.info.complete = false;
    unstarted.variants = support::variants(HERD, &[]).iter().map(|it| it.empty_run()).collect();
    for (run, word) in
        [(partial, "a (partial)"), (invalid, "a (not valid)"), (unstarted, "partial")]
    {
        assert_eq!(verdict(&run).winner(), None);
        for text in [render(&run, Format::Text), file(&run, "report.html"), file(&run, "report.md")]
        {
            assert!(
                text.contains(word) && text.contains("No verdict") && !text.contains('±'),
                "{text}"
            );
        }
    }
}

#[test]
fn serve_claims_nothing_about_calls() {
    let mut run = run(OVERLOAD, 1);
    run.info.engine = Engine::Serve;
    let json: serde_json::Value = serde_json::from_str(&render(&run, Format::Json)).unwrap();
    assert!(
        json["variants"][0]["amplification"].is_null()
            && json["variants"][0]["recovered"].is_null()
    );
    for text in [render(&run, Format::Text), file(&run, "report.html")] {
        assert!(
            text.contains("requests") && !text.contains("recovered") && !text.contains("1.00x"),
            "{text}"
        );
    }
}

#[test]
fn percentiles_come_from_the_merged_histogram() {
    // A seed at 10 ms and a seed at 1 s: the mean of their p99s would be half a second.
    let text = |service| {
        format!(
            "duration = \"2s\"\nclients.app = {{ count = 100, arrival = \"once\" }}\nbackend.service = \"{service}\""
        )
    };
    let mut run = run(&text("10ms"), 1);
    run.variants[0].add(support::simulate(&support::variant(&text("1s"), &[]), 2));
    let json: serde_json::Value = serde_json::from_str(&render(&run, Format::Json)).unwrap();
    assert!((json["variants"][0]["call_p99_ms"].as_f64().unwrap() - 1000.0).abs() < 2.0);
}

#[test]
fn the_table_fits_eighty_columns() {
    let long = "長い名前".repeat(8);
    let text = format!(
        "{OVERLOAD}clients.{} = {{ arrival = \"once\" }}\n[variants.\"{long}\"]\n[variants.b]\nbackend.workers = 9",
        "g".repeat(90)
    );
    for run in [run(&text, 2), run(HERD, 2)] {
        let table = render(&run, Format::Text);
        assert!(table.lines().all(|line| line.width() <= 80), "{table}");
    }
}

#[test]
fn an_hour_is_thinned_and_keeps_its_spike() {
    let text = r#"
        duration = "1h"
        clients.app = { arrival = "poisson", rate = "20/s" }
        clients.spike = { count = 1000, arrival = "once", start = "1234.5s" }
        limits.edge = { kind = "quota", limit = 1, window = "1h", groups = ["spike"] }
    "#;
    let run = run(text, 1);
    assert!(file(&run, "report.html").len() < 200_000);
    // 999 refusals in one bin of 36,000 rise through most of a plot 220 high.
    let svg = file(&run, "attempts.svg");
    let refusals = svg.lines().rfind(|line| line.contains("area c1")).unwrap();
    let heights =
        refusals.split('V').skip(1).filter_map(|it| it.split(['H', 'z']).next()?.parse().ok());
    let heights: Vec<u32> = heights.collect();
    assert!(heights.iter().max().unwrap() - heights.iter().min().unwrap() > 140, "{refusals}");
}

#[test]
fn a_burst_of_503_is_told_beside_its_cause() {
    let text =
        format!("{OVERLOAD}events.deploy = {{ at = \"4s\", for = \"2s\", set.backend.down = 1 }}")
            .replace("workers = 1", "workers = 99");
    let report = file(&run(&text, 1), "report.md");
    let burst =
        "| 4.00 s to 6.00 s | deploy at 4.00 s and healthy backends moved between 1 and 0 |";
    assert!(report.contains(burst), "{report}");
}

fn sim(folder: &Path, text: &str, more: &[&str]) -> String {
    fs::write(folder.join("test.toml"), text).unwrap();
    let done = support::herdsim(folder).args(["sim", "test.toml"]).args(more).assert().success();
    String::from_utf8(done.get_output().stdout.clone()).unwrap()
}

#[test]
fn names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let name = "=1|<script>[x](http://y)&";
    let text = format!(
        "title = \"</title><script>\\u001b[31m\"{OVERLOAD}events.'{name}' = {{ at = \"1s\", flush_queues = true }}\n[variants.'{name}']\n[variants.b]"
    );
    assert!(!sim(folder.path(), &text, &["--out", "a"]).contains('\x1b'));
    assert!(sim(folder.path(), &text, &["--format", "csv"]).contains("\n'=1|"));
    let read = |name| fs::read_to_string(folder.path().join("a").join(name)).unwrap();
    for page in ["report.html", "attempts.svg", "percentiles.svg"] {
        assert!(read(page).contains("script") && !read(page).contains("<script"), "{page}");
    }
    let markdown = read("report.md");
    let (prose, _) = markdown.split_once("```").unwrap();
    assert!(
        prose.contains(r"| =1\|\<script\>\[x\](http\://y)\& |") && !prose.contains("<script>"),
        "{prose}"
    );
}

#[test]
fn a_simulation_writes_the_same_report_every_time() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        sim(folder.path(), HERD, &["--out", "a", "--seeds", "2"]),
        sim(folder.path(), HERD, &["--out", "b", "--seeds", "2"])
    );
    for name in ["report.html", "report.md", "attempts.svg", "goodput.svg", "latency.svg"] {
        let [a, b] = ["a", "b"].map(|run| fs::read(folder.path().join(run).join(name)).unwrap());
        assert!(a == b, "{name}");
    }
}

#[test]
fn the_manual_names_every_file_and_column() {
    let folder = tempfile::tempdir().unwrap();
    sim(folder.path(), HERD, &["--out", "a", "--attempts"]);
    let manual = include_str!("../docs/results.md");
    let mut names = Vec::new();
    for entry in fs::read_dir(folder.path().join("a")).unwrap().map(Result::unwrap) {
        names.push(entry.file_name().into_string().unwrap());
        if entry.path().extension().is_some_and(|ending| ending == "csv") {
            let mut reader = csv::Reader::from_path(entry.path()).unwrap();
            names.extend(reader.headers().unwrap().iter().map(String::from));
        }
    }
    names.retain(|name| !manual.contains(&format!("`{name}`")));
    assert_eq!(names, [""; 0]);
}

#[test]
fn instances_and_limits_are_drawn_for_the_services_at_which_they_move() {
    let text = "duration = '5s'\nclients.a = { arrival = 'constant', rate = '100/s' }
        backend = { workers = 2, service = '20ms', uses.db = {}, autoscale = { max = 3, every = '1s', metric_age = '0s', start_delay = '0s' } }
        services.db.limits.a = { kind = 'adaptive' }";
    let run = run(text, 1);
    let (instances, limit) = (file(&run, "instances.svg"), file(&run, "limit.svg"));
    assert!(instances.contains(">backend<") && !instances.contains(">db<"));
    assert!(limit.contains(">db<") && !limit.contains(">backend<"));
}

#[test]
fn connected_clients_are_drawn_and_so_are_their_instances_once_they_are_uneven() {
    let text = "duration = '5s'\nclients.a = { arrival = 'connected', count = 100 }
        backend.count = 2\nevents.e = { at = '1s', restart = 1 }";
    let run = run(text, 1);
    assert!(file(&run, "connected.svg").contains("line c0"));
    assert!(file(&run, "connections.svg").contains(">fewest<"));
}

#[test]
fn a_report_says_what_to_change_only_if_some_change_is_best() {
    let report = |variants: &str| file(&run(&format!("{OVERLOAD}{variants}"), 3), "report.md");
    let better = report("[variants.a]\n[variants.b]\nbackend.workers = 9");
    assert!(better.contains("What to change") && better.contains("| backend.workers | 1 | 9 |"));
    for variants in [
        "[variants.a]\nbackend.workers = 9\n[variants.b]",
        "[variants.a]\n[variants.b]\nbackend.queue = 6",
        "[variants.a]\n[variants.b]\nclients.app.rate = '10/s'",
    ] {
        assert!(!report(variants).contains("What to change"), "{variants}");
    }
}

#[test]
fn a_scenario_without_variants_is_never_called_base() {
    let folder = tempfile::tempdir().unwrap();
    let text = "duration = '10s'
        clients.app = { arrival = 'poisson', rate = '200/s' }
        clients.job = { arrival = 'once', count = 200, start = '2s' }
        limits.edge = { kind = 'token_bucket', rate = '150/s', burst = 5, status = 503 }
        backend = { workers = 1, service = '10ms', uses.db = {} }
        services.db.service = '1ms'
        events.late = { at = '20s', flush_queues = true }
        expect.recovered = true";
    fs::write(folder.path().join("s.toml"), text).unwrap();
    for command in [
        "sim s.toml --details --seeds=3 --out=a",
        "sim s.toml --details --seeds=3 --out=b --set=backend.workers=2",
        "compare a --out=c",
        "compare b a --details --fail-if-worse --out=d",
        "sweep s.toml --seeds=1 --vary=backend.workers=1,2 --out=e",
        "sweep s.toml --seeds=1 --find-limit=backend.workers=1..2 --out=f",
    ] {
        let done = support::herdsim(folder.path()).args(command.split(' ')).output().unwrap();
        assert!(done.status.code() < Some(2), "{done:?}");
        let out = command.split_once("--out=").unwrap().1;
        let files =
            fs::read_dir(folder.path().join(&out[..1])).unwrap().map(|it| it.unwrap().path());
        let pages = files
            .filter(|it| ["md", "html", "svg"].iter().any(|end| it.extension().unwrap() == *end));
        for bytes in pages.map(|it| fs::read(it).unwrap()).chain([done.stdout, done.stderr]) {
            let text = String::from_utf8(bytes).unwrap();
            // A retry's `base` is a setting.
            let is_named = |line: &&str| {
                line.split(|c: char| !c.is_alphanumeric()).any(|word| word == "base")
                    && !line.contains("base = ")
            };
            assert_eq!(text.lines().find(is_named), None, "{command}");
        }
    }
}

#[test]
fn the_first_page_tells_the_time_by_the_clock_of_an_export() {
    let folder = tempfile::tempdir().unwrap();
    // The export starts at 14:00.
    let text = format!(
        "duration = '6m'\nbin = '1s'
        clients.app = {{ arrival = 'constant', rate = '5/s' }}
        events.outage = {{ at = '2m', for = '90s', set.backend.down = 1 }}
        observed.attempts = {{ file = {:?}, series = 'requests' }}",
        support::data("exports/grafana-raw.csv")
    );
    let screen = sim(folder.path(), &text, &["--out=a", "--seeds=1"]);
    let report = fs::read_to_string(folder.path().join("a/report.md")).unwrap();
    let (first_page, _) = report.split_once("## Appendix").unwrap();
    assert!(first_page.contains("outage from 14:02 to 14:03:30"), "{first_page}");
    assert!(screen.contains("rom 14:02") && !first_page.contains("2 min"), "{screen}");
    assert!(fs::read_to_string(folder.path().join("a/attempts.svg")).unwrap().contains(">14:04<"));
}

#[test]
fn one_spike_does_not_flatten_the_lead_chart() {
    let text = "duration = '60s'
        clients.app = { arrival = 'constant', rate = '100/s' }
        clients.spike = { arrival = 'once', count = 5000, start = '30s' }
        backend.service = '1ms'";
    let highest_label = |text: &str| {
        let svg = file(&run(text, 1), "attempts.svg");
        let labels = svg.split("</text>").filter_map(|it| it.rsplit('>').next());
        let number = |label: &str| label.replace(',', "").replace('k', "e3").parse::<f64>().ok();
        (labels.filter_map(number).fold(0.0, f64::max), svg)
    };
    let (top, svg) = highest_label(text);
    assert!(
        (100.0..=300.0).contains(&top) && svg.contains("above the scale, to 50,100/s"),
        "{svg}"
    );
    // Spikes that come again are the story.
    let (top, _) = highest_label(&text.replace("'once'", "'periodic', every = '10s'"));
    assert!(top >= 40_000.0, "{top}");
}
