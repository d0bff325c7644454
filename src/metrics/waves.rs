//! Finds waves: short stretches with far more attempts than the time on either side.
//!
//! Stretches of every width are tried, narrowest first, so seven spikes are seven waves and not
//! one. A step, a ramp or a long plateau has a high side and is no wave, and neither is a clump
//! that chance explains. Nor is a small part of a waiting herd: whole seconds in a jittered
//! Retry-After bring it back as a comb of such parts.

use std::ops::Range;

use super::{ClientBin, Plan, Series};
use crate::units::Nanos;

/// Above the doubling that one retry of everything causes.
const CONTRAST: f64 = 2.5;
/// Standard deviations of Poisson noise. It takes 16 clients to clear this from silence.
const SIGNIFICANCE: f64 = 4.0;
/// A wave is mostly new calls, or else the return of most of the herd that was waiting.
const MOST: f64 = 0.5;
/// An earlier herd is gone once those still waiting are under this share of a wave.
const DISPERSED: f64 = 0.1;
const WIDEST: Nanos = Nanos::from_secs(30);
/// A wave is also no wider than one of this many parts of the run.
const PARTS: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wave {
    pub start: Nanos,
    pub end: Nanos,
    /// The mean time of its attempts.
    pub centre: Nanos,
    pub attempts: u64,
    /// The rate in its tallest bin.
    pub peak_per_s: f64,
}

/// The waves of a series, which may still be growing, in order. Takes time linear in its bins.
pub fn waves(plan: &Plan, series: &Series) -> Vec<Wave> {
    let counts = Counts::new(&series.clients);
    let widest = (plan.bins() / PARTS).min(WIDEST.0 / plan.bin.0).max(1) as usize;
    let widths = std::iter::successors(Some(1), |width| Some(width + (width / 2).max(1)));
    let (mut taken, mut found) = (vec![false; series.clients.len()], Vec::new());
    for width in widths.take_while(|width| *width <= widest) {
        let starts = 0..(taken.len() + 1).saturating_sub(2 * width);
        let mut candidates: Vec<(f64, usize)> = (starts.step_by(width.div_ceil(4)))
            .filter_map(|start| Some((counts.prominence(start, width)?, start)))
            .collect();
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, start) in candidates {
            if !taken[start..start + width].contains(&true) {
                let bins = counts.with_shoulders(start..start + width, &taken);
                taken[bins.clone()].fill(true);
                found.push(bins);
            }
        }
    }
    found.sort_by_key(|bins| bins.start);
    // The most calls that have been waiting since the last wave, up to the bin that was seen last.
    let (mut herd, mut seen) = (0, 0);
    found.retain(|bins| {
        let (attempts, retries) = (counts.attempts(bins.clone()), counts.retries(bins.clone()));
        for bin in &series.clients[std::mem::replace(&mut seen, bins.start)..bins.start] {
            let has_dispersed = (bin.waiting as f64) < DISPERSED * attempts;
            herd = if has_dispersed { 0 } else { herd.max(bin.waiting) };
        }
        let is_wave = retries < MOST * attempts || retries >= MOST * herd as f64;
        if is_wave {
            (herd, seen) = (0, bins.end);
        }
        is_wave
    });
    found.into_iter().map(|bins| counts.wave(bins, plan.bin)).collect()
}

/// The median time between waves, if most of them keep to it within a tenth.
pub fn wave_period(waves: &[Wave]) -> Option<Nanos> {
    let mut gaps: Vec<Nanos> =
        waves.windows(2).map(|pair| pair[1].centre - pair[0].centre).collect();
    gaps.sort_unstable();
    let median = *gaps.get(gaps.len() / 2)?;
    let regular = gaps.iter().filter(|gap| gap.0.abs_diff(median.0) <= median.0 / 10).count();
    (regular * 2 > gaps.len()).then_some(median)
}

struct Counts<'a> {
    bins: &'a [ClientBin],
    /// Attempts and retries before each bin.
    before: Vec<(u64, u64)>,
}

impl<'a> Counts<'a> {
    fn new(bins: &'a [ClientBin]) -> Self {
        let mut before = vec![(0, 0)];
        for bin in bins {
            let (attempts, retries) = before[before.len() - 1];
            before.push((attempts + bin.tally.attempts, retries + bin.tally.retries));
        }
        Self { bins, before }
    }

    fn attempts(&self, bins: Range<usize>) -> f64 {
        (self.before[bins.end].0 - self.before[bins.start].0) as f64
    }

    fn retries(&self, bins: Range<usize>) -> f64 {
        (self.before[bins.end].1 - self.before[bins.start].1) as f64
    }

    /// By how many standard deviations a stretch passes its higher side, if it is a wave.
    fn prominence(&self, start: usize, width: usize) -> Option<f64> {
        let end = start + width;
        let inside = self.attempts(start..end);
        // A side that the start of the run cuts short is judged by what there is of it.
        let seen = start.min(width);
        let earlier = self.attempts(start - seen..start) * width as f64 / seen.max(1) as f64;
        let side = earlier.max(self.attempts(end..end + width));
        if inside == 0.0 || inside < CONTRAST * side {
            return None;
        }
        // One call's quick retries come as a clump, which is noisier than so many lone attempts.
        let retries = self.retries(start..end);
        let open = self.bins[..start].last().map_or(0, |bin| bin.open_calls());
        let clump = inside / (inside - retries + retries.min(open as f64)).max(1.0);
        Some((inside - side) / ((inside + side) * clump).sqrt()).filter(|z| *z >= SIGNIFICANCE)
    }

    /// Widens a stretch over the bins beside it in which the wave is still rising or falling.
    fn with_shoulders(&self, core: Range<usize>, taken: &[bool]) -> Range<usize> {
        let count = |index: usize| self.bins[index].tally.attempts;
        let shoulder = |side: &mut dyn Iterator<Item = usize>| {
            let side: Vec<usize> = side.take(core.len() + 1).collect();
            let floor = side.iter().map(|index| count(*index)).min().unwrap_or(0);
            side.iter().take_while(|index| !taken[**index] && count(**index) > 2 * floor).count()
        };
        core.start - shoulder(&mut (0..core.start).rev())
            ..core.end + shoulder(&mut (core.end..self.bins.len()))
    }

    fn wave(&self, bins: Range<usize>, bin: Nanos) -> Wave {
        let counts = || bins.clone().map(|index| (index, self.bins[index].tally.attempts as f64));
        let attempts = self.attempts(bins.clone());
        let moment: f64 = counts().map(|(index, count)| (index as f64 + 0.5) * count).sum();
        Wave {
            start: bin.times(bins.start as u64),
            end: bin.times(bins.end as u64),
            centre: bin.scaled(moment / attempts),
            attempts: attempts as u64,
            peak_per_s: counts().map(|(_, count)| count).fold(0.0, f64::max) / bin.secs(),
        }
    }
}
