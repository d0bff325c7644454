//! Clients: by group, who waits, who gave up and why, and how the budget and breaker stand.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::panes::{Pane, Panes, PlotArea};
use super::plot::{self, PlotColumn};
use super::totals::{connections, count};
use super::{FrameLayout, ViewContext, levels, notice};
use crate::metrics::Metric;
use crate::model::clients::{ClientTally, GroupState};
use crate::tui::index::VariantView;
use crate::tui::paint::{BarStyle, DOTS, GAP, Phrase, RowWriter, SOLID, take_top, text, timestamp};
use crate::tui::theme::{ALARM, BLUE, MUTED, ORANGE, PLAIN, TEAL};
use crate::units::Nanos;
use crate::units::text::{grouped, percent};

const OPEN: [BarStyle; 2] =
    [BarStyle::new("in flight", BLUE, DOTS), BarStyle::new("waiting to retry", ORANGE, SOLID)];
const GAUGE_CELLS: usize = 5;
/// The table's columns after the name, and their widths.
const COLUMNS: [(&str, u16); 5] = [
    ("waiting", 9),
    (Metric::Succeeded.label(), 11),
    (Metric::GaveUp.label(), 10),
    ("budget", 12),
    ("breaker", 11),
];

pub fn draw(ctx: &ViewContext, cells: &mut Buffer, area: Rect) -> FrameLayout {
    if !ctx.visible.calls {
        return notice(cells, area, "The clients are yours: a server sees only their requests.");
    }
    let beside = area.width >= 150;
    let panes = Panes::new(ctx, area, if beside { area.width / 2 } else { 0 });
    let time = ctx.cursor_time(panes.axis);
    let names = || panes.panes.iter().flat_map(|pane| &pane.variant.plan.groups);
    let name_width = names().map(|name| text::width(name)).max().unwrap_or(0).clamp(5, 16) + GAP;
    let groups = panes.panes.iter().map(|pane| pane.variant.plan.groups.len()).max().unwrap_or(0);

    let mut plots: Vec<(PlotArea, &VariantView)> = Vec::new();
    for Pane { variant, title, body } in &panes.panes {
        let mut body = *body;
        let rows = if beside { body.side } else { body.take_top(groups as u16).whole };
        let note = table(cells, rows, variant, time, name_width);
        let end = if beside { title.side } else { title.whole };
        note.iter().for_each(|note| _ = RowWriter::new(cells, end).at_end(note));
        plots.push((body, variant));
    }
    levels::draw(&levels::OF_CLIENTS, &panes, cells, &mut plots);
    plot::stacks(&panes, cells, &plots, &OPEN, |variant, span| {
        PlotColumn::of(variant.traffic(span).open.layers(ctx.controls.height()))
    });

    let legend =
        [plot::heading(ctx, "open calls")].into_iter().chain(OPEN.iter().map(BarStyle::legend));
    if beside {
        panes.title(cells, |pane| pane.title.main(), |variant| figures(variant, time));
        panes.draw_legend(cells, panes.legend.main(), legend);
        header(RowWriter::new(cells, panes.legend.side), name_width);
    } else {
        // The table's heading takes the legend's row, so the figures carry the plot's swatches.
        let row = |pane: &Pane| Rect { width: pane.title.whole.width * 3 / 4, ..pane.title.whole };
        panes.title(cells, row, |variant| figures(variant, time));
        header(RowWriter::new(cells, panes.legend.whole), name_width);
        panes.draw_legend(cells, panes.legend.whole, []);
    }
    panes.time_axis(cells);
    panes.layout()
}

fn figures(variant: &VariantView, time: Nanos) -> Vec<Phrase> {
    let levels = variant.clients_at(time).map_or([0; 2], |bin| [bin.in_flight, bin.waiting]);
    let level = |kind: usize| {
        OPEN[kind].swatch().and(" ", PLAIN).join(count(levels[kind] as f64, OPEN[kind].name))
    };
    if let Some(connections) = connections(variant, time) {
        return [connections, vec![level(1), level(0)]].concat();
    }
    let gave_up = variant.traffic(&(Nanos::ZERO..time)).gave_up;
    vec![level(1), level(0), count(gave_up, Metric::GaveUp.label())]
}

