//! Compare: the verdict and the tables that the run ends by printing.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{FrameLayout, ViewContext};
use crate::metrics::Metric::{self, *};
use crate::metrics::VariantId;
use crate::report::grid::{Grid, wrap};
use crate::report::{answer, notes, summary, table, terminal, words};
use crate::study::ranking::Ranking;
use crate::study::verdict::Verdict;
use crate::tui::paint::{Phrase, RowWriter, take_bottom, take_left, take_top, text};
use crate::tui::theme::{ALARM, BLUE, BOLD, MUTED, PLAIN, RED, SELECTED, TEAL};
use crate::units::Id;

/// Longer lines of prose are hard to read.
const PROSE_WIDTH: u16 = 96;
/// The least room in which the main figures are also drawn as bars.
const BARS_WIDTH: u16 = 50;
const BARS: [Metric; 6] = [Harm, Success, Amplification, PeakRetries, CallP50, CallP99];

struct Page {
    lines: Vec<(String, Style)>,
    width: u16,
}

pub fn draw(ctx: &ViewContext, cells: &mut Buffer, mut area: Rect) -> FrameLayout {
    let margin = if area.width >= 100 { 2 } else { 0 };
    take_left(&mut area, margin);
    if area.width >= PROSE_WIDTH + BARS_WIDTH && ctx.visible.calls {
        let page = take_left(&mut area, PROSE_WIDTH + 2 * margin);
        bars(ctx, cells, std::mem::replace(&mut area, page));
    }
    let lines = page(ctx, area.width.min(PROSE_WIDTH), area.height).lines;
    let overflows = lines.len() > area.height.into();
    let more = take_bottom(&mut area, overflows.into());
    let hidden_lines = lines.len().saturating_sub(area.height.into());
    let first = ctx.controls.scroll.min(hidden_lines);
    for (text, style) in &lines[first..] {
        RowWriter::new(cells, take_top(&mut area, 1)).text(text, *style);
    }
    let below = hidden_lines - first;
    let note = if below > 0 { format!(" ↓ {below} more ") } else { " ↑ more ".into() };
    RowWriter::new(cells, more).at_end(&Phrase::new(note, SELECTED));
    FrameLayout { hidden_lines, ..FrameLayout::default() }
}

fn page(ctx: &ViewContext, width: u16, height: u16) -> Page {
    let (run, comparison) = (&ctx.index.run, ctx.index.comparison());
    let is_live = ctx.state.is_live();
    let mut page = Page { lines: Vec::new(), width };
    let verdict = Verdict::of(run, comparison);
    page.gap();
    if is_live && run.is_valid() && ctx.visible.calls {
        page.prose(&leaders(ctx), BOLD);
        page.prose("The figures are those so far. The verdict comes when the run ends.", MUTED);
    } else {
        // The first table must be in sight, with its headings and the gaps around it.
        let room = usize::from(height).saturating_sub(run.variants.len().min(6) + 5);
        let lines = terminal::fitted(&answer::statements(run, &verdict), width.into(), room);
        let first = if run.is_valid() { BOLD } else { ALARM };
        page.lines
            .extend(lines.into_iter().zip([first].into_iter().chain(std::iter::repeat(PLAIN))));
    }
    if ctx.playback.head.is_some() {
        page.prose("These are the whole run's figures, wherever playback stands.", MUTED);
    }

    let mut warnings = if is_live { notes::faults(run) } else { notes::warnings(run) };
    for tabulate in [table::outcomes, table::herd, table::work] {
        let mut grid = tabulate(run, comparison);
        // While the run goes on, being partial is no warning.
        for (row, variant) in grid.rows.iter_mut().zip(&run.variants).filter(|_| is_live) {
            row[0] = if run.variants.len() > 1 { variant.name.clone() } else { String::new() };
        }
        page.gap();
        page.table(&grid, verdict.winner);
        // Under the first table, which they would otherwise push out of sight.
        warnings.drain(..).for_each(|warning| page.prose(&warning, PLAIN.fg(RED)));
    }
    if let Some(grid) = table::parts(run, comparison) {
        page.gap();
        page.table(&grid, None);
    }
    if let Some(objectives) = table::outcomes_caption(run) {
        page.gap();
        page.prose(&format!("{} {objectives}", summary::harm_legend(run)), MUTED);
    }
    if let Some(grid) = table::differences(run, comparison) {
        page.gap();
        page.prose(&table::differences_caption(run), MUTED);
        page.table(&grid, None);
    }
    if !is_live {
        page.gap();
        [notes::remarks(run), notes::cautions(run)]
            .concat()
            .iter()
            .for_each(|remark| page.prose(remark, MUTED));
    }
    while page.lines.pop_if(|line| line.0.is_empty()).is_some() {}
    page
}

