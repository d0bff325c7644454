//! What a run measured. Both engines feed the same recorders, and everything downstream reads
//! only what those emit.
//!
//! A [`Run`] has variants; a variant has a [`Trial`] for each seed.

mod alert;
mod backlog;
mod bands;
mod call_log;
mod calls;
mod catalog;
mod cell;
mod client_events;
mod client_recorder;
mod cycles;
mod definition;
mod difference;
mod downsample;
pub(crate) mod expect;
mod figures;
mod folding;
mod generator;
mod graph;
mod harm;
mod health;
mod health_summary;
mod herd;
mod history;
mod judgement;
mod kinds;
mod latency;
mod merge;
mod metric;
mod objective;
mod observed;
mod peak_load;
mod per_client;
mod plan;
mod recording;
mod run;
mod scope;
mod segment_recorder;
mod series;
mod series_column;
mod server_recorder;
mod service_recorder;
mod service_stats;
mod stretch;
mod trial;
mod visibility;
mod waves;

pub(crate) use bands::{BIN_STEPS, band_range_ms};
pub use catalog::Metric;
pub(crate) use cell::Cell;
pub(crate) use client_events::{
    COOKIE_BYTES, ClientEvent, CookieFault, MOST_REDIRECTS, Unfollowed,
};
pub(crate) use client_recorder::ClientRecorder;
pub use client_recorder::{AttemptLog, AttemptRow};
pub(crate) use cycles::Cycles;
pub(crate) use definition::{Better, Unit};
pub(crate) use difference::{Difference, SeedValue, mean};
pub(crate) use downsample::{CAPACITY_HEADROOM, Height, Stack};
pub(crate) use figures::Figures;
pub use folding::Folding;
pub(crate) use folding::{Join, push_row};
pub use generator::Generator;
pub(crate) use graph::{Graph, GraphEdgeId, GraphServiceId};
pub(crate) use harm::{DEFAULT_PATIENCE, Harm};
pub use health_summary::{Ending, Health};
pub(crate) use herd::HerdStats;
pub(crate) use kinds::{Kind, Segment};
pub(crate) use latency::{Latencies, Latency, Percentiles};
pub(crate) use merge::FrameMerger;
pub use merge::{BinMerger, ShardTrial, TrialMerger};
pub use metric::Column;
pub(crate) use objective::{FEW_CALLS, Objective};
pub use observed::Observed;
pub(crate) use observed::{Gap, Point};
pub(crate) use peak_load::PeakLoad;
pub(crate) use plan::{EventMark, Plan, Rules, ShardedGroup, Sharding, Stretch};
pub(crate) use recording::Recording;
pub use run::{Engine, Run, RunInfo, VariantId, VariantRun};
pub use scope::Scope;
pub use series::{ClientBin, Series};
pub(crate) use series::{ClientFrame, FleetFrame};
pub(crate) use series_column::SeriesColumn;
pub(crate) use server_recorder::ServerRecorder;
pub(crate) use service_stats::{
    EdgeLoad, EdgeStats, Period, ServiceBin, ServiceLoad, ServiceRecord, ServiceStats, ServiceUse,
};

pub use trial::{ClientStats, GroupStats, Record, ServerStats, Trial};
pub use visibility::Visibility;
pub use waves::waves;
pub(crate) use waves::{Wave, wave_period};
