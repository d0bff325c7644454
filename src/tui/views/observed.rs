//! What was observed, drawn over the baseline's attempts with the run's own mean beside it.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::ViewContext;

use crate::metrics::{Height, Observed};
use crate::tui::index::VariantView;
use crate::tui::paint::bars::Scale;
use crate::tui::paint::put;
use crate::tui::paint::text::Phrase;
use crate::tui::theme::{BOLD, MUTED, PLAIN};
use crate::units::Nanos;

const OBSERVED: char = 'o';
const AVERAGED: char = '+';

#[derive(Clone, Copy, Debug)]
pub struct ObservedPoint {
    pub value: f64,
    /// The run's over the same time, if it has got that far.
    run_mean: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plotted {
    Attempts,
    Outcomes,
}

impl Plotted {
    pub fn in_waves(ctx: &ViewContext) -> Self {
        if ctx.by_outcome() { Self::Outcomes } else { Self::Attempts }
    }
}

fn series<'a>(ctx: &ViewContext<'a>, plotted: Plotted) -> Option<&'a Observed> {
    let name = match plotted {
        Plotted::Attempts => "attempts",
        Plotted::Outcomes => "succeeded",
    };
    ctx.index.run.info.observed.iter().find(|series| series.column.name() == name)
}

pub fn at(
    ctx: &ViewContext,
    variant: &VariantView,
    span: &Range<Nanos>,
    plotted: Plotted,
) -> Option<ObservedPoint> {
    let series = series(ctx, plotted).filter(|_| variant.number == 0)?;
    let point = series.at((span.start + span.end).scaled(0.5))?;
    let own = || {
        let traffic = variant.traffic(&(point.from..point.to));
        variant.per_second(match plotted {
            Plotted::Outcomes => traffic.ended.layers(Height::Mean)[0],
            Plotted::Attempts => traffic.sent.layers(Height::Mean).iter().sum(),
        })
    };
    Some(ObservedPoint { value: point.value, run_mean: (point.to <= variant.now).then(own) })
}

/// In every other column, so that the bars show between.
pub fn draw(
    cells: &mut Buffer,
    plot: Rect,
    scale: Scale,
    columns: impl Iterator<Item = Option<ObservedPoint>>,
) {
    for (column, x) in columns.zip(plot.x..).step_by(2) {
        let Some(point) = column else { continue };
        for (value, glyph, style) in
            [(point.run_mean, AVERAGED, PLAIN), (Some(point.value), OBSERVED, BOLD)]
        {
            if let Some((y, _)) = value.and_then(|value| scale.row(plot, value)) {
                put(cells, x, y, glyph, style);
            }
        }
    }
}

pub fn legend(ctx: &ViewContext, plotted: Plotted) -> Vec<Phrase> {
    let entries = [(OBSERVED, " observed"), (AVERAGED, " averaged alike")];
    let entries = entries.map(|(glyph, name)| Phrase::new(glyph, BOLD).and(name, MUTED));
    series(ctx, plotted).map_or(Vec::new(), |_| entries.into())
}
