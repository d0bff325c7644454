//! What engineers try, at every layer and service that was in trouble.

mod callers;
mod declaration;
mod evidence;
mod limits;
mod services;

pub(crate) use self::declaration::Mitigation;
use self::evidence::Evidence;
use super::smaller::Scale;
use crate::metrics::Trial;
use crate::scenario::Variant;

/// Those that have something to act on in a variant, given a trial of it. The trial may be of a
/// shorter run of a smaller copy.
pub fn for_variant(variant: &Variant, trial: &Trial, scale: Scale) -> Vec<Mitigation> {
    let Some(seen) = Evidence::of(variant, trial, scale) else { return Vec::new() };
    let declared = [services::declared(&seen), limits::declared(&seen), callers::declared(&seen)];
    declaration::mitigations(declared.concat())
}
