//! herdsim against real components, each started here on loopback.
//!
//! They need `nginx`, `haproxy`, `curl`, `openssl`, and a Python with `requirements.txt` installed,
//! named by `HERDSIM_PYTHON`, and Node with the packages of `package.json` on its `NODE_PATH`.
//! Run them with `cargo test --test lab -- --ignored`.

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
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod transport;
