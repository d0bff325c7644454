//! Real clients against `serve`: they wait as their presets say, and the conduct report sees it.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::servers::{Server, curl, in_parallel};
use crate::support::{read_csv, simulate_attempts, variant};

const CALLS: usize = 15;
/// How much longer than its preset's longest wait a real client's median wait may be. Less than
/// any of these clients' steps, so a wrong rule cannot hide in it.
const LATENESS_S: f64 = 0.3;

const HINTED: &str = "maintenance = { active = true, status = 429, retry_after = \"2s\" }";
const UNHINTED: &str = "maintenance = { active = true, retry_after = \"none\" }";
const SPENT: &str = "limits.bill = { kind = \"spend\", limit = 0 }";

/// Before each retry, the sorted waits of all calls. `attempts` are client, sent and done.
fn waits(attempts: impl Iterator<Item = (u32, f64, f64)>) -> Vec<Vec<f64>> {
    let mut calls = BTreeMap::<u32, Vec<(f64, f64)>>::new();
    attempts.for_each(|(client, sent, done)| calls.entry(client).or_default().push((sent, done)));
    let longest = calls.values().map(Vec::len).max().unwrap();
    assert!(calls.len() >= CALLS && calls.values().all(|call| call.len() == longest), "{calls:?}");
    let before = |retry: usize| {
        let mut waits: Vec<f64> =
            calls.values().map(|call| call[retry].0 - call[retry - 1].1).collect();
        waits.sort_by(f64::total_cmp);
        waits
    };
    (1..longest).map(before).collect()
}

fn preset_waits(preset: &str, server: &str) -> Vec<Vec<f64>> {
    let clients =
        format!("clients.app = {{ count = 2000, arrival = \"once\", preset = \"{preset}\" }}");
    let (_, attempts) =
        simulate_attempts(&variant(&format!("duration = \"1m\"\n{server}\n{clients}"), &[]), 1);
    waits(attempts.iter().map(|it| (it.client, it.sent.secs(), it.end.unwrap().0.secs())))
}

/// For each server: the real client's waits are its preset's, and the report says exactly this.
fn behaves(preset: &str, agent: &str, call: impl Fn(&str) + Sync, cases: &[(&str, &[&str])]) {
    in_parallel(cases, |(scenario, expected)| {
        let mut server = Server::herdsim(scenario);
        call(&server.url("/"));
        server.interrupt();

        let rows = read_csv(&server.file("out/attempts.csv"));
        let real = waits(rows.iter().map(|row| {
            (
                row["client"].parse().unwrap(),
                row["sent_s"].parse().unwrap(),
                row["done_s"].parse().unwrap(),
            )
        }));
        let modelled = preset_waits(preset, scenario);
        assert_eq!(real.len(), modelled.len(), "retries by {preset} for {scenario}");
        for (real, modelled) in real.iter().zip(&modelled) {
            let (least, most, median) =
                (modelled[0], modelled[modelled.len() - 1], real[CALLS / 2]);
            println!(
                "{preset}, {scenario}: median {median:.3} s; the preset has {least:.3} to {most:.3}"
            );
            assert!(real[0] > least - 0.03 && median < most + LATENESS_S, "{scenario}: {real:?}");
        }

        let report = server.read("stdout");
        let about = report.lines().skip_while(|line| !line.starts_with(agent));
        let (heading, findings) = (about.clone().next().expect(&report), about.skip(1));
        assert!(heading.ends_with(&format!(", {} surely retries", CALLS * real.len())), "{report}");
        let findings: Vec<&str> =
            findings.map(|line| line[6..].split([':', ',']).next().unwrap()).collect();
        assert_eq!(findings, *expected, "{scenario}: {report}");
    });
}

fn script(name: &str, args: &[&str]) -> String {
    let mut python = Command::new(std::env::var_os("HERDSIM_PYTHON").unwrap_or("python3".into()));
    python.arg(format!("{}/tests/lab/{name}", env!("CARGO_MANIFEST_DIR")));
    let output = python.args(args).env("no_proxy", "*").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn python(client: &str, url: &str) {
    script("calls.py", &[client, url, &CALLS.to_string()]);
}

#[test]
#[ignore = "needs Python with openai, httpx and requests"]
fn no_accusation_contradicts_a_clients_own_timings_and_a_hasty_one_is_caught() {
    let mut server = Server::herdsim(
        "limits.a = { kind = 'quota', key = 'client', limit = 1, window = '1h', retry_after = '1s' }",
    );
    let truth = script("conduct.py", &[&server.url("/")]);
    server.interrupt();
    let (rows, report) = (read_csv(&server.file("out/conduct.csv")), server.read("stdout"));
    println!("{truth}{report}");
    assert_eq!((rows.len(), truth.lines().count()), (28, 28));
    for line in truth.lines() {
        let [name, retries, early] = line.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let row = rows.iter().find(|row| row["client"] == name).unwrap();
        let seen = [&row["returns"], &row["returns_early"]];
        if name.starts_with("openai") {
            assert_eq!(seen, [retries, early], "{name}");
            continue;
        } else if name.contains("same") || name.contains("once") {
            assert_eq!(seen, ["0", "0"], "{name}");
            assert_eq!(row["unclear"] != "0", name.contains("same"), "{name}");
        } else {
            // On a busy host, a hasty client may be held up until it is no longer early.
            let [seen_early, early] = [seen[1], early].map(|it| it.parse::<u32>().unwrap());
            assert!(seen[0] == retries && seen_early <= early, "{name}");
            assert_eq!(seen_early > 0, name.contains("hasty"), "{name}");
        }
        assert!(row["jitter"] != "false" && row["backoff"] != "false", "{name}");
    }
}

#[test]
#[ignore = "needs curl"]
fn curl_waits_as_its_preset_says() {
    let call = |url: &str| {
        in_parallel(&(0..CALLS as u64).collect::<Vec<_>>(), |number| {
            sleep(Duration::from_millis(130 * number));
            let name = format!("X-Client: {number}");
            assert!(
                curl()
                    .args(["--retry", "3", "--header", &name, &format!("{url}?call={number}")])
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        });
    };
    let cases: [(&str, &[&str]); 3] = [
        (HINTED, &["waited for Retry-After", "no jitter after Retry-After"]),
        (UNHINTED, &["no jitter", "backs off"]),
        (SPENT, &["no jitter", "backs off", "retried a spend limit"]),
    ];
    behaves("curl@7.88.1", "curl/", call, &cases);
}

#[test]
#[ignore = "needs Python with urllib3"]
fn urllib3_waits_as_its_preset_says() {
    let cases: [(&str, &[&str]); 3] = [
        (HINTED, &["waited for Retry-After", "no jitter after Retry-After"]),
        (UNHINTED, &[]),
        (SPENT, &["stopped at a spend limit"]),
    ];
    behaves("urllib3@2.8.1", "python-urllib3/2.8.1", |url| python("urllib3", url), &cases);
}

#[test]
#[ignore = "needs Python with openai"]
fn openai_waits_as_its_preset_says() {
    let cases: [(&str, &[&str]); 3] = [
        (HINTED, &["waited for Retry-After", "no jitter after Retry-After"]),
        (UNHINTED, &["jitters its waits", "backs off"]),
        (SPENT, &["jitters its waits", "backs off", "retried a spend limit"]),
    ];
    behaves("openai-python@3.77.0", "OpenAI/Python 3.77.0", |url| python("openai", url), &cases);
}
