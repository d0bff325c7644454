//! A client's call from arrival to end: what clients do on top of the rules of any caller.

use super::call::{Call, CallNumbers, Wait};
use super::group::Group;
use super::logins::{Ended, Response};
use crate::model::caller::{Failure, is_distress};
use crate::model::request::Request;
use crate::model::settings::{Connection, GroupSpec};
use crate::model::timer_wheel::TimerWheel;
use crate::policy::outcome::{CallResult, any_matches};
use crate::policy::reply::Reply;
use crate::policy::retry::GiveUp;
use crate::units::{Nanos, Purpose};

impl Group {
    /// Wakes a call, numbering it if it is new. True if it may send now; false if it waits again.
    #[inline(always)]
    pub fn wake(
        &mut self,
        spec: &GroupSpec,
        call: &mut Call,
        cost: u32,
        numbers: &mut CallNumbers,
        now: Nanos,
        timers: &mut TimerWheel<Call>,
    ) -> Result<bool, GiveUp> {
        if call.has_arrived() && call.wait != Wait::Offline {
            self.waiting -= u64::from(call.attempts > 0);
            if call.wait == Wait::FailedLogin {
                return Err(GiveUp::NotRetryable);
            }
        } else {
            if call.wait == Wait::Offline {
                // It has been counted, but has no permit yet.
                call.wait = Wait::Reconnect;
            } else {
                if call.wait == Wait::Arrival {
                    self.source.arrive(spec, call, timers);
                }
                if spec.reconnect.is_some() && call.is_spontaneous() {
                    *self.open_calls.at(call.client.into()) += 1;
                }
                self.caller.tally.calls += 1;
                call.number = numbers.take();
            }
            // The calls that wait for a login may hold every permit, so it needs none.
            if let Some(cap) = &spec.in_flight
                && !self.logins.is_logging_in(call)
            {
                let queue = self.cap_queues.at(cap.scope.key(call.client));
                if queue.active >= cap.max {
                    if !cap.wait {
                        return Err(GiveUp::Throttled);
                    }
                    queue.waiting.push_back(*call);
                    return Ok(false);
                }
                (queue.active, call.wait) = (queue.active + 1, Wait::Permit);
            }
        }
        let deadline = call.due + spec.call.deadline;
        if let Some(throttle) = &spec.throttle
            && call.wait != Wait::Throttle
            && now < deadline
        {
            let turn = self
                .throttle
                .turn(throttle, call.client, cost, now, deadline, call.attempt_rng())
                .ok_or(GiveUp::Throttled)?;
            if turn > now {
                self.waiting += u64::from(call.attempts > 0);
                timers.push(turn.min(deadline), Call { wait: Wait::Throttle, ..*call });
                return Ok(false);
            }
        }
        self.caller.admit(&spec.call, call.client, call.attempts, deadline, now).map(|()| true)
    }

    /// Counts a call's next attempt, and gives its request.
    #[inline(always)]
    pub fn attempt(&mut self, spec: &GroupSpec, call: &mut Call, cost: u32, now: Nanos) -> Request {
        self.caller.start_attempt(&spec.call, call.client, &mut call.attempts, now);
        let client = spec.share.client(call.client);
        let handshake = spec.handshake_kind() == Some(call.kind);
        Request {
            handshake,
            rng: call.attempt_rng(),
            deadline: (call.due + spec.call.deadline).min(now + spec.call.timeout),
            client: self.first_client + client,
            call: call.number,
            cost,
            group: call.group,
            kind: call.kind,
            attempt: call.attempts.min(255) as u8,
            new_connection: handshake || self.take_connection(spec, call.client),
            idempotent: spec.idempotency_key,
            keyless: client >= self.first_keyless,
        }
    }

    /// Closes a call, and wakes whatever waited for that. A success may lead to a call of another kind.
    #[inline(always)]
    pub fn end(
        &mut self,
        spec: &GroupSpec,
        call: &Call,
        result: Result<Option<u8>, GiveUp>,
        now: Nanos,
        timers: &mut TimerWheel<Call>,
    ) {
        match result {
            Ok(_) => self.caller.tally.succeeded += 1,
            Err(reason) => self.caller.tally.count_giving_up(reason),
        }
        let ended = CallResult::of(&result);
        self.records.close(call, ended);
        if let Some(presence) = &mut self.presence
            && spec.handshake_kind() == Some(call.kind)
        {
            match result {
                Ok(_) => presence.regain(call.client, call.due, now),
                Err(_) => presence.strand(call.client, now),
            }
        }
        if !self.rows.is_empty() {
            self.rows.remove(&call.number);
        }
        self.caller.end_call(&spec.call, call.client, call.attempts, &call.progress, ended, now);
        let was_awaited = spec.first_kind.is_some() && self.track_login(call, result, now, timers);
        if let Ok(Some(kind)) = result {
            let rng = call.rng.on(Purpose::Then);
            let next = Call::new(call.group, call.client, rng, now, Wait::Then);
            timers.push(now, Call { kind, looping: call.looping, ..next });
        } else {
            if spec.reconnect.is_some() {
                *self.open_calls.at(call.client.into()) -= 1;
            }
            if call.looping {
                self.source.think(spec, call, now, timers);
            }
        }
        // Only a call that the cap turned away ends without a permit.
        if let Some(cap) = spec.in_flight.as_ref().filter(|_| call.has_arrived() && !was_awaited) {
            let queue = self.cap_queues.at(cap.scope.key(call.client));
            match queue.waiting.pop_front() {
                Some(next) => timers.push(now, Call { wait: Wait::Permit, ..next }),
                None => queue.active -= 1,
            }
        }
    }

