//! Scenarios whose right conclusion is plain from their arithmetic.

use serde_json::{Value, json};

use crate::process::Bench;
use crate::support::{data, figure, herdsim, simulate};
use crate::{Ran, assert_near, case, text};

fn sim(name: &str, options: &str) -> Ran {
    Ran::sim(&text(name), options)
}

fn recovery(text: &str, options: &str) -> Value {
    Ran::sim(text, options).findings().recovery().clone()
}

#[test]
fn a_collapsed_server_is_judged_on_all_its_calls() {
    let ran = sim("collapsed", "");
    // 2,000 of 15,000 calls can be served, and the last second's 500 are cut off.
    assert!((ran.number("success_share") - 2000.0 / 14_500.0).abs() < 0.005);
    assert_eq!(
        (ran.code, &*ran.cell("recovered"), &*ran.cell("falling_behind")),
        (1, "false", "true")
    );
    let found = ran.findings();
    assert_eq!(found.winner(), Some("triple-the-workers"));
    assert_eq!(found.outcome("triple-the-workers")["recovery"]["state"], "never");
    found.has(json!({ "about": "unhealthy_before_fault", "parts": [{ "group": "app" }] }));
}

#[test]
fn a_standing_queue_has_not_recovered_and_has_a_cure() {
    let ran = case("standing-queue", "sim --seeds=1");
    assert_eq!([ran.cell("recovered"), ran.cell("falling_behind")], ["false"; 2]);
    let cure = &case("standing-queue", "advise --seeds=2 --no-tune").advised()[1];
    assert_eq!(figure(cure, &simulate(cure, 9), "recovered"), 1.0);
}

#[test]
fn a_slight_overload_is_not_healthy() {
    let ran = sim("slight-overload", "--seeds=1");
    assert_eq!([ran.cell("recovered"), ran.cell("falling_behind")], ["false", "true"]);
    assert_eq!(ran.findings().recovery()["state"], "never");
}

#[test]
fn silence_is_not_recovery() {
    for name in ["dead-for-good", "all-fail"] {
        assert_eq!(recovery(&text(name), "--seeds=1")["state"], "never", "{name}");
    }
    // Over 13,000 requests are queued when the traffic stops, and the last minute serves 12,000.
    assert_eq!(recovery(&text("traffic-stops"), "--seeds=1")["state"], "draining");
    assert_eq!(case("all-fail", "sim").code, 1);
    let ran = case("dead-for-good", "advise --seeds=2 --no-tune");
    assert!(ran.advised().iter().all(|it| figure(it, &simulate(it, 1), "recovered") == 0.0));
}

#[test]
fn errors_that_retries_hide_from_users_are_healthy() {
    let ran = sim("steady-errors-retried", "--seeds=10");
    assert_eq!(ran.findings().recovery()["state"], "no_trouble");
    assert!(ran.rows("summary.csv").iter().all(|row| row["recovery_s"] == "0"));
}

#[test]
fn a_limit_is_one_at_which_users_are_served() {
    // The stall leaves 10 s of calls, which 100/s less the load must drain in the 12 s after it.
    let ran = case("limit-after-stall", "sweep --find-limit=clients.app.rate");
    assert!((50.0..70.0).contains(&ran.number_after(" up to ")));
    ran.says("and every call succeeds");
    // Capacity is 200/s, and up to three attempts a call make more than a third of that too much.
    let ran = case("traffic-stops", "sweep --find-limit=clients.app.rate");
    assert!((40.0..66.7).contains(&ran.number_after(" up to ")));
    ran.says("% of calls fail");
    // Each of curl's four tries finds room for 100 calls, and 80 more as the wave lasts 200 ms.
    let cron = include_str!("../../scenarios/cron-stampede.toml");
    let ran =
        Ran::of(cron, "sweep --variant=on-the-dot --test=recovery --find-limit=clients.cron.count");
    assert!((400.0..800.0).contains(&ran.number_after(" up to ")));
    case("dead-for-good", "sweep --seeds=1 --find-limit=backend.workers").says("80% of calls fail");
}

#[test]
fn groups_that_disagree_have_no_winner() {
    let found = sim("abuser", "--seeds=3").findings();
    let [loses, gains] =
        ["app", "abuser"].map(|it| json!({ "column": format!("groups.{it}.harm_share") }));
    assert_eq!(
        found.has(json!({ "kind": "trade", "loses": loses, "gains": gains })).winner(),
        None
    );
    let ran = sim("abuser", "--seeds=3 --set=clients.abuser.judged=false");
    let found = ran.findings();
    assert_eq!((found.winner(), &*ran.cell("recovered")), (Some("limited"), "true"));
    assert_eq!(found.outcome("limited")["success_share"], 1.0);
    assert_eq!(ran.rows("groups.csv")[1]["judged"], "false");
}

