//! What a call spends of a limit, such as a model API's tokens.

use std::f64::consts::SQRT_2;
use std::str::FromStr;

use statrs::function::erf::erfc;

use super::{Count, Dist, KeyedRng, Nanos, Purpose, ValueError};

/// One unit of cost is held as this much time, which leaves room to round a draw.
const UNIT: Nanos = Nanos::MILLISECOND;

/// A distribution of whole numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost(Dist);

impl Cost {
    pub const ONE: Self = Self(Dist::Fixed(UNIT));

    /// The cost of the call that has this randomness.
    pub fn of_call(&self, call: KeyedRng) -> u32 {
        let mut rng = call.on(Purpose::Cost);
        match self.0 {
            Dist::Uniform(low, high) => whole(low) + rng.below((high - low).0 / UNIT.0 + 1) as u32,
            other => whole(other.sample(rng)),
        }
    }

    pub fn mean(&self) -> f64 {
        self.0.mean().millis()
    }

    /// What 99 of 100 calls stay within.
    pub fn high(&self) -> f64 {
        match self.0 {
            Dist::Fixed(high) | Dist::Uniform(_, high) | Dist::LogNormal { p99: high, .. } => {
                high.millis()
            }
            Dist::Exponential { mean } => mean.millis() * 100_f64.ln(),
        }
    }

    /// The share of calls that cost more than `bound`.
    pub fn share_above(&self, bound: u32) -> f64 {
        // A draw is rounded to the nearest whole number.
        let edge = f64::from(bound) + 0.5;
        match self.0 {
            Dist::Fixed(cost) => f64::from(u8::from(cost.millis() > edge)),
            Dist::Uniform(low, high) => {
                ((high.millis() + 0.5 - edge) / ((high - low).millis() + 1.0)).clamp(0.0, 1.0)
            }
            Dist::Exponential { mean } => (-edge / mean.millis()).exp(),
            Dist::LogNormal { median, sigma, .. } => {
                erfc((edge / median.millis()).ln() / (sigma * SQRT_2)) / 2.0
            }
        }
    }
}

fn whole(cost: Nanos) -> u32 {
    cost.millis().round() as u32
}

impl FromStr for Cost {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let value = |text: &str| text.parse().map(|Count(count)| UNIT.times(count.into()));
        let forms = "a cost such as 500, \"200..900\" or \"lognormal(800, 6000)\"";
        Dist::parse(text, value, forms).map(Self)
    }
}
