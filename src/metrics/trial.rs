//! The measurements of one variant under one seed.

use serde::{Deserialize, Serialize};

use super::alert::{Alert, unavailable};
use super::call_log::CallLog;
use super::health_summary::Judgement;
use super::per_client::ThrottledClient;
use super::recording::Recording;
use super::{
    Cell, EdgeLoad, EdgeStats, Generator, Harm, Health, HerdStats, Latencies, Latency, PeakLoad,
    Percentiles, Period, Plan, Rules, Series, ServiceLoad, ServiceRecord, ServiceStats,
};
use crate::model::clients::{ClientTally, ConnectionTally};
use crate::model::server::{Duplicates, LayerCount, LimitCount, ServerState};
use crate::units::Nanos;

/// What became of some calls: those of one group, of one kind, or all of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupStats {
    pub clients: u64,
    pub tally: ClientTally,
    /// Calls asleep, lined up or in flight at the end.
    pub unfinished: u64,
    /// Those of them that are not yet overdue.
    pub cut_off: u64,
    /// How long the oldest of them had been open.
    pub oldest_open: Nanos,
    pub unfinished_attempts: u64,
    pub call_latency: Option<Percentiles>,
    pub last_success: Option<Nanos>,
    /// Jain's index of the clients' success shares: 1 when all fare alike.
    pub fairness: Option<f64>,
    /// These two are absent until [`Trial::judge`].
    pub within: Option<Nanos>,
    pub on_time: Option<u64>,
    /// Also absent if the run did not reach its end.
    pub health: Option<Health>,
    /// Of the judged calls, and of those of them that came due in the last tenth of the run. Absent
    /// until [`Trial::judge`], and in runs that were saved before format 3.
    pub harm: Option<Harm>,
    pub last_tenth_harm: Option<Harm>,
    /// Only where some of the calls are those of connected clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<ConnectionTally>,
}

impl GroupStats {
    /// Of the calls that were not cut off.
    pub fn share_of_calls(&self, calls: u64) -> Cell {
        Cell::ratio(calls, self.tally.calls.saturating_sub(self.cut_off))
    }

    pub(super) fn availability(&self, rules: Rules) -> Cell {
        let failed = match rules {
            Rules::Format1 => self.tally.http_5xx(),
            Rules::Current => unavailable(&self.tally),
        };
        self.share_of_attempts(self.tally.ended() - failed)
    }

    /// Of the attempts that ended.
    pub fn share_of_attempts(&self, attempts: u64) -> Cell {
        Cell::ratio(attempts, self.tally.ended())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientStats {
    /// How much of the run they cover.
    pub elapsed: Nanos,
    pub all: GroupStats,
    /// Only where some group is not judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged: Option<GroupStats>,
    /// In the order of the plan's groups.
    pub groups: Vec<GroupStats>,
    /// Where there are several kinds, in the order of the plan's kinds and of its segments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<GroupStats>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<GroupStats>,
    /// The most attempts, and the most retries, in one bin.
    pub peak_attempts: u64,
    pub peak_retries: u64,
    /// Each segment's or else each group's, from the end of the run until it is judged.
    #[serde(skip)]
    pub logs: Vec<CallLog>,
    /// What is left of the logs: for each, by rising `within`.
    pub judgements: Vec<Vec<Judgement>>,
    /// Only on a shard, until it is saved.
    #[serde(skip)]
    pub recording: Option<Box<Recording>>,
    /// One for each of the plan's stretches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stretches: Vec<GroupStats>,
    /// Most throttled first.
    pub most_throttled: Vec<ThrottledClient>,
}

impl ClientStats {
    /// On a shard, keeps the live generator's histograms for the merge.
    pub fn keep_timings(&mut self, lateness: &Latency, connect_time: &Latency) {
        if let Some(recording) = &mut self.recording {
            (recording.lateness, recording.connect_time) = (lateness.clone(), connect_time.clone());
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerStats {
    pub totals: ServerState,
    pub peak_backlog: u32,
    pub layers: Vec<LayerCount>,
    pub limits: Vec<LimitCount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_skew: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub duplicates: Vec<Duplicates>,
    /// In the order of the plan's graph.
    pub services: Vec<ServiceStats>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<EdgeStats>,
    /// One for each service. Like the next two, not in formats 1 and 2.
    pub records: Vec<ServiceRecord>,
    pub peak_load: Option<PeakLoad>,
    /// The worst stretch of the service that fared worst.
    pub worst: Option<Period>,
}

impl ServerStats {
    pub(super) fn duplicates_of(&self, group: usize, kind: usize) -> u64 {
        let is_such = |it: &&Duplicates| (it.group.into(), it.kind.into()) == (group, kind);
        self.duplicates.iter().find(is_such).map_or(0, |it| it.count)
    }

    /// Worker-seconds spent on anything.
    pub fn busy(&self) -> f64 {
        let work = self.totals.work;
        work.useful + work.wasted + work.overhead
    }

    /// The share of worker time that the busiest service left unused.
    pub fn idle_share(&self) -> Option<f64> {
        let share = |idle: Option<f64>, used: f64| Cell::quotient(idle?, idle? + used).number();
        let of = |it: &ServiceStats| share(it.work.idle, it.time.busy + it.time.blocked);
        match &self.services[..] {
            [] => share(self.totals.work.idle, self.busy()),
            all => all.iter().filter(|it| it.tally.received > 0).filter_map(of).reduce(f64::min),
        }
    }
}

impl Period {
    /// With the counts of the services and edges, and none of their levels.
    pub fn of_whole_run(server: &ServerStats, length: Nanos) -> Self {
        let service =
            |stats: &ServiceStats| ServiceLoad { stats: *stats, up: 1.0, ..ServiceLoad::default() };
        let edge = |stats: &EdgeStats| EdgeLoad { stats: *stats, ..EdgeLoad::default() };
        let (services, edges) =
            (server.services.iter().map(service), server.edges.iter().map(edge));
        Self { from: Nanos::ZERO, length, services: services.collect(), edges: edges.collect() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    pub seed: u64,
    /// Whether it ran for its whole duration.
    pub complete: bool,
    /// Why herdsim itself stopped it early.
    pub halted: Option<String>,
    pub clients: ClientStats,
    /// Absent against a real target.
    pub server: Option<ServerStats>,
    /// Absent in virtual time.
    pub generator: Option<Generator>,
    /// How a shard missed its timetable. In a merged run, every fault of its shards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shard_faults: Vec<String>,
    /// These two are absent until [`Record::measure`] has seen the whole series.
    pub herd: Option<HerdStats>,
    pub alert: Option<Alert>,
}

impl Trial {
    /// What makes its numbers untrustworthy.
    pub fn faults(&self) -> Vec<String> {
        let own = self.generator.iter().flat_map(Generator::faults);
        self.shard_faults.iter().cloned().chain(own).collect()
    }

    pub fn peak_load(&self) -> Option<f64> {
        let recorded = self.server.as_ref()?.peak_load.as_ref().map(|peak| peak.load);
        recorded.or(self.herd.and_then(|herd| herd.peak_load))
    }

    pub fn is_valid(&self) -> bool {
        self.faults().is_empty()
    }
}

/// All that an engine hands back for one trial.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub trial: Trial,
    pub series: Series,
    pub latency: Latencies,
}

impl Record {
    /// Works out the figures that need the call logs or the series, which are not kept for long.
    pub fn measure(&mut self, plan: &Plan) {
        self.trial.judge_for_saving(plan);
        self.trial.herd = Some(HerdStats::measure(plan, &self.series));
        self.trial.alert = Alert::measure(plan, &self.series);
    }
}
