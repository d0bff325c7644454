//! Instances die, restart, and get ready; the balancer reacts.

use std::ops::Range;

use super::fleet::Startup;
use super::job::{Job, JobState, Parent, Stage};
use super::state::{Server, Service, Timer};
use crate::model::request::{NONE, Request};
use crate::model::settings::Role;
use crate::model::slab::Handle;
use crate::policy::outcome::Outcome;
use crate::units::{Id, Nanos, Purpose, ServiceId};

impl Server {
    pub(super) fn configure_fleet(&mut self, service_id: ServiceId, now: Nanos) {
        let Service { spec, fleet, .. } = &mut self.services[service_id];
        let total = fleet.instances.len().max(spec.fleet.count as usize);
        fleet.instances.resize_with(total, Default::default);
        fleet.balancer.configure(spec.balancer.policy, total);
        self.settle(service_id, 0..total as u32, now);
        (0..total as u32).for_each(|index| _ = self.update_ejection(service_id, index, now));
        let Service { spec, fleet, .. } = &mut self.services[service_id];
        fleet.counts_idle |= spec.fleet.workers.limit().is_some();
        let (Some(health), count) = (&spec.balancer.health, spec.fleet.count) else { return };
        for index in 0..count {
            // Checks are staggered over the interval, as HAProxy's are.
            let first = now + health.interval.scaled(f64::from(index + 1) / f64::from(count));
            let instance = &mut fleet.instances[index as usize];
            if !std::mem::replace(&mut instance.being_checked, true) {
                let alive = instance.alive;
                fleet.set_healthy(index, alive, &spec.balancer, count, now);
                self.timers.set(first, Timer::HealthCheck { service: service_id, instance: index });
            }
        }
    }

    #[cold]
    pub(super) fn crash(&mut self, service_id: ServiceId, index: u32, now: Nanos) {
        let Service { spec, fleet, tally, .. } = &mut self.services[service_id];
        tally.crashes += 1;
        let instance = &mut fleet.instances[index as usize];
        let ran_for = now - instance.restarting_until;
        let wait = instance.crash_loop.crashed(spec.fleet.restart_backoff, ran_for);
        self.restart(service_id, index..index + 1, wait, now);
    }

    /// Takes instances down for `wait`, and then for the restart delay.
    pub(super) fn restart(
        &mut self,
        service_id: ServiceId,
        instances: Range<u32>,
        wait: Nanos,
        now: Nanos,
    ) {
        let service = &mut self.services[service_id];
        let until = now + wait + service.spec.fleet.restart_delay.max(Nanos(1));
        for instance in instances.clone() {
            service.fleet.instances[instance as usize].restarting_until = until;
            self.timers.set(until, Timer::Restarted { service: service_id, instance });
        }
        self.settle(service_id, instances, now);
        self.watch_health(service_id, now);
    }

    /// Brings instances in line with the settings, their restarts and their start-up calls.
    pub(super) fn settle(&mut self, service_id: ServiceId, instances: Range<u32>, now: Nanos) {
        let mut died = Vec::new();
        self.capacities = None;
        for index in instances.clone() {
            let alive = self.is_ready(service_id, index, now);
            let Service { spec, fleet, .. } = &mut self.services[service_id];
            let (instance, count) = (&fleet.instances[index as usize], spec.fleet.count);
            died.extend((instance.alive && !alive).then_some(index));
            let is_back = alive && !instance.alive;
            let checked = spec.balancer.health.is_some();
            // A balancer that watches its requests learns of a death only from them.
            let unnoticed = spec.balancer.outlier.is_some() && (instance.healthy || now.is_zero());
            let healthy =
                index < count && if checked { instance.healthy } else { alive || unnoticed };
            fleet.set_alive(index, alive, &spec.fleet, now);
            fleet.instances[index as usize].draining &= !is_back;
            fleet.set_healthy(index, healthy, &spec.balancer, count, now);
            if spec.role == Role::Backend && (!alive || index >= count) {
                self.close_all_of(index, now);
            }
        }
        if !died.is_empty() {
            self.fail_jobs_of_the_dead(service_id, instances.clone(), now);
            died.into_iter().for_each(|index| self.forget_instance(service_id, index));
        }
        instances.for_each(|index| self.start_work(service_id, index, now));
    }

