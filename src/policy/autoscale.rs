//! Kubernetes' HorizontalPodAutoscaler: from a reading of utilisation to a number of instances.

use std::collections::VecDeque;

use crate::units::Nanos;

/// Keeps rounding errors from adding or removing an instance.
const EPSILON: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq)]
pub struct AutoscaleSpec {
    /// The scenario's own `count`, from which scaling starts.
    pub initial: u32,
    pub min: u32,
    pub max: u32,
    pub metric: ScaleMetric,
    pub target: f64,
    pub tolerance: f64,
    pub every: Nanos,
    /// From the end of a reading to the decision that uses it.
    pub metric_age: Nanos,
    pub start_delay: Nanos,
    pub behavior: Behavior,
    pub up: ScaleRules,
    pub down: ScaleRules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ScaleMetric {
    /// Workers on the service's own work.
    Cpu,
    /// Those that wait for a dependency too.
    Workers,
}

/// Kubernetes has two rules, and chooses by whether an autoscaler has a `behavior` at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behavior {
    /// The highest recommendation of `down.window` counts, and a step goes up to twice the count, or 4.
    Absent,
    Given,
}

/// The bounds on scaling in one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScaleRules {
    /// The most cautious recommendation of this long counts.
    pub window: Nanos,
    /// Within `per`, the count changes by at most the larger of these two.
    pub instances: u32,
    pub share: f64,
    pub per: Nanos,
}

/// Means over one period.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub utilisation: f64,
    /// The instances that were up to be measured.
    pub instances: f64,
}

#[derive(Debug)]
pub struct Autoscaler {
    /// Each recommendation, and the last time in a row that it was made.
    recommended: VecDeque<(Nanos, u32)>,
    /// When the count changed, and what it was before.
    changes: VecDeque<(Nanos, u32)>,
}

impl Autoscaler {
    /// The first count stands as a recommendation, so nothing is removed for one window.
    pub fn new(count: u32, now: Nanos) -> Self {
        Self { recommended: [(now, count)].into(), changes: VecDeque::new() }
    }

    /// The number of instances to have, when there are `count`, of which `ready` are up.
    pub fn decide(
        &mut self,
        spec: &AutoscaleSpec,
        reading: Reading,
        count: u32,
        ready: u32,
        now: Nanos,
    ) -> u32 {
        let wanted = match recommend(spec, reading, count, ready) {
            Some(recommended) if (spec.min..=spec.max).contains(&count) => {
                let stable = self.stabilise(spec, recommended, count, now);
                self.bound_step(spec, stable, count, now)
            }
            Some(_) | None => count,
        };
        let wanted = wanted.clamp(spec.min, spec.max);
        self.changes.retain(|(at, _)| now - *at < spec.up.per.max(spec.down.per));
        self.changes.extend((wanted != count).then_some((now, count)));
        wanted
    }

    fn stabilise(&mut self, spec: &AutoscaleSpec, recommended: u32, count: u32, now: Nanos) -> u32 {
        let longest = spec.up.window.max(spec.down.window);
        self.recommended.retain(|(at, old)| now - *at < longest && *old != recommended);
        let within = |window: Nanos| {
            self.recommended.iter().filter(move |(at, _)| now - *at < window).map(|it| it.1)
        };
        let at_least = within(spec.up.window).fold(recommended, u32::min);
        let at_most = within(spec.down.window).fold(recommended, u32::max);
        self.recommended.push_back((now, recommended));
        match spec.behavior {
            Behavior::Absent => at_most,
            Behavior::Given => count.clamp(at_least, at_most),
        }
    }

    fn bound_step(&self, spec: &AutoscaleSpec, wanted: u32, count: u32, now: Nanos) -> u32 {
        if spec.behavior == Behavior::Absent {
            return wanted.min((2 * count).max(4));
        }
        let rules = if wanted > count { spec.up } else { spec.down };
        let first_change = self.changes.iter().find(|(at, _)| now - *at < rules.per);
        let before = first_change.map_or(count, |change| change.1);
        let step = rules.instances.max((f64::from(before) * rules.share - EPSILON).ceil() as u32);
        match wanted > count {
            true => wanted.min(before.saturating_add(step).max(count)),
            false => wanted.max(before.saturating_sub(step).min(count)),
        }
    }
}

