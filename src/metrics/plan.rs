//! What the recorders need to know before a run: its length, its bins and its events.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cycles::Cycles;
use super::graph::Graph;
use super::kinds::{Kind, Segment};
use super::objective::{Objective, default_within};
use crate::model::settings::{GroupShare, Shard};
use crate::units::Nanos;

/// Frames kept of a run, at most.
const FRAMES: u64 = 240;
/// Cells over which scheduled returns are counted, at most.
const RETURN_CELLS: u64 = 1200;

/// An event, as charts mark it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventMark {
    pub name: String,
    pub at: Nanos,
    /// When it is undone, if it is.
    pub until: Option<Nanos>,
    /// When it makes its last change, if it is a fault.
    pub fault_ends: Option<Nanos>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub duration: Nanos,
    /// The length of the series' bins.
    pub bin: Nanos,
    /// How many rows of the files each of those bins joins. Above 1 only in a long live run.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub rows_per_bin: u32,
    pub marks: Vec<EventMark>,
    /// The client groups' names.
    pub groups: Vec<String>,
    /// One for each group.
    pub objectives: Vec<Objective>,
    pub rules: Rules,
    /// Empty only in a run that was saved in format 1.
    #[serde(default)]
    pub kinds: Vec<Kind>,
    /// Only where there are several kinds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<Segment>,
    #[serde(default)]
    pub graph: Graph,
    #[serde(default)]
    pub cycles: Cycles,
    /// Those that expectations are confined to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stretches: Vec<Stretch>,
    /// Only in a shard's own run, whose recorders then keep what a merge needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharding: Option<Sharding>,
}

fn one() -> u32 {
    1
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sharding {
    pub shard: Shard,
    /// In the order of the plan's groups.
    pub groups: Vec<ShardedGroup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardedGroup {
    /// Its clients over all shards.
    pub count: u32,
    pub share: GroupShare,
}

impl Sharding {
    /// The shard's own clients in each group.
    pub fn slots(&self) -> Vec<u64> {
        self.groups.iter().map(|group| group.share.slots(group.count).into()).collect()
    }
}

/// The calls that come due from one time up to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    pub from: Nanos,
    pub to: Nanos,
    /// Absent for all groups together.
    pub group: Option<u8>,
}

/// The rules by which a run's figures were worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rules {
    /// Saved in format 1, which judged health by attempts, and availability by 5xx alone.
    Format1,
    Current,
}

impl Plan {
    pub fn bins(&self) -> u64 {
        self.duration.0.div_ceil(self.bin.0)
    }

    /// The length of a row of the files: the scenario's `bin`.
    pub fn row(&self) -> Nanos {
        Nanos(self.bin.0 / u64::from(self.rows_per_bin))
    }

    pub fn rows(&self) -> u64 {
        self.duration.0.div_ceil(self.row().0)
    }

    pub fn set_rows_per_bin(&mut self, rows: u32) {
        (self.bin, self.rows_per_bin) = (self.row().times(rows.into()), rows);
    }

    /// So many bins of all calls, and at about a third the size those of each group, kind and service.
    pub fn with_parts(&self, bins: u64) -> u64 {
        let services = self.graph.services.len().saturating_sub(1);
        let parts = self.groups.len().saturating_sub(1).max(self.segments.len());
        bins + bins * (parts + services) as u64 / 3
    }

    /// The bins that start within `span`, or else the one that `span` lies in.
    pub fn bins_in(&self, span: &Range<Nanos>) -> Range<usize> {
        let [start, end] = [span.start, span.end].map(|time| time.0.div_ceil(self.bin.0) as usize);
        start.min(end.saturating_sub(1))..end
    }

    /// When the bin that holds `time` ends.
    pub fn bin_end(&self, time: Nanos) -> Nanos {
        time.next_multiple(self.bin).min(self.duration)
    }

    /// The time between kept frames: a whole number of rows.
    pub fn frame_step(&self) -> Nanos {
        self.row().times(self.rows().div_ceil(FRAMES))
    }

    /// The width of a cell of scheduled returns: a whole number of rows.
    pub fn return_step(&self) -> Nanos {
        self.row().times(self.rows().div_ceil(RETURN_CELLS))
    }

