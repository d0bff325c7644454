//! Divides a view into a legend, a pane for each variant, and the axis that they share.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{FrameLayout, ViewContext};
use crate::metrics::EventMark;
use crate::scenario::BASE;
use crate::tui::index::VariantView;
use crate::tui::paint::{
    GAP, Phrase, RowWriter, take_bottom, take_left, take_right, take_top, text, time_axis,
};
use crate::tui::theme::{BOLD, MUTED, SELECTED};
use crate::tui::window::TimeAxis;

/// The width of a plot's y-axis labels.
pub const GUTTER: u16 = 5;
/// A title and one row of plot.
const SHORTEST_PANE: u16 = 2;
/// From this height a pane can spare a row of padding, and the view one for a ruled axis.
const TALL_PANE: u16 = 8;

/// Rows divided among a gutter, a plot and a panel at its side.
#[derive(Clone, Copy, Debug)]
pub struct PlotArea {
    pub whole: Rect,
    pub gutter: Rect,
    pub plot: Rect,
    pub side: Rect,
}

impl PlotArea {
    pub fn of(whole: Rect, side_width: u16) -> Self {
        let mut plot = whole;
        let side = take_right(&mut plot, side_width);
        take_right(&mut plot, if side_width == 0 { 0 } else { (whole.width / 60).max(2) });
        let gutter = take_left(&mut plot, GUTTER);
        Self { whole, gutter, plot, side }
    }

    /// All but the side panel.
    pub fn main(&self) -> Rect {
        Rect { width: self.gutter.width + self.plot.width, ..self.whole }
    }

    pub fn take_top(&mut self, rows: u16) -> Self {
        let [whole, gutter, plot, side] =
            [&mut self.whole, &mut self.gutter, &mut self.plot, &mut self.side]
                .map(|part| take_top(part, rows));
        Self { whole, gutter, plot, side }
    }
}

pub struct Pane<'a> {
    pub variant: &'a VariantView<'a>,
    pub title: PlotArea,
    pub body: PlotArea,
}

pub struct Panes<'a> {
    pub legend: PlotArea,
    pub panes: Vec<Pane<'a>>,
    /// The rows of all the panes.
    pub body: PlotArea,
    /// The rows under the last pane.
    pub foot: PlotArea,
    pub axis: TimeAxis,
    pub name_width: u16,
    pub ctx: &'a ViewContext<'a>,
}

impl<'a> Panes<'a> {
    pub fn new(ctx: &'a ViewContext<'a>, area: Rect, side_width: u16) -> Self {
        Self::of(ctx, shown(ctx, area.height.saturating_sub(2)), area, side_width)
    }

