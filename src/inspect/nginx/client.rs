//! The concrete request that is followed: who sends it, and what it holds.

use std::net::IpAddr;

use percent_encoding::percent_decode_str;

use super::directive::Directive;
use super::entry_point::EntryPoint;
use super::error::{Error, Result};
use super::servers::{self, Listener, Servers};
use super::tables::{self, SOCKET};
use super::value::{Assumption, Value};
use super::variables::{Definitions, Variables, describes_request};

/// Two neighbours and a stranger, from the range kept for benchmarks. Their keys tell whether a
/// limit is for each client, for all, or for a part of the address.
const ADDRESSES: [[u8; 4]; 3] = [[198, 18, 170, 101], [198, 18, 170, 102], [198, 19, 231, 203]];

#[derive(Clone, Debug)]
pub struct Client {
    number: usize,
    address: Value,
}

impl Client {
    /// Clients from the range that `--var remote_addr` gives, or else from outside any.
    pub fn samples(given: &[(String, String)]) -> Result<[Self; 3]> {
        let addresses = match given.iter().rfind(|(name, _)| name == "remote_addr") {
            None => ADDRESSES.map(|it| {
                Value::from(IpAddr::from(it).to_string()).assuming([Assumption::Address])
            }),
            Some((_, range)) => {
                let usage = "--var remote_addr takes an address or a range, such as 10.0.0.0/8";
                let range = tables::network(range).ok_or_else(|| Error::Input(usage.into()))?;
                let (first, last) = (range.network(), range.broadcast());
                let mut hosts = range.hosts();
                [
                    hosts.next().unwrap_or(first),
                    hosts.next().unwrap_or(last),
                    hosts.next_back().unwrap_or(last),
                ]
                .map(|it| it.to_string().into())
            }
        };
        Ok(std::array::from_fn(|number| Self { number, address: addresses[number].clone() }))
    }

    /// What only this client sends as a header, a cookie or an argument.
    pub fn own_value(&self, name: &str) -> String {
        match ["_ip", "_for", "_addr"].iter().any(|end| name.ends_with(end)) {
            true => IpAddr::from(ADDRESSES[self.number]).to_string(),
            false => format!("client{}x0123456789abcdef", self.number),
        }
    }

    /// The variables of its request, in which it sends its own value for each of `sent`.
    pub fn variables<'a>(
        &self,
        entry: &EntryPoint<'a>,
        servers: &Servers<'a>,
        definitions: &'a Definitions<'a>,
        given: &[(String, String)],
        sent: &[String],
    ) -> Variables<'a> {
        let mut variables = Variables::new(definitions);
        let assumed = |text: &str, why| Value::from(text).assuming([why]);
        let (listener, server) = (&entry.listener, entry.listener.server);
        let is_tls = servers.is_tls(listener);
        variables.set("scheme", assumed(if is_tls { "https" } else { "http" }, Assumption::Scheme));
        let is_socket = listener.endpoint.host.starts_with(SOCKET);
        variables.set("remote_addr", if is_socket { SOCKET.into() } else { self.address.clone() });
        let is_relayed = servers.address_has(listener, "proxy_protocol");
        let relayed = if is_relayed { self.address.clone() } else { "".into() };
        variables.set("proxy_protocol_addr", relayed);
        variables.set("request_method", assumed("GET", Assumption::Method));
        variables.set("http_user_agent", assumed("herdsim", Assumption::UserAgent));
        variables.set("http_accept", "*/*");
        let first_name = || assumed(&plain_name(listener), Assumption::Host);
        variables.set("http_host", entry.host.as_deref().map_or_else(first_name, Value::from));
        let target = entry.target.as_deref().map_or_else(|| Value::opaque("uri"), Value::from);
        let target = target.assuming([Assumption::Url]);
        set_target(&mut variables, target, listener, entry.scope.http());
        let has_certificate = is_tls || servers::is_implied(server);
        for name in sent.iter().filter(|name| has_certificate || !name.starts_with("ssl_")) {
            let scheme = if name == "http_authorization" { "Bearer " } else { "" };
            let value = Value::from(format!("{scheme}{}", self.own_value(name)));
            send(&mut variables, name, value.assuming([Assumption::Sent(name.clone())]));
        }
        for (name, expression) in
            given.iter().filter(|(name, _)| describes_request(name) && name != "remote_addr")
        {
            let value = variables.expand(expression);
            variables.set(if name == "host" { "http_host" } else { name }, value);
        }
        variables
    }
}

/// Adds a header, a cookie or an argument to the request.
fn send(variables: &mut Variables, name: &str, value: Value) {
    let mut append = |list: &str, separator: &str, key: &str| {
        let before = variables.get(list);
        let start = match before.text() {
            Some("") => Value::from(""),
            _ => before.followed_by(separator.into()),
        };
        variables.set(list, start.followed_by(format!("{key}=").into()).followed_by(value.clone()));
    };
    match name.split_once('_') {
        Some(("cookie", key)) => append("http_cookie", "; ", key),
        Some(("arg", key)) => {
            append("args", "&", key);
            let target = variables.get("request_uri");
            let path = target
                .text()
                .and_then(|it| it.split_once('?'))
                .map_or(target.clone(), |(path, _)| path.into());
            let target = path.followed_by(variables.expand("?$args"));
            variables.set("request_uri", target);
        }
        _ => variables.set(name, value),
    }
}

/// A Host that the server answers to, as far as its names spell one out.
fn plain_name(listener: &Listener) -> String {
    let plain = servers::names(listener.server)
        .find(|name| !name.starts_with('~') && !matches!(*name, "" | "_"));
    plain.map_or("unnamed.invalid".into(), |name| name.trim_start_matches('.').replace('*', "any"))
}

/// Sets what nginx takes from the request line: the path is decoded, and its dots resolved.
pub fn set_target(variables: &mut Variables, target: Value, listener: &Listener, http: &Directive) {
    let merge = [listener.server, http]
        .iter()
        .find_map(|block| block.first("merge_slashes"))
        .is_none_or(|it| !it.has("off"));
    let (uri, args) = match target.text() {
        Some(text) => {
            let (path, args) = text.split_once('?').unwrap_or((text, ""));
            (target.map(|_| normalize(path, merge).into()), target.map(|_| args.into()))
        }
        None => (target.clone(), "".into()),
    };
    variables.set("request_uri", target);
    variables.set("uri", uri);
    variables.set("args", args);
}

fn normalize(path: &str, merge_slashes: bool) -> String {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let mut kept = Vec::new();
    let mut segments = decoded.split('/').skip(1).peekable();
    while let Some(segment) = segments.next() {
        if segment == ".." {
            kept.pop();
        }
        match segment {
            "." | ".." | "" if segments.peek().is_none() => kept.push(""),
            "." | ".." => {}
            "" if merge_slashes => {}
            name => kept.push(name),
        }
    }
    format!("/{}", kept.join("/"))
}
