//! Works events into phases: at each time of change, the scenario with the events then in force.

use std::sync::Arc;

use super::bounds;
use super::error::Result;
use super::field::Keys;
use super::keys::event::{Event, event};
use super::keys::file::VariantKeys;
use super::keys::{http, stream};
use super::merge::apply;
use super::ramp::ramp;
use super::reader::Reader;
use super::tree::Node;
use crate::metrics::EventMark;
use crate::model::settings::{Arrival, GroupSpec, Settings, Trigger};
use crate::model::timeline::{Phase, Timeline};
use crate::units::text::grouped;
use crate::units::{Nanos, ServiceId};

const RAMP_STEPS: u64 = 200;
const SHORTEST_STEP: Nanos = Nanos::from_millis(10);

/// `tree` is one variant's whole scenario.
pub fn compile(tree: &Node, reader: &Reader) -> Result<(Timeline, Vec<EventMark>)> {
    let mut system = tree.clone();
    system.remove("events");
    let base = Arc::new(reader.settings(&system)?);
    if let Some(place) = http::changed_by_event(tree).or(stream::changed_by_event(tree)) {
        let help = "declare a second kind of request, and change a group's `mix` here";
        return Err(place.error("an event cannot change what a kind of request sends").help(help));
    }
    let root = VariantKeys::root(tree);
    let mut events =
        root.events.get()?.iter().map(|keys| event(keys, &base)).collect::<Result<Vec<_>>>()?;
    events.sort_by_key(|event| event.at);

    let mut times: Vec<Nanos> =
        events.iter().flat_map(Event::change_times).chain([Nanos::ZERO]).collect();
    times.sort_unstable();
    times.dedup();
    let tables = base.groups.len() + base.all_limits().count() + graph_tables(&base);
    let most = bounds::PHASES.min(bounds::TABLES_OVER_ALL_PHASES / tables.max(1));
    if times.len() > most {
        let message = format!(
            "the events change settings {} times; the limit for this scenario is {}",
            grouped(times.len() as u64),
            grouped(most as u64)
        );
        return Err(root
            .events
            .error(message)
            .help(format!("a ramp takes up to {RAMP_STEPS} steps: use fewer ramps")));
    }

    let mut phases = Vec::new();
    // Events that are over, or will not change again, are worked into `system` once.
    let mut settled = 0;
    for now in times {
        while let Some(event) = events.get(settled).filter(|event| event.is_settled(now)) {
            event.apply(&mut system, reader, now)?;
            settled += 1;
        }
        let begun = &events[..events.partition_point(|event| event.at <= now)];
        let settings =
            match begun.iter().rev().find(|event| event.set.is_some() && now < event.until) {
                None => Arc::clone(&base),
                Some(latest) => {
                    let mut current = system.clone();
                    begun[settled..]
                        .iter()
                        .try_for_each(|event| event.apply(&mut current, reader, now))?;
                    let settings =
                        reader.settings(&current).map_err(|error| error.note(latest.context()))?;
                    check_shape(&base, &settings, latest)?;
                    Arc::new(settings)
                }
            };
        let actions = begun
            .iter()
            .filter(|event| event.at == now)
            .flat_map(|event| event.actions.clone())
            .collect();
        phases.push(Phase { at: now, settings, actions });
    }
    Ok((Timeline { phases }, events.iter().map(Event::mark).collect()))
}

/// Each hop counts once, and so does each kind, service and edge beyond those that any scenario has.
fn graph_tables(settings: &Settings) -> usize {
    let working = &settings.services[settings.hops().len()..];
    let inner: usize = working.iter().map(|it| it.uses.len() + it.fleet.work_by_kind.len()).sum();
    inner + (settings.services.len() - 1) + (settings.kinds.len() - 1)
}

impl Event {
    fn steps(&self) -> u64 {
        if self.set.is_some() { self.over.0.div_ceil(SHORTEST_STEP.0).min(RAMP_STEPS) } else { 0 }
    }

    fn step_start(&self, step: u64) -> Nanos {
        self.at + self.over.scaled(step as f64 / self.steps().max(1) as f64)
    }

    fn change_times(&self) -> impl Iterator<Item = Nanos> {
        (0..=self.steps())
            .map(|step| self.step_start(step))
            .chain([self.until])
            .filter(|time| *time != Nanos::NEVER)
    }

    fn is_settled(&self, now: Nanos) -> bool {
        now >= self.until || (self.until == Nanos::NEVER && now >= self.at + self.over)
    }