fn header(mut writer: RowWriter, name_width: u16) {
    writer.left_in(name_width, "  group", MUTED);
    COLUMNS
        .iter()
        .for_each(|(name, width)| _ = writer.right_in(*width, &Phrase::new(*name, MUTED)));
    writer.skip(GAP).text("gave up because", MUTED);
}

/// Draws the groups that fit, the worst off first if not all do. Returns a note if the
/// table is incomplete or out of date.
fn table(
    cells: &mut Buffer,
    mut area: Rect,
    variant: &VariantView,
    time: Nanos,
    name_width: u16,
) -> Option<Phrase> {
    let frame = variant.client_frame(time)?;
    let mut groups: Vec<_> = variant.plan.groups.iter().zip(&frame.groups).collect();
    let hidden = groups.len().saturating_sub(area.height.into());
    if hidden > 0 {
        groups.sort_by_key(|(_, state)| Reverse(state.waiting.saturating_add(state.tally.gave_up)));
    }
    for (name, state) in groups {
        let mut writer = RowWriter::new(cells, take_top(&mut area, 1));
        writer.skip(GAP).left_in(name_width - GAP, name, PLAIN);
        row(state)
            .iter()
            .zip(COLUMNS)
            .for_each(|(cell, (_, width))| _ = writer.right_in(width, cell));
        writer.skip(GAP).text(&reasons(&state.tally), PLAIN);
    }
    let notes = [
        (hidden > 0).then(|| format!("+{hidden} groups")),
        (frame.at < time.min(variant.now)).then(|| format!("at {}", timestamp(frame.at))),
    ];
    let notes: Vec<String> = notes.into_iter().flatten().collect();
    (!notes.is_empty()).then(|| Phrase::new(notes.join(" "), MUTED))
}

fn row(state: &GroupState) -> [Phrase; 5] {
    let number = |count: u64| Phrase::new(grouped(count), if count == 0 { MUTED } else { PLAIN });
    let budget = |level: f64| {
        let full = ((level * GAUGE_CELLS as f64).round() as usize).min(GAUGE_CELLS);
        Phrase::new("■".repeat(full), PLAIN.fg(TEAL))
            .and("·".repeat(GAUGE_CELLS - full), MUTED)
            .and(format!("{:4.0}%", level * 100.0), if full == 0 { ALARM } else { PLAIN })
    };
    let breaker = |open: f64| match open {
        0.0 => Phrase::new("closed", PLAIN),
        1.0 => Phrase::new("open", ALARM),
        _ => Phrase::new(format!("{} open", percent(open)), ALARM),
    };
    let none = || Phrase::new("-", MUTED);
    [
        number(state.waiting),
        number(state.tally.succeeded),
        number(state.tally.gave_up),
        state.budget_level.map_or_else(none, budget),
        state.breakers_open.map_or_else(none, breaker),
    ]
}

/// Why calls gave up, the commonest reason first.
fn reasons(tally: &ClientTally) -> String {
    let named = ClientTally::NAMES.iter().zip(tally.values());
    let mut reasons: Vec<(&str, u64)> = named
        .filter_map(|(name, count)| {
            Some((Metric::give_up_reasons().find(|it| it.name() == *name)?.label(), count))
        })
        .filter(|reason| reason.1 > 0)
        .collect();
    reasons.sort_by_key(|reason| Reverse(reason.1));
    let describe = |(name, count): &(&str, u64)| match reasons.len() {
        1 => name.to_string(),
        _ => {
            format!("{name} {}", percent(*count as f64 / tally.gave_up as f64))
        }
    };
    reasons.iter().map(describe).collect::<Vec<_>>().join(", ")
}
