//! A server to send to, and the request that it gets.
//!
//! The URL's credentials, path and query, and all header values, are secrets: they go on the wire and
//! nowhere else. No message here repeats them, and `Target` has no `Debug`.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use indexmap::IndexSet;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;

use super::parts::{Body, RequestError, RequestOptions, RequestParts};
use super::resolve::{self, HostOverride};
use super::tls::{self, TlsError, TlsOptions};
use crate::scenario::template::names_in;
use crate::units::Dist;
use crate::units::secret::without_path;

/// How to speak to a target, as curl's options say it.
#[derive(Clone, Default)]
pub struct TargetOptions {
    pub request: RequestOptions,
    pub tls: TlsOptions,
    pub resolve: Vec<HostOverride>,
    pub http2: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error(
        "the URL is not one such as http://127.0.0.1:8080/path. Special characters need percent-encoding"
    )]
    Url,
    #[error("the URL must start with http:// or https://")]
    Scheme,
    #[error("cannot resolve {0}: {1}")]
    Lookup(String, io::Error),
    #[error("{0} is not a name that TLS can check")]
    ServerName(String),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

#[derive(Clone)]
pub struct Target {
    /// The URL without its credentials, path or query.
    pub shown: String,
    /// The first of its addresses.
    pub address: SocketAddr,
    /// Whether `--resolve` gave the address.
    pub overridden: bool,
    /// The host's other addresses.
    pub(super) spares: Vec<SocketAddr>,
    /// How long the connection of [`Self::check`] took to open.
    pub connect_time: Duration,
    pub(super) tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    pub http2: bool,
    /// How long after it was opened a connection takes no more requests.
    pub connection_lifetime: Option<Dist>,
    /// For the kinds of request that do not say.
    pub follows_redirects: bool,
    /// The host, if its addresses came from a lookup.
    name: Option<String>,
    pub(crate) parts: RequestParts,
}

impl Target {
    /// Parses the URL and looks its host up, once.
    pub fn new(url: &str, options: &TargetOptions) -> Result<Self, TargetError> {
        Self::with_lookup(url, options, resolve::lookup)
    }

    fn with_lookup(
        url: &str,
        options: &TargetOptions,
        lookup: impl Fn(&str, u16) -> io::Result<Vec<SocketAddr>>,
    ) -> Result<Self, TargetError> {
        let without_fragment = url.trim().split('#').next().unwrap_or_default();
        let given: Uri = without_fragment.parse().map_err(|_| TargetError::Url)?;
        let (scheme, default_port) = match given.scheme_str().map(str::to_lowercase).as_deref() {
            Some("http" | "ws") => ("http", 80),
            Some("https" | "wss") => ("https", 443),
            _ => return Err(TargetError::Scheme),
        };
        let authority = given.authority().ok_or(TargetError::Url)?.as_str();
        let (credentials, host_and_port) =
            authority.rsplit_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
        let written_host = given.host().filter(|host| !host.is_empty()).ok_or(TargetError::Url)?;
        // A password with a `/` in it would otherwise be taken for a port and a path, and shown.
        if given.port_u16().is_none() && host_and_port != written_host {
            return Err(TargetError::Url);
        }
        let (host, port) =
            (written_host.trim_matches(['[', ']']), given.port_u16().unwrap_or(default_port));
        let chosen = resolve::overridden(&options.resolve, host, port);
        let overridden = chosen.is_some();
        let unresolved = |error| TargetError::Lookup(host.into(), error);
        let mut spares = chosen.map_or_else(|| lookup(host, port), Ok).map_err(unresolved)?;
        spares = spares.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        if spares.is_empty() {
            return Err(unresolved(io::Error::other("it has no address")));
        }

        let bare = format!("{scheme}://{host_and_port}{}", given.path());
        let query = given.query().map(|query| format!("?{query}")).unwrap_or_default();
        let url = format!("{bare}{query}").parse().map_err(|_| TargetError::Url)?;
        let server_name = ServerName::try_from(host.to_string());
        let tls = match scheme {
            "https" => Some((
                tls::config(&options.tls, options.http2)?,
                server_name.map_err(|_| TargetError::ServerName(host.into()))?,
            )),
            _ => None,
        };
        Ok(Self {
            shown: without_path(&bare),
            address: spares.remove(0),
            overridden,
            spares,
            connect_time: Duration::ZERO,
            tls,
            http2: options.http2,
            connection_lifetime: None,
            follows_redirects: false,
            name: (!overridden && host.parse::<IpAddr>().is_err()).then(|| host.into()),
            parts: RequestParts::new(&url, credentials, &options.request)?,
        })
    }

