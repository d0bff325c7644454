//! A cache shared by the fleet. It fills only on success, so an overloaded system stays cold.

use rand_distr::{Distribution, Zipf};

use super::coalesce::Coalesce;
use crate::units::{Dist, KeyedRng, Nanos, Purpose, Share, prefetch};

/// The expiry of an entry that is not there, and so cannot be served stale.
const ABSENT: Nanos = Nanos::ZERO;

#[derive(Clone, Debug, PartialEq)]
pub struct CacheSpec {
    pub keys: u32,
    /// The exponent of Zipf's law. At 0 all keys are equally popular.
    pub skew: f64,
    /// Added to service on a miss.
    pub miss: Dist,
    pub ttl: Nanos,
    /// An entry lasts up to this share of `ttl` less or more.
    pub ttl_jitter: f64,
    /// How long past its expiry an entry is served while one request loads it again.
    pub stale_for: Nanos,
    pub coalesce: Coalesce,
    pub starts_warm: bool,
}

impl CacheSpec {
    /// The share of lookups that miss as the run begins.
    pub fn first_miss_share(&self) -> f64 {
        if self.starts_warm { 0.0 } else { 1.0 }
    }

    /// Whether it models only a hit rate: no key is hot, expires, or is waited for.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.ttl == Nanos::NEVER && self.skew == 0.0 && self.coalesce == Coalesce::None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Fresh,
    Stale,
    Missing,
}

#[derive(Debug, Default)]
pub struct Cache {
    /// The most popular key first.
    expires: Vec<Nanos>,
    popularity: Option<Zipf<f64>>,
    rng: KeyedRng,
}

impl Cache {
    pub fn configure(&mut self, spec: &CacheSpec, now: Nanos, rng: KeyedRng) {
        self.rng = rng;
        self.popularity = Zipf::new(spec.keys.into(), spec.skew).ok().filter(|_| spec.skew > 0.0);
        let known = self.expires.len() as u64;
        // A cache that has long been warm has entries of every age.
        let expiry = |key| match (spec.starts_warm && now.is_zero(), spec.ttl) {
            (false, _) => ABSENT,
            (true, Nanos::NEVER) => Nanos::NEVER,
            (true, ttl) => ttl.scaled(rng.on(Purpose::CacheKey).with(key).unit()),
        };
        self.expires.extend((known..spec.keys.into()).map(expiry));
    }

    /// Drawn by call, since a retry wants what its first try wanted.
    #[inline]
    pub fn key(&self, spec: &CacheSpec, call: u32) -> u32 {
        let mut rng = self.rng.with(call.into()).on(Purpose::CacheKey);
        match &self.popularity {
            None => rng.below(spec.keys.into()) as u32,
            Some(zipf) => (zipf.sample(&mut rng) as u32).clamp(1, spec.keys) - 1,
        }
    }

    /// Prefetches the entry of a call that is to come, unless its key is slow to draw.
    #[inline]
    pub fn prefetch(&self, spec: &CacheSpec, call: u32) {
        if self.popularity.is_none() {
            prefetch(&self.expires[self.key(spec, call) as usize]);
        }
    }

    #[inline]
    pub fn look_up(&self, spec: &CacheSpec, key: u32, now: Nanos) -> Entry {
        match self.expires[key as usize] {
            expires if now < expires => Entry::Fresh,
            expires if expires != ABSENT && now < expires + spec.stale_for => Entry::Stale,
            _ => Entry::Missing,
        }
    }

    #[inline]
    pub fn fill(&mut self, spec: &CacheSpec, key: u32, now: Nanos) {
        let expires = &mut self.expires[key as usize];
        if *expires > now {
            return;
        }
        *expires = now + spec.ttl;
        if spec.ttl_jitter > 0.0 {
            let draw = self.rng.on(Purpose::Jitter).with(key.into()).with(now.0).unit();
            *expires = now + spec.ttl.scaled(1.0 + spec.ttl_jitter * (2.0 * draw - 1.0));
        }
    }

    pub fn flush(&mut self, share: Share, now: Nanos) {
        if self.popularity.is_none() {
            let lost = (self.expires.len() as f64 * share.0).round() as usize;
            return self.expires.iter_mut().take(lost).for_each(|expires| *expires = ABSENT);
        }
        // A lost cache server holds hot and cold keys alike.
        let mut rng = self.rng.on(Purpose::Share).with(now.0);
        let lost = self.expires.iter_mut().filter(|_| rng.unit() < share.0);
        lost.for_each(|expires| *expires = ABSENT);
    }
}
