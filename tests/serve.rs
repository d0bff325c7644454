//! `serve`, with scripted clients and rude ones.
#![cfg(unix)]

mod process;
mod proxy;
mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use process::{Bench, number};

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(BufReader::new(stream))
    }

    /// The whole reply to a GET with these header lines.
    fn get(&mut self, path: &str, headers: &str) -> String {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: test\r\n{headers}\r\n").as_bytes())
    }

    fn send(&mut self, request: &[u8]) -> String {
        _ = self.0.get_mut().write_all(request);
        let mut reply = String::new();
        while self.0.read_line(&mut reply).is_ok_and(|length| length > 2) {}
        let length = reply
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            .unwrap_or(0);
        _ = (&mut self.0).take(length).read_to_string(&mut reply);
        reply
    }
}

fn assert_has(reply: &str, parts: &[&str]) {
    for part in parts {
        assert!(reply.contains(part), "no {part:?} in:\n{reply}");
    }
}

#[test]
fn needs_no_clients_keys_by_header_and_is_scraped() {
    let bench = Bench::new(
        r#"
        [hops."my gateway".limits."per key"]
        kind = "quota"
        key = "client"
        limit = 1
        window = "1h"
        headers = "ietf"
        "#,
    );
    let serving =
        bench.start("serve", &["--listen", "0", "--metrics", "0", "--client-header", "X-Key"]);
    let address = serving.address("Serving");
    assert!(address.starts_with("127.0.0.1:"));
    let mut client = Client::connect(&address);
    assert_has(
        &client.get("/", "X-Key: hush\r\n"),
        &["200 OK", "server: herdsim-backend", "ratelimit: \"per-key\";r=0;t="],
    );
    let refusal = [
        "429 Too",
        "server: herdsim-my-gateway",
        " GMT\r\n",
        "ratelimit-policy: \"per-key\";q=1;w=3600",
        "\"code\":\"quota_exceeded\"",
    ];
    assert_has(&client.get("/", "X-Key: hush\r\n"), &refusal);
    assert_has(&client.get("/", "X-Key: other\r\n"), &["200 OK"]);
    let metrics = Client::connect(&serving.address("Metrics")).get("/metrics", "");
    assert_has(
        &metrics,
        &["herdsim_replies_total{outcome=\"429\"} 1\n", "herdsim_received_total 3\n", "# EOF"],
    );

    serving.signal("TERM");
    assert_eq!(serving.wait().code, Some(143));
    let row = &bench.rows("summary.csv")[0];
    assert_eq!(
        ["clients", "attempts", "succeeded", "http_429"].map(|column| number(row, column)),
        [2.0, 3.0, 2.0, 1.0]
    );
    assert_eq!(bench.run_json()["complete"], true);
    assert!(!bench.text("out/run.json").contains("hush"));
}

