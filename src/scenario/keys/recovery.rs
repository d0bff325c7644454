//! `recovery`: what counts as healthy, for the whole scenario for one client group or for one kind.

use crate::metrics::Objective;
use crate::scenario::error::Result;
use crate::scenario::field::{Field, keys};
use crate::scenario::key_types::*;

keys! {
    RecoveryKeys("recovery", Role::Plain) {
        within: NonZeroTime, "A call is on time if it succeeds this soon after it was due. By default it is five times the slowest variant's p99 latency when idle, and at least 1 s";
        success: Fraction = "99%", "The share of calls that must be on time";
        patience: NonZeroTime = "30s", "The wait at which a success does half the harm of a failure";
        waiting: Fraction = "1%", "At the end, at most this share of the affected calls may be open and overdue";
    }
    /// The keys of a client group that say how it is judged.
    JudgingKeys("judging", Role::Plain) {
        judged: bool = "true", "Whether the group is judged. Set `false` for an abuser or a scraper, whose calls then count toward neither health nor the ranking";
        recovery: Table<RecoveryKeys>, "What counts as healthy for this group, where that is not as for the rest";
    }
}

/// A group's own `recovery` table overrides the scenario's, key by key.
pub fn objective(
    group: &JudgingKeys,
    shared: &RecoveryKeys,
    closed_loop: bool,
) -> Result<Objective> {
    let own = group.recovery.get()?;
    Ok(Objective {
        within: own.within.or(&shared.within).optional()?,
        success: own.success.or(&shared.success).get()?,
        waiting: own.waiting.or(&shared.waiting).get()?,
        judged: group.judged.get()?,
        closed_loop,
        patience: own.patience.or(&shared.patience).get()?,
        counts_duplicates: false,
        handshakes: false,
    })
}

/// A kind's own `recovery` table overrides its group's objective, key by key.
pub fn objective_of_kind(own: &RecoveryKeys, group: Objective) -> Result<Objective> {
    let share = |key: &Field<Fraction>, or| if key.is_set() { key.get() } else { Ok(or) };
    Ok(Objective {
        within: own.within.optional()?.or(group.within),
        success: share(&own.success, group.success)?,
        waiting: share(&own.waiting, group.waiting)?,
        patience: if own.patience.is_set() { own.patience.get()? } else { group.patience },
        ..group
    })
}
