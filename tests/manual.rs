//! The manual's examples work, and its links lead somewhere.
#![cfg(unix)]

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::{CommandFactory, Parser};
use herdsim::cli::Cli;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain([root.join("README.md")]).filter(|path| path.is_file());
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// Runs a shell script in which `herdsim` is the real binary.
fn shell(script: &str, folder: &Path) -> std::process::Output {
    let binary = Path::new(env!("CARGO_BIN_EXE_herdsim")).parent().unwrap().display().to_string();
    let path = format!("{binary}:{}", std::env::var("PATH").unwrap());
    Command::new("sh").args(["-ec", script]).env("PATH", path).current_dir(folder).output().unwrap()
}

/// Text with single spaces, and with every number as `N`.
fn without_figures(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    fancy_regex::Regex::new(r"\d+(\.\d+)?").unwrap().replace_all(&words, "N").into()
}

/// Does as a page says: its TOML goes into `file`, and its commands must print what it shows.
/// A `console` block shows the result of a search, so its figures may differ.
fn follow(page: &str, file: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("grafana.csv"), include_str!("../docs/tutorial/grafana.csv"))
        .unwrap();
    let (mut scenario, mut printed) = (String::new(), String::new());
    for (language, text) in blocks(page) {
        match language {
            "toml" => {
                scenario += text;
                fs::write(folder.path().join(file), &scenario).unwrap();
            }
            "sh" => {
                // A minute is long for a test, and a busy host may make a live run late.
                let live = text.starts_with("herdsim run");
                let output = shell(
                    &format!("{}{}", text.trim(), if live { " --set duration=2s" } else { "" }),
                    folder.path(),
                );
                assert!(
                    output.status.success() || (live && output.status.code() == Some(3)),
                    "{text}: {output:?}"
                );
                printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            }
            "console" => {
                let printed = without_figures(&printed);
                for line in text.lines().map(without_figures) {
                    assert!(printed.contains(&line), "no {line:?} in:\n{printed}");
                }
            }
            _ => text
                .lines()
                .for_each(|line| assert!(printed.contains(line), "no {line:?} in:\n{printed}")),
        }
    }
    folder
}

#[test]
fn getting_started_gives_what_it_shows() {
    let folder = follow(include_str!("../docs/start.md"), "api.toml");
    assert!(folder.path().join("results/advice/report.html").exists());
}

#[test]
fn the_tutorial_gives_what_it_shows() {
    let folder = follow(include_str!("../docs/tutorial.md"), "incident.toml");
    assert!(folder.path().join("results/advice/report.html").exists());
}

#[test]
fn the_herd_tutorial_gives_what_it_shows() {
    let folder = follow(include_str!("../docs/tutorial-herd.md"), "incident.toml");
    assert!(folder.path().join("results/live/report.html").exists());
}

#[test]
fn the_chapter_on_services_gives_what_it_shows() {
    let folder = follow(include_str!("../docs/services.md"), "shop.toml");
    assert!(folder.path().join("results/fixes/graph.svg").exists());
}

#[test]
fn every_whole_scenario_in_the_manual_runs() {
    let pages = pages();
    let all = pages.iter().flat_map(|(_, page)| blocks(page));
    let whole: Vec<_> = all
        .filter(|(language, text)| *language == "toml" && text.contains("duration = "))
        // The tutorial's needs its export beside it, and has a test of its own.
        .filter(|(_, text)| !text.contains("[observed"))
        .collect();
    assert!(whole.len() >= 3);
    for variant in whole.iter().flat_map(|(_, text)| support::variants(text, &[])) {
        let record = support::simulate(&variant, variant.seed);
        assert!(record.trial.clients.all.tally.calls > 0);
        variant.expect.iter().for_each(|it| {
            assert_eq!(
                it.miss(herdsim::metrics::Visibility::FULL, &variant.plan, &record.trial),
                None
            )
        });
    }
}

#[test]
fn every_command_line_in_the_manual_and_the_help_is_accepted() {
    let mut scripts = String::new();
    for (_, page) in pages() {
        scripts.extend(blocks(&page).filter(|block| block.0 == "sh").map(|block| block.1));
    }
    let cli = Cli::command();
    for command in
        cli.get_subcommands().flat_map(|command| command.get_subcommands().chain([command]))
    {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains("Example"), "`{}` has no example", command.get_name());
        scripts += &format!("{help}\n");
    }
    let folder = tempfile::tempdir().unwrap();
    let scripts = scripts.replace("\\\n", " ");
    let lines: Vec<&str> =
        scripts.lines().filter_map(|line| line.trim().strip_prefix("herdsim ")).collect();
    assert!(lines.len() > 30);
    for line in lines {
        // The shell splits the words, and nothing is run.
        let words =
            [" > ", " | ", " &"].iter().fold(line, |line, end| line.split(end).next().unwrap());
        let words = String::from_utf8(
            shell(&format!("printf '%s\\n' herdsim {words}"), folder.path()).stdout,
        )
        .unwrap();
        Cli::try_parse_from(words.lines())
            .unwrap_or_else(|error| panic!("herdsim {line}\n{error}"));
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, page) in pages() {
        for link in page
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0))
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            if !anchor.is_empty() {
                let slug = |line: &str| {
                    line.trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
                };
                assert!(
                    fs::read_to_string(target)
                        .unwrap()
                        .lines()
                        .any(|line| line.starts_with('#') && slug(line) == anchor),
                    "{}: {link}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn a_new_scenario_runs_and_the_schema_and_completions_know_the_keys_and_commands() {
    let folder = tempfile::tempdir().unwrap();
    assert!(shell("herdsim new mine && herdsim sim mine.toml", folder.path()).status.success());
    assert_eq!(shell("herdsim new mine", folder.path()).status.code(), Some(2));
    let schema: serde_json::Value =
        serde_json::from_slice(&shell("herdsim schema", folder.path()).stdout).unwrap();
    assert!(schema.to_string().contains("retry_after_format"));
    for name in ["bash", "zsh", "fish"] {
        assert!(
            String::from_utf8(shell(&format!("herdsim completions {name}"), folder.path()).stdout)
                .unwrap()
                .contains("find-limit")
        );
    }
}

#[test]
fn a_built_in_scenario_that_is_changed_leaves_its_expectations_behind() {
    let folder = tempfile::tempdir().unwrap();
    let code = |more: &str| {
        shell(
            &format!("herdsim new mine --from fixed-vs-jittered || true; herdsim sim {more}"),
            folder.path(),
        )
        .status
        .code()
    };
    assert_eq!(code("fixed-vs-jittered --set duration=5s"), Some(0));
    assert_eq!(code("fixed-vs-jittered --set duration=5s --set expect.calls=1"), Some(1));
    assert_eq!(code("mine.toml --set duration=5s"), Some(1));
}
