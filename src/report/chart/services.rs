//! A small chart over time for each service: what its workers do, and what waits at it.

use std::ops::Range;

use super::axis::Axis;
use super::canvas::{Canvas, Plot};
use super::events::Events;
use super::graph::{BUSY, WAITING, WASTED};
use super::time::{Columns, first_seed};
use super::{Chart, line_style};
use crate::metrics::{GraphServiceId, Run, ServiceBin, ServiceUse, VariantRun};
use crate::report::table;
use crate::units::{Id, Nanos};

/// Further variants are left out of the chart of workers, which would grow too long to read.
const MOST_PANELS: usize = 48;
const HEIGHT: f64 = 70.0;

fn rows(
    variant: &VariantRun,
    service: GraphServiceId,
    bins: Range<usize>,
) -> impl Iterator<Item = &ServiceBin> {
    variant
        .series
        .services
        .get(bins)
        .into_iter()
        .flatten()
        .filter_map(move |bin| bin.get(service.index()))
}

fn charted(run: &Run) -> Vec<&VariantRun> {
    run.with_services()
        .map(|it| it.1)
        .filter(|variant| !variant.series.services.is_empty())
        .collect()
}

/// Every service's name, over all variants.
fn names<'a>(variants: &[&'a VariantRun]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for service in variants.iter().flat_map(|variant| &variant.plan.graph.services) {
        names.extend((!names.contains(&&*service.name)).then_some(&*service.name));
    }
    names
}

fn columns_for(panels: usize) -> usize {
    panels.div_ceil(panels.div_ceil(4))
}

/// A row of panels for each variant.
pub fn workers(run: &Run) -> Option<Chart> {
    let variants = Some(charted(run)).filter(|all| !all.is_empty())?;
    let names = names(&variants);
    let subtitle = format!("Workers in use, on average over each column.{}", first_seed(run));
    let mut canvas = Canvas::new("services.svg", "Who is busy, and who is only waiting", &subtitle);
    let areas =
        [(BUSY, "own work"), (WASTED, "wasted work"), (WAITING, "waiting for a dependency")];
    let areas = areas.into_iter().map(|(class, name)| (format!("area {class}"), name.into()));
    canvas.legend(areas.chain([("line thin dashed ink".into(), "all its workers".into())]));
    let x_axis = &Axis::of_run(run);
    let events =
        Events::introduce(&mut canvas, &Vec::from_iter(&run.variants), x_axis, MOST_PANELS);
    let shown = (MOST_PANELS / names.len()).max(1);
    for variant in variants.iter().take(shown) {
        let services = &variant.plan.graph.services;
        canvas.drawing(1.0, 22.0, |it| {
            it.text(8.0, 22.0, "heading", &table::marked_name(run, variant))
        });
        let areas = canvas.panels_of(services.len(), columns_for(names.len()), HEIGHT);
        for ((number, service), area) in GraphServiceId::enumerate(services).zip(areas) {
            let columns = Columns::new(run, variant, area.width, Nanos::ZERO);
            let steps = |level: fn(&ServiceUse) -> Option<f64>| -> Vec<_> {
                let of =
                    |bins| level(&ServiceUse::of(rows(variant, number, bins), variant.plan.bin)?);
                columns.steps(of).collect()
            };
            let (all, in_use) = (steps(|it| it.workers), steps(|it| Some(it.busy + it.blocked)));
            let top = all.iter().chain(&in_use).map(|step| step.value).fold(0.0, f64::max);
            let y_axis = &Axis::up_to("workers", top);
            let plot = Plot { area, x_axis, y_axis };
            canvas.axes(&plot, &service.name, "");
            canvas.fill(&plot, &format!("area {WAITING}"), in_use);
            canvas.fill(&plot, &format!("area {WASTED}"), steps(|it| Some(it.busy)));
            canvas.fill(&plot, &format!("area {BUSY}"), steps(|it| Some(it.busy - it.wasted)));
            canvas.trace(&plot, "line thin dashed ink", all);
            events.draw(&mut canvas, &plot, &[variant]);
        }
    }
    if variants.len() > shown {
        canvas.remark(&format!("Only the first {shown} of {} variants are drawn.", variants.len()));
    }
    Some(canvas.finish())
}

/// A panel for each service at which anything waited, with a line for each variant.
pub fn queues(run: &Run) -> Option<Chart> {
    let variants = charted(run);
    let waiting = |variant: &VariantRun, name: &str, bins| {
        let rows = rows(variant, variant.plan.graph.service(name)?, bins);
        rows.map(|bin| bin.queued + bin.pool_waiting).max().map(f64::from)
    };
    let peak = |name: &str| {
        let each = variants.iter().filter_map(|it| waiting(it, name, 0..it.series.services.len()));
        each.fold(0.0, f64::max)
    };
    let peaks = names(&variants).into_iter().map(|name| (name, peak(name)));
    let peaks =
        Some(Vec::from_iter(peaks.filter(|it| it.1 > 0.0))).filter(|all| !all.is_empty())?;
    let subtitle = format!(
        "Requests that wait for a worker, and the service's own calls that wait for a pool. Each has its own scale.{}",
        first_seed(run)
    );
    let mut canvas = Canvas::new("queues.svg", "Where the queue stands", &subtitle);
    canvas.legend((0..).map(line_style).zip(variants.iter().map(|it| table::marked_name(run, it))));
    let x_axis = &Axis::of_run(run);
    let events =
        Events::introduce(&mut canvas, &Vec::from_iter(&run.variants), x_axis, MOST_PANELS);
    let areas = canvas.panels_of(peaks.len(), columns_for(peaks.len()), HEIGHT + 30.0);
    for ((name, peak), area) in peaks.into_iter().zip(areas) {
        let plot = Plot { area, x_axis, y_axis: &Axis::up_to("waiting", peak) };
        canvas.axes(&plot, name, "");
        events.draw(&mut canvas, &plot, &variants[..1]);
        for (index, variant) in variants.iter().enumerate().rev() {
            let columns = Columns::new(run, variant, area.width, Nanos::ZERO);
            let steps = columns.steps(|bins| waiting(variant, name, bins));
            canvas.line(&plot, &line_style(index), steps.map(|step| (step.to, step.value)));
        }
    }
    Some(canvas.finish())
}
