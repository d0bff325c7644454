//! One variant, resolved and ready to run.

use std::sync::Arc;

use http::Method;

use super::error::Result;
use super::expect::{expectations, stretches};
use super::field::Keys;
use super::keys::file::{VariantKeys, objectives};
use super::keys::http::HttpSpec;
use super::keys::requests::http_specs;
use super::keys::stream::StreamSpec;
use super::keys::system::stream_specs;
use super::reader::Reader;
use super::tree::Node;
use super::{bounds, observed_rate, timeline};
use crate::metrics::expect::Expectation;
use crate::metrics::{
    Cycles, Graph, Kind, Observed, Plan, Rules, Scope, ShardedGroup, Sharding, VariantRun,
};
use crate::model::idle::{p99_latency, p99_latency_of_kind};
use crate::model::settings::{Arrival, GroupSpec, Settings, Shard};
use crate::model::sharding::Indivisible;
use crate::model::timeline::Timeline;
use crate::units::Nanos;
use crate::units::text::{grouped, printable};

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub seed: u64,
    pub plan: Plan,
    pub timeline: Arc<Timeline>,
    /// What each kind of request sends to a real server.
    pub http: Arc<[HttpSpec]>,
    /// By group: what its connections are to a real server, if it is a connected one.
    pub streams: Arc<[Option<StreamSpec>]>,
    pub expect: Vec<Expectation>,
    pub observed: Arc<[Observed]>,
    /// By paragraph.
    pub notes: Vec<String>,
    /// The scenario with this variant and every override applied, and presets written out.
    pub tree: Node,
    /// The slowest of the variants that it is run with.
    pub idle: IdleLatency,
}

/// The p99 latency on an idle system of each kind of request, or with one kind of each client group.
/// Empty if the server is real.
pub type IdleLatency = Arc<[(Scope, Nanos)]>;

/// The slowest under any of these, so that their order does not matter and none is late when idle.
/// A handshake also gets the shortest wait to reconnect, since a longer one is a variant's choice.
pub(super) fn slowest_idle_latency(all: &[Settings]) -> IdleLatency {
    let mut slowest = Vec::<(Scope, Nanos)>::new();
    for (scope, latency) in all.iter().flat_map(idle_latency) {
        match slowest.iter_mut().find(|known| known.0 == scope) {
            Some(known) => known.1 = known.1.max(latency),
            None => slowest.push((scope, latency)),
        }
    }
    for (scope, latency) in &mut slowest {
        *latency += all.iter().filter_map(|it| first_wait(it, scope)).min().unwrap_or_default();
    }
    slowest.into()
}

/// About the p99 of the longest wait to reconnect, among the handshakes of a group or of a kind.
fn first_wait(settings: &Settings, scope: &Scope) -> Option<Nanos> {
    let wait = |group: &GroupSpec| {
        let kind = &settings.kinds[usize::from(group.handshake_kind()?)];
        let own = [Scope::Group(group.name.clone()), Scope::Request(kind.name.clone())];
        Some(group.reconnect.filter(|_| own.contains(scope))?.mean_of_largest(100))
    };
    settings.groups.iter().filter_map(wait).max()
}

fn idle_latency(settings: &Settings) -> Vec<(Scope, Nanos)> {
    let Settings { groups, kinds, .. } = settings;
    if let [_] = kinds[..] {
        let each =
            groups.iter().map(|it| (Scope::Group(it.name.clone()), p99_latency(settings, it)));
        return each.collect();
    }
    let each = kinds.iter().zip(0..=u8::MAX).filter_map(|(spec, kind)| {
        let makes_it = groups.iter().find(|group| group.mix.iter().any(|share| share.0 == kind));
        let latency = p99_latency_of_kind(settings, makes_it.or(groups.first())?, kind);
        Some((Scope::Request(spec.name.clone()), latency))
    });
    each.collect()
}

impl Variant {
    pub(super) fn read(name: &str, tree: Node, reader: &Reader) -> Result<Self> {
        let (timeline, marks) = timeline::compile(&tree, reader)?;
        let root = VariantKeys::root(&tree);
        let observed =
            reader.exports.observed(&root.observed, root.duration.get()?, &reader.traces.folder)?;
        let timeline = observed_rate::follow(timeline, &root, &observed)?;

        let (objectives, segments) = objectives(&root, &timeline)?;
        let kinds = timeline.initial().kinds.iter();
        let mut plan = Plan {
            kinds: kinds.map(|it| Kind { name: it.name.clone(), priority: it.priority }).collect(),
            segments,
            graph: Graph::of(&timeline),
            cycles: Cycles::of(&timeline, root.duration.get()?),
            duration: root.duration.get()?,
            bin: root.bin.get()?.min(root.duration.get()?),
            rows_per_bin: 1,
            objectives,
            rules: Rules::Current,
            stretches: Vec::new(),
            sharding: None,
            marks,
            groups: timeline.initial().groups.iter().map(|group| group.name.clone()).collect(),
        };
        check_size(&root, &plan, &timeline)?;
        let (seed, expect) = (root.seed.get()?, expectations(&root.expect.get()?, &plan)?);
        plan.stretches = stretches(&expect);
        let too_many =
            format!("have at most {} stretches, counted for each group", bounds::STRETCHES);
        root.expect.require(plan.stretches.len() <= bounds::STRETCHES, &too_many)?;
        let notes = paragraphs(&root.notes.optional()?.unwrap_or_default());
        // So that saved results say what a preset meant when they were made.
        let tree = reader.with_presets(&tree)?;
        let streams = stream_specs(&VariantKeys::root(&tree).system, &timeline.initial().groups)?;
        let timeline = Arc::new(timeline);
        Ok(Self {
            streams: streams.into(),
            name: name.into(),
            seed,
            plan,
            timeline,
            http: http_specs(&root.system.requests)?.into(),
            expect,
            observed,
            notes,
            tree,
            idle: Arc::default(),
        })
    }

