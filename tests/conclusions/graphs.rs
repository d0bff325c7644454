//! What is concluded of services and of kinds of request.

use std::collections::HashMap;

use serde_json::json;

use super::{Ran, support};

const SHARED_DATABASE: &str = include_str!("../../scenarios/shared-database.toml");

/// Constant arrivals and fixed times, so that Little's law gives each figure.
const CHAIN: &str = r#"duration = "10s"
clients.app = { arrival = "constant", rate = "100/s", timeout = "1s" }
backend = { workers = 10, service = "5ms", uses.db = {} }
services.db = { workers = 4, service = "20ms" }
"#;

/// Three kinds that never meet, each of which a variant can make fail or slow.
const KINDS: &str = r#"duration = "20s"
requests = { pay.priority = "critical", browse = {}, ads.priority = "sheddable" }
clients.app = { arrival = "constant", rate = "150/s", mix = { pay = "20%", browse = "40%", ads = "40%" } }
backend.service = "1ms"
"#;

type Row = HashMap<String, String>;

fn row(ran: &Ran, file: &str, key: &str, name: &str) -> Row {
    ran.rows(file).into_iter().find(|row| row[key] == name).unwrap()
}

#[track_caller]
fn assert_near(row: &Row, column: &str, expected: f64) {
    let found: f64 = row[column].parse().unwrap();
    assert!((found - expected).abs() <= 0.02 * expected, "{column} is {found}, not {expected}");
}

#[test]
fn each_service_has_the_load_that_littles_law_gives_and_the_bottleneck_is_named() {
    let ran = Ran::of(CHAIN, "sim --seeds=1 --details");
    let [api, db] = ["backend", "db"].map(|name| row(&ran, "services.csv", "service", name));
    assert_near(&api, "busy_share", 100.0 * 0.005 / 10.0);
    assert_near(&api, "blocked_share", 100.0 * 0.020 / 10.0);
    assert_near(&db, "busy_share", 100.0 * 0.020 / 4.0);
    assert_near(&db, "amplification", 1.0);
    assert_eq!([&db["blocked_share"], &db["queue_p99_ms"], &db["wasted_share"]], ["0"; 3]);
    assert_eq!([&db["bottleneck"], &api["bottleneck"]], ["services.db.workers", ""]);
    assert_eq!(ran.number("capacity_per_s"), 4.0 / 0.020);
    ran.says("200/s, set by `services.db.workers`").never_says("pile up");
}

#[test]
fn amplification_counts_retries_but_not_fan_out_or_cache_misses() {
    let amplification = |more: &str| {
        let ran = Ran::of(CHAIN, &format!("sim --seeds=1 --set=services.db.service=1ms {more}"));
        row(&ran, "services.csv", "service", "db")
    };
    let retries = "--set=services.db.error_rate=100% --set=backend.uses.db.retry={max_attempts=3,backoff='none'}";
    assert_near(
        &amplification(&format!("--set=backend.uses.db.fanout=2 {retries}")),
        "amplification",
        3.0,
    );
    let misses =
        "--set=backend.cache={keys=500,miss='0s',warm=false} --set=backend.uses.db.on=cache_miss";
    assert_near(&amplification(misses), "amplification", 1.0);
    let ramp = "--set=events.more={at='5s',set.backend.uses.db.times=4}";
    assert_near(&amplification(ramp), "amplification", 1.0);
}

#[test]
fn the_counts_of_kinds_and_of_bins_add_up_in_both_engines() {
    let text = r#"duration = "2s"
        requests = { login.then = "browse", browse = {}, search = {} }
        [clients.app]
        arrival = "poisson"
        rate = "100/s"
        mix = { login = "30%", browse = "40%", search = "30%" }
        timeout = "60ms"
        retry = { max_attempts = 3, base = "50ms" }
        breaker = { min_samples = 30, failure_ratio = "45%", open_for = "100ms" }
        [clients.batch]
        arrival = "constant"
        rate = "50/s"
        request = "search"
        in_flight.max = 1
        [backend]
        uses.db = {}
        [services.db]
        workers = 4
        queue = 1
        error_rate = "20%"
        service = "exp(25ms)""#;
    for command in ["sim --seeds=1", "run --seeds=1"] {
        let ran = Ran::of(text, command);
        let sum = |file: &str, column: &str, only: Option<(&str, &str)>| -> u64 {
            let rows = ran.rows(file).into_iter();
            let rows = rows.filter(|row| only.is_none_or(|(key, name)| row[key] == name));
            rows.map(|row| row[column].parse::<u64>().unwrap()).sum()
        };
        assert!(ran.number("retries") > 0.0 && ran.number("gave_up_throttle") > 0.0);
        for column in herdsim::model::clients::ClientTally::NAMES {
            let total = sum("summary.csv", column, None);
            assert_eq!(sum("requests.csv", column, None), total, "{column}");
            let only = Some(("request", "search"));
            assert_eq!(
                sum("group_timeseries.csv", column, only),
                sum("requests.csv", column, only)
            );
        }
        for level in ["waiting", "in_flight"] {
            assert_eq!(
                sum("group_timeseries.csv", level, None),
                sum("timeseries.csv", level, None)
            );
        }
        let db = Some(("service", "db"));
        for column in ["received", "succeeded", "refused", "failed", "abandoned"] {
            assert_eq!(sum("service_timeseries.csv", column, db), sum("services.csv", column, db));
        }
        assert_eq!(sum("edges.csv", "attempts", None), sum("services.csv", "received", db));
    }
}

