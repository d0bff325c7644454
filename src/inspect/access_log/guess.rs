//! What a log that does not fit its format resembles. It only advises, and repeats no value.

use serde_json::Value;

use super::fields::{Field, ip};
use super::format::Format;
use super::named::NAMED;
use super::time::Time;

const OTHER: &str = "$other";
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const ADDRESS: &str = "$remote_addr";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Resemblance {
    #[error("It looks like the format `{0}`: give --log-format {0}")]
    Named(&'static str),
    #[error(
        "Give --log-format the log_format string of the server that wrote it. It looks like this{}:\n  --log-format '{}'",
        if .0.contains(ADDRESS) { "" } else { ", once you rename the client's field to $remote_addr" },
        .0
    )]
    Sketch(String),
}

/// The formats that a file's lines are in, where one is not enough.
#[derive(Debug)]
pub struct Mixture(pub(super) Vec<Resemblance>);

impl std::fmt::Display for Mixture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lacks_client = |it: &Resemblance| it.format().contains("$address");
        if self.0.iter().any(lacks_client) {
            write!(f, ", with the client's field renamed to {ADDRESS}")?;
        }
        write!(f, ":")?;
        self.0.iter().try_for_each(|it| write!(f, "\n  --log-format '{}'", it.format()))
    }
}

impl Resemblance {
    fn format(&self) -> &str {
        match self {
            Self::Named(name) => name,
            Self::Sketch(format) => format,
        }
    }

    pub(super) fn fits(&self, line: &str) -> bool {
        let format = Format::new(self.format(), "remote_addr");
        format.is_ok_and(|format| format.with_fields(line, |_| ()).is_some())
    }
}

/// Nothing, if the line is not a request's at all.
pub(super) fn resemblance(line: &str) -> Option<Resemblance> {
    let fits = |name| {
        let format = Format::new(name, "remote_addr").ok()?;
        format.with_fields(line, |fields| fields.prefix_address.is_none())
    };
    match NAMED.iter().find(|named| fits(named.name) == Some(true)) {
        Some(named) => Some(Resemblance::Named(named.name)),
        None => sketch(line).map(Resemblance::Sketch),
    }
}

/// A format for the line, in which each value is named for what it looks like.
pub(super) fn sketch(line: &str) -> Option<String> {
    let mut names = Names::default();
    let json = line.find('{').and_then(|start| serde_json::from_str(&line[start..]).ok());
    let mut format = match json {
        Some(json) => names.of_json(&json)?.to_string(),
        None => names.of_text(line),
    };
    // Where several fields could be the client, the user must say which.
    if names.addresses == 1 {
        format = format.replace("$address1", ADDRESS);
    }
    let has_target = format.replace("$request_method", "").contains("$request");
    let is_request = format.contains("$time_") && has_target;
    (is_request && !line.contains(", request: \"")).then_some(format)
}

#[derive(Default)]
struct Names {
    addresses: u32,
    given: Vec<&'static str>,
}

impl Names {
    fn of_value(&mut self, value: &str) -> Option<String> {
        let first = value.split(',').next().unwrap_or_default();
        let is_host = || {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-');
            let ends_in_letters = value
                .rsplit_once('.')
                .is_some_and(|(_, last)| last.starts_with(char::is_alphabetic));
            ends_in_letters && value.bytes().all(is_plain)
        };
        let name = match value.split_once(' ') {
            _ if ip(first).is_some() || is_host() => {
                self.addresses += 1;
                return Some(format!("$address{}", self.addresses));
            }
            _ if Time::parse(value).is_some() && value.contains('/') => "$time_local",
            _ if Time::parse(value).is_some() => "$time_iso8601",
            Some((method, _)) if Field::Method.accepts(method) && value.contains('/') => "$request",
            None if METHODS.contains(&value) => "$request_method",
            None if value.starts_with('/') => "$request_uri",
            None if value.len() == 3 && matches!(value.parse(), Ok(100..600)) => "$status",
            _ => return None,
        };
        let is_new = !self.given.contains(&name);
        self.given.push(name);
        is_new.then(|| name.into())
    }

    fn of_json(&mut self, json: &Value) -> Option<Value> {
        match json {
            Value::Object(members) => {
                // The sketch is for pasting into a shell.
                let is_plain =
                    |key: &str| key.chars().all(|c| c.is_alphanumeric() || "_-.@: ".contains(c));
                let plain = members.iter().filter(|(key, _)| is_plain(key));
                let named = plain.filter_map(|(key, it)| Some((key.clone(), self.of_json(it)?)));
                Some(Value::Object(named.collect()))
                    .filter(|object| *object != serde_json::json!({}))
            }
            Value::String(text) => self.of_value(text).map(Value::from),
            other => self.of_value(&other.to_string()).map(Value::from),
        }
    }

    /// The fields as far as the last that has a meaning.
    fn of_text(&mut self, line: &str) -> String {
        let (mut format, mut useful, mut rest) = (String::new(), 0, line.trim());
        while let Some(first) = rest.chars().next() {
            let marks = [("\"", "\""), ("[", "]"), ("(", ")")];
            let enclosed = marks.into_iter().find_map(|(open, close)| {
                let (value, after) = rest.strip_prefix(open)?.split_once(close)?;
                Some((open, value, close, after))
            });
            let (open, value, close, after) = enclosed.unwrap_or_else(|| {
                let (word, after) =
                    rest.split_at(rest.find([' ', '\t', '|']).unwrap_or(rest.len()));
                ("", word, "", after)
            });
            if matches!(first, ' ' | '\t' | '|') {
                format.push_str(if first == '\t' { "\\t" } else { &rest[..1] });
                rest = &rest[1..];
                continue;
            }
            // As in `[Client 192.0.2.1]`.
            let name = self.of_value(value).or_else(|| {
                let (label, value) = value.split_once(' ').filter(|_| open == "[")?;
                self.of_value(value)
                    .filter(|_| !label.is_empty())
                    .map(|name| format!("{OTHER} {name}"))
            });
            format.extend([open, name.as_deref().unwrap_or(OTHER), close]);
            if name.is_some() {
                useful = format.len();
            }
            rest = after;
        }
        format[..useful].into()
    }
}