#[test]
fn reports_how_each_kind_of_client_behaved() {
    let bench = Bench::new(
        r#"
        [clients]
        hinted = { arrival = "once" }
        bare = { arrival = "once" }
        money = { arrival = "once" }
        [limits]
        hinted = { kind = "quota", limit = 0, window = "1h", retry_after = "2s", groups = ["hinted"] }
        bare = { kind = "quota", limit = 0, window = "1h", retry_after = "none", groups = ["bare"] }
        money = { kind = "spend", limit = 0, groups = ["money"] }
        "#,
    );
    let serving = bench.start("serve", &["--listen", "0"]);
    let address = serving.address("Serving");
    // A User-Agent, its route, its waits in milliseconds, and whether it keeps its key.
    let scripts: [(&str, &str, &[u64], bool); 4] = [
        ("hasty/1", "/hinted", &[0, 0], false),
        ("patient/1", "/hinted", &[2000], true),
        ("doubling/1", "/bare", &[0, 1000, 2000], true),
        ("=spender/1", "/money", &[0], true),
    ];
    thread::scope(|scope| {
        for (agent, path, waits, keeps_key) in scripts {
            let address = &address;
            scope.spawn(move || {
                let mut client = Client::connect(address);
                for (wait, attempt) in [0].iter().chain(waits).zip(0..) {
                    thread::sleep(Duration::from_millis(*wait));
                    let key = if keeps_key { 0 } else { attempt };
                    let mut headers =
                        format!("User-Agent: {agent} (test)\r\nIdempotency-Key: {agent}-{key}\r\n");
                    if !keeps_key {
                        headers += &format!("X-Retry-Count: {attempt}\r\n");
                    }
                    client.get(path, &headers);
                }
            });
        }
    });
    serving.signal("INT");
    let ended = serving.wait();
    let rows = bench.rows("conduct.csv");
    let cell = |agent: &str, column: &str| {
        rows.iter().find(|row| row["client"] == agent).unwrap()[column].as_str()
    };
    assert_eq!(
        [cell("hasty/1", "returns_early"), cell("hasty/1", "idempotency_keys_changed")],
        ["2", "2"]
    );
    assert_eq!(
        [cell("patient/1", "returns_early"), cell("patient/1", "idempotency_keys_kept")],
        ["0", "1"]
    );
    assert_eq!(cell("doubling/1", "backoff"), "true");
    assert_eq!(cell("'=spender/1", "spend_limits_retried"), "1");
    assert_has(
        &ended.stdout,
        &[
            "came back before Retry-After, 2 of 2",
            "backs off",
            "retried a spend limit",
            "changed its idempotency key",
        ],
    );
}

#[test]
fn a_client_that_keeps_calling_is_not_accused_of_retrying() {
    // It is refused from its first call on, or from its third; it has one URL, or two in turn.
    for (limit, paths, unclear) in [(0, ["/", "/"], 5), (0, ["/a", "/b"], 4), (2, ["/1", "/2"], 2)]
    {
        let bench = Bench::new(&format!("limits.a = {{ kind = 'spend', limit = {limit} }}"));
        let serving = bench.start("serve", &["--listen", "0"]);
        let address = serving.address("Serving");
        paths.repeat(3).iter().for_each(|path| drop(Client::connect(&address).get(path, "")));
        serving.signal("INT");
        let report = serving.wait().stdout;
        assert!(!report.contains("BAD") && !report.contains("  ok "), "{report}");
        assert_has(
            &report,
            &[&format!("cannot tell a retry from a new call ({unclear} of"), "X-Retry-Count"],
        );
        assert_eq!(bench.rows("conduct.csv")[0]["returns"], "0");
    }
}

