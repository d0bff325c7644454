//! Quantities that are drawn at random: times, multipliers and clock offsets.

use std::f64::consts::SQRT_2;
use std::fmt;
use std::str::FromStr;

use rand_distr::{Distribution, Exp1, StandardNormal};
use statrs::function::erf::erf_inv;
use statrs::function::harmonic::harmonic;

use super::{KeyedRng, Nanos, ValueError, parse_number, split_range};

/// The 99th percentile of the standard normal distribution.
const Z99: f64 = 2.326_347_874_040_841;

/// A distribution of durations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dist {
    Fixed(Nanos),
    Uniform(Nanos, Nanos),
    Exponential {
        mean: Nanos,
    },
    /// Made by [`Dist::log_normal`], which works out `sigma`.
    LogNormal {
        median: Nanos,
        p99: Nanos,
        sigma: f64,
    },
}

impl Dist {
    pub const ZERO: Self = Self::Fixed(Nanos::ZERO);

    pub fn log_normal(median: Nanos, p99: Nanos) -> Self {
        Self::LogNormal { median, p99, sigma: (p99.secs() / median.secs()).ln() / Z99 }
    }

    /// Inlined, so that a fixed value does not pay for keying its generator.
    #[inline(always)]
    pub fn sample(&self, rng: KeyedRng) -> Nanos {
        if let Self::Fixed(value) = *self { value } else { self.draw(rng) }
    }

    fn draw(&self, mut rng: KeyedRng) -> Nanos {
        match *self {
            Self::Fixed(value) => value,
            Self::Uniform(low, high) => low + (high - low).scaled(rng.unit()),
            Self::Exponential { mean } => mean.scaled(Exp1.sample(&mut rng)),
            Self::LogNormal { median, sigma, .. } => {
                let z: f64 = StandardNormal.sample(&mut rng);
                median.scaled((sigma * z).exp())
            }
        }
    }

    pub fn mean(&self) -> Nanos {
        match *self {
            Self::Fixed(mean) | Self::Exponential { mean } => mean,
            Self::Uniform(low, high) => low + Nanos((high - low).0 / 2),
            Self::LogNormal { median, sigma, .. } => median.scaled((sigma.powi(2) / 2.0).exp()),
        }
    }

    /// The mean of the largest of `count` draws. For a lognormal it is an estimate: the quantile
    /// at which the largest of many draws has its mean under Gumbel's law.
    pub fn mean_of_largest(&self, count: u32) -> Nanos {
        let n = f64::from(count);
        match *self {
            _ if count <= 1 => self.mean(),
            Self::Fixed(value) => value,
            Self::Uniform(low, high) => low + (high - low).scaled(n / (n + 1.0)),
            Self::Exponential { mean } => mean.scaled(harmonic(count.into())),
            Self::LogNormal { median, sigma, .. } => {
                let z = SQRT_2 * erf_inv(2.0 * 0.570_376_f64.powf(1.0 / n) - 1.0);
                median.scaled((sigma * z).exp()).max(self.mean())
            }
        }
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Fixed(Nanos::ZERO))
    }

    /// The distribution `part` of the way to `other`, if both are of one family.
    pub fn toward(&self, other: &Self, part: f64) -> Option<Self> {
        let mix = |from: Nanos, to: Nanos| from.scaled(1.0 - part) + to.scaled(part);
        Some(match (*self, *other) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(mix(a, b)),
            (Self::Uniform(a, b), Self::Uniform(c, d)) => Self::Uniform(mix(a, c), mix(b, d)),
            (Self::Exponential { mean: a }, Self::Exponential { mean: b }) => {
                Self::Exponential { mean: mix(a, b) }
            }
            (
                Self::LogNormal { median: a, p99: b, .. },
                Self::LogNormal { median: c, p99: d, .. },
            ) => Self::log_normal(mix(a, c), mix(b, d)),
            _ => return None,
        })
    }
}

fn in_order<T: PartialOrd>(low: T, high: T, text: &str) -> Result<(T, T), ValueError> {
    if low > high {
        return Err(ValueError::with_help(
            format!("`{text}` runs backwards"),
            "put the smaller value first",
        ));
    }
    Ok((low, high))
}

