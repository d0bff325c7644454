//! A job's way into a service and out of it: maintenance, limits, the balancer, and the reply.

use super::edge::CallState;
use super::job::{Job, JobState, Parent, Stage};
use super::limits::Admission;
use super::state::{Output, Server, Service, Timer};
use crate::model::settings::{Abandoned, Role};
use crate::model::slab::{Handle, sweep_before_growing};
use crate::policy::outcome::Outcome;
use crate::policy::refusal::RefusalSpec;
use crate::policy::reply::{ErrorCode, ErrorSource, Layer, Reply};
use crate::units::{Nanos, Purpose, ServiceId};

impl Server {
    /// A job reaches its service.
    #[inline]
    pub(super) fn enter(&mut self, id: Handle, now: Nanos) {
        let job = &mut self.jobs[id];
        let (service_id, service) = (job.service, &mut self.services[job.service]);
        service.replies.received += 1;
        job.counted = true;
        if service.closed {
            self.refuse_for_maintenance(id, now);
        } else if service.chains.front.is_empty() || self.pass_limits(id, 0, now) {
            self.forward(id, service_id, now);
        }
    }

    #[inline(never)]
    fn refuse_for_maintenance(&mut self, id: Handle, now: Nanos) {
        let (job, ends) = (&self.jobs[id], self.maintenance_ends);
        let reset_after = if ends == Nanos::NEVER { ends } else { ends - now };
        let (refusal, source) = (
            self.settings.maintenance.refusal,
            ErrorSource { code: ErrorCode::Maintenance, layer: Layer::Origin },
        );
        let service = &mut self.services[job.service];
        let reply = &mut service.refusal(refusal, source, job, reset_after, now);
        self.finish(id, reply, now);
    }

    /// A job that a limit delayed goes on.
    pub(super) fn resume(&mut self, id: Handle, now: Nanos) {
        let Some(job) = self.jobs.get_mut(id) else { return };
        let JobState::Delayed { next } = job.state else { return };
        let (stage, service_id) = (job.stage, job.service);
        job.state = JobState::Moving;
        if self.pass_limits(id, next, now) {
            if stage == Stage::Instance {
                self.admit(id, service_id, now)
            } else {
                self.forward(id, service_id, now)
            }
        }
    }

    /// True if the job got through its stage's limits.
    fn pass_limits(&mut self, id: Handle, from: u16, now: Nanos) -> bool {
        let job = &mut self.jobs[id];
        let Service { chains, tally, .. } = &mut self.services[job.service];
        match self.limits.admit(chains, job, from, now, tally) {
            Admission::Admitted => return true,
            Admission::Delayed { until, next } => {
                job.state = JobState::Delayed { next };
                self.timers.set(until, Timer::DelayOver(id));
            }
            Admission::Refused(denial) => {
                let reply = &mut self.limits.refusal(denial, &job.request, now);
                self.refuse(id, reply, now);
            }
        }
        false
    }

    #[inline(always)]
    fn forward(&mut self, id: Handle, service_id: ServiceId, now: Nanos) {
        let service = &mut self.services[service_id];
        if let Some(shed) = &service.spec.balancer.shed {
            if now >= service.shedding_until && service.fleet.backlog() > shed.backlog_above.0 {
                service.shedding_until = now + shed.window;
            }
            if now < service.shedding_until {
                return self.shed(id, service_id, now);
            }
        }
        match service.proxy_edge {
            Some(edge) => self.proxy(id, edge, now),
            None => self.dispatch(id, service_id, now),
        }
    }

    #[inline(never)]
    fn shed(&mut self, id: Handle, service_id: ServiceId, now: Nanos) {
        let service = &mut self.services[service_id];
        service.tally.shed += 1;
        let (refusal, left) = (service.spec.balancer.refusal, service.shedding_until - now);
        let source = ErrorSource { code: ErrorCode::Overloaded, layer: Layer::Balancer };
        let reply = &mut service.refusal(refusal, source, &self.jobs[id], left, now);
        self.finish(id, reply, now);
    }

