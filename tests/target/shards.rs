//! `run --shard` as several processes against one server, and `merge` of what they wrote.

use std::collections::BTreeSet;
use std::fs;
use std::process::Output;

use jiff::{SignedDuration, Timestamp};

use crate::process::{Bench, Row, number};
use crate::requests::{App, Got, ok};
use crate::support::{herdsim, read_csv};

fn in_seconds(seconds: i64) -> String {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    (now + SignedDuration::from_secs(seconds)).to_string()
}

/// Runs every shard to its end. A noisy host may make one late, which changes no count.
fn run_shards(benches: &[Bench], start: &str, args: &[&str]) {
    let running = Vec::from_iter(benches.iter().zip(1..).map(|(bench, shard)| {
        let shard = format!("{shard}/{}", benches.len());
        bench.start("run", &[&["--shard", &shard, "--start-at", start], args].concat())
    }));
    for ended in running.into_iter().map(|shard| shard.wait()) {
        assert!(matches!(ended.code, Some(0 | 3)), "{ended:?}");
    }
}

/// Merges into the folder `whole` of the first.
fn merge(benches: &[&Bench]) -> (Option<i32>, String) {
    let mut command = herdsim(benches[0].folder.path());
    command.args(["merge", "--out", "whole"]).args(benches.iter().map(|it| it.path("out")));
    let Output { status, stderr, .. } = command.output().unwrap();
    (status.code(), String::from_utf8(stderr).unwrap())
}

fn merged(bench: &Bench, file: &str) -> Vec<Row> {
    read_csv(&bench.path("whole").join(file))
}

const SHOP: &str = "
    duration = '2s'
    requests.buy.path = '/{{client}}/{{name}}'
    clients.rush = { arrival = 'once', count = 10, within = '200ms', connection = 'per_client' }
    clients.steady = { arrival = 'constant', rate = '60/s', until = '500ms', in_flight.max = 900 }
    expect = { calls = 40, groups.rush.calls = '< 10' }
    variants = { first = {}, second = {} }";

#[test]
fn shards_send_what_one_process_does_and_merge_into_an_ordinary_run() {
    let answer = |got: &Got| match got.line().ends_with("/ann") {
        true => (418, String::new()),
        false => (200, String::new()),
    };
    let (alone, shared) = (App::new(answer), App::new(answer));
    let benches = [(); 4].map(|()| Bench::new(SHOP));
    let [shards @ .., one] = &benches;
    let names = "name\nann\nbob\ncat\ndan\n";
    benches.iter().for_each(|it| fs::write(it.path("names.csv"), names).unwrap());
    let common = ["--data", "names.csv", "--attempts", "--pause", "0s", "--target"];
    let unsharded = one.start("run", &[&common[..], &[&alone.url("")]].concat());
    let before = ["--before", "echo $HERDSIM_VARIANT >> before", "--before-time", "1s"];
    run_shards(shards, &in_seconds(4), &[&before[..], &common, &[&shared.url("")]].concat());
    unsharded.wait();

    let lines = |app: &App| {
        let mut lines = Vec::from_iter(app.got().iter().map(|got| got.line()));
        lines.sort();
        lines
    };
    assert_eq!((lines(&shared).len(), lines(&shared)), (80, lines(&alone)));
    assert_eq!(shards.each_ref().map(|it| it.text("before")), ["first\nsecond\n", "", ""]);

    let (code, said) = merge(&[&shards[0], &shards[2], &shards[1]]);
    assert!(matches!(code, Some(1 | 3)), "{said}");
    assert!(said.contains("in first, expected groups.rush.calls < 10, but it was 10"), "{said}");
    assert!(!said.contains("expected calls") && !said.contains("PARTIAL"), "{said}");
    assert!(said.contains("no --shard-key"), "{said}");
    let columns = |rows: Vec<Row>, names: &[&str]| {
        let cells = |row: &Row| Vec::from_iter(names.iter().map(|name| row[*name].clone()));
        let mut rows = Vec::from_iter(rows.iter().map(cells));
        rows.sort();
        rows
    };
    let totals = ["variant", "clients", "calls", "succeeded", "http_other", "fairness"];
    for (file, names) in [
        ("summary.csv", &[&totals[..], &["peak_attempts_per_s", "complete"]].concat()[..]),
        ("groups.csv", &totals),
        ("timeseries.csv", &["variant", "t_s", "calls", "attempts"]),
        ("group_timeseries.csv", &["variant", "group", "t_s", "calls"]),
        ("attempts.csv", &["variant", "group", "client", "sent_s", "outcome"]),
    ] {
        assert_eq!(columns(merged(&shards[0], file), names), columns(one.rows(file), names));
    }
    let within = merged(&shards[0], "summary.csv").into_iter().map(|row| row["within_s"].clone());
    assert_eq!(BTreeSet::from_iter(within).len(), 1);
    let run = herdsim::results::open(&shards[0].path("whole")).unwrap();
    let last_frame = run.variants[1].series.client_frames.last().unwrap();
    assert_eq!(last_frame.totals().tally.calls, 40);
    herdsim(one.folder.path()).arg("view").arg(shards[0].path("whole")).assert().success();
}

