//! Opens a saved run, whole or cut short.

use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::rows::escape_formula;
use super::{
    FORMAT_VERSION, FRAMES, HEATMAP, LATENCY, RUN, SERVICE_TIMESERIES, TIMESERIES, format_1,
};
use crate::metrics::{
    ClientBin, Join, Run, ServiceBin, ServiceStats, VariantRun, band_range_ms, push_row,
};
use crate::model::clients::ClientTally;
use crate::model::server::{ServerState, ServerTally, ServiceTally, Work, WorkerTime};
use crate::scenario::bounds;
use crate::units::Nanos;
use crate::units::secret::without_path;
use crate::units::text::printable;

#[derive(Debug, thiserror::Error)]
#[error("{}: {}", .path.display(), printable(&.problem.to_string()))]
pub struct ReadError {
    path: PathBuf,
    problem: Problem,
}

impl ReadError {
    pub(super) fn new(path: &Path, problem: impl Into<Problem>) -> Self {
        Self { path: path.into(), problem: problem.into() }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error("not found. Give the folder that a run or a simulation wrote")]
    NotFound,
    #[error(
        "this run has format {0}, and this herdsim reads up to {FORMAT_VERSION}. Upgrade herdsim"
    )]
    TooNew(u64),
    #[error("there is no `variant` column. Was the file saved again by a spreadsheet?")]
    NoVariantColumn,
    #[error("rows of variant `{0}` are missing")]
    MissingRows(String),
    #[error("`{0}` is missing")]
    MissingField(String),
    #[error("`{text}` is not a value for `{column}`")]
    BadField { text: String, column: String },
    #[error("{0}")]
    Malformed(&'static str),
    #[error("line {0}: {1}")]
    Line(u64, Box<Problem>),
}

/// Opens a run's folder, given the folder or any file in it.
pub fn open(path: &Path) -> Result<Run, ReadError> {
    let folder =
        path.parent().filter(|parent| path.is_file() && parent.join(RUN).exists()).unwrap_or(path);
    let failed = |name: &str| {
        let path = folder.join(name);
        move |problem| ReadError { path, problem }
    };
    let mut run = read_run_file(&folder.join(RUN)).map_err(failed(RUN))?;
    let complete = run.info.complete;
    let readers: [(&str, RowReader); 3] =
        [(TIMESERIES, read_bin), (LATENCY, read_bucket), (HEATMAP, read_band)];
    let has_graph = run.variants.iter().any(|variant| variant.plan.graph.has_dependencies());
    let services = has_graph.then_some((SERVICE_TIMESERIES, read_service_bin as RowReader));
    for (name, read_row) in readers.into_iter().chain(services) {
        // A run that was killed has only the files that are written as it goes.
        if complete || folder.join(name).exists() {
            read_csv(&folder.join(name), &mut run, read_row).map_err(failed(name))?;
        }
    }
    if let Ok(bytes) = fs::read(folder.join(FRAMES)) {
        let frames: Vec<(_, _)> =
            serde_json::from_slice(&bytes).map_err(|error| failed(FRAMES)(error.into()))?;
        for (variant, frames) in run.variants.iter_mut().zip(frames) {
            (variant.series.client_frames, variant.series.fleet_frames) = frames;
        }
    }
    match super::verify::missing_rows(&mut run) {
        Some((file, name)) => Err(failed(file)(Problem::MissingRows(name.into()))),
        None => Ok(run),
    }
}

fn read_run_file(path: &Path) -> Result<Run, Problem> {
    let run = serde_json::from_value(run_json(path)?)?;
    check_plans(&run).map(|()| run)
}

/// A file that has a format version, in the current format.
pub(super) fn run_json(path: &Path) -> Result<Value, Problem> {
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Problem::NotFound,
        _ => error.into(),
    })?;
    let mut json: Value = serde_json::from_reader(BufReader::new(file))?;
    match json["format_version"].as_u64() {
        Some(version) if version > FORMAT_VERSION.into() => return Err(Problem::TooNew(version)),
        Some(1) => format_1::migrate(&mut json),
        Some(_) => {}
        None => return Err(Problem::Malformed("not a herdsim run")),
    }
    // Runs used to be saved with the URL's path.
    for key in ["target", "upstream"] {
        if let Some(Value::String(url)) = json.get_mut(key) {
            *url = without_path(url);
        }
    }
    Ok(sanitize(json))
}

