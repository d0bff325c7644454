//! A study's charts: lines against one setting, or a heat map over two.

use super::axis::{Axis, round_numbers};
use super::canvas::{Area, Canvas, Plot, fitted, text_width};
use super::{Chart, line_style};
use crate::metrics::{Metric, Unit};
use crate::report::words;
use crate::study::range::ValueFormat;
use crate::study::sweep::{Dimension, Point, Sweep};

const FILE: &str = "sweep.svg";
/// More points than this on a line are not marked.
const MOST_DOTS: usize = 40;
/// With more values than this, the ticks are round numbers instead.
const MOST_TICKS: usize = 6;
const LABEL_HEIGHT: f64 = 16.0;

/// The factor that takes a column to the unit of its axis, and that axis's title.
fn scale(metric: Metric) -> (f64, &'static str) {
    match metric.unit() {
        Unit::Multiple if metric == Metric::PeakLoad => (1.0, "times capacity"),
        Unit::Multiple => (1.0, "attempts per call"),
        Unit::Index => (1.0, "index"),
        Unit::Share => (100.0, "%"),
        Unit::Flag => (100.0, "% of seeds"),
        Unit::PerSecond => (1.0, "per second"),
        Unit::Millis => (1.0, "ms"),
        Unit::Seconds => (1.0, "s"),
        Unit::Count => (1.0, "count"),
    }
}

/// A setting's values along an axis: to scale if they are numbers of one unit, or else in turn.
struct SettingAxis<'a> {
    values: Vec<&'a str>,
    form: Option<ValueFormat>,
}

