//! A client whose login has expired logs in again, and then repeats the call that found that out.
//!
//! As in the interceptors of real clients, there is one login at a time, for which all of the
//! client's refused calls wait, and no call is repeated twice.

use rustc_hash::{FxHashMap, FxHashSet};

use super::call::{Call, Wait};
use crate::model::timer_wheel::TimerWheel;
use crate::units::{KeyedRng, Nanos, Purpose};

#[derive(Debug, Default)]
pub struct Logins {
    /// Only for the clients that have had to log in again.
    by_client: FxHashMap<u32, Renewal>,
    /// The numbers of the calls under way that have had their repeat.
    repeated: FxHashSet<u32>,
    pub begun: u64,
}

#[derive(Debug, Default)]
struct Renewal {
    /// The call that is logging in, known by its randomness.
    login: Option<KeyedRng>,
    waiting: Vec<Call>,
    /// When the last one succeeded.
    renewed: Nanos,
}

/// What a client does about a call that was refused for its login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    /// The call waits for a new one, which logs in.
    LogIn,
    /// It waits for a login that is under way, or is repeated under one that has come since.
    Repeat,
    Fail,
}

/// How a call has ended.
#[derive(Clone, Copy, Debug)]
pub enum Ended {
    Succeeded,
    /// It has succeeded, and leads to the call with this randomness.
    Then(KeyedRng),
    Failed,
}

impl Logins {
    /// The refused attempt was `sent` then. `kind` is that of a login.
    pub fn refused(
        &mut self,
        call: &Call,
        kind: u8,
        sent: Nanos,
        now: Nanos,
        timers: &mut TimerWheel<Call>,
    ) -> Response {
        if call.kind == kind || self.is_logging_in(call) || !self.repeated.insert(call.number) {
            return Response::Fail;
        }
        let (renewal, repeat) =
            (self.by_client.entry(call.client).or_default(), Call { wait: Wait::Retry, ..*call });
        if renewal.login.is_none() && sent < renewal.renewed {
            timers.push(now, repeat);
            return Response::Repeat;
        }
        renewal.waiting.push(repeat);
        if renewal.login.is_some() {
            return Response::Repeat;
        }
        let rng = *renewal.login.insert(call.rng.on(Purpose::Identity));
        timers.push(now, Call { kind, ..Call::new(call.group, call.client, rng, now, Wait::Then) });
        self.begun += 1;
        Response::LogIn
    }

    /// Whether it is a call that others wait for.
    pub fn is_logging_in(&self, call: &Call) -> bool {
        self.by_client.get(&call.client).is_some_and(|renewal| renewal.login == Some(call.rng))
    }

    /// Wakes the calls that waited for this one. They fail if it has.
    pub fn ended(&mut self, call: &Call, ended: Ended, now: Nanos, timers: &mut TimerWheel<Call>) {
        self.repeated.remove(&call.number);
        let renewal = self.by_client.get_mut(&call.client);
        let Some(renewal) = renewal.filter(|it| it.login == Some(call.rng)) else { return };
        let wait = match ended {
            Ended::Then(next) => return renewal.login = Some(next),
            Ended::Succeeded => {
                renewal.renewed = now;
                Wait::Retry
            }
            Ended::Failed => Wait::FailedLogin,
        };
        renewal.login = None;
        renewal.waiting.drain(..).for_each(|call| timers.push(now, Call { wait, ..call }));
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Call> {
        self.by_client.values().flat_map(|renewal| &renewal.waiting)
    }
}
