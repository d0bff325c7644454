//! What nginx's variables mean, and their values in one line of a log.

use std::net::{IpAddr, SocketAddr};

use super::escapes::Escapes;
use super::time::Time;

/// What a variable holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Time,
    Address,
    ForwardedFor,
    Ident,
    User,
    Request,
    Method,
    Target,
    Query,
    Status,
    Duration,
    Number,
    Other,
}

/// Where a format has several variables for one field, the earliest here that has a value counts.
const VARIABLES: [(Field, &[&str]); 12] = [
    (Field::Time, &["msec", "time_iso8601", "time_local"]),
    (Field::Address, &["remote_addr", "realip_remote_addr", "proxy_protocol_addr", "the_real_ip"]),
    (
        Field::ForwardedFor,
        &[
            "http_x_forwarded_for",
            "proxy_add_x_forwarded_for",
            "http_x_real_ip",
            "http_cf_connecting_ip",
            "http_true_client_ip",
        ],
    ),
    (Field::Ident, &["remote_ident"]),
    (Field::User, &["remote_user"]),
    (Field::Request, &["request"]),
    (Field::Method, &["request_method"]),
    (Field::Target, &["request_uri", "uri", "document_uri"]),
    (Field::Query, &["args", "query_string"]),
    (Field::Status, &["status"]),
    (Field::Duration, &["request_time"]),
    (
        Field::Number,
        &[
            "remote_port",
            "server_port",
            "body_bytes_sent",
            "bytes_sent",
            "request_length",
            "milliseconds",
        ],
    ),
];

impl Field {
    /// A variable's field, and its rank among that field's variables.
    pub fn of(variable: &str) -> (Self, usize) {
        let rank = |names: &[&str]| names.iter().position(|name| *name == variable);
        let known = VARIABLES.iter().find_map(|(field, names)| Some((*field, rank(names)?)));
        known.unwrap_or((Self::Other, 0))
    }

    /// Whether this is what the field nearly always holds: one IP address, or a well-formed request.
    pub fn is_usual(self, value: &str) -> bool {
        match self {
            Self::Address => !is_set(value) || ip(value).is_some(),
            Self::Request => target_of(value).is_some(),
            _ => self.accepts(value),
        }
    }

    /// Whether the field can hold this. It is what keeps a line from fitting the wrong format.
    pub fn accepts(self, value: &str) -> bool {
        let all = |allowed: fn(u8) -> bool| value.bytes().all(allowed);
        match self {
            Self::Time => Time::parse(value).is_some(),
            Self::Address => {
                let first = first_address(value);
                !first.contains([' ', '\t', '(', '[', '/']) && Time::parse(first).is_none()
            }
            Self::Method => all(|byte| byte.is_ascii_uppercase() || matches!(byte, b'-' | b'_')),
            // HAProxy writes -1, and a load balancer `-`, where there was no reply.
            Self::Status => matches!(value, "-" | "-1") || matches!(value.parse(), Ok(0u16..1000)),
            // JSON may write it with an exponent, and Caddy with a unit.
            Self::Duration => {
                Self::Number.accepts(value)
                    || value.parse::<f64>().is_ok()
                    || (value.ends_with('s') && value.starts_with(|c: char| c.is_ascii_digit()))
            }
            Self::Number => all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-' | b'+')),
            Self::ForwardedFor
            | Self::Ident
            | Self::User
            | Self::Request
            | Self::Target
            | Self::Query
            | Self::Other => true,
        }
    }
}

