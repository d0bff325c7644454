//! A marker is planted in every input that can hold a secret, and every output is searched for it.
#![cfg(unix)]

mod planted;
#[path = "../process/mod.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use process::{Bench, number};
use support::{data, herdsim};

const MARKER: &str = "hush";
/// `me:hush` as Basic authentication sends it.
const ENCODED: &str = "bWU6aHVzaA";

const TRACE: &str =
    "t_ms,key\n20,Bearer hush-b\n0,Bearer hush-a\n10,Bearer hush-a\n30,Bearer hush-b";
const REPLAY: &str = "duration = '1s'\n[clients.app]\narrival = 'trace'\nfile = 'keys.csv'\n";
const ONE_CALL_EACH: &str =
    "[limits.edge]\nkind = 'quota'\nkey = 'client'\nlimit = 1\nwindow = '1h'\n";

fn assert_clean(text: &str, place: impl std::fmt::Debug) {
    assert!(!text.to_lowercase().contains(MARKER) && !text.contains(ENCODED), "{place:?}: {text}");
}

fn assert_files_clean(folder: &Path) {
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(files.iter().any(|file| file.ends_with("report.html")), "{files:?}");
    files.iter().for_each(|file| assert_clean(&fs::read_to_string(file).unwrap(), file));
}

/// The exit code of a command, and its output, which must hold no marker.
fn clean_output(bench: &Bench, args: &[&str]) -> (i32, String) {
    let output = herdsim(bench.folder.path()).args(args).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_clean(&text, args);
    (output.status.code().unwrap(), text)
}

fn replaying(trace: &str) -> Bench {
    let bench = Bench::new(&format!("{REPLAY}{ONE_CALL_EACH}"));
    fs::write(bench.path("keys.csv"), trace).unwrap();
    bench
}

#[test]
fn a_trace_s_clients_are_numbered_in_the_order_of_their_first_calls() {
    let bench = replaying(TRACE);
    for (command, out) in [
        ("sim scenario.toml --attempts", "out"),
        ("compare out", "compared"),
        ("sweep scenario.toml --vary limits.edge.limit=1,2 --seeds 1", "swept"),
        ("advise scenario.toml --seeds 1", "advised"),
    ] {
        let args: Vec<&str> = command.split(' ').chain(["--out", out]).collect();
        let (code, text) = clean_output(&bench, &args);
        assert_eq!(code, 0, "{text}");
        assert_files_clean(&bench.path(out));
    }
    let mut rows = bench.rows("attempts.csv");
    rows.sort_by_key(|row| row["call"].clone());
    let ends: Vec<_> =
        rows.iter().map(|row| format!("{} {}", row["client"], row["outcome"])).collect();
    assert_eq!(ends, ["1 200", "1 429", "2 200", "2 429"]);
    assert_eq!(clean_output(&bench, &["view", "out"]).0, 0);
}

#[test]
fn keys_headers_and_urls_go_on_the_wire_and_neither_end_shows_them() {
    for header in ["X-Api-Key", "User-Agent"] {
        let server = Bench::new(ONE_CALL_EACH);
        let options = ["--listen", "0", "--metrics", "0", "--attempts", "--client-header", header];
        let serving = server.start("serve", &options);
        let url = format!("http://me:hush@{}/?token=hush#hush", serving.address("Serving"));

        let bench = replaying(TRACE);
        let request = [
            "-H",
            "Cookie: hush",
            "-H",
            "User-Agent:",
            "-H",
            "Idempotency-Key: hush",
            "-d",
            "hush",
        ];
        let options = ["--target", &url, "--attempts", "--client-header", header];
        assert_clean(&format!("{:?}", bench.run(&[&options[..], &request].concat())), "run");
        assert_files_clean(&bench.path("out"));
        // Only two distinct keys on the wire give this.
        assert_eq!(number(&bench.rows("summary.csv")[0], "succeeded"), 2.0);

        let probe = [&["probe", &url, "--json", "--requests", "2"][..], &request].concat();
        assert_eq!(clean_output(&bench, &probe).0, 0);
        let mut scraper = std::net::TcpStream::connect(serving.address("Metrics")).unwrap();
        scraper.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut page = String::new();
        scraper.read_to_string(&mut page).unwrap();
        assert!(page.contains("herdsim_replies"), "{page}");
        assert_clean(&page, "metrics");

        serving.signal("INT");
        assert_clean(&format!("{:?}", serving.wait()), "serve");
        assert_files_clean(&server.path("out"));
    }
}

