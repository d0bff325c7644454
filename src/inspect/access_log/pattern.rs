//! Matches a line against text with `$variables` in it.
//!
//! A variable ends at the first place where its value is of the right kind and the rest of the line
//! fits too. Each line has a budget of steps in proportion to its length, so time stays linear.

use super::fields::{Field, Fields, addresses_in, ip, is_set};
use super::format_error::FormatError;

/// The most words that syslog, a container's runtime or a virtual host put before a line.
const PREFIX_WORDS: usize = 12;
const STEPS_PER_BYTE: usize = 32;

#[derive(Clone, Debug)]
enum Part {
    Literal(String),
    Variable(Variable),
}

#[derive(Clone, Debug)]
struct Variable {
    name: String,
    field: Field,
    rank: usize,
    /// Whether its value may have blanks though a blank is what follows it.
    has_blanks: bool,
    is_key: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    parts: Vec<Part>,
    /// More that a line may have after `parts`.
    optional: Vec<Part>,
    /// Whether quotes divide its fields, so that no value has one unescaped.
    has_quotes: bool,
}

struct Matcher<'a> {
    fields: Fields<'a>,
    accepts: fn(Field, &str) -> bool,
    steps_left: usize,
    has_quotes: bool,
    /// Whether the last variable takes all that is left, as in a JSON value.
    to_the_end: bool,
}

impl Pattern {
    /// `key` is the variable that `--key` names.
    pub fn new(text: &str, optional: &str, key: &str) -> Result<Self, FormatError> {
        let has_quotes = text.contains('"');
        // Matching it takes time, and can add only the key or when the request came.
        let is_useful = [key, "$request_time", "$msec"].iter().any(|it| optional.contains(it));
        let optional = if is_useful { optional } else { "" };
        Ok(Self { parts: parts(text, key)?, optional: parts(optional, key)?, has_quotes })
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, Field)> {
        self.parts.iter().chain(&self.optional).filter_map(|part| match part {
            Part::Literal(_) => None,
            Part::Variable(variable) => Some((variable.name.as_str(), variable.field)),
        })
    }

    pub fn has(&self, field: Field) -> bool {
        self.variables().any(|variable| variable.1 == field)
    }

    /// Adds the values of `text`, which must fit as a whole.
    pub fn match_whole<'a>(&self, text: &'a str, fields: Fields<'a>) -> Option<Fields<'a>> {
        let mut matcher = Matcher { fields, to_the_end: true, ..self.matcher(text) };
        matcher.run(&self.parts, text).map(|_| matcher.fields)
    }

    /// The values of a line, which may have a prefix before the pattern and more fields after it.
    pub fn match_line<'a>(&self, line: &'a str) -> Option<Fields<'a>> {
        // Where a delimiter also occurs within values, the usual reading is the right one.
        self.find(line, Field::is_usual).or_else(|| self.find(line, Field::accepts))
    }

    fn find<'a>(&self, line: &'a str, accepts: fn(Field, &str) -> bool) -> Option<Fields<'a>> {
        let mut matcher = Matcher { accepts, ..self.matcher(line) };
        let blanks = line.match_indices([' ', '\t']).map(|(at, _)| at + 1);
        let words = blanks.filter(|at| !line[*at..].starts_with([' ', '\t']));
        std::iter::once(0).chain(words.take(PREFIX_WORDS)).find_map(|start| {
            matcher.fields = Fields::default();
            let rest = matcher.run(&self.parts, &line[start..])?;
            if self.has(Field::Ident) && !matcher.fields.has_plain_start() {
                return None;
            }
            matcher.run(&self.optional, rest);
            with_prefix(matcher.fields, &line[..start])
        })
    }

    fn matcher<'a>(&self, text: &str) -> Matcher<'a> {
        Matcher {
            fields: Fields::default(),
            accepts: Field::accepts,
            steps_left: STEPS_PER_BYTE * (text.len() + 1),
            has_quotes: self.has_quotes,
            to_the_end: false,
        }
    }
}

/// Accepts a prefix only if passing over it cannot have made the wrong field the client.
fn with_prefix<'a>(mut fields: Fields<'a>, prefix: &str) -> Option<Fields<'a>> {
    // What stands before syslog's `nginx[12]:` or Compose's `|` is not the server's.
    let is_tag = |word: &str| word == "|" || (word.ends_with(':') && ip(word).is_none());
    let words = || prefix.split_whitespace().rev().take_while(|word| !is_tag(word));
    let mut with_address = words().filter(|word| addresses_in(word).next().is_some());
    let is_plain = match (with_address.next(), with_address.next(), fields.address()) {
        _ if prefix.contains('"') => false,
        (None, _, Some(own)) => words().next().is_none() || own.contains(['.', ':']),
        (None, _, None) => true,
        (Some(other), None, Some(own)) => {
            fields.prefix_address = ip(other);
            ip(other).and(ip(own)).is_some()
        }
        (Some(_), ..) => false,
    };
    is_plain.then_some(fields)
}

