//! Strips under a view's plots, for a level that moves: instances, a limit, or connected clients.

use std::ops::Range;

use ratatui::buffer::Buffer;

use super::panes::{Panes, PlotArea};
use super::plot::{self, PlotColumn};
use crate::metrics::{Height, Stack};
use crate::tui::index::VariantView;
use crate::tui::paint::{BarStyle, RowWriter, SOLID};
use crate::tui::theme::{PURPLE, TEAL};
use crate::units::Nanos;

/// A heading and two rows.
const LEAST_HEIGHT: u16 = 3;

pub struct Level {
    heading: &'static str,
    style: BarStyle,
    is_moved: fn(&VariantView) -> bool,
    of: fn(&VariantView, &Range<Nanos>) -> Stack<1>,
}

pub const OF_CLIENTS: [Level; 1] = [Level {
    heading: "clients connected",
    style: BarStyle::new("connected", TEAL, SOLID),
    is_moved: |variant| variant.has_connected_clients(),
    of: |variant, span| variant.traffic(span).connected,
}];

pub const OF_FLEET: [Level; 2] = [
    Level {
        heading: "instances up",
        style: BarStyle::new("instances", TEAL, SOLID),
        is_moved: |variant| {
            variant.scenario["backend"]["autoscale"].is_object()
                || !variant.scenario["balancer"]["health_check"]["restart_after"].is_null()
        },
        of: |variant, span| variant.load(span).instances,
    },
    Level {
        heading: "adaptive limit",
        style: BarStyle::new("limit", PURPLE, SOLID),
        is_moved: |variant| variant.load(&variant.so_far()).limit.total() > 0.0,
        of: |variant, span| variant.load(span).limit,
    },
];

/// Takes the strips that apply, and that there is room for, from the foot of each body.
pub fn draw(
    levels: &[Level],
    panes: &Panes,
    cells: &mut Buffer,
    bodies: &mut [(PlotArea, &VariantView)],
) {
    for level in levels.iter().filter(|level| panes.ctx.variants.iter().any(level.is_moved)) {
        if bodies.iter().any(|(body, _)| body.plot.height < LEAST_HEIGHT + 2) {
            return;
        }
        let mut strips = Vec::new();
        for (body, variant) in bodies.iter_mut() {
            let (mut strip, height) = (*body, body.plot.height);
            *body = strip.take_top(height - (height / 3).max(LEAST_HEIGHT));
            let heading = plot::heading_for(panes.ctx, "mean", level.heading);
            RowWriter::new(cells, strip.take_top(1).plot).phrases([heading]);
            strips.push((strip, *variant));
        }
        plot::stacks(panes, cells, &strips, std::slice::from_ref(&level.style), |variant, span| {
            PlotColumn::of((level.of)(variant, span).layers(Height::Mean))
        });
    }
}
