//! The snippets that `advise` writes for nginx, pasted into the real one.

use std::collections::BTreeSet;

use herdsim::report::snippet::snippets;

use crate::servers::{Server, curl};
use crate::support;

fn snippet(case: &str, set: &[&str], change: &str) -> String {
    let text = std::fs::read_to_string(support::data(&format!("advice/{case}.toml"))).unwrap();
    let [before, after] = [set, &[set, &[change]].concat()].map(|set| support::variant(&text, set));
    snippets(&before, &after).remove(0).text
}

/// The head of each reply, in lower case.
fn heads(server: &Server, path: &str, count: usize) -> Vec<String> {
    let output =
        curl().arg("--head").arg(server.url(&format!("{path}?[1-{count}]"))).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap().to_lowercase();
    text.split_terminator("\r\n\r\n").map(String::from).collect()
}

#[test]
#[ignore = "needs nginx and curl"]
fn a_random_retry_after_takes_every_value_and_leaves_the_other_headers() {
    let snippet = snippet("snippet-nginx", &[], "limits.z.retry_after=5s..11s");
    let (in_http, beside) = snippet.split_at(snippet.find("# Beside the add_header").unwrap());
    let headers = format!("add_header Strict-Transport-Security max-age=9 always;\n{beside}");
    // The site's own headers may be at any level, and the snippet says to go beside them.
    for [http, server, location] in [[&*headers, "", ""], ["", &headers, ""], ["", "", &headers]] {
        let nginx = Server::nginx(&format!(
            "limit_req_zone $server_name zone=z:1m rate=1r/m; {in_http} {http}
             server {{ LISTEN; server_name a; {server}
                 location / {{ limit_req zone=z; limit_req_status 429; {location} empty_gif; }} }}"
        ));
        let heads = heads(&nginx, "/", 200);
        assert!(heads.iter().all(|head| head.contains("strict-transport-security")));
        assert!(heads[0].contains(" 200 ") && !heads[0].contains("retry-after"));
        let wait = |head: &String| head.split_once("retry-after: ")?.1.lines().next()?.parse().ok();
        let waits: BTreeSet<Option<u32>> = heads[1..].iter().map(wait).collect();
        assert_eq!(waits, (5..=11).map(Some).collect());
    }
}

#[test]
#[ignore = "needs nginx and curl"]
fn fewer_tries_hold_for_every_way_to_reach_an_upstream() {
    for (tries, expected) in [(None, 3), (Some(2), 2), (Some(1), 1)] {
        let change = |tries| format!("balancer.retry.max_attempts={tries}");
        let snippet =
            tries.map(|it| snippet("snippet-fastcgi", &[], &change(it))).unwrap_or_default();
        let passes = [
            "proxy_pass http://app",
            "fastcgi_pass app",
            "uwsgi_pass app",
            "scgi_pass app",
            "grpc_pass app",
        ];
        let location = |(at, pass)| format!("location /{at} {{ {pass};\n{snippet} }}");
        // Each upstream is a file in nginx's own folder that is not there.
        let nginx = Server::nginx(&format!(
            "log_format tries $upstream_status;
             upstream app {{ server unix:a max_fails=0; server unix:b max_fails=0; server unix:c max_fails=0; }}
             server {{ LISTEN; access_log access.log tries; add_header X-Kept yes always; {} }}",
            String::from_iter(passes.iter().enumerate().map(location))
        ));
        for at in 0..passes.len() {
            assert!(heads(&nginx, &format!("/{at}"), 1)[0].contains("x-kept"));
        }
        for line in nginx.log(passes.len()) {
            assert_eq!(line.matches("502").count(), expected, "{line}\n{snippet}");
        }
    }
}
