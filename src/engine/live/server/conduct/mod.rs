//! Which failure a stranger's request follows, judged from the server's side.
//!
//! A server cannot see calls, only requests. Those of one client, User-Agent and URL make a
//! thread. Within it a request follows the failure with its idempotency key, or else the last on
//! its connection, or else the only one there is, once that one's connection has closed. Where
//! several could be meant it is unclear: a guess would put false waits in the report.

mod habits;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroUsize;
use std::rc::{Rc, Weak};

use http::request::Parts;
use lru::LruCache;
use rustc_hash::FxBuildHasher;

pub use self::habits::Kind;
use self::habits::{Evidence, Return, SLACK};
use super::connections::Peer;
use super::door::header;
use crate::policy::reply::{ErrorCode, HintForm, HintHeader, Reply};
use crate::units::Nanos;
use crate::units::text::printable;

const MOST_KINDS: usize = 32;
/// Threads that are followed, and failures that are kept by their idempotency key.
const FOLLOWED: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();
/// A request this long after its wait should have ended is a new call.
const FORGET_AFTER: Nanos = Nanos::from_secs(130);

/// Where OpenAI's and Anthropic's SDKs count their retries.
const RETRY_COUNT: &str = "x-stainless-retry-count";

/// A request, between its arrival and its reply.
#[derive(Debug)]
pub struct Sighting {
    kind: usize,
    trail: Trail,
    connection: Weak<Peer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Trail {
    thread: u64,
    idempotency_key: Option<u64>,
    /// Failures of this call so far, and how many of them had this key.
    failures: u32,
    failures_of_key: u32,
}

/// A failure that no request has yet been seen to follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    trail: Trail,
    at: Nanos,
    hint: Option<Nanos>,
    spend_limit: bool,
}

#[derive(Debug, Default)]
struct Thread {
    latest: Option<Failure>,
    connection: Weak<Peer>,
    /// Until then it has failures besides the latest, on other connections.
    crowded_until: Nanos,
}

enum Follows {
    Nothing,
    Unclear,
    This(Failure, Evidence),
}

#[derive(Debug)]
pub struct Conduct {
    pub kinds: Vec<Kind>,
    threads: LruCache<u64, Thread, FxBuildHasher>,
    by_key: LruCache<(u64, u64), Failure, FxBuildHasher>,
}

impl Default for Conduct {
    fn default() -> Self {
        Self { kinds: Vec::new(), threads: followed(), by_key: followed() }
    }
}

/// A cache that forgets its oldest entry when full, and takes memory only as it fills.
fn followed<K: Hash + Eq, V>() -> LruCache<K, V, FxBuildHasher> {
    let mut cache = LruCache::unbounded_with_hasher(FxBuildHasher);
    cache.resize(FOLLOWED);
    cache
}

impl Trail {
    fn follow(&mut self, failed: &Self, same_key: bool) {
        self.failures = 1 + if same_key { failed.failures_of_key } else { failed.failures };
        self.failures_of_key = if same_key { self.failures } else { 0 };
    }
}

impl Failure {
    fn due(&self) -> Nanos {
        self.at + self.hint.unwrap_or_default()
    }

