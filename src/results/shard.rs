//! The folder `shard` in a shard's run: all that `merge` reads, but for the frames and attempts.
//!
//! The manifest is written before the start, and each trial's two files as it goes, so that a shard
//! that is killed loses only its last second.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::{Folder, FolderError};
use super::{FORMAT_VERSION, TrialKey};
use crate::metrics::expect::Expectation;
use crate::metrics::{ClientBin, Run, Series, ShardTrial, VariantId};
use crate::model::clients::ClientTally;
use crate::model::settings::Shard;
use crate::units::Id;

const FOLDER: &str = "shard";

/// What a shard sets out to do. But for the shard itself, it is the same on all of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub shard: Shard,
    /// With no trials, and with the notes that the merged run is to have.
    pub run: Run,
    /// One for each variant.
    pub variants: Vec<VariantManifest>,
    #[serde(default)]
    pub requests: Requests,
}

/// What the stored scenario does not say of a shard's requests. Each entry is named for how a shard
/// would differ in it, such as "another method".
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Requests {
    /// What is no secret.
    pub outline: BTreeMap<String, String>,
    /// A digest of nothing under `--shard-key`, if that was given.
    pub key: Option<String>,
    /// Of the values, under that key.
    pub digests: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariantManifest {
    /// Each trial's seed, and the Unix time of its time 0.
    pub trials: Vec<(u64, u64)>,
    pub expect: Vec<Expectation>,
    /// A hash of the traces' arrivals, which the scenario only names.
    pub traces: u64,
}

#[derive(Serialize)]
struct ManifestFile<'a> {
    format_version: u32,
    #[serde(flatten)]
    manifest: &'a Manifest,
}

/// A bin's counts, the calls in flight and waiting, and the successful calls by latency step.
/// A line of the file has one for each segment or group.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedBin<Steps>(
    pub ClientTally,
    pub u64,
    pub u64,
    pub Steps,
    /// The clients that are connected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub Option<u64>,
);

pub(super) fn manifest_path(run: &Path) -> PathBuf {
    run.join(FOLDER).join("manifest.json")
}

pub(super) fn totals_path(run: &Path, variant_id: VariantId, seed: u64) -> PathBuf {
    run.join(FOLDER).join(format!("variant-{}-seed-{seed}.json", variant_id.index() + 1))
}

pub(super) fn bins_path(run: &Path, variant_id: VariantId, seed: u64) -> PathBuf {
    totals_path(run, variant_id, seed).with_extension("bins.jsonl")
}

impl Folder {
    pub fn save_manifest(&self, manifest: &Manifest) -> Result<(), FolderError> {
        let path = self.path().join(FOLDER);
        fs::create_dir(&path).map_err(|why| FolderError::Write { path, why })?;
        let file = ManifestFile { format_version: FORMAT_VERSION, manifest };
        let json = serde_json::to_vec_pretty(&file).expect("a manifest is plain data");
        Self::replace(manifest_path(self.path()), &json)
    }

    /// Adds a trial's new rows, and then replaces its totals, which so never claim more than is there.
    pub fn save_shard(
        &self,
        trial: &TrialKey,
        rows: &Series,
        totals: &ShardTrial,
    ) -> Result<(), FolderError> {
        let mut lines = Vec::new();
        for (row, all) in rows.clients.iter().enumerate() {
            let parts = rows.segments.get(row).or(rows.groups.get(row));
            let parts = parts.map_or(std::slice::from_ref(all), Vec::as_slice);
            let saved = Vec::from_iter(parts.iter().map(saved));
            serde_json::to_writer(&mut lines, &saved).expect("a bin is plain data");
            lines.push(b'\n');
        }
        let path = bins_path(self.path(), trial.variant_id, trial.seed);
        let file = File::options().create(true).append(true).open(&path);
        let appended = file.and_then(|mut file| file.write_all(&lines));
        appended.map_err(|why| FolderError::Write { path, why })?;
        let json = serde_json::to_vec(totals).expect("a trial is plain data");
        Self::replace(totals_path(self.path(), trial.variant_id, trial.seed), &json)
    }
}

fn saved(bin: &ClientBin) -> SavedBin<&[(u16, u32)]> {
    SavedBin(bin.tally, bin.in_flight, bin.waiting, &bin.steps, bin.connected)
}
