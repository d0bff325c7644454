//! Kept-alive connections, untidy replies and hints over HTTP/1.1.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::process::{Bench, number};
use crate::{ONE, resent, said};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const TWICE: &str = r#"duration = "2s"
clients.app = { arrival = "periodic", every = "500ms", until = "900ms" }"#;

/// A server that gives `answer` each request's head and its number on the connection, from 0, and
/// closes the connection when that returns false. Gives its URL and its count of requests.
fn server(
    answer: impl Fn(&mut TcpStream, &str, u32) -> bool + Copy + Send + 'static,
) -> (String, Arc<AtomicU64>) {
    let listener = herdsim::engine::live::listen(([127, 0, 0, 1], 0).into()).unwrap();
    listener.set_nonblocking(false).unwrap();
    let (url, count) = (url_of(&listener), Arc::<AtomicU64>::default());
    let requests = Arc::clone(&count);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (requests, mut stream) = (Arc::clone(&requests), BufReader::new(stream));
            thread::spawn(move || {
                for number in 0.. {
                    let lines = stream.by_ref().lines().map_while(Result::ok);
                    let head: String = lines.take_while(|line| !line.is_empty()).collect();
                    requests.fetch_add((!head.is_empty()).into(), Relaxed);
                    if head.is_empty() || !answer(stream.get_mut(), &head, number) {
                        return;
                    }
                }
            });
        }
    });
    (url, count)
}

fn url_of(listener: &TcpListener) -> String {
    format!("http://{}/", listener.local_addr().unwrap())
}

fn send(stream: &mut TcpStream, text: &str) -> bool {
    stream.write_all(text.as_bytes()).is_ok()
}

fn run(scenario: &str, url: &str, args: &[&str]) -> Bench {
    let bench = Bench::new(scenario);
    bench.run(&[&["--target", url, "--attempts"], args].concat());
    bench
}

fn outcomes(bench: &Bench) -> Vec<String> {
    bench.rows("attempts.csv").into_iter().map(|row| row["outcome"].clone()).collect()
}

#[test]
fn hundreds_of_connections_that_closed_while_idle_are_all_found() {
    // It holds each request, so that the herd needs many connections, and then closes them all.
    let (url, requests) = server(|stream, _, _| {
        sleep(Duration::from_millis(300));
        send(stream, OK);
        sleep(Duration::from_millis(300));
        false
    });
    let herd = r#"duration = "5s"
        clients.app = { count = 300, arrival = "periodic", every = "3s", within = "50ms" }"#;
    let bench = run(herd, &url, &["-X", "POST"]);
    assert_eq!(outcomes(&bench), ["200"; 600]);
    assert_eq!((requests.load(Relaxed), resent(&bench)), (600, 0));
}

#[test]
fn a_request_that_meets_a_closing_connection_is_sent_again_if_it_is_idempotent() {
    let closes_at_the_second =
        |stream: &mut TcpStream, _: &str, number| number == 0 && send(stream, OK);
    for args in [
        &["-X", "GET"][..],
        &["-X", "DELETE"],
        &["-X", "POST", "--set", "clients.app.idempotency_key=true"],
    ] {
        let (url, requests) = server(closes_at_the_second);
        let bench = run(TWICE, &url, args);
        assert_eq!(outcomes(&bench), ["200"; 2], "{args:?}");
        assert_eq!((requests.load(Relaxed), resent(&bench)), (3, 1));
        assert!(said(&bench, "1 request had to be sent again"));
    }
    let (url, requests) = server(closes_at_the_second);
    let bench = run(TWICE, &url, &["-X", "POST"]);
    assert_eq!(outcomes(&bench), ["200", "reset"]);
    assert_eq!((requests.load(Relaxed), resent(&bench)), (2, 0));
    assert!(said(&bench, "not idempotent is never sent twice"));
}

#[test]
fn a_408_that_ends_an_idle_connection_is_not_the_requests_answer() {
    let (url, _) = server(|stream, _, number| {
        let farewell = "HTTP/1.1 408 X\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
        send(stream, if number == 0 { OK } else { farewell })
    });
    let bench = run(TWICE, &url, &["-X", "POST"]);
    assert_eq!((outcomes(&bench), resent(&bench)), (vec!["200".into(); 2], 1));
}

#[test]
fn a_server_that_only_hangs_up_is_blamed_and_the_cause_is_named() {
    let (url, requests) = server(|_, _, _| false);
    let bench = run(TWICE, &url, &[]);
    assert_eq!(outcomes(&bench), ["reset"; 2]);
    assert_eq!(requests.load(Relaxed), 2 + resent(&bench));
    assert!(said(
        &bench,
        "2 attempts ended in reset: the server closed the connection without a reply"
    ));
}

#[test]
fn a_real_servers_status_is_named_and_so_is_a_simulated_one_that_fails_everything() {
    let (url, _) = server(|stream, _, _| send(stream, &OK.replace("200", "502")));
    let screen = run(ONE, &url, &[]).text("stdout");
    assert!(
        Vec::from_iter(screen.split_whitespace()).join(" ").contains(" 502 1 100% "),
        "{screen}"
    );
    let bench = Bench::new(&format!("{ONE}\nbackend.stalled = true"));
    bench.start("sim", &[]).wait();
    assert!(said(&bench, "100% of attempts time out"));
}

