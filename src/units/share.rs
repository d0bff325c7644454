//! A part of a whole, such as `20%`.

use std::fmt;
use std::str::FromStr;

use super::{Count, ValueError, parse_number};

/// A share, where 1 is the whole. Whether more than the whole makes sense is the reader's call.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Share(pub f64);

impl Share {
    pub const ALL: Self = Self(1.0);

    /// This share of some things, taken at even steps.
    pub fn evenly_of<T>(self, things: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        let taken = move |of: usize| (of as f64 * self.0).round();
        things.enumerate().filter(move |it| taken(it.0 + 1) > taken(it.0)).map(|it| it.1)
    }
}

impl FromStr for Share {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let text = text.trim();
        if let Some(percent) = text.strip_suffix('%') {
            return Ok(Self(parse_number(percent)? / 100.0));
        }
        match parse_number(text) {
            Ok(fraction) if fraction < 1.0 => Ok(Self(fraction)),
            Ok(_) => Err(ValueError::with_help(
                format!("`{text}` could be a percentage or a multiple"),
                format!("write it with a sign, such as \"{text}%\""),
            )),
            Err(why) => Err(why.or_give("a share such as \"20%\"")),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e11).round() / 1e9)
    }
}

/// Some of a set of things: a number of them, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(u32),
    Share(Share),
}

impl Amount {
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Share(share) => (share.0 * f64::from(total)).round() as u32,
        }
    }
}

impl FromStr for Amount {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        match text.trim().to_lowercase().as_str() {
            "all" | "true" => Ok(Self::Share(Share(1.0))),
            "false" => Ok(Self::Count(0)),
            share if share.ends_with('%') => share.parse().map(Self::Share),
            count => count.parse().map(|Count(count)| Self::Count(count)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_percentages_and_fractions_but_not_a_bare_twenty() {
        for text in ["20%", "20 %", "0.2"] {
            assert_eq!(text.parse(), Ok(Share(0.2)), "{text}");
        }
        assert!("20".parse::<Share>().unwrap_err().to_string().contains("\"20%\""));
    }
}
