//! Kinds of request on the wire: templates, values, captures, `--before` and one-line runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::process::{Bench, Ended, number, wait_for};
use crate::said;
use crate::support::herdsim;

/// A request as hyper read it.
#[derive(Clone, Debug)]
pub struct Got {
    pub head: http::request::Parts,
    pub body: String,
    pub peer: SocketAddr,
}

impl Got {
    pub fn line(&self) -> String {
        format!("{} {}", self.head.method, self.head.uri)
    }

    pub fn header(&self, name: &str) -> &str {
        self.head.headers.get(name).map_or("", |it| str::from_utf8(it.as_bytes()).unwrap())
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl From<(u16, String)> for Answer {
    fn from((status, body): (u16, String)) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }
}

pub struct App {
    pub address: SocketAddr,
    got: Arc<Mutex<Vec<Got>>>,
}

impl App {
    pub fn new<A: Into<Answer> + 'static>(answer: fn(&Got) -> A) -> Self {
        Self::at(([127, 0, 0, 1], 0).into(), answer)
    }

    /// A server that keeps connections alive. Its refusals ask for a wait of 1 s.
    pub fn at<A: Into<Answer> + 'static>(address: SocketAddr, answer: fn(&Got) -> A) -> Self {
        let listener = herdsim::engine::live::listen(address).unwrap();
        let app = Self { address: listener.local_addr().unwrap(), got: Arc::default() };
        let all = Arc::clone(&app.got);
        let reply = move |request: http::Request<hyper::body::Incoming>, peer| {
            let all = Arc::clone(&all);
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap().to_bytes();
                let got = Got { head, body: String::from_utf8_lossy(&body).into(), peer };
                let Answer { status, headers, body } = answer(&got).into();
                all.lock().unwrap().push(got);
                let reply = http::Response::builder().status(status).header("retry-after", "1");
                let reply = headers.into_iter().fold(reply, |reply, it| reply.header(it.0, it.1));
                reply.body(Full::new(Bytes::from(body)))
            }
        };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                while let Ok((stream, peer)) = listener.accept().await {
                    let reply = reply.clone();
                    let service = service_fn(move |request| reply(request, peer));
                    let server = hyper::server::conn::http1::Builder::new();
                    tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
                }
            });
        });
        app
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn got(&self) -> Vec<Got> {
        self.got.lock().unwrap().clone()
    }
}

pub fn ok(_: &Got) -> (u16, String) {
    (200, String::new())
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into()
}

fn once(count: usize, requests: &str) -> Bench {
    Bench::new(&format!(
        "duration = \"2s\"\n[clients.app]\ncount = {count}\narrival = \"once\"\n{requests}"
    ))
}

/// The message of a run that must be refused before it sends anything.
pub fn refusal(bench: &Bench, args: &[&str]) -> String {
    let app = App::new(ok);
    let ended = bench.start("run", &[&["--target", &app.url("/")], args].concat()).wait();
    assert!(ended.code == Some(2) && app.got().is_empty(), "{ended:?}");
    assert!(!bench.path("out").exists() && !ended.stderr.contains("hush"), "{ended:?}");
    ended.stderr
}

