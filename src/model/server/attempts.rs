//! A call's attempts along an edge: each takes a connection, and the last gives the job its result.

use super::edge::{Call, CallState, EdgeId, EdgeKind};
use super::job::{Job, JobState, NOWHERE, Parent, is_awaited};
use super::state::{Server, Timer};
use crate::model::caller::{Failure, Progress};
use crate::model::settings::Trigger;
use crate::model::slab::Handle;
use crate::policy::outcome::{CallResult, Outcome};
use crate::policy::queue::QueueSpec;
use crate::policy::reply::{ErrorCode, Reply};
use crate::policy::retry::GiveUp;
use crate::units::{Id, Nanos, Purpose};

impl Server {
    /// A hop or a balancer passes a job on.
    pub(super) fn proxy(&mut self, id: Handle, edge: EdgeId, now: Nanos) {
        let call = self.open_call(id, edge, now);
        self.jobs[id].state = JobState::Proxying(call);
        self.send(call, now);
    }

    /// Opens a call that passes a job's own request on. [`Self::attempt`] sets it going.
    #[inline(always)]
    pub(super) fn open_call(&mut self, id: Handle, edge_id: EdgeId, now: Nanos) -> Handle {
        let (request, edge) = (&self.jobs[id].request, &mut self.edges[edge_id]);
        edge.caller.tally.calls += 1;
        self.calls.insert_with(|| Call {
            job: id,
            state: CallState::Idle,
            rng: request.rng,
            deadline: now + edge.spec.call.deadline,
            number: request.call,
            client: request.client,
            attempts: 0,
            last_instance: NOWHERE,
            tried: 0,
            edge: edge_id,
            branch: 0,
            progress: Progress::default(),
            is_last_try: false,
        })
    }

    /// Makes a call's next attempt, as soon as it has a connection.
    pub(super) fn attempt(&mut self, id: Handle, now: Nanos) {
        let call = &self.calls[id];
        let edge = &self.edges[call.edge];
        if edge.kind != EdgeKind::Dependency
            || call.state == CallState::Connected
            || self.connect(id, now)
        {
            self.send(id, now);
        }
    }

    /// Takes a connection from the call's pool. False if the call must wait for one, or has ended.
    fn connect(&mut self, id: Handle, now: Nanos) -> bool {
        let call = &mut self.calls[id];
        let edge = &mut self.edges[call.edge];
        if edge.pools.len() <= call.client as usize {
            edge.pools.resize_with(call.client as usize + 1, Default::default);
        }
        let pool = &mut edge.pools[call.client as usize];
        if pool.in_use < edge.spec.pool.0 {
            (pool.in_use, call.state) = (pool.in_use + 1, CallState::Connected);
            return true;
        }
        if edge.caller.is_blocked(&edge.spec.call, call.client, call.attempts, now) {
            self.give_up(id, GiveUp::Breaker, now);
        } else {
            pool.waiting.push(&QueueSpec::FIFO, id, now);
            call.state = CallState::WaitingForPool;
            let (until, attempts) =
                (call.deadline.min(now + edge.spec.pool_timeout), call.attempts);
            if until != Nanos::NEVER {
                self.timers.set(until.max(now), Timer::PoolTimeout { call: id, attempts });
            }
        }
        false
    }

