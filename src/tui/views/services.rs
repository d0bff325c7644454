//! Services: who is busy, who is only waiting, and where the queue stands.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::panes::{self, GUTTER, Pane, Panes};
use super::{FrameLayout, ViewContext, notice, plot};
use crate::metrics::{GraphServiceId, ServiceUse};
use crate::tui::index::VariantView;
use crate::tui::paint::{
    BarStyle, DOTS, Phrase, RowWriter, SOLID, Scale, bars, compact, shade, take_left, take_top,
    text,
};
use crate::tui::theme::{ALARM, BLUE, BOLD, GOLD, MUTED, ORANGE, PLAIN, RED};
use crate::units::{Id, Nanos};

const WORKERS: [BarStyle; 3] = [
    BarStyle::new("busy", BLUE, DOTS),
    BarStyle::new("wasted", RED, shade('▓')),
    BarStyle::new("waiting", GOLD, shade('░')),
];
const QUEUES: [BarStyle; 2] =
    [BarStyle::new("queued", ORANGE, SOLID), BarStyle::new("for a pool", GOLD, shade('░'))];
/// Those that do not fit are dropped from the end.
const HEADINGS: [&str; 8] =
    ["busy", "waiting", "queued", "wasted", "pool", "calling", "req/s", "up"];
const COLUMN: u16 = 8;
/// Bins read for one column, at most, so that a frame's cost does not grow with the run.
const SAMPLED: usize = 32;
/// From this share of their time in use, workers stand out as full.
const FULL: f64 = 0.9;

pub fn draw(ctx: &ViewContext, cells: &mut Buffer, mut area: Rect) -> FrameLayout {
    let services = || ctx.variants.iter().map(|variant| &variant.plan.graph.services);
    let most = services().map(Vec::len).max().unwrap_or(0) as u16;
    if !ctx.visible.server {
        return notice(cells, area, "A real target's services cannot be seen from its clients.");
    } else if most < 2 {
        return notice(cells, area, "The backend uses no other service. See Fleet.");
    }
    let names =
        services().flatten().map(|it| &it.name).chain(ctx.variants.iter().map(|it| &it.name));
    let name_width = names.map(|it| text::width(it) + 2).max().unwrap_or(0).min(area.width / 5);
    let columns =
        ((area.width * 2 / 3).saturating_sub(name_width) / COLUMN).min(HEADINGS.len() as u16);
    let table_width = name_width + columns * COLUMN + 1;
    let mut legend = take_top(&mut area, 1);
    // The plots have no labels of their own, so the table takes their gutter.
    let table = Rect { width: table_width, ..area };
    take_left(&mut area, table_width.saturating_sub(GUTTER));
    let variants = panes::some(ctx, area.height.saturating_sub(3) / (most + 1));
    let panes = Panes {
        name_width: table_width.min(name_width + COLUMN),
        ..Panes::of(ctx, variants, area, 0)
    };

    let mut headings = RowWriter::new(cells, table);
    headings.skip(name_width);
    for heading in &HEADINGS[..columns.into()] {
        headings.right_in(COLUMN, &Phrase::new(*heading, MUTED));
    }
    for pane in &panes.panes {
        let title = Rect { y: pane.title.whole.y, height: 1, width: legend.width, ..table };
        let note = pane.variant.empty_reason().map(String::from).or_else(|| hidden(pane));
        panes.name(cells, title, pane.variant).text(&note.unwrap_or_default(), MUTED);
        draw_services(&panes, pane, cells, table, (name_width, columns));
    }
    panes.time_axis(cells);
    let (heading, styles): (_, &[BarStyle]) = match ctx.controls.alternate() {
        true => ("mean waiting, each on its own scale", &QUEUES),
        false => ("workers", &WORKERS),
    };
    let entries = styles.iter().map(BarStyle::legend);
    let figures =
        ctx.window.cursor.is_none().then(|| Phrase::new("figures: the last second", MUTED));
    let entries = [Phrase::new(heading, PLAIN)].into_iter().chain(entries).chain(figures);
    panes.draw_legend(cells, take_top(&mut legend, 1), entries);
    panes.layout()
}

fn hidden(pane: &Pane) -> Option<String> {
    let more = pane.variant.plan.graph.services.len().saturating_sub(pane.body.whole.height.into());
    (more > 0).then(|| format!("the {more} least loaded services do not fit"))
}

