//! What passes through the proxy, and what it says when the upstream fails.

use std::io::{Read, Write};
use std::thread;

use super::Proxy;
use super::app::{App, read_chunks, read_until};
use crate::assert_has;
use crate::process::Bench;

#[test]
fn end_to_end_headers_pass_hop_by_hop_ones_stop_and_no_secret_is_kept() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &format!("{}/v1/", app.url), &[]);
    let mut client = proxy.send(
        "PUT /a%2Fb?key=hush HTTP/1.1\r\nHost: front\r\nAuthorization: Bearer hush\r\n\
         Connection: X-Hop, content-length\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\n\
         Upgrade: h2c\r\nProxy-Authorization: hush\r\nProxy-Connection: close\r\n\
         X-Forwarded-For: 192.0.2.1\r\nX-Twice: a\r\nX-Twice: b\r\nContent-Length: 5\r\n\r\nhush\n",
    );
    let mut asked = app.next();
    let mut lines = Vec::from_iter(asked.head.trim_end().lines());
    lines[1..].sort_by_key(|line| line.split(':').next());
    let host = format!("host: {}", &app.url[7..]);
    let expected = [
        "PUT /v1/a%2Fb?key=hush HTTP/1.1",
        "authorization: Bearer hush",
        "content-length: 5",
        &host,
        "via: 1.1 herdsim",
        "x-forwarded-for: 192.0.2.1, 127.0.0.1",
        "x-forwarded-host: front",
        "x-forwarded-proto: http",
        "x-twice: a",
        "x-twice: b",
    ];
    assert_eq!(lines, expected);
    assert_eq!(read_until(asked.stream(), "\n"), "hush\n");
    asked.write("HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n");
    let start = format!(
        "201 Created\r\nSet-Cookie: a=hush\r\nSet-Cookie: b=2\r\nConnection: x-hop\r\nX-Hop: 1\r\n\
         Keep-Alive: timeout=5\r\nX-Folded: a\r\n  b\r\nLocation: {}/v1/new?hush",
        app.url
    );
    asked.answer(&start, "hush");
    let reply = client.send(b"");
    let passed = "set-cookie: a=hush\r\nset-cookie: b=2\r\n";
    assert_has(
        &reply,
        &["201 Created", passed, "x-folded: a b\r\n", "location: /new?hush", "\nhush"],
    );
    assert!(!reply.contains("x-hop") && !reply.contains("keep-alive"), "{reply}");

    for elsewhere in ["http://other.test/v1/a".into(), format!("{}/v1//other.test", app.url)] {
        let location = format!("location: {elsewhere}");
        assert_has(&proxy.relay(&app, &format!("302 Found\r\n{location}"), ""), &[&location]);
    }
    let mut client = proxy.send("HEAD / HTTP/1.1\r\nHost: test\r\n\r\n");
    app.next().write("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n");
    assert_has(&read_until(&mut client.0, "\r\n\r\n"), &["content-length: 99"]);
    assert_has(&client.send(b"CONNECT 127.0.0.1:9 HTTP/1.1\r\n\r\n"), &["501 Not"]);

    assert_has(&proxy.get("/a/%2e%2E/../admin").send(b""), &["400 Bad"]);

    // A whole URL names no other server.
    let mut client = proxy.get("http://other.test/x");
    let asked = app.next();
    assert_has(&asked.head, &["GET /v1/x HTTP/1.1", &host]);
    asked.answer("404 Not Found", "hush");
    client.send(b"");
    let (printed, results) = proxy.stop();
    assert_eq!(results.outcomes(), "201 302 302 200 501 400 404");
    assert_eq!(results.counts(["succeeded", "http_other"]), [2, 4]);
    assert_has(&printed, &["\n201 ", "\n302 ", "\n404 "]);
    assert_eq!(bench.run_json()["upstream"], format!("{}/***", app.url));
    assert_eq!(bench.rows("conduct.csv")[0]["failures"], "1");
    assert!(!printed.contains("hush") && printed.contains(&app.url), "{printed}");
    for file in std::fs::read_dir(bench.path("out")).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("hush"));
    }
}

