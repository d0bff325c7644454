//! The live engine: real sockets and the real clock. Each trial has two halves, its clients and its
//! server, and each half has a thread.
//!
//! The halves only ever send reports, so neither a slow disk nor a stalled terminal delays them.

mod channel;
mod client;
mod clock;
mod coordinator;
mod http;
mod rows;
mod runtime;
mod server;
pub(crate) mod sizing;
mod state;
mod tag;

pub(crate) use self::client::{Identity, PRECONNECT_TIMEOUT, Routes, Rows, SourceRange, Values};
pub(crate) use self::coordinator::{Control, Mode, TrialSpec, run_batch};
pub(crate) use self::http::{
    Body, CHECK_TIMEOUT, CheckError, Failure, HostOverride, RequestOptions, Target, TargetOptions,
    TlsOptions, fetch,
};
pub use self::http::{Fetched, Framing};
pub(crate) use self::rows::UnsavedRows;
pub(crate) use self::server::conduct::{ClientProfile, Judged};
pub use self::server::listen;
pub(crate) use self::server::{ClientKey, Upstream};
pub use self::state::{LiveState, TrialStage, VariantSnapshot};
