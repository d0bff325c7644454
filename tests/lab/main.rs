//! herdsim against real components, each started here on loopback.
//!
//! They need `nginx`, `haproxy`, `curl`, `openssl`, and a Python with `requirements.txt` installed,
//! named by `HERDSIM_PYTHON`. Run them with `cargo test --test lab -- --ignored`.

mod clients;
mod configurations;
mod differential;
mod ejection;
mod logins;
mod prediction;
mod probing;
mod reading;
mod rehearsal;
mod servers;
mod snippets;
#[path = "../support/mod.rs"]
mod support;
mod transport;
