//! Long-lived connections: how they are lost, how deploys go, and what clients do about it.

use herdsim::metrics::{Ending, Record};
use herdsim::model::server::InstanceState;

use crate::harness::{Ran, assert_near, run};
use crate::support::{data, figure, read_csv, simulate, variants};

/// 400 clients that try every second, on four instances that restart in 2.5 s.
const FLEET: &str = "[clients.a]\narrival = 'connected'\ncount = 400\nreconnect = '1s'
    retry = { max_attempts = 'unlimited', backoff = 'constant', base = '1s' }
    [backend]\ncount = 4\nrestart_delay = '2500ms'\n";

fn with(more: &str) -> Ran {
    run(&format!("{FLEET}{more}"))
}

fn at_10s(action: &str) -> Ran {
    with(&format!("[events.e]\nat = '10s'\n{action}"))
}

fn held(record: &Record) -> Vec<u32> {
    let runs = record.series.fleet_frames.last().unwrap().instances.iter();
    let each = |(it, count): &(InstanceState, u32)| vec![it.connections; *count as usize];
    runs.flat_map(each).collect()
}

fn connected_at<const N: usize>(ran: &Ran, seconds: [f64; N]) -> [u64; N] {
    seconds.map(|at| ran.record.series.clients[(at * 10.0).round() as usize - 1].connected.unwrap())
}

fn ending(ran: &Ran) -> Ending {
    ran.record.trial.clients.all.health.unwrap().ending
}

#[test]
fn a_real_storm_of_socket_io_clients_is_repeated_within_8_percent() {
    let text = std::fs::read_to_string(data("acceptance/reconnect.toml")).unwrap();
    let recordings = read_csv(&data("reconnects/storms.csv"));
    let mut harms = Vec::new();
    for variant in variants(&text, &[]) {
        let records = Vec::from_iter((1..=4).map(|seed| simulate(&variant, seed)));
        let mean =
            |column| records.iter().map(|it| figure(&variant, it, column)).sum::<f64>() / 4.0;
        let own =
            recordings.iter().filter(|it| it["run"].rsplit_once('-').unwrap().0 == variant.name);
        assert_eq!(own.clone().count(), 2);
        for real in own {
            for (column, recorded) in [
                ("attempts", "attempts"),
                ("disconnects", "drops"),
                ("offline_s", "offline_client_s"),
            ] {
                let recorded: f64 = real[recorded].parse().unwrap();
                assert_near(mean(column), recorded, 0.08 * recorded);
            }
            if variant.name == "rolling" {
                for (held, pod) in held(&records[0]).into_iter().zip(1..) {
                    assert_near(held.into(), real[&format!("pod{pod}_end")].parse().unwrap(), 8.0);
                }
            }
        }
        harms.push((mean("harm_share"), variant.name.clone()));
    }
    // The order of their recorded times offline.
    harms.sort_by(|a, b| a.0.total_cmp(&b.0));
    let order = Vec::from_iter(harms.into_iter().map(|it| it.1));
    assert_eq!(order, ["rolling", "all-at-once", "short-timeout-skip", "short-timeout"]);
}

#[test]
fn with_nothing_lost_there_is_no_call_no_harm_and_an_even_spread() {
    let ran = with("");
    assert_eq!(ran.counts(["calls", "harm_share", "connected_share", "recovered"]), [0, 0, 1, 1]);
    assert_eq!(held(&ran.record), [100; 4]);
}

#[test]
fn a_connection_is_lost_however_its_instance_stops() {
    for (action, lost) in [
        ("restart = 1", 100),
        ("set.backend.down = 2", 200),
        ("set.backend.count = 3", 100),
        ("drop_connections = true", 400),
        ("drop_connections = '25%'", 100),
        ("set.backend.stalled = true", 0),
    ] {
        let ran = at_10s(action);
        assert_eq!(ran.counts(["disconnects", "attempts"]), [lost; 2], "{action}");
        assert_eq!(connected_at(&ran, [10.0, 10.5, 11.5]), [400, 400 - lost, 400], "{action}");
        assert_near(ran.get("offline_s"), lost as f64, 1e-6);
        assert_eq!(held(&ran.record).iter().sum::<u32>(), 400, "{action}");
    }
    assert_eq!(with("[events.e]\nat = '0s'\nrestart = 1").counts(["disconnects"]), [100]);
}