#[test]
fn hostile_values_arrive_as_text() {
    let values =
        ["a&b=c#d?e", "\"q\" 'x' \\", "//127.0.0.9/x", "%2F +é", "{{client}}", "a..b", "<x/>"];
    let bench = once(
        values.len(),
        r#"request = "json"
        [requests.json]
        path = "/items/{{v}}/of?q={{v}}&n={{client}}"
        headers = { X-Value = "is {{v}}" }
        body = '{"v": "{{v}}", "lines": "{{lines}}", "n": {{client}}}'
        then = "form"
        [requests.form]
        path = "/form?lines={{lines}}"
        body = "v={{v}}&n={{client}}&lines={{lines}}""#,
    );
    let mut file = csv::Writer::from_path(bench.path("v.csv")).unwrap();
    ["v"].iter().chain(&values).for_each(|value| file.write_record([value]).unwrap());
    drop(file);
    let (app, lines) = (App::new(ok), "../\r\nHost: other\r\n\r\n");
    let var = format!("lines={lines}");
    bench.run(&["--target", &app.url("/v1/?key=k"), "--data", "v.csv", "--var", &var]);
    let pairs = |text: &str| -> Value {
        text.split('&')
            .map(|it| it.split_once('=').unwrap())
            .map(|it| (it.0, decoded(it.1)))
            .collect()
    };
    assert_eq!(app.got().len(), 2 * values.len());
    for got in app.got() {
        assert_eq!(got.head.method, "POST");
        assert_eq!(got.header("host"), app.address.to_string());
        let query = pairs(got.head.uri.query().unwrap());
        let client = |of: &Value| of["n"].as_str().unwrap().parse::<usize>().unwrap();
        if got.head.uri.path() == "/v1/form" {
            let (form, n) = (pairs(&got.body), client(&pairs(&got.body)));
            assert_eq!(form, json!({ "v": values[n - 1], "n": n.to_string(), "lines": lines }));
            assert_eq!(query, json!({ "key": "k", "lines": lines }));
            continue;
        }
        let (n, value) = (client(&query), values[client(&query) - 1]);
        let steps = Vec::from_iter(got.head.uri.path().split('/').map(decoded));
        assert_eq!(steps, ["", "v1", "items", value, "of"]);
        assert_eq!(query, json!({ "key": "k", "q": value, "n": n.to_string() }));
        assert_eq!(got.header("x-value"), format!("is {value}"));
        assert_eq!(got.header("content-type"), "application/json");
        let body: Value = serde_json::from_str(&got.body).unwrap();
        assert_eq!(body, json!({ "v": value, "lines": lines, "n": n }));
    }
}

#[test]
fn a_value_that_no_escape_makes_safe_is_refused() {
    for (request, value, why) in [
        ("path = '/a/{{v}}'", "../hush", "`.` or `..`"),
        ("path = '/a/{{v}}'", "hush\\..", "`.` or `..`"),
        ("path = '/{{v}}/a'", "", "is empty"),
        ("headers.X-A = '{{v}}'", "hush\r\nHost: other", "line break"),
        ("headers.Cookie = 'a={{v}}'", "hush; admin=1", "another cookie"),
        ("body = '{\"a\": {{v}}}'", "1, \"hush\": 2", "needs quotes"),
        ("body = '{\"a\": \"\\{{v}}\"}'", "hush", "part of an escape"),
        ("body = '{{v}}'\nheaders.Content-Type = 'multipart/form-data'", "hush", "cannot encode"),
        ("path = '/{{other}}'", "hush", "`{{other}}` has no value"),
    ] {
        let said = refusal(
            &once(1, &format!("[requests.a]\n{request}")),
            &["--var", &format!("v={value}")],
        );
        assert!(said.contains(why), "{request}: {said}");
    }
    let bench = once(1, "[requests.a]\npath = '/{{v}}'");
    fs::write(bench.path("v.csv"), "v\nfine\nhush/../..\n").unwrap();
    assert!(refusal(&bench, &["--data", "v.csv"]).contains("`v` on line 3 of --data"));
}

#[test]
fn a_scenario_cannot_say_where_a_request_goes() {
    for (request, why) in [
        ("path = 'http://127.0.0.9/'", "must start with `/`"),
        ("path = '//127.0.0.9/'", "cannot name a host"),
        ("path = '@127.0.0.9/'", "must start with `/`"),
        ("path = '/a/%2e%2E/b'", "`.` or `..`"),
        ("method = 'connect'", "not an HTTP method"),
        ("headers.HOST = 'other'", "where a request goes"),
        ("headers.X-Forwarded-Host = 'other'", "where a request goes"),
        ("headers.X-A = \"a\\r\\nHost: other\"", "line break"),
        ("headers.Content-Length = '0'", "frames each request"),
        ("[events.e]\nat = '1s'\nset.requests.a.path = '/b'", "an event cannot change"),
    ] {
        let said = refusal(&once(1, &format!("[requests.a]\n{request}")), &[]);
        assert!(said.contains(why), "{request}: {said}");
    }
}

