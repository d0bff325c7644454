//! `[observed.COLUMN]`: a series that monitoring recorded, to hold the simulation against.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::metrics::{Observed, SeriesColumn};
use crate::scenario::error::Result;
use crate::scenario::export::{Decimal, Export, ExportError, Moment, Reading, TimeUnit, Values};
use crate::scenario::field::{Field, keys};
use crate::scenario::key_types::*;
use crate::scenario::tree::Node;
use crate::scenario::{bounds, text};
use crate::units::text::{printable, seconds};

keys! {
    ObservedKeys("observed", Role::Plain) {
        file: String, "An export from Grafana, Prometheus or CloudWatch, or any CSV with a column of times, relative to the scenario. Required";
        series: String, "Part of the series' name or labels. It is needed where the file has several, and none has the table's name";
        sum: bool, "Whether to add up all the series that match. By default only the rows of one CSV column that share a time are added";
        values: Choice<Values>, "What the numbers of a count are. By default they are `per_second`";
        unit: Choice<TimeUnit>, "The unit of a latency, where neither its cells nor its name state one";
        smoothing: NonZeroTime, "The trailing window that the dashboard averaged over, such as the `1m` of `rate(x[1m])`";
        step: NonZeroTime, "The time between points, where the file leaves it in doubt";
        start: String, "The moment that is time 0, such as `\"2025-03-04 14:00\"`. By default it is the first point";
        gaps: Choice<Gaps> = "skip", "Whether a step with no value is unknown or had a count of zero";
        decimal: Choice<Decimal>, "The decimal mark, where the numbers leave it in doubt";
        scale: f64 = "1", "Multiplies every value, so that a model of a tenth of the fleet can take `0.1`";
    }
}

pub(in crate::scenario) type ObservedTables = Named<ObservedKeys, { bounds::OBSERVED }>;

choices! {
    Gaps { Skip, Zero }
}

/// The series of the tables that were last read. A study resolves the same ones thousands of times.
#[derive(Clone, Debug, Default)]
pub struct LastRead(RefCell<Option<Read>>);

/// The tables, the duration, and their series.
type Read = (Node, Nanos, Arc<[Observed]>);

impl LastRead {
    /// `folder` is where relative paths start.
    pub(in crate::scenario) fn observed(
        &self,
        tables: &Field<ObservedTables>,
        duration: Nanos,
        folder: &Path,
    ) -> Result<Arc<[Observed]>> {
        let Some(written) = tables.written() else { return Ok(Arc::default()) };
        let mut last = self.0.borrow_mut();
        if let Some(known) = last.as_ref().filter(|it| it.0 == written.node && it.1 == duration) {
            return Ok(Arc::clone(&known.2));
        }
        let series = read(&tables.get()?, folder, duration)?.into();
        Ok(Arc::clone(&last.insert((written.node.clone(), duration, series)).2))
    }
}

fn read(tables: &[ObservedKeys], folder: &Path, duration: Nanos) -> Result<Vec<Observed>> {
    let mut files = FxHashMap::<String, Export>::default();
    for keys in tables {
        let file = keys.file.get()?;
        if let Entry::Vacant(unread) = files.entry(file.clone()) {
            let bytes = text::bytes(&folder.join(&file), bounds::EXPORT_BYTES);
            let bytes = bytes.map_err(|why| keys.file.error(why))?;
            let export = Export::parse(&encoding_rs::UTF_8.decode(&bytes).0);
            let export = export.map_err(|why| keys.file.error(format!("{file}: {why}")))?;
            unread.insert(export);
        }
    }
    let each = tables.iter().map(|keys| Ok((keys, &files[&keys.file.get()?])));
    let each = each.collect::<Result<Vec<_>>>()?;
    let stated = |(keys, export): &(&ObservedKeys, &Export)| {
        let start = |text: String| export.clock.start(text.trim(), export.first_time());
        keys.start.map(|text| start(text).map_err(|why| keys.start.error(why.to_string())))
    };
    let starts = each.iter().map(stated).collect::<Result<Vec<_>>>()?;
    // The series of one incident must share their time 0, though one may begin later.
    let shared = |export: &Export| {
        let alike = || each.iter().zip(&starts).filter(|it| it.0.1.clock.is_like(export.clock));
        let first = || alike().map(|it| it.0.1.first_time()).min();
        alike().find_map(|it| *it.1).or_else(first).expect("a file is like itself")
    };
    let series = |((keys, export), start): (&(&ObservedKeys, &Export), &Option<Moment>)| {
        series(keys, export, start.unwrap_or_else(|| shared(export)), duration)
    };
    each.iter().zip(&starts).map(series).collect()
}

