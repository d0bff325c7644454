//! The load, the queues and the worst stretch of each service, wherever in the graph it stands.

use herdsim::metrics::{Record, ServerStats};
use herdsim::model::server::capacity::Part;
use herdsim::scenario::Variant;

use crate::support::{figure, simulate, variant};

const SPIKE: &str = "duration = '60s'\nclients.web.arrival = 'constant'\nclients.web.rate = '100/s'
    events.spike = { at = '20s', for = '5s', set.clients.web.rate = '400/s' }\n";
/// Good for 200 requests a second.
const WORKERS: &str = "workers = 4, service = '20ms'";

struct Ran(Variant, Record);

impl Ran {
    fn of(text: &str) -> Self {
        let variant = variant(text, &[]);
        let record = simulate(&variant, 1);
        Self(variant, record)
    }

    fn figure(&self, name: &str) -> f64 {
        figure(&self.0, &self.1, name)
    }

    fn server(&self) -> &ServerStats {
        self.1.trial.server.as_ref().unwrap()
    }
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= share * expected, "{value} is not {expected}");
}

#[test]
fn peak_load_is_the_bottlenecks_whatever_stands_in_front_of_it() {
    let db = format!("services.db = {{ {WORKERS} }}");
    for (system, service) in [
        (format!("backend = {{ {WORKERS} }}"), "backend"),
        (format!("backend = {{ service = '1ms', uses.db = {{}} }}\n{db}"), "db"),
        // These let only as much through as the database serves.
        (format!("backend = {{ workers = 12, uses.db = {{}} }}\n{db}"), "db"),
        (format!("backend = {{ workers = 12, queue = 0, uses.db = {{}} }}\n{db}"), "db"),
        (format!("backend.uses.db.pool = 12\n{db}"), "db"),
    ] {
        let ran = Ran::of(&format!("{SPIKE}{system}"));
        let peak = ran.server().peak_load.as_ref().unwrap();
        assert_near(ran.figure("peak_load"), 2.0, 0.01);
        assert_eq!((peak.service.as_str(), peak.part), (service, Part::Workers), "{system}");
        assert!((20.0..25.0).contains(&peak.at.secs()), "{system}");
    }
}

#[test]
fn no_figure_changes_behind_a_service_that_does_nothing_or_beside_an_idle_one() {
    let fleet = format!("{{ {WORKERS}, queue = 500 }}");
    let front = "clients.web.timeout = '1s'\nlimits.a = { kind = 'token_bucket', rate = '350/s', burst = 10 }";
    let behind = format!("backend.uses.db.on_failure = 'pass'\nservices.db = {fleet}");
    let idle = "backend.uses.spare.share = '0%'\nservices.spare = { workers = 1, service = '1s' }";
    let [alone, behind, beside] =
        [format!("backend = {fleet}"), behind.clone(), format!("{behind}\n{idle}")]
            .map(|system| Ran::of(&format!("{SPIKE}{front}\n{system}")));
    let figures = "peak_load capacity_per_s wasted_share idle_share queue_full served_abandoned \
        useful_work_s wasted_work_s peak_backlog backend_amplification";
    for name in figures.split(' ') {
        assert!(alone.figure(name) > 0.0, "{name}");
        for other in [&behind, &beside] {
            assert!((other.figure(name) / alone.figure(name) - 1.0).abs() < 0.01, "{name}");
        }
    }
    let [own, moved] = [(&alone, 0), (&behind, 1)].map(|(ran, at)| ran.server().records[at]);
    assert_eq!((own.peak_queue, own.tally.queue_full), (500, moved.tally.queue_full));
}

#[test]
fn the_retries_of_a_hop_or_a_balancer_are_load() {
    let retry = "retry = { max_attempts = 3, backoff = 'none' }";
    for layer in [format!("hops.envoy = {{ {retry} }}"), format!("balancer = {{ {retry} }}")] {
        // Every try fails, so the 400 calls a second make 1,200 requests.
        let backend = format!("backend = {{ {WORKERS}, queue = 0, error_rate = '100%' }}");
        let ran = Ran::of(&format!("{SPIKE}{layer}\n{backend}"));
        assert_near(ran.figure("backend_amplification"), 3.0, 0.01);
        assert_near(ran.figure("peak_load"), 6.0, 0.05);
    }
}

