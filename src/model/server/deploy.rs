//! A deploy replaces a service's instances, batch by batch.
//!
//! Without `surge` a batch drains, restarts, and is waited for. With it, the replacements start
//! first, and then take their old instances' places while those drain.

use super::deploy_state::{Deploys, Drain, Step};
use super::job::{Job, Stage};
use super::state::{Server, Service, Timer};
use crate::model::settings::{DeploySpec, Role};
use crate::model::slab::Handle;
use crate::policy::outcome::Outcome;
use crate::units::{Nanos, ServiceId};

impl Server {
    pub(super) fn deploy(&mut self, service_id: ServiceId, spec: DeploySpec, now: Nanos) {
        let deploys = self.deploys(service_id);
        deploys.specs.push_back(spec);
        if deploys.specs.len() == 1 {
            self.begin_batch(service_id, now);
        }
    }

    /// A pause is over, or a drain has something to do.
    pub(super) fn continue_deploy(&mut self, service_id: ServiceId, now: Nanos) {
        match std::mem::take(&mut self.deploys(service_id).step) {
            Step::Draining(drain) => self.drain(service_id, drain, now),
            Step::Pausing | Step::Surging(_) | Step::Restarting(_) => {
                self.begin_batch(service_id, now)
            }
        }
    }

    /// A replacement runs, and makes its start-up calls if it has any.
    pub(super) fn start_replacement(&mut self, service_id: ServiceId, index: u32, now: Nanos) {
        let spec = &self.services[service_id].spec;
        // One that is down, or has been scaled away, does not run and is not waited for.
        match spec.calls_at_startup() && (spec.fleet.down..spec.fleet.count).contains(&index) {
            true => _ = self.begin_startup(service_id, index, now),
            false => self.end_replacement(service_id, index, Outcome::OK, now),
        }
    }

    /// One that has failed to start tries again, and its old instance serves on.
    pub(super) fn end_replacement(
        &mut self,
        service_id: ServiceId,
        index: u32,
        startup: Outcome,
        now: Nanos,
    ) {
        let Service { spec, fleet, tally, deploys, .. } = &mut self.services[service_id];
        if !startup.is_success() {
            tally.crashes += 1;
            let crash_loop = &mut fleet.instances[index as usize].crash_loop;
            let wait = crash_loop.crashed(spec.fleet.restart_backoff, Nanos::ZERO);
            let again = Timer::Replacement { service: service_id, instance: index };
            self.timers.set(now + wait + spec.fleet.restart_delay, again);
        } else if let Step::Surging(left) = &mut deploys.step {
            *left -= 1;
            if *left == 0 {
                self.begin_drain(service_id, now);
            }
        }
    }

    /// For whenever an instance may have become ready.
    pub(super) fn watch_deploy(&mut self, service_id: ServiceId, now: Nanos) {
        let Service { spec, fleet, deploys, .. } = &mut self.services[service_id];
        let Step::Restarting(next) = &mut deploys.step else { return };
        // One that is down, or has been scaled away, will not come back for being waited for.
        let is_awaited = |index: &u32| {
            let instance = &fleet.instances[*index as usize];
            (spec.fleet.down..spec.fleet.count).contains(index)
                && !(instance.alive && instance.healthy)
        };
        match (*next..deploys.batch.end).find(is_awaited) {
            Some(awaited) => *next = awaited,
            None => self.end_batch(service_id, now),
        }
    }

    fn deploys(&mut self, service_id: ServiceId) -> &mut Deploys {
        &mut self.services[service_id].deploys
    }

    fn begin_batch(&mut self, service_id: ServiceId, now: Nanos) {
        let Service { spec, deploys, .. } = &mut self.services[service_id];
        let count = spec.fleet.count;
        if deploys.batch.end >= count {
            deploys.specs.pop_front();
            deploys.batch = 0..0;
        }
        let (Some(deploy), first) = (deploys.specs.front(), deploys.batch.end) else { return };
        deploys.batch = first..count.min(first + deploy.batch_size(count));
        if !deploy.surge {
            return self.begin_drain(service_id, now);
        }
        deploys.step = Step::Surging(deploys.batch.len() as u32);
        for instance in deploys.batch.clone() {
            let start = Timer::Replacement { service: service_id, instance };
            self.timers.set(now + spec.fleet.restart_delay, start);
        }
    }

    fn begin_drain(&mut self, service_id: ServiceId, now: Nanos) {
        let Service { spec, fleet, deploys, .. } = &mut self.services[service_id];
        let (batch, surge) = (deploys.batch.clone(), deploys.specs[0].surge);
        let mut connections = Vec::new();
        for index in batch.clone() {
            let own = if spec.role == Role::Backend { self.connections.of(index) } else { &[] };
            connections.extend(own);
            if surge {
                fleet.instances[index as usize].warm_at = now + spec.balancer.slow_start;
                own.iter().for_each(|_| fleet.balancer.closed(index));
                if spec.role == Role::Backend {
                    self.connections.detach(index);
                }
            }
            fleet.set_draining(index, !surge, &spec.balancer, spec.fleet.count);
        }
        // They were opened on the instances in turn, so in this order all drain together.
        connections.sort_unstable();
        let is_old = |job: &Job| {
            (job.service, job.stage) == (service_id, Stage::Instance)
                && batch.contains(&job.instance)
        };
        let jobs = self.jobs.iter().take_while(|_| surge).filter(|(_, job)| is_old(job));
        let jobs = jobs.map(|(id, _)| id).collect();
        self.capacities = None;
        self.drain(service_id, Drain { began: now, connections, closed: 0, jobs }, now);
    }

    fn drain(&mut self, service_id: ServiceId, mut drain: Drain, now: Nanos) {
        let DeploySpec { drain: length, surge, .. } = self.deploys(service_id).specs[0];
        let (began, all) = (drain.began, drain.connections.len() as f64);
        let turn = |closed: usize| began + length.scaled(((closed as f64 + 0.5) / all).min(1.0));
        while let Some(&connection) = drain.connections.get(drain.closed)
            && turn(drain.closed) <= now
        {
            self.close(connection, now);
            drain.closed += 1;
        }
        if now < turn(drain.closed) {
            self.timers.set(turn(drain.closed), Timer::Deploy { service: service_id });
            self.deploys(service_id).step = Step::Draining(drain);
        } else if surge {
            self.stop_old_jobs(service_id, drain.jobs, now);
            self.end_batch(service_id, now);
        } else {
            let batch = self.deploys(service_id).batch.clone();
            self.deploys(service_id).step = Step::Restarting(batch.start);
            self.restart(service_id, batch, Nanos::ZERO, now);
        }
    }

    fn stop_old_jobs(&mut self, service_id: ServiceId, jobs: Vec<Handle>, now: Nanos) {
        for id in jobs {
            // One whose reply is on its way has left its instance.
            let Some(job) = self.jobs.get(id).filter(|job| job.stage == Stage::Instance) else {
                continue;
            };
            let reply = &mut self.services[service_id].unreachable(job, Outcome::Reset);
            self.cut_short(id, reply, now);
        }
        self.deploys(service_id)
            .batch
            .clone()
            .for_each(|index| self.start_work(service_id, index, now));
    }

    fn end_batch(&mut self, service_id: ServiceId, now: Nanos) {
        let Service { spec, deploys, .. } = &mut self.services[service_id];
        let is_last = deploys.batch.end >= spec.fleet.count;
        let pause = if is_last { Nanos::ZERO } else { deploys.specs[0].pause };
        deploys.step = Step::Pausing;
        self.timers.set(now + pause, Timer::Deploy { service: service_id });
    }
}
