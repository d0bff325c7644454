//! Times as exports and spreadsheets write them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::number::plain_number;
use super::{ExportError, Result};
use crate::units::Nanos;

/// Microseconds on a file's own clock.
pub type Moment = i64;

const SECOND: Moment = 1_000_000;
const DAY: Moment = 86_400 * SECOND;
/// A number from here up is a Unix time: September 2001.
const LEAST_UNIX_TIME: f64 = 1e9;

const YEAR_FIRST: [&str; 2] = ["%Y-%m-%d", "%Y/%m/%d"];
const MONTH_IN_WORDS: [&str; 7] =
    ["%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d/%b/%Y"];
const DAY_FIRST: [&str; 6] =
    ["%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"];

/// What a file's times count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// From 1970 in UTC. The offset is the one in which the file wrote them.
    Absolute(Offset),
    /// Dates and times in a zone that is not stated.
    Local,
    /// Times of day whose date is missing, or could be read in two ways.
    Undated,
    /// From the start of something.
    Elapsed,
}

impl Clock {
    /// Whether times on the two can be compared.
    pub fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }

    /// What it shows at a moment, in the zone of `start` if that has one.
    pub fn time_of_day(self, moment: Moment, start: Option<&str>) -> Option<Nanos> {
        let offset = match self {
            Self::Absolute(own) => {
                start.and_then(|text| dated(text.trim(), &YEAR_FIRST)?.1).unwrap_or(own)
            }
            Self::Local | Self::Undated => Offset::UTC,
            Self::Elapsed => return None,
        };
        let shown = moment + Moment::from(offset.seconds()) * SECOND;
        Some(Nanos(1000).times(shown.rem_euclid(DAY) as u64))
    }

    /// Reads `start`. A time with no zone is in the file's, and one with no date is on the day of
    /// the file's first point.
    pub fn start(self, text: &str, first: Moment) -> Result<Moment> {
        let refused = |why| Err(ExportError::Start(why));
        let offset = match self {
            Self::Absolute(offset) => Moment::from(offset.seconds()) * SECOND,
            Self::Local | Self::Undated => 0,
            Self::Elapsed => {
                let time = text.parse().map(|time: Nanos| (time.0 / 1000) as Moment);
                return time.or(refused("Its times count from zero: write one such as \"90s\""));
            }
        };
        if let Some(time) = time_of_day(text) {
            return Ok((first + offset).div_euclid(DAY) * DAY + time - offset);
        }
        match (self, dated(text, &YEAR_FIRST).or_else(|| unix_time(text))) {
            (Self::Undated, _) => refused("Its dates are not certain: write one such as \"14:00\""),
            (_, None) => refused("Write one such as \"2025-03-04 14:00\""),
            (Self::Local, Some((_, Some(_)))) => refused("Its times have no zone: leave it out"),
            (_, Some((time, Some(_)))) => Ok(time),
            (_, Some((time, None))) => Ok(time - offset),
        }
    }
}

/// A moment, with its offset from UTC if it has one.
type Parsed = (Moment, Option<Offset>);

/// Whether a cell is a date or a time, whatever its column is called.
pub fn is_time(text: &str) -> bool {
    let formats: [&[&str]; 4] = [&YEAR_FIRST, &MONTH_IN_WORDS, &DAY_FIRST, &MONTH_FIRST];
    time_of_day(text).is_some() || formats.iter().any(|it| dated(text, it).is_some())
}

pub fn unix_time(text: &str) -> Option<Parsed> {
    let number = plain_number(text).filter(|it| (LEAST_UNIX_TIME..1e19).contains(it))?;
    // Ten digits are seconds, and each three more a finer unit.
    let finer = (number / LEAST_UNIX_TIME).log10() as i32 / 3;
    Some(((number * 1e6 / 1e3f64.powi(finer)).round() as Moment, Some(Offset::UTC)))
}

