//! Turns a series' cells into values in herdsim's units, each with the time that it stands for.

use std::collections::BTreeMap;

use super::number::{Unit, is_gap};
use super::step::Stake;
use super::sum::{Absent, Numbers, sum, undo_resets};
use super::{Cell, Clock, Decimal, Export, ExportError, Moment, Result, Series, Source, clock};
use crate::metrics::{Point, SeriesColumn};
use crate::units::Nanos;

/// A series that rises this many times and never falls is taken for a running total.
const RISES_OF_A_COUNTER: usize = 10;

/// What the numbers of a count are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Values {
    PerSecond,
    PerStep,
    Counter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
}

/// What a scenario says about one series. What is absent is taken from the file, if that tells.
#[derive(Clone, Debug)]
pub struct Reading {
    pub column: SeriesColumn,
    pub series: Option<String>,
    pub sum: Option<bool>,
    pub values: Option<Values>,
    pub unit: Option<TimeUnit>,
    pub decimal: Option<Decimal>,
    pub smoothing: Option<Nanos>,
    pub step: Option<Nanos>,
    /// Whether a step with no value had a count of zero.
    pub gaps_are_zero: bool,
    pub scale: f64,
}

/// From one moment to another.
type Window = (Moment, Moment);

/// Values by the stretch of the file's time that they are the mean of.
#[derive(Debug)]
pub struct Samples {
    values: BTreeMap<Window, f64>,
    /// How many series were added up.
    pub parts: usize,
}

impl Samples {
    /// With `start` as time 0. A point that reaches back before it cannot be simulated.
    pub fn since(&self, start: Moment) -> Vec<Point> {
        let time = |moment: Moment| Some(Nanos(1000).times((moment - start).try_into().ok()?));
        let point = |(&(from, to), &value): (&Window, &f64)| {
            Some(Point { from: time(from)?, to: time(to)?, value })
        };
        self.values.iter().filter_map(point).collect()
    }
}

impl Export {
    pub fn samples(&self, reading: &Reading) -> Result<Samples> {
        let parts = self.select(reading)?;
        let mut each = Vec::new();
        let mut kind = Values::PerSecond;
        for series in &parts {
            let (numbers, has_units) = self.numbers(series, reading)?;
            kind = match reading.values {
                Some(values) => values,
                None if has_units || !reading.column.is_count() => Values::PerSecond,
                None => self.usual_values(series, &numbers)?,
            };
            each.push(numbers);
        }
        let stake = if kind == Values::PerStep { Stake::Values } else { Stake::Windows };
        let stated = reading.step.map(|step| ((step.0 / 1000) as Moment).max(1));
        let step = stated.map_or_else(|| self.step(&parts, stake), Ok)?;
        let part = |(mut numbers, series): (Numbers, &&Series)| {
            let absent = match kind {
                Values::Counter => Absent::Between,
                _ if self.is_scraped(series) && !reading.gaps_are_zero => Absent::Unknown,
                Values::PerSecond | Values::PerStep => Absent::Zero,
            };
            if kind == Values::Counter {
                undo_resets(&mut numbers);
            } else if reading.gaps_are_zero {
                numbers.values_mut().for_each(|number| _ = number.get_or_insert(0.0));
            }
            (numbers, absent)
        };
        let mut each: Vec<_> = each.into_iter().zip(&parts).map(part).collect();
        let numbers = if each.len() == 1 { each.remove(0).0 } else { sum(&each, step)? };
        let values = self.stretches(numbers, kind, reading, step).into_iter();
        let values: BTreeMap<_, _> = values.map(|it| (it.0, it.1 * reading.scale)).collect();
        match values.len() {
            0 | 1 => Err(ExportError::TooShort),
            _ => Ok(Samples { values, parts: parts.len() }),
        }
    }

    /// What a count's bare numbers are, unless something hints otherwise.
    fn usual_values(&self, series: &Series, numbers: &Numbers) -> Result<Values> {
        let is_each_second =
            numbers.keys().zip(numbers.keys().skip(1)).any(|it| it.1 - it.0 == 1_000_000);
        match () {
            () if self.is_own => Ok(Values::PerStep),
            () if self.source == Source::CloudWatch => Err(ExportError::CloudWatchValues),
            () if looks_like_counter(series, numbers) => Err(ExportError::LooksLikeCounter),
            () if looks_per_step(series) && !is_each_second => Err(ExportError::LooksPerStep),
            () => Ok(Values::PerSecond),
        }
    }

    fn stretches(
        &self,
        mut numbers: Numbers,
        kind: Values,
        reading: &Reading,
        step: Moment,
    ) -> Vec<(Window, f64)> {
        let seconds = |micros: Moment| micros as f64 / 1e6;
        if reading.gaps_are_zero && kind != Values::Counter {
            self.fill_with_zeros(&mut numbers, step);
        }
        let known: Vec<_> = numbers.into_iter().filter_map(|it| Some((it.0, it.1?))).collect();
        let per_step = match kind {
            Values::PerSecond => 1.0,
            Values::PerStep => seconds(step),
            Values::Counter => {
                let rate = |pair: &[(Moment, f64)]| {
                    let [(from, before), (to, after)] = [pair[0], pair[1]];
                    ((from, to), (after - before).max(0.0) / seconds(to - from))
                };
                return known.windows(2).map(rate).collect();
            }
        };
        let trailing = reading.smoothing.map(|window| (window.0 / 1000) as Moment);
        let stretch = |time: Moment| match (self.source, trailing) {
            (Source::CloudWatch, Some(window)) => (time + step - window, time + step),
            (Source::Csv | Source::Prometheus, Some(window)) => (time - window, time),
            (Source::Csv | Source::Prometheus, None)
                if reading.column.is_level() && self.clock != Clock::Elapsed =>
            {
                (time, time)
            }
            (Source::Prometheus, None) => (time - step, time),
            (Source::Csv | Source::CloudWatch, None) => (time, time + step),
        };
        known.into_iter().map(|(time, number)| (stretch(time), number / per_step)).collect()
    }

