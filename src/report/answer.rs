//! A verdict as the few labelled lines that a screen and a report open with.

use super::document::Statement;
use super::sentences::{self, capitalised};
use super::words::{self, called, list, name};
use super::{notes, observed, statuses};
use crate::metrics::{Metric, Run, Scope, VariantId, VariantRun};
use crate::study::changes::Change;
use crate::study::finding::{Caution, Finding, Withheld};
use crate::study::recovery::Recovery;
use crate::study::settings;
use crate::study::verdict::Verdict;
use crate::units::Id;
use crate::units::text::printable;

pub const BEST: &str = "Best";
pub const AHEAD: &str = "Ahead";
pub const COST: &str = "Cost";
pub const WHY: &str = "Why";
pub const NOTE: &str = "Note";
pub const RESULT: &str = "Result";
/// Beyond these, the table and the files have the rest.
const MOST_GAINS: usize = 4;
const MOST_OUTCOMES: usize = 4;
const SETTINGS_WIDTH: usize = 130;
const NOTE_WIDTH: usize = 100;

pub fn statements(run: &Run, verdict: &Verdict) -> Vec<Statement> {
    let answer = Answer { run, verdict };
    let mut all = Vec::new();
    for finding in &verdict.findings {
        match finding {
            Finding::NoVerdict { reason: Withheld::NoCalls, .. } if run.variants.len() == 1 => {}
            Finding::NoVerdict { reason, .. } => {
                all.push(Statement::new("No verdict", [sentences::withheld(*reason).into()]));
                all.push(Statement::new("Changes", answer.changes_of_any()));
            }
            Finding::Best { variants, all_level, tested, unsure, decided_by, .. } => {
                let label = if *all_level {
                    RESULT
                } else if *tested {
                    BEST
                } else {
                    AHEAD
                };
                let tie = decided_by.iter().map(|it| match answer.gains().any(|gain| gain == it) {
                    true => format!("Harm shows no clear difference from {}.", called(&it.against)),
                    false => sentences::tie(it),
                });
                let sentences = answer.best(variants, *all_level, *unsure).into_iter().chain(tie);
                all.push(Statement::new(label, sentences).keeping(2 + variants.len().min(2)));
                all.push(Statement::new(COST, answer.costs(variants)).keeping(3));
            }
            Finding::Trade { loses, gains, .. } => {
                let [one, other] = [&loses.variant, &loses.against].map(|it| called(it));
                let sentences = [
                    format!("No winner: the choice between {one} and {other} is a trade."),
                    format!("With {one}, {}.", sentences::contrast(gains)),
                    format!("But {}.", sentences::contrast(loses)),
                ];
                all.push(Statement::new(RESULT, sentences).keeping(3));
            }
            _ => {}
        }
    }
    match &run.variants[..] {
        [_] => all.insert(0, Statement::new(RESULT, answer.alone()).keeping(2)),
        _ if all.is_empty() => all.push(Statement::new(RESULT, answer.unranked())),
        _ => {}
    }
    all.extend([Statement::new(WHY, answer.causes()), Statement::new(NOTE, answer.notes())]);
    all.retain(|statement| !statement.sentences.is_empty());
    all
}

/// For saved runs: the settings in which each differs from the baseline, but for the winner's.
pub fn differences(run: &Run, verdict: &Verdict) -> Statement {
    let (answer, others) = (Answer { run, verdict }, VariantId::enumerate(&run.variants).skip(1));
    let sentence = |(_, variant): (_, &VariantRun)| match &*answer.settings(&variant.name) {
        "." if run.has_real_answers() => format!(
            "{}: no setting of the scenario. Options such as -X, -H and -d are not saved.",
            name(&variant.name)
        ),
        "." => format!("{}: no setting.", name(&variant.name)),
        settings => format!("{}{settings}", name(&variant.name)),
    };
    Statement::new("Differs", others.filter(|it| verdict.best != [it.0]).map(sentence))
}

struct Answer<'a> {
    run: &'a Run,
    verdict: &'a Verdict,
}