#[test]
fn a_slow_kind_is_not_late_when_idle_and_does_not_excuse_a_quick_one() {
    let text = r#"duration = "40s"
        requests = { page = {}, export = {} }
        clients.app = { arrival = "constant", rate = "100/s", mix = { page = "99.1%", export = "0.9%" } }
        backend = { service = "10ms", requests.export.service = "3s" }"#;
    let idle = Ran::of(text, "sim --seeds=1 --details");
    assert_eq!([idle.cell("on_time_share"), idle.cell("unhealthy_s")], ["1", "0"]);
    idle.says("within 1 s for page").says("within 15 s for export");

    let slow = Ran::sim(text, "--seeds=1 --set=events.slow={at='5s',set.backend.service='2s'}");
    assert_eq!(slow.findings().recovery()["parts"], json!([{ "request": "page" }]));
    let strict = Ran::of(text, "sim --seeds=1 --set=requests.export.recovery.within=2s");
    assert_eq!(row(&strict, "requests.csv", "request", "export")["on_time_share"], "0");
}

#[test]
fn a_rare_kind_that_fails_is_not_hidden_by_the_rest_and_an_abuser_does_not_speak_for_a_kind() {
    let text = r#"duration = "30s"
        requests = { page = {}, pay = {} }
        clients.app = { arrival = "constant", rate = "300/s", mix = { page = "99.5%", pay = "0.5%" } }
        clients.bot = { arrival = "constant", rate = "100/s", request = "page", judged = false }
        limits.bots = { kind = "token_bucket", rate = "1/s", burst = 1, groups = ["bot"] }"#;
    let sound =
        Ran::of(text, "sim --seeds=1 --set=expect.groups.bot.requests.page.recovered=false");
    assert_eq!(row(&sound, "requests.csv", "request", "page")["recovered"], "true");
    assert_eq!((sound.code, sound.cell("recovered")), (0, "true".into()));
    let failing = Ran::sim(text, "--seeds=1 --set=backend.requests.pay.error_rate=100%").findings();
    assert_eq!(failing.recovery()["parts"], json!([{ "request": "pay" }]));
}

#[test]
fn calls_are_given_up_only_for_those_of_a_higher_priority() {
    let verdict = |a: &str, b: &str| {
        let variants = format!(
            "[variants.a]\nbackend.requests = {{ {a} }}\n[variants.b]\nbackend.requests = {{ {b} }}"
        );
        Ran::of(
            &format!("{KINDS}recovery.within = '1s'\n{variants}"),
            "sim --seeds=3 --format=json",
        )
        .findings()
    };
    let fails = |kind: &str, percent: f64| format!("{kind}.error_rate = '{percent}%'");
    let shed = verdict(&fails("pay", 10.0), &fails("ads", 90.0));
    assert_eq!(shed.winner().unwrap(), "b");
    shed.has(json!({ "kind": "gain", "column": "requests.pay.success_share" }));
    shed.has(json!({ "kind": "cost", "column": "requests.ads.success_share" }));
    for (a, b, winner) in [
        (fails("ads", 90.0), fails("pay", 10.0), Some("a")),
        (fails("browse", 10.0), fails("ads", 90.0), Some("b")),
        (fails("pay", 20.0), fails("browse", 30.0), Some("b")),
        // Out of all proportion to what it saves.
        (fails("pay", 6.0), fails("browse", 95.0), None),
        // Late calls are saved too.
        ("pay.service = '0s..4s'".into(), fails("ads", 90.0), Some("b")),
    ] {
        assert_eq!(verdict(&a, &b).winner(), winner, "{a} against {b}");
    }
}

