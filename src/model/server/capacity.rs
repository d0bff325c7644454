//! How many calls a second the settings allow, and which part of the system sets that figure.
//!
//! It is nominal. Queues, contention and the cost of refusals make the real one lower.

use serde::{Deserialize, Serialize};

use super::demand::Demand;
use crate::model::settings::{EdgeSpec, GroupSpec, OnFailure, Role, ServiceSpec, Settings};
use crate::policy::limit::{LimitKey, LimitSpec, Unit};
use crate::policy::spread::Capacity;
use crate::units::{Id, Nanos, ServiceId};

/// The part of a service that bounds its throughput.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Workers,
    /// The pool of an edge, by its place in `uses`.
    Pool(usize),
    /// By its place in `limits`.
    Limit(usize),
}

/// The parts of a service, in the order in which a request meets them. Each has its own load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    SharedLimits,
    InstanceLimits,
    /// With their pools.
    Workers,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::SharedLimits, Self::InstanceLimits, Self::Workers];

    pub fn of_limit(limit: &LimitSpec) -> Self {
        if limit.per_replica { Self::InstanceLimits } else { Self::SharedLimits }
    }
}

/// What is used up first as the clients' calls grow under their mix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bottleneck {
    pub service: ServiceId,
    pub resource: Resource,
    /// The clients' calls a second at which it is.
    pub per_second: f64,
}

impl Bottleneck {
    /// The setting's dotted path, such as `services.db.workers`.
    pub fn path(&self, settings: &Settings) -> String {
        let service = &settings.services[self.service];
        match self.resource {
            Resource::Workers => [service.keys(), vec!["workers"]].concat(),
            Resource::Pool(edge) => [service.edge_keys(&service.uses[edge]), vec!["pool"]].concat(),
            Resource::Limit(limit) => service.limit_keys(&service.limits[limit]),
        }
        .join(".")
    }
}

/// `None` stands for no bound.
#[derive(Clone, Debug, Default)]
pub struct Capacities {
    /// Of the whole system, in the clients' calls.
    pub overall: Option<Capacity>,
    /// The same if there were no limits.
    pub without_limits: Option<Capacity>,
    pub bottleneck: Option<Bottleneck>,
    /// Of each service by itself, in its own requests.
    pub services: Vec<Option<Capacity>>,
    /// The same for each of its parts.
    pub parts: Vec<[Option<Capacity>; Part::ALL.len()]>,
    /// By service and kind: what a request costs the workers, in mean requests. Empty for a
    /// service whose pools give out first.
    pub weights: Vec<Vec<f64>>,
    /// Until when the mix that they assume lasts.
    pub until: Nanos,
}

impl Capacities {
    /// With the fleets as they are meant to be: one that is wholly down counts as whole.
    pub fn planned(settings: &Settings, demand: &Demand) -> Self {
        let down = |service: ServiceId| {
            let fleet = &settings.services[service].fleet;
            if fleet.down < fleet.count { fleet.down } else { 0 }
        };
        let alive = |service: ServiceId| settings.services[service].fleet.count - down(service);
        Self::of(settings, demand, alive, |service, instance| instance >= down(service))
    }

    /// Given, for a service, how many instances are `alive` and which of them are `working`.
    pub fn of(
        settings: &Settings,
        demand: &Demand,
        alive: impl Fn(ServiceId) -> u32,
        working: impl Fn(ServiceId, u32) -> bool,
    ) -> Self {
        let mut all = Self { until: demand.until, ..Self::default() };
        for (index, spec) in ServiceId::enumerate(&settings.services) {
            let requests = demand.mean(|kind| demand.requests(index, kind));
            let service = Sizing { settings, demand, spec, index, requests, alive: alive(index) };
            let limits = (spec.limits.iter().enumerate())
                .map(|(place, limit)| (Resource::Limit(place), service.limit(limit)));
            let pools = (spec.uses.iter().enumerate())
                .map(|(place, edge)| (Resource::Pool(place), service.pool(edge)));
            let workers = (Resource::Workers, service.workers(|instance| working(index, instance)));
            let mut parts = [None; Part::ALL.len()];
            for (resource, capacity) in std::iter::once(workers).chain(limits).chain(pools) {
                let Some(capacity) = capacity else { continue };
                let part = match resource {
                    Resource::Limit(place) => Part::of_limit(&spec.limits[place]),
                    Resource::Workers | Resource::Pool(_) => Part::Workers,
                };
                parts[part as usize] = Some(tighter(parts[part as usize], capacity));
                if requests > 0.0 && demand.is_required(index) {
                    all.take_in(index, resource, capacity.scaled(1.0 / requests));
                }
            }
            all.services.push(parts.into_iter().flatten().reduce(|a, b| tighter(Some(a), b)));
            let rate = |capacity: Option<Capacity>| capacity.map(|it| it.per_second);
            let workers_bind = rate(workers.1) == rate(parts[Part::Workers as usize]);
            all.weights.push(if workers_bind { service.weights() } else { Vec::new() });
            all.parts.push(parts);
        }
        all
    }

    /// What `"spread"` paces a service's callers at. The backend's are the clients.
    pub fn for_spread(&self, settings: &Settings, service: ServiceId) -> Option<Capacity> {
        match settings.services[service].role {
            Role::Hop | Role::Backend => self.overall,
            Role::Dependency => self.services[service],
        }
    }

