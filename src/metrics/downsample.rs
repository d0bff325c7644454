//! How several bins become one column of a plot, in the TUI, the charts and the sparklines.
//!
//! A column is as tall as its busiest bin, so that a spike survives. Its layers divide that height
//! by their shares of the whole column: the busiest bin's own mix would overstate the failures that
//! come with a peak, and hide all others.

/// A capacity more than this many times the load is left off a plot, which it would flatten.
pub const CAPACITY_HEADROOM: f64 = 3.0;

/// Which of its bins a column is as tall as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Height {
    Peak,
    Mean,
}

/// `N` stacked amounts over some bins.
#[derive(Clone, Copy, Debug)]
pub struct Stack<const N: usize> {
    pub sum: [f64; N],
    /// The total of the busiest bin.
    pub peak: f64,
    bins: u32,
}

impl<const N: usize> Default for Stack<N> {
    fn default() -> Self {
        Self { sum: [0.0; N], peak: 0.0, bins: 0 }
    }
}

impl<const N: usize> Stack<N> {
    pub fn of(bins: impl IntoIterator<Item = [u64; N]>) -> Self {
        let mut stack = Self::default();
        bins.into_iter().for_each(|bin| stack.add(bin.map(|count| count as f64)));
        stack
    }

    pub fn add(&mut self, bin: [f64; N]) {
        self.merge(&Self { sum: bin, peak: bin.iter().sum(), bins: 1 });
    }

    pub fn merge(&mut self, other: &Self) {
        self.sum.iter_mut().zip(other.sum).for_each(|(sum, more)| *sum += more);
        (self.peak, self.bins) = (self.peak.max(other.peak), self.bins + other.bins);
    }

    pub fn total(&self) -> f64 {
        self.sum.iter().sum()
    }

    /// The column's layers, as amounts in one bin.
    pub fn layers(&self, height: Height) -> [f64; N] {
        let total = self.total();
        let height = match height {
            Height::Peak => self.peak,
            Height::Mean => total / f64::from(self.bins),
        };
        self.sum.map(|sum| if sum > 0.0 { sum / total * height } else { 0.0 })
    }
}

#[test]
fn a_column_has_its_busiest_bins_height_and_the_mix_of_all() {
    let column = Stack::of([[10, 0], [10, 10], [10, 0]]);
    assert_eq!((column.layers(Height::Peak), column.peak), ([15.0, 5.0], 20.0));
}
