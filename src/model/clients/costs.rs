//! What each call costs. A call has no room to keep that, so each attempt draws it again from the
//! call's own randomness, under the settings of when the call came due.

use super::call::Call;
use crate::model::settings::KindSpec;
use crate::units::{Cost, Nanos};

/// Each kind's cost, from each time that one changed. Empty while every call has cost 1.
#[derive(Debug, Default)]
pub struct Costs(Vec<(Nanos, Vec<Cost>)>);

impl Costs {
    pub fn configure(&mut self, kinds: &[KindSpec], now: Nanos) {
        let costs = Vec::from_iter(kinds.iter().map(|kind| kind.cost));
        let is_same = match self.0.last() {
            Some((_, last)) => *last == costs,
            None => costs.iter().all(|cost| *cost == Cost::ONE),
        };
        self.0.extend((!is_same).then_some((now, costs)));
    }

    #[inline(always)]
    pub fn of(&self, call: &Call) -> u32 {
        if self.0.is_empty() { 1 } else { self.draw(call) }
    }

    #[inline(never)]
    fn draw(&self, call: &Call) -> u32 {
        let so_far = &self.0[..self.0.partition_point(|(from, _)| *from <= call.due)];
        so_far.last().map_or(1, |(_, costs)| costs[usize::from(call.kind)].of_call(call.rng))
    }
}
