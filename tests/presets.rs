//! Holds the presets to measurements of the real clients, and to what their sources say.

mod support;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use herdsim::model::clients::{Call, Clients, Command, Observer};
use herdsim::policy::breaker::Breaker;
use herdsim::policy::hint;
use herdsim::policy::outcome::{CallResult, Outcome};
use herdsim::policy::reply::{HintHeader, Reply};
use herdsim::scenario::library;
use herdsim::units::Nanos;
use support::{data, figure, read_csv, simulate, simulate_attempts, variant};

const EPOCH: u64 = 1_800_000_000;

/// A client, its version and configuration; and the status and header that it always gets.
type Case = [String; 5];

/// Why no preset is held to a case's rows.
fn left_out([client, version, config, _, header]: &Case) -> Option<&'static str> {
    let is = |name: &str, release: &str| client == name && version == release;
    Some(match header.as_str() {
        _ if config.contains("POST") => "the model has no methods",
        _ if client.contains("throttling") || config.contains("throttling") => {
            "Octokit's throttling plugin runs the caller's handlers"
        }
        _ if config.contains("reused") => "a bug: Octokit keeps its count between calls",
        _ if header.contains("should-retry") || header.contains("errortype") => {
            "a vendor's header that the model does not carry"
        }
        "99999999" if client == "axios-retry" || is("got", "14.6.6") => {
            "a bug: the wait overflows Node's timer"
        }
        "garbage" if is("ky", "1.14.3") => "a bug: ky sleeps for 24.8 days",
        _ => return None,
    })
}

/// The keys of a client group that stands for this configuration.
fn keys([client, version, config, ..]: &Case) -> String {
    let legacy = config == "mode=legacy" || (config == "default" && version == "1.40.40");
    let family = match client.as_str() {
        "requests" => return String::new(),
        "openai" | "anthropic" | "stripe" => &format!("{client}-python"),
        "botocore" if legacy => "botocore-legacy",
        "@octokit/plugin-retry" => "octokit",
        other => other,
    };
    let key = |option: &str| match option.split_once('=').unwrap_or((option, "")) {
        ("default", _) if client == "google-genai" => "retry.max_attempts = 1".into(),
        ("StripeClient", _) if config == option => "retry.max_attempts = 1".into(),
        ("default" | "mode" | "StripeClient" | "retry_options", _) => String::new(),
        ("max_retries" | "max_network_retries" | "limit" | "total" | "retry", retries) => {
            format!("retry.max_attempts = {}", retries.parse::<u32>().unwrap() + 1)
        }
        ("total_max_attempts", attempts) => format!("retry.max_attempts = {attempts}"),
        ("timeout.request", timeout) => format!("retry.max_hint = '{timeout}'"),
        ("jitter", "true") => "retry.jitter = 'full'".into(),
        ("backoff_jitter", "1") => "retry.add_jitter = '0s..1s'".into(),
        ("backoff_factor", "1") => "retry.backoff = 'exponential'\nretry.base = '1s'
            retry.cap = '120s'\nretry.cap_after_jitter = true\nretry.immediate_first = true"
            .into(),
        ("status_forcelist", listed) => format!(
            "retry.on = [413, {}, 'timeout', 'connection']\nretry.needs_hint = [413]",
            listed.replace('+', ", ")
        ),
        ("retryDelay", "exponentialDelay") => "retry.backoff = 'exponential'\nretry.base = '200ms'
            retry.jitter = '1..1.2'\nretry.on_hint = 'floor'\nretry.hint_factor = '1..1.2'
            retry.zero_hint = 'backoff'\nretry.past_hint = 'backoff'"
            .into(),
        _ => panic!("unknown configuration {option}"),
    };
    let options: Vec<String> = config.split(';').map(key).collect();
    format!("preset = '{family}@{version}'\n{}", options.join("\n"))
}

/// The failure as it would cross the wire at `now`.
fn failure(outcome: Outcome, header: &str, now: Nanos) -> Reply {
    let unix = EPOCH + now.0 / Nanos::SECOND.0;
    let date = |unix| httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(unix));
    let first = header.split(';').next().unwrap();
    let (name, value) = first.split_once('=').unwrap_or(("retry-after", first));
    let value = match value {
        "none" => return Reply::new(outcome),
        "date+10" => &date(unix + 10),
        "date-10" => &date(unix - 10),
        "epoch+10" => &(unix + 10).to_string(),
        literal => literal,
    };
    let header = HintHeader::ALL.iter().find(|known| known.0 == name).unwrap().1;
    let mut reply = Reply::new(outcome);
    reply.hints.insert(hint::parse(header, value.as_bytes(), EPOCH));
    reply
}

