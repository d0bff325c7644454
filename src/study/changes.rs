//! What one variant clearly gains over another, and what it clearly pays.

use serde::Serialize;

use super::comparison::Comparison;
use crate::metrics::{Column, Figures, Metric, Plan, Run, Scope, VariantId};

/// A figure in which two variants clearly differ.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    pub variant: String,
    pub against: String,
    pub column: Column,
    pub value: f64,
    pub other_value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<Caveat>,
}

/// What a figure of either variant covers, where that is not what a reader would take it for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    /// A tenth or more of the calls that did not succeed had not ended.
    CallsHang,
    /// A latency is of the successes, and these are under half of the calls.
    FewSucceed,
    /// A latency is of the successes, and the slower variant has enough more of them to explain it.
    MoreSucceed,
}

/// Whether a tenth or more of the calls that were lost had not ended.
pub fn calls_hang(figures: &Figures) -> bool {
    let count = |metric| figures.get(metric).unwrap_or(0.0);
    let lost = count(Metric::CallCount) - count(Metric::CutOff) - count(Metric::Succeeded);
    count(Metric::GaveUp) < 0.9 * lost - 1e-9
}

/// Retries by proxies and services do not show in the clients' attempts.
pub(super) fn inner_retries(plan: &Plan) -> impl Iterator<Item = Column> {
    let services = plan.graph.services.iter();
    let metric = Metric::ServiceAmplification;
    services.map(move |it| Column { scope: Scope::Service(it.name.clone()), metric })
}

/// Two variants of a run, the first of which is spoken of.
#[derive(Clone, Copy)]
pub struct Rivals<'a> {
    pub run: &'a Run,
    pub comparison: &'a Comparison,
    pub ours: VariantId,
    pub theirs: VariantId,
}

pub fn costs(
    run: &Run,
    comparison: &Comparison,
    ours: VariantId,
    theirs: VariantId,
) -> Vec<Change> {
    Rivals { run, comparison, ours, theirs }.costs()
}

