//! The parts of a run that have figures of their own.

use serde::{Deserialize, Serialize};

use super::objective::Objective;
use super::plan::Plan;
use super::trial::{GroupStats, Trial};
use crate::model::settings::Priority;

/// Whose figure it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Run,
    /// The calls of the groups that are judged.
    Judged,
    Group(String),
    /// A kind of request.
    Request(String),
    /// One group's calls of one kind.
    Segment {
        group: String,
        request: String,
    },
    Service(String),
}

impl Scope {
    /// The calls that it covers in a trial. A service makes none.
    pub fn calls<'a>(&self, plan: &Plan, trial: &'a Trial) -> Option<&'a GroupStats> {
        let group = |name: &String| plan.groups.iter().position(|group| group == name);
        let (clients, one_kind) = (&trial.clients, plan.kinds.len() == 1);
        match self {
            Self::Run => Some(&clients.all),
            Self::Judged if plan.judged_scope() == Self::Run => Some(&clients.all),
            Self::Judged => clients.judged.as_ref(),
            Self::Group(name) => clients.groups.get(group(name)?),
            Self::Request(name) if one_kind => plan.kind(name).map(|_| &clients.all),
            Self::Request(name) => clients.kinds.get(plan.kind(name)?),
            Self::Segment { group: name, request } => {
                let wanted = (group(name)?, plan.kind(request)?);
                let place = plan.segments.iter().position(|it| (it.group, it.kind) == wanted);
                if one_kind { clients.groups.get(wanted.0) } else { clients.segments.get(place?) }
            }
            Self::Service(_) => None,
        }
    }
}

impl Plan {
    /// The parts of the traffic whose health is judged apart, each under its shortest name. They
    /// are the groups, or with several kinds each group's calls of each.
    pub fn parts(&self) -> Vec<(Scope, &Objective)> {
        if self.segments.is_empty() {
            return self.groups.iter().cloned().map(Scope::Group).zip(&self.objectives).collect();
        }
        let parts = self.segments.iter().map(|segment| {
            let (group, request) =
                (self.groups[segment.group].clone(), self.kinds[segment.kind].name.clone());
            let scope = match self.segments.iter().filter(|it| it.kind == segment.kind).count() {
                1 => Scope::Request(request),
                _ => Scope::Segment { group, request },
            };
            (scope, &segment.objective)
        });
        parts.collect()
    }

    /// Those that count toward the run's health and the ranking.
    pub fn judged_parts(&self) -> impl Iterator<Item = (Scope, &Objective)> {
        self.parts().into_iter().filter(|part| part.1.judged)
    }

    /// Whether the parts that both have count alike toward harm.
    pub fn measures_harm_like(&self, other: &Self) -> bool {
        let theirs = other.parts();
        self.parts().iter().all(|(scope, ours)| {
            let same = theirs.iter().find(|part| part.0 == *scope);
            same.is_none_or(|(_, it)| (it.patience, it.judged) == (ours.patience, ours.judged))
        })
    }

    /// Gives each kind the priority that any of these plans gives it, so that none wins by a label.
    pub fn weigh_alike<'a>(plans: impl Iterator<Item = &'a mut Self>) {
        let mut kinds = Vec::from_iter(plans.flat_map(|plan| &mut plan.kinds));
        kinds.sort_by_key(|kind| {
            (kind.name.clone(), kind.priority == Priority::Normal, kind.priority)
        });
        for same in kinds.chunk_by_mut(|a, b| a.name == b.name) {
            let priority = same[0].priority;
            same.iter_mut().for_each(|kind| kind.priority = priority);
        }
    }

    /// The judged calls, under their shortest name.
    pub fn judged_scope(&self) -> Scope {
        if self.objectives.iter().all(|it| it.judged) { Scope::Run } else { Scope::Judged }
    }

    /// Every scope but the whole run.
    pub(super) fn scopes(&self) -> impl Iterator<Item = Scope> {
        let segments = self.parts().into_iter().map(|part| part.0);
        (self.groups.iter().cloned().map(Scope::Group))
            .chain([Scope::Judged])
            .chain(self.kinds.iter().map(|kind| Scope::Request(kind.name.clone())))
            .chain(segments.filter(|scope| matches!(scope, Scope::Segment { .. })))
            .chain(self.graph.services.iter().map(|it| Scope::Service(it.name.clone())))
    }

    pub fn priority(&self, scope: &Scope) -> Priority {
        match scope {
            Scope::Request(request) | Scope::Segment { request, .. } => {
                self.kind(request).map_or(Priority::Normal, |kind| self.kinds[kind].priority)
            }
            Scope::Run | Scope::Judged | Scope::Group(_) | Scope::Service(_) => Priority::Normal,
        }
    }
}
