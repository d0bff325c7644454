//! The latency of successful calls, merged over seeds: histograms, and percentile curves.

use std::f64::consts::LOG10_2;

use super::axis::Axis;
use super::canvas::{Canvas, Plot, Step};
use super::{Chart, line_style};
use crate::metrics::{Latency, Metric, Run};
use crate::report::{table, words};
use crate::study::Comparison;

const BARS: usize = 72;
/// Anything quicker is drawn here: a log scale has no zero.
const QUICKEST_MS: f64 = 0.1;
const POINTS_PER_NINE: f64 = 40.0;
const MOST_NINES: f64 = 4.0;

/// From a quantile up to the slowest. `None` if nothing succeeded.
fn latency_axis(run: &Run, from: f64) -> Option<Axis> {
    let ends =
        |quantile| run.variants.iter().filter_map(move |it| it.latency.calls.quantile_ms(quantile));
    let low = ends(from).reduce(f64::min)?.max(QUICKEST_MS);
    Some(Axis::latency("latency (log scale)", low, ends(1.0).fold(low, f64::max)))
}

/// The percentage of samples in each bar.
fn bars(latency: &Latency, axis: &Axis) -> Vec<Step> {
    let mut counts = [0; BARS];
    for bucket in latency.buckets() {
        let place = axis.place((bucket.from_us + bucket.to_us) as f64 / 2e3);
        counts[((place * BARS as f64) as usize).min(BARS - 1)] += bucket.count;
    }
    let (low, high) = axis.range();
    let edge = |bar: usize| low * (high / low).powf(bar as f64 / BARS as f64);
    let share = |count: u64| 100.0 * count as f64 / latency.count().max(1) as f64;
    (0..BARS)
        .map(|bar| Step { from: edge(bar), to: edge(bar + 1), value: share(counts[bar]) })
        .collect()
}

pub fn histograms(run: &Run, comparison: &Comparison) -> Option<Chart> {
    let (x_axis, noun) = (&latency_axis(run, 0.002)?, run.visibility().unit());
    let all: Vec<_> = run.variants.iter().map(|it| bars(&it.latency.calls, x_axis)).collect();
    let tallest = all.iter().flatten().map(|bar| bar.value).fold(0.0, f64::max);
    let y_axis = &Axis::up_to("% of successes", tallest);
    let start = if run.visibility().calls { "was due, waits included" } else { "arrived" };
    let subtitle = format!("From when the {noun} {start}. A {noun} that failed has no latency.");
    let mut canvas =
        Canvas::new("latency.svg", &format!("Latency of successful {noun}s"), &subtitle);
    for (index, (bars, area)) in all.into_iter().zip(canvas.panels(run.variants.len())).enumerate()
    {
        let (plot, show) =
            (Plot { area, x_axis, y_axis }, |it| words::figure(&comparison.figures[index], it));
        let remark = format!("success {}, p99 {}", show(Metric::Success), show(Metric::CallP99));
        canvas.axes(&plot, &table::marked_name(run, &run.variants[index]), &remark);
        canvas.fill(&plot, &format!("area c{}", index % 8), bars);
    }
    Some(canvas.finish())
}

/// The x axis counts nines: 1 is the 90th percentile, 2 the 99th.
pub fn percentiles(run: &Run, comparison: &Comparison) -> Option<Chart> {
    let y_axis = &latency_axis(run, 0.5)?;
    let nines_of = |latency: &Latency| (latency.count() as f64).log10().min(MOST_NINES);
    let most = run.variants.iter().map(|it| nines_of(&it.latency.calls)).fold(1.0, f64::max);
    let ticks = [50.0f64, 75.0, 90.0, 99.0, 99.9, 99.99]
        .into_iter()
        .map(|percent| (-(1.0 - percent / 100.0).log10(), format!("{percent}%")))
        .filter(|tick| tick.0 <= most + 1e-6);
    let x_axis = &Axis::with_ticks("percentile", LOG10_2, most, ticks.collect());
    let title = format!("Latency percentiles of successful {}s", run.visibility().unit());
    let subtitle = "From the median up. A curve ends where its samples do.";
    let mut canvas = Canvas::new("percentiles.svg", &title, subtitle);
    let names = run.variants.iter().zip(&comparison.figures).map(|(variant, figures)| {
        let success = words::figure(figures, Metric::Success);
        format!("{} (success {success})", table::marked_name(run, variant)).trim_start().into()
    });
    canvas.legend((0..).map(line_style).zip(names));
    let plot = Plot { area: canvas.panels(1)[0], x_axis, y_axis };
    canvas.axes(&plot, "", "");
    for (index, variant) in run.variants.iter().enumerate().rev() {
        let latency = &variant.latency.calls;
        let points = (0..).map(|point| LOG10_2 + f64::from(point) / POINTS_PER_NINE);
        let last = nines_of(latency);
        let mut wanted = points.take_while(|nines| *nines <= last).peekable();
        // One pass over the buckets: a lookup for each point would scan them all again.
        let (mut seen, mut points) = (0, Vec::new());
        for bucket in latency.buckets() {
            seen += bucket.count;
            let share = seen as f64 / latency.count() as f64;
            while let Some(nines) = wanted.next_if(|nines| 1.0 - 10f64.powf(-nines) <= share) {
                points.push((nines, bucket.from_us as f64 / 1e3));
            }
        }
        canvas.line(&plot, &line_style(index), points);
    }
    Some(canvas.finish())
}
