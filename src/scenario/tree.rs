//! Settings as a tree that remembers where each one was written.

use std::ops::Range;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Place, Result, ScenarioError, Source};
use super::quotable;
use super::section::{Section, Shape};
use crate::units::{Secret, ValueError};

/// The key by which a patch's table says that it takes the place of the old one.
pub(super) const REPLACE: &str = "replace";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Text(String),
    /// A number or a boolean, as text: readers parse both alike, so `"429"` is 429.
    Bare(String),
    /// A request's text, and what stands for it wherever it is saved or written.
    Secret {
        text: Secret,
        shown: String,
    },
    List(Vec<Node>),
    /// Shared until it is changed, since every phase of a run starts from a copy.
    Table(Arc<Vec<Entry>>),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub(super) value: Value,
    pub(super) place: Place,
    /// In a patch: whether this table takes the place of the old one, rather than merge with it.
    pub(super) replaces: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub(super) key_place: Place,
    pub node: Node,
}

/// Settings are equal wherever they were written.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.replaces == other.replaces
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.node == other.node
    }
}

impl Entry {
    /// The same key with another value.
    pub(super) fn with(&self, node: Node) -> Self {
        Self { key: self.key.clone(), key_place: self.key_place.clone(), node }
    }
}

impl Node {
    pub(super) fn new(value: Value, place: Place) -> Self {
        Self { value, place, replaces: false }
    }

    /// `section` says which of its values an error may quote.
    pub(super) fn parse(name: &str, text: &str, section: &'static Section) -> Result<Self> {
        let source = |text| Arc::new(Source { name: name.into(), text });
        let (table, errors) = DeTable::parse_recoverable(text);
        let (table, shape) = (table.into_inner(), Shape::Table(section));
        if let Some(error) = errors.first() {
            let span = error.span().unwrap_or(0..0);
            let line = line_at(text, span.start);
            let source = source(quotable::of_invalid(text, &table, shape, line.clone()));
            let (written, shown) = (&text[line.clone()], source.text[line].to_string());
            let error =
                Place { source, span }.error(format!("not valid TOML: {}", error.message()));
            return Err(syntax_help(written, &shown).into_iter().fold(error, ScenarioError::help));
        }
        let source = source(quotable::of_valid(text, &table, shape));
        Ok(Self::convert(&source, &Spanned::new(0..0, DeValue::Table(table))))
    }

    /// Parses `PATH=VALUE`. A value that is not TOML is text, so shells need no inner quotes.
    pub(super) fn parse_assignment(assignment: &str, section: &'static Section) -> Result<Self> {
        let is_path = |path: &str| toml_edit::Key::parse(path).is_ok();
        let Some((path, value)) = assignment.split_once('=').filter(|it| is_path(it.0)) else {
            let path = assignment.trim().split([' ', ':', '=']).next().unwrap_or_default();
            return Err(ScenarioError::new(format!("`--set {path}` has no value"))
                .help("write it as PATH=VALUE, such as limits.edge.rate=300/s"));
        };
        let (path, value) = (path.trim(), value.trim());
        let parse = |value: &str| Self::parse("--set", &format!("{path} = {value}"), section);
        parse(value).or_else(|error| match value.starts_with(['{', '[', '"']) {
            true => Err(error),
            false => parse(&toml_edit::Value::from(value).to_string()),
        })
    }

    fn convert(source: &Arc<Source>, value: &Spanned<DeValue>) -> Self {
        let place = |span| Place { source: Arc::clone(source), span };
        let entry = |(key, value): (&Spanned<toml::de::DeString>, _)| Entry {
            key: key.get_ref().to_string(),
            key_place: place(key.span()),
            node: Self::convert(source, value),
        };
        let converted = match value.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Bare(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or(number.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(number) => Value::Bare(number.as_str().into()),
            DeValue::Boolean(flag) => Value::Bare(flag.to_string()),
            DeValue::Datetime(time) => Value::Text(time.to_string()),
            DeValue::Array(items) => {
                Value::List(items.iter().map(|item| Self::convert(source, item)).collect())
            }
            DeValue::Table(table) => {
                let mut entries: Vec<Entry> = table.iter().map(entry).collect();
                // Limits, hops and variants apply in the order of the file.
                entries.sort_by_key(|entry| entry.key_place.span.start);
                Value::Table(entries.into())
            }
        };
        Self::new(converted, place(value.span()))
    }

    /// An empty table that points to the same place.
    pub(super) fn emptied(&self) -> Self {
        Self::new(Value::Table(Arc::default()), self.place.clone())
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Bare(text) => Some(text),
            _ => None,
        }
    }

