//! Finds herds by simulating the start of a run. Whether anything refuses many clients at once
//! depends on every setting together, so no rule could say.

use std::collections::BTreeMap;

use crate::model::clients::{Call, Observer};
use crate::model::server::LimitCount;
use crate::model::system::System;
use crate::policy::outcome::{CallResult, Outcome};
use crate::policy::reply::{ErrorSource, HintForm, Reply};
use crate::scenario::variant::Variant;
use crate::units::Nanos;

/// Clients that make a herd.
const MANY: u64 = 100;

/// Bounds on the work and the memory, which keep `check` within about a second.
const STEPS: u64 = 3_000_000;
const BYTES: u64 = 100 << 20;

/// A retry that comes exactly when its hint said.
struct Return {
    source: ErrorSource,
    at: Nanos,
    wait: Nanos,
}

pub struct Wave {
    pub calls: u64,
    pub at: Nanos,
    pub within: Nanos,
}

#[derive(Default)]
pub struct Rehearsal {
    /// Whether it got to the end of the run within its bounds.
    pub is_whole: bool,
    pub limits: Vec<LimitCount>,
    returns: Vec<Return>,
    now: Nanos,
    last_failure: Option<Reply>,
}

impl Rehearsal {
    pub fn of(variant: &Variant) -> Self {
        let mut seen = Self::default();
        if variant.bytes_needed() > BYTES {
            return seen;
        }
        let mut system = System::new(&variant.timeline, variant.seed, &mut seen);
        for _ in 0..STEPS {
            let now = system.next_wake();
            (seen.now, seen.is_whole) = (now, now >= variant.plan.duration);
            if seen.is_whole || system.server.held() as u64 > BYTES / 1000 {
                break;
            }
            system.step(now, &mut seen);
        }
        Self { limits: system.server.limit_counts(), ..seen }
    }

    /// The sharpest wave that these sources' hints sent back. Steady refusals come back steadily,
    /// so a wave must be twice what comes shortly before it and shortly after.
    pub fn wave(&self, sources: &[ErrorSource]) -> Option<Wave> {
        [250, 1000, 4000].map(Nanos::from_millis).into_iter().find_map(|within| {
            let mut bins = BTreeMap::<u64, u64>::new();
            for it in self.returns.iter().filter(|it| sources.contains(&it.source)) {
                *bins.entry(it.at.0 / within.0).or_default() +=
                    u64::from(it.wait >= within.times(3));
            }
            let count = |bin: Option<u64>| bin.and_then(|it| bins.get(&it)).copied().unwrap_or(0);
            let stands_out = |&(&bin, &calls): &(&u64, &u64)| {
                calls >= MANY.max(2 * count(bin.checked_sub(2)).max(count(Some(bin + 2))))
            };
            let (bin, &calls) = bins.iter().rev().filter(stands_out).max_by_key(|it| it.1)?;
            Some(Wave { calls, at: within.times(*bin), within })
        })
    }
}

impl Observer for Rehearsal {
    fn attempt_failed(&mut self, _: &Call, reply: &Reply, _: bool) {
        self.last_failure = Some(*reply);
    }

    fn retry_scheduled(&mut self, at: Nanos) {
        let Some(Reply { code: Some(code), layer, hints, .. }) = self.last_failure else { return };
        let wait = at - self.now;
        let obeys =
            |form, nanos| (if form == HintForm::Date { at } else { wait }).0 as i64 == nanos;
        if hints.iter().any(|hint| obeys(hint.form, hint.nanos)) {
            self.returns.push(Return { source: ErrorSource { code, layer }, at, wait });
        }
    }

    fn call_arrived(&mut self, _: &Call) {}
    fn call_ended(&mut self, _: &Call, _: Nanos, _: CallResult) {}
    fn attempt_ended(&mut self, _: &Call, _: Nanos, _: Nanos, _: Outcome) {}
}
