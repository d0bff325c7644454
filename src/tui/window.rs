//! The stretch of time on screen, the cursor in it, and its division into columns.

use std::ops::Range;

use crate::units::Nanos;

/// A live run longer than this starts zoomed in, or its first minutes would be one column.
const LONGEST_WHOLE: Nanos = Nanos::from_secs(600);
const FOLLOWING_SPAN: Nanos = Nanos::from_secs(120);
/// Where the present sits in a window that follows it. The rest shows what is coming.
const PRESENT_AT: f64 = 0.75;
const FEWEST_BINS: u64 = 10;
/// Columns may be this much wider than asked, to hold whole bins: even waves then look even.
const SLACK: f64 = 1.15;

/// The run's length, its bin width and its present time.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub duration: Nanos,
    pub bin: Nanos,
    pub now: Nanos,
}

/// Columns of equal length. They start at multiples of it, so bars keep their shape as they scroll.
#[derive(Clone, Copy, Debug)]
pub struct TimeAxis {
    pub start: Nanos,
    pub step: Nanos,
    pub columns: u16,
}

impl TimeAxis {
    pub fn span(&self, column: u16) -> Range<Nanos> {
        let from = self.start + self.step.times(column.into());
        from..from + self.step
    }

    pub fn spans(self) -> impl Iterator<Item = Range<Nanos>> {
        (0..self.columns).map(move |column| self.span(column))
    }

    pub fn end(&self) -> Nanos {
        self.start + self.step.times(self.columns.into())
    }

    pub fn column(&self, time: Nanos) -> Option<u16> {
        let within = (self.start..self.end()).contains(&time);
        within.then(|| ((time - self.start).0 / self.step.0) as u16)
    }
}

#[derive(Debug, Default)]
pub struct Window {
    /// Absent for the whole run.
    span: Option<Nanos>,
    /// Absent while it follows the present.
    start: Option<Nanos>,
    pub cursor: Option<Nanos>,
}

impl Window {
    pub fn for_live_run(duration: Nanos) -> Self {
        Self { span: (duration > LONGEST_WHOLE).then_some(FOLLOWING_SPAN), ..Self::default() }
    }

    pub fn with_cursor(cursor: Option<Nanos>) -> Self {
        Self { cursor, ..Self::default() }
    }

    pub fn follow(&mut self) {
        (self.start, self.cursor) = (None, None);
    }

    fn visible(&self, extent: Extent) -> (Nanos, Nanos) {
        let span = self.span.unwrap_or(extent.duration);
        let start = self.start.unwrap_or(extent.now - span.scaled(PRESENT_AT));
        (start.min(extent.duration - span), span)
    }

    pub fn axis(&self, extent: Extent, columns: u16) -> TimeAxis {
        let (start, span) = self.visible(extent);
        let exact = Nanos(span.0.div_ceil(columns.max(1).into()).max(1));
        let even = match extent.bin.0 / exact.0 {
            0 => exact.ceil_to(extent.bin),
            columns_a_bin => Nanos(extent.bin.0 / columns_a_bin),
        };
        let step = if even <= exact.scaled(SLACK) { even } else { exact };
        // Against the run's end, rounding down would cut off its last moments.
        let start = match start + span < extent.duration {
            true => step.times(start.0 / step.0),
            false => start.ceil_to(step),
        };
        TimeAxis { start, step, columns }
    }

    /// Zooms about the cursor, or else the middle of a panned window, or else the present.
    pub fn zoom(&mut self, factor: f64, extent: Extent) {
        let (start, span) = self.visible(extent);
        let zoomed = span.scaled(factor).max(extent.bin.times(FEWEST_BINS));
        let middle = self.cursor.or(self.start.map(|_| start + span.scaled(0.5)));
        self.span = Some(zoomed).filter(|span| *span < extent.duration);
        self.start = middle.map(|middle| middle - zoomed.scaled(0.5));
    }

    /// Moves by quarters of the window, and the cursor with it.
    pub fn pan(&mut self, quarters: i64, extent: Extent) {
        let (start, span) = self.visible(extent);
        let moved = shifted(start, span.scaled(0.25), quarters).min(extent.duration - span);
        self.start = Some(moved);
        self.cursor = self.cursor.map(|cursor| cursor + moved - start);
    }

    /// The first move puts the cursor at the present. It drags the window along at the edges.
    pub fn move_cursor(&mut self, steps: i64, extent: Extent, columns: u16) {
        let (axis, last) = (self.axis(extent, columns), extent.duration - Nanos(1));
        let cursor = match self.cursor {
            Some(cursor) => shifted(cursor, axis.step.max(extent.bin), steps),
            None => (extent.now - Nanos(1)).min(axis.end() - Nanos(1)).max(axis.start),
        };
        let cursor = cursor.min(last);
        let (start, span) = self.visible(extent);
        self.start = Some(match axis.column(cursor) {
            Some(_) => start,
            None => cursor - span.scaled(0.5),
        });
        self.cursor = Some(cursor);
    }
}

fn shifted(time: Nanos, step: Nanos, steps: i64) -> Nanos {
    let by = step.times(steps.unsigned_abs());
    if steps < 0 { time - by } else { time + by }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_cursor_stays_in_sight(
            bins in 1u64..250_000,
            columns in 10u16..300,
            moves in prop::collection::vec((0..3, -12i64..12), 1..40),
        ) {
            let bin = Nanos::from_millis(100);
            let extent = Extent { duration: bin.times(bins), bin, now: bin.times(bins / 2) };
            let mut window = Window::default();
            let whole = window.axis(extent, columns);
            prop_assert!(whole.start.is_zero() && whole.end() >= extent.duration);
            for (kind, amount) in moves {
                match kind {
                    0 => window.zoom(if amount < 4 { 0.5 } else { 2.0 }, extent),
                    1 => window.pan(amount, extent),
                    _ => {
                        window.move_cursor(amount, extent, columns);
                        let axis = window.axis(extent, columns);
                        prop_assert!(axis.column(window.cursor.unwrap()).is_some());
                    }
                }
            }
        }
    }
}
