//! `--format`: the table for a terminal, a document, a spreadsheet or a script.

use serde_json::{Map, Value, json};

use super::document::{Detail, Document};
use super::{notes, page, table};
use crate::metrics::{Cell, Figures, Metric, Run, Unit, VariantId, VariantRun};
use crate::results::rows::Rows;
use crate::study::verdict::Verdict;
use crate::study::{Comparison, settings};
use crate::units::Id;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    #[value(alias = "md")]
    Markdown,
    Csv,
    Json,
}

/// A run with all that is concluded of it, and its screen.
pub struct Results<'a> {
    pub run: &'a Run,
    pub comparison: Comparison,
    pub verdict: Verdict,
    pub screen: Document,
    detail: Detail,
}

impl<'a> Results<'a> {
    pub fn of(run: &'a Run, detail: Detail) -> Self {
        let comparison = Comparison::of(run);
        let verdict = Verdict::of(run, &comparison);
        let screen = match detail {
            Detail::Screen => page::screen(run, &comparison, &verdict),
            Detail::All => page::details(run, &comparison, &verdict),
        };
        Self { run, comparison, verdict, screen, detail }
    }

    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => self.screen.text(self.detail),
            Format::Markdown => self.screen.markdown(self.detail),
            Format::Csv => as_csv(self.run),
            Format::Json => format!("{:#}\n", self.json()),
        }
    }

    /// It opens with the same answer as the screen.
    pub fn report(&self) -> Document {
        let answer = self.screen.answer.clone();
        Document { answer, ..page::full(self.run, &self.comparison, &self.verdict) }
    }

    fn json(&self) -> Value {
        let Self { run, comparison, verdict, .. } = self;
        let mut sentences = self.screen.answer.iter().flat_map(|it| {
            let labelled =
                it.sentences.iter().take(1).map(|first| format!("{}: {first}", it.label));
            labelled.chain(it.sentences.iter().skip(1).cloned())
        });
        json!({
            "title": run.info.title,
            "engine": run.info.engine,
            "valid": run.is_valid(),
            "complete": run.info.complete,
            "verdict": {
                "winner": verdict.winner.map(|winner| &run.variants[winner].name),
                "headline": sentences.next(),
                "details": Vec::from_iter(sentences),
                "seeds": comparison.figures.iter().map(|it| it.by_seed(Metric::CallCount).len()).min(),
                "findings": verdict.findings,
            },
            "warnings": notes::all(run),
            "variants": variants(run, comparison),
        })
    }
}

/// Without the checks, like the CSV files.
fn own_figures(run: &Run) -> Vec<Figures> {
    run.variants.iter().map(|variant| Figures::of(run.visibility(), variant)).collect()
}

/// Every metric over a variant's seeds. A flag is true only if it is in all of them.
fn over_seeds(
    variant: &VariantRun,
    figures: &Figures,
) -> impl Iterator<Item = (&'static str, Cell)> {
    let cell = |metric: Metric| match figures.get(metric) {
        Some(share) if metric.unit() == Unit::Flag => (metric.name(), Cell::Flag(share == 1.0)),
        mean => (metric.name(), mean.into()),
    };
    let seeds = [
        ("seeds", Cell::Count(variant.trials.len() as u64)),
        ("recovered_share", figures.get(Metric::Recovered).into()),
    ];
    seeds.into_iter().chain(Metric::all().map(cell))
}

pub fn as_csv(run: &Run) -> String {
    let all = own_figures(run);
    let columns = over_seeds(&run.variants[0], &all[0]).map(|it| it.0);
    let mut rows = Rows::with_header(["variant"].into_iter().chain(columns));
    for (variant, figures) in run.variants.iter().zip(&all) {
        let cells = over_seeds(variant, figures).map(|it| it.1);
        cells.fold(rows.text(&variant.name), Rows::figure).end();
    }
    String::from_utf8(rows.into_bytes()).expect("the rows were written from text")
}

fn variants(run: &Run, comparison: &Comparison) -> Vec<Map<String, Value>> {
    let comparison =
        &Comparison { figures: own_figures(run), contenders: comparison.contenders.clone() };
    let variant = |(index, variant): (VariantId, &VariantRun)| {
        let figures = &comparison.figures[index];
        let mut object = Map::from_iter([("variant".into(), variant.name.as_str().into())]);
        for (column, cell) in over_seeds(variant, figures) {
            object.insert(column.into(), cell.to_string().parse().unwrap_or(Value::Null));
        }
        let difference = |metric: Metric| {
            let gap = table::less_baseline(run, comparison, index, metric)?;
            let [low, high] =
                [-1.0, 1.0].map(|side| gap.margin.map(|margin| gap.mean + side * margin));
            let value =
                json!({ "mean": gap.mean, "low": low, "high": high, "clear": gap.is_clear() });
            Some((metric.name().into(), value))
        };
        if index != VariantId::BASELINE && !comparison.contenders.is_empty() {
            let differences = table::TESTED.into_iter().filter_map(difference).collect();
            object.insert("differences".into(), Value::Object(differences));
        }
        if run.has_real_answers() {
            let ends = variant.latency.attempts.iter();
            let counts = ends.map(|(outcome, latency)| (outcome.to_string(), latency.count()));
            object.insert("statuses".into(), counts.collect());
        }
        let changes = settings::changes(&run.variants[0].scenario, &variant.scenario).into_iter();
        let changes = changes.map(|(path, _, value)| {
            (path, value.and_then(|it| it.parse().ok()).unwrap_or(Value::Null))
        });
        object.insert("changed_settings".into(), Value::Object(changes.collect()));
        object
    };
    VariantId::enumerate(&run.variants).map(variant).collect()
}
