//! Waves, overlaid: every variant's attempts as a line on one plot.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use super::observed::Plotted;
use super::panes::{GUTTER, Panes};
use super::plot::{self, PlotColumn};
use super::{FrameLayout, ViewContext, observed, totals};
use crate::tui::index::VariantView;
use crate::tui::paint::{RowWriter, Scale, put, take_left};
use crate::tui::theme::{BLUE, GOLD, GREY, ORANGE, PLAIN, PURPLE, RED, TEAL};

const COLORS: [Color; 8] = [ORANGE, BLUE, Color::Reset, PURPLE, GOLD, RED, GREY, TEAL];
/// Each line carries its letter once in this many columns, so that colour is not needed.
const LETTER_EVERY: usize = 16;
/// The bit of a braille cell for each dot, by column and then by row from the top.
const DOT_BITS: [[u32; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];
const NO_DOTS: u32 = 0x2800;

/// A line's letter and colour.
type Marker = (char, Style);

fn marker(variant: &VariantView) -> Marker {
    let number = variant.number;
    (char::from(b'A' + (number % 26) as u8), PLAIN.fg(COLORS[number % COLORS.len()]))
}

pub fn draw(ctx: &ViewContext, cells: &mut Buffer, area: Rect) -> FrameLayout {
    let panes = Panes::new(ctx, area, 0);
    let (mut body, axis) = (panes.body, panes.axis);
    let mut variants: Vec<&VariantView> = panes.panes.iter().map(|pane| pane.variant).collect();
    let key_row = |variant| {
        let mut row = body.take_top(1).whole;
        let (letter, style) = marker(variant);
        RowWriter::new(cells, take_left(&mut row, GUTTER)).text(&format!("{letter} ━━"), style);
        (row, variant)
    };
    let rows: Vec<(Rect, &VariantView)> = variants.iter().copied().map(key_row).collect();
    panes.list(cells, &rows, |variant| totals::figures(ctx, axis, variant));
    body.take_top((body.whole.height > 12).into());

    let column = |variant: &VariantView, span| {
        let sent = variant.traffic(&span).sent.layers(ctx.controls.height());
        PlotColumn::of(sent.map(|count| variant.per_second(count)))
            .against(variant.load(&span).capacity)
            .beside(observed::at(ctx, variant, &span, Plotted::Attempts))
    };
    let line = |variant: &VariantView| -> Vec<PlotColumn> {
        axis.spans()
            .map_while(|span| variant.recorded_part(&span).map(|_| column(variant, span)))
            .collect()
    };
    // The selected variant goes on top.
    variants.sort_by_key(|variant| ctx.controls.selected == Some(variant.number));
    let lines: Vec<Vec<PlotColumn>> = variants.iter().map(|variant| line(variant)).collect();
    let scale = plot::scale(ctx, lines.iter().flatten());
    let pairs = || variants.iter().zip(&lines).filter(|_| !body.plot.is_empty());
    // A cell has one colour, and the lines' values matter more than the strokes that join them.
    for strokes in [true, false] {
        for (variant, line) in pairs() {
            for dot in dots(body.plot, scale, line, strokes) {
                put_dot(cells, body.plot, dot, marker(variant), ctx.ascii);
            }
        }
    }
    pairs().for_each(|(it, line)| name_peaks(cells, body.plot, scale, marker(it), line));

    for line in &lines {
        observed::draw(cells, body.plot, scale, line.iter().map(|it| it.observed));
    }
    plot::y_labels(cells, body, scale);
    let selected = variants.iter().find(|variant| ctx.controls.selected == Some(variant.number));
    if let Some(variant) = selected.or(variants.first()) {
        plot::capacity(cells, body, scale, &line(variant));
        plot::guides(&panes, cells, body.plot, variant);
    }
    let legend = [plot::heading(ctx, "attempts/s")]
        .into_iter()
        .chain(observed::legend(ctx, Plotted::Attempts))
        .chain(plot::capacity_legend(ctx));
    panes.draw_legend(cells, panes.legend.whole, legend);
    panes.time_axis(cells);
    panes.layout()
}

/// The dots, across and down, of a line's values or of the strokes between them.
fn dots(plot: Rect, scale: Scale, line: &[PlotColumn], strokes: bool) -> Vec<(u16, u16)> {
    let floor = plot.height * 4 - 1;
    let depth = |point: &PlotColumn| {
        floor - (scale.height(point.total()).min(1.0) * f64::from(floor)).round() as u16
    };
    let (mut dots, mut before) = (Vec::new(), line.first().map_or(0, depth));
    for (point, left) in line.iter().zip((0u16..).step_by(2)) {
        let here = depth(point);
        if strokes {
            // Both stay in the column of the higher value, so that a spike is one column wide.
            dots.extend((here..before).map(|down| (left, down)));
            dots.extend((before..here).map(|down| (left - 1, down)));
        } else if point.total() > 0.0 {
            dots.extend([(left, here), (left + 1, here)]);
        }
        before = here;
    }
    dots
}

fn put_dot(cells: &mut Buffer, plot: Rect, dot: (u16, u16), (letter, style): Marker, ascii: bool) {
    let (across, down) = dot;
    let (x, y) = (plot.x + across / 2, plot.y + down / 4);
    let drawn = cells.cell((x, y)).and_then(|cell| cell.symbol().chars().next());
    let dots = drawn.map(u32::from).filter(|code| code & !0xff == NO_DOTS).unwrap_or(NO_DOTS);
    let bit = DOT_BITS[usize::from(across % 2)][usize::from(down % 4)];
    let glyph = char::from_u32(dots | bit).filter(|_| !ascii);
    put(cells, x, y, glyph.unwrap_or(letter.to_ascii_lowercase()), style);
}

fn name_peaks(cells: &mut Buffer, plot: Rect, scale: Scale, marker: Marker, line: &[PlotColumn]) {
    let (letter, style) = marker;
    let points: Vec<(f64, u16)> = line.iter().map(PlotColumn::total).zip(0..).collect();
    for stretch in points.chunks(LETTER_EVERY) {
        let peak = stretch.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|peak| peak.0 > 0.0);
        if let Some((value, across)) = peak
            && let Some((y, _)) = scale.row(plot, *value)
        {
            put(cells, plot.x + across, y.saturating_sub(1).max(plot.y), letter, style.bold());
        }
    }
}
