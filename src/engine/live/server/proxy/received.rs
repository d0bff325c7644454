//! The upstream's answer as it arrives. It may hold secrets, so it has no `Debug`.

use super::hop_by_hop::{is_hop_by_hop, lowered, named_in};
use super::rewrite;
use crate::engine::live::clock::Clock;
use crate::engine::live::http::{ReplySink, is_event_stream, items};
use crate::engine::live::server::message::Headers;
use crate::policy::hint;
use crate::policy::outcome::Outcome;
use crate::policy::reply::{ErrorCode, Reply};

#[derive(Default)]
pub struct Received {
    /// Absent until the head has come.
    pub status: Option<u16>,
    /// Those that go on to the client.
    pub headers: Headers,
    pub needs_rewriting: bool,
    /// What has come of the body and has not been taken yet.
    pub body: Vec<u8>,
    /// Server-sent events need have no end, so a client that stops reading them has not failed.
    pub is_event_stream: bool,
    /// Why it cannot be passed on, if it cannot.
    pub fault: Option<&'static str>,
}

impl Received {
    /// What the model needs to know of it.
    pub fn reply(&self, clock: Clock) -> Reply {
        let outcome = match self.status {
            Some(101) => Outcome::OK,
            status => status.map_or(Outcome::Reset, Outcome::Status),
        };
        let mut reply = Reply { relayed: true, ..Reply::new(outcome) };
        if !outcome.is_success() {
            reply.hints = hint::read_headers(self.headers.iter(), clock.epoch, clock.now()).hints;
            reply.code = ErrorCode::in_body(&self.body);
        }
        reply
    }
}

impl ReplySink for Received {
    fn head<'a>(&mut self, status: u16, headers: impl Iterator<Item = (&'a str, &'a [u8])>) {
        self.status = Some(status);
        let (mut unwanted, mut buffer) = (Vec::new(), String::new());
        self.headers = Headers::new();
        for (name, mut value) in headers {
            let name = lowered(name, &mut buffer);
            match name {
                "connection" => unwanted.extend(named_in(value)),
                "transfer-encoding" => {
                    // It goes before any length (RFC 9112 section 6.3).
                    unwanted.push("content-length".into());
                    if !items(value).all(|coding| coding.eq_ignore_ascii_case(b"chunked")) {
                        self.fault = Some("the reply has a transfer coding other than chunked");
                    }
                }
                // The framing has checked that any repeats agree.
                "content-length" if self.headers.has_length => continue,
                "content-length" => value = items(value).next().unwrap_or_default(),
                "content-type" => self.is_event_stream = is_event_stream(value),
                _ => self.needs_rewriting |= rewrite::may_change(name),
            }
            match value.contains(&b'\n') {
                _ if is_hop_by_hop(name) => {}
                true => self.headers.add(name, &unfolded(value)),
                false => self.headers.add(name, value),
            }
        }
        if !unwanted.is_empty() {
            unwanted.sort_unstable();
            self.headers
                .remove(|name| unwanted.binary_search_by(|it| it.as_str().cmp(name)).is_ok());
        }
    }

    fn body(&mut self, bytes: &[u8]) {
        self.body.extend_from_slice(bytes);
    }

    fn surplus(&mut self, bytes: &[u8]) {
        if self.status == Some(101) {
            self.body(bytes);
        }
    }
}

/// A proxy joins a header that is folded over several lines (RFC 9112 section 5.2).
fn unfolded(value: &[u8]) -> Vec<u8> {
    let lines = value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    Vec::from_iter(lines).join(&b' ')
}
