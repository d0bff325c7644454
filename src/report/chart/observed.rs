//! What was observed, as dots, and the run averaged over the same times, as a line through them.

use super::Chart;
use super::axis::Axis;
use super::canvas::{Canvas, Plot};
use super::events::Events;
use crate::metrics::{Observed, Run, VariantRun};
use crate::report::observed::{apart, unit};

const DOTS: &str = "line dots ink";
const AVERAGED: &str = "line thin ink";
/// Dots closer than this would be a smear, and are thinned out.
const DOT_PIXELS: f64 = 2.0;

pub fn legend(observed: &Observed) -> [(String, String); 2] {
    legend_for(&format!("observed {}", observed.column.name()))
}

fn legend_for(dots: &str) -> [(String, String); 2] {
    [(DOTS.into(), dots.into()), (AVERAGED.into(), "the run's, averaged alike".into())]
}

pub fn peak(observed: &Observed) -> f64 {
    observed.points.iter().map(|point| point.value).fold(0.0, f64::max)
}

pub fn draw(canvas: &mut Canvas, plot: &Plot, observed: &Observed, variant: &VariantRun) {
    let own = observed.counterpart(&variant.series, variant.plan.bin);
    let every = (observed.points.len() as f64 * DOT_PIXELS / plot.area.width).ceil().max(1.0);
    let points = observed.points.iter().zip(own).step_by(every as usize);
    let points: Vec<_> =
        points.map(|(point, own)| (point.middle().secs(), point.value, own)).collect();
    for stretch in points.chunk_by(|a, b| a.2.is_some() == b.2.is_some()) {
        canvas.line(plot, AVERAGED, stretch.iter().filter_map(|it| Some((it.0, it.2?))));
    }
    let dots = points.iter().map(|it| format!("M{:.1} {:.1}h0", plot.x(it.0), plot.y(it.1)));
    canvas.path(DOTS, &dots.collect::<String>());
}

/// A panel for each observed series, against the baseline.
pub fn chart(run: &Run) -> Option<Chart> {
    let (all, variant) = (&run.info.observed, &run.variants[0]);
    if all.is_empty() || variant.series.clients.is_empty() {
        return None;
    }
    let whose = if run.variants.len() == 1 {
        "the model"
    } else {
        crate::report::words::name(&variant.name)
    };
    let subtitle =
        format!("Each dot is a point of the export. The line is the first seed of {whose}.");
    let mut canvas = Canvas::new("observed.svg", "What was observed, and the model", &subtitle);
    canvas.legend(legend_for("observed"));
    let x_axis = &Axis::time(variant.plan.duration.secs());
    let events = Events::introduce(&mut canvas, &[variant], x_axis, all.len());
    for (observed, area) in all.iter().zip(canvas.panels(all.len())) {
        let own = observed.counterpart(&variant.series, variant.plan.bin).into_iter().flatten();
        let y_axis = &Axis::up_to(unit(observed.column), own.fold(peak(observed), f64::max));
        let plot = Plot { area, x_axis, y_axis };
        let remark = observed
            .gap(&variant.series, variant.plan.bin)
            .map(|gap| format!("{} apart", apart(observed.column, gap)));
        canvas.axes(&plot, observed.column.name(), &remark.unwrap_or_default());
        events.draw(&mut canvas, &plot, &[variant]);
        draw(&mut canvas, &plot, observed, variant);
    }
    Some(canvas.finish())
}
