//! What `fit` found, and how far to believe it.

use super::chart;
use super::document::{Block, Document, Statement};
use super::grid::{Grid, wrapped};
use super::words::{counted, list, quoted};
use super::{observed, page, table, terminal};
use crate::metrics::RunInfo;
use crate::results::rows::Rows;
use crate::study::Comparison;
use crate::study::fit::{Certainty, Conclusion, Estimate, Fit, Ranking};
use crate::units::text::printable;

const RANKINGS: &str =
    "The best variant under the best fit, and under those at the ends of the ranges";

fn range(estimate: &Estimate) -> Option<String> {
    let (low, high) = estimate.range?;
    Some(format!("{} to {}", estimate.unknown.text(low), estimate.unknown.text(high)))
}

fn verdict(fit: &Fit, info: &RunInfo) -> Vec<Statement> {
    let is_unsettled = |it: &&Estimate| it.certainty() == Some(Certainty::Unsettled);
    let (headline, mut details): (String, Vec<String>) = match &fit.conclusion {
        Conclusion::Stopped => (
            "PARTIAL: the search was stopped.".into(),
            vec!["These are the best values so far. Whether they fit was not judged.".into()],
        ),
        Conclusion::NothingFits(missed) => {
            let missed = list(missed.iter().map(|at| info.observed[*at].column.name()));
            let details = [
                format!("The nearest values miss {missed} by more than chance and the tolerance explain, so do not trust what this model predicts."),
                "Either a true value is outside its range, or the model lacks something that the incident had.".into(),
            ];
            ("Nothing in these ranges fits what was observed.".into(), details.into())
        }
        Conclusion::Fits => {
            let headline = match fit.estimates.iter().filter(is_unsettled).count() {
                0 => "The model fits what was observed.".into(),
                open => format!(
                    "The model fits what was observed, but the data leave {} open.",
                    counted(open, "setting")
                ),
            };
            (headline, fit.estimates.iter().filter_map(doubt).collect())
        }
    };
    details.extend(fit.run.as_ref().and_then(observed::sentence));
    details.extend(agreement(&fit.rankings));
    vec![Statement::new("Result", [headline].into_iter().chain(details))]
}

fn doubt(estimate: &Estimate) -> Option<String> {
    let (path, range) = (&estimate.unknown.path, range(estimate)?);
    match estimate.certainty()? {
        Certainty::Settled => None,
        Certainty::AtEdge => Some(format!(
            "`{path}` fits up to the end of the range searched, and may lie beyond it."
        )),
        Certainty::Unsettled => Some(format!(
            "`{path}` cannot be told from the data: anything from {range} fits about as well."
        )),
    }
}

fn agreement(rankings: &[Ranking]) -> Option<String> {
    let (first, fits) = (&rankings.first()?.leaders, counted(rankings.len(), "fit"));
    let names = |names: &[String]| list(names.iter().map(|name| quoted(name)));
    let mut always = first.clone();
    always.retain(|name| rankings.iter().all(|ranking| ranking.leaders.contains(name)));
    let is_same = rankings.iter().all(|ranking| ranking.leaders == *first);
    Some(match (is_same, &always[..]) {
        (true, []) => "The variants cannot be ranked against each other.".into(),
        (true, [only]) => {
            format!("The winner is the same under all {fits} tried: {}.", quoted(only))
        }
        (true, _) => {
            format!("Under all {fits} tried, there is no clear winner between {}.", names(first))
        }
        (false, []) => format!(
            "The winner is not the same under the {fits} tried, so the data cannot choose a fix."
        ),
        (false, _) => format!(
            "The ranking differs between the {fits} tried, but nothing beats {} under any.",
            names(&always)
        ),
    })
}

fn estimates(fit: &Fit) -> Grid {
    let found = if fit.conclusion == Conclusion::Fits { "best" } else { "nearest" };
    let mut grid = Grid::new(&["setting", found, "fits about as well", "searched"], []);
    for estimate in &fit.estimates {
        let unknown = &estimate.unknown;
        let searched = format!("{} to {}", unknown.text(0.0), unknown.text(1.0));
        let range = range(estimate).unwrap_or(super::words::NOTHING.into());
        grid.push(&[&unknown.path, &unknown.text(estimate.best), &range, &searched], []);
    }
    grid
}

