//! A log's format: a name, or an nginx `log_format` string of text or JSON.

use serde_json::Value;

use super::escapes::Escapes;
use super::fields::{Field, Fields};
use super::format_error::{FormatError, MAX_BYTES};
use super::named::NAMED;
use super::pattern::{Pattern, split_name};

#[derive(Debug)]
pub(super) struct Format {
    layouts: Vec<Layout>,
}

#[derive(Debug)]
enum Layout {
    Text(Pattern, Escapes),
    /// The keys that lead to each value, with its pattern. Their order in a line does not matter.
    Json(Vec<(Vec<String>, Pattern)>),
}

impl Format {
    /// Reads a line by the first of `given` that it fits.
    pub fn any_of(given: &[String], key: &str) -> Result<Self, FormatError> {
        let each = given.iter().map(|it| Self::new(it, key)).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { layouts: each.into_iter().flat_map(|format| format.layouts).collect() })
    }

    pub fn text(layout: &str, escapes: Escapes, key: &str) -> Result<Self, FormatError> {
        if layout.len() > MAX_BYTES {
            return Err(FormatError::TooLong);
        }
        Ok(Self { layouts: vec![Layout::Text(Pattern::new(layout, "", key)?, escapes)] })
    }

    /// `key` is the variable that `--key` names.
    pub fn new(given: &str, key: &str) -> Result<Self, FormatError> {
        let name = given.trim().to_lowercase().replace('_', "-");
        let layouts = match NAMED.iter().find(|named| named.name == name) {
            Some(named) => (named.layouts.iter())
                .map(|(text, optional)| match json_template(text) {
                    Some(json) => Layout::json(&json, key),
                    None => {
                        Pattern::new(text, optional, key).map(|it| Layout::Text(it, named.escapes))
                    }
                })
                .collect::<Result<_, _>>()?,
            None if given.len() > MAX_BYTES => return Err(FormatError::TooLong),
            None if !given.contains('$') => return Err(FormatError::Unknown),
            None => {
                let text = from_directive(given);
                // Without `escape=json`, or with an empty number, nginx's JSON is valid only as text.
                let as_text =
                    Pattern::new(&text, "", key).map(|it| Layout::Text(it, Escapes::Backslash));
                let as_json = json_template(&text).map(|json| Layout::json(&json, key));
                as_json.into_iter().chain([as_text]).collect::<Result<_, _>>()?
            }
        };
        Ok(Self { layouts })
    }

    pub fn variables(&self) -> Vec<(&str, Field)> {
        let patterns = self.layouts.iter().flat_map(|layout| match layout {
            Layout::Text(pattern, _) => vec![pattern],
            Layout::Json(members) => members.iter().map(|member| &member.1).collect(),
        });
        patterns.flat_map(Pattern::variables).collect()
    }

    /// Hands the line's values to `then`, if the line fits.
    pub fn with_fields<T>(&self, line: &str, then: impl FnOnce(&Fields) -> T) -> Option<T> {
        for layout in &self.layouts {
            let values;
            let fields = match layout {
                Layout::Text(pattern, escapes) => pattern.match_line(line).map(|mut fields| {
                    fields.escapes = *escapes;
                    fields
                }),
                Layout::Json(members) => {
                    values = json_values(members, line);
                    values.as_ref().and_then(|values| match_json(members, values))
                }
            };
            if let Some(fields) = fields.filter(|fields| fields.get(Field::Time).is_some()) {
                return Some(then(&fields));
            }
        }
        None
    }
}

impl Layout {
    fn json(template: &Value, key: &str) -> Result<Self, FormatError> {
        let members = leaves(template).into_iter().filter_map(|(path, value)| {
            let text = value.as_str().filter(|text| text.contains('$'))?;
            Some(Pattern::new(text, "", key).map(|pattern| (path, pattern)))
        });
        members.collect::<Result<_, _>>().map(Self::Json)
    }
}

/// Each value that is not an object, with the keys that lead to it. An array stands for its first.
pub(super) fn leaves(json: &Value) -> Vec<(Vec<String>, &Value)> {
    let Value::Object(members) = json else {
        return vec![(Vec::new(), json.get(0).unwrap_or(json))];
    };
    let mut all = Vec::new();
    for (key, member) in members {
        for (mut path, value) in leaves(member) {
            path.insert(0, key.clone());
            all.push((path, value));
        }
    }
    all
}

fn json_values(members: &[(Vec<String>, Pattern)], line: &str) -> Option<Vec<Option<String>>> {
    let mut json: Value = serde_json::from_str(&line[line.find('{')?..]).ok()?;
    let mut take = |path: &[String]| {
        let value = path.iter().try_fold(&mut json, |json, key| json.get_mut(key))?;
        let value = if value.is_array() { value.get_mut(0)? } else { value };
        match value.take() {
            Value::String(text) => Some(text),
            Value::Null => Some(String::new()),
            other => Some(other.to_string()),
        }
    };
    Some(members.iter().map(|(path, _)| take(path)).collect())
}

/// A line may lack a member, but not all those that hold one of the fields that a trace rests on.
fn match_json<'a>(
    members: &[(Vec<String>, Pattern)],
    values: &'a [Option<String>],
) -> Option<Fields<'a>> {
    let members = || members.iter().map(|member| &member.1).zip(values);
    for field in [Field::Address, Field::Request, Field::Target, Field::Status] {
        let mut holders = members().filter(|(pattern, _)| pattern.has(field)).peekable();
        if holders.peek().is_some() && holders.all(|(_, value)| value.is_none()) {
            return None;
        }
    }
    members().try_fold(Fields::default(), |fields, (pattern, value)| match value {
        Some(value) => pattern.match_whole(value, fields),
        None => Some(fields),
    })
}

/// The format as a JSON object, if it is one once variables such as `"status":$status` are quoted.
fn json_template(format: &str) -> Option<Value> {
    let (mut json, mut rest, mut in_string) = (String::new(), format, false);
    while let Some(next) = rest.chars().next() {
        let length = match next {
            '$' if !in_string => rest.len() - split_name(&rest[1..])?.1.len(),
            '\\' => 1 + rest[1..].chars().next()?.len_utf8(),
            _ => next.len_utf8(),
        };
        let quote = if next == '$' && !in_string { "\"" } else { "" };
        json.extend([quote, &rest[..length], quote]);
        in_string ^= next == '"';
        rest = &rest[length..];
    }
    serde_json::from_str(&json).ok().filter(Value::is_object)
}

/// The format in what was pasted from nginx.conf: the string alone, its quoted pieces, or the whole
/// directive.
fn from_directive(given: &str) -> String {
    let given = given.trim();
    let quoted =
        given.starts_with("log_format") || given.starts_with("escape=") || given.starts_with('\'');
    let (mut format, mut open) = (String::new(), None);
    let mut chars = given.chars();
    while let Some(next) = chars.next() {
        match (next, open) {
            ('\'' | '"', None) if quoted => open = Some(next),
            ('#', None) if quoted => _ = chars.find(|c| *c == '\n'),
            (_, None) if quoted => {}
            (_, Some(quote)) if next == quote => open = None,
            ('\\', _) => match chars.next() {
                Some('t') => format.push('\t'),
                Some(escaped @ ('"' | '\'' | '\\')) => format.push(escaped),
                other => format.extend(['\\'].into_iter().chain(other)),
            },
            _ => format.push(next),
        }
    }
    format
}
