//! The client population: calls arrive, send attempts, wait and end.
//!
//! A call is in exactly one place: asleep in the timer wheel, in flight, queued behind a cap, or
//! waiting for its client to log in again.

mod arrivals;
mod call;
mod class;
mod costs;
mod group;
mod lifecycle;
mod logins;
mod open_loops;
mod prefetch;
mod presence;
mod reconnecting;
mod records;
mod tally;

use std::sync::Arc;

pub use call::Call;
pub(crate) use class::OutcomeClass;
pub(crate) use presence::{ConnectionTally, Presence, Status};
pub(crate) use records::ClientRecord;
pub(crate) use tally::GroupState;
pub use tally::Observer;

pub use super::tally::ClientTally;

use self::arrivals::Source;
use self::call::{CallNumbers, Wait};
use self::costs::Costs;
use self::group::Group;
use self::open_loops::OpenLoops;
use self::prefetch::Prefetcher;
use self::records::Records;
use super::request::Request;
use super::settings::Settings;
use super::slab::{ENTRIES_IN_CACHE, Handle, Slab};
use super::timeline::{Action, Cursor, ServiceAction, Timeline};
use super::timeouts::{BATCH, TimeoutQueue};
use super::timer_wheel::TimerWheel;
use crate::policy::outcome::{CallResult, Outcome};
use crate::policy::reply::Reply;
use crate::units::{KeyedRng, Nanos, Share};

/// What the clients ask an engine to do.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// Send this request now, and bring its reply to [`Clients::reply`].
    Send { flight: Handle, request: Request },
    /// The attempt timed out: close its connection.
    Abandon { flight: Handle },
    /// Close the connections that [`Clients::take_closed`] gives. They count as lost already.
    Close,
}

#[derive(Debug)]
struct Attempt {
    call: Call,
    sent: Nanos,
}

#[derive(Debug)]
pub struct Clients {
    settings: Arc<Settings>,
    cursor: Cursor,
    groups: Vec<Group>,
    timers: TimerWheel<Call>,
    open_loops: OpenLoops,
    flights: Slab<Attempt>,
    timeouts: TimeoutQueue,
    calls: CallNumbers,
    costs: Costs,
    /// How many more may arrive.
    calls_left: u64,
    drops: u64,
    /// Present if the clients close their own connections.
    closed: Option<Vec<u32>>,
    prefetcher: Prefetcher,
    /// How many of the next calls to wake have been prefetched.
    prefetched: usize,
}

impl Clients {
    pub fn new(timeline: Arc<Timeline>, seed: u64) -> Self {
        let settings = Arc::clone(timeline.initial());
        let mut timers = TimerWheel::default();
        let mut groups = Vec::new();
        let mut first_client = 0;
        for (spec, index) in settings.groups.iter().zip(0..=u8::MAX) {
            groups.push(Group::new(
                spec,
                Source::new(index, spec, KeyedRng::new(seed), &mut timers),
                first_client,
            ));
            first_client += spec.count;
        }
        Self {
            timeouts: TimeoutQueue::new(groups.len()),
            prefetcher: Prefetcher::new(groups.len()),
            prefetched: 0,
            open_loops: OpenLoops::new(&settings.groups, KeyedRng::new(seed)),
            calls: CallNumbers::new(settings.shard),
            settings,
            cursor: Cursor::new(timeline),
            groups,
            timers,
            flights: Slab::default(),
            calls_left: u64::MAX,
            drops: 0,
            costs: Costs::default(),
            closed: None,
        }
    }

    /// When [`Self::step`] next has something to do.
    #[inline]
    pub fn next_wake(&self) -> Nanos {
        let next_call = self.timers.next().min(self.open_loops.next());
        next_call.min(self.timeouts.next().min(self.cursor.next()))
    }

