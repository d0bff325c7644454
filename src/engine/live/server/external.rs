//! The external clients of `serve`. Each of their requests is recorded as a call of one attempt.
//!
//! Keys are kept only as hashes, and only the latest, so clients cost bounded memory and no
//! header's value is ever stored.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::rc::Rc;

use http::HeaderName;
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::attempts::{AttemptNumbers, UnkeyedCall};
use super::conduct::{Conduct, OpenRequest, is_final};
use super::driver::ServerDriver;
use super::handshake::Handshake;
use super::head::Head;
use super::identifier::{ClientIdentifier, ReportKind};
use super::kinds::Kinds;
use super::peer::Peer;
use crate::engine::live::channel::ClientReport;
use crate::engine::live::http::IDEMPOTENCY_KEY;
use crate::metrics::{AttemptLog, AttemptRow, ClientRecorder, Generator, Plan};
use crate::model::clients::GroupState;
use crate::model::request::Request;
use crate::policy::limit::LimitKey;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::scenario::Variant;
use crate::units::{KeyedRng, Nanos};

/// Clients, and idempotency keys, that are remembered. The least recently seen is forgotten.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(200_000).unwrap();

/// What tells one client from another.
#[derive(Clone, Debug)]
pub enum ClientKey {
    Address,
    Header(HeaderName),
}

type Numbers = LruCache<u64, u32, FxBuildHasher>;

pub struct ExternalClients {
    key: ClientKey,
    hasher: RandomState,
    rng: KeyedRng,
    clients: Numbers,
    keyed_calls: Numbers,
    /// Only where a limit asks which attempt a request is.
    attempts: Option<AttemptNumbers>,
    requests: u64,
    group_names: Vec<String>,
    kinds: Kinds,
    groups: Vec<GroupState>,
    outcomes: Vec<(Outcome, u64)>,
    recorder: ClientRecorder,
    reports: u64,
    /// Whether any client has held a connection.
    has_held: bool,
    /// Requests that are open at the end have not failed.
    ended: bool,
    pub conduct: Conduct,
}

pub struct ExternalRequest {
    row: AttemptRow,
    open_request: OpenRequest,
    unkeyed: Option<UnkeyedCall>,
}

impl ExternalClients {
    pub fn new(variant: &Variant, seed: u64, key: ClientKey, log: Option<AttemptLog>) -> Self {
        let plan = &variant.plan;
        let mut limits = variant.timeline.settings().flat_map(|settings| settings.all_limits());
        Self {
            key,
            hasher: RandomState::new(),
            rng: KeyedRng::new(seed),
            clients: Numbers::unbounded_with_hasher(FxBuildHasher),
            keyed_calls: Numbers::unbounded_with_hasher(FxBuildHasher),
            attempts: limits.any(|limit| limit.key == LimitKey::Call).then(AttemptNumbers::new),
            requests: 0,
            group_names: plan.groups.clone(),
            groups: vec![GroupState::default(); plan.groups.len()],
            kinds: Kinds::new(&variant.http),
            outcomes: Vec::new(),
            // Kinds are recorded by call, and a server sees no calls.
            recorder: ClientRecorder::new(&Plan { segments: Vec::new(), ..plan.clone() }, log),
            reports: 0,
            has_held: false,
            ended: false,
            conduct: Conduct::default(),
        }
    }

    fn close_bins_until(&mut self, now: Nanos) {
        while self.recorder.next_mark() <= now {
            self.recorder.mark_with(self.groups.clone());
        }
    }

    /// The client's number, which a forgotten client gives up with all that the limits knew of it.
    fn client_number(&mut self, hash: u64, driver: &mut ServerDriver) -> u32 {
        if let Some(number) = self.clients.get(&hash) {
            return *number;
        }
        let forgotten =
            if self.clients.len() < REMEMBERED.get() { None } else { self.clients.pop_lru() };
        let number = forgotten.map_or(self.clients.len() as u32, |(_, number)| number);
        if forgotten.is_some() {
            driver.server.forget_client(number);
        }
        self.clients.put(hash, number);
        number
    }

    /// The group that a path's first part names, or else the first group.
    fn group_of(&self, path: &str) -> u8 {
        let is_named = |name: &String| path.split('/').nth(1) == Some(name);
        self.group_names.iter().skip(1).position(is_named).map_or(0, |place| place as u8 + 1)
    }

    fn call_number(&mut self, idempotency_key: Option<u64>) -> u32 {
        let Some(key) = idempotency_key else { return self.requests as u32 };
        if self.keyed_calls.len() >= REMEMBERED.get() {
            self.keyed_calls.pop_lru();
        }
        *self.keyed_calls.get_or_insert(key, || self.requests as u32)
    }
}

impl ClientIdentifier for ExternalClients {
    type Record = ExternalRequest;

    const EXTERNAL: bool = true;

