//! The one outline of a result, from which the terminal, Markdown and HTML are all written.
//!
//! Every string here is plain text. Each format escapes it as it writes.

use askama::Template;

use super::chart::Chart;
use super::grid::Grid;

pub const HTML: &str = "report.html";

/// A labelled part of the answer, such as "Best" or "Cost".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub label: &'static str,
    /// The most important first.
    pub sentences: Vec<String>,
    /// How many of them are the last to go from a screen that is too short. With the most
    /// that it can be, none goes.
    pub kept: usize,
}

impl Statement {
    pub fn new(label: &'static str, sentences: impl IntoIterator<Item = String>) -> Self {
        Self { label, sentences: sentences.into_iter().collect(), kept: 1 }
    }

    pub fn keeping(self, kept: usize) -> Self {
        Self { kept, ..self }
    }
}

#[derive(Debug)]
pub enum Block {
    /// The end of the screen. What follows is only for the first page of a report.
    Page,
    /// The end of the first page. What follows is also what `--details` prints.
    Appendix,
    Heading(String),
    Subheading(String),
    /// How to read what is next to it.
    Note(String),
    List(Vec<String>),
    Table(Grid),
    /// A table, and the lines of a small chart that a terminal shows beside it.
    Summary(Grid, Vec<String>),
    Chart(Chart),
    Toml(String),
    /// Another system's configuration, which holds nothing of the user's but numbers.
    Code(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Screen,
    All,
}

#[derive(Debug, Default, Template)]
#[template(path = "page.html")]
pub struct Document {
    pub title: String,
    /// What was run, and how: in a few words for the screen, and in full for the report.
    pub tagline: String,
    pub about: String,
    /// The author's own, by paragraph.
    pub notes: Vec<String>,
    /// What the answer is about, for a reader who does not know the scenario.
    pub happened: String,
    pub answer: Vec<Statement>,
    pub warnings: Vec<String>,
    /// The name whose rows stand out.
    pub winner: Option<String>,
    pub blocks: Vec<Block>,
}

impl Document {
    pub fn new(title: &str, about: String, answer: Vec<Statement>) -> Self {
        Self { title: title.into(), about, answer, ..Self::default() }
    }

    pub fn heading(&mut self, text: &str) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Note(text.into()));
    }

    pub fn list(&mut self, items: Vec<String>) {
        self.blocks.extend((!items.is_empty()).then_some(Block::List(items)));
    }

    /// Adds a table under a heading of its own, if there is one to add.
    pub fn table(&mut self, heading: &str, note: &str, grid: impl Into<Option<Grid>>) {
        if let Some(grid) =
            grid.into().filter(|grid| grid.header.len() > grid.labels || grid.labels > 1)
        {
            self.blocks.extend([Block::Subheading(heading.into()), Block::Table(grid)]);
            self.blocks.extend((!note.is_empty()).then(|| Block::Note(note.into())));
        }
    }

    pub fn charts(&mut self, charts: impl IntoIterator<Item = Chart>) {
        self.blocks.extend(charts.into_iter().map(Block::Chart));
    }

    /// Takes out the column that names the variant, where there is only one.
    pub fn leave_out_variants(&mut self) {
        for block in &mut self.blocks {
            if let Block::Table(grid) = block {
                grid.remove_label("variant");
            }
        }
    }

    /// The blocks that standard output gets.
    pub(super) fn shown(&self, detail: Detail) -> impl Iterator<Item = &Block> {
        let screen =
            self.blocks.iter().take_while(|it| !matches!(it, Block::Page | Block::Appendix));
        let appendix = self.blocks.iter().skip_while(|it| !matches!(it, Block::Appendix)).skip(1);
        let all = screen.chain(appendix.filter(move |_| detail == Detail::All));
        all.filter(|block| !matches!(block, Block::Chart(_)))
    }

    /// The name and text of each of its files.
    pub fn files(&self) -> Vec<(&'static str, String)> {
        let charts = self.blocks.iter().filter_map(|block| match block {
            Block::Chart(chart) => Some((chart.file, chart.standalone())),
            _ => None,
        });
        let html = self.render().expect("a string takes any text") + "\n";
        charts.chain([("report.md", self.whole_markdown()), (HTML, html)]).collect()
    }
}
