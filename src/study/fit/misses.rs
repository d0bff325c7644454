//! The stretches of a graph that no simulation comes near.
//!
//! Several simulations are held against it together, so that what is luck, such as the moment of
//! recovery, is not taken for a fault of the model.

use std::ops::Range;

use super::curve::{Curve, Means, Part, Target, windows};

/// How far a stretch may be from the nearest simulation: in tolerances, and in standard deviations
/// of the arrivals' chance.
struct Allowance {
    tolerances: f64,
    deviations: f64,
}

/// A stretch is brief if it is under this part of its series. There are many, and few models get
/// every detail right, so only a gross miss counts.
const BRIEF: usize = 8;
const FOR_BRIEF: Allowance = Allowance { tolerances: 3.0, deviations: 4.0 };
const FOR_LONG: Allowance = Allowance { tolerances: 1.0, deviations: 2.0 };
const GROSS: f64 = 0.4;

/// The worst missed stretch of one observed series.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub series: usize,
    pub points: Range<usize>,
}

pub fn missed(target: &Target, graph: &Curve, simulations: &[&Curve]) -> Vec<Stretch> {
    let of = |(series, part): (usize, &Part)| {
        let own: Vec<Means> = simulations.iter().map(|curve| Means::of(&curve[series])).collect();
        Some(Stretch { series, points: part.points(worst(part, &graph[series], &own)?) })
    };
    target.parts.iter().enumerate().filter_map(of).collect()
}

/// The share by which a brief stretch could be off and pass as chance, if that is a gross miss in
/// every count that was observed.
pub fn hidden_by_chance(target: &Target) -> Option<f64> {
    let of = |(part, values): (&Part, &Vec<f32>)| {
        let (column, level) = (part.observed.column, Means::of(values).over(0..values.len()));
        let by_chance = part.chance(level, 0..values.len().div_ceil(BRIEF));
        (!column.is_latency() && !column.is_level() && level > 0.0)
            .then(|| FOR_BRIEF.deviations * by_chance / level)
    };
    let least = target.parts.iter().zip(&target.curve).filter_map(of).reduce(f64::min);
    least.filter(|share| *share > GROSS)
}

fn worst(part: &Part, graph: &[f32], simulations: &[Means]) -> Option<Range<usize>> {
    let (blocks, seen) = (graph.len(), Means::of(graph));
    let excess = |window: Range<usize>| {
        // A sharp edge may fall a step early or late.
        let starts = window.start.saturating_sub(1)..=(window.start + 1).min(blocks - window.len());
        let means = starts.flat_map(|start| {
            let shifted = start..start + window.len();
            simulations.iter().map(move |means| means.over(shifted.clone()))
        });
        let (least, most) = means.fold((f64::NAN, f64::NAN), |(a, b), it| (a.min(it), b.max(it)));
        let value = seen.over(window.clone());
        // With nothing to measure on one side, only the counts can show a miss.
        let nearest = (least <= most && !value.is_nan()).then(|| value.clamp(least, most))?;
        let larger = value.max(nearest);
        let allowance = if window.len() * BRIEF < blocks { FOR_BRIEF } else { FOR_LONG };
        let by_chance = allowance.deviations * part.chance(larger, window.clone());
        let allowed = by_chance.hypot(allowance.tolerances * part.leeway(larger));
        let excess = ((value - nearest).abs() - allowed) * window.len() as f64;
        (excess > 0.0).then_some((excess, window))
    };
    windows(blocks, 1).filter_map(excess).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}