#[test]
fn a_table_does_not_count_an_unjudged_group_against_the_winner() {
    // Of all calls, 10% succeed under the limit and 54% without it.
    let ran = case("abuser", "sim --seeds=3 --set=clients.abuser.judged=false");
    let row = ran.stdout.lines().find(|line| line.starts_with("limited ")).unwrap();
    assert_eq!(row.split_whitespace().nth(2), Some("100%"), "{}", ran.stdout);
}

#[test]
fn blocking_a_small_group_does_not_win() {
    let text = r#"
        duration = "30s"
        clients.browse = { arrival = "poisson", rate = "95/s" }
        clients.checkout = { arrival = "poisson", rate = "20/s" }
        backend = { workers = 1, queue = 20, service = "10ms" }
        variants.today = {}
        variants.blocked.limits.no = { kind = "spend", limit = 1, groups = ["checkout"] }
    "#;
    let found = Ran::sim(text, "").findings();
    assert_ne!(found.winner(), Some("blocked"), "{found}");
}

#[test]
fn a_double_charge_weighs_more_than_speed() {
    let found = sim("double-charge", "--seeds=4").findings();
    assert_eq!(found.winner(), Some("idempotent"));
    assert_eq!(found.change("gain", "duplicate_effects")[0], 0.0);
}

