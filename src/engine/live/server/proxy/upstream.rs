//! The one real server behind the proxy, and the idle connections to it.

use std::collections::VecDeque;

use http::Uri;

use super::rewrite::Origin;
use crate::engine::live::http::{Ask, Connection, Target};
use crate::scenario::template::has_dot_segment;
use crate::units::Nanos;

/// Common servers close an idle connection after 2 s or more. Closing ours first keeps a request
/// from crossing their close, which a POST could not be sent again after.
const KEEP_IDLE: Nanos = Nanos::SECOND;

#[derive(Clone)]
pub struct Upstream {
    pub target: Target,
    /// For connecting, and then for each silence.
    pub timeout: Nanos,
    /// Whether requests keep the client's `Host`.
    pub keeps_host: bool,
    pub(super) authority: String,
    /// The URL's path, without a final slash. Each request's path is added to it.
    pub(super) prefix: String,
}

impl Upstream {
    pub fn new(target: Target, timeout: Nanos, keeps_host: bool) -> Self {
        let url: Uri = target.shown.parse().expect("a target shows a URL");
        let authority = url.authority().map(ToString::to_string).unwrap_or_default();
        let prefix = target.path().trim_end_matches('/').into();
        Self { target, timeout, keeps_host, authority, prefix }
    }

    /// Whether a path might lead out of the upstream's own.
    pub fn is_left_by(&self, path: &str) -> bool {
        !self.prefix.is_empty() && has_dot_segment(path)
    }

    /// For a request that was sent with this `Host`.
    pub(super) fn origin<'a>(&'a self, host: &'a str) -> Origin<'a> {
        let scheme = self.target.shown.split(':').next().unwrap_or_default();
        Origin { scheme, authorities: [&self.authority, host], prefix: &self.prefix }
    }
}

/// Oldest first.
#[derive(Default)]
pub struct IdleConnections(VecDeque<(Connection, Nanos)>);

impl IdleConnections {
    pub fn take(&mut self, ask: Ask) -> Option<Connection> {
        loop {
            let (mut connection, _) = self.0.pop_back()?;
            if connection.is_usable(ask) {
                return Some(connection);
            }
        }
    }

    pub fn put(&mut self, connection: Connection, now: Nanos) {
        self.0.push_back((connection, now));
    }

    pub fn close_old(&mut self, now: Nanos) {
        let old = self.0.partition_point(|(_, since)| *since + KEEP_IDLE <= now);
        self.0.drain(..old);
    }
}
