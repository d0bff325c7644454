//! `[expect]`, as CI meets it.

mod support;

/// Ten calls, which all succeed at 2 s after one attempt each.
const SCENARIO: &str = r#"
duration = "5s"
clients.app = { count = 10, arrival = "once" }
backend.service = "2s"
[expect]
"#;

/// What `sim` says, once it has exited with `code`.
fn sim(expectations: &str, more: &[&str], code: i32) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("test.toml"), format!("{SCENARIO}{expectations}")).unwrap();
    let mut command = support::herdsim(folder.path());
    let done = command.args(["sim", "test.toml"]).args(more).assert().code(code);
    String::from_utf8(done.get_output().stderr.clone()).unwrap()
}

#[test]
fn conditions_are_read_in_the_columns_own_units() {
    let expectations = r#"
        succeeded = 10
        success_share = ">= 99%"
        call_p50_ms = "1.9s..2.1s"
        last_success_s = "<= 2000ms"
        goodput_per_s = "120/min"
        amplification = "< 1.1x"
        waves = 0
        paged = false
    "#;
    assert!(!sim(expectations, &[], 0).contains("MISSED"));
}

#[test]
fn each_miss_gets_a_line_and_nothing_to_measure_is_one() {
    let said = sim("succeeded = \"> 10\"\ncalls = 10\nwave_period_s = \"< 9\"", &[], 1);
    let misses: Vec<&str> = said.lines().filter(|line| line.starts_with("MISSED")).collect();
    assert_eq!(
        misses,
        [
            "MISSED: expected succeeded > 10, but it was 10.",
            "MISSED: expected wave_period_s < 9, but there was nothing to measure."
        ]
    );
}

#[test]
fn every_seed_must_meet_it() {
    // Half of the calls succeed on average, and the chance that 40 seeds all reach 5 is 6e-9.
    let said =
        sim("succeeded = \">= 5\"", &["--seeds", "40", "--set", "backend.error_rate=50%"], 1);
    assert!(said.contains("of 40 seeds missed") && !said.contains("40 of 40"), "{said}");
}

#[test]
fn a_variant_adds_to_the_scenarios_expectations_and_can_replace_one() {
    let said = sim("calls = 10\n[variants.a]\n[variants.b]\nexpect = { calls = 11 }", &[], 1);
    assert!(said.contains("in b, expected calls") && !said.contains("in a,"), "{said}");
}

#[test]
fn a_condition_that_makes_no_sense_is_bad_input() {
    for (expectation, message) in [
        ("amplificaton = 1", "did you mean `amplification`"),
        ("success_share = \"> 99\"", "runs from 0 to 1"),
        ("calls = \"9..3\"", "from low to high"),
        ("recovered = 3", "true or false"),
    ] {
        assert!(sim(expectation, &[], 2).contains(message), "{expectation}");
    }
}

#[test]
fn a_condition_can_be_confined_to_the_calls_of_a_stretch_of_time() {
    let folder = tempfile::tempdir().unwrap();
    let text = r#"
        duration = "30s"
        clients.a = { arrival = "constant", rate = "10/s", retry = { max_attempts = 2, backoff = "none" } }
        clients.b = { arrival = "constant", rate = "30/s" }
        backend.service = "10ms"
        events.errors = { at = "9.5s", for = "11s", set.backend.error_rate = "100%" }
        [expect.during."10s..20s"]
        calls = 400
        success_share = 0
        http_5xx_other = 500
        groups.a.amplification = 2
        [expect.during."21.5s.."]
        on_time_share = "100%"
        call_p99_ms = "9..11"
    "#;
    std::fs::write(folder.path().join("test.toml"), text).unwrap();
    for (set, code, why) in [
        ("seed=1", 0, ""),
        (
            r#"expect.during."..20s".gave_up=0"#,
            1,
            "expected gave_up 0 from 0s to 20s, but it was 4",
        ),
        (r#"expect.during."1s..2s".recovered=true"#, 2, "cannot be confined"),
        (r#"expect.during."20s..40s".calls=1"#, 2, "past the end of the run"),
    ] {
        let mut sim = support::herdsim(folder.path());
        let done = sim.args(["sim", "test.toml", "--set", set]).assert().code(code);
        let said = String::from_utf8_lossy(&done.get_output().stderr);
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn calls_that_hang_cannot_meet_a_condition_by_never_ending() {
    let folder = tempfile::tempdir().unwrap();
    // The last 500 of 1,000 calls get no answer, and 400 of those are over a second old at the end.
    let text = "duration = '10s'
        clients.app = { arrival = 'constant', rate = '100/s' }
        backend = { workers = 1, service = '1ms' }
        events.hang = { at = '4.995s', set.backend.stalled = true }";
    std::fs::write(folder.path().join("s.toml"), text).unwrap();
    for (condition, code) in [
        ("call_p99_ms=<200ms", 1),
        ("call_max_ms=<4s", 1),
        ("call_max_ms=<6s", 0),
        ("call_p50_ms=<200ms", 0),
        ("availability_share=>60%", 1),
        ("availability_share=>50%", 0),
        ("error_share=<40%", 1),
    ] {
        let sim = ["sim", "s.toml", "--seeds=1", "--set", &format!("expect.{condition}")];
        support::herdsim(folder.path()).args(sim).assert().code(code);
    }
}
