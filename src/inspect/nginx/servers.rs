//! The `server` blocks by where they listen, and the one that nginx picks for a Host.

use std::collections::HashMap;
use std::net::IpAddr;

use super::directive::Directive;
use super::regex::{Captures, Case, Regexes};
use super::tables::{SOCKET, host_rank};

/// A `listen` line's address, or that of an upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint<'a> {
    /// Empty for every address of the machine. A socket's is `unix:PATH`.
    pub host: &'a str,
    pub port: &'a str,
}

impl<'a> Endpoint<'a> {
    pub fn parse(text: &'a str, default_port: &'a str) -> Self {
        let (host, port) = match text.rsplit_once(':') {
            _ if text.starts_with(SOCKET) => (text.trim_end_matches(':'), ""),
            Some((host, port)) if !port.ends_with(']') => (host, port),
            _ if text.parse::<u16>().is_ok() => ("", text),
            _ => (text, default_port),
        };
        let host = match host.trim_matches(['[', ']']) {
            "*" | "0.0.0.0" | "::" => "",
            "localhost" => "127.0.0.1",
            host => host,
        };
        Self { host, port }
    }

    /// The address that a connection from this machine comes from.
    pub fn local_peer(self) -> &'a str {
        match self.host {
            host if host.starts_with(SOCKET) => SOCKET,
            host if host.is_empty() || host.starts_with("127.") => "127.0.0.1",
            host => host,
        }
    }

    fn key(self) -> (String, String) {
        (self.host.into(), self.port.into())
    }

    fn is_loopback(self) -> bool {
        self.host.is_empty() || self.host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Listener<'a> {
    pub server: &'a Directive,
    pub endpoint: Endpoint<'a>,
    line: Option<&'a Directive>,
}

impl Listener<'_> {
    pub fn has(&self, parameter: &str) -> bool {
        self.line.is_some_and(|line| line.has(parameter))
    }
}

pub fn listeners(server: &Directive) -> Vec<Listener<'_>> {
    let at = |text, line| Listener { server, endpoint: Endpoint::parse(text, "80"), line };
    let all: Vec<_> = server.all("listen").map(|line| at(line.arg(0), Some(line))).collect();
    if all.is_empty() { vec![at("80", None)] } else { all }
}

pub fn names(server: &Directive) -> impl Iterator<Item = &str> {
    server.all("server_name").flat_map(|line| &line.args).map(String::as_str)
}

/// Whether the block stands for the server that a fragment leaves out.
pub fn is_implied(server: &Directive) -> bool {
    server.first("server_name").is_some_and(|name| name.place.line == 0)
        && server.first("listen").is_none()
}

/// How well a server's names fit a Host, and the groups of the expression that does.
pub fn rank(server: &Directive, host: &str, regexes: &Regexes) -> Option<((u8, usize), Captures)> {
    let fit = |name: &str| match name.strip_prefix('~') {
        Some(regex) => Some(((0, 0), regexes.search(regex, Case::Insensitive, host).ok()??)),
        None => Some((host_rank(&name.to_lowercase(), host)?, Captures::new())),
    };
    names(server).filter_map(fit).min_by_key(|(rank, _)| std::cmp::Reverse(*rank))
}

/// Of the servers on one address, the first whose names fit a Host best.
pub fn named<'a>(
    listeners: &[Listener<'a>],
    host: &str,
    regexes: &Regexes,
) -> Option<Listener<'a>> {
    let ranked = listeners.iter().filter_map(|it| Some((rank(it.server, host, regexes)?.0, *it)));
    ranked.min_by_key(|(rank, _)| std::cmp::Reverse(*rank)).map(|(_, listener)| listener)
}

/// The one that takes a Host that no name fits.
pub fn default<'a>(listeners: &[Listener<'a>]) -> Option<Listener<'a>> {
    listeners
        .iter()
        .find(|it| it.has("default_server") || it.has("default"))
        .or(listeners.first())
        .copied()
}

#[derive(Debug)]
pub struct Servers<'a> {
    by_address: HashMap<(String, String), Vec<Listener<'a>>>,
    upstreams: HashMap<String, &'a Directive>,
}

impl<'a> Servers<'a> {
    pub fn new(http: &'a Directive) -> Self {
        let mut by_address: HashMap<_, Vec<_>> = HashMap::new();
        for listener in http.all("server").filter(|it| !is_implied(it)).flat_map(listeners) {
            by_address.entry(listener.endpoint.key()).or_default().push(listener);
        }
        let upstreams = http.all("upstream").map(|it| (it.arg(0).to_lowercase(), it)).collect();
        Self { by_address, upstreams }
    }

    pub fn upstream(&self, name: &str) -> Option<&'a Directive> {
        self.upstreams.get(&name.to_lowercase()).copied()
    }

    /// Whether any server's `listen` sets this for the address, as it then holds for them all.
    pub fn address_has(&self, listener: &Listener, parameter: &str) -> bool {
        listener.has(parameter) || self.at(listener.endpoint).iter().any(|it| it.has(parameter))
    }

    pub fn is_tls(&self, listener: &Listener) -> bool {
        let is_on = |it: &Listener| it.server.first("ssl").is_some_and(|line| line.has("on"));
        ["ssl", "quic"].iter().any(|parameter| self.address_has(listener, parameter))
            || is_on(listener)
            || default(self.at(listener.endpoint)).is_some_and(|it| is_on(&it))
    }

    /// The servers of this nginx that a connection from itself to `endpoint` reaches.
    pub fn at(&self, endpoint: Endpoint) -> &[Listener<'a>] {
        let on_any = self.by_address.get(&Endpoint { host: "", ..endpoint }.key());
        let listeners =
            self.by_address.get(&endpoint.key()).or(on_any.filter(|_| endpoint.is_loopback()));
        listeners.map_or(&[], Vec::as_slice)
    }
}
