//! A distinct secret is given in every way there is, to every command that writes files.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use portable_pty::{CommandBuilder, PtySize};

use crate::process::{Bench, wait_for};
use crate::{assert_clean, clean_output};

const SCENARIO: &str = r#"
duration = "1s"
observed.attempts.file = "seen.csv"
[clients.app]
count = 2
arrival = "constant"
rate = "20/s"
first_request = "login"
request = "page"
[clients.replayed]
arrival = "trace"
file = "trace.csv"
request = "plain"
[requests.login]
path = "/bot1:hush01/login?key=hush02"
body = '{"user": "{{user}}", "app": "hush03"}'
capture = { token = "/token" }
[requests.page]
path = "/items/{{item}}?page={{call}}"
headers = { X-Key = "hush04", Authorization = "Bearer {{token}}" } # was hush-comment
[requests.plain]
method = "GET"
[requests.socket]
send = ["hush-message"]
[backend]
workers = 1
service = "60ms"
[variants.first]
[variants.second]
requests.page.headers.X-Key = "hush05"
"#;
const SET: [&str; 2] = ["--set", "requests.page.headers.X-Set=hush06"];
const SHARD_KEY: &str = "hush-is-the-shard-key";
/// The secrets that are numbered from 1, all of which the server must get.
const ON_THE_WIRE: usize = 17;

type Wire = Arc<Mutex<String>>;

/// Its replies give secrets too.
fn server() -> (String, Wire) {
    let (listener, wire) = (TcpListener::bind("127.0.0.1:0").unwrap(), Wire::default());
    let (address, all) = (listener.local_addr().unwrap().to_string(), Arc::clone(&wire));
    let body = r#"{"token": "hush07"}"#;
    let reply = format!(
        "HTTP/1.1 200 OK\r\nSet-Cookie: id=hush17; Path=/\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (all, reply) = (Arc::clone(&all), reply.clone());
            thread::spawn(move || {
                let (mut reader, mut head) = (BufReader::new(&stream), String::new());
                while let Ok(1..) = reader.read_line(&mut head) {
                    if head.ends_with("\r\n\r\n") {
                        let length =
                            head.lines().find_map(|it| it.strip_prefix("content-length: "));
                        let length = length.map_or(0, |it| it.parse().unwrap());
                        _ = (&mut reader).take(length).read_to_string(&mut head);
                        all.lock().unwrap().push_str(&(std::mem::take(&mut head) + "\n"));
                        _ = (&stream).write_all(reply.as_bytes());
                    }
                }
            });
        }
    });
    (address, wire)
}

fn planted() -> Bench {
    let bench = Bench::new(SCENARIO);
    for (name, text) in [
        ("seen.csv", "t_s,attempts\n0,20\n0.25,20\n0.5,20\n0.75,20\n"),
        ("trace.csv", "t_ms,key,path\n0,hush08,/hush09\n"),
        ("users.csv", "user\nhush10\n"),
        ("body.txt", "hush11"),
    ] {
        fs::write(bench.path(name), text).unwrap();
    }
    bench
}

fn assert_folder_clean(folder: &Path) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => assert_folder_clean(&path),
            false => assert_clean(&fs::read_to_string(&path).unwrap(), &path),
        }
    }
}

