//! A whole run: what the TUI and the report show, and what the results folder holds.

use serde::{Deserialize, Serialize};

use super::expect::Expectation;
use super::objective::common_within;
use super::{
    EdgeStats, GraphEdgeId, Latencies, Objective, Observed, Plan, Record, Series, Trial, Visibility,
};
use crate::units::{Id, Nanos, id};

id! {
    /// A variant's place in a run.
    VariantId(usize)
}

impl VariantId {
    pub const BASELINE: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Sim,
    Live,
    Serve,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub program_version: String,
    pub engine: Engine,
    /// The scenario's name: its file's, or a built-in one's.
    pub scenario: String,
    pub title: String,
    /// A real target's URL, without credentials or query.
    pub target: Option<String>,
    /// The URL of the real server behind `serve`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    /// Live runs only, so that a simulation's files are the same every time.
    pub started: Option<String>,
    /// Whether every trial ran to its end.
    pub complete: bool,
    /// Why some of its files could not be written, in a run that was read back from them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsaved: Option<String>,
    /// What a reader must know that the figures cannot show, such as settings that were not applied.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The scenario's own `notes`, by paragraph.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub author_notes: Vec<String>,
    /// What monitoring recorded of the incident that the baseline is to repeat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<Observed>,
    /// A line for each expectation that was missed.
    #[serde(default)]
    pub missed: Vec<String>,
    /// All that the report warns of, for scripts. It is worked out afresh when a run is opened.
    #[serde(skip_deserializing)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariantRun {
    pub name: String,
    /// The scenario as this variant resolved it.
    pub scenario: serde_json::Value,
    pub plan: Plan,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect: Vec<Expectation>,
    /// One for each seed.
    pub trials: Vec<Trial>,
    /// Further seeds, simulated only to tell a real difference from chance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Trial>,
    /// An earlier variant that sent a real target exactly the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
    /// The first seed's.
    #[serde(skip)]
    pub series: Series,
    /// Merged over the seeds.
    #[serde(skip)]
    pub latency: Latencies,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub info: RunInfo,
    /// The first is the baseline.
    pub variants: Vec<VariantRun>,
}

impl VariantRun {
    /// The time that its series covers.
    pub fn recorded(&self) -> Nanos {
        self.plan.bin.times(self.series.clients.len() as u64).min(self.plan.duration)
    }

    pub fn add(&mut self, record: Record) {
        self.add_folded(record, 1);
    }

    /// Adds a trial whose series has so many rows in each bin.
    pub fn add_folded(&mut self, mut record: Record, rows_per_bin: u32) {
        let of_first = self.plan.rows_per_bin;
        self.plan.set_rows_per_bin(rows_per_bin);
        record.measure(&self.plan);
        if !self.trials.is_empty() {
            self.plan.set_rows_per_bin(of_first);
        } else {
            self.series = Series { groups: Vec::new(), segments: Vec::new(), ..record.series };
        }
        self.latency.merge(&record.latency);
        self.trials.push(record.trial);
    }
}

impl Run {
    pub fn visibility(&self) -> Visibility {
        Visibility { calls: self.info.engine != Engine::Serve, server: self.info.target.is_none() }
    }

    /// Those behind a variant's figures. A live run's checks were only simulated.
    pub fn shown<'a>(
        &self,
        variant: &'a VariantRun,
    ) -> impl Iterator<Item = &'a Trial> + Clone + use<'a> {
        let checks = if self.info.engine == Engine::Sim { &variant.checks[..] } else { &[] };
        variant.trials.iter().chain(checks)
    }

    /// An edge's counts, summed over those.
    pub fn edge_totals(&self, variant: &VariantRun, edge: GraphEdgeId) -> EdgeStats {
        let each =
            self.shown(variant).filter_map(|trial| trial.server.as_ref()?.edges.get(edge.index()));
        each.fold(EdgeStats::default(), |sum, it| EdgeStats {
            tally: sum.tally + it.tally,
            cancelled: sum.cancelled + it.cancelled,
        })
    }

    /// Whether a real server answered, so that any status may have come.
    pub fn has_real_answers(&self) -> bool {
        self.info.target.is_some() || self.info.upstream.is_some()
    }

    /// The time that its longest series covers.
    pub fn recorded(&self) -> Nanos {
        self.variants.iter().map(VariantRun::recorded).max().unwrap_or_default()
    }

    pub fn trials(&self) -> impl Iterator<Item = (&VariantRun, &Trial)> {
        self.variants
            .iter()
            .flat_map(|variant| variant.trials.iter().map(move |trial| (variant, trial)))
    }

    /// If any variant's backend has dependencies, those whose services were recorded.
    pub fn with_services(&self) -> impl Iterator<Item = (VariantId, &VariantRun)> {
        let any = self.variants.iter().any(|variant| variant.plan.graph.has_dependencies());
        let is_recorded = |it: &VariantRun| {
            it.trials
                .iter()
                .flat_map(|trial| &trial.server)
                .any(|server| !server.services.is_empty())
        };
        VariantId::enumerate(&self.variants).filter(move |it| any && is_recorded(it.1))
    }

    /// Gives whatever still has no `within` the default for this idle latency.
    pub fn set_default_within(&mut self, idle_p99: Nanos) {
        self.variants.iter_mut().for_each(|variant| variant.plan.default_within(|_, _| idle_p99));
    }

    /// Judges the trials that have ended. Against a real target the baseline sets the default `within`.
    pub fn judge(&mut self) {
        self.set_default_within(self.variants[0].latency.idle());
        for VariantRun { plan, trials, .. } in &mut self.variants {
            trials.iter_mut().for_each(|trial| trial.judge_for_saving(plan));
        }
    }

    /// Holds variants that come from several saved runs to one `within`, where they were saved with
    /// what that takes, and counts priorities and duplicate effects in all of them if any does.
    pub fn judge_alike(&mut self) {
        Plan::weigh_alike(self.variants.iter_mut().map(|variant| &mut variant.plan));
        let can_be = |it: &VariantRun| it.trials.iter().all(|it| !it.clients.judgements.is_empty());
        let parts = self.variants.iter().filter(|it| can_be(it)).flat_map(|it| it.plan.parts());
        let parts = Vec::from_iter(parts.map(|(scope, objective)| (scope, *objective)));
        let is_lone = self.variants.iter().all(|variant| variant.plan.parts().len() == 1);
        for variant in self.variants.iter_mut().filter(|it| can_be(it)) {
            let scopes = Vec::from_iter(variant.plan.parts().into_iter().map(|part| part.0));
            variant.plan.change_objectives(|part, own: &mut Objective| {
                let alike = || parts.iter().filter(|it| is_lone || it.0 == scopes[part]);
                let withins = Vec::from_iter(alike().filter_map(|it| it.1.within));
                own.within = common_within(&withins).or(own.within);
                own.counts_duplicates = alike().any(|it| it.1.counts_duplicates);
            });
            let trials = variant.trials.iter_mut().chain(&mut variant.checks);
            trials.for_each(|trial| trial.conclude(&variant.plan));
        }
    }

    pub fn is_valid(&self) -> bool {
        self.trials().all(|(_, trial)| trial.is_valid())
    }
}
