//! What the driver and all attempts of one trial share, and how they get a connection.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use tokio::sync::Notify;

use super::addresses::Addresses;
use super::identity::Identity;
use super::pool::{ConnectionStats, Lease, Owner, Pool, SocketPermit};
use super::replay;
use super::routes::{Filling, Routes};
use super::state::{ClientState, DueAttempt};
use crate::engine::live::http::{Connection, Failure, Request, SocketOptions, Target};
use crate::engine::lock;
use crate::model;
use crate::model::settings::{self, Settings};
use crate::policy::outcome::Outcome;
use crate::units::{KeyedRng, Nanos};

pub const NO_REPLY: &str = "the connection was open, but no reply came";

pub struct ClientContext {
    pub state: Mutex<ClientState>,
    pub wake_driver: Notify,
    pub target: Target,
    pub addresses: Arc<Addresses>,
    pub routes: Routes,
    pub identity: Identity,
    /// As they are at the start: what is used here never changes.
    pub settings: Arc<Settings>,
    /// The number, among all clients, of each group's first.
    pub first_clients: Vec<u32>,
    /// The same among the clients that this process keeps, which on a shard are fewer.
    pub first_slots: Vec<u32>,
    pub stats: Arc<ConnectionStats>,
    /// Sets this trial's idempotency keys apart.
    pub nonce: u64,
    /// Attempts that will never reach the server.
    pub lost: AtomicU64,
}

/// How an attempt came by its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Reused,
    Opened,
    /// Another attempt opened it for HTTP/2 while this one waited.
    Joined,
}

impl ClientContext {
    pub fn state(&self) -> MutexGuard<'_, ClientState> {
        lock(&self.state)
    }

    /// Where a client's connections and values are kept.
    pub fn slot(&self, group: u8, client: u32) -> u32 {
        let group = usize::from(group);
        let share = self.settings.groups[group].share;
        self.first_slots[group] + share.slot_of(client - self.first_clients[group])
    }

    pub fn owner(&self, group: u8, client: u32) -> Owner {
        match self.settings.groups[usize::from(group)].connection {
            settings::Connection::PerAttempt => Owner::Nobody,
            // A connection has its client's address, so it cannot be lent.
            settings::Connection::Pooled if self.identity.sources.is_none() => Owner::Group(group),
            _ => Owner::Client(self.slot(group, client)),
        }
    }

    /// The request of an attempt whose route is not fixed. Absent if the attempt has timed out, on
    /// another thread, since it was launched.
    pub fn own_request(
        &self,
        mut state: MutexGuard<ClientState>,
        &DueAttempt { flight, request, .. }: &DueAttempt,
    ) -> Option<Box<Request>> {
        let attempt = state.clients.call_of(flight)?.attempts;
        let filling = self.filling(&state, &request, attempt);
        let row = state.clients.row_of(&request);
        drop(state);
        let filled = self.routes.fill(request.kind, &filling);
        let group = &self.settings.groups[usize::from(request.group)];
        let replayed = row.and_then(|row| replay::request(group, row, &self.target.parts, &filled));
        Some(Box::new(replayed.unwrap_or(filled)))
    }

    pub fn filling(
        &self,
        state: &ClientState,
        request: &model::request::Request,
        attempt: u32,
    ) -> Filling {
        Filling {
            client: request.client + 1,
            call: u64::from(request.call) + 1,
            attempt,
            captured: state.captured(self.slot(request.group, request.client)),
        }
    }

    /// Notes `why` an attempt had not ended when it timed out, or when the run did. With no reason,
    /// it was still connecting.
    pub fn cut_off(&self, send: &DueAttempt, why: Option<&str>) {
        let (mut state, connecting) = (self.state(), why.is_none());
        let why = why.unwrap_or("the server did not take the connection or finish its handshake");
        self.lost.fetch_add(connecting.into(), Relaxed);
        match state.clients.is_in_flight(send.flight) {
            false if connecting => state.generator.connects_unanswered += 1,
            false => state.generator.count_cause(Some(Outcome::Timeout), why),
            // One that is no older than a success can be was only cut off by the end of the run.
            true if state.end - send.due <= state.slowest_success => {}
            true => state.generator.count_cause(None, why),
        }
    }

    /// A connection that is already open, if the pool has one.
    pub fn reuse(&self, pool: &mut Pool, owner: Owner, now: Nanos) -> Option<Lease> {
        if self.target.http2 { pool.take_stream(owner) } else { pool.take_idle(owner, now) }
    }

    /// A new connection. Over HTTP/2, attempts that need one at the same time share it.
    pub async fn connect(&self, owner: Owner, client: u32) -> Result<(Lease, Origin), Failure> {
        if !self.target.http2 {
            let (connection, permit) = self.open(client).await?;
            return Ok((Lease::of_socket(connection, permit), Origin::Opened));
        }
        loop {
            let (shared, place) = self.state().pool.join_opening(owner);
            let mut origin = Origin::Joined;
            let opened = shared.get_or_init(|| async {
                origin = Origin::Opened;
                let (Connection::Http2(ref connection), permit) = self.open(client).await? else {
                    unreachable!("the target speaks HTTP/2")
                };
                self.state().pool.stream_limit = connection.stream_limit();
                Ok((connection.clone(), permit))
            });
            let connection = opened.await.as_ref().map_err(Failure::clone)?.0.clone();
            // The server may allow fewer streams than were expected.
            if place <= connection.stream_limit() {
                return Ok((Lease::of_stream(connection, shared), origin));
            }
        }
    }

    async fn open(&self, client: u32) -> Result<(Connection, SocketPermit), Failure> {
        let source = self.identity.source(client, self.stats.open.load(Relaxed));
        let mut permit = SocketPermit::reserve(&self.stats).ok_or_else(Failure::no_descriptors)?;
        let started = Instant::now();
        let options = SocketOptions { source, closes_abruptly: self.identity.built_in };
        let connection =
            Connection::open_any(&self.target, self.addresses.in_turn(), options).await?;
        self.state().connect_time.record(started.elapsed().into());
        let rng = KeyedRng::new(self.nonce).with(self.stats.opened.fetch_add(1, Relaxed));
        let lifetime = self.target.connection_lifetime.map(|lifetime| lifetime.sample(rng));
        permit.expires = lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime.into()));
        Ok((connection, permit))
    }
}
