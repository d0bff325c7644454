//! `run --target` against small servers that misbehave on purpose.
#![cfg(unix)]

mod held;
mod http1;
mod http2;
mod logins;
#[path = "../process/mod.rs"]
mod process;
mod replay;
mod requests;
mod shards;
#[path = "../support/mod.rs"]
mod support;

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use process::{Bench, number};

const FEW: &str = "duration = \"3s\"\n[clients.app]\ncount = 4\narrival = \"once\"\n";
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

const ONE: &str = "duration = \"2s\"\nclients.app = { arrival = \"once\", timeout = \"1500ms\" }";

fn resent(bench: &Bench) -> u64 {
    number(&bench.rows("summary.csv")[0], "resent") as u64
}

/// Whether these words are both on the screen and in the report.
fn said(bench: &Bench, words: &str) -> bool {
    let screen = bench.text("stdout") + &bench.text("stderr");
    println!("{screen}");
    let screen = Vec::from_iter(screen.split_whitespace()).join(" ");
    screen.contains(words) && bench.text("out/report.html").contains(words)
}

type Seen = Arc<Mutex<Vec<(IpAddr, String)>>>;

/// A server on a free port that reads one request from each connection, and then does as told.
fn server(answer: fn(&mut TcpStream)) -> (String, Seen) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, seen) = (listener.local_addr().unwrap().to_string(), Seen::default());
    let requests = Arc::clone(&seen);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let requests = Arc::clone(&requests);
            thread::spawn(move || {
                let mut bytes = [0; 4096];
                if let Ok(length @ 1..) = stream.read(&mut bytes) {
                    let request = String::from_utf8_lossy(&bytes[..length]).into();
                    requests.lock().unwrap().push((stream.peer_addr().unwrap().ip(), request));
                    answer(&mut stream);
                }
            });
        }
    });
    (address, seen)
}

fn silence(stream: &mut TcpStream) {
    _ = stream.read(&mut [0]);
}

fn outcomes(answer: fn(&mut TcpStream), args: &[&str]) -> Vec<String> {
    let ((address, seen), bench) = (server(answer), Bench::new(FEW));
    bench.run(&[&["--target", &format!("http://{address}"), "--attempts"], args].concat());
    let attempts = bench.rows("attempts.csv");
    assert_eq!(seen.lock().unwrap().len(), attempts.len(), "nothing is sent twice");
    attempts.into_iter().map(|row| row["outcome"].clone()).collect()
}

#[test]
fn garbage_is_a_protocol_error() {
    assert_eq!(
        outcomes(|stream| _ = stream.write_all(b"\x00\xffnot http\r\n\r\n"), &[]),
        ["protocol_error"; 4]
    );
}

#[test]
fn an_endless_body_or_head_is_a_protocol_error() {
    let body = |stream: &mut TcpStream| {
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        while stream.write_all(&[b'x'; 1 << 16]).is_ok() {}
    };
    assert_eq!(
        outcomes(body, &["--set", "clients.app.count=1", "--set", "duration=5s"]),
        ["protocol_error"]
    );
    let head = |stream: &mut TcpStream| {
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\nX: ");
        while stream.write_all(&[b'x'; 1 << 12]).is_ok() {}
    };
    assert_eq!(outcomes(head, &[]), ["protocol_error"; 4]);
}

#[test]
fn silence_is_a_timeout_or_else_unfinished() {
    assert_eq!(outcomes(silence, &["--set", "clients.app.timeout=2s"]), ["timeout"; 4]);
    assert_eq!(outcomes(silence, &[]), ["unfinished"; 4]);
}

#[test]
fn half_a_reply_is_a_reset() {
    assert_eq!(
        outcomes(
            |stream| _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"),
            &[]
        ),
        ["reset"; 4]
    );
}

#[test]
fn a_redirect_is_not_followed() {
    assert_eq!(
        outcomes(
            |stream| _ = stream
                .write_all(b"HTTP/1.1 302 Found\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n"),
            &[]
        ),
        ["302"; 4]
    );
}

