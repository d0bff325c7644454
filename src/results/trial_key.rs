//! The trial that some rows of a time series belong to.

use crate::metrics::{Plan, VariantId};
use crate::scenario::Variant;
use crate::units::Nanos;

#[derive(Clone, Copy, Debug)]
pub struct TrialKey<'a> {
    pub variant_id: VariantId,
    pub name: &'a str,
    pub plan: &'a Plan,
    pub seed: u64,
    pub is_first_seed: bool,
    /// The Unix time of a live trial's time 0.
    pub epoch: Option<u64>,
}

impl<'a> TrialKey<'a> {
    pub fn of(variant_id: VariantId, variant: &'a Variant, seed: u64, epoch: Option<u64>) -> Self {
        let Variant { name, plan, .. } = variant;
        Self { variant_id, name, plan, seed, is_first_seed: seed == variant.seed, epoch }
    }

    /// When a row starts.
    pub(super) fn time_of(&self, row: usize) -> Nanos {
        self.plan.row().times(row as u64)
    }
}
