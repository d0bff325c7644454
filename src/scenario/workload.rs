//! What a variant was given to do and what befell it, read from the scenario that results keep.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::metrics::VariantRun;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    clients: BTreeMap<String, Group>,
    requests: BTreeMap<String, Request>,
    events: BTreeMap<String, Event>,
    #[serde(skip)]
    faults: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Group {
    #[serde(flatten)]
    arrivals: Arrivals,
    request: Option<String>,
    mix: BTreeMap<String, Value>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Arrivals {
    count: Value,
    arrival: Value,
    start: Value,
    until: Value,
    rate: Value,
    every: Value,
    think: Value,
    file: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Request {
    then: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Event {
    /// How to deploy is the user's choice, and no part of what befalls them.
    deploy: Option<Value>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.rest == other.rest && self.deploy.is_some() == other.deploy.is_some()
    }
}

impl Workload {
    pub fn of(variant: &VariantRun) -> Self {
        let mut stored =
            Self::deserialize(super::comparable(&variant.scenario)).unwrap_or_default();
        // How many workers call without a pause is a setting, and no demand.
        for Group { arrivals, .. } in stored.clients.values_mut() {
            if arrivals.arrival == "loop" && arrivals.think.is_null() {
                arrivals.count = Value::Null;
            }
        }
        Self { faults: variant.plan.faults().map(|fault| fault.name.clone()).collect(), ..stored }
    }

    /// What happened and when, whatever the events are called.
    pub fn has_same_faults(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| it.faults.iter().map(|name| it.events.get(name)));
        are_the_same(ours, theirs)
    }

    pub fn has_same_arrivals(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.clients.values().map(|it| &it.arrivals));
        let adds_calls = |event: &&Event| {
            let groups = event.rest.get("set").and_then(|set| set["clients"].as_object());
            let sets =
                |group| Arrivals::deserialize(group).is_ok_and(|it| it != Arrivals::default());
            event.rest.contains_key("burst") || groups.is_some_and(|it| it.values().any(sets))
        };
        let [our_events, their_events] =
            [self, other].map(|it| it.events.values().filter(adds_calls));
        are_the_same(ours, theirs) && are_the_same(our_events, their_events)
    }

    /// Whether a group draws the same kinds in other shares, and so brings easier or harder work.
    pub fn has_other_mix(&self, other: &Self) -> bool {
        let differs = |(name, ours): (&String, &Group)| {
            other
                .clients
                .get(name)
                .is_some_and(|it| (&it.request, &it.mix) != (&ours.request, &ours.mix))
        };
        let same_kinds = self.requests.len() > 1 && self.requests.keys().eq(other.requests.keys());
        let same_shares =
            |(ours, theirs): (&Group, &Group)| are_the_same(ours.mix.values(), theirs.mix.values());
        match same_kinds {
            true => self.clients.iter().any(differs),
            false if self.requests.len().min(other.requests.len()) < 2 => false,
            false => !self.clients.values().zip(other.clients.values()).all(same_shares),
        }
    }

    /// Whether the number of calls depends on how the server does.
    pub fn depends_on_the_server(&self) -> bool {
        let waits =
            |it: &Group| it.arrivals.arrival == "loop" || it.arrivals.arrival == "connected";
        self.clients.values().any(waits) || self.requests.values().any(|kind| kind.then.is_some())
    }
}

/// In any order.
fn are_the_same<T: PartialEq>(
    ours: impl Iterator<Item = T>,
    theirs: impl Iterator<Item = T>,
) -> bool {
    let mut unmatched = Vec::from_iter(theirs);
    let mut matches =
        |item: T| unmatched.iter().position(|it| *it == item).map(|at| unmatched.remove(at));
    ours.into_iter().all(|item| matches(item).is_some()) && unmatched.is_empty()
}