impl<'a> SettingAxis<'a> {
    fn of(series: &[Vec<&'a Point>]) -> Self {
        let mut values: Vec<&str> = Vec::new();
        for point in series.iter().flatten() {
            if !values.contains(&point.values[0].as_str()) {
                values.push(&point.values[0]);
            }
        }
        let form = |value: &str| ValueFormat::split(value).map(|split| split.1);
        let shared = values.len() > 1 && values.iter().all(|it| form(it) == form(values[0]));
        Self { form: form(values[0]).filter(|_| shared), values }
    }

    fn place(&self, value: &str) -> f64 {
        match ValueFormat::split(value).filter(|_| self.form.is_some()) {
            Some((number, _)) => number,
            None => self.values.iter().position(|known| *known == value).unwrap_or(0) as f64,
        }
    }

    fn axis(&self, path: &str) -> Axis {
        let places = || self.values.iter().map(|value| self.place(value));
        let (low, high) = (places().fold(f64::MAX, f64::min), places().fold(0.0, f64::max));
        let mut ticks: Vec<_> = places().zip(self.values.iter().map(|it| it.to_string())).collect();
        ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        match &self.form {
            Some(form) if ticks.len() > MOST_TICKS => {
                let round = round_numbers(low, high).map(|at| (at, form.write(at)));
                Axis::with_ticks(path, low, high, round.collect())
            }
            Some(_) => Axis::with_ticks(path, low, high, ticks),
            None => Axis::with_ticks(path, low - 0.5, high + 0.5, ticks),
        }
    }
}

/// A panel for each column, with a line for each of `series`, none of which is empty.
pub fn lines(path: &str, series: &[Vec<&Point>], columns: &[Metric]) -> Chart {
    let mut canvas =
        Canvas::new(FILE, &format!("As {path} changes"), "Each point is a mean over the seeds.");
    if series.len() > 1 {
        canvas.legend((0..).map(line_style).zip(series.iter().map(|it| it[0].variant.clone())));
    }
    let setting = SettingAxis::of(series);
    let (x_axis, x) = (&setting.axis(path), |point: &Point| setting.place(&point.values[0]));
    for (&column, area) in columns.iter().zip(canvas.panels(columns.len())) {
        let (factor, unit) = scale(column);
        let y = |point: &Point| point.figures.get(column).map(|value| value * factor);
        let least = if words::is_share(column) { factor } else { 0.0 };
        let y_axis = &Axis::up_to(
            unit,
            series.iter().flatten().filter_map(|it| y(it)).fold(least, f64::max),
        );
        let plot = Plot { area, x_axis, y_axis };
        canvas.axes(&plot, column.label(), "");
        for (index, points) in series.iter().enumerate().rev() {
            let mut points: Vec<_> = points.iter().map(|point| (x(point), y(point))).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            for stretch in points.split(|point| point.1.is_none()) {
                let stretch = stretch.iter().filter_map(|point| Some((point.0, point.1?)));
                canvas.line(&plot, &line_style(index), stretch.clone());
                for (x, y) in stretch.filter(|_| points.len() <= MOST_DOTS) {
                    canvas.dot(&format!("c{}", index % 8), plot.x(x), plot.y(y));
                }
            }
        }
    }
    canvas.finish()
}

/// An axis of cells, with a label on every so many.
fn cell_axis(Dimension { path, values }: &Dimension, every: usize) -> Axis {
    let ticks = values.iter().enumerate().map(|(at, value)| (at as f64 + 0.5, value.clone()));
    Axis::with_ticks(path, 0.0, values.len() as f64, ticks.step_by(every).collect())
}

/// A panel for each variant of a sweep over two settings.
pub fn heat_map(sweep: &Sweep, column: Metric) -> Chart {
    let (first, second) = (&sweep.dimensions[0], &sweep.dimensions[1]);
    let values = sweep.results.points.iter().filter_map(|point| point.figures.get(column));
    let top = values.fold(if words::is_share(column) { 1.0 } else { 0.0 }, f64::max);
    let subtitle = format!(
        "The stronger the colour, the higher, from 0 to {}. Red: not every seed recovered.",
        words::value(column, top)
    );
    let mut canvas = Canvas::new(FILE, &format!("Heat map of {}", column.label()), &subtitle);
    canvas.legend(
        [("area c0", "recovered"), ("area c3", "not recovered")]
            .map(|it| (it.0.into(), it.1.into())),
    );
    let rows = second.values.len();
    let height = (rows as f64 * 28.0).clamp(170.0, 420.0);
    let every = (rows as f64 * LABEL_HEIGHT / height).ceil() as usize;
    let (x_axis, y_axis) = (&cell_axis(first, 1), &cell_axis(second, every));
    let side_by_side = if sweep.variants.len() > 1 && first.values.len() <= 7 { 2 } else { 1 };
    for (points, area) in
        sweep.by_variant().zip(canvas.panels_of(sweep.by_variant().len(), side_by_side, height))
    {
        let plot = Plot { area, x_axis, y_axis };
        canvas.axes(&plot, if sweep.variants.len() > 1 { &points[0].variant } else { "" }, "");
        canvas.shade("blank", Area { height: area.height - 1.0, ..area }, 1.0);
        let (width, height) = (area.width / first.values.len() as f64, area.height / rows as f64);
        for (index, point) in points.iter().enumerate() {
            let (left, top_edge) =
                (plot.x((index / rows) as f64), plot.y((index % rows + 1) as f64));
            let cell = Area { left, top: top_edge, width: width * 0.97, height: height * 0.95 };
            let value = point.figures.get(column).filter(|_| top > 0.0).unwrap_or(0.0);
            // Never so strong that the figure on it cannot be read.
            let strength = 0.16 + 0.44 * value / top.max(f64::MIN_POSITIVE);
            canvas.shade(if point.recovers() { "c0" } else { "c3" }, cell, strength);
            let text = fitted(&words::figure(&point.figures, column), 120.0);
            if text_width(&text) < width && height >= LABEL_HEIGHT {
                let (x, y) = (left + width / 2.0, top_edge + height / 2.0 + 4.0);
                canvas.text(x, y, "value middle", &text);
            }
        }
    }
    canvas.finish()
}
