//! Reads the files in which monitoring systems export a graph: CSV, Prometheus and CloudWatch.
//!
//! A file is first taken apart into named series of cells. Only the series that a scenario asks
//! for are then read as numbers, so a column that it has no use for cannot fail it.

mod clock;
mod json;
mod number;
mod points;
mod select;
mod step;
mod sum;
mod table;

pub use self::clock::{Clock, Moment};
pub use self::number::Decimal;
pub use self::points::{Reading, TimeUnit, Values};
use crate::units::Nanos;

/// Why a file cannot be used. Nothing is quoted from one that has no column of times.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExportError {
    #[error(
        "found no column of times beside one of numbers. It needs dates with times of day, Unix times, or seconds under a name such as `t_s`"
    )]
    NoTimeColumn,
    #[error("its times run along a row. Transpose it, so that each row has one time")]
    Transposed,
    #[error("it is {0}, and not CSV or JSON")]
    OtherFile(&'static str),
    #[error(
        "line {line}: `{text}` is not a time like the others. Write them as 2025-03-04 14:00:00"
    )]
    Time { line: u64, text: String },
    #[error(
        "its dates, such as `{0}`, could have the day or the month first. Write them as 2025-03-04"
    )]
    DayOrMonth(String),
    #[error(
        "the column `{0}` has numbers with no unit of time. Name it `t_s`, `t_ms` or `minutes`, or write dates"
    )]
    ElapsedUnit(String),
    #[error("line {0} has more fields than the header. Is there an unquoted comma in a number?")]
    ExtraFields(u64),
    #[error("it is not whole JSON: {0}")]
    Json(String),
    #[error(
        "this JSON is neither an answer of Prometheus' `query_range` nor of CloudWatch's `get-metric-data`"
    )]
    UnknownJson,
    #[error("it holds a failed or partial query: {0}. Export it again")]
    FailedQuery(String),
    #[error("it is the answer to an instant query. Ask `/api/v1/query_range`")]
    InstantQuery,
    #[error(
        "it holds native histograms, which are not one number a point. Ask for `histogram_quantile(0.99, rate(…))` or `histogram_count(rate(…))`"
    )]
    NativeHistograms,
    #[error("it has no series with points")]
    Empty,
    #[error("no series matches `{wanted}`. It has {known}{}", if *.single { ". Grafana exports only one series unless you choose \"Series joined by time\"" } else { "" })]
    NoSuchSeries { wanted: String, known: String, single: bool },
    #[error(
        "it has several series that could be meant: {0}. Choose one with `series`, or add them up with `sum = true`"
    )]
    SeveralSeries(String),
    #[error("`{0}` is no count, so its series cannot be added up. Choose one with `series`")]
    NotAdditive(&'static str),
    #[error(
        "these are a histogram's buckets or quantiles, which do not add up to its calls. Choose its `_count`, or one with `series`"
    )]
    Buckets,
    #[error("it has too many series to add up. Add them up in the query")]
    TooManyParts,
    #[error("{at}: `{text}` is not a number with a unit that herdsim knows")]
    Number { at: Place, text: String },
    #[error("{at}: `{text}` is negative")]
    Negative { at: Place, text: String },
    #[error(
        "{at}: the mark in `{text}` could mean thousands or decimals. Set `decimal` to \"point\" or \"comma\""
    )]
    Separator { at: Place, text: String },
    #[error("{at}: `{text}` is not {wanted}")]
    WrongUnit { at: Place, text: String, wanted: &'static str },
    #[error(
        "{0}: a second value for the same time. Were the times rounded, or did the clocks go back?"
    )]
    RepeatedTime(Place),
    #[error("the series has under two points")]
    TooShort,
    #[error(
        "CloudWatch does not say what its numbers are. Set `values` to \"per_step\" for a Sum, or \"per_second\" for a rate"
    )]
    CloudWatchValues,
    #[error(
        "the series looks like a running total. Set `values` to \"counter\", or to \"per_second\" if it is a rate"
    )]
    LooksLikeCounter,
    #[error(
        "the series is named like a count for each step. Set `values` to \"per_step\", or to \"per_second\" if it is a rate"
    )]
    LooksPerStep,
    #[error(
        "its counts may be for {0} each, or for less with the zeros left out. Set `step` to the period of the query"
    )]
    Step(Nanos),
    #[error("the series has times with no unit. Set `unit` to \"s\" or \"ms\"")]
    NoTimeUnit,
    #[error("`start` is not a time that this file can have. {0}")]
    Start(&'static str),
}

type Result<T> = std::result::Result<T, ExportError>;

/// Where a value is in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    Point(usize),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Point(number) => write!(f, "point {number}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Csv,
    Prometheus,
    CloudWatch,
}

#[derive(Debug)]
struct Cell {
    time: Moment,
    place: Place,
    text: String,
}

#[derive(Debug, Default)]
struct Series {
    /// Its column's heading, or its metric's name.
    name: String,
    labels: Vec<(String, String)>,
    cells: Vec<Cell>,
}

#[derive(Debug)]
pub struct Export {
    source: Source,
    pub clock: Clock,
    /// Whether its fields are divided by commas, which suggests that its decimals have points.
    commas_divide: bool,
    /// Whether it is herdsim's own time series, whose counts are for each bin.
    is_own: bool,
    series: Vec<Series>,
}

impl Export {
    pub fn parse(text: &str) -> Result<Self> {
        const OTHERS: [(&str, &str); 6] = [
            ("PK\u{3}", "a workbook or a zip archive"),
            ("\u{1f}", "compressed"),
            ("\u{fffd}PNG", "a picture"),
            ("%PDF", "a PDF"),
            ("<", "a web page or XML"),
            ("# HELP", "one scrape of a `/metrics` page"),
        ];
        let start = text.trim_start();
        if let Some((_, what)) = OTHERS.iter().find(|other| start.starts_with(other.0)) {
            return Err(ExportError::OtherFile(what));
        }
        let inside = start.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
        if inside.is_empty() || inside.starts_with(']') {
            return Err(ExportError::Empty);
        }
        let is_json = inside.starts_with('{') || start.starts_with("[[");
        let opens_json =
            |line: &str| line == "{" || line.trim_start_matches('[').starts_with("{\"");
        let mut export = match if is_json { json::parse(text) } else { table::parse(text) } {
            Err(ExportError::NoTimeColumn) if text.lines().any(opens_json) => {
                Err(ExportError::Json("there is other text before it".into()))
            }
            read => read,
        }?;
        export.series.retain(|series| !series.cells.is_empty());
        if export.series.is_empty() { Err(ExportError::Empty) } else { Ok(export) }
    }

    /// Whether a series was read from one instance, which may have missed a scrape. Where a query
    /// counts events instead, a row that is absent had none.
    fn is_scraped(&self, series: &Series) -> bool {
        let has_instance = series.labels.iter().any(|label| names_instance(&label.0));
        self.source == Source::Prometheus || (has_instance && !self.is_own)
    }

    /// The time of the first point of any series.
    pub fn first_time(&self) -> Moment {
        let times = self.series.iter().flat_map(|series| &series.cells).map(|cell| cell.time);
        times.min().expect("an export has points")
    }
}

fn names_instance(label: &str) -> bool {
    const WORDS: [&str; 6] = ["instance", "pod", "host", "hostname", "node", "container"];
    clock::words(label).iter().any(|word| WORDS.contains(&word.as_str()))
}