#[test]
fn variants_that_met_different_faults_are_not_ranked() {
    let unlike = json!({ "kind": "not_ranked", "reason": { "unlike": { "mismatch": "faults" } } });
    assert_eq!(sim("unlike-faults", "").findings().has(unlike).winner(), None);
    let respelled = text("unlike-faults").replace(r#"for = "2s""#, r#"for = "10000ms""#);
    assert_eq!(Ran::sim(&respelled, "").findings().winner(), Some("today"));
}

#[test]
fn near_twins_have_no_winner_under_any_seed() {
    for seed in (1..100).step_by(4) {
        let ran = case("near-twins", &format!("sim --format=json --seed={seed}"));
        assert_eq!(
            (ran.findings().winner(), ran.rows("summary.csv").len()),
            (None, 2),
            "seed {seed}"
        );
    }
    assert_eq!(
        case("abuser", "sim --format=json --seeds=1 --set=clients.abuser.judged=false")
            .findings()
            .winner(),
        None
    );
}

#[test]
fn seeds_that_split_are_counted_and_not_averaged() {
    // A queue of 50 is a second's work. At 90% load it gets there in some seeds, and retries keep it there.
    let text = r#"
        duration = "60s"
        clients.app = { arrival = "poisson", rate = "45/s", timeout = "1s", retry = { max_attempts = 3, backoff = "none" } }
        backend = { workers = 1, service = "exp(20ms)" }
    "#;
    let ran = Ran::sim(text, "--seeds=12");
    let recovering =
        ran.rows("summary.csv").iter().filter(|row| row["recovered"] == "true").count();
    assert!((1..12).contains(&recovering));
    let split = json!({ "state": "in_some_seeds", "recovered": recovering, "seeds": 12 });
    assert_eq!([ran.findings().recovery(), &recovery(text, "")], [&split; 2]);
}

#[test]
fn timeouts_lower_availability_and_page() {
    let ran = case("hung-server", "sim --seeds=1");
    assert_eq!(
        [ran.cell("availability_share"), ran.cell("paged"), ran.cell("peak_5xx_share")],
        ["0", "true", "0"]
    );
}

#[test]
fn fairness_weighs_clients_by_their_calls() {
    assert!((case("starved-group", "sim --seeds=1").number("fairness") - 0.5).abs() < 0.02);
}

#[test]
fn an_unused_allowance_is_no_overload() {
    let bucket = "--set=limits.q={kind='token_bucket',rate='1/s',burst=10000}";
    for command in ["sim --seeds=1".into(), format!("sim --seeds=1 {bucket}")] {
        let ran = case("unused-quota", &command);
        assert_eq!(
            [&ran.cell("peak_load"), &ran.rows("timeseries.csv")[100]["capacity_per_s"]],
            [""; 2]
        );
        // Against workers that are good for 80 a second, it is their overload that shows.
        let ran =
            case("unused-quota", &format!("{command} --set=backend={{workers=2,service='25ms'}}"));
        assert_eq!(ran.number("peak_load"), 1.25);
    }
}

#[test]
fn a_comb_is_no_waves() {
    let ran = Ran::sim(include_str!("../../scenarios/fixed-vs-jittered.toml"), "");
    assert_eq!(ran.findings().winner(), Some("spread"));
    // A fixed hint lets 200 of the 2,000 through at a time, or a few fewer. The rest have only the first rush.
    let waves: Vec<u32> =
        ran.rows("summary.csv").iter().map(|row| row["waves"].parse().unwrap()).collect();
    assert!((10..=12).contains(&waves[0]) && waves[1..] == [1, 1, 1], "{waves:?}");
    let ran = Ran::of(include_str!("../../scenarios/missing-retry-after.toml"), "sim --seeds=1");
    assert!(ran.number("waves") >= 10.0 && (ran.number("wave_period_s") - 1.0).abs() < 0.05);
}

#[test]
fn a_group_has_its_own_objective_expectations_and_series() {
    let text = r#"
        duration = "20s"
        clients.app = { arrival = "constant", rate = "50/s" }
        clients.batch = { arrival = "constant", rate = "20/s" }
        limits.batch = { kind = "token_bucket", rate = "10/s", burst = 2, groups = ["batch"] }
        expect = { groups.app.recovered = true, "groups.batch.success_share" = "49%..51%", recovered = true }
    "#;
    let ran = Ran::sim(text, "");
    assert_eq!(ran.findings().recovery()["parts"], json!([{ "group": "batch" }]));
    assert_eq!(ran.says("expected recovered true").code, 1);
    for file in ["report.md", "run.json"] {
        assert!(ran.file(file).contains("expected recovered true"), "{file}");
    }
    let rows = ran.rows("group_timeseries.csv");
    let calls = |group: &str| -> u32 {
        rows.iter()
            .filter(|row| row["group"] == group)
            .map(|row| row["calls"].parse::<u32>().unwrap())
            .sum()
    };
    assert_eq!((rows.len(), calls("app"), calls("batch")), (400, 1000, 400));
    assert_eq!(Ran::of(text, "sim --set=clients.batch.recovery.success=45%").code, 0);
    for (set, message) in [
        ("expect.groups.ap.recovered=true", "did you mean `app`"),
        ("expect.groups.app.waves=1", "not a column of a client group"),
        ("expect.groups.app=true", "needs a group and a column"),
        ("clients={app.judged=false,batch.judged=false}", "every group"),
    ] {
        assert_eq!(Ran::of(text, &format!("sim --set={set}")).says(message).code, 2);
    }
}

#[test]
fn within_comes_from_the_slowest_idle_variant_before_any_event() {
    let text = r#"
        duration = "60s"
        clients.app = { arrival = "constant", rate = "20/s" }
        network.latency = "50ms"
        backend.service = "400ms"
        events.slow = { at = "0s", set.backend.slowdown = 2 }
        variants.today = {}
        variants.slower.backend.service = "2s"
    "#;
    let ran = Ran::of(text, "sim --details");
    let cells = ran
        .rows("summary.csv")
        .into_iter()
        .map(|row| format!("{} {}", row["within_s"], row["recovered"]));
    assert_eq!(cells.collect::<Vec<_>>(), ["11 true", "11 true"]);
    ran.says("within 11 s");
}

/// Both variants against `serve`, whose service takes 400 ms.
#[test]
fn against_a_target_within_is_measured_and_twins_are_told_in_the_report() {
    let bench = Bench::new("backend.service = '400ms'");
    let server = bench.start("serve", &["--listen=127.0.0.1:0"]);
    let address = server.address("Serving");
    let command = format!(
        "run --target=http://{address}/ --pause=0s --set=duration=2s --set=clients.app.count=20"
    );
    let ran = case("server-side-variants", &command);
    for file in ["report.md", "run.json"] {
        assert!(ran.file(file).contains("sends exactly what fixed does"), "{file}");
    }
    let within: Vec<_> =
        ran.rows("summary.csv").iter().map(|row| row["within_s"].clone()).collect();
    assert!(within[0] == within[1] && within[0].parse::<f64>().unwrap() >= 2.0, "{within:?}");
    // A busy host may make the run not valid.
    assert!(ran.code == 3 || ran.file("report.md").contains("it sent exactly what fixed did"));
}

#[test]
fn a_run_of_format_1_keeps_its_figures_and_is_not_ranked_against_a_new_one() {
    let (old, new) = (
        data("format-1/sim"),
        Ran::of(&std::fs::read_to_string(data("format-1/scenario.toml")).unwrap(), "sim --seeds=2"),
    );
    let compare = |more: &[&str]| {
        herdsim(new.folder.path()).arg("compare").arg(&old).args(more).output().unwrap()
    };
    let shown = compare(&["--format=csv"]);
    assert!(String::from_utf8_lossy(&shown.stderr).contains("FORMAT 1"));
    std::fs::write(new.folder.path().join("out/shown.csv"), shown.stdout).unwrap();
    let saved = crate::support::read_csv(&old.join("summary.csv"));
    for row in new.rows("shown.csv") {
        // Nothing in that scenario is random, so any seed's row is the mean.
        let saved = saved.iter().find(|saved| saved["variant"] == row["variant"]).unwrap();
        for (column, cell) in saved.iter().filter(|it| it.0 != "seed") {
            assert_eq!(&row[column], cell, "{column}");
        }
    }
    let both = String::from_utf8(compare(&["out", "--variant=retries"]).stdout).unwrap();
    assert!(
        Vec::from_iter(both.split_whitespace())
            .join(" ")
            .contains("were saved under different rules"),
        "{both}"
    );
}

#[test]
fn an_advised_variant_is_judged_as_it_was_in_the_advice() {
    // With the slower service `within` is 10 s, where the file's own baseline gives 1 s.
    let text = format!("{}[variants.today]\n", text("limit-after-stall"));
    let ran = Ran::of(
        &text,
        "advise --no-tune --seeds=2 --set=backend={service='2s',workers=170} --set=duration=60s --set=events.stall.for=30s",
    );
    let last = Ran::of(&ran.file("advised.toml"), "sim --seeds=1").rows("summary.csv").remove(1);
    assert_eq!([&last["within_s"], &last["recovered"]], ["10", "true"]);
}

#[test]
fn keeping_doomed_calls_open_until_the_end_wins_nothing() {
    // Exactly 1,000 calls succeed under both, but retries leave the last second's to be cut off.
    let found = Ran::sim(include_str!("../../scenarios/spend-limit.toml"), "").findings();
    assert_eq!(found.winner(), Some("reads-body"));
}

#[test]
fn trouble_that_keeps_coming_back_is_not_over_wherever_the_run_ends() {
    // The quota lasts for 40 s of each minute.
    let quota = r#"
        duration = "335s"
        clients.app = { arrival = "poisson", rate = "15/s" }
        limits.q = { kind = "quota", limit = 600, window = "60s" }
    "#;
    assert_eq!(recovery(quota, "")["state"], "never");
    let limit = Ran::of(quota, "sweep --find-limit=clients.app.rate").number_after("up to ");
    assert!((9.0..10.6).contains(&limit), "{limit}");
    // Each minute's 600 jobs take 6 s, which is too long for the others' timeout.
    let cron = r#"
        duration = "5m"
        clients.cron = { count = 600, arrival = "periodic", every = "60s" }
        clients.web = { arrival = "poisson", rate = "20/s", timeout = "2s" }
        backend = { workers = 10, service = "100ms" }
    "#;
    assert_eq!(recovery(cron, "")["parts"], json!([{ "group": "web" }]));
    assert_eq!(recovery(cron, "--set=clients.web=none")["state"], "catches_up");
}

#[test]
fn a_group_below_its_objective_is_never_said_to_stay_healthy() {
    let text = r#"
        duration = "2h"
        bin = "1m"
        clients.app = { arrival = "constant", rate = "1/min" }
        events.outage = { at = "30m", for = "10m", set.backend.down = 1 }
    "#;
    // Ten of its 120 calls fail.
    assert_ne!(recovery(text, "")["state"], "no_trouble");
}

#[test]
fn a_small_second_fault_does_not_hide_the_recovery_from_the_first() {
    let text = r#"
        duration = "100s"
        clients.app = { arrival = "constant", rate = "75/s" }
        backend = { workers = 1, service = "10ms" }
        events.stall = { at = "5s", for = "11s", set.backend.stalled = true }
        events.blip = { at = "70s", for = "50ms", set.backend.down = 1 }
    "#;
    // The wait falls from 11 s to 1 s at a third of a second for each second.
    let ran = Ran::sim(text, "--seeds=1");
    let recovery = json!({ "seconds": 0, "after_fault": "blip" });
    let found = ran.findings();
    assert_near(
        found.has(json!({ "recovery": recovery })).recovery()["earlier_s"].as_f64().unwrap(),
        30.0,
        0.02,
    );
}
