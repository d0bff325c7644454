//! Waves: each variant's attempts over time, the returns still to come, and its latency.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::observed::Plotted;
use super::panes::{Pane, Panes};
use super::plot::{self, PlotColumn};
use super::totals::{self, OUTCOMES};
use super::{FrameLayout, ViewContext, observed};
use crate::tui::index::{Distribution, VariantView};
use crate::tui::paint::{
    BarStyle, DOTS, LogScale, Phrase, RowWriter, SOLID, SPARSE, histogram, put, put_behind, shade,
};
use crate::tui::theme::{BLUE, GOLD, GREY, MUTED, ORANGE, PLAIN, PURPLE, RED};
use crate::tui::window::TimeAxis;
use crate::units::Nanos;

const DUE: BarStyle = BarStyle::new("retry due", GOLD, SPARSE);
const BY_TRY: [BarStyle; 3] =
    [BarStyle::new("first try", BLUE, DOTS), BarStyle::new("retry", ORANGE, SOLID), DUE];
const BY_OUTCOME: [BarStyle; 6] = [
    BarStyle::new(OUTCOMES[0], BLUE, DOTS),
    BarStyle::new(OUTCOMES[1], ORANGE, SOLID),
    BarStyle::new(OUTCOMES[2], RED, shade('▓')),
    BarStyle::new(OUTCOMES[3], PURPLE, shade('▒')),
    BarStyle::new(OUTCOMES[4], GREY, shade('╳')),
    DUE,
];
pub const CALLS: BarStyle = BarStyle::new("calls", BLUE, SOLID);

pub fn draw(ctx: &ViewContext, cells: &mut Buffer, area: Rect) -> FrameLayout {
    let side = match area.width {
        ..64 => 0,
        64..100 => 15,
        width => width * 23 / 100,
    };
    let panes = Panes::new(ctx, area, side);
    let (height, by_outcome) = (ctx.controls.height(), ctx.by_outcome());
    let styles: &[BarStyle] = if by_outcome { &BY_OUTCOME } else { &BY_TRY };
    plot::stacks(&panes, cells, &plot::bodies(&panes), styles, |variant, span| {
        let traffic = variant.traffic(span);
        let counts: &[f64] =
            if by_outcome { &traffic.ended.layers(height) } else { &traffic.sent.layers(height) };
        let rates = counts.iter().map(|count| variant.per_second(*count));
        // The column that holds the present shows what was or what will be, but not their sum.
        let due = variant.returns(span, height).per_second;
        let column = match due > rates.clone().sum() {
            true => PlotColumn::of(rates.map(|_| 0.0).chain([due])),
            false => PlotColumn::of(rates),
        };
        column.against(variant.load(span).capacity).beside(observed::at(
            ctx,
            variant,
            span,
            Plotted::in_waves(ctx),
        ))
    });
    panes.panes.iter().for_each(|pane| mark_waves(cells, pane, panes.axis));

    // The cursor's readout needs the whole row.
    let reading = ctx.cursor_span(panes.axis).is_some();
    let row = |pane: &Pane| if reading { pane.title.whole } else { pane.title.main() };
    panes.title(cells, row, |variant| totals::figures(ctx, panes.axis, variant));
    let legend_row = if reading { panes.legend.whole } else { panes.legend.main() };
    panes.draw_legend(cells, legend_row, legend(ctx));
    let labels = panes.time_axis(cells);
    histograms(ctx, cells, &panes, labels.side, !reading);
    panes.layout()
}

fn legend(ctx: &ViewContext) -> Vec<Phrase> {
    let heading = if ctx.by_outcome() { "outcomes/s" } else { "attempts/s" };
    let mut legend = vec![plot::heading(ctx, heading)];
    let met = BY_OUTCOME.iter().zip(totals::outcomes_met(ctx)).filter(|pair| pair.1);
    match ctx.by_outcome() {
        true => legend.extend(met.map(|pair| pair.0.legend())),
        false => legend.extend(BY_TRY[..2].iter().map(BarStyle::legend)),
    }
    legend.extend(observed::legend(ctx, Plotted::in_waves(ctx)));
    let expects = |variant: &VariantView| {
        variant.client_frame(variant.now).is_some_and(|frame| !frame.returns.is_empty())
    };
    legend.extend((ctx.visible.calls && ctx.variants.iter().any(expects)).then(|| DUE.legend()));
    legend.extend(plot::capacity_legend(ctx));
    let has_waves = ctx.variants.iter().any(|variant| !variant.waves().is_empty());
    legend.extend(has_waves.then(|| Phrase::new("▾", PLAIN).and(" wave", MUTED)));
    legend
}

/// Points at the top of each wave: from above, or from the side if it fills the pane. Waves in
/// neighbouring columns cannot be told apart at this zoom, and get no mark.
fn mark_waves(cells: &mut Buffer, pane: &Pane, axis: TimeAxis) {
    let (plot, waves) = (pane.body.plot, pane.variant.waves());
    let holds_wave = |span: Range<Nanos>| {
        let next = waves.get(waves.partition_point(|wave| wave.centre < span.start));
        next.is_some_and(|wave| wave.centre < span.end)
    };
    let held: Vec<bool> =
        [false].into_iter().chain(axis.spans().map(holds_wave)).chain([false]).collect();
    for (around, x) in held.windows(3).zip(plot.x..).filter(|_| plot.height > 1) {
        if around == [false, true, false] {
            let is_air = |y: &u16| " ┊│┃╌_‾".contains(cells[(x, *y)].symbol());
            match (plot.y..plot.bottom() - 1).take_while(is_air).last() {
                Some(y) => put(cells, x, y, '▾', MUTED),
                None if x + 1 < plot.right() => put_behind(cells, x + 1, plot.y, '◂', MUTED),
                None => {}
            }
        }
    }
}

fn histograms(ctx: &ViewContext, cells: &mut Buffer, panes: &Panes, labels: Rect, titled: bool) {
    let distributions: Vec<Cow<Distribution>> =
        panes.panes.iter().map(|pane| pane.variant.calls()).collect();
    let decades = LogScale::covering(distributions.iter().map(Cow::as_ref));
    let counts: Vec<Vec<f64>> = distributions
        .iter()
        .map(|distribution| decades.spread(distribution.slices.iter().copied(), labels.width))
        .collect();
    let tallest = histogram::tallest(counts.iter().flatten());
    for ((pane, distribution), counts) in panes.panes.iter().zip(&distributions).zip(&counts) {
        histogram::draw(cells, pane.body.side, counts, tallest, CALLS);
        if let Some([p50, _, p99, max]) = distribution.percentiles.as_ref().filter(|_| titled) {
            let figures = [("p50", p50), ("p99", p99), ("max", max)];
            let shown = figures.into_iter().skip(usize::from(labels.width < 26));
            RowWriter::new(cells, pane.title.side)
                .phrases(shown.map(|(name, value)| Phrase::named(name, value)));
        }
    }
    decades.labels(cells, labels);
    if titled {
        let heading = if ctx.visible.calls { "call latency" } else { "success latency" };
        let notes = [Phrase::new(heading, PLAIN), Phrase::new("successes, log scale", MUTED)];
        RowWriter::new(cells, panes.legend.side).phrases(notes);
    }
}
