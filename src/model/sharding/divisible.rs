//! Whether shards can share a run without changing its result.
//!
//! No shard can use what another has left over. At the worst load, a pool of n turns away
//! √(2/πn) of its callers (the limit of Erlang's loss formula), so small parts lose more than
//! their whole does. A division is allowed only where that extra loss stays within [`MOST_LOSS`].

use std::f64::consts::FRAC_2_PI;
use std::fmt;

use crate::model::settings::{Arrival, GroupSpec};
use crate::model::timeline::Timeline;
use crate::policy::budget::{BudgetRule, Scope};
use crate::policy::throttle::ThrottleRule;
use crate::units::Nanos;
use crate::units::text::grouped;

/// About what one process's own figures vary by from run to run.
const MOST_LOSS: f64 = 0.02;

#[derive(Debug, PartialEq)]
pub struct Indivisible {
    group: String,
    /// The group's key that is in the way.
    key: &'static str,
    why: Obstacle,
    shards: u32,
    /// Whether the group has too few clients to give each shard one.
    has_few_clients: bool,
    /// The most shards, up to those asked for, that the whole run allows.
    most_shards: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Obstacle {
    TooSmall {
        allows: f64,
        needs: f64,
    },
    /// It acts on what it has seen, so its parts go their own ways at any size.
    Feedback,
    /// A trace's clients call unevenly, so no fixed part suits a shard.
    Trace,
    FirstRequest,
}

pub(super) fn check(timeline: &Timeline, shards: u32) -> Result<(), Indivisible> {
    let first_obstacle = |shards| {
        timeline.settings().find_map(|settings| {
            let mut groups = settings.groups.iter();
            groups.find_map(|group| Some((group, group.obstacle(shards, settings.high_cost())?)))
        })
    };
    let Some((group, (key, why))) = first_obstacle(shards) else { return Ok(()) };
    Err(Indivisible {
        group: group.name.clone(),
        key,
        why,
        shards,
        has_few_clients: group.deals_calls(shards),
        most_shards: (2..shards).rev().find(|it| first_obstacle(*it).is_none()).unwrap_or(1),
    })
}

impl GroupSpec {
    /// Whether each of its clients is on every shard, as in an open loop with too few to deal out.
    pub(super) fn deals_calls(&self, shards: u32) -> bool {
        let is_open = !matches!(
            self.arrival,
            Arrival::Once { .. }
                | Arrival::Periodic { .. }
                | Arrival::Loop { .. }
                | Arrival::Connected
        );
        is_open && (1..shards).contains(&self.count)
    }

    /// How many things are dealt out in turn: its clients, or the turns in a round of its calls.
    pub(super) fn turns(&self, shards: u32) -> u32 {
        if self.deals_calls(shards) { shards } else { self.count }
    }

    /// Whether state of this scope has a part on several shards.
    pub(super) fn spans(&self, scope: Scope, shards: u32) -> bool {
        self.deals_calls(shards) || (scope == Scope::Group && shards.min(self.count) > 1)
    }

    fn obstacle(&self, shards: u32, high_cost: f64) -> Option<(&'static str, Obstacle)> {
        if self.first_kind.is_some() && self.deals_calls(shards) {
            return Some(("first_request", Obstacle::FirstRequest));
        }
        if self.call.breaker.as_ref().is_some_and(|it| self.spans(it.scope, shards)) {
            return Some(("breaker", Obstacle::Feedback));
        }
        let throttle = match self.throttle.as_ref().map(|it| (it.scope, &it.rule)) {
            Some((scope, ThrottleRule::Adaptive { .. })) if self.spans(scope, shards) => {
                return Some(("throttle", Obstacle::Feedback));
            }
            // It delays and never drops, so what it earns in a second counts too.
            Some((scope, ThrottleRule::Rate { gap, burst })) => {
                Some(("throttle", scope, f64::from(*burst) + 1.0 / gap.secs()))
            }
            Some((scope, ThrottleRule::CostRate { per_second, burst })) => {
                Some(("throttle", scope, (f64::from(*burst) + per_second) / high_cost))
            }
            _ => None,
        };
        let cap = self.in_flight.as_ref().map(|it| ("in_flight", it.scope, f64::from(it.max)));
        let budget = (self.call.budget.as_ref())
            .map(|it| ("budget", it.scope, self.retries_allowed(&it.rule, it.scope)));
        let shared = [cap, budget, throttle];
        let mut divided = shared.into_iter().flatten().filter(|it| self.spans(it.1, shards));
        divided.find_map(|(key, scope, allows)| {
            let is_even = self.deals_calls(shards) && (scope == Scope::Group || self.count == 1);
            if matches!(self.arrival, Arrival::Trace(_)) && !is_even {
                return Some((key, Obstacle::Trace));
            }
            let turns = self.turns(shards);
            let smallest_part = f64::from((turns / shards).max(1)) / f64::from(turns);
            let needs = FRAC_2_PI * ((smallest_part.powf(-0.5) - 1.0) / MOST_LOSS).powi(2);
            (allows < needs).then_some((key, Obstacle::TooSmall { allows, needs }))
        })
    }