    fn identify(
        &mut self,
        head: &Head,
        peer: &Rc<Peer>,
        driver: &mut ServerDriver,
        now: Nanos,
    ) -> Option<(Request, ExternalRequest)> {
        self.close_bins_until(now);
        let (hash, keyless) = match &self.key {
            ClientKey::Address => {
                (*peer.address_hash.get_or_init(|| self.hasher.hash_one(peer.address)), false)
            }
            ClientKey::Header(name) => {
                let value = head.header(name.as_str()).unwrap_or_default();
                (self.hasher.hash_one(value), value.is_empty())
            }
        };
        let client = self.client_number(hash, driver);
        let idempotency_key =
            head.header(IDEMPOTENCY_KEY).map(|key| self.hasher.hash_one((hash, key)));
        let group = self.group_of(head.path);
        let numbered = self.attempts.as_mut().map(|it| it.next(head, hash, idempotency_key));
        let (attempt, unkeyed) = numbered.unwrap_or((1, None));
        let (call, kind) =
            (self.call_number(idempotency_key), self.kinds.of(head.method, head.path));
        let cost = driver.server.settings().kinds.get(usize::from(kind)).map(|kind| kind.cost);
        let request = Request {
            rng: self.rng.with(self.requests),
            client,
            call,
            cost: cost.map_or(1, |cost| cost.of_call(self.rng.with(call.into()))),
            group,
            kind,
            attempt,
            new_connection: peer.requests.get() == 0,
            idempotent: idempotency_key.is_some(),
            keyless,
            handshake: Handshake::of(head).is_some(),
            ..Request::default()
        };
        let row = AttemptRow {
            group,
            client,
            call: self.requests as u32,
            attempt: 1,
            sent: now,
            end: None,
        };
        self.requests += 1;
        let state = &mut self.groups[usize::from(group)];
        (state.tally.calls, state.tally.attempts, state.in_flight) =
            (state.tally.calls + 1, state.tally.attempts + 1, state.in_flight + 1);
        Some((
            request,
            ExternalRequest {
                row,
                unkeyed,
                open_request: self.conduct.arrived(head, hash, idempotency_key, now),
            },
        ))
    }

    fn finish(&mut self, record: ExternalRequest, reply: Option<&Reply>, now: Nanos) {
        if self.ended {
            return self.recorder.attempt(&record.row);
        }
        self.close_bins_until(now);
        let reply = reply.copied().unwrap_or(Reply::new(Outcome::Timeout));
        let state = &mut self.groups[usize::from(record.row.group)];
        state.in_flight -= 1;
        if reply.outcome.is_success() {
            state.tally.succeeded += 1;
            self.recorder.success(record.row.group, record.row.sent, now);
        } else {
            state.tally.gave_up += 1;
            state.tally.count_failure(&reply);
        }
        match self.outcomes.iter_mut().find(|counted| counted.0 == reply.outcome) {
            Some(counted) => counted.1 += 1,
            None => self.outcomes.push((reply.outcome, 1)),
        }
        self.recorder.attempt(&AttemptRow { end: Some((now, reply.outcome)), ..record.row });
        if let (Some(attempts), Some(call)) = (&mut self.attempts, record.unkeyed)
            && is_final(&reply)
        {
            attempts.ended(call);
        }
        self.conduct.answered(record.open_request, &reply, now);
    }

    fn turned_away(
        &mut self,
        head: &Head,
        peer: &Rc<Peer>,
        outcome: Outcome,
        driver: &mut ServerDriver,
    ) {
        if self.ended {
            return;
        }
        let now = driver.advance();
        if let Some((_, record)) = self.identify(head, peer, driver, now) {
            self.finish(record, Some(&Reply::new(outcome)), now);
        }
    }

    fn outcomes(&self) -> Vec<(Outcome, u64)> {
        self.outcomes.clone()
    }

    fn report(
        &mut self,
        driver: &ServerDriver,
        now: Nanos,
        kind: ReportKind,
    ) -> Option<ClientReport> {
        self.close_bins_until(now);
        let frame = self.recorder.frame(self.groups.clone(), now);
        if kind == ReportKind::Final {
            self.recorder.close(&frame);
            self.ended = true;
        }
        self.reports += 1;
        let stats = (kind == ReportKind::Final || self.reports % 4 == 1).then(|| {
            let (mut stats, latency) = self.recorder.so_far(&frame, &vec![0; self.groups.len()]);
            stats.all.clients = self.clients.len() as u64;
            let generator = Generator {
                connections_opened: driver.connections.opened,
                connections_open: driver.connections.count() as u64,
                connections_peak: driver.connections.peak,
                descriptor_limit: crate::engine::live::sizing::descriptor_limit(),
                ..driver.wire.clone()
            };
            (stats, latency, generator)
        });
        let (mut series, held) = (self.recorder.take_series(), driver.connections_held());
        self.has_held |= held > 0;
        series.clients.iter_mut().for_each(|bin| bin.connected = self.has_held.then_some(held));
        Some(ClientReport { series, frame, stats })
    }
}
