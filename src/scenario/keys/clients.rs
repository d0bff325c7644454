//! `[clients.NAME]`: a group of clients, and how its calls arrive.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use self::ArrivalKind::{Connected, Constant, Loop, Once, Periodic, Poisson};
use super::budget::Owner;
use super::protection::{BreakerKeys, InFlightKeys, ThrottleKeys, breaker, in_flight, throttle};
use super::recovery::JudgingKeys;
use super::requests::{Kinds, MixKeys};
use super::retry::{RetryingKeys, call_policy};
use super::stream::{StreamKeys, stream};
use crate::model::settings::{
    Arrival, CallPolicy, Connection, GroupShare, GroupSpec, Settings, Trace,
};
use crate::policy::budget::Scope;
use crate::policy::limit::LimitKey;
use crate::policy::outcome::Pattern;
use crate::policy::throttle::ThrottleRule;
use crate::scenario::error::{Place, Result};
use crate::scenario::field::{Field, keys};
use crate::scenario::key_types::*;
use crate::scenario::trace::Playback;
use crate::scenario::tree::Node;
use crate::scenario::{bounds, text, trace};

keys! {
    ClientKeys("clients", Role::Switched("arrival")) {
        count: Count = "1", "The number of clients, each with its own identity and state. Required if any limit or policy is per client";
        arrival: Choice<ArrivalKind>, "How calls arrive. With `connected`, each client holds a connection and calls when it is lost. Required";
        start: Nanos = "0s", "When the group starts making calls";
        until: TimeLimit, "When it stops making new ones";
        within: Nanos [Once, Periodic, Loop] = "0s", "`once`, `periodic`, `loop`: the clients start at random times, spread evenly over this long";
        every: NonZeroTime [Periodic], "`periodic`: the time between one client's calls";
        rate: Rate [Poisson, Constant], "`poisson`, `constant`: the rate of calls from the whole group. `0/s` pauses the group, and `\"observed.calls\"` follows that series";
        think: Dist [Loop] = "0s", "`loop`: the pause after each call ends";
        file: String [ArrivalKind::Trace], "`trace`: a CSV with columns `t_ms,key`, and perhaps `request`, `method` and `path`, relative to the scenario. Times count from `start`";
        speed: f64 [ArrivalKind::Trace] = "1", "`trace`: how many times as fast as it was recorded it is played";
        methods: List<String> [ArrivalKind::Trace], "`trace`: only the rows with these methods are played. By default that is all, or with `--target` GET, HEAD and OPTIONS";
        kinds: MixKeys;
        timeout: TimeLimit, "How long a client waits for the reply to one attempt";
        deadline: TimeLimit, "How long a whole call may take. A call gives up at once if its next wait would pass the deadline";
        connection: Choice<Connection> = "pooled", "Whether the group shares its open connections, each client keeps its own, or each attempt opens one. A pool opens another connection rather than wait";
        reconnect: Dist, "How long a `connected` client waits before its first attempt, by default not at all. With another arrival, each client with no call under way makes one this long after `drop_connections`";
        reconnect_request: Node, "The kind of the call that `reconnect` makes, such as a login. By default it is drawn as any other";
        idempotency_key: bool = "false", "Whether all attempts of a call carry the same key, so that the server does its work only once";
        login_again_on: List<Pattern> = "401", "The outcomes after which a client goes back to its `first_request`, and then repeats the call once";
        cookies: bool = "true", "With `--target`: whether each client keeps the cookies that it is given, and sends them back";
        clock_skew: Offset = "0s", "How far ahead each client's clock is, such as `\"-2s..2s\"`. It shifts the hints that are dates";
        breaker: Table<BreakerKeys>, "A circuit breaker";
        throttle: Table<ThrottleKeys>, "A limit on the client's own sending";
        in_flight: Table<InFlightKeys>, "A cap on calls under way";
        stream: StreamKeys;
        judging: JudgingKeys;
        retrying: RetryingKeys;
    }
}

choices! {
    ArrivalKind { Once, Periodic, Poisson, Constant, Loop, Trace, Connected }
}

