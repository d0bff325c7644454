//! Quantities as users write them: durations, rates, shares and distributions.
//!
//! Each type parses from text with a message fit to show, and prints so that it parses back.

mod cost;
mod dist;
mod error;
mod id;
mod number;
mod rate;
mod rng;
pub(crate) mod secret;
mod share;
mod steps;
pub mod text;
mod time;

pub use cost::Cost;
pub use dist::{Dist, Factor, Offset};
pub(crate) use error::ValueError;
pub(crate) use id::Id;
pub use id::ServiceId;
pub(crate) use id::id;
pub use number::{Bytes, Size};
pub(crate) use number::{Count, parse_number};
pub use rate::Rate;
pub use rng::KeyedRng;
pub(crate) use rng::Purpose;
pub(crate) use secret::Secret;
pub use share::{Amount, Share};
pub(crate) use steps::Steps;
pub use time::Nanos;

/// Asks the processor to bring the start of a value into its cache.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_index::prefetch_index(std::slice::from_ref(value), 0);
}

/// Splits `5s..11s`, `5s-11s` or `5s to 11s` into its ends.
fn split_range(text: &str) -> Option<(&str, &str)> {
    ["...", "..=", "..", " to ", "–"]
        .iter()
        .find_map(|separator| text.split_once(separator))
        // A leading dash is a sign.
        .or_else(|| text.split_once('-').filter(|(low, _)| !low.trim().is_empty()))
        .map(|(low, high)| (low.trim(), high.trim()))
}
