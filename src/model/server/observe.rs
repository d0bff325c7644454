//! What can be read of the server while it runs.

use std::sync::Arc;

use super::admitted::Weighed;
use super::capacity::{Bottleneck, Capacities, Part};
use super::demand::Demand;
use super::edge::EdgeKind;
use super::job::JobState;
use super::state::{Server, Service};
use super::tally::{
    EdgeState, InstanceState, LayerCount, LimitCount, PartState, QueueWaits, ServerState,
    ServerTally, ServiceState,
};
use crate::model::settings::Settings;
use crate::policy::reply::Layer;
use crate::units::{Id, Nanos, ServiceId};

impl Server {
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// Requests, calls and replies anywhere in the server.
    pub fn held(&self) -> usize {
        let on_network = self.to_clients.count() + self.to_services.count();
        self.jobs.count() + self.calls.count() + self.dependencies.count() + on_network
    }

    /// The counts and the work of all services, the backend's levels, and the whole system's capacity.
    pub fn state(&mut self, now: Nanos) -> ServerState {
        let backend = self.settings.backend_id();
        let mut state = self.fleet_state(backend, now);
        let (own, others) =
            (state.tally, ServiceId::all(self.services.len()).filter(|it| *it != backend));
        for index in others {
            let other = self.fleet_state(index, now);
            (state.tally, state.work) = (state.tally + other.tally, state.work + other.work);
            let of_hop = other.adaptive_limit.filter(|_| index < backend);
            state.adaptive_limit = state.adaptive_limit.or(of_hop);
        }
        // These follow a client's request, which would count again at each service that it reaches.
        let ServerTally { origin_attempts, backend_attempts, served, served_abandoned, .. } = own;
        state.tally = ServerTally {
            received: self.received,
            origin_attempts,
            backend_attempts,
            served,
            served_abandoned,
            ..state.tally
        };
        let Capacities { overall, without_limits, .. } = *self.capacities(now);
        // A quota or a burst allowance that lets more than its rate through bounds nothing so far.
        let is_slack = overall.is_some_and(|it| self.received as f64 > it.per_second * now.secs())
            && self.limits.counts().all(|limit| limit.refused + limit.delayed == 0);
        let capacity = if is_slack { without_limits } else { overall }.map(|it| it.per_second);
        state.capacity = if self.settings.maintenance.active { Some(0.0) } else { capacity };
        state
    }

    pub fn service_state(&mut self, index: ServiceId, now: Nanos) -> ServiceState {
        let fleet = self.fleet_state(index, now);
        let parts = Part::ALL.map(|part| self.part_state(index, part, now));
        let service = &self.services[index];
        let edges = &self.edges[service.uses.start.index()..service.uses.end.index()];
        let pools = edges.iter().flat_map(|edge| &edge.pools);
        ServiceState {
            parts,
            pool_waiting: pools.map(|pool| pool.waiting.waiting()).sum(),
            longest_queue: service.fleet.longest_queue(),
            surge: service.deploys.surge(),
            tally: service.replies,
            fleet,
            time: service.fleet.worker_time(now),
            working: service.fleet.serving - service.fleet.calling,
            calling: service.fleet.calling,
            blocked: service.fleet.blocked(),
        }
    }

    /// Every edge, in the order of [`Settings::edges`].
    pub fn edge_states(&mut self, now: Nanos) -> Vec<EdgeState> {
        let edges = self.edges.iter_mut().filter(|edge| edge.kind != EdgeKind::Balancer);
        let states = edges.map(|edge| {
            let clients = match edge.kind {
                EdgeKind::Dependency => self.services[edge.from].spec.fleet.count,
                EdgeKind::Balancer | EdgeKind::Hop => self.settings.client_count() as u32,
            };
            EdgeState {
                tally: edge.caller.tally,
                cancelled_calls: edge.cancelled_calls,
                cancelled_attempts: edge.cancelled_attempts,
                in_flight: edge.caller.in_flight,
                pool_in_use: edge.pools.iter().map(|pool| u64::from(pool.in_use)).sum(),
                pool_waiting: edge.pools.iter().map(|pool| u64::from(pool.waiting.waiting())).sum(),
                budget_level: edge.caller.budget_level(&edge.spec.call, clients, now),
                breakers_open: edge.caller.breakers_open(&edge.spec.call, clients, now),
            }
        });
        states.collect()
    }

    /// How long each request waited in a service's queue, of those that have left it or gone
    /// straight to a worker since the last time.
    pub fn take_queue_waits(&mut self, index: ServiceId) -> QueueWaits {
        let service = &mut self.services[index];
        let mut waits = std::mem::take(&mut service.queue_waits);
        if let Some(more) = std::mem::take(&mut service.unqueued).checked_sub(1) {
            let step = waits.record(Nanos::ZERO);
            waits.counts_mut()[step] += more;
        }
        waits
    }

    /// Each request that is still in a queue: its service, and how long it has waited.
    pub fn open_queue_waits(&self, now: Nanos) -> impl Iterator<Item = (ServiceId, Nanos)> {
        self.jobs.iter().filter_map(move |(_, job)| match job.state {
            JobState::Queued { since } => Some((job.service, now - since)),
            _ => None,
        })
    }