impl<'a> Matcher<'a> {
    /// Returns what is left of `text`. No value is kept unless all the parts fit.
    fn run(&mut self, parts: &[Part], text: &'a str) -> Option<&'a str> {
        match parts {
            [] => Some(text),
            [Part::Literal(literal), rest @ ..] => self.run(rest, strip_literal(text, literal)?),
            [Part::Variable(variable), rest @ ..] => self.variable(variable, rest, text),
        }
    }

    fn variable(&mut self, variable: &Variable, rest: &[Part], text: &'a str) -> Option<&'a str> {
        let delimiter = match rest.first() {
            Some(Part::Literal(literal)) => literal.bytes().next(),
            Some(Part::Variable(_)) | None => None,
        };
        let takes_the_rest = delimiter.is_none()
            && (self.to_the_end || (variable.has_blanks && variable.field != Field::Time));
        let ends_at_blank = !takes_the_rest && delimiter.is_none_or(|byte| byte == b' ');
        let (bytes, mut end) = (text.as_bytes(), 0);
        loop {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let byte = bytes.get(end).copied();
            let at_blank = ends_at_blank && matches!(byte, Some(b' ' | b'\t'));
            if (at_blank || byte == delimiter || byte.is_none()) && text.is_char_boundary(end) {
                self.steps_left = self.steps_left.checked_sub(end)?;
                let (value, after) = (text[..end].trim_ascii(), &text[end..]);
                let goes_on = at_blank && goes_on(variable.field, value, after);
                if !goes_on
                    && (self.accepts)(variable.field, value)
                    && let Some(left) = self.run(rest, after)
                {
                    self.fields.set(variable.field, variable.rank, value);
                    if variable.is_key && is_set(value) {
                        self.fields.key = Some(value);
                    }
                    return Some(left);
                }
                if at_blank && !goes_on && !variable.has_blanks && !value.is_empty() {
                    return None;
                }
            }
            end += match byte? {
                b'"' if self.has_quotes => return None,
                b'\\' if self.has_quotes && end + 1 < bytes.len() => 2,
                _ => 1,
            };
        }
    }
}

/// Whether a blank is inside a value: before a time's zone, or in a list such as `a, b : c`.
fn goes_on(field: Field, value: &str, after: &str) -> bool {
    match (field, after.as_bytes()) {
        (Field::Time, [b' ', b'+' | b'-', b'0'..=b'9', b'0'..=b'9', _, ..]) => value.contains(':'),
        (Field::Other, [b' ', b':', b' ', ..]) => true,
        (Field::Other | Field::Address | Field::ForwardedFor, _) => {
            value.ends_with(',') || value.ends_with(" :")
        }
        _ => false,
    }
}

/// A space in the literal stands for any blanks, and between two marks for none.
fn strip_literal<'a>(mut text: &'a str, literal: &str) -> Option<&'a str> {
    if let Some(rest) = text.strip_prefix(literal) {
        return Some(rest);
    }
    let mut pieces = literal.split(' ');
    text = text.strip_prefix(pieces.next()?)?;
    for piece in pieces {
        let rest = text.trim_start_matches([' ', '\t']);
        if rest.len() == text.len() && (literal.starts_with(' ') || !piece.starts_with('"')) {
            return None;
        }
        text = rest.strip_prefix(piece)?;
    }
    Some(text)
}

fn parts(text: &str, key: &str) -> Result<Vec<Part>, FormatError> {
    let mut pieces = text.split('$');
    let literal = |text: &str| (!text.is_empty()).then(|| Part::Literal(text.into()));
    let mut parts: Vec<Part> = pieces.next().and_then(literal).into_iter().collect();
    for piece in pieces {
        let (name, after) = split_name(piece).ok_or(FormatError::StrayDollar)?;
        let name = name.to_lowercase();
        let (field, rank) = Field::of(&name);
        let has_blanks = matches!(field, Field::Time | Field::Request | Field::User)
            || (field == Field::Other && name.starts_with("http_"));
        let variable = Variable { is_key: key == name, name, field, rank, has_blanks };
        let is_idle = |it: &Variable| matches!(it.field, Field::Other | Field::Query) && !it.is_key;
        match parts.last_mut() {
            // `$host$request_uri` and `$uri$is_args$args` are each one target.
            Some(Part::Variable(last)) if is_idle(last) && field == Field::Target => {
                *last = variable
            }
            Some(Part::Variable(last)) if last.field == Field::Target && field == Field::Query => {
                last.name = "request_uri".into()
            }
            Some(Part::Variable(_)) if is_idle(&variable) => {}
            Some(Part::Variable(last)) => {
                return Err(FormatError::Adjacent(last.name.clone(), variable.name));
            }
            Some(Part::Literal(_)) | None => parts.push(Part::Variable(variable)),
        }
        parts.extend(literal(after));
    }
    Ok(parts)
}

/// Splits what follows a `$` into the variable's name and the rest.
pub(super) fn split_name(text: &str) -> Option<(&str, &str)> {
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => text.split_at(text.find(ends_name).unwrap_or(text.len())),
    };
    (!name.is_empty() && !name.contains(ends_name)).then_some((name, rest))
}