/// Reads a column of times, each with its line. All must be in one form.
pub fn column(heading: &str, cells: &[(u64, &str)]) -> Result<(Clock, Vec<Moment>)> {
    let all = |read: &dyn Fn(&str) -> Option<Parsed>| {
        let each = cells.iter().map(|&(line, text)| read(text).ok_or((line, text)));
        each.collect::<std::result::Result<Vec<_>, _>>()
    };
    let unreadable = |(line, text): (u64, &str)| ExportError::Time { line, text: text.into() };
    let first = cells.first().ok_or(ExportError::Empty)?.1;
    let times = if unix_time(first).is_some() {
        all(&unix_time)
    } else if plain_number(first).is_some() {
        let unit = elapsed_unit(heading).ok_or(ExportError::ElapsedUnit(heading.into()))?;
        let times = all(&|text| Some(((plain_number(text)? * unit).round() as Moment, None)));
        return Ok((Clock::Elapsed, moments(times.map_err(unreadable)?)));
    } else if time_of_day(first).is_some() {
        let times = all(&|text| Some((time_of_day(text)?, None))).map_err(unreadable)?;
        return Ok((Clock::Undated, across_midnight(moments(times))));
    } else if dated(first, &YEAR_FIRST).is_some() {
        all(&|text| dated(text, &YEAR_FIRST))
    } else if dated(first, &MONTH_IN_WORDS).is_some() {
        all(&|text| dated(text, &MONTH_IN_WORDS))
    } else {
        match (all(&|text| dated(text, &DAY_FIRST)), all(&|text| dated(text, &MONTH_FIRST))) {
            (Ok(a), Ok(b)) if a != b => {
                // Within one day, the date makes no difference.
                let same = a.iter().zip(&b).all(|(x, y)| x.0 - a[0].0 == y.0 - b[0].0);
                let doubt = ExportError::DayOrMonth(first.into());
                return same.then(|| (Clock::Undated, moments(a))).ok_or(doubt);
            }
            (Ok(times), _) | (_, Ok(times)) => Ok(times),
            (Err(a), Err(b)) => Err(a.max(b)),
        }
    };
    let times = times.map_err(unreadable)?;
    match times.iter().position(|time| time.1.is_some() != times[0].1.is_some()) {
        Some(odd) => Err(unreadable(cells[odd])),
        None => Ok((times[0].1.map_or(Clock::Local, Clock::Absolute), moments(times))),
    }
}

fn moments(times: Vec<Parsed>) -> Vec<Moment> {
    times.into_iter().map(|time| time.0).collect()
}

/// Puts each time of day on the day that is nearest to the time before it.
fn across_midnight(mut times: Vec<Moment>) -> Vec<Moment> {
    for at in 1..times.len() {
        times[at] += (times[at - 1] - times[at] + DAY / 2).div_euclid(DAY) * DAY;
    }
    times
}

/// Whether a heading says that its numbers are times.
pub fn names_time(heading: &str) -> bool {
    const WORDS: [&str; 9] =
        ["t", "ts", "time", "timestamp", "date", "datetime", "epoch", "unix", "elapsed"];
    match &words(heading)[..] {
        [only] => WORDS.contains(&only.as_str()) || elapsed_unit(heading).is_some(),
        [first, ..] => WORDS.contains(&first.as_str()),
        [] => false,
    }
}

pub fn words(heading: &str) -> Vec<String> {
    let words = heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// In microseconds.
fn elapsed_unit(heading: &str) -> Option<f64> {
    Some(match words(heading).last()?.as_str() {
        "ms" | "millis" | "milliseconds" => 1e3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e6,
        "min" | "mins" | "minute" | "minutes" => 60e6,
        "h" | "hour" | "hours" => 3600e6,
        _ => return None,
    })
}

fn time_of_day(text: &str) -> Option<Moment> {
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let time = formats.iter().find_map(|format| Time::strptime(format, text.trim()).ok())?;
    Some(time.duration_since(Time::midnight()).as_micros() as Moment)
}

/// A date in one of these formats, and a time of day.
fn dated(text: &str, formats: &[&str]) -> Option<Parsed> {
    let micros = |time: DateTime, offset: Option<Offset>| {
        Some((offset.unwrap_or(Offset::UTC).to_timestamp(time).ok()?.as_microsecond(), offset))
    };
    if let Ok(pieces) = Pieces::parse(&text.replace(" UTC", "Z").replace(" +", "+"))
        && let Some(time) = pieces.time()
    {
        return micros(pieces.date().to_datetime(time), pieces.to_numeric_offset());
    }
    let hour = text[..text.find(':')?].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let date = text[..hour].replace(',', "");
    let date = formats.iter().find_map(|format| {
        Date::strptime(format, date.trim()).ok().filter(|date| date.year() >= 1970)
    })?;
    Some((micros(date.into(), None)?.0 + time_of_day(&text[hour..])?, None))
}
