//! Text with `{{NAME}}` in it, and what a path from a file may be.

use super::canonical::normalized;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Text(&'a str),
    /// As [`value_name`] spells it.
    Name(String),
}

/// It quotes nothing, since the text may be a header's secret.
#[derive(Debug, thiserror::Error)]
#[error("has a `{{{{` that does not begin a `{{{{NAME}}}}`")]
pub struct Unclosed;

/// A value's name as it is compared, so that `{{user_id}}` finds the column `User ID`.
pub fn value_name(text: &str) -> Option<String> {
    let name = normalized(&text.replace('\u{a0}', " "));
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.');
    (!name.is_empty() && name.chars().all(is_plain)).then_some(name)
}

pub fn parts(text: &str) -> Result<Vec<Part<'_>>, Unclosed> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.find("{{") {
        // Of three braces, the first is the text's own.
        let inside = rest[first..].trim_start_matches('{');
        let (name, after) = inside.split_once("}}").ok_or(Unclosed)?;
        parts.push(Part::Text(&rest[..rest.len() - inside.len() - 2]));
        parts.push(Part::Name(value_name(name).ok_or(Unclosed)?));
        rest = after;
    }
    parts.push(Part::Text(rest));
    Ok(parts)
}

/// The names in a text that may also have other braces.
pub fn names_in(text: &str) -> impl Iterator<Item = String> {
    let name = |rest: &str| value_name(rest.trim_start_matches('{').split_once("}}")?.0);
    text.split("{{").skip(1).filter_map(name)
}

/// Whether a path, up to any query, is just one `{{NAME}}`.
pub fn is_one_name(path: &str) -> bool {
    let parts = parts(path.split('?').next().unwrap_or_default()).unwrap_or_default();
    matches!(parts[..], [Part::Text(""), Part::Name(_), Part::Text("")])
}

/// Whether a server may read this path as a step up or aside. nginx decodes a path before it
/// resolves `..`, and some servers take `\` for `/`, or drop what follows a `;`.
pub fn has_dot_segment(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let is_dots = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
    decoded.split(['/', '\\']).any(is_dots)
}

/// Refuses a path and query that could leave the target's host, or the target's own path.
pub fn check_path(text: &str) -> Result<(), &'static str> {
    let path = text.split('?').next().unwrap_or_default();
    Err(match () {
        () if !text.starts_with(['/', '?']) => "must start with `/`",
        () if path.starts_with("//") || path.starts_with("/\\") => "cannot name a host",
        () if has_dot_segment(path) => "cannot have `.` or `..` as a step",
        () => return Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_braces_of_json_are_text() {
        let name = Part::Name("user_id".into());
        assert_eq!(
            parts(r#"{"a":{"b":{{ User ID }}}}"#).unwrap(),
            [Part::Text(r#"{"a":{"b":"#), name, Part::Text("}}")]
        );
        assert!(parts("Bearer {{token}").is_err() && parts("{{a/b}}").is_err());
    }
}
