//! What the control loops move: the number of instances, and adaptive limits.

use super::axis::Axis;
use super::canvas::{Canvas, Plot};
use super::events::Events;
use super::time::{Columns, first_seed};
use super::{Chart, line_style};
use crate::metrics::{GraphServiceId, Run, VariantRun};
use crate::report::table;
use crate::units::{Id, Nanos};

const MOST_PANELS: usize = 12;

#[derive(Clone, Copy)]
enum Level {
    Instances,
    Limit,
}

impl Level {
    fn at(self, variant: &VariantRun, service: &str, bin: usize) -> Option<f64> {
        let (instances, limit) = match variant.plan.graph.service(service)? {
            GraphServiceId::BACKEND => {
                variant.series.server.get(bin).map(|it| (it.backends_up, it.adaptive_limit))?
            }
            at => {
                let row = variant.series.services.get(bin)?.get(at.index())?;
                (row.stats.peak_instances, row.adaptive_limit)
            }
        };
        match self {
            Self::Instances => Some(instances.into()),
            Self::Limit => limit,
        }
    }

    fn over_time(self, variant: &VariantRun, service: &str) -> impl Iterator<Item = f64> {
        (0..variant.series.server.len()).filter_map(move |bin| self.at(variant, service, bin))
    }
}

pub fn charts(run: &Run) -> impl Iterator<Item = Chart> {
    [Level::Instances, Level::Limit].into_iter().filter_map(|level| chart(run, level))
}

/// A panel for each service at which the level moved, with a line for each variant.
fn chart(run: &Run, level: Level) -> Option<Chart> {
    let mut names: Vec<&str> = Vec::new();
    for variant in &run.variants {
        for service in &variant.plan.graph.services {
            let mut levels = level.over_time(variant, &service.name);
            let moves = levels.next().is_some_and(|first| levels.any(|later| later != first));
            if moves && !names.contains(&&*service.name) && names.len() < MOST_PANELS {
                names.push(&service.name);
            }
        }
    }
    names.first()?;
    let (file, title, about, unit) = match level {
        Level::Instances => (
            "instances.svg",
            "Instances that are up",
            "An instance that is starting is not yet up.",
            "instances",
        ),
        Level::Limit => (
            "limit.svg",
            "The adaptive limit",
            "The mean over its keys or instances, if it has several.",
            "requests",
        ),
    };
    let mut canvas = Canvas::new(file, title, &format!("{about}{}", first_seed(run)));
    let is_drawn =
        |it: &VariantRun| names.iter().any(|name| level.over_time(it, name).next().is_some());
    let variants: Vec<_> = run.variants.iter().enumerate().filter(|it| is_drawn(it.1)).collect();
    canvas.legend(
        variants.iter().map(|(index, it)| (line_style(*index), table::marked_name(run, it))),
    );
    let x_axis = &Axis::of_run(run);
    let events =
        Events::introduce(&mut canvas, &Vec::from_iter(&run.variants), x_axis, names.len());
    for (name, area) in names.iter().zip(canvas.panels(names.len())) {
        let peak = run.variants.iter().flat_map(|it| level.over_time(it, name)).fold(0.0, f64::max);
        let plot = Plot { area, x_axis, y_axis: &Axis::up_to(unit, peak) };
        canvas.axes(&plot, name, "");
        events.draw(&mut canvas, &plot, &[variants[0].1]);
        for (index, variant) in variants.iter().rev() {
            let columns = Columns::new(run, variant, area.width / 2.0, Nanos::ZERO);
            let steps = columns.steps(|bins| {
                let levels: Vec<f64> =
                    bins.filter_map(|bin| level.at(variant, name, bin)).collect();
                (!levels.is_empty()).then(|| levels.iter().sum::<f64>() / levels.len() as f64)
            });
            canvas.line(&plot, &line_style(*index), steps.map(|step| (step.to, step.value)));
        }
    }
    Some(canvas.finish())
}
