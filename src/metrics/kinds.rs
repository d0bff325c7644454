//! The kinds of request of a variant, and which client group makes which.

use serde::{Deserialize, Serialize};

use super::objective::Objective;
use crate::model::settings::Priority;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kind {
    pub name: String,
    pub priority: Priority,
}

/// One group's calls of one kind. Where there are several kinds, health is judged for each of
/// these, so that a slow kind is not late for being slow and an abuser does not speak for a kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// Places among the plan's groups and kinds.
    pub group: usize,
    pub kind: usize,
    pub objective: Objective,
}
