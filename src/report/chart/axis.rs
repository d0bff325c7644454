//! An axis: its range, its round-numbered ticks and its title.

use crate::metrics::Run;
use crate::report::words;
use crate::study::range::round_step;
use crate::units::text::grouped;

#[derive(Clone, Debug)]
pub struct Axis {
    pub title: String,
    pub ticks: Vec<(f64, String)>,
    low: f64,
    high: f64,
    logarithmic: bool,
}

impl Axis {
    pub fn with_ticks(title: &str, low: f64, high: f64, ticks: Vec<(f64, String)>) -> Self {
        let high = if high > low { high } else { low + 1.0 };
        Self { title: title.into(), ticks, low, high, logarithmic: false }
    }

    /// From zero to a round number that is at least `top`.
    pub fn up_to(title: &str, top: f64) -> Self {
        let top = if top > 0.0 { top } else { 1.0 };
        let step = round_step(top / 5.0);
        // Half steps, so that a peak just past a tick does not leave a third of the plot empty.
        let steps = (2.0 * top / step - 1e-9).ceil() / 2.0;
        let ticks = (0..=steps as u32).map(|n| f64::from(n) * step).map(|at| (at, short(at)));
        Self::with_ticks(title, 0.0, steps * step, ticks.collect())
    }

    pub fn time(seconds: f64) -> Self {
        let (unit, name) = match seconds {
            ..=600.0 => (1.0, "s"),
            ..=18_000.0 => (60.0, "min"),
            _ => (3600.0, "h"),
        };
        let ticks = round_numbers(0.0, seconds / unit).map(|at| (at * unit, short(at)));
        Self::with_ticks(&format!("time ({name})"), 0.0, seconds, ticks.collect())
    }

    /// The time of a run, on the clock if its scenario has one.
    pub fn of_run(run: &Run) -> Self {
        const STEPS: [f64; 12] =
            [1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 10_800.0, 21_600.0];
        let seconds = run.recorded().secs();
        let clock = words::clock(run).zip(STEPS.into_iter().find(|step| seconds / step <= 6.0));
        let Some((start, step)) = clock.map(|(start, step)| (start.secs(), step)) else {
            return Self::time(seconds);
        };
        let ticks = (0..=6).map(|count| ((start / step).ceil() + f64::from(count)) * step);
        let ticks =
            ticks.filter(|at| at - start <= seconds).map(|at| (at - start, words::time_of_day(at)));
        Self::with_ticks("time of day", 0.0, seconds, ticks.collect())
    }

    /// Whole powers of ten around a range of milliseconds.
    pub fn latency(title: &str, low_ms: f64, high_ms: f64) -> Self {
        let first = low_ms.log10().floor() as i32;
        let last = (high_ms.log10().ceil() as i32).max(first + 1);
        let between: &[f64] = if last - first <= 2 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let (low, high) = (10f64.powi(first), 10f64.powi(last));
        let ticks = (first..=last)
            .flat_map(|power| between.iter().map(move |times| times * 10f64.powi(power)))
            .filter(|ms| *ms <= high)
            .map(|ms| match ms {
                ..1e3 => (ms, format!("{} ms", short(ms))),
                _ => (ms, format!("{} s", short(ms / 1e3))),
            });
        Self { logarithmic: true, ..Self::with_ticks(title, low, high, ticks.collect()) }
    }

    pub fn range(&self) -> (f64, f64) {
        (self.low, self.high)
    }

    /// Where a value lies, from 0 to 1.
    pub fn place(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.logarithmic { value.ln() } else { value };
        let along = scaled(value.clamp(self.low, self.high)) - scaled(self.low);
        along / (scaled(self.high) - scaled(self.low))
    }
}

/// Up to nine round numbers within a range.
pub fn round_numbers(low: f64, high: f64) -> impl Iterator<Item = f64> {
    let step = round_step((high - low).max(1e-9) / 8.0);
    let first = (low / step - 1e-9).ceil().abs();
    let numbers = (0..9).map(move |count| (first + f64::from(count)) * step);
    numbers.take_while(move |number| *number <= high + step * 1e-6)
}

/// A round number in few characters.
fn short(value: f64) -> String {
    let plain = |value: f64| ((value * 1e9).round() / 1e9).to_string();
    match value {
        1e6.. => format!("{}M", plain(value / 1e6)),
        1e3.. => grouped(value.round() as u64),
        _ => plain(value),
    }
}
