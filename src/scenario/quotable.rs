//! A scenario's text as an error may quote it. Only this text is kept, so no error can hold a secret.
//!
//! A value is masked unless its key is known to hold none: a mistyped `header` is as secret as
//! `headers`. Every byte keeps its place, so that spans still fit.

use std::ops::Range;

use toml::de::{DeTable, DeValue};

use super::section::Shape;

/// Where the values of a text are.
#[derive(Default)]
struct Spans {
    plain: Vec<Range<usize>>,
    secret: Vec<Range<usize>>,
}

impl Spans {
    fn of(table: &DeTable, shape: Shape) -> Self {
        let mut spans = Self::default();
        spans.add(table, Some(shape));
        spans
    }

    /// `shape` is absent within a secret or an unknown key.
    fn add(&mut self, table: &DeTable, shape: Option<Shape>) {
        for (key, value) in table {
            let inner = match shape {
                Some(Shape::Map | Shape::Shares | Shape::OutcomeMap) => shape,
                _ => shape.and_then(|shape| shape.inner(key.get_ref())),
            };
            let inner = inner.filter(|inner| !matches!(inner, Shape::Secret(_)));
            // A whole header, written as if it were a name.
            if shape.is_none() && key.get_ref().contains([':', ' ']) {
                self.secret.push(key.span());
            }
            self.add_value(value, inner);
        }
    }

    fn add_value(&mut self, value: &toml::Spanned<DeValue>, shape: Option<Shape>) {
        match (value.get_ref(), shape) {
            (DeValue::Table(table), _) => self.add(table, shape),
            (DeValue::Array(items), _) => items.iter().for_each(|it| self.add_value(it, shape)),
            (_, None | Some(Shape::Table(_) | Shape::Named(_))) => self.secret.push(value.span()),
            (_, Some(_)) => self.plain.push(value.span()),
        }
    }
}

pub fn of_valid(text: &str, table: &DeTable, shape: Shape) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for span in Spans::of(table, shape).secret {
        // A comment beside a secret may hold the last one.
        let rest = text[span.end..].trim_start_matches([' ', '\t', ',', '}', ']']);
        let (start, length) = (text.len() - rest.len(), rest.find('\n').unwrap_or(rest.len()));
        if rest.starts_with('#') {
            bytes[start..start + length].fill(b' ');
        }
        let inside = text[span.clone()].trim_matches(['"', '\'']).len();
        let start = span.end - text[span].trim_start_matches(['"', '\'']).len();
        mask(&mut bytes[start..start + inside], b"\r\n");
    }
    String::from_utf8(bytes).expect("whole characters were replaced")
}

/// Where the syntax fails, what a word belongs to is uncertain. So only the `line` of the error
/// can stay, if it plainly holds a table's name or one plain setting.
pub fn of_invalid(text: &str, recovered: &DeTable, shape: Shape, line: Range<usize>) -> String {
    let (spans, written) = (Spans::of(recovered, shape), &text[line.clone()]);
    let is_here = |span: &Range<usize>| span.start <= line.end && line.start <= span.end;
    let starts_here = |span: &Range<usize>| line.contains(&span.start);
    let is_name = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-.[]` ".contains(c));
    let kept = match written.split_once('=') {
        None if written.starts_with(['[', '`']) && is_name(written) => written,
        Some((_, value))
            if !value.contains('=')
                && spans.plain.iter().any(starts_here)
                && !spans.secret.iter().any(is_here) =>
        {
            written
        }
        // A token in Base64 may end in `=`, but has no space before it.
        Some((key, _)) if key.ends_with(' ') && is_name(key) && !key.trim().contains(' ') => key,
        _ => "",
    };
    let mut bytes = text.as_bytes().to_vec();
    mask(&mut bytes, b"\r\n\t \"'\\=,#[]{}");
    bytes[line.start..line.start + kept.len()].copy_from_slice(kept.as_bytes());
    String::from_utf8(bytes).expect("whole characters were replaced")
}

fn mask(bytes: &mut [u8], kept: &[u8]) {
    bytes.iter_mut().filter(|byte| !kept.contains(byte)).for_each(|byte| *byte = b'*');
}
