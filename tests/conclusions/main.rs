//! What herdsim concludes from its counts: health, verdicts, limits and advice.

mod cases;
mod figures;
#[path = "../findings/mod.rs"]
mod findings;
mod generated;
mod graphs;
mod harm;
mod loads;
#[path = "../process/mod.rs"]
mod process;
mod properties;
mod ranking;
mod recovery;
mod slow_judge;
#[path = "../support/mod.rs"]
mod support;

use std::collections::HashMap;

use findings::Findings;
use herdsim::scenario::Variant;
use tempfile::TempDir;

fn text(name: &str) -> String {
    std::fs::read_to_string(support::data(&format!("conclusions/{name}.toml"))).unwrap()
}

fn case(name: &str, command: &str) -> Ran {
    Ran::of(&text(name), command)
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= share * expected, "{value} is not {expected}");
}

/// A command that has been run on a scenario, with its results in `out`.
struct Ran {
    folder: TempDir,
    code: i32,
    stdout: String,
    /// Both streams, on one line.
    said: String,
}

impl Ran {
    /// `command` is split at spaces, and the scenario goes after its first word.
    fn of(text: &str, command: &str) -> Self {
        let (folder, mut words) = (tempfile::tempdir().unwrap(), command.split(' '));
        std::fs::write(folder.path().join("s.toml"), text).unwrap();
        let mut herdsim = support::herdsim(folder.path());
        let done = herdsim
            .args([words.next().unwrap(), "s.toml", "--out=out"])
            .args(words)
            .output()
            .unwrap();
        let [stdout, stderr] = [done.stdout, done.stderr].map(|it| String::from_utf8(it).unwrap());
        let said = Vec::from_iter(format!("{stdout}{stderr}").split_whitespace()).join(" ");
        Self { folder, code: done.status.code().unwrap(), stdout, said }
    }

    /// A simulation whose findings can be read.
    fn sim(text: &str, options: &str) -> Self {
        Self::of(text, format!("sim --format=json {options}").trim())
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join("out").join(name)).unwrap()
    }

    fn rows(&self, name: &str) -> Vec<HashMap<String, String>> {
        support::read_csv(&self.folder.path().join("out").join(name))
    }

    /// A column of the first row of `summary.csv`.
    fn cell(&self, column: &str) -> String {
        self.rows("summary.csv").remove(0).remove(column).unwrap()
    }

    fn number(&self, column: &str) -> f64 {
        self.cell(column).parse().unwrap()
    }

    /// For a command with `--format=json`.
    fn findings(&self) -> Findings {
        assert!(self.code < 2, "{}", self.said);
        Findings::of(&self.stdout)
    }

    /// For `advise`: the baseline, and then what it advises.
    fn advised(&self) -> Vec<Variant> {
        support::variants(&self.file("advised.toml"), &[])
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        assert!(self.said.contains(words), "no {words:?} in: {}", self.said);
        self
    }

    #[track_caller]
    fn never_says(&self, words: &str) -> &Self {
        assert!(!self.said.contains(words), "{words:?} in: {}", self.said);
        self
    }

    fn number_after(&self, words: &str) -> f64 {
        let (_, rest) = self.says(words).said.split_once(words).unwrap();
        let digits = rest.split(|c: char| !c.is_ascii_digit() && !".,".contains(c)).next().unwrap();
        digits.replace(',', "").trim_end_matches('.').parse().unwrap()
    }
}