    /// Whether an instance can take requests. Begins or ends its start-up calls as need be.
    fn is_ready(&mut self, service_id: ServiceId, index: u32, now: Nanos) -> bool {
        let Service { spec, fleet, .. } = &mut self.services[service_id];
        let instance = &mut fleet.instances[index as usize];
        let runs = index >= spec.fleet.down && instance.restarting_until <= now;
        if !spec.calls_at_startup() {
            return runs;
        }
        if !runs || index >= spec.fleet.count {
            // One that has been scaled away finishes what it has, and starts afresh if it returns.
            let finishing = runs && instance.alive;
            if let Startup::Calling(id) = std::mem::take(&mut instance.startup) {
                self.drop_startup(id, now);
                self.forget_instance(service_id, index);
            }
            return finishing;
        }
        match instance.startup {
            // The run begins with a fleet that is already up.
            Startup::Due if now.is_zero() => instance.startup = Startup::Done,
            Startup::Due => {
                let startup = Startup::Calling(self.begin_startup(service_id, index, now));
                self.services[service_id].fleet.instances[index as usize].startup = startup;
                return false;
            }
            Startup::Calling(_) | Startup::Done => {}
        }
        instance.startup == Startup::Done
    }

    /// Opens the job that makes an instance's start-up calls.
    pub(super) fn begin_startup(
        &mut self,
        service_id: ServiceId,
        index: u32,
        now: Nanos,
    ) -> Handle {
        let rng = self.services[service_id].rng;
        let rng = rng.on(Purpose::Startup).with(index.into()).with(now.0);
        let request =
            Request { rng, call: rng.0 as u32, group: NONE, kind: NONE, ..Request::default() };
        let (id, job) = self.jobs.open(&request, Parent::Startup, service_id);
        (job.stage, job.instance) = (Stage::Startup, index);
        self.timers.set(now, Timer::Starting(id));
        id
    }

    /// An instance whose start-up calls have failed crashes, and tries again after its restart.
    pub(super) fn end_startup(&mut self, id: Handle, outcome: Outcome, now: Nanos) {
        let Job { service, instance, .. } = self.jobs[id];
        let own = self.services[service].fleet.instances[instance as usize].startup;
        if own != Startup::Calling(id) {
            self.drop_startup(id, now);
            return self.end_replacement(service, instance, outcome, now);
        }
        if !outcome.is_success() {
            return self.crash(service, instance, now);
        }
        self.drop_startup(id, now);
        self.services[service].fleet.instances[instance as usize].startup = Startup::Done;
        self.settle(service, instance..instance + 1, now);
        self.watch_health(service, now);
    }

    fn drop_startup(&mut self, id: Handle, now: Nanos) {
        if let JobState::Calling(dependencies) = self.jobs[id].state {
            self.cancel_dependencies(dependencies, now);
            self.dependencies.discard(dependencies);
        }
        self.jobs.discard(id);
    }

    /// A process that ends loses its connections, and its own budgets and breakers.
    fn forget_instance(&mut self, service_id: ServiceId, index: u32) {
        let uses = &self.services[service_id].uses;
        for edge in &mut self.edges[uses.start.index()..uses.end.index()] {
            edge.caller.forget(&edge.spec.call, index);
            edge.pools.get_mut(index as usize).into_iter().for_each(|pool| pool.idle = 0);
        }
    }

    fn fail_jobs_of_the_dead(&mut self, service_id: ServiceId, among: Range<u32>, now: Nanos) {
        let Service { fleet, can_crash, .. } = &mut self.services[service_id];
        // Crashes come one at a time and often, so they must not search all jobs.
        let mut lost: Vec<Handle> = match *can_crash && among.len() == 1 {
            true => std::mem::take(&mut fleet.instances[among.start as usize].sent),
            false => self.jobs.iter().map(|(id, _)| id).collect(),
        };
        let is_dead = |job: &Job| {
            (job.service, job.stage) == (service_id, Stage::Instance)
                && !fleet.instances[job.instance as usize].alive
        };
        lost.retain(|id| self.jobs.get(*id).is_some_and(is_dead));
        lost.sort_unstable();
        for id in lost {
            // A follower has gone with its leader.
            let Some(job) = self.jobs.get(id) else { continue };
            let reply = &mut self.services[service_id].unreachable(job, Outcome::Reset);
            self.cut_short(id, reply, now);
        }
    }

    /// Lets a deploy go on, and starts blanket shedding at the moment that health crosses its line.
    pub(super) fn watch_health(&mut self, service_id: ServiceId, now: Nanos) {
        self.watch_deploy(service_id, now);
        let service = &mut self.services[service_id];
        let Some(shed) = &service.spec.balancer.shed else { return };
        let line = shed.healthy_below * f64::from(service.spec.fleet.count) - 1e-9;
        let below = f64::from(service.fleet.healthy) < line;
        if !std::mem::replace(&mut service.below_health_line, below) && below {
            service.shedding_until = now + shed.window;
            if shed.drop_connections {
                self.timers.set(now, Timer::DropConnections { service: service_id });
            }
        }
    }
}