/// The values of one line.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fields<'a> {
    values: [Option<(usize, &'a str)>; Field::Other as usize + 1],
    /// The value of the variable that `--key` names.
    pub key: Option<&'a str>,
    /// An address in the line's prefix, which may be a virtual host's or the real client's.
    pub prefix_address: Option<IpAddr>,
    pub escapes: Escapes,
}

impl<'a> Fields<'a> {
    pub fn set(&mut self, field: Field, rank: usize, value: &'a str) {
        let slot = &mut self.values[field as usize];
        if is_set(value) && slot.is_none_or(|(best, _)| rank < best) {
            *slot = Some((rank, value));
        }
    }

    pub fn get(&self, field: Field) -> Option<&'a str> {
        self.values[field as usize].map(|(_, value)| value)
    }

    /// When the request came. nginx logs when it ended, and may say how long it took.
    pub fn start(&self) -> Option<Time> {
        let took = self.get(Field::Duration).and_then(|seconds| seconds.parse().ok());
        Some(Time::parse(self.get(Field::Time)?)?.earlier_by(took.unwrap_or(0.0)))
    }

    pub fn address(&self) -> Option<&'a str> {
        self.get(Field::Address).map(first_address)
    }

    pub fn forwarded_for(&self) -> Option<&'a str> {
        self.get(Field::ForwardedFor).map(first_address).filter(|first| ip(first).is_some())
    }

    /// Of `- - ann`, which a format with more fields than the default's leaves, the last word.
    pub fn user(&self) -> Option<&'a str> {
        let user = self.get(Field::User)?;
        Some(user.rsplit_once("- ").map_or(user, |parts| parts.1)).filter(|user| is_set(user))
    }

    pub fn method(&self) -> Option<&'a str> {
        self.get(Field::Request).and_then(|it| it.split(' ').next()).or(self.get(Field::Method))
    }

    /// The path and query, if the line holds an HTTP request.
    pub fn path(&self) -> Option<&'a str> {
        let target = match self.get(Field::Request) {
            Some(request) => target_of(request)?,
            None => self.get(Field::Target)?,
        };
        // A proxy's request, and HTTP/2 in some logs, has a scheme and a host before the path.
        let after_scheme = match target.split_once("://") {
            Some((scheme, rest)) if !scheme.contains('/') => rest,
            _ => target,
        };
        let whole_site = if target == "*" { target } else { "/" };
        Some(after_scheme.find(['/', '?']).map_or(whole_site, |start| &after_scheme[start..]))
    }

    /// The URL that was asked for, without its scheme and host.
    pub fn url(&self) -> Option<String> {
        let path = self.path()?;
        let root = if path.starts_with('?') { "/" } else { "" };
        // `$request` and `$request_uri` have their own query, and `$args` may have been rewritten.
        let is_bare = self.get(Field::Request).is_none()
            && self.values[Field::Target as usize].is_some_and(|(rank, _)| rank > 0);
        let url = match self.get(Field::Query).filter(|_| is_bare && !path.contains('?')) {
            Some(query) => format!("{root}{path}?{query}"),
            None => format!("{root}{path}"),
        };
        Some(self.escapes.undo(&url))
    }

    /// Whether `ADDRESS IDENT USER`, the start of the common format, can be read in only one way.
    pub fn has_plain_start(&self) -> bool {
        let Some(address) = self.address() else { return false };
        let (own, user) = (ip(address), self.get(Field::User).unwrap_or_default());
        match (self.get(Field::Ident), user.contains([' ', '\t'])) {
            (None, false) => true,
            (None, true) => own.is_some() && addresses_in(user).all(|other| Some(other) == own),
            (Some(ident), false) => own.is_some() && addresses_in(ident).next().is_none(),
            (Some(_), true) => false,
        }
    }
}

pub(super) fn is_set(value: &str) -> bool {
    !matches!(value, "" | "-")
}

fn target_of(request: &str) -> Option<&str> {
    let (method, rest) = request.split_once(' ')?;
    let target = rest.rsplit_once(" HTTP/").or(rest.split_once(' ')).map_or(rest, |it| it.0);
    (is_set(method) && Field::Method.accepts(method)).then_some(target)
}

/// An IP address, with or without a port.
pub(super) fn ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
}

/// The IP addresses among these words, whatever brackets or quotes are around them.
pub(super) fn addresses_in(text: &str) -> impl Iterator<Item = IpAddr> {
    text.split([' ', '\t', ',', '(', ')', '[', ']', '\'', '"', '=']).filter_map(ip)
}

/// The first of a list such as `a, b`, without its port or the file name that `grep` puts first.
fn first_address(list: &str) -> &str {
    let first = list.split(',').next().unwrap_or_default().trim();
    if !first.contains(':') || first.parse::<IpAddr>().is_ok() {
        return first;
    }
    let without_port = first.rsplit_once(':').map(|parts| parts.0);
    let without_file = first.split_once(':').map(|parts| parts.1);
    let readings = [Some(first), without_port, without_file].into_iter().flatten();
    (readings.map(|it| it.trim_matches(['[', ']'])))
        .find(|it| it.parse::<IpAddr>().is_ok())
        .unwrap_or(first)
}
