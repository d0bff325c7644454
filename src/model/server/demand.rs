//! What the clients' calls ask of each service when nothing is retried, and how long that takes
//! on an idle system. Start-up calls are left out.

use crate::model::settings::{
    Arrival, CacheSpec, EdgeSpec, GroupSpec, OnFailure, Role, ServiceSpec, Settings, Trigger,
    WorkSpec,
};
use crate::units::{Id, Nanos, ServiceId};

#[derive(Clone, Debug)]
pub struct Demand {
    /// Each kind's share of the calls, those of `then` chains included.
    pub mix: Vec<f64>,
    /// Until when the same groups are calling.
    pub until: Nanos,
    /// By service and then by kind.
    visits: Vec<Vec<Visit>>,
    /// By service: whether a call can fail for want of it.
    required: Vec<bool>,
    /// By service: the share of its requests that miss its cache.
    misses: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Visit {
    /// Requests for each call.
    count: f64,
    /// Seconds for which one of them waits for its dependencies.
    waits: f64,
}

impl Demand {
    /// Under the mix of the groups that are calling at `now`, with caches that always hit.
    pub fn at(settings: &Settings, now: Nanos) -> Self {
        Self::with_misses(settings, now, |_, _| 0.0)
    }

    /// Given, for a service that has a cache, the share of its lookups that miss.
    pub fn with_misses(
        settings: &Settings,
        now: Nanos,
        share: impl Fn(ServiceId, &CacheSpec) -> f64,
    ) -> Self {
        let (services, kinds) = (&settings.services, settings.kinds.len());
        let changes = settings.groups.iter().flat_map(|group| [group.start, group.until]);
        let mut demand = Self {
            mix: Vec::new(),
            until: changes.filter(|at| *at > now).min().unwrap_or(Nanos::NEVER),
            visits: vec![vec![Visit::default(); kinds]; services.len()],
            required: ServiceId::all(services.len()).map(|it| it == ServiceId::ENTRY).collect(),
            misses: ServiceId::enumerate(services)
                .map(|(at, it)| it.fleet.cache.as_ref().map_or(0.0, |cache| share(at, cache)))
                .collect(),
        };
        let order = settings.callees_first().unwrap_or_default();
        for &at in &order {
            for kind in 0..kinds {
                demand.visits[at][kind].waits = demand.waits_of(settings, at, kind as u8);
            }
        }
        demand.visits[ServiceId::ENTRY].iter_mut().for_each(|visit| visit.count = 1.0);
        for &at in order.iter().rev() {
            for edge in &services[at].uses {
                for kind in 0..kinds {
                    let calls = demand.calls(at, edge, kind as u8);
                    demand.visits[edge.to][kind].count += calls;
                }
                let is_required = demand.is_required(at) && edge.on_failure != OnFailure::Ignore;
                demand.required[edge.to] |= is_required;
            }
        }
        demand.mix = demand.mix_at(settings, now);
        demand
    }

    /// The requests that one call of this kind makes of a service.
    pub fn requests(&self, service: ServiceId, kind: u8) -> f64 {
        self.visits[service][usize::from(kind)].count
    }

    /// The calls that one client's call of this kind leads to along an edge of a service.
    pub fn calls(&self, service: ServiceId, edge: &EdgeSpec, kind: u8) -> f64 {
        self.requests(service, kind) * self.uses(service, edge, kind) * edge.copies() as f64
    }

    /// The seconds for which a request of this kind waits for a service's dependencies.
    pub fn waits(&self, service: ServiceId, kind: u8) -> f64 {
        self.visits[service][usize::from(kind)].waits
    }

    /// The seconds that cache misses add to a service's own work, on average over its requests.
    pub fn miss_time(&self, settings: &Settings, service: ServiceId) -> f64 {
        let cache = settings.services[service].fleet.cache.as_ref();
        cache.map_or(0.0, |cache| cache.miss.mean().secs() * self.misses[service])
    }

    /// False for a service that calls reach only along edges whose failure is ignored.
    pub fn is_required(&self, service: ServiceId) -> bool {
        self.required[service]
    }

    /// The sum over kinds of `value`, each weighted by its share of the calls.
    pub fn mean(&self, value: impl Fn(u8) -> f64) -> f64 {
        self.mix.iter().zip(0..).map(|(share, kind)| share * value(kind)).sum()
    }

    /// How long a service has a request of one of these kinds, on average; of any, if absent.
    pub fn latency(&self, service: &ServiceSpec, index: ServiceId, kinds: Option<&[u8]>) -> Nanos {
        let of_kind = |kind: u8| {
            let own = service.fleet.work_for(kind).service.mean();
            own.secs() + self.waits(index, kind)
        };
        let weight = |kind| {
            f64::from(u8::from(kinds.is_none_or(|it| it.contains(&kind))))
                * self.requests(index, kind)
        };
        Nanos::from_secs_f64(match self.mean(weight) {
            0.0 => of_kind(kinds.and_then(<[u8]>::first).copied().unwrap_or(0)),
            total => self.mean(|kind| weight(kind) * of_kind(kind)) / total,
        })
    }

