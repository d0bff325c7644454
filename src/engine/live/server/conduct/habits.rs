//! How each kind of real client behaves after a failure, judged from the server's side.
//!
//! A server cannot see calls, only requests. A request counts as a return when the same client,
//! with the same User-Agent, asks for the same URL after a failure, and it has that failure's
//! idempotency key, or its connection, or that connection has closed. A client that numbers its
//! retries in a header is believed.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::{Rc, Weak};

use http::request::Parts;
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::connections::Peer;
use super::door::header;
use crate::policy::reply::{ErrorCode, HintForm, HintHeader, Reply};
use crate::units::Nanos;
use crate::units::text::printable;

const MOST_KINDS: usize = 32;
/// Pairs of client and URL that are followed, and the failures kept for each.
const MOST_THREADS: usize = 20_000;
const FAILURES_KEPT: usize = 16;
/// Waits kept for each kind.
const WAITS_KEPT: usize = 4096;
/// A request this long after its wait should have ended is a new call.
const FORGET_AFTER: Nanos = Nanos::from_secs(130);
/// Timers and networks are this inexact, so smaller differences are not a client's doing.
const SLACK: f64 = 0.03;

/// Where OpenAI's and Anthropic's SDKs count their retries.
const RETRY_COUNT: &str = "x-stainless-retry-count";

/// A request, between its arrival and its reply.
#[derive(Debug)]
pub struct Sighting {
    kind: usize,
    thread: u64,
    /// Failures of this call so far.
    failures: u32,
    idempotency_key: Option<u64>,
    connection: Weak<Peer>,
}

#[derive(Debug)]
struct Failure {
    of: Sighting,
    at: Nanos,
    hint: Option<Nanos>,
    spend_limit: bool,
}

#[derive(Clone, Copy, Debug)]
struct Wait {
    retry: u32,
    hint: Option<Nanos>,
    seconds: f64,
}

/// What one kind of client, as its User-Agent names it, has done.
#[derive(Clone, Debug, Default)]
pub struct Kind {
    pub name: String,
    pub requests: u64,
    pub failures: u64,
    pub returns: u64,
    /// Requests after a failure that may as well have been new calls.
    pub unclear: u64,
    /// Returns after a failure that had a Retry-After, and those that came too soon.
    pub hinted: u64,
    pub early: u64,
    pub spend_limits: u64,
    pub spend_limits_retried: u64,
    pub keys_kept: u64,
    keys_changed: u64,
    keys_surely_changed: u64,
    waits: Vec<Wait>,
}

#[derive(Debug)]
pub struct Conduct {
    pub kinds: Vec<Kind>,
    threads: LruCache<u64, VecDeque<Failure>, FxBuildHasher>,
}

impl Default for Conduct {
    fn default() -> Self {
        Self { kinds: Vec::new(), threads: LruCache::unbounded_with_hasher(FxBuildHasher) }
    }
}

impl Conduct {
    pub(super) fn arrived(
        &mut self,
        head: &Parts,
        client: u64,
        idempotency_key: Option<u64>,
        peer: &Rc<Peer>,
        now: Nanos,
    ) -> Sighting {
        let kind = self.kind(header(head, "user-agent").unwrap_or(b"(no User-Agent)"));
        let thread =
            FxBuildHasher.hash_one((client, kind, &head.method, head.uri.path(), head.uri.query()));
        let mut sighting = Sighting {
            kind,
            thread,
            failures: 0,
            idempotency_key,
            connection: Rc::downgrade(peer),
        };
        let says_retry = header(head, RETRY_COUNT).map(|count| count != b"0");
        let kind = &mut self.kinds[kind];
        kind.requests += 1;
        if let Some(failures) = self.threads.get_mut(&thread).filter(|_| says_retry != Some(false))
            && let Some(failure) = take_failure(failures, &sighting, says_retry.is_some(), now)
        {
            // A connection that has served this URL carries many calls, and the next may be any.
            let same_key =
                idempotency_key.is_some() && idempotency_key == failure.of.idempotency_key;
            let waited = failure
                .hint
                .is_some_and(|hint| now + Nanos::from_secs_f64(SLACK) >= failure.at + hint);
            if peer.served.get() == Some(thread) && !(same_key || waited || says_retry.is_some()) {
                kind.unclear += 1;
            } else {
                sighting.failures = failure.of.failures + 1;
                kind.count_return(&failure, &sighting, says_retry.is_some(), now);
            }
        }
        sighting
    }