pub fn group(keys: &ClientKeys, kinds: &Kinds, traces: &Traces) -> Result<GroupSpec> {
    let arrival = arrival(keys, kinds, traces)?;
    let traced = if let Arrival::Trace(trace) = &arrival { trace.mix() } else { Vec::new() };
    let is_connected = arrival == Arrival::Connected;
    let group = GroupSpec {
        name: keys.table.name.clone(),
        count: match &arrival {
            Arrival::Trace(trace) => trace.clients(),
            _ => keys.count.get()?,
        },
        share: GroupShare::Whole,
        start: keys.start.get()?,
        until: keys.until.get()?,
        arrival,
        mix: if traced.is_empty() { kinds.mix(&keys.kinds)? } else { traced },
        first_kind: kinds.one(&keys.kinds.first_request)?,
        login_again_on: keys.login_again_on.get()?,
        cookies: keys.cookies.get()?,
        call: CallPolicy {
            breaker: keys.breaker.map(|keys| breaker(keys, Owner::Clients))?,
            ..call_policy(&keys.retrying, &keys.timeout, &keys.deadline, Owner::Clients)?
        },
        connection: keys.connection.get()?,
        reconnect: keys.reconnect.optional()?.or(is_connected.then_some(Dist::ZERO)),
        reconnect_kind: kinds.one(&keys.reconnect_request)?,
        throttle: keys.throttle.map(throttle)?,
        in_flight: keys.in_flight.map(in_flight)?,
        idempotency_key: keys.idempotency_key.get()?,
        clock_skew: keys.clock_skew.get()?,
    };
    keys.until.require(group.until > group.start, "be after `start`")?;
    let reconnects = group.reconnect.is_some() || group.reconnect_kind.is_none();
    keys.reconnect_request.require(reconnects, "come with `reconnect`")?;
    let logs_in = group.first_kind.is_some() || !keys.login_again_on.is_set();
    keys.login_again_on.require(logs_in, "come with `first_request`")?;
    check_loop_can_wait(keys, &group)?;
    if is_connected {
        check_connected(keys)?;
        stream(&keys.stream, None)?;
    } else if keys.stream.protocol.is_set() {
        let error = keys
            .arrival
            .error("this group's `protocol` or `preset` is for clients that hold a connection");
        return Err(error.help("set arrival = \"connected\""));
    }
    // These apply to any arrival, and are read with the run's plan.
    keys.judging.judged.raw();
    keys.judging.recovery.raw();
    keys.arrival.reject_unread_keys().map(|()| group)
}

fn arrival(keys: &ClientKeys, kinds: &Kinds, traces: &Traces) -> Result<Arrival> {
    Ok(match keys.arrival.get()? {
        Once => Arrival::Once { within: keys.within.get()? },
        Periodic => {
            let (within, every) = (keys.within.get()?, keys.every.get()?);
            keys.within.require(within <= every, "not be longer than `every`")?;
            Arrival::Periodic { within, every }
        }
        Poisson => Arrival::Poisson { per_second: per_second(&keys.rate)? },
        Constant => Arrival::Constant { per_second: per_second(&keys.rate)? },
        Loop => Arrival::Loop { within: keys.within.get()?, think: keys.think.get()? },
        Connected => Arrival::Connected,
        ArrivalKind::Trace => Arrival::Trace(traces.load(&keys.file, playback(keys, kinds)?)?),
    })
}

fn playback(keys: &ClientKeys, kinds: &Kinds) -> Result<Playback> {
    let capitals = |all: Vec<String>| Ok(all.iter().map(|it| it.trim().to_uppercase()).collect());
    // A group that says which kinds it makes overrules its trace.
    let has_own = keys.kinds.request.is_set() || keys.kinds.mix.is_set();
    Ok(Playback {
        speed: keys.speed.checked(|it| (0.001..=1e6).contains(it), "be from 0.001 to 1,000,000")?,
        methods: keys.methods.map(capitals)?,
        kinds: kinds.0.iter().filter(|_| !has_own).map(|kind| kind.name.clone()).collect(),
    })
}

/// The observed series that a rate names, if it is not a number.
pub fn observed_column(rate: &Node) -> Option<&str> {
    rate.scalar()?.trim().strip_prefix("observed.")
}

/// An observed rate is filled in later, phase by phase.
fn per_second(rate: &Field<Rate>) -> Result<f64> {
    match rate.written().and_then(|entry| observed_column(&entry.node)) {
        Some(_) => Ok(0.0),
        None => Ok(rate.get()?.per_second()),
    }
}

/// A scenario's trace files, each loaded once for each way of playing it.
#[derive(Clone, Debug)]
pub struct Traces {
    /// Where relative paths start.
    pub folder: PathBuf,
    loaded: RefCell<Vec<(String, Playback, Arc<Trace>)>>,
}

