//! The request that a target gets, made from curl's options and from a kind of request.
//!
//! Header values are secrets: no message here repeats them, and `RequestParts` has no `Debug`.

use base64::Engine;
use bytes::Bytes;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};

use super::request::{OF_CONNECTION, Request, takes_body};
use super::site::Site;
use crate::scenario::keys::http::HttpSpec;
use crate::scenario::template::is_one_name;
use crate::units::Secret;

const FORM: &str = "application/x-www-form-urlencoded";

const OF_FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

#[derive(Clone, Default)]
pub struct RequestOptions {
    pub method: Option<String>,
    /// `Name: value`. `Name:` removes a default header.
    pub headers: Vec<Secret>,
    pub body: Option<Body>,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("--method is not an HTTP method that can fetch a URL")]
    Method,
    #[error("--header number {0} is not in the form \"Name: value\"")]
    Header(usize),
    #[error("leave out --header {0}: herdsim frames the body itself")]
    Framing(HeaderName),
    #[error("the Host header is not a host name")]
    Host,
}

#[derive(Clone)]
pub enum Body {
    /// A file's, which are sent as they are.
    Bytes(Bytes),
    /// It may hold `{{NAME}}`.
    Text(Secret),
}

/// A request before it is written out. Its path, headers and body may hold `{{NAME}}`.
#[derive(Clone)]
pub struct RequestParts {
    pub method: Method,
    scheme: Scheme,
    authority: Authority,
    pub path_and_query: Secret,
    /// Whether its path, or the part that its kind gives, is just a `{{NAME}}`.
    pub(super) path_is_value: bool,
    pub headers: HeaderMap,
    pub body: Option<Body>,
    /// Whether Content-Type is the user's own.
    has_type: bool,
}

impl RequestParts {
    /// `url` is without its credentials.
    pub fn new(
        url: &Uri,
        credentials: Option<&str>,
        options: &RequestOptions,
    ) -> Result<Self, RequestError> {
        let method = match (&options.method, &options.body) {
            (Some(method), _) => (method.to_uppercase().parse().ok())
                .filter(|method| method != Method::CONNECT)
                .ok_or(RequestError::Method)?,
            (None, Some(_)) => Method::POST,
            (None, None) => Method::GET,
        };
        let (scheme, authority) = url.scheme().zip(url.authority()).ok_or(RequestError::Host)?;
        let headers = headers(authority.as_str(), credentials, options)?;
        if let Some(host) = headers.get(header::HOST) {
            Authority::try_from(host.as_bytes()).map_err(|_| RequestError::Host)?;
        }
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let is_type =
            |line: &Secret| line.expose().trim().to_lowercase().starts_with("content-type");
        Ok(Self {
            method,
            scheme: scheme.clone(),
            authority: authority.clone(),
            path_and_query: format!("{}{query}", url.path()).into(),
            path_is_value: url.path().strip_prefix('/').is_some_and(is_one_name),
            headers,
            body: options.body.clone(),
            has_type: options.headers.iter().any(is_type),
        })
    }

    /// This request, with what a kind of request says in place of what the command line does.
    pub fn for_kind(&self, spec: &HttpSpec) -> Self {
        let mut parts = self.clone();
        if spec.method.is_some() || spec.body.is_some() {
            parts.method = spec.method.clone().unwrap_or(Method::POST);
            parts.body = spec.body.clone().map(Body::Text);
            if !self.has_type {
                let media =
                    |body: &str| if looks_like_json(body) { "application/json" } else { FORM };
                let media = spec
                    .body
                    .as_ref()
                    .map(|body| media(body.expose()))
                    .map(HeaderValue::from_static);
                parts.headers.remove(header::CONTENT_TYPE);
                parts.headers.extend(media.map(|media| (header::CONTENT_TYPE, media)));
            }
        }
        if let Some(path) = &spec.path {
            parts.path_and_query = self.joined(path.expose()).into();
            parts.path_is_value =
                path.expose().strip_prefix('/').map_or(self.path_is_value, is_one_name);
        }
        for (name, value) in &spec.headers {
            match HeaderValue::from_bytes(value.expose().as_bytes()) {
                Ok(value) if !value.is_empty() => parts.headers.insert(name, value),
                _ => parts.headers.remove(name),
            };
        }
        parts
    }

