//! Changes to a scenario's settings, from a variant, the command line or herdsim itself.

use std::fmt;

use super::error::Result;
use super::field::Keys;
use super::hidden;
use super::keys::file::VariantKeys;
use super::merge::{apply, changed_entries, join};
use super::section::Shape;
use super::tree::Node;
use super::validate::{Tables, validate};

/// Settings to change, written like a variant. Its keys are known to exist.
#[derive(Clone, Debug)]
pub struct Patch(pub(super) Node);

/// One value for one dotted path. It prints as a line of TOML.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    path: String,
    value: String,
}

impl Setting {
    pub fn new(path: &[&str], value: impl Into<toml_edit::Value>) -> Self {
        let keys: Vec<_> = path.iter().map(|key| toml_edit::Key::new(*key).to_string()).collect();
        Self { path: keys.join("."), value: value.into().to_string() }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    /// The parts of its path.
    pub fn keys(&self) -> Vec<String> {
        let keys = toml_edit::Key::parse(&self.path).expect("the path was written from keys");
        keys.iter().map(|key| key.get().into()).collect()
    }

    /// Its value without quotes.
    pub fn text(&self) -> &str {
        self.value.trim_matches('"')
    }

    pub fn with_value(&self, value: impl Into<toml_edit::Value>) -> Self {
        Self { path: self.path.clone(), value: value.into().to_string() }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.path, self.value)
    }
}

impl Patch {
    /// `source` names the text in messages.
    pub fn parse(source: &str, text: &str) -> Result<Self> {
        Self::validated(Node::parse(source, text, VariantKeys::SECTION)?)
    }

    pub fn of(source: &str, settings: &[Setting]) -> Result<Self> {
        let lines: Vec<String> = settings.iter().map(Setting::to_string).collect();
        Self::parse(source, &lines.join("\n"))
    }

    /// Adds a `PATH=VALUE` assignment. Its order among others matters only if they set the same key.
    pub(super) fn assign(&mut self, assignment: &str) -> Result<()> {
        Self::validated(Node::parse_assignment(assignment, VariantKeys::SECTION)?)
            .map(|one| join(&mut self.0, &one.0))
    }

    fn validated(mut node: Node) -> Result<Self> {
        validate(&mut node, VariantKeys::SECTION, Tables::Patch)?;
        hidden::hide(&mut node, Shape::Table(VariantKeys::SECTION), "set");
        Ok(Self(node))
    }

    pub(super) fn apply(&self, scenario: &mut Node) -> Result<()> {
        apply(scenario, &self.0, VariantKeys::SECTION)
    }

    /// The patch that turns one scenario into another, which must have all of its top-level keys.
    pub(super) fn between(old: &Node, new: &Node) -> Self {
        Self(changed_entries(old, new, Shape::Table(VariantKeys::SECTION)))
    }
}
