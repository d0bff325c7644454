//! What a run measured. Both engines feed the same recorders, and everything downstream reads
//! only what those emit.
//!
//! A [`Run`] has variants; a variant has a [`Trial`] for each seed.

mod alert;
mod bands;
mod board;
mod client_recorder;
pub mod expect;
mod figures;
mod generator;
mod gesture;
mod herd;
mod latency;
mod plan;
mod ranking;
mod recovery;
mod run;
mod series;
mod server_recorder;
mod steps;
pub mod summary;
mod trial;
mod waves;

pub use alert::Alert;
pub use bands::{BANDS_PER_OCTAVE, band_range_ms};
pub use board::{Board, Moment, Stage};
pub use client_recorder::{AttemptLog, AttemptRow, ClientRecorder};
pub use figures::{Difference, Figures};
pub use generator::Generator;
pub use gesture::Gesture;
pub use herd::HerdFacts;
pub use latency::{Bucket, Latencies, Latency, Percentiles};
pub use plan::{Mark, Plan};
pub use ranking::{Comparison, Criterion};
pub use recovery::{Recovery, RecoveryRule};
pub use run::{Engine, Run, RunInfo, VariantRun};
pub use series::{ClientBin, ClientFrame, FleetFrame, Series};
pub use server_recorder::ServerRecorder;
pub use trial::{ClientFacts, GroupFacts, Record, ServerFacts, ThrottledClient, Trial};
pub use waves::{Wave, wave_period, waves};
