//! A backend whose work a real server does. A job keeps its worker until the engine says that the
//! real answer has ended.

use std::sync::Arc;

use super::job::{Job, JobState, Loaded, Parent};
use super::state::{Server, UpstreamCommand};
use crate::model::settings::Settings;
use crate::model::slab::Handle;
use crate::policy::outcome::Outcome;
use crate::policy::reply::{ErrorCode, Layer, Reply};
use crate::units::{Dist, Nanos, Purpose, ServiceId};

impl Server {
    /// From now on the backend's workers hand their requests to the engine.
    pub fn use_upstream(&mut self) {
        (self.upstream, self.capacities) = (Some(Vec::new()), None);
    }

    #[inline]
    pub fn has_upstream_commands(&self) -> bool {
        self.upstream.as_ref().is_some_and(|commands| !commands.is_empty())
    }

    pub fn drain_upstream_commands(&mut self) -> impl Iterator<Item = UpstreamCommand> {
        self.upstream.iter_mut().flat_map(|commands| commands.drain(..))
    }

    /// Whether the answer to a job that was sent can still reach its client.
    pub fn awaits_upstream(&self, id: Handle) -> bool {
        self.jobs.get(id).is_some_and(|job| job.parent != Parent::Gone)
    }

    /// Whether a request may yet be sent although its client has `left`, or has had a reply.
    pub fn may_send_unwanted(&self, left: bool) -> bool {
        let backend = &self.services[self.settings.backend_id()];
        let can_time_out = self.services[ServiceId::ENTRY].proxy_edge.is_some();
        (left && !self.settings.latency.is_zero())
            || ((left || can_time_out) && backend.fleet.queued > 0)
    }

    /// The `call` of each request that is still in the server.
    pub fn calls_held(&self) -> impl Iterator<Item = u32> {
        self.jobs.iter().map(|(_, job)| job.request.call)
    }

    /// A body that is not kept has begun to leave, so no proxy on its way may try again.
    pub fn upstream_took_body(&mut self, id: Handle) {
        let mut caller = self.jobs[id].parent;
        while let Parent::Call(call) = caller {
            self.calls[call].is_last_try = true;
            caller = self.jobs[self.calls[call].job].parent;
        }
    }

    /// The engine could not send a request, by no fault of the real server.
    pub fn upstream_not_sent(&mut self, now: Nanos, id: Handle) {
        if let Some(&Job { service, instance, .. }) = self.jobs.get(id) {
            self.cut_short(id, &mut Reply::new(Outcome::LocalError), now);
            self.start_work(service, instance, now);
        }
    }

    /// The head of a long answer has come. It goes to the client now, while the job goes on.
    pub fn upstream_began(&mut self, now: Nanos, id: Handle, mut reply: Reply) {
        if !self.awaits_upstream(id) {
            return;
        }
        let Job { request, parent, service, instance, quota, .. } = self.jobs[id];
        // No proxy on the way tries again after a success, so all of them are busy until its end.
        let mut caller = parent;
        while let (Parent::Call(call), true) = (caller, reply.outcome.is_success()) {
            let proxy = &mut self.jobs[self.calls[call].job];
            let counted = proxy.service == service && std::mem::take(&mut proxy.counted);
            let permits = std::mem::take(&mut proxy.permits);
            caller = proxy.parent;
            self.jobs[id].permits.extend(permits);
            self.jobs[id].counted |= counted;
        }
        // No ticket has this handle, so the job's own reply goes to nobody.
        self.jobs[id].parent = Parent::Client(Handle::default());
        self.jobs[id].request.handshake = false;
        let (head, job) = self.jobs.open(&request, parent, service);
        (job.instance, job.quota) = (instance, quota);
        self.finish(head, &mut reply, now);
    }

    /// The real answer is whole, or will never be.
    pub fn upstream_ended(&mut self, now: Nanos, id: Handle, mut reply: Reply) {
        let Some(job @ &Job { service, instance, state: JobState::Serving { .. }, .. }) =
            self.jobs.get(id)
        else {
            return;
        };
        reply = match reply.outcome {
            Outcome::Status(_) => reply,
            Outcome::Timeout if !job.retriable => {
                Reply::error(504, ErrorCode::GatewayTimeout, Layer::Balancer)
            }
            failure => self.services[service].unreachable(job, failure),
        };
        self.complete(id, &mut reply, Loaded::Nothing, now);
        self.start_work(service, instance, now);
    }

    /// The engine has hung up on a long answer, since nobody reads it.
    pub fn upstream_unread(&mut self, now: Nanos, id: Handle, reply: Reply) {
        self.depart(id, now);
        self.upstream_ended(now, id, reply);
    }

    /// A job has been given a worker. One that is to fail never reaches the real server.
    #[inline(never)]
    pub(super) fn send_upstream(&mut self, id: Handle, now: Nanos) {
        let job = &self.jobs[id];
        if self.draws_error(job) {
            return self.end_own_work(id, now);
        }
        let fleet = &self.services[job.service].spec.fleet;
        let work = fleet.work_for(job.request.kind);
        let delay = work.delay.sample(job.request.rng.on(Purpose::Service));
        let slowdown = fleet.slowdown(work, job.instance);
        let send = UpstreamCommand::Send { job: id, call: job.request.call, delay, slowdown };
        self.upstream.iter_mut().for_each(|commands| commands.push(send));
    }

    /// The settings that capacity is reckoned from. How long real work takes is not among them.
    pub(super) fn known_settings(&self) -> Arc<Settings> {
        let mut settings = Arc::clone(&self.settings);
        if self.upstream.is_some() {
            for fleet in Arc::make_mut(&mut settings).services.iter_mut().map(|it| &mut it.fleet) {
                let all = fleet.work_by_kind.iter_mut().chain([&mut fleet.work]);
                all.for_each(|work| work.service = Dist::ZERO);
                fleet.cache = None;
            }
        }
        settings
    }
}