    /// Puts a path after this one's, and its query after this one's.
    pub fn joined<'a>(&'a self, more: &'a str) -> String {
        let split = |text: &'a str| text.split_once('?').unwrap_or((text, ""));
        let ((base, first), (path, second)) = (split(self.path_and_query.expose()), split(more));
        let base = if path.is_empty() { base } else { base.trim_end_matches('/') };
        match (first, second) {
            ("", "") => format!("{base}{path}"),
            (only, "") | ("", only) => format!("{base}{path}?{only}"),
            _ => format!("{base}{path}?{first}&{second}"),
        }
    }

    pub fn site(&self) -> Site {
        let host = self.headers.get(header::HOST).and_then(|it| it.to_str().ok());
        Site::new(self.scheme.as_str(), self.authority.as_str(), host)
    }

    /// Whether this header is taken: every request carries it, or HTTP itself decides it.
    pub fn reserves(&self, name: &HeaderName) -> bool {
        self.headers.contains_key(name)
            || name == header::HOST
            || OF_CONNECTION.iter().chain(&OF_FRAMING).any(|reserved| name == reserved)
    }

    pub(super) fn has_length(&self) -> bool {
        self.body.is_some() || takes_body(&self.method)
    }

    /// The request exactly as it is written, with no `{{NAME}}` filled in.
    pub fn request(&self) -> Request {
        let mut head =
            format!("{} {} HTTP/1.1\r\n", self.method, self.path_and_query.expose()).into_bytes();
        for (name, value) in &self.headers {
            head.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
        }
        let body = match &self.body {
            Some(Body::Bytes(bytes)) => bytes.clone(),
            Some(Body::Text(text)) => text.expose().to_string().into(),
            None => Bytes::new(),
        };
        let origin = (self.scheme.clone(), self.authority.clone());
        Request::bare(self.method.clone(), origin, &self.headers).with(
            head,
            self.has_length(),
            body,
        )
    }
}

/// Whether a body is JSON by its looks, as one that starts with a `{{NAME}}` is not.
pub(super) fn looks_like_json(body: &str) -> bool {
    let body = body.trim_start_matches('\u{feff}').trim_start();
    body.starts_with(['{', '[']) && !body.starts_with("{{")
}

fn headers(
    host: &str,
    credentials: Option<&str>,
    options: &RequestOptions,
) -> Result<HeaderMap, RequestError> {
    let basic = credentials.map(|pair| {
        let colon = if pair.contains(':') { "" } else { ":" };
        let pair: Vec<u8> =
            percent_encoding::percent_decode_str(pair).chain(colon.bytes()).collect();
        format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))
    });
    let defaults = [
        (header::HOST, Some(host)),
        (header::USER_AGENT, Some(concat!("herdsim/", env!("CARGO_PKG_VERSION")))),
        (header::ACCEPT, Some("*/*")),
        (header::AUTHORIZATION, basic.as_deref()),
        (header::CONTENT_TYPE, options.body.as_ref().map(|_| FORM)),
    ];
    let mut given = Vec::new();
    for (line, number) in options.headers.iter().zip(1..) {
        let malformed = || RequestError::Header(number);
        let (name, value) = line.expose().split_once(':').ok_or_else(malformed)?;
        let name: HeaderName = name.trim().parse().map_err(|_| malformed())?;
        if OF_FRAMING.contains(&name.as_str()) {
            return Err(RequestError::Framing(name));
        }
        given.push((
            name,
            HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| malformed())?,
        ));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in
        defaults.into_iter().filter(|(name, _)| given.iter().all(|header| header.0 != name))
    {
        headers.extend(
            value.and_then(|value| value.parse::<HeaderValue>().ok()).map(|value| (name, value)),
        );
    }
    headers.extend(given.into_iter().filter(|(_, value)| !value.is_empty()));
    Ok(headers)
}
