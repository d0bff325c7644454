//! How long a client waits when the server has not said.

use crate::units::{Dist, Factor, KeyedRng, Nanos, Purpose};

/// How the wait before retry `n` grows, as a multiple of the base.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Curve {
    None,
    Constant,
    Exponential {
        factor: f64,
    },
    Polynomial {
        power: f64,
    },
    /// By [`Backoff::waits`].
    Listed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jitter {
    None,
    /// A multiplier: 0..1 is full jitter, 0.5..1 equal jitter.
    Times(Factor),
    /// Between the base and three times the last wait (Brooker, 2015).
    Decorrelated,
    /// Polly's curve: the growth of 2^t·tanh(√(4t)) since the last retry.
    Polly,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Backoff {
    pub curve: Curve,
    pub base: Nanos,
    /// The last repeats.
    pub waits: Vec<Dist>,
    pub cap: Nanos,
    pub cap_after_jitter: bool,
    pub floor: Nanos,
    pub jitter: Jitter,
    /// Whether one draw of a multiplier serves all of a call's waits.
    pub jitter_once: bool,
    pub added: Dist,
    pub immediate_first: bool,
}

impl Backoff {
    /// The wait before retry `n`, from 1. `carry` is what the jitter remembers, 0 at first.
    #[inline]
    pub fn wait(&self, base: Nanos, n: u32, carry: &mut f32, rng: KeyedRng) -> Nanos {
        if self.immediate_first && n == 1 {
            return Nanos::ZERO;
        }
        let on_curve = || match self.curve {
            Curve::None => Nanos::ZERO,
            Curve::Constant => base,
            Curve::Exponential { factor: 2.0 } if n < 63 => base.times(1 << (n - 1)),
            Curve::Exponential { factor } => base.scaled(factor.powi(n.min(10_000) as i32 - 1)),
            Curve::Polynomial { power } => base.scaled(f64::from(n).powf(power)),
            Curve::Listed => {
                let wait = self.waits[(n as usize).min(self.waits.len()) - 1];
                wait.sample(rng.on(Purpose::Think))
            }
        };
        let cap = if self.cap_after_jitter { Nanos::NEVER } else { self.cap };
        let jittered = match self.jitter {
            Jitter::None => on_curve().min(cap),
            Jitter::Times(Factor { low, high }) if self.jitter_once => {
                if *carry == 0.0 {
                    *carry = draw_once(rng.on(Purpose::Jitter));
                }
                on_curve().min(cap).scaled(low + (high - low) * f64::from(*carry))
            }
            Jitter::Times(factor) => {
                on_curve().min(cap).scaled(factor.sample(rng.on(Purpose::Jitter)))
            }
            Jitter::Decorrelated => {
                let last =
                    if *carry > 0.0 { Nanos::from_secs_f64(f64::from(*carry)) } else { base };
                let high = last.times(3).max(base);
                let wait = Dist::Uniform(base, high).sample(rng.on(Purpose::Jitter)).min(self.cap);
                *carry = wait.secs() as f32;
                wait
            }
            Jitter::Polly => {
                let t = f64::from(n.min(100) - 1) + rng.on(Purpose::Jitter).unit();
                let reached = t.exp2() * (4.0 * t).sqrt().tanh();
                let last = std::mem::replace(carry, reached as f32);
                base.scaled((reached - f64::from(last)).abs() / 1.4).min(cap)
            }
        };
        let wait = jittered + self.added.sample(rng.on(Purpose::AddedJitter));
        wait.min(if self.cap_after_jitter { self.cap } else { Nanos::NEVER }).max(self.floor)
    }

    /// Whether every wait is zero.
    pub fn is_instant(&self) -> bool {
        let flat = match self.curve {
            Curve::None => true,
            Curve::Listed => self.waits.last().is_some_and(Dist::is_zero),
            Curve::Constant | Curve::Exponential { .. } | Curve::Polynomial { .. } => {
                self.base.is_zero()
            }
        };
        (flat || self.cap.is_zero()) && self.added.is_zero() && self.floor.is_zero()
    }

    /// Whether two clients that fail together come back at different times.
    pub fn is_jittered(&self) -> bool {
        (self.jitter != Jitter::None && self.curve != Curve::None)
            || self.waits.iter().chain([&self.added]).any(|wait| !matches!(wait, Dist::Fixed(_)))
    }
}

/// A uniform draw from 0 to 1 that is not 0, which stands for none yet.
pub fn draw_once(mut rng: KeyedRng) -> f32 {
    (rng.unit() as f32).max(f32::MIN_POSITIVE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubling(jitter: Jitter) -> Backoff {
        Backoff {
            curve: Curve::Exponential { factor: 2.0 },
            base: Nanos::SECOND,
            cap: Nanos::from_secs(8),
            cap_after_jitter: false,
            floor: Nanos::ZERO,
            jitter,
            jitter_once: false,
            waits: Vec::new(),
            added: Dist::ZERO,
            immediate_first: false,
        }
    }

    fn waits(backoff: &Backoff, client: u64, retries: u32) -> Vec<f64> {
        let mut carry = 0.0;
        let rng = KeyedRng::new(client);
        (1..=retries)
            .map(|n| backoff.wait(backoff.base, n, &mut carry, rng.with(n.into())).secs())
            .collect()
    }

    #[test]
    fn doubles_up_to_the_cap_and_stays_there() {
        let waits = waits(&doubling(Jitter::None), 0, 2000);
        assert_eq!(waits[..5], [1.0, 2.0, 4.0, 8.0, 8.0]);
        assert_eq!(waits[1999], 8.0);
    }

    #[test]
    fn full_jitter_keeps_its_whole_width_at_the_cap() {
        let backoff = doubling(Jitter::Times(Factor { low: 0.0, high: 1.0 }));
        let mean = (0..4000).map(|client| waits(&backoff, client, 9)[8]).sum::<f64>() / 4000.0;
        assert!((mean - 4.0).abs() < 0.15, "{mean}");
    }

    #[test]
    fn decorrelated_waits_lie_between_the_base_and_three_times_the_last() {
        for client in 0..200 {
            let mut last = 1.0;
            for wait in waits(&doubling(Jitter::Decorrelated), client, 10) {
                assert!((1.0..=f64::min(8.0, 3.0 * last + 1e-5)).contains(&wait));
                last = wait;
            }
        }
    }
}
