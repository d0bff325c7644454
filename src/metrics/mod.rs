//! What a run measured. Both engines feed the same recorders, and everything downstream reads
//! only what those emit.
//!
//! A [`Run`] has variants; a variant has a [`Trial`] for each seed.

mod alert;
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
pub mod expect;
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

pub use alert::Alert;
pub use bands::{BANDS_PER_OCTAVE, BIN_STEPS, band_range_ms};
pub use catalog::Metric;
pub use cell::Cell;
pub use client_events::{COOKIE_BYTES, ClientEvent, CookieFault, MOST_REDIRECTS, Unfollowed};
pub use client_recorder::{AttemptLog, AttemptRow, ClientRecorder};
pub use cycles::Cycles;
pub use definition::{Better, Unit};
pub use difference::{Difference, SeedValue, mean};
pub use downsample::{CAPACITY_HEADROOM, Height, Stack};
pub use figures::Figures;
pub use folding::{Folding, Join, push_row};
pub use generator::Generator;
pub use graph::{Bottleneck, Edge, Graph, GraphEdgeId, GraphServiceId, Service};
pub use harm::{DEFAULT_PATIENCE, Harm};
pub use health_summary::{Ending, Health};
pub use herd::HerdStats;
pub use kinds::{Kind, Segment};
pub use latency::{Bucket, Latencies, Latency, Percentiles};
pub use merge::{BinMerger, FrameMerger, ShardTrial, TrialMerger};
pub use metric::Column;
pub use objective::{FEW_CALLS, Objective};
pub use observed::{Gap, Observed, Point};
pub use peak_load::PeakLoad;
pub use per_client::ThrottledClient;
pub use plan::{EventMark, Plan, Rules, ShardedGroup, Sharding, Stretch};
pub use recording::Recording;
pub use run::{Engine, Run, RunInfo, VariantRun};
pub use scope::Scope;
pub use series::{ClientBin, ClientFrame, FleetFrame, Series};
pub use series_column::SeriesColumn;
pub use server_recorder::ServerRecorder;
pub use service_stats::{
    EdgeLoad, EdgeStats, Period, ServiceBin, ServiceLoad, ServiceRecord, ServiceStats, ServiceUse,
    WorstStretch,
};

pub use trial::{ClientStats, GroupStats, Record, ServerStats, Trial};
pub use visibility::Visibility;
pub use waves::{Wave, wave_period, waves};
