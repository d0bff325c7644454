//! `breaker`, `throttle` and `in_flight`: the ways in which a caller holds itself back.

use super::budget::{Owner, ScopeKey};
use crate::model::settings::InFlightCap;
use crate::policy::breaker::BreakerSpec;
use crate::policy::limit::Unit;
use crate::policy::throttle::{ThrottleRule, ThrottleSpec};
use crate::scenario::error::Result;
use crate::scenario::field::keys;
use crate::scenario::key_types::*;

keys! {
    BreakerKeys("breaker", Role::Plain) {
        shared: ScopeKey;
        blocks: Choice<Blocks> = "calls", "Whether an open breaker fails every attempt, or only retries";
        failure_ratio: Fraction = "50%", "It opens when the share of failures is above this. Refusals, 408, 5xx, timeouts and connection errors are failures";
        opens_at_ratio: bool = "false", "Whether it opens on reaching `failure_ratio`, as Polly's does";
        ratio_of: Choice<RatioOf> = "attempt", "Whether failures are a share of attempts ended, or of first tries sent";
        min_samples: Count = "20", "It stays closed while the window has fewer samples than this";
        window: Window = "10s", "How far back it looks";
        open_for: Nanos = "5s", "How long it stays open before it lets probes through. With `\"0s\"` it is open exactly while the share is too high";
        probes: AtLeastOne = "1", "The attempts that it lets through while half open. All must succeed for it to close";
    }
    ThrottleKeys("throttle", Role::Kinded) {
        kind: Choice<ThrottleKind>, "`adaptive` drops more attempts locally as the server rejects more. `rate` makes attempts wait their turn. Required";
        shared: ScopeKey;
        k: f64 = "2", "`adaptive`: attempts allowed for each one accepted";
        window: NonZeroTime = "2m", "`adaptive`: how far back it looks";
        rate: Rate, "`rate`: the rate of attempts, retries included";
        burst: AtLeastOne = "1", "`rate`: attempts that may go at once";
        unit: Choice<Unit> = "requests", "`rate`: whether `rate` and `burst` count attempts, or what their calls `cost`";
    }
    InFlightKeys("in_flight", Role::Plain) {
        max: AtLeastOne, "The most calls under way, including those that wait between attempts. Required";
        shared: ScopeKey;
        when_full: Choice<WhenFull> = "fail", "Whether a call over the cap fails at once or waits its turn";
    }
}

choices! {
    Blocks { Calls, Retries }
    RatioOf { Attempt, Call }
    ThrottleKind { Adaptive, Rate }
    WhenFull { Fail, Wait }
}

/// A time limit that does not ramp.
pub struct Window;

key_types! {
    Window(Shape::Form(&["unlimited"])) -> Nanos = |entry| TimeLimit::read(entry);
}

pub fn breaker(keys: BreakerKeys, owner: Owner) -> Result<BreakerSpec> {
    Ok(BreakerSpec {
        scope: keys.shared.read(owner)?,
        blocks_calls: match keys.blocks.get()? {
            Blocks::Calls => true,
            Blocks::Retries => false,
        },
        failure_ratio: keys.failure_ratio.get()?,
        opens_at_ratio: keys.opens_at_ratio.get()?,
        per_call: match keys.ratio_of.get()? {
            RatioOf::Attempt => false,
            RatioOf::Call => true,
        },
        min_samples: keys.min_samples.get()?,
        window: keys.window.get()?,
        open_for: keys.open_for.get()?,
        probes: keys.probes.get()?,
    })
}

pub fn throttle(keys: ThrottleKeys) -> Result<ThrottleSpec> {
    let rule = match keys.kind.get()? {
        ThrottleKind::Adaptive => ThrottleRule::Adaptive {
            k: keys.k.checked(|k| *k >= 1.0, "be at least 1")?,
            window: keys.window.get()?,
        },
        ThrottleKind::Rate => {
            let rate = keys.rate.checked(|rate| rate.per_second() > 0.0, "be above zero")?;
            let (per_second, burst) = (rate.per_second(), keys.burst.get()?);
            match keys.unit.get()? {
                Unit::Requests => {
                    ThrottleRule::Rate { gap: Nanos::from_secs_f64(1.0 / per_second), burst }
                }
                Unit::Cost => ThrottleRule::CostRate { per_second, burst },
            }
        }
    };
    let spec = ThrottleSpec { scope: keys.shared.read(Owner::Clients)?, rule };
    keys.kind.reject_unread_keys().map(|()| spec)
}

pub fn in_flight(keys: InFlightKeys) -> Result<InFlightCap> {
    Ok(InFlightCap {
        scope: keys.shared.read(Owner::Clients)?,
        max: keys.max.get()?,
        wait: match keys.when_full.get()? {
            WhenFull::Fail => false,
            WhenFull::Wait => true,
        },
    })
}
