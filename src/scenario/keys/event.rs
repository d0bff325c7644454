//! `[events.NAME]`: a change of settings, or something done once, at a set time.

use super::clients::group_number;
use super::system::SystemKeys;
use crate::model::settings::{DeploySpec, ServiceSpec, Settings};
use crate::model::timeline::{Action, ServiceAction};
use crate::scenario::bounds;
use crate::scenario::canonical::flag;
use crate::scenario::error::{Place, Result};
use crate::scenario::field::{Field, KeyType, keys};
use crate::scenario::key_types::*;
use crate::scenario::tree::Node;
use crate::units::ServiceId;

keys! {
    EventKeys("event", Role::Switched("at")) {
        at: Nanos, "When it happens. Required";
        r#for: TimeLimit, "How long after `at` its settings are undone. Without it, they stay";
        over: Nanos = "0s", "Numbers ramp to their new values over this long, in up to 200 steps. Statuses and words change at once";
        set: Table<SystemKeys>, "The settings that change";
        on_server: ServerActionKeys;
        burst: Map, "Extra calls by group, such as `{ app = 500 }`, spread over `over`";
        fault: bool = "true", "Whether it is a fault. Set `false` for an operator's fix, so that `recovery_s` does not count from it";
    }
    ServerActionKeys("action", Role::Plain) {
        service: String = "backend", "The service that the next five keys act on";
        drop_connections: Portion = "false", "Closes the connections to the service: `true`, or a share of them. That resets the attempts in flight. For the backend, those are the clients'";
        flush_queues: bool = "false", "Whether every request is refused that is queued";
        flush_cache: Amount = "false", "Empties the cache: `true`, or a share of it";
        restart: Amount = "0", "Restarts instances: a number, a share or `\"all\"`";
        deploy: Table<DeployKeys>, "Replaces all instances, batch by batch. It waits for an earlier deploy to end";
    }
    DeployKeys("deploy", Role::Plain) {
        batch: Amount = "1", "The instances that are replaced at a time: a number, a share or `\"all\"`";
        drain: Nanos = "0s", "An instance takes nothing new, and closes its connections evenly over this long. It then restarts, which fails the requests that it still has";
        pause: Nanos = "0s", "The wait after a batch is ready, before the next begins";
        surge: bool = "false", "Whether the replacements are ready before the old instances drain";
    }
}

/// A flag, or a share of at most the whole.
pub struct Portion;

key_types! {
    Portion(Shape::Amount) -> Share = |entry| match entry.node.text()?.trim() {
        all if all.eq_ignore_ascii_case("all") => Ok(Share::ALL),
        text => match flag(text) {
            Ok(all) => Ok(Share(all.into())),
            Err(_) => Fraction::read(entry).map(Share),
        },
    };
}

pub struct Event {
    pub name: String,
    pub place: Place,
    pub at: Nanos,
    /// When its settings are undone.
    pub until: Nanos,
    pub over: Nanos,
    /// From `at` to its last change, unless its settings are undone later.
    pub lasts: Nanos,
    pub set: Option<Node>,
    pub actions: Vec<Action>,
    pub fault: bool,
}

/// `base` is the settings before any event.
pub fn event(keys: &EventKeys, base: &Settings) -> Result<Event> {
    let (at, over) = (keys.at.get()?, keys.over.get()?);
    let service = service_id(&keys.on_server.service, base)?;
    let on_server = server_actions(&keys.on_server, &base.services[service])?;
    if on_server.is_empty() && keys.on_server.service.is_set() {
        let error =
            keys.on_server.service.error("this event does nothing to the service that it names");
        return Err(error.help("`service` goes with an action such as `restart`. A setting has its own path, as in set.services.db.stalled"));
    }
    let lengths = on_server.iter().filter_map(|action| match action {
        ServiceAction::Deploy(deploy) => Some(deploy.length(&base.services[service].fleet)),
        _ => None,
    });
    let lasts = lengths.fold(over, Nanos::max);
    let mut actions =
        Vec::from_iter(on_server.into_iter().map(|it| Action::OnService(service, it)));
    for burst in keys.burst.get()? {
        let group = group_number(&base.groups, &burst.key, &burst.key_place)?;
        if base.groups[usize::from(group)].handshake_kind().is_some() {
            let error = burst.key_place.error("a connected client calls only to reconnect");
            return Err(error.help("use `drop_connections`, or give the burst to another group"));
        }
        let calls = Count::read(&burst)?;
        let must = format!("be at most {} calls", bounds::CLIENTS);
        keys.burst.require(u64::from(calls) <= bounds::CLIENTS, &must)?;
        actions.push(Action::Burst { group, calls, within: over });
    }
    let (set, place) = (keys.set.written().map(|set| set.node.clone()), keys.table.place.clone());
    if set.is_none() && actions.is_empty() {
        let help = "give it a change, such as set.backend.stalled = true";
        return Err(place.error("this event does nothing").help(help));
    }
    if set.is_none() && keys.r#for.is_set() {
        return Err(keys.r#for.error("`for` undoes settings, and this event has none").help(
            "remove it. A burst is spread by `over`, and a restart lasts `backend.restart_delay`",
        ));
    }
    let until = at + keys.r#for.get()?;
    if at + over > until {
        let error = keys.r#for.error("the event is undone before its ramp ends");
        return Err(error.help("`for` counts from `at`: make it at least `over`"));
    }
    let (name, fault) = (keys.table.name.clone(), keys.fault.get()?);
    Ok(Event { name, place, at, until, over, lasts, set, actions, fault })
}

fn service_id(key: &Field<String>, base: &Settings) -> Result<ServiceId> {
    let name = key.get()?;
    let names = || base.working_services().map(|(_, service)| service.name.as_str());
    let unknown =
        || key.error(format!("there is no service named `{name}`")).suggest(&name, names());
    Ok(base.working_services().find(|(_, service)| service.name == name).ok_or_else(unknown)?.0)
}

fn server_actions(keys: &ServerActionKeys, service: &ServiceSpec) -> Result<Vec<ServiceAction>> {
    let (mut actions, fleet) = (Vec::new(), &service.fleet);
    let dropped = keys.drop_connections.get()?;
    actions.extend((dropped.0 > 0.0).then_some(ServiceAction::DropConnections(dropped)));
    actions.extend(keys.flush_queues.get()?.then_some(ServiceAction::FlushQueues));
    match (keys.flush_cache.get()?, &fleet.cache) {
        (Amount::Count(0), _) => {}
        (_, None) => {
            let error = keys.flush_cache.error("there is no cache to flush");
            return Err(error.help(format!("add [{}.cache]", service.keys().join("."))));
        }
        (amount, Some(cache)) => {
            let share = f64::from(amount.of(cache.keys)) / f64::from(cache.keys);
            actions.push(ServiceAction::FlushCache(Share(share)));
        }
    }
    let count = fleet.count;
    let must = format!("be at most the {count} instances that exist");
    let restart = keys.restart.checked(|some| some.of(count) <= count, &must)?;
    actions.extend((restart != Amount::Count(0)).then_some(ServiceAction::Restart(restart)));
    actions.extend(keys.deploy.map(deploy)?.map(ServiceAction::Deploy));
    Ok(actions)
}

fn deploy(keys: DeployKeys) -> Result<DeploySpec> {
    let is_some = |batch: &Amount| !matches!(batch, Amount::Count(0) | Amount::Share(Share(0.0)));
    Ok(DeploySpec {
        batch: keys.batch.checked(is_some, "be at least 1")?,
        drain: keys.drain.get()?,
        pause: keys.pause.get()?,
        surge: keys.surge.get()?,
    })
}
