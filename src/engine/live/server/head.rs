//! A request's head, borrowed from whichever parser read it. It may hold secrets, so it has no `Debug`.

use http::Version;
use http::request::Parts;
use httparse::Header;

#[derive(Clone, Copy, Default)]
pub struct Head<'a> {
    pub method: &'a str,
    /// Only where the target is a whole URL.
    pub authority: Option<&'a str>,
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub is_http_1_0: bool,
    /// Their names come in any letter case.
    pub headers: &'a [Header<'a>],
    /// Absent if the body is too long to keep, or of unknown length.
    pub body: Option<&'a [u8]>,
}

/// A target's path and query.
#[inline]
pub fn split_target(target: &str) -> (&str, Option<&str>) {
    target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)))
}

impl<'a> Head<'a> {
    /// Lends one that hyper has parsed, with its true `target` if hyper was shown another.
    pub fn of_parts<T>(parts: &Parts, target: Option<&str>, take: impl FnOnce(&Head) -> T) -> T {
        let (path, query) = target.map_or((parts.uri.path(), parts.uri.query()), |target| {
            let target = target.split('#').next().unwrap_or_default();
            let after_host = parts.uri.authority().and_then(|it| target.split_once(it.as_str()));
            let (path, query) = split_target(after_host.map_or(target, |it| it.1));
            (if path.is_empty() { "/" } else { path }, query)
        });
        let headers = parts.headers.iter();
        let headers =
            headers.map(|(name, it)| Header { name: name.as_str(), value: it.as_bytes() });
        take(&Head {
            method: parts.method.as_str(),
            authority: parts.uri.authority().map(|authority| authority.as_str()),
            path,
            query,
            is_http_1_0: parts.version == Version::HTTP_10,
            headers: &Vec::from_iter(headers),
            body: None,
        })
    }

    /// A header's first value. Requests have so few that looking at each beats hashing the name.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.values(name).next()
    }

    #[inline]
    pub fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.headers.iter().filter(move |it| it.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value)
    }
}
