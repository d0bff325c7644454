//! How far a service has got with its deploys.

use std::collections::VecDeque;
use std::ops::Range;

use crate::model::settings::DeploySpec;
use crate::model::slab::Handle;
use crate::units::Nanos;

#[derive(Debug, Default)]
pub struct Deploys {
    /// The one under way, and those that wait for it to end.
    pub specs: VecDeque<DeploySpec>,
    pub batch: Range<u32>,
    pub step: Step,
}

impl Deploys {
    /// How many old instances run beside their replacements.
    pub fn surge(&self) -> u32 {
        let overlaps = matches!(self.step, Step::Surging(_) | Step::Draining(_));
        if overlaps && self.specs[0].surge { self.batch.len() as u32 } else { 0 }
    }
}

#[derive(Debug, Default)]
pub enum Step {
    /// Before the next batch.
    #[default]
    Pausing,
    /// So many replacements are not ready yet.
    Surging(u32),
    Draining(Drain),
    /// The instances before this one are ready again.
    Restarting(u32),
}

#[derive(Debug)]
pub struct Drain {
    pub began: Nanos,
    /// What the old instances held then. The first `closed` connections have had their turn.
    pub connections: Vec<Handle>,
    pub closed: usize,
    /// Kept only under `surge`, where no restart ends them.
    pub jobs: Vec<Handle>,
}
