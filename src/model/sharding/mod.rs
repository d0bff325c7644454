//! A timeline as one shard runs it: its share of each group, and of what the group's clients share.
//!
//! Amounts are divided, so that the shards together allow what one process would. Ratios stay.

mod divisible;

use std::sync::Arc;

pub use divisible::Indivisible;

use super::settings::{GroupShare, GroupSpec, Settings, Shard};
use super::timeline::{Phase, Timeline};
use crate::policy::budget::{BucketRule, BudgetRule};
use crate::policy::throttle::ThrottleRule;

impl Timeline {
    /// Every shard of a run gives the same error.
    pub fn for_shard(&self, shard: Shard) -> Result<Self, Indivisible> {
        divisible::check(self, shard.count())?;
        let of_phase = |phase: &Phase| {
            let mut settings = Settings { shard, ..Settings::clone(&phase.settings) };
            let mut dealt = 0;
            for group in &mut settings.groups {
                group.take_share(shard.after(dealt));
                dealt += group.count;
            }
            Phase { settings: Arc::new(settings), ..phase.clone() }
        };
        Ok(Self { phases: self.phases.iter().map(of_phase).collect() })
    }
}

impl GroupSpec {
    fn take_share(&mut self, turn: Shard) {
        let shards = turn.count();
        self.share = match self.deals_calls(shards) {
            true => GroupShare::Calls(turn),
            false => GroupShare::Clients(turn),
        };
        let part = Part { turn, whole: self.turns(shards) };
        if let Some(mut cap) = self.in_flight.clone().filter(|it| self.spans(it.scope, shards)) {
            cap.max = part.of_count(cap.max);
            self.in_flight = Some(cap);
        }
        if let Some(mut budget) = self.call.budget.clone().filter(|it| self.spans(it.scope, shards))
        {
            part.divide_budget(&mut budget.rule);
            self.call.budget = Some(budget);
        }
        if let Some(mut throttle) = self.throttle.clone().filter(|it| self.spans(it.scope, shards))
        {
            part.divide_throttle(&mut throttle.rule);
            self.throttle = Some(throttle);
        }
    }
}

/// A shard's weight among those that have some of a group.
#[derive(Clone, Copy)]
struct Part {
    turn: Shard,
    /// The group's clients, or the turns in a round of its calls.
    whole: u32,
}

impl Part {
    /// A shard with none of the group never uses its part, which only has to be sound.
    fn fraction(self) -> f64 {
        f64::from(self.turn.part_of(self.whole).max(1)) / f64::from(self.whole.max(1))
    }

    /// The parts of all shards add up to `amount`.
    fn of(self, amount: u64) -> u64 {
        let (index, shards) = (self.turn.index(), self.turn.count());
        let before = index * (self.whole / shards) + index.min(self.whole % shards);
        let up_to = |weight| u128::from(amount) * u128::from(weight) / u128::from(self.whole);
        (up_to(before + self.turn.part_of(self.whole)) - up_to(before)) as u64
    }

    fn of_count(self, count: u32) -> u32 {
        self.of(count.into()) as u32
    }

    fn divide_throttle(self, rule: &mut ThrottleRule) {
        match rule {
            ThrottleRule::Rate { gap, burst } => {
                (*gap, *burst) = (gap.scaled(1.0 / self.fraction()), self.of_count(*burst).max(1));
            }
            ThrottleRule::CostRate { per_second, burst } => {
                (*per_second, *burst) = (*per_second * self.fraction(), self.of_count(*burst));
            }
            ThrottleRule::Adaptive { .. } => unreachable!("`check` refuses to divide one"),
        }
    }

    fn divide_budget(self, rule: &mut BudgetRule) {
        match rule {
            BudgetRule::Window { ratio, floor, .. } if *ratio > 0.0 => *floor *= self.fraction(),
            BudgetRule::Window { floor, .. } => *floor = self.of((*floor + 1e-6) as u64) as f64,
            BudgetRule::Concurrent { max, .. } => *max = self.of_count(*max),
            BudgetRule::Bucket(bucket) => self.divide_bucket(bucket),
        }
    }

    /// A bucket is dealt in whole retries, since a part of one buys nothing.
    fn divide_bucket(self, bucket: &mut BucketRule) {
        let reserve = bucket.threshold.unwrap_or(0).min(bucket.capacity);
        let (usable, cost) = (bucket.capacity - reserve, bucket.cost.max(1));
        bucket.threshold = bucket.threshold.map(|tokens| self.of(tokens));
        bucket.capacity = self.of(usable / cost) * cost + self.of(usable % cost) + self.of(reserve);
    }
}
