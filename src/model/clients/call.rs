//! One call's state, kept small because millions sleep at once.

use crate::model::caller::Progress;
use crate::model::settings::Shard;
use crate::model::timer_wheel::TieBreak;
use crate::units::{KeyedRng, Nanos};

/// What a sleeping call is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Its arrival, after which its source makes the next.
    Arrival,
    /// Its arrival, which leads to no other: an open loop's call, or a burst's.
    Extra,
    /// Its arrival, because the server dropped the client's connection.
    Reconnect,
    /// Its arrival, because the call before it in a `then` chain has succeeded.
    Then,
    /// The first attempt of a connected client's call, which came due when it lost its connection.
    Offline,
    Retry,
    /// The permit under the in-flight cap that it has just been given.
    Permit,
    /// Its turn at the client's own rate limit.
    Throttle,
    /// Its end, since the login that it waited for has failed.
    FailedLogin,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub due: Nanos,
    pub rng: KeyedRng,
    /// Its place in the order of arrival, from 0. Shards take the numbers in turn. Until a
    /// trace's call has arrived, it is its row instead, from 1.
    pub number: u32,
    /// Its slot in the group, which is its number unless the run is sharded.
    pub client: u32,
    /// Attempts sent so far.
    pub attempts: u32,
    /// Attempts refused for the client's pace, not yet added to the client's own count.
    pub throttled: u8,
    pub group: u8,
    /// Its place among the kinds of request. Drawn when the call arrives.
    pub kind: u8,
    pub wait: Wait,
    pub(super) progress: Progress,
    /// Whether it came from a closed loop, which goes on when it ends.
    pub(super) looping: bool,
}

const _: () = assert!(size_of::<Call>() <= 40);

impl Call {
    #[inline]
    pub fn new(group: u8, client: u32, rng: KeyedRng, due: Nanos, wait: Wait) -> Self {
        Self {
            due,
            rng,
            number: 0,
            client,
            attempts: 0,
            throttled: 0,
            group,
            wait,
            kind: 0,
            progress: Progress::default(),
            looping: false,
        }
    }

    /// The randomness of the latest attempt.
    #[inline]
    pub fn attempt_rng(&self) -> KeyedRng {
        self.rng.with(self.attempts.into())
    }

    /// Whether it arrives by itself. One that a reconnect or another call leads to has been given
    /// its kind, and counted among its client's open calls, already.
    #[inline]
    pub(super) fn is_spontaneous(&self) -> bool {
        matches!(self.wait, Wait::Arrival | Wait::Extra)
    }

    pub fn has_arrived(&self) -> bool {
        matches!(
            self.wait,
            Wait::Offline | Wait::Retry | Wait::Permit | Wait::Throttle | Wait::FailedLogin
        )
    }
}

impl TieBreak for Call {
    /// The order is drawn afresh for each attempt, so no client or group is always first.
    #[inline]
    fn tie(&self) -> u64 {
        self.attempt_rng().0
    }
}

/// Numbers calls as they arrive, so that no two shards give out the same.
#[derive(Debug)]
pub struct CallNumbers {
    next: u32,
    step: u32,
}

impl CallNumbers {
    pub fn new(shard: Shard) -> Self {
        Self { next: shard.index(), step: shard.count() }
    }

    #[inline]
    pub fn take(&mut self) -> u32 {
        let following = self.next.wrapping_add(self.step);
        std::mem::replace(&mut self.next, following)
    }
}
