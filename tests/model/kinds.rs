//! Kinds of request: how they are drawn, chained and told apart.

use crate::harness::{Bench, assert_near, millis};
use crate::support::variants;
use crate::whole::Whole;

const KINDS: &str = "duration = '60s'\nrequests = { browse = {}, login.then = 'browse', pay = {} }";

/// Each call's kind, and when it began.
fn story(whole: &Whole) -> String {
    let kinds = &whole.clients.settings().kinds;
    let calls = whole.seen.calls.iter();
    let words =
        calls.map(|it| format!("{}@{}", kinds[usize::from(it.kind)].name, millis(it.began)));
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn kinds_follow_the_mix_and_are_the_same_in_every_variant() {
    let text = format!(
        "{KINDS}\nclients.a = {{ arrival = 'poisson', rate = '200/s', mix = {{ browse = '90%', pay = '10%' }} }}
         [variants.a]\n[variants.b]\nbackend.error_rate = '50%'\nclients.a.retry.max_attempts = 3"
    );
    let kinds: Vec<_> =
        variants(&text, &[]).iter().map(|it| Whole::run(it, 1).seen.arrivals).collect();
    assert_eq!(kinds[0], kinds[1]);
    let paying = kinds[0].iter().filter(|kind| **kind == 2).count() as f64;
    // Four standard errors of a share of 12,000 calls.
    assert_near(paying / kinds[0].len() as f64, 0.1, 0.011);
}

#[test]
fn a_success_leads_at_once_to_the_next_call_and_a_loop_thinks_after_the_last() {
    let text = format!(
        "{KINDS}\nbackend.service = '10ms'
         clients.a = {{ arrival = 'loop', think = '100ms', until = '200ms', request = 'login' }}"
    );
    assert_eq!(story(&Whole::of(&text)), "login@0 browse@10 login@120 browse@130");
    let failing = format!("{text}\nbackend.requests.login.error_rate = '100%'");
    assert_eq!(story(&Whole::of(&failing)), "login@0 login@110");
}

#[test]
fn a_client_makes_its_first_request_until_that_has_succeeded() {
    let text = format!(
        "{KINDS}\nbackend.service = '10ms'
         events.a = {{ at = '0s', for = '50ms', set.backend.error_rate = '100%' }}
         [clients.a]\narrival = 'loop'\nthink = '100ms'\nuntil = '400ms'
         first_request = 'login'\nrequest = 'pay'"
    );
    assert_eq!(story(&Whole::of(&text)), "login@0 login@110 browse@120 pay@230 pay@340");
}

/// `pay` is refused with 401 from 100 ms until `until`. Every request takes 10 ms to be served.
fn expiring(group: &str, until: &str, more: &str) -> Whole {
    Whole::of(&format!(
        "{KINDS}\nbackend.service = '10ms'\nnetwork.latency = '1ms'
         [events.expiry]\nat = '100ms'\nfor = '{until}'
         set.limits.auth = {{ kind = 'spend', limit = 0, status = 401, requests = ['pay'] }}
         [clients.a]\nfirst_request = 'login'\nrequest = 'pay'\n{group}\n{more}"
    ))
}

#[test]
fn after_a_401_a_client_logs_in_again_and_repeats_its_call_once() {
    let group = "arrival = 'loop'\nthink = '100ms'\nuntil = '300ms'";
    let counts = |whole: &Whole| {
        let totals = whole.clients.totals();
        assert_eq!([totals.waiting, totals.in_flight], [0, 0]);
        [totals.tally.attempts, totals.tally.succeeded, totals.tally.gave_up]
    };
    // Calls are told as they end. The one from 124 ms is refused at 126, and sent again at 150.
    for cap in ["", "in_flight.max = 1"] {
        let whole = expiring(group, "40ms", cap);
        assert_eq!(story(&whole), "login@0 browse@12 login@126 browse@138 pay@124 pay@262");
        assert_eq!(counts(&whole), [7, 6, 0]);
    }
    assert_eq!(counts(&expiring(group, "100ms", "")), [7, 5, 1]);
    let never = expiring(group, "40ms", "login_again_on = []");
    assert_eq!(story(&never), "login@0 browse@12 pay@124 pay@226");
    let down = "[events.down]\nat = '100ms'\nfor = '40ms'\nset.backend.error_rate = '100%'";
    let whole = expiring(group, "40ms", down);
    assert_eq!(story(&whole), "login@0 browse@12 login@126 pay@124 login@238 browse@250");
    assert_eq!(counts(&whole), [6, 4, 2]);
}

#[test]
fn the_calls_that_are_refused_together_share_one_login() {
    let whole = expiring("arrival = 'constant'\nrate = '1000/s'\nuntil = '200ms'", "10ms", "");
    let tally = whole.clients.totals().tally;
    assert_eq!([tally.http_other, tally.retries, tally.gave_up], [10, 10, 0]);
    assert_eq!(whole.clients.logins_again(), 1);
}

#[test]
fn a_trace_gives_each_call_its_kind_at_any_speed_unless_the_group_does() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "t_ms,key,request\n400,a,pay\n0,b,login\n200,a,browse").unwrap();
    let text = format!(
        "{KINDS}\nbackend.service = '10ms'\n[clients.a]\narrival = 'trace'\nspeed = 2\nfile = '{}'",
        file.path().display()
    );
    assert_eq!(story(&Whole::of(&text)), "login@0 browse@10 browse@100 pay@200");
    assert_eq!(story(&Whole::of(&format!("{text}\nrequest = 'pay'"))), "pay@0 pay@100 pay@200");
}

#[test]
fn a_reconnect_makes_a_call_of_its_own_kind() {
    let text = format!(
        "{KINDS}\nbackend.service = '10ms'\nevents.a = {{ at = '1s', drop_connections = true }}
         events.b = {{ at = '2s', drop_connections = true }}
         clients.a = {{ arrival = 'once', request = 'pay', reconnect = '0s', reconnect_request = 'login' }}"
    );
    assert_eq!(story(&Whole::of(&text)), "pay@0 login@1000 browse@1010 login@2000 browse@2010");
}

#[test]
fn a_kind_has_its_own_cost_limits_and_dependencies_all_the_way_down() {
    let mut bench = Bench::new(&format!(
        "{KINDS}\nbackend.uses.db.requests = ['browse', 'pay']
         services.db.service = '10ms'\nservices.db.requests.pay.service = '50ms'
         services.db.limits.a = {{ kind = 'concurrency', max = 1, requests = ['pay'] }}"
    ));
    for kind in [0, 1, 2, 2, 0] {
        bench.send(0, |request| request.kind = kind);
    }
    assert_eq!(bench.story(), "200@10 200@0 200@50 500@0 200@10");
}

#[test]
fn a_retry_needs_the_same_share_of_dependencies_as_its_first_try() {
    let mut whole = Whole::of(
        "duration = '60s'\nbackend.uses.db.share = '25%'\nservices.db.error_rate = '100%'
         clients.a = { arrival = 'poisson', rate = '200/s', until = '50s', retry.max_attempts = 3 }",
    );
    let failed = whole.seen.calls.iter().filter(|call| !call.succeeded).count() as u64;
    assert_eq!(whole.service("db").tally.received, 3 * failed);
    assert_near(whole.success(None), 0.75, 0.018);
}
