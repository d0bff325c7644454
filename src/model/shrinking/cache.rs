//! Fewer keys, with the skew under which as many lookups miss as in the real cache.

use super::amounts::count;
use crate::model::settings::{Arrival, CacheSpec};
use crate::model::timeline::Timeline;
use crate::units::Nanos;

/// Where entries last longer, what counts is how far an empty cache fills in this time.
const HORIZON: Nanos = Nanos::from_secs(60);

pub struct Skews {
    /// Lookups a second, taken to be the calls.
    rate: f64,
    /// Each real cache with its copy's skew, since most phases have the same ones.
    known: Vec<(CacheSpec, f64)>,
}

impl Skews {
    pub fn of(timeline: &Timeline) -> Self {
        let rates = timeline.initial().groups.iter().map(|group| match &group.arrival {
            Arrival::Poisson { per_second } | Arrival::Constant { per_second } => *per_second,
            Arrival::Periodic { every, .. } => f64::from(group.count) / every.secs(),
            Arrival::Trace(trace) => {
                trace.calls.len() as f64 / trace.calls.last().map_or(1.0, |it| it.0.secs().max(1.0))
            }
            _ => f64::from(group.count) / HORIZON.secs(),
        });
        Self { rate: rates.sum(), known: Vec::new() }
    }

    pub fn shrink(&mut self, cache: &mut CacheSpec, divisor: f64) {
        let keys = count(cache.keys, divisor);
        let known = self.known.iter().find(|it| it.0 == *cache).map(|it| it.1);
        let skew = known.unwrap_or_else(|| {
            let lookups = self.rate * cache.ttl.min(HORIZON).secs();
            let real = miss_share(cache.keys, cache.skew, lookups);
            // More skew means fewer misses.
            let (mut low, mut high) = (cache.skew, 2.0 * cache.skew);
            for _ in 0..if cache.skew > 0.0 { 16 } else { 0 } {
                let middle = (low + high) / 2.0;
                match miss_share(keys, middle, lookups / divisor) > real {
                    true => low = middle,
                    false => high = middle,
                }
            }
            self.known.push((cache.clone(), low));
            low
        });
        (cache.keys, cache.skew) = (keys, skew);
    }
}

/// With so many lookups in an entry's life. A key that gets n of them misses once in n + 1.
fn miss_share(keys: u32, skew: f64, lookups: f64) -> f64 {
    // Runs of keys that are about as popular, each as its size and one key's weight.
    let mut runs = Vec::new();
    let (mut first, end) = (1.0, f64::from(keys) + 1.0);
    while first < end {
        let size = (first / 8.0).ceil().min(end - first);
        runs.push((size, (first + (size - 1.0) / 2.0).powf(-skew)));
        first += size;
    }
    let total: f64 = runs.iter().map(|(size, weight)| size * weight).sum();
    runs.iter().map(|(size, weight)| size * weight / (total + lookups * weight)).sum()
}
