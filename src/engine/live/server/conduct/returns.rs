//! What a client's retries show of its rules. A fault is stated only where chance cannot explain it.

use crate::units::Nanos;

const WAITS_KEPT: usize = 1024;
/// Timers and networks are this inexact, so smaller differences are not a client's doing.
const SLACK: f64 = 0.03;

/// A request that follows a failure.
#[derive(Clone, Copy, Debug)]
pub struct Return {
    /// From 1.
    pub retry: u32,
    pub hint: Option<Nanos>,
    pub seconds: f64,
    /// False if it follows one of several failures, and is timed from the first that was due.
    pub is_exact: bool,
    pub spend_limit: bool,
    /// Where both have an idempotency key.
    pub kept_key: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Returns {
    pub count: u64,
    /// Those that are known to have obeyed a Retry-After or not, and those that did not.
    pub hinted: u64,
    pub early: u64,
    /// Those after a Retry-After of which neither is known.
    pub untimed: u64,
    pub after_spend_limit: u64,
    pub keys_kept: u64,
    pub keys_changed: u64,
    waits: Vec<Return>,
}

impl Returns {
    pub(super) fn add(&mut self, one: &Return) {
        let is_early = one.overshoot().is_some_and(|overshoot| overshoot < -SLACK);
        self.count += 1;
        *if is_early || one.is_exact { &mut self.hinted } else { &mut self.untimed } +=
            u64::from(one.hint.is_some());
        self.early += u64::from(is_early);
        self.after_spend_limit += u64::from(one.spend_limit);
        self.keys_kept += u64::from(one.kept_key == Some(true));
        self.keys_changed += u64::from(one.kept_key == Some(false));
        if one.is_exact && self.waits.len() < WAITS_KEPT {
            self.waits.push(*one);
        }
    }

    pub(super) fn merge(&mut self, more: &Self) {
        self.count += more.count;
        self.hinted += more.hinted;
        self.early += more.early;
        self.untimed += more.untimed;
        self.after_spend_limit += more.after_spend_limit;
        self.keys_kept += more.keys_kept;
        self.keys_changed += more.keys_changed;
        self.waits.extend(&more.waits);
    }

    /// Whether waits that should be alike differ; `None` if they do not tell.
    pub fn has_jitter(&self) -> Option<bool> {
        // Waits that obey a hint are alike if they overshoot it alike, whatever the hint.
        let obeys = self.obeys(self.waits.iter());
        let overshoot = |wait: &Return| wait.overshoot().filter(|_| obeys);
        let like = |wait: &Return| {
            overshoot(wait).is_none().then_some((wait.retry, wait.hint.map(Nanos::ceil_secs)))
        };
        let mut waits = self.waits.clone();
        waits.sort_by_key(like);
        let varies = |alike: &[Return]| {
            let values = || alike.iter().map(|wait| overshoot(wait).unwrap_or(wait.seconds));
            let length = quantile(alike.iter().map(|wait| wait.seconds), 0.5)?;
            // A busy host alone scatters waits by some 20 ms, which is no jitter on a wait of seconds.
            let noise = (length * 0.03).clamp(SLACK / 2.0, 2.0 * SLACK).max(length * 0.01);
            // Quantiles, since one late request must not decide.
            let middle = quantile(values(), 0.5)?;
            if quantile(values().map(|value| (value - middle).abs()), 0.5)? > noise {
                return Some(true);
            }
            // A few random waits can lie close together, but not just at the end of their hints.
            let enough = if like(&alike[0]).is_none() { 3 } else { 8 };
            let most = 0.5 + 1.5 / alike.len() as f64;
            let spread = quantile(values(), most.min(1.0))? - quantile(values(), 0.0)?;
            (alike.len() >= enough && spread <= noise.min(length * 0.05)).then_some(false)
        };
        waits.chunk_by(|a, b| like(a) == like(b)).filter_map(varies).max()
    }

    /// Whether hints set these waits.
    fn obeys<'a>(&self, waits: impl Iterator<Item = &'a Return>) -> bool {
        let usual = quantile(waits.filter_map(Return::overshoot), 0.5);
        self.early == 0 && usual.is_some_and(|overshoot| overshoot < 3.0 * SLACK)
    }

    /// Whether waits that no hint set grow from retry to retry; `None` if they do not tell.
    pub fn has_backoff(&self) -> Option<bool> {
        let own = |retry| {
            let waits = self.waits.iter().filter(move |wait| wait.retry == retry);
            // Waiting out every hint, and a little more, is no fault.
            let own = waits.filter(|wait| wait.hint.is_none() || self.early > 0);
            own.map(|wait| wait.seconds)
        };
        let first = quantile(own(1), 0.5)?;
        let grows = |retry| {
            // Jitter alone can make one wait somewhat longer than another.
            let factor = if own(1).count().min(own(retry).count()) >= 3 { 1.3 } else { 1.8 };
            quantile(own(retry), 0.5).is_some_and(|later| later > first * factor + SLACK)
        };
        if (2..=5).any(grows) {
            return Some(true);
        }
        let (later, short) = (|| (2..=5).flat_map(own), quantile(own(1), 0.25)?);
        // Waits that shrink show a client that was held up at first, and not its rule.
        let are_level =
            quantile(later(), 0.75)? <= short * 1.1 && quantile(later(), 0.25)? >= first * 0.9;
        (later().count() >= 3 && are_level).then_some(false)
    }
}

impl Return {
    fn overshoot(&self) -> Option<f64> {
        self.hint.map(|hint| self.seconds - hint.secs())
    }
}

/// By the nearest rank.
fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}