fn rankings(fit: &Fit) -> Option<Grid> {
    let paths = fit.estimates.iter().map(|estimate| estimate.unknown.path.as_str());
    let mut grid = Grid::new(&["best variant"], paths);
    for Ranking { values, leaders } in &fit.rankings {
        let leaders = if leaders.is_empty() { "not ranked".into() } else { leaders.join(", ") };
        grid.push(&[&leaders], values.iter().cloned());
    }
    (!grid.rows.is_empty()).then_some(grid)
}

pub fn text(fit: &Fit, info: &RunInfo) -> String {
    let mut parts = vec![wrapped(&info.title), estimates(fit).text()];
    parts.extend(rankings(fit).map(|grid| wrapped(RANKINGS) + &grid.text()));
    parts.push(terminal::answer_lines(&verdict(fit, info), 80).join("\n") + "\n");
    parts.join("\n")
}

pub fn document(fit: &Fit, info: &RunInfo) -> Document {
    let about = format!(
        "{} · fitted over {} · herdsim {}",
        info.scenario,
        counted(fit.trials, "simulation"),
        info.program_version
    );
    let mut document = Document::new(&info.title, about, verdict(fit, info));
    document.notes = info.author_notes.clone();
    document.blocks.push(Block::Table(estimates(fit)));
    document.charts(fit.run.as_ref().and_then(chart::observed::chart));
    document.table(RANKINGS, "", rankings(fit));
    if let Some(run) = &fit.run {
        document.blocks.push(Block::Appendix);
        document.table("Against what was observed", observed::NOTE, observed::table(run));
        if fit.conclusion == Conclusion::Fits {
            document.table(
                "The variants under the best fit",
                "",
                table::outcomes(run, &Comparison::of(run)),
            );
        }
        page::add_scenario(&mut document, run);
    }
    document
}

/// The comment that opens `fitted.toml`, so that its doubts travel with it.
pub fn preface(fit: &Fit, info: &RunInfo) -> String {
    let text = format!(
        "{}\n{}",
        (terminal::answer_lines(&verdict(fit, info), 80).join("\n") + "\n"),
        estimates(fit).text()
    );
    let line = |line: &str| format!("# {}", printable(line)).trim_end().to_string() + "\n";
    format!("# Written by `herdsim fit`.\n{}\n", text.lines().map(line).collect::<String>())
}

/// A row for each setting.
pub fn estimates_csv(fit: &Fit) -> Vec<u8> {
    let columns = ["setting", "value", "best", "low", "high", "searched_low", "searched_high"];
    let mut rows = Rows::with_header(columns.into_iter().chain(["certainty"]));
    for estimate in &fit.estimates {
        let (unknown, range) = (&estimate.unknown, estimate.range);
        let positions =
            [Some(estimate.best), range.map(|it| it.0), range.map(|it| it.1), Some(0.0), Some(1.0)];
        rows.text(&unknown.path).text(&unknown.text(estimate.best));
        for position in positions {
            rows.figure(crate::metrics::Cell::from(position.map(|at| unknown.value(at))));
        }
        rows.text(estimate.certainty().as_ref().map_or("", AsRef::as_ref)).end();
    }
    rows.into_bytes()
}

/// A row for each set of values that was tried on several seeds.
pub fn candidates_csv(fit: &Fit) -> Vec<u8> {
    let paths = fit.estimates.iter().map(|estimate| estimate.unknown.path.as_str());
    let mut rows = Rows::with_header(paths.chain(["distance", "fits"]));
    for (values, distance, fits) in &fit.candidates {
        values.iter().fold(&mut rows, |rows, value| rows.text(value));
        rows.maybe(distance.is_finite().then(|| format!("{distance:.1}"))).figure(fits).end();
    }
    rows.into_bytes()
}
