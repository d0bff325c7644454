//! What a kind of request is on the wire, which matters only against a real server.

use std::ops::RangeInclusive;

use http::{HeaderName, HeaderValue, Method};

use super::capture::{self, CaptureSpec};
use crate::scenario::error::{Place, Result};
use crate::scenario::field::{KeyType, Keys, keys};
use crate::scenario::key_types::*;
use crate::scenario::section::RequestPart;
use crate::scenario::template::{self, is_one_name};
use crate::scenario::tree::{Entry, Node};
use crate::units::Secret;

keys! {
    HttpKeys("http", Role::Plain) {
        method: Node, "With `--target`: the method. By default it is POST if the kind has a `body`, and otherwise the command line's. `serve` tells kinds apart by it and by `path`";
        path: Path, "With `--target`: the path and query, joined to the target's. Like `headers` and `body`, it may hold `{{NAME}}`";
        headers: Headers, "With `--target`: headers, on top of the command line's. An empty value removes one";
        body: Body, "With `--target`: the body";
        capture: Map, "With `--target`: values that the client keeps from a reply. Each is a JSON pointer, as in `capture.token = \"/access_token\"`, or a table with a `header`, a `regex` or both";
        follow_redirects: bool, "With `--target`: whether an attempt follows the redirects that stay on the target's origin. By default it does under `-L`";
        success: List<Statuses>, "With `--target` or `--upstream`: the statuses that count as a success, such as `[\"2xx\", 404]`. By default they are 2xx and 304";
    }
}

/// Headers that say how a message is framed, or how its connection is used.
const OF_THE_WIRE: [&str; 7] = [
    "content-length",
    "transfer-encoding",
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "upgrade",
];

/// One kind's request. What is absent comes from the command line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpSpec {
    pub method: Option<Method>,
    pub path: Option<Secret>,
    pub headers: Vec<(HeaderName, Secret)>,
    pub body: Option<Secret>,
    /// By each value's name.
    pub capture: Vec<(String, CaptureSpec)>,
    pub follow_redirects: Option<bool>,
    pub success: Option<Vec<RangeInclusive<u16>>>,
}

/// One status, or a class of them.
pub struct Statuses;
pub struct Path;
pub struct Headers;
/// Any text that is sent, and so may be secret.
pub struct Body;

key_types! {
    Path(Shape::Secret(RequestPart::Path)) -> Secret = |entry| path(&entry.node);
    Headers(Shape::Secret(RequestPart::Headers)) -> Vec<(HeaderName, Secret)> = |entry| {
        <Map as KeyType>::read(entry)?.iter().map(header).collect()
    };
    Body(Shape::Secret(RequestPart::Body)) -> Secret = |entry| templated(&entry.node).map(Secret::from);
    Statuses(Shape::Form(&[])) -> RangeInclusive<u16> = |entry| entry.node.read(|text| {
        let text = text.trim().to_lowercase();
        match (text.strip_suffix("xx").map(str::parse::<u16>), text.parse()) {
            (Some(Ok(class @ 2..=5)), _) => Ok(class * 100..=class * 100 + 99),
            (_, Ok(status @ 200..600)) => Ok(status..=status),
            _ => Err(format!("`{text}` is not a status such as 201 or \"2xx\"")),
        }
    });
}

pub(super) fn spec(keys: &HttpKeys) -> Result<HttpSpec> {
    let success = keys.success.optional()?;
    keys.success.require(success.as_ref().is_none_or(|it| !it.is_empty()), "list a status")?;
    Ok(HttpSpec {
        method: keys.method.map(|node| method(&node))?,
        path: keys.path.optional()?,
        headers: keys.headers.optional()?.unwrap_or_default(),
        body: keys.body.optional()?,
        capture: keys.capture.get()?.iter().map(capture::read).collect::<Result<_>>()?,
        follow_redirects: keys.follow_redirects.optional()?,
        success,
    })
}

fn templated(node: &Node) -> Result<&str> {
    let text = node.secret()?.expose();
    template::parts(text).map(|_| text).map_err(|why| {
        let help = "to send two braces, put them in a value, as with --var 'braces={{'";
        node.place.error(format!("this {why}")).help(help)
    })
}

fn method(node: &Node) -> Result<Method> {
    let method = node.text()?.trim().to_uppercase().parse().ok();
    (method.filter(|method| method != Method::CONNECT))
        .ok_or_else(|| node.place.error("this is not an HTTP method that can fetch a URL"))
}

fn path(node: &Node) -> Result<Secret> {
    let text = templated(node)?.trim();
    let text = if is_one_name(text) { format!("/{text}") } else { text.into() };
    template::check_path(&text).map(|()| text.into()).map_err(|why| {
        let help = "a path is joined to that of --target, which alone says where requests go";
        node.place.error(format!("`path` {why}")).help(help)
    })
}

fn header(entry: &Entry) -> Result<(HeaderName, Secret)> {
    let refusal = |why: &str| entry.key_place.error(why);
    let name: HeaderName = entry.key.parse().map_err(|_| refusal("this is no header's name"))?;
    // A proxy may choose its upstream, or the path that it asks for, by any of these.
    let steers = |word: &str| ["host", "authority", "url", "uri", "upstream"].contains(&word);
    let words = || name.as_str().split(['-', '_']);
    if words().any(steers)
        || name == http::header::FORWARDED
        || words().eq(["x", "forwarded", "server"])
    {
        let help = "give this header on the command line, with -H";
        return Err(refusal("a scenario cannot say where a request goes").help(help));
    }
    if OF_THE_WIRE.contains(&name.as_str()) {
        return Err(refusal("herdsim frames each request and manages its connection itself"));
    }
    let value = templated(&entry.node)?.trim();
    let broken = "a header cannot hold a line break or another control character";
    HeaderValue::from_bytes(value.as_bytes()).map_err(|_| entry.node.place.error(broken))?;
    Ok((name, value.into()))
}

/// Where an event's `set` changes one of these keys, which are fixed when the run starts.
pub fn changed_by_event(tree: &Node) -> Option<&Place> {
    let events = tree.get("events")?.entries().iter();
    let kinds = events.filter_map(|event| event.node.get("set")?.get("requests"));
    let mut keys = kinds.flat_map(Node::entries).flat_map(|kind| kind.node.entries());
    keys.find(|key| HttpKeys::SECTION.key(&key.key).is_some()).map(|key| &key.key_place)
}