    /// For these variants only.
    pub fn of(
        ctx: &'a ViewContext<'a>,
        variants: &'a [VariantView<'a>],
        mut area: Rect,
        side_width: u16,
    ) -> Self {
        let legend = PlotArea::of(take_top(&mut area, 1), side_width);
        let count = variants.len().max(1) as u16;
        let tall = area.height.saturating_sub(3) / count >= TALL_PANE;
        let has_events = variants.iter().any(|variant| !variant.plan.marks.is_empty());
        let least_foot = if tall { 2 + u16::from(has_events) } else { 1 };
        let each = area.height.saturating_sub(least_foot) / count;
        // What does not divide evenly goes to the axis, and then to padding under the legend.
        let spare = area.height - each * count;
        let foot =
            PlotArea::of(take_bottom(&mut area, spare.min(2 + u16::from(has_events))), side_width);
        let air = area.height - each * count;
        take_top(&mut area, air.min(1));
        area.height = each * count;

        let body = PlotArea::of(area, side_width);
        let mut rest = body;
        let pane = |variant| {
            let mut body = rest.take_top(each);
            body.take_top(tall.into());
            Pane { variant, title: body.take_top(1), body }
        };
        let longest = variants.iter().map(|variant| text::width(&variant.name)).max().unwrap_or(0);
        let up = air.saturating_sub(1);
        Self {
            legend,
            panes: variants.iter().map(pane).collect(),
            body,
            foot: PlotArea::of(Rect { y: foot.whole.y - up, ..foot.whole }, side_width),
            axis: ctx.window.axis(ctx.extent, body.plot.width),
            name_width: longest.min(area.width / 4),
            ctx,
        }
    }

    /// Writes the legend over `area`. It ends with where the cursor is, or what is out of sight.
    pub fn draw_legend(
        &self,
        cells: &mut Buffer,
        area: Rect,
        legend: impl IntoIterator<Item = Phrase>,
    ) {
        let mut writer = RowWriter::new(cells, area);
        if let (Some(span), Some(pane)) = (self.ctx.cursor_span(self.axis), self.panes.first()) {
            let span = pane.variant.recorded_part(&span).unwrap_or(span);
            writer.at_end(&Phrase::new(format!(" {} ", time_axis::time_range(&span)), SELECTED));
        }
        let (shown, all) = (self.panes.len(), self.ctx.variants.len());
        if shown < all {
            writer.at_end(&Phrase::new(format!("{shown} of {all} ↑↓"), BOLD));
        }
        writer.phrases(legend);
    }

    /// Writes a variant's name at the start of `row`, and returns a writer for what follows.
    pub fn name<'c>(
        &self,
        cells: &'c mut Buffer,
        row: Rect,
        variant: &VariantView,
    ) -> RowWriter<'c> {
        let mut writer = RowWriter::new(cells, row);
        let style =
            if self.ctx.controls.selected == Some(variant.number) { SELECTED } else { BOLD };
        let is_unnamed = self.ctx.index.run.variants.len() == 1 && variant.name == BASE;
        writer
            .left_in(self.name_width, if is_unnamed { "" } else { &variant.name }, style)
            .skip(GAP);
        writer
    }

    /// Titles each pane with its name and figures, which line up from pane to pane.
    pub fn title(
        &self,
        cells: &mut Buffer,
        row: impl Fn(&Pane) -> Rect,
        figures: impl Fn(&VariantView) -> Vec<Phrase>,
    ) {
        let rows: Vec<_> = self.panes.iter().map(|pane| (row(pane), pane.variant)).collect();
        self.list(cells, &rows, figures);
    }

    pub fn list(
        &self,
        cells: &mut Buffer,
        rows: &[(Rect, &VariantView)],
        figures: impl Fn(&VariantView) -> Vec<Phrase>,
    ) {
        let present = |variant: &VariantView| {
            if variant.empty_reason().is_none() { figures(variant) } else { Vec::new() }
        };
        let all: Vec<Vec<Phrase>> = rows.iter().map(|row| present(row.1)).collect();
        let width =
            |column: usize| all.iter().filter_map(|row| Some(row.get(column)?.width())).max();
        for ((row, variant), figures) in rows.iter().zip(&all) {
            let mut writer = self.name(cells, *row, variant);
            writer.text(variant.empty_reason().unwrap_or_default(), MUTED);
            for (column, figure) in figures.iter().enumerate() {
                writer.right_in(width(column).unwrap_or(0), figure).skip(GAP);
            }
        }
    }

    /// Draws the time axis, and returns the row of its labels.
    pub fn time_axis(&self, cells: &mut Buffer) -> PlotArea {
        let mut marks: Vec<&EventMark> =
            self.panes.iter().flat_map(|pane| &pane.variant.plan.marks).collect();
        marks.sort_by_key(|mark| (mark.at, &mark.name));
        marks.dedup_by_key(|mark| (mark.at, &mark.name));
        let (mut foot, own_row) = (self.foot, u16::from(!marks.is_empty()));
        let rule = foot.take_top((foot.whole.height > 1 + own_row).into());
        time_axis::rule(cells, rule.plot, self.axis);
        let labels = foot.take_top(1);
        let events = if foot.whole.is_empty() { labels } else { foot };
        if let Some(column) = self.ctx.window.cursor.and_then(|time| self.axis.column(time)) {
            // Here too, because bars can hide all of it above.
            RowWriter::new(cells, labels.plot).skip(column).text("┃", BOLD);
        }
        time_axis::events(cells, events.plot, self.axis, &marks);
        time_axis::times(cells, labels.plot, self.axis);
        labels
    }

    pub fn layout(&self) -> FrameLayout {
        FrameLayout { columns: Some(self.axis.columns), ..FrameLayout::default() }
    }
}

/// The variants that fit in `height`, with the selected one among them.
pub fn shown<'a>(ctx: &'a ViewContext<'a>, height: u16) -> &'a [VariantView<'a>] {
    some(ctx, height / SHORTEST_PANE)
}

/// At most so many variants, with the selected one among them.
pub fn some<'a>(ctx: &'a ViewContext<'a>, most: u16) -> &'a [VariantView<'a>] {
    let fit = if ctx.controls.focus { 1 } else { usize::from(most).max(1) };
    let count = fit.min(ctx.variants.len());
    let first = (ctx.controls.selected.unwrap_or(0) + 1).saturating_sub(count);
    ctx.variants.get(first..first + count).unwrap_or_default()
}