pub(super) fn check_plans(run: &Run) -> Result<(), Problem> {
    let sound = |variant: &VariantRun| {
        let plan = &variant.plan;
        plan.is_sound() && (1..=bounds::BINS).contains(&plan.rows())
    };
    if run.variants.is_empty() || !run.variants.iter().all(sound) {
        return Err(Problem::Malformed(
            "its variants, durations or bins are not ones that herdsim writes",
        ));
    }
    Ok(())
}

/// Makes all text in it printable, since the file is untrusted input.
fn sanitize(json: Value) -> Value {
    match json {
        Value::String(text) => printable(&text).into(),
        Value::Array(items) => items.into_iter().map(sanitize).collect(),
        Value::Object(table) => {
            table.into_iter().map(|(key, it)| (printable(&key), sanitize(it))).collect()
        }
        other => other,
    }
}

/// A CSV row whose fields are found by column name.
struct CsvRow<'a> {
    columns: &'a FxHashMap<String, usize>,
    row: &'a csv::StringRecord,
}

/// It also gets the count of the variant's rows that it has taken, to keep.
type RowReader = fn(&CsvRow, &mut VariantRun, &mut usize) -> Result<(), Problem>;

impl CsvRow<'_> {
    fn text(&self, column: &str) -> &str {
        self.columns.get(column).and_then(|index| self.row.get(*index)).unwrap_or_default()
    }

    fn maybe<T: FromStr>(&self, column: &str) -> Result<Option<T>, Problem> {
        let text = self.text(column);
        let bad = |_| Problem::BadField { text: text.into(), column: column.into() };
        (!text.is_empty()).then(|| text.parse().map_err(bad)).transpose()
    }

    fn get<T: FromStr>(&self, column: &str) -> Result<T, Problem> {
        self.maybe(column)?.ok_or_else(|| Problem::MissingField(column.into()))
    }

    fn counts<T>(
        &self,
        from_names: impl Fn(&mut dyn FnMut(&str) -> u64) -> T,
    ) -> Result<T, Problem> {
        let mut failure = None;
        let counts = from_names(&mut |column| {
            self.get(column).map_err(|why| failure = Some(why)).unwrap_or(0)
        });
        failure.map_or(Ok(counts), Err)
    }

    /// Only the first seed's series is shown.
    fn is_first_seed(&self, variant: &VariantRun) -> Result<bool, Problem> {
        let seed: u64 = self.get("seed")?;
        Ok(variant.trials.first().is_none_or(|trial| trial.seed == seed))
    }

    fn row(&self, variant: &VariantRun) -> Result<usize, Problem> {
        Ok((Nanos::from_secs_f64(self.get("t_s")?).0 as f64 / variant.plan.row().0 as f64).round()
            as usize)
    }
}

fn read_csv(path: &Path, run: &mut Run, read_row: RowReader) -> Result<(), Problem> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_path(path)?;
    let header = reader.headers()?;
    let columns: FxHashMap<String, usize> = header.iter().map(String::from).zip(0..).collect();
    if !columns.contains_key("variant") {
        return Err(Problem::NoVariantColumn);
    }
    let names: Vec<String> =
        run.variants.iter().map(|variant| escape_formula(&variant.name).into_owned()).collect();
    let (mut row, mut taken) = (csv::StringRecord::new(), vec![0; names.len()]);
    while reader.read_record(&mut row)? {
        let fields = CsvRow { columns: &columns, row: &row };
        // A kill can cut the last row short.
        let cut_short = row.len() < columns.len() && !run.info.complete;
        if let Some(index) =
            names.iter().position(|name| name == fields.text("variant")).filter(|_| !cut_short)
        {
            let line = row.position().map_or(0, csv::Position::line);
            read_row(&fields, &mut run.variants[index], &mut taken[index])
                .map_err(|why| Problem::Line(line, Box::new(why)))?;
        }
    }
    Ok(())
}

/// Columns that runs of format 1 lack, as their model had nothing to count.
const NEWER_COUNTS: [&str; 4] =
    ["liveness_restarts", "ejections", "cache_coalesced", "cache_stale"];