    /// At every step from the file's first point to its last.
    fn fill_with_zeros(&self, numbers: &mut Numbers, step: Moment) {
        let cells = || self.series.iter().flat_map(|series| &series.cells);
        let (first, last) = (self.first_time(), cells().map(|it| it.time).max().unwrap_or(0));
        let own = numbers.keys().next().map_or(first, |time| first + (time - first) % step);
        for time in (own..=last).step_by(step as usize).take(crate::scenario::bounds::BINS as usize)
        {
            // Times may wander a little.
            if numbers.range(time - step / 2..time + (step + 1) / 2).next().is_none() {
                numbers.insert(time, Some(0.0));
            }
        }
    }

    /// Each time's number, or `None` for a gap; and whether the cells stated their unit.
    fn numbers(&self, series: &Series, reading: &Reading) -> Result<(Numbers, bool)> {
        let filled: Vec<&Cell> = series.cells.iter().filter(|it| !is_gap(&it.text)).collect();
        let decimal =
            reading.decimal.map_or_else(|| Decimal::of(&filled, self.commas_divide), Ok)?;
        let mut numbers: BTreeMap<_, _> = series.cells.iter().map(|it| (it.time, None)).collect();
        let (column, mut has_units) = (reading.column, false);
        let is_rate = column.is_count() && reading.values.is_none_or(|it| it == Values::PerSecond);
        let is_per_minute = column.is_count() && reading.values.is_none() && is_per_minute(series);
        for cell in filled {
            let (number, unit) = cell.read(decimal)?;
            let number = match unit {
                Unit::None if column.is_latency() && number > 0.0 => {
                    number * milliseconds_in(series, reading)?
                }
                Unit::None if is_per_minute => number / 60.0,
                Unit::None => number,
                Unit::Milliseconds if column.is_latency() => number,
                Unit::PerSecond if is_rate => number,
                Unit::Milliseconds | Unit::PerSecond | Unit::Percent => {
                    let wanted = match () {
                        () if column.is_latency() => "a time",
                        () if is_rate => "a count or a rate",
                        () => "a plain count",
                    };
                    let (at, text) = (cell.place, cell.text.clone());
                    return Err(ExportError::WrongUnit { at, text, wanted });
                }
            };
            has_units |= unit != Unit::None || is_per_minute;
            let earlier = numbers.insert(cell.time, Some(number)).flatten();
            if earlier.is_some_and(|earlier| earlier != number) {
                return Err(ExportError::RepeatedTime(cell.place));
            }
        }
        Ok((numbers, has_units))
    }
}

/// The unit of a latency's bare numbers.
fn milliseconds_in(series: &Series, reading: &Reading) -> Result<f64> {
    let label = series.labels.iter().find(|label| label.0 == "unit");
    let named = || match clock::words(label.map_or(&series.name, |it| &it.1)).last()?.as_str() {
        "s" | "seconds" => Some(TimeUnit::S),
        "ms" | "milliseconds" => Some(TimeUnit::Ms),
        "us" | "µs" | "microseconds" => Some(TimeUnit::Us),
        _ => None,
    };
    Ok(match reading.unit.or_else(named).ok_or(ExportError::NoTimeUnit)? {
        TimeUnit::S => 1e3,
        TimeUnit::Ms => 1.0,
        TimeUnit::Us => 1e-3,
    })
}

fn is_per_minute(series: &Series) -> bool {
    let name = series.name.to_lowercase().replace(['_', '-'], " ");
    ["/min", "/minute", "per min", "per minute", "rpm"]
        .iter()
        .any(|unit| name.trim_end_matches([')', ']']).ends_with(unit))
}

fn looks_per_step(series: &Series) -> bool {
    const RATES: [&str; 8] = ["rate", "irate", "rps", "qps", "s", "sec", "second", "persecond"];
    let words = clock::words(&series.name);
    let counts = |word: &String| word.ends_with("count") && word != "account" || word == "increase";
    (words.iter().any(counts) || words.last().is_some_and(|word| word == "sum"))
        && !words.iter().any(|word| RATES.contains(&word.as_str()))
}

fn looks_like_counter(series: &Series, numbers: &Numbers) -> bool {
    let known: Vec<f64> = numbers.values().flatten().copied().collect();
    let rises = known.windows(2).filter(|pair| pair[1] > pair[0]).count();
    let falls = known.windows(2).filter(|pair| pair[1] < pair[0]).count();
    // Each reset is one fall. A rate that is named for its counter falls as often as it rises.
    let is_named = series.name.split('{').next().is_some_and(|name| name.ends_with("_total"));
    rises > falls * RISES_OF_A_COUNTER && (is_named || rises >= RISES_OF_A_COUNTER)
}
