//! A new phase of the timeline: the settings change, and its actions are carried out.

use std::sync::Arc;

use super::capacity::Capacities;
use super::demand::Demand;
use super::edge::{EdgeId, EdgeKind};
use super::job::{Parent, Stage, is_awaited, is_queued};
use super::state::{Output, Server, Timer, edge_specs};
use crate::model::settings::{Role, ServiceSpec};
use crate::model::slab::Handle;
use crate::model::timeline::{Action, ServiceAction};
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::{Amount, Id, Nanos, ServiceId, Share};

impl Server {
    pub(super) fn enter_phase(&mut self, now: Nanos) {
        let phase = self.cursor.enter();
        self.settings = phase.settings.clone();
        self.maintenance_ends = self.cursor.first_time(|settings| !settings.maintenance.active);
        self.keep_scaled_counts();
        self.apply_settings(now);
        self.start_autoscalers(now);
        let must_wait = now.is_zero() && self.settings.has_connected_clients();
        for action in phase.actions {
            match action {
                Action::OnService(service, action) if must_wait => {
                    self.first_actions.push((service, action));
                    self.timers.set(now, Timer::FirstActions);
                }
                Action::OnService(service, action) => self.act(service, action, now),
                Action::Burst { .. } => {}
            }
        }
    }

    /// Brings every service in line with the settings.
    pub(super) fn apply_settings(&mut self, now: Nanos) {
        let settings = &*Arc::clone(&self.settings);
        let demand = Demand::at(settings, now);
        let planned = Capacities::planned(settings, &demand);
        let mut reshaped = Vec::new();
        for ((service, spec), index) in
            self.services.iter_mut().zip(&settings.services).zip((0..).map(ServiceId))
        {
            // A ramp has hundreds of phases, and a fleet may be large.
            if service.fleet.instances.is_empty() || fleet_shape(&service.spec) != fleet_shape(spec)
            {
                reshaped.push(index);
            }
            if service.spec != *spec {
                service.spec = spec.clone();
                let edges = &mut self.edges[service.balancer_edge.index()..];
                edge_specs(spec, index).zip(edges).for_each(|(new, edge)| edge.spec = new);
            }
            service.chains = self.limits.configure(settings, index, &demand, now);
            service.planned_capacity = planned.for_spread(settings, index);
            let call = &spec.balancer.call;
            let follows_tries = call.timeout.min(call.deadline) != Nanos::NEVER
                || call.retry.is_some()
                || spec.balancer.outlier.is_some();
            service.proxy_edge = match spec.role {
                Role::Hop => Some(service.uses.start),
                Role::Backend | Role::Dependency => follows_tries.then_some(service.balancer_edge),
            };
            service.closed = spec.role == Role::Backend && settings.maintenance.active;
            if let Some(cache) = &spec.fleet.cache {
                service.cache.configure(cache, now, service.rng);
            }
        }
        // A fleet that starts work may call another, which must have changed by then.
        for service in settings.callees_first().unwrap_or_default() {
            if reshaped.contains(&service) {
                self.configure_fleet(service, now);
            }
        }
        self.capacities = None;
        ServiceId::all(self.services.len()).for_each(|service| self.watch_health(service, now));
        for edge in EdgeId::all(self.edges.len()) {
            (0..self.edges[edge].pools.len())
                .for_each(|pool| self.hand_out_connections(edge, pool, now));
        }
    }

    pub(super) fn act(&mut self, service_id: ServiceId, action: ServiceAction, now: Nanos) {
        let service = &mut self.services[service_id];
        match action {
            ServiceAction::DropConnections(share) => self.drop_connections(service_id, share, now),
            ServiceAction::Deploy(spec) => self.deploy(service_id, spec, now),
            ServiceAction::FlushQueues => self.flush_queues(service_id, now),
            ServiceAction::FlushCache(share) => {
                service.cache.flush(share, now);
                service.miss_share.flush(share, &service.tally, now);
                self.capacities = None;
            }
            ServiceAction::Restart(amount) => {
                let count = service.spec.fleet.count;
                let instances = count - amount.of(count).min(count)..count;
                self.restart(service_id, instances, Nanos::ZERO, now);
            }
        }
    }

    /// Closes a share of the connections that lead to a service.
    pub(super) fn drop_connections(&mut self, service: ServiceId, share: Share, now: Nanos) {
        if self.services[service].spec.role == Role::Backend {
            return self.drop_clients(share, now);
        }
        let called = self.jobs.iter().filter(|(_, job)| job.service == service && !job.retriable);
        for id in Vec::from_iter(share.evenly_of(called).map(|(id, _)| id)) {
            if is_awaited(self.jobs.get(id)) {
                self.break_off(id, Outcome::Reset, now);
            }
        }
        let edges = self
            .edges
            .iter_mut()
            .filter(|it| it.kind == EdgeKind::Dependency && it.spec.to == service);
        for pool in edges.flat_map(|edge| &mut edge.pools) {
            pool.idle -= Amount::Share(share).of(pool.idle);
        }
    }

    fn drop_clients(&mut self, share: Share, now: Nanos) {
        self.close_share(share, now);
        let reset = Reply::new(Outcome::Reset);
        let connected = self.jobs.iter().filter_map(|(id, job)| match job.parent {
            Parent::Client(ticket) => Some((id, ticket)),
            _ => None,
        });
        for (id, ticket) in Vec::from_iter(share.evenly_of(connected)) {
            // Cancelling one job may have let another run to its end.
            if self.jobs.contains(id) {
                self.outputs.push(Output::Reply { ticket, reply: reset });
                self.depart(id, now);
            }
        }
        let returning = self.to_clients.iter().map(|(id, (ticket, _))| (id, *ticket));
        for (id, ticket) in Vec::from_iter(share.evenly_of(returning)) {
            self.to_clients.discard(id);
            self.outputs.push(Output::Reply { ticket, reply: reset });
        }
        self.outputs.push(Output::ConnectionsDropped(share));
    }

    fn flush_queues(&mut self, service: ServiceId, now: Nanos) {
        let queued = self.jobs.iter().filter(|(_, job)| {
            (job.service, job.stage) == (service, Stage::Instance) && is_queued(Some(job))
        });
        for id in queued.map(|(id, _)| id).collect::<Vec<Handle>>() {
            let reply = &mut self.services[service].overloaded(&self.jobs[id], now);
            self.cut_short(id, reply, now);
        }
    }
}

/// The settings that decide which instances work, and which the balancer uses.
fn fleet_shape(ServiceSpec { fleet, balancer, .. }: &ServiceSpec) -> impl PartialEq {
    let stalled = (fleet.stalled, fleet.degraded.count, fleet.degraded.stalled);
    (
        fleet.count,
        fleet.workers,
        fleet.down,
        stalled,
        balancer.policy,
        &balancer.health,
        &balancer.outlier,
    )
}
