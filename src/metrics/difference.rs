//! How far two variants differ over their seeds, and how sure that is.

use rustc_hash::FxHashMap;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// A seed, and a metric's value under it.
pub type SeedValue = (u64, f64);

pub fn mean(samples: &[SeedValue]) -> Option<f64> {
    (!samples.is_empty()).then(|| samples.iter().map(|it| it.1).sum::<f64>() / samples.len() as f64)
}

/// A mean difference between two variants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    pub mean: f64,
    /// Half the width of its 95% interval. Absent with too few seeds.
    pub margin: Option<f64>,
}

impl Difference {
    /// Paired by seed, or by Welch's method if they share too few.
    pub fn between(ours: &[(u64, f64)], theirs: &[(u64, f64)]) -> Option<Self> {
        Self::at(0.975, ours, theirs)
    }

    /// The same, with a margin that holds on each side with this confidence.
    pub fn at(confidence: f64, ours: &[(u64, f64)], theirs: &[(u64, f64)]) -> Option<Self> {
        let margin = |variance, freedom| margin(confidence, variance, freedom);
        let by_seed: FxHashMap<u64, f64> = theirs.iter().copied().collect();
        let pairs = ours.iter().filter_map(|(seed, value)| Some(value - by_seed.get(seed)?));
        if let Some(pairs) = Estimate::of(pairs).filter(|pairs| pairs.count > 1.0) {
            let margin = margin(pairs.variance_of_mean, pairs.count - 1.0);
            return Some(Self { mean: pairs.mean, margin: Some(margin) });
        }
        let sample = |seeds: &[(u64, f64)]| Estimate::of(seeds.iter().map(|seed| seed.1));
        let (a, b) = (sample(ours)?, sample(theirs)?);
        let variance = a.variance_of_mean + b.variance_of_mean;
        let spread = |one: &Estimate| one.variance_of_mean.powi(2) / (one.count - 1.0);
        let margin = (a.count > 1.0 && b.count > 1.0)
            .then(|| margin(variance, variance.powi(2) / (spread(&a) + spread(&b))));
        Some(Self { mean: a.mean - b.mean, margin })
    }

    /// Whether its interval leaves out zero. `None` if there is no interval.
    pub fn is_clear(&self) -> Option<bool> {
        self.margin.map(|margin| self.mean.abs() > margin + 1e-9)
    }
}

fn margin(confidence: f64, variance: f64, degrees_of_freedom: f64) -> f64 {
    match StudentsT::new(0.0, 1.0, degrees_of_freedom) {
        Ok(student) if variance > 0.0 => student.inverse_cdf(confidence) * variance.sqrt(),
        _ => 0.0,
    }
}

struct Estimate {
    count: f64,
    mean: f64,
    variance_of_mean: f64,
}

impl Estimate {
    fn of(values: impl Iterator<Item = f64> + Clone) -> Option<Self> {
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count;
        let squares: f64 = values.map(|value| (value - mean).powi(2)).sum();
        let variance_of_mean = squares / (count - 1.0).max(1.0) / count;
        (count > 0.0).then_some(Self { count, mean, variance_of_mean })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Student's sleep data (1908), whose two intervals R's `t.test` gives.
    const FIRST: [f64; 10] = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0];
    const SECOND: [f64; 10] = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4];

    fn difference(first_seed: u64) -> Difference {
        let seeded = |from: u64, values: [f64; 10]| (from..).zip(values).collect::<Vec<_>>();
        Difference::between(&seeded(first_seed, SECOND), &seeded(1, FIRST)).unwrap()
    }

    #[test]
    fn shared_seeds_are_paired() {
        let paired = difference(1);
        assert!((paired.mean - paired.margin.unwrap() - 0.7001).abs() < 1e-3);
        assert_eq!(paired.is_clear(), Some(true));
    }

    #[test]
    fn separate_seeds_are_not() {
        let welch = difference(100);
        assert!((welch.mean - welch.margin.unwrap() + 0.2055).abs() < 1e-3);
        assert_eq!(welch.is_clear(), Some(false));
    }

    #[test]
    fn one_seed_has_no_interval() {
        let lone = Difference::between(&[(1, 5.0)], &[(1, 2.0)]);
        assert_eq!(lone, Some(Difference { mean: 3.0, margin: None }));
    }
}