fn read_bin(fields: &CsvRow, variant: &mut VariantRun, taken: &mut usize) -> Result<(), Problem> {
    if !fields.is_first_seed(variant)? {
        return Ok(());
    }
    let (row, rows_per_bin) = (fields.row(variant)?, variant.plan.rows_per_bin);
    match row == *taken {
        true => *taken += 1,
        // Killed before any trial was saved: these rows are a later seed's.
        false if variant.trials.is_empty() => return Ok(()),
        false => return Err(Problem::Malformed("rows are missing or out of order")),
    }
    let clients = ClientBin {
        tally: fields.counts(|count| ClientTally::from_names(count))?,
        in_flight: fields.get("in_flight")?,
        waiting: fields.get("waiting")?,
        connected: fields.maybe("connected")?,
        call_p50_ms: fields.maybe("call_p50_ms")?,
        call_p99_ms: fields.maybe("call_p99_ms")?,
        ..ClientBin::default()
    };
    push_row(&mut variant.series.clients, row, rows_per_bin, clients);
    if let Some(backlog) = fields.maybe("backlog")? {
        let server = ServerState {
            tally: fields.counts(|count| {
                let is_newer =
                    |name: &str| NEWER_COUNTS.contains(&name) && fields.text(name).is_empty();
                ServerTally::from_names(|name| if is_newer(name) { 0 } else { count(name) })
            })?,
            work: Work {
                useful: fields.get("useful_work_s")?,
                wasted: fields.get("wasted_work_s")?,
                overhead: fields.get("overhead_work_s")?,
                idle: fields.maybe("idle_work_s")?,
            },
            backlog,
            queued: fields.get("queued")?,
            backends_up: fields.get("backends_up")?,
            backends_healthy: fields.get("backends_healthy")?,
            capacity: fields.maybe("capacity_per_s")?,
            adaptive_limit: fields.maybe("adaptive_limit")?,
        };
        push_row(&mut variant.series.server, row, rows_per_bin, server);
    }
    Ok(())
}

fn read_service_bin(
    fields: &CsvRow,
    variant: &mut VariantRun,
    taken: &mut usize,
) -> Result<(), Problem> {
    if variant.trials.is_empty() || !fields.is_first_seed(variant)? {
        return Ok(());
    }
    let (row, services) = (fields.row(variant)?, &variant.plan.graph.services);
    let place = *taken % services.len().max(1);
    let name = services.get(place).map(|service| escape_formula(&service.name));
    if name.as_deref() != Some(fields.text("service")) || row != *taken / services.len() {
        return Err(Problem::Malformed("rows are missing or out of order"));
    }
    *taken += 1;
    let service = ServiceBin {
        stats: ServiceStats {
            tally: fields.counts(|count| ServiceTally::from_names(count))?,
            unplanned_calls: 0,
            work: Work {
                useful: fields.get("useful_work_s")?,
                wasted: fields.get("wasted_work_s")?,
                overhead: fields.get("overhead_work_s")?,
                idle: None,
            },
            time: WorkerTime {
                busy: fields.get("busy_s")?,
                blocked: fields.get("blocked_s")?,
                provisioned: fields.maybe("worker_s")?,
            },
            fleet_time: None,
            peak_backlog: fields.get("peak_backlog")?,
            peak_instances: fields.get("peak_instances")?,
            queue_p99_ms: fields.maybe("queue_p99_ms")?,
        },
        working: fields.get("working")?,
        calling: fields.get("calling")?,
        queued: fields.get("queued")?,
        pool_waiting: fields.get("pool_waiting")?,
        adaptive_limit: fields.maybe("adaptive_limit")?,
    };
    let (bin, bins) = (row / variant.plan.rows_per_bin as usize, &mut variant.series.services);
    bins.resize_with(bin + 1, || Vec::with_capacity(services.len()));
    match bins[bin].get_mut(place) {
        Some(earlier) => earlier.join(&service),
        None => bins[bin].push(service),
    }
    Ok(())
}

fn read_bucket(fields: &CsvRow, variant: &mut VariantRun, _: &mut usize) -> Result<(), Problem> {
    let latency = match fields.text("kind") {
        "call" => &mut variant.latency.calls,
        _ => variant.latency.of_attempts(fields.get("outcome")?),
    };
    latency
        .record_micros((fields.get::<f64>("from_ms")? * 1e3).round() as u64, fields.get("count")?);
    Ok(())
}

fn read_band(fields: &CsvRow, variant: &mut VariantRun, _: &mut usize) -> Result<(), Problem> {
    let (from, calls, row) =
        (fields.get::<f64>("from_ms")?, fields.get("calls")?, fields.row(variant)?);
    let band = (0..96)
        .find(|band| band_range_ms(*band).1 > from)
        .ok_or(Problem::Malformed("`from_ms` is too large"))?;
    if let Some(bin) = variant.series.clients.get_mut(row / variant.plan.rows_per_bin as usize) {
        bin.add_to_band(band, calls);
    }
    Ok(())
}