    /// Sends one attempt as a job of its own, which may outlive the call.
    #[inline(always)]
    fn send(&mut self, id: Handle, now: Nanos) {
        let call = &mut self.calls[id];
        let (edge_id, edge) = (call.edge, &mut self.edges[call.edge]);
        let (policy, client) = (&edge.spec.call, call.client);
        if let Err(reason) = edge.caller.admit(policy, client, call.attempts, call.deadline, now) {
            return self.give_up(id, reason, now);
        }
        edge.caller.start_attempt(policy, client, &mut call.attempts, now);
        let expires = call.deadline.min(now + policy.timeout);
        let (kind, to, passed_on) = (edge.kind, edge.spec.to, self.jobs[call.job].request);
        let (attempt, job) = self.jobs.open(&passed_on, Parent::Call(id), to);
        let request = &mut job.request;
        if kind == EdgeKind::Dependency {
            (request.rng, request.call) = (call.rng, call.number);
            request.attempt = call.attempts.min(255) as u8;
        }
        if call.attempts > 1 {
            // A proxy's first try keeps the client's draws, to stay paired with variants without it.
            request.rng = call.rng.with(edge.from.0.into()).with(call.attempts.into());
            request.new_connection = false;
        }
        let mut delay = None;
        if kind == EdgeKind::Dependency {
            let idle = &mut edge.pools[client as usize].idle;
            request.new_connection = std::mem::replace(idle, idle.saturating_sub(1)) == 0;
            (request.deadline, request.idempotent) = (expires, false);
            if let Trigger::Startup(Some(kind)) = edge.spec.on {
                let cost = self.settings.kinds[usize::from(kind)].cost;
                (request.kind, request.cost) = (kind, cost.of_call(call.rng));
            }
            if !edge.spec.latency.is_zero() {
                delay = Some(edge.spec.latency.sample(request.rng.on(Purpose::Outbound)));
            }
        } else {
            // A proxy passes the deadline on, as it does any header.
            request.deadline = request.deadline.min(expires);
        }
        let retriable = kind == EdgeKind::Balancer;
        if retriable {
            (job.retriable, job.instance) = (true, call.last_instance);
        }
        job.remote = delay.is_some();
        call.state = CallState::Sent { attempt, at: now };
        if expires != Nanos::NEVER {
            self.call_timeouts
                .push(edge_id.index(), expires, attempt, |id| is_awaited(self.jobs.get(id)));
        }
        match delay {
            Some(delay) => self.timers.set(now + delay, Timer::Arrived(attempt)),
            None if retriable => self.dispatch(attempt, to, now),
            None => self.enter(attempt, now),
        }
    }

    pub(super) fn time_out_attempt(&mut self, now: Nanos) {
        if let Some(attempt) = self.call_timeouts.pop(now, |id| is_awaited(self.jobs.get(id))) {
            self.break_off(attempt, Outcome::Timeout, now);
        }
    }

    /// Ends an awaited attempt before its reply has come.
    pub(super) fn break_off(&mut self, attempt: Handle, outcome: Outcome, now: Nanos) {
        if let Job { parent: Parent::Call(id), instance, .. } = self.jobs[attempt] {
            self.disconnect(attempt, self.calls[id].edge, now);
            self.attempt_ended(id, &mut Reply::new(outcome), instance, now);
        }
    }

    /// Closes an attempt's connection. The service hears of it as fast as it heard of the request.
    fn disconnect(&mut self, attempt: Handle, edge: EdgeId, now: Nanos) {
        let job = &mut self.jobs[attempt];
        if !job.remote {
            return self.depart(attempt, now);
        }
        job.parent = Parent::Leaving;
        let latency = &self.edges[edge].spec.latency;
        let delay = latency.sample(job.request.rng.on(Purpose::Outbound));
        self.timers.set(now + delay, Timer::Departed(attempt));
    }

    /// Handles the end of an attempt that went to `instance`.
    pub(super) fn attempt_ended(
        &mut self,
        id: Handle,
        reply: &mut Reply,
        instance: u32,
        now: Nanos,
    ) {
        let call = &mut self.calls[id];
        let CallState::Sent { at: sent, .. } = call.state else { return };
        let (edge_id, client) = (call.edge, call.client);
        let edge = &mut self.edges[edge_id];
        let policy = &edge.spec.call;
        let succeeded = reply.outcome.is_success();
        edge.caller.end_attempt(policy, client, reply, sent, now);
        (call.state, call.last_instance) = (CallState::Idle, instance);
        let retry = (!succeeded).then(|| {
            if call.is_last_try {
                edge.caller.tally.count_failure(reply);
                return Err(GiveUp::Attempts);
            }
            let rng =
                call.rng.on(Purpose::Extra).with(edge.from.0.into()).with(call.attempts.into());
            let failure =
                Failure { reply, attempt: call.attempts, rng, sent, deadline: call.deadline };
            edge.caller.retry_time(
                policy,
                client,
                failure,
                &mut call.progress,
                || now.0 as i64,
                now,
            )
        });
        if edge.kind == EdgeKind::Dependency {
            edge.pools[client as usize].idle +=
                u32::from(matches!(reply.outcome, Outcome::Status(_)));
            self.release_connection(edge_id, client, now);
        } else if edge.kind == EdgeKind::Balancer
            && reply.outcome != Outcome::LocalError
            && self.services[edge.from].spec.balancer.outlier.is_some()
        {
            let from = edge.from;
            self.watch_try(from, instance, reply.outcome, matches!(retry, Some(Ok(_))), now);
        }
        match retry.transpose() {
            Ok(Some(at)) => self.timers.set(at, Timer::Attempt(id)),
            ended => self.end_call(id, reply, ended.map(drop), now),
        }
    }