/// Runs it on a terminal, makes an event by hand, and gives all that was drawn.
fn on_a_terminal(bench: &Bench, args: &[&str], replay: &str) -> String {
    let size = PtySize { rows: 50, cols: 200, ..PtySize::default() };
    let terminal = portable_pty::native_pty_system().openpty(size).unwrap();
    let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_herdsim"));
    command.args(args);
    command.cwd(bench.folder.path());
    command.env("TERM", "xterm-256color");
    let mut child = terminal.slave.spawn_command(command).unwrap();
    drop(terminal.slave);
    let mut screen = terminal.master.try_clone_reader().unwrap();
    let drawn = thread::spawn(move || {
        let mut bytes = Vec::new();
        _ = screen.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let mut keys = terminal.master.take_writer().unwrap();
    let mut press_until = |key: &[u8], is_done: &mut dyn FnMut() -> bool| {
        wait_for(|| {
            _ = keys.write_all(key);
            thread::sleep(std::time::Duration::from_millis(200));
            is_done().then_some(())
        })
    };
    press_until(b"B", &mut || bench.path(replay).exists());
    press_until(b"q", &mut || child.try_wait().unwrap().is_some());
    drawn.join().unwrap()
}

#[test]
fn no_secret_reaches_a_file_or_the_screen() {
    let (bench, (address, wire)) = (planted(), server());
    let url = format!("http://me:hush@{address}/hush12?key=hush13");
    let upstream = format!("http://{address}/hush-upstream");
    let target = "--pause=0s --attempts --data users.csv --var item=hush14 -H X-Option:hush15 \
                  --client-header X-Client --before true;#hush-before";
    let start = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    let live = format!("run scenario.toml --target {url} {target}");
    let run = |command: &str| {
        let mut args = Vec::from_iter(command.split_whitespace());
        if args[1] == "scenario.toml" {
            args.extend(SET);
        }
        let (code, text) = clean_output(&bench, &args);
        assert!(matches!(code, 0 | 1 | 3), "{command}: {text}");
    };
    fs::create_dir(bench.path("out")).unwrap();
    let at_once = [
        format!("{live} --out out/run"),
        format!(
            "{live} --variant first --shard 1/1 --start-at {start} --before-time 0s \
             --shard-key {SHARD_KEY} --out out/shard"
        ),
        format!("run {url} -q 5 -z 500ms -d @body.txt --out out/file"),
        format!(
            "run {url} -q 5 -z 500ms -d hush16 --set requests.a.headers.A=hush-a --out out/url"
        ),
        format!("serve scenario.toml --listen 0 --upstream {upstream} --attempts --out out/proxy"),
        "run scenario.toml --seeds 1 --out out/built-in".into(),
        format!("probe {url} --requests 2 -H X-Option:hush15 --json"),
    ];
    thread::scope(|scope| {
        at_once.iter().for_each(|command| _ = scope.spawn(|| run(command)));
        let shown = format!("{live} --set duration=60s --out out/tui");
        let args = Vec::from_iter(shown.split_whitespace().chain(SET));
        let drawn = on_a_terminal(&bench, &args, "out/tui/replay.toml");
        assert!(drawn.contains(&address), "{drawn}");
        assert_clean(&drawn, "the terminal");
    });
    for command in [
        "check scenario.toml",
        "sim scenario.toml --attempts --format json --out out/sim",
        "sweep scenario.toml --vary clients.app.count=1,2 --seeds 1 --out out/sweep",
        "advise scenario.toml --seeds 1 --out out/advise",
        "audit scenario.toml --set backend.service=1ms --for 1s --out out/audit",
        "fit scenario.toml --vary clients.app.rate=10/s..40/s --effort 0.1 --out out/fit",
        "merge out/shard --out out/merged",
        "compare out/run out/sim out/url --out out/compared",
        "view out/run",
    ] {
        run(command);
    }

    assert_folder_clean(&bench.path("out"));
    for written in
        ["advise/advised.toml", "fit/fitted.toml", "tui/replay.toml", "url/scenario.toml"]
    {
        assert!(bench.text(&format!("out/{written}")).contains("--var hidden_set_"), "{written}");
    }
    let wire = wire.lock().unwrap();
    (1..=ON_THE_WIRE)
        .for_each(|it| assert!(wire.contains(&format!("hush{it:02}")), "{it}: {wire}"));
}

#[test]
fn a_scenario_that_herdsim_wrote_sends_the_same_once_it_is_given_what_it_asks_for() {
    let bench = planted();
    let scenario = herdsim::scenario::Scenario::load(bench.path("scenario.toml").to_str().unwrap());
    let overrides = herdsim::scenario::Overrides::parse(&SET[1..]).unwrap();
    let written = scenario.unwrap().to_toml(&[("second", &overrides)]).unwrap();
    fs::write(bench.path("written.toml"), &written).unwrap();
    assert!(
        written.contains("Bearer {{token}}") && written.contains("/items/{{item}}?page={{call}}")
    );
    let vars = [
        ("login_path", "bot1:hush01"),
        ("login_query", "key=hush02"),
        ("login_body", r#"{"user": "{{user}}", "app": "hush03"}"#),
        ("second_page_x_key", "hush05"),
        ("set_page_x_set", "hush06"),
    ];
    vars.iter()
        .for_each(|it| assert!(written.contains(&format!("--var hidden_{}=", it.0)), "{written}"));
    let vars = vars.map(|(name, text)| format!("--var=hidden_{name}={text}"));
    let sent = |args: &[&str]| {
        let (address, wire) = server();
        let target = format!("--target=http://{address}");
        let usual = ["run", &target, "--variant=second", "--data=users.csv", "--var=item=7"];
        let (code, text) = clean_output(&bench, &[&usual, args].concat());
        let wire = wire.lock().unwrap().replace(&address, "");
        let lines = wire.lines().map(|line| line.split("?page=").next().unwrap().to_string());
        (code, text, BTreeSet::from_iter(lines))
    };
    let (code, text, _) = sent(&["written.toml"]);
    assert!(code == 2 && text.contains("--var hidden_login_path=TEXT"), "{text}");
    let again = Vec::from_iter(vars.iter().map(String::as_str).chain(["written.toml"]));
    let (original, again) = thread::scope(|scope| {
        let original = scope.spawn(|| sent(&["scenario.toml", SET[0], SET[1]]).2);
        let again = sent(&again).2;
        (original.join().unwrap(), again)
    });
    assert!(original.contains("x-key: hush05") && original == again, "{original:?} {again:?}");
}

#[test]
fn an_error_in_a_scenario_quotes_no_secret() {
    for mistake in [
        "header = { X-Key = 'hush' }",
        "headers = { X-Key = 'hush', Host = 'a' } # or hush",
        "headers = ['X-Key: hush']",
        "headers = 'X-Key: hush'",
        "headers = { 'X-Key: hush' = '' }",
        "headers = { X-Key: 'hush' }",
        "headers = { X-Key = \"hush }",
        "headers = { X-Key = “hush” }",
        "headers.X-Key = Bearer hush",
        "headers.X-Key = 'hush {{'",
        "headers.X-Key = 'hush'\nheaders.X-Key = 'hush'",
        "[requests.a.headers]\npriority = hush",
        "[requests.a.headers]\nX-Key: hush==",
        "body = { key = 'hush' }",
        "body = {\"key\": \"hush\"}",
        "body = \"{\"key\": \"hush\"}\"",
        "body = '''\nhush\n{{\nhush'''",
        "body = \"\"\"\nkey=hush\\q\n\"\"\"",
        "body = '''\nhush",
        "path = 'http://me:hush@a/hush?hush'",
        "url = 'http://a/hush'",
        "-H 'X-Key: hush'",
        "[requests]\nb = { then = 'c', body = 'hush' }",
        "[requests]\nb = { then = 'a' body = 'hush' }",
        "[clients.app.headers]\nX-Key = 'hush'",
        "[events.e]\nat = '1s'\nset.requests.a.body = 'hush'",
    ] {
        let start = "duration = '2s'\n[clients.app]\narrival = 'once'\nrequest = 'a'\n[requests.a]";
        let bench = Bench::new(&format!("{start}\n{mistake}"));
        let (code, text) = clean_output(&bench, &["check", "scenario.toml"]);
        assert!(code == 2 && text.contains("--> scenario.toml:"), "{mistake}: {text}");
    }
    let bench = planted();
    for args in [
        &["check", "--set", "requests.page.header.X-Key=hush"][..],
        &["check", "--set", "requests.logn.headers.X-Key=hush"],
        &["check", "--set", "requests.page.headers.X-Key: hush"],
        &["check", "--set", "requests.page.headers.X-Key: Bearer hush=="],
        &["check", "--set", "requests.page.body={\"key\": \"hush\"}"],
        &["check", "requests.page.body=hush"],
        &["sweep", "--vary", "requests.page.headers.X-Key=hush1,hush2"],
        &["sweep", "--vary", "requests.page={body='hush1'},{body='hush2'}"],
        &["fit", "--vary", "requests.page.body=hush1..hush2"],
        &["sim", "http://127.0.0.1:1/bot1:hush/send"],
        &["sim", "127.0.0.1:1/hush"],
    ] {
        let args = [&[args[0], "scenario.toml"], &args[1..]].concat();
        assert_eq!(clean_output(&bench, &args).0, 2, "{args:?}");
    }
    let plain = Bench::new("duration = 5s\n[requests.a]\nbody = 'hush'");
    let (_, text) = clean_output(&plain, &["check", "scenario.toml"]);
    assert!(text.contains("| duration = 5s") && text.contains("quotes: \"5s\""), "{text}");
}
