//! An open WebSocket or stream of events. Messages may hold secrets, so no failure repeats one.

use std::future::poll_fn;

use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::head::Head;
use crate::engine::live::http::{
    Connection, Failure, Framing, MESSAGE_TOO_LONG, Stream, poll_reply, websocket,
};
use crate::policy::outcome::Outcome;
use crate::scenario::{Protocol, StreamSpec};

pub enum Session<'a> {
    WebSocket(Box<WebSocketStream<&'a mut dyn Stream>>),
    Events(Box<Events<'a>>),
}

pub struct Events<'a> {
    stream: &'a mut dyn Stream,
    framing: Framing,
    received: Head,
}

impl<'a> Session<'a> {
    pub async fn new(
        connection: &'a mut Connection,
        protocol: Protocol,
        head: Head,
        framing: Framing,
    ) -> Self {
        let stream = connection.stream();
        match protocol {
            Protocol::WebSocket => {
                Self::WebSocket(Box::new(websocket(stream, head.unread, Role::Client).await))
            }
            Protocol::Sse => {
                Self::Events(Box::new(Events { stream, framing, received: head.without_headers() }))
            }
        }
    }

    pub async fn send(&mut self, text: String) -> Result<(), Failure> {
        let Self::WebSocket(socket) = self else { return Ok(()) };
        socket.send(text.into()).await.map_err(failure)
    }

    /// Reads, and answers heartbeats, until a message holds `wanted`. With none, it can only fail.
    pub async fn read_until(
        &mut self,
        wanted: Option<&str>,
        spec: &StreamSpec,
    ) -> Result<(), Failure> {
        match self {
            Self::WebSocket(socket) => loop {
                let (answer, is_ready) = match socket.next().await {
                    Some(Ok(Message::Close(frame))) => {
                        // One try at the closing frame that answers it.
                        socket.flush().now_or_never();
                        let code = frame.map(|frame| format!(" with code {}", frame.code));
                        let why =
                            format!("the server closed the WebSocket{}", code.unwrap_or_default());
                        return Err(Failure::new(Outcome::Reset, why));
                    }
                    Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                    Some(Ok(message)) => {
                        let data = message.into_data();
                        (
                            spec.answers.iter().find(|it| data == it.0.as_bytes()),
                            holds(&data, wanted),
                        )
                    }
                    Some(Err(error)) => return Err(failure(error)),
                    None => return Err(failure(Error::ConnectionClosed)),
                };
                if let Some((_, answer)) = answer {
                    Box::pin(socket.send(answer.as_str().into())).await.map_err(failure)?;
                }
                if is_ready {
                    return Ok(());
                }
            },
            Self::Events(events) => loop {
                let Events { stream, framing, received } = &mut **events;
                if holds(&received.unread, wanted) {
                    return Ok(());
                }
                // What is wanted may be split between two reads.
                let kept = received.unread.len().saturating_sub(wanted.map_or(0, str::len));
                received.unread = received.unread.split_off(kept);
                if received.has_ended {
                    return Err(Failure::new(Outcome::Reset, "the server ended the stream"));
                }
                let read = poll_fn(|cx| poll_reply(*stream, cx, framing, received, 0)).await;
                received.has_ended = read?;
            },
        }
    }
}

fn holds(message: &[u8], wanted: Option<&str>) -> bool {
    wanted.is_some_and(|text| String::from_utf8_lossy(message).contains(text))
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Io(error) => Failure::of_io(&error, Outcome::Reset),
        Error::ConnectionClosed
        | Error::AlreadyClosed
        | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
            Failure::new(Outcome::Reset, "the server closed the connection")
        }
        Error::Capacity(_) => Failure::new(Outcome::ProtocolError, MESSAGE_TOO_LONG),
        _ => Failure::new(Outcome::ProtocolError, "the server sent a malformed WebSocket frame"),
    }
}
