//! `advise` and `audit`, through the real binary.

mod audit;
mod cases;
mod snippets;

use std::collections::HashMap;
use std::fs;

use herdsim::scenario::Variant;
use herdsim::study::settings;
use tempfile::TempDir;

use crate::{study, support};

const METASTABLE: &str = r#"
duration = "40s"
notes = "Paged at <3 am."
clients.app = { arrival = "constant", rate = "20/s", timeout = "1s", retry.max_attempts = 5 }
backend = { workers = 2, service = "50ms" }
events.stall = { at = "5s", for = "5s", set.backend.stalled = true }
"#;

struct Advised {
    folder: TempDir,
    /// Both streams, on one line.
    said: String,
    /// Those of `advised.toml`, and their rows of `advice.csv`.
    variants: Vec<Variant>,
    rows: Vec<HashMap<String, String>>,
}

impl Advised {
    fn of(text: &str, options: &str) -> Self {
        let (folder, said) = study(text, format!("advise {options}").trim(), 0);
        let read = |name: &str| folder.path().join("out").join(name);
        let variants = support::variants(&fs::read_to_string(read("advised.toml")).unwrap(), &[]);
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        Self { variants, rows: support::read_csv(&read("advice.csv")), folder, said }
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join("out").join(name)).unwrap()
    }

    /// The paths at which a variant differs from the baseline.
    fn changed(&self, variant: usize) -> Vec<String> {
        let [before, after] = [0, variant].map(|at| self.variants[at].stored());
        settings::changes(&before, &after).into_iter().map(|change| change.0).collect()
    }

    fn figure(&self, variant: usize, column: &str) -> f64 {
        let cell = &self.rows[variant][column];
        cell.parse::<bool>().map(f64::from).or_else(|_| cell.parse()).unwrap()
    }

    /// A column of a variant of `advised.toml`, under a seed that `advise` did not use.
    fn again(&self, variant: usize, column: &str, seed: u64) -> f64 {
        let variant = &self.variants[variant];
        support::figure(variant, &support::simulate(variant, 1000 + seed), column)
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        assert!(self.said.contains(words), "no {words:?} in: {}", self.said);
        self
    }
}

#[test]
fn the_scenario_that_is_written_gives_the_figures_that_were_reported() {
    let text = format!("{METASTABLE}[variants.one]\n[variants.two]\nbackend.workers = 3");
    let advised = Advised::of(&text, "--seeds 2 --variant two --set clients.app.rate=40/s");
    assert_eq!(advised.variants[0].name, "two");
    assert!(advised.variants.len() > 1 && advised.variants.len() == advised.rows.len());
    for (at, variant) in advised.variants.iter().enumerate() {
        let attempts =
            |seed| support::figure(variant, &support::simulate(variant, seed), "attempts");
        assert_eq!((attempts(1) + attempts(2)) / 2.0, advised.figure(at, "attempts"));
        assert_eq!(advised.figure(at, "calls"), 1600.0);
    }
}

/// Two workers of 50 ms serve a queue of n within the 1 s timeout only up to n = 38.
#[test]
fn a_range_ends_where_theory_says_and_the_choice_keeps_away_from_the_edge() {
    let advised = Advised::of(METASTABLE, "--only backend.queue");
    let choice = advised.variants[1].settings().backend().fleet.queue.places.0;
    let (_, range) =
        advised.says("backend.queue works from ").said.split_once("works from ").unwrap();
    let most = crate::number_after(range, " to ");
    assert!((25.0..=38.0).contains(&most) && f64::from(choice) < most, "{}", advised.said);
    advised.says("no clear cost");

    let report = advised.file("report.html");
    let (first_page, _) = report.split_once("class=\"appendix\"").unwrap();
    assert!(first_page.contains("Paged at &#60;3 am.") && first_page.contains("works from"));
}

#[test]
fn only_what_the_user_owns_is_changed() {
    let all_under = |options: &str, is_owned: fn(&String) -> bool| {
        let advised = Advised::of(METASTABLE, options);
        let changed =
            Vec::from_iter((1..advised.variants.len()).flat_map(|at| advised.changed(at)));
        assert!(!changed.is_empty() && changed.iter().all(is_owned), "{options}: {changed:?}");
    };
    all_under("--only clients", |path| path.starts_with("clients."));
    all_under("--keep clients --keep backend", |path| {
        path.starts_with("limits.") || path.starts_with("balancer.")
    });
    all_under("--only clients --keep clients.app.retry", |path| !path.contains(".retry."));
    for (option, message) in [
        ("--only client", "did you mean `clients`"),
        ("--keep clients.ap", "did you mean `app`"),
        ("--only backend=", "not a dotted path"),
    ] {
        let (folder, said) = study(METASTABLE, &format!("advise {option}"), 2);
        assert!(said.contains(message) && !folder.path().join("out").exists(), "{said}");
    }
}

#[test]
fn a_scenario_with_no_trouble_is_sent_to_audit() {
    let advised = Advised::of(METASTABLE, "--set events.stall=none");
    assert_eq!(advised.says("herdsim audit").variants.len(), 1);
}

#[test]
fn where_nothing_helps_it_says_what_was_tried() {
    let advised = Advised::of(METASTABLE, "--set backend.error_rate=100% --no-tune");
    assert_eq!(advised.says("Tried").says("short-queue").says("fewer-tries").variants.len(), 1);
}

#[test]
fn an_expectation_that_describes_the_incident_is_no_goal() {
    let advised = Advised::of(METASTABLE, "--set expect.recovered=false --no-tune");
    assert_eq!(advised.again(1, "recovered", 0), 1.0);
    assert!(advised.variants.iter().all(|variant| variant.expect.is_empty()));
}

/// Its two workers take 40 calls a second.
#[test]
fn capacity_is_advised_only_for_load_that_needs_it_and_then_the_least() {
    let workers = |options| {
        let advised = Advised::of(METASTABLE, options);
        let fleet = &advised.variants[1].settings().backend().fleet;
        fleet.count * fleet.workers.0
    };
    assert_eq!(workers("--keep clients"), 2);
    assert_eq!(workers("--keep clients --set events.stall=none --set clients.app.rate=70/s"), 4);
}

#[test]
fn a_short_queue_is_never_longer_and_each_mitigation_is_listed_once() {
    let report = Advised::of(METASTABLE, "--set backend.queue=200 --set clients.app.timeout=30s --set clients.app.rate=60/s --keep clients").file("report.md");
    let rows = Vec::from_iter(
        report.lines().filter(|line| line.starts_with("| short-queue | backend.queue =")),
    );
    let [row] = rows[..] else { panic!("{report}") };
    let values =
        Vec::from_iter(row.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>));
    assert!(!values.is_empty() && values.iter().all(|places| *places < 200), "{row}");
}
