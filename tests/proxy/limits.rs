//! The proxy when its own host is short of descriptors.

use std::io::Write;

use super::Proxy;
use super::app::App;
use crate::process::Bench;
use crate::{Client, assert_has};

/// It leaves room for 24 clients, and as many tries at the upstream.
const FEW_DESCRIPTORS: &str = "ulimit -n 96";

#[test]
fn its_own_shortage_is_neither_blamed_on_the_app_nor_retried() {
    let (bench, app) = (Bench::new("hops.edge.retry = { max_attempts = 3 }"), App::start());
    let proxy = Proxy::start_after(FEW_DESCRIPTORS, &bench, &app.url, &[]);
    // Each client leaves, and its request stays open at the app.
    let held = Vec::from_iter((0..24).map(|_| (proxy.get("/"), app.next()).1));
    proxy.await_metric("replies_total{outcome=\"timeout\"} 24");
    assert_has(&proxy.get("/").send(b""), &["503 Service", "proxy_error"]);
    let (printed, results) = proxy.stop();
    assert_eq!(results.counts(["local_errors", "origin_attempts", "served"]), [1, 25, 0]);
    assert!(results.outcomes().ends_with("timeout local_error") && !printed.contains("502"));
    assert_has(&printed, &["ulimit -n"]);
    assert_eq!(bench.rows("summary.csv")[0]["valid"], "false");
    drop(held);
}

/// The rule that picks idle connections to make room also closes them after 75 s.
#[test]
fn a_slow_upload_is_not_taken_for_an_idle_connection() {
    let (bench, app) = (Bench::new(""), App::start());
    let proxy = Proxy::start_after(FEW_DESCRIPTORS, &bench, &app.url, &[]);
    let mut slow = proxy.send("POST / HTTP/1.1\r\nContent-Length: 3\r\n\r\na");
    let mut idle = Vec::from_iter((0..22).map(|_| Client::connect(&proxy.address)));
    proxy.relay(&app, "200 OK", "");
    slow.0.get_mut().write_all(b"b").unwrap();
    idle.extend((0..2).map(|_| Client::connect(&proxy.address)));
    proxy.relay(&app, "200 OK", "");
    slow.0.get_mut().write_all(b"c").unwrap();
    app.next().answer("200 OK", "whole");
    assert_has(&slow.send(b""), &["whole"]);
}
