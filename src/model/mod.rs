//! The model: a population of [`clients::Clients`] and a [`server::Server`], which is a graph of services.
//!
//! Neither does I/O or reads a clock. Each is told the time, is handed messages, and says when
//! it next wants to wake. A timer fires at the time it was due, however late the caller is.

mod caller;
pub mod clients;
pub(crate) mod idle;
pub mod request;
pub mod server;
pub mod settings;
pub(crate) mod sharding;
pub(crate) mod shrinking;
pub mod slab;
pub(crate) mod system;
pub(crate) mod tally;
pub(crate) mod timeline;
mod timeouts;
mod timer_wheel;
