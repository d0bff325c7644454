//! Writes a running batch's files, so that a kill loses little.

use crate::engine::live::UnsavedRows;
use crate::metrics::{Run, ShardTrial};
use crate::results::{Folder, FolderError, TrialKey};
use crate::scenario::Variant;

/// Writes and takes away each trial's new rows. On a shard it also saves what a merge needs.
pub fn save_rows(
    folder: &Folder,
    unsaved: &mut [UnsavedRows],
    variants: &[Variant],
    live: &Run,
    epoch: Option<u64>,
) -> Result<(), FolderError> {
    for trial in unsaved {
        let shown = &live.variants[trial.variant_id];
        let key = TrialKey::of(trial.variant_id, &variants[trial.variant_id], trial.seed, epoch);
        let (first, rows) = trial.take();
        folder.append_rows(&key, &rows, first);
        if let Some(totals) = shown.trials.first().and_then(|it| ShardTrial::of(it, &shown.latency))
        {
            folder.save_shard(&key, &rows, &totals)?;
        }
    }
    Ok(())
}