#[test]
fn a_plain_request_is_answered_just_as_hyper_answers_it() {
    let (bench, app) = (
        Bench::new(
            "limits.a = { kind = 'spend', limit = 0, requests = ['no'] }\nrequests.no.path = '/no'",
        ),
        App::start(),
    );
    let proxy = Proxy::start(&bench, &app.url, &[]);
    // The sorted lines of the head, with no date's value, and the body out of any chunks.
    let reply = |line: &str, length: &str, answer: &[&str]| {
        let headers = format!("Host: test\r\nConnection: close\r\nContent-Length: {length}");
        let mut client = proxy.send(&format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n"));
        let mut asked = answer.first().map(|_| app.next());
        asked.iter_mut().zip(answer).for_each(|(asked, start)| _ = asked.write(start));
        let head = read_until(&mut client.0, "\r\n\r\n");
        asked.iter_mut().zip(answer.get(1)).for_each(|(asked, rest)| _ = asked.write(rest));
        let mut body = if head.contains("chunked") { read_chunks(&mut client.0) } else { vec![] };
        client.0.read_to_end(&mut body).unwrap();
        let lines = head.lines().map(|line| if line.starts_with("date: ") { "date" } else { line });
        let mut lines = Vec::from_iter(lines.map(String::from));
        lines.sort();
        (lines, body)
    };
    let cases: [(&str, &[&str]); 9] = [
        ("GET /no", &[]),
        ("HEAD /no", &[]),
        ("GET /", &["HTTP/1.1 200 OK\r\nDate: then\r\nContent-Length: 2, 2\r\n\r\nhi"]),
        ("GET /", &["HTTP/1.1 204 None\r\n\r\n"]),
        ("GET /", &["HTTP/1.1 304 Same\r\nETag: \"a\"\r\n\r\n"]),
        ("HEAD /", &["HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"]),
        (
            "GET /",
            &[
                "HTTP/1.1 404 No\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n2\r\nno\r\n0\r\n\r\n",
            ],
        ),
        ("GET /", &["HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nab", "cd"]),
        (
            "GET /",
            &["HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "1\r\na\r\n0\r\n\r\n"],
        ),
    ];
    for (line, answer) in cases {
        // A length that is written in an unusual way is left to hyper.
        assert_eq!(reply(line, "0", answer), reply(line, "00", answer), "{line} {answer:?}");
    }
}

#[test]
fn bodies_pass_as_they_come_in_both_directions_and_may_be_of_any_size() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &app.url, &["--keep-host"]);
    let mut client = proxy
        .send("POST / HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n");
    let mut asked = app.next();
    assert_has(&asked.head, &["\nhost: front\r\n", "transfer-encoding: chunked"]);
    assert_eq!(read_until(asked.stream(), "\n\r\n"), "4\r\none\n\r\n");
    asked.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ntwo\n\r\n");
    assert_has(&read_until(&mut client.0, "two\n\r\n"), &["200 OK", "two\n"]);

    // More than a load-testing client takes of a reply with no length, echoed as it comes.
    let (block, blocks) = (Vec::from_iter((0..1 << 20).map(|at: u32| (at % 251) as u8)), 66);
    let chunk = [b"100000\r\n", &block[..], b"\r\n"].concat();
    let mut upload = client.0.get_ref().try_clone().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..blocks).for_each(|_| upload.write_all(&chunk).unwrap());
            upload.write_all(b"0\r\n\r\n").unwrap();
        });
        let mut echo = asked.stream().get_ref().try_clone().unwrap();
        thread::spawn(move || std::io::copy(asked.stream(), &mut echo));
        let body = read_chunks(&mut client.0);
        assert!(body.len() == blocks << 20 && body.chunks(1 << 20).all(|it| it == block));
    });

    drop(proxy);

    let bench = Bench::new("");
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let (mut client, mut asked) = (proxy.get("/"), app.next());
    asked.write("HTTP/1.0 200 OK\r\n\r\nuntil it closes");
    read_until(&mut client.0, "\r\n\r\n");
    asked.hang_up();
    assert_eq!(read_chunks(&mut client.0), b"until it closes");
    assert_eq!(proxy.stop().1.outcomes(), "200");
}

#[test]
fn an_answer_that_breaks_off_does_not_look_whole_over_http_1_0() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &app.url, &[]);
    for (ending, is_whole) in [("0\r\n\r\n", true), ("", false)] {
        let (mut client, mut asked) = (proxy.send("GET / HTTP/1.0\r\n\r\n"), app.next());
        asked.write("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n");
        read_until(&mut client.0, "one\n");
        asked.write(ending);
        asked.hang_up();
        assert_eq!(std::io::copy(&mut client.0, &mut std::io::sink()).is_ok(), is_whole);
    }
    for signal in ["INT", "KILL"] {
        let bench = Bench::new("");
        let proxy = Proxy::start(&bench, &app.url, &[]);
        let (mut client, mut asked) = (proxy.send("GET / HTTP/1.0\r\n\r\n"), app.next());
        asked.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n");
        read_until(&mut client.0, "one\n");
        proxy.serving.signal(signal);
        assert!(std::io::copy(&mut client.0, &mut std::io::sink()).is_err(), "{signal}");
    }
}

