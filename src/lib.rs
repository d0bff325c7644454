//! A load tester and thundering-herd simulator.
//!
//! herdsim is mainly a program. As a library it has one entry, [`simulate`]:
//!
//! ```
//! let variants = herdsim::simulate("fixed-vs-jittered", &["clients.app.count=1500"])?;
//! let [fixed, jittered, ..] = &variants[..] else { panic!("it has four variants") };
//! assert_eq!(jittered.name(), "jittered");
//! assert_eq!(jittered.figure("succeeded"), Some(1500.0));
//! assert!(jittered.figure("amplification") < fixed.figure("amplification"));
//! # Ok::<(), herdsim::Error>(())
//! ```

// These are public only for the program, its tests and its benchmarks, and may change in any release.
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod inspect;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod results;
#[doc(hidden)]
pub mod scenario;
mod session;
#[doc(hidden)]
pub mod study;
#[doc(hidden)]
pub mod tui;
#[doc(hidden)]
pub mod units;

use std::sync::atomic::AtomicBool;

use self::engine::sim::{self, Watch};
use self::metrics::{Metric, Plan, Trial, Visibility};
use self::scenario::{Overrides, Scenario, Variant};

/// Simulates each variant of a scenario under the scenario's seed, in the order of its file.
///
/// `scenario` is a file's path or the name of a built-in scenario. `set` holds changes in the form
/// `PATH=VALUE`, as `herdsim sim --set` takes them. Nothing is written or printed, and `[expect]`
/// is not checked.
pub fn simulate(scenario: &str, set: &[&str]) -> Result<Vec<VariantResult>, Error> {
    let resolve = || Scenario::load(scenario)?.resolve(&[], &Overrides::parse(set)?);
    let run = |variant: Variant| {
        if variant.settings().groups.is_empty() {
            return Err(Error(format!("variant `{}` has no clients", variant.name)));
        }
        let stop = AtomicBool::new(false);
        let mut record = sim::run(&variant, variant.seed, None, &Watch::new(&stop, 1))
            .map_err(|why| Error(why.to_string()))?;
        if let Some(why) = &record.trial.halted {
            return Err(Error(format!("variant `{}` was halted: {why}", variant.name)));
        }
        record.measure(&variant.plan);
        Ok(VariantResult { name: variant.name, plan: variant.plan, trial: record.trial })
    };
    resolve().map_err(|why| Error(why.to_string()))?.into_iter().map(run).collect()
}

/// What came of one variant.
#[derive(Clone, Debug)]
pub struct VariantResult {
    name: String,
    plan: Plan,
    trial: Trial,
}

impl VariantResult {
    /// Its name in the scenario, or `base` if the scenario has no variants.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A figure, by its column's name in `summary.csv`. A flag is 0 or 1. It is `None` if there is
    /// no such figure, or if there was nothing to measure.
    pub fn figure(&self, column: &str) -> Option<f64> {
        Metric::named(column)?.read(Visibility::FULL, &self.plan, &self.trial).number()
    }
}

/// Why a scenario could not be read or simulated, in words for its author.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
