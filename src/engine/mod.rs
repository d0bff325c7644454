//! The two engines. Each only moves messages and time between the model's halves.

pub(crate) mod host;
pub mod live;
pub(crate) mod parallel;
mod runaway;
pub mod sim;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks even after another thread has panicked, so that what was measured can still be saved.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
