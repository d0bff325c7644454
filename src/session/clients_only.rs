//! What is left of a scenario when the server is a real one.

use crate::model::settings::Arrival;
use crate::scenario::keys::{server_actions, server_tables};
use crate::scenario::trace::SAFE_METHODS;
use crate::scenario::tree::Node;
use crate::scenario::{Overrides, Patch, Scenario, ScenarioError, Setting, Variant};
use crate::units::text::grouped;

/// The one action on the server that connected clients can carry out themselves.
const DROP: &str = "drop_connections";

/// Takes the server's settings out, so that the results claim nothing that did not happen.
/// Returns what to tell the user.
pub fn apply(
    scenario: &Scenario,
    variants: &mut [Variant],
    overrides: &mut [Overrides],
) -> Result<Option<String>, ScenarioError> {
    let mut dropped: Vec<String> = Vec::new();
    for (variant, overrides) in variants.iter_mut().zip(overrides) {
        let paths = server_paths(variant);
        let removals: String = paths.iter().map(|path| format!("{path} = \"none\"\n")).collect();
        *overrides = overrides.then(Patch::parse("--target", &removals)?);
        *variant = scenario.variant(&variant.name, overrides)?;
        for path in paths.into_iter().map(|path| path.replace('"', "")) {
            if !dropped.contains(&path) {
                dropped.push(path);
            }
        }
    }
    let note = || format!("Not applied, since the server is real: {}.", dropped.join(", "));
    Ok((!dropped.is_empty()).then(note))
}

/// Leaves out the rows of a trace that could change a real server's data, unless their group lists
/// its `methods`. Returns what to tell the user.
pub fn keep_safe_methods(
    scenario: &Scenario,
    variants: &mut [Variant],
    overrides: &mut [Overrides],
) -> Result<Vec<String>, ScenarioError> {
    let mut notes = Vec::new();
    for (variant, overrides) in variants.iter_mut().zip(overrides) {
        for (number, group) in variant.settings().groups.clone().iter().enumerate() {
            let Arrival::Trace(trace) = &group.arrival else { continue };
            let mut methods = trace.requests.iter().flat_map(|it| &it.line).map(|it| &*it.0);
            let path = ["clients", &group.name, "methods"];
            let listed = path.iter().try_fold(&variant.tree, |node, key| node.get(key));
            if listed.is_some_and(|it| !it.is_none())
                || methods.all(|it| SAFE_METHODS.contains(&it))
            {
                continue;
            }
            let safe = Setting::new(&path, toml_edit::Array::from_iter(SAFE_METHODS));
            *overrides = overrides.then(Patch::of("--target", std::slice::from_ref(&safe))?);
            *variant = scenario.variant(&variant.name, overrides)?;
            let Arrival::Trace(safer) = &variant.settings().groups[number].arrival else {
                continue;
            };
            let note = format!(
                "Rows of the trace that are not sent, since their methods are not safe: {}. \
                 To send them, list them all in {}.",
                grouped(safer.left_out),
                safe.path()
            );
            notes.extend((!notes.contains(&note)).then_some(note));
        }
    }
    Ok(notes)
}

/// The name of an earlier variant that sends the same.
pub fn twin<'a>(earlier: &'a [Variant], variant: &Variant) -> Option<&'a String> {
    let same = |other: &&Variant| {
        other.timeline == variant.timeline
            && other.http == variant.http
            && other.streams == variant.streams
            && other.plan.duration == variant.plan.duration
    };
    earlier.iter().find(same).map(|other| &other.name)
}

/// The paths of all that a variant says about the server.
fn server_paths(variant: &Variant) -> Vec<String> {
    let written = |node: &Node, key: &str| node.get(key).is_some_and(|value| !value.is_none());
    let tables = |node: &Node| Vec::from_iter(server_tables().filter(|key| written(node, key)));
    let mut paths = Vec::from_iter(tables(&variant.tree).into_iter().map(String::from));
    let has_connected = variant.streams.iter().any(Option::is_some);
    let events = variant.tree.get("events").map_or(&[][..], Node::entries);
    for event in events.iter().filter(|event| event.node.is_table()) {
        let path = format!("events.{}", serde_json::Value::from(event.key.as_str()));
        let set = event.node.get("set");
        let service = event.node.get("service").and_then(Node::scalar);
        let clients_drop =
            has_connected && service.is_none_or(|it| it == "backend") && written(&event.node, DROP);
        if set.is_some_and(|set| written(set, "clients"))
            || written(&event.node, "burst")
            || clients_drop
        {
            let actions = server_actions()
                .filter(|key| written(&event.node, key) && !(clients_drop && *key == DROP));
            paths.extend(set.into_iter().flat_map(tables).map(|key| format!("{path}.set.{key}")));
            paths.extend(actions.map(|key| format!("{path}.{key}")));
        } else {
            paths.push(path);
        }
    }
    paths
}