#[test]
fn secrets_reach_the_server_and_nothing_else() {
    let ((address, seen), bench) = (server(|stream| _ = stream.write_all(OK)), Bench::new(FEW));
    let url = format!("http://me:hush1@{address}/pay?token=hush2");
    let request = [
        "-X",
        "put",
        "-H",
        "X-Token: hush3",
        "--body",
        "hush4",
        "--client-header",
        "X-Api-Key",
        "--attempts",
    ];
    bench.run(
        &[&["--target", &url, "--set", "clients.app.idempotency_key=true"], &request[..]].concat(),
    );
    let requests: Vec<String> = seen.lock().unwrap().iter().map(|seen| seen.1.clone()).collect();
    for request in &requests {
        assert!(
            request.starts_with("PUT /pay?token=hush2 HTTP/1.1\r\n")
                && request.ends_with("\r\n\r\nhush4"),
            "{request}"
        );
        assert!(
            request.contains("x-token: hush3\r\n")
                && request.contains("authorization: Basic ")
                && !request.contains("x-herdsim")
        );
    }
    for header in ["x-api-key: app-", "idempotency-key: "] {
        let values: HashSet<_> = requests
            .iter()
            .filter_map(|request| request.lines().find(|line| line.starts_with(header)))
            .collect();
        assert_eq!(values.len(), 4, "{header}");
    }
    let files = std::fs::read_dir(bench.path("out"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file());
    for path in files.chain([bench.path("stdout"), bench.path("stderr")]) {
        assert!(!std::fs::read_to_string(&path).unwrap().contains("hush"), "{}", path.display());
    }
    assert_eq!(bench.run_json()["target"], format!("http://{address}/***"));
}

#[test]
#[cfg(target_os = "linux")]
fn each_client_can_have_its_own_source_address() {
    let ((address, seen), bench) = (server(|stream| _ = stream.write_all(OK)), Bench::new(FEW));
    bench.run(&["--target", &format!("http://{address}"), "--source", "127.0.9.0/24"]);
    let mut sources: Vec<String> =
        seen.lock().unwrap().iter().map(|seen| seen.0.to_string()).collect();
    sources.sort();
    assert_eq!(sources, ["127.0.9.1", "127.0.9.2", "127.0.9.3", "127.0.9.4"]);
    let ended = Bench::new(FEW)
        .start("run", &["--target", &format!("http://{address}"), "--source", "127.0.9.0/30"])
        .wait();
    assert!(
        ended.code == Some(2) && ended.stderr.contains("2 addresses for 4 clients"),
        "{ended:?}"
    );
}

#[test]
fn the_servers_settings_are_named_and_left_out_of_the_results() {
    let scenario = format!(
        "{FEW}[maintenance]\nactive = true\n[events.fault]\nat = \"1s\"\nset.backend.stalled = true\n[variants.a]\n[variants.b]"
    );
    let ((address, _), bench) = (server(|stream| _ = stream.write_all(OK)), Bench::new(&scenario));
    let ended = bench.run(&[
        "--target",
        &format!("http://{address}"),
        "--pause",
        "0s",
        "--set",
        "duration=2s",
    ]);
    assert!(
        ended.stderr.contains("maintenance, events.fault")
            && ended.stderr.contains("b now sends exactly what a does"),
        "{ended:?}"
    );
    assert!(
        bench
            .rows("summary.csv")
            .iter()
            .all(|row| row["succeeded"] == "4" && row["received"].is_empty())
    );
    assert_eq!(bench.run_json()["variants"][0]["plan"]["marks"], serde_json::json!([]));
}

#[test]
fn a_target_that_cannot_be_used_gets_one_line_before_anything_runs() {
    // Bound but not listening, so that the port is ours and refuses.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let (down, (plain, _)) = (
        closed.local_addr().unwrap().as_socket().unwrap(),
        server(|stream| _ = stream.write_all(OK)),
    );
    for (args, expected) in [
        (vec![format!("http://{down}/")], "cannot connect to"),
        (vec![format!("https://{plain}/"), "--insecure".into()], "TLS with"),
        (vec![format!("http://{plain}/"), "--http2".into()], "does not speak HTTP/2"),
    ] {
        let bench = Bench::new(FEW);
        let ended = bench
            .start(
                "run",
                &["--target"]
                    .into_iter()
                    .chain(args.iter().map(String::as_str))
                    .collect::<Vec<_>>(),
            )
            .wait();
        assert!(
            ended.code == Some(4)
                && ended.stderr.lines().count() == 1
                && ended.stderr.contains(expected),
            "{ended:?}"
        );
        assert!(!bench.path("out").exists());
    }
}

#[test]
fn running_out_of_descriptors_is_the_generators_fault_not_the_servers() {
    let ((address, _), bench) = (server(silence), Bench::new(FEW));
    let ended = bench
        .start_after(
            "ulimit -n 64",
            "run",
            &["--target", &format!("http://{address}"), "--set", "clients.app.count=100"],
        )
        .wait();
    assert!(ended.code == Some(3) && ended.stderr.contains("ulimit -n"), "{ended:?}");
    let row = &bench.rows("summary.csv")[0];
    assert!(number(row, "local_errors") >= 36.0);
    assert_eq!(number(row, "connect_errors") + number(row, "resets"), 0.0);
}
