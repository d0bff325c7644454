//! A job at an instance: it is queued, worked on and answered.

use super::job::{CacheUse, Job, JobState, Loaded, Parent, Stage, is_queued};
use super::state::{Server, Service, Timer, UpstreamCommand};
use crate::model::settings::{Abandoned, Role};
use crate::model::slab::Handle;
use crate::policy::health::Check;
use crate::policy::outcome::Outcome;
use crate::policy::queue::Order;
use crate::policy::reply::{ErrorCode, Layer, Reply};
use crate::units::{Id, Nanos, Purpose, ServiceId};

impl Server {
    /// Takes in a job that has passed the instance's own limits.
    #[inline(always)]
    pub(super) fn admit(&mut self, id: Handle, service_id: ServiceId, now: Nanos) {
        let (index, kind) = (self.jobs[id].instance, self.jobs[id].request.kind);
        let service = &mut self.services[service_id];
        service.admitted.count(kind);
        let (spec, instance) = (&service.spec.fleet, &mut service.fleet.instances[index as usize]);
        let crashes = instance.backlog() >= spec.crash_above.0;
        if instance.free_workers() > 0 && !crashes {
            service.unqueued += 1;
            return self.begin(id, now);
        }
        if instance.free_workers() == 0 && instance.queue.waiting() >= spec.queue.places.0 {
            if spec.queue.order == Order::Priority && self.displace(id, service_id, now) {
                return;
            }
            return self.refuse_for_want_of_room(id, service_id, now);
        }
        self.enqueue(id, service_id, now);
        if crashes {
            self.crash(service_id, index, now);
        }
    }

    #[inline(always)]
    fn enqueue(&mut self, id: Handle, service_id: ServiceId, now: Nanos) {
        let job = &mut self.jobs[id];
        let Service { spec, fleet, .. } = &mut self.services[service_id];
        let (spec, queue) = (&spec.fleet.queue, &mut fleet.instances[job.instance as usize].queue);
        job.state = JobState::Queued { since: now };
        fleet.queued += 1;
        let timeout = queue.push(spec, id, now);
        if spec.order == Order::Priority {
            queue.rank_newest(self.settings.priority(job.request.kind));
        }
        if timeout != Nanos::NEVER {
            let queue = 2 * service_id.index() + usize::from(Some(timeout) == spec.codel_target);
            self.queue_timeouts.push(queue, now + timeout, id, |id| is_queued(self.jobs.get(id)));
        }
    }

    #[inline(always)]
    pub(super) fn refuse_for_want_of_room(
        &mut self,
        id: Handle,
        service_id: ServiceId,
        now: Nanos,
    ) {
        let service = &mut self.services[service_id];
        service.tally.queue_full += 1;
        let reply = &mut service.overloaded(&self.jobs[id], now);
        self.refuse(id, reply, now);
    }

    /// Gives a job the place of a less important one in a full queue, if there is one.
    #[inline(never)]
    fn displace(&mut self, id: Handle, service_id: ServiceId, now: Nanos) -> bool {
        let job = &self.jobs[id];
        let instance = &mut self.services[service_id].fleet.instances[job.instance as usize];
        let priority = self.settings.priority(job.request.kind);
        let Some(other) = instance.queue.displace(priority, |id| is_queued(self.jobs.get(*id)))
        else {
            return false;
        };
        self.enqueue(id, service_id, now);
        if self.jobs[other].stage == Stage::Probe {
            self.end_probe(other, Check::Failed, now);
        } else {
            self.leave_queue(other, now);
            self.refuse_for_want_of_room(other, service_id, now);
        }
        true
    }

    pub(super) fn time_out_of_queue(&mut self, now: Nanos) {
        if let Some(id) = self.queue_timeouts.pop(now, |id| is_queued(self.jobs.get(id))) {
            let job = &self.jobs[id];
            let service = &mut self.services[job.service];
            service.tally.queue_timeouts += 1;
            let reply = &mut service.overloaded(job, now);
            self.leave_queue(id, now);
            self.refuse(id, reply, now);
        }
    }

    /// Gives every free worker something to do: the overhead that is owed first, then the queue.
    #[inline(always)]
    pub(super) fn start_work(&mut self, service_id: ServiceId, index: u32, now: Nanos) {
        let instance = &self.services[service_id].fleet.instances[index as usize];
        if instance.queue.waiting() > 0 || !instance.overhead_owed.is_zero() {
            self.take_waiting_work(service_id, index, now);
        }
    }

