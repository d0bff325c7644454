//! What one kind of client has done, and which of its repeated requests are surely retries.

use std::hash::{BuildHasher, Hash, Hasher};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::returns::Returns;
use crate::engine::live::server::head::Head;

/// A kind's further routes count as one, whose calls are not told apart.
const MOST_ROUTES: usize = 128;

/// A kind is what its User-Agent names.
#[derive(Clone, Debug, Default)]
pub struct ClientProfile {
    pub name: String,
    pub requests: u64,
    pub failures: u64,
    pub spend_limits: u64,
    /// Retries by their own count or their idempotency key.
    pub(super) marked: Returns,
    /// Those that say that they are retries, of no failure that was seen.
    pub(super) unmatched: u64,
    pub(super) routes: IndexMap<Option<u64>, Route, FxBuildHasher>,
}

/// The requests with one method and path, but for the path's steps that have a digit.
#[derive(Clone, Debug, Default)]
pub(super) struct Route {
    /// A hash of its first request, until another has differed.
    only: Option<u64>,
    /// Whether two calls may have had the same URL and body: one came again while it was open or
    /// after its answer, or a body was not kept.
    pub is_shared: bool,
    pub failures: u64,
    /// Requests that were the same as a failed one.
    pub repeats: Returns,
}

/// The requests that followed a kind's failures.
#[derive(Debug, Default)]
pub struct Judged {
    pub retries: Returns,
    /// Those that may as well have been new calls.
    pub unclear: u64,
}

impl ClientProfile {
    pub(super) fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// A request's route, with its place. `content` is a hash of its method, URL and body.
    pub(super) fn route(&mut self, head: &Head, content: u64) -> (usize, &mut Route) {
        let mut hasher = FxBuildHasher.build_hasher();
        let names = head.path.split('/').filter(|step| !step.contains(char::is_numeric));
        names.chain([head.method]).for_each(|name| name.hash(&mut hasher));
        let has_room = self.routes.len() < MOST_ROUTES;
        let name =
            Some(hasher.finish()).filter(|it| has_room || self.routes.contains_key(&Some(*it)));
        let entry = self.routes.entry(name);
        let place = entry.index();
        let route = entry.or_insert_with(|| Route { only: Some(content), ..Route::default() });
        route.only.take_if(|only| *only != content);
        route.is_shared |= name.is_none() || head.body.is_none();
        (place, route)
    }

    pub fn judged(&self) -> Judged {
        let mut judged = Judged { retries: self.marked.clone(), unclear: self.unmatched };
        for route in self.routes.values() {
            match route.has_own_requests() {
                // From a client that keeps its key over retries, a new key is a new call.
                _ if self.marked.keys_kept > 0 && route.repeats.keys_changed > 0 => {}
                true => judged.retries.merge(&route.repeats),
                false => judged.unclear += route.repeats.count,
            }
        }
        judged
    }
}

impl Route {
    /// Whether each call has a URL and body of its own. Calls that draw theirs at random meet now
    /// and then, so a few repeats among many failures prove nothing.
    fn has_own_requests(&self) -> bool {
        self.only.is_none() && !self.is_shared && 3 * self.repeats.count >= self.failures
    }
}