/// Each figure that there is room for, as a bar a variant from zero.
fn bars(ctx: &ViewContext, cells: &mut Buffer, mut area: Rect) {
    let (figures, rows) = (&ctx.index.comparison().figures, ctx.variants.len() as u16 + 2);
    let names = ctx.variants.iter().map(|variant| text::width(&variant.name));
    let name_width = names.max().unwrap_or(0).min(20);
    for column in BARS.into_iter().take((area.height / rows).into()) {
        take_top(&mut area, 1);
        RowWriter::new(cells, take_top(&mut area, 1)).text(column.label(), BOLD);
        let most = figures.iter().filter_map(|its| its.get(column)).fold(0.0, f64::max);
        for (variant, its) in ctx.variants.iter().zip(figures) {
            let mut writer = RowWriter::new(cells, take_top(&mut area, 1));
            writer.left_in(name_width, &variant.name, MUTED);
            writer.right_in(11, &Phrase::new(words::figure(its, column), PLAIN)).skip(1);
            let room = f64::from(writer.room().saturating_sub(1));
            let length = (its.get(column).unwrap_or(0.0) / most * room).min(room).ceil();
            writer.text(&"■".repeat(length as usize), PLAIN.fg(BLUE));
        }
    }
}

/// Who is ahead in a live run, if all the variants have had the same time and the same calls.
fn leaders(ctx: &ViewContext) -> String {
    let (variants, comparison) = (&ctx.variants, ctx.index.comparison());
    let calls = |number: VariantId| comparison.figures[number].get(CallCount).unwrap_or(0.0);
    let is_level = |number: &VariantId| {
        (variants[*number].now.secs() - variants[0].now.secs()).abs() < 0.5
            && (calls(*number) - calls(VariantId::BASELINE)).abs()
                < 0.02 * calls(VariantId::BASELINE)
    };
    let all = Vec::from_iter(VariantId::all(variants.len()));
    let leaders = if all.iter().all(is_level) {
        Ranking::among(&ctx.index.run, comparison, &all).best
    } else {
        Vec::new()
    };
    match leaders.len() {
        count if count == 0 || count == all.len() => "Running.".into(),
        _ => format!(
            "Ahead so far: {}.",
            words::list(leaders.iter().map(|one| &variants[*one].name))
        ),
    }
}

impl Page {
    fn gap(&mut self) {
        self.lines.push((String::new(), PLAIN));
    }

    fn prose(&mut self, text: &str, style: Style) {
        self.lines.extend(wrap(text, self.width.into()).into_iter().map(|line| (line, style)));
    }

    fn table(&mut self, grid: &Grid, winner: Option<VariantId>) {
        let style = |row| match row {
            None => MUTED,
            _ if row == winner.map(Id::index) => BOLD.fg(TEAL),
            Some(_) => PLAIN,
        };
        let lines =
            grid.lines(self.width.into()).into_iter().filter(|_| grid.header.len() > grid.labels);
        self.lines.extend(lines.map(|(row, line)| (line, style(row))));
    }
}
