//! What the clients' side of the proxy and the upstream's side share.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::Receiver;

use super::outgoing::Outgoing;
use super::upstream::{IdleConnections, Upstream};
use crate::engine::live::channel::ServerHealth;
use crate::engine::live::http::Failure;
use crate::engine::live::server::handler::ServerContext;
use crate::engine::live::server::message::Headers;
use crate::engine::live::server::upgraded::Tunnel;
use crate::model::server::Server;
use crate::scenario::keys::http::HttpSpec;

/// Requests whose clients have gone are kept for the upstream up to this much in all.
const UNWANTED_BYTES: usize = 64 << 20;

pub struct Proxy<D> {
    pub context: Rc<ServerContext<D>>,
    pub upstream: Upstream,
    pub kinds: Arc<[HttpSpec]>,
    pub health: Rc<RefCell<ServerHealth>>,
    /// One for each try at the upstream, so that some are left for the results' files.
    pub descriptors: Arc<Semaphore>,
    pub idle: RefCell<IdleConnections>,
    pub requests: RefCell<Requests>,
}

/// The start of a real answer.
pub struct Answer {
    pub headers: Headers,
    pub body: Vec<u8>,
    pub needs_rewriting: bool,
    pub is_event_stream: bool,
    pub rest: Rest,
}

/// What follows the start of an answer.
pub enum Rest {
    Nothing,
    Body(Receiver<Piece>),
    /// The events that a handshake asked for.
    Events(Receiver<Piece>),
    Tunnel(Box<Tunnel>),
}

pub enum Piece {
    More(Bytes),
    Last(Bytes),
    Broken(Failure),
}

/// The requests that the model may ask to have sent, by the `call` that it knows them by.
#[derive(Default)]
pub struct Requests {
    last_call: u32,
    open: FxHashMap<u32, OpenRequest>,
    /// Nobody waits for these, but a queue may still hold them.
    unwanted: FxHashMap<u32, Rc<Outgoing>>,
    unwanted_bytes: usize,
}

struct OpenRequest {
    request: Rc<Outgoing>,
    /// What the latest try at it has brought.
    answer: Option<Result<Answer, Failure>>,
}

impl Requests {
    pub fn open(&mut self, request: Rc<Outgoing>) -> u32 {
        self.last_call = self.last_call.wrapping_add(1);
        self.open.insert(self.last_call, OpenRequest { request, answer: None });
        self.last_call
    }

    /// The request, for a try that replaces any earlier one.
    pub fn begin_try(&mut self, call: u32) -> Option<Rc<Outgoing>> {
        let Some(open) = self.open.get_mut(&call) else { return self.unwanted.get(&call).cloned() };
        open.answer = None;
        Some(Rc::clone(&open.request))
    }

    pub fn set_answer(&mut self, call: u32, answer: Result<Answer, Failure>) {
        if let Some(open) = self.open.get_mut(&call) {
            open.answer = Some(answer);
        }
    }

    /// Its client waits no longer. With `may_be_sent`, it is kept if there is room.
    pub fn close(&mut self, call: u32, may_be_sent: bool) -> Option<Result<Answer, Failure>> {
        let OpenRequest { request, answer } = self.open.remove(&call)?;
        if may_be_sent && request.stream.is_none() && self.unwanted_bytes < UNWANTED_BYTES {
            self.unwanted_bytes += size(&request);
            self.unwanted.insert(call, request);
        }
        answer
    }

    /// Forgets the unwanted ones that the model no longer has.
    pub fn sweep(&mut self, server: &Server) {
        if !self.unwanted.is_empty() {
            let held: FxHashSet<u32> = server.calls_held().collect();
            self.unwanted.retain(|call, _| held.contains(call));
            self.unwanted_bytes = self.unwanted.values().map(|request| size(request)).sum();
        }
    }
}

/// With its place in the table.
fn size(request: &Outgoing) -> usize {
    request.bytes.capacity() + 128
}