    fn forgotten_at(&self) -> Nanos {
        self.due() + FORGET_AFTER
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
        let mut trail = Trail { thread, idempotency_key, failures: 0, failures_of_key: 0 };
        // A client that numbers its retries is believed.
        let numbered = header(head, RETRY_COUNT).map(|count| count != b"0");
        let follows = match numbered {
            Some(false) => Follows::Nothing,
            _ => self.take_failure(&trail, peer, numbered.is_some(), now),
        };
        let habits = &mut self.kinds[kind];
        habits.requests += 1;
        match follows {
            Follows::Nothing => {}
            Follows::Unclear => {
                habits.crowded = true;
                habits.count_unclear(idempotency_key.is_some());
            }
            Follows::This(failure, evidence) => {
                let kept_key =
                    failure.trail.idempotency_key.zip(idempotency_key).map(|(old, new)| old == new);
                let surely = kept_key == Some(true) || numbered.is_some();
                let waited =
                    failure.hint.is_some() && now + Nanos::from_secs_f64(SLACK) >= failure.due();
                // A connection that has served this URL carries many calls, and the next may be any.
                if peer.served.get() == Some(thread) && !surely && !waited {
                    habits.count_unclear(idempotency_key.is_some());
                } else {
                    trail.follow(&failure.trail, kept_key == Some(true));
                    habits.count(&Return {
                        retry: trail.failures,
                        hint: failure.hint,
                        seconds: (now - failure.at).secs(),
                        spend_limit: failure.spend_limit,
                        kept_key,
                        evidence: if surely { Evidence::Sure } else { evidence },
                    });
                }
            }
        }
        Sighting { kind, trail, connection: Rc::downgrade(peer) }
    }

    pub(super) fn answered(&mut self, sighting: Sighting, reply: &Reply, now: Nanos) {
        let Sighting { kind, trail, connection } = sighting;
        if reply.outcome.is_success() {
            connection.upgrade().inspect(|peer| peer.served.set(Some(trail.thread)));
            return;
        }
        let spend_limit = reply.code == Some(ErrorCode::SpendLimit);
        self.kinds[kind].failures += 1;
        self.kinds[kind].spend_limits += u64::from(spend_limit);
        let hint =
            reply.hints.get(HintHeader::RetryAfterMs).or(reply.hints.get(HintHeader::RetryAfter));
        let hint = hint.map(|hint| {
            Nanos(hint.nanos.unsigned_abs())
                - if hint.form == HintForm::Date { now } else { Nanos::ZERO }
        });
        let failure = Failure { trail, at: now, hint, spend_limit };
        connection.upgrade().inspect(|peer| peer.failed.set(Some(failure)));
        if let Some(key) = trail.idempotency_key {
            self.by_key.put((trail.thread, key), failure);
        }
        let thread = self.threads.get_or_insert_mut(trail.thread, Thread::default);
        if let Some(other) = thread.latest.replace(failure)
            && !thread.connection.ptr_eq(&connection)
        {
            thread.crowded_until = thread.crowded_until.max(other.forgotten_at());
        }
        thread.connection = connection;
    }

    fn take_failure(
        &mut self,
        next: &Trail,
        peer: &Rc<Peer>,
        is_a_retry: bool,
        now: Nanos,
    ) -> Follows {
        let Some(thread) = self.threads.peek_mut(&next.thread) else { return Follows::Nothing };
        let fits =
            |failure: &Failure| failure.trail.thread == next.thread && now < failure.forgotten_at();
        let by_key = next.idempotency_key.and_then(|key| self.by_key.pop(&(next.thread, key)));
        let is_ours = thread.connection.as_ptr() == Rc::as_ptr(peer);
        let (failure, evidence) = match by_key.filter(fits).or(peer.failed.get().filter(fits)) {
            Some(failure) => (failure, Evidence::SameConnection),
            None => {
                let could_follow = is_a_retry || is_ours || thread.connection.strong_count() == 0;
                match thread.latest.filter(fits) {
                    // Its connection's failure of this thread may have made way for another's.
                    _ if now < thread.crowded_until
                        && (could_follow || peer.failed.get().is_some()) =>
                    {
                        return Follows::Unclear;
                    }
                    Some(failure) if is_ours => (failure, Evidence::SameConnection),
                    Some(failure) if could_follow => (failure, Evidence::Guess),
                    _ => return Follows::Nothing,
                }
            }
        };
        let its_connection = thread
            .latest
            .take_if(|latest| *latest == failure)
            .and_then(|_| thread.connection.upgrade());
        for holder in its_connection.iter().chain([peer]) {
            holder.failed.update(|held| held.filter(|held| *held != failure));
        }
        Follows::This(failure, evidence)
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
                self.kinds.push(Kind::named(name));
                self.kinds.len() - 1
            })
        })
    }
}
