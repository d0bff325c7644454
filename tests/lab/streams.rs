//! Real socket.io and server-sent events: herdsim as their client, and as a proxy between them.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::servers::{Server, curl, in_parallel, wait_until};
use crate::support::read_csv;

fn node(args: &[&str]) -> Command {
    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/streams.cjs")).args(args);
    node
}

fn app() -> Server {
    let listens = |server: &Server| server.read("stdout").contains("listening");
    Server::start(listens, |_, port| node(&["server", &port.to_string()]))
}

fn counts(log: &str) -> [usize; 3] {
    ["socket.io", "sse", "ping timeout"].map(|word| log.lines().filter(|it| *it == word).count())
}

const CLIENTS: &str = "duration = '9s'
    requests.events.path = '/events'
    requests.socket = {}
    [clients]
    io = { arrival = 'connected', count = 40, preset = 'socket.io', request = 'socket' }
    sse = { arrival = 'connected', count = 20, preset = 'eventsource', request = 'events' }";

#[test]
#[ignore = "needs nginx, openssl, curl and Node with the packages in package.json"]
fn herdsims_counts_equal_those_of_real_servers_behind_nginx() {
    in_parallel(&[("ws", ""), ("wss", "ssl")], |(scheme, tls)| {
        let app = app();
        let nginx = Server::nginx_with_tls(&format!(
            "server {{ LISTEN {tls}; location / {{
                proxy_pass {}; proxy_http_version 1.1;
                proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }} }}",
            app.url("")
        ));
        fs::write(nginx.file("clients.toml"), CLIENTS).unwrap();
        let mut run = Command::new(env!("CARGO_BIN_EXE_herdsim"));
        run.args(["run", "clients.toml", "--out", "out", "--target"]).current_dir(nginx.folder());
        run.arg(format!("{scheme}://127.0.0.1:{}", nginx.port));
        run.args((!tls.is_empty()).then_some("--cacert=ca.pem"));
        let run = std::thread::spawn(move || run.output().unwrap());
        let bins = || fs::read_to_string(nginx.file("out/timeseries.csv")).unwrap_or_default();
        wait_until("the run to start", || bins().lines().count() > 1);
        assert_eq!(counts(&app.read("stdout")), [40, 20, 0]);
        assert!(curl().arg(app.url("/drop")).status().unwrap().success());
        let ended = run.join().unwrap();
        assert!(matches!(ended.status.code(), Some(0 | 3)), "{ended:?}");

        assert_eq!(counts(&app.read("stdout")), [80, 40, 0]);
        for (row, count) in read_csv(&nginx.file("out/groups.csv")).iter().zip(["40", "20"]) {
            let columns = ["disconnects", "attempts", "succeeded", "connected_share"];
            assert_eq!(columns.map(|column| &row[column]), [count, count, count, "1"], "{row:?}");
        }
        // The connections that were open before the start, those of the attempts, and no others.
        assert_eq!(nginx.log(120).len(), 120);
    });
}

#[test]
#[ignore = "needs Node with the packages in package.json"]
fn real_clients_reconnect_through_the_proxy_after_a_deploy() {
    let app = app();
    // Node may be slow to start, so the proxy's clock starts only after it has.
    let mut clients =
        node(&["clients", "10"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    clients.stdout.as_mut().unwrap().read_exact(&mut [0; "loaded\n".len()]).unwrap();
    let mut proxy = Server::herdsim_with(
        "backend = { count = 2, workers = 1 }
        events.release = { at = '4s', deploy = { batch = 'all', surge = true, drain = '1s' } }",
        &["--upstream", &app.url("")],
    );
    clients.stdin.take().unwrap().write_all(proxy.url("").as_bytes()).unwrap();
    let ended = clients.wait_with_output().unwrap();
    assert!(ended.status.success(), "{ended:?}");
    proxy.interrupt();
    assert_eq!(counts(&String::from_utf8_lossy(&ended.stdout)), [20, 20, 0]);
    assert_eq!(counts(&app.read("stdout")), [20, 20, 0]);
    assert_eq!(read_csv(&proxy.file("out/summary.csv"))[0]["succeeded"], "40");
}