    fn take_in(&mut self, service: ServiceId, resource: Resource, capacity: Capacity) {
        self.overall = Some(tighter(self.overall, capacity));
        if !matches!(resource, Resource::Limit(_)) {
            self.without_limits = Some(tighter(self.without_limits, capacity));
        }
        if self.bottleneck.is_none_or(|tightest| capacity.per_second < tightest.per_second) {
            self.bottleneck =
                Some(Bottleneck { service, resource, per_second: capacity.per_second });
        }
    }
}

/// Works out what each resource of one service can take, in that service's requests.
struct Sizing<'a> {
    settings: &'a Settings,
    demand: &'a Demand,
    spec: &'a ServiceSpec,
    index: ServiceId,
    /// For each of the clients' calls.
    requests: f64,
    alive: u32,
}

impl Sizing<'_> {
    fn workers(&self, working: impl Fn(u32) -> bool) -> Option<Capacity> {
        let fleet = &self.spec.fleet;
        let mut instances = (0..fleet.count).filter(|instance| working(*instance)).peekable();
        let mut capacity = Capacity { per_second: 0.0, burst: 0.0 };
        if instances.peek().is_none() {
            return Some(capacity);
        }
        let workers = f64::from(fleet.workers.limit()?);
        let held = |slowdown| self.per_request(|kind| self.time_held(kind, slowdown));
        let (sound, degraded) = (held(1.0), held(fleet.degraded.slowdown));
        for instance in instances {
            capacity.per_second +=
                workers / if fleet.is_degraded(instance) { degraded } else { sound };
            capacity.burst += workers + f64::from(fleet.queue.places.0);
        }
        capacity.per_second.is_finite().then_some(capacity)
    }

    /// The seconds for which a request of this kind keeps a worker of an instance so much slower.
    fn time_held(&self, kind: u8, slowdown: f64) -> f64 {
        let work = self.spec.fleet.work_for(kind);
        let own = (work.service.mean() + work.contention).secs()
            + self.demand.miss_time(self.settings, self.index)
            + self.connecting(kind);
        let waits = if work.holds_worker { self.demand.waits(self.index, kind) } else { 0.0 };
        own * (work.slowdown * slowdown) + waits
    }

    fn weights(&self) -> Vec<f64> {
        let mean = self.per_request(|kind| self.time_held(kind, 1.0));
        let kinds = (0..self.settings.kinds.len() as u8).filter(|_| mean > 0.0);
        kinds.map(|kind| self.time_held(kind, 1.0) / mean).collect()
    }

    /// The seconds that a request of this kind is sure to cost for its connection: a handshake's.
    fn connecting(&self, kind: u8) -> f64 {
        let makes_it = |group: &&GroupSpec| group.mix.iter().any(|share| share.0 == kind);
        let mut makers = self.settings.groups.iter().filter(makes_it).peekable();
        let is_handshake =
            makers.peek().is_some() && makers.all(|group| group.handshake_kind().is_some());
        match (self.spec.role, is_handshake) {
            (Role::Backend, true) => self.spec.fleet.connection_cost.secs(),
            _ => 0.0,
        }
    }

    /// Only a limit that every request meets bounds them all.
    fn limit(&self, limit: &LimitSpec) -> Option<Capacity> {
        let groups = self.settings.groups.len();
        let passes_by = |kind| {
            let exempt = limit.kinds.as_ref().is_some_and(|kinds| !kinds.contains(&kind));
            f64::from(u8::from(exempt))
        };
        let meets_all = limit.groups.as_ref().is_none_or(|some| some.len() == groups)
            && self.per_request(passes_by) == 0.0;
        let holders = match limit.key {
            LimitKey::Global | LimitKey::Call => 1.0,
            LimitKey::Group => groups as f64,
            LimitKey::Client => self.settings.client_count() as f64,
        };
        let copies = holders * if limit.per_replica { self.alive.into() } else { 1.0 };
        let capacity = limit.rule.capacity(self.demand.latency(self.spec, self.index, None))?;
        let each = match limit.unit {
            Unit::Requests => 1.0,
            Unit::Cost => {
                self.per_request(|kind| self.settings.kinds[usize::from(kind)].cost.mean())
            }
        };
        (meets_all && !limit.dry_run && holders > 0.0 && each > 0.0)
            .then(|| capacity.scaled(copies / each))
    }

    fn pool(&self, edge: &EdgeSpec) -> Option<Capacity> {
        let connections = f64::from(edge.pool.limit()?) * f64::from(self.alive);
        let held = self.demand.mean(|kind| {
            let attempt = self.demand.attempt_time(self.settings, edge, kind, 1);
            self.demand.calls(self.index, edge, kind) * attempt
        });
        let per_second = connections * self.requests / held;
        (per_second.is_finite() && edge.on_failure != OnFailure::Ignore)
            .then_some(Capacity { per_second, burst: connections })
    }

    /// The mean of `value` over the service's requests, or over the mix if it gets none.
    fn per_request(&self, value: impl Fn(u8) -> f64) -> f64 {
        if self.requests == 0.0 {
            return self.demand.mean(value);
        }
        self.demand.mean(|kind| self.demand.requests(self.index, kind) * value(kind))
            / self.requests
    }
}

fn tighter(one: Option<Capacity>, other: Capacity) -> Capacity {
    let one = one.unwrap_or(other);
    Capacity { per_second: one.per_second.min(other.per_second), burst: one.burst.min(other.burst) }
}
