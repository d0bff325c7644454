//! Return times for refused clients, reserved so that they come back as fast as they can be taken.
//!
//! Whole seconds keep a client's place within the second, so clients refused together return
//! together. A second is therefore reserved up to the burst plus what the rate adds while its
//! clients arrive, and never beyond the rate.

use std::collections::VecDeque;

use super::refusal::HintFormat;
use crate::units::{KeyedRng, Nanos};

/// Part-reserved seconds tried for each refusal, so that reserving takes constant time.
const SECONDS_TRIED: usize = 16;

/// Nobody is sent further away than this: under endless overload, reservations would run off.
const HORIZON: Nanos = Nanos::from_secs(3600);

/// How fast requests can be taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub per_second: f64,
    pub burst: f64,
}

impl Capacity {
    /// Of `count` requests in each `period`. `None` if the period is zero.
    pub fn of(count: u32, period: Nanos) -> Option<Self> {
        let burst = f64::from(count);
        (!period.is_zero()).then(|| Self { per_second: burst / period.secs(), burst })
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { per_second: self.per_second * factor, burst: self.burst * factor }
    }
}

#[derive(Debug)]
struct Second {
    index: u64,
    reserved: u32,
    /// The earliest and latest arrival within the second.
    phases: (Nanos, Nanos),
}

#[derive(Debug, Default)]
pub struct Spreader {
    /// Seconds that have reservations and may take more.
    open: VecDeque<Second>,
    next_second: u64,
    /// The last time given out in milliseconds.
    last_exact: Nanos,
}

impl Spreader {
    /// Reserves a return at least `reset_after` from now, and gives the wait until it.
    pub fn reserve(
        &mut self,
        capacity: Capacity,
        format: HintFormat,
        now: Nanos,
        reset_after: Nanos,
        mut rng: KeyedRng,
    ) -> Nanos {
        if capacity.per_second <= 0.0 || reset_after == Nanos::NEVER {
            return Nanos::NEVER;
        }
        let earliest = now + reset_after.max(Nanos(1));
        let reserved = match format {
            HintFormat::Millis => self.reserve_exact(capacity, earliest),
            HintFormat::Seconds => {
                self.reserve_second(capacity, earliest, Nanos(now.0 % Nanos::SECOND.0))
            }
            HintFormat::Date => self.reserve_second(capacity, earliest, Nanos::ZERO),
        };
        reserved.unwrap_or_else(|| earliest + HORIZON.scaled(rng.unit())) - now
    }

    fn reserve_exact(&mut self, capacity: Capacity, earliest: Nanos) -> Option<Nanos> {
        let at = earliest.max(self.last_exact + Nanos::from_secs_f64(1.0 / capacity.per_second));
        (at <= earliest + HORIZON).then(|| {
            self.last_exact = at;
            at
        })
    }

    fn reserve_second(
        &mut self,
        capacity: Capacity,
        earliest: Nanos,
        phase: Nanos,
    ) -> Option<Nanos> {
        let first = (earliest - phase).ceil_secs();
        let due_by = |second: u64| (second as f64 * capacity.per_second + 1e-9).floor();
        let quota = |second: u64| due_by(second + 1) - due_by(second);
        for _ in 0..SECONDS_TRIED.min(self.open.len()) {
            let Some(mut second) = self.open.pop_front() else { break };
            if second.index < first || f64::from(second.reserved) >= quota(second.index) {
                continue;
            }
            let phases = (second.phases.0.min(phase), second.phases.1.max(phase));
            if f64::from(second.reserved) + 1.0
                > capacity.burst + capacity.per_second * (phases.1 - phases.0).secs()
            {
                self.open.push_back(second);
                continue;
            }
            (second.reserved, second.phases) = (second.reserved + 1, phases);
            let at = Nanos::from_secs(second.index) + phase;
            self.open.push_front(second);
            return Some(at);
        }
        // Below one a second, some seconds have no turn: go to the next that has.
        let from = self.next_second.max(first);
        let index =
            from.max((((due_by(from) + 1.0) / capacity.per_second - 1e-9).ceil() - 1.0) as u64);
        let at = Nanos::from_secs(index) + phase;
        (at <= earliest + HORIZON).then(|| {
            self.next_second = index + 1;
            self.open.push_front(Second { index, reserved: 1, phases: (phase, phase) });
            at
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(capacity: Capacity, format: HintFormat, clients: usize) -> Vec<f64> {
        let mut spreader = Spreader::default();
        (0..clients)
            .map(|_| {
                spreader
                    .reserve(capacity, format, Nanos::ZERO, Nanos::ZERO, KeyedRng::new(0))
                    .secs()
            })
            .collect()
    }

    #[test]
    fn clients_refused_at_one_instant_return_a_burst_at_a_time() {
        let capacity = Capacity { per_second: 10.0, burst: 2.0 };
        assert_eq!(waits(capacity, HintFormat::Seconds, 5), [1.0, 1.0, 2.0, 2.0, 3.0]);
    }

    #[test]
    fn a_slow_limit_skips_seconds() {
        let capacity = Capacity { per_second: 0.25, burst: 5.0 };
        assert_eq!(waits(capacity, HintFormat::Seconds, 3), [3.0, 7.0, 11.0]);
    }

    #[test]
    fn milliseconds_pace_clients_one_by_one() {
        let capacity = Capacity { per_second: 10.0, burst: 1.0 };
        assert_eq!(waits(capacity, HintFormat::Millis, 3), [0.1, 0.2, 0.3]);
    }
}
