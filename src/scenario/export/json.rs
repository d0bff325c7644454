//! The answers of Prometheus' `query_range` and of CloudWatch's `get-metric-data`.

use indexmap::IndexMap;
use serde_json::Value;

use super::{Cell, Clock, Export, ExportError, Place, Result, Series, Source, clock};

/// A series before its times are read: its name and labels, and each point's time and value.
type Listed<'a> = (Series, Vec<(&'a Value, &'a Value)>);

pub fn parse(text: &str) -> Result<Export> {
    let documents = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let documents = documents.collect::<serde_json::Result<Vec<_>>>();
    let documents = documents.map_err(|why| ExportError::Json(why.to_string()))?;
    let mut results = Vec::new();
    for document in &documents {
        find_results(document, &mut results)?;
    }
    let any_has = |key: &str| results.iter().any(|result| result.get(key).is_some());
    let (source, listed) = match () {
        () if any_has("values") => (Source::Prometheus, prometheus(&results)),
        () if any_has("histograms") => return Err(ExportError::NativeHistograms),
        () if any_has("metric") && any_has("value") => return Err(ExportError::InstantQuery),
        () if any_has("Timestamps") => {
            let is_cut = documents.last().is_some_and(|page| page["NextToken"].is_string());
            (Source::CloudWatch, metric_data(&results, is_cut.then_some("PartialData"))?)
        }
        () if any_has("Datapoints") => (Source::CloudWatch, metric_statistics(&results)),
        () if results.is_empty() => return Err(ExportError::Empty),
        () => return Err(ExportError::UnknownJson),
    };
    let mut export = Export {
        source,
        clock: Clock::Elapsed,
        commas_divide: true,
        is_own: false,
        series: vec![],
    };
    for (series, points) in listed.into_iter().filter(|listed| !listed.1.is_empty()) {
        let times: Vec<String> = points.iter().map(|point| text_of(point.0)).collect();
        let numbered: Vec<_> = (1..).zip(times.iter().map(String::as_str)).collect();
        let (clock, times) = clock::column("t_s", &numbered)?;
        let cell = |(at, time): (usize, _)| Cell {
            time,
            place: Place::Point(at + 1),
            text: text_of(points[at].1),
        };
        export.clock = clock;
        let cells = times.into_iter().enumerate().map(cell).collect();
        export.series.push(Series { cells, ..series });
    }
    Ok(export)
}

/// Each series' own object, in a whole answer or in the part of one that `jq` has left.
fn find_results<'a>(json: &'a Value, results: &mut Vec<&'a Value>) -> Result<()> {
    if json["status"] == "error" {
        return Err(ExportError::FailedQuery(text_of(&json["error"])));
    }
    if json["resultType"].as_str().is_some_and(|kind| kind != "matrix") {
        return Err(ExportError::InstantQuery);
    }
    let inner = ["data", "result", "MetricDataResults"].iter().find_map(|key| json.get(key));
    match (inner, json) {
        (Some(inner), _) => find_results(inner, results),
        (None, Value::Array(list)) => list.iter().try_for_each(|it| find_results(it, results)),
        (None, _) => {
            results.push(json);
            Ok(())
        }
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn prometheus<'a>(results: &[&'a Value]) -> Vec<Listed<'a>> {
    let mut all = Vec::new();
    for &result in results {
        let labels = result["metric"].as_object().into_iter().flatten();
        let labels = labels.filter(|it| it.0 != "__name__").map(|it| (it.0.clone(), text_of(it.1)));
        let name = result["metric"]["__name__"].as_str().unwrap_or_default().into();
        let series = Series { name, labels: labels.collect(), cells: Vec::new() };
        all.push((series, items(&result["values"]).map(|pair| (&pair[0], &pair[1])).collect()));
    }
    all
}

/// A result that spans several pages is listed once for each. `unfinished` is the status that
/// shows a result to be cut short, if the last page is not there.
fn metric_data<'a>(results: &[&'a Value], unfinished: Option<&str>) -> Result<Vec<Listed<'a>>> {
    let mut all = IndexMap::<_, Listed>::new();
    for &result in results {
        let (times, values) = (items(&result["Timestamps"]), items(&result["Values"]));
        let status = result["StatusCode"].as_str().unwrap_or_default();
        if unfinished == Some(status) || ["InternalError", "Forbidden"].contains(&status) {
            return Err(ExportError::FailedQuery(status.into()));
        }
        if items(&result["Timestamps"]).count() != items(&result["Values"]).count() {
            return Err(ExportError::FailedQuery("it has more times than values, or fewer".into()));
        }
        let (name, id) = (text_of(&result["Label"]), text_of(&result["Id"]));
        let series = Series { name, labels: vec![("id".into(), id.clone())], cells: Vec::new() };
        let listed = all.entry((series.name.clone(), id)).or_insert((series, Vec::new()));
        listed.1.extend(times.zip(values));
    }
    Ok(all.into_values().collect())
}

/// The older `get-metric-statistics`. Its percentiles are under `ExtendedStatistics`.
fn metric_statistics<'a>(results: &[&'a Value]) -> Vec<Listed<'a>> {
    let mut all = IndexMap::<_, Listed>::new();
    for &result in results {
        for point in items(&result["Datapoints"]) {
            let members = [point, &point["ExtendedStatistics"]].map(Value::as_object);
            let statistics = members.into_iter().flatten().flatten();
            for (statistic, value) in statistics.filter(|it| it.0 != "Timestamp") {
                if !value.is_number() {
                    continue;
                }
                let name = text_of(&result["Label"]);
                let unit = point["Unit"].as_str().map(|unit| ("unit".into(), unit.into()));
                let labels = [("statistic".into(), statistic.clone())].into_iter().chain(unit);
                let series = Series { name: name.clone(), labels: labels.collect(), cells: vec![] };
                let listed = all.entry((name, statistic)).or_insert((series, Vec::new()));
                listed.1.push((&point["Timestamp"], value));
            }
        }
    }
    all.into_values().collect()
}
