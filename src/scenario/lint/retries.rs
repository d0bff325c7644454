//! Retries that nothing holds back: without end, or beneath other retries.

use rustc_hash::FxHashMap;

use super::warning::{Lint, LintKind};
use crate::model::settings::{CallPolicy, EdgeSpec, GroupSpec, OnFailure, Settings, Trigger};
use crate::policy::outcome::Outcome;
use crate::units::text::grouped;
use crate::units::{Nanos, ServiceId, Size};

/// The layers that retry one failure on its way up, outermost first.
type Chain<'a> = Vec<Layer<'a>>;

#[derive(Clone, PartialEq)]
struct Layer<'a> {
    keys: Vec<&'a str>,
    tries: Size,
}

pub fn lints(settings: &Settings) -> Vec<Lint> {
    let mut chains = Vec::new();
    for kind in (0..=u8::MAX).take(settings.kinds.len()) {
        chains.extend(Search { settings, kind, above: FxHashMap::default() }.all());
    }
    chains.retain(|chain| chain.len() > 1);
    // Only the longest chain through each layer is worth a warning.
    chains.sort_by(|a, b| total(b).total_cmp(&total(a)).then(b.len().cmp(&a.len())));
    let mut longest: Vec<Chain> = Vec::new();
    for chain in chains {
        let lowest = &chain[chain.len() - 1];
        if !longest.iter().flatten().any(|layer| layer.keys == lowest.keys) {
            longest.push(chain);
        }
    }
    longest
        .iter()
        .map(|it| multiplying(it))
        .chain(settings.groups.iter().filter_map(unbounded))
        .collect()
}

fn is_held_back(policy: &CallPolicy) -> bool {
    policy.budget.is_some() || policy.breaker.is_some()
}

fn unbounded(group: &GroupSpec) -> Option<Lint> {
    let is_endless =
        group.call.max_attempts() == Size::UNLIMITED.0 && group.call.deadline == Nanos::NEVER;
    // A client that holds a connection is meant to keep trying.
    (is_endless && group.handshake_kind().is_none() && !is_held_back(&group.call)).then(|| {
        Lint::new(
            LintKind::UnboundedRetries,
            &["clients", &group.name],
            "retries without limit and has no budget, so an outage multiplies its load",
            "set max_attempts or a deadline, or add a budget",
        )
    })
}

fn total(chain: &[Layer]) -> f64 {
    chain.iter().map(|layer| f64::from(layer.tries.0)).product()
}

fn multiplying(chain: &[Layer]) -> Lint {
    let tries = |layer: &Layer| layer.tries.limit().map(|it| grouped(it.into()));
    let sum = match chain.iter().map(tries).collect::<Option<Vec<_>>>() {
        Some(each) if total(chain) < 1e15 => {
            format!("{} = {}", each.join(" x "), grouped(total(chain) as u64))
        }
        _ => "any number of".into(),
    };
    let (lowest, above) = chain.split_last().expect("a chain has two layers");
    let above = Vec::from_iter(above.iter().map(|layer| format!("`{}`", layer.keys.join("."))));
    let problem = format!(
        "retries beneath {}, none with a budget: max_attempts allows {sum} tries of one request",
        above.join(" and ")
    );
    let remedy = "retry at one layer only, or give the retries a budget";
    Lint::new(LintKind::RetriesMultiply, &lowest.keys, problem, remedy)
}

/// Follows each failure of one kind of request up the graph, as each layer passes it on.
struct Search<'a> {
    settings: &'a Settings,
    kind: u8,
    /// By service and by its reply.
    above: FxHashMap<(ServiceId, Outcome), Option<Chain<'a>>>,
}

