//! Limits and throttles that spend a call's cost.

use herdsim::metrics::Record;
use herdsim::model::server::CostCount;
use herdsim::model::settings::Shard;
use herdsim::policy::outcome::Outcome;
use herdsim::scenario::lint::{LintKind, lints};
use herdsim::units::{Cost, KeyedRng, Nanos};

use crate::harness::assert_near;
use crate::support::{figure, simulate, simulate_attempts, variant};

const BUCKET: &str = "kind = 'token_bucket', rate = '10000/s', burst = 20000";

fn spent(record: &Record) -> CostCount {
    record.trial.server.as_ref().unwrap().limits[0].cost.unwrap()
}

#[test]
fn draws_are_whole_and_have_the_stated_mean_and_tail() {
    // A lognormal's mean is its median times exp(σ²/2), with σ = ln(7.5) / 2.326.
    for (text, mean, bound, above) in [
        ("500", 500.0, 499, 1.0),
        ("1..3", 2.0, 2, 1.0 / 3.0),
        ("exp(1_000)", 1000.0, 1000, 0.368),
        ("lognormal(800, 6000)", 1164.1, 6000, 0.01),
    ] {
        let cost: Cost = text.parse().unwrap();
        let draws = Vec::from_iter((0..100_000).map(|call| cost.of_call(KeyedRng::new(call))));
        assert_near(draws.iter().map(|it| f64::from(*it)).sum::<f64>() / 1e5 / mean, 1.0, 0.015);
        assert_near(cost.mean() / mean, 1.0, 0.001);
        assert_near(draws.iter().filter(|it| **it > bound).count() as f64 / 1e5 / above, 1.0, 0.1);
        assert_near(cost.share_above(bound) / above, 1.0, 0.01);
    }
    for text in ["1.5", "-1", "5s", "900..200", "1,000", "normal(1, 2)", "1e12"] {
        assert!(text.parse::<Cost>().is_err(), "{text}");
    }
}

#[test]
fn under_overload_each_limit_admits_its_allowance_to_within_one_call() {
    for (limit, allowed, slack) in [
        (BUCKET, 20_000 + 60 * 10_000, 900),
        ("kind = 'quota', limit = 100000, window = '10s'", 600_000, 6 * 900),
        ("kind = 'sliding_window', limit = 100000, window = '10s'", 600_000, 6 * 900),
        ("kind = 'spend', limit = 250000", 250_000, 900),
    ] {
        let text = format!(
            "duration = '60s'\nrequests.chat.cost = '200..900'\nlimits.a = {{ {limit}, unit = 'cost' }}
             clients.a = {{ arrival = 'poisson', rate = '200/s' }}"
        );
        let admitted = spent(&simulate(&variant(&text, &[]), 1)).admitted;
        assert!((allowed - slack..=allowed).contains(&admitted), "{limit}: {admitted}");
    }
}

#[test]
fn a_hint_is_the_time_until_the_refused_call_fits() {
    // Calls of 400 come at 0, 1 and 2 s, and one of 900 at 3 s, which must wait for all of them.
    for (limit, fits_at) in [
        ("kind = 'token_bucket', rate = '100/s', burst = 1200", 9),
        ("kind = 'sliding_window', limit = 1200, window = '10s'", 12),
        ("kind = 'sliding_window', limit = 1300, window = '10s'", 11),
        ("kind = 'quota', limit = 1300, window = '10s'", 10),
    ] {
        let text = format!(
            "duration = '20s'\nrequests = {{ small.cost = 400, large.cost = 900 }}
             limits.a = {{ {limit}, unit = 'cost' }}
             clients.a = {{ arrival = 'constant', rate = '1/s', until = '3s', request = 'small' }}
             clients.b = {{ arrival = 'once', start = '3s', request = 'large', retry.max_attempts = 9 }}
             events.cheaper = {{ at = '4s', set.requests.large.cost = 1 }}"
        );
        let (record, rows) = simulate_attempts(&variant(&text, &[]), 1);
        let last = rows.last().unwrap();
        assert_eq!((last.attempt, last.sent), (2, Nanos::from_secs(fits_at)), "{limit}");
        // The call keeps the cost that it came with.
        assert_eq!((last.end.unwrap().1, spent(&record).admitted), (Outcome::OK, 2100), "{limit}");
    }
}