    /// The `{{NAME}}`s in a body that came from a file.
    pub fn names_in_file(&self) -> Vec<String> {
        self.file_text().into_iter().flat_map(names_in).collect()
    }

    /// Makes such a body a template.
    pub fn fill_in_file(&mut self) {
        self.parts.body = self.file_text().map(|text| Body::Text(text.into()));
    }

    fn file_text(&self) -> Option<&str> {
        let Some(Body::Bytes(bytes)) = &self.parts.body else { return None };
        str::from_utf8(bytes).ok()
    }

    /// It may be secret.
    pub(in crate::engine::live) fn path(&self) -> &str {
        self.parts.path_and_query.expose().split('?').next().unwrap_or_default()
    }

    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        [self.address].into_iter().chain(self.spares.iter().copied())
    }

    pub fn has_name(&self) -> bool {
        self.name.is_some()
    }

    /// The addresses that its name has now. Empty if the lookup fails.
    pub fn look_up_again(&self) -> Vec<SocketAddr> {
        let found = self.name.as_ref().map(|name| resolve::lookup(name, self.address.port()));
        self.of_same_version(found.and_then(Result::ok).unwrap_or_default())
    }

    pub(super) fn of_same_version(&self, mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
        addresses.retain(|address| address.is_ipv4() == self.address.is_ipv4());
        addresses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(url: &str, options: &TargetOptions) -> Result<Target, TargetError> {
        Target::with_lookup(url, options, |_, port| {
            Ok(vec![SocketAddr::from(([127, 0, 0, 1], port))])
        })
    }

    fn with_request(headers: &[&str], body: Option<&str>) -> TargetOptions {
        let headers = headers.iter().map(|line| (*line).into()).collect();
        let request =
            RequestOptions { method: None, headers, body: body.map(|it| Body::Text(it.into())) };
        TargetOptions { request, ..TargetOptions::default() }
    }

    #[test]
    fn resolve_gives_the_addresses_of_its_own_host_and_port() {
        let entries = ["*:443:127.0.0.9", "API.test:443:[::1],127.0.0.3", "+api.test:80:127.0.0.4"];
        let resolve = entries.iter().map(|entry| entry.parse().unwrap()).collect();
        let options = TargetOptions { resolve, ..TargetOptions::default() };
        for (url, address) in [
            ("http://api.test:443/", "[::1]:443"),
            ("http://api.test/", "127.0.0.4:80"),
            ("http://other.test:443/", "127.0.0.9:443"),
            ("http://api.test:81/", "127.0.0.1:81"),
        ] {
            assert_eq!(target(url, &options).unwrap().address.to_string(), address);
        }
        assert!("api.test:127.0.0.1".parse::<HostOverride>().is_err());
    }

    #[test]
    fn secrets_go_on_the_wire_but_are_never_shown() {
        let target = target(
            "http://Aladdin:open%20sesame@api.test:81/v1?key=hush#top",
            &TargetOptions::default(),
        )
        .unwrap();
        assert_eq!(target.shown, "http://api.test:81/***");
        let head = String::from_utf8(target.parts.request().head).unwrap();
        assert!(head.starts_with("GET /v1?key=hush HTTP/1.1\r\nhost: api.test:81\r\n"), "{head}");
        // The example of RFC 7617 section 2.
        assert!(head.contains("authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n"));
    }

    #[test]
    fn errors_repeat_no_secret() {
        let bad_header = with_request(&["Bearer hush"], None);
        for (url, options) in [
            ("http://user:hush/more@api.test/", &TargetOptions::default()),
            ("ftp://user:hush@api.test/", &TargetOptions::default()),
            ("http://api.test/?key=hush hush", &TargetOptions::default()),
            ("http://api.test/", &bad_header),
        ] {
            let error = target(url, options).err().unwrap().to_string();
            assert!(!error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn a_failed_lookup_names_the_host() {
        let failed = |_: &str, _| Err(std::io::Error::other("no such host"));
        let error = Target::with_lookup("http://api.test/", &TargetOptions::default(), failed)
            .err()
            .unwrap();
        assert_eq!(error.to_string(), "cannot resolve api.test: no such host");
    }

    #[test]
    fn a_body_means_post_and_headers_replace_or_remove_defaults() {
        let options = with_request(&["Content-Type: application/json", "Accept:"], Some("{}"));
        let head =
            String::from_utf8(target("http://api.test", &options).unwrap().parts.request().head)
                .unwrap();
        assert!(
            head.starts_with("POST / HTTP/1.1\r\n") && head.contains("content-length: 2\r\n"),
            "{head}"
        );
        assert!(
            head.contains("content-type: application/json\r\n")
                && !head.contains("urlencoded")
                && !head.contains("accept")
        );
    }
}