#[test]
fn each_row_with_an_empty_key_is_a_client_of_its_own() {
    let bench = replaying("t_ms,key\n0,\n10,hush\n20,\n30,hush\n40, ");
    let (_, text) = clean_output(&bench, &["sim", "scenario.toml", "--attempts", "--out=out"]);
    assert!(text.contains("an empty key in 3 of its rows"), "{text}");
    let ends = bench
        .rows("attempts.csv")
        .into_iter()
        .map(|it| format!("{} {}", it["client"], it["outcome"]));
    assert_eq!(Vec::from_iter(ends), ["2 200", "1 200", "3 200", "1 429", "4 200"]);
}

#[test]
fn an_error_in_a_trace_quotes_none_of_it() {
    for trace in ["t_ms,key\nhush,0", "t_ms,key\n\"hush,\",0", "t_ms,key\n0,hush,hush", "0,hush"] {
        assert_eq!(clean_output(&replaying(trace), &["check", "scenario.toml"]).0, 2, "{trace}");
    }
}

#[test]
fn a_mistyped_command_does_not_repeat_its_secrets() {
    let bench = replaying(TRACE);
    let url = "http://me:hush@127.0.0.1:99999/a?token=hush";
    for args in [
        &["sim", url][..],
        &["sim", "scenario.toml", url],
        &[url],
        &["view", url],
        &["view", "me:hush@127.0.0.1/?token=hush"],
        &["view", "http://me:hu?hush@127.0.0.1/"],
        &["import", "access-log", url],
        &["run", "scenario.toml", "--target", url],
        &["run", "scenario.toml", "--target", url, "--client-header", "X-Key: hush"],
        &["run", "scenario.toml", "--target", url, "--client-header=X-Key:hush"],
        &["run", "scenario.toml", "--target", url, "-H", "X-Key:", "hush"],
        &["run", "scenario.toml", "--target", url, "-H", "Authorization:Bearer", "hush"],
        &["run", "scenario.toml", "--target", url, "Authorization: Bearer hush"],
        &["run", "-H", "X-Key:", "hush"],
        &["probe", url, "-H", "Bearer hush"],
        &["serve", "scenario.toml", "--client-header", "Bearer hush"],
    ] {
        let (code, text) = clean_output(&bench, args);
        assert!(code == 2 && text.starts_with("error"), "{args:?}: {text}");
    }
}

#[test]
fn a_run_of_format_1_opens_with_labels_in_place_of_its_keys() {
    let (bench, saved) = (Bench::new(""), data("format-1/trace"));
    assert!(fs::read_to_string(saved.join("run.json")).unwrap().contains(MARKER));
    let run = herdsim::results::open(&saved).unwrap();
    let throttled = &run.variants[0].trials[0].clients.most_throttled;
    let throttled: Vec<_> = throttled.iter().map(|it| (it.client.as_str(), it.throttled)).collect();
    assert_eq!(throttled, [("key 1", 2), ("key 2", 1)]);
    let saved = saved.to_str().unwrap();
    assert_eq!(clean_output(&bench, &["view", saved]).0, 0);
    assert_eq!(clean_output(&bench, &["compare", saved, "--out", "out"]).0, 0);
    assert_files_clean(&bench.path("out"));
}

#[test]
fn an_import_repeats_no_secret_from_a_configuration_or_a_log() {
    let bench = replaying(TRACE);
    let conf = r#"map $http_authorization $key { "Bearer hush" ""; default $http_authorization; }
        limit_req_zone $key zone=z:1m rate=5r/s;
        server { location / { limit_req zone=z; proxy_set_header Cookie hush; } }"#;
    fs::write(bench.path("nginx.conf"), conf).unwrap();
    let log = r#"192.0.2.1 - hush [01/Mar/2026:10:00:01 +0000] "GET /hush?hush HTTP/1.1" 200 5 "hush" "hush""#;
    fs::write(bench.path("a.log"), format!("{log}\nhush\n")).unwrap();
    for command in [
        "import nginx nginx.conf --trace keys.csv --var http_authorization=hush --location /?hush",
        "import access-log a.log --key user --path /hush",
        "import access-log a.log --key http_referer",
    ] {
        let (code, text) = clean_output(&bench, &command.split(' ').collect::<Vec<_>>());
        assert_eq!(code, 0, "{text}");
    }
}
