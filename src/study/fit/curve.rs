//! The observed series and a simulation's counterparts, in one form, and how far apart they are.

use std::ops::Range;

use crate::metrics::{Observed, Series};
use crate::study::smaller::Scale;
use crate::units::{KeyedRng, Nanos};

/// Over all series. Longer ones have their points joined into blocks.
const MOST_BLOCKS: usize = 8192;
/// The tolerance is this many standard deviations of a model's error.
const DEVIATIONS: f64 = 4.0;
/// A model's error drifts between so many independent values over a run.
const KNOTS: usize = 5;
/// A value near zero may be off as one at this share of the series' peak would be.
const SHARE_OF_PEAK: f64 = 0.4;
/// Percentiles are estimated coarsely, here and by monitoring, so they get more of the tolerance.
const LATENCY_TOLERANCES: f64 = 2.0;

/// Each series' blocks, at full size. A latency is its logarithm, and NaN where no call ended.
pub type Curve = Vec<Vec<f32>>;

#[derive(Debug)]
pub struct Target<'a> {
    pub parts: Vec<Part<'a>>,
    pub curve: Curve,
}

#[derive(Debug)]
pub struct Part<'a> {
    pub observed: &'a Observed,
    points_per_block: usize,
    tolerance: f64,
    peak: f64,
}

impl<'a> Target<'a> {
    pub fn new(observed: &'a [Observed], tolerance: f64) -> Self {
        let part = |series: &'a Observed| Part {
            observed: series,
            points_per_block: series.points.len().div_ceil(MOST_BLOCKS / observed.len().max(2)),
            tolerance,
            peak: series.points.iter().map(|point| point.value).fold(0.0, f64::max),
        };
        let parts: Vec<Part> = observed.iter().map(part).collect();
        let own = |part: &Part| {
            let values: Vec<_> = part.observed.points.iter().map(|it| Some(it.value)).collect();
            part.blocks(&values, Scale::FULL)
        };
        Self { curve: parts.iter().map(own).collect(), parts }
    }

    pub fn curve_of(&self, series: &Series, bin: Nanos, scale: Scale) -> Curve {
        let of = |part: &Part| part.blocks(&part.observed.counterpart(series, bin), scale);
        self.parts.iter().map(of).collect()
    }

    /// The mean size of the miss at a point, as a share of the observed mean, summed over the series.
    /// Every point counts in full, so a model that recovers is far from one that stays down.
    pub fn distance(&self, curve: &Curve) -> f64 {
        let of = |(part, (observed, own)): (&Part, (&Vec<f32>, &Vec<f32>))| {
            let miss = |(a, b): (&f32, &f32)| if b.is_nan() { 1.0 } else { f64::from(a - b).abs() };
            let (missed, blocks) = (observed.iter().zip(own).map(miss).sum::<f64>(), own.len());
            let level = observed.iter().map(|it| f64::from(*it)).sum::<f64>() / blocks as f64;
            // A series that is nearly all zero must not outweigh the others.
            let level = level.max(part.chance(0.0, 0..1));
            missed / blocks as f64 / if part.observed.column.is_latency() { 1.0 } else { level }
        };
        self.parts.iter().zip(self.curve.iter().zip(curve)).map(of).sum()
    }

    /// The curve as monitoring might show it if the model were only right within the tolerance, and
    /// its clock within half a step. What is learnt from such curves does not hang on fine detail.
    pub fn blurred(&self, curve: &Curve, mut rng: KeyedRng) -> Curve {
        let shift = rng.unit() as f32 - 0.5;
        let of = |(part, values): (&Part, &Vec<f32>)| {
            // The sum of three uniform draws is near enough to normal.
            let errors = [(); KNOTS].map(|()| 2.0 * (rng.unit() + rng.unit() + rng.unit() - 1.5));
            let last = values.len() - 1;
            let blurred = |(at, own): (usize, &f32)| {
                let next =
                    values[if shift < 0.0 { at.saturating_sub(1) } else { last.min(at + 1) }];
                let value = if next.is_nan() { *own } else { own + shift.abs() * (next - own) };
                let place = at as f64 / values.len() as f64 * (KNOTS - 1) as f64;
                let (knot, between) = (place as usize, place.fract());
                let error = errors[knot] + between * (errors[knot + 1] - errors[knot]);
                value + (error * part.leeway(value.into()) / DEVIATIONS) as f32
            };
            values.iter().enumerate().map(blurred).collect()
        };
        self.parts.iter().zip(curve).map(of).collect()
    }
}

impl Part<'_> {
    fn blocks(&self, values: &[Option<f64>], scale: Scale) -> Vec<f32> {
        let block = |values: &[Option<f64>]| {
            let known = || values.iter().flatten();
            let mean = known().sum::<f64>() / known().count() as f64;
            let is_latency = self.observed.column.is_latency();
            (if is_latency { mean.ln_1p() } else { mean * f64::from(scale.0) }) as f32
        };
        values.chunks(self.points_per_block).map(block).collect()
    }

    /// The observed points in these blocks.
    pub fn points(&self, blocks: Range<usize>) -> Range<usize> {
        let end = blocks.end * self.points_per_block;
        blocks.start * self.points_per_block..end.min(self.observed.points.len())
    }

    /// How far the tolerance lets a value of a curve be off.
    pub fn leeway(&self, value: f64) -> f64 {
        match self.observed.column.is_latency() {
            true => LATENCY_TOLERANCES * self.tolerance,
            false => self.tolerance * value.max(SHARE_OF_PEAK * self.peak),
        }
    }

    /// The standard deviation that random arrivals give to a mean over these blocks.
    pub fn chance(&self, value: f64, blocks: Range<usize>) -> f64 {
        let (column, points) = (self.observed.column, &self.observed.points[self.points(blocks)]);
        match () {
            () if column.is_latency() => 0.5 / (points.len() as f64).sqrt(),
            () if column.is_level() => ((value + 1.0) / points.len() as f64).sqrt(),
            () => {
                // Windows may overlap, or leave gaps.
                let whole = (points[points.len() - 1].to - points[0].from).secs();
                let seconds =
                    whole.min((points[0].to - points[0].from).secs() * points.len() as f64);
                (value * seconds + 1.0).sqrt() / seconds
            }
        }
    }
}

/// Means over any run of a series' blocks, passing over those with no value.
pub struct Means(Vec<(f64, f64)>);

impl Means {
    pub fn of(values: &[f32]) -> Self {
        let running = values.iter().scan((0.0, 0.0), |(sum, count), value| {
            if !value.is_nan() {
                (*sum, *count) = (*sum + f64::from(*value), *count + 1.0);
            }
            Some((*sum, *count))
        });
        Self([(0.0, 0.0)].into_iter().chain(running).collect())
    }

    pub fn over(&self, blocks: Range<usize>) -> f64 {
        let (before, after) = (self.0[blocks.start], self.0[blocks.end]);
        (after.0 - before.0) / (after.1 - before.1)
    }
}

/// Runs of blocks that overlap by half, at `least` blocks long and at each doubling of that.
pub fn windows(blocks: usize, least: usize) -> impl Iterator<Item = Range<usize>> {
    let doubled = move |width: &usize| (*width < blocks).then_some(blocks.min(2 * width));
    std::iter::successors(Some(least.min(blocks)), doubled).flat_map(move |width| {
        let starts = (0..blocks - width).step_by(width.div_ceil(2)).chain([blocks - width]);
        starts.map(move |start| start..start + width)
    })
}