impl Rivals<'_> {
    pub(super) fn change(&self, column: Column) -> Option<Change> {
        let [variant, against] =
            [self.ours, self.theirs].map(|it| self.run.variants[it].name.clone());
        let [value, other] = [self.ours, self.theirs].map(|it| self.comparison.get(it, &column));
        let both = [self.ours, self.theirs].map(|it| self.comparison.figures[it].at(&column.scope));
        let success = |figures: &Figures| figures.get(Metric::Success).unwrap_or(0.0);
        let [slower, quicker] = if value > other { both } else { [both[1], both[0]] };
        let caveat = match column.metric {
            Metric::Success if both.into_iter().any(calls_hang) => Some(Caveat::CallsHang),
            Metric::CallP99 if both.iter().any(|it| it.get(Metric::Success) <= Some(0.5)) => {
                Some(Caveat::FewSucceed)
            }
            Metric::CallP99 if success(slower) - success(quicker) > 0.005 => {
                Some(Caveat::MoreSucceed)
            }
            _ => None,
        };
        Some(Change { variant, against, column, value: value?, other_value: other?, caveat })
    }

    fn reversed(self) -> Self {
        Self { ours: self.theirs, theirs: self.ours, ..self }
    }

    fn leads(&self, column: &Column) -> bool {
        self.comparison.leads(self.ours, self.theirs, column)
    }

    /// The weightiest first.
    pub fn gains(&self) -> Vec<Change> {
        let plan = &self.run.variants[self.ours].plan;
        let judged = Vec::from_iter(plan.judged_parts().map(|part| part.0));
        let is_closed = plan.judged_parts().any(|part| part.1.closed_loop);
        let work = is_closed.then(|| self.whole(Metric::Goodput));
        let usual = [Metric::Amplification, Metric::BackendAmplification].map(Column::from);
        let load = usual.into_iter().find(|column| self.leads(column));
        let columns = self.for_users(&judged).into_iter().chain(work).chain(load);
        let gains = columns.filter(|it| self.leads(it)).filter_map(|it| self.change(it));
        // To be quick for a few is no merit.
        gains.filter(|gain| gain.caveat != Some(Caveat::FewSucceed)).collect()
    }

    /// A group or kind, calls lost, p99, recovery, retries, and worker time at any service.
    pub fn costs(&self) -> Vec<Change> {
        let (plan, other) = (&self.run.variants[self.ours].plan, self.reversed());
        let parts = Vec::from_iter(plan.parts().into_iter().map(|part| part.0));
        let services = plan.graph.services.iter().map(|it| Scope::Service(it.name.clone()));
        let workers = services.map(|scope| Column { scope, metric: Metric::FleetTime });
        let by_clients = Column::from(Metric::Amplification);
        let retries =
            if other.leads(&by_clients) { vec![by_clients] } else { inner_retries(plan).collect() };
        let recovers = |one: VariantId| self.comparison.figures[one].always_recovers();
        let both_recover = recovers(self.ours) && recovers(self.theirs);
        let columns = (other.for_users(&parts).into_iter())
            .chain(both_recover.then(|| Metric::RecoveryTime.into()))
            .chain(self.has_fewer_whole_replies().then(|| Metric::OptionalLost.into()))
            .chain([Metric::ConnectionSkew.into()])
            .chain(retries);
        let loops = plan.parts().into_iter().filter(|part| part.1.closed_loop);
        let work = loops.map(|(scope, _)| Column { scope, metric: Metric::Goodput });
        columns
            .chain(work)
            .chain(workers)
            .filter(|it| other.leads(it))
            .filter_map(|it| self.change(it))
            .collect()
    }

    /// A call that fails early never reaches an optional dependency, and so loses nothing there.
    pub(super) fn has_fewer_whole_replies(&self) -> bool {
        let whole = |one: VariantId| {
            let get = |metric| self.comparison.figures[one].get(metric).unwrap_or(0.0);
            get(Metric::Success) * (1.0 - get(Metric::OptionalLost))
        };
        whole(self.ours) < whole(self.theirs)
    }

    /// Of all calls, or of the judged ones if that is not the same.
    fn whole(&self, metric: Metric) -> Column {
        Column { scope: self.run.variants[self.ours].plan.judged_scope(), metric }
    }

    /// Where users may feel that ours is better: for all if that holds of each part, or else by part.
    fn for_users(&self, parts: &[Scope]) -> Vec<Column> {
        let plan = &self.run.variants[self.ours].plan;
        let has_calls = |scope: &&Scope| {
            [self.ours, self.theirs].iter().any(|one| self.comparison.has_enough(*one, scope))
        };
        let mut parts = Vec::from_iter(parts.iter().filter(has_calls));
        parts.sort_by_key(|scope| plan.priority(scope));
        let leading = |metric| {
            let each = parts.iter().map(|scope| Column { scope: (*scope).clone(), metric });
            let each = Vec::from_iter(each.filter(|column| self.leads(column)));
            let is_general = match metric {
                _ if each.is_empty() => true,
                Metric::CallP99 => 2 * each.len() > parts.len(),
                _ => each.len() == parts.len() && self.moves_alike(&each),
            };
            let whole = Some(self.whole(metric)).filter(|it| self.leads(it));
            match whole {
                Some(whole) if is_general || plan.parts().len() == 1 => vec![whole],
                _ => each,
            }
        };
        // A connected client's call is its way back, so its failure and its latency have other names.
        let (connected, calling): (Vec<_>, Vec<_>) = parts.iter().copied().partition(|scope| {
            plan.parts().iter().any(|part| part.0 == **scope && part.1.handshakes)
        });
        let of_clients = [Metric::Stranded, Metric::MeanOffline].map(|metric| self.whole(metric));
        let mut columns = Vec::from_iter(of_clients.into_iter().filter(|it| self.leads(it)));
        if connected.is_empty() || !calling.is_empty() {
            let of_calls = [leading(Metric::Success), leading(Metric::CallP99)].concat();
            columns.extend(of_calls.into_iter().filter(|it| !connected.contains(&&it.scope)));
        }
        let is_new = |it: &Column| {
            columns
                .iter()
                .all(|known| ![&it.scope, &Scope::Run, &Scope::Judged].contains(&&known.scope))
        };
        // Harm says least, so it speaks only for those of whom nothing else does.
        let is_all = |it: &Column| it.scope == plan.judged_scope();
        let harm = leading(Metric::Harm)
            .into_iter()
            .filter(|it| is_new(it) && (!is_all(it) || columns.is_empty()));
        let harm = Vec::from_iter(harm);
        columns.extend(plan.counts_duplicates().then(|| Metric::DuplicateEffects.into()));
        [columns, harm].concat()
    }

    /// Whether one figure for all would tell of these parts what their own do.
    fn moves_alike(&self, each: &[Column]) -> bool {
        let spread = |one| {
            let values = || each.iter().filter_map(|column| self.comparison.get(one, column));
            values().fold(0.0, f64::max) - values().fold(f64::MAX, f64::min)
        };
        spread(self.ours).max(spread(self.theirs)) < 0.1
    }
}
