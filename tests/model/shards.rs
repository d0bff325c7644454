//! Shards against the run of one process. A server that is never busy treats each attempt by the
//! attempt's own randomness, so simulated shards must add up to exactly that run.

use herdsim::metrics::{
    AttemptRow, BinMerger, ClientStats, GroupStats, Health, Record, Series, ShardTrial, TrialMerger,
};
use herdsim::model::settings::Shard;
use herdsim::scenario::Variant;
use herdsim::units::Nanos;

use crate::harness::assert_near;
use crate::support::{simulate, simulate_attempts, variant};

fn shards(whole: &Variant, count: u32) -> Vec<Variant> {
    let first: Shard = format!("1/{count}").parse().unwrap();
    first.all().map(|shard| whole.for_shard(shard).unwrap()).collect()
}

fn merged(whole: &Variant, count: u32, seed: u64) -> Record {
    merged_from(&shards(whole, count), whole, seed)
}

fn merged_from(shards: &[Variant], whole: &Variant, seed: u64) -> Record {
    let sharding = |shard: &Variant| shard.plan.sharding.clone().unwrap();
    let mut merger = TrialMerger::new(&whole.plan, &sharding(&shards[0]), seed);
    let mut bins = Vec::from_iter((0..whole.plan.bins()).map(|_| BinMerger::default()));
    for shard in shards {
        let Record { trial, series, latency } = simulate(shard, seed);
        let saved = serde_json::to_vec(&ShardTrial::of(&trial, &latency)).unwrap();
        merger.add(sharding(shard).shard, serde_json::from_slice(&saved).unwrap());
        bins.iter_mut().zip(&series.clients).for_each(|(sum, bin)| sum.add(bin));
    }
    let (trial, latency) = merger.finish().unwrap();
    let clients = bins.iter_mut().map(BinMerger::take).collect();
    let mut record = Record { trial, latency, series: Series { clients, ..Series::default() } };
    record.measure(&whole.plan);
    record
}

#[test]
fn shards_make_the_calls_of_one_process_and_none_twice_for_every_kind_of_arrival() {
    let arrivals = [
        "arrival = 'once', count = 101, within = '2s'",
        "arrival = 'once', count = 2",
        "arrival = 'periodic', count = 30, every = '1s', within = '300ms'",
        "arrival = 'loop', count = 13, think = 'exp(200ms)', within = '1s'",
        "arrival = 'poisson', count = 50, rate = '100/s'",
        "arrival = 'poisson', rate = '100/s'",
        "arrival = 'constant', count = 9, rate = '100/s'",
        "arrival = 'constant', count = 2, rate = '100/s'",
        "arrival = 'trace', file = 'nginx-traces/15-many-keys-skewed.csv'",
        "arrival = 'trace', file = 'nginx-traces/02-steady-just-above.csv'",
    ];
    for arrival in arrivals {
        let faster = "events.faster = { at = '3s', set.clients.a.rate = '300/s' }";
        let faster = if arrival.contains("rate") { faster } else { "" };
        let text = format!(
            "duration = '5s'
             requests = {{ login.then = 'browse', browse = {{}} }}
             clients.first = {{ arrival = 'once', request = 'browse' }}
             clients.a = {{ {arrival}, mix = {{ login = '30%', browse = '70%' }}, preset = 'polite' }}
             backend = {{ service = 'exp(20ms)', error_rate = '20%' }}
             events.rush = {{ at = '2s', over = '1s', burst.a = 40 }}
             {faster}"
        );
        let whole = variant(&text, &["clients.a.budget=none", "clients.a.breaker=none"]);
        let key = |it: &AttemptRow| (it.group, it.client, it.attempt, it.sent, it.end);
        let mut expected = Vec::from_iter(simulate_attempts(&whole, 7).1.iter().map(key));
        expected.sort_unstable();
        assert!(expected.len() > 40, "{arrival}");
        for count in [1, 3, 4, 7] {
            let each = shards(&whole, count).into_iter().map(|it| simulate_attempts(&it, 7).1);
            let rows = each.collect::<Vec<_>>().concat();
            let mut sent = Vec::from_iter(rows.iter().map(key));
            sent.sort_unstable();
            assert!(sent == expected, "{arrival} on {count} shards");
            let mut numbers = Vec::from_iter(rows.iter().map(|it| (it.call, it.attempt)));
            numbers.sort_unstable();
            assert!(numbers.windows(2).all(|it| it[0] != it[1]), "{arrival} on {count} shards");
        }
    }
}

