//! What nginx's variables hold for an ordinary request: enough to tell who shares a key.

use std::collections::HashMap;
use std::rc::Rc;

use super::choose::names;
use super::pattern::{self, Captures};
use super::scope::Scope;
use super::syntax::Directive;

/// Look-ups for one expression; maps can refer to each other in a circle.
const MAX_LOOKUPS: u32 = 100;
/// Assumed for a header or a name. Keys up to 48 bytes take the same room in `limit_req`.
const USUAL_BYTES: u32 = 24;
const MAX_TEXT: usize = 65_536;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// Unknown, but the same for every client.
    Shared {
        bytes: u32,
    },
    PerClient {
        bytes: u32,
    },
    /// The choices of a `split_clients`.
    OneOf(Vec<String>),
}

impl Value {
    pub fn bytes(&self) -> u32 {
        match self {
            Self::Text(text) => text.len() as u32,
            Self::Shared { bytes } | Self::PerClient { bytes } => *bytes,
            Self::OneOf(choices) => choices.iter().map(String::len).max().unwrap_or(0) as u32,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn then(self, next: Self) -> Self {
        let bytes = self.bytes().saturating_add(next.bytes());
        match (self, next) {
            (value, other) | (other, value) if other.text() == Some("") => value,
            (Self::Text(a), Self::Text(b)) if a.len() < MAX_TEXT => Self::Text(a + &b),
            (Self::Text(_) | Self::Shared { .. }, Self::Text(_) | Self::Shared { .. }) => {
                Self::Shared { bytes }
            }
            _ => Self::PerClient { bytes },
        }
    }
}

/// A value, with what was assumed to reach it.
#[derive(Debug)]
pub struct Reading {
    pub value: Value,
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Variables<'a> {
    /// The `map`, `geo` and `split_clients` blocks, by the variable that each defines.
    tables: Rc<HashMap<String, &'a Directive>>,
    given: &'a [(String, String)],
    set: HashMap<String, Value>,
}

impl<'a> Variables<'a> {
    pub fn new(scope: &Scope<'a>, given: &'a [(String, String)]) -> Self {
        let defined = |block: &'a Directive| {
            let name = block.args.last()?.strip_prefix('$')?.to_lowercase();
            matches!(block.name.as_str(), "map" | "geo" | "split_clients").then_some((name, block))
        };
        let tables = Rc::new(scope.http().children.iter().filter_map(defined).collect());
        let mut variables = Self { tables, given, set: HashMap::new() };
        variables.set_text("server_name", names(scope.server()).next().unwrap_or_default());
        variables.set_text("limit_req_status", "");
        variables.set_text("limit_conn_status", "");
        variables
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.set.insert(name.trim_start_matches('$').to_lowercase(), value);
    }

    pub fn set_text(&mut self, name: &str, text: &str) {
        self.set(name, Value::Text(text.into()));
    }

    pub fn capture(&mut self, captures: Captures) {
        captures.into_iter().for_each(|(name, text)| self.set(&name, Value::Text(text)));
    }

    pub fn read(&self, expression: &str) -> Reading {
        let mut reader = Reader {
            variables: self,
            captured: HashMap::new(),
            assumptions: Vec::new(),
            lookups: 0,
        };
        Reading { value: reader.expand(expression), assumptions: reader.assumptions }
    }
}

struct Reader<'a> {
    variables: &'a Variables<'a>,
    /// What the expressions of maps have captured on the way.
    captured: HashMap<String, Value>,
    assumptions: Vec<String>,
    lookups: u32,
}

