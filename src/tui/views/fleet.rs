//! Fleet: every backend's state, the depth of the queues, and what the work was good for.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::panes::{self, Pane, Panes, PlotArea};
use super::plot::{self, PlotColumn};
use super::totals::count;
use super::{FrameLayout, ViewContext, instances, levels, notice};
use crate::metrics::Height;
use crate::tui::index::VariantView;
use crate::tui::paint::{BarStyle, DOTS, Phrase, RowWriter, SOLID, shade, take_right, timestamp};
use crate::tui::theme::{BLUE, GREY, MUTED, ORANGE, RED};
use crate::units::Nanos;
use crate::units::text::{grouped, percent};

const DEPTH: [BarStyle; 2] =
    [BarStyle::new("in service", BLUE, DOTS), BarStyle::new("queued", ORANGE, SOLID)];
const WORK: [BarStyle; 3] = [
    BarStyle::new("useful", BLUE, DOTS),
    BarStyle::new("wasted", RED, shade('▓')),
    BarStyle::new("overhead", GREY, shade('▒')),
];
/// From this height a pane plots both the queues and the work.
const ROOM_FOR_BOTH: u16 = 8;

pub fn draw(ctx: &ViewContext, cells: &mut Buffer, area: Rect) -> FrameLayout {
    if !ctx.visible.server {
        return notice(cells, area, "A real target's backends cannot be seen from its clients.");
    }
    let panes = Panes::new(ctx, area, side_width(ctx, area));
    let (axis, mut lower) = (panes.axis, plot::bodies(&panes));
    levels::draw(&levels::OF_FLEET, &panes, cells, &mut lower);
    let work_first = ctx.controls.alternate();
    if lower.iter().all(|(body, _)| body.plot.height >= ROOM_FOR_BOTH) {
        let upper: Vec<_> = lower
            .iter_mut()
            .map(|(body, variant)| (body.take_top(body.plot.height / 2), *variant))
            .collect();
        draw_plots(&panes, cells, &upper, work_first);
        for (body, _) in &mut lower {
            RowWriter::new(cells, body.take_top(1).plot).phrases(legend(ctx, !work_first));
        }
        draw_plots(&panes, cells, &lower, !work_first);
    } else {
        draw_plots(&panes, cells, &lower, work_first);
    }
    let labels = panes.time_axis(cells);

    let time = ctx.cursor_time(axis);
    let fleets: Vec<_> =
        panes.panes.iter().map(|pane| instances::of(pane.variant.fleet_frame(time))).collect();
    let mut rows = Vec::new();
    for (pane, fleet) in panes.panes.iter().zip(&fleets) {
        let (sharing, mut row) = (instances::draw(cells, pane.body.side, fleet), pane.title.whole);
        if let Some(note) = cell_note(pane, time, fleet.len(), sharing) {
            RowWriter::new(cells, take_right(&mut row, note.width() + 1)).at_end(&note);
        }
        rows.push((row, pane.variant));
    }
    panes.list(cells, &rows, |variant| figures(variant, time));
    panes.draw_legend(cells, panes.legend.whole, legend(ctx, work_first));
    RowWriter::new(cells, labels.side)
        .phrases(instances::legend(&fleets.iter().flatten().collect::<Vec<_>>()));
    panes.layout()
}

/// Wide enough for a cell to each backend, within what leaves a plot.
fn side_width(ctx: &ViewContext, area: Rect) -> u16 {
    let rows = area.height.saturating_sub(2);
    let variants = panes::shown(ctx, rows);
    let size = |variant: &VariantView| instances::of(variant.fleet_frame(Nanos::NEVER)).len();
    let most = variants.iter().map(size).max().unwrap_or(0) as u16;
    let each = (rows / variants.len().max(1) as u16).saturating_sub(1).max(1);
    most.div_ceil(each).max(area.width * 3 / 10).max(34).min(area.width * 13 / 20)
}

fn draw_plots(panes: &Panes, cells: &mut Buffer, areas: &[(PlotArea, &VariantView)], work: bool) {
    let styles: &[BarStyle] = if work { &WORK } else { &DEPTH };
    plot::stacks(panes, cells, areas, styles, |variant, span| {
        match (work, variant.load(span)) {
            // Work counts in the bin where it ends, so a peak could exceed the workers there are.
            (true, load) => {
                PlotColumn::of(load.work.layers(Height::Mean).map(|done| variant.per_second(done)))
            }
            (false, load) => PlotColumn::of(load.depth.layers(panes.ctx.controls.height())),
        }
    });
}

fn legend(ctx: &ViewContext, work: bool) -> Vec<Phrase> {
    let (heading, styles): (_, &[BarStyle]) = match work {
        true => (plot::heading_for(ctx, "mean", "busy workers"), &WORK),
        false => (plot::heading(ctx, "requests held"), &DEPTH),
    };
    [heading].into_iter().chain(styles.iter().map(BarStyle::legend)).collect()
}

/// What the cells do not show as it is: all backends, each alone, at the time of the figures.
fn cell_note(pane: &Pane, time: Nanos, drawn: usize, sharing: usize) -> Option<Phrase> {
    let (variant, mut notes) = (pane.variant, Vec::new());
    let written = variant.scenario["backend"]["count"].as_u64().unwrap_or(0);
    let up = variant.server_at(time).map_or(0, |server| server.backends_up);
    let taken = variant.fleet_frame(time)?.at;
    if drawn >= 500 && written.max(up.into()) > drawn as u64 {
        notes.push("a sample".into());
    }
    if sharing > 1 {
        notes.push(format!("worst of each {sharing}"));
    }
    if taken + Nanos::SECOND.scaled(0.5) < time.min(variant.now) {
        notes.push(format!("at {}", timestamp(taken)));
    }
    (!notes.is_empty()).then(|| Phrase::new(format!("backends: {}", notes.join(", ")), MUTED))
}

fn figures(variant: &VariantView, time: Nanos) -> Vec<Phrase> {
    let Some(server) = variant.server_at(time) else { return Vec::new() };
    let work = variant.load(&(Nanos::ZERO..time)).work;
    let share = |kind: usize| {
        let share =
            if work.total() > 0.0 { percent(work.sum[kind] / work.total()) } else { "-".into() };
        Phrase::count(share, WORK[kind].name)
    };
    let limit = server.adaptive_limit.map(|limit| count(limit.round(), "limit"));
    let mut figures = vec![
        count(server.backends_up.into(), "up"),
        count(server.queued.into(), DEPTH[1].name),
        share(0),
        share(1),
        count(server.backlog.saturating_sub(server.queued).into(), DEPTH[0].name),
        share(2),
    ];
    figures.splice(1..1, limit.into_iter().chain(connections(variant, time)));
    figures
}

/// The range of the connections that the instances hold, if they hold any.
fn connections(variant: &VariantView, time: Nanos) -> Option<Phrase> {
    let each = variant.fleet_frame(time)?.instances.iter().map(|it| u64::from(it.0.connections));
    let (fewest, most) = (each.clone().min()?, each.max().filter(|most| *most > 0)?);
    let from = if fewest < most { format!("{}-", grouped(fewest)) } else { String::new() };
    Some(Phrase::count(from + &grouped(most), "connections each"))
}
