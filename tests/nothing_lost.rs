//! However a run ends, what it measured is on disk, and no other run's files are touched.
#![cfg(unix)]

mod process;
mod support;

use std::process::{Command, Stdio};

use herdsim::results;
use process::{Bench, Row, number};
use support::herdsim;

const STEADY: &str = "duration = \"80s\"\n[clients.app]\narrival = \"constant\"\nrate = \"50/s\"\n[variants.a]\n[variants.b]";

fn stopped_by(signal: &str, code: i32) {
    let bench = Bench::new(STEADY);
    let running = bench.start("run", &["--attempts"]);
    running.wait_for_bins(4);
    running.signal(signal);
    let ended = running.wait();
    assert!(ended.code == Some(code) && ended.stderr.contains("PARTIAL"), "{ended:?}");
    assert_eq!(bench.run_json()["complete"], false);
    let total = |file: &str, column: &str| {
        bench.rows(file).iter().map(|row| number(row, column)).sum::<f64>()
    };
    let attempts = total("summary.csv", "attempts");
    assert!(attempts > 0.0 && bench.path("out/report.html").exists());
    assert_eq!(
        [
            total("timeseries.csv", "attempts"),
            total("summary.csv", "received"),
            bench.rows("attempts.csv").len() as f64
        ],
        [attempts; 3]
    );
}

#[test]
fn ctrl_c_leaves_whole_files_marked_partial() {
    stopped_by("INT", 130);
}

#[test]
fn so_does_sigterm() {
    stopped_by("TERM", 143);
}

#[test]
fn so_does_a_dropped_connection() {
    stopped_by("HUP", 129);
}

#[test]
fn a_long_simulation_can_be_stopped_too() {
    let bench = Bench::new(STEADY);
    let running = bench.start("sim", &["--set", "clients.app.rate=20000000/s"]);
    process::wait_for(|| bench.text("stderr").contains("simulating").then_some(()));
    running.signal("INT");
    assert_eq!(running.wait().code, Some(130));
    let row = &bench.rows("summary.csv")[0];
    assert!(
        row["complete"] == "false" && row["recovered"].is_empty() && number(row, "calls") > 0.0
    );
}

#[test]
fn after_sigkill_the_series_so_far_still_opens() {
    let bench = Bench::new(STEADY);
    let running = bench.start("run", &["--attempts"]);
    running.wait_for_bins(40);
    process::wait_for(|| (bench.text("out/attempts.csv").lines().count() > 100).then_some(()));
    running.signal("KILL");
    running.wait();
    assert!(bench.rows("attempts.csv").len() < 2000, "they were written only as a whole batch");
    let run = results::open(&bench.path("out")).unwrap();
    assert!(!run.info.complete);
    let bins: Vec<_> = run.variants.iter().flat_map(|variant| &variant.series.clients).collect();
    assert!(bins.len() >= 40 && bins.iter().all(|bin| bin.tally.attempts == 5));
    herdsim(bench.folder.path()).args(["compare", "out"]).assert().success();
}

#[test]
fn a_folder_with_files_in_it_is_never_written_to() {
    let bench = Bench::new(STEADY);
    assert_eq!(bench.start("sim", &[]).wait().code, Some(0));
    let before = bench.text("out/summary.csv");
    let ended = bench.start("sim", &["--set", "clients.app.rate=1/s"]).wait();
    assert!(ended.code == Some(2) && ended.stderr.contains("never overwrites"), "{ended:?}");
    assert_eq!(bench.text("out/summary.csv"), before);
}

#[test]
fn runs_that_start_together_get_a_folder_each() {
    let bench = Bench::new(STEADY);
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                herdsim(bench.folder.path()).args(["sim", "scenario.toml"]).assert().success()
            });
        }
    });
    let folders = std::fs::read_dir(bench.path("results")).unwrap();
    assert_eq!(
        folders
            .filter(|folder| results::open(&folder.as_ref().unwrap().path()).unwrap().info.complete)
            .count(),
        6
    );
}

#[test]
fn a_folder_that_cannot_be_made_is_found_before_the_run() {
    let bench = Bench::new(STEADY);
    let ended = herdsim(bench.folder.path())
        .args(["run", "scenario.toml", "--out", "scenario.toml/out"])
        .assert()
        .code(4);
    assert!(String::from_utf8_lossy(&ended.get_output().stderr).contains("--out"));
}

#[test]
fn a_full_disk_is_a_clear_error_that_leaves_no_half_row() {
    for command in ["sim", "run"] {
        let bench = Bench::new(STEADY);
        // A cap on file size fails writes as a full disk does.
        let ended =
            bench.start_after("trap '' XFSZ; ulimit -f 128", command, &["--set", "bin=1ms"]).wait();
        assert!(
            ended.code == Some(4) && ended.stderr.contains("cannot write out/timeseries.csv"),
            "{ended:?}"
        );
        assert!(bench.text("out/timeseries.csv").ends_with('\n'));
        let saved = results::open(&bench.path("out")).unwrap();
        assert!(!saved.info.complete);
        let calls = saved.variants[0].trials[0].clients.all.tally.calls;
        // 50 a second for 80 s. A live run stops when it finds that it cannot save.
        assert!(if command == "sim" { calls == 4000 } else { calls > 0 });
        assert_eq!(number(&bench.rows("summary.csv")[0], "calls"), calls as f64);
        assert!(ended.stdout.contains("succe") && !ended.stderr.contains("Report:"), "{ended:?}");

        let viewed = herdsim(bench.folder.path()).args(["view", "out"]).assert().success();
        let said = String::from_utf8_lossy(&viewed.get_output().stderr).into_owned();
        assert!(said.contains("not all of this run was saved (cannot write out/timeseries.csv"));
    }
}