const STEADY: &str = "duration = '4s'\nclients.a = { arrival = 'constant', rate = '30/s' }";

#[test]
fn a_killed_shard_leaves_the_others_whole_and_the_merge_says_what_is_missing() {
    let app = App::new(ok);
    let (benches, start) = ([(); 3].map(|()| Bench::new(STEADY)), in_seconds(3));
    let [first, second, third] = [0, 1, 2].map(|it| {
        let shard = format!("{}/3", it + 1);
        benches[it]
            .start("run", &["--shard", &shard, "--start-at", &start, "--target", &app.url("")])
    });
    second.wait_for_bins(3);
    second.signal("KILL");
    assert_eq!(second.wait().code, None);
    for (shard, bench) in [(first, &benches[0]), (third, &benches[2])] {
        shard.wait();
        assert_eq!(bench.run_json()["complete"], true);
        assert_eq!(number(&bench.rows("summary.csv")[0], "calls"), 40.0);
    }

    let (code, said) = merge(&[&benches[0], &benches[2]]);
    assert!(code == Some(2) && said.contains("shard 2/3 is missing"), "{said}");
    let (code, said) = merge(&benches.each_ref());
    assert!(matches!(code, Some(3 | 4)), "{said}");
    assert!(said.contains("PARTIAL: shard 2/3 "), "{said}");
    let summary = &merged(&benches[0], "summary.csv")[0];
    assert_eq!((&*summary["complete"], &*summary["recovered"]), ("false", ""));
    assert!((80.0..120.0).contains(&number(summary, "calls")));
    assert!(!herdsim::results::open(&benches[0].path("whole")).unwrap().info.complete);
}

#[test]
fn a_late_shard_is_not_valid_and_shards_of_other_runs_are_refused_by_name() {
    let (app, past) = (App::new(ok), in_seconds(-60));
    let text = "duration = '500ms'\nclients.a = { arrival = 'once', count = 4 }";
    let cases: [(&str, &str, &[&str], &str); 7] = [
        ("1/2", &past, &["--attempts"], ""),
        ("2/2", &past, &["--attempts"], ""),
        ("1/2", &past, &[], "shard 1/2 is given twice"),
        ("2/3", &past, &[], "another number of shards: 3, not 2"),
        ("2/2", &past, &["--seed", "9"], "another seed: 9, not 1"),
        ("2/2", &past, &["--set", "clients.a.count=5"], "clients.a.count is 5, not 4"),
        ("2/2", "2020-01-01T01:00:00+01:00", &[], "another start time: 2020-01-01T00:00:00Z"),
    ];
    let benches = cases.map(|_| Bench::new(text));
    let running =
        Vec::from_iter(cases.iter().zip(&benches).map(|((shard, at, more, _), bench)| {
            let args = ["--shard", shard, "--start-at", at, "--target", &app.url("")];
            bench.start("run", &[&args[..], more].concat())
        }));
    for ended in running.into_iter().map(|shard| shard.wait()) {
        assert!(ended.code == Some(3) && ended.stderr.contains("late, out of step"), "{ended:?}");
    }
    for ((.., words), bench) in cases.iter().zip(&benches).skip(2) {
        let (code, said) = merge(&[&benches[0], bench]);
        let names_it = said.contains(bench.path("out").to_str().unwrap());
        assert!(code == Some(2) && said.contains(words) && names_it, "{said}");
    }

    for name in [
        "shard/manifest.json",
        "shard/variant-1-seed-1.json",
        "shard/variant-1-seed-1.bins.jsonl",
        "attempts.csv",
    ] {
        let path = benches[1].path("out").join(name);
        let whole = fs::read(&path).unwrap();
        let last_line = whole.trim_ascii_end().iter().rposition(|it| *it == b'\n');
        for length in [0, whole.len() / 2, whole.len() - 2, last_line.map_or(0, |at| at + 1)] {
            fs::write(&path, &whole[..length]).unwrap();
            let (code, said) = merge(&[&benches[0], &benches[1]]);
            assert!(code == Some(2) && said.contains(name), "{said}");
            assert!(!benches[0].path("whole").exists());
        }
        fs::write(&path, whole).unwrap();
    }
    let (code, said) = merge(&[&benches[0], &benches[1]]);
    assert!(code == Some(3) && said.contains("on shard 2/2, it started"), "{said}");
    assert_eq!(merged(&benches[0], "summary.csv")[0]["valid"], "false");
}

