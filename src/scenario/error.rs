//! A mistake in a scenario: what it is, where, and how to fix it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::units::text::printable;

/// A text that settings come from: a file, a preset or a `--set`.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    /// With all that may be secret masked.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

#[derive(Debug)]
struct Details {
    message: String,
    place: Option<Place>,
    help: Option<String>,
    notes: Vec<String>,
}

#[derive(Debug)]
pub struct ScenarioError(Box<Details>);

pub type Result<T> = std::result::Result<T, ScenarioError>;

impl Place {
    pub fn error(&self, message: impl Into<String>) -> ScenarioError {
        let mut error = ScenarioError::new(message);
        error.0.place = Some(self.clone());
        error
    }
}

impl ScenarioError {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            place: None,
            help: None,
            notes: Vec::new(),
        }))
    }

    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Suggests the choice nearest to `given`, or else lists them.
    pub fn suggest<'a>(self, given: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        let choices: Vec<&str> = choices.into_iter().collect();
        match nearest(given, &choices) {
            Some(choice) => self.help(format!("did you mean `{choice}`?")),
            None if choices.is_empty() => self,
            None => self.help(format!("choose from: {}", choices.join(", "))),
        }
    }
}

/// The choice that `given` is most likely a typing mistake for.
pub fn nearest<'a>(given: &str, choices: &[&'a str]) -> Option<&'a str> {
    let given: String = given.to_lowercase().chars().take(64).collect();
    let likeness =
        |choice: &str| strsim::normalized_damerau_levenshtein(&given, &choice.to_lowercase());
    let best = choices.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    let extends = |choice: &&str| {
        given.len() >= 3
            && choice.len() >= 3
            && (choice.starts_with(&given) || given.starts_with(*choice))
    };
    if likeness(best) >= 0.6 { Some(best) } else { choices.iter().copied().find(extends) }
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, place, help, notes } = &*self.0;
        let mut report = Group::with_title(Level::ERROR.primary_title(printable(message)));
        if let Some(Place { source, span }) = place {
            let snippet = Snippet::source(&source.text).path(printable(&source.name));
            report = report.element(snippet.annotation(AnnotationKind::Primary.span(span.clone())));
        }
        let report = report
            .elements(notes.iter().map(|note| Level::NOTE.message(printable(note))))
            .elements(help.iter().map(|help| Level::HELP.message(printable(help))));
        let lines: Vec<String> =
            Renderer::plain().render(&[report]).lines().map(printable).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for ScenarioError {}
