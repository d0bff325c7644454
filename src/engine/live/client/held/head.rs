//! Sends a handshake, and judges the head of its reply.

use std::future::poll_fn;

use http::HeaderName;
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::engine::live::clock::Clock;
use crate::engine::live::http::{
    Connection, Failure, Framing, Header, ReplyProgress, ReplySink, Request, is_event_stream,
    poll_reply,
};
use crate::policy::hint;
use crate::policy::outcome::Outcome;
use crate::policy::reply::{ErrorCode, Reply};
use crate::scenario::Protocol;

/// A handshake that gave no connection.
pub enum Unopened {
    Refused(Box<Reply>),
    Failed(Failure),
}

impl From<Failure> for Unopened {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// A reply's head, and what came with it.
#[derive(Default)]
pub struct Head {
    status: Option<u16>,
    headers: Vec<(String, Vec<u8>)>,
    pub unread: Vec<u8>,
    pub has_ended: bool,
}

impl ReplySink for Head {
    fn head<'a>(&mut self, status: u16, headers: impl Iterator<Item = (&'a str, &'a [u8])>) {
        self.status = Some(status);
        self.headers = headers.map(|(name, value)| (name.into(), value.into())).collect();
    }

    fn body(&mut self, bytes: &[u8]) {
        self.unread.extend(bytes);
    }

    fn surplus(&mut self, bytes: &[u8]) {
        self.body(bytes);
    }
}

impl Head {
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.headers.iter().filter(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.as_slice())
    }

    pub fn without_headers(self) -> Self {
        Self { headers: Vec::new(), ..self }
    }

    /// Fills this in, and gives the framing of what follows. As in real clients, a refusal's body
    /// is not waited for.
    pub async fn exchange(
        &mut self,
        connection: &mut Connection,
        request: &Request,
        mut extra: Vec<Header>,
        protocol: Protocol,
        clock: Clock,
    ) -> Result<Framing, Unopened> {
        extra.retain(|header| header.0 != http::header::CONNECTION);
        let key = generate_key();
        if protocol == Protocol::WebSocket {
            let upgrade = [
                ("connection", "Upgrade"),
                ("upgrade", "websocket"),
                ("sec-websocket-version", "13"),
                ("sec-websocket-key", &key),
            ];
            extra
                .extend(upgrade.map(|(name, value)| (HeaderName::from_static(name), value.into())));
        }
        let (stream, bytes) = (connection.stream(), request.bytes(&extra, &request.body));
        let sent = async { stream.write_all(&bytes).await.and(stream.flush().await) };
        sent.await.map_err(|error| Failure::broken(&error, ReplyProgress::NotBegun))?;
        let mut framing = Framing::default();
        let status = loop {
            self.has_ended =
                poll_fn(|cx| poll_reply(stream, cx, &mut framing, self, bytes.len())).await?;
            if let Some(status) = self.status {
                break status;
            }
        };
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_slice()));
        let header = |name| self.values(name).next();
        let accept = || derive_accept_key(key.as_bytes());
        let (outcome, why) = match (protocol, status) {
            (Protocol::WebSocket, 101)
                if header("sec-websocket-accept") == Some(accept().as_bytes()) =>
            {
                return Ok(framing);
            }
            (Protocol::Sse, 200) if header("content-type").is_some_and(is_event_stream) => {
                return Ok(framing.without_limit());
            }
            _ if status != 101 && !Outcome::Status(status).is_success() => {
                return Err(Unopened::Refused(Box::new(Reply {
                    hints: hint::read_headers(headers, clock.epoch, clock.now()).hints,
                    code: ErrorCode::in_body(&self.unread),
                    ..Reply::new(Outcome::Status(status))
                })));
            }
            (Protocol::WebSocket, 101) => {
                (Outcome::ProtocolError, "the upgrade has a wrong Sec-WebSocket-Accept".into())
            }
            (Protocol::WebSocket, _) => (
                Outcome::ProtocolError,
                format!(
                    "the server answered {status}, and did not upgrade to a WebSocket. Check the path, and that any proxy passes `Upgrade` on"
                ),
            ),
            // EventSource never tries again after this, and no retry rule matches this outcome.
            (Protocol::Sse, _) => {
                (Outcome::Rejected(status), "the reply is no text/event-stream".into())
            }
        };
        Err(Failure::new(outcome, why).into())
    }
}