impl Traces {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, loaded: RefCell::default() }
    }

    fn load(&self, key: &Field<String>, playback: Playback) -> Result<Arc<Trace>> {
        let file = key.get()?;
        if let Some((.., trace)) =
            self.loaded.borrow().iter().find(|it| it.0 == file && it.1 == playback)
        {
            return Ok(Arc::clone(trace));
        }
        let text = text::read(&self.folder.join(&file), bounds::TRACE_BYTES)
            .map_err(|why| key.error(why))?;
        let trace =
            trace::play(&text, &playback).map_err(|why| key.error(format!("{file}: {why}")))?;
        if trace.calls.is_empty() {
            return Err(match playback.methods.filter(|_| trace.left_out > 0) {
                Some(methods) => key
                    .error(format!("{file} has no row with {}", methods.join(" or ")))
                    .help("list the methods to send in this group's `methods`"),
                None => key.error(format!("{file} has a header but no rows")),
            });
        }
        Ok(Arc::clone(&self.loaded.borrow_mut().push_mut((file, playback, Arc::new(trace))).2))
    }
}

/// The number of the client group with this name.
pub fn group_number(groups: &[GroupSpec], name: &str, place: &Place) -> Result<u8> {
    let number = groups.iter().position(|group| group.name == name).ok_or_else(|| {
        let error = place.error(format!("there is no client group named `{name}`"));
        error.suggest(name, groups.iter().map(|group| group.name.as_str()))
    })?;
    Ok(number as u8)
}

/// A connected group is there for the whole run, and all its handshakes are of one kind.
fn check_connected(keys: &ClientKeys) -> Result<()> {
    let whole_run = "be left out: connected clients hold their connections for the whole run";
    keys.start.require(keys.start.get()?.is_zero(), whole_run)?;
    keys.until.require(!keys.until.is_set(), whole_run)?;
    let one_kind = "be left out: name the handshake's kind in `request`, and what follows it in that kind's `then`";
    keys.kinds.mix.require(!keys.kinds.mix.is_set(), one_kind)?;
    keys.kinds.first_request.require(!keys.kinds.first_request.is_set(), one_kind)?;
    keys.reconnect_request.require(!keys.reconnect_request.is_set(), one_kind)
}

/// A closed loop whose calls can fail without being sent needs a pause, or time stands still.
fn check_loop_can_wait(keys: &ClientKeys, group: &GroupSpec) -> Result<()> {
    let fails_locally = group.call.breaker.as_ref().is_some_and(|breaker| breaker.blocks_calls)
        || group.in_flight.as_ref().is_some_and(|cap| !cap.wait)
        || group.throttle.iter().any(|it| matches!(it.rule, ThrottleRule::Adaptive { .. }));
    match group.arrival {
        Arrival::Loop { think, .. } if think.is_zero() && fails_locally => Err(keys
            .arrival
            .error("this loop would spin for ever while its breaker, throttle or cap fails calls at once")
            .help("give it a pause, such as think = \"10ms\"")),
        _ => Ok(()),
    }
}

/// Where anything is per client, a group's size decides the result, so it cannot be left to default.
pub fn check_counts(clients: &[ClientKeys], settings: &Settings) -> Result<()> {
    for ((keys, group), number) in clients.iter().zip(&settings.groups).zip(0..=u8::MAX) {
        if keys.count.is_set() || matches!(group.arrival, Arrival::Trace(_)) {
            continue;
        }
        let budgets = settings.proxies().map(|proxy| &proxy.budget).chain([&group.call.budget]);
        let own = (budgets.flatten().map(|it| ("a budget", it.scope)))
            .chain(group.call.breaker.iter().map(|it| ("its breaker", it.scope)))
            .chain(group.throttle.iter().map(|it| ("its throttle", it.scope)))
            .chain(group.in_flight.iter().map(|it| ("its in-flight cap", it.scope)))
            .find_map(|(what, scope)| (scope == Scope::Client).then(|| what.to_string()));
        let limit = settings.all_limits().find(|limit| {
            limit.key == LimitKey::Client
                && limit.groups.as_ref().is_none_or(|groups| groups.contains(&number))
        });
        if let Some(cause) = limit.map(|limit| format!("limit `{}`", limit.name)).or(own) {
            let message = format!("`count` is required, because {cause} is per client");
            let help = "say how many clients share this traffic, such as count = 100";
            return Err(keys.table.place.error(message).help(help));
        }
    }
    Ok(())
}
