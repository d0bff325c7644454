//! The clients' statistics of a trial, from those of its shards.

use super::logs::LogMerger;
use crate::metrics::calls::{Calls, Parts};
use crate::metrics::per_client::{
    ClientSummary, Fairness, Numbered, most_throttled, most_throttled_of,
};
use crate::metrics::plan::Plan;
use crate::metrics::recording::Recording;
use crate::metrics::trial::ClientStats;
use crate::model::clients::ClientRecord;
use crate::model::settings::GroupShare;

/// One group's clients.
#[derive(Default)]
struct Population {
    fairness: Fairness,
    most_throttled: Vec<Numbered>,
    shared: Vec<ClientRecord>,
}

impl Population {
    fn add(&mut self, summary: ClientSummary) {
        match summary {
            ClientSummary::Own { fairness, most_throttled } => {
                self.fairness = self.fairness.and(fairness);
                self.most_throttled.extend(most_throttled);
            }
            ClientSummary::Shared(records) => {
                self.shared.resize(self.shared.len().max(records.len()), ClientRecord::default());
                self.shared.iter_mut().zip(records).for_each(|(sum, more)| sum.add(more));
            }
        }
    }

    fn fairness(&self) -> Fairness {
        self.fairness.and(Fairness::of(self.shared.iter()))
    }

    fn into_most_throttled(self) -> Vec<Numbered> {
        [self.most_throttled, most_throttled_of(GroupShare::Whole, &self.shared)].concat()
    }
}

pub struct ClientMerger {
    /// The groups' clients.
    sizes: Vec<u64>,
    parts: Vec<Calls>,
    stretches: Vec<Calls>,
    populations: Vec<Population>,
    logs: Vec<LogMerger>,
    /// Whether each shard so far lived to record what is known only at the end.
    all_ended: bool,
}

impl ClientMerger {
    /// `counts` are the whole groups' clients.
    pub fn new(plan: &Plan, counts: impl Iterator<Item = u32>) -> Self {
        let sizes = Vec::from_iter(counts.map(u64::from));
        let mut stretch = Calls::default();
        stretch.counts.on_time = Some(0);
        Self {
            parts: plan.each_part().map(|_| Calls::default()).collect(),
            stretches: vec![stretch; plan.stretches.len()],
            populations: sizes.iter().map(|_| Population::default()).collect(),
            logs: plan.parts().iter().map(|_| LogMerger::default()).collect(),
            all_ended: true,
            sizes,
        }
    }

    pub fn add(&mut self, stats: &ClientStats, recording: Recording) {
        let ClientStats {
            groups,
            segments,
            stretches,
            elapsed: _,
            all: _,
            judged: _,
            judgements: _,
            kinds: _,
            peak_attempts: _,
            peak_retries: _,
            logs: _,
            recording: _,
            most_throttled: _,
        } = stats;
        let (parts, latencies) = match segments.is_empty() {
            true => (groups, &recording.groups),
            false => (segments, &recording.segments),
        };
        for (sums, stats, latencies) in [
            (&mut self.parts, parts, latencies),
            (&mut self.stretches, stretches, &recording.stretches),
        ] {
            let each = sums.iter_mut().zip(stats).zip(latencies);
            each.for_each(|((sum, stats), latency)| sum.add(stats, latency));
        }
        // A stretch has no log: its recorder counts these two as the calls end.
        for (Calls { counts: sum, .. }, stats) in self.stretches.iter_mut().zip(stretches) {
            sum.cut_off += stats.cut_off;
            sum.on_time = sum.on_time.zip(stats.on_time).map(|(sum, more)| sum + more);
        }
        self.all_ended &= recording.logs.len() == self.logs.len();
        self.logs.iter_mut().zip(recording.logs).for_each(|(sum, log)| sum.add(log));
        self.populations.iter_mut().zip(recording.clients).for_each(|(sum, it)| sum.add(it));
    }

    /// The statistics, still to be judged. They lack the time covered and the peaks.
    pub fn finish(self, plan: &Plan) -> ClientStats {
        let mut stats = Parts { plan, parts: &self.parts, sizes: &self.sizes }.stats();
        if self.all_ended {
            stats.stretches = self.stretches.iter().map(Calls::stats).collect();
            let logs = self.logs.into_iter().zip(&self.parts);
            stats.logs =
                logs.filter_map(|(log, part)| log.finish(part.counts.last_success)).collect();
            let fairness = self.populations.iter().map(Population::fairness);
            for (group, fairness) in stats.groups.iter_mut().zip(fairness.clone()) {
                group.fairness = fairness.index();
            }
            stats.all.fairness = fairness.fold(Fairness::default(), Fairness::and).index();
            let candidates = self.populations.into_iter().map(Population::into_most_throttled);
            stats.most_throttled = most_throttled(&plan.groups, candidates);
        }
        stats
    }
}
