//! Everything beyond the client's socket: a graph of services, each with limits, a balancer and a
//! fleet, joined by edges.
//!
//! A request at a service is a *job*. A job makes *calls* along edges, and each attempt of a call
//! is a job at the next service. The server owns the work, which goes on after a caller has left.

mod admitted;
mod calling;
pub mod capacity;
mod connections;
mod demand;
mod dependencies;
mod deploying;
mod deploys;
mod drive;
mod effects;
mod ejecting;
mod events;
mod fleet;
mod holding;
mod job;
mod lifecycle;
mod limits;
mod link;
mod loading;
mod miss_share;
mod observe;
mod prefetch;
mod probing;
mod rotation;
mod route;
mod scaling;
mod state;
mod tally;
mod upstream;
mod worker;

pub use admitted::Weighed;
pub use capacity::Capacities;
pub use demand::Demand;
pub use effects::Duplicates;
pub use state::{Output, Server, UpstreamCommand};
pub use tally::{
    CostCount, EdgeState, InstanceState, LayerCount, LimitCount, PartState, QueueWaits,
    ServerState, ServerTally, ServiceState, ServiceTally, Work, WorkerTime,
};