    pub(super) fn time_out_of_pool(&mut self, id: Handle, attempts: u32, now: Nanos) {
        let waits =
            |call: &&Call| (call.state, call.attempts) == (CallState::WaitingForPool, attempts);
        if let Some(call) = self.calls.get(id).filter(waits) {
            let reason = if now >= call.deadline { GiveUp::Deadline } else { GiveUp::Throttled };
            self.give_up(id, reason, now);
        }
    }

    /// Ends a call whose next attempt cannot be sent.
    #[cold]
    fn give_up(&mut self, id: Handle, reason: GiveUp, now: Nanos) {
        self.leave_pool(id, now);
        let layer = self.edges[self.calls[id].edge].layer;
        let mut reply = match reason {
            GiveUp::Deadline => Reply::new(Outcome::Timeout),
            _ => Reply::error(503, ErrorCode::Overloaded, layer),
        };
        self.end_call(id, &mut reply, Err(reason), now);
    }

    #[inline(always)]
    fn end_call(&mut self, id: Handle, reply: &mut Reply, result: Result<(), GiveUp>, now: Nanos) {
        let Some(call) = self.calls.discard(id) else { return };
        let edge = &mut self.edges[call.edge];
        match result {
            Ok(()) => edge.caller.tally.succeeded += 1,
            Err(reason) => edge.caller.tally.count_giving_up(reason),
        }
        edge.relay(reply);
        let ended =
            if reply.outcome.is_success() { CallResult::Succeeded } else { CallResult::Failed };
        edge.caller.end_call(
            &edge.spec.call,
            call.client,
            call.attempts,
            &call.progress,
            ended,
            now,
        );
        let (job, branch, instance) = (call.job, call.branch, call.last_instance);
        match edge.kind {
            EdgeKind::Balancer | EdgeKind::Hop => {
                // A handshake's connection stays on the instance that served it.
                self.jobs[job].instance = instance;
                self.finish(job, reply, now)
            }
            EdgeKind::Dependency => self.dependency_answered(job, branch, reply, now),
        }
    }

    /// Drops a call whose job no longer wants it, if it is still open.
    pub(super) fn cancel_call(&mut self, id: Handle, now: Nanos) {
        let Some(&call) = self.calls.get(id) else { return };
        self.leave_pool(id, now);
        self.calls.discard(id);
        let edge = &mut self.edges[call.edge];
        edge.cancelled_calls += 1;
        let Call { client, attempts, ref progress, .. } = call;
        edge.caller.end_call(&edge.spec.call, client, attempts, progress, CallResult::Failed, now);
        if let CallState::Sent { attempt, at } = call.state {
            edge.cancelled_attempts += 1;
            edge.caller.cancel_attempt(&edge.spec.call, call.client, at);
            self.disconnect(attempt, call.edge, now);
        }
    }

    /// Gives up a call's connection, or its place in the wait for one.
    fn leave_pool(&mut self, id: Handle, now: Nanos) {
        let call = &mut self.calls[id];
        let (edge_id, client) = (call.edge, call.client);
        let edge = &mut self.edges[edge_id];
        match std::mem::replace(&mut call.state, CallState::Idle) {
            _ if edge.kind != EdgeKind::Dependency => {}
            CallState::Idle => {}
            CallState::WaitingForPool => {
                edge.pools[client as usize].waiting.one_left(|id| is_waiting(self.calls.get(*id)))
            }
            CallState::Connected | CallState::Sent { .. } => {
                self.release_connection(edge_id, client, now)
            }
        }
    }

    #[inline]
    fn release_connection(&mut self, edge: EdgeId, instance: u32, now: Nanos) {
        self.edges[edge].pools[instance as usize].in_use -= 1;
        self.hand_out_connections(edge, instance as usize, now);
    }

    /// Gives a pool's free connections to the calls that have waited longest.
    #[inline]
    pub(super) fn hand_out_connections(&mut self, edge: EdgeId, instance: usize, now: Nanos) {
        let edge = &mut self.edges[edge];
        let pool = &mut edge.pools[instance];
        while pool.in_use < edge.spec.pool.0
            && let Some(id) =
                pool.waiting.pop(&QueueSpec::FIFO, now, |id| is_waiting(self.calls.get(*id)))
        {
            pool.in_use += 1;
            self.calls[id].state = CallState::Connected;
            self.timers.set(now, Timer::Attempt(id));
        }
    }
}

fn is_waiting(call: Option<&Call>) -> bool {
    call.is_some_and(|call| call.state == CallState::WaitingForPool)
}
