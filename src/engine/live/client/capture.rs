//! Takes values out of a reply, for the client's later requests. No reason for a failure repeats
//! anything of the reply.

use std::borrow::Cow;
use std::cell::LazyCell;

use fancy_regex::Regex;
use http::HeaderName;
use serde_json::Value;

use super::content::Content;
use crate::engine::live::http::Encoding;
use crate::scenario::keys::capture::CaptureSpec;
use crate::units::Secret;
use crate::units::text::printable;

/// The longest value. Every client keeps its own.
const VALUE_BYTES: usize = 16 << 10;
/// From here on, a float no longer holds every whole number.
const EXACT_BELOW: f64 = (1u64 << 53) as f64;

pub struct Capture {
    pub name: String,
    /// The name's place among all names.
    pub number: usize,
    source: Source,
    /// How the requests write it.
    pub encodings: Vec<Encoding>,
}

enum Source {
    Json(String),
    Header(HeaderName, Option<Regex>),
    Text(Regex),
}

/// Each value with the number of its name, or why one cannot be had.
pub fn capture(captures: &[Capture], reply: &Content) -> Result<Vec<(usize, Secret)>, String> {
    let body = LazyCell::new(|| reply.whole_body());
    let json = LazyCell::new(|| {
        let body = body.as_deref().map_err(|why| *why)?;
        let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
        serde_json::from_slice::<Value>(body).map_err(|_| "the reply is not JSON")
    });
    let take = |capture: &Capture| {
        let value = match &capture.source {
            Source::Json(pointer) => {
                let value = json.as_ref().map(|json| in_json(json, pointer));
                let header = pointer.strip_prefix('/').filter(|it| reply.header(it).is_some());
                match (value, header) {
                    (Err(_) | Ok(Err(_)), Some(header)) => return Err(capture.is_header(header)),
                    (value, _) => value.map_err(|why| *why)?,
                }
            }
            Source::Header(name, regex) => in_header(reply, name, regex.as_ref()),
            Source::Text(regex) => {
                let text = String::from_utf8_lossy(body.as_deref().map_err(|why| *why)?);
                let value = in_text(&text, regex);
                value.map(|it| if reply.is_html() { unescaped(it) } else { it.into() })
            }
        };
        let value = value.and_then(|value| capture.checked(value));
        Ok((capture.number, value.map_err(|why| capture.failure(why))?))
    };
    captures.iter().map(take).collect()
}

impl Capture {
    pub fn new(name: &str, number: usize, spec: &CaptureSpec) -> Self {
        let regex = |text: &String| Regex::new(text).expect("the scenario's was checked");
        let source = match spec {
            CaptureSpec::Json { pointer } => Source::Json(pointer.clone()),
            CaptureSpec::Header { name, regex: text } => {
                Source::Header(name.clone(), text.as_ref().map(regex))
            }
            CaptureSpec::Text { regex: text } => Source::Text(regex(text)),
        };
        Self { name: name.into(), number, source, encodings: Vec::new() }
    }

    pub fn reads_body(&self) -> bool {
        !matches!(self.source, Source::Header(..))
    }

    fn checked(&self, value: String) -> Result<Secret, &'static str> {
        match value.len() {
            0 => return Err("is empty"),
            1..=VALUE_BYTES => {}
            _ => return Err("is longer than 16 KiB"),
        }
        self.encodings.iter().try_for_each(|encoding| encoding.check(&value))?;
        Ok(value.into())
    }

    fn failure(&self, why: &str) -> String {
        let place = match &self.source {
            Source::Json(pointer) => format!("at \"{}\" in the reply", printable(pointer)),
            Source::Header(name, _) => format!("in the reply's header {name}"),
            Source::Text(_) => "in the reply's text".into(),
        };
        format!("`{}`, {place}, {why}", self.name)
    }

    fn is_header(&self, header: &str) -> String {
        let (name, header) = (&self.name, printable(header));
        format!(
            "`{name}` is in a header, not in JSON. Write capture.{name} = {{ header = \"{header}\" }}"
        )
    }
}

fn in_json(json: &Value, pointer: &str) -> Result<String, &'static str> {
    match json.pointer(pointer) {
        None => Err("is missing"),
        Some(Value::Null) => Err("is null"),
        Some(Value::Array(_) | Value::Object(_)) => Err("is a list or an object"),
        Some(Value::String(text)) => Ok(text.clone()),
        Some(it) if it.is_f64() && it.as_f64().is_some_and(|it| it.abs() >= EXACT_BELOW) => {
            Err("is a number too long to keep exactly")
        }
        Some(other) => Ok(other.to_string()),
    }
}

/// From the first of its values that has one.
fn in_header(
    reply: &Content,
    name: &HeaderName,
    regex: Option<&Regex>,
) -> Result<String, &'static str> {
    let value = |bytes| {
        let text = String::from_utf8_lossy(bytes);
        match regex {
            Some(regex) => in_text(&text, regex).map(String::from),
            // The rest are attributes, which a client never sends back.
            None if name == http::header::SET_COOKIE => {
                Ok(text.split(';').next().unwrap_or_default().trim().into())
            }
            None => Ok(text.trim().into()),
        }
    };
    reply.of_any_reply(name.as_str()).map(value).reduce(Result::or).unwrap_or(Err("is missing"))
}

/// The first group that has matched, or else the whole match.
fn in_text<'a>(text: &'a str, regex: &Regex) -> Result<&'a str, &'static str> {
    let found = regex.captures(text).map_err(|_| "takes its `regex` too long to find")?;
    let found = found.ok_or("has no match for its `regex`")?;
    let group = (1..found.len()).chain([0]).find_map(|group| found.get(group));
    Ok(group.map_or("", |it| it.as_str()))
}

/// A value in a page, as a browser reads it. Some frameworks write a token's `+` as `&#43;`.
fn unescaped(text: &str) -> String {
    let character = |name: &str| match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => {
            let digits = name.strip_prefix('#')?;
            let (digits, radix) =
                digits.strip_prefix(['x', 'X']).map_or((digits, 10), |it| (it, 16));
            char::from_u32(u32::from_str_radix(digits, radix).ok()?)
        }
    };
    let mut parts = text.split('&');
    let first = parts.next().map(Cow::from);
    let rest = parts.map(|part| {
        match part.split_once(';').and_then(|it| Some((character(it.0)?, it.1))) {
            Some((character, rest)) => format!("{character}{rest}").into(),
            None => format!("&{part}").into(),
        }
    });
    first.into_iter().chain(rest).collect()
}
