//! Connected clients over time, and how evenly the instances hold them.

use super::axis::Axis;
use super::canvas::{Canvas, Plot};
use super::events::Events;
use super::time::{Columns, first_seed};
use super::{Chart, line_style};
use crate::metrics::{FleetFrame, Run, VariantRun};
use crate::report::table;
use crate::units::Nanos;

/// The lines of the chart of instances, in the order of [`spread`].
const SPREAD: [(&str, &str); 3] =
    [("line c3", "most"), ("line thin dashed ink", "mean"), ("line c0", "fewest")];

pub fn charts(run: &Run) -> impl Iterator<Item = Chart> {
    [clients(run), instances(run)].into_iter().flatten()
}

fn connected(variant: &VariantRun) -> impl Iterator<Item = u64> {
    variant.series.clients.iter().filter_map(|bin| bin.connected)
}

fn clients(run: &Run) -> Option<Chart> {
    let most = run.variants.iter().flat_map(connected).max()?;
    let about = format!("The fewest at any moment of each step.{}", first_seed(run));
    let mut canvas = Canvas::new("connected.svg", "Clients that are connected", &about);
    let variants = Vec::from_iter(&run.variants);
    let names = variants.iter().map(|it| table::marked_name(run, it));
    canvas.legend(names.enumerate().map(|(index, name)| (line_style(index), name)));
    let x_axis = &Axis::time(run.recorded().secs());
    let events = Events::introduce(&mut canvas, &variants, x_axis, 1);
    let plot =
        Plot { area: canvas.panels(1)[0], x_axis, y_axis: &Axis::up_to("clients", most as f64) };
    canvas.axes(&plot, "", "");
    events.draw(&mut canvas, &plot, &variants[..1]);
    for (index, variant) in variants.iter().enumerate().rev() {
        let columns = Columns::new(run, variant, plot.area.width, Nanos::ZERO);
        let steps = columns.steps(|bins| {
            let levels = variant.series.clients[bins].iter().filter_map(|bin| bin.connected);
            levels.min().map(|fewest| fewest as f64)
        });
        canvas.line(&plot, &line_style(index), steps.map(|step| (step.to, step.value)));
    }
    Some(canvas.finish())
}

/// The most connections on one instance, their mean, and the fewest.
fn spread(frame: &FleetFrame) -> [f64; 3] {
    let runs = || frame.instances.iter().map(|it| (f64::from(it.0.connections), f64::from(it.1)));
    let (all, instances) = runs().fold((0.0, 0.0), |sum, it| (sum.0 + it.0 * it.1, sum.1 + it.1));
    let [most, fewest] = [f64::max, f64::min].map(|pick| runs().map(|it| it.0).reduce(pick));
    [most.unwrap_or(0.0), all / f64::max(instances, 1.0), fewest.unwrap_or(0.0)]
}

/// A panel for each variant. It is left out where no instance ever has a tenth more than the mean.
fn instances(run: &Run) -> Option<Chart> {
    let spreads = || run.variants.iter().flat_map(|it| &it.series.fleet_frames).map(spread);
    spreads().find(|[most, mean, _]| *most > 1.1 * mean + 1.0)?;
    let about = format!("Over the backend's instances.{}", first_seed(run));
    let mut canvas = Canvas::new("connections.svg", "Connections on one instance", &about);
    canvas.legend(SPREAD.map(|(class, name)| (class.into(), name.into())));
    let (variants, x_axis) = (Vec::from_iter(&run.variants), &Axis::time(run.recorded().secs()));
    let y_axis = &Axis::up_to("connections", spreads().map(|it| it[0]).fold(0.0, f64::max));
    let events = Events::introduce(&mut canvas, &variants, x_axis, variants.len());
    for (variant, area) in variants.iter().zip(canvas.panels(variants.len())) {
        let plot = Plot { area, x_axis, y_axis };
        canvas.axes(&plot, &table::marked_name(run, variant), "");
        events.draw(&mut canvas, &plot, &[variant]);
        for (place, (class, _)) in SPREAD.into_iter().enumerate() {
            let frames = variant.series.fleet_frames.iter();
            canvas.line(&plot, class, frames.map(|it| (it.at.secs(), spread(it)[place])));
        }
    }
    Some(canvas.finish())
}
