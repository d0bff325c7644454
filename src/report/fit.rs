//! What `fit` found, and how far to believe it.

use super::document::{Block, Document, Statement};
use super::grid::{Grid, WIDTH};
use super::words::{self, counted, list};
use super::{chart, observed, page, table, terminal};
use crate::metrics::RunInfo;
use crate::results::rows::Rows;
use crate::study::Comparison;
use crate::study::fit::{Certainty, Conclusion, Estimate, Fit, Luck, Miss, Ranking};
use crate::study::smaller::Scale;
use crate::units::text::printable;

const RANKINGS: &str =
    "The best variant under the best fit, and under those at the ends of the ranges";

fn answer(fit: &Fit) -> Vec<Statement> {
    let apart = fit.run.as_ref().and_then(observed::sentence);
    let result =
        |headline: &str| Statement::new("Fit", [headline.into()].into_iter().chain(apart.clone()));
    let mut answer = match &fit.conclusion {
        Conclusion::Stopped => vec![result(
            "PARTIAL: the search was stopped. These are the best values so far, and whether they fit was not judged.",
        )],
        Conclusion::NothingFits(missed) => {
            let cause = "Either a true value is outside its range, or the model lacks something that the incident had.";
            vec![
                result(
                    "Nothing in these ranges fits what was observed, so do not trust what this model predicts.",
                ),
                Statement::new("Miss", missed.iter().map(|it| miss(it, fit))),
                Statement::new("Why", [cause.into()]),
            ]
        }
        Conclusion::Fits => vec![
            result("The model fits what was observed."),
            Statement::new("Doubt", fit.hidden_miss.map(too_few_calls)),
            Statement::new("Luck", fit.luck.map(luck)),
            Statement::new("Open", doubts(&fit.estimates)).keeping(2),
            Statement::new("Best", agreement(&fit.rankings)),
        ],
    };
    answer.retain(|statement| !statement.sentences.is_empty());
    answer
}

fn miss(miss: &Miss, fit: &Fit) -> String {
    let moment = |at: f64| fit.run.as_ref().map_or(words::time(at), |run| words::moment(run, at));
    let (from, to) = (moment(miss.from.secs()), moment(miss.to.secs()));
    let when = if from == to { format!("At {from}") } else { format!("From {from} to {to}") };
    let value = |value| observed::value(miss.column, value);
    let model = miss.model.map_or(String::new(), |it| format!(", and the model has {}", value(it)));
    format!("{when}, `{}` was {}{model}.", miss.column.name(), value(miss.observed))
}

fn too_few_calls(hidden: f64) -> String {
    format!(
        "The data have too few calls to rule out a wrong model: chance would hide a brief miss of {}.",
        words::share(hidden.min(1.0))
    )
}

fn luck(Luck { alike, seeds, .. }: Luck) -> String {
    format!("With these values, only {alike} of {seeds} seeds take the observed course.")
}

fn doubts(estimates: &[Estimate]) -> impl Iterator<Item = String> {
    let paths = |certainty| {
        let such = estimates.iter().filter(|it| it.certainty() == Some(certainty));
        Some(list(such.map(|it| format!("`{}`", it.unknown.path)))).filter(|it| !it.is_empty())
    };
    let unsettled =
        paths(Certainty::Unsettled).map(|it| format!("{it} cannot be told from the data."));
    let at_edge =
        paths(Certainty::AtEdge).map(|it| format!("{it} may lie beyond the range searched."));
    unsettled.into_iter().chain(at_edge)
}

fn agreement(rankings: &[Ranking]) -> Option<String> {
    let (first, fits) = (&rankings.first()?.leaders, counted(rankings.len(), "fit"));
    let names = |names: &[String]| list(names.iter().map(|name| words::name(name)));
    let mut always = first.clone();
    always.retain(|name| rankings.iter().all(|ranking| ranking.leaders.contains(name)));
    let is_same = rankings.iter().all(|ranking| ranking.leaders == *first);
    Some(match (is_same, &always[..]) {
        (true, []) => "The variants cannot be ranked against each other.".into(),
        (true, [only]) => {
            format!("The winner is the same under all {fits} tried: {}.", words::name(only))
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
    let fits = fit.conclusion == Conclusion::Fits;
    let header = if fits { ["best", "fits about as well"] } else { ["nearest", "searched"] };
    let mut grid = Grid::new(&["setting", header[0], header[1]], []);
    for Estimate { unknown, best, range } in &fit.estimates {
        let (low, high) = range.unwrap_or((0.0, 1.0));
        let range = format!("{} to {}", unknown.text(low), unknown.text(high));
        grid.push(&[&unknown.path, &unknown.text(*best), &range], []);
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

pub fn document(fit: &Fit, info: &RunInfo) -> Document {
    let tagline = format!("fitted, {}", counted(fit.trials, "simulation"));
    let about = format!("{} · {tagline} · herdsim {}", info.scenario, info.program_version);
    let mut document = Document { tagline, ..Document::new(&info.title, about, answer(fit)) };
    document.notes = info.author_notes.clone();
    document.blocks.extend([Block::Table(estimates(fit)), Block::Page]);
    document.charts(fit.run.as_ref().and_then(chart::observed::chart));
    document.blocks.push(Block::Appendix);
    let searched = fit.estimates.iter().map(|Estimate { unknown, .. }| {
        format!("`{}` from {} to {}", unknown.path, unknown.text(0.0), unknown.text(1.0))
    });
    document.note(format!("The search covered {}.", words::whole_list(searched.collect())));
    let mut ranked_on = "";
    if fit.scale != Scale::FULL {
        document.note(format!(
            "It ran on a copy with 1/{} of the calls, and the best values were then run at full size.",
            fit.scale.0
        ));
        ranked_on = "The first row is at full size, and the others are on the copy.";
    }
    document.table(RANKINGS, ranked_on, rankings(fit));
    if let Some(run) = &fit.run {
        document.table("Against what was observed", observed::NOTE, observed::table(run));
        if fit.conclusion == Conclusion::Fits && run.variants.len() > 1 {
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
pub fn preface(fit: &Fit) -> String {
    let answer = terminal::answer_lines(&answer(fit), WIDTH - 2).join("\n");
    let text = format!("{answer}\n\n{}", estimates(fit).text());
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

/// A row for each set of values that was tried.
pub fn candidates_csv(fit: &Fit) -> Vec<u8> {
    let paths = fit.estimates.iter().map(|estimate| estimate.unknown.path.as_str());
    let mut rows = Rows::with_header(paths.chain(["distance", "fits"]));
    for (values, distance, fits) in &fit.candidates {
        values.iter().fold(&mut rows, |rows, value| rows.text(value));
        rows.maybe(distance.is_finite().then(|| format!("{distance:.4}"))).figure(fits).end();
    }
    rows.into_bytes()
}