    fn take_waiting_work(&mut self, service_id: ServiceId, index: u32, now: Nanos) {
        loop {
            let service = &mut self.services[service_id];
            let (spec, instance) =
                (&service.spec.fleet, &mut service.fleet.instances[index as usize]);
            if instance.free_workers() == 0 {
                return;
            }
            if !instance.overhead_owed.is_zero() {
                let generation = instance.generation;
                let done = Timer::OverheadDone { service: service_id, instance: index, generation };
                self.timers.set(now + service.fleet.start_overhead(index, now), done);
                continue;
            }
            let Some(id) = instance.queue.pop(&spec.queue, now, |id| is_queued(self.jobs.get(*id)))
            else {
                return;
            };
            let job = &self.jobs[id];
            if job.stage == Stage::Probe {
                self.end_probe(id, Check::Passed, now);
                continue;
            }
            let skips = job.parent == Parent::Gone
                && spec.work_for(job.request.kind).abandoned != Abandoned::Serve;
            service.count_dequeued(job.state, now);
            if skips {
                self.finish(id, &mut Reply::new(Outcome::Reset), now)
            } else {
                self.begin(id, now)
            }
        }
    }

    #[inline]
    fn begin(&mut self, id: Handle, now: Nanos) {
        let job = &mut self.jobs[id];
        let service = &mut self.services[job.service];
        let (request, index) = (&job.request, job.instance);
        if request.idempotent {
            if self.effects.is_done(request.call) {
                service.tally.replayed += 1;
                return self.finish(id, &mut Reply::new(Outcome::OK), now);
            }
            if let Some(followers) = self.effects.followers.get_mut(&request.call) {
                job.state = JobState::Following;
                return followers.push(id);
            }
            self.effects.followers.insert(request.call, Vec::new());
        }
        job.state = JobState::Serving { since: now };
        let working = service.fleet.start_serving(index, now);
        if self.upstream.is_some() {
            return self.send_upstream(id, now);
        }

        let (spec, work) = (&service.spec.fleet, service.spec.fleet.work_for(request.kind));
        let mut time = work.service.sample(request.rng.on(Purpose::Service));
        time += work.contention.times(working.into());
        if request.new_connection {
            time += spec.connection_cost;
        }
        let slowdown = spec.slowdown(work, index);
        if spec.cache.is_some() {
            time += self.look_up(id, now);
        }
        match if slowdown == 1.0 { time } else { time.scaled(slowdown) } {
            Nanos::ZERO => self.end_own_work(id, now),
            time => self.timers.set(now + time, Timer::Served(id)),
        }
    }

    /// A job's service time is over. The caller puts a freed worker to use.
    #[inline]
    pub(super) fn end_own_work(&mut self, id: Handle, now: Nanos) {
        let job = &self.jobs[id];
        let Service { spec, uses, .. } = &self.services[job.service];
        let reply = &mut if self.draws_error(job) {
            Reply::error(500, ErrorCode::Internal, spec.layer(job.service, Layer::Backend))
        } else if let JobState::Serving { since } = job.state
            && (!uses.is_empty() || job.cache == CacheUse::Waits)
        {
            return self.call_dependencies(id, now - since, now);
        } else {
            Reply::new(Outcome::OK)
        };
        self.complete(id, reply, Loaded::Value, now);
    }

    #[inline(always)]
    pub(super) fn draws_error(&self, job: &Job) -> bool {
        let fleet = &self.services[job.service].spec.fleet;
        let error_rate = fleet.error_rate(fleet.work_for(job.request.kind), job.instance);
        error_rate > 0.0 && job.request.rng.on(Purpose::Error).unit() < error_rate
    }

    /// Answers a job that was worked on to the end. The caller puts a freed worker to use.
    #[inline(always)]
    pub(super) fn complete(&mut self, id: Handle, reply: &mut Reply, loaded: Loaded, now: Nanos) {
        let job = &self.jobs[id];
        let (succeeded, has_caller) = (reply.outcome.is_success(), self.has_caller(job));
        let is_backend = self.services[job.service].spec.role == Role::Backend;
        let wanted = has_caller && (is_backend || self.is_wanted(job));
        let Job { instance, service, state, .. } = *job;
        if job.cache == CacheUse::LoadsForAll {
            self.end_load(id, (!succeeded).then_some(*reply), loaded, now);
        }
        let mut spent = self.free_worker(service, instance, state, now);
        let Job { ref request, cache: cache_use, load, .. } = self.jobs[id];
        let Service { spec, fleet, tally, cache, loads_misses, .. } = &mut self.services[service];
        tally.served += 1;
        tally.served_abandoned += u64::from(!wanted);
        if succeeded && is_backend && self.effects.mark(request.call) {
            tally.duplicate_effects += 1;
            self.effects.count_duplicate(request.group, request.kind);
        }
        if let Some(spec) = &spec.fleet.cache
            && (has_caller && succeeded && loaded == Loaded::Value)
        {
            if cache_use == CacheUse::Loads {
                cache.fill(spec, load.key, now);
            } else if spec.is_plain() && !*loads_misses {
                // Any success fills a plain cache. Elsewhere a hit has no new value to store.
                cache.fill(spec, cache.key(spec, request.call), now);
            }
        }
        if request.new_connection && wanted && !spec.fleet.connection_cost.is_zero() {
            let slowdown = spec.fleet.slowdown(spec.fleet.work_for(request.kind), instance);
            let connecting = spent.min(spec.fleet.connection_cost.scaled(slowdown).0 as f64);
            fleet.overhead += connecting;
            spent -= connecting;
        }
        *match (wanted, succeeded) {
            (false, _) => &mut fleet.wasted,
            (true, false) => &mut fleet.overhead,
            (true, true) => &mut fleet.useful,
        } += spent;
        if request.idempotent {
            self.answer_followers(service, request.call, reply, now);
        }
        self.finish(id, reply, now);
    }

