//! Layers in front of the origin.

use herdsim::policy::outcome::Outcome;
use herdsim::policy::reply::Layer;

use crate::harness::{Bench, run};
use herdsim::units::ServiceId;

const THREE: &str = "retry = { max_attempts = 3, backoff = 'none' }";
const FAILING: &str = "backend.error_rate = '100%'";

#[test]
fn three_attempts_over_three_tries_make_nine_and_a_third_layer_twenty_seven() {
    let two_layers =
        format!("{FAILING}\nclients.a = {{ arrival = 'once', {THREE} }}\nhops.mesh.{THREE}");
    assert_eq!(run(&two_layers).counts(["attempts", "origin_attempts", "served"]), [3, 9, 9]);
    let ran = run(&format!("{two_layers}\nhops.sidecar.{THREE}\nbalancer.{THREE}"));
    let layers = &ran.record.trial.server.as_ref().unwrap().layers;
    let counts: Vec<_> = layers.iter().map(|layer| (layer.name.as_str(), layer.attempts)).collect();
    assert_eq!(counts, [("mesh", 3), ("sidecar", 9), ("origin", 27), ("backend", 81)]);
}

#[test]
fn the_origin_never_sees_what_an_edge_refuses() {
    let mut bench = Bench::ask("hops.edge.limits.a = { kind = 'spend', limit = 1 }", [0, 0]);
    assert_eq!(bench.reply(1).layer, Layer::Service(ServiceId::ENTRY));
    assert_eq!(bench.end().tally.origin_attempts, 1);
}

#[test]
fn a_gateway_strips_just_what_it_is_told_to() {
    let limit = "limits.a = { kind = 'quota', limit = 0, window = '10s', headers = 'ietf' }";
    let parts = ["retry_after", "rate_limit", "error_code", "server"];
    for part in parts {
        let reply = Bench::ask(&format!("{limit}\nhops.a.strip = ['{part}']"), [0]).reply(0);
        let kept = [
            reply.hints.has_retry_after(),
            reply.quota.is_some(),
            reply.code.is_some(),
            reply.layer == Layer::Origin,
        ];
        assert_eq!(
            (kept, reply.hints.iter().count() == 2),
            (parts.map(|other| other != part), !parts[..2].contains(&part))
        );
    }
}

#[test]
fn the_narrowest_mapping_of_a_status_applies() {
    let hop = "hops.a.map_status = { 5xx = 502, 503 = 429 }";
    for (fault, status) in [(FAILING, 502), ("maintenance.active = true", 429)] {
        let reply = Bench::ask(&format!("{hop}\n{fault}"), [0]).reply(0);
        assert_eq!(
            (reply.outcome, reply.layer),
            (Outcome::Status(status), Layer::Service(ServiceId::ENTRY))
        );
    }
}

#[test]
fn a_hop_times_each_try_and_then_answers_504() {
    let text = format!("hops.a = {{ timeout = '1s', {THREE} }}\nbackend.service = '5s'");
    let mut bench = Bench::ask(&text, [0]);
    assert_eq!(bench.story(), "504@3000");
    assert_eq!(bench.end().tally.duplicate_effects, 2);
}

#[test]
fn a_hop_obeys_a_hint_and_its_client_learns_nothing() {
    let text = format!(
        "hops.a.{THREE}\nevents.a = {{ at = '0s', for = '4s', set.maintenance.active = true }}"
    );
    assert_eq!(Bench::ask(&text, [500]).story(), "200@4000");
}

#[test]
fn a_hop_stops_retrying_when_its_client_leaves() {
    let text = format!("{FAILING}\nhops.a.retry = {{ max_attempts = 9, base = '1s' }}");
    assert_eq!(Bench::ask(&text, [0]).leave(1500, 0).end().tally.origin_attempts, 2);
}

#[test]
fn a_request_that_is_on_its_way_when_connections_drop_reaches_no_hop() {
    let text = format!(
        "{FAILING}\nnetwork.latency = '10ms'\nhops.a.{THREE}
         events.a = {{ at = '5ms', drop_connections = true }}"
    );
    let mut bench = Bench::ask(&text, [0]);
    assert_eq!((bench.story(), bench.end().tally.origin_attempts), ("reset@5".into(), 0));
}

#[test]
fn envoy_retries_three_requests_at_a_time() {
    let text = format!("{FAILING}\nbackend.service = '100ms'\nhops.a.preset = 'envoy'");
    let mut bench = Bench::ask(&text, [0; 10].into_iter().chain([5000; 10]));
    assert_eq!(bench.end().tally.origin_attempts, 2 * (10 + 3));
}
