//! WebSockets and streams of events, from the built-in server and through the proxy.

use std::io::{Read, Write};
use std::net::TcpStream;

use tokio_tungstenite::tungstenite::{self, Message};

use super::Proxy;
use super::app::{App, read_until};
use crate::process::Bench;
use crate::{Client, assert_has};

/// The key is that of RFC 6455 section 1.3.
const UPGRADE: &str = "GET /chat HTTP/1.1\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Protocol: chat, other\r\n";
const EVENTS: &str = "GET /events HTTP/1.1\r\nAccept: text/event-stream\r\n\r\n";
/// The second is left to hyper.
const ENDINGS: [&str; 2] = ["\r\n", "Content-Length: 00\r\n\r\n"];

fn is_closed(client: &mut Client) -> bool {
    client.0.read_to_end(&mut Vec::new()).is_ok()
}

#[test]
fn the_proxy_passes_both_through_with_no_worker_until_the_scenario_closes_them() {
    for action in ["drop_connections = true", "deploy.batch = 1"] {
        let scenario = format!("backend.workers = 1\nevents.a = {{ at = '3s', {action} }}");
        let (bench, app) = (Bench::new(&scenario), App::start());
        let proxy = Proxy::start(&bench, &app.url, &["--upstream-timeout", "1s"]);
        let mut open = Vec::from_iter(ENDINGS.map(|ending| {
            let (mut client, mut asked) = (proxy.send(&format!("{UPGRADE}{ending}")), app.next());
            assert_has(&asked.head, &["upgrade: websocket", "connection: upgrade", "-key: dGhl"]);
            asked.write(
                "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: a\r\n\r\nfirst\n",
            );
            assert_has(&client.send(b""), &["101 Switching", "upgrade: websocket", "-accept: a"]);
            assert_eq!(read_until(&mut client.0, "\n"), "first\n");
            client.0.get_mut().write_all(b"hush\n").unwrap();
            assert_eq!(read_until(asked.stream(), "\n"), "hush\n");
            (client, asked)
        }));
        let (mut client, mut asked) = (proxy.send(EVENTS), app.next());
        asked.write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: hush\n\n");
        read_until(&mut client.0, "data: hush\n\n");
        open.push((client, asked));
        for (mut client, asked) in open {
            assert!(is_closed(&mut client));
            asked.await_close();
        }
        proxy.await_metric("backlog 0.0");
        let (printed, results) = proxy.stop();
        assert_eq!(results.outcomes(), "101_accepted 101_accepted 200");
        assert!(bench.rows("timeseries.csv").iter().any(|bin| bin["connected"] == "3"));
        assert!(!printed.contains("hush"));
    }
}

#[test]
fn a_connection_takes_its_place_on_an_instance_only_while_it_is_open() {
    let (bench, app) = (Bench::new("backend.max_connections = 1"), App::start());
    let proxy = Proxy::start(&bench, &app.url, &[]);
    let upgrade = format!("{UPGRADE}\r\n");
    let mut declined = proxy.send(&upgrade);
    app.next().answer("200 OK", "a page");
    assert_has(&declined.send(b""), &["a page"]);
    for client_closes in [true, false, true] {
        let (mut client, mut asked) = (proxy.send(&upgrade), app.next());
        asked.write("HTTP/1.1 101 Go\r\n\r\n");
        assert_has(&client.send(b""), &["101 Switching"]);
        assert_has(&proxy.send(EVENTS).send(b""), &["503 Service"]);
        if client_closes {
            drop(client);
            asked.await_close();
        } else {
            asked.hang_up();
            assert!(is_closed(&mut client));
        }
    }
}

#[test]
fn the_built_in_server_speaks_both() {
    let bench = Bench::new("");
    let serving = bench.start("serve", &["--listen", "0"]);
    let address = serving.address("Serving");
    for ending in ENDINGS {
        let reply = Client::connect(&address).send(format!("{UPGRADE}{ending}").as_bytes());
        assert_has(
            &reply,
            &["101 Sw", "accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", "protocol: chat\r\n"],
        );
    }
    let reply = Client::connect(&address).send(EVENTS.as_bytes());
    assert_has(&reply, &["200 OK", "content-type: text/event-stream"]);
    let stream = TcpStream::connect(&address).unwrap();
    let (mut socket, _) = tungstenite::client(format!("ws://{address}/"), stream).unwrap();
    socket.send("unanswered".into()).unwrap();
    socket.send(Message::Ping("there?".into())).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Pong("there?".into()));
    socket.close(None).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Close(None));
}