#[test]
fn each_shard_has_an_even_share_even_of_one_client_or_of_many_small_groups() {
    let groups = (0..8).map(|it| format!("clients.g{it}.arrival = 'once'\n"));
    let many = String::from_iter(groups);
    for (text, calls) in [(&*many, 2), ("clients.a = { arrival = 'constant', rate = '40/s' }", 10)]
    {
        for shard in shards(&variant(text, &["duration=1s"]), 4) {
            assert_eq!(simulate(&shard, 1).trial.clients.all.tally.calls, calls);
        }
    }
}

const OUTAGE: &str = "
    duration = '40s'
    recovery = { within = '1s', success = '95%' }
    backend = { service = 'exp(150ms)', error_rate = '1%' }
    events.down = { at = '10s', for = '5s', set.maintenance = { active = true, status = 429 } }
    expect.during.'12s..39.5s'.calls = '> 0'
    clients.open = { arrival = 'poisson', count = 2, rate = '60/s', retry.max_attempts = 3 }
    clients.closed = { arrival = 'loop', count = 21, think = '300ms', retry.max_attempts = 6 }
    clients.cron = { arrival = 'periodic', count = 150, every = '8s', timeout = '600ms' }";

const KINDS: &str = "
    requests = { read = {}, write = {} }
    clients.mixed = { arrival = 'poisson', count = 90, rate = '50/s', mix = { read = '80%', write = '20%' } }";

#[test]
fn a_merged_trial_has_every_figure_of_the_trial_of_one_process() {
    let of_kinds = ["open", "closed", "cron"].map(|it| format!("clients.{it}.request=read"));
    let with_kinds = variant(&format!("{OUTAGE}{KINDS}"), &of_kinds.each_ref().map(|it| &**it));
    for (whole, count, seed) in [(variant(OUTAGE, &[]), 4, 1), (with_kinds, 3, 2)] {
        let (one, all) = (simulate(&whole, seed), merged(&whole, count, seed));
        let parts = |it: &ClientStats| -> Vec<GroupStats> {
            [&[it.all.clone()][..], &it.groups, &it.kinds, &it.segments, &it.stretches].concat()
        };
        let (ours, theirs) = (parts(&all.trial.clients), parts(&one.trial.clients));
        assert_eq!(ours.len(), theirs.len());
        for (ours, theirs) in ours.into_iter().zip(theirs) {
            assert_near(ours.fairness.unwrap_or(9.0), theirs.fairness.unwrap_or(9.0), 1e-9);
            assert_eq!(GroupStats { fairness: theirs.fairness, ..ours }, theirs);
        }
        assert!(one.trial.clients.all.health.unwrap().unhealthy_seconds > 0);
        assert_eq!(all.trial.clients.most_throttled.len(), 10);
        assert_eq!(all.trial.clients.most_throttled, one.trial.clients.most_throttled);
        assert_eq!(all.latency, one.latency);
        assert!(all.series.clients == one.series.clients);
        let waves = |it: &Record| it.trial.herd.map(|it| (it.waves, it.wave_period));
        assert_eq!(waves(&all), waves(&one));
    }
}

#[test]
fn shards_that_did_not_know_within_are_judged_by_the_value_of_the_whole() {
    let text = "duration = '30s'\nclients.a = { arrival = 'poisson', count = 9, rate = '100/s' }
        backend.service = 'exp(300ms)'
        events.slow = { at = '5s', for = '5s', set.backend.slowdown = 8 }";
    let [strict, lax] = ["1.7s", "3.4s"].map(|within| {
        let whole = variant(text, &[&format!("recovery.within={within}")]);
        // As against a real target, where the default is known only after the run.
        let mut shards = shards(&whole, 4);
        shards.iter_mut().for_each(|shard| shard.plan.objectives[0].within = None);
        let judged = |it: Record| (it.trial.clients.all.on_time, it.trial.clients.all.health);
        let merged = judged(merged_from(&shards, &whole, 1));
        assert_eq!(merged, judged(self::merged(&whole, 4, 1)));
        // The order of calls within a step is estimated, which can decide whether a miss at the
        // very edge of the budget is the first breach.
        let outcome = |(on_time, health): (_, Option<Health>)| {
            (on_time, health.map(|it| Health { first_breach: None, ..it }))
        };
        assert_eq!(outcome(merged), outcome(judged(simulate(&whole, 1))));
        merged.0
    });
    assert!(strict < lax);
}

