//! Which values of one setting give graphs like a given one, learnt from simulations.
//!
//! This is approximate Bayesian computation with a quantile regression forest (Raynal and others,
//! 2019). Each tree finds the features that tell this setting, so what is luck in a graph does not
//! blur what is plain in it. Half of the simulations choose a tree's splits and the other half fill
//! its leaf (Wager and Athey, 2018), so that chance patterns do not narrow the answer. Only the
//! branch that leads to the given graph is grown.

use super::features::Features;
use crate::units::KeyedRng;

/// Random splits among which a node takes the best.
const TRIES: usize = 24;
/// The fewest simulations on either side of a split.
const LEAST: usize = 3;
/// The higher this is, the more a node tries the features that follow the setting most closely.
const FAVOUR: i32 = 4;

/// The features of some simulations, a column for each.
pub struct Examples {
    columns: Vec<Vec<f32>>,
    /// The same, as each value's rank less the middle one.
    ranks: Vec<Vec<f32>>,
}

impl Examples {
    /// There must be one.
    pub fn of(all: &[&Features]) -> Self {
        let column = |at: usize| Vec::from_iter(all.iter().map(|features| features.0[at]));
        let columns: Vec<_> = (0..all[0].0.len()).map(column).collect();
        Self { ranks: columns.iter().map(|column| ranks(column)).collect(), columns }
    }

    /// `positions` has the setting's in each simulation.
    pub fn posterior(
        &self,
        given: &Features,
        positions: &[f64],
        trees: usize,
        mut rng: KeyedRng,
    ) -> Posterior {
        // By Spearman's correlation.
        let closeness = |ranks: &Vec<f32>| {
            ranks.iter().zip(positions).map(|(rank, at)| f64::from(*rank) * at).sum::<f64>().abs()
        };
        let mut order: Vec<_> = self.ranks.iter().map(closeness).zip(0..).collect();
        order.sort_by(|a, b| b.0.total_cmp(&a.0));
        let feature =
            |&(_, at): &(f64, usize)| Feature { given: given.0[at], of: &self.columns[at] };
        let features: Vec<Feature> = order.iter().map(feature).collect();
        let mut weighted: Vec<_> = positions.iter().map(|position| (*position, 0.0)).collect();
        for _ in 0..trees {
            let leaf = leaf(&features, positions, &mut rng);
            leaf.iter().for_each(|at| weighted[*at].1 += 1.0 / leaf.len() as f64);
        }
        weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
        Posterior(weighted)
    }
}

/// Equal values share their rank.
fn ranks(values: &[f32]) -> Vec<f32> {
    let mut order: Vec<(f32, usize)> = values.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranks, mut before) = (vec![0.0; values.len()], 0);
    for equal in order.chunk_by(|a, b| a.0 == b.0) {
        let rank = before as f32 + (equal.len() as f32 - values.len() as f32) / 2.0;
        equal.iter().for_each(|it| ranks[it.1] = rank);
        before += equal.len();
    }
    ranks
}

/// Positions in order, each with its weight.
#[derive(Debug)]
pub struct Posterior(Vec<(f64, f64)>);

impl Posterior {
    /// With each weight squared, so that simulations which only a few trees chose hardly count.
    pub fn sharpened(&self) -> Self {
        Self(self.0.iter().map(|(position, weight)| (*position, weight * weight)).collect())
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let mut left = share * self.0.iter().map(|it| it.1).sum::<f64>();
        let found = self.0.iter().find(|(_, weight)| {
            left -= weight;
            left <= 0.0
        });
        found.unwrap_or(&self.0[self.0.len() - 1]).0
    }
}

/// One feature's value in the given graph, and in each simulation.
#[derive(Clone, Copy)]
struct Feature<'a> {
    given: f32,
    of: &'a [f32],
}

pub fn below(count: usize, rng: &mut KeyedRng) -> usize {
    rng.below(count as u64) as usize
}

/// The simulations that one tree cannot tell from the given graph.
fn leaf(features: &[Feature], positions: &[f64], rng: &mut KeyedRng) -> Vec<usize> {
    let (mut choosing, mut filling): (Vec<usize>, Vec<usize>) =
        (0..positions.len()).partition(|_| rng.unit() < 0.5);
    while choosing.len() >= 2 * LEAST {
        let split = |_| {
            let feature = features[(rng.unit().powi(FAVOUR) * features.len() as f64) as usize];
            let [a, b] = [(); 2].map(|()| feature.of[choosing[below(choosing.len(), rng)]]);
            let threshold = (a + b) / 2.0;
            let mut sides = [(0, 0.0); 2];
            for &at in &choosing {
                let side = &mut sides[usize::from(feature.of[at] < threshold)];
                *side = (side.0 + 1, side.1 + positions[at]);
            }
            // The greater this is, the less variance the two sides have left.
            let gain: f64 = sides.iter().map(|(count, sum)| sum * sum / *count as f64).sum();
            sides.iter().all(|side| side.0 >= LEAST).then_some((gain, feature, threshold))
        };
        let best = (0..TRIES).filter_map(split).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, feature, threshold)) = best else { break };
        let is_with_it = |at: &usize| (feature.of[*at] < threshold) == (feature.given < threshold);
        if !filling.iter().any(is_with_it) {
            break;
        }
        choosing.retain(is_with_it);
        filling.retain(is_with_it);
    }
    filling
}
