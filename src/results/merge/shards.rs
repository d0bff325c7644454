//! The shards of one run, merged trial by trial into a folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::agreement::{self, MergeError, ShardFolder};
use super::rows::{AttemptCounts, BinReader, copy_attempts, next_rows};
use crate::metrics::expect::Expectation;
use crate::metrics::{
    ClientFrame, FleetFrame, Folding, FrameMerger, Plan, Record, Run, Series, ShardTrial, Sharding,
    TrialMerger, VariantId,
};
use crate::results::folder::Folder;
use crate::results::read::{self, Problem, ReadError};
use crate::results::shard::{Manifest, bins_path, manifest_path, totals_path};
use crate::results::{ATTEMPTS, FRAMES, RUN, TrialKey};
use crate::units::Id;

/// Every shard of a run, in order.
pub struct Shards(Vec<ShardFolder>);

impl Shards {
    pub fn open(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut folders = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>, _>>()?;
        folders.sort_by_key(|folder| folder.manifest.shard);
        agreement::check(&folders)?;
        Ok(Self(folders))
    }

    fn manifest(&self) -> &Manifest {
        &self.0[0].manifest
    }

    pub fn seeds(&self) -> u32 {
        self.manifest().variants[0].trials.len() as u32
    }

    /// Each variant's.
    pub fn expectations(&self) -> impl Iterator<Item = &[Expectation]> {
        self.manifest().variants.iter().map(|variant| variant.expect.as_slice())
    }

    /// Whether every shard wrote `attempts.csv`.
    pub fn have_attempts(&self) -> bool {
        self.0.iter().all(|shard| shard.path.join(ATTEMPTS).exists())
    }

    /// The merged run, with no trials yet.
    pub fn empty_run(&self) -> Run {
        let mut run = self.manifest().run.clone();
        run.variants.iter_mut().for_each(|variant| variant.plan.sharding = None);
        let count = self.0.len();
        let shards = if count == 1 { "shard" } else { "shards" };
        run.info.notes.insert(0, format!("This run was merged from {count} {shards}."));
        let other = |it: &&ShardFolder| it.manifest.run.info.target != run.info.target;
        if let Some(ShardFolder { manifest, .. }) = self.0.iter().find(other) {
            let (shard, url) = (manifest.shard, manifest.run.info.target.as_deref().unwrap_or(""));
            let note = format!("Not all shards sent to the same URL: shard {shard} sent to {url}.");
            run.info.notes.push(note);
        }
        if count > 1 && self.manifest().requests.key.is_none() {
            let note =
                "The shards had no --shard-key, so the values in their requests were not compared.";
            run.info.notes.push(note.into());
        }
        if !self.have_attempts() && self.0.iter().any(|it| it.path.join(ATTEMPTS).exists()) {
            run.info
                .notes
                .push("There is no attempts.csv, since only some shards wrote one.".into());
        }
        run
    }

    /// Adds the trials to an [empty run](Self::empty_run), and their rows to its folder.
    pub fn merge(&self, run: &mut Run, folder: &Folder) -> Result<(), ReadError> {
        let (mut missing, mut attempts) = (None, vec![AttemptCounts::new(); self.0.len()]);
        for round in 0..self.seeds() as usize {
            for variant_id in VariantId::all(run.variants.len()) {
                let Some((record, plan)) =
                    self.trial(run, variant_id, round, folder, &mut attempts)?
                else {
                    let name = &run.variants[variant_id].name;
                    missing.get_or_insert((
                        name.clone(),
                        self.manifest().variants[variant_id].trials[round].0,
                    ));
                    continue;
                };
                // As in one process, the baseline's first seed sets the default `within` for all.
                let is_baseline = variant_id == VariantId::BASELINE;
                let baseline = if is_baseline { &record.latency } else { &run.variants[0].latency };
                let idle = baseline.idle();
                run.set_default_within(idle);
                run.variants[variant_id].add_folded(record, plan.rows_per_bin);
            }
        }
        let note = |(name, seed)| format!("No shard got as far as variant {name}, seed {seed}.");
        run.info.notes.extend(missing.map(note));
        self.add_frames(run)?;
        let mut with_attempts = self.0.iter().zip(&attempts).filter(|_| folder.has_attempts());
        with_attempts.try_for_each(|(shard, made)| copy_attempts(&shard.path, made, run, folder))
    }

