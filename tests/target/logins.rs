//! Cookies, redirects, captures and logging in again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::sync::Mutex;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use serde_json::json;

use crate::process::{Bench, number};
use crate::requests::{Answer, App, Got, ok, one_line, refusal};
use crate::said;
use crate::support::data;

fn answer(status: u16, headers: &[(&'static str, &str)], body: impl Into<Vec<u8>>) -> Answer {
    let headers = headers.iter().map(|it| (it.0, it.1.into())).collect();
    Answer { status, headers, body: body.into() }
}

fn packed(coding: &str, text: &str) -> Answer {
    let (text, level, mut body) = (text.as_bytes(), Compression::fast(), Vec::new());
    match coding {
        "deflate" => ZlibEncoder::new(text, level).read_to_end(&mut body),
        "Deflate" => DeflateEncoder::new(text, level).read_to_end(&mut body),
        _ => GzEncoder::new(text, level).read_to_end(&mut body),
    }
    .unwrap();
    answer(200, &[("content-encoding", coding)], body)
}

/// How often each token has been used. It is good for four requests.
static TOKENS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn shop(got: &Got) -> Answer {
    let session = ("set-cookie", "sid=s1; Path=/; HttpOnly");
    let allowed = |is_allowed| answer(if is_allowed { 200 } else { 401 }, &[], "{}");
    let mut tokens = TOKENS.lock().unwrap();
    match got.head.uri.path() {
        "/cookie-login" => answer(200, &[session], "{}"),
        "/form-login" => answer(302, &[("location", "/account"), session], ""),
        "/account" => allowed(got.header("cookie") == "sid=s1"),
        "/token" => {
            tokens.push(0);
            let body = json!({ "access_token": tokens.len() - 1 }).to_string();
            match got.header("accept-encoding") {
                "" => answer(200, &[], body),
                coding => packed(coding, &body),
            }
        }
        "/short" => {
            let uses = &mut tokens[got.header("authorization")[7..].parse::<usize>().unwrap()];
            *uses += 1;
            allowed(*uses <= 4)
        }
        _ => answer(200, &[], ""),
    }
}

/// Runs a scenario of `tests/data/logins`, and counts the requests for each path.
fn case(name: &str, args: &[&str]) -> (Bench, BTreeMap<String, usize>) {
    let scenario = fs::read_to_string(data(&format!("logins/{name}.toml"))).unwrap();
    let (app, bench) = (App::new(shop), Bench::new(&scenario));
    // So that no call is cut short by the end.
    let usual = ["--target", &app.url(""), "--set=duration=2s", "--set=clients.app.until=1500ms"];
    bench.run(&[&usual, args].concat());
    let mut paths = BTreeMap::new();
    app.got().iter().for_each(|got| *paths.entry(got.head.uri.path().into()).or_default() += 1);
    (bench, paths)
}

fn count(bench: &Bench, column: &str) -> usize {
    number(&bench.rows("summary.csv")[0], column) as usize
}

#[test]
fn a_login_s_cookie_is_sent_back_unless_the_group_keeps_none() {
    let (bench, paths) = case("cookie", &[]);
    assert!(paths["/cookie-login"] == 2 && paths["/account"] > 2, "{paths:?}");
    assert_eq!(count(&bench, "succeeded"), count(&bench, "attempts"));
    let (bench, paths) = case("cookie", &["--set=clients.app.cookies=false"]);
    assert_eq!(count(&bench, "succeeded"), paths["/cookie-login"]);
}

#[test]
fn a_login_that_redirects_is_followed_on_request_and_otherwise_names_the_key() {
    let (bench, paths) = case("form-redirect", &[]);
    let note = format!("{} attempts of", paths["/form-login"]);
    assert!(said(&bench, &note) && said(&bench, "requests.login.follow_redirects = true"));
    let (bench, paths) = case("form-redirect", &["--set=requests.login.follow_redirects=true"]);
    assert_eq!([paths["/form-login"], paths["/account"]], [2, count(&bench, "attempts")]);
    assert!(count(&bench, "gave_up") == 0 && said(&bench, "followed 2 redirects"));
}

#[test]
fn a_client_whose_token_has_expired_logs_in_again_and_loses_no_call() {
    let (bench, paths) = case("expiry", &[]);
    let refused = count(&bench, "http_other");
    assert!(refused >= 2 && said(&bench, &format!("first_request {refused} times")));
    assert_eq!([paths["/token"], count(&bench, "gave_up")], [2 + refused, 0]);
    assert_eq!(bench.rows("summary.csv")[0]["recovered"], "true");
}

#[test]
fn a_capture_reads_a_compressed_reply() {
    let (bench, paths) = case("gzip", &["-H", "Accept-Encoding: gzip"]);
    assert!(paths["/token"] == 2 && paths["/ok"] > 2 && count(&bench, "gave_up") == 0);
}

#[test]
fn a_header_taken_for_json_is_told_how_to_be_captured() {
    let (bench, _) = case("capture-cookie", &[]);
    assert!(bench.text("stderr").contains(r#"capture.sid = { header = "Set-Cookie" }"#));
    let bench = Bench::new(&bench.text("scenario.toml").replace("/Set-Cookie", "Set-Cookie"));
    assert!(refusal(&bench, &[]).contains(r#"{ header = "Set-Cookie" } for a header"#));
    let as_told = "--set=requests.login.capture.sid={header='Set-Cookie'}";
    let (bench, paths) = case("capture-cookie", &[as_told]);
    assert!(paths["/account"] > 2 && count(&bench, "gave_up") == 0);
}

/// One client for each of some kinds of request, named from `k0` on, which makes it once.
fn one_each(kinds: &[String], more: &str) -> Bench {
    let table = |(number, kind)| {
        format!(
            "clients.k{number} = {{ arrival = 'once', request = 'k{number}' }}\nrequests.k{number} = {{ {kind} }}\n"
        )
    };
    let tables = String::from_iter(kinds.iter().enumerate().map(table));
    Bench::new(&format!("duration = '2s'\n{tables}{more}"))
}

#[test]
fn a_capture_reads_headers_and_text_within_its_limit() {
    let app = App::new(|got| match got.head.uri.path() {
        "/page" => answer(
            200,
            &[("content-type", "text/html")],
            r#"<input name="csrf" value="a&#43;b&amp;c&d">"#,
        ),
        "/headers" => answer(200, &[("set-cookie", "a=1"), ("set-cookie", "xsrf=x2; Path=/x")], ""),
        "/moved" => answer(303, &[("location", "/page"), ("x-token", "t3")], ""),
        "/bomb" => packed("gzip", &format!("v=hush{}", " ".repeat(1 << 20))),
        path => packed(&path[1..], &format!("v={}", &path[1..])),
    });
    let kinds = [
        ("page", r#"{ regex = 'name="csrf" value="([^"]+)"' }"#),
        ("headers", "{ header = 'Set-Cookie', regex = '^xsrf=([^;]+)' }"),
        ("moved", "{ header = 'x-token' }"),
        ("deflate", "{ regex = '(?<=v=).*' }"),
        ("Deflate", "{ regex = 'v=(.*)' }"),
        ("br", "{ regex = 'v=(.*)' }"),
        ("bomb", "{ regex = 'v=(hush)' }"),
        ("gzip", "{ regex = 'w=(.*)' }"),
    ]
    .map(|(path, capture)| format!("path = '/{path}', capture.v = {capture}, then = 'use'"));
    let bench = one_each(&kinds, "requests.use = { path = '/use', headers.X-V = '{{v}}' }");
    bench.run(&["--target", &app.url(""), "-L"]);
    let got = app.got();
    let used = got.iter().filter(|it| it.line() == "GET /use").map(|it| it.header("x-v"));
    assert_eq!(BTreeSet::from_iter(used), ["a+b&c&d", "x2", "t3", "deflate", "Deflate"].into());
    for why in ["not by gzip or deflate", "longer than 1 MiB", "has no match"] {
        assert!(said(&bench, why), "{why}");
    }
}

#[test]
fn redirects_change_the_method_as_in_browsers_and_never_leave_the_origin() {
    let app = App::new(|got| {
        let location = got.header("x-to").replace("HOST", got.header("host"));
        match got.head.uri.path().strip_prefix("/v1/").and_then(|it| it.parse().ok()) {
            Some(status) => answer(status, &[("location", &location)], "moved"),
            None => answer(200, &[], ""),
        }
    });
    let other = App::new(ok);
    let elsewhere = format!("//{}/", other.address);
    let kinds = [
        ("POST", 301, "a?x=1#top"),
        ("PUT", 302, "../b"),
        ("PUT", 303, "http://HOST/c"),
        ("POST", 307, "/d"),
        ("DELETE", 308, "/e f"),
        ("POST", 302, &elsewhere),
        ("POST", 302, "https://HOST/"),
        ("PATCH", 307, "/v1/307"),
    ]
    .map(|(method, status, to)| {
        format!("method = '{method}', path = '/{status}', body = 'b=1', headers.X-To = '{to}'")
    });
    let bench = one_each(&kinds, "");
    bench.run(&["--target", &app.url("/v1"), "-L"]);
    let (first, followed): (Vec<_>, Vec<_>) =
        app.got().into_iter().partition(|it| it.line().contains("/v1/30"));
    assert!(followed.iter().all(|it| it.body.is_empty() == it.header("content-type").is_empty()));
    let followed =
        BTreeSet::from_iter(followed.iter().map(|it| format!("{} {}", it.line(), it.body)));
    let expected = ["GET /v1/a?x=1 ", "PUT /b b=1", "GET /c ", "POST /d b=1", "DELETE /e%20f b=1"];
    assert_eq!(followed, expected.map(String::from).into());
    assert_eq!([first.len(), other.got().len()], [8 + 20, 0]);
    assert_eq!(["attempts", "succeeded"].map(|it| count(&bench, it)), [8, 5]);
    for note in ["followed 25 redirects", "after 20 others", "another scheme, host or port"] {
        assert!(said(&bench, note), "{note}");
    }
}

#[test]
fn cookies_keep_to_their_client_path_domain_and_lifetime() {
    let app = App::new(|got| {
        let own = format!("own={}; Path=/", got.header("x-client"));
        let cookies: &[&str] = match got.head.uri.path() {
            "/a/set" => &[
                &own,
                "dir=1",
                "deep=1; Path=/a/b",
                "wide=1; Domain=.shop.test; Path=/",
                "gone=1; Path=/",
                "mine=theirs; Path=/",
                "old=1; Path=/; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
                "hush=1; Domain=other.test; Path=/",
                "hush=1; Secure; Path=/",
            ],
            "/a/b/c" => &["gone=; Path=/; Max-Age=0", "wide=2; Domain=.shop.test; Path=/"],
            _ => &[],
        };
        answer(200, &Vec::from_iter(cookies.iter().map(|it| ("set-cookie", *it))), "")
    });
    let bench = Bench::new(
        "duration = '2s'
        clients.app = { arrival = 'once', count = 2, request = 'a' }
        [requests]
        a = { path = '/a/set', then = 'b' }
        b = { path = '/a/b/c?q=1', then = 'c' }
        c = { path = '/a/bc', then = 'd' }
        d = { path = '/ab', headers.Cookie = 'mine=mine' }",
    );
    bench.run(&[
        "--target",
        &app.url(""),
        "-H",
        "Host: www.shop.test",
        "-H",
        "X-Client: {{client}}",
    ]);
    for client in ["1", "2"] {
        let got =
            Vec::from_iter(app.got().into_iter().filter(|it| it.header("x-client") == client));
        assert!(got.iter().all(|it| it.head.headers.get_all("cookie").iter().count() <= 1));
        let expected = [
            String::new(),
            format!("deep=1; dir=1; own={client}; wide=1; gone=1; mine=theirs"),
            format!("dir=1; own={client}; wide=2; mine=theirs"),
            format!("mine=mine; own={client}; wide=2"),
        ];
        assert_eq!(Vec::from_iter(got.iter().map(|it| it.header("cookie"))), expected);
    }
    assert!(said(&bench, "refused 2 cookies, for a Domain") && said(&bench, "for being Secure"));
}

#[test]
fn a_count_of_calls_takes_whole_paths_from_a_file_at_a_url_with_no_scheme() {
    let (app, bench) = (App::new(ok), Bench::new(""));
    let (url, paths) = (format!("{}/{{{{url}}}}?k=1", app.address), data("logins/paths.csv"));
    one_line(&bench, &[&url, "-n5", "-c3", "--data", paths.to_str().unwrap(), "--rows=call"]);
    let mut lines = Vec::from_iter(app.got().iter().map(Got::line));
    lines.sort();
    assert_eq!(
        lines,
        [&["GET /shop/items/1?k=1"; 3][..], &["GET /shop/items/2?x=1&k=1"; 2]].concat()
    );
    let saved = herdsim::results::open(&bench.path("out")).unwrap();
    assert!(
        saved.info.complete && count(&bench, "succeeded") == 5 && count(&bench, "elapsed_s") < 10
    );

    for value in ["//127.0.0.9/hush", "/a/../hush"] {
        let bench = one_each(&["path = '{{v}}'".into()], "");
        assert!(refusal(&bench, &["--var", &format!("v={value}")]).contains("cannot"));
    }
}

#[test]
fn a_file_with_no_header_is_read_with_columns() {
    let (app, bench, users) = (App::new(ok), Bench::new(""), data("logins/no-header.csv"));
    let values = ["--data", users.to_str().unwrap(), "--columns=user,password", "--var=dir=a/b"];
    let url = app.url("/{{dir}}/{{user}}/{{password}}");
    let ended = one_line(&bench, &[&[&url, "-n4", "-q50", "--rows=call"][..], &values].concat());
    let lines = BTreeSet::from_iter(app.got().iter().map(Got::line));
    assert_eq!(lines, ["GET /a%2Fb/ann/pw1", "GET /a%2Fb/bo/pw2"].map(String::from).into());
    assert!(app.got().len() == 4 && ended.stderr.contains("{{dir}} is sent as %2F"), "{ended:?}");
    let bench = one_each(&["path = '/{{user}}'".into()], "");
    assert!(refusal(&bench, &values[..2]).contains("--columns"));
}
