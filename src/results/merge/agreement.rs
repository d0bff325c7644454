//! Whether some folders are the shards of one run, each of them once.

use std::path::PathBuf;

use serde_json::Value;

use crate::model::settings::Shard;
use crate::results::shard::{Manifest, Requests};
use crate::units::text::printable;

pub struct ShardFolder {
    pub path: PathBuf,
    pub manifest: Manifest,
}

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("{} is not a shard's run. Give the folders that `run --shard` wrote", .0.display())]
    NotAShard(PathBuf),
    #[error("shard {shard} is given twice: as {} and as {}", .first.display(), .second.display())]
    Repeated { shard: Shard, first: PathBuf, second: PathBuf },
    #[error("{} {} missing. A run is merged from the folders of all its shards", Shard::list(.0), if .0.len() == 1 { "is" } else { "are" })]
    Missing(Vec<Shard>),
    #[error("{theirs} is not of the same run as {ours}: it has {}", printable(.what))]
    Differs { ours: String, theirs: String, what: String },
}

impl ShardFolder {
    fn name(&self) -> String {
        format!("{} (shard {})", self.path.display(), self.manifest.shard)
    }
}

/// `folders` are in order of shard, and at least one.
pub fn check(folders: &[ShardFolder]) -> Result<(), MergeError> {
    let first = &folders[0];
    for other in &folders[1..] {
        if let Some(what) = difference(&first.manifest, &other.manifest) {
            return Err(MergeError::Differs { ours: first.name(), theirs: other.name(), what });
        }
    }
    if let Some([a, b]) =
        folders.array_windows().find(|[a, b]| a.manifest.shard == b.manifest.shard)
    {
        let (shard, first, second) = (a.manifest.shard, a.path.clone(), b.path.clone());
        return Err(MergeError::Repeated { shard, first, second });
    }
    let is_given = |shard: &Shard| folders.iter().any(|it| it.manifest.shard == *shard);
    let missing = first.manifest.shard.all().filter(|shard| !is_given(shard));
    match Vec::from_iter(missing) {
        missing if missing.is_empty() => Ok(()),
        missing => Err(MergeError::Missing(missing)),
    }
}

/// The first thing that `theirs` has otherwise.
fn difference(ours: &Manifest, theirs: &Manifest) -> Option<String> {
    let differs = |what: &str, read: &dyn Fn(&Manifest) -> String| {
        let (ours, theirs) = (read(ours), read(theirs));
        (ours != theirs).then(|| format!("{what}: {theirs}, not {ours}"))
    };
    let names = |it: &Manifest| {
        Vec::from_iter(it.run.variants.iter().map(|it| format!("`{}`", it.name))).join(" ")
    };
    let of_run = differs("another number of shards", &|it| it.shard.count().to_string())
        .or_else(|| {
            differs("another version of herdsim", &|it| it.run.info.program_version.clone())
        })
        .or_else(|| differs("another scenario, with other variants", &names));
    let of_variant = |number: usize| {
        let [a, b] = [ours, theirs].map(|it| &it.run.variants[number]);
        let trials = |it: &Manifest| it.variants[number].trials.clone();
        let same_files = ours.variants[number].traces == theirs.variants[number].traces
            && ours.run.info.observed == theirs.run.info.observed;
        differs("another seed", &|it| trials(it)[0].0.to_string())
            .or_else(|| differs("another number of seeds", &|it| trials(it).len().to_string()))
            .or_else(|| {
                let change = changed_setting("", &a.scenario, &b.scenario)?;
                Some(format!("another scenario: in variant {}, {change}", a.name))
            })
            .or_else(|| (!same_files).then(|| "another trace or observed series".into()))
    };
    let starts = |it: &Manifest| Vec::from_iter(it.variants.iter().map(|it| it.trials.clone()));
    of_run
        .or_else(|| (0..ours.variants.len()).find_map(of_variant))
        .or_else(|| other_requests(&ours.requests, &theirs.requests))
        .or_else(|| differs("another start time", &|it| it.run.info.started.clone().unwrap_or_default()))
        .or_else(|| {
            let why = "another timetable. Give every shard the same --pause, --before, --before-time and --source";
            (starts(ours) != starts(theirs)).then(|| why.into())
        })
}

fn other_requests(ours: &Requests, theirs: &Requests) -> Option<String> {
    let in_outline = ours.outline.keys().chain(theirs.outline.keys()).find_map(|what| {
        let [a, b] = [ours, theirs].map(|it| it.outline.get(what).map_or("none", String::as_str));
        (a != b).then(|| format!("{what}: {b}, not {a}"))
    });
    let in_values = |what: &&String| ours.digests.get(*what) != theirs.digests.get(*what);
    in_outline
        .or_else(|| (ours.key != theirs.key).then(|| "another --shard-key, or none".into()))
        .or_else(|| ours.digests.keys().find(in_values).cloned())
}

fn changed_setting(path: &str, ours: &Value, theirs: &Value) -> Option<String> {
    if let (Value::Object(a), Value::Object(b)) = (ours, theirs) {
        let path_of =
            |key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
        let changed = |key: &String| changed_setting(&path_of(key), &ours[key], &theirs[key]);
        // The order of groups decides which shard has which clients.
        let is_reordered = ["clients", "requests"].contains(&path) && !a.keys().eq(b.keys());
        return (a.keys().chain(b.keys()).find_map(changed)).or_else(|| {
            is_reordered.then(|| format!("the tables of {path} are in another order"))
        });
    }
    let shown = |value: &Value| match value {
        Value::Null => "absent".into(),
        Value::Object(_) => "a table".into(),
        other => other.to_string(),
    };
    (ours != theirs).then(|| format!("{path} is {}, not {}", shown(theirs), shown(ours)))
}