    /// A trial that any shard began, and the plan that describes its series. It adds to each
    /// shard's count of `attempts`.
    fn trial(
        &self,
        run: &Run,
        variant_id: VariantId,
        round: usize,
        folder: &Folder,
        attempts: &mut [AttemptCounts],
    ) -> Result<Option<(Record, Plan)>, ReadError> {
        let (variant, (seed, epoch)) =
            (&run.variants[variant_id], self.manifest().variants[variant_id].trials[round]);
        let mut plan = variant.plan.clone();
        plan.set_rows_per_bin(1);
        let mut merger = TrialMerger::new(&plan, self.0[0].sharding(variant_id), seed);
        let mut readers = Vec::new();
        for (ShardFolder { path, manifest }, attempts) in self.0.iter().zip(attempts) {
            let saved = read_totals(path, variant_id, seed, &plan)?;
            if let Some(saved) = &saved {
                readers
                    .push(BinReader::open(bins_path(path, variant_id, seed), saved.rows(&plan))?);
                attempts.extend(saved.attempts().map(|count| ((variant_id, seed), count)));
            }
            merger.add(manifest.shard, saved);
        }
        let Some((mut trial, latency)) = merger.finish() else { return Ok(None) };
        let (name, is_first_seed) = (variant.name.as_str(), variant.trials.is_empty());
        let key =
            TrialKey { variant_id, name, plan: &plan, seed, is_first_seed, epoch: Some(epoch) };
        let (mut folding, mut folded, mut series) =
            (Folding::early(), plan.clone(), Series::default());
        let mut first = 0;
        while let rows = next_rows(&mut readers, &plan)?
            && !rows.clients.is_empty()
        {
            folder.append_rows(&key, &rows, first);
            first += rows.clients.len();
            let stats = &mut trial.clients;
            for bin in &rows.clients {
                stats.peak_attempts = stats.peak_attempts.max(bin.tally.attempts);
                stats.peak_retries = stats.peak_retries.max(bin.tally.retries);
            }
            folding.add(rows, &mut folded, &mut series);
        }
        folding.finish(&mut folded, &mut series);
        Ok(Some((Record { trial, series, latency }, folded)))
    }

    /// A shard that was killed has written no frames, and then the merged run has none.
    fn add_frames(&self, run: &mut Run) -> Result<(), ReadError> {
        let mut merged = vec![FrameMerger::default(); run.variants.len()];
        for shard in &self.0 {
            let frames: Option<Vec<(Vec<ClientFrame>, Vec<FleetFrame>)>> =
                read_if_there(&shard.path.join(FRAMES))?;
            let Some(frames) = frames else { return Ok(()) };
            for ((sum, (frames, _)), variant_id) in
                merged.iter_mut().zip(frames).zip((0..).map(VariantId))
            {
                sum.add(shard.sharding(variant_id), frames);
            }
        }
        for (variant, merged) in run.variants.iter_mut().zip(merged) {
            variant.series.client_frames = merged.finish();
        }
        Ok(())
    }
}

impl ShardFolder {
    fn sharding(&self, variant_id: VariantId) -> &Sharding {
        let plan = &self.manifest.run.variants[variant_id].plan;
        plan.sharding.as_ref().expect("the manifest was checked when it was read")
    }
}

fn open(path: &Path) -> anyhow::Result<ShardFolder> {
    let file = manifest_path(path);
    if !file.exists() {
        return Err(match path.exists() {
            true => MergeError::NotAShard(path.into()).into(),
            false => ReadError::new(path, Problem::NotFound).into(),
        });
    }
    let read = || -> Result<Manifest, Problem> {
        let manifest: Manifest = serde_json::from_value(read::run_json(&file)?)?;
        let Manifest { run, variants, .. } = &manifest;
        read::check_plans(run)?;
        let seeds = variants.first().map_or(0, |variant| variant.trials.len());
        let is_sound = variants.len() == run.variants.len()
            && variants.iter().all(|variant| variant.trials.len() == seeds.max(1))
            && run.variants.iter().all(|it| it.plan.sharding.is_some() && it.trials.is_empty());
        is_sound.then_some(manifest).ok_or(Problem::Malformed("not a shard's manifest"))
    };
    Ok(ShardFolder {
        manifest: read().map_err(|why| ReadError::new(&file, why))?,
        path: path.into(),
    })
}

/// `None` if the shard did not get to the trial.
fn read_totals(
    shard: &Path,
    variant_id: VariantId,
    seed: u64,
    plan: &Plan,
) -> Result<Option<ShardTrial>, ReadError> {
    let path = totals_path(shard, variant_id, seed);
    let is_complete = || read::run_json(&shard.join(RUN)).is_ok_and(|run| run["complete"] == true);
    match read_if_there::<ShardTrial>(&path)? {
        Some(saved) if !saved.is_sound(plan) => Err(Problem::Malformed("not a trial of this run")),
        None if is_complete() => Err(Problem::Malformed("not found. Was the folder copied whole?")),
        saved => Ok(saved),
    }
    .map_err(|why| ReadError::new(&path, why))
}

fn read_if_there<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>, ReadError> {
    let read = || -> Result<T, Problem> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    path.exists().then(read).transpose().map_err(|why| ReadError::new(path, why))
}
