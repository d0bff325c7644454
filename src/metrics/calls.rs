//! The statistics of groups, kinds and the whole run, from those of each group's calls of each kind.

use super::kinds::Segment;
use super::latency::Latency;
use super::plan::Plan;
use super::trial::{ClientStats, GroupStats};
use crate::model::clients::ConnectionTally;

/// Some calls, in the form in which they add up.
#[derive(Clone, Default)]
pub(super) struct Calls {
    pub counts: GroupStats,
    pub latency: Latency,
}

impl Calls {
    /// Adds calls of the same clients.
    pub fn add(&mut self, stats: &GroupStats, latency: &Latency) {
        let sum = &mut self.counts;
        sum.tally = sum.tally + stats.tally;
        sum.unfinished += stats.unfinished;
        sum.unfinished_attempts += stats.unfinished_attempts;
        sum.oldest_open = sum.oldest_open.max(stats.oldest_open);
        sum.last_success = sum.last_success.max(stats.last_success);
        sum.connections = ConnectionTally::sum(sum.connections, stats.connections);
        self.latency.merge(latency);
    }

    pub fn stats(&self) -> GroupStats {
        GroupStats { call_latency: self.latency.percentiles(), ..self.counts.clone() }
    }
}

/// `parts` are in the order of [`Plan::each_part`], and `sizes` are the groups' clients.
pub(super) struct Parts<'a> {
    pub plan: &'a Plan,
    pub parts: &'a [Calls],
    pub sizes: &'a [u64],
}

impl Parts<'_> {
    pub fn together(&self, is_in: impl Fn(&Segment) -> bool) -> Calls {
        let (mut all, mut counted) = (Calls::default(), None);
        for (part, calls) in self.plan.each_part().zip(self.parts).filter(|it| is_in(&it.0)) {
            all.add(&calls.counts, &calls.latency);
            // A group's parts are next to each other.
            if counted.replace(part.group) != Some(part.group) {
                all.counts.clients += self.sizes[part.group];
            }
        }
        all
    }

    pub fn stats(&self) -> ClientStats {
        let (plan, of) =
            (self.plan, |is_in: &dyn Fn(&Segment) -> bool| self.together(is_in).stats());
        let kinds = if plan.segments.is_empty() { 0 } else { plan.kinds.len() };
        let has_unjudged = plan.objectives.iter().any(|objective| !objective.judged);
        ClientStats {
            all: of(&|_| true),
            judged: has_unjudged.then(|| of(&|it| it.objective.judged)),
            groups: (0..plan.groups.len()).map(|group| of(&|it| it.group == group)).collect(),
            kinds: (0..kinds).map(|kind| of(&|it| it.kind == kind)).collect(),
            segments: plan.segments.iter().map(|segment| of(&|it| it == segment)).collect(),
            ..ClientStats::default()
        }
    }
}
