//! Makes an answer's URLs and cookies fit the proxy, so that a client that follows them neither
//! goes round it nor has the upstream's path added twice.

use crate::engine::live::server::message::Headers;

/// Where a request was sent.
pub struct Origin<'a> {
    pub scheme: &'a str,
    /// The upstream's own, and the `Host` that it was sent.
    pub authorities: [&'a str; 2],
    /// The upstream's path, without a final slash.
    pub prefix: &'a str,
}

/// `name` is in lower case.
pub fn may_change(name: &str) -> bool {
    matches!(name, "location" | "content-location" | "refresh" | "set-cookie")
}

impl Origin<'_> {
    pub fn rewrite(&self, headers: &Headers) -> Headers {
        let mut rewritten = Headers::new();
        for (name, value) in headers.iter() {
            let own = str::from_utf8(value).ok().and_then(|value| match name {
                "location" | "content-location" => self.own_url(value),
                "refresh" => {
                    let (wait, url) = value.split_once('=')?;
                    Some(format!("{wait}={}", self.own_url(url)?))
                }
                "set-cookie" => Some(self.own_cookie(value)),
                _ => None,
            });
            rewritten.add(name, own.as_ref().map_or(value, |own| own.as_bytes()));
        }
        rewritten
    }

    /// Absent if the proxy does not lead there, or if the URL is relative and so right as it is.
    fn own_url(&self, url: &str) -> Option<String> {
        let (scheme, rest) = url.split_at(url.find('/')?);
        let Some(rest) = rest.strip_prefix("//") else {
            return self.own_path(url).filter(|_| scheme.is_empty());
        };
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let usual_port = if self.scheme == "https" { ":443" } else { ":80" };
        let is_same = |own: &&str| {
            own.trim_end_matches(usual_port)
                .eq_ignore_ascii_case(authority.trim_end_matches(usual_port))
        };
        let is_ours = (scheme.is_empty()
            || scheme.strip_suffix(':')?.eq_ignore_ascii_case(self.scheme))
            && self.authorities.iter().any(is_same);
        self.own_path(path).filter(|_| is_ours)
    }

    fn own_path(&self, path: &str) -> Option<String> {
        let rest = path.strip_prefix(self.prefix)?;
        match rest.as_bytes() {
            [] | [b'?' | b'#', ..] => Some(format!("/{rest}")),
            // Two slashes would begin a host's name.
            [b'/', b'/' | b'\\', ..] => None,
            [b'/', ..] => Some(rest.into()),
            _ => None,
        }
    }

    /// A client drops a cookie whose `Domain` is not the proxy's (RFC 6265 section 5.3).
    fn own_cookie(&self, cookie: &str) -> String {
        let is_in = |authority: &str, domain: &str| {
            let host = authority.split(':').next().unwrap_or_default();
            let domain = format!(".{}", domain.trim_start_matches('.')).to_ascii_lowercase();
            format!(".{host}").to_ascii_lowercase().ends_with(&domain)
        };
        let own_attribute = |attribute: &str| {
            let (name, value) = attribute.split_once('=').unwrap_or_default();
            match name.trim().to_ascii_lowercase().as_str() {
                "domain" if is_in(self.authorities[1], value.trim()) => None,
                "path" if let Some(own) = self.own_path(value.trim()) => {
                    Some(format!("{name}={own}"))
                }
                _ => Some(attribute.to_string()),
            }
        };
        let mut parts = cookie.split(';');
        let pair = parts.next().map(String::from);
        Vec::from_iter(pair.into_iter().chain(parts.filter_map(own_attribute))).join(";")
    }
}
