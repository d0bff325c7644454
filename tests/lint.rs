//! The lints of `herdsim check`. Each is shown beside the nearest setting that is sound.

mod support;

use herdsim::scenario::lint::lints;

const SOUND: &str = r#"duration = "10s"
clients.app = { count = 500, arrival = "once", timeout = "1s", retry = { max_attempts = 3 } }
limits.edge = { kind = "token_bucket", rate = "100/s", burst = 10, retry_after = "1s..5s" }
backend = { workers = 2, service = "10ms", queue = 150, retry_after = "1s..5s" }
"#;

fn names_in(text: &str, set: &[&str]) -> Vec<String> {
    lints(&support::variant(text, set)).iter().map(|lint| lint.kind.to_string()).collect()
}

fn names(set: &[&str]) -> Vec<String> {
    names_in(SOUND, set)
}

fn problems(text: &str, set: &[&str]) -> String {
    let all = lints(&support::variant(text, set)).into_iter();
    all.map(|lint| format!("{}: {} {}\n", lint.kind, lint.keys.join("."), lint.problem)).collect()
}

#[test]
fn each_lint_has_its_cause_and_its_cure() {
    let quota = r#"hops.gate.limits.day={kind="quota",limit=9,window="1h"}"#;
    let cap = r#"limits.cap={kind="nginx_conn",max=9,key="client",retry_after="1s..5s"}"#;
    let cap_on_all = r#"limits.cap={kind="concurrency",max=202,retry_after="1s..5s"}"#;
    let budget = r#"clients.app.budget={kind="fixed",limit=9,window="1s"}"#;
    let downtime = r#"events.down={at="1s",set.maintenance.active=true}"#;
    let cases = [
        ("limiter-5xx", "limits.edge.status=503", "limits.edge.dry_run=true"),
        ("limiter-5xx", cap, "limits.cap.key=global"),
        ("limiter-5xx", "hops.gate.map_status.4xx=502", "hops.gate.map_status.429=429"),
        (
            "no-hint",
            "backend.retry_after=none",
            r#"backend={workers="unlimited",queue="unlimited"}"#,
        ),
        ("no-hint", r#"hops.gate.strip=["retry_after"]"#, r#"hops.gate.strip=["server"]"#),
        ("no-effect", "backend.workers=unlimited", "backend.queue=unlimited"),
        ("no-effect", "clients.app.retry.when.404.base=1s", "clients.app.retry.on=[404]"),
        ("no-effect", "clients.app.start=10s", "duration=11s"),
        ("no-effect", r#"events.late={at="10s",flush_queues=true}"#, "duration=11s"),
        ("no-hint", downtime, "maintenance.retry_after=5s..9s"),
        ("constant-hint", "limits.edge.retry_after=5s", "clients.app.count=5"),
        ("constant-hint", "limits.edge.retry_after=auto", "clients.app.retry.hint_jitter=0s..1s"),
        ("shared-date", quota, "clients.app.retry.on_hint=ignore"),
        ("unbounded-retries", "clients.app.retry.max_attempts=unlimited", budget),
        (
            "unbounded-retries",
            "clients.app.retry.max_attempts=unlimited",
            "clients.app.deadline=5s",
        ),
        ("retries-multiply", "hops.gate.retry.max_attempts=2", budget),
        ("retries-multiply", "balancer.retry.max_attempts=2", "clients.app.retry.on=[429]"),
        ("timeout-below-service", "network.latency=496ms", "network.latency=495ms"),
        // Two workers clear 200 in the second that a client waits.
        ("long-queue", "backend.queue=201", "backend.queue=200"),
        ("long-queue", "backend.queue=unlimited", "backend.queue_timeout=500ms"),
        ("long-queue", "backend.queue=unlimited", cap_on_all),
    ];
    for (name, cause, cure) in cases {
        assert_eq!(names(&[cause]), [name], "{cause}");
        assert_eq!(names(&[cause, cure]), [""; 0], "{cure}");
    }
}

#[test]
fn warnings_name_the_line_and_the_variants_and_leave_the_exit_code() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("{SOUND}[variants.a]\n[variants.b]\nlimits.edge.status = 503");
    std::fs::write(folder.path().join("test.toml"), text).unwrap();
    let done = support::herdsim(folder.path()).args(["check", "test.toml"]).assert().success();
    let said = String::from_utf8_lossy(&done.get_output().stderr);
    assert!(said.starts_with("warning[limiter-5xx]: `limits.edge` answers 503"), "{said}");
    assert!(said.contains("test.toml:3\n") && said.contains("in b\n"), "{said}");
}

#[test]
fn each_lint_of_a_graph_has_its_cause_and_its_cure() {
    const GRAPH: &str = r#"duration = "10s"
        clients.app = { arrival = "poisson", rate = "50/s", timeout = "1s" }
        backend.uses.db = { timeout = "500ms", retry.max_attempts = 2 }
        services.db = { service = "10ms" }"#;
    let names = |set: &[&str]| names_in(GRAPH, set);
    let budget = r#"backend.uses.db.budget={kind="bucket",capacity=10,refill=0.1}"#;
    for (name, cause, cure) in [
        ("short-timeout", "backend.uses.db.timeout=501ms", "backend.pass_deadline=true"),
        ("short-timeout", "backend.uses.db.retry.max_attempts=3", "backend.uses.db.deadline=1s"),
        ("retries-multiply", "clients.app.retry.max_attempts=2", budget),
        ("unbounded-pool-wait", "backend.uses.db.pool=8", "backend.uses.db.pool_timeout=50ms"),
        ("unbounded-pool-wait", "backend.uses.db.pool=8", "backend={workers=8,queue=8}"),
        ("timeout-below-service", "services.db.service=501ms", "services.db.service=500ms"),
        (
            "timeout-below-service",
            "services.db.service=exp(730ms)",
            "services.db.service=exp(720ms)",
        ),
        ("timeout-below-service", "backend.uses.db.times=101", "backend.uses.db.share=10%"),
        (
            "overload",
            "backend={workers=1,queue=5,service='30ms',retry_after='1s..5s'}",
            "backend.count=2",
        ),
        // Two workers clear 100 in the half second that the backend waits.
        ("long-queue", "services.db={workers=2,queue=101}", "services.db.queue=100"),
    ] {
        assert_eq!(names(&[cause]), [name], "{cause}");
        assert!(!names(&[cause, cure]).contains(&name.into()), "{cure}");
    }
}

#[test]
fn plain_mistakes_come_worst_first_with_their_arithmetic() {
    let said = problems(include_str!("data/lint/check-silent.toml"), &[]);
    let lines = Vec::from_iter(said.lines());
    assert!(lines[0].starts_with("timeout-below-service: clients.web"), "{said}");
    assert!(lines[0].contains("timeout of 100ms") && lines[0].contains("200 ms"), "{said}");
    // Four workers at 200 ms each serve 20 a second.
    assert!(lines[1].starts_with("overload: backend") && lines[1].contains("20.0 calls"), "{said}");
    assert!(lines[2].starts_with("retries-multiply: balancer"), "{said}");
    assert!(lines[2].contains("5 x 3 x 3 = 45") && lines.len() == 3, "{said}");
}

#[test]
fn tries_multiply_only_where_each_layer_retries_what_the_one_below_gives_it() {
    let text = "duration = '1s'
        requests = { read = {}, write = {} }
        clients.app = { arrival = 'once', request = 'read', retry = { max_attempts = 2, on = [502] } }
        clients.job = { arrival = 'once', request = 'write' }
        hops.gate.retry = { max_attempts = 3, on = [500] }
        backend.uses.db.retry.max_attempts = 4
        services.db.error_rate = '100%'";
    let mapped = "hops.gate.map_status.500=502";
    for (set, tries) in [
        (&[][..], Some(12)),
        (&[mapped], Some(24)),
        (&[mapped, "backend.uses.db.requests=['write']"], Some(12)),
        (&["backend.uses.db.on_failure=502"], Some(8)),
        (&["backend.uses.db.on_failure=ignore"], None),
        (&["backend.uses.db.on_failure=404"], None),
    ] {
        let said = problems(text, set);
        let at_db = said.lines().find(|line| line.starts_with("retries-multiply: backend.uses.db"));
        assert_eq!(at_db.is_some(), tries.is_some(), "{set:?}: {said}");
        let Some(tries) = tries else { continue };
        assert!(at_db.unwrap().contains(&format!("= {tries} tries")), "{set:?}: {said}");
        // The worse of the two calls, alone, makes just that many requests.
        let made = ["clients.app=none", "clients.job=none"].map(|other| {
            let alone = support::variant(text, &[set, &[other, "duration=60s"]].concat());
            support::simulate(&alone, 1)
                .trial
                .server
                .unwrap()
                .services
                .last()
                .unwrap()
                .tally
                .received
        });
        assert_eq!(made.into_iter().max(), Some(tries), "{set:?}");
    }
}

#[test]
fn a_herd_is_named_only_where_a_hint_really_sends_one_back() {
    let text = include_str!("data/lint/check-misses-herd.toml");
    // The bucket takes 20 of the 600, and tells the rest to wait one second.
    let said = problems(text, &[]);
    assert!(said.starts_with("constant-hint: limits.api") && said.lines().count() == 1, "{said}");
    assert!(said.contains("580 calls back within 250ms, at 11s"), "{said}");
    let backend = ["limits.api=none", "backend.workers=10", "backend.queue=590"];
    assert_eq!(problems(text, &backend), "");
    assert!(problems(text, &[&backend[..], &["backend.queue=90"]].concat()).contains("500 calls"));
    for cure in [
        "clients.sync.within=60s",
        "limits.api.burst=600",
        "limits.api.retry_after=spread",
        "clients.sync.retry.on_hint=ignore",
        "clients.sync.throttle={kind='rate',rate='20/s'}",
        // Steady refusals come back steadily.
        "clients.sync={arrival='poisson',rate='1000/s'}",
    ] {
        assert_eq!(problems(text, &[cure]), "", "{cure}");
    }
    assert!(names_in(text, &["clients.sync.count=20000000"]) == ["not-checked"]);
}

#[test]
fn restarts_that_can_drop_nobody_name_the_arrival_that_holds_connections() {
    let text = include_str!("data/conclusions/restart-drops-nobody.toml");
    let drops_nobody = "no-effect: clients.ws holds no connection";
    assert!(problems(text, &[]).contains(drops_nobody));
    let connected = problems(text, &["clients.ws.arrival=connected"]);
    assert!(!connected.contains(drops_nobody) && connected.contains("restarted again and again"));

    let slow = "events.release={at='1s',deploy.drain='9s'}";
    assert!(problems(SOUND, &[slow]).contains("lasts until 15s"));
    assert!(!names(&[slow, "duration=16s"]).contains(&"no-effect".into()));
    assert!(problems(SOUND, &["backend.max_connections=9"]).contains("no client holds one"));
}