impl Reader<'_> {
    fn expand(&mut self, expression: &str) -> Value {
        let mut parts = expression.split('$');
        let mut value = Value::Text(parts.next().unwrap_or_default().into());
        for part in parts {
            let (name, rest) = match part.strip_prefix('{').and_then(|part| part.split_once('}')) {
                Some(braced) => braced,
                None if part.starts_with(|c: char| c.is_ascii_digit()) => part.split_at(1),
                None => {
                    let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                    part.split_at(end.unwrap_or(part.len()))
                }
            };
            value = value.then(self.variable(&name.to_lowercase())).then(Value::Text(rest.into()));
        }
        value
    }

    fn variable(&mut self, name: &str) -> Value {
        self.lookups += 1;
        if self.lookups > MAX_LOOKUPS {
            return self.unknown(name);
        }
        let Variables { tables, given, set } = self.variables;
        if let Some((_, expression)) = given.iter().rfind(|(given, _)| given == name) {
            return self.expand(expression);
        }
        if matches!(name, "uri" | "request_uri" | "document_uri") {
            self.assumptions.push(format!("every client is taken to ask for one URL (${name})"));
        }
        if let Some(value) = self.captured.get(name).or(set.get(name)) {
            return value.clone();
        }
        match tables.get(name) {
            Some(block) if block.name == "split_clients" => {
                Value::OneOf(block.children.iter().map(|share| share.arg(0).into()).collect())
            }
            Some(block) => self.look_up(block, name),
            None => self.built_in(name),
        }
    }

    fn look_up(&mut self, table: &Directive, name: &str) -> Value {
        let is_entry = |line: &&Directive| !line.args.is_empty() && line.name != "default";
        let entries: Vec<&Directive> = table.children.iter().filter(is_entry).collect();
        let default = table.first("default").map_or("", |line| line.arg(0));
        let before = self.assumptions.len();
        let source = (table.name == "map" && table.first("hostnames").is_none())
            .then(|| self.expand(table.arg(0)));
        if let Some(Value::Text(text)) = source
            && let Some(result) = self.entry_for(&entries, &text)
        {
            return self.expand(result.unwrap_or(default));
        }
        self.assumptions.truncate(before);
        if !entries.is_empty() {
            self.assumptions.push(format!(
                "${name} has its default: requests that match an entry of its `{}` may fare \
                 otherwise (--var {name}=VALUE models them)",
                table.name
            ));
        }
        self.expand(default)
    }

    /// The result for `text`, if any entry matches; nothing if that cannot be told.
    fn entry_for<'e>(&mut self, entries: &[&'e Directive], text: &str) -> Option<Option<&'e str>> {
        let exact = |entry: &&&Directive| {
            entry.name.strip_prefix('\\').unwrap_or(&entry.name).eq_ignore_ascii_case(text)
        };
        if let Some(entry) = entries.iter().find(exact) {
            return Some(Some(entry.arg(0)));
        }
        // nginx tries no expression on an empty value.
        for entry in entries.iter().filter(|_| !text.is_empty()) {
            let Some(regex) = entry.name.strip_prefix('~') else { continue };
            let any_case = regex.strip_prefix('*');
            let found =
                pattern::search(any_case.unwrap_or(regex), any_case.is_some(), text).ok()?;
            if let Some(captures) = found {
                self.captured.extend(
                    captures
                        .into_iter()
                        .map(|(name, text)| (name.to_lowercase(), Value::Text(text))),
                );
                return Some(Some(entry.arg(0)));
            }
        }
        Some(None)
    }

    fn built_in(&mut self, name: &str) -> Value {
        let sent = ["http_", "cookie_", "arg_", "ssl_client_", "jwt_claim_", "remote_user"];
        match name {
            "binary_remote_addr" => Value::PerClient { bytes: 4 },
            "remote_addr" | "proxy_protocol_addr" => Value::PerClient { bytes: 15 },
            "host" | "http_host" | "hostname" | "server_addr" | "server_port" | "scheme"
            | "https" | "ssl_server_name" | "uri" | "request_uri" | "document_uri" => {
                Value::Shared { bytes: USUAL_BYTES }
            }
            "args" | "query_string" | "is_args" => Value::Text(String::new()),
            "request_method" => {
                self.assumptions.push("requests are GETs (--var request_method=POST)".into());
                Value::Text("GET".into())
            }
            _ if sent.iter().any(|prefix| name.starts_with(prefix)) => {
                self.assumptions.push(format!(
                    "each client is taken to send its own ${name}, of about {USUAL_BYTES} bytes; \
                     nginx does not limit an empty key"
                ));
                Value::PerClient { bytes: USUAL_BYTES }
            }
            _ => self.unknown(name),
        }
    }

    fn unknown(&mut self, name: &str) -> Value {
        self.assumptions.push(format!(
            "${name} is unknown, and taken to differ by client (--var {name}=VALUE if all share it)"
        ));
        Value::PerClient { bytes: USUAL_BYTES }
    }
}
