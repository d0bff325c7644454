//! What a variant's settings and one trial of it say of where a mitigation could act, and of the
//! size that it should have.

use crate::metrics::{ServerStats, ServiceStats, Trial};
use crate::model::server::Demand;
use crate::model::settings::{CallPolicy, ServiceSpec, Settings};
use crate::scenario::Variant;
use crate::study::smaller::Scale;
use crate::units::{Id, Nanos, ServiceId};

/// A share of failures, or a wait in a queue, below these is no trouble.
pub(super) const SOME_FAILURES: f64 = 0.001;
const SOME_WAIT_MS: f64 = 50.0;
/// Nor is this share of the workers' time, spent on work that nobody waits for.
const SOME_WASTE: f64 = 0.25;
/// The seconds that a caller with no timeout is taken to wait.
const LONGEST_WAIT: f64 = 30.0;

pub(super) struct Evidence<'a> {
    pub variant: &'a Variant,
    pub settings: &'a Settings,
    pub trial: &'a Trial,
    pub server: &'a ServerStats,
    pub demand: Demand,
    smaller: f64,
}

impl<'a> Evidence<'a> {
    pub fn of(variant: &'a Variant, trial: &'a Trial, scale: Scale) -> Option<Self> {
        let (settings, server) = (variant.settings(), trial.server.as_ref()?);
        let demand = Demand::at(settings, Nanos::ZERO);
        Some(Self { variant, settings, trial, server, demand, smaller: scale.0.into() })
    }

    /// The services that do work, with their places.
    pub fn services(&self) -> impl Iterator<Item = (ServiceId, &'a ServiceSpec)> + use<'a> {
        self.settings.working_services()
    }

    /// A hop has the backend's.
    pub fn stats(&self, service: ServiceId) -> &'a ServiceStats {
        &self.server.services[service.index().saturating_sub(self.settings.hops().len())]
    }

    /// A count of the trial's, as a rate at full size.
    pub fn per_second(&self, count: u64) -> f64 {
        count as f64 * self.smaller / self.trial.clients.elapsed.secs()
    }

    /// The requests that a service does not answer with a success.
    pub fn lost(&self, service: ServiceId) -> u64 {
        let tally = self.stats(service).tally;
        tally.refused + tally.failed + tally.abandoned
    }

    pub fn is_troubled(&self, service: ServiceId) -> bool {
        let stats @ ServiceStats { tally, queue_p99_ms, peak_backlog, .. } = self.stats(service);
        let mut phases = self.variant.timeline.settings().map(|it| &it.services[service]);
        // Where its connections land matters even if it fails no request.
        (service == self.settings.backend_id() && self.settings.has_connected_clients())
            || phases
                .any(|it| it.fleet.degraded.count > 0 || *it != self.settings.services[service])
            || self.lost(service) as f64 > SOME_FAILURES * tally.received as f64
            || *queue_p99_ms > Some(SOME_WAIT_MS)
            || stats.share_of_workers(stats.work.wasted).number() > Some(SOME_WASTE)
            || f64::from(*peak_backlog) > 4.0 * self.usual_load(service) / self.smaller + 10.0
    }

    /// Whether it, or anything that it depends on, is troubled.
    pub fn leads_to_trouble(&self, service: ServiceId) -> bool {
        let mut reached = vec![service];
        for at in self.settings.callees_first().unwrap_or_default().into_iter().rev() {
            if reached.contains(&at) {
                reached.extend(self.settings.services[at].uses.iter().map(|edge| edge.to));
            }
        }
        reached.into_iter().any(|it| self.is_troubled(it))
    }

    /// The requests that a service has in progress when all is well, by Little's law.
    pub fn usual_load(&self, service: ServiceId) -> f64 {
        let planned = self.demand.mean(|kind| self.demand.requests(service, kind));
        let calls = self.per_second(self.trial.clients.all.tally.calls);
        let answered = self.per_second(self.stats(service).tally.succeeded);
        answered.max(calls * planned) * self.latency(service)
    }

    /// The same at the most calls that the system can take, if anything bounds those.
    pub fn full_load(&self, service: ServiceId) -> f64 {
        let calls =
            self.variant.plan.graph.bottleneck.as_ref().map_or(0.0, |it| it.calls_per_second);
        calls * self.demand.mean(|kind| self.demand.requests(service, kind)) * self.latency(service)
    }

    /// The seconds that a request to a service takes when all is well.
    pub fn latency(&self, service: ServiceId) -> f64 {
        self.demand.latency(&self.settings.services[service], service, None).secs()
    }

    /// About the p99 of that. A timeout below it would fail sound requests.
    pub fn slow_latency(&self, service: ServiceId) -> f64 {
        let service = service.max(self.settings.backend_id());
        let fleet = &self.settings.services[service].fleet;
        let of_kind = |kind: u8| {
            let own = fleet.work_for(kind).service.mean_of_largest(100).secs();
            own + 4.0 * self.demand.waits(service, kind)
        };
        (0..=u8::MAX).take(self.settings.kinds.len()).map(of_kind).fold(0.01, f64::max)
    }

    /// The seconds after which the first of those who wait for a service gives up.
    pub fn tightest_timeout(&self, service: ServiceId) -> f64 {
        let wait = |policy: &CallPolicy| policy.timeout.min(policy.deadline).secs();
        let mut waits = vec![LONGEST_WAIT; self.settings.services.len()];
        waits[0] = self.settings.groups.iter().map(|it| wait(&it.call)).fold(waits[0], f64::min);
        for at in self.settings.callees_first().unwrap_or_default().into_iter().rev() {
            waits[at] = waits[at].min(wait(&self.settings.services[at].balancer.call));
            for edge in &self.settings.services[at].uses {
                let to = edge.to;
                waits[to] = waits[to].min(waits[at]).min(wait(&edge.call));
            }
        }
        waits[service]
    }

    /// The seconds for which a request kept a worker. Cache misses, contention and slowdowns can
    /// make that far longer than its setting.
    pub fn worker_time(&self, service: ServiceId) -> f64 {
        let ServiceStats { work, time, tally, .. } = self.stats(service);
        let ended = (tally.succeeded + tally.failed + tally.abandoned).max(1);
        let measured = (work.useful + work.wasted + time.blocked) / ended as f64;
        measured.max(self.demand.worker_time(&self.settings.services[service], service))
    }
}
