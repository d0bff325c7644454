//! A JSON Schema for scenario files, so that editors can complete and check them.
//!
//! Nothing is `required`, since a variant or an event gives only part of a table.

use serde_json::{Map, Value, json};

use super::field::Keys;
use super::keys::file::FileKeys;
use super::keys::{self, Key, RequestPart, Section, Shape};
use super::tree::REPLACE;

pub fn json() -> Value {
    let definitions: Map<String, Value> =
        keys::sections().into_iter().map(|section| (section.name.into(), table(section))).collect();
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "herdsim scenario",
        "allOf": [reference(FileKeys::SECTION)],
    });
    schema["definitions"] = definitions.into();
    schema
}

fn reference(section: &Section) -> Value {
    json!({ "$ref": format!("#/definitions/{}", section.name) })
}

fn table(section: &Section) -> Value {
    let properties: Map<String, Value> =
        section.keys().map(|key| (key.name.into(), property(key))).collect();
    json!({
        "type": "object",
        "properties": properties,
        "patternProperties": { format!("^{REPLACE}$"): { "type": "boolean" } },
        "additionalProperties": false,
    })
}

fn property(key: &Key) -> Value {
    let mut schema = values(key.shape);
    schema["description"] = key.meaning.into();
    if !key.default.is_empty() {
        schema["default"] = key.default.parse().unwrap_or_else(|_| key.default.into());
    }
    schema
}

fn values(shape: Shape) -> Value {
    let or_none = |schema: Value| json!({ "anyOf": [schema, { "const": "none" }] });
    let scalar = json!({ "type": ["string", "number"] });
    let example = |text: &str| json!({ "type": ["string", "number"], "examples": [text] });
    match shape {
        Shape::Text | Shape::Secret(RequestPart::Path | RequestPart::Body) => {
            json!({ "type": "string" })
        }
        Shape::Secret(RequestPart::Messages) => json!({ "type": ["string", "array"] }),
        Shape::Flag => or_none(json!({ "type": "boolean" })),
        Shape::Count | Shape::Status | Shape::Number => scalar,
        Shape::Size => example("unlimited"),
        Shape::Amount => json!({ "type": ["string", "integer", "boolean"], "examples": ["10%"] }),
        Shape::Duration => example("5s"),
        Shape::Dist => example("exp(10ms)"),
        Shape::Rate => example("100/s"),
        Shape::Share => example("20%"),
        Shape::Choice(words) => or_none(json!({ "enum": words })),
        Shape::Form(words) => json!({ "type": ["string", "number"], "examples": words }),
        Shape::List(words) => {
            let item = if words.is_empty() { scalar.clone() } else { json!({ "enum": words }) };
            json!({ "anyOf": [{ "type": "array", "items": item }, scalar] })
        }
        Shape::Map | Shape::Shares | Shape::OutcomeMap | Shape::Secret(RequestPart::Headers) => {
            or_none(json!({ "type": "object" }))
        }
        Shape::Table(section) => or_none(reference(section)),
        Shape::Named(section) => or_none(json!({
            "type": "object",
            "properties": { REPLACE: { "anyOf": [{ "type": "boolean" }, or_none(reference(section))] } },
            "additionalProperties": or_none(reference(section)),
        })),
    }
}
