//! `[backend]` and `[services.NAME]` as the nodes of a graph, and the checks on its shape.

use super::backend::{BackendKeys, fleet};
use super::edge::{EdgeKeys, edge};
use super::limits::{Limits, limits};
use super::proxy::{BalancerKeys, balancer};
use super::requests::Kinds;
use crate::model::settings::{Cycle, GroupSpec, Role, ServiceSpec, Settings, Trigger};
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::{Field, keys};
use crate::scenario::key_types::*;
use crate::units::text::grouped;
use crate::units::{Id, ServiceId};

keys! {
    ServiceKeys("service", Role::Plain) {
        fleet: BackendKeys;
        limits: Limits, "The service's own limits, applied in order";
        balancer: Table<BalancerKeys>, "The balancer in front of its instances";
    }
}

/// The tables of one service that does work, wherever in the file they stand.
pub struct ServiceTables<'a> {
    pub role: Role,
    pub fleet: &'a BackendKeys,
    pub limits: &'a Field<Limits>,
    pub balancer: BalancerKeys,
}

/// Adds the backend and the other services, in that order, to the hops.
pub fn add_services(
    all: &mut Vec<ServiceSpec>,
    tables: &[ServiceTables],
    groups: &[GroupSpec],
    kinds: &Kinds,
) -> Result<()> {
    let names: Vec<_> = tables
        .iter()
        .map(|it| it.fleet.table.name.clone())
        .zip((all.len()..).map(ServiceId::new))
        .collect();
    for ServiceTables { role, fleet: keys, limits: limit_keys, balancer: balancer_keys } in tables {
        let name = keys.table.name.clone();
        if all.iter().any(|other| other.name == name) {
            let error =
                keys.table.place.error(format!("`{name}` is the name of a hop or of the backend"));
            return Err(error.help("give the service another name"));
        }
        let uses = keys.uses.get()?.into_iter().map(|keys| edge(&keys, &names, kinds));
        let uses = uses.collect::<Result<Vec<_>>>()?;
        let loads_misses = uses.iter().any(|edge| edge.on == Trigger::CacheMiss);
        let service = ServiceSpec {
            name,
            role: *role,
            limits: limits(limit_keys, groups, kinds, *role)?,
            balancer: balancer(balancer_keys)?,
            fleet: fleet(keys, kinds, loads_misses)?,
            uses,
        };
        check_triggers(keys, &service)?;
        if *role != Role::Backend {
            let must = "be set in [backend], whose instances hold the clients' connections";
            keys.max_connections.require(!keys.max_connections.is_set(), must)?;
            keys.connection_lifetime.require(!keys.connection_lifetime.is_set(), must)?;
        }
        all.push(service);
    }
    Ok(())
}

fn check_triggers(keys: &BackendKeys, service: &ServiceSpec) -> Result<()> {
    for (edge_keys, edge) in keys.uses.get()?.iter().zip(&service.uses) {
        match edge.on {
            Trigger::CacheMiss if service.fleet.cache.is_none() => {
                let error = edge_keys.on.error(format!("`{}` has no cache to miss", service.name));
                return Err(error.help("give it a `cache`, or set on = \"request\""));
            }
            // An instance whose start-up calls fail restarts again and again.
            Trigger::Startup(_) => {
                let long_enough = service.fleet.restart_delay >= Nanos::MILLISECOND;
                keys.restart_delay.require(long_enough, "be at least 1ms beside a start-up call")?
            }
            Trigger::Request | Trigger::CacheMiss => {}
        }
    }
    Ok(())
}

/// Refuses a cycle, and a graph that is too deep or turns one request into too many.
pub fn check_graph(tables: &[ServiceTables], settings: &Settings) -> Result<()> {
    let (backend, services) = (settings.backend_id(), &settings.services);
    let keys_of = |service: ServiceId, edge: usize| -> Result<EdgeKeys> {
        Ok(tables[service.index() - backend.index()].fleet.uses.get()?.swap_remove(edge))
    };
    let order = settings.callees_first().or_else(|Cycle { services: ring, edge }| {
        let names = ring.iter().chain(&ring[..1]).map(|service| services[*service].name.as_str());
        let message =
            format!("services call one another in a cycle: {}", Vec::from_iter(names).join(" → "));
        let help = "remove one of these calls, or model the second visit as a service of its own";
        Err(keys_of(ring[ring.len() - 1], edge)?.to.error(message).help(help))
    })?;
    let (mut depths, requests) = (vec![0; services.len()], settings.most_requests());
    for at in order.into_iter().filter(|at| *at >= backend) {
        for (place, edge) in services[at].uses.iter().enumerate() {
            let to = edge.to;
            depths[at] = depths[at].max(depths[to] + 1);
            if to == backend {
                let error =
                    keys_of(at, place)?.to.error("only clients and hops can call the backend");
                return Err(error.help("move what is shared to a service of its own"));
            }
            if depths[at] > bounds::DEPTH {
                let message = format!("calls go more than {} deep from here", bounds::DEPTH);
                return Err(keys_of(at, place)?.table.place.error(message));
            }
        }
        if requests[at] > bounds::TRIES_OVER_ALL_LAYERS {
            let (name, limit) = (&services[at].name, grouped(bounds::TRIES_OVER_ALL_LAYERS));
            let message = format!("one request to `{name}` can lead to more than {limit} others");
            let help = "`fanout`, `times` and `max_attempts` multiply down the graph: lower some";
            let cost = |edge: &usize| {
                let edge = &services[at].uses[*edge];
                edge.most_attempts().saturating_mul(requests[edge.to])
            };
            let costliest = (0..services[at].uses.len()).max_by_key(cost).unwrap_or(0);
            return Err(keys_of(at, costliest)?.table.place.error(message).help(help));
        }
    }
    Ok(())
}
