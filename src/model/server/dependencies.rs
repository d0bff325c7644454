//! Which of its dependencies a job calls, and when: in order, some of them at once.
//!
//! A job goes on by a timer, never inside the call that has just ended. Within one step, work
//! therefore only moves down the graph, and the stack is no deeper than the graph is.

use super::edge::Edge;
use super::job::{CacheUse, Job, JobState, Loaded, Stage};
use super::state::{Branch, Server, Timer};
use crate::model::settings::{OnFailure, Trigger};
use crate::model::slab::{Handle, sweep_before_growing};
use crate::policy::outcome::Outcome;
use crate::policy::reply::{ErrorCode, Reply};
use crate::units::{Id, KeyedRng, Nanos, Purpose};

impl Server {
    /// Starts on a job's dependencies, after `own_work` of its own.
    pub(super) fn call_dependencies(&mut self, id: Handle, own_work: Nanos, now: Nanos) {
        let job = &mut self.jobs[id];
        let service = &mut self.services[job.service];
        let holds_worker = service.spec.fleet.work_for(job.request.kind).holds_worker;
        if job.stage == Stage::Instance {
            service.fleet.start_calling(job.instance, holds_worker, now);
        }
        let (handle, dependencies) = self.dependencies.insert_reusing();
        (dependencies.own_work, dependencies.holds_worker) = (own_work, holds_worker);
        (dependencies.next_edge, dependencies.failure) = (service.uses.start, None);
        dependencies.loaded = Loaded::Value;
        job.state = JobState::Calling(handle);
        if job.cache != CacheUse::Waits {
            self.start_branches(id, handle, now);
        }
    }

    /// Starts the next edges that go together and that the job needs. With none left, it is done.
    pub(super) fn start_branches(&mut self, id: Handle, handle: Handle, now: Nanos) {
        if self.jobs[id].cache == CacheUse::LoadsForAll {
            self.end_load_if_done(id, handle, now);
        }
        let (job, dependencies) = (&self.jobs[id], &mut self.dependencies[handle]);
        let end = self.services[job.service].uses.end;
        dependencies.branches.clear();
        dependencies.calls.clear();
        while dependencies.next_edge < end && dependencies.failure.is_none() {
            let edge_id = dependencies.next_edge;
            let edge = &self.edges[edge_id];
            if !edge.spec.parallel && !dependencies.branches.is_empty() {
                break;
            }
            if is_needed(edge, job, self.rng) {
                dependencies.branches.push(Branch {
                    edge: edge_id,
                    repeats: 0,
                    open_calls: 0,
                    failed: false,
                });
            }
            dependencies.next_edge = edge_id.next();
        }
        dependencies.open_branches = dependencies.branches.len() as u16;
        if dependencies.branches.is_empty() {
            let (reply, loaded) = (dependencies.failure, dependencies.loaded);
            let reply = &mut reply.unwrap_or(Reply::new(Outcome::OK));
            return match job.stage {
                Stage::Startup => self.end_startup(id, reply.outcome, now),
                Stage::Front | Stage::Instance | Stage::Probe => {
                    self.complete(id, reply, loaded, now)
                }
            };
        }
        for branch in 0..dependencies.open_branches {
            self.fan_out(id, handle, branch, now);
        }
    }

    /// Makes the calls of a branch's next repeat.
    fn fan_out(&mut self, id: Handle, handle: Handle, branch: u16, now: Nanos) {
        let Job { request, instance, service, .. } = self.jobs[id];
        let state = &mut self.dependencies[handle].branches[usize::from(branch)];
        let (edge_id, edge) = (state.edge, &self.edges[state.edge]);
        let (fanout, key) = (edge.spec.fanout, KeyedRng(edge.key).with(state.repeats.into()));
        (state.repeats, state.open_calls) = (state.repeats + 1, fanout);
        let work = self.services[service].spec.fleet.work_for(request.kind);
        let deadline = if work.pass_deadline { request.deadline } else { Nanos::NEVER };
        for copy in 0..fanout {
            let (opened, key) = (self.open_call(id, edge_id, now), key.with(copy.into()));
            let call = &mut self.calls[opened];
            call.rng = request.rng.on(Purpose::Edge).with(key.0);
            // The same in every attempt of the client's call, which wants the same things again.
            call.number = key.with(request.call.into()).0 as u32;
            (call.client, call.branch, call.deadline) =
                (instance, branch, call.deadline.min(deadline));
            let calls = &mut self.dependencies[handle].calls;
            sweep_before_growing(calls, |call| self.calls.contains(*call));
            calls.push(opened);
            self.attempt(opened, now);
        }
    }

    /// Takes the result of one of a job's calls.
    pub(super) fn dependency_answered(
        &mut self,
        id: Handle,
        branch: u16,
        reply: &Reply,
        now: Nanos,
    ) {
        let job = &self.jobs[id];
        let JobState::Calling(handle) = job.state else { return };
        let dependencies = &mut self.dependencies[handle];
        let state = &mut dependencies.branches[usize::from(branch)];
        if !reply.outcome.is_success() {
            let edge = &self.edges[state.edge];
            state.failed = true;
            if edge.spec.on == Trigger::CacheMiss {
                dependencies.loaded = Loaded::Nothing;
            }
            dependencies.failure = dependencies.failure.or(match edge.spec.on_failure {
                OnFailure::Status(status) => {
                    Some(Reply::error(status, ErrorCode::Internal, edge.layer))
                }
                OnFailure::Pass => Some(*reply),
                OnFailure::Ignore => None,
            });
        }
        state.open_calls -= 1;
        if state.open_calls == 0 {
            // At a deadline that was passed down, the caller times out before any reply reaches it.
            let at = now + Nanos((now == job.request.deadline).into());
            self.timers.set(at, Timer::Answered { job: id, branch });
        }
    }

    /// Goes on, now that all calls of a branch's repeat have ended.
    pub(super) fn go_on(&mut self, id: Handle, branch: u16, now: Nanos) {
        let Some(&Job { state: JobState::Calling(handle), service, instance, .. }) =
            self.jobs.get(id)
        else {
            return;
        };
        let dependencies = &mut self.dependencies[handle];
        let state = &dependencies.branches[usize::from(branch)];
        let times = self.edges[state.edge].spec.times;
        if state.repeats < times && !state.failed && dependencies.failure.is_none() {
            return self.fan_out(id, handle, branch, now);
        }
        dependencies.open_branches -= 1;
        if dependencies.open_branches == 0 {
            self.start_branches(id, handle, now);
            self.start_work(service, instance, now);
        }
    }

    /// Hangs up on all that a job still waits for.
    pub(super) fn cancel_dependencies(&mut self, handle: Handle, now: Nanos) {
        // The newest first, so that no connection is handed to a call that is about to be dropped.
        while let Some(call) = self.dependencies[handle].calls.pop() {
            self.cancel_call(call, now);
        }
    }
}

fn is_needed(edge: &Edge, job: &Job, seed: KeyedRng) -> bool {
    let starting = job.stage == Stage::Startup;
    let triggered = match edge.spec.on {
        Trigger::Request => !starting,
        Trigger::CacheMiss => matches!(job.cache, CacheUse::Loads | CacheUse::LoadsForAll),
        Trigger::Startup(_) => starting,
    };
    // Drawn by call, since a retry needs what its first try needed.
    let draw = || seed.on(Purpose::Share).with(edge.key).with(job.request.call.into()).unit();
    triggered
        && edge.spec.carries(job.request.kind)
        && (edge.spec.share >= 1.0 || draw() < edge.spec.share)
}
