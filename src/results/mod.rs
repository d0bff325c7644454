//! The files of a run: writing them as it goes, and reading them back.

mod attempts;
mod folder;
mod format_1;
mod merge;
mod ordered;
mod read;
pub(crate) mod rows;
mod service_tables;
mod shard;
mod tables;
mod trial_key;
mod verify;

pub(crate) use folder::{Folder, FolderError};
pub(crate) use merge::{MergeError, Shards};
pub(crate) use read::ReadError;
pub use read::open;
pub(crate) use shard::{Manifest, Requests, VariantManifest};
pub(crate) use trial_key::TrialKey;

/// Raised only with a migration that keeps older runs opening whole.
const FORMAT_VERSION: u32 = 3;

const RUN: &str = "run.json";
const SUMMARY: &str = "summary.csv";
const CHECKS: &str = "checks.csv";
const GROUPS: &str = "groups.csv";
const REQUESTS: &str = "requests.csv";
const SERVICES: &str = "services.csv";
const EDGES: &str = "edges.csv";
const SERVICE_TIMESERIES: &str = "service_timeseries.csv";
const LAYERS: &str = "layers.csv";
const TIMESERIES: &str = "timeseries.csv";
const GROUP_TIMESERIES: &str = "group_timeseries.csv";
const LATENCY: &str = "latency.csv";
const HEATMAP: &str = "heatmap.csv";
const FRAMES: &str = "frames.json";
const ATTEMPTS: &str = "attempts.csv";