const LOGINS: &str = r#"
duration = "2s"
[clients.app]
count = 5
arrival = "loop"
think = "100ms"
until = "1500ms"
first_request = "login"
request = "browse"
[requests.login]
path = "/login?key=hush1"
body = '{"user": "{{user}}", "password": "{{password}}", "app": "hush2"}'
capture = { token = "/auth/token" }
[requests.browse]
path = "/me/{{user}}"
headers = { Authorization = "Bearer {{token}}", X-Key = "{{key}}", X-Other = "hush3" }
"#;

fn logins(got: &Got) -> (u16, String) {
    let Ok(body) = serde_json::from_str::<Value>(&got.body) else { return ok(got) };
    let token = |token: String| json!({ "auth": { "token": token } }).to_string();
    (
        200,
        match body["user"].as_str().unwrap() {
            "hush-html" => "<p>hush4".into(),
            "hush-none" => r#"{"hush5": 1}"#.into(),
            "hush-lines" => token("hush6\r\nHost: other".into()),
            user => token(format!("of-{user}")),
        },
    )
}

#[test]
fn a_login_feeds_its_own_clients_calls_and_no_value_is_shown() {
    let (app, bench) = (App::new(logins), Bench::new(LOGINS));
    let rows = ["ann", "bob", "html", "none", "lines"].map(|it| format!("hush-{it};hush7\r\n"));
    fs::write(bench.path("u.csv"), format!("\u{feff}User;Password\r\n{}", rows.concat())).unwrap();
    let before = ["--before", "echo hush8", "--pause", "0s"];
    let values = ["--data", "u.csv", "--var", "key=hush9", "--attempts"];
    bench.run(&[&["--target", &app.url("")], &before[..], &values].concat());

    let (logins, calls): (Vec<_>, Vec<_>) =
        app.got().into_iter().partition(|it| it.head.method == "POST");
    let callers =
        BTreeSet::from_iter(calls.iter().map(|it| (it.line(), it.header("authorization"))));
    let expected =
        [("GET /me/hush-ann", "Bearer of-hush-ann"), ("GET /me/hush-bob", "Bearer of-hush-bob")];
    assert_eq!(callers, expected.map(|it| (it.0.to_string(), it.1)).into());
    assert_eq!(logins.iter().filter(|it| it.body.contains("hush-ann")).count(), 1);
    let rows = bench.rows("requests.csv");
    let login = rows.iter().find(|row| row["request"] == "login").unwrap();
    assert_eq!([number(login, "succeeded"), number(login, "attempts")], [2.0, logins.len() as f64]);
    for why in ["the reply is not JSON", "is missing", "has a line break"] {
        assert!(said(&bench, why), "{why}");
    }
    let files = fs::read_dir(bench.path("out")).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([bench.path("stdout"), bench.path("stderr")]) {
        assert!(!fs::read_to_string(&path).unwrap().contains("hush"), "{}", path.display());
    }
}

#[test]
fn a_value_that_a_client_may_not_have_captured_yet_is_refused() {
    let bench = Bench::new(&LOGINS.replace("first_request = \"login\"\n", ""));
    let said = refusal(&bench, &["--var=user=a", "--var=password=b", "--var=key=c"]);
    assert!(said.contains("`{{token}}` before `login` has captured it"), "{said}");
}

#[test]
fn success_says_which_statuses_count_and_saved_results_agree() {
    let app = App::new(|got| (got.head.uri.path()[1..].parse().unwrap(), String::new()));
    let bench = once(
        3,
        "request = 'gone'\nretry = { max_attempts = 3, on = [404] }\n\
         [requests.gone]\npath = '/404'\nsuccess = ['2xx', 404]\nthen = 'made'\n\
         [requests.made]\npath = '/200'\nsuccess = 201",
    );
    bench.run(&["--target", &app.url("/")]);
    let row = &bench.rows("summary.csv")[0];
    assert_eq!(["attempts", "succeeded", "gave_up"].map(|it| number(row, it)), [6.0, 3.0, 3.0]);
    assert!(said(&bench, "404 (a success)") && said(&bench, "200 (a failure)"));
    let saved = herdsim(bench.folder.path()).args(["compare", "out", "--format=json"]).output();
    let saved: Value = serde_json::from_slice(&saved.unwrap().stdout).unwrap();
    assert_eq!(saved["variants"][0]["statuses"], json!({ "404_accepted": 3, "200_rejected": 3 }));
}