#[test]
fn a_variant_with_an_easier_mix_is_not_ranked() {
    let variants = "[variants.a]\n[variants.b]\nclients.app.mix = { browse = '80%', ads = '0%' }";
    let found = Ran::sim(&format!("{KINDS}{variants}"), "--seeds=1").findings();
    found.has(json!({ "variant": "b", "reason": { "unlike": { "mismatch": "work" } } }));
}

#[test]
fn the_verdict_finds_the_trouble_where_it_was_put() {
    let text = r#"duration = "10s"
        clients.app = { arrival = "constant", rate = "100/s", timeout = "1s" }
        backend = { workers = 20, service = "1ms", uses = { auth = {}, db = {} } }
        services.auth = { workers = 2, service = "5ms" }
        services.db = { workers = 4, service = "20ms" }"#;
    let with = |set: &str, more: &str| {
        let text = format!("{text}\nevents.fault = {{ at = '2s', set = {{ {set} }} }}");
        Ran::sim(&text, &format!("--seeds=2 {more}")).findings()
    };
    for (set, more, service, state) in [
        ("services.db.slowdown = 5", "", "db", "busy"),
        ("services.db.slowdown = 5", "--set=backend.holds_worker=false", "db", "busy"),
        ("services.auth.stalled = true", "", "auth", "stalled"),
        ("services.auth.down = 1", "", "auth", "down"),
        ("services.db.error_rate = '100%'", "", "db", "fails"),
        ("backend.service = '500ms'", "", "backend", "busy"),
    ] {
        with(set, more).has(json!({ "root": { "service": service, "state": state } }));
    }
    let pool = json!({ "service": "backend", "state": "pool_full", "pool": "db" });
    with("backend.uses.db.pool = 1", "").has(json!({ "root": pool }));
    // The trouble is in front of a graph that is busy but well.
    let gateway = "--set=hops.gate.limits.all={kind='token_bucket',rate='100/s',burst=5} --set=services.db.service=38ms";
    with("clients.app.rate = '200/s'", gateway)
        .has(json!({ "kind": "failures", "limit": "hops.gate.limits.all" }))
        .lacks(json!({ "kind": "trouble" }));
    let over = with("services.db.stalled = true", "--set=events.fault.for=2s");
    assert_eq!(over.has(json!({ "root": { "service": "db" } })).recovery()["state"], "recovers");
}

#[test]
fn the_way_to_the_trouble_leads_through_a_service_that_has_some_workers_free() {
    let shop = std::fs::read_to_string(support::data("acceptance/shop.toml")).unwrap();
    let found = Ran::sim(&shop, "--seeds=2 --variant=today --set=duration=45s").findings();
    found.has(json!({ "root": { "service": "db" }, "queue": { "service": "backend" } }));
}

#[test]
fn expectations_reach_kinds_and_services_and_a_wrong_name_is_bad_input() {
    let expecting = |condition: &str| {
        Ran::of(&format!("{CHAIN}requests.browse = {{}}\nexpect.{condition}"), "sim --seeds=1")
    };
    for (condition, code, words) in [
        ("services.db.busy_share = '45%..55%'", 0, "stays healthy"),
        ("requests.browse.success_share = '100%'", 0, "stays healthy"),
        ("services.db.amplification = '> 2'", 1, "expected services.db.amplification > 2"),
        ("services.dbb.received = 1", 2, "no service named `dbb`"),
        ("requests.brose.calls = 1", 2, "no kind of request named `brose`"),
        ("services.db.recovered = true", 2, "not a column of a service"),
        ("busy_share = '1%'", 2, "not a summary column"),
    ] {
        assert_eq!(expecting(condition).says(words).code, code, "{condition}");
    }
}

#[test]
fn a_saved_graph_opens_whole_and_one_that_lacks_rows_is_refused() {
    let ran = Ran::of(SHARED_DATABASE, "sim --seeds=1 --variant=today");
    let herdsim = || support::herdsim(ran.folder.path());
    herdsim().args(["compare", "out", "out", "--out=both"]).assert().success();
    let (out, variant) = (ran.folder.path().join("out"), &support::variant(SHARED_DATABASE, &[]));
    let (saved, made) = (herdsim::results::open(&out).unwrap(), support::simulate(variant, 1));
    let (read, recorded) = (&saved.variants[0].series.services, &made.series.services);
    assert_eq!(read.len(), 300);
    for (read, recorded) in read.iter().flatten().zip(recorded.iter().flatten()) {
        assert_eq!((read.stats.tally, read.queued), (recorded.stats.tally, recorded.queued));
        assert!((read.stats.time.blocked - recorded.stats.time.blocked).abs() < 1e-6);
    }
    assert!(
        ["graph.svg", "services.svg", "queues.svg"].iter().all(|it| ran
            .folder
            .path()
            .join("both")
            .join(it)
            .exists())
    );

    let rows = ran.file("service_timeseries.csv");
    std::fs::write(
        out.join("service_timeseries.csv"),
        rows.split_inclusive('\n').take(50).collect::<String>(),
    )
    .unwrap();
    assert!(
        herdsim::results::open(&out).unwrap_err().to_string().contains("service_timeseries.csv")
    );
}

