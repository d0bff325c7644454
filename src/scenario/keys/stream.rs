//! What a connected group's connections are on the wire, which matters only against a real server.

use super::http::Path;
use crate::scenario::error::{Place, Result};
use crate::scenario::field::{Keys, keys};
use crate::scenario::key_types::*;
use crate::scenario::section::RequestPart;
use crate::scenario::tree::{Entry, Node, Value};
use crate::units::Secret;

keys! {
    /// A kind has them, and so has a group, so that a preset can supply them.
    MessageKeys("messages", Role::Plain) {
        send: Messages, "With `--target`: the messages that a WebSocket sends once it opens. They may hold `{{NAME}}`";
        ready: String, "With `--target`: text that a message must hold before the client counts as connected";
        answers: Map, "With `--target`: replies to heartbeats, such as `{ \"2\" = \"3\" }`";
    }
    StreamKeys("stream", Role::Plain) {
        protocol: Choice<Protocol> = "websocket", "`connected`: what the connections are in a live run";
        path: Path, "`connected`: the path of a handshake, unless its kind of request has one. So it is with the next three keys";
        messages: MessageKeys;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    WebSocket,
    Sse,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StreamSpec {
    pub protocol: Protocol,
    /// For a kind of request that has none.
    pub path: Option<Secret>,
    pub send: Vec<Secret>,
    pub ready: Option<String>,
    /// Each heartbeat, and the reply to it.
    pub answers: Vec<(String, String)>,
}

/// One message, or a list of them. A comma is part of a message.
pub struct Messages;

key_types! {
    Messages(Shape::Secret(RequestPart::Messages)) -> Vec<Secret> = |entry| {
        let read = |node: &Node| super::http::Body::read(&entry.with(node.clone()));
        match &entry.node.value {
            Value::List(items) => items.iter().map(read).collect(),
            _ => Ok(vec![read(&entry.node)?]),
        }
    };
}

pub(super) fn stream(group: &StreamKeys, kind: Option<&MessageKeys>) -> Result<StreamSpec> {
    let (general, own) = (&group.messages, kind.unwrap_or(&group.messages));
    let answer = |entry: &Entry| Ok((entry.key.clone(), entry.node.text()?.into()));
    let (send, answers) = (own.send.or(&general.send), own.answers.or(&general.answers));
    let protocol = group.protocol.get()?;
    if protocol == Protocol::Sse {
        let must = "be left out: a client of server-sent events sends nothing";
        send.require(!send.is_set(), must)?;
        answers.require(!answers.is_set(), must)?;
    }
    let ready = own.ready.or(&general.ready);
    Ok(StreamSpec {
        protocol,
        path: group.path.optional()?,
        send: send.optional()?.unwrap_or_default(),
        ready: ready.optional()?,
        answers: answers.get()?.iter().map(answer).collect::<Result<_>>()?,
    })
}

/// Where an event's `set` changes one of these keys, which are fixed when the run starts.
pub fn changed_by_event(tree: &Node) -> Option<&Place> {
    let sets = tree.get("events")?.entries().iter().filter_map(|event| event.node.get("set"));
    let tables = sets.flat_map(|set| [set.get("clients"), set.get("requests")]).flatten();
    let mut keys = tables.flat_map(Node::entries).flat_map(|table| table.node.entries());
    keys.find(|key| StreamKeys::SECTION.key(&key.key).is_some()).map(|key| &key.key_place)
}