    /// The balancer sends a job to an instance.
    #[inline(always)]
    pub(super) fn dispatch(&mut self, id: Handle, service_id: ServiceId, now: Nanos) {
        let (job, Service { spec, fleet, .. }) = (&self.jobs[id], &mut self.services[service_id]);
        let picked = match spec.balancer.outlier {
            None => fleet.pick(&spec.balancer, job.instance, job.request.rng, now),
            Some(_) => self.pick_and_watch(id, service_id, now),
        };
        let Some(index) = picked else {
            return self.refuse_for_want_of_instances(id, service_id, now);
        };
        let job = &mut self.jobs[id];
        let service = &mut self.services[service_id];
        (job.stage, job.instance) = (Stage::Instance, index);
        service.tally.backend_attempts += 1;
        service.fleet.balancer.opened(index);
        let instance = &mut service.fleet.instances[index as usize];
        if !instance.alive {
            let reply = &mut service.unreachable(job, Outcome::ConnectError);
            return self.finish(id, reply, now);
        }
        if job.request.handshake
            && service.fleet.balancer.connections(index) > service.spec.fleet.max_connections.0
        {
            return self.refuse_for_want_of_room(id, service_id, now);
        }
        if service.can_crash {
            sweep_before_growing(&mut instance.sent, |id| self.jobs.contains(*id));
            instance.sent.push(id);
        }
        if service.chains.instance.is_empty() || self.pass_limits(id, 0, now) {
            self.admit(id, service_id, now);
        }
    }

    #[inline(never)]
    fn refuse_for_want_of_instances(&mut self, id: Handle, service_id: ServiceId, now: Nanos) {
        let service = &mut self.services[service_id];
        let balancer = &service.spec.balancer;
        service.tally.no_backend += 1;
        let refusal = RefusalSpec { status: balancer.no_backend_status, ..balancer.refusal };
        let source = ErrorSource { code: ErrorCode::NoHealthyBackend, layer: Layer::Balancer };
        let reply = &mut service.refusal(refusal, source, &self.jobs[id], Nanos::ZERO, now);
        self.finish(id, reply, now);
    }

    /// Refuses a job, and makes an instance pay what a refusal costs.
    #[inline(always)]
    pub(super) fn refuse(&mut self, id: Handle, reply: &mut Reply, now: Nanos) {
        let job = &self.jobs[id];
        let fleet = &self.services[job.service].spec.fleet;
        let connecting =
            if job.request.new_connection { fleet.connection_cost } else { Nanos::ZERO };
        match fleet.refusal_cost + connecting {
            Nanos::ZERO => self.finish(id, reply, now),
            cost => self.refuse_at_a_cost(id, reply, cost, now),
        }
    }

    #[inline(never)]
    fn refuse_at_a_cost(&mut self, id: Handle, reply: &mut Reply, cost: Nanos, now: Nanos) {
        let job = &self.jobs[id];
        let (service_id, fleet) = (job.service, &self.services[job.service].fleet);
        let rotation = fleet.balancer.rotation();
        let any = || job.request.rng.on(Purpose::Balance).below(rotation.len() as u64) as usize;
        let payer = if job.stage == Stage::Instance {
            Some(job.instance)
        } else {
            rotation.get(any()).copied()
        };
        self.finish(id, reply, now);
        let instances = &mut self.services[service_id].fleet.instances;
        if let Some(index) = payer.filter(|index| instances[*index as usize].alive) {
            instances[index as usize].overhead_owed += cost;
            self.start_work(service_id, index, now);
        }
    }

    /// Ends a job and sends its reply to whoever waits.
    #[inline]
    pub(super) fn finish(&mut self, id: Handle, reply: &mut Reply, now: Nanos) {
        let job = &mut self.jobs[id];
        if !job.permits.is_empty() {
            self.limits.complete(job, reply.outcome, now);
        }
        if let Some((quota, reset)) = job.quota
            && let (None, Outcome::Status(_)) = (reply.quota, reply.outcome)
        {
            reply.quota = Some(quota);
            reset.into_iter().for_each(|reset| reply.hints.insert(reset));
        }
        let service = &mut self.services[job.service];
        if job.counted {
            service.replies.count(reply);
        }
        if job.stage == Stage::Instance && !matches!(job.parent, Parent::Gone) {
            service.fleet.balancer.closed(job.instance);
        }
        match job.parent {
            Parent::Client(_) if job.request.handshake && reply.outcome.is_success() => {
                self.end_handshake(id, reply, now)
            }
            Parent::Client(ticket) if self.settings.latency.is_zero() => {
                self.jobs.discard(id);
                self.outputs.push(Output::Reply { ticket, reply: *reply });
            }
            Parent::Call(call) if !job.remote => {
                let instance = job.instance;
                self.jobs.discard(id);
                self.attempt_ended(call, reply, instance, now);
            }
            _ => self.send_over_network(id, reply, now),
        }
    }

