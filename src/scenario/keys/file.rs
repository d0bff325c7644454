//! The top level of a scenario file, and of a variant.

use super::event::EventKeys;
use super::observed::ObservedTables;
use super::recovery::{RecoveryKeys, objective, objective_of_kind};
use super::system::SystemKeys;
use crate::metrics::{Objective, Segment};
use crate::model::settings::Arrival;
use crate::model::timeline::Timeline;
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::keys;
use crate::scenario::key_types::*;

keys! {
    FileKeys("scenario", Role::Plain) {
        base: VariantKeys;
        variants: Named<VariantKeys, { bounds::VARIANTS }>, "The scenario with some settings changed. The first is the baseline";
    }
    VariantKeys("variant", Role::Variant) {
        title: String, "The heading of the results. By default it is the file's name";
        notes: String, "Your own account of the incident, for the report's first page. A blank line starts a paragraph. In a later variant, one short sentence on its change, which the verdict quotes";
        duration: NonZeroTime, "How long the run lasts. Nothing happens at or after this time. Required, except by `serve`";
        seed: Seed = "1", "The seed of all random choices. The same seed gives the same simulation";
        bin: NonZeroTime = "100ms", "The length of one step of the time series";
        system: SystemKeys;
        events: Named<EventKeys, { bounds::EVENTS }>, "Changes at set times";
        recovery: Table<RecoveryKeys>, "What counts as healthy";
        observed: ObservedTables, "What monitoring recorded, by the column of the time series that it stands for";
        expect: Map, "Conditions on summary columns, such as `amplification = \"< 1.3\"` or `groups.app.recovered = true`";
    }
}

pub struct Seed;

key_types! {
    Seed(Shape::Count) -> u64 = |entry| {
        entry.node.read(|text| text.trim().parse().map_err(|_| format!("`{text}` is not a whole number")))
    };
}

/// What each client group is judged by, and with several kinds each group's calls of each.
pub fn objectives(
    keys: &VariantKeys,
    timeline: &Timeline,
) -> Result<(Vec<Objective>, Vec<Segment>)> {
    let (groups, kinds) = (&timeline.initial().groups, &timeline.initial().kinds);
    let (shared, clients) = (keys.recovery.get()?, &keys.system.clients);
    let is_closed = groups.iter().map(|group| matches!(group.arrival, Arrival::Loop { .. }));
    let each = clients.get()?.into_iter().zip(is_closed);
    let all = each.map(|(keys, is_closed)| objective(&keys.judging, &shared, is_closed));
    let mut all = all.collect::<Result<Vec<_>>>()?;
    if !all.is_empty() && all.iter().all(|objective| !objective.judged) {
        let error = clients.error("every group has `judged = false`");
        return Err(error.help("leave it out for the clients whose health matters"));
    }
    let (requests, mut segments) = (keys.system.requests.get()?, Vec::new());
    for (group, of_group) in all.iter_mut().enumerate() {
        let handshake = groups[group].handshake_kind().map(usize::from);
        of_group.handshakes = handshake.is_some();
        for kind in timeline.kinds_of(group).into_iter().map(usize::from) {
            let Some(request) = requests.get(kind) else { continue };
            let objective = objective_of_kind(&request.recovery.get()?, *of_group)?;
            let objective = Objective { handshakes: handshake == Some(kind), ..objective };
            match kinds.len() {
                1 => *of_group = objective,
                _ => segments.push(Segment { group, kind, objective }),
            }
        }
    }
    Ok((all, segments))
}
