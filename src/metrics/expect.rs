//! `[expect]`: conditions on summary columns, which every seed must meet.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use serde::{Deserialize, Serialize};

use super::{Column, Metric, Plan, Scope, Stretch, Trial, Unit, Visibility};
use crate::units::text::grouped;
use crate::units::{Nanos, Rate, Share, ValueError, parse_number};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub struct Expectation {
    pub column: Column,
    /// The calls that it is confined to.
    pub during: Option<Stretch>,
    /// As the user wrote it.
    pub text: String,
    bounds: (Bound<f64>, Bound<f64>),
}

/// As results keep it.
#[derive(Serialize, Deserialize)]
struct Saved {
    of: Scope,
    column: String,
    during: Option<Stretch>,
    condition: String,
}

impl From<Expectation> for Saved {
    fn from(Expectation { column, during, text, .. }: Expectation) -> Self {
        Self { of: column.scope, column: column.metric.name().into(), during, condition: text }
    }
}

impl TryFrom<Saved> for Expectation {
    type Error = String;

    fn try_from(Saved { of, column, during, condition }: Saved) -> Result<Self, String> {
        let metric = match of {
            Scope::Service(_) => Metric::of_services().find(|metric| metric.name() == column),
            _ => Metric::named(&column),
        };
        let read =
            metric.and_then(|metric| Self::parse(Column { scope: of, metric }, &condition).ok());
        let read = read.ok_or_else(|| format!("`{column} {condition}` is not an expectation"))?;
        Ok(Self { during, ..read })
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.column, self.text)?;
        self.during.map_or(Ok(()), |stretch| write!(f, " {stretch}"))
    }
}

impl Expectation {
    /// Reads `< 1.3`, `>= 99%`, `4.9..5.1`, `< 2s`, `2000` or `true`.
    pub fn parse(column: Column, text: &str) -> Result<Self, ValueError> {
        use Bound::{Excluded, Included, Unbounded};
        let text = text.trim();
        let value = |text: &str| parse_value(column.metric, text.trim());
        let rest = text.trim_start_matches(['<', '>', '=']);
        let bounds = match (&text[..text.len() - rest.len()], rest.split_once("..")) {
            ("<", _) => (Unbounded, Excluded(value(rest)?)),
            ("<=", _) => (Unbounded, Included(value(rest)?)),
            (">", _) => (Excluded(value(rest)?), Unbounded),
            (">=", _) => (Included(value(rest)?), Unbounded),
            ("", Some((low, high))) => (Included(value(low)?), Included(value(high)?)),
            ("" | "=" | "==", None) => (Included(value(rest)?), Included(value(rest)?)),
            _ => {
                return Err(format!(
                    "`{text}` is not a condition such as \"< 1.3\", \">= 99%\" or \"4..6\""
                )
                .into());
            }
        };
        if matches!(bounds, (Included(low), Included(high)) if low > high) {
            return Err(format!("`{text}` must go from low to high").into());
        }
        Ok(Self { column, during: None, text: text.into(), bounds })
    }

    /// A value is judged as the CSV shows it.
    pub fn allows(&self, value: f64) -> bool {
        self.bounds.contains(&((value * 1e6).round() / 1e6))
    }

    /// What was wrong with a trial, if it misses.
    pub fn miss(&self, visibility: Visibility, plan: &Plan, trial: &Trial) -> Option<String> {
        let Self { column, text, .. } = self;
        let (cell, text) = match self.during {
            None => (column.read(visibility, plan, trial), text.clone()),
            Some(stretch) => {
                (stretch.read(column.metric, visibility, plan, trial), format!("{text} {stretch}"))
            }
        };
        match cell.number() {
            Some(number) if self.allows(number) => {
                let overdue = grouped(self.broken_by_open_calls(number, plan, trial)?);
                Some(format!(
                    "expected {column} {text}; it was {cell}, but only because {overdue} overdue calls never ended"
                ))
            }
            Some(_) => Some(format!("expected {column} {text}, but it was {cell}")),
            None => Some(format!("expected {column} {text}, but there was nothing to measure")),
        }
    }

    /// Latencies and shares of attempts are of what has ended. This gives the number of overdue open
    /// calls, if the condition would not hold with them counted as slow, and as failed where they hang.
    fn broken_by_open_calls(&self, value: f64, plan: &Plan, trial: &Trial) -> Option<u64> {
        let whole = self.column.scope.calls(plan, trial)?;
        let calls = self.during.map_or(Some(whole), |stretch| stretch.calls(plan, trial))?;
        let tally = calls.tally;
        let overdue = tally.calls.saturating_sub(tally.succeeded + tally.gave_up + calls.cut_off);
        let hung = overdue.min(whole.unfinished_attempts) as f64;
        let hung = hung / (hung + tally.ended() as f64);
        let worst = match self.column.metric {
            Metric::Availability => value * (1.0 - hung),
            Metric::ErrorShare => value + (1.0 - value) * hung,
            latency => {
                let in_tail =
                    overdue as f64 / (overdue + tally.succeeded) as f64 > latency.tail()?;
                if in_tail { value.max(whole.oldest_open.millis()) } else { value }
            }
        };
        (overdue > 0 && !self.allows(worst)).then_some(overdue)
    }

    /// A clause on the first seed that misses, if any does.
    pub fn report(&self, visibility: Visibility, plan: &Plan, trials: &[Trial]) -> Option<String> {
        let miss = |trial: &Trial| Some((trial.seed, self.miss(visibility, plan, trial)?));
        let mut misses = trials.iter().filter_map(miss);
        let (seed, first) = misses.next()?;
        let which = match trials.len() {
            1 => String::new(),
            seeds => format!(" (seed {seed}; {} of {seeds} seeds missed)", misses.count() + 1),
        };
        Some(format!("{first}{which}"))
    }
}

/// Reads a value in the metric's own unit, or with a unit that suits it.
pub fn parse_value(metric: Metric, text: &str) -> Result<f64, ValueError> {
    let name = metric.name();
    match (metric.unit(), parse_number(text)) {
        (Unit::Flag, _) => (text.to_lowercase().parse::<bool>())
            .map(|flag| f64::from(u8::from(flag)))
            .map_err(|_| format!("`{name}` is true or false").into()),
        (Unit::Share | Unit::Index, Ok(number)) if number > 1.0 => Err(ValueError::with_help(
            format!("`{name}` runs from 0 to 1"),
            format!("write \"{text}%\""),
        )),
        (_, Ok(number)) => Ok(number),
        (Unit::Share | Unit::Index, _) => text.parse().map(|Share(it)| (it * 1e9).round() / 1e9),
        (Unit::Multiple, _) => parse_number(text.trim_end_matches('x')),
        (Unit::PerSecond, _) => text.parse().map(Rate::per_second),
        (Unit::Millis, _) => text.parse().map(Nanos::millis),
        (Unit::Seconds, _) => text.parse().map(Nanos::secs),
        (Unit::Count, Err(why)) => Err(why),
    }
}
