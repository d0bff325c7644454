//! Finds the series that a scenario means among those of a file.

use super::{Export, ExportError, Reading, Result, Series, Source};

const MOST_LISTED: usize = 8;
/// Labels whose values are alternatives, and not the parts of a whole.
const ALTERNATIVES: [&str; 7] = ["variant", "seed", "run", "series", "metric", "name", "statistic"];

impl Series {
    fn full_name(&self) -> String {
        let labels = self.labels.iter().map(|(name, value)| format!("{name}=\"{value}\""));
        match labels.collect::<Vec<_>>().join(", ") {
            labels if labels.is_empty() => self.name.clone(),
            labels => format!("{}{{{labels}}}", self.name),
        }
    }

    fn is_bucket(&self) -> bool {
        let name = self.full_name().replace(' ', "");
        ["{le=", ",le=", "quantile="].iter().any(|label| name.contains(label))
    }

    /// Whether this is its whole name, or the whole of one of its labels.
    fn is_called(&self, text: &str) -> bool {
        let mut names = self.labels.iter().map(|label| &label.1).chain([&self.name]);
        names.any(|name| folded(name) == folded(text))
    }
}

/// A name without the differences of case, quoting and spacing that typing brings.
fn folded(text: &str) -> String {
    text.to_lowercase().replace(['"', '\'', '“', '”', ' ', '_', '-'], "")
}

fn listed(series: &[&Series]) -> String {
    let names = series.iter().take(MOST_LISTED).map(|it| format!("`{}`", it.full_name()));
    let more = series.len().checked_sub(MOST_LISTED + 1).map(|more| format!("{} more", more + 1));
    names.chain(more).collect::<Vec<_>>().join(", ")
}

impl Export {
    /// One series, or several that are to be added up.
    pub(super) fn select(&self, reading: &Reading) -> Result<Vec<&Series>> {
        let all = |test: &dyn Fn(&Series) -> bool| -> Option<Vec<&Series>> {
            Some(self.series.iter().filter(|it| test(it)).collect::<Vec<_>>())
                .filter(|found| !found.is_empty())
        };
        let has = |series: &Series, part: &str| folded(&series.full_name()).contains(&folded(part));
        let everything = Vec::from_iter(&self.series);
        let found = match &reading.series {
            None => all(&|it| it.is_called(reading.column.name())).unwrap_or(everything),
            Some(wanted) => all(&|it| it.is_called(wanted))
                .or_else(|| all(&|it| wanted.split_whitespace().all(|word| it.is_called(word))))
                .or_else(|| all(&|it| has(it, wanted)))
                .or_else(|| all(&|it| wanted.split_whitespace().all(|word| has(it, word))))
                .ok_or_else(|| ExportError::NoSuchSeries {
                    wanted: wanted.clone(),
                    known: listed(&everything),
                    single: self.source == Source::Csv && self.series.len() == 1,
                })?,
        };
        match found.len() {
            1 => Ok(found),
            _ if !reading.sum.unwrap_or_else(|| self.are_parts(&found)) => {
                Err(ExportError::SeveralSeries(listed(&found)))
            }
            _ if reading.column.is_latency() => {
                Err(ExportError::NotAdditive(reading.column.name()))
            }
            _ if found.iter().any(|it| it.is_bucket()) => Err(ExportError::Buckets),
            _ => Ok(found),
        }
    }

    /// Whether they are one column of a CSV, broken down by route, instance or the like.
    fn are_parts(&self, found: &[&Series]) -> bool {
        let first = found[0];
        let is_part = |series: &&Series| {
            let is_plain = |(label, firsts): (&(String, String), &(String, String))| {
                let is_total = ["total", "all", "sum"].contains(&folded(&label.1).as_str());
                !is_total && (label == firsts || !ALTERNATIVES.contains(&folded(&label.0).as_str()))
            };
            series.name == first.name && series.labels.iter().zip(&first.labels).all(is_plain)
        };
        self.source == Source::Csv && !first.labels.is_empty() && found.iter().all(is_part)
    }
}
