//! `run` against the built-in server. Only counts and lower bounds on time are asserted, so that
//! a slow host cannot fail them.
#![cfg(unix)]

mod process;
mod support;

use process::{Bench, Row, number};

const HERD: &str = r#"
duration = "4s"
[clients.app]
count = 60
arrival = "once"
within = "200ms"
retry = { max_attempts = 2 }
[limits.edge]
kind = "spend"
limit = 25
retry_after = "1s"
"#;

fn columns<const N: usize>(row: &Row, names: [&str; N]) -> [f64; N] {
    names.map(|name| number(row, name))
}

#[test]
fn the_server_sees_exactly_the_attempts_that_clients_count_in_every_connection_mode() {
    let modes = ["pooled", "per_client", "per_attempt"]
        .map(|mode| format!("[variants.{mode}]\nclients.app.connection = \"{mode}\"\n"));
    let bench = Bench::new(&format!("{HERD}{}", modes.concat()));
    bench.run(&["--attempts"]);
    let (summary, series) = (bench.rows("summary.csv"), bench.rows("timeseries.csv"));
    for row in &summary {
        let counts = columns(
            row,
            ["calls", "succeeded", "gave_up", "unfinished", "attempts", "received", "http_429"],
        );
        assert_eq!(counts, [60.0, 25.0, 35.0, 0.0, 95.0, 95.0, 70.0], "{}", row["variant"]);
    }
    assert!(number(&summary[0], "connections_opened") <= 60.0);
    assert_eq!([1, 2].map(|variant| number(&summary[variant], "connections_opened")), [60.0, 95.0]);
    assert_eq!(bench.rows("attempts.csv").len(), 3 * 95);
    for (bins, row) in series.chunks(40).zip(&summary) {
        assert!(bins.iter().all(|bin| bin["variant"] == row["variant"]));
        assert_eq!(bins.iter().map(|bin| number(bin, "attempts")).sum::<f64>(), 95.0);
    }
    assert_eq!(series.len(), 3 * 40);
}

#[test]
fn a_live_run_spends_the_same_costs_as_a_simulation() {
    // What fits these limits depends on no timing.
    let bench = Bench::new(
        "duration = '2500ms'\nrequests.chat.cost = 'lognormal(800, 6000)'
         clients.app = { arrival = 'constant', rate = '20/s', until = '1500ms', throttle = { kind = 'rate', unit = 'cost', rate = '1e6/s' } }
         limits.size = { kind = 'token_bucket', unit = 'cost', rate = '1e9/s', burst = 2000 }
         limits.day = { kind = 'quota', unit = 'cost', limit = 1e6, window = '1h' }",
    );
    bench.run(&[]);
    let simulated = support::simulate(&support::variant(&bench.text("scenario.toml"), &[]), 1);
    let limits = simulated.trial.server.unwrap().limits;
    assert!(limits[0].cost.unwrap().too_large > 0 && limits[1].cost.unwrap().admitted > 10_000);
    for limit in limits {
        let rows = bench.rows("layers.csv");
        let row = rows.iter().find(|row| row["layer"] == limit.path).unwrap();
        let cost = limit.cost.unwrap();
        assert_eq!(
            columns(row, ["admitted_cost", "too_large"]),
            [cost.admitted as f64, cost.too_large as f64]
        );
    }
}

#[test]
fn every_form_of_hint_crosses_the_wire() {
    let formats = ["seconds", "date", "ms"].map(|format| {
        format!("[variants.{format}]\nlimits.edge.retry_after_format = \"{format}\"\n")
    });
    let bench = Bench::new(&format!("{HERD}{}", formats.concat()));
    bench.run(&["--attempts", "--set", "limits.edge.retry_after=1250ms", "--set", "duration=5s"]);
    let attempts = bench.rows("attempts.csv");
    let retries: Vec<&Row> = attempts.iter().filter(|row| row["attempt"] == "2").collect();
    assert_eq!(retries.len(), 3 * 35);
    for retry in retries {
        let first = attempts
            .iter()
            .find(|row| row["variant"] == retry["variant"] && row["call"] == retry["call"])
            .unwrap();
        let (sent, wait) =
            (number(retry, "sent_s"), number(retry, "sent_s") - number(first, "done_s"));
        match retry["variant"].as_str() {
            "seconds" => assert!((wait - 2.0).abs() < 1e-6, "{wait}"),
            "ms" => assert!((wait - 1.25).abs() < 1e-6, "{wait}"),
            _ => assert!(sent.fract() == 0.0 && sent >= number(first, "sent_s") + 1.25, "{sent}"),
        }
    }
}

