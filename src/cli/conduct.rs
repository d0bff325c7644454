//! What `serve` saw of each kind of client, in words and as CSV.

use std::fmt::Write;

use crate::engine::live::{ClientProfile, Judged};
use crate::results::rows::Rows;
use crate::units::text::grouped;

pub fn csv(kinds: &[ClientProfile]) -> Vec<u8> {
    let header = "client,requests,failures,returns,unclear,returns_with_hint,returns_early,\
        spend_limits,spend_limits_retried,idempotency_keys_kept,idempotency_keys_changed,jitter,backoff";
    let mut rows = Rows::with_header(header.split(','));
    for kind in kinds {
        let Judged { retries: back, unclear } = kind.judged();
        let returns = [kind.requests, kind.failures, back.count, unclear, back.hinted, back.early];
        let others = [kind.spend_limits, back.after_spend_limit, back.keys_kept, back.keys_changed];
        returns.into_iter().chain(others).fold(rows.text(&kind.name), Rows::count);
        rows.maybe(back.has_jitter()).maybe(back.has_backoff()).end();
    }
    rows.into_bytes()
}

const GOOD: &str = "ok ";
const BAD: &str = "BAD";
/// No fault of the client's, but worth knowing.
const NOTABLE: &str = "!  ";
const UNKNOWN: &str = "?  ";

pub fn text(kinds: &[ClientProfile]) -> String {
    if kinds.is_empty() {
        return "\nNo client came.\n".into();
    }
    let (mut text, mut any_unknown) =
        (String::from("\nHow clients behaved, by User-Agent.\n"), false);
    for kind in kinds {
        let (name, judged) = (&kind.name, kind.judged());
        let [requests, failures, retries] =
            [kind.requests, kind.failures, judged.retries.count].map(grouped);
        _ = writeln!(
            text,
            "\n{name}: {requests} requests, {failures} failed, {retries} surely retries"
        );
        for (mark, finding) in findings(kind, &judged) {
            any_unknown |= mark == UNKNOWN;
            _ = writeln!(text, "  {mark} {finding}");
        }
    }
    if any_unknown {
        text += "\nTo settle a `?`, make several calls, each with its own query (?call=7) or\n\
            Idempotency-Key, or number each call's attempts from 0 in X-Retry-Count.\n";
    }
    text
}

/// Only what there was evidence for, each with its mark.
fn findings(kind: &ClientProfile, judged: &Judged) -> Vec<(&'static str, String)> {
    let faults = |count: u64, of: u64, good: &str, bad: &str| {
        (of > 0).then(|| match count {
            0 => (GOOD, good.to_string()),
            _ => (BAD, format!("{bad}, {} of {} times", grouped(count), grouped(of))),
        })
    };
    let unknown = |count: u64, what: &str| {
        (count > 0)
            .then(|| (UNKNOWN, format!("cannot tell {what} ({} of its requests)", grouped(count))))
    };
    let back = &judged.retries;
    let jitter = back.has_jitter().map(|has_jitter| match has_jitter {
        true => (GOOD, "jitters its waits"),
        false if back.hinted > 0 && back.early == 0 => {
            (NOTABLE, "no jitter after Retry-After: clients that get the same one return together")
        }
        false => (BAD, "no jitter: clients that fail together come back together"),
    });
    let backoff = back.has_backoff().map(|has_backoff| match has_backoff {
        true => (GOOD, "backs off"),
        false => (BAD, "no backoff: its waits do not grow"),
    });
    let (spent, keys) = (back.after_spend_limit, back.keys_kept + back.keys_changed);
    let findings = [
        faults(back.early, back.hinted, "waited for Retry-After", "came back before Retry-After"),
        jitter.map(|(mark, words)| (mark, words.into())),
        backoff.map(|(mark, words)| (mark, words.into())),
        faults(spent, kind.spend_limits, "stopped at a spend limit", "retried a spend limit")
            .filter(|_| spent > 0 || judged.unclear == 0),
        faults(back.keys_changed, keys, "kept its idempotency key", "changed its idempotency key"),
        unknown(back.untimed, "how long it waited, as like calls failed together"),
        unknown(judged.unclear, "a retry from a new call"),
    ];
    findings.into_iter().flatten().collect()
}
