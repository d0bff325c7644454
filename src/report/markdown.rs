//! Markdown, in which a user's names can be neither markup nor links.

use super::document::{Block, Detail, Document, Statement};
use super::grid::Grid;

impl Document {
    /// What a terminal would show, without the title.
    pub fn markdown(&self, detail: Detail) -> String {
        let blocks = self.shown(detail).map(Block::markdown);
        Vec::from_iter([answer(&self.answer)].into_iter().chain(blocks)).join("\n")
    }

    pub(super) fn whole_markdown(&self) -> String {
        let mut parts =
            vec![format!("# {}\n", escaped(&self.title)), format!("{}\n", escaped(&self.about))];
        parts.extend(self.notes.iter().map(|note| format!("> {}\n", escaped(note))));
        parts.extend((!self.happened.is_empty()).then(|| format!("{}\n", escaped(&self.happened))));
        parts.extend([answer(&self.answer), list(&self.warnings)]);
        parts.extend(self.blocks.iter().map(Block::markdown));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

impl Block {
    fn markdown(&self) -> String {
        match self {
            Self::Page => String::new(),
            Self::Appendix => "## Appendix\n".into(),
            Self::Heading(text) => format!("## {}\n", escaped(text)),
            Self::Subheading(text) => format!("### {}\n", escaped(text)),
            Self::Note(text) => format!("{}\n", escaped(text)),
            Self::List(items) => list(items),
            Self::Table(grid) | Self::Summary(grid, _) => table(grid),
            Self::Chart(chart) => format!("![{}]({})\n", escaped(&chart.title), chart.file),
            Self::Code(text) => format!("```\n{text}```\n"),
            // No line of TOML starts with a backtick, so none can close the fence.
            Self::Toml(text) => format!("```toml\n{text}```\n"),
        }
    }
}

fn answer(statements: &[Statement]) -> String {
    let item = |Statement { label, sentences, .. }: &Statement| {
        format!(
            "- **{label}:** {}\n",
            Vec::from_iter(sentences.iter().map(|it| escaped(it))).join("  \n  ")
        )
    };
    statements.iter().map(item).collect()
}

fn list(items: &[String]) -> String {
    items.iter().map(|item| format!("- {}\n", escaped(item))).collect()
}

fn table(grid: &Grid) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let row = |cells: &Vec<String>| line(cells.iter().map(|cell| inline(cell)).collect());
    let rule = (0..grid.header.len()).map(|at| if at < grid.labels { "---" } else { "--:" }.into());
    row(&grid.header) + &line(rule.collect()) + &grid.rows.iter().map(row).collect::<String>()
}

/// Text that may open a line, where more characters have a meaning.
fn escaped(text: &str) -> String {
    let mut text = inline(text.trim_start());
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let marks: &[&str] = if digits > 0 { &[". ", ") "] } else { &["-", "+", "="] };
    if marks.iter().any(|mark| text[digits..].starts_with(mark)) {
        text.insert(digits, '\\');
    }
    text
}

fn inline(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        if "\\`*_[]<>|#~&$@".contains(character) {
            safe.push('\\');
        }
        safe.push(character);
    }
    safe.replace("://", "\\://").replace("www.", "www\\.")
}
