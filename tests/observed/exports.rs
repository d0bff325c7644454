//! Each form of export gives the series that a clean file does, or a message that names the doubt.

use std::fs;

use herdsim::metrics::Observed;
use herdsim::scenario::{Overrides, Scenario};

use super::{folder_with, said, support};

const BASE: &str =
    "duration = '6m'\nbin = '1s'\nclients.app = { arrival = 'constant', rate = '1/s' }\n";
/// The six minutes that every file in `data/exports` holds.
const REQUESTS: [f64; 6] = [850.0, 912.0, 2450.0, 3810.0, 3790.0, 1020.0];
const ERRORS: [(f64, f64); 5] =
    [(0.0, 0.0), (60.0, 4.0), (120.0, 1630.0), (240.0, 3550.0), (300.0, 12.0)];

fn read(tables: &str) -> Result<Vec<Observed>, String> {
    let scenario = Scenario::parse("test.toml", &format!("{BASE}{tables}"), support::data(""));
    let variant = scenario.and_then(|it| it.variant("base", &Overrides::default()));
    variant.map(|it| it.observed.to_vec()).map_err(|error| error.message().into())
}

/// Each point's start and value.
fn points(series: &Observed) -> Vec<(f64, f64)> {
    series.points.iter().map(|it| (it.from.secs(), (it.value * 1e6).round() / 1e6)).collect()
}

fn from_text(column: &str, text: &str, keys: &str) -> Result<Vec<(f64, f64)>, String> {
    let folder = folder_with(&[("data", text)]);
    let file = folder.path().join("data");
    read(&format!("[observed.{column}]\nfile = {file:?}\n{keys}")).map(|all| points(&all[0]))
}

fn by_minute(values: &[f64]) -> Vec<(f64, f64)> {
    (0..).map(|minute| f64::from(minute) * 60.0).zip(values.iter().copied()).collect()
}

#[test]
fn every_product_gives_the_same_six_minutes() {
    for (file, requests, errors, more) in [
        ("grafana-raw.csv", "requests", "503", ""),
        ("grafana-formatted.csv", "requests", "code=503", ""),
        ("grafana-excel-sep.csv", "Requests", "503", ""),
        ("grafana-excel-utf16.csv", "requests", "503", ""),
        ("cloudwatch-get-metric-data.json", "m1", "5XX", ", values = 'per_step'"),
    ] {
        let table = |series| format!("{{ file = 'exports/{file}', series = '{series}'{more} }}");
        let tables =
            format!("[observed]\nattempts = {}\nfailures = {}", table(requests), table(errors));
        let all = read(&tables).unwrap();
        assert_eq!(points(&all[0]), by_minute(&REQUESTS), "{file}");
        // CloudWatch leaves out a count of zero.
        let first = usize::from(file.starts_with("cloudwatch"));
        assert_eq!(points(&all[1]), ERRORS[first..], "{file}");
    }
    let alone = read("observed.attempts.file = 'exports/grafana-one-series-bom.csv'").unwrap();
    assert_eq!(points(&alone[0]), by_minute(&REQUESTS));
    let p99 =
        read("observed.call_p99_ms = { file = 'exports/grafana-formatted.csv', series = 'p99' }");
    let p99: Vec<f64> = points(&p99.unwrap()[0]).iter().map(|point| point.1).collect();
    assert_eq!(p99, [85.0, 140.0, 1200.0, 9800.0, 61_200.0, 310.0]);
}

#[test]
fn files_as_people_save_them_give_the_same_series() {
    for (text, keys) in [
        ("Time,n\n2025-03-04 14:02,2450\n2025-03-04 14:01,912.5\n2025-03-04 14:00,850", ""),
        (
            "My export\n\nZeit;n\n04.03.2025 14:00;850\n04.03.2025 14:01;912,5\n04.03.2025 14:02;2.450\nSumme;4212,5",
            "",
        ),
        ("n,Time\n850,3/4/2025 2:00 PM\n912.5,3/4/2025 2:01 PM\n\"2,450\",3/4/2025 2:02 PM", ""),
        ("time\tn\n23:59\t51K req/m\n00:00\t54.75K req/m\n00:01\t147K req/m", ""),
        (
            "ts,n\n2025-03-04T15:00:00+01:00,850\n2025-03-04T14:01:00Z,912.5\n2025-03-04T14:02:00Z,2450",
            "",
        ),
        ("Time,n\r14:00,850\r14:01,912.5\r14:02,2450", ""),
        ("minute,n\n0,51000\n1,54750\n2,147000", "values = 'per_step'"),
        ("t_s,n\n0,7\n60,51007\n120,105757\n180,252757", "values = 'counter'"),
        ("t_s,n\n0,9000\n60,60000\n120,54750\n180,201750", "values = 'counter'"),
        ("t_s,route,n\n0,a,800\n0,b,50\n60,a,912.5\n120,b,450\n120,a,2000", "series = 'n'"),
        (
            "Series;Time;Value\nok;1741096800;850\nbad;1741096800;1\nok;1741096860;912.5\nok;1741096920;2450",
            "series = 'ok'",
        ),
        (
            "Time,n\n1741096740,1\n1741096800,850\n1741096860,912.5\n1741096920,2450",
            "start = '2025-03-04 14:00'",
        ),
        (
            "Time,n\n1741096740,1\n1741096800,850\n1741096860,912.5\n1741096920,2450",
            "smoothing = '1m'",
        ),
    ] {
        assert_eq!(
            from_text("attempts", text, keys),
            Ok(by_minute(&[850.0, 912.5, 2450.0])),
            "{text}"
        );
    }
}

