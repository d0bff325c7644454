//! Everything that a scenario sets, as it stands at one moment of the run.

mod clients;
mod deploy;
mod edge;
mod service;
mod shard;

pub(crate) use clients::{
    Arrival, Connection, GroupSpec, InFlightCap, KindSpec, Trace, TraceRequest,
};
pub(crate) use deploy::DeploySpec;
pub(crate) use edge::{EdgeSpec, OnFailure, Strip, Trigger};
pub use service::Role;
pub(crate) use service::{
    Abandoned, BalancerSpec, Degraded, FleetSpec, ServiceSpec, ShedSpec, WorkSpec,
};
pub(crate) use shard::GroupShare;
pub use shard::Shard;

pub(crate) use super::caller::CallPolicy;
use crate::policy::budget::Scope;
pub(crate) use crate::policy::cache::CacheSpec;
use crate::policy::limit::{LimitKey, LimitSpec};
pub(crate) use crate::policy::priority::Priority;
use crate::policy::refusal::RefusalSpec;
use crate::units::{Dist, Id, ServiceId};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub groups: Vec<GroupSpec>,
    pub shard: Shard,
    /// At least one.
    pub kinds: Vec<KindSpec>,
    /// One way, between the clients and the first service.
    pub latency: Dist,
    /// The backend's.
    pub maintenance: MaintenanceSpec,
    /// The hops, outermost first; the backend; then the rest. Clients call the first.
    pub services: Vec<ServiceSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MaintenanceSpec {
    pub active: bool,
    pub refusal: RefusalSpec,
}

/// Services that call one another in a ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycle {
    pub services: Vec<ServiceId>,
    /// The edge of the last service that leads back to the first.
    pub edge: usize,
}

impl Settings {
    pub fn client_count(&self) -> u64 {
        self.groups.iter().map(|group| u64::from(group.count)).sum()
    }

    /// Whether state is kept for each of more clients than fit in the processor's cache.
    pub fn has_much_client_state(&self) -> bool {
        const CLIENTS_IN_CACHE: u64 = 4096;
        let in_clients = |group: &GroupSpec| {
            let scopes = [
                group.call.budget.as_ref().map(|it| it.scope),
                group.call.breaker.as_ref().map(|it| it.scope),
                group.throttle.as_ref().map(|it| it.scope),
                group.in_flight.as_ref().map(|it| it.scope),
            ];
            scopes.contains(&Some(Scope::Client))
                || group.connection == Connection::PerClient
                || group.reconnect.is_some()
        };
        self.client_count() > CLIENTS_IN_CACHE
            && (self.groups.iter().any(in_clients)
                || self.all_limits().any(|limit| limit.key == LimitKey::Client))
    }

    pub fn has_connected_clients(&self) -> bool {
        self.groups.iter().any(|group| group.arrival == Arrival::Connected)
    }

    /// A start-up call of no kind is normal.
    pub fn priority(&self, kind: u8) -> Priority {
        self.kinds.get(usize::from(kind)).map_or(Priority::Normal, |kind| kind.priority)
    }

    /// What 99 in 100 calls of any kind stay within.
    pub fn high_cost(&self) -> f64 {
        self.kinds.iter().map(|kind| kind.cost.high()).fold(0.0, f64::max)
    }

    pub fn hops(&self) -> &[ServiceSpec] {
        &self.services[..self.backend_id().index()]
    }

    pub fn backend_id(&self) -> ServiceId {
        ServiceId::new(self.services.iter().take_while(|service| service.role == Role::Hop).count())
    }

    pub fn backend(&self) -> &ServiceSpec {
        &self.services[self.backend_id()]
    }

    pub fn services(&self) -> impl Iterator<Item = (ServiceId, &ServiceSpec)> + Clone {
        ServiceId::enumerate(&self.services)
    }

    /// The backend and its dependencies: all services but the hops.
    pub fn working_services(&self) -> impl Iterator<Item = (ServiceId, &ServiceSpec)> + Clone {
        self.services().skip(self.hops().len())
    }

    /// Every edge, with the service that has it.
    pub fn edges(&self) -> impl Iterator<Item = (&ServiceSpec, &EdgeSpec)> {
        self.services.iter().flat_map(|service| service.uses.iter().map(move |it| (service, it)))
    }

    /// How the hops, and then the backend's balancer, try what is behind them.
    pub fn proxies(&self) -> impl Iterator<Item = &CallPolicy> {
        self.hops().iter().map(|hop| &hop.uses[0].call).chain([&self.backend().balancer.call])
    }

    pub fn all_limits(&self) -> impl Iterator<Item = &LimitSpec> {
        self.services.iter().flat_map(|service| &service.limits)
    }

    /// Each step of each of a group's `then` chains, with the share of its chains that have it.
    pub fn steps_of(&self, group: &GroupSpec) -> impl Iterator<Item = (u8, f64)> {
        group.mix.iter().flat_map(|&(first, share)| {
            let next = |kind: &u8| self.kinds[usize::from(*kind)].then;
            std::iter::successors(Some(first), next).map(move |kind| (kind, share))
        })
    }

    /// For each service, the most requests that one to it can turn into at the end of the graph.
    pub fn most_requests(&self) -> Vec<u64> {
        let mut most = vec![1; self.services.len()];
        for at in self.callees_first().unwrap_or_default() {
            let service = &self.services[at];
            let along = |edge: &EdgeSpec| edge.most_attempts().saturating_mul(most[edge.to]);
            let onward = service.uses.iter().map(along).fold(0, u64::saturating_add).max(1);
            most[at] = onward.saturating_mul(service.balancer.call.max_attempts().into());
        }
        most
    }

    /// The services, each after all that it calls.
    pub fn callees_first(&self) -> Result<Vec<ServiceId>, Cycle> {
        let mut order = Vec::new();
        for service in ServiceId::all(self.services.len()) {
            self.visit(service, &mut Vec::new(), &mut order)?;
        }
        Ok(order)
    }

    fn visit(
        &self,
        at: ServiceId,
        path: &mut Vec<ServiceId>,
        order: &mut Vec<ServiceId>,
    ) -> Result<(), Cycle> {
        if order.contains(&at) {
            return Ok(());
        }
        path.push(at);
        for (edge, spec) in self.services[at].uses.iter().enumerate() {
            if let Some(start) = path.iter().position(|service| *service == spec.to) {
                return Err(Cycle { services: path.split_off(start), edge });
            }
            self.visit(spec.to, path, order)?;
        }
        order.extend(path.pop());
        Ok(())
    }
}