#[test]
fn the_worst_stretch_is_the_trouble_and_not_the_end_of_the_run() {
    let ran = Ran::of(&format!("{SPIKE}backend = {{ {WORKERS} }}"));
    let worst = ran.server().records[0].worst.unwrap();
    // The queue grows by 200 a second for 5 s, and then shrinks by 100 a second.
    assert_near(worst.from.secs(), 20.0, 0.01);
    assert_near(worst.to.secs(), 35.0, 0.01);
    assert_near(worst.load.peak_queue.into(), 1000.0, 0.01);
    assert_near(worst.load.stats.tally.received as f64, 3000.0, 0.02);
    assert_near(worst.load.capacity.unwrap(), 200.0, 1e-9);
    assert_near(worst.load.stats.time.busy, 4.0 * 15.0, 0.02);
    assert_eq!(ran.server().worst.as_ref().unwrap().services, [worst.load]);
    assert_eq!(Ran::of(SPIKE).server().records[0].worst, None);
}

#[test]
fn calls_that_wait_for_a_pool_are_a_queue() {
    let ran = Ran::of(include_str!("../data/conclusions/longest-queue-ignores-pool.toml"));
    let [backend, db] = [0, 1].map(|at| ran.server().records[at].worst.unwrap());
    // From 30 s, 100 calls a second meet a database that serves 66.7.
    assert_near(backend.load.peak_queue.into(), (100.0 - 200.0 / 3.0) * 150.0, 0.08);
    assert_near(backend.from.secs(), 30.0, 0.1);
    assert_eq!((backend.to.secs(), db.load.peak_queue), (180.0, 16));
}

#[test]
fn cache_misses_are_load_and_lower_the_capacity() {
    let ran = Ran::of(include_str!("../data/conclusions/capacity-with-cache.toml"));
    let peak = ran.server().peak_load.as_ref().unwrap();
    // After the flush about 400 requests a second need a database that serves 100.
    assert_eq!((peak.service.as_str(), peak.at.secs().round()), ("db", 30.0));
    assert_near(peak.load, 4.0, 0.3);
    let cold = ran.0.plan.graph.cold_bottleneck.as_ref().unwrap();
    assert_eq!((cold.path.as_str(), cold.calls_per_second.round()), ("services.db.workers", 100.0));
    assert_near(ran.1.series.server[300].capacity.unwrap(), 100.0, 1e-6);

    // Nothing is ever found again among so many keys, so each request takes 20 ms.
    let cache =
        "workers = 4, service = '1ms', cache = { keys = 5000000, miss = '19ms', warm = false }";
    assert_near(Ran::of(&format!("{SPIKE}backend = {{ {cache} }}")).figure("peak_load"), 2.0, 0.02);
}

#[test]
fn load_goes_by_the_kinds_that_come_and_not_by_the_planned_mix() {
    let kinds = "duration = '20s'\nrequests = { read = {}, open = {} }
        backend = { workers = 4, service = '2ms', requests.open.service = '20ms' }
        clients.web = { arrival = 'constant', rate = '100/s', request = 'read' }\n";
    // 1,000 handshakes in 2 s, and the reads, ask for 10.2 workers.
    let storm = "clients.app = { arrival = 'connected', count = 1000, request = 'open', reconnect = '0s..2s' }
        events.drop = { at = '5s', drop_connections = true }";
    let peak = Ran::of(&format!("bin = '1s'\n{kinds}{storm}")).figure("peak_load");
    assert_near(peak, 10.2 / 4.0, 0.06);
    // A kind that is all refused is no load on the workers.
    let shed = "clients.bots = { arrival = 'constant', rate = '100/s', request = 'open' }
        limits.a = { kind = 'spend', limit = 1, requests = ['open'] }";
    assert_near(
        Ran::of(&format!("bin = '1s'\n{kinds}{shed}")).figure("peak_load"),
        0.22 / 4.0,
        0.01,
    );
}