#[test]
fn a_long_upload_can_be_refused_by_the_model_or_by_the_app() {
    let bench = Bench::new("limits.first = { kind = 'fail_first', attempts = 2, key = 'global' }");
    let app = App::start();
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let head = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 20000000\r\n";
    let asking = proxy.send(&format!("{head}Expect: 100-continue\r\n\r\n")).send(b"");
    assert!(asking.starts_with("HTTP/1.1 503"), "{asking}");
    let upload = format!("{head}\r\n{}", "x".repeat(20_000_000));
    let mut client = proxy.send(&upload);
    assert_has(&client.send(b""), &["503 Service", "injected_failure"]);
    thread::scope(|scope| {
        scope.spawn(|| client.0.get_mut().write_all(upload.as_bytes()).unwrap());
        let mut asked = app.next();
        asked.write("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
        _ = asked.stream().read_to_end(&mut Vec::new());
    });
    assert_has(&client.send(b""), &["413", "\r\nno"]);
}

#[test]
fn an_upload_that_cannot_be_finished_never_looks_whole_and_holds_no_worker() {
    let (bench, app) = (Bench::new("balancer.timeout = '3s'"), App::start());
    let proxy = Proxy::start(&bench, &app.url, &["--upstream-timeout", "1h"]);
    for client_leaves in [true, false] {
        let mut client =
            proxy.send("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n");
        let mut asked = app.next();
        read_until(asked.stream(), "a\n\r\n");
        match client_leaves {
            true => drop(client),
            false => assert_has(&client.send(b""), &["504 Gateway"]),
        }
        asked.await_close();
        proxy.await_metric("backlog 0.0");
    }
}

#[test]
fn each_failure_of_the_upstream_is_named() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &app.url, &["--upstream-timeout", "2s"]);
    let (mut waiting, silent) = (proxy.get("/"), app.next());
    let failures = [
        ("", "closed the connection without a reply"),
        ("hush\r\n\r\n", "not HTTP/1.1"),
        ("HTTP/1.1 500 Oops\r\nContent-Length: 9\r\n\r\nhush", "in the middle of its reply"),
    ];
    for (wire, why) in failures {
        let (mut client, mut asked) = (proxy.get("/"), app.next());
        asked.write(wire);
        _ = asked.stream().get_ref().shutdown(std::net::Shutdown::Write);
        assert_has(&client.send(b""), &["502 Bad Gateway", "bad_gateway", why]);
    }
    let (mut client, mut asked) = (proxy.get("/"), app.next());
    asked.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhalf\n\r\n");
    read_until(&mut client.0, "half\n\r\n");
    asked.hang_up();
    assert_eq!(read_until(&mut client.0, "0\r\n\r\n"), "", "a broken answer must not look whole");
    assert_has(&waiting.send(b""), &["504 Gateway", "gateway_timeout", "silent for 2s"]);
    silent.await_close();
    let (printed, results) = proxy.stop();
    assert_eq!(results.outcomes(), "504 502 502 502 reset");
    assert_has(&printed, &["1 attempt ended in 504: the upstream", "answer broke off"]);
    assert!(!printed.contains("hush"));
}

#[test]
fn an_upstream_that_is_down_gives_502_and_a_bad_one_is_refused() {
    // Bound, so that no other test takes the port, but not listening.
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap().to_string();
    let (bench, url) = (Bench::new(""), format!("http://{address}"));
    for (listen, url, why) in [
        ("0", format!("http://user:hush@{address}"), "no credentials or query"),
        ("0", format!("{url}/?hush"), "no credentials or query"),
        ("0", address.clone(), "must start with http://"),
        (&address, url.clone(), "the address that herdsim listens on"),
    ] {
        let ended = bench.start("serve", &["--listen", listen, "--upstream", &url]).wait();
        let is_told = ended.stderr.contains(why) && !ended.stderr.contains("hush");
        assert!(ended.code == Some(2) && is_told, "{ended:?}");
    }
    let proxy = Proxy::start(&bench, &url, &[]);
    assert_has(&proxy.get("/").send(b""), &["502 Bad Gateway", "the connection was refused"]);
    assert_has(&proxy.stop().0, &["requests get 502"]);
}

#[test]
fn only_a_harmless_request_is_sent_again_when_a_kept_connection_closes() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &app.url, &[]);
    // A request that has been put on a used connection, which then closes.
    let crossing = |method: &str| {
        crate::process::wait_for(|| {
            let mut client =
                proxy.send(&format!("{method} / HTTP/1.1\r\nIdempotency-Key: k\r\n\r\n"));
            let asked = app.next();
            if asked.earlier > 0 {
                asked.hang_up();
                return Some(client);
            }
            asked.answer("200 OK", "");
            client.send(b"");
            None
        })
    };
    let mut client = crossing("GET");
    app.next().answer("200 OK", "again");
    assert_has(&client.send(b""), &["again"]);
    assert_has(&crossing("POST").send(b""), &["502 Bad Gateway"]);
    assert!(app.is_idle());
    assert_eq!(proxy.stop().1.counts(["resent"]), [1]);
}