#[test]
fn shards_that_sent_other_requests_are_refused_and_no_folder_confirms_a_guess() {
    let (app, past) = (App::new(ok), in_seconds(-60));
    let text = "duration = '100ms'\nclients.a = { arrival = 'once', count = 2 }
        requests.w = { path = '/x?u={{user}}&t={{token}}' }";
    let key = "--shard-key=0123456789abcdef";
    // All but the first are shard 2, and differ from it in these arguments or in this --data.
    let cases: [(&[&str], &str, &str); 13] = [
        (&[key], "a\nb", ""),
        (&[key], "a\nb", "merged from 2 shards"),
        (&[key, "-X", "DELETE"], "a\nb", "another method: DELETE, not GET"),
        (&[key, "-H", "X-More: 1"], "a\nb", "other headers"),
        (
            &[key, "-X", "GET", "-d", "x", "-H", "Content-Type:"],
            "a\nb",
            "another --body: one, not none",
        ),
        (&[key], "z", "another number of rows in --data: 1, not 2"),
        (&[key], "a\nz", "other values in the column user of --data"),
        (&[key, "--var", "token=two"], "a\nb", "another value of --var token"),
        (&[key, "-H", "Accept: text/plain"], "a\nb", "another value of the header accept"),
        (&[key, "--set", "requests.w.headers.x-own=two"], "a\nb", "in request `w`"),
        (&["--shard-key=fedcba9876543210"], "a\nb", "another --shard-key"),
        (&[], "a\nb", "another --shard-key"),
        (&["--var", "token=two", "-H", "Accept: text/plain"], "c\nd", "another --shard-key"),
    ];
    let benches = cases.map(|_| Bench::new(text));
    let mut running = Vec::new();
    for (number, ((more, rows, _), bench)) in cases.iter().zip(&benches).enumerate() {
        fs::write(bench.path("users.csv"), format!("user\n{rows}\n")).unwrap();
        let (shard, url) = (if number == 0 { "1/2" } else { "2/2" }, app.url(""));
        let args = ["--shard", shard, "--start-at", &past, "--target", &url, "--var", "token=one"];
        running.push(
            bench.start(
                "run",
                &[
                    &args[..],
                    &["--data", "users.csv", "--set", "requests.w.headers.x-own=one"],
                    more,
                ]
                .concat(),
            ),
        );
    }
    running.into_iter().for_each(|shard| assert_eq!(shard.wait().code, Some(3)));
    for (number, ((.., words), bench)) in cases.iter().zip(&benches).enumerate().skip(1) {
        let (code, said) = merge(&[bench, &benches[0]]);
        let says = said.contains(words);
        assert!(code == Some(if number == 1 { 3 } else { 2 }) && says, "{words}: {said}");
    }
    let [.., right, wrong] = benches.each_ref().map(|it| it.text("out/shard/manifest.json"));
    assert_eq!(right, wrong);
    assert!(!benches[0].text("out/shard/manifest.json").contains("0123456789abcdef"));
}

#[test]
fn a_shard_needs_a_target_a_place_and_a_time_with_its_offset() {
    let bench = Bench::new(STEADY);
    let (soon, url) = (in_seconds(5), App::new(ok).url(""));
    for (args, words) in [
        (&["--shard", "1/2", "--start-at", &soon][..], "--shard needs --target"),
        (&["--shard", "1/2"], "--start-at"),
        (&["--shard", "0/2", "--start-at", &soon], "with I from 1 to N"),
        (&["--shard", "1/2", "--start-at", "2030-01-31T14:00:00"], "with its offset"),
        (
            &["--shard", "1/2", "--start-at", "9000-01-31T14:00:00Z", "--target", &url],
            "over 30 days",
        ),
    ] {
        let ended = bench.start("run", args).wait();
        assert!(ended.code == Some(2) && ended.stderr.contains(words), "{ended:?}");
    }
}
