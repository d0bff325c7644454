//! What is left of a scenario when a real server does the backend's work.

use crate::scenario::keys::server_actions;
use crate::scenario::tree::Node;
use crate::scenario::{Overrides, Patch, Scenario, ScenarioError, Variant};

type Path<'a> = Vec<&'a str>;

/// Takes out the settings that describe the work itself, so that the results claim nothing that
/// did not happen. Returns what to tell the user.
pub fn apply(
    scenario: &Scenario,
    variant: &mut Variant,
    overrides: &mut Overrides,
) -> Result<Vec<String>, ScenarioError> {
    let all = leaves(&variant.tree);
    let mut dropped: Vec<Path> = Vec::new();
    for path in &all {
        let unapplied = match path[..] {
            ["events", name, ..] => in_event(&variant.tree, name, path, &all),
            _ => about_work(path),
        };
        let unapplied = unapplied.map(|depth| path[..depth].to_vec());
        dropped.extend(unapplied.filter(|path| !dropped.contains(path)));
    }
    let mut notes = Vec::new();
    if !dropped.is_empty() {
        let names = Vec::from_iter(dropped.iter().map(|path| path.join(".")));
        notes.push(format!("Not applied, since the upstream does the work: {}.", names.join(", ")));
    }
    if all.iter().any(|path| matches!(path[..], ["backend", .., "service"])) {
        notes.push(
            "A worker is held for as long as the upstream takes. `backend.service` adds nothing \
             to that, and only sets the pace of \"spread\". To add time, use `delay` in its place."
                .into(),
        );
    }
    let removal = |path: &Path| {
        let quoted = path.iter().map(|key| serde_json::Value::from(*key).to_string());
        format!("{} = \"none\"\n", Vec::from_iter(quoted).join("."))
    };
    let removals = String::from_iter(dropped.iter().map(removal));
    *overrides = overrides.then(Patch::parse("--upstream", &removals)?);
    // Even with nothing dropped: what counts as on time must not come from a simulation.
    *variant = scenario.variant(&variant.name, overrides)?;
    Ok(notes)
}

/// The path of each value that is set.
fn leaves(node: &Node) -> Vec<Path<'_>> {
    let mut all = Vec::new();
    for entry in node.entries().iter().filter(|entry| !entry.node.is_none()) {
        let below =
            if entry.node.entries().is_empty() { vec![vec![]] } else { leaves(&entry.node) };
        all.extend(below.into_iter().map(|rest| [vec![entry.key.as_str()], rest].concat()));
    }
    all
}

/// How many keys of a path lead to a setting about the work, if it lies in one.
fn about_work(path: &[&str]) -> Option<usize> {
    match path {
        ["services", ..] => Some(1),
        ["backend", "uses" | "cache" | "contention" | "connection_cost", ..] => Some(2),
        ["backend", "requests", _, "contention"] => Some(4),
        _ => None,
    }
}

/// The same within an event, which goes as a whole if it is left with nothing to do.
fn in_event(tree: &Node, name: &str, path: &[&str], all: &[Path]) -> Option<usize> {
    let service = tree.get("events")?.get(name)?.get("service").and_then(Node::scalar);
    let elsewhere = service.is_some_and(|service| service != "backend");
    let is_action = |key: &str| server_actions().any(|action| action == key);
    let depth = |path: &[&str]| match path[2..] {
        ["set", ..] if matches!(path[3..], ["backend", .., "service"]) => Some(path.len()),
        ["set", ..] => about_work(&path[3..]).map(|depth| depth + 3),
        [key, ..] if key == "flush_cache" || (elsewhere && is_action(key)) => Some(3),
        _ => None,
    };
    let acts = |path: &&Path| match path[..] {
        ["events", own, "set" | "burst", ..] => own == name,
        ["events", own, key, ..] => own == name && key != "service" && is_action(key),
        _ => false,
    };
    if all.iter().filter(acts).all(|path| depth(path).is_some()) { Some(2) } else { depth(path) }
}