    /// Does one thing that is due at `now`, which must be [`Self::next_wake`].
    #[inline(always)]
    pub fn step(&mut self, now: Nanos, observer: &mut impl Observer) -> Option<Command> {
        if self.cursor.next() <= now {
            self.enter_phase(now, observer)
        } else if self.timeouts.next() <= now {
            let flight = self.timeouts.pop(now, |flight| self.flights.contains(flight))?;
            self.reply(now, flight, &Reply::new(Outcome::Timeout), observer);
            Some(Command::Abandon { flight })
        } else if self.open_loops.next() <= now
            && (self.timers.next() > now || self.open_loops.next_tie() < self.timers.next_tie())
        {
            let call = self.open_loops.pop(&self.settings.groups)?;
            let flight = self.flights.insert_with(|| Attempt { call, sent: now });
            self.send(flight, now, observer)
        } else {
            let fly = |call: &Call| self.flights.insert_with(|| Attempt { call: *call, sent: now });
            let flight = self.timers.pop_with(fly)?;
            self.send(flight, now, observer)
        }
    }

    /// Ends an attempt. A reply to one that has timed out is ignored.
    #[inline]
    pub fn reply(
        &mut self,
        now: Nanos,
        flight: Handle,
        reply: &Reply,
        observer: &mut impl Observer,
    ) {
        let Some(Attempt { call, sent }) = self.flights.get_mut(flight) else { return };
        let index = usize::from(call.group);
        let (spec, group) = (&self.settings.groups[index], &mut self.groups[index]);
        observer.attempt_ended(call, *sent, now, reply.outcome);
        group.record(spec, call, reply, *sent, now);
        if reply.outcome.is_success() {
            observer.call_ended(call, now, CallResult::Succeeded);
            let then = self.settings.kinds[usize::from(call.kind)].then;
            group.end(spec, call, Ok(then), now, &mut self.timers);
        } else if spec.first_kind.is_some()
            && group.waits_for_login(spec, call, reply, *sent, now, &mut self.timers)
        {
            observer.attempt_failed(call, reply, false);
        } else {
            let backoffs = group.caller.tally.backoffs;
            let retry = group.retry_time(spec, call, reply, *sent, now);
            observer.attempt_failed(call, reply, group.caller.tally.backoffs > backoffs);
            match retry {
                Ok(at) => {
                    group.waiting += 1;
                    observer.retry_scheduled(at);
                    self.timers.push(at, Call { wait: Wait::Retry, ..*call });
                }
                Err(reason) => {
                    observer.gave_up(call, reason);
                    observer.call_ended(call, now, CallResult::Failed);
                    group.end(spec, call, Err(reason), now, &mut self.timers);
                }
            }
        }
        self.flights.discard(flight);
    }

    /// The server has closed a share of the connections that no client holds.
    pub fn connections_dropped(&mut self, now: Nanos, share: Share) {
        self.drops += 1;
        for (spec, group) in self.settings.groups.iter().zip(0..=u8::MAX).zip(&mut self.groups) {
            group.lose_idle_connections(spec, share, self.drops, now, &mut self.timers);
        }
    }

    /// The clients that hold a connection: each one's group, and its number among all clients.
    pub fn connected(&self) -> impl Iterator<Item = (u8, u32)> {
        let groups = self.groups.iter().zip(&self.settings.groups).zip(0..=u8::MAX);
        groups.flat_map(|((group, spec), index)| {
            let slots = group.presence.iter().flat_map(Presence::connected);
            slots.map(move |slot| (index, group.first_client + spec.share.client(slot)))
        })
    }

    /// For a simulation's start: each client that the server does not `adopt` loses its connection.
    pub fn connect(&mut self, mut adopt: impl FnMut(u32) -> bool, observer: &mut impl Observer) {
        for (_, client) in Vec::from_iter(self.connected().filter(|it| !adopt(it.1))) {
            self.connection_lost(Nanos::ZERO, client, observer);
        }
    }

    /// The handshake of a connection that exists when the run begins. It is counted nowhere.
    pub fn opening_request(&self, group: u8, client: u32) -> Request {
        let index = usize::from(group);
        self.groups[index].opening_request(&self.settings.groups[index], group, client)
    }

    /// A client has lost the connection that it held. If it held none, nothing happens.
    pub fn connection_lost(&mut self, now: Nanos, client: u32, observer: &mut impl Observer) {
        let later = self.groups.partition_point(|group| group.first_client <= client);
        let Some(index) = later.checked_sub(1) else { return };
        let (spec, group) = (&self.settings.groups[index], &mut self.groups[index]);
        let slot = spec.share.slot_of(client - group.first_client);
        let calls = (&mut self.calls, &mut self.timers);
        group.lose_connection((spec, index as u8), slot, now, calls, observer);
    }