/// The count that would bring utilisation to its target. `None` if nothing was measured.
fn recommend(spec: &AutoscaleSpec, reading: Reading, count: u32, ready: u32) -> Option<u32> {
    let measured = reading.instances.min(ready.into());
    if measured <= 0.0 {
        return None;
    }
    let ratio = reading.utilisation / spec.target;
    // Instances with no reading damp the change: they count as idle going up, and as on target
    // going down.
    let (needed, among) = match ratio > 1.0 {
        true => (ratio * measured, f64::from(count)),
        false => (ratio * measured + (f64::from(ready) - measured), f64::from(ready)),
    };
    let wanted = (needed - EPSILON).ceil() as u32;
    Some(match (needed / among - 1.0).abs() <= spec.tolerance + EPSILON {
        true => count,
        false if ratio > 1.0 => wanted.max(count),
        false => wanted.min(count),
    })
}

/// The cases are those of "Horizontal Pod Autoscaling" in Kubernetes' documentation.
#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Nanos = Nanos::from_secs(15);
    const DEFAULTS: AutoscaleSpec = AutoscaleSpec {
        initial: 1,
        min: 1,
        max: 100,
        metric: ScaleMetric::Cpu,
        target: 0.1,
        tolerance: 0.1,
        every: PERIOD,
        metric_age: Nanos::ZERO,
        start_delay: Nanos::ZERO,
        behavior: Behavior::Given,
        up: ScaleRules { window: Nanos::ZERO, instances: 4, share: 1.0, per: PERIOD },
        down: ScaleRules { window: Nanos::from_secs(300), instances: 0, share: 1.0, per: PERIOD },
    };

    /// The count after each period, under a load that `needed` instances would carry on target.
    fn counts(spec: &AutoscaleSpec, mut count: u32, needed: f64, periods: u64) -> Vec<u32> {
        let mut autoscaler = Autoscaler::new(count, Nanos::ZERO);
        let step = |period| {
            let instances = f64::from(count);
            let reading = Reading { utilisation: spec.target * needed / instances, instances };
            count = autoscaler.decide(spec, reading, count, count, PERIOD.times(period));
            count
        };
        (1..=periods).map(step).collect()
    }

    #[test]
    fn the_count_follows_the_ratio_outside_the_tolerance() {
        let of = |utilisation, measured: u32, count| {
            let reading = Reading { utilisation, instances: measured.into() };
            recommend(&DEFAULTS, reading, count, count).unwrap()
        };
        assert_eq!([0.2, 0.05, 0.11, 0.09, 0.111].map(|it| of(it, 10, 10)), [20, 5, 10, 10, 12]);
        // Half have no reading yet.
        assert_eq!([0.15, 0.3, 0.02].map(|it| of(it, 5, 10)), [10, 15, 6]);
    }

    #[test]
    fn a_step_up_adds_four_or_doubles() {
        assert_eq!(counts(&DEFAULTS, 1, 500.0, 7), [5, 10, 20, 40, 80, 100, 100]);
    }

    #[test]
    fn a_step_down_waits_for_five_minutes() {
        assert_eq!(counts(&DEFAULTS, 10, 2.0, 20), [vec![10; 19], vec![2]].concat());
    }

    #[test]
    fn eighty_fall_by_a_tenth_a_minute_and_from_forty_by_four() {
        let per = Nanos::from_secs(60);
        let down = ScaleRules { window: Nanos::ZERO, instances: 4, share: 0.1, per };
        let counts = counts(&AutoscaleSpec { down, ..DEFAULTS }, 80, 10.0, 36);
        let by_minute = [72, 64, 57, 51, 45, 40, 36, 32, 28];
        assert_eq!(counts, by_minute.map(|count| [count; 4]).concat());
    }
}
