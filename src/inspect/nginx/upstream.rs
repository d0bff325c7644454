//! What stands behind nginx: how many servers, how they are picked, and when nginx tries another.

use super::directive::Directive;
use super::notes::Notes;
use super::proxy::Pass;
use super::scope::Scope;
use crate::units::Nanos;

const DEFAULT_TIMEOUT: Nanos = Nanos::from_secs(60);
const DEFAULT_FAIL_TIMEOUT: Nanos = Nanos::from_secs(10);

#[derive(Debug)]
pub struct Upstream {
    pub servers: usize,
    pub policy: &'static str,
    /// Requests that one server may hold.
    pub max_conns: Option<u32>,
    /// `max_fails` and `fail_timeout`.
    pub ejection: Option<(u32, Nanos)>,
    pub timeout: Nanos,
    pub tries: usize,
    /// As `retry.on` spells them.
    pub retry_on: Vec<String>,
    pub hides_retry_after: bool,
}

pub fn read<'a>(pass: &Pass<'a>, scope: &Scope<'a>, notes: &Notes) -> Upstream {
    let setting = |name: &str| pass.settings(scope, name).first().copied();
    notes.approximated(
        pass.line,
        "a configuration does not tell service times: put yours in [backend]",
    );

    let servers = pass.members();
    let mut upstream = Upstream {
        servers: servers.len().max(1),
        policy: "round_robin",
        max_conns: None,
        ejection: None,
        timeout: DEFAULT_TIMEOUT,
        tries: servers.len().max(1),
        retry_on: vec!["connection".into(), "timeout".into()],
        hides_retry_after: false,
    };
    match pass.group {
        Some(group) => balance(&mut upstream, group, &servers, notes),
        None => notes.approximated(pass.line, "taken as one server, whatever its name resolves to"),
    }

    if let Some(line) = setting("read_timeout") {
        match time(line.arg(0)).filter(|timeout| !timeout.is_zero()) {
            Some(timeout) => {
                upstream.timeout = timeout;
                notes.modelled(line, format!("504 after {timeout}"));
            }
            None => notes.approximated(line, "unreadable, so the default 60s is used"),
        }
    }
    if let Some(line) = setting("next_upstream") {
        let outcome = |word: &String| match word.as_str() {
            "error" => Some("connection".to_string()),
            "timeout" => Some(word.clone()),
            _ => {
                word.strip_prefix("http_").filter(|it| it.parse::<u16>().is_ok()).map(String::from)
            }
        };
        upstream.retry_on =
            line.args.iter().filter(|_| !line.has("off")).filter_map(outcome).collect();
        notes.modelled(line, "as for GET, which nginx may send again");
    }
    if let Some(line) = setting("next_upstream_tries")
        && let Ok(tries @ 1..) = line.arg(0).parse::<usize>()
    {
        upstream.tries = upstream.tries.min(tries);
        notes.modelled(line, format!("at most {tries}, and one for each server"));
    }
    // nginx spares only the server of a group that lists no other, be it `down` or a backup.
    if let Some(group) = pass.group.filter(|group| group.all("server").count() > 1) {
        match servers.len() {
            0 => notes.trap(group, "every server is `down`, so nginx answers 502 to all it admits"),
            1 if pass.live().len() > 1 => {
                notes.approximated(group, "`max_fails` is left out: the backup would take over");
            }
            _ => upstream.ejection = ejection(&upstream, group, &servers, notes),
        }
    }

    for line in pass.dropping_retry_after(scope) {
        upstream.hides_retry_after = true;
        notes.trap(line, "the upstream's own Retry-After never reaches clients");
    }
    upstream
}

/// A bare number is seconds.
fn time(text: &str) -> Option<Nanos> {
    let bare = text.parse().ok().map(|seconds: u32| Nanos::from_secs(seconds.into()));
    bare.or_else(|| text.parse().ok())
}

fn ejection(
    upstream: &Upstream,
    group: &Directive,
    servers: &[&Directive],
    notes: &Notes,
) -> Option<(u32, Nanos)> {
    if upstream.max_conns.is_some() && upstream.retry_on.iter().any(|on| on == "502") {
        notes.approximated(group, "`max_fails` is left out: a full server would count as failed");
        return None;
    }
    let of = |server: &&Directive| {
        let fails = server.parameter("max_fails").and_then(|it| it.parse().ok());
        let timeout = server.parameter("fail_timeout").and_then(time);
        (fails.unwrap_or(1), timeout.unwrap_or(DEFAULT_FAIL_TIMEOUT).ceil_to(Nanos::SECOND))
    };
    let (fails, timeout) = of(servers.first()?);
    if servers.iter().any(|server| of(server) != (fails, timeout)) {
        notes
            .approximated(group, "the first server's `max_fails` and `fail_timeout` stand for all");
    }
    if fails > 0 && group.first("zone").is_none() {
        let why = "failures are counted as by one worker: with no `zone`, each has its own count";
        notes.approximated(group, why);
    }
    Some((fails, timeout))
}

fn balance(upstream: &mut Upstream, group: &Directive, servers: &[&Directive], notes: &Notes) {
    notes.modelled(group, format!("{} in use", upstream.servers));
    for line in &group.children {
        upstream.policy = match line.name.as_str() {
            "least_conn" => "least_connections",
            "random" if line.has("two") => "two_choices",
            "random" => "random",
            "hash" | "ip_hash" | "least_time" | "balancer_by_lua_block" => {
                notes.approximated(line, "taken as round robin over the servers listed");
                continue;
            }
            _ => continue,
        };
        notes.modelled(line, upstream.policy);
    }
    if group.all("server").count() > 1 {
        notes.approximated(group, "weights and backups are left out: the servers are alike");
    }
    let cap = |server: &&Directive| server.parameter("max_conns")?.parse().ok().filter(|n| *n > 0);
    let caps: Option<Vec<u32>> = servers.iter().map(cap).collect();
    upstream.max_conns = caps.and_then(|caps| caps.into_iter().min());
    if let Some(max) = upstream.max_conns {
        // nginx passes over a full server, which picking the least busy also does.
        upstream.policy = "least_connections";
        let why = format!(
            "`max_conns` is taken as {max} on each server, as with one worker or a shared `zone`; then 502"
        );
        notes.approximated(group, why);
    } else if servers.iter().any(|server| cap(server).is_some()) {
        notes.approximated(group, "`max_conns` is left out, since not every server has it");
    }
}
