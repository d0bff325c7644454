//! One spelling for each value, so that no code has to know that `"Loop"` is `"loop"`.

use serde_json::Value as Json;

use super::section::{Role, Section, Shape};
use super::tree::{Node, Value};
use crate::policy::outcome::Pattern;
use crate::units::{Dist, Rate, Share, Size, parse_number};

/// A word as it is compared: `Token-Bucket` is `token_bucket`.
pub fn normalized(word: &str) -> String {
    word.trim().to_lowercase().replace(['-', ' '], "_")
}

/// The place among `words` of the one that `text` spells.
pub fn position(words: &[&str], text: &str) -> Option<usize> {
    let exact = words.iter().position(|word| *word == text);
    exact.or_else(|| words.iter().position(|word| normalized(word) == normalized(text)))
}

pub fn flag(text: &str) -> Result<bool, String> {
    match normalized(text).as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("`{text}` is not true or false")),
    }
}

/// Respells a key's words, flags and plain numbers. Quantities keep the unit that the user chose,
/// and what cannot be read is left for the reader to report.
pub fn respell(node: &mut Node, shape: Shape) {
    if let Some(value) = node.scalar().and_then(|text| spelling(text, shape)) {
        node.value = value;
    }
    if let Shape::OutcomeMap | Shape::Named(Section { role: Role::ForOutcome, .. }) = shape {
        for entry in node.entries_mut().iter_mut().filter(|it| it.key.parse::<Pattern>().is_ok()) {
            entry.key = entry.key.trim().to_lowercase();
        }
    }
}

fn spelling(text: &str, shape: Shape) -> Option<Value> {
    let among = |words: &[&str]| {
        let found = words.iter().chain(&["none"]).find(|it| normalized(it) == normalized(text));
        found.map(|word| Value::Text(word.to_string()))
    };
    let number = || text.trim().parse::<u64>().ok().map(|number| Value::Bare(number.to_string()));
    match shape {
        Shape::Text | Shape::Secret(_) => None,
        Shape::Choice(words) | Shape::Form(words) => among(words),
        Shape::Flag => {
            flag(text).ok().map(|flag| Value::Bare(flag.to_string())).or_else(|| among(&[]))
        }
        Shape::Size if text.parse() == Ok(Size::UNLIMITED) => Some(Value::Text("unlimited".into())),
        Shape::Count | Shape::Status | Shape::Size | Shape::Amount | Shape::Number => {
            number().or_else(|| among(&[]))
        }
        _ => among(&[]),
    }
}

/// Stored settings in which values that mean the same, such as `"2m"` and `"120s"`, are equal.
pub fn by_meaning(value: &Json, shape: Shape) -> Json {
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), String::from);
    match value {
        Json::Object(table) => {
            let entries = table.iter().map(|(key, value)| {
                (key.clone(), by_meaning(value, shape.inner(key).unwrap_or(Shape::Text)))
            });
            entries.collect()
        }
        Json::Array(items) => meaning(&items.iter().map(text).collect::<Vec<_>>().join(","), shape),
        _ => meaning(&text(value), shape),
    }
}

fn meaning(text: &str, shape: Shape) -> Json {
    let parsed: Option<Json> = match shape {
        Shape::Duration | Shape::Dist | Shape::Form(_) => {
            text.parse::<Dist>().ok().map(|time| time.to_string().into())
        }
        Shape::Rate => text.parse::<Rate>().ok().map(|rate| rate.per_second().into()),
        Shape::Share => text.parse::<Share>().ok().map(|share| share.to_string().into()),
        Shape::Count | Shape::Status | Shape::Size | Shape::Amount | Shape::Number => {
            let whole = text.parse::<u64>().ok();
            parse_number(text)
                .ok()
                .map(|it| whole.map_or(it.to_string(), |it| it.to_string()).into())
        }
        Shape::List(_) => Some(text.split(',').map(normalized).collect()),
        _ => None,
    };
    parsed.unwrap_or_else(|| match spelling(text, shape) {
        Some(Value::Text(word) | Value::Bare(word)) => word.into(),
        _ => text.into(),
    })
}
