//! A table of text, and how a terminal of 80 columns shows it.

use textwrap::{Options, WordSplitter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::words::NOTHING;

pub const WIDTH: usize = 80;
/// The most that a name takes of a terminal's line.
const NAME_WIDTH: usize = 28;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many columns, from the left, hold words. The rest hold figures.
    pub labels: usize,
}

impl Grid {
    pub fn new<'a>(labels: &[&'a str], figures: impl IntoIterator<Item = &'a str>) -> Self {
        let header = labels.iter().copied().chain(figures).map(String::from).collect();
        Self { header, rows: Vec::new(), labels: labels.len() }
    }

    pub fn push(&mut self, labels: &[&str], figures: impl IntoIterator<Item = String>) {
        self.rows.push(labels.iter().copied().map(String::from).chain(figures).collect());
    }

    /// Drops the columns of figures that no row has.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (self.labels..self.header.len()).rev() {
            if self.rows.iter().all(|row| row[column] == NOTHING) {
                self.lines_mut().for_each(|line| drop(line.remove(column)));
            }
        }
        self
    }

    pub fn remove_last_column(&mut self) {
        self.lines_mut().for_each(|line| drop(line.pop()));
    }

    /// Drops the column of words that has this heading, if there is one.
    pub fn remove_label(&mut self, heading: &str) {
        if let Some(column) = self.header[..self.labels].iter().position(|it| it == heading) {
            self.lines_mut().for_each(|line| drop(line.remove(column)));
            self.labels -= 1;
        }
    }

    /// The table as a terminal prints it.
    pub fn text(&self) -> String {
        self.lines(WIDTH).into_iter().map(|(_, line)| line + "\n").collect()
    }

    /// Aligned lines, each with the number of its row if it is one. To fit `width`, the longest
    /// headings fold, and then columns move to a block below.
    pub fn lines(&self, width: usize) -> Vec<(Option<usize>, String)> {
        let mut grid = self.clone();
        if self.labels < self.header.len() {
            let names = grid.lines_mut().flat_map(|line| &mut line[..self.labels]);
            names.for_each(|name| *name = shortened(name, NAME_WIDTH));
        }
        let all: Vec<usize> = (0..grid.header.len()).collect();
        let (labels, figures) = all.split_at(grid.labels);
        let mut headings = [vec![String::new(); all.len()], grid.header.clone()];
        let mut by_length = all.clone();
        by_length.sort_by_key(|column| grid.header[*column].len());
        while let Some(column) = by_length.pop().filter(|_| grid.width(&headings, &all) > width) {
            (headings[0][column], headings[1][column]) = folded(&grid.header[column]);
        }
        let (mut lines, mut block) = (Vec::new(), labels.to_vec());
        for &column in figures {
            if block.len() > labels.len()
                && grid.width(&headings, &[&block[..], &[column]].concat()) > width
            {
                lines.extend(
                    grid.block(&headings, &block).into_iter().chain([(None, String::new())]),
                );
                block.truncate(labels.len());
            }
            block.push(column);
        }
        [lines, grid.block(&headings, &block)].concat()
    }

    fn lines_mut(&mut self) -> impl Iterator<Item = &mut Vec<String>> {
        [&mut self.header].into_iter().chain(&mut self.rows)
    }

    fn column_width(&self, headings: &[Vec<String>], column: usize) -> usize {
        headings.iter().chain(&self.rows).map(|line| line[column].width()).max().unwrap_or(0)
    }

    fn width(&self, headings: &[Vec<String>], columns: &[usize]) -> usize {
        let widths = columns.iter().map(|column| self.column_width(headings, *column) + 2);
        widths.sum::<usize>().saturating_sub(2)
    }

    fn block(&self, headings: &[Vec<String>], columns: &[usize]) -> Vec<(Option<usize>, String)> {
        let widths: Vec<_> = columns.iter().map(|at| self.column_width(headings, *at)).collect();
        let line = |line: &Vec<String>| {
            let cells = columns.iter().zip(&widths).map(|(&column, width)| {
                let (cell, gap) = (&line[column], " ".repeat(width - line[column].width()));
                if column < self.labels { format!("{cell}{gap}") } else { format!("{gap}{cell}") }
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_string()
        };
        let headings = headings.iter().map(|it| (None, line(it))).filter(|it| !it.1.is_empty());
        headings.chain((0..).map(Some).zip(self.rows.iter().map(line))).collect()
    }
}

/// A heading as two lines of about equal length.
fn folded(heading: &str) -> (String, String) {
    let spaces = heading.match_indices(' ').map(|space| space.0);
    match spaces.min_by_key(|at| at.abs_diff(heading.len() / 2)) {
        Some(at) => (heading[..at].into(), heading[at + 1..].into()),
        None => (String::new(), heading.into()),
    }
}

/// Text cut to a width. The middle goes, since names that are alike tend to differ at an end.
pub fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let fitting = |letters: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let fits =
            |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
        letters.take_while(fits).collect()
    };
    let head = fitting(&mut text.chars(), width.saturating_sub(1) / 2);
    let tail = fitting(&mut text.chars().rev(), width / 2);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// A paragraph broken into lines that fit `width`. A unit stays with its number.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    const NO_BREAK: &str = "\u{a0}";
    let is_unit = |word: &str| {
        ["ms", "s", "min", "h", "=", "}", "…"].contains(&word.trim_end_matches([',', '.', ';']))
    };
    let words: Vec<_> = text.split(' ').collect();
    let words: Vec<_> = words
        .chunk_by(|word, next| is_unit(next) || ["=", "{"].contains(word))
        .map(|it| it.join(NO_BREAK))
        .collect();
    let options = Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(&words.join(" "), options).iter().map(|it| it.replace(NO_BREAK, " ")).collect()
}

/// A paragraph as a terminal prints it.
pub fn wrapped(text: &str) -> String {
    wrap(text, WIDTH).join("\n") + "\n"
}
