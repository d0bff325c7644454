//! Targets pass as they were written, and an answer's URLs and cookies lead back to the proxy.

use std::io::Write;

use super::Proxy;
use super::app::{App, read_until};
use crate::assert_has;
use crate::process::Bench;

#[test]
fn a_target_that_nginx_passes_on_reaches_the_app_however_its_request_comes() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &app.url, &[]);
    // A body that looks like a request must pass untouched.
    let body = "GET /<a> HTTP/1.1\r\n\r\n";
    let endings = [
        format!("Content-Length: 21\r\n\r\n{body}"),
        format!("Transfer-Encoding: chunked\r\n\r\n15;x\r\n{body}\r\n0\r\nT: 1\r\n\r\n"),
        format!("Content-Length: 21\r\n\r\n{body}"),
    ];
    for target in [r#"/a?f={"a":1}"#, "/a?x=1<2", "/`a`?`", "/<a>|^\\", "/é?é"] {
        let requests = endings.iter().map(|ending| format!("POST {target} HTTP/1.1\r\n{ending}"));
        let requests = Vec::from_iter(requests);
        let (mut alone, mut pipelined) = (proxy.send(&requests[0]), None);
        for number in 0..4 {
            let mut asked = app.next();
            assert!(asked.head.starts_with(&format!("POST {target} HTTP")), "{}", asked.head);
            assert!(read_until(asked.stream(), "\r\n\r\n").ends_with(body));
            if asked.head.contains("chunked") {
                read_until(asked.stream(), "0\r\n\r\n");
            }
            asked.answer("200 OK", "");
            let pipelined = pipelined.get_or_insert_with(|| proxy.send(&requests.concat()));
            assert_has(&if number == 0 { &mut alone } else { pipelined }.send(b""), &["200 OK"]);
        }
    }
    let mut client = proxy.send("GET http://other.test/caf");
    client.0.get_mut().write_all(b"\xE9?<#part HTTP/1.0\r\n\r\n").unwrap();
    assert_has(&app.next().head, &["GET /caf%E9?< HTTP/1.1"]);
}

#[test]
fn urls_and_cookies_lose_the_upstreams_host_and_path() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start(&bench, &format!("{}/v1", app.url), &[]);
    let (whole, schemeless) = (app.url.to_uppercase(), &app.url["http:".len()..]);
    for (name, sent, passed) in [
        ("location", "/v1?page=2", "/?page=2"),
        ("location", "/v1#top", "/#top"),
        ("location", &format!("{whole}/v1"), "/"),
        ("location", &format!("{schemeless}/v1/a"), "/a"),
        ("location", "/v1/a?next=http://other.test/", "/a?next=http://other.test/"),
        ("location", "/v10", "/v10"),
        ("location", "a/v1", "a/v1"),
        ("location", "?page=2", "?page=2"),
        ("content-location", "/v1/a.json", "/a.json"),
        ("refresh", "5; url=/v1/a?b=c", "5; url=/a?b=c"),
        ("set-cookie", "a=1; Path=/v1; HttpOnly", "a=1; Path=/; HttpOnly"),
        ("set-cookie", "path=/v1;path=/v1/a; Domain=127.0.0.1", "path=/v1;path=/a"),
        ("set-cookie", "a=1; Path=/; Domain=other.test", "a=1; Path=/; Domain=other.test"),
    ] {
        let reply = proxy.relay(&app, &format!("200 OK\r\n{name}: {sent}"), "");
        assert_has(&reply, &[&format!("\n{name}: {passed}\r\n")]);
    }
}
