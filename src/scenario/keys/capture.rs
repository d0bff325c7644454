//! `capture`: where in a reply a value is.

use http::HeaderName;

use crate::scenario::error::Result;
use crate::scenario::template::value_name;
use crate::scenario::tree::{Entry, Node};

#[derive(Clone, Debug, PartialEq)]
pub enum CaptureSpec {
    Json { pointer: String },
    Header { name: HeaderName, regex: Option<String> },
    Text { regex: String },
}

/// A value's name, and where it is.
pub(super) fn read(entry: &Entry) -> Result<(String, CaptureSpec)> {
    let unfit = || entry.key_place.error("a value's name is made of letters, digits and `_`");
    let (name, node) = (value_name(&entry.key).ok_or_else(unfit)?, &entry.node);
    if !node.is_table() {
        return Ok((name, CaptureSpec::Json { pointer: pointer(node)? }));
    }
    const KEYS: [&str; 2] = ["header", "regex"];
    if let Some(other) = node.entries().iter().find(|it| !KEYS.contains(&&*it.key)) {
        let error = other.key_place.error(format!("unknown key `{}`", other.key));
        return Err(error.note("a JSON pointer needs no table").suggest(&other.key, KEYS));
    }
    let [header, regex] = KEYS.map(|key| node.get(key).filter(|it| !it.is_none()));
    let header = header.map(|it| {
        it.read(|text| text.trim().parse().map_err(|_| "this is no header's name".to_string()))
    });
    let regex = regex.map(|node| {
        let checked = |text: &str| fancy_regex::Regex::new(text).map(|_| text.to_string());
        node.read(|text| {
            checked(text).map_err(|why| format!("this is no regular expression: {why}"))
        })
    });
    Ok(match (header.transpose()?, regex.transpose()?) {
        (Some(header), regex) => (name, CaptureSpec::Header { name: header, regex }),
        (None, Some(regex)) => (name, CaptureSpec::Text { regex }),
        (None, None) => return Err(node.place.error("a capture needs `header`, `regex` or both")),
    })
}

fn pointer(node: &Node) -> Result<String> {
    let text = node.text()?;
    if text.is_empty() || text.starts_with('/') {
        return Ok(text.into());
    }
    let steps = text.trim_start_matches(['$', '.']).replace(['.', '['], "/").replace(']', "");
    let header =
        if text.parse::<HeaderName>().is_ok() && !text.contains('.') { text } else { "X-Token" };
    Err(node.place.error("a JSON pointer starts with `/`").help(format!(
        "write \"/{steps}\" for JSON, {{ header = \"{header}\" }} for a header, or {{ regex = '…' }} for other text"
    )))
}
