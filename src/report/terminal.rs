//! A document as a terminal of 80 columns shows it.

use unicode_width::UnicodeWidthStr;

use super::document::{Block, Detail, Document, Statement};
use super::grid::{WIDTH, shortened, wrap, wrapped};

/// Of a screen's 24 lines, those that are left by the one that says where the report is, and a gap.
const LINES: usize = 22;

impl Document {
    pub fn text(&self, detail: Detail) -> String {
        let mut blocks = String::new();
        for block in self.shown(detail) {
            let follows_on = matches!(block, Block::Note(_)) && !blocks.is_empty();
            let text = block.text();
            blocks += if text.is_empty() || follows_on { "" } else { "\n" };
            blocks += &text;
        }
        let room = match detail {
            Detail::Screen => LINES.saturating_sub(2 + blocks.lines().count()),
            Detail::All => usize::MAX,
        };
        // A table too long for any screen is no reason to cut the answer.
        let room = if room < 2 * self.answer.len() { LINES } else { room };
        let answer: String =
            fitted(&self.answer, WIDTH, room).iter().map(|line| format!("{line}\n")).collect();
        format!("{}\n\n{answer}{blocks}", self.title_line())
    }

    fn title_line(&self) -> String {
        let title = shortened(&self.title, WIDTH.saturating_sub(self.tagline.width() + 2));
        let gap = WIDTH.saturating_sub(title.width() + self.tagline.width());
        format!("{title}{}{}", " ".repeat(gap), self.tagline).trim_end().into()
    }
}

impl Block {
    fn text(&self) -> String {
        match self {
            Self::Page | Self::Appendix | Self::Heading(_) | Self::Chart(_) => String::new(),
            Self::Subheading(text) | Self::Note(text) => wrapped(text),
            Self::List(items) => items.iter().map(|item| wrapped(item)).collect(),
            Self::Table(grid) => grid.text(),
            Self::Summary(grid, bars) => {
                let lines = grid.lines(WIDTH);
                let width = lines.iter().map(|line| line.1.width()).max().unwrap_or(0);
                let line = |(place, (_, line)): (usize, &(_, String))| {
                    let (gap, bars) = (" ".repeat(width + 2 - line.width()), bars.get(place));
                    format!("{line}{gap}{}", bars.map_or("", |it| it)).trim_end().to_string() + "\n"
                };
                lines.iter().enumerate().map(line).collect()
            }
            Self::Toml(text) | Self::Code(text) => text.clone(),
        }
    }
}

/// Each sentence starts a line if there is room. If not they run on, and then the least go.
pub fn fitted(answer: &[Statement], width: usize, room: usize) -> Vec<String> {
    let mut counts = Vec::from_iter(answer.iter().map(|it| it.sentences.len()));
    let spaced = lines(answer, &counts, width, "\n");
    if spaced.len() <= room {
        return spaced;
    }
    loop {
        let packed = lines(answer, &counts, width, " ");
        let surplus = |at: &usize| (counts[*at] as isize - answer[*at].kept as isize, counts[*at]);
        let longest = (0..answer.len())
            .filter(|at| counts[*at] > 1 && answer[*at].kept < usize::MAX)
            .max_by_key(surplus);
        match longest.filter(|_| packed.len() > room) {
            Some(longest) => counts[longest] -= 1,
            None => return packed,
        }
    }
}

/// All of an answer, in lines of this width.
pub fn answer_lines(answer: &[Statement], width: usize) -> Vec<String> {
    lines(answer, &vec![usize::MAX; answer.len()], width, " ")
}

fn lines(answer: &[Statement], counts: &[usize], width: usize, between: &str) -> Vec<String> {
    let indent = answer.iter().map(|it| it.label.len() + 2).max().unwrap_or(0);
    let mut all = Vec::new();
    for (Statement { label, sentences, .. }, count) in answer.iter().zip(counts) {
        let mut text = String::new();
        for sentence in sentences.iter().take(*count) {
            // Settings have no full stop to set them off from what follows.
            text += if text.is_empty() {
                ""
            } else if text.ends_with('.') {
                between
            } else {
                "\n"
            };
            text += sentence;
        }
        text += if *count < sentences.len() { " …" } else { "" };
        let lines = text.lines().flat_map(|line| wrap(line, width.saturating_sub(indent).max(1)));
        let labels = [*label].into_iter().chain(std::iter::repeat(""));
        all.extend(labels.zip(lines).map(|(label, line)| format!("{label:indent$}{line}")));
    }
    all
}
