//! An attempt, as the server is told of it.

use crate::units::{KeyedRng, Nanos};

/// The group and the kind of a request that an instance makes as it starts.
pub const NONE: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// This attempt's own randomness, the same in every variant.
    pub rng: KeyedRng,
    /// When its caller will stop waiting.
    pub deadline: Nanos,
    /// Numbered across all groups.
    pub client: u32,
    /// The same for all attempts of one call. Clients' calls are numbered in order of arrival.
    pub call: u32,
    /// Its call's, which the requests that it leads to have too.
    pub cost: u32,
    pub group: u8,
    pub kind: u8,
    /// Its place in its call, from 1 and up to 255. A proxy passes it on unchanged.
    pub attempt: u8,
    /// Whether the caller had to connect for it.
    pub new_connection: bool,
    /// Whether it carries an idempotency key.
    pub idempotent: bool,
    /// Whether the client's key is empty, which nginx does not limit.
    pub keyless: bool,
    /// Whether its connection stays open if it succeeds, as a WebSocket's does.
    pub handshake: bool,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            rng: KeyedRng::default(),
            deadline: Nanos::NEVER,
            client: 0,
            call: 0,
            cost: 1,
            group: 0,
            kind: 0,
            attempt: 1,
            new_connection: false,
            idempotent: false,
            keyless: false,
            handshake: false,
        }
    }
}