/// Each client's waits, in seconds.
struct Waits {
    by_client: Vec<Vec<f64>>,
    last_ended: (usize, Nanos),
}

impl Observer for Waits {
    fn attempt_ended(&mut self, call: &Call, _: Nanos, now: Nanos, _: Outcome) {
        self.last_ended = (call.client as usize, now);
    }

    fn call_arrived(&mut self, _: &Call) {}

    fn call_ended(&mut self, _: &Call, _: Nanos, _: CallResult) {}

    fn retry_scheduled(&mut self, at: Nanos) {
        self.by_client[self.last_ended.0].push((at - self.last_ended.1).secs());
    }
}

/// Lets `count` clients make one call each to a server that always fails in one way.
fn waits(keys: &str, status: &str, header: &str, count: usize) -> Vec<Vec<f64>> {
    let text = format!(
        "duration = '1s'\n[clients.a]\narrival = 'once'\nwithin = '1s'\ncount = {count}\n{keys}"
    );
    let mut clients = Clients::new(Arc::clone(&variant(&text, &[]).timeline), 1);
    let mut waits = Waits { by_client: vec![Vec::new(); count], last_ended: (0, Nanos::ZERO) };
    let outcome = status.parse().unwrap();
    while let now = clients.next_wake()
        && now != Nanos::NEVER
    {
        if let Some(Command::Send { flight, .. }) = clients.step(now, &mut waits) {
            clients.reply(now, flight, &failure(outcome, header, now), &mut waits);
        }
    }
    waits.by_client
}

fn range(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::MAX, 0.0), |(low, high), value| (value.min(low), value.max(high)))
}

/// Whether a row of `observed.csv` could have come from the model.
fn explains(model: &[Vec<f64>], row: &HashMap<String, String>) -> bool {
    let number = |column: &str| row[column].parse::<f64>().unwrap();
    let nth = number("retry_number") as usize - 1;
    let waits: Vec<f64> = model.iter().filter_map(|waits| waits.get(nth).copied()).collect();
    let (count, samples, (low, high)) = (waits.len() as f64, number("samples"), range(&waits));
    let mean = waits.iter().sum::<f64>() / count;
    let deviation = (waits.iter().map(|wait| (wait - mean).powi(2)).sum::<f64>() / count).sqrt();
    // Some waits were measured as elapsed time: all of curl's, and those for dates or of zero.
    let date = row["retry_after_header"] == "date+10";
    let slack = match () {
        () if row["client"] == "curl" => 0.15,
        () if date || high == 0.0 => 0.02,
        () => 0.001,
    };
    let edge = slack + (high - low) * 10.0 / count;
    if date {
        // The wait depends on the phase of the clock, which the measurements did not vary evenly.
        let most = if row["config"].contains("exponentialDelay") { 12.0 } else { 10.0 };
        if (9.0..=most).contains(&low) && (9.0..=most).contains(&high) {
            return number("min_s") >= 9.0 - slack && number("max_s") <= most + slack;
        }
    }
    let within = number("min_s") >= low - edge && number("max_s") <= high + edge;
    let fills = samples < 200.0 || number("max_s") - number("min_s") >= 0.85 * (high - low);
    let error = deviation * (1.0 / samples + 1.0 / count).sqrt();
    count >= 10.0 && within && fills && (number("mean_s") - mean).abs() <= 4.5 * error + slack
}

