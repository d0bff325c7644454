//! A plot over time in each pane, all on one scale.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::panes::{GUTTER, Panes, PlotArea};
use super::{ViewContext, observed};
use crate::metrics::CAPACITY_HEADROOM;
use crate::tui::index::VariantView;
use crate::tui::paint::{BarStyle, Phrase, RowWriter, Scale, bars, compact, put_behind};
use crate::tui::theme::{BOLD, MUTED, PLAIN, PURPLE, TEAL};
use crate::units::Nanos;

/// The most kinds that one plot stacks.
const LAYERS: usize = 6;

#[derive(Clone, Copy, Debug, Default)]
pub struct PlotColumn {
    layers: [f64; LAYERS],
    capacity: Option<f64>,
    pub observed: Option<observed::ObservedPoint>,
}

impl PlotColumn {
    pub fn of(amounts: impl IntoIterator<Item = f64>) -> Self {
        let mut column = Self::default();
        column.layers.iter_mut().zip(amounts).for_each(|(layer, amount)| *layer = amount);
        column
    }

    pub fn against(self, capacity: Option<f64>) -> Self {
        Self { capacity, ..self }
    }

    pub fn beside(self, observed: Option<observed::ObservedPoint>) -> Self {
        Self { observed, ..self }
    }

    pub fn total(&self) -> f64 {
        self.layers.iter().sum()
    }
}

/// The scale that all the columns share.
pub fn scale<'a>(
    ctx: &ViewContext,
    columns: impl Iterator<Item = &'a PlotColumn> + Clone,
) -> Scale {
    let load = columns
        .clone()
        .map(|it| it.total().max(it.observed.map_or(0.0, |it| it.value)))
        .fold(0.0, f64::max);
    let in_reach =
        |capacity: &f64| *capacity <= load * CAPACITY_HEADROOM || load == 0.0 || ctx.controls.log;
    let capacities = columns.filter_map(|column| column.capacity).filter(in_reach);
    Scale::covering(capacities.fold(load, f64::max), ctx.controls.log)
}

/// Draws stacked bars in each of `areas`, with everything that goes behind them.
pub fn stacks(
    panes: &Panes,
    cells: &mut Buffer,
    areas: &[(PlotArea, &VariantView)],
    styles: &[BarStyle],
    column: impl Fn(&VariantView, &Range<Nanos>) -> PlotColumn,
) {
    let plots: Vec<Vec<PlotColumn>> = areas
        .iter()
        .map(|(_, variant)| panes.axis.spans().map(|span| column(variant, &span)).collect())
        .collect();
    let scale = scale(panes.ctx, plots.iter().flatten());
    for ((area, variant), columns) in areas.iter().zip(&plots) {
        for (column, x) in columns.iter().zip(area.plot.x..) {
            bars::bar(cells, area.plot, x, scale, &column.layers, styles);
        }
        y_labels(cells, *area, scale);
        capacity(cells, *area, scale, columns);
        observed::draw(cells, area.plot, scale, columns.iter().map(|it| it.observed));
        guides(panes, cells, area.plot, variant);
    }
}

/// Each pane's whole body, for [`stacks`].
pub fn bodies<'a>(panes: &Panes<'a>) -> Vec<(PlotArea, &'a VariantView<'a>)> {
    panes.panes.iter().map(|pane| (pane.body, pane.variant)).collect()
}

pub fn gutter_label(cells: &mut Buffer, gutter: Rect, y: u16, text: &str, style: Style) {
    let row = Rect { y, height: 1, ..gutter }.intersection(gutter);
    let padded = format!("{text:>0$}", usize::from(GUTTER - 1));
    RowWriter::new(cells, row).text(&padded, style);
}

/// Labels the floor, the top and what there is room for between.
pub fn y_labels(cells: &mut Buffer, area: PlotArea, scale: Scale) {
    let between: Vec<f64> = match scale.log {
        true => (1..12).map(|power| 10f64.powi(power)).collect(),
        false => (area.plot.height >= 7).then_some(scale.top / 2.0).into_iter().collect(),
    };
    for value in [0.0].into_iter().chain(between).chain([scale.top]) {
        if let Some((y, _)) = scale.row(area.plot, value) {
            gutter_label(cells, area.gutter, y, &compact(value), MUTED);
        }
    }
}

/// Draws the capacity, and labels its latest value unless that would hide the scale's top.
pub fn capacity(cells: &mut Buffer, area: PlotArea, scale: Scale, columns: &[PlotColumn]) {
    for (column, x) in columns.iter().zip(area.plot.x..) {
        if let Some(capacity) = column.capacity {
            bars::level(cells, area.plot, x, scale, capacity, column.total());
        }
    }
    if let Some(latest) = columns.iter().rev().find_map(|column| column.capacity)
        && let Some((y, _)) = scale.row(area.plot, latest).filter(|row| row.0 > area.plot.y)
    {
        gutter_label(cells, area.gutter, y, &format!("{:>4}╌", compact(latest)), PLAIN.fg(TEAL));
    }
}

/// Draws the cursor, the present and the events behind what is already there.
pub fn guides(panes: &Panes, cells: &mut Buffer, plot: Rect, variant: &VariantView) {
    let Panes { ctx, axis, .. } = panes;
    let plan = &variant.plan;
    let under_way =
        variant.empty_reason().is_none() && variant.now < ctx.extent.duration.min(plan.duration);
    let edges = plan.marks.iter().flat_map(|mark| [Some(mark.at), mark.until]);
    let lines = [(ctx.window.cursor, '┃', BOLD), (under_way.then_some(variant.now), '│', MUTED)]
        .into_iter()
        .chain(edges.map(|edge| (edge, '┊', PLAIN.fg(PURPLE))));
    for (time, glyph, style) in lines {
        if let Some(column) = time.and_then(|time| axis.column(time)) {
            (plot.y..plot.bottom())
                .for_each(|y| put_behind(cells, plot.x + column, y, glyph, style));
        }
    }
}

/// Names a plot, and says how its columns and heights are to be read.
pub fn heading(ctx: &ViewContext, what: &str) -> Phrase {
    heading_for(ctx, if ctx.controls.mean { "mean" } else { "peak" }, what)
}

pub fn heading_for(ctx: &ViewContext, column: &str, what: &str) -> Phrase {
    let log = if ctx.controls.log { ", log" } else { "" };
    Phrase::new(format!("{column} {what}{log}"), PLAIN)
}

pub fn capacity_legend(ctx: &ViewContext) -> Option<Phrase> {
    let bounded = |variant: &VariantView| variant.load(&variant.so_far()).capacity.is_some();
    let legend = || Phrase::new("╌", PLAIN.fg(TEAL)).and(" capacity", MUTED);
    ctx.variants.iter().any(bounded).then(legend)
}