#[test]
fn arrivals_are_the_simulators_own_and_hold_through_a_stall() {
    let scenario = r#"
        duration = "2s"
        [clients.app]
        arrival = "poisson"
        rate = "100/s"
        [events.stall]
        at = "0s"
        set.backend.stalled = true
    "#;
    let arrivals = |command| {
        let bench = Bench::new(scenario);
        bench.start(command, &["--attempts"]).wait();
        let mut rows = bench.rows("attempts.csv");
        assert!(rows.len() > 150 && rows.iter().all(|row| row["outcome"] == "unfinished"));
        assert_eq!(number(&bench.rows("summary.csv")[0], "received"), rows.len() as f64);
        rows.sort_by_key(|row| number(row, "call") as u32);
        rows
    };
    assert_eq!(arrivals("run"), arrivals("sim"));
}

#[test]
fn work_goes_on_after_a_timeout_and_an_idempotency_key_does_it_once() {
    let bench = Bench::new(
        r#"
        duration = "5s"
        [clients.app]
        count = 10
        arrival = "once"
        timeout = "1s"
        retry = { max_attempts = 2, backoff = "constant", base = "1s" }
        [backend]
        service = "1500ms"
        [variants.plain]
        [variants.keyed]
        clients.app.idempotency_key = true
        "#,
    );
    bench.run(&[]);
    let figures =
        |row| columns(row, ["succeeded", "timeouts", "served", "duplicate_effects", "replayed"]);
    let summary = bench.rows("summary.csv");
    assert_eq!(figures(&summary[0]), [0.0, 20.0, 20.0, 10.0, 0.0]);
    assert_eq!(figures(&summary[1]), [10.0, 10.0, 10.0, 0.0, 10.0]);
}

#[test]
fn the_server_can_hang_up_on_one_request_or_on_everyone() {
    let bench = Bench::new(
        r#"
        duration = "3s"
        [clients.app]
        count = 20
        arrival = "once"
        reconnect = "0s"
        [variants.nginx-444]
        maintenance = { active = true, status = 444 }
        [variants.dropped]
        events.drop = { at = "1500ms", drop_connections = true }
        [variants.spend-limit]
        limits.money = { kind = "spend", limit = 0 }
        clients.app.retry = { max_attempts = 5, reads_body = true }
        "#,
    );
    bench.run(&[]);
    let summary = bench.rows("summary.csv");
    assert_eq!(columns(&summary[0], ["attempts", "resets"]), [20.0, 20.0]);
    assert_eq!(columns(&summary[1], ["calls", "succeeded"]), [40.0, 40.0]);
    assert_eq!(columns(&summary[2], ["attempts", "gave_up_payment"]), [20.0, 20.0]);
}

#[test]
fn a_generator_that_falls_behind_says_so_and_exits_3() {
    let bench =
        Bench::new("duration = \"4s\"\n[clients.app]\narrival = \"constant\"\nrate = \"200/s\"");
    let running = bench.start("run", &[]);
    running.wait_for_bins(1);
    running.signal("STOP");
    std::thread::sleep(std::time::Duration::from_millis(600));
    running.signal("CONT");
    let ended = running.wait();
    assert_eq!(ended.code, Some(3), "{ended:?}");
    assert!(ended.stderr.contains("--sequential"), "{ended:?}");
    let row = &bench.rows("summary.csv")[0];
    assert_eq!((row["valid"].as_str(), &bench.run_json()["valid"]), ("false", &false.into()));
    // The calls that were due meanwhile are all there, and their wait is in the latency.
    assert_eq!(number(row, "calls"), 800.0);
    assert!(number(row, "call_max_ms") > 500.0 && number(row, "lateness_p99_ms") > 50.0);
}