#[test]
fn every_measured_row_is_reproduced_or_left_out_for_a_reason() {
    let mut cases = BTreeMap::<Case, Vec<_>>::new();
    for file in ["attempts.csv", "observed.csv"] {
        for row in read_csv(&data("client-retries").join(file)) {
            let case = ["client", "version", "config", "status", "retry_after_header"];
            cases.entry(case.map(|column| row[column].clone())).or_default().push(row);
        }
    }
    let (mut counts, mut wrong) = (BTreeMap::new(), Vec::new());
    for (case, rows) in &cases {
        *counts.entry(left_out(case).unwrap_or("checked")).or_insert(0) += rows.len();
        if left_out(case).is_some() {
            continue;
        }
        // google-api-core's rarest rows, such as a 16th attempt, show only in a large sample.
        let mut open: Vec<_> = rows.iter().collect();
        let sizes = if case[0] == "google-api-core" { &[3000, 200_000][..] } else { &[300] };
        for &count in sizes {
            if !open.is_empty() {
                let model = waits(&keys(case), &case[3], &case[4], count);
                let totals: BTreeSet<usize> = model.iter().map(|waits| waits.len() + 1).collect();
                assert!(totals.len() == 1 || sizes.len() > 1, "{case:?}");
                open.retain(|row| match row.get("total_attempts") {
                    Some(total) => !totals.contains(&total.parse().unwrap()),
                    None => !explains(&model, row),
                });
            }
        }
        wrong.extend(open);
    }
    println!("{counts:#?}");
    assert!(wrong.is_empty(), "{} rows differ: {wrong:?}", wrong.len());
    assert_eq!(counts["checked"], 4246);
}

#[test]
fn presets_that_were_not_measured_follow_their_sources() {
    // The least and the most that each wait can be.
    type Ranges = &'static [(f64, f64)];
    #[rustfmt::skip]
    let cases: &[(&str, &str, &str, Ranges)] = &[
        ("go-retryablehttp", "500", "5", &[(1.0, 1.0), (2.0, 2.0), (4.0, 4.0), (8.0, 8.0)]),
        ("go-retryablehttp", "429", "86400", &[(86400.0, 86400.0); 4]),
        ("go-retryablehttp", "501", "none", &[]),
        ("client-go", "429", "5", &[(5.0, 5.0); 10]),
        ("client-go", "reset", "none", &[(1.0, 1.0); 10]),
        ("client-go", "503", "none", &[]),
        ("client-go", "503", "date+10", &[]),
        ("grpc", "503", "5", &[(0.08, 0.12), (0.16, 0.24), (0.32, 0.48), (0.64, 0.96)]),
        ("grpc", "503", "grpc-retry-pushback-ms=1500", &[(1.5, 1.5); 4]),
        ("grpc", "503", "grpc-retry-pushback-ms=-1", &[]),
        ("okhttp", "503", "0", &[(0.0, 0.0)]),
        ("okhttp", "408", "none", &[(0.0, 0.0)]),
        ("okhttp", "503", "none", &[]),
        ("okhttp", "429", "0", &[]),
        ("okhttp", "connect_error", "none", &[]),
        ("okhttp", "reset", "none", &[]),
        ("dotnet-resilience", "429", "5", &[(5.0, 5.0); 3]),
        ("dotnet-resilience", "429", "20", &[(20.0, 20.0)]),
        ("envoy'\nbudget = 'none", "503", "5", &[(0.0, 0.025)]),
        ("envoy'\nbudget = 'none'\nretry.on_hint = 'exact", "503", "4", &[(4.0, 6.0)]),
        ("naive'\nretry.max_attempts = '3", "503", "none", &[(1.0, 1.0); 2]),
        ("polite", "429", "5", &[(5.0, 6.0); 4]),
        ("polite", "429", "none", &[(1.0, 2.0); 4]),
        ("polite", "503", "5", &[(0.0, 5.0), (0.0, 10.0), (0.0, 20.0), (0.0, 30.0)]),
    ];
    for &(preset, status, header, expected) in cases {
        let model = waits(&format!("preset = '{preset}'"), status, header, 500);
        assert!(model.iter().all(|waits| waits.len() == expected.len()), "{preset} {status}");
        for (nth, &(least, most)) in expected.iter().enumerate() {
            let (low, high) = range(&model.iter().map(|waits| waits[nth]).collect::<Vec<_>>());
            let near = |a: f64, b: f64| (a - b).abs() <= 0.02 * (most - least) + 1e-9;
            assert!(near(low, least) && near(high, most), "{preset} {status}: {low}..{high}");
        }
    }
}