    fn retries_allowed(&self, budget: &BudgetRule, scope: Scope) -> f64 {
        match budget {
            BudgetRule::Window { ratio: 0.0, floor, .. } => *floor,
            BudgetRule::Window { window, ratio, floor, .. } => {
                floor + ratio * self.calls_within(*window, scope)
            }
            BudgetRule::Concurrent { max, .. } => f64::from(*max),
            BudgetRule::Bucket(bucket) => {
                let dearest = bucket.costs.iter().map(|it| it.1).fold(bucket.cost, u64::max);
                bucket.capacity.saturating_sub(bucket.threshold.unwrap_or(0)) as f64
                    / dearest as f64
            }
        }
    }

    /// The calls that state of this scope sees in a window. A group that is paused loses none.
    fn calls_within(&self, window: Nanos, scope: Scope) -> f64 {
        let count = f64::from(self.count);
        let one_each_in = |span: Nanos| count * (window.secs() / span.secs()).min(1.0);
        let calls = match &self.arrival {
            Arrival::Poisson { per_second: 0.0 } | Arrival::Constant { per_second: 0.0 } => {
                f64::INFINITY
            }
            Arrival::Poisson { per_second } | Arrival::Constant { per_second } => {
                per_second * window.min(self.until - self.start).secs()
            }
            Arrival::Once { within } => one_each_in(*within),
            Arrival::Connected => count,
            Arrival::Periodic { every, .. } => one_each_in(*every),
            Arrival::Loop { think, .. } => one_each_in(think.mean()),
            Arrival::Trace(trace) => {
                let span = trace.calls.last().map_or(Nanos::ZERO, |call| call.0);
                trace.calls.len() as f64 * (window.secs() / span.secs()).min(1.0)
            }
        };
        if scope == Scope::Client { calls / count } else { calls }
    }
}

impl fmt::Display for Indivisible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, key, why, shards, has_few_clients, most_shards } = self;
        write!(
            f,
            "dividing clients.{group}.{key} among {shards} shards would change the result: "
        )?;
        match why {
            Obstacle::TooSmall { allows, needs } => {
                let [allows, needs] = [*allows, needs.ceil()].map(|it| grouped(it as u64));
                write!(f, "it allows {allows} at once, and would need to allow {needs}")
            }
            Obstacle::Feedback => f.write_str("each shard would judge the server by itself"),
            Obstacle::Trace => f.write_str("the trace's clients need uneven parts of it"),
            Obstacle::FirstRequest => f.write_str("a client would make it again on every shard"),
        }?;
        match most_shards {
            1 => f.write_str(". Run it without --shard, or "),
            _ => write!(f, ". Use {most_shards} shards, or "),
        }?;
        match (why, has_few_clients) {
            (Obstacle::FirstRequest, _) => write!(f, "give the group {shards} clients or more"),
            (_, true) => write!(
                f,
                "give the group {shards} clients or more, each with its own: {key}.scope = \"client\""
            ),
            (_, false) => write!(f, "give each client its own: {key}.scope = \"client\""),
        }
    }
}

impl std::error::Error for Indivisible {}