fn usage(
    variant: &VariantView,
    service: GraphServiceId,
    span: &Range<Nanos>,
) -> Option<ServiceUse> {
    let bins = variant.services(span);
    let sample = bins.iter().step_by(bins.len().div_ceil(SAMPLED).max(1));
    ServiceUse::of(sample.filter_map(|bin| bin.get(service.index())), variant.plan.bin)
}

/// The share of its workers that are in use.
fn fullness(now: &ServiceUse) -> f64 {
    now.workers.filter(|all| *all > 0.0).map_or(0.0, |all| (now.busy + now.blocked) / all)
}

fn draw_services(
    panes: &Panes,
    pane: &Pane,
    cells: &mut Buffer,
    table: Rect,
    (name_width, columns): (u16, u16),
) {
    let (ctx, variant, mut body) = (panes.ctx, pane.variant, pane.body);
    let graph = &variant.plan.graph;
    let span = ctx.cursor_span(panes.axis).unwrap_or(variant.now - Nanos::SECOND..variant.now);
    let mut rows: Vec<_> = GraphServiceId::all(graph.services.len())
        .map(|at| (at, usage(variant, at, &span)))
        .collect();
    let load = |now: &Option<ServiceUse>| now.map_or(0.0, |now| now.queued + fullness(&now));
    rows.sort_by(|a, b| load(&b.1).total_cmp(&load(&a.1)));
    rows.truncate(body.whole.height.into());
    let longest_queue =
        rows.first().filter(|row| row.1.is_some_and(|now| now.queued >= 1.0)).map(|row| row.0);
    let depths = graph.depths();
    rows.sort_by_key(|row| (depths[row.0], row.0));
    let each = (body.whole.height / rows.len().max(1) as u16).min(8);
    for (service, now) in rows {
        let mut strip = body.take_top(each).plot;
        take_top(&mut strip, u16::from(each > 2));
        let mut writer = RowWriter::new(cells, Rect { y: strip.bottom() - 1, height: 1, ..table });
        writer.skip(1).left_in(name_width - 1, &graph.services[service].name, PLAIN);
        let figures = now.iter().flat_map(|now| figures(now, longest_queue == Some(service)));
        figures.take(columns.into()).for_each(|figure| _ = writer.right_in(COLUMN, &figure));

        let uses =
            panes.axis.spans().map(|span| usage(variant, service, &span).unwrap_or_default());
        let (styles, stacks): (&[BarStyle], Vec<_>) = match ctx.controls.alternate() {
            true => (&QUEUES, uses.map(|it| ([it.queued, it.pool_waiting, 0.0], 1.0)).collect()),
            false => {
                let stack = |it: ServiceUse| {
                    ([it.busy - it.wasted, it.wasted, it.blocked], it.workers.unwrap_or(1.0))
                };
                (&WORKERS, uses.map(stack).collect())
            }
        };
        let top = stacks
            .iter()
            .map(|(layers, least)| layers.iter().sum::<f64>().max(*least))
            .fold(1.0, f64::max);
        for ((layers, _), x) in stacks.iter().zip(strip.x..) {
            bars::bar(cells, strip, x, Scale { top, log: ctx.controls.log }, layers, styles);
        }
        plot::guides(panes, cells, strip, variant);
    }
}

/// In the order of the headings.
fn figures(now: &ServiceUse, has_longest_queue: bool) -> [Phrase; HEADINGS.len()] {
    let level = |value: f64| {
        let value = value.round();
        Phrase::new(compact(value), if value == 0.0 { MUTED } else { PLAIN })
    };
    let share = |share: f64, style| {
        Phrase::new(format!("{:.0}%", share * 100.0), if share < 0.005 { MUTED } else { style })
    };
    // With unlimited workers there is no share, so it is their number.
    let workers = |some: f64, other: f64| match now.workers.filter(|all| *all > 0.0) {
        Some(all) => {
            share(some / all, if fullness(now) >= FULL && some >= other { BOLD } else { PLAIN })
        }
        None => level(some),
    };
    [
        workers(now.busy, now.blocked),
        workers(now.blocked, now.busy),
        if has_longest_queue {
            Phrase::new(compact(now.queued.round()), ALARM)
        } else {
            level(now.queued)
        },
        share(if now.busy > 0.0 { now.wasted / now.busy } else { 0.0 }, PLAIN),
        level(now.pool_waiting),
        level(now.calling),
        level(now.received_per_s),
        level(now.instances),
    ]
}
