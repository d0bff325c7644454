//! Brings the `run.json` of format 1 to the current form, with every figure as it was saved.

use serde_json::{Value, json};

use crate::metrics::{DEFAULT_PATIENCE, Ending, Health, Objective, Rules};
use crate::units::Nanos;

pub fn migrate(run: &mut Value) {
    replace_trace_keys(run);
    for variant in items(run, "/variants") {
        let (plan, clients) = (&variant["plan"], &variant["scenario"]["clients"]);
        let objective = |name: &Value| Objective {
            within: None,
            success: plan["recovery"]["success"].as_f64().unwrap_or_default(),
            waiting: plan["recovery"]["waiting"].as_f64().unwrap_or_default(),
            judged: true,
            patience: DEFAULT_PATIENCE,
            counts_duplicates: false,
            handshakes: false,
            closed_loop: (clients[name.as_str().unwrap_or_default()]["arrival"].as_str())
                .is_some_and(|arrival| arrival.eq_ignore_ascii_case("loop")),
        };
        let objectives: Vec<_> =
            plan["groups"].as_array().into_iter().flatten().map(objective).collect();
        let fault_end = (plan["marks"].as_array().into_iter().flatten())
            .filter(|mark| mark["at"].as_u64() < plan["duration"].as_u64())
            .filter_map(|mark| mark["fault_ends"].as_u64())
            .max();
        set(variant, "/plan", "objectives", json!(objectives));
        set(variant, "/plan", "rules", json!(Rules::Format1));
        for trial in items(variant, "/trials") {
            let health = health(&trial["clients"]["recovery"], fault_end);
            set(trial, "/clients/all", "health", json!(health));
            let share = trial["alert"]["share"].clone();
            set(trial, "/alert", "peak_5xx", share);
        }
    }
}

/// Format 1 kept the facts from which it worked out the time of recovery.
fn health(saved: &Value, fault_end: Option<u64>) -> Option<Health> {
    let recovered = saved["recovered"].as_bool()?;
    let first_failure = saved["first_failure"].as_u64().filter(|_| saved["steady"] != true);
    let from = fault_end.or(first_failure).map_or(Nanos::NEVER, Nanos);
    let until = Nanos(saved["last_unhealthy_second_end"].as_u64().unwrap_or_default());
    Some(Health {
        ending: if recovered { Ending::Serving } else { Ending::Unproven },
        recovery_time: recovered.then(|| until - from),
        slowest_recovery: None,
        recurrences: None,
        falling_behind: saved["falling_behind"] == true,
        unhealthy_seconds: saved["unhealthy_seconds"].as_u64().unwrap_or_default(),
        first_breach: None,
        last_breach: None,
    })
}

/// Format 1 named a trace's clients by their keys, which may be credentials. This replaces each key
/// with a label, the same one wherever the key recurs.
///
/// The trace is not part of the results, so the client's own number is not known.
fn replace_trace_keys(run: &mut Value) {
    let mut labels = std::collections::HashMap::new();
    for variant in items(run, "/variants") {
        let groups = variant["scenario"]["clients"].clone();
        let clients = items(variant, "/trials")
            .flat_map(|trial| items(trial, "/clients/most_throttled"))
            .filter_map(Value::as_object_mut);
        for client in clients {
            let group = client.get("group").and_then(Value::as_str).unwrap_or_default();
            let arrival = groups[group]["arrival"].as_str().unwrap_or("trace");
            if arrival.trim().eq_ignore_ascii_case("trace")
                && let Some(key) = client.get_mut("client")
            {
                let next = labels.len() + 1;
                *key = format!("key {}", labels.entry(key.to_string()).or_insert(next)).into();
            }
        }
    }
}

fn items<'a>(table: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    table.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Sets a key in the table at `pointer`, if there is one.
fn set(within: &mut Value, pointer: &str, key: &str, value: Value) {
    if let Some(table) = within.pointer_mut(pointer).and_then(Value::as_object_mut) {
        table.insert(key.into(), value);
    }
}