    /// Notes what a call's end means for its client's login. True if other calls waited for it.
    #[inline(never)]
    fn track_login(
        &mut self,
        call: &Call,
        result: Result<Option<u8>, GiveUp>,
        now: Nanos,
        timers: &mut TimerWheel<Call>,
    ) -> bool {
        let (was_awaited, past_first) =
            (self.logins.is_logging_in(call), self.past_first.at(call.client.into()));
        let ended = match result {
            Ok(Some(_)) => Ended::Then(call.rng.on(Purpose::Then)),
            Ok(None) => {
                *past_first = true;
                Ended::Succeeded
            }
            Err(_) => {
                *past_first &= !was_awaited;
                Ended::Failed
            }
        };
        self.logins.ended(call, ended, now, timers);
        was_awaited
    }

    /// Whether a failure shows that the client's login has expired, so that its call is to be
    /// repeated after another. If so, the failure is counted.
    #[inline(never)]
    pub fn waits_for_login(
        &mut self,
        spec: &GroupSpec,
        call: &Call,
        reply: &Reply,
        sent: Nanos,
        now: Nanos,
        timers: &mut TimerWheel<Call>,
    ) -> bool {
        let has_expired = any_matches(&spec.login_again_on, reply.outcome)
            && *self.past_first.at(call.client.into());
        let Some(kind) = spec.first_kind.filter(|_| has_expired) else { return false };
        match self.logins.refused(call, kind, sent, now, timers) {
            Response::Fail => return false,
            Response::LogIn if spec.reconnect.is_some() => {
                *self.open_calls.at(call.client.into()) += 1
            }
            Response::LogIn | Response::Repeat => {}
        }
        self.caller.tally.count_failure(reply);
        self.waiting += 1;
        true
    }

    /// Takes a free connection. True if there was none and the client must connect.
    #[inline]
    fn take_connection(&mut self, spec: &GroupSpec, client: u32) -> bool {
        self.idle_of(spec, client)
            .is_none_or(|idle| std::mem::replace(idle, idle.saturating_sub(1)) == 0)
    }

    #[inline]
    fn idle_of(&mut self, spec: &GroupSpec, client: u32) -> Option<&mut u32> {
        match spec.connection {
            Connection::Pooled => Some(self.idle_connections.at(0)),
            Connection::PerClient => Some(self.idle_connections.at(client.into())),
            Connection::PerAttempt => None,
        }
    }

    /// Counts the end of an attempt.
    #[inline(always)]
    pub fn record(
        &mut self,
        spec: &GroupSpec,
        call: &Call,
        reply: &Reply,
        sent: Nanos,
        now: Nanos,
    ) {
        let outcome = reply.outcome;
        self.caller.end_attempt(&spec.call, call.client, reply, sent, now);
        // HTTP/1.1 can abandon a request only by closing its connection.
        if let (Some(_), Some(idle)) = (outcome.status(), self.idle_of(spec, call.client)) {
            *idle += u32::from(spec.handshake_kind() != Some(call.kind));
        }
        if let Some(throttle) = &spec.throttle {
            self.throttle.record(throttle, call.client, !is_distress(reply), now);
        }
    }

    /// Counts a failure, and says when its call tries again or why it does not.
    #[inline(always)]
    pub fn retry_time(
        &mut self,
        spec: &GroupSpec,
        call: &mut Call,
        reply: &Reply,
        sent: Nanos,
        now: Nanos,
    ) -> Result<Nanos, GiveUp> {
        call.throttled += u8::from(reply.is_throttle());
        if call.throttled == u8::MAX {
            self.records.take_throttled(call);
        }
        let (source, client) = (&self.source, call.client);
        let skew = || spec.clock_skew.sample(source.client_rng(spec, client).on(Purpose::Skew));
        let clock = || (now.0 as i64).saturating_add(skew());
        let deadline = call.due + spec.call.deadline;
        let failure =
            Failure { reply, attempt: call.attempts, rng: call.attempt_rng(), sent, deadline };
        self.caller.retry_time(&spec.call, client, failure, &mut call.progress, clock, now)
    }
}