    /// A row's count as a rate.
    pub fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.row().secs()
    }

    /// The faults that begin within the run.
    pub fn faults(&self) -> impl Iterator<Item = &EventMark> {
        self.marks.iter().filter(|mark| mark.at < self.duration && mark.fault_ends.is_some())
    }

    /// A fault that outlasts the run counts from its start.
    pub fn end_of(&self, fault: &EventMark) -> Nanos {
        fault.fault_ends.filter(|end| *end < self.duration).unwrap_or(fault.at)
    }

    /// The one fault that begins at about this time, for calls that may take `within`.
    pub fn fault_at(&self, time: Nanos, within: Nanos) -> Option<&EventMark> {
        let slack = within.max(self.duration.scaled(0.02));
        let mut faults = self.faults().filter(|it| it.at.0.abs_diff(time.0) <= slack.0);
        faults.next().filter(|_| faults.next().is_none())
    }

    /// The end of the last fault.
    pub fn fault_end(&self) -> Option<Nanos> {
        self.faults().map(|fault| self.end_of(fault)).max()
    }

    /// Whether a fault is under way at a time, give or take `slack`.
    pub fn is_in_fault(&self, time: Nanos, slack: Nanos) -> bool {
        self.faults().any(|fault| (fault.at - slack..=self.end_of(fault) + slack).contains(&time))
    }

    /// Each group's calls of each kind: the segments, or with one kind the groups.
    pub fn each_part(&self) -> impl Iterator<Item = Segment> {
        let groups = self.objectives.iter().enumerate().filter(|_| self.segments.is_empty());
        let groups = groups.map(|(group, it)| Segment { group, kind: 0, objective: *it });
        groups.chain(self.segments.iter().copied())
    }

    /// Whether every judged group holds connections.
    pub fn judged_are_connected(&self) -> bool {
        let judged = || self.each_part().filter(|part| part.objective.judged);
        let is_connected = |group| judged().any(|it| it.group == group && it.objective.handshakes);
        judged().next().is_some() && judged().all(|part| is_connected(part.group))
    }

    pub fn counts_duplicates(&self) -> bool {
        self.each_part().any(|part| part.objective.counts_duplicates)
    }

    /// Changes the objective of each part. A group keeps the longest `within` of its kinds.
    pub fn change_objectives(&mut self, mut change: impl FnMut(usize, &mut Objective)) {
        if self.segments.is_empty() {
            self.objectives.iter_mut().enumerate().for_each(|(part, it)| change(part, it));
        }
        for (part, segment) in self.segments.iter_mut().enumerate() {
            change(part, &mut segment.objective);
            let of_group = &mut self.objectives[segment.group].within;
            *of_group = segment.objective.within.max(*of_group);
        }
    }

    /// The times from the end of one fault to the start of the next.
    pub fn calms(&self) -> impl Iterator<Item = Range<Nanos>> {
        self.faults().filter_map(|fault| {
            let end = self.end_of(fault);
            let next =
                self.faults().filter(|other| self.end_of(other) > end).map(|it| it.at).min()?;
            (next > end).then_some(end..next)
        })
    }

    pub fn judged_groups(&self) -> impl Iterator<Item = &String> {
        self.groups.iter().zip(&self.objectives).filter(|it| it.1.judged).map(|it| it.0)
    }

    pub fn objective(&self, group: &str) -> Option<&Objective> {
        self.objectives.get(self.groups.iter().position(|name| name == group)?)
    }

    pub fn kind(&self, name: &str) -> Option<usize> {
        self.kinds.iter().position(|kind| kind.name == name)
    }

    /// Gives whatever has no `within` the default for the idle p99 latency of its group and kind.
    /// A group that makes several kinds has the longest of theirs.
    pub fn default_within(&mut self, idle_p99: impl Fn(&str, &str) -> Nanos) {
        let Self { groups, objectives, kinds, segments, .. } = self;
        let name = |kind: usize| kinds.get(kind).map_or("", |kind| &kind.name);
        let within = |group: usize, kind| default_within(idle_p99(&groups[group], name(kind)));
        for Segment { group, kind, objective } in segments.iter_mut() {
            objective.within.get_or_insert_with(|| within(*group, *kind));
        }
        for (group, objective) in objectives.iter_mut().enumerate() {
            let own = segments.iter().filter(|segment| segment.group == group);
            let longest = own.filter_map(|segment| segment.objective.within).max();
            objective.within = longest.or(objective.within).or_else(|| Some(within(group, 0)));
        }
    }

    /// Whether all that it refers to by place is there. A saved run may have been edited.
    pub fn is_sound(&self) -> bool {
        let exists = |it: &Segment| it.group < self.groups.len() && it.kind < self.kinds.len();
        (1..=self.bin.0).contains(&self.rows_per_bin.into())
            && self.objectives.len() == self.groups.len()
            && self.segments.iter().all(exists)
            && self.sharding.as_ref().is_none_or(|it| it.groups.len() == self.groups.len())
            && self.graph.is_sound()
    }
}
