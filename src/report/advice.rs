//! What `advise` found: a run's own outline, and the facts of the search.

use super::answer::{AHEAD, BEST, NOTE, RESULT};
use super::document::{Block, Document, Statement};
use super::grid::Grid;
use super::sentences::{self, capitalised};
use super::snippet::{Snippet, snippets};
use super::words::{list, name, whole_list};
use crate::metrics::{Run, VariantId};
use crate::scenario::Setting;
use crate::study::advice::{Advice, Change, WorkingRange};
use crate::study::mitigations::Mitigation;
use crate::study::verdict::Verdict;
use crate::study::{Comparison, changes, settings};
use crate::units::text::printable;

pub const SCENARIO: &str = "advised.toml";

/// `outline` is that of any run: its screen with the other tables, or its whole report.
pub fn document(advice: &Advice, outline: fn(&Run, &Comparison, &Verdict) -> Document) -> Document {
    let (run, comparison) = (&advice.run, Comparison::of_alike(&advice.run));
    let pick = VariantId(usize::from(run.variants.len() > 1));
    let mut page = outline(run, &comparison, &Verdict::for_pick(run, &comparison, pick));
    let snippets = Vec::from_iter(
        advice.variants[1..].iter().flat_map(|it| snippets(&advice.variants[0], it)),
    );
    match &advice.picks[..] {
        picks if !run.info.complete => {
            let best = picks.first().map(|it| {
                format!("Best so far, unconfirmed: {}. It is in {SCENARIO}.", what(&it.change))
            });
            page.answer = vec![Statement::new(
                "Stopped",
                ["The search did not finish.".into()].into_iter().chain(best),
            )];
        }
        [] if advice.is_troubled => page.answer.insert(0, nothing_helps(advice)),
        [] => {
            let next = "There is nothing to fix. `herdsim audit` tries the usual faults on it.";
            add(&mut page, RESULT, [next.into()]);
        }
        [first, others @ ..] => {
            let settings_of = |at: usize| {
                settings::by_table(&run.variants[0].scenario, &run.variants[at].scenario).join("; ")
            };
            if let Some(best) = page.answer.iter_mut().find(|it| [BEST, AHEAD].contains(&it.label))
            {
                // A run's headline may leave settings out, and here they are the answer.
                let headline = [
                    format!("{}.", capitalised(&what(&first.change))),
                    format!("{}: {}", name(&run.variants[1].name), settings_of(1)),
                ];
                best.sentences.splice(..1, headline);
            }
            add(&mut page, "Range", first.ranges.iter().map(range));
            add(&mut page, "Quiet", advice.quiet_day.iter().map(quiet_day));
            for (other, at) in others.iter().zip(2..) {
                let terms = match first.change.adds_capacity() {
                    true => "With no more capacity",
                    false => "On the server alone",
                };
                let sentences = [format!("{terms}, {}.", what(&other.change)), settings_of(at)];
                insert(&mut page, Statement::new("Or", sentences).keeping(usize::MAX));
            }
        }
    }
    let systems = whole_list(distinct(snippets.iter().map(|it| printable(&it.system))));
    let notes = [
        (!advice.left_out.is_empty()).then(|| {
            format!("All are judged without the operator's {}.", printable(&list(&advice.left_out)))
        }),
        (!snippets.is_empty())
            .then(|| format!("The report and --details have the change in {systems}'s terms.")),
    ];
    add(&mut page, NOTE, notes.into_iter().flatten());

    let first = page.blocks.iter().position(|block| matches!(block, Block::Appendix));
    let rest = page.blocks.split_off(first.map_or(page.blocks.len(), |at| at + 1));
    for Snippet { system, table, text } in snippets {
        page.blocks
            .extend([Block::Subheading(format!("In {system}, for {table}")), Block::Code(text)]);
    }
    page.table("What was tried", "", tried(&advice.tried));
    page.blocks.extend(rest);
    page
}

/// Puts sentences first under their label.
fn add(page: &mut Document, label: &'static str, sentences: impl IntoIterator<Item = String>) {
    let mut new = Statement::new(label, sentences);
    if let Some(old) = page.answer.iter_mut().find(|it| it.label == label) {
        old.sentences.splice(..0, new.sentences.drain(..));
    }
    insert(page, new);
}

/// Before the notes.
fn insert(page: &mut Document, new: Statement) {
    let place = page.answer.iter().position(|it| it.label == NOTE).unwrap_or(page.answer.len());
    page.answer.splice(place..place, Some(new).filter(|it| !it.sentences.is_empty()));
}

pub(super) fn what(change: &Change) -> String {
    distinct(change.0.iter().map(|it| it.what.into())).join("; and ")
}

fn nothing_helps(advice: &Advice) -> Statement {
    let names = distinct(advice.tried.iter().map(|it| it.name.to_string()));
    let sentence = match names.is_empty() {
        true => "No mitigation applies to the settings that may change.".into(),
        false => format!("No change clearly lowers the harm. Tried: {}.", names.join(", ")),
    };
    Statement::new(BEST, [sentence])
}

fn range(WorkingRange { path, low, high }: &WorkingRange) -> String {
    let path = printable(path);
    match low == high {
        true => format!("{path} works only at {low}, of the values tried."),
        false => format!("{path} works from {low} to {high}."),
    }
}

/// `both` is the baseline and the advice.
fn quiet_day(both: &Run) -> String {
    let costs =
        changes::costs(both, &Comparison::of_alike(both), VariantId(1), VariantId::BASELINE);
    match &sentences::changes(&costs, &both.variants[0].name)[..] {
        [] => "With no fault it has no clear cost.".into(),
        costs => format!("With no fault: {}", costs.join(" ")),
    }
}

/// A row for each mitigation at each place.
fn tried(all: &[Mitigation]) -> Option<Grid> {
    let mut grid = Grid::new(&["mitigation", "settings"], []);
    let firsts =
        all.iter().enumerate().filter(|(at, one)| !all[..*at].iter().any(|it| it.is_like(one)));
    for (_, one) in firsts {
        let mut like = Vec::from_iter(all.iter().filter(|it| it.is_like(one)));
        let number = |it: &Mitigation| it.tunable.as_ref().map_or(0.0, |it| it.values[it.at]);
        like.sort_by(|a, b| number(a).total_cmp(&number(b)));
        let values =
            |at: usize| distinct(like.iter().map(|it| it.settings()[at].text().to_string()));
        let setting =
            |(at, it): (usize, &Setting)| format!("{} = {}", it.path(), values(at).join(", "));
        let settings = Vec::from_iter(one.settings().iter().enumerate().map(setting));
        grid.push(&[one.name, &settings.join("; ")], []);
    }
    (!grid.rows.is_empty()).then_some(grid)
}

fn distinct(all: impl Iterator<Item = String>) -> Vec<String> {
    indexmap::IndexSet::<String>::from_iter(all).into_iter().collect()
}