    /// Whether the service knows of anyone who waits for a job: its caller, a later attempt's,
    /// or that of a request that shares its load.
    #[inline]
    pub(super) fn has_caller(&self, job: &Job) -> bool {
        job.parent != Parent::Gone
            || (job.request.idempotent && self.has_followers(job))
            || (job.cache == CacheUse::LoadsForAll && self.has_waiters(job))
    }

    fn has_followers(&self, job: &Job) -> bool {
        let waits = |id: &Handle| self.jobs.get(*id).is_some_and(|it| it.parent != Parent::Gone);
        matches!(job.state, JobState::Serving { .. } | JobState::Calling(_))
            && self
                .effects
                .followers
                .get(&job.request.call)
                .is_some_and(|all| all.iter().any(waits))
    }

    /// Whether every caller, all the way up, still waits for a job's result.
    fn is_wanted(&self, job: &Job) -> bool {
        match job.parent {
            Parent::Call(call) => self.is_wanted(&self.jobs[self.calls[call].job]),
            Parent::Client(_) | Parent::Startup => true,
            Parent::Leaving => false,
            Parent::Gone => self.has_caller(job),
        }
    }

    /// Ends a job at an instance before its time. The caller puts a freed worker to use.
    pub(super) fn cut_short(&mut self, id: Handle, reply: &mut Reply, now: Nanos) {
        let Job { request, instance, service, state, cache, .. } = self.jobs[id];
        if cache == CacheUse::LoadsForAll {
            let layer = self.services[service].spec.layer(service, Layer::Backend);
            self.end_load(
                id,
                Some(Reply::error(500, ErrorCode::Internal, layer)),
                Loaded::Nothing,
                now,
            );
        }
        if let JobState::Calling(dependencies) = state {
            self.cancel_dependencies(dependencies, now);
        }
        match state {
            JobState::Queued { .. } => self.leave_queue(id, now),
            JobState::Serving { .. } | JobState::Calling(_) => {
                let spent = self.free_worker(service, instance, state, now);
                self.services[service].fleet.wasted += spent;
                if let Some(commands) = &mut self.upstream {
                    commands.push(UpstreamCommand::Cancel { job: id });
                }
                if request.idempotent {
                    self.answer_followers(service, request.call, reply, now);
                }
            }
            JobState::Moving
            | JobState::Delayed { .. }
            | JobState::Proxying(_)
            | JobState::Following => {}
        }
        self.finish(id, reply, now);
    }

    fn answer_followers(&mut self, service: ServiceId, call: u32, reply: &Reply, now: Nanos) {
        for follower in self.effects.followers.remove(&call).unwrap_or_default() {
            if self.jobs.contains(follower) {
                let tally = &mut self.services[service].tally;
                tally.replayed += u64::from(reply.outcome.is_success());
                self.finish(follower, &mut { *reply }, now);
            }
        }
    }

    /// Returns the nanoseconds of the job's own work.
    #[inline(always)]
    fn free_worker(
        &mut self,
        service: ServiceId,
        instance: u32,
        state: JobState,
        now: Nanos,
    ) -> f64 {
        let fleet = &mut self.services[service].fleet;
        let own_work = match state {
            JobState::Serving { since } => now - since,
            JobState::Calling(handle) => {
                self.dependencies.discard(handle).map_or(Nanos::ZERO, |it| {
                    fleet.stop_calling(instance, it.holds_worker, now);
                    it.own_work
                })
            }
            _ => return 0.0,
        };
        fleet.stop_serving(instance, now);
        own_work.0 as i64 as f64
    }

    fn leave_queue(&mut self, id: Handle, now: Nanos) {
        let job = &mut self.jobs[id];
        let service = &mut self.services[job.service];
        service.count_dequeued(std::mem::replace(&mut job.state, JobState::Moving), now);
        let queue = &mut service.fleet.instances[job.instance as usize].queue;
        queue.one_left(|id| is_queued(self.jobs.get(*id)));
    }
}

impl Service {
    #[inline]
    fn count_dequeued(&mut self, state: JobState, now: Nanos) {
        self.fleet.queued -= 1;
        if let JobState::Queued { since } = state {
            self.queue_waits.record(now - since);
        }
    }
}
