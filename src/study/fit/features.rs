//! What can be read from a graph: its levels, and when it leaves its first level and returns.

use super::curve::{Curve, Means, windows};

/// The narrowest window is this part of a series. Times are read from every block.
const FINEST: usize = 96;
/// How far from its first level to its extreme a series has gone when it counts as having left.
const DEPTHS: [f32; 3] = [0.25, 0.5, 0.75];

#[derive(Clone, Debug, Default)]
pub struct Features(pub Vec<f32>);

impl Features {
    pub fn of(curve: &Curve) -> Self {
        let mut features = Self::default();
        curve.iter().for_each(|values| features.add(values));
        features.0.iter_mut().filter(|it| !it.is_finite()).for_each(|it| *it = -1.0);
        features
    }

    fn add(&mut self, values: &[f32]) {
        let (blocks, means) = (values.len(), Means::of(values));
        let first = means.over(0..blocks.div_ceil(16)) as f32;
        for window in windows(blocks, blocks.div_ceil(FINEST)) {
            let mean = means.over(window) as f32;
            self.0.extend([mean, mean / first]);
        }
        let whole = means.over(0..blocks) as f32;
        self.0.extend([first, whole, whole / first]);
        for further in [f32::min, f32::max] {
            let extreme = values.iter().copied().fold(first, further);
            self.0.extend([extreme, extreme / first]);
            for depth in DEPTHS {
                let beyond = |value: &f32| (value - first) / (extreme - first) - depth;
                let beyond: Vec<f32> = values.iter().map(|it| beyond(it).max(-depth)).collect();
                let (from, to) = excursion(&beyond);
                // Until then the series shows its ordinary load.
                let before = means.over(0..(from as usize).saturating_sub(1).max(1)) as f32;
                self.0.extend([from, to, to - from, before]);
            }
        }
    }
}

/// Where the stretch with the greatest sum begins and ends, to a fraction of a block. Unlike the
/// first crossing of zero, a stray point does not move it.
fn excursion(values: &[f32]) -> (f32, f32) {
    let (mut best, mut greatest, mut start, mut sum) = ((0, 0), 0.0, 0, 0.0);
    for (at, value) in values.iter().enumerate() {
        if sum <= 0.0 {
            (start, sum) = (at, 0.0);
        }
        sum += value;
        if sum > greatest {
            (best, greatest) = ((start, at), sum);
        }
    }
    let reach = |inside: usize, outside: Option<usize>| {
        let outside = outside.and_then(|at| values.get(at)).filter(|_| greatest > 0.0);
        outside.map_or(0.0, |outside| values[inside] / (values[inside] - outside))
    };
    let (from, to) = best;
    (from as f32 - reach(from, from.checked_sub(1)), to as f32 + reach(to, Some(to + 1)))
}
