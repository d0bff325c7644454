//! What the server remembers about one connection.

use std::cell::{Cell, OnceCell};
use std::net::IpAddr;

use crate::model::slab::Handle;
use crate::units::Nanos;

#[derive(Debug)]
pub struct Peer {
    /// Its place among the open connections.
    pub socket: Handle,
    /// The model's name for it, while an instance holds it.
    pub held: Cell<Option<Handle>>,
    pub address: IpAddr,
    pub address_hash: OnceCell<u64>,
    pub address_text: OnceCell<Box<str>>,
    /// Requests taken from it so far.
    pub requests: Cell<u64>,
    /// When it last had an answer or sent some of a request; `Nanos::NEVER` while it waits for one.
    pub idle_since: Cell<Nanos>,
    /// Since when it has not taken the last piece of a streamed reply, if it has not.
    pub unread_since: Cell<Nanos>,
    /// Why the server closed it, if it did.
    pub closed_by: Cell<Option<&'static str>>,
}

impl Peer {
    pub fn new(socket: Handle, address: IpAddr, now: Nanos) -> Self {
        Self {
            socket,
            held: Cell::new(None),
            address,
            address_hash: OnceCell::new(),
            address_text: OnceCell::new(),
            requests: Cell::new(0),
            idle_since: Cell::new(now),
            unread_since: Cell::new(Nanos::NEVER),
            closed_by: Cell::new(None),
        }
    }
}