    pub(super) fn answered(&mut self, sighting: Sighting, reply: &Reply, now: Nanos) {
        if reply.outcome.is_success() {
            sighting.connection.upgrade().inspect(|peer| peer.served.set(Some(sighting.thread)));
            return;
        }
        let spend_limit = reply.code == Some(ErrorCode::SpendLimit);
        self.kinds[sighting.kind].failures += 1;
        self.kinds[sighting.kind].spend_limits += u64::from(spend_limit);
        let hint =
            reply.hints.get(HintHeader::RetryAfterMs).or(reply.hints.get(HintHeader::RetryAfter));
        let hint = hint.map(|hint| {
            Nanos(hint.nanos.unsigned_abs())
                - if hint.form == HintForm::Date { now } else { Nanos::ZERO }
        });
        if self.threads.len() >= MOST_THREADS {
            self.threads.pop_lru();
        }
        let failures = self.threads.get_or_insert_mut(sighting.thread, VecDeque::new);
        if failures.len() >= FAILURES_KEPT {
            failures.pop_front();
        }
        failures.push_back(Failure { of: sighting, at: now, hint, spend_limit });
    }

    /// The first word of the User-Agent names the kind, with the version that Stainless puts second.
    fn kind(&mut self, agent: &[u8]) -> usize {
        let start = &agent[..agent.len().min(48)];
        let ends_word = |(place, byte): (usize, &u8)| {
            *byte == b' ' && !agent.get(place + 1).is_some_and(u8::is_ascii_digit)
        };
        let name = match start.first() {
            Some(b'(') => start,
            _ => &start[..start.iter().enumerate().position(ends_word).unwrap_or(start.len())],
        };
        let find = |kinds: &[Kind], name: &[u8]| {
            kinds.iter().position(|kind| kind.name.as_bytes() == name)
        };
        find(&self.kinds, name).unwrap_or_else(|| {
            let name = if self.kinds.len() < MOST_KINDS {
                printable(&String::from_utf8_lossy(name))
            } else {
                "(others)".into()
            };
            find(&self.kinds, name.as_bytes()).unwrap_or_else(|| {
                self.kinds.push(Kind { name, ..Kind::default() });
                self.kinds.len() - 1
            })
        })
    }
}

/// Takes the failure that a request most plausibly follows.
fn take_failure(
    failures: &mut VecDeque<Failure>,
    next: &Sighting,
    surely_a_retry: bool,
    now: Nanos,
) -> Option<Failure> {
    let due = |failure: &Failure| failure.at + failure.hint.unwrap_or_default();
    while failures.front().is_some_and(|oldest| due(oldest) + FORGET_AFTER < now) {
        failures.pop_front();
    }
    // The same key is the best evidence, then the same connection.
    let doubt = |failed: &Sighting| match () {
        () if next.idempotency_key.is_some() && failed.idempotency_key == next.idempotency_key => {
            Some(0)
        }
        () if failed.connection.ptr_eq(&next.connection) => Some(1),
        () => (surely_a_retry || failed.connection.strong_count() == 0).then_some(2),
    };
    let ranked = failures.iter().enumerate().filter_map(|(place, failure)| {
        Some((doubt(&failure.of)?, due(failure).0.abs_diff(now.0), place))
    });
    let (_, _, place) = ranked.min()?;
    failures.remove(place)
}