#[test]
fn trouble_that_each_shard_forgives_is_a_breach_of_the_whole() {
    // Forty calls fail: five on each shard, whose bucket holds ten, as does that of the whole.
    let whole = variant(
        "duration = '10s'\nclients.a = { arrival = 'constant', rate = '160/s' }
         events.down = { at = '9.5s', for = '250ms', set.maintenance.active = true }",
        &[],
    );
    let breach = |record: Record| record.trial.clients.all.health.unwrap().first_breach;
    assert!(shards(&whole, 8).iter().all(|shard| breach(simulate(shard, 1)).is_none()));
    let first = breach(merged(&whole, 8, 1)).unwrap();
    assert_near(first.secs(), 9.5 + 10.0 / 160.0, 0.01);
}

#[test]
fn what_a_group_shares_is_divided_so_that_the_shards_together_allow_the_same() {
    let failing = "retry.max_attempts = 2, budget";
    for (keys, attempts) in [
        ("in_flight = { max = 1117 }".into(), 1117),
        ("throttle = { kind = 'rate', rate = '1/h', burst = 1109 }".into(), 1109),
        (format!("{failing} = {{ kind = 'fixed', limit = 1010, window = '1m' }}"), 2003 + 1010),
        (
            format!("{failing} = {{ kind = 'bucket', capacity = 5055, cost = 5, refill = 1 }}"),
            2003 + 1011,
        ),
        (format!("{failing} = {{ kind = 'concurrent', max = 1006 }}"), 2003 + 1006),
        ("in_flight = { max = 1, scope = 'client' }".into(), 2003),
    ] {
        let text = format!(
            "duration = '20s'\nbackend = {{ service = '1s', error_rate = '100%' }}
             clients.a = {{ arrival = 'once', count = 2003, {keys} }}"
        );
        let whole = variant(&text, &[]);
        let sent = |record: Record| record.trial.clients.all.tally.attempts;
        assert_eq!([simulate(&whole, 1), merged(&whole, 3, 1)].map(sent), [attempts; 2], "{keys}");
    }
    let paced = variant(
        "duration = '2s'\nclients.a = { arrival = 'constant', rate = '5000/s', \
         throttle = { kind = 'rate', rate = '2000/s' } }",
        &[],
    );
    assert_eq!(merged(&paced, 4, 1).trial.clients.all.tally.attempts, 4000);
}

#[test]
fn the_smallest_division_that_is_allowed_moves_success_by_about_two_points_at_the_worst_load() {
    // Each is loaded to just what it allows. Two shards need 274.
    let retrying = "retry = { max_attempts = 2, backoff = 'none' }, budget";
    for (keys, errors) in [
        ("in_flight.max = 274".into(), "0%"),
        (format!("{retrying} = {{ kind = 'concurrent', max = 274 }}"), "100%"),
        (format!("{retrying} = {{ kind = 'fixed', limit = 274, window = '1s' }}"), "100%"),
        (format!("{retrying} = {{ kind = 'bucket', capacity = 274, refill = 1 }}"), "50%"),
        (format!("{retrying} = {{ kind = 'ratio', ratio = '50%', window = '2s' }}"), "50%"),
        ("deadline = '5s', throttle = { kind = 'rate', rate = '274/s' }".into(), "0%"),
    ] {
        let text = format!(
            "duration = '60s'\nbackend = {{ service = 'exp(1s)', error_rate = '{errors}' }}
             clients.a = {{ arrival = 'poisson', count = 100, rate = '274/s', {keys} }}"
        );
        let whole = variant(&text, &[]);
        let [one, all] = [simulate(&whole, 1), merged(&whole, 2, 1)].map(|record| {
            let tally = record.trial.clients.all.tally;
            [tally.succeeded, tally.attempts].map(|it| it as f64 / tally.calls as f64)
        });
        let apart = one.iter().zip(all).map(|(one, all)| (one - all).abs()).fold(0.0, f64::max);
        assert!(apart < 0.025, "{keys}: {one:?} and {all:?}");
    }
}