#[test]
fn untidy_heads_that_curl_accepts_are_successes() {
    let (url, _) = server(|stream, _, _| {
        let lines =
            format!("X-Fold: a;\r\n  b\r\nX-Name : a\r\n{}", "Set-Cookie: a=1\r\n".repeat(130));
        send(stream, &format!("HTTP/1.1 200 OK\r\n{lines}Content-Length: 0\r\n\r\n"))
    });
    assert_eq!(outcomes(&run(ONE, &url, &[])), ["200"]);
}

#[test]
fn a_server_that_hangs_has_the_cause_named_with_or_without_a_timeout() {
    let (silent, _) = server(|_, _, _| true);
    let (halting, _) =
        server(|stream, _, _| send(stream, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"));
    for (url, timeout, cause) in [
        (&silent, "1500ms", "ended in timeout: the connection was open, but no reply came"),
        (&halting, "1500ms", "ended in timeout: the reply began, but did not end"),
        (
            &silent,
            "1h",
            "had not ended when the run did: the connection was open, but no reply came",
        ),
    ] {
        let bench = run(ONE, url, &["--set", &format!("clients.app.timeout={timeout}")]);
        assert!(said(&bench, &format!("1 attempt {cause}")), "{cause}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_never_accepts_does_not_hold_up_the_start() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    socket2::SockRef::from(&listener).listen(2).unwrap();
    let bench = Bench::new(ONE);
    let running =
        bench.start("run", &["--target", &url_of(&listener), "--set", "clients.app.count=20"]);
    running.wait();
    assert!(said(&bench, "could not be opened before the start"));
    assert!(said(&bench, "timed out while connecting"));
}

#[test]
fn a_request_that_says_close_is_the_last_on_its_connection() {
    let (url, _) =
        server(|stream, _, number| send(stream, if number == 0 { OK } else { "no\r\n" }));
    let bench = run(
        "duration = \"500ms\"\nclients.app.arrival = \"loop\"",
        &url,
        &["-H", "Connection: Close"],
    );
    let row = &bench.rows("summary.csv")[0];
    assert!(number(row, "succeeded") > 1.0 && number(row, "gave_up") == 0.0, "{row:?}");
}

#[test]
fn a_reply_counts_though_the_server_stops_reading_the_body() {
    let (url, _) = server(|stream, _, _| {
        send(stream, "HTTP/1.1 429 X\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        sleep(Duration::from_secs(10));
        false
    });
    let bench = Bench::new(ONE);
    std::fs::write(bench.path("body"), vec![b'\n'; 16 << 20]).unwrap();
    bench.run(&["--target", &url, "--attempts", "-d", "@body"]);
    assert_eq!(outcomes(&bench), ["429"]);
}

#[test]
fn a_retry_follows_the_header_that_the_client_reads() {
    let (url, _) = server(|stream, head, _| {
        let soon = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 2;
        let headers = match head.split(' ').nth(1).unwrap() {
            "/both" => format!("X-RateLimit-Reset: {soon}\r\nRateLimit-Reset: 900"),
            "/unix" => format!("RateLimit-Reset: {soon}"),
            "/float" => format!("X-RateLimit-Reset: {soon}.250"),
            _ => r#"RateLimit: "day";r=900;t=36000, "sec";r=0;t=2"#.into(),
        };
        send(stream, &format!("HTTP/1.1 429 X\r\n{headers}\r\nContent-Length: 0\r\n\r\n"))
    });
    thread::scope(|scope| {
        for (path, header, fraction) in [
            ("both", "x-ratelimit-reset", Some(0.0)),
            ("unix", "ratelimit-reset", Some(0.0)),
            ("float", "x-ratelimit-reset", Some(0.25)),
            ("policies", "ratelimit", None),
        ] {
            let url = format!("{url}{path}");
            scope.spawn(move || {
                let scenario = format!(
                    "duration = \"4s\"\n[clients.app]\narrival = \"once\"\n\
                     retry = {{ max_attempts = 2, on_hint = \"exact\", hint_headers = [\"{header}\"] }}"
                );
                let rows = run(&scenario, &url, &[]).rows("attempts.csv");
                let sent = number(&rows[1], "sent_s");
                match fraction {
                    Some(fraction) => assert!(sent >= 2.0 && sent.fract() == fraction, "{path} {sent}"),
                    None => assert!((sent - number(&rows[0], "done_s") - 2.0).abs() < 1e-5),
                }
            });
        }
    });
}

#[test]
fn a_frozen_generator_is_not_valid_even_in_a_closed_loop() {
    let (url, _) = server(|stream, _, _| {
        sleep(Duration::from_millis(5));
        send(stream, OK)
    });
    let closed_loop = "duration = \"4s\"\nclients.app = { count = 20, arrival = \"loop\" }\nbackend.service = \"5ms\"";
    // Shorter than a second, the stall matters for the timeouts that it causes.
    let cases: [(&[&str], u64); 3] = [
        (&[], 1500),
        (&["--target", &url], 1500),
        (&["--target", &url, "--set", "clients.app.timeout=200ms"], 400),
    ];
    thread::scope(|scope| {
        for (args, millis) in cases {
            scope.spawn(move || {
                let bench = Bench::new(closed_loop);
                let running = bench.start("run", args);
                running.wait_for_bins(1);
                running.signal("STOP");
                sleep(Duration::from_millis(millis));
                running.signal("CONT");
                let ended = running.wait();
                assert!(
                    ended.code == Some(3) && ended.stderr.contains("NOT VALID"),
                    "{args:?} {ended:?}"
                );
            });
        }
    });
}