#[test]
fn spread_hints_bring_each_call_back_when_its_own_cost_is_there() {
    for format in ["ms", "seconds", "date"] {
        let text = format!(
            "duration = '120s'\nrequests.chat.cost = '200..4000'
             limits.a = {{ {BUCKET}, unit = 'cost', retry_after = 'spread', retry_after_format = '{format}' }}
             clients.a = {{ arrival = 'once', count = 300, retry.max_attempts = 2 }}"
        );
        let (record, rows) = simulate_attempts(&variant(&text, &[]), 1);
        assert_eq!(record.trial.clients.all.tally.succeeded, 300, "{format}");
        let last = rows.iter().map(|row| row.sent).max().unwrap().secs();
        assert_near(last, (spent(&record).admitted as f64 - 20_000.0) / 10_000.0, 1.5);
    }
}

#[test]
fn capacity_is_the_limits_rate_over_the_mean_cost_at_any_service() {
    let calls = "duration = '10s'\nrequests = { a.cost = 100, b.cost = '1000..3000' }
        clients.a = { arrival = 'poisson', rate = '100/s', mix = { a = '75%', b = '25%' } }";
    let limit = format!("limits.t = {{ {BUCKET}, unit = 'cost' }}");
    for (server, requests) in
        [(limit.clone(), 1.0), (format!("backend.uses.llm.times = 2\nservices.llm.{limit}"), 2.0)]
    {
        let record = simulate(&variant(&format!("{calls}\n{server}"), &[]), 1);
        let capacity = record.trial.server.as_ref().unwrap().totals.capacity.unwrap();
        assert_near(capacity, 10_000.0 / 575.0 / requests, 1e-6);
        assert_near(spent(&record).admitted as f64, 120_000.0, 3000.0);
    }
}

#[test]
fn a_throttle_at_the_limits_rate_uses_all_of_it_and_is_never_refused() {
    let text = format!(
        "duration = '60s'\nrequests.chat.cost = '100..9000'\nlimits.a = {{ {BUCKET}, unit = 'cost' }}
         clients.a = {{ arrival = 'loop', count = 30, throttle = {{ kind = 'rate', unit = 'cost', rate = '10000/s' }} }}"
    );
    for (burst, ahead) in [(1, 0.0..9000.0), (20_000, 11_000.0..20_001.0)] {
        let paced = variant(&text, &[&format!("clients.a.throttle.burst={burst}")]);
        let record = simulate(&paced, 1);
        assert_eq!(figure(&paced, &record, "http_429"), 0.0);
        assert!(ahead.contains(&(spent(&record).admitted as f64 - 600_000.0)), "{burst}");
    }
}

#[test]
fn shards_divide_a_throttle_on_cost_only_where_it_lets_many_calls_through() {
    let text = "duration = '5s'\nrequests.chat.cost = '10..30'
        limits.a = { kind = 'spend', unit = 'cost', limit = 4e9 }
        clients.a = { arrival = 'loop', count = 20, throttle = { kind = 'rate', unit = 'cost', rate = '9000/s' } }";
    let shards = || "1/2".parse::<Shard>().unwrap().all();
    let whole = variant(text, &[]);
    let each = shards().map(|it| spent(&simulate(&whole.for_shard(it).unwrap(), 1)).admitted);
    assert_near(each.sum::<u64>() as f64, 45_000.0, 60.0);
    let dearer = variant(text, &["requests.chat.cost=100..300"]);
    assert!(shards().all(|shard| dearer.for_shard(shard).is_err()));
}

#[test]
fn a_call_that_can_never_fit_is_counted_as_such_gets_no_hint_and_is_found_by_check() {
    let text = format!(
        "duration = '20s'\nrequests = {{ whole.cost = 20000, over.cost = 20001 }}
         limits.a = {{ {BUCKET}, unit = 'cost' }}
         clients.a = {{ arrival = 'once', request = 'whole' }}
         clients.b = {{ arrival = 'once', request = 'over', retry = {{ max_attempts = 3, base = '7ms' }} }}"
    );
    let stubborn = variant(&text, &[]);
    let (record, rows) = simulate_attempts(&stubborn, 1);
    let expected = CostCount { admitted: 20_000, allowance: 20_000, too_large: 3, largest: 20_001 };
    assert_eq!(spent(&record), expected);
    assert_eq!(rows.iter().map(|row| row.sent).max(), Some(Nanos::from_millis(21)));
    let reading = variant(&text, &["clients.b.retry.reads_body=true"]);
    assert_eq!(spent(&simulate(&reading, 1)).too_large, 1);

    let found = lints(&stubborn);
    assert!(found[0].kind == LintKind::NeverFits && found[0].problem.contains("100% of `over`"));
    assert!(lints(&variant(&text, &["limits.a.groups=['a']"])).is_empty());
}
