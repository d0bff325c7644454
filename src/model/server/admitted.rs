//! The requests that got past all of a service's limits, to an instance's workers or queue.

use serde::{Deserialize, Serialize};

/// Requests, each weighed by its cost in mean requests. The mix that comes may not be the planned one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weighed {
    pub count: f64,
    pub sum: f64,
    pub squares: f64,
}

impl Weighed {
    pub fn of(count: f64, weight: f64) -> Self {
        Self { count, sum: count * weight, squares: count * weight * weight }
    }

    /// The weight of the requests that bring most of the work.
    pub fn typical(self) -> f64 {
        if self.sum > 0.0 { self.squares / self.sum } else { 1.0 }
    }
}

impl std::ops::Add for Weighed {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            count: self.count + more.count,
            sum: self.sum + more.sum,
            squares: self.squares + more.squares,
        }
    }
}

impl std::ops::Sub for Weighed {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            count: self.count - earlier.count,
            sum: self.sum - earlier.sum,
            squares: self.squares - earlier.squares,
        }
    }
}

#[derive(Debug)]
pub struct Admitted {
    /// By kind, since the total was last asked for. The last place is for those of no kind.
    new: Vec<u64>,
    total: Weighed,
}

impl Admitted {
    pub fn new(kinds: usize) -> Self {
        Self { new: vec![0; kinds + 1], total: Weighed::default() }
    }

    #[inline(always)]
    pub fn count(&mut self, kind: u8) {
        let place = usize::from(kind).min(self.new.len() - 1);
        self.new[place] += 1;
    }

    /// `weights` are by kind, and apply to the requests since the last time.
    pub fn total(&mut self, weights: &[f64]) -> Weighed {
        for (kind, count) in self.new.iter_mut().enumerate() {
            let weight = weights.get(kind).copied().unwrap_or(1.0);
            self.total = self.total + Weighed::of(std::mem::take(count) as f64, weight);
        }
        self.total
    }
}