    /// The seconds for which one of a service's requests keeps a worker, on average.
    pub fn worker_time(&self, service: &ServiceSpec, index: ServiceId) -> f64 {
        let of_kind = |kind: u8| {
            let work = service.fleet.work_for(kind);
            work.service.mean().secs()
                + if work.holds_worker { self.waits(index, kind) } else { 0.0 }
        };
        match self.mean(|kind| self.requests(index, kind)) {
            0.0 => self.mean(of_kind),
            total => self.mean(|kind| self.requests(index, kind) * of_kind(kind)) / total,
        }
    }

    /// The seconds that one attempt along an edge takes: the slowest of `copies` made at once.
    pub fn attempt_time(&self, settings: &Settings, edge: &EdgeSpec, kind: u8, copies: u32) -> f64 {
        let to = edge.to;
        let work = settings.services[to].fleet.work_for(kind);
        let own = own_time(work, copies) + self.miss_time(settings, to) * work.slowdown;
        let time = own + self.waits(to, kind) + 2.0 * edge.latency.mean().secs();
        time.min(edge.call.timeout.min(edge.call.deadline).secs())
    }

    /// The share of a service's requests of this kind that use an edge.
    fn uses(&self, service: ServiceId, edge: &EdgeSpec, kind: u8) -> f64 {
        match edge.on {
            _ if !edge.carries(kind) => 0.0,
            Trigger::Request => edge.share,
            Trigger::CacheMiss => edge.share * self.misses[service],
            Trigger::Startup(_) => 0.0,
        }
    }

    fn waits_of(&self, settings: &Settings, index: ServiceId, kind: u8) -> f64 {
        let service = &settings.services[index];
        if service.role == Role::Hop {
            let to = service.uses[0].to;
            let own = settings.services[to].fleet.work_for(kind).service.mean();
            return own.secs() + self.waits(to, kind);
        }
        let time = |edge: &EdgeSpec| {
            let one = |copies| self.attempt_time(settings, edge, kind, copies);
            let in_turns = one(1) * f64::from(edge.fanout) / f64::from(edge.pool.0);
            self.uses(index, edge, kind)
                * f64::from(edge.times)
                * one(edge.fanout.min(edge.pool.0)).max(in_turns)
        };
        let together = service.uses.chunk_by(|_, next| next.parallel);
        together.map(|edges| edges.iter().map(time).fold(0.0, f64::max)).sum()
    }

    /// Groups weigh by their rate. Those that have none count, by size, only if no group has one.
    fn mix_at(&self, settings: &Settings, now: Nanos) -> Vec<f64> {
        let calling = |group: &GroupSpec| (group.start..group.until).contains(&now);
        let rate = |group: &GroupSpec| self.chains_per_second(settings, group);
        let weighings: [&dyn Fn(&GroupSpec) -> f64; 3] =
            [&|group| if calling(group) { rate(group) } else { 0.0 }, &rate, &|group| {
                group.count.into()
            }];
        for weigh in weighings {
            let mut calls = vec![0.0; settings.kinds.len()];
            for group in &settings.groups {
                let weight = weigh(group);
                settings
                    .steps_of(group)
                    .for_each(|(kind, share)| calls[usize::from(kind)] += weight * share);
            }
            let total: f64 = calls.iter().sum();
            if total > 0.0 {
                return calls.iter().map(|calls| calls / total).collect();
            }
        }
        (0..settings.kinds.len()).map(|kind| f64::from(u8::from(kind == 0))).collect()
    }

    fn chains_per_second(&self, settings: &Settings, group: &GroupSpec) -> f64 {
        let count = f64::from(group.count);
        match &group.arrival {
            Arrival::Poisson { per_second } | Arrival::Constant { per_second } => *per_second,
            Arrival::Periodic { every, .. } => count / every.secs(),
            Arrival::Loop { think, .. } => {
                let time = |kind| {
                    let own = own_time(settings.services[ServiceId::ENTRY].fleet.work_for(kind), 1);
                    own + self.waits(ServiceId::ENTRY, kind) + 2.0 * settings.latency.mean().secs()
                };
                let calling: f64 =
                    settings.steps_of(group).map(|(kind, share)| share * time(kind)).sum();
                count / (think.mean().secs() + calling).max(1e-6)
            }
            Arrival::Trace(trace) => match trace.calls.last() {
                Some((last, _)) if !last.is_zero() => trace.calls.len() as f64 / last.secs(),
                _ => 0.0,
            },
            Arrival::Connected => {
                let lifetime = settings.backend().fleet.connection_lifetime;
                lifetime.map_or(0.0, |it| count / it.mean().secs())
            }
            Arrival::Once { .. } => 0.0,
        }
    }
}

/// The seconds of a service's own work, for the slowest of `copies` requests.
fn own_time(work: &WorkSpec, copies: u32) -> f64 {
    (work.service.mean_of_largest(copies) + work.contention).secs() * work.slowdown
}
