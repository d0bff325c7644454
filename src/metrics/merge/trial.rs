//! One trial from its shards. It is whole and valid only if every one of them is.

use serde::{Deserialize, Serialize};

use super::clients::ClientMerger;
use crate::metrics::generator::Generator;
use crate::metrics::latency::{Latencies, Latency};
use crate::metrics::plan::{Plan, Sharding};
use crate::metrics::recording::Recording;
use crate::metrics::trial::Trial;
use crate::model::settings::Shard;
use crate::units::Nanos;
use crate::units::text::seconds;

/// Trouble on more shards than this is mostly the same trouble, and the rest are only named.
const LISTED_IN_FULL: usize = 3;

/// All that a shard saves of a trial, but for its bins and frames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardTrial {
    trial: Trial,
    latency: Latencies,
    recording: Recording,
}

impl ShardTrial {
    /// `None` unless it is a shard's.
    pub fn of(trial: &Trial, latency: &Latencies) -> Option<Self> {
        let mut trial = trial.clone();
        let recording = *trial.clients.recording.take()?;
        Some(Self { trial, latency: latency.clone(), recording })
    }

    /// The rows that its totals cover. A shard that was killed never closed its last.
    pub fn rows(&self, plan: &Plan) -> u64 {
        let (elapsed, row) = (self.trial.clients.elapsed.0, plan.row().0);
        if self.recording.logs.is_empty() { elapsed / row } else { elapsed.div_ceil(row) }
    }

    /// The attempts that it made. `None` if the shard was killed before it had logged them all.
    pub fn attempts(&self) -> Option<u64> {
        (!self.recording.logs.is_empty()).then_some(self.trial.clients.all.tally.attempts)
    }

    /// Whether its logs are ones that a run with this plan makes. A saved file may have been edited.
    pub fn is_sound(&self, plan: &Plan) -> bool {
        self.trial.clients.elapsed <= plan.duration
            && self.trial.clients.groups.len() == plan.groups.len()
            && self.recording.logs.iter().all(|log| log.is_sound(plan.duration))
    }
}

pub struct TrialMerger<'a> {
    plan: &'a Plan,
    seed: u64,
    clients: ClientMerger,
    latency: Latencies,
    generator: Option<Generator>,
    lateness: Latency,
    connect_time: Latency,
    /// The furthest that any shard got.
    elapsed: Option<Nanos>,
    faults: Vec<(Shard, Vec<String>)>,
    stops: Vec<(Shard, Vec<String>)>,
}

impl<'a> TrialMerger<'a> {
    /// `sharding` is any shard's.
    pub fn new(plan: &'a Plan, sharding: &Sharding, seed: u64) -> Self {
        Self {
            plan,
            seed,
            clients: ClientMerger::new(plan, sharding.groups.iter().map(|group| group.count)),
            latency: Latencies::default(),
            generator: None,
            lateness: Latency::default(),
            connect_time: Latency::default(),
            elapsed: None,
            faults: Vec::new(),
            stops: Vec::new(),
        }
    }

    /// A shard that never began the trial has nothing saved.
    pub fn add(&mut self, shard: Shard, saved: Option<ShardTrial>) {
        let Some(ShardTrial { trial, latency, recording }) = saved else {
            return self.stops.push((shard, vec![format!("shard {shard} has no results")]));
        };
        let (elapsed, duration) = (trial.clients.elapsed, self.plan.duration);
        if elapsed < duration || recording.logs.is_empty() {
            let how = if recording.logs.is_empty() { "has no results after" } else { "stopped at" };
            let [elapsed, duration] = [elapsed, duration].map(|time| seconds(time.secs()));
            let why = trial.halted.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            let stop = format!("shard {shard} {how} {elapsed} of {duration}{why}");
            self.stops.push((shard, vec![stop]));
        }
        if !trial.is_valid() {
            let faults = trial.faults().into_iter().map(|it| format!("on shard {shard}, {it}"));
            self.faults.push((shard, faults.collect()));
        }
        self.elapsed = self.elapsed.max(Some(elapsed));
        self.latency.merge(&latency);
        self.lateness.merge(&recording.lateness);
        self.connect_time.merge(&recording.connect_time);
        if let Some(generator) = &trial.generator {
            self.generator.get_or_insert_default().add_shard(generator);
        }
        self.clients.add(&trial.clients, recording);
    }

    /// The trial, still to be judged and without its peaks. `None` if no shard began it.
    pub fn finish(mut self) -> Option<(Trial, Latencies)> {
        let mut clients = self.clients.finish(self.plan);
        clients.elapsed = self.elapsed?;
        if let Some(generator) = &mut self.generator {
            generator.set_timings(&self.lateness, &self.connect_time);
        }
        let stops = briefly(self.stops, "fell short too");
        let trial = Trial {
            seed: self.seed,
            complete: stops.is_empty(),
            halted: (!stops.is_empty()).then(|| stops.join("; ")),
            clients,
            generator: self.generator,
            shard_faults: briefly(self.faults, "had faults too, which each one's run.json gives."),
            ..Trial::default()
        };
        Some((trial, self.latency))
    }
}

fn briefly(mut shards: Vec<(Shard, Vec<String>)>, the_rest: &str) -> Vec<String> {
    let listed = if shards.len() > LISTED_IN_FULL + 1 { LISTED_IN_FULL } else { shards.len() };
    let rest = Vec::from_iter(shards.split_off(listed).iter().map(|shard| shard.0));
    let rest = (!rest.is_empty()).then(|| format!("{} {the_rest}", Shard::list(&rest)));
    shards.into_iter().flat_map(|shard| shard.1).chain(rest).collect()
}