#[test]
fn a_retry_has_its_calls_number_and_its_own() {
    let app = App::new(|got| (if got.line().ends_with("/1") { 500 } else { 200 }, String::new()));
    let bench = once(2, "retry = { max_attempts = 2, base = '10ms', on_hint = 'ignore' }");
    bench.run(&["--target", &app.url("/{{call}}/{{attempt}}")]);
    let lines = BTreeSet::from_iter(app.got().iter().map(Got::line));
    assert_eq!(lines, ["GET /1/1", "GET /1/2", "GET /2/1", "GET /2/2"].map(String::from).into());
}

#[test]
fn data_is_still_curls_body_where_nothing_is_templated() {
    let app = App::new(ok);
    once(1, "").run(&["--target", &app.url("/"), "--data", "a=1"]);
    assert_eq!((app.got()[0].line(), &*app.got()[0].body), ("POST /".into(), "a=1"));
    assert!(refusal(&once(1, ""), &["--data", "users.csv"]).contains("no request has a {{NAME}}"));
}

#[test]
fn before_runs_for_each_variant_and_seed_and_its_failure_keeps_the_rest() {
    let (app, bench) = (App::new(ok), once(2, "[variants.a]\n[variants.'b; c']"));
    let command =
        "echo \"$HERDSIM_VARIANT $HERDSIM_SEED\" >> calls; echo oops; [ $(wc -l < calls) -lt 4 ]";
    let args = [
        "--target",
        &app.url("/"),
        "--before",
        command,
        "--pause=0s",
        "--seeds=3",
        "--set=duration=500ms",
    ];
    let ended = bench.start("run", &args).wait();
    assert_eq!(bench.text("calls"), "a 1\nb; c 1\na 2\nb; c 2\n");
    assert!(ended.code == Some(4) && ended.stderr.ends_with("It wrote:\noops\n"), "{ended:?}");
    assert!(said(&bench, "The run stopped at variant b; c, seed 2"));
    assert_eq!((bench.rows("summary.csv").len(), app.got().len()), (3, 6));
    assert!(
        bench.run_json()["variants"][1].get("same_as").is_none()
            && !ended.stderr.contains("exactly")
    );
}

#[test]
fn a_signal_ends_before_and_all_that_it_has_started() {
    let (app, bench) = (App::new(ok), once(1, ""));
    let script = "trap ': > cleaned; exit' TERM; sleep 200 & echo $! > began; wait";
    fs::write(bench.path("set-up.sh"), script).unwrap();
    let running =
        bench.start("run", &["--target", &app.url("/"), "--before", "sh set-up.sh && true"]);
    let sleeper = wait_for(|| bench.text("began").strip_suffix('\n').map(String::from));
    running.signal("TERM");
    assert_eq!((running.wait().code, app.got().len()), (Some(143), 0));
    let state = fs::read_to_string(format!("/proc/{sleeper}/stat")).unwrap_or_default();
    assert!(
        bench.path("cleaned").exists() && (state.is_empty() || state.contains(") Z")),
        "{state}"
    );
}