    #[inline(never)]
    fn send_over_network(&mut self, id: Handle, reply: &Reply, now: Nanos) {
        let job = &mut self.jobs[id];
        let rng = job.request.rng.on(Purpose::Inbound);
        match job.parent {
            Parent::Client(ticket) => {
                self.jobs.discard(id);
                let sent = self.to_clients.insert((ticket, *reply));
                self.timers
                    .set(now + self.settings.latency.sample(rng), Timer::ReachedClient(sent));
            }
            // The job stays while its reply travels, since its caller may yet time out.
            Parent::Call(call) => {
                (job.state, job.stage, job.counted) = (JobState::Moving, Stage::Front, false);
                let latency = &self.edges[self.calls[call].edge].spec.latency;
                let sent = self.to_services.insert((id, *reply));
                self.timers.set(now + latency.sample(rng), Timer::ReachedService(sent));
            }
            Parent::Startup | Parent::Leaving | Parent::Gone => _ = self.jobs.discard(id),
        }
    }

    /// Whoever waited for a job has left. Proxies hang up in turn; an instance may work on.
    pub(super) fn depart(&mut self, id: Handle, now: Nanos) {
        let Some(job) = self.jobs.get_mut(id).filter(|job| job.parent != Parent::Gone) else {
            return;
        };
        job.parent = Parent::Gone;
        if !job.permits.is_empty() {
            self.limits.caller_left(job, now);
        }
        let (service_id, index, unheard) =
            (job.service, job.instance, &mut Reply::new(Outcome::Reset));
        let service = &mut self.services[service_id];
        service.replies.abandoned += u64::from(std::mem::take(&mut job.counted));
        if job.stage == Stage::Instance {
            service.fleet.balancer.closed(index);
        }
        match job.state {
            JobState::Proxying(call) => {
                // The limits in front of a fleet count its work, which may go on.
                if let CallState::Sent { attempt, .. } = self.calls[call].state
                    && service.spec.role != Role::Hop
                {
                    let permits = std::mem::take(&mut job.permits);
                    self.jobs[attempt].permits.extend(permits);
                }
                self.cancel_call(call, now);
                self.finish(id, unheard, now);
            }
            JobState::Moving | JobState::Delayed { .. } | JobState::Following => {
                self.finish(id, unheard, now)
            }
            JobState::Queued { .. } | JobState::Serving { .. } | JobState::Calling(_) => {
                if service.spec.fleet.work_for(job.request.kind).abandoned == Abandoned::Cancel
                    && !self.has_caller(&self.jobs[id])
                {
                    self.cut_short(id, unheard, now);
                    self.start_work(service_id, index, now);
                }
            }
        }
    }
}

impl Service {
    /// A refusal by one part of the service, whose `"spread"` paces callers at its capacity.
    #[inline(always)]
    pub(super) fn refusal(
        &mut self,
        spec: RefusalSpec,
        source: ErrorSource,
        job: &Job,
        reset_after: Nanos,
        now: Nanos,
    ) -> Reply {
        let rng = job.request.rng;
        let source = ErrorSource { layer: self.spec.layer(job.service, source.layer), ..source };
        spec.reply(source, now, reset_after, rng, || {
            self.planned_capacity.map_or(Nanos::NEVER, |capacity| {
                self.spreader.reserve(
                    capacity,
                    spec.format,
                    now,
                    reset_after,
                    rng.on(Purpose::Hint),
                )
            })
        })
    }

    /// The refusal of an instance's queue.
    #[inline(always)]
    pub(super) fn overloaded(&mut self, job: &Job, now: Nanos) -> Reply {
        let source = ErrorSource { code: ErrorCode::Overloaded, layer: Layer::Backend };
        self.refusal(self.spec.fleet.refusal, source, job, Nanos::ZERO, now)
    }

    /// The reply for a job whose instance is dead.
    pub(super) fn unreachable(&self, job: &Job, failure: Outcome) -> Reply {
        if job.retriable {
            Reply::new(failure)
        } else {
            Reply::error(502, ErrorCode::BadGateway, self.spec.layer(job.service, Layer::Balancer))
        }
    }
}
