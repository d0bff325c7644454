//! Which attempt of its call an external client's request is, for `fail_first`.
//!
//! A wrong guess must never fail a call for ever, so this counts every request that could be one
//! call's, where the conduct report counts only what it is sure of.

use std::hash::BuildHasher;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::conduct::{followed, retry_count};
use super::head::Head;

pub struct AttemptNumbers {
    so_far: LruCache<u64, u8, FxBuildHasher>,
}

/// A call without an idempotency key. Once it has ended, its URL begins a new one.
#[derive(Clone, Copy, Debug)]
pub struct UnkeyedCall(u64);

impl AttemptNumbers {
    pub fn new() -> Self {
        Self { so_far: followed() }
    }

    /// `client` and `idempotency_key` are hashes.
    pub fn next(
        &mut self,
        head: &Head,
        client: u64,
        idempotency_key: Option<u64>,
    ) -> (u8, Option<UnkeyedCall>) {
        if let Some(retries) = retry_count(head) {
            return (u8::saturating_add(retries, 1), None);
        }
        let url = (client, head.method, head.path, head.query);
        let call = idempotency_key.unwrap_or_else(|| FxBuildHasher.hash_one(url));
        let count = self.so_far.get_or_insert_mut(call, || 0);
        *count = count.saturating_add(1);
        (*count, idempotency_key.is_none().then_some(UnkeyedCall(call)))
    }

    pub fn ended(&mut self, call: UnkeyedCall) {
        self.so_far.pop(&call.0);
    }
}