    /// What sets the capacity, with the instances that work now.
    pub fn bottleneck(&mut self, now: Nanos) -> Option<Bottleneck> {
        self.capacities(now).bottleneck
    }

    /// The backend's.
    pub fn instances(&self) -> Vec<InstanceState> {
        let all = self.instances_of(self.settings.backend_id()).into_iter().zip(0..);
        all.map(|(state, at)| InstanceState {
            connections: self.connections.of(at).len() as u32,
            ..state
        })
        .collect()
    }

    /// The most connections on one of the backend's instances, over their mean. `None` if it holds none.
    pub fn connection_skew(&self) -> Option<f64> {
        let count = self.settings.backend().fleet.count;
        let each = || (0..count).map(|instance| self.connections.of(instance).len());
        let all: usize = if self.connections.count() > 0 { each().sum() } else { 0 };
        (all > 0).then(|| each().max().unwrap_or(0) as f64 * f64::from(count) / all as f64)
    }

    pub fn instances_of(&self, index: ServiceId) -> Vec<InstanceState> {
        self.services[index].fleet.states(&self.services[index].spec.fleet)
    }

    /// The attempts that reached each layer up to the backend's instances, outermost first.
    pub fn layer_counts(&self) -> Vec<LayerCount> {
        let (hops, backend) = self.services.split_at(self.settings.backend_id().index());
        let hops = hops.iter().map(|hop| (hop.spec.name.as_str(), hop.replies.received));
        let rest = [
            ("origin", backend[0].replies.received),
            ("backend", backend[0].tally.backend_attempts),
        ];
        hops.chain(rest)
            .map(|(name, attempts)| LayerCount { name: name.into(), attempts })
            .collect()
    }

    /// Of every service.
    pub fn limit_counts(&self) -> Vec<LimitCount> {
        self.limits.counts().cloned().collect()
    }

    pub fn duplicates(&self) -> Vec<super::effects::Duplicates> {
        self.effects.duplicates.clone()
    }

    /// What a layer calls itself in the `Server` header.
    pub fn layer_name(&self, layer: Layer) -> &str {
        match layer {
            Layer::Service(index) => &self.services[index].spec.name,
            Layer::Origin => "origin",
            Layer::Balancer => "balancer",
            Layer::Backend => "backend",
        }
    }

    pub fn limit_name(&self, id: u16) -> &str {
        self.limits.name(id)
    }

    fn part_state(&mut self, index: ServiceId, part: Part, now: Nanos) -> PartState {
        let capacity = self.capacities(now).parts[index][part as usize].map(|it| it.per_second);
        let Service { replies, tally, admitted, closed, .. } = &mut self.services[index];
        let weights = self.capacities.as_ref().map_or(&[][..], |known| &known.weights[index]);
        let requests = match part {
            Part::SharedLimits => Weighed::of(replies.received as f64, 1.0),
            Part::InstanceLimits => Weighed::of(tally.backend_attempts as f64, 1.0),
            Part::Workers => admitted.total(weights),
        };
        let held_up = match part {
            Part::SharedLimits | Part::InstanceLimits => self.limits.held_up(index, part),
            Part::Workers => tally.queue_full + tally.queue_timeouts + tally.crashes,
        };
        // A quota or a burst allowance that lets more than its rate through bounds nothing so far.
        let is_slack = |rate: &f64| {
            part != Part::Workers && held_up == 0 && requests.count > rate * now.secs()
        };
        let capacity = if *closed { Some(0.0) } else { capacity.filter(|it| !is_slack(it)) };
        PartState { requests, held_up, capacity }
    }

    fn fleet_state(&mut self, index: ServiceId, now: Nanos) -> ServerState {
        let Service { spec, miss_share, tally, .. } = &mut self.services[index];
        if spec.fleet.cache.is_some() && miss_share.measure(tally, now) {
            self.capacities = None;
        }
        let capacity = self.capacities(now).services[index].map(|own| own.per_second);
        let service = &self.services[index];
        let (fleet, received) = (&service.fleet, service.replies.received);
        let evictions = self.limits.evictions(index);
        ServerState {
            tally: ServerTally { received, origin_attempts: received, evictions, ..service.tally },
            work: fleet.work(now),
            backlog: fleet.backlog(),
            queued: fleet.queued,
            backends_up: fleet.alive,
            backends_healthy: fleet.healthy,
            capacity,
            adaptive_limit: self.limits.level(&service.chains),
        }
    }

    fn capacities(&mut self, now: Nanos) -> &Capacities {
        self.capacities.take_if(|known| known.until <= now);
        let known = self.capacities.take().unwrap_or_else(|| {
            let settings = self.known_settings();
            let fleet = |service: ServiceId| &self.services[service].fleet;
            let working = |service, instance: u32| {
                let instance = &fleet(service).instances[instance as usize];
                instance.workers > 0 && !instance.draining
            };
            let demand = Demand::with_misses(&settings, now, |service, cache| {
                self.services[service].miss_share.latest.unwrap_or(cache.first_miss_share())
            });
            Capacities::of(&settings, &demand, |service| fleet(service).alive, working)
        });
        self.capacities.insert(known)
    }
}