    /// The same, where a list or a table is a mistake.
    pub(super) fn text(&self) -> Result<&str> {
        let error = || self.place.error("expected one value here, not a list or a table");
        self.scalar().ok_or_else(error)
    }

    pub(super) fn secret(&self) -> Result<&Secret> {
        match &self.value {
            Value::Secret { text, .. } => Ok(text),
            _ => Err(self.place.error("expected text in quotes here, not a list or a table")),
        }
    }

    /// Parses its text, and points at it if that fails.
    pub(super) fn read<T, E: Into<ValueError>>(
        &self,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<T> {
        parse(self.text()?).map_err(|why| {
            let ValueError { problem, help } = why.into();
            help.into_iter().fold(self.place.error(problem), ScenarioError::help)
        })
    }

    /// Whether it is the word `none`, which removes a table or an optional key.
    pub fn is_none(&self) -> bool {
        self.scalar().is_some_and(|text| text.trim().eq_ignore_ascii_case("none"))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    /// Empty unless it is a table.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Table(entries) => entries,
            _ => &[],
        }
    }

    pub(super) fn entries_mut(&mut self) -> &mut [Entry] {
        match &mut self.value {
            Value::Table(entries) => Arc::make_mut(entries).as_mut_slice(),
            _ => &mut [],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    /// The value in this table that `change` is about, which starts as an empty table if it is new.
    pub(super) fn slot(&mut self, change: &Entry) -> &mut Self {
        let Value::Table(entries) = &mut self.value else { panic!("only a table has keys") };
        let entries = Arc::make_mut(entries);
        let index = entries.iter().position(|entry| entry.key == change.key).unwrap_or_else(|| {
            entries.push(change.with(change.node.emptied()));
            entries.len() - 1
        });
        if !change.node.is_table() {
            entries[index].key_place = change.key_place.clone();
        }
        &mut entries[index].node
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Self> {
        let Value::Table(entries) = &mut self.value else { return None };
        let index = entries.iter().position(|entry| entry.key == key)?;
        Some(Arc::make_mut(entries).remove(index).node)
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Text(text) | Value::Secret { shown: text, .. } => text.as_str().into(),
            Value::Bare(text) => text.parse().unwrap_or_else(|_| text.as_str().into()),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Table(entries) => {
                let marker = self.replaces.then(|| (REPLACE, true.into()));
                let entries = entries.iter().map(|entry| (&*entry.key, entry.node.to_json()));
                marker.into_iter().chain(entries).collect()
            }
        }
    }
}

fn line_at(text: &str, at: usize) -> Range<usize> {
    let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    start..start + text[start..].lines().next().unwrap_or_default().len()
}

/// For a line as it was written, and as it may be `shown`.
fn syntax_help(line: &str, shown: &str) -> Option<String> {
    let [value, shown] = [line, shown].map(|line| {
        line.split_once('=').map_or("", |it| it.1.split('#').next().unwrap_or_default().trim())
    });
    let is_unquoted = !value.is_empty()
        && !value.contains(['"', '\'', '{', '['])
        && value.parse::<toml::Value>().is_err();
    Some(match () {
        () if line.contains(['“', '”', '‘', '’']) => {
            "use straight quotes (\"), not curly ones".into()
        }
        () if line.starts_with("```") => "remove the Markdown fence lines".into(),
        () if line.contains('\r') => "save the file with LF or CRLF line endings".into(),
        () if line.contains('\u{a0}') => "this line has a no-break space: type a plain one".into(),
        () if is_unquoted => format!("put text and values with units in quotes: \"{shown}\""),
        () => return None,
    })
}
