//! `autoscale`: a service's autoscaler. The defaults are those of Kubernetes, where it has one.

use crate::policy::autoscale::{AutoscaleSpec, Behavior, ScaleMetric, ScaleRules};
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::{Field, keys};
use crate::scenario::key_types::*;

keys! {
    AutoscaleKeys("autoscale", Role::Plain) {
        min: OneTo<{ bounds::BACKENDS }> = "1", "The fewest instances. It is also the default of `count`";
        max: OneTo<{ bounds::BACKENDS }>, "The most instances. Required";
        metric: Choice<ScaleMetric> = "cpu", "`cpu` is the share of workers that are on the service's own work. `workers` also counts those that wait for a dependency";
        target: Fraction = "80%", "The value of the metric that it aims at";
        tolerance: Fraction = "10%", "It does nothing while the metric is within this share of its target";
        every: Nanos = "15s", "The time between decisions. Each uses the metric's mean over a period of this length";
        metric_age: Nanos = "15s", "How long before a decision that period ended";
        start_delay: Nanos = "30s", "How long a new instance takes to start. Its start-up calls come after that";
        up: Table<UpKeys>, "The bounds on adding instances. With neither this nor `down`, a step goes up to twice the count, or to 4";
        down: Table<DownKeys>, "The bounds on removing instances";
    }
    UpKeys("scale_up", Role::Plain) {
        window: Nanos = "0s", "It adds instances only up to the lowest recommendation of this long";
        instances: Count = "4", "It may add this many within `per`, or `share` if that is more";
        share: Share = "100%", "The share of the fleet that it may add within `per`";
        per: NonZeroTime = "15s", "The period of those two bounds";
    }
    DownKeys("scale_down", Role::Plain) {
        window: Nanos = "5m", "It removes instances only down to the highest recommendation of this long";
        instances: Count = "0", "It may remove this many within `per`, or `share` if that is more";
        share: Fraction = "100%", "The share of the fleet that it may remove within `per`. With `\"0%\"` it never scales down";
        per: NonZeroTime = "15s", "The period of those two bounds";
    }
}

/// `count` is the service's own, if it is written.
pub fn autoscale(keys: AutoscaleKeys, count: Option<u32>) -> Result<AutoscaleSpec> {
    let (min, up, down) = (keys.min.get()?, keys.up.get()?, keys.down.get()?);
    let long_enough = |time: &Nanos| *time >= Nanos::from_millis(100);
    Ok(AutoscaleSpec {
        initial: count.unwrap_or(min),
        min,
        max: keys.max.checked(|max| *max >= min, "be at least `min`")?,
        metric: keys.metric.get()?,
        target: keys.target.checked(|target| *target > 0.0, "be above zero")?,
        tolerance: keys.tolerance.get()?,
        every: keys.every.checked(long_enough, "be at least 100ms")?,
        metric_age: keys.metric_age.get()?,
        start_delay: keys.start_delay.get()?,
        behavior: match keys.up.is_set() || keys.down.is_set() {
            true => Behavior::Given,
            false => Behavior::Absent,
        },
        up: ScaleRules {
            window: up_to_an_hour(&up.window)?,
            instances: up.instances.get()?,
            share: up.share.get()?,
            per: up.per.get()?,
        },
        down: ScaleRules {
            window: up_to_an_hour(&down.window)?,
            instances: down.instances.get()?,
            share: down.share.get()?,
            per: down.per.get()?,
        },
    })
}

fn up_to_an_hour(key: &Field<Nanos>) -> Result<Nanos> {
    key.checked(|time| *time <= Nanos::from_secs(3600), "be at most 1h, as in Kubernetes")
}