    /// From now on the clients carry out `drop_connections` themselves, as the server is a real one.
    pub fn close_own_connections(&mut self) {
        self.closed = Some(Vec::new());
    }

    /// After [`Command::Close`], the clients whose connections are to be closed.
    pub fn take_closed(&mut self) -> Vec<u32> {
        self.closed.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Only a connected group has one.
    pub fn presence(&self, group: usize) -> Option<&Presence> {
        self.groups[group].presence.as_ref()
    }

    /// For before each step. Now and then it prefetches the state of the clients that call next,
    /// and gives `also` their numbers.
    #[inline]
    pub fn prefetch(&mut self, also: impl FnOnce(&[u32])) {
        if self.prefetched == 0 || self.open_loops.has_new_batch() {
            also(self.prefetch_callers());
        }
        self.prefetched -= usize::from(self.timers.next() <= self.open_loops.next());
    }

    /// Prefetches attempts that may end soon, and their clients' state.
    #[inline(never)]
    pub fn prefetch_replies(&mut self, flights: [Option<Handle>; BATCH]) {
        let attempts = flights.map(|flight| self.flights.prefetch(flight?));
        attempts.iter().flatten().for_each(|it| self.prefetcher.add(it.call.group, it.call.client));
        self.prefetcher.prefetch(&self.groups);
    }

    /// For after each timeout. Now and then it prefetches the next ones, and gives them.
    pub fn prefetch_timeouts(&mut self) -> Option<[Option<Handle>; BATCH]> {
        let is_crowded = self.flights.count() > ENTRIES_IN_CACHE;
        let flights = is_crowded.then(|| self.timeouts.look_ahead())??;
        self.prefetch_replies(flights);
        Some(flights)
    }

    /// Switches to a timeline that differs only in what is still to come.
    pub fn replace_timeline(&mut self, timeline: Arc<Timeline>) {
        self.cursor.replace(timeline);
    }

    /// Lets only so many more calls arrive.
    pub fn limit_calls(&mut self, calls: u64) {
        self.calls_left = calls;
    }

    /// Whether all those have ended.
    pub fn has_no_calls_left(&self) -> bool {
        let has_ended = |it: GroupState| it.tally.calls == it.tally.succeeded + it.tally.gave_up;
        self.calls_left == 0 && self.counts().all(has_ended)
    }

    /// How many times a client has gone back to its `first_request`.
    pub fn logins_again(&self) -> u64 {
        self.groups.iter().map(|group| group.logins.begun).sum()
    }

    pub fn is_in_flight(&self, flight: Handle) -> bool {
        self.flights.contains(flight)
    }

    /// The call that an attempt in flight belongs to.
    pub fn call_of(&mut self, flight: Handle) -> Option<&Call> {
        self.flights.get_mut(flight).map(|attempt| &attempt.call)
    }

    /// The row of its group's trace that gives an attempt its path, if any does.
    pub fn row_of(&self, request: &Request) -> Option<u32> {
        self.groups[usize::from(request.group)].rows.get(&request.call).copied()
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// When an event next changes the settings.
    pub fn next_change(&self) -> Nanos {
        self.cursor.next()
    }

    /// Each group's state, without what takes a look at its clients.
    pub fn counts(&self) -> impl Iterator<Item = GroupState> {
        self.groups.iter().map(Group::counts)
    }

    pub fn totals(&self) -> GroupState {
        self.counts().sum()
    }

    pub fn group_states(&mut self, now: Nanos) -> Vec<GroupState> {
        self.groups
            .iter_mut()
            .zip(&self.settings.groups)
            .map(|(group, spec)| group.state(spec, now))
            .collect()
    }

    /// The attempts in flight, each with the time it was sent.
    pub fn in_flight(&self) -> impl Iterator<Item = (&Call, Nanos)> {
        self.flights.iter().map(|(_, flight)| (&flight.call, flight.sent))
    }

    /// The calls under way: asleep, queued or in flight.
    pub fn open_calls(&self) -> impl Iterator<Item = &Call> {
        let asleep = self.timers.iter().map(|(_, call)| call).filter(|call| call.has_arrived());
        let queued = self
            .groups
            .iter()
            .flat_map(|group| group.cap_queues.dense())
            .flat_map(|queue| &queue.waiting);
        let logging_in = self.groups.iter().flat_map(|group| group.logins.waiting());
        asleep.chain(queued).chain(logging_in).chain(self.in_flight().map(|(call, _)| call))
    }

    /// Each group's client records, with the calls still under way added.
    pub fn finish(mut self) -> Vec<Vec<ClientRecord>> {
        let mut records: Vec<_> =
            self.groups.iter_mut().map(|group| std::mem::take(&mut group.records)).collect();
        for call in self.open_calls() {
            records[usize::from(call.group)].close(call, CallResult::Failed);
        }
        records.into_iter().map(Records::finish).collect()
    }

    #[inline(never)]
    fn prefetch_callers(&mut self) -> &[u32] {
        if self.prefetched == 0 {
            self.timers.look_ahead(2 * BATCH, |call| {
                self.prefetcher.add(call.group, call.client);
                self.prefetched += 1;
            });
            self.prefetched = self.prefetched.max(1);
        }
        self.open_loops.take_new_batch(|group, client| self.prefetcher.add(group, client));
        self.prefetcher.prefetch(&self.groups)
    }

    #[inline(never)]
    fn enter_phase(&mut self, now: Nanos, observer: &mut impl Observer) -> Option<Command> {
        let phase = self.cursor.enter();
        self.settings = phase.settings;
        self.open_loops.configure(&self.settings.groups, now);
        self.costs.configure(&self.settings.kinds, now);
        for action in phase.actions {
            match action {
                Action::Burst { group, calls, within } => {
                    let spec = &self.settings.groups[usize::from(group)];
                    let source = &mut self.groups[usize::from(group)].source;
                    source.burst(spec, calls, now, within, &mut self.timers);
                }
                Action::OnService(service, ServiceAction::DropConnections(share))
                    if self.closed.is_some() && service == self.settings.backend_id() =>
                {
                    for (_, client) in Vec::from_iter(share.evenly_of(self.connected())) {
                        self.connection_lost(now, client, observer);
                        self.closed.iter_mut().for_each(|closed| closed.push(client));
                    }
                }
                Action::OnService(..) => {}
            }
        }
        self.closed.as_ref().is_some_and(|closed| !closed.is_empty()).then_some(Command::Close)
    }

    /// Sends a woken call's next attempt, unless the client's own rules delay or forbid it.
    /// The call is already in its attempt's slot, since copying it is slow.
    #[inline(always)]
    fn send(
        &mut self,
        flight: Handle,
        now: Nanos,
        observer: &mut impl Observer,
    ) -> Option<Command> {
        let call = &mut self.flights[flight].call;
        let index = usize::from(call.group);
        let (spec, group) = (&self.settings.groups[index], &mut self.groups[index]);
        let mut row = None;
        if !call.has_arrived() {
            if self.calls_left == 0 {
                self.flights.discard(flight);
                return None;
            }
            self.calls_left -= 1;
            if call.is_spontaneous() {
                row = group.choose_kind(spec, call);
            }
            observer.call_arrived(call);
        }
        let cost = self.costs.of(call);
        let cleared = group.wake(spec, call, cost, &mut self.calls, now, &mut self.timers);
        if let Some(row) = row {
            group.rows.insert(call.number, row);
        }
        if cleared != Ok(true) {
            if let Err(reason) = cleared {
                observer.gave_up(call, reason);
                observer.call_ended(call, now, CallResult::Failed);
                group.end(spec, call, Err(reason), now, &mut self.timers);
            }
            self.flights.discard(flight);
            return None;
        }
        let request = group.attempt(spec, call, cost, now);
        observer.attempt_sent(call);
        let expiry = request.deadline;
        if expiry != Nanos::NEVER {
            self.timeouts.push(index, expiry, flight, |flight| self.flights.contains(flight));
        }
        Some(Command::Send { flight, request })
    }
}
