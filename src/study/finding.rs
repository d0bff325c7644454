//! Every statement about a result. Each holds the figures that make it true, and only the code
//! that has checked those can make one. Wording one needs no threshold and no look at the run.

use serde::Serialize;

use super::changes::Change;
use super::contenders::Mismatch;
use super::diagnosis::Diagnosis;
use super::recovery::Recovery;
use crate::metrics::{Column, Scope};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Finding {
    #[non_exhaustive]
    NoVerdict {
        reason: Withheld,
    },
    /// How a variant's judged calls fared.
    Outcome(Outcome),
    /// One winner, or several with no clear difference between them.
    #[non_exhaustive]
    Best {
        variants: Vec<String>,
        /// Whether every variant that met the same work and faults is among them.
        all_level: bool,
        /// False with one seed, when chance could explain any difference.
        tested: bool,
        /// Whether more seeds might yet tell them apart.
        unsure: bool,
        /// What puts a winner ahead of the next, where their harms do not differ.
        decided_by: Option<Change>,
    },
    /// The variant with the least harm sacrifices someone, and so there is no winner.
    #[non_exhaustive]
    Trade {
        loses: Change,
        gains: Change,
    },
    #[non_exhaustive]
    NotRanked {
        variant: String,
        reason: Exclusion,
    },
    Gain(Change),
    Cost(Change),
    /// What the gate fails.
    Worse(Change),
    #[non_exhaustive]
    Trouble {
        variant: String,
        #[serde(flatten)]
        diagnosis: Diagnosis,
    },
    /// How over half of some calls' failed attempts ended.
    #[non_exhaustive]
    Failures {
        variant: String,
        /// The judged calls, or the one part of them that does not recover.
        whose: Scope,
        failure: Failure,
        /// Of all their attempts, or for a failure before any attempt, of their calls.
        share: f64,
        /// The limit that made over half of those refusals.
        limit: Option<String>,
        /// Whether it made them all.
        all_by_limit: bool,
    },
    /// In most seeds the first trouble comes with a fault, though no service shows why.
    #[non_exhaustive]
    Onset {
        variant: String,
        fault: String,
        at_s: f64,
    },
    #[non_exhaustive]
    Waves {
        variant: String,
        waves: f64,
        period_s: Option<f64>,
        height_per_s: Option<f64>,
    },
    /// A figure that is far from what it is when all is well.
    #[non_exhaustive]
    Figure {
        variant: String,
        column: Column,
        value: f64,
        /// The baseline's, for another variant.
        #[serde(skip_serializing_if = "Option::is_none")]
        baseline_value: Option<f64>,
    },
    #[non_exhaustive]
    Caution {
        variants: Vec<String>,
        #[serde(flatten)]
        caution: Caution,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    /// `serve` sees requests, not calls.
    NoCalls,
    NotValid,
    Partial,
    NothingSent,
    /// Formats 1 and 2 did not record harm.
    NoHarm,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    pub variant: String,
    pub harm_share: Option<f64>,
    pub success_share: Option<f64>,
    /// Whether a tenth or more of the calls that were lost had not ended.
    pub calls_hang: bool,
    /// The calls that succeeded late, if they are enough to miss the objective.
    pub late_share: Option<f64>,
    /// Absent unless all judged calls have the same.
    pub within_s: Option<f64>,
    /// Only if some judged clients hold connections.
    pub connected: Option<Connected>,
    pub recovery: Recovery,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Connected {
    /// Whether all the judged clients are such.
    pub all: bool,
    pub disconnects: f64,
    pub stranded: f64,
    /// At the end of the run.
    pub connected_share: f64,
    /// Over the disconnects, up to the end of the run.
    pub mean_offline_s: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exclusion {
    #[serde(rename = "unlike")]
    NotComparable {
        other: String,
        mismatch: Mismatch,
    },
    /// The condition, as the scenario has it.
    Misses {
        expectation: String,
    },
    LessWork(Change),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    Status(u16),
    /// Some status below 500, other than 429.
    OtherStatus,
    /// Some status from 500 up, other than 503.
    ServerError,
    Timeout,
    Connection,
    /// These two stop a call in the client.
    Breaker,
    ClientLimit,
}

/// What a reader could misread, or would not see, in the table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub enum Caution {
    UnhealthyBeforeFault {
        parts: Vec<Scope>,
    },
    NoTimeToRecover {
        event: String,
    },
    /// So many calls had not had their time when the run ended.
    CutOff {
        share: f64,
    },
    OptionalCallsLost {
        service: String,
        uses: String,
        share: f64,
    },
    /// A limit's refusals are over half of what would page someone, though the backend is well.
    FalsePage,
    ZoneFull {
        limit: String,
    },
    /// Some requests cost more than the limit's whole allowance.
    NeverFits {
        limit: String,
        largest: f64,
        allowance: f64,
    },
    LimitUnused {
        limit: String,
    },
    /// Retry-After set every wait.
    BackoffUnused {
        group: String,
    },
}

impl Caution {
    /// Whether it only says that a setting did nothing.
    pub fn is_minor(&self) -> bool {
        matches!(self, Self::LimitUnused { .. } | Self::BackoffUnused { .. })
    }
}
