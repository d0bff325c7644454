//! The client population: calls arrive, send attempts, wait and end.
//!
//! A call is in exactly one place: asleep in the timer wheel, in flight, queued behind a cap, or
//! waiting for its client to log in again.

mod arrivals;
mod call;
mod class;
mod group;
mod lifecycle;
mod logins;
mod open_loops;
mod prefetch;
mod records;
mod tally;

use std::sync::Arc;

pub use call::Call;
pub use class::OutcomeClass;
pub use records::ClientRecord;
pub use tally::{GroupState, Observer};

pub use super::tally::ClientTally;

use self::arrivals::Source;
use self::call::{CallNumbers, Wait};
use self::group::Group;
use self::open_loops::OpenLoops;
use self::prefetch::Prefetcher;
use self::records::Records;
use super::request::Request;
use super::settings::Settings;
use super::slab::{ENTRIES_IN_CACHE, Handle, Slab};
use super::timeline::{Action, Cursor, Timeline};
use super::timeouts::{BATCH, TimeoutQueue};
use super::timer_wheel::TimerWheel;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::{KeyedRng, Nanos, Purpose};

/// What the clients ask an engine to do.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// Send this request now, and bring its reply to [`Clients::reply`].
    Send { flight: Handle, request: Request },
    /// The attempt timed out: close its connection.
    Abandon { flight: Handle },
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
    /// How many more may arrive.
    calls_left: u64,
    drops: u64,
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
            self.enter_phase(now);
            None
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
            observer.call_ended(call, now, true);
            let then = self.settings.kinds[usize::from(call.kind)].then;
            group.end(spec, call, Ok(then), now, &mut self.timers);
        } else if spec.first_kind.is_some()
            && group.waits_for_login(spec, call, reply, (*sent, now), &mut self.timers)
        {
            observer.attempt_failed(call, reply, false);
        } else {
            let backoffs = group.caller.tally.backoffs;
            let retry = group.retry_time(spec, call, reply, now);
            observer.attempt_failed(call, reply, group.caller.tally.backoffs > backoffs);
            match retry {
                Ok(at) => {
                    group.waiting += 1;
                    observer.retry_scheduled(at);
                    self.timers.push(at, Call { wait: Wait::Retry, ..*call });
                }
                Err(reason) => {
                    observer.gave_up(call, reason);
                    observer.call_ended(call, now, false);
                    group.end(spec, call, Err(reason), now, &mut self.timers);
                }
            }
        }
        self.flights.discard(flight);
    }

    /// The server has closed every connection. Idle clients that reconnect call at once.
    pub fn connections_dropped(&mut self, now: Nanos) {
        self.drops += 1;
        for ((spec, group), index) in
            self.settings.groups.iter().zip(&mut self.groups).zip(0..=u8::MAX)
        {
            group.idle_connections = Default::default();
            let Some(delay) = spec.reconnect.filter(|_| (spec.start..spec.until).contains(&now))
            else {
                continue;
            };
            for client in 0..spec.slots() {
                let open = group.open_calls.at(client.into());
                if *open == 0 {
                    *open = 1;
                    let rng = group
                        .source
                        .client_rng(spec, client)
                        .on(Purpose::Connection)
                        .with(self.drops);
                    let due = now + delay.sample(rng.on(Purpose::Arrival));
                    let kind = group.first_kind(spec, client).or(spec.reconnect_kind);
                    let kind = kind.unwrap_or_else(|| spec.draw_kind(rng));
                    let call = Call::new(index, client, rng, due, Wait::Reconnect);
                    self.timers.push(due, Call { kind, ..call });
                }
            }
        }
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
            records[usize::from(call.group)].close(call, false);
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

    fn enter_phase(&mut self, now: Nanos) {
        let phase = self.cursor.enter();
        self.settings = phase.settings;
        self.open_loops.configure(&self.settings.groups, now);
        for action in phase.actions {
            if let Action::Burst { group, calls, within } = action {
                let spec = &self.settings.groups[usize::from(group)];
                self.groups[usize::from(group)].source.burst(
                    spec,
                    calls,
                    now,
                    within,
                    &mut self.timers,
                );
            }
        }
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
        let cleared = group.wake(spec, call, &mut self.calls, now, &mut self.timers);
        if let Some(row) = row {
            group.rows.insert(call.number, row);
        }
        if cleared != Ok(true) {
            if let Err(reason) = cleared {
                observer.gave_up(call, reason);
                observer.call_ended(call, now, false);
                group.end(spec, call, Err(reason), now, &mut self.timers);
            }
            self.flights.discard(flight);
            return None;
        }
        let request = group.attempt(spec, call, now);
        observer.attempt_sent(call);
        let expiry = request.deadline;
        if expiry != Nanos::NEVER {
            self.timeouts.push(index, expiry, flight, |flight| self.flights.contains(flight));
        }
        Some(Command::Send { flight, request })
    }
}
