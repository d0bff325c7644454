//! The rules, one to a file. Each is told the time and given its randomness; none knows of the others'
//! callers, of sockets or of a clock.

pub(crate) mod autoscale;
pub(crate) mod backoff;
pub(crate) mod balance;
pub mod breaker;
pub mod budget;
mod by_replica;
pub(crate) mod cache;
pub(crate) mod coalesce;
pub(crate) mod health;
pub mod hint;
pub(crate) mod keyed;
mod least_connections;
pub mod limit;
mod list;
pub(crate) mod nginx;
pub mod outcome;
pub(crate) mod outlier;
pub(crate) mod priority;
pub(crate) mod queue;
pub(crate) mod refusal;
pub mod reply;
pub(crate) mod restart;
pub mod retry;
pub(crate) mod spread;
pub(crate) mod throttle;
pub(crate) mod window;
