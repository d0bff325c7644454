//! Connected clients against a server that misbehaves in another way at each path.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Sender, channel};
use std::thread;

use tokio_tungstenite::tungstenite::WebSocket;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::process::{Bench, number};
use crate::{said, silence};

/// It tells `heard` of each message that it gets.
fn server(heard: Sender<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let heard = heard.clone();
            thread::spawn(move || answer(stream, &heard));
        }
    });
    url
}

fn answer(mut stream: TcpStream, heard: &Sender<String>) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let key = head.iter().find_map(|line| line.strip_prefix("sec-websocket-key: "));
    let accept = derive_accept_key(key.unwrap_or_default().as_bytes());
    let upgrade = format!("HTTP/1.1 101 Go\r\nSec-WebSocket-Accept: {accept}\r\n\r\n");
    let (upgrade, path) = (upgrade.as_bytes(), head.first()?.split(' ').nth(1)?);
    let events = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n\r\n";
    let (start, then): (&[u8], &[u8]) = match path {
        "/page" | "/html" => (b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n", b"hush"),
        "/refusal" => (b"HTTP/1.1 503 Busy\r\n\r\n", b"hush"),
        "/accept" => (b"HTTP/1.1 101 Go\r\nSec-WebSocket-Accept: hush\r\n\r\n", b""),
        "/huge" => (upgrade, b"\x82\x7f\x00\x00\x01\x00\x00\x00\x00\x00hush"),
        "/malformed" => (upgrade, b"\xf3\x04hush"),
        "/fragments" => (upgrade, b"\x01\x04hush"),
        "/closing" => (upgrade, b"\x81\x05hello\x88\x06\x03\xf4hush"),
        "/events" => (events, b"data: hush hello\n\n"),
        "/chat" => (upgrade, b"\x81\x04ping\x81\x0ahush hello"),
        _ => (upgrade, b"\x81\x04hush"),
    };
    stream.write_all(&[start, then].concat()).ok()?;
    match path {
        "/page" | "/refusal" | "/fragments" => loop {
            stream.write_all(&[b"\x00\x7d".as_slice(), &[b'x'; 125]].concat().repeat(500)).ok()?;
        },
        // More than an ordinary reply may be.
        "/events" => (0..70).try_for_each(|_| stream.write_all(&[b':'; 1 << 20])).ok()?,
        "/chat" => {
            let mut socket = WebSocket::from_raw_socket(&stream, Role::Server, None);
            while let Ok(message) = socket.read() {
                heard.send(message.to_string()).ok()?;
            }
            heard.send("closed".into()).ok()?;
        }
        _ => {}
    }
    silence(&mut stream);
    Some(())
}

fn group(name: &str, more: &str) -> String {
    format!(
        "[requests.{name}]\npath = '/{name}'\n\
         [clients.{name}]\narrival = 'connected'\ncount = 1\nrequest = '{name}'\nready = 'hello'\n{more}\n"
    )
}

#[test]
fn each_fault_of_a_server_has_a_named_outcome_and_no_message_is_kept() {
    let cases = [
        ("page", "protocol_error", "did not upgrade to a WebSocket"),
        ("refusal", "503", ""),
        ("accept", "protocol_error", "a wrong Sec-WebSocket-Accept"),
        ("mute", "timeout", "no message held"),
        ("huge", "protocol_error", "a message of over 1 MiB"),
        ("fragments", "protocol_error", "a message of over 1 MiB"),
        ("malformed", "protocol_error", "a malformed WebSocket frame"),
        ("html", "200_rejected", "is no text/event-stream"),
    ];
    let groups = cases.map(|(name, ..)| {
        let protocol = if name == "html" { "sse" } else { "websocket" };
        group(
            name,
            &format!(
                "timeout = '1500ms'\nreconnect = '0s'\nretry = 'none'\nprotocol = '{protocol}'"
            ),
        )
    });
    let bench = Bench::new(&format!("duration = '2s'\n{}", groups.concat()));
    bench.run(&["--target", &server(channel().0), "--attempts"]);
    let attempts = bench.rows("attempts.csv");
    for (name, outcome, cause) in cases {
        let of_group = attempts.iter().filter(|row| row["group"] == name);
        assert_eq!(Vec::from_iter(of_group.map(|row| &row["outcome"])), [outcome], "{name}");
        assert!(said(&bench, cause), "{name}");
    }
    assert_eq!(number(&bench.rows("summary.csv")[0], "stranded"), 8.0);
    assert_keeps_no_message(&bench);
}

#[test]
fn clients_greet_answer_heartbeats_and_drop_their_own_connections() {
    let scenario = [
        "duration = '3s'\nevents.drop = { at = '1s', drop_connections = true }\n",
        &group(
            "chat",
            "reconnect = '0s'\nsend = ['42[\"{{name}}\",{{client}}]']\nanswers.ping = 'pong'",
        ),
        &group("events", "reconnect = '1h'\nprotocol = 'sse'"),
        &group("closing", "reconnect = '1h'"),
    ];
    let ((heard, messages), bench) = (channel(), Bench::new(&scenario.concat()));
    bench.run(&["--target", &server(heard), "--var", "name=hush\""]);
    let mut messages = Vec::from_iter(messages.iter().take(6));
    messages.sort();
    let greeting = r#"42["hush\"",1]"#;
    assert_eq!(messages, [greeting, greeting, "closed", "closed", "pong", "pong"]);
    let groups = bench.rows("groups.csv");
    let column = |name| Vec::from_iter(groups.iter().map(|row| number(row, name)));
    assert_eq!((column("disconnects"), column("succeeded")), (vec![1.0; 3], vec![1.0, 0.0, 0.0]));
    // The stream lasted until the event, however long it was.
    assert_eq!(column("offline_s")[1], 2.0);
    assert!(said(&bench, "lost 1 connection: the server closed the WebSocket with code 1012"));
    assert_keeps_no_message(&bench);
}

fn assert_keeps_no_message(bench: &Bench) {
    let files = std::fs::read_dir(bench.path("out")).unwrap().map(|file| file.unwrap().path());
    for path in files.chain([bench.path("stdout"), bench.path("stderr")]) {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("hush"),
            "{path:?}"
        );
    }
}
