//! Advice in another system's terms. `tests/lab/snippets.rs` pastes nginx's into the real one.

use herdsim::report::snippet::snippets;

use super::cases::case;
use crate::support;

#[test]
fn envoy_is_given_the_tries_that_were_advised() {
    let advised = case(
        "snippet-envoy",
        "--only backend.uses.settings.retry --no-tune --seeds 3 --set duration=2m",
    );
    let policy = &advised.variants[1].settings().backend().uses[0].call;
    let (report, base) =
        (advised.file("report.md"), policy.retry.as_ref().unwrap().default.backoff.base);
    let retries = policy.max_attempts() - 1;
    assert!(retries > 0 && report.contains(&format!("num_retries: {retries}\n")), "{report}");
    assert!(report.contains(&format!("base_interval: {}s", base.secs())), "{report}");

    let text = include_str!("../data/advice/snippet-envoy.toml");
    let ten = support::variant(text, &["backend.uses.settings.retry.max_attempts=10"]);
    assert!(snippets(&support::variant(text, &[]), &ten)[0].text.contains("num_retries: 9\n"));
}

#[test]
fn nginx_is_given_the_directive_of_each_module() {
    let report = case("snippet-fastcgi", "--no-tune --seeds 3").file("report.md");
    assert!(report.contains("\nfastcgi_next_upstream off;\n"), "{report}");
}

#[test]
fn a_hint_for_nginx_imports_as_what_was_advised() {
    let advised = case("snippet-nginx", "--keep clients --seeds 3");
    let [snippet] = &snippets(&advised.variants[0], &advised.variants[1])[..] else {
        panic!("{}", advised.said)
    };
    assert!(advised.file("report.md").contains(&snippet.text));
    let zone = "limit_req_zone $server_name zone=z:1m rate=30r/s;";
    let server = "server { listen 80; server_name a; location / { limit_req zone=z; empty_gif; } }";
    let config = format!("http {{ {zone}\n{}\n{server} }}", snippet.text);
    std::fs::write(advised.folder.path().join("nginx.conf"), config).unwrap();
    let mut import = support::herdsim(advised.folder.path());
    let imported = import.args(["import", "nginx", "nginx.conf"]).assert().success();
    let imported = support::variant(&String::from_utf8_lossy(&imported.get_output().stdout), &[]);
    let hint =
        |it: &herdsim::scenario::Variant| it.settings().backend().limits[0].refusal.retry_after;
    assert_eq!(hint(&imported), hint(&advised.variants[1]));
}

#[test]
fn a_policy_that_a_library_cannot_express_gets_no_snippet() {
    let text = "duration = '1s'\nclients.app = { arrival = 'once', preset = 'axios-retry' }";
    let after = |set: &[&str]| snippets(&support::variant(text, &[]), &support::variant(text, set));
    assert_eq!(after(&["clients.app.retry.max_attempts=6"]), []);
    let jitter = "clients.app.retry={backoff='exponential',base='2s',cap='30s',jitter='full',on_hint='ignore'}";
    let text = &after(&[jitter])[0].text;
    assert!(text.contains("retries: 3,") && text.contains("Math.min(30000, 2000 * "), "{text}");
}
