//! The clients and the server together, and the checks that span several tables.

use std::cell::LazyCell;

use super::backend::BackendKeys;
use super::clients::{ClientKeys, Traces, check_counts, group};
use super::limits::Limits;
use super::proxy::{BalancerKeys, HopKeys, hop};
use super::refusal::{RefusalKeys, refusal};
use super::requests::{Kinds, Requests};
use super::services::{ServiceKeys, ServiceTables, add_services, check_graph};
use super::stream::{StreamSpec, stream};
use crate::model::server::Demand;
use crate::model::server::capacity::Capacities;
use crate::model::settings::{GroupSpec, MaintenanceSpec, Role, Settings, Shard};
use crate::policy::refusal::{HintFormat, RefusalSpec, RetryAfter};
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::keys;
use crate::scenario::key_types::*;
use crate::units::ServiceId;
use crate::units::text::grouped;

keys! {
    /// All that an event's `set` can change.
    SystemKeys("change", Role::Deferred) {
        clients: Named<ClientKeys, { bounds::GROUPS }>, "Groups of clients";
        requests: Requests, "Kinds of request. Without any, all calls are of one kind";
        server: ServerKeys;
    }
    ServerKeys("server", Role::Plain) {
        network: Table<NetworkKeys>, "The network between the clients and the first layer";
        hops: Named<HopKeys, { bounds::HOPS }>, "Proxies in front of the origin, outermost first";
        maintenance: Table<MaintenanceKeys>, "Planned downtime, ahead of the limits";
        limits: Limits, "The origin's limits, applied in order";
        balancer: Table<BalancerKeys>, "The balancer in front of the instances";
        backend: Table<BackendKeys>, "The service that clients reach";
        services: Named<ServiceKeys, { bounds::SERVICES }>, "The other services";
    }
    NetworkKeys("network", Role::Plain) {
        latency: Dist = "0s", "The one-way delay";
    }
    MaintenanceKeys("maintenance", Role::Plain) {
        active: bool = "false", "Whether every request is refused";
        refusal: RefusalKeys;
    }
}

/// Presets must already be written out.
pub fn settings(keys: &SystemKeys, traces: &Traces) -> Result<Settings> {
    let (clients, server) = (keys.clients.get()?, &keys.server);
    let kinds = Kinds::read(&keys.requests)?;
    let groups =
        clients.iter().map(|keys| group(keys, &kinds, traces)).collect::<Result<Vec<_>>>()?;
    let hops = server.hops.get()?.into_iter().zip((1..).map(ServiceId));
    let hops = hops.map(|(keys, next)| hop(&keys, next, &groups, &kinds));
    let mut services = hops.collect::<Result<Vec<_>>>()?;
    let (backend, others) = (server.backend.get()?, server.services.get()?);
    let (limits, balancer) = (&server.limits, server.balancer.get()?);
    let mut tables = vec![ServiceTables { role: Role::Backend, fleet: &backend, limits, balancer }];
    for ServiceKeys { fleet, limits, balancer, .. } in &others {
        tables.push(ServiceTables {
            role: Role::Dependency,
            fleet,
            limits,
            balancer: balancer.get()?,
        });
    }
    add_services(&mut services, &tables, &groups, &kinds)?;
    let settings = Settings {
        latency: server.network.get()?.latency.get()?,
        maintenance: maintenance(server.maintenance.get()?)?,
        kinds: kinds.into_specs(),
        services,
        groups,
        shard: Shard::ONLY,
    };
    if settings.client_count() > bounds::CLIENTS {
        let [all, limit] = [settings.client_count(), bounds::CLIENTS].map(grouped);
        return Err(keys.clients.error(format!("{all} clients in all; the limit is {limit}")));
    }
    check_counts(&clients, &settings)?;
    check_graph(&tables, &settings)?;
    check_tries(server, &settings)?;
    check_spread(server, &tables, &settings)?;
    Ok(settings)
}

/// By group. Only a connected one has any.
pub fn stream_specs(keys: &SystemKeys, groups: &[GroupSpec]) -> Result<Vec<Option<StreamSpec>>> {
    let kinds = keys.requests.get()?;
    let of = |(keys, group): (&ClientKeys, &GroupSpec)| {
        let kind = group.handshake_kind().map(|kind| kinds.get(usize::from(kind)));
        kind.map(|kind| stream(&keys.stream, kind.map(|kind| &kind.messages))).transpose()
    };
    keys.clients.get()?.iter().zip(groups).map(of).collect()
}

fn maintenance(keys: MaintenanceKeys) -> Result<MaintenanceSpec> {
    let auto =
        RefusalSpec { status: 503, retry_after: RetryAfter::AtReset, format: HintFormat::Date };
    Ok(MaintenanceSpec { active: keys.active.get()?, refusal: refusal(&keys.refusal, auto)? })
}

/// `"spread"` paces clients at a rate, so there must be one.
fn check_spread(keys: &ServerKeys, tables: &[ServiceTables], settings: &Settings) -> Result<()> {
    let spreads = |refusal: &RefusalSpec| refusal.retry_after == RetryAfter::Spread;
    let no_rate = |keys: &RefusalKeys, help: &str| {
        Err(keys.retry_after.error("\"spread\" needs a rate to pace clients at").help(help))
    };
    let demand = LazyCell::new(|| Demand::at(settings, Nanos::ZERO));
    let (backend, maintenance) = (settings.backend_id(), keys.maintenance.get()?);
    let own = tables.iter().zip(settings.working_services()).flat_map(|(keys, (at, spec))| {
        [
            (&keys.balancer.refusal, &spec.balancer.refusal, at),
            (&keys.fleet.refusal, &spec.fleet.refusal, at),
        ]
    });
    for (keys, refusal, at) in
        own.chain([(&maintenance.refusal, &settings.maintenance.refusal, backend)])
    {
        if spreads(refusal)
            && Capacities::planned(settings, &demand).for_spread(settings, at).is_none()
        {
            let table = settings.services[at].keys().join(".");
            return no_rate(
                keys,
                &format!("give [{table}] `workers` and `service`, or add a rate limit"),
            );
        }
    }
    let hops = keys.hops.get()?;
    let layers = hops.iter().map(|hop| &hop.limits).chain(tables.iter().map(|it| it.limits));
    for (layer, (at, service)) in layers.zip(settings.services()) {
        for (keys, limit) in layer.get()?.iter().zip(&service.limits) {
            let latency = || demand.latency(service, at, limit.kinds.as_deref());
            if spreads(&limit.refusal) && limit.rule.capacity(latency()).is_none() {
                let help = "a spend limit has none, and a concurrency limit needs a `service` time";
                return no_rate(&keys.refusal, help);
            }
        }
    }
    Ok(())
}

/// Tries multiply from layer to layer, and may all fall at one instant.
fn check_tries(keys: &ServerKeys, settings: &Settings) -> Result<()> {
    if settings.most_requests()[ServiceId::ENTRY] <= bounds::TRIES_OVER_ALL_LAYERS {
        return Ok(());
    }
    let limit = grouped(bounds::TRIES_OVER_ALL_LAYERS);
    let message = format!("these layers can turn one attempt into more than {limit} tries");
    Err(keys.hops.error(message).help("their `max_attempts` multiply: lower some"))
}