#[test]
fn a_body_from_a_file_is_filled_in_if_any_of_its_names_has_a_value() {
    for (args, body, note) in [
        (&["--var", "user=b\"ob"][..], r#"{"user":"b\"ob"}"#, ""),
        (&["--data", "users.csv"], r#"{"user":"ann"}"#, ""),
        (&["--var", "usr=bob"], r#"{"user":"{{user}}"}"#, "No request has a {{usr}}"),
    ] {
        let (app, bench) = (App::new(ok), once(1, ""));
        fs::write(bench.path("body.json"), r#"{"user":"{{user}}"}"#).unwrap();
        fs::write(bench.path("users.csv"), "user\nann").unwrap();
        let usual = ["--target", &app.url("/"), "-d", "@body.json", "--set=duration=500ms"];
        let said = bench.run(&[&usual, args].concat()).stderr;
        assert_eq!(app.got()[0].body, body);
        assert!(said.contains(note) && said.contains("sent as it is") != note.is_empty(), "{said}");
    }
}

pub fn one_line(bench: &Bench, args: &[&str]) -> Ended {
    let output =
        herdsim(bench.folder.path()).args(["run", "--out=out"]).args(args).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let ended = Ended {
        code: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    };
    assert!(matches!(ended.code, Some(0 | 3)), "{ended:?}");
    ended
}

#[test]
fn a_url_is_a_load_test_whose_scenario_is_kept() {
    let app = App::new(|got| (if got.line().ends_with('0') { 429 } else { 200 }, String::new()));
    let bench = Bench::new("");
    let ended = one_line(
        &bench,
        &[&app.url("/{{call}}"), "-q", "20", "-z", "2s", "--set=clients.app.until=1s"],
    );
    let words = Vec::from_iter(ended.stdout.split_whitespace()).join(" ");
    for expected in ["10 requests a second: 20 in 2 s", "200 18 90% 9 ", "429 2 10% 1 "] {
        assert!(words.contains(expected), "{expected}: {}", ended.stdout);
    }
    assert!(!bench.text("out/scenario.toml").contains("127.0.0.1"));
    herdsim(bench.folder.path())
        .args(["sim", "out/scenario.toml", "--out=again"])
        .assert()
        .success();
    assert_eq!(crate::support::read_csv(&bench.path("again/summary.csv"))[0]["calls"], "20");
}

#[test]
fn a_one_line_run_whose_replies_are_all_401_says_so_once_and_no_more() {
    let (app, bench) = (App::new(|_| (401, String::new())), Bench::new(""));
    let ended = one_line(&bench, &[&app.url("/"), "-q40", "-n20"]);
    let said = format!("{}{}", ended.stdout, ended.stderr);
    // A busy host may make the run not valid, and then nothing is concluded.
    assert!(ended.code == Some(3) || said.contains("Every reply is 401"), "{said}");
    assert!(
        ["recover", "base", "variant", "seed"].iter().all(|word| !said.contains(word)),
        "{said}"
    );
    let lines = Vec::from_iter(said.lines().filter(|line| !line.is_empty()));
    assert_eq!(BTreeSet::from_iter(&lines).len(), lines.len(), "{said}");
}

#[test]
fn with_a_preset_a_closed_loop_obeys_retry_after() {
    let (app, bench) = (App::new(|_| (429, String::new())), Bench::new(""));
    one_line(&bench, &[&app.url("/"), "-c3", "-z1900ms", "--preset=curl"]);
    let mut by_connection = BTreeMap::new();
    app.got().iter().for_each(|got| *by_connection.entry(got.peer).or_insert(0) += 1);
    assert!(
        by_connection.len() == 3 && by_connection.values().all(|it| *it <= 2),
        "{by_connection:?}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn connections_age_and_go_to_every_address_that_answers() {
    let first = App::new(ok);
    let port = first.address.port();
    let second = App::at(([127, 0, 0, 2], port).into(), ok);
    // Bound but not listening, so that the port is ours and refuses.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&SocketAddr::from(([127, 0, 0, 3], port)).into()).unwrap();
    let resolve = format!("app.test:{port}:127.0.0.3,127.0.0.1,127.0.0.2");
    let bench = Bench::new(
        "duration = '3s'\nclients.app = { arrival = 'loop', think = '200ms', connection = 'per_client' }",
    );
    let url = format!("http://app.test:{port}/");
    let ended =
        bench.run(&["--target", &url, "--resolve", &resolve, "--connection-lifetime=150ms"]);
    assert!(ended.stderr.contains(&format!("at 127.0.0.1:{port} and 127.0.0.2:{port},")));
    let all = [first.got(), second.got()];
    assert!(all[0].len().abs_diff(all[1].len()) <= 2 && all[1].len() >= 2);
    let all = all.concat();
    assert_eq!(BTreeSet::from_iter(all.iter().map(|got| got.peer)).len(), all.len());
}
