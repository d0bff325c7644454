//! One warning about a valid scenario.

use crate::scenario::tree::Node;
use crate::units::text::printable;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum LintKind {
    TimeoutBelowService,
    Overload,
    NeverFits,
    RetriesMultiply,
    UnboundedRetries,
    LongQueue,
    SharedDate,
    ConstantHint,
    UnboundedPoolWait,
    ShortTimeout,
    #[strum(serialize = "limiter-5xx")]
    Limiter5xx,
    NoHint,
    NoEffect,
    /// No warning: `check` cannot tell.
    NotChecked,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lint {
    pub kind: LintKind,
    /// The table that it is about.
    pub keys: Vec<String>,
    pub problem: String,
    pub remedy: &'static str,
}

impl Lint {
    pub(super) fn new(
        kind: LintKind,
        keys: &[&str],
        problem: impl Into<String>,
        remedy: &'static str,
    ) -> Self {
        Self {
            kind,
            keys: keys.iter().map(|key| key.to_string()).collect(),
            problem: problem.into(),
            remedy,
        }
    }

    /// The file and line of its table, if that is written anywhere.
    pub fn place(&self, tree: &Node) -> Option<String> {
        let (last, parents) = self.keys.split_last()?;
        let parent = parents.iter().try_fold(tree, |node, key| node.get(key))?;
        let place = &parent.entries().iter().find(|entry| entry.key == *last)?.key_place;
        let line = place.source.text[..place.span.start].matches('\n').count() + 1;
        Some(format!("{}:{line}", printable(&place.source.name)))
    }
}