    fn context(&self) -> String {
        format!("with event `{}`, from {}", self.name, self.at)
    }

    fn apply(&self, tree: &mut Node, reader: &Reader, now: Nanos) -> Result<()> {
        let Some(set) = self.set.as_ref().filter(|_| now < self.until) else { return Ok(()) };
        let mut change = set.clone();
        // Each step holds the ramp's middle value, so that the area under it is right.
        if let Some(step) = (0..self.steps()).find(|step| now < self.step_start(step + 1)) {
            let part = (step as f64 + 0.5) / self.steps() as f64;
            ramp(&mut change, Some(&reader.with_presets(tree)?), VariantKeys::SECTION, part)
                .map_err(|error| error.note(self.context()))?;
        }
        apply(tree, &change, VariantKeys::SECTION).map_err(|error| error.note(self.context()))
    }

    fn mark(&self) -> EventMark {
        let until = (self.until != Nanos::NEVER).then_some(self.until);
        EventMark {
            name: self.name.clone(),
            at: self.at,
            until,
            fault_ends: self.fault.then(|| until.unwrap_or_default().max(self.at + self.lasts)),
        }
    }
}

/// Rejects a change to something that is fixed when the run starts.
fn check_shape(base: &Settings, changed: &Settings, event: &Event) -> Result<()> {
    let fixed = |what: &str, help: &str| {
        Err(event.place.error(format!("an event cannot change {what}")).help(help))
    };
    if !base.hops().iter().map(|hop| &hop.name).eq(changed.hops().iter().map(|hop| &hop.name)) {
        return fixed(
            "which hops there are",
            "declare the hop at the start, and change its settings here",
        );
    }
    if !base.services.iter().map(|it| &it.name).eq(changed.services.iter().map(|it| &it.name)) {
        let names = base.services.iter().map(|it| it.name.as_str());
        let help = format!(
            "declare the service at the start. There are: {}",
            Vec::from_iter(names).join(", ")
        );
        return fixed("which services there are", &help);
    }
    if !edges(base).eq(edges(changed)) {
        let help = "declare the entry at the start, and switch it on and off with `share`";
        return fixed("which services use which, or an entry's `on`", help);
    }
    let priorities = |it: &Settings| {
        Vec::from_iter(it.kinds.iter().map(|kind| (kind.name.clone(), kind.priority)))
    };
    if priorities(base) != priorities(changed) {
        let help = "declare the kind at the start, and change a group's `mix` here";
        return fixed("which kinds of request there are, or their priority", help);
    }
    if !base
        .groups
        .iter()
        .map(|group| &group.name)
        .eq(changed.groups.iter().map(|group| &group.name))
    {
        return fixed("which client groups there are", "give a group `start` and `until` instead");
    }
    match base
        .groups
        .iter()
        .zip(&changed.groups)
        .find_map(|(old, new)| Some((old, fixed_key_changed(old, new)?)))
    {
        Some((group, key)) => fixed(
            &format!("`{key}` of client group `{}`", group.name),
            "use a second group with `start` and `until`, or a `burst`",
        ),
        None => Ok(()),
    }
}

fn edges(settings: &Settings) -> impl Iterator<Item = (&str, &str, ServiceId, Trigger)> {
    settings.edges().map(|(from, edge)| (from.name.as_str(), edge.name.as_str(), edge.to, edge.on))
}

fn fixed_key_changed(old: &GroupSpec, new: &GroupSpec) -> Option<&'static str> {
    let same_arrival = match (&old.arrival, &new.arrival) {
        (Arrival::Poisson { .. }, Arrival::Poisson { .. })
        | (Arrival::Constant { .. }, Arrival::Constant { .. }) => true,
        (Arrival::Loop { within: old, .. }, Arrival::Loop { within: new, .. }) => old == new,
        (Arrival::Trace(old), Arrival::Trace(new)) => Arc::ptr_eq(old, new),
        (old, new) => old == new,
    };
    let same = [
        ("count", old.count == new.count),
        ("start", old.start == new.start),
        ("until", old.until == new.until),
        ("arrival", same_arrival),
        ("connection", old.connection == new.connection),
        ("reconnect", old.reconnect.is_some() == new.reconnect.is_some()),
        ("first_request", old.first_kind == new.first_kind),
        ("request", old.handshake_kind() == new.handshake_kind()),
        ("in_flight", old.in_flight == new.in_flight),
    ];
    same.into_iter().find(|key| !key.1).map(|key| key.0)
}
