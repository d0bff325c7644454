//! Which of an external client's requests are retries, and of which failure.
//!
//! A server sees requests, not calls. A request is surely a retry if it counts its retries, or has
//! the idempotency key of a failure. One that only repeats a failed method, URL and body is kept
//! with its route, which shows by the end whether calls share those.

mod profile;
mod returns;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroUsize;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

pub use self::profile::{ClientProfile, Judged};
use self::returns::Return;
use super::head::Head;
use crate::policy::reply::{ErrorCode, HintForm, HintHeader, Reply};
use crate::units::Nanos;
use crate::units::text::printable;

const MOST_KINDS: usize = 32;
const FOLLOWED: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();
/// A failure that nothing has followed for this long after its wait has been given up.
const FORGET_AFTER: Nanos = Nanos::from_secs(130);

/// A request, between its arrival and its reply. All but its numbers are hashes.
#[derive(Debug)]
pub struct OpenRequest {
    kind: usize,
    /// Absent if it counts its retries.
    repeatable: Option<Repeatable>,
    /// What a sure retry of it will be known by.
    mark: Option<u64>,
    key: Option<u64>,
    retry: u32,
}

#[derive(Clone, Copy, Debug)]
struct Repeatable {
    /// Its client, method, URL and body.
    identity: u64,
    route: usize,
    /// Which retry it is, if repeats are retries.
    retry: u32,
}

/// Failures that the same request would follow. Of several, it stands for the mildest.
#[derive(Clone, Copy, Debug)]
struct Failures {
    unfollowed: u32,
    are_several: bool,
    at: Nanos,
    hint: Option<Nanos>,
    spend_limit: bool,
    key: Option<u64>,
    retry: u32,
}

#[derive(Debug)]
pub struct Conduct {
    pub kinds: Vec<ClientProfile>,
    by_mark: LruCache<u64, Failures, FxBuildHasher>,
    /// With no failure while it is open, and once it has had its answer.
    by_identity: LruCache<u64, Option<Failures>, FxBuildHasher>,
}

impl Default for Conduct {
    fn default() -> Self {
        Self { kinds: Vec::new(), by_mark: followed(), by_identity: followed() }
    }
}

/// A cache that forgets its oldest entry when full, and takes memory only as it fills.
pub(super) fn followed<K: Hash + Eq, V>() -> LruCache<K, V, FxBuildHasher> {
    let mut cache = LruCache::unbounded_with_hasher(FxBuildHasher);
    cache.resize(FOLLOWED);
    cache
}

/// The attempts before this one, if it says. OpenAI's and Anthropic's SDKs send the first header.
pub(super) fn retry_count(head: &Head) -> Option<u8> {
    let count = head.header("x-stainless-retry-count").or_else(|| head.header("x-retry-count"))?;
    str::from_utf8(count).ok()?.parse().ok()
}