impl Dist {
    /// Reads one whose values `value` reads. `forms` says what was expected.
    pub(super) fn parse(
        text: &str,
        value: impl Fn(&str) -> Result<Nanos, ValueError>,
        forms: &str,
    ) -> Result<Self, ValueError> {
        let text = text.trim().to_lowercase();
        let ordered = |low, high| in_order(value(low)?, value(high)?, &text);
        let uniform =
            |(low, high)| if low == high { Self::Fixed(low) } else { Self::Uniform(low, high) };
        let Some((family, rest)) = text.split_once('(') else {
            return match split_range(&text) {
                Some((low, high)) => ordered(low, high).map(uniform),
                None => value(&text).map(Self::Fixed),
            };
        };
        let arguments: Vec<&str> =
            rest.strip_suffix(')').map_or(vec![], |inner| inner.split(',').collect());
        match (family.trim(), arguments.as_slice()) {
            ("exp" | "exponential", [mean]) => Ok(match value(mean)? {
                Nanos::ZERO => Self::ZERO,
                mean => Self::Exponential { mean },
            }),
            ("uniform", [low, high]) => ordered(low, high).map(uniform),
            ("lognormal", [median, p99]) => match ordered(median, p99)? {
                (Nanos::ZERO, _) => {
                    Err(String::from("a lognormal's median must be above zero").into())
                }
                (median, p99) => Ok(Self::log_normal(median, p99)),
            },
            _ => Err(format!("`{text}` is not {forms}").into()),
        }
    }
}

impl FromStr for Dist {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let forms = "a distribution such as \"10ms\", \"5ms..15ms\", \"exp(10ms)\" or \"lognormal(10ms, 80ms)\"";
        Self::parse(text, str::parse, forms)
    }
}

impl fmt::Display for Dist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(value) => write!(f, "{value}"),
            Self::Uniform(low, high) => write!(f, "{low}..{high}"),
            Self::Exponential { mean } => write!(f, "exp({mean})"),
            Self::LogNormal { median, p99, .. } => write!(f, "lognormal({median}, {p99})"),
        }
    }
}

/// A multiplier drawn uniformly from a range, such as `0.75..1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor {
    pub low: f64,
    pub high: f64,
}

impl Factor {
    pub const ONE: Self = Self { low: 1.0, high: 1.0 };

    pub fn sample(&self, mut rng: KeyedRng) -> f64 {
        self.low + (self.high - self.low) * rng.unit()
    }
}

impl FromStr for Factor {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let (low, high) = split_range(text).unwrap_or((text, text));
        let (low, high) = in_order(parse_number(low)?, parse_number(high)?, text)?;
        Ok(Self { low, high })
    }
}

/// Signed nanoseconds drawn uniformly from a range, such as `-2s..2s`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Offset {
    pub low: i64,
    pub high: i64,
}

impl Offset {
    pub fn sample(&self, mut rng: KeyedRng) -> i64 {
        self.low.saturating_add(((self.high as f64 - self.low as f64) * rng.unit()) as i64)
    }
}

impl FromStr for Offset {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let signed = |end: &str| -> Result<i64, ValueError> {
            let size: Nanos = end.trim().trim_start_matches(['-', '+']).parse()?;
            let size = i64::try_from(size.0).unwrap_or(i64::MAX);
            Ok(if end.trim().starts_with('-') { -size } else { size })
        };
        let (low, high) = split_range(text).unwrap_or((text, text));
        let (low, high) = in_order(signed(low)?, signed(high)?, text)?;
        Ok(Self { low, high })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draws(text: &str) -> Vec<f64> {
        let dist: Dist = text.parse().unwrap();
        let mut millis: Vec<f64> =
            (0..200_000).map(|n| dist.sample(KeyedRng::new(1).with(n)).millis()).collect();
        millis.sort_by(f64::total_cmp);
        millis
    }

    #[test]
    fn samples_have_the_stated_mean() {
        for (text, mean) in
            [("exp(10ms)", 10.0), ("5ms..15ms", 10.0), ("lognormal(10ms, 80ms)", 14.91)]
        {
            let sampled = draws(text).iter().sum::<f64>() / 200_000.0;
            assert!((sampled / mean - 1.0).abs() < 0.015, "{text}: {sampled}");
            assert!((text.parse::<Dist>().unwrap().mean().millis() - mean).abs() < 0.01);
        }
    }

    #[test]
    fn a_lognormal_has_the_stated_median_and_p99() {
        let millis = draws("lognormal(10ms, 80ms)");
        assert!((millis[100_000] - 10.0).abs() < 0.1);
        assert!((millis[198_000] - 80.0).abs() < 2.5);
    }

    #[test]
    fn reads_ranges_as_people_type_them() {
        let expected = Dist::Uniform(Nanos::from_secs(5), Nanos::from_secs(11));
        for text in ["5s..11s", "5s-11s", "5 s .. 11 s", "5s to 11s", "uniform(5s, 11s)"] {
            assert_eq!(text.parse(), Ok(expected), "{text}");
        }
        assert!("11s..5s".parse::<Dist>().unwrap_err().to_string().contains("backwards"));
        assert_eq!("-2s..1s".parse(), Ok(Offset { low: -2_000_000_000, high: 1_000_000_000 }));
    }
}
