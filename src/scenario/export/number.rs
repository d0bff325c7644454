//! Numbers as dashboards format them, such as `2.45K req/s`, `1,20 s` and `2 450`.

use super::{Cell, ExportError, Result};

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    None,
    PerSecond,
    Milliseconds,
    Percent,
}

const GROUPING: [char; 3] = [' ', '\'', '’'];

/// What tools write where there is no value.
pub fn is_gap(text: &str) -> bool {
    const GAPS: [&str; 11] =
        ["", "-", "–", "—", "--", "null", "none", "undefined", "n/a", "na", "no data"];
    const NOT_FINITE: [&str; 4] = ["nan", "inf", "infinity", "∞"];
    // A dashboard puts its unit after these too.
    let number = text.trim_start_matches(['+', '-']).split([' ', '%']).next().unwrap_or_default();
    let is_formula_error = text.starts_with('#') && (text.ends_with('!') || text == "#N/A");
    GAPS.iter().any(|gap| gap.eq_ignore_ascii_case(text))
        || NOT_FINITE.iter().any(|word| word.eq_ignore_ascii_case(number))
        || is_formula_error
}

/// A finite number with no unit. Times have no thousands to mark, so a comma is a decimal one.
pub fn plain_number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

pub fn starts_as_number(text: &str) -> bool {
    text.trim_start_matches(['-', '+', '.', ',']).starts_with(|c: char| c.is_ascii_digit())
}

/// The number's own characters, and what follows them.
fn split(text: &str) -> (&str, &str) {
    let in_number = |(at, c): &(usize, char)| match c {
        'e' | 'E' => starts_as_number(&text[at + 1..]),
        _ => c.is_ascii_digit() || "+-.,".contains(*c) || GROUPING.contains(c),
    };
    let end = text.char_indices().find(|it| !in_number(it)).map_or(text.len(), |it| it.0);
    (text[..end].trim(), text[end..].trim())
}

impl Decimal {
    fn marks(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }

    /// The number, if it is well formed with this mark.
    fn read(self, digits: &str) -> Option<f64> {
        let (decimal, thousands) = self.marks();
        let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
        let groups: Vec<_> = whole.split(|c| c == thousands || GROUPING.contains(&c)).collect();
        let is_grouped = match &groups[..] {
            // The groups before the last have two digits in India.
            [first, middle @ .., last] => {
                (1..=3).contains(&first.trim_start_matches(['+', '-']).len())
                    && !first.starts_with('0')
                    && middle.iter().all(|group| (2..=3).contains(&group.len()))
                    && last.len() == 3
            }
            _ => true,
        };
        let point = if fraction.is_empty() { "" } else { "." };
        let number = format!("{}{point}{fraction}", groups.concat()).parse().ok();
        number.filter(|number: &f64| is_grouped && number.is_finite())
    }

    /// The mark that a series uses. `2,450` alone does not tell, but `1,5` beside it does.
    pub(super) fn of(cells: &[&Cell], commas_divide: bool) -> Result<Self> {
        let digits = || cells.iter().map(|cell| split(&cell.text).0);
        let readings = |digits: &str| (Self::Point.read(digits), Self::Comma.read(digits));
        let certain = digits().find_map(|digits| match readings(digits) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        });
        let doubtful = cells.iter().find(|cell| {
            let (point, comma) = readings(split(&cell.text).0);
            point != comma
        });
        // No program prints both 850 and 2.450 unless the point marks thousands.
        let is_odd = digits().any(|it| it.contains('.') && it.ends_with('0'))
            && digits().any(|it| !it.contains('.') && it != "0");
        match (certain, doubtful) {
            (None, Some(cell)) if !commas_divide || is_odd => {
                Err(ExportError::Separator { at: cell.place, text: cell.text.clone() })
            }
            _ => Ok(certain.unwrap_or(Self::Point)),
        }
    }
}

impl Cell {
    pub(super) fn read(&self, decimal: Decimal) -> Result<(f64, Unit)> {
        let ((digits, suffix), at) = (split(&self.text), self.place);
        match decimal.read(digits).zip(scaled_unit(suffix)) {
            Some((..0.0, _)) => Err(ExportError::Negative { at, text: self.text.clone() }),
            Some((number, (scale, unit))) => Ok((number * scale, unit)),
            None => Err(ExportError::Number { at, text: self.text.clone() }),
        }
    }
}

fn scaled_unit(suffix: &str) -> Option<(f64, Unit)> {
    const SCALES: [(&str, f64); 10] = [
        ("", 1.0),
        ("Mil", 1e6),
        ("Bil", 1e9),
        ("Tri", 1e12),
        ("K", 1e3),
        ("k", 1e3),
        ("M", 1e6),
        ("B", 1e9),
        ("G", 1e9),
        ("T", 1e12),
    ];
    SCALES.iter().find_map(|(word, scale)| {
        let (factor, unit) = unit(suffix.strip_prefix(word)?.trim_start())?;
        Some((scale * factor, unit))
    })
}

/// Whether a word names things that are counted one by one. `kB` does not, and `Kreq` has a scale.
fn is_counted(word: &str) -> bool {
    const SHORT: [&str; 8] = ["", "r", "c", "q", "rd", "wr", "io", "tx"];
    let is_size = ["bit", "byte"].iter().any(|size| word.to_lowercase().contains(size))
        || word.to_lowercase().ends_with("ib");
    let is_noun = word.len() >= 3
        && word.bytes().all(|byte| byte.is_ascii_alphabetic())
        && !word.starts_with(['K', 'k', 'M', 'B', 'G', 'T']);
    SHORT.contains(&word.to_lowercase().as_str()) || (is_noun && !is_size)
}

fn unit(text: &str) -> Option<(f64, Unit)> {
    let per = |seconds: f64| Some((1.0 / seconds, Unit::PerSecond));
    let millis = |factor| Some((factor, Unit::Milliseconds));
    let period = text.split_once('/').filter(|it| is_counted(it.0.trim()));
    let (period, text) = (period.map(|it| it.1.trim().to_lowercase()), text.to_lowercase());
    match (period.as_deref(), text.as_str()) {
        (Some("s" | "sec" | "second"), _) | (_, "rps" | "qps" | "tps" | "reqps" | "ops") => {
            per(1.0)
        }
        (Some("m" | "min" | "minute"), _) | (_, "rpm" | "opm") => per(60.0),
        (Some("h" | "hr" | "hour"), _) => per(3600.0),
        (_, "" | "req" | "reqs" | "requests" | "calls" | "errors") => Some((1.0, Unit::None)),
        (_, "%") => Some((1.0, Unit::Percent)),
        (_, "ns") => millis(1e-6),
        (_, "µs" | "μs" | "us") => millis(1e-3),
        (_, "ms" | "msec" | "milliseconds") => millis(1.0),
        (_, "s" | "sec" | "secs" | "seconds") => millis(1e3),
        (_, "min" | "mins" | "minutes") => millis(60e3),
        (_, "hour" | "hours") => millis(3600e3),
        _ => None,
    }
}