#[test]
fn a_study_prints_its_answer_though_it_cannot_be_saved() {
    let bench = Bench::new(STEADY);
    let script = "trap '' XFSZ; ulimit -f 0; exec \"$0\" sweep scenario.toml --vary clients.app.rate=1/s,2/s --seeds 1 --out out";
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_herdsim")]).current_dir(bench.folder.path());
    let output = command.output().unwrap();
    assert!(output.status.code() == Some(4) && !output.stdout.is_empty(), "{output:?}");
    assert!(!bench.path("out").exists());
}

#[test]
fn a_file_that_was_cut_short_is_refused_by_name() {
    let bench =
        Bench::new(&format!("backend = {{ service = 'exp(20ms)', error_rate = '5%' }}\n{STEADY}"));
    assert_eq!(bench.start("sim", &["--seeds", "2"]).wait().code, Some(0));
    for name in ["latency.csv", "heatmap.csv", "frames.json", "run.json"] {
        let (path, whole) = (bench.path("out").join(name), bench.text(&format!("out/{name}")));
        let last_row = whole.trim_end().rfind('\n').map_or(1, |end| end + 1);
        for length in [0, whole.len() / 2, last_row] {
            std::fs::write(&path, &whole[..length]).unwrap();
            let error = results::open(&bench.path("out")).unwrap_err().to_string();
            assert!(error.contains(name), "{name} at {length}: {error}");
        }
        std::fs::write(&path, whole).unwrap();
    }
    assert!(results::open(&bench.path("out")).is_ok());
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let bench = Bench::new(STEADY);
    for args in [&["list"][..], &["sim", "scenario.toml"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_herdsim"));
        command
            .args(args)
            .current_dir(bench.folder.path())
            .stdin(Stdio::null())
            .stderr(writer.try_clone().unwrap())
            .stdout(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{args:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_backlog_stops_the_run_before_memory_runs_out() {
    let bench = Bench::new(
        "duration = \"1h\"\nbin = \"1s\"\n[clients.app]\narrival = \"constant\"\nrate = \"500000/s\"\n[backend]\nstalled = true",
    );
    let ended = bench.start_after("ulimit -v 700000", "sim", &[]).wait();
    assert!(ended.code == Some(4) && ended.stderr.contains("backend.queue"), "{ended:?}");
    let row = &bench.rows("summary.csv")[0];
    assert!(number(row, "calls") > 0.0 && row["calls"] == row["unfinished"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_is_short_of_memory_says_so() {
    let bench = Bench::new("duration = '20h'\nclients.app = { arrival = 'once' }\nbin = '1s'");
    let data = std::fs::File::create(bench.path("big.csv")).unwrap();
    data.set_len(250 << 20).unwrap();
    herdsim(bench.folder.path())
        .args(["sim", "scenario.toml", "--out=a", "--seeds=1"])
        .assert()
        .success();
    let compare = format!("compare{}", " a".repeat(40));
    for command in [
        "sweep scenario.toml --vary seed=1..20:1 --seeds 1",
        "advise scenario.toml --set clients.app.retry.max_attempts=3 --set backend.workers=1",
        &compare,
        "run http://127.0.0.1:1/{{a}} --data big.csv",
    ] {
        let line = format!("ulimit -v 300000; exec \"$0\" {command}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_herdsim")]).current_dir(bench.folder.path());
        let output = shell.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let is_refused = output.status.code() == Some(2) && said.contains("more memory than");
        // A study may come to need less, but the other two cannot fit.
        let may_fit = command.contains("scenario.toml") && output.status.success();
        assert!(is_refused || may_fit, "{command}: {:?} {said}", output.status);
    }
}

#[test]
fn a_long_live_run_joins_its_bins_and_still_writes_every_row() {
    let bench = Bench::new(
        "duration = '61m'\nbin = '4ms'\nclients.a = { arrival = 'constant', rate = '50/s' }",
    );
    let running = bench.start("run", &["--seeds", "1"]);
    running.wait_for_bins(1300);
    running.signal("INT");
    assert!(running.wait().stderr.contains("the CSV files keep a row for every 4"));
    let (rows, summary) = (bench.rows("timeseries.csv"), &bench.rows("summary.csv")[0]);
    assert!(
        rows.iter().zip(0..).all(|(row, at)| (number(row, "t_s") * 250.0).round() == at as f64)
    );
    let total = |rows: &[Row], column| rows.iter().map(|row| number(row, column)).sum::<f64>();
    assert_eq!(total(&rows, "calls"), number(summary, "calls"));
    assert_eq!(total(&bench.rows("heatmap.csv"), "calls"), number(summary, "succeeded"));
    assert_eq!(number(summary, "peak_attempts_per_s"), 250.0);
    let opened = results::open(&bench.path("out")).unwrap().variants.remove(0);
    assert!(opened.plan.rows_per_bin > 1);
    assert_eq!(opened.series.clients.len(), rows.len().div_ceil(opened.plan.rows_per_bin as usize));
}