#[test]
fn a_division_that_would_change_the_result_is_refused_on_every_shard_with_what_would_work() {
    let open = "arrival = 'constant', rate = '80/s', retry.max_attempts = 2";
    let (many, own) = (format!("{open}, count = 8"), "scope = \"client\"");
    let trace = "arrival = 'trace', file = 'nginx-traces/15-many-keys-skewed.csv'";
    for (group, keys, cure, words) in [
        (&*many, "in_flight.max = 8", "in_flight.scope=client", "Run it without --shard"),
        (&many, "in_flight.max = 1600", "in_flight.max=5323", "allow 5,321. Use 4 shards"),
        (&many, "breaker.min_samples = 20", "breaker.scope=client", "by itself"),
        (&many, "budget = { kind = 'fixed', limit = 80, window = '1s' }", "budget.limit=6000", own),
        (&many, "budget = { kind = 'bucket', capacity = 500, refill = 1 }", "budget=none", own),
        (&many, "budget = { kind = 'concurrent', max = 16 }", "budget.scope=client", own),
        (&many, "budget = { kind = 'ratio', ratio = '20%', window = '10s' }", "rate=3000/s", own),
        (&many, "throttle = { kind = 'rate', rate = '50/s' }", "throttle.rate=6000/s", own),
        (&many, "throttle = { kind = 'adaptive', window = '10s' }", "throttle.scope=client", own),
        (open, "preset = 'polite', count = 2", "count=8", "8 clients or more"),
        (open, "first_request = 'login'", "count=8", "again on every shard"),
        (trace, "in_flight.max = 100000", "in_flight.scope=client", "uneven parts"),
    ] {
        let text = format!(
            "duration = '3s'\nrequests = {{ login = {{}}, read = {{}} }}
             clients.a = {{ {group}, request = 'read', {keys} }}"
        );
        let whole = variant(&text, &[]);
        for shard in "1/8".parse::<Shard>().unwrap().all() {
            let said = whole.for_shard(shard).unwrap_err().to_string();
            assert!(said.contains(words) && said.contains("clients.a."), "{keys}: {said}");
        }
        assert_eq!(shards(&whole, 1).len(), 1);
        assert_eq!(shards(&variant(&text, &[&format!("clients.a.{cure}")]), 8).len(), 8);
    }
}

#[test]
fn a_shard_that_is_missing_from_a_trial_leaves_it_partial_and_without_health() {
    let whole = variant(OUTAGE, &[]);
    let halves = shards(&whole, 2);
    let [first, second] = [0, 1].map(|it| halves[it].plan.sharding.clone().unwrap());
    let mut merger = TrialMerger::new(&whole.plan, &first, 1);
    let record = simulate(&halves[0], 1);
    merger.add(first.shard, ShardTrial::of(&record.trial, &record.latency));
    merger.add(second.shard, None);
    let (mut trial, _) = merger.finish().unwrap();
    trial.judge(&whole.plan);
    assert_eq!((trial.complete, trial.clients.elapsed), (false, Nanos::from_secs(40)));
    assert_eq!(trial.halted.as_deref(), Some("shard 2/2 has no results"));
    assert_eq!(trial.clients.all.health, None);
}

#[test]
fn connected_clients_add_up_over_shards() {
    let whole = variant(
        "duration = '20s'\nrequests = { open.then = 'sync', sync = {} }
         clients.a = { arrival = 'connected', count = 101, request = 'open', preset = 'socket.io', retry.max_attempts = 3 }
         backend = { service = 'exp(20ms)', error_rate = '50%' }
         events = { a = { at = '1s', drop_connections = true }, b = { at = '14s', drop_connections = true } }",
        &[],
    );
    let (one, three) = (simulate(&whole, 3), merged(&whole, 3, 3));
    let levels = |it: &Record| Vec::from_iter(it.series.clients.iter().map(|bin| bin.connected));
    assert_eq!(levels(&one), levels(&three));
    for column in ["disconnects", "stranded", "offline_s", "connected_share", "harm_share"] {
        let [one, three] = [&one, &three].map(|it| crate::support::figure(&whole, it, column));
        assert!(one > 0.0, "{column}");
        assert_near(three, one, 1e-6);
    }
}
