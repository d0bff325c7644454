//! Advice in the terms of the system that the scenario describes: nginx, or a client's library.
//!
//! Each is made from the settings as the model ran them. Where a system cannot say all of what
//! changed, there is none.

use crate::model::settings::{CallPolicy, ServiceSpec, Settings};
use crate::policy::backoff::{Backoff, Curve, Jitter};
use crate::policy::limit::{LimitRule, LimitSpec};
use crate::policy::outlier::OutlierRule;
use crate::policy::refusal::RetryAfter;
use crate::policy::retry::OnHint;
use crate::scenario::Variant;
use crate::units::{Factor, Nanos, Size};

/// nginx has a set of directives for each way to reach an upstream.
const UPSTREAM_MODULES: [&str; 5] = ["proxy", "fastcgi", "uwsgi", "scgi", "grpc"];

#[derive(Debug, PartialEq, Eq)]
pub struct Snippet {
    /// The system, and where in the scenario it stands.
    pub system: String,
    pub table: String,
    pub text: String,
}

pub fn snippets(before: &Variant, after: &Variant) -> Vec<Snippet> {
    let (old, new, mut all) = (before.settings(), after.settings(), Vec::new());
    let mut add = |system: &str, table: Vec<&str>, text: Option<String>| {
        all.extend(text.map(|text| Snippet {
            system: system.into(),
            table: table.join("."),
            text,
        }));
    };
    for (old, new) in old.services.iter().zip(&new.services) {
        for (old, limit) in old.limits.iter().zip(&new.limits) {
            add(
                "nginx",
                new.limit_keys(limit),
                nginx_hint(limit).filter(|_| old.refusal != limit.refusal),
            );
        }
    }
    let [was, is] = [old, new].map(|it| &it.backend().balancer.call);
    if is_nginx(old.backend()) && is.max_attempts() < was.max_attempts() {
        add("nginx", vec!["balancer"], Some(nginx_tries(is.max_attempts())));
    }
    for ((_, was), (table, is)) in callers(old).zip(callers(new)) {
        let preset =
            table.iter().chain([&"preset"]).try_fold(&after.tree, |node, key| node.get(key));
        let library =
            preset.and_then(|it| it.scalar()?.split('@').next()).filter(|_| was.retry != is.retry);
        if let Some(library) = library {
            add(library, table, retry_policy(library, is));
        }
    }
    all
}

fn callers(settings: &Settings) -> impl Iterator<Item = (Vec<&str>, &CallPolicy)> {
    let groups = settings.groups.iter().map(|it| (vec!["clients", &it.name], &it.call));
    let edges = settings.edges().map(|(from, edge)| (from.edge_keys(edge), &edge.call));
    let balancers = settings
        .services
        .iter()
        .map(|it| ([it.front_keys(), vec!["balancer"]].concat(), &it.balancer.call));
    groups.chain(edges).chain(balancers)
}

fn nginx_module(limit: &LimitSpec) -> Option<&'static str> {
    match limit.rule {
        LimitRule::NginxReq(_) => Some("req"),
        LimitRule::NginxConn(_) => Some("conn"),
        _ => None,
    }
}

fn is_nginx(backend: &ServiceSpec) -> bool {
    backend.balancer.outlier.as_ref().is_some_and(|it| it.rule == OutlierRule::Nginx)
        || backend.limits.iter().any(|limit| nginx_module(limit).is_some())
}

/// A scenario does not say how the upstream is reached.
fn nginx_tries(tries: u32) -> String {
    let line = |module| match tries {
        1 => format!("{module}_next_upstream off;\n"),
        _ => format!("{module}_next_upstream_tries {tries};\n"),
    };
    "# Beside proxy_pass, fastcgi_pass or the like. Only the line that matches it is needed.\n"
        .to_string()
        + &UPSTREAM_MODULES.map(line).concat()
}

/// nginx has no random numbers, but it can hash each request's random id into buckets.
fn nginx_hint(limit: &LimitSpec) -> Option<String> {
    let module = nginx_module(limit)?;
    let RetryAfter::Between(low, high) = limit.refusal.retry_after else { return None };
    let (low, high) = (low.ceil_secs(), high.ceil_secs());
    let hundredths = 10_000 / (high - low + 1);
    let buckets =
        (low..high).map(|it| format!("{}.{:02}% {it};", hundredths / 100, hundredths % 100));
    let buckets: Vec<String> = buckets.chain([format!("* {high};")]).collect();
    let lines: String = buckets.chunks(6).map(|line| format!("    {}\n", line.join(" "))).collect();
    Some(format!(
        "# In the http block:\n\
         split_clients $request_id ${module}_wait {{\n{lines}}}\n\
         map $limit_{module}_status ${module}_retry_after {{ REJECTED ${module}_wait; default \"\"; }}\n\
         # Beside the add_header lines that a refusal gets now, in place of any for\n\
         # Retry-After. In a block that has none, it would cancel those inherited.\n\
         add_header Retry-After ${module}_retry_after always;\n"
    ))
}

/// No retries, or exponential backoff with full jitter that ignores hints.
fn retry_policy(library: &str, policy: &CallPolicy) -> Option<String> {
    let retries = Size(policy.max_attempts()).limit().map(|tries| tries - 1);
    if retries == Some(0) {
        return (library == "envoy").then(|| "retry_policy:\n  num_retries: 0\n".into());
    }
    let rule = &policy.retry.as_ref().filter(|it| it.when.is_empty())?.default;
    let Backoff { curve, base, cap, jitter, .. } = rule.backoff;
    let is_full = jitter == Jitter::Times(Factor { low: 0.0, high: 1.0 });
    if !is_full
        || curve != (Curve::Exponential { factor: 2.0 })
        || rule.on_hint != OnHint::Ignore
        || cap == Nanos::NEVER
    {
        return None;
    }
    let (base_s, cap_s, base_ms, cap_ms) = (base.secs(), cap.secs(), base.millis(), cap.millis());
    Some(match (library, retries) {
        ("google-api-core", None) => {
            format!("Retry(initial={base_s}, maximum={cap_s}, multiplier=2)\n")
        }
        ("envoy", Some(retries)) => format!(
            "retry_policy:  # keep its other keys\n  num_retries: {retries}\n  \
             retry_back_off: {{ base_interval: {base_s}s, max_interval: {cap_s}s }}\n"
        ),
        ("axios-retry", Some(retries)) => format!(
            "retries: {retries},\n\
             retryDelay: (retry) => Math.random() * Math.min({cap_ms}, {base_ms} * 2 ** (retry - 1)),\n"
        ),
        ("go-retryablehttp", Some(retries)) => format!(
            "client.RetryMax = {retries}\n\
             client.Backoff = func(_, _ time.Duration, attempt int, _ *http.Response) time.Duration {{\n    \
             seconds := math.Min({cap_s}, {base_s}*math.Pow(2, float64(attempt)))\n    \
             return time.Duration(rand.Float64() * seconds * float64(time.Second))\n}}\n"
        ),
        _ => return None,
    })
}
