//! The scheme, host and port that requests go to: where cookies belong, and redirects may lead.

use url::{Position, Url};

use crate::metrics::Unfollowed;
use crate::units::Secret;

#[derive(Clone)]
pub struct Site {
    /// As the server knows itself, by the Host header.
    named: Url,
    /// As the URL has it.
    addressed: url::Origin,
}

impl Site {
    pub(super) fn new(scheme: &str, authority: &str, host: Option<&str>) -> Self {
        let url = |host: &str| {
            let or_else = |_| Url::parse(&format!("{scheme}://host.invalid"));
            Url::parse(&format!("{scheme}://{host}")).or_else(or_else).expect("the last is a URL")
        };
        Self { named: url(host.unwrap_or(authority)), addressed: url(authority).origin() }
    }

    pub fn url(&self, path_and_query: &str) -> Url {
        let (mut url, mut parts) = (self.named.clone(), path_and_query.splitn(2, '?'));
        url.set_path(parts.next().unwrap_or_default());
        url.set_query(parts.next());
        url
    }

    /// The path and query that a `Location` leads to, from those of a request.
    pub fn locate(&self, from: &str, location: Option<&[u8]>) -> Result<Secret, Unfollowed> {
        let location = location.and_then(|bytes| str::from_utf8(bytes).ok());
        let to = location.and_then(|it| self.url(from).join(it).ok());
        let to = to.ok_or(Unfollowed::NoLocation)?;
        // A `blob:` URL has the origin of the one within it.
        let is_same = to.scheme() == self.named.scheme()
            && [&self.named.origin(), &self.addressed].contains(&&to.origin());
        match is_same {
            true => Ok(to[Position::BeforePath..Position::AfterQuery].into()),
            false => Err(Unfollowed::OtherOrigin),
        }
    }
}