/// Whether a reply ends its call. A redirect or a 404 that is no limit's refusal is an answer, and
/// what its client asks next is no retry.
pub(super) fn is_final(reply: &Reply) -> bool {
    let is_passing = matches!(reply.outcome.status(), None | Some(408 | 429 | 500..));
    reply.outcome.is_success() || (!is_passing && (reply.relayed || reply.code.is_none()))
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Failures {
    fn due(&self) -> Nanos {
        self.at + self.hint.unwrap_or_default()
    }

    fn is_recent(&self, now: Nanos) -> bool {
        now < self.due() + FORGET_AFTER
    }

    fn with(self, other: Self) -> Self {
        Self {
            unfollowed: self.unfollowed.saturating_add(1),
            are_several: true,
            spend_limit: self.spend_limit && other.spend_limit,
            ..std::cmp::min_by_key(self, other, Self::due)
        }
    }

    fn followed_by(&self, key: Option<u64>, now: Nanos) -> Return {
        let keys = self.key.zip(key).filter(|_| !self.are_several);
        Return {
            retry: self.retry + 1,
            hint: self.hint,
            seconds: (now - self.at).secs(),
            is_exact: !self.are_several,
            spend_limit: self.spend_limit,
            kept_key: keys.map(|(old, new)| old == new),
        }
    }
}

impl Conduct {
    /// `client` and the idempotency `key` are hashes.
    pub(super) fn arrived(
        &mut self,
        head: &Head,
        client: u64,
        key: Option<u64>,
        now: Nanos,
    ) -> OpenRequest {
        let kind = self.kind(head.header("user-agent").unwrap_or(b"(no User-Agent)"));
        let content = hash((head.method, head.path, head.query, head.body));
        let (identity, count) = (hash((client, kind, content)), retry_count(head).map(u64::from));
        let mark = |count_or_key: u64| hash((identity, count_or_key));
        let earlier = count.map_or(key, |count| count.checked_sub(1));
        let back = earlier.and_then(|it| self.follow(mark(it), key, now));
        let profile = &mut self.kinds[kind];
        profile.requests += 1;
        match &back {
            Some(back) => profile.marked.add(back),
            None => profile.unmatched += u64::from(count.is_some_and(|count| count > 0)),
        }
        let repeatable = count.is_none().then(|| {
            let (number, route) = profile.route(head, content);
            let before = self.by_identity.put(identity, None);
            let mut retry = 0;
            match before.filter(|_| back.is_none()) {
                Some(Some(failure)) if failure.is_recent(now) => {
                    retry = failure.retry + 1;
                    route.repeats.add(&failure.followed_by(key, now));
                }
                Some(_) => route.is_shared = true,
                None => {}
            }
            Repeatable { identity, route: number, retry }
        });
        let retry = count.map_or(back.map_or(0, |back| back.retry), |count| count as u32);
        OpenRequest { kind, repeatable, mark: count.or(key).map(mark), key, retry }
    }

    fn follow(&mut self, mark: u64, key: Option<u64>, now: Nanos) -> Option<Return> {
        let failures = self.by_mark.pop(&mark).filter(|it| it.is_recent(now))?;
        if failures.unfollowed > 1 {
            self.by_mark.put(mark, Failures { unfollowed: failures.unfollowed - 1, ..failures });
        }
        Some(failures.followed_by(key, now))
    }

    pub(super) fn answered(&mut self, request: OpenRequest, reply: &Reply, now: Nanos) {
        let OpenRequest { kind, repeatable, mark, key, retry } = request;
        if is_final(reply) {
            return;
        }
        let (profile, spend_limit) =
            (&mut self.kinds[kind], reply.code == Some(ErrorCode::SpendLimit));
        profile.failures += 1;
        profile.spend_limits += u64::from(spend_limit);
        let hint = shortest_hint(reply, now);
        let failure =
            Failures { unfollowed: 1, are_several: false, at: now, hint, spend_limit, key, retry };
        if let Some(mark) = mark {
            let others = self.by_mark.pop(&mark).filter(|it| it.is_recent(now));
            self.by_mark.put(mark, others.map_or(failure, |others| others.with(failure)));
        }
        if let Some(Repeatable { identity, route, retry }) = repeatable {
            profile.routes[route].failures += 1;
            self.by_identity.put(identity, Some(Failures { retry, ..failure }));
        }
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
        let find = |kinds: &[ClientProfile], name: &[u8]| {
            kinds.iter().position(|kind| kind.name.as_bytes() == name)
        };
        find(&self.kinds, name).unwrap_or_else(|| {
            let name = if self.kinds.len() < MOST_KINDS {
                printable(&String::from_utf8_lossy(name))
            } else {
                "(others)".into()
            };
            find(&self.kinds, name.as_bytes()).unwrap_or_else(|| {
                self.kinds.push(ClientProfile::named(name));
                self.kinds.len() - 1
            })
        })
    }
}

/// A client may obey either header. A real server may send one that is unreadable or past.
fn shortest_hint(reply: &Reply, now: Nanos) -> Option<Nanos> {
    let hints = [HintHeader::RetryAfter, HintHeader::RetryAfterMs].map(|it| reply.hints.get(it));
    let readable = hints.into_iter().flatten().filter(|hint| hint.form != HintForm::Unreadable);
    let waits = readable.map(|hint| {
        let since = if hint.form == HintForm::Date { now } else { Nanos::ZERO };
        Nanos(hint.nanos.max(0).unsigned_abs()) - since
    });
    waits.min()
}