#[test]
fn what_is_in_doubt_is_named() {
    let rising = (0..20).map(|n| format!("{n},{}\n", n * 50)).collect::<String>();
    for (column, text, named) in [
        ("attempts", "Time;n\n14:00;850\n14:01;2.450", "`2.450` could mean thousands or decimals"),
        ("attempts", "Time,n\n03/04/2025 23:59,1\n04/04/2025 00:00,2", "day or the month first"),
        ("attempts", "Time,n\r\n14:00,850\r\n14:01,2,450", "line 3 has more fields"),
        (
            "attempts",
            "Time,n\n14:00,1\n14:00,2\n14:01,3",
            "line 3: a second value for the same time",
        ),
        (
            "attempts",
            "Time,a,b\n14:00,1,2\n14:01,3,4",
            "several series that could be meant: `a`, `b`",
        ),
        ("attempts", "Time,n\n14:00,85 ms\n14:01,90 ms", "`85 ms` is not a count or a rate"),
        ("attempts", "Time,n\n14:00,1 kB/s\n14:01,2 kB/s", "`1 kB/s` is not a number with a unit"),
        ("attempts", "Time,n\n0,1\n1,2", "no unit of time"),
        ("attempts", &format!("t_s,n\n{rising}"), "looks like a running total"),
        ("attempts", "variant,t_s,attempts\na,0,1\nb,0,2\na,1,1\nb,1,2", "several series"),
        ("call_p99_ms", "Time,p99\n14:00,0.2\n14:01,0.3", "Set `unit`"),
        ("attempts", r#"{"status":"success","data":{"resultType":"vector"}}"#, "instant query"),
        ("atempts", "Time,n\n14:00,1\n14:01,2", "not a column of the time series"),
    ] {
        let error = from_text(column, text, "").unwrap_err();
        assert!(error.contains(named), "{text}: {error}");
    }
    let error = |keys: &str| read(&format!("observed.failures = {{ {keys} }}")).unwrap_err();
    assert!(
        error("file = 'exports/cloudwatch-get-metric-data.json', series = 'm2'")
            .contains("\"per_step\" for a Sum")
    );
    assert!(
        error("file = 'exports/grafana-one-series-bom.csv', series = '503'")
            .contains("joined by time")
    );
    assert!(
        error("file = 'exports/grafana-raw.csv', series = '503', start = '15:00'")
            .contains("within the run")
    );
    assert!(
        !from_text("attempts", "root:secret:0\nme:secret:1", "").unwrap_err().contains("secret")
    );
}

#[test]
fn time_0_keeps_its_time_of_day() {
    let minute = |start: &str| {
        let keys = format!("file = 'exports/grafana-raw.csv', series = 'requests'{start}");
        let all = read(&format!("observed.attempts = {{ {keys} }}")).unwrap();
        all[0].time_of_day.map(|time| time.secs() / 60.0)
    };
    assert_eq!(minute(""), Some(14.0 * 60.0));
    assert_eq!(minute(", start = '2025-03-04T15:01:00+01:00'"), Some(15.0 * 60.0 + 1.0));
}

#[test]
fn a_gap_can_count_as_zero() {
    let keys =
        "file = 'exports/cloudwatch-get-metric-data.json', series = 'm2', values = 'per_step'";
    let all = read(&format!("observed.failures = {{ {keys}, gaps = 'zero' }}")).unwrap();
    assert_eq!(points(&all[0]), by_minute(&[0.0, 4.0, 1630.0, 0.0, 3550.0, 12.0]));
}

/// Prometheus worked out the rates from the counter, so the two must agree.
#[test]
fn a_real_counter_and_its_rate_agree() {
    let mean = |keys: &str| {
        let series = read(&format!("observed.attempts = {{ {keys} }}")).unwrap().remove(0);
        let storm: Vec<_> =
            points(&series).into_iter().filter(|it| (30.0..90.0).contains(&it.0)).collect();
        storm.iter().map(|point| point.1).sum::<f64>() / storm.len() as f64
    };
    let counter = mean("file = 'real-stack/prometheus-counter.json', values = 'counter'");
    let rate = mean("file = 'real-stack/prometheus-rates.json', smoothing = '4s'");
    assert!((counter / rate - 1.0).abs() < 0.01 && rate > 200.0, "{counter} {rate}");
}

#[test]
fn a_rate_follows_a_series_and_the_run_is_averaged_as_the_series_was() {
    let scenario =
        "duration = '30s'\nclients.app = { arrival = 'constant', rate = 'observed.calls' }
        observed.calls.file = 'calls.csv'
        observed.attempts = { file = 'smooth.csv', smoothing = '20s' }";
    let (calls, smooth) = ("t_s,n\n0,10\n10,50\n20,20", "t_s,n\n0,0\n20,30\n30,70");
    let folder = folder_with(&[("a.toml", scenario), ("calls.csv", calls), ("smooth.csv", smooth)]);
    // The run's trailing means are 30 and 35, so the points are off by 0 and 35, of a mean of 50.
    let told = said(&folder, "sim a.toml --out out", 0);
    assert!(told.contains("% in calls and 35.0% in attempts"), "{told}");
    assert_eq!(support::read_csv(&folder.path().join("out/summary.csv"))[0]["calls"], "800");
    for chart in ["observed.svg", "attempts.svg"] {
        assert!(
            fs::read_to_string(folder.path().join("out").join(chart))
                .unwrap()
                .contains(">observed")
        );
    }
    fs::remove_file(folder.path().join("smooth.csv")).unwrap();
    assert!(said(&folder, "view out", 0).contains("35.0% in attempts"));
}

fn values(column: &str, file: &str, keys: &str) -> Result<Vec<f64>, String> {
    let all = read(&format!("[observed.{column}]\nfile = 'exports/{file}'\n{keys}"))?;
    Ok(points(&all[0]).iter().map(|point| point.1).collect())
}

/// CloudWatch's answer, with each series' minutes. Every count is 600.
fn cloudwatch(series: &[&[u32]]) -> String {
    let result = |(id, minutes): (usize, &&[u32])| {
        let times: Vec<_> = minutes.iter().map(|it| 1_741_096_800 + 60 * it).collect();
        let values = vec![600; times.len()];
        serde_json::json!({ "Id": format!("m{id}"), "Label": "", "Timestamps": times, "Values": values })
    };
    let results: Vec<_> = series.iter().enumerate().map(result).collect();
    serde_json::json!({ "MetricDataResults": results }).to_string()
}

#[test]
fn a_sparse_series_has_the_period_of_its_file_or_the_period_is_asked_for() {
    let keys = "series = 'Errors5xx'\nvalues = 'per_step'\ngaps = 'zero'";
    let sparse = values("http_5xx", "cloudwatch-sparse.json", keys).unwrap();
    assert_eq!(sparse, [0.0, 0.0, 0.0, 10.0, 0.0, 0.0]);

    let dense: Vec<u32> = (0..20).collect();
    let first = |series: &[&[u32]], more: &str| {
        let keys = format!("series = 'm0'\nvalues = 'per_step'\n{more}");
        from_text("http_5xx", &cloudwatch(series), &keys).map(|points| points[0].1)
    };
    assert_eq!(first(&[&[0, 6, 11, 17]], ""), Ok(10.0));
    assert_eq!(first(&[&[0, 7], &dense], ""), Ok(10.0));
    assert_eq!(first(&[&[0, 5, 10, 15]], ""), Ok(2.0));
    for doubtful in [&[&[0, 5, 10, 15][..], &dense][..], &[&[0, 4, 10]]] {
        assert!(first(doubtful, "").unwrap_err().contains("Set `step`"));
        assert_eq!(first(doubtful, "step = '1m'"), Ok(10.0));
    }
    let rows = "Time,code,n\n14:00,200,9\n14:00,503,600\n14:01,200,9\n14:02,200,9\n14:03,503,600";
    let errors = from_text("http_5xx", rows, "series = '503'\nvalues = 'per_step'");
    assert_eq!(errors, Ok(vec![(0.0, 10.0), (180.0, 10.0)]));
}

#[test]
fn a_missed_scrape_makes_no_dip() {
    let counter = values("attempts", "prometheus-stale.json", "values = 'counter'\nsum = true");
    assert_eq!(counter, Ok(vec![200.0; 12]));

    // Two pods at 100/s each. The second is scraped at these times.
    let all: Vec<u32> = (0..12).map(|n| n * 15).collect();
    let without = |missed: &[u32]| all.iter().copied().filter(|it| !missed.contains(it)).collect();
    let later = all.iter().map(|time| time + 7).collect();
    let times: [Vec<u32>; 4] = [without(&[60, 75]), without(&[0]), without(&[150, 165]), later];
    for second in &times {
        for (kind, rise) in [("counter", 100), ("per_second", 0)] {
            let rows = |pod: &str, times: &[u32]| -> String {
                times.iter().map(|time| format!("{time},{pod},{}\n", 100 + rise * time)).collect()
            };
            let text = format!("t_s,pod,n\n{}{}", rows("a", &all), rows("b", second));
            let sum = from_text("attempts", &text, &format!("values = '{kind}'")).unwrap();
            assert!(sum.len() >= 9 && sum.iter().all(|it| it.1 == 200.0), "{second:?}: {sum:?}");
        }
    }
    let replaced = "t_s,old,new\n0,5,\n1,5,\n2,5,\n3,5,\n4,,5\n5,,5\n6,,5\n7,,5";
    assert_eq!(from_text("attempts", replaced, "sum = true").unwrap().len(), 8);
}

#[test]
fn other_ordinary_files_give_their_points() {
    let console = values("attempts", "cloudwatch-console.csv", "values = 'per_step'").unwrap();
    assert_eq!(console[..2], [100.0, 101.0]);
    #[rustfmt::skip]
    let cases: [(_, _, _, &[f64]); 6] = [
        ("call_p99_ms", "cloudwatch-p99.json", "", &[250.0, 260.0, 270.0, 280.0]),
        ("call_p99_ms", "grafana-infinity.csv", "", &[350.0, 1200.0, 900.0]),
        ("attempts", "grafana-msg.csv", "", &[120.0, 1200.0, 900.0]),
        ("attempts", "no-header.csv", "", &[5.0, 7.0, 9.0]),
        ("attempts", "two-headers.csv", "series = 'web'", &[5.0, 7.0, 9.0]),
        ("attempts", "result-list.json", "", &[7.0, 9.0, 6.0]),
    ];
    for (column, file, keys, expected) in cases {
        assert_eq!(values(column, file, keys).as_deref(), Ok(expected), "{file}");
    }
    for (text, keys) in [
        ("Time,n\n13:59,\n14:00,2 rows/s\n14:01,180 msgs/m\n14:02,NaN req/s", "start = '14:00'"),
        ("Time,web,api\n,req/min,req/min\n14:00,120,1\n14:01,180,1", "series = 'web'"),
        ("Time,Requests per minute\n14:00,120\n14:01,180\n14:02,#DIV/0!", ""),
    ] {
        assert_eq!(from_text("attempts", text, keys), Ok(by_minute(&[2.0, 3.0])), "{text}");
    }
}

#[test]
fn a_file_that_cannot_serve_is_told_its_own_fault() {
    let error = |file| values("attempts", file, "").unwrap_err();
    assert!(error("cloudwatch-console.csv").contains("\"per_step\" for a Sum"));
    assert!(error("prometheus-native.json").contains("native histograms"));
    for (text, named) in [
        ("<!DOCTYPE html><title>Sign in</title>", "a web page"),
        ("PK\u{3}\u{4}", "a workbook"),
        ("", "no series"),
        ("[]", "no series"),
        ("HTTP/1.1 200 OK\n\n{\"status\":\"success\"}", "other text before it"),
        (r#"[{"metric":{},"value":[1741096800,"5"]}]"#, "instant query"),
        ("metric,14:00,14:01,14:02\nrequests,5,7,9", "Transpose"),
        ("Time,RequestCount_Sum\n14:00,6000\n14:01,6060", "a count for each step"),
        ("Time,sum(increase(hits[1m]))\n14:00,6000\n14:01,6060", "a count for each step"),
        ("Time,le,n\n14:00,0.1,5\n14:00,1,9\n14:01,0.1,5\n14:01,1,9", "buckets"),
    ] {
        let error = from_text("attempts", text, "").unwrap_err();
        assert!(error.contains(named), "{text}: {error}");
    }
}