#[test]
fn rude_clients_do_not_stop_the_rest() {
    let bench = Bench::new("");
    let serving = bench.start_after("ulimit -n 128", "serve", &["--listen", "0"]);
    let address = serving.address("Serving");
    assert_has(&Client::connect(&address).send(b"\x16\x03\x01 nonsense\r\n\r\n"), &["400 Bad"]);
    let oversized = Client::connect(&address).get("/", &format!("X: {}\r\n", "x".repeat(100_000)));
    assert!(!oversized.contains("200 OK"), "{oversized}");
    // More than it has descriptors for: idle, half a head, and half a body.
    let starts = ["", "GET / HTTP/1.1\r\nHo", "POST / HTTP/1.1\r\nContent-Length: 99\r\n\r\nhalf"];
    let dawdle = |start: &&str| {
        TcpStream::connect(&address)
            .and_then(|mut stream| stream.write_all(start.as_bytes()).map(|()| stream))
            .unwrap()
    };
    let dawdlers: Vec<TcpStream> = starts.iter().cycle().take(180).map(dawdle).collect();
    assert_has(
        &Client::connect(&address).send(b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi"),
        &["200 OK"],
    );
    drop(dawdlers);
    serving.signal("INT");
    let notes = [
        "1 attempt ended in 400: herdsim",
        "1 attempt ended in 431: herdsim",
        "ended in reset: its",
    ];
    let ended = serving.wait();
    assert_has(&(ended.stderr + &ended.stdout), &notes);
    let row = &bench.rows("summary.csv")[0];
    assert_eq!([number(row, "http_other"), number(row, "succeeded")], [2.0, 1.0]);
}

#[test]
fn at_its_limit_it_finishes_what_it_has_and_says_that_the_run_is_not_valid() {
    let bench = Bench::new("backend.service = '1s'");
    let serving = bench.start_after("ulimit -n 128", "serve", &["--listen", "0"]);
    let address = serving.address("Serving");
    let ask = |_| {
        let mut client = Client::connect(&address);
        client.0.get_mut().write_all(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
        client
    };
    let clients: Vec<Client> = (0..150).map(ask).collect();
    clients.into_iter().for_each(|mut client| assert_has(&client.send(b""), &["200 OK"]));
    serving.signal("INT");
    serving.wait();
    let row = &bench.rows("summary.csv")[0];
    assert_eq!((number(row, "succeeded"), row["valid"].as_str()), (150.0, "false"));
    assert_has(&bench.text("out/run.json"), &["were in use"]);
}

#[test]
fn what_it_cuts_off_itself_is_not_blamed_on_the_client() {
    let bench =
        Bench::new("backend.service = '1h'\nevents.drop = { at = '4s', drop_connections = true }");
    let serving = bench.start("serve", &["--listen", "0", "--metrics", "0", "--attempts"]);
    let (address, metrics) = (serving.address("Serving"), serving.address("Metrics"));
    assert_eq!(Client::connect(&address).get("/", ""), "");
    let huge = b"POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 99000000\r\n\r\n";
    assert!(Client::connect(&address).send(huge).starts_with("HTTP/1.1 413"));
    let mut open = Client::connect(&address);
    open.0.get_mut().write_all(b"GET /open HTTP/1.1\r\n\r\n").unwrap();
    let mut scraper = Client::connect(&metrics);
    assert!(
        (0..10_000).any(|_| scraper.get("/metrics", "").contains("herdsim_received_total 2\n"))
    );
    serving.signal("INT");
    serving.wait();
    let row = &bench.rows("summary.csv")[0];
    assert_eq!(
        ["resets", "timeouts", "unfinished"].map(|column| number(row, column)),
        [1.0, 0.0, 1.0]
    );
    assert_eq!(number(&bench.rows("conduct.csv")[0], "failures"), 1.0);
    let outcomes: Vec<_> =
        bench.rows("attempts.csv").iter().map(|row| row["outcome"].clone()).collect();
    assert_eq!(outcomes, ["reset", "413", "unfinished"]);
}

#[test]
fn among_many_connections_requests_may_still_be_split_pipelined_or_slow() {
    let bench = Bench::new("backend.service = '5ms'");
    let serving = bench.start("serve", &["--listen", "0"]);
    let address = serving.address("Serving");
    let mut clients: Vec<Client> = (0..540).map(|_| Client::connect(&address)).collect();
    assert_has(&clients[539].get("/", ""), &["200 OK"]);
    let get = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";
    let post = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let requests = [get, post, &get.repeat(20)].concat();
    for (client, split) in clients.iter_mut().zip(1..140) {
        client.0.get_mut().write_all(&requests.as_bytes()[..split]).unwrap();
    }
    thread::sleep(Duration::from_millis(100));
    for (client, split) in clients.iter_mut().zip(1..140) {
        client.0.get_mut().write_all(&requests.as_bytes()[split..]).unwrap();
    }
    for client in &mut clients[..139] {
        (0..22).for_each(|_| assert_has(&client.send(b""), &["200 OK"]));
        assert_has(&client.get("/", "Connection: close\r\n"), &["200 OK"]);
    }
    serving.signal("INT");
    serving.wait();
    assert_eq!(number(&bench.rows("summary.csv")[0], "attempts"), 1.0 + 139.0 * 23.0);
}

#[test]
fn fail_first_tells_calls_apart_by_url_by_key_or_by_their_own_count() {
    let bench = Bench::new("limits.flaky = { kind = 'fail_first', attempts = 2 }");
    let serving = bench.start("serve", &["--listen", "0"]);
    let mut client = Client::connect(&serving.address("Serving"));
    let mut statuses = |requests: &[(&str, &str)]| {
        let each =
            requests.iter().map(|(path, header)| client.get(path, header)[9..12].to_string());
        Vec::from_iter(each).join(" ")
    };
    let (a, b) = (("/a", ""), ("/b", ""));
    assert_eq!(statuses(&[a, b, a, a, b, b, a, a, a]), "503 503 503 200 503 200 503 503 200");
    let (a, b) = (("/", "Idempotency-Key: a\r\n"), ("/", "Idempotency-Key: b\r\n"));
    assert_eq!(statuses(&[a, a, b, a, a, b, b]), "503 503 503 200 200 503 200");
    let [first, third] = [0, 2].map(|count| format!("X-Stainless-Retry-Count: {count}\r\n"));
    assert_eq!(
        statuses(&[("/", &third), ("/", &first), ("/", &first), ("/", &first)]),
        "200 503 503 503"
    );
}

#[test]
fn fail_first_knows_the_attempts_of_a_live_runs_own_clients() {
    let bench = Bench::new(
        "duration = '2s'
        clients.app = { arrival = 'once', count = 5, retry = { max_attempts = 9, base = '1ms' } }
        limits.flaky = { kind = 'fail_first', attempts = 2 }",
    );
    bench.run(&["--seeds", "1"]);
    let row = &bench.rows("summary.csv")[0];
    assert_eq!(["attempts", "succeeded"].map(|column| number(row, column)), [15.0, 5.0]);
}

#[test]
fn a_request_that_comes_during_a_wait_is_answered_in_its_turn_and_the_date_moves_on() {
    let bench = Bench::new("backend.service = '1s'\nlimits.one = { kind = 'spend', limit = 2 }");
    let serving = bench.start("serve", &["--listen", "0"]);
    let mut client = Client::connect(&serving.address("Serving"));
    let first = client.get("/", "");
    client.0.get_mut().write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    thread::sleep(Duration::from_millis(100));
    let second = client.get("/", "");
    assert_has(&second, &["200 OK"]);
    assert_has(&client.send(b""), &["429 Too"]);
    let date = |reply: &str| {
        let date = reply.lines().find_map(|line| line.strip_prefix("date: "));
        httpdate::parse_http_date(date.unwrap()).unwrap()
    };
    let age = std::time::SystemTime::now().duration_since(date(&second)).unwrap_or_default();
    assert!(date(&first) < date(&second) && age < Duration::from_secs(60), "{first}{second}");
}

#[test]
fn a_port_in_use_is_found_before_anything_is_written() {
    let (taken, bench) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Bench::new(""));
    let ended =
        bench.start("serve", &["--listen", &taken.local_addr().unwrap().to_string()]).wait();
    assert!(ended.code == Some(4) && ended.stderr.contains("cannot listen on"), "{ended:?}");
    assert!(!bench.path("out").exists());
}

#[test]
fn check_reads_a_file_without_clients_as_serve_does() {
    let limit =
        "[limits.edge]\nkind = 'quota'\nlimit = 1\nwindow = '1s'\n[variants.a]\n[variants.b]\n";
    for (more, code, words) in [
        ("", 0, "is valid for `serve`"),
        ("limits.edge.groups = ['all']\nlimits.edge.status = 503", 0, "warning[limiter-5xx]"),
        ("limits.edge.limit = 'many'", 2, "`many`"),
        ("[clients.app]\narrival = 'once'", 2, "`duration` is missing"),
    ] {
        let bench = Bench::new(&format!("{limit}{more}"));
        let output = support::herdsim(bench.folder.path())
            .args(["check", "scenario.toml"])
            .output()
            .unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(code) && said.contains(words), "{more}: {said}");
    }
}
