//! Health checks. One with a timeout waits in the instance's queue, as a request does.

use super::job::{Job, JobState, Parent, Stage, is_queued};
use super::state::{Server, Service, Timer};
use crate::model::request::{NONE, Request};
use crate::model::slab::Handle;
use crate::policy::health::Check;
use crate::units::{Nanos, Purpose, ServiceId};

impl Server {
    pub(super) fn check_health(&mut self, service_id: ServiceId, index: u32, now: Nanos) {
        let Service { spec, fleet, rng, .. } = &mut self.services[service_id];
        let (instance, count) = (&mut fleet.instances[index as usize], spec.fleet.count);
        let Some(health) = spec.balancer.health.as_ref().filter(|_| index < count) else {
            instance.being_checked = false;
            return;
        };
        let mut rng = rng.on(Purpose::HealthCheck).with(index.into()).with(now.0);
        let passes = instance.alive
            && !spec.fleet.is_stalled(index)
            && instance.backlog() <= health.max_backlog.0
            && rng.unit() >= spec.fleet.error_rate(&spec.fleet.work, index);
        let next = now + health.interval;
        if passes && (health.timeout == Nanos::NEVER || instance.free_workers() > 0) {
            self.take_check(service_id, index, Check::Passed, now);
        } else if !passes || instance.queue.waiting() >= spec.fleet.queue.places.0 {
            self.take_check(service_id, index, Check::Failed, now);
        } else {
            let request = Request { group: NONE, kind: NONE, ..Request::default() };
            let (id, job) = self.jobs.open(&request, Parent::Gone, service_id);
            (job.stage, job.instance) = (Stage::Probe, index);
            job.state = JobState::Queued { since: now };
            let allowed = instance.queue.push(&spec.fleet.queue, id, now);
            self.timers.set(now + allowed.min(health.timeout), Timer::ProbeTimeout(id));
        }
        self.timers.set(next, Timer::HealthCheck { service: service_id, instance: index });
    }

    /// Ends a probe that has reached a worker, and so passes, or has lost its place in the queue.
    #[cold]
    pub(super) fn end_probe(&mut self, id: Handle, check: Check, now: Nanos) {
        let Some(&mut Job { service, instance, state, .. }) = self.jobs.discard(id) else { return };
        let probed = &mut self.services[service].fleet.instances[instance as usize];
        if check == Check::Failed {
            probed.queue.one_left(|id| is_queued(self.jobs.get(*id)));
        }
        // A probe of the process before a restart says nothing about the one after it.
        if matches!(state, JobState::Queued { since } if since >= probed.restarting_until) {
            self.take_check(service, instance, check, now);
        }
    }

    fn take_check(&mut self, service_id: ServiceId, index: u32, check: Check, now: Nanos) {
        let Service { spec, fleet, tally, .. } = &mut self.services[service_id];
        let (instance, count) = (&mut fleet.instances[index as usize], spec.fleet.count);
        let Some(health) = spec.balancer.health.as_ref().filter(|_| index < count) else { return };
        // An instance that is starting is spared, as by a start-up probe.
        if instance
            .liveness
            .must_restart(health, if instance.alive { check } else { Check::Passed })
        {
            tally.liveness_restarts += 1;
            fleet.set_healthy(index, false, &spec.balancer, count, now);
            return self.crash(service_id, index, now);
        }
        let healthy = instance.streak.check(health, instance.healthy, check);
        let may_eject =
            f64::from(count - fleet.healthy + 1) <= health.max_ejected * f64::from(count) + 1e-9;
        if healthy != instance.healthy && (healthy || may_eject) {
            fleet.set_healthy(index, healthy, &spec.balancer, count, now);
            self.watch_health(service_id, now);
        }
    }
}