impl<'a> Search<'a> {
    fn all(mut self) -> Vec<Chain<'a>> {
        let mut chains = Vec::new();
        for (at, service) in self.settings.services() {
            let limits = service.limits.iter().filter(|limit| !limit.dry_run);
            for limit in limits {
                chains.extend(self.above(at, Outcome::of_status(limit.refusal.status)));
            }
            let overloaded = Outcome::of_status(service.fleet.refusal.status);
            let has_timeout = service.balancer.call.timeout != Nanos::NEVER;
            let failures = [Outcome::Status(500), overloaded, Outcome::ConnectError];
            for failure in failures.into_iter().chain(has_timeout.then_some(Outcome::Timeout)) {
                chains.extend(self.through_balancer(at, failure));
            }
            for edge in service.uses.iter().filter(|edge| edge.call.timeout != Nanos::NEVER) {
                chains.extend(self.through_edge(at, edge, Outcome::Timeout));
            }
        }
        chains
    }

    /// The worst chain that retries a service's reply. `None` if the kind never gets there.
    fn above(&mut self, service: ServiceId, reply: Outcome) -> Option<Chain<'a>> {
        if let Some(known) = self.above.get(&(service, reply)) {
            return known.clone();
        }
        let (settings, kind, mut chains) = (self.settings, self.kind, Vec::new());
        let makes_it = |group: &&GroupSpec| {
            settings.steps_of(group).any(|step| step.0 == kind)
                || [group.first_kind, group.reconnect_kind].contains(&Some(kind))
        };
        for group in settings.groups.iter().filter(|_| service == ServiceId::ENTRY).filter(makes_it)
        {
            chains.push(with(Vec::new(), vec!["clients", &group.name], &group.call, reply));
        }
        for (from, caller) in settings.services() {
            for edge in caller.uses.iter().filter(|edge| edge.to == service) {
                chains.extend(self.through_edge(from, edge, reply));
            }
        }
        let worst = chains.into_iter().max_by(|a, b| total(a).total_cmp(&total(b)));
        self.above.insert((service, reply), worst.clone());
        worst
    }

    fn through_balancer(&mut self, at: ServiceId, failure: Outcome) -> Option<Chain<'a>> {
        let service = &self.settings.services[at];
        let keys = [service.front_keys(), vec!["balancer"]].concat();
        Some(with(self.above(at, relayed(failure))?, keys, &service.balancer.call, failure))
    }

    fn through_edge(
        &mut self,
        from: ServiceId,
        edge: &'a EdgeSpec,
        failure: Outcome,
    ) -> Option<Chain<'a>> {
        let mapped = edge.map_status.iter().find(|map| map.0.matches(failure));
        let reply = match edge.on_failure {
            OnFailure::Status(status) => Outcome::of_status(status),
            OnFailure::Pass => mapped.map_or(relayed(failure), |map| Outcome::of_status(map.1)),
            OnFailure::Ignore => Outcome::OK,
        };
        let above = match edge.on {
            Trigger::Startup(kind) if kind.is_none_or(|kind| kind == self.kind) => Vec::new(),
            Trigger::Request | Trigger::CacheMiss if edge.carries(self.kind) => {
                self.through_balancer(from, reply)?
            }
            _ => return None,
        };
        Some(with(above, self.settings.services[from].edge_keys(edge), &edge.call, failure))
    }
}

/// Adds a layer to a chain, if it retries this failure unchecked.
fn with<'a>(
    mut chain: Chain<'a>,
    keys: Vec<&'a str>,
    policy: &CallPolicy,
    failure: Outcome,
) -> Chain<'a> {
    let retry = policy.retry.as_ref().filter(|it| it.retries(failure) && !is_held_back(policy));
    let tries = retry.map(|it| it.rule(failure).max_attempts).filter(|tries| tries.0 > 1);
    chain.extend(tries.map(|tries| Layer { keys, tries }));
    chain
}

/// What a proxy answers after this failure.
fn relayed(failure: Outcome) -> Outcome {
    match failure {
        Outcome::Status(_) => failure,
        Outcome::Timeout => Outcome::Status(504),
        _ => Outcome::Status(502),
    }
}
