//! The time between a series' points, which no export states.
//!
//! A series that leaves out its zeros has longer gaps than its step, so the whole file is asked.

use super::number::is_gap;
use super::{Export, ExportError, Moment, Result, Series, Source};
use crate::units::Nanos;

const SECOND: Moment = 1_000_000;
const MINUTE: Moment = 60 * SECOND;
/// Periods that people ask for. Any other is a multiple of one of these.
const USUAL: [Moment; 5] = [10 * SECOND, 30 * SECOND, MINUTE, 5 * MINUTE, 60 * MINUTE];

/// The times between points, shortest first. There is at least one.
struct Gaps(Vec<Moment>);

impl Gaps {
    /// Within each list of times.
    fn of(lists: impl IntoIterator<Item = Vec<Moment>>) -> Option<Self> {
        let mut gaps = Vec::new();
        for mut times in lists {
            times.sort_unstable();
            times.dedup();
            gaps.extend(times.windows(2).map(|pair| pair[1] - pair[0]));
        }
        gaps.sort_unstable();
        (!gaps.is_empty()).then_some(Self(gaps))
    }

    fn divisor(&self) -> Moment {
        self.0.iter().copied().fold(0, num_integer::gcd)
    }

    fn are_mostly(&self, step: Moment) -> bool {
        2 * self.0.iter().filter(|gap| (*gap - step).abs() <= step / 10).count() > self.0.len()
    }

    /// Whether there are enough gaps of this length for it to be no accident.
    fn show(&self, step: Moment) -> bool {
        self.0.len() >= 3 && self.are_mostly(step)
    }

    fn step(&self, source: Source) -> Moment {
        // Missing points make gaps longer, and a late scrape makes only a few shorter.
        let (usual, divisor) = (self.0[self.0.len() / 4], self.divisor());
        let is_sparse = !self.are_mostly(usual) && divisor % MINUTE == 0;
        if source == Source::CloudWatch || is_sparse { divisor } else { usual }
    }
}

/// What a wrong step would cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stake {
    /// Only the stretch of time that a point stands for.
    Windows,
    /// The values too, since they are divided by it.
    Values,
}

impl Export {
    pub(super) fn step(&self, parts: &[&Series], stake: Stake) -> Result<Moment> {
        let filled = |series: &Series| -> Vec<Moment> {
            series.cells.iter().filter(|it| !is_gap(&it.text)).map(|it| it.time).collect()
        };
        let listed = |series: &Series| series.cells.iter().map(|it| it.time).collect::<Vec<_>>();
        // Instances are scraped in turn, so the time between two of them is no step.
        let (own, all) = match parts.iter().any(|it| self.is_scraped(it)) {
            true => (
                Gaps::of(parts.iter().map(|it| filled(it))),
                Gaps::of(self.series.iter().map(listed)),
            ),
            false => (
                Gaps::of([parts.iter().flat_map(|it| filled(it)).collect()]),
                Gaps::of([self.series.iter().flat_map(listed).collect()]),
            ),
        };
        let all = all.ok_or(ExportError::TooShort)?;
        let finest = all.step(self.source);
        // One query of Prometheus has one step.
        let Some(own) = own.filter(|_| self.source != Source::Prometheus && !self.is_own) else {
            return Ok(finest);
        };
        let step = own.step(self.source);
        let is_longer = 2 * step > 3 * finest;
        let is_usual = USUAL.iter().any(|period| *period > finest && step % period == 0);
        let doubt = |step: Moment| Err(ExportError::Step(Nanos(1000).times(step as u64)));
        match stake {
            Stake::Windows if is_longer && own.show(step) => Ok(step),
            Stake::Values if is_longer && (is_usual || own.show(step)) => doubt(step),
            Stake::Values
                if self.source == Source::CloudWatch && finest > MINUTE && !all.show(finest) =>
            {
                doubt(finest)
            }
            Stake::Windows | Stake::Values => Ok(finest.min(step)),
        }
    }
}
