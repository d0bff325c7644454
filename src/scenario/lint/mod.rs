//! Warnings about settings that are valid, but probably not what was meant.

mod connections;
mod contract;
mod costs;
mod herd;
mod no_effect;
mod overload;
mod queues;
mod rehearsal;
mod retries;
mod timeouts;
mod warning;

pub(crate) use no_effect::no_effect;
pub(crate) use warning::Lint;
pub use warning::LintKind;

use super::variant::Variant;

/// All of a variant's lints, worst first.
pub fn lints(variant: &Variant) -> Vec<Lint> {
    // Events are there to break things, so these two are about the system before any.
    let plain = timeouts::lints(variant).into_iter().chain(overload::lint(variant));
    let maintenance_ends =
        variant.timeline.settings().last().is_some_and(|it| !it.maintenance.active);
    let of_phases = variant.timeline.settings().flat_map(|settings| {
        [
            costs::lints(settings),
            retries::lints(settings),
            queues::lints(settings),
            contract::lints(settings, maintenance_ends),
        ]
    });
    let mut all: Vec<Lint> = Vec::new();
    for lint in plain.chain(of_phases.flatten()).chain(herd::lints(variant)) {
        if !all.iter().any(|known| (known.kind, &known.keys) == (lint.kind, &lint.keys)) {
            all.push(lint);
        }
    }
    all.extend(no_effect(variant));
    all.sort_by_key(|lint| lint.kind);
    all
}
