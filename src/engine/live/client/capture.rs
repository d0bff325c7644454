//! Takes values out of a JSON reply, for the client's later requests.

use serde_json::Value;

use crate::engine::live::http::Encoding;
use crate::units::Secret;
use crate::units::text::printable;

/// The longest reply that is kept for it.
pub const BODY_BYTES: usize = 1 << 20;
/// The longest value. Every client keeps its own.
const VALUE_BYTES: usize = 16 << 10;
/// From here on, a float no longer holds every whole number.
const EXACT_BELOW: f64 = (1u64 << 53) as f64;

pub struct Capture {
    pub name: String,
    /// The name's place among all names.
    pub number: usize,
    pub pointer: String,
    /// How the requests write it.
    pub encodings: Vec<Encoding>,
}

/// Each value with the number of its name, or why one cannot be had. The reason repeats nothing of
/// the reply.
pub fn capture(captures: &[Capture], body: &[u8]) -> Result<Vec<(usize, Secret)>, String> {
    let json: Value = match body {
        [] => Err("the reply has no body"),
        [0x1f, 0x8b, ..] => Err("the reply is compressed. Leave out Accept-Encoding"),
        _ if body.len() > BODY_BYTES => Err("the reply is longer than 1 MiB"),
        [0xef, 0xbb, 0xbf, json @ ..] | json => {
            serde_json::from_slice(json).map_err(|_| "the reply is not JSON")
        }
    }?;
    captures.iter().map(|capture| Ok((capture.number, capture.take(&json)?.into()))).collect()
}

impl Capture {
    fn take(&self, json: &Value) -> Result<String, String> {
        let unfit = |why: &str| {
            format!("`{}`, at \"{}\" in the reply, {why}", self.name, printable(&self.pointer))
        };
        let value = match json.pointer(&self.pointer) {
            None => Err("is missing"),
            Some(Value::Null) => Err("is null"),
            Some(Value::Array(_) | Value::Object(_)) => Err("is a list or an object"),
            Some(Value::String(text)) if text.is_empty() => Err("is empty"),
            Some(Value::String(text)) if text.len() > VALUE_BYTES => Err("is longer than 16 KiB"),
            Some(Value::String(text)) => Ok(text.clone()),
            Some(it) if it.is_f64() && it.as_f64().is_some_and(|it| it.abs() >= EXACT_BELOW) => {
                Err("is a number too long to keep exactly")
            }
            Some(other) => Ok(other.to_string()),
        };
        let value = value.map_err(unfit)?;
        self.encodings.iter().try_for_each(|encoding| encoding.check(&value)).map_err(unfit)?;
        Ok(value)
    }
}
