//! How an attempt can end, and patterns that pick out some of those ends.

use std::fmt;
use std::str::FromStr;

/// How a call has ended, after all its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallResult {
    Succeeded,
    Failed,
}

impl CallResult {
    #[inline(always)]
    pub fn of<T, E>(result: &Result<T, E>) -> Self {
        if result.is_ok() { Self::Succeeded } else { Self::Failed }
    }

    #[inline(always)]
    pub fn is_success(self) -> bool {
        self == Self::Succeeded
    }
}

/// How one attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Status(u16),
    /// A status that would be a failure, but that its kind of request lists as a success.
    Accepted(u16),
    /// A status that would be a success, but that its kind does not list, or whose capture failed.
    Rejected(u16),
    /// No whole reply in the time allowed.
    Timeout,
    /// The connection could not be made.
    ConnectError,
    TlsError,
    /// The connection closed before the reply was whole.
    Reset,
    /// The reply was not HTTP, or had no end.
    ProtocolError,
    /// The generator ran out of descriptors or ports. It says nothing about the server.
    LocalError,
}

const NAMES: [(Outcome, &str); 6] = [
    (Outcome::Timeout, "timeout"),
    (Outcome::ConnectError, "connect_error"),
    (Outcome::TlsError, "tls_error"),
    (Outcome::Reset, "reset"),
    (Outcome::ProtocolError, "protocol_error"),
    (Outcome::LocalError, "local_error"),
];

impl Outcome {
    pub const OK: Self = Self::Status(200);

    /// A redirect is not followed, so the work was not done: by default only 2xx and 304 succeed.
    #[inline]
    pub fn is_success(self) -> bool {
        matches!(self, Self::Status(200..300 | 304) | Self::Accepted(_))
    }

    /// The outcome of a status for a kind of request that says for itself what is a success.
    pub fn judged(status: u16, is_success: bool) -> Self {
        match (is_success, Self::Status(status).is_success()) {
            (true, false) => Self::Accepted(status),
            (false, true) => Self::Rejected(status),
            _ => Self::Status(status),
        }
    }

    #[inline]
    pub fn status(self) -> Option<u16> {
        match self {
            Self::Status(status) | Self::Accepted(status) | Self::Rejected(status) => Some(status),
            _ => None,
        }
    }

    /// The outcome of answering with `status`. nginx's 444 closes the connection instead.
    #[inline]
    pub fn of_status(status: u16) -> Self {
        if status == 444 { Self::Reset } else { Self::Status(status) }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => status.fmt(f),
            Self::Accepted(status) => write!(f, "{status}_accepted"),
            Self::Rejected(status) => write!(f, "{status}_rejected"),
            other => f.pad(
                NAMES.iter().find(|(outcome, _)| outcome == other).map_or("", |named| named.1),
            ),
        }
    }
}

impl FromStr for Outcome {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, judged) = text.split_at(text.find('_').unwrap_or(text.len()));
        match (number.parse(), judged, NAMES.iter().find(|(_, name)| *name == text)) {
            (Ok(status @ 100..1000), "", _) => Ok(Self::Status(status)),
            (Ok(status @ 100..1000), "_accepted", _) => Ok(Self::Accepted(status)),
            (Ok(status @ 100..1000), "_rejected", _) => Ok(Self::Rejected(status)),
            (.., Some((outcome, _))) => Ok(*outcome),
            _ => Err(format!("`{text}` is not an outcome")),
        }
    }
}

/// One entry of a list such as `[429, "5xx", "timeout"]`, ordered from narrow to wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    Exactly(Outcome),
    /// The statuses with this first digit.
    Class(u16),
    /// Any failure of the connection.
    Connection,
}

impl Pattern {
    #[inline]
    pub fn matches(self, outcome: Outcome) -> bool {
        use Outcome::{ConnectError, ProtocolError, Reset, Status, TlsError};
        match self {
            Self::Exactly(expected) => expected == outcome,
            Self::Class(class) => matches!(outcome, Status(status) if status / 100 == class),
            Self::Connection => matches!(outcome, ConnectError | TlsError | Reset | ProtocolError),
        }
    }
}

/// The outcomes that some patterns match and others do not, as one bit each.
#[derive(Clone, Debug, PartialEq)]
pub struct OutcomeSet([u64; 16]);

impl OutcomeSet {
    pub fn new(patterns: &[Pattern], except: &[Pattern]) -> Self {
        let mut set = Self([0; 16]);
        for pattern in patterns {
            let statuses = match *pattern {
                Pattern::Exactly(Outcome::Status(status)) => status..status + 1,
                Pattern::Class(class) => class * 100..(class + 1) * 100,
                Pattern::Exactly(_) | Pattern::Connection => 0..0,
            };
            let candidates = statuses.map(Outcome::Status).chain(NAMES.map(|named| named.0));
            for outcome in candidates.filter(|it| pattern.matches(*it) && !any_matches(except, *it))
            {
                set.0[Self::bit(outcome) / 64] |= 1 << (Self::bit(outcome) % 64);
            }
        }
        set
    }

    #[inline(always)]
    pub fn contains(&self, outcome: Outcome) -> bool {
        let bit = Self::bit(outcome);
        self.0.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    /// No status is under 100, so the other outcomes take those places.
    #[inline]
    fn bit(outcome: Outcome) -> usize {
        match outcome {
            Outcome::Status(status) => status.into(),
            Outcome::Timeout => 1,
            Outcome::ConnectError => 2,
            Outcome::TlsError => 3,
            Outcome::Reset => 4,
            Outcome::ProtocolError => 5,
            Outcome::LocalError => 6,
            // No pattern matches these.
            Outcome::Accepted(_) | Outcome::Rejected(_) => 0,
        }
    }
}

#[inline]
pub fn any_matches(patterns: &[Pattern], outcome: Outcome) -> bool {
    patterns.iter().any(|pattern| pattern.matches(outcome))
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Outcome::{Accepted, LocalError, Rejected, Status};
        let lower = text.trim().to_lowercase();
        match (lower.as_str(), lower.parse()) {
            ("3xx", _) => Ok(Self::Class(3)),
            ("4xx", _) => Ok(Self::Class(4)),
            ("5xx", _) => Ok(Self::Class(5)),
            ("connection", _) => Ok(Self::Connection),
            (_, Ok(Status(..300 | 600..) | Accepted(_) | Rejected(_) | LocalError) | Err(_)) => {
                Err(format!(
                    "`{text}` is not a failure such as 429, \"5xx\", \"timeout\", \"reset\" or \"connection\""
                ))
            }
            (_, Ok(outcome)) => Ok(Self::Exactly(outcome)),
        }
    }
}
