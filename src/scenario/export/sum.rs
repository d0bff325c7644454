//! Adds up series whose points need not share their times. A part that is missing makes no dip.

use std::collections::{BTreeMap, BTreeSet};

use super::{ExportError, Moment, Result};

/// A part that begins or ends this near the file's own ends may only have missed some scrapes.
/// One that does so further in was not running.
const MISSED_STEPS: Moment = 3;
const MOST_TERMS: usize = 50_000_000;

/// Each time's number, or `None` where it is unknown.
pub(super) type Numbers = BTreeMap<Moment, Option<f64>>;

/// What a part was at a time for which it has no row, between two for which it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Absent {
    Zero,
    Unknown,
    /// It is a running total, which loses nothing by a missed scrape.
    Between,
}

pub(super) fn sum(parts: &[(Numbers, Absent)], step: Moment) -> Result<Numbers> {
    let mut times = Vec::from_iter(BTreeSet::from_iter(parts.iter().flat_map(|it| it.0.keys())));
    if parts.iter().any(|part| part.1 != Absent::Zero) {
        times.dedup_by(|later, kept| **later - **kept < step * 9 / 10);
    }
    if times.len() * parts.len() > MOST_TERMS {
        return Err(ExportError::TooManyParts);
    }
    let mut total: Numbers = times.iter().map(|time| (**time, Some(0.0))).collect();
    let (Some(&&start), Some(&&end)) = (times.first(), times.last()) else { return Ok(total) };
    for (numbers, absent) in parts {
        let known: Vec<_> = numbers.iter().filter_map(|it| Some((*it.0, (*it.1)?))).collect();
        let (Some(&first), Some(&last)) = (known.first(), known.last()) else { continue };
        let reach = if *absent == Absent::Unknown { step / 2 } else { 0 };
        for (&time, sum) in &mut total {
            let near = numbers.range(time - reach..=time + reach);
            let cell = near.min_by_key(|it| (it.0 - time).abs()).map(|it| *it.1);
            let is_missed = |absence: Moment| absence <= MISSED_STEPS * step;
            let value = match (cell, absent) {
                (Some(Some(value)), _) => Some(value),
                (None, Absent::Zero) => Some(0.0),
                _ if time < first.0 && is_missed(first.0 - start) => None,
                _ if time > last.0 && is_missed(end - last.0) => None,
                (_, Absent::Between) if time < first.0 => Some(first.1),
                (_, Absent::Between) if time > last.0 => Some(last.1),
                (_, Absent::Between) => Some(between(&known, time)),
                _ => (time < first.0 || time > last.0).then_some(0.0),
            };
            *sum = sum.zip(value).map(|(sum, value)| sum + value);
        }
    }
    Ok(total)
}

fn between(known: &[(Moment, f64)], time: Moment) -> f64 {
    let next = known.partition_point(|it| it.0 < time);
    let [(from, before), (to, after)] = [known[next - 1], known[next]];
    before + (after - before) * (time - from) as f64 / (to - from) as f64
}

/// A counter that falls has been reset, and has counted up from zero since.
pub(super) fn undo_resets(counter: &mut Numbers) {
    let (mut lost, mut before) = (0.0, 0.0);
    for value in counter.values_mut().flatten() {
        lost += if *value < before { before } else { 0.0 };
        before = *value;
        *value += lost;
    }
}
