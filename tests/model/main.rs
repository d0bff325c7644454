//! One test for each mechanism of the model. Expected values come from construction or theory.

#[path = "../support/mod.rs"]
mod support;

mod arrivals;
mod backend;
mod balancer;
mod caches;
mod costs;
mod events;
mod graph_files;
mod graph_theory;
mod harness;
mod hops;
mod kinds;
mod limits;
mod long_runs;
mod outliers;
mod overload;
mod probes;
mod protection;
mod random_graphs;
mod real_stack;
mod reconnect_presets;
mod reconnects;
mod retries;
mod sampling;
mod scaling;
mod services;
mod shards;
mod smaller;
mod whole;
