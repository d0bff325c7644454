//! So many requests, or so much cost, in any stretch of the window's length, counted exactly.

use std::collections::VecDeque;

use super::limiter::{Decision, LimitKey, Limiter, Properties, Query, StateKey};
use crate::policy::keyed::Keyed;
use crate::policy::spread::Capacity;
use crate::policy::window::Window;
use crate::units::Nanos;

#[derive(Clone, Debug, PartialEq)]
pub struct SlidingWindow {
    pub limit: u32,
    pub window: Nanos,
}

/// What each key has been admitted. A limit uses one of the two.
#[derive(Debug, Default)]
pub struct Admitted {
    requests: Keyed<Window>,
    costs: Keyed<Spending>,
}

#[derive(Debug, Default)]
struct Spending {
    /// Each request in the window, with the total of all costs up to its own.
    totals: VecDeque<(Nanos, u64)>,
    /// That total for the last request to leave.
    expired: u64,
}

impl Limiter for SlidingWindow {
    type State = Admitted;

    fn properties(&self, _: LimitKey) -> Properties {
        Properties::of_rate(self.limit, self.window)
    }

    fn capacity(&self, _: Nanos) -> Option<Capacity> {
        Capacity::of(self.limit, self.window)
    }

    #[inline]
    fn admit(&self, admitted: &mut Admitted, Query { key, now, cost, .. }: Query) -> Decision {
        if let Some(cost) = cost {
            return self.spend(admitted.costs.at(key.key), cost, now);
        }
        let recent = admitted.requests.at(key.key);
        let mut used = recent.count(now, self.window) as u32;
        let mut decision = Decision::count_up(&mut used, 1, self.limit, Nanos::NEVER);
        if decision.admitted {
            recent.add(now, self.window);
        }
        if let Some(next_to_leave) = recent.oldest(used.saturating_sub(self.limit) as usize) {
            decision.reset_after = next_to_leave + self.window - now;
        }
        decision
    }

    fn forget(&self, admitted: &mut Admitted, key: StateKey) {
        admitted.requests.forget(key.key);
        admitted.costs.forget(key.key);
    }

    fn prefetch(&self, admitted: &Admitted, clients: &[u32]) {
        admitted.requests.prefetch_with(clients, Window::prefetch);
    }
}

impl SlidingWindow {
    #[inline(never)]
    fn spend(
        &self,
        Spending { totals, expired }: &mut Spending,
        cost: u32,
        now: Nanos,
    ) -> Decision {
        while let Some((_, total)) = totals.pop_front_if(|(at, _)| *at + self.window <= now) {
            *expired = total;
        }
        let total = totals.back().map_or(*expired, |last| last.1);
        let mut used = (total - *expired) as u32;
        let mut decision = Decision::count_up(&mut used, cost, self.limit, Nanos::NEVER);
        let with_this = total + u64::from(cost);
        let must_expire = match decision.admitted {
            true => 0,
            false => with_this - u64::from(self.limit),
        };
        totals.extend((decision.admitted && cost > 0).then_some((now, with_this)));
        if let Some((at, _)) = totals.get(totals.partition_point(|it| it.1 < must_expire)) {
            decision.reset_after = *at + self.window - now;
        }
        decision
    }
}