impl Kind {
    fn count_return(
        &mut self,
        failure: &Failure,
        next: &Sighting,
        surely_a_retry: bool,
        now: Nanos,
    ) {
        if let (Some(old), Some(new)) = (failure.of.idempotency_key, next.idempotency_key) {
            self.keys_kept += u64::from(old == new);
            self.keys_changed += u64::from(old != new);
            self.keys_surely_changed += u64::from(old != new && surely_a_retry);
            // From a client that keeps its keys, a new key is a new call.
            if old != new && self.keys_kept > 0 && !surely_a_retry {
                return;
            }
        }
        let wait =
            Wait { retry: next.failures, hint: failure.hint, seconds: (now - failure.at).secs() };
        self.returns += 1;
        self.spend_limits_retried += u64::from(failure.spend_limit);
        self.hinted += u64::from(wait.hint.is_some());
        self.early += u64::from(wait.hint.is_some_and(|hint| wait.seconds < hint.secs() - SLACK));
        if self.waits.len() < WAITS_KEPT {
            self.waits.push(wait);
        }
    }

    /// Returns that came with another idempotency key, from a client that never keeps one.
    pub fn keys_changed(&self) -> u64 {
        if self.keys_kept == 0 { self.keys_changed } else { self.keys_surely_changed }
    }

    /// Whether waits that should be alike differ; `None` with too few to tell.
    pub fn has_jitter(&self) -> Option<bool> {
        let mut waits = self.waits.clone();
        // Waits that obey a hint are alike if they overshoot it alike, whatever the hint.
        let obeys = self.obeys(waits.iter());
        let like = |wait: &Wait| {
            if obeys && wait.hint.is_some() {
                (0, None)
            } else {
                (wait.retry, wait.hint.map(Nanos::ceil_secs))
            }
        };
        waits.sort_by_key(like);
        let spreads = waits
            .chunk_by(|a, b| like(a) == like(b))
            .filter(|alike| alike.len() >= if like(&alike[0]).0 == 0 { 2 } else { 3 });
        let varies = |alike: &[Wait]| {
            let value = |wait: &Wait| wait.overshoot().filter(|_| obeys).unwrap_or(wait.seconds);
            let middle = median(alike.iter().map(value)).unwrap_or_default();
            // A busy host alone scatters waits by some 20 ms, which is no jitter on a wait of seconds.
            let length = median(alike.iter().map(|wait| wait.seconds)).unwrap_or_default();
            let noise = (length * 0.03).clamp(SLACK / 2.0, 2.0 * SLACK);
            // The median distance from the middle, which one late request does not move.
            median(alike.iter().map(|wait| (value(wait) - middle).abs())).unwrap_or_default()
                > noise.max(middle * 0.01)
        };
        spreads.map(varies).reduce(|one, other| one || other)
    }

    /// Whether hints set these waits. It goes by the median, which one late request does not move.
    fn obeys<'a>(&self, waits: impl Iterator<Item = &'a Wait>) -> bool {
        self.early == 0
            && median(waits.filter_map(Wait::overshoot))
                .is_some_and(|overshoot| overshoot < 3.0 * SLACK)
    }

    /// Whether waits that no hint set grow from retry to retry; `None` with too few to tell.
    pub fn has_backoff(&self) -> Option<bool> {
        let typical = |retry| {
            let waits = || self.waits.iter().filter(move |wait| wait.retry == retry);
            let obeys = self.obeys(waits());
            median(waits().filter(|wait| !obeys || wait.hint.is_none()).map(|wait| wait.seconds))
        };
        let mut by_retry = (1..=5).filter_map(typical);
        let first = by_retry.next()?;
        by_retry.reduce(f64::max).map(|later| later > first * 1.3 + SLACK)
    }
}

impl Wait {
    fn overshoot(&self) -> Option<f64> {
        self.hint.map(|hint| self.seconds - hint.secs())
    }
}

/// The lower median.
fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}
