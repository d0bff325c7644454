//! How a deploy replaces a service's instances.

use super::service::FleetSpec;
use crate::units::{Amount, Nanos};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeploySpec {
    /// The instances that are replaced at a time.
    pub batch: Amount,
    /// For this long an old instance takes nothing new, and closes its connections evenly.
    pub drain: Nanos,
    /// From the end of one batch to the start of the next.
    pub pause: Nanos,
    /// Whether the replacements are ready before the old instances drain.
    pub surge: bool,
}

impl DeploySpec {
    pub fn batch_size(&self, count: u32) -> u32 {
        self.batch.of(count).clamp(1, count.max(1))
    }

    /// From its start until its last batch is replaced, if each new instance is ready as soon as it runs.
    pub fn length(&self, fleet: &FleetSpec) -> Nanos {
        let batches = fleet.count.div_ceil(self.batch_size(fleet.count));
        (fleet.restart_delay + self.drain + self.pause).times(batches.into()) - self.pause
    }
}