#[test]
fn harm_is_the_mean_over_clients_of_their_whole_time_offline() {
    let twice =
        "[events]\na = { at = '10s', restart = 'all' }\nb = { at = '20s', restart = 'all' }";
    // Each time, the third try succeeds.
    assert_near(with(twice).get("harm_share"), 6.0 / 36.0, 1e-6);
    assert_near(at_10s("restart = 1").get("harm_share"), 0.25 / 31.0, 1e-6);
    // A wait that outlasts the run hides nobody, though their calls are not overdue.
    let late = FLEET.replace("reconnect = '1s'", "reconnect = '5m'");
    assert_near(
        run(&format!("{late}[events.e]\nat = '10s'\nrestart = 'all'")).get("harm_share"),
        50.0 / 80.0,
        1e-6,
    );
}

#[test]
fn the_calls_that_catch_up_add_harm_and_never_dilute_it() {
    let text = FLEET.replace("count = 400", "count = 400\nrequest = 'open'");
    let rest = "[requests]\nopen.then = 'sync'\nsync = {}\n[events.e]\nat = '10s'\nrestart = 1";
    let ran = run(&format!("{text}requests.sync.service = '10s'\n{rest}"));
    assert_eq!(ran.counts(["disconnects", "calls"]), [100, 200]);
    assert_near(ran.get("harm_share"), 0.25 * (1.0 / 31.0 + 10.0 / 40.0), 1e-6);
    assert_eq!(held(&ran.record).iter().sum::<u32>(), 400);
}

#[test]
fn a_client_that_gives_up_is_stranded_and_its_group_has_not_recovered() {
    let text = FLEET.replace("'unlimited'", "2");
    let ran = run(&format!("{text}[events.e]\nat = '10s'\nrestart = 'all'"));
    assert_eq!(
        ran.counts(["stranded", "attempts", "offline_s", "harm_share"]),
        [400, 800, 20_000, 1]
    );
    assert_eq!(ending(&ran), Ending::Stranded);
    // Two of 400 are within the objective of 99%, though they are two of the four calls.
    let few = format!(
        "{text}[limits.a]\nkind = 'spend'\nlimit = 2\n[events.e]\nat = '10s'\ndrop_connections = '1%'"
    );
    assert_eq!(run(&few).counts(["stranded", "recovered"]), [2, 1]);
    assert_eq!(ending(&at_10s("set.backend.down = 'all'")), Ending::Stuck);
}

#[test]
fn a_full_instance_refuses_handshakes() {
    for latency in ["0s", "20ms"] {
        let event = "[events.e]\nat = '10s'\nset.backend.down = 1";
        let ran =
            with(&format!("max_connections = 120\n[network]\nlatency = '{latency}'\n{event}"));
        assert_eq!(held(&ran.record), [0, 120, 120, 120]);
        assert_near(ran.get("connected_share"), 0.9, 1e-9);
    }
}

#[test]
fn lifetimes_end_at_a_steady_rate_from_the_start() {
    for lifetime in ["20s", "10s..30s", "exp(20s)"] {
        let text = FLEET.replace("400", "4000").replace("reconnect = '1s'", "");
        let ran = run(&format!("{text}connection_lifetime = '{lifetime}'"));
        for from in [0, 10_000, 20_000, 50_000] {
            assert_near(ran.sent_between(from, from + 10_000), 2000.0, 150.0);
        }
    }
}

/// With N instances of n clients each, a rolling restart makes n(N−1)((N/(N−1))^N − 1) reconnects.
#[test]
fn a_rolling_restart_drops_some_clients_again_and_leaves_the_last_instance_empty() {
    let ran = at_10s("deploy = { pause = '5s' }");
    assert_near(ran.get("disconnects"), 300.0 * ((4.0_f64 / 3.0).powi(4) - 1.0), 3.0);
    assert_eq!(held(&ran.record)[3], 0);
    assert_near(ran.get("connection_skew"), 1.84, 0.02);
    // A batch takes 2.5 s, and the pause follows it.
    let sent = Vec::from_iter(std::collections::BTreeSet::from_iter(ran.sent()));
    assert_eq!(sent, [11_000, 18_500, 26_000, 33_500]);
    // The last instance stops at 32.5 s, and is then replaced.
    assert_eq!(ran.variant.plan.fault_end().unwrap().secs(), 35.0);
}

