//! A setting's values as a study is given them: a list, or a range with a unit.

use crate::units::{Nanos, Rate};

/// Values of one setting, at most.
pub const MOST_VALUES: usize = 500;
/// A range with no step is cut into at most this many.
const STEPS: f64 = 10.0;

/// The text around a value's number: `exp(` and `ms)`, or nothing and `/s`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueFormat {
    before: String,
    after: String,
}

impl ValueFormat {
    /// Takes apart a value that has exactly one number in it.
    pub fn split(text: &str) -> Option<(f64, Self)> {
        let in_number = |c: char| c.is_ascii_digit() || c == '.';
        let (before, rest) = text.trim().split_at(text.trim().find(in_number)?);
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c)).unwrap_or(rest.len()));
        let number = number.parse().ok().filter(|number: &f64| number.is_finite())?;
        (!after.contains(in_number) && !before.contains(['-', '"']))
            .then(|| (number, Self { before: before.into(), after: after.into() }))
    }

    pub fn write(&self, number: f64) -> String {
        format!("{}{}{}", self.before, (number * 1e9).round() / 1e9, self.after)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    step: Option<f64>,
    pub form: ValueFormat,
}

#[derive(Debug, thiserror::Error)]
pub enum RangeError {
    #[error("`{0}` is not a range such as 100/s..300/s or 1s..10s:500ms")]
    Unreadable(String),
    #[error("`{0}` must go from low to high")]
    Reversed(String),
    #[error("`{0}` has over {MOST_VALUES} values. Take a longer step")]
    TooLong(String),
}

impl Range {
    /// Reads `LOW..HIGH` or `LOW..HIGH:STEP`.
    pub fn parse(text: &str) -> Result<Self, RangeError> {
        let unreadable = || RangeError::Unreadable(text.into());
        let (low, rest) = text.split_once("..").ok_or_else(unreadable)?;
        let parts: Vec<&str> = [low].into_iter().chain(rest.splitn(2, ':')).collect();
        let (numbers, form) = in_one_unit(&parts).ok_or_else(unreadable)?;
        let range = Self { low: numbers[0], high: numbers[1], step: numbers.get(2).copied(), form };
        match range.step {
            _ if range.low >= range.high => Err(RangeError::Reversed(text.into())),
            Some(step) if (range.high - range.low) / step >= MOST_VALUES as f64 => {
                Err(RangeError::TooLong(text.into()))
            }
            _ => Ok(range),
        }
    }

    /// The number of a value, in this range's unit.
    pub fn number_of(&self, text: &str) -> Option<f64> {
        let (numbers, _) = in_one_unit(&[&self.form.write(self.high), text])?;
        Some(numbers[1] * self.high / numbers[0])
    }

    /// Both ends, and the steps between. `whole` keeps a step of our choosing whole.
    pub fn values(&self, whole: bool) -> Vec<String> {
        let round = round_step((self.high - self.low) / STEPS).max(if whole { 1.0 } else { 0.0 });
        let (step, origin) = match self.step {
            Some(step) => (step, self.low),
            None => (round, (self.low / round + 1e-9).floor() * round),
        };
        let between = (1..=MOST_VALUES).map(|count| origin + count as f64 * step);
        let between = between.take_while(|value| *value < self.high - step * 1e-6);
        let all = [self.low].into_iter().chain(between).chain([self.high]);
        all.map(|it| self.form.write(it)).collect()
    }
}

/// The numbers of some values in a form that they share. One with no unit takes the others'.
fn in_one_unit(texts: &[&str]) -> Option<(Vec<f64>, ValueFormat)> {
    let converted = |unit: &str, read: fn(&str) -> Option<f64>| {
        let numbers = texts.iter().map(|text| read(text.trim())).collect::<Option<_>>()?;
        Some((numbers, ValueFormat { before: String::new(), after: unit.into() }))
    };
    let as_written = || {
        let (numbers, forms): (Vec<f64>, Vec<ValueFormat>) =
            texts.iter().map(|text| ValueFormat::split(text)).collect::<Option<_>>()?;
        let form = forms.iter().max_by_key(|form| form.after.len())?.clone();
        let is_shared = forms.iter().all(|other| *other == form || other.write(0.0) == "0");
        is_shared.then_some((numbers, form))
    };
    as_written()
        .or_else(|| converted("ms", |text| text.parse().ok().map(Nanos::millis)))
        .or_else(|| converted("/s", |text| text.parse().ok().map(Rate::per_second)))
}

/// Splits at the commas that are not inside brackets or quotes.
pub fn split_list(text: &str) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let parts = text.split(|character| {
        match character {
            '"' => quoted = !quoted,
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && !quoted
    });
    parts.map(str::trim).collect()
}

/// The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
pub fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|times| times * power);
    steps.find(|step| *step >= least * (1.0 - 1e-9)).unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str, whole: bool) -> String {
        Range::parse(text).unwrap().values(whole).join(" ")
    }

    #[test]
    fn ranges_keep_their_ends_and_their_unit() {
        assert_eq!(values("100..200/s:40", false), "100/s 140/s 180/s 200/s");
        assert_eq!(values("500ms..2s:500ms", false), "500ms 1000ms 1500ms 2000ms");
        assert_eq!(values("exp(1ms)..exp(2ms):0.5", false), "exp(1ms) exp(1.5ms) exp(2ms)");
        assert_eq!(values("0.1..0.4:0.1", false), "0.1 0.2 0.3 0.4");
        assert_eq!(values("1..4", true), "1 2 3 4");
        assert_eq!(values("3..25", true), "3 5 10 15 20 25");
    }

    #[test]
    fn senseless_ranges_are_refused() {
        for text in ["5..1", "1s..5/s", "0..1:0", "a..b", "-1..1", "1..1000000:1"] {
            assert!(Range::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_list_keeps_the_commas_inside_a_value() {
        assert_eq!(
            split_list("1s, lognormal(1ms, 8ms),[429,503]"),
            ["1s", "lognormal(1ms, 8ms)", "[429,503]"]
        );
    }
}
