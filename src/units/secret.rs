//! Text that may be a credential: a header's value, a body, a URL's path or query, a client's key.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

/// What is shown in a secret's place.
pub const HIDDEN: &str = "***";

/// It has no `Display` and no `Serialize`, so it cannot be printed or saved by accident.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Secret(String);

impl Secret {
    /// For the wire, and for checks whose messages do not repeat it.
    #[inline]
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// A URL that has no credentials, without its path and query. Webhooks and bots have their token there.
pub fn without_path(url: &str) -> String {
    let host = url.find("://").map_or(0, |scheme| scheme + 3);
    match url[host..].find(['/', '?']).map(|path| url.split_at(host + path)) {
        None | Some((_, "/")) => url.into(),
        Some((origin, _)) => format!("{origin}/{HIDDEN}"),
    }
}