impl Answer<'_> {
    fn baseline(&self) -> &str {
        &self.run.variants[0].name
    }

    fn gains(&self) -> impl Iterator<Item = &Change> {
        self.verdict
            .findings
            .iter()
            .filter_map(|it| if let Finding::Gain(it) = it { Some(it) } else { None })
    }

    fn prices(&self) -> impl Iterator<Item = &Change> {
        self.verdict
            .findings
            .iter()
            .filter_map(|it| if let Finding::Cost(it) = it { Some(it) } else { None })
    }

    /// A sentence that says whose it is.
    fn with(&self, variant: &str, sentence: &str) -> String {
        let mut letters = sentence.chars();
        let first = letters.next().into_iter().flat_map(char::to_lowercase);
        format!("With {}, {}", called(variant), String::from_iter(first.chain(letters)))
    }

    fn alone(&self) -> Vec<String> {
        let outcome =
            self.verdict.outcome(self.baseline()).filter(|_| !statuses::say_it_all(self.run));
        statuses::totals(self.run).into_iter().chain(outcome.map(sentences::outcome)).collect()
    }

    fn unranked(&self) -> Vec<String> {
        let outcomes = self.run.variants.iter().filter_map(|it| self.verdict.outcome(&it.name));
        let outcomes =
            outcomes.take(MOST_OUTCOMES).map(|it| self.with(&it.variant, &sentences::outcome(it)));
        ["No winner: the variants did not meet the same conditions.".into()]
            .into_iter()
            .chain(outcomes)
            .collect()
    }

    fn changes_of_any(&self) -> Vec<String> {
        let of = |variant: &str| {
            let changes = self.gains().chain(self.prices()).filter(|it| it.variant == variant);
            Vec::from_iter(
                sentences::changes(changes, self.baseline())
                    .iter()
                    .map(|it| self.with(variant, it)),
            )
        };
        self.run.variants.iter().flat_map(|variant| of(&variant.name)).collect()
    }

    fn best(&self, variants: &[String], all_level: bool, unsure: bool) -> Vec<String> {
        // Where nothing gains on the baseline, the reader wants to know how that fares.
        let has_gains = self.gains().any(|it| it.variant == variants[0]);
        let level_baseline = variants.iter().find(|it| *it == self.baseline() && !has_gains);
        let first = level_baseline.unwrap_or(&variants[0]);
        let names = || variants.iter().map(|it| name(it));
        let doubt = if unsure { ", though more seeds might show one" } else { "" };
        let headline = match variants {
            _ if all_level => {
                format!("There is no clear difference in harm between {}{doubt}.", list(names()))
            }
            [only] if only == self.baseline() => {
                format!("{}, the baseline: no variant does better.", name(only))
            }
            [only] => self.described(only),
            _ => format!("{}, with no clear difference between them{doubt}.", list(names())),
        };
        let gains = Vec::from_iter(self.gains().filter(|it| it.variant == *first));
        let outcome = self.verdict.outcome(first);
        let recovery = self.recovery(first).filter(|_| !self.recovers_later(first));
        // Lost calls come before recovery, and that before latency and load.
        let (lost, rest): (Vec<_>, Vec<_>) = gains
            .into_iter()
            .partition(|it| [Metric::Success, Metric::Stranded].contains(&it.column.metric));
        let [lost, rest] = [lost, rest].map(|gains| sentences::changes(gains, self.baseline()));
        let has_no_news = lost.is_empty() && (rest.is_empty() || first == self.baseline());
        let mut details = match (outcome, has_no_news) {
            (Some(outcome), true) => [vec![sentences::outcome(outcome)], rest].concat(),
            _ => Vec::from_iter(lost.into_iter().take(MOST_GAINS - 1).chain(recovery).chain(rest)),
        };
        if variants.len() > 1 {
            details.iter_mut().take(1).for_each(|it| *it = self.with(first, it));
        }
        details.truncate(MOST_GAINS + 1);
        let settings =
            variants.iter().filter(|it| variants.len() > 1 && !all_level && *it != self.baseline());
        let settings = settings.take(2).map(|it| self.described(it));
        [headline].into_iter().chain(settings).chain(details).collect()
    }

    /// That is no gain, and among the costs if it is clear.
    fn recovers_later(&self, variant: &str) -> bool {
        let seconds = |name| match self.verdict.outcome(name)?.recovery {
            Recovery::Recovers { seconds, .. } => Some(seconds),
            Recovery::NoTrouble => Some(-1.0),
            _ => None,
        };
        seconds(variant).zip(seconds(self.baseline())).is_some_and(|it| it.0 > it.1)
    }

    /// Beside the baseline's, unless both stay healthy.
    fn recovery(&self, variant: &str) -> Option<String> {
        let [ours, theirs] =
            [variant, self.baseline()].map(|it| Some(&self.verdict.outcome(it)?.recovery));
        let [its, other] = [ours?, theirs?].map(sentences::recovery);
        match (ours?, theirs?) {
            (ours, _) if ours.is_healthy() && its == other => None,
            (Recovery::Unknown, _) => None,
            _ if variant == self.baseline() => Some(format!("It {its}.")),
            (Recovery::Never, Recovery::Never) => Some("It does not recover either.".into()),
            (Recovery::Except { .. }, Recovery::Except { .. }) => Some(format!("It {its}.")),
            (Recovery::NoTrouble, Recovery::Recovers { seconds: ..1.0, earlier_s: None, .. }) => {
                Some(format!("It {its}."))
            }
            _ if its == other => Some(format!("It {its}.")),
            _ => Some(format!("It {its}, where the baseline {other}.")),
        }
    }

    /// By its own short note if it has one, and then by its settings.
    fn described(&self, variant: &str) -> String {
        let notes = |name: &str| {
            self.run.variants.iter().find(|it| it.name == name)?.scenario["notes"].as_str()
        };
        let own = notes(variant).filter(|it| Some(*it) != notes(self.baseline()));
        let (name, settings) = (name(variant), self.settings(variant));
        match (own.filter(|it| it.len() <= NOTE_WIDTH), settings.strip_prefix(": ")) {
            (Some(note), Some(settings)) => {
                format!("{name}: {} ({settings})", printable(note.trim().trim_end_matches('.')))
            }
            _ => format!("{name}{settings}"),
        }
    }

    fn settings(&self, variant: &str) -> String {
        let Some(ours) = self.run.variants.iter().find(|it| it.name == variant) else {
            return String::new();
        };
        let mut tables = settings::by_table(&self.run.variants[0].scenario, &ours.scenario);
        let mut width = 0;
        let fitting = tables
            .iter()
            .take_while(|it| {
                width += it.len() + 2;
                width <= SETTINGS_WIDTH
            })
            .count();
        let more = tables.drain(fitting..).count();
        match (tables.is_empty(), more) {
            (true, 0) => ".".into(),
            (true, _) => ", whose settings are in the report.".into(),
            (false, 0) => format!(": {}", tables.join("; ")),
            (false, _) => format!(": {}; and more", tables.join("; ")),
        }
    }

    fn costs(&self, variants: &[String]) -> Vec<String> {
        let of = |variant: &String| {
            let costs = sentences::changes(
                self.prices().filter(|it| it.variant == *variant),
                self.baseline(),
            );
            Vec::from_iter(
                costs
                    .into_iter()
                    .map(|it| if variants.len() > 1 { self.with(variant, &it) } else { it }),
            )
        };
        let left = self.verdict.findings.iter().filter_map(|finding| match finding {
            Finding::Figure { variant, column, value, baseline_value, .. }
                if variant != self.baseline() =>
            {
                let is_mentioned =
                    self.prices().any(|it| (&it.variant, &it.column) == (variant, column));
                let sentence = sentences::left_failing(&column.scope, *value, *baseline_value);
                (!is_mentioned).then(|| {
                    if variants.len() > 1 { self.with(variant, &sentence) } else { sentence }
                })
            }
            _ => None,
        });
        let costs = Vec::from_iter(left.chain(variants.iter().take(MOST_OUTCOMES).flat_map(of)));
        let is_change = variants.iter().all(|it| it != self.baseline());
        // A note has that price.
        let drops_calls = self.verdict.findings.iter().any(|it| {
            matches!(it, Finding::Caution { variants: of, caution: Caution::OptionalCallsLost { .. }, .. }
                if of.iter().any(|it| variants.contains(it)))
        });
        if costs.is_empty() && is_change && !drops_calls {
            vec!["Nothing that was measured is clearly worse.".into()]
        } else {
            costs
        }
    }

    fn causes(&self) -> Vec<String> {
        let (run, duration) = (self.run, self.run.variants[0].plan.duration);
        // The failures may be another fault's than the one that was just named.
        let has_several = run.variants[0].plan.faults().count() > 1;
        let when = if has_several { "over the whole run, " } else { "" };
        let clauses = self.verdict.findings.iter().flat_map(|finding| match finding {
            Finding::Trouble { diagnosis, .. } => {
                sentences::trouble(diagnosis, duration, |at| words::moment(run, at))
            }
            // The table of statuses has that, unless it is the whole story.
            Finding::Failures { share, .. } if statuses::say_it_all(run) && *share < 1.0 => {
                Vec::new()
            }
            Finding::Failures { whose, failure, share, limit, all_by_limit, .. } => {
                let clause = sentences::failures(*failure, *share, limit.as_deref(), *all_by_limit);
                vec![match whose {
                    Scope::Run | Scope::Judged => format!("{when}{clause}"),
                    part => format!("{when}for {}, {clause}", words::whose(part)),
                }]
            }
            Finding::Onset { fault, at_s, .. } => {
                vec![format!("the trouble begins at {} ({fault})", words::moment(run, *at_s))]
            }
            Finding::Waves { period_s, .. } => vec![sentences::waves(*period_s)],
            Finding::Figure { variant, column, value, .. } if variant == self.baseline() => {
                vec![sentences::figure(column, *value)]
            }
            _ => Vec::new(),
        });
        let sentence = |(place, clause): (usize, String)| match place {
            0 if run.variants.len() > 1 => {
                format!("In the baseline ({}), {clause}.", name(self.baseline()))
            }
            _ => format!("{}.", capitalised(&clause)),
        };
        clauses.enumerate().map(sentence).collect()
    }

    fn notes(&self) -> Vec<String> {
        let of = |finding: &Finding| match finding {
            Finding::Best { tested: false, .. } => {
                Some("This is one seed, so chance could explain any difference.".into())
            }
            Finding::NotRanked { variant, reason, .. } => {
                Some(sentences::exclusion(variant, reason))
            }
            Finding::Caution { caution, variants, .. } if !caution.is_minor() => Some(
                notes::of_variants(self.run.variants.len(), variants, &sentences::caution(caution)),
            ),
            _ => None,
        };
        self.verdict.findings.iter().filter_map(of).chain(observed::sentence(self.run)).collect()
    }
}
