//! One client's cookies (RFC 6265).
//!
//! `cookie_store` reads each and says where and until when it holds. They are then kept in a plain
//! list, since all of a client's requests go to one site, and only path and time are left to check.

use std::time::{Duration, SystemTime};

use cookie_store::{Cookie, CookieError, CookieExpiration};

use crate::engine::live::http::Site;
use crate::metrics::{COOKIE_BYTES, CookieFault};
use crate::units::Secret;

/// As in browsers. Beyond it, the oldest goes.
const MOST_COOKIES: usize = 180;

/// Longest path first and then oldest first, as they are sent.
#[derive(Default)]
pub struct Jar {
    cookies: Vec<Kept>,
    created: u64,
}

struct Kept {
    name: String,
    value: Secret,
    domain: String,
    path: String,
    expires: Option<SystemTime>,
    max_age: Option<Duration>,
    created: u64,
    /// As they were written.
    attributes: String,
    /// Of the request that set it, if its path comes from there.
    directory: Option<String>,
}

impl Jar {
    /// Takes a `Set-Cookie` from the reply to a request for this path and query.
    pub fn set(&mut self, line: &[u8], site: &Site, asked: &str) -> Result<(), CookieFault> {
        let line = str::from_utf8(line).map_err(|_| CookieFault::Malformed)?;
        let (pair, attributes) = line.split_once(';').unwrap_or((line, ""));
        let (name, value) = pair.split_once('=').ok_or(CookieFault::Malformed)?;
        let (name, value) = (name.trim(), value.trim());
        if name.len() + value.len() > COOKIE_BYTES {
            return Err(CookieFault::TooLong);
        }
        let directory = path_of(asked).rsplit_once('/').unwrap_or_default().0;
        // Many servers set a cookie again in every reply, and change no more than its value.
        if let Some(kept) = self.cookies.iter_mut().find(|it| {
            it.name == name
                && it.attributes == attributes
                && it.directory.as_ref().is_none_or(|own| own == directory)
        }) {
            kept.value = value.into();
            kept.expires =
                kept.max_age.map_or(kept.expires, |it| SystemTime::now().checked_add(it));
            return Ok(());
        }
        let cookie = Cookie::parse(line, &site.url(asked)).map_err(|why| match why {
            CookieError::DomainMismatch => CookieFault::OtherDomain,
            _ => CookieFault::Malformed,
        })?;
        if cookie.secure() == Some(true) && !cookie.matches(&site.url(&cookie.path)) {
            return Err(CookieFault::NeedsTls);
        }
        self.created += 1;
        self.put(Kept {
            name: name.into(),
            value: value.into(),
            domain: String::from(&cookie.domain),
            path: String::from(&cookie.path),
            expires: match cookie.expires {
                CookieExpiration::AtUtc(time) => Some(time.into()),
                CookieExpiration::SessionEnd => None,
            },
            max_age: cookie.max_age().map(|age| age.try_into().unwrap_or_default()),
            created: self.created,
            attributes: attributes.into(),
            directory: (!cookie.path.is_from_path_attr()).then(|| directory.into()),
        });
        Ok(())
    }

    fn put(&mut self, mut new: Kept) {
        let is_same =
            |old: &Kept| (&old.name, &old.domain, &old.path) == (&new.name, &new.domain, &new.path);
        if let Some(place) = self.cookies.iter().position(is_same) {
            new.created = self.cookies.remove(place).created;
        }
        // Most clients only ever have one or two.
        self.cookies.reserve_exact(1);
        self.cookies.push(new);
        self.cookies.retain(Kept::is_fresh);
        if self.cookies.len() > MOST_COOKIES {
            let oldest = self.cookies.iter().map(|it| it.created).min();
            self.cookies.retain(|it| Some(it.created) != oldest);
        }
        self.cookies.sort_by_key(|it| (std::cmp::Reverse(it.path.len()), it.created));
    }

    /// The `Cookie` header for this path and query. The cookies that the user has `written` come
    /// first, and keep their values.
    pub fn header(&self, asked: &str, written: &[u8]) -> Vec<u8> {
        let is_written = |name: &str| {
            let mut pairs = written.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
            pairs.any(|it| it.strip_prefix(name.as_bytes()).is_some_and(|it| it.starts_with(b"=")))
        };
        let (path, mut header) = (path_of(asked), Vec::with_capacity(written.len() + 128));
        header.extend(written);
        for cookie in self.cookies.iter().filter(|it| it.covers(path) && it.is_fresh()) {
            if !is_written(&cookie.name) {
                let separator = if header.is_empty() { "" } else { "; " };
                let parts = [separator, &cookie.name, "=", cookie.value.expose()];
                parts.iter().for_each(|part| header.extend(part.as_bytes()));
            }
        }
        header
    }
}

impl Kept {
    fn is_fresh(&self) -> bool {
        self.expires.is_none_or(|time| time > SystemTime::now())
    }

    /// RFC 6265 section 5.1.4.
    fn covers(&self, path: &str) -> bool {
        let is_step =
            |rest: &str| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/');
        path.strip_prefix(&self.path).is_some_and(is_step)
    }
}

fn path_of(asked: &str) -> &str {
    asked.split_once('?').map_or(asked, |parts| parts.0)
}