#[test]
fn advice_cures_retries_in_two_layers() {
    let text = r#"duration = "14s"
        clients.app = { arrival = "poisson", rate = "60/s", timeout = "1s", retry = { max_attempts = 3, backoff = "none" } }
        backend.uses.db = { pool = 40, timeout = "200ms", retry = { max_attempts = 3, backoff = "none" } }
        services.db = { workers = 2, service = "exp(20ms)" }
        events.stall = { at = "2s", for = "2s", set.services.db.stalled = true }
        "#;
    let advised = Ran::of(text, "advise --seeds=2 --no-tune").file("advised.toml");
    let again = Ran::of(&advised, "sim --seeds=1").rows("summary.csv");
    assert_eq!([&again[0]["recovered"], &again[1]["recovered"]], ["false", "true"]);
}

/// An optional dependency hangs for good. A timeout of 100 ms holds 10.5 of the 20 threads.
const HUNG: &str = r#"duration = "30s"
clients.app = { arrival = "constant", rate = "100/s", timeout = "2s" }
backend = { workers = 20, service = "5ms", uses.recs.on_failure = "ignore" }
services.recs = { workers = 4, service = "20ms" }
events.hang = { at = "10s", set.services.recs.stalled = true }
"#;

#[test]
fn a_dependency_that_hangs_gets_a_cure_whose_price_is_the_calls_that_are_dropped() {
    let advised = Ran::of(HUNG, "advise --seeds=2 --no-tune").file("advised.toml");
    let found = Ran::sim(&advised, "--seeds=2").findings();
    // It hangs for two thirds of the run.
    crate::assert_near(found.change("cost", "optional_lost_share")[0], 2.0 / 3.0, 0.05);
    // The slowest 1% of 3,000 requests are the first 30 that came after the threads ran out.
    let backend = row(&Ran::of(HUNG, "sim --seeds=1"), "services.csv", "service", "backend");
    assert_near(&backend, "queue_p99_ms", 19_500.0);
}

#[test]
fn a_pool_that_is_the_bottleneck_is_widened_and_threads_that_wait_are_not_idle() {
    let text = CHAIN.replace("uses.db = {}", "uses.db.pool = 1");
    let advised = Ran::of(&text, "advise --seeds=2 --no-tune").advised();
    let changes = herdsim::study::settings::changes(&advised[0].stored(), &advised[1].stored());
    assert!(changes.iter().any(|change| change.0 == "backend.uses.db.pool"), "{changes:?}");
    let idle = Ran::of(CHAIN, "sim --seeds=1 --set=services.db.workers=100").number("idle_share");
    assert!((idle - (1.0 - 100.0 * 0.025 / 10.0)).abs() < 0.01, "{idle}");
}

#[test]
fn a_price_names_whose_calls_a_winner_loses_and_the_workers_that_it_adds() {
    let text = r#"duration = "20s"
    requests = { pay.priority = "critical", bot.priority = "sheddable" }
    clients.app = { arrival = "poisson", rate = "600/s", mix = { pay = "20%", bot = "80%" } }
    backend = { workers = 2, queue = 4, service = "5ms" }
    variants.fifo = {}
    "#;
    let with = |b: &str| Ran::sim(&format!("{text}variants.b.backend.{b}"), "--seeds=3").findings();
    with("queue_policy = 'priority'")
        .has(json!({ "kind": "gain", "variant": "b", "column": "requests.pay.success_share" }))
        .has(json!({ "kind": "cost", "variant": "b", "column": "requests.bot.success_share" }));
    let [more, fewer] = with("count = 3").change("cost", "services.backend.fleet_worker_s");
    crate::assert_near(more / fewer, 3.0, 1e-9);
}

#[test]
fn refusals_that_begin_with_a_fault_are_not_told_of_the_whole_run() {
    let text = "duration = '120s'
        clients.app = { arrival = 'poisson', rate = '30/s', retry.max_attempts = 3 }
        backend = { workers = 10, queue = 100, service = '100ms' }
        events.window = { at = '20s', for = '30s', set.maintenance.active = true }";
    let found = Ran::sim(text, "--seeds=3").findings();
    found.lacks(json!({ "kind": "trouble", "from_s": 0 }));
    found.has(json!({ "kind": "failures", "failure": { "status": 503 } }));
}