#[test]
fn pollys_jitter_moves_on_while_a_hint_overrides_it() {
    let text = "duration = '30s'
        clients.a = { count = 2000, arrival = 'once', preset = 'dotnet-resilience' }
        maintenance = { active = false, retry_after = '1s' }
        backend = { error_rate = '100%', service = '0s' }
        events.down = { at = '0s', for = '500ms', set.maintenance.active = true }";
    let (_, rows) = simulate_attempts(&variant(text, &[]), 1);
    let second_waits = rows.windows(2).filter(|pair| pair[1].attempt == 3);
    let total: f64 = second_waits.map(|pair| (pair[1].sent - pair[0].end.unwrap().0).secs()).sum();
    // Polly's wait is 2 s / 1.4 times the growth of this curve from t in 0..1 to t in 1..2.
    let curve = |t: f64| t.exp2() * (4.0 * t).sqrt().tanh();
    let steps = (0..1000).map(|step| (f64::from(step) + 0.5) / 1000.0);
    let expected = steps.map(|t| curve(1.0 + t) - curve(t)).sum::<f64>() / 1000.0 * 2.0 / 1.4;
    assert!((total / 2000.0 - expected).abs() < 0.1, "{} against {expected}", total / 2000.0);
}

#[test]
fn pollys_breaker_opens_on_reaching_its_ratio() {
    let variant = variant(
        "duration = '1s'\nclients.a = { count = 1, arrival = 'once', preset = 'dotnet-resilience' }",
        &[],
    );
    let spec = variant.settings().groups[0].call.breaker.as_ref().unwrap();
    for (successes, opens) in [(90, true), (91, false)] {
        let mut breaker = Breaker::default();
        for attempt in 0..successes + 10 {
            breaker.record(spec, attempt >= successes, Nanos::ZERO, Nanos::ZERO);
        }
        assert_eq!(breaker.is_open(spec, Nanos::ZERO), opens);
    }
}

#[test]
fn envoy_retries_a_per_try_timeout_but_not_the_route_timeout() {
    for layer in ["hops.sidecar", "balancer"] {
        for (per_try, tries, ends) in [("1s", 2.0, 2), ("10s", 2.0, 15), ("15s", 1.0, 15)] {
            let text = format!(
                "duration = '40s'\nclients.a.arrival = 'once'\nbackend.stalled = true
                 {layer} = {{ preset = 'envoy', timeout = '{per_try}' }}"
            );
            let variant = variant(&text, &[]);
            let (record, rows) = simulate_attempts(&variant, 1);
            let (done, outcome) = rows[0].end.unwrap();
            assert_eq!((done.secs() as u64, outcome), (ends, Outcome::Status(504)), "{text}");
            if layer != "balancer" {
                assert_eq!(figure(&variant, &record, "origin_attempts"), tries, "{text}");
            }
        }
    }
}

#[test]
fn botocores_bucket_pays_for_as_many_retries_as_the_real_one() {
    // 70 successes lie between two outages, each long enough to empty the bucket.
    for (status, first, second) in [(503, 35.0, 5.0), (429, 100.0, 14.0)] {
        let text = format!(
            "bin = '10s'
             clients.a = {{ preset = 'botocore', count = 1, arrival = 'constant', rate = '1/10s' }}
             maintenance = {{ active = true, status = {status} }}
             events.calm = {{ at = '1000s', for = '700s', set.maintenance.active = false }}"
        );
        let retries = |duration| {
            let variant = variant(&text, &[duration]);
            figure(&variant, &simulate(&variant, 1), "retries")
        };
        assert_eq!((retries("duration=1000s"), retries("duration=3000s")), (first, first + second));
    }
}

#[test]
fn every_preset_says_where_it_comes_from_and_pastes_under_a_group() {
    let group = "duration = '1s'\n[clients.a]\narrival = 'once'\ncount = 1";
    for preset in library::presets() {
        let story: Vec<&str> = preset.story().collect();
        let real = story[0].starts_with("measured:") || story[0].starts_with("read from source:");
        assert_eq!(real, preset.name.contains('@'), "{}", preset.name);
        assert_eq!(real, story.join(" ").contains("Left out:"), "{}", preset.name);
        let is_connected = preset.text.contains("\nprotocol =");
        let group = if is_connected { &group.replace("once", "connected") } else { group };
        let named = variant(&format!("{group}\npreset = '{}'", preset.name), &[]);
        let pasted = variant(&format!("{group}\n{}", preset.text), &[]);
        assert_eq!(named.timeline, pasted.timeline, "{}", preset.name);
    }
    assert_eq!(library::preset("curl").unwrap().name, "curl@8.23.0");
    assert_eq!(library::preset("openai-python").unwrap().name, "openai-python@3.77.0");
}