#[test]
fn a_drain_closes_evenly_and_takes_nothing_new() {
    let ran = at_10s("deploy = { batch = '50%', drain = '10s', pause = '100s' }");
    assert_eq!([11, 13, 19].map(|at| ran.sent_between(at * 1000, at * 1000 + 2000)), [40.0; 3]);
    assert_eq!(held(&ran.record), [0, 0, 200, 200]);
}

#[test]
fn under_surge_nothing_is_ever_down_and_least_connections_fills_each_replacement() {
    let ran =
        at_10s("deploy = { drain = '4s', surge = true }\n[balancer]\npolicy = 'least_connections'");
    assert!(ran.record.series.server.iter().all(|bin| bin.backends_up == 4));
    assert_eq!(ran.counts(["disconnects", "attempts"]), [400, 400]);
    assert_eq!((held(&ran.record), ran.sent()[0]), (vec![100; 4], 13_520));
}

#[test]
fn the_instances_that_a_surge_adds_are_paid_for() {
    let paid = |surge: bool| {
        let deploy = format!("deploy = {{ drain = '1s', batch = 2, surge = {surge} }}");
        let ran = with(&format!("workers = 10\n[events.e]\nat = '10s'\n{deploy}"));
        ran.record.trial.server.unwrap().services[0].fleet_time.unwrap()
    };
    // Twice, 20 more workers run while they start for 2.5 s and the old ones drain for 1 s.
    assert_near(paid(true) - paid(false), 2.0 * 20.0 * 3.5, 4.0);
}

#[test]
fn a_replacement_that_cannot_start_leaves_the_old_instance_serving() {
    let ran = with(
        "uses.config.on = 'startup'\n[services.config]\nerror_rate = '100%'\n[events]
         e = { at = '10s', deploy = { batch = 'all', surge = true } }
         mend = { at = '21s', set.services.config.error_rate = '0%' }",
    );
    assert_eq!(ran.counts(["crashes", "disconnects"]), [16, 400]);
    assert_eq!(connected_at(&ran, [22.4, 22.6]), [400, 0]);
}

#[test]
fn ordinary_requests_meet_a_deploy_of_any_service() {
    let lost = |deploy: &str| {
        let ran = run(&format!(
            "clients.a = {{ arrival = 'constant', rate = '100/s' }}\nbackend.uses.db = {{}}
             services.db = {{ count = 2, service = '205ms', restart_delay = '3s' }}
             events.e = {{ at = '10s', service = 'db', deploy = {{ {deploy} }} }}"
        ));
        ran.get("gave_up")
    };
    // The first instance has half of the 20 requests in progress when it stops, and the second all.
    assert_near(lost(""), 30.0, 1.0);
    assert_near(lost("surge = true"), 20.0, 1.0);
    assert_near(lost("batch = 'all'"), 320.0, 1.0);
    assert_eq!([lost("drain = '1s'"), lost("drain = '1s', surge = true")], [0.0; 2]);
}

#[test]
fn both_sides_agree_on_who_is_connected_behind_hops_that_retry_and_a_slow_network() {
    let text = FLEET.replace("reconnect = '1s'", "reconnect = '0s..1s'\ntimeout = '150ms'");
    let ran = run(&format!(
        "{text}service = 'exp(40ms)'\nerror_rate = '30%'\nconnection_lifetime = 'exp(8s)'
         max_connections = 110\n[network]\nlatency = '5ms..60ms'
         [hops.edge]\nretry.max_attempts = 2\n[balancer]\nretry.max_attempts = 2\ntimeout = '80ms'
         [events]\na = {{ at = '5s', deploy = {{ batch = 2, drain = '3s', surge = true }} }}
         b = {{ at = '6s', deploy.drain = '1s' }}\nc = {{ at = '9s', restart = 1 }}
         d = {{ at = '12s', drop_connections = '50%' }}"
    ));
    assert!(ran.get("timeouts") > 100.0);
    for frame in &ran.record.series.fleet_frames {
        let held: u32 = frame.instances.iter().map(|it| it.0.connections * it.1).sum();
        let bin = &ran.record.series.clients[(frame.at.secs() * 10.0).round() as usize - 1];
        // An old instance that drains under surge is in no frame.
        assert!(u64::from(held) == bin.connected.unwrap() || frame.at.secs() < 17.0, "{frame:?}");
    }
}
