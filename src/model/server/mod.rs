//! Everything beyond the client's socket: a graph of services, each with limits, a balancer and a
//! fleet, joined by edges.
//!
//! A request at a service is a *job*. A job makes *calls* along edges, and each attempt of a call
//! is a job at the next service. The server owns the work, which goes on after a caller has left.

mod admitted;
mod attempts;
mod autoscaling;
mod cache_loads;
pub mod capacity;
mod connections;
mod demand;
mod dependencies;
mod deploy;
mod deploy_state;
mod drive;
mod edge;
mod effects;
mod events;
mod fleet;
mod handshakes;
mod health_checks;
mod job;
mod lifecycle;
mod limits;
mod miss_share;
mod observe;
mod outliers;
mod prefetch;
mod rotation;
mod route;
mod state;
mod tally;
mod upstream;
mod worker;

pub(crate) use admitted::Weighed;
pub(crate) use capacity::Capacities;
pub(crate) use demand::Demand;
pub(crate) use effects::Duplicates;
pub(crate) use state::UpstreamCommand;
pub use state::{Output, Server};
pub use tally::{CostCount, EdgeState, InstanceState, ServerState, ServiceState};
pub(crate) use tally::{
    LayerCount, LimitCount, QueueWaits, ServerTally, ServiceTally, Work, WorkerTime,
};
