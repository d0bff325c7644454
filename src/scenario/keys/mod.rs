//! Every key of a scenario file. Each file here declares some tables, and reads them into the
//! model's settings. All validation of values happens here, once.

mod autoscale;
mod backend;
mod budget;
pub(crate) mod capture;
pub(super) mod clients;
pub(super) mod edge;
pub(super) mod event;
pub(super) mod file;
pub(crate) mod http;
mod limits;
pub(super) mod observed;
mod outlier;
mod protection;
mod proxy;
mod recovery;
mod refusal;
pub(super) mod requests;
mod retry;
mod services;
pub(super) mod stream;
pub(super) mod system;

use super::field::Keys;
pub use super::section::{Key, RequestPart, Section, Shape};

/// Every kind of table, starting with the whole file.
pub fn sections() -> Vec<&'static Section> {
    let (mut all, mut next) = (vec![file::FileKeys::SECTION], 0);
    while let Some(section) = all.get(next).copied() {
        for key in section.keys() {
            if let Shape::Table(inner) | Shape::Named(inner) = key.shape
                && all.iter().all(|known| known.name != inner.name)
            {
                all.push(inner);
            }
        }
        next += 1;
    }
    all
}

/// The top-level tables that say nothing about the clients.
pub fn server_tables() -> impl Iterator<Item = &'static str> {
    system::ServerKeys::SECTION.keys().map(|key| key.name)
}

/// The keys by which an event acts on the server.
pub fn server_actions() -> impl Iterator<Item = &'static str> {
    event::ServerActionKeys::SECTION.keys().map(|key| key.name)
}
