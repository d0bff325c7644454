//! Holds the presets of connected clients to measurements of the real libraries.

use std::collections::HashMap;

use herdsim::metrics::AttemptRow;

use crate::harness::assert_near;
use crate::support::{data, read_csv, simulate_attempts, variant};

const CLIENTS: usize = 100;

type Row = HashMap<String, String>;

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

/// The preset that stands for a row's library. The others are the same library elsewhere.
fn preset(row: &Row) -> Option<String> {
    let family = match row["library"].as_str() {
        "socket.io-client (websocket only)" => "socket.io",
        "@microsoft/signalr" => "signalr",
        "@rails/actioncable" => "actioncable",
        "EventSource (Chromium)" => return Some("eventsource@156".into()),
        "websockets (Python)" => "websockets",
        other if other.contains(' ') || other == "socket.io-client" => return None,
        other => other,
    };
    Some(format!("{family}@{}", row["version"]))
}

/// Each client's attempts, after it loses its connection at 1 s to a server that then does one thing.
fn attempts(preset: &str, situation: &str) -> Vec<Vec<AttemptRow>> {
    let server = match situation.split_once('_').unwrap() {
        ("A", _) => "maintenance = { active = true, status = 444 }".into(),
        ("B", status) => {
            format!("maintenance = {{ active = true, status = {status}, retry_after = '7s' }}")
        }
        _ => "backend.stalled = true".into(),
    };
    let duration = if preset.starts_with("mqtt") && situation != "D_silent" { 30 } else { 900 };
    let text = format!(
        "duration = '{duration}s'\nbin = '30s'\nrecovery.within = '1s'\n{server}
         clients.a = {{ arrival = 'connected', count = {CLIENTS}, preset = '{preset}' }}
         events.drop = {{ at = '1s', drop_connections = true }}"
    );
    let rows = simulate_attempts(&variant(&text, &[]), 1).1;
    rows.chunk_by(|a, b| a.call == b.call).map(<[_]>::to_vec).collect()
}

#[test]
fn each_waits_and_stops_as_its_library_does() {
    let waits = read_csv(&data("reconnects/waits.csv"));
    let mut compared = 0;
    for case in read_csv(&data("reconnects/outcomes.csv")) {
        let (Some(name), situation) = (preset(&case), case["situation"].as_str()) else { continue };
        let clients = attempts(&name, situation);
        let (first, tries) = (&clients[0], number(&case, "tries_made") as usize);
        assert_eq!(clients.len(), CLIENTS);
        match case["gave_up"].as_str() {
            "true" => assert!(clients.iter().all(|it| it.len() == tries), "{name} {situation}"),
            _ => assert!(first.len() > tries || situation == "D_silent", "{name} {situation}"),
        }
        if situation == "D_silent" {
            let took = first[0].end.map_or(f64::INFINITY, |end| (end.0 - first[0].sent).millis());
            match case["handshake_timeout_ms"].parse() {
                Ok(real) => assert_near(took, real, 20.0),
                Err(_) => assert!(took > 180e3, "{name}"),
            }
        }
        // gRPC's backoff counts from the start of a try. socket.io's tries overlap once they time out.
        let from_start = situation == "D_silent" && name.starts_with("grpcio");
        let situation = if from_start { "D_silent_start_to_start" } else { situation };
        let is_own =
            |row: &&Row| row["library"] == case["library"] && row["situation"] == situation;
        for row in waits.iter().filter(is_own) {
            let at = number(row, "try") as usize - 1;
            let wait = |tries: &Vec<AttemptRow>| {
                let before = at.checked_sub(1).map(|at| tries.get(at));
                let since = match before {
                    Some(before) if from_start => before?.sent.millis(),
                    Some(before) => before?.end?.0.millis(),
                    None => 1000.0,
                };
                Some(tries.get(at)?.sent.millis() - since)
            };
            compare(&Vec::from_iter(clients.iter().filter_map(wait)), row);
            compared += 1;
        }
    }
    assert!(compared > 400, "{compared}");
}

/// The means agree as far as chance allows, and so do the ranges. The real clock ran a little late.
#[track_caller]
fn compare(ours: &[f64], real: &Row) {
    let count = ours.len() as f64;
    let mean = ours.iter().sum::<f64>() / count;
    let spread = (ours.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count).sqrt();
    let mut sorted = ours.to_vec();
    sorted.sort_by(f64::total_cmp);
    let [least, low, high] = [0.0, 0.15, 0.85].map(|share| sorted[(share * count) as usize]);
    let (slack, chance) =
        (30.0 + 0.03 * mean, (1.0 / number(real, "samples") + 1.0 / count).sqrt());
    let centre = number(real, if spread > 1.0 { "mean_ms" } else { "p50_ms" });
    assert!((mean - centre).abs() <= slack + 4.0 * spread * chance, "{mean}: {real:?}");
    let real_width = number(real, "max_ms") - number(real, "min_ms");
    assert!(number(real, "min_ms") >= least - slack - 0.05 * real_width, "{least}: {real:?}");
    assert!(high - low <= real_width + slack, "{low} to {high}: {real:?}");
}