#[test]
fn variants_that_do_not_fit_together_run_in_turn_and_one_that_cannot_fit_is_refused() {
    let scenario = format!("{HERD}[variants.a]\n[variants.b]");
    let args = ["--set", "clients.app.connection=per_client", "--set", "duration=1s"];
    let bench = Bench::new(&scenario);
    let ended = bench.start_after("ulimit -n 200", "run", &args).wait();
    assert!(ended.stderr.contains("run in turn"), "{ended:?}");
    assert!(
        bench
            .rows("summary.csv")
            .iter()
            .all(|row| columns(row, ["calls", "local_errors"]) == [60.0, 0.0])
    );

    let bench = Bench::new(&scenario);
    let ended = bench.start_after("ulimit -n 100", "run", &args).wait();
    assert!(ended.code == Some(2) && ended.stderr.contains("ulimit -n"), "{ended:?}");
    assert!(!bench.path("out").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn the_first_command_works_on_a_small_host() {
    let bench = Bench::new(herdsim::scenario::library::scenario("fixed-vs-jittered").unwrap().text);
    let one_core = "taskset -pc $(sed -n 's/^Cpus_allowed_list:\\s*\\([0-9]*\\).*/\\1/p' /proc/self/status) $$";
    for limits in ["ulimit -n 1024; ulimit -v 524288", "true"] {
        _ = std::fs::remove_dir_all(bench.path("out"));
        let ended = bench
            .start_after(&format!("{limits}; {one_core}"), "run", &["--set", "duration=2s"])
            .wait();
        assert!(ended.stderr.contains("run in turn"), "{ended:?}");
        let summary = bench.rows("summary.csv");
        assert!(
            summary.len() == 4
                && summary
                    .iter()
                    .all(|row| columns(row, ["calls", "local_errors"]) == [2000.0, 0.0])
        );
    }
}

#[test]
fn seeds_run_one_after_another_and_several_threads_can_send() {
    let bench = Bench::new(HERD);
    bench.run(&[
        "--seeds",
        "2",
        "--threads",
        "3",
        "--set",
        "clients.app.retry=none",
        "--set",
        "duration=1500ms",
    ]);
    let summary = bench.rows("summary.csv");
    assert_eq!(
        summary
            .iter()
            .map(|row| columns(row, ["seed", "received", "succeeded"]))
            .collect::<Vec<_>>(),
        [[1.0, 60.0, 25.0], [2.0, 60.0, 25.0]]
    );
    assert_eq!(bench.rows("timeseries.csv").len(), 2 * 15);
}

#[test]
fn a_loop_with_no_delay_runs_live_though_it_cannot_be_simulated() {
    let scenario = "duration = \"1s\"\n[clients.app]\ncount = 2\narrival = \"loop\"";
    let bench = Bench::new(scenario);
    bench.run(&[]);
    assert!(number(&bench.rows("summary.csv")[0], "succeeded") > 2.0);
    let ended = Bench::new(scenario).start("sim", &[]).wait();
    assert!(ended.code == Some(2) && ended.stderr.contains("clients.app.think"), "{ended:?}");
}

#[test]
fn a_kind_and_a_deadline_cross_the_wire_and_go_down_the_graph() {
    // Without its deadline, the one worker would wait for the stalled database for ever.
    let bench = Bench::new(
        r#"
        duration = "4s"
        requests = { read = {}, write = {} }
        clients.writer = { arrival = "once", request = "write", timeout = "500ms" }
        clients.readers = { arrival = "once", count = 9, start = "1s", request = "read" }
        backend = { workers = 1, pass_deadline = true, uses.db.requests = ["write"] }
        services.db.stalled = true
        "#,
    );
    bench.run(&[]);
    assert_eq!(columns(&bench.rows("summary.csv")[0], ["succeeded", "gave_up"]), [9.0, 1.0]);
}

#[test]
fn connected_clients_meet_a_deploy_and_a_limit_as_in_the_simulator() {
    let scenario = "duration = '4s'
        backend = { count = 2, restart_delay = '100ms' }
        limits.bill = { kind = 'spend', limit = 70, groups = ['sse'] }
        events.release = { at = '500ms', deploy = { batch = 'all', surge = true, drain = '300ms' } }
        [clients]
        ws = { arrival = 'connected', count = 100, reconnect = '1s..1500ms' }
        sse = { arrival = 'connected', count = 100, reconnect = '1s', protocol = 'sse' }";
    for command in ["sim", "run"] {
        let bench = Bench::new(scenario);
        bench.start(command, &["--seeds", "1"]).wait();
        let row = &bench.rows("summary.csv")[0];
        let names = ["disconnects", "attempts", "received", "stranded", "connected_share"];
        assert_eq!(columns(row, names), [200.0, 200.0, 200.0, 30.0, 0.85], "{command}");
        // The server still counts the connections that were open at the end.
        assert!((1.0..1.3).contains(&number(row, "connection_skew")), "{command}");
    }
}