    /// Takes the default of `recovery.within` from an idle latency, if that is known.
    pub fn judged_by(mut self, idle: &IdleLatency) -> Self {
        if let Some(slowest) = idle.iter().map(|group| group.1).max() {
            let own = |scope: Scope| idle.iter().find(|it| it.0 == scope).map(|it| it.1);
            self.plan.default_within(|group, kind| {
                own(Scope::Request(kind.into()))
                    .or(own(Scope::Group(group.into())))
                    .unwrap_or(slowest)
            });
        }
        Self { idle: Arc::clone(idle), ..self }
    }

    /// Counts work that is done twice as harm, for the kinds that write or else for all.
    pub(super) fn counting_duplicates(mut self, of_all_kinds: bool) -> Self {
        let writes = |kind: usize| self.http.get(kind).is_some_and(HttpSpec::is_post_or_patch);
        let counts =
            Vec::from_iter(self.plan.each_part().map(|it| of_all_kinds || writes(it.kind)));
        self.plan.change_objectives(|part, objective| objective.counts_duplicates = counts[part]);
        self
    }

    /// The part of it that one shard runs.
    pub fn for_shard(&self, shard: Shard) -> std::result::Result<Self, Indivisible> {
        let timeline = Arc::new(self.timeline.for_shard(shard)?);
        let sharded = |group: &GroupSpec| ShardedGroup { count: group.count, share: group.share };
        let groups = timeline.initial().groups.iter().map(sharded).collect();
        let plan = Plan { sharding: Some(Sharding { shard, groups }), ..self.plan.clone() };
        Ok(Self { plan, timeline, ..self.clone() })
    }

    /// The settings at the start of the run.
    pub fn settings(&self) -> &Settings {
        self.timeline.initial()
    }

    /// Its scenario, as results keep it.
    pub fn stored(&self) -> serde_json::Value {
        self.tree.to_json()
    }

    /// Its place in a run's results, before any trial.
    pub fn empty_run(&self) -> VariantRun {
        VariantRun {
            name: self.name.clone(),
            scenario: self.stored(),
            plan: self.plan.clone(),
            expect: self.expect.clone(),
            trials: Vec::new(),
            checks: Vec::new(),
            same_as: None,
            series: Default::default(),
            latency: Default::default(),
        }
    }
}

fn paragraphs(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let paragraphs = lines.split(|line| line.is_empty()).filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| printable(&lines.join(" ").replace('\t', " "))).collect()
}

fn check_size(root: &VariantKeys, plan: &Plan, timeline: &Timeline) -> Result<()> {
    root.duration.require(plan.duration <= bounds::DURATION, "be at most 30 days")?;
    if plan.bins() > bounds::BINS {
        let enough = Nanos::MILLISECOND
            .times(10u64.pow(((plan.duration.0 / bounds::BINS / 1_000_000).max(1)).ilog10() + 1));
        let message = format!(
            "{} bins of {}; the limit is {}",
            grouped(plan.bins()),
            plan.bin,
            grouped(bounds::BINS)
        );
        return Err(root
            .bin
            .or(&root.duration)
            .error(message)
            .help(format!("set bin = \"{enough}\"")));
    }
    let ends = timeline.phases.iter().skip(1).map(|phase| phase.at).chain([Nanos::NEVER]);
    let mut calls = 0.0;
    for (phase, end) in timeline.phases.iter().zip(ends) {
        for group in &phase.settings.groups {
            let seconds =
                (end.min(plan.duration).min(group.until) - phase.at.max(group.start)).secs();
            let chain: f64 = phase.settings.steps_of(group).map(|(_, share)| share).sum();
            calls += chain
                * match group.arrival {
                    Arrival::Poisson { per_second } | Arrival::Constant { per_second } => {
                        per_second * seconds
                    }
                    Arrival::Periodic { every, .. } => {
                        f64::from(group.count) * seconds / every.secs()
                    }
                    _ => 0.0,
                };
        }
    }
    if calls > bounds::CALLS {
        let message = format!("about {calls:.1e} calls in all; the limit is {:.0e}", bounds::CALLS);
        return Err(root.system.clients.error(message).help("lower the rate or shorten the run"));
    }
    for (keys, group) in root.system.clients.get()?.iter().zip(&timeline.initial().groups) {
        if let Arrival::Trace(trace) = &group.arrival
            && group.start < plan.duration
            && trace.calls[0].0 >= plan.duration
        {
            let message =
                format!("the trace starts at {}, after the run has ended", trace.calls[0].0);
            return Err(keys
                .table
                .place
                .error(message)
                .help("`t_ms` counts milliseconds from the start of the run, not from 1970"));
        }
    }
    Ok(())
}

impl HttpSpec {
    fn is_post_or_patch(&self) -> bool {
        let writes = |method: &Method| [Method::POST, Method::PATCH].contains(method);
        self.method.as_ref().map_or(self.body.is_some(), writes)
    }
}
