//! Keyed randomness: a draw depends on what it is for, never on what was drawn before.
//!
//! Variants of one seed therefore see the same arrivals and service times. The generator is
//! SplitMix64 (Steele, Lea and Flood, 2014), which costs nothing to key and never changes.

use std::convert::Infallible;

use rand::TryRng;

const GOLDEN_GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// What a draw is for. Results depend on the order: add new purposes at the end.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Arrival,
    Identity,
    Think,
    Jitter,
    AddedJitter,
    HintFactor,
    HintJitter,
    Skew,
    Throttle,
    Outbound,
    Inbound,
    Hint,
    Balance,
    Service,
    Error,
    CacheKey,
    CacheMiss,
    HealthCheck,
    Connection,
    Extra,
    Kind,
    Then,
    Edge,
    Share,
    Startup,
    Cost,
}

/// A key, and the stream of random numbers that belongs to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyedRng(pub u64);

impl KeyedRng {
    pub fn new(seed: u64) -> Self {
        Self(mix(seed.wrapping_add(GOLDEN_GAMMA)))
    }

    /// An independent key for one client, call, attempt or the like.
    #[inline]
    pub fn with(self, part: u64) -> Self {
        Self(mix(self.0 ^ part.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA)))
    }

    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self, |rng, byte| rng.with(byte.into()))
    }

    #[inline]
    pub fn on(self, purpose: Purpose) -> Self {
        self.with(u64::MAX / 2 + purpose as u64)
    }

    /// A uniform draw from [0, 1).
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.next_bits() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// A uniform draw from 0..`bound`.
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next_bits()) * u128::from(bound)) >> 64) as u64
    }

    #[inline]
    fn next_bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        mix(self.0)
    }
}

#[inline]
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

impl TryRng for KeyedRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.next_bits() >> 32) as u32)
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.next_bits())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill_with(|| self.next_bits() as u8);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn purposes_of_one_key_are_uncorrelated() {
        let draws = 100_000;
        let covariance: f64 = (0..draws)
            .map(|call| KeyedRng::new(7).with(call))
            .map(|rng| {
                (rng.on(Purpose::Jitter).unit() - 0.5) * (rng.on(Purpose::Service).unit() - 0.5)
            })
            .sum::<f64>()
            / draws as f64;
        // A uniform's variance is 1/12, and a correlation's standard error is 1/√n.
        assert!((covariance * 12.0).abs() < 4.0 / (draws as f64).sqrt());
    }
}
