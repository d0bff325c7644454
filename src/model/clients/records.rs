//! What became of each client's calls.

use serde::{Deserialize, Serialize};

use super::call::Call;
use crate::policy::outcome::CallResult;

/// Updates that are made together, so that their waits for memory overlap.
const BATCH: usize = 64;

/// One client's own record, over its calls that have been closed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientRecord {
    pub calls: u32,
    pub succeeded: u32,
    pub attempts: u32,
    pub throttled: u32,
}

impl ClientRecord {
    #[inline]
    pub fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.succeeded += more.succeeded;
        self.attempts = self.attempts.saturating_add(more.attempts);
        self.throttled = self.throttled.saturating_add(more.throttled);
    }
}

#[derive(Debug, Default)]
pub struct Records {
    by_client: Vec<ClientRecord>,
    to_add: Vec<(u32, ClientRecord)>,
}

impl Records {
    pub fn new(clients: u32) -> Self {
        Self { by_client: vec![ClientRecord::default(); clients as usize], to_add: Vec::new() }
    }

    #[inline]
    pub fn close(&mut self, call: &Call, result: CallResult) {
        let (attempts, throttled) = (call.attempts, call.throttled.into());
        self.add(
            call.client,
            ClientRecord { calls: 1, succeeded: result.is_success().into(), attempts, throttled },
        );
    }

    /// Takes over a call's count of throttled attempts before it overflows.
    #[cold]
    pub fn take_throttled(&mut self, call: &mut Call) {
        let throttled = std::mem::take(&mut call.throttled).into();
        self.add(call.client, ClientRecord { throttled, ..ClientRecord::default() });
    }

    pub fn finish(mut self) -> Vec<ClientRecord> {
        self.flush();
        self.by_client
    }

    #[inline]
    fn add(&mut self, client: u32, more: ClientRecord) {
        self.to_add.push((client, more));
        if self.to_add.len() == BATCH {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        for (client, more) in self.to_add.drain(..) {
            self.by_client[client as usize].add(more);
        }
    }
}