fn series(
    keys: &ObservedKeys,
    export: &Export,
    start: Moment,
    duration: Nanos,
) -> Result<Observed> {
    let (file, reading) = (keys.file.get()?, reading(keys)?);
    let samples = export.samples(&reading).map_err(|why| match why {
        ExportError::NoSuchSeries { .. } => keys.series.error(format!("{file}: {why}")),
        _ => keys.file.error(format!("{file}: {why}")),
    })?;
    let mut points = samples.since(start);
    let first = points.first().map(|point| seconds(point.to.secs()));
    points.retain(|point| point.to <= duration && !point.to.is_zero());
    if points.is_empty() {
        let why =
            first.map_or("all begin before time 0".into(), |it| format!("the first ends at {it}"));
        let error = keys.start.error(format!("no point of {file} lies within the run: {why}"));
        return Err(error.help("check `start`, `smoothing` and `duration`. A time with no zone is taken in the file's own, which for Unix times is UTC"));
    }
    let name = printable(&Path::new(&file).file_name().unwrap_or_default().to_string_lossy());
    let source = match samples.parts {
        1 => name,
        _ => format!("several series in {name}, added up"),
    };
    let time_of_day = export.clock.time_of_day(start, keys.start.optional()?.as_deref());
    Ok(Observed { column: reading.column, source, points, time_of_day })
}

fn reading(keys: &ObservedKeys) -> Result<Reading> {
    let name = &keys.table.name;
    let column = SeriesColumn::named(name).ok_or_else(|| {
        let error = keys.table.place.error(format!("`{name}` is not a column of the time series"));
        error.suggest(name, SeriesColumn::all().map(SeriesColumn::name))
    })?;
    let (values, unit) = (keys.values.optional()?, keys.unit.optional()?);
    let gaps_are_zero = keys.gaps.get()? == Gaps::Zero;
    let only_counts = format!("be left out, as `{name}` is not a count");
    keys.values.require(values.is_none() || column.is_count(), &only_counts)?;
    keys.gaps.require(!gaps_are_zero || !column.is_latency(), &only_counts)?;
    let only_times = format!("be left out, as `{name}` is not a latency");
    keys.unit.require(unit.is_none() || column.is_latency(), &only_times)?;
    let smoothing = keys.smoothing.optional()?;
    let is_raw = values == Some(Values::Counter);
    keys.smoothing
        .require(smoothing.is_none() || !is_raw, "be left out, as a counter is not averaged")?;
    let too_long = smoothing.is_some_and(|window| window > bounds::DURATION);
    keys.smoothing.require(!too_long, "be at most 30 days")?;
    let step = keys.step.optional()?;
    keys.step.require(step.is_none_or(|step| step <= bounds::DURATION), "be at most 30 days")?;
    Ok(Reading {
        column,
        series: keys.series.optional()?,
        sum: keys.sum.optional()?,
        values,
        unit,
        decimal: keys.decimal.optional()?,
        smoothing,
        step,
        gaps_are_zero,
        scale: keys.scale.checked(|scale| *scale > 0.0, "be above zero")?,
    })
}
