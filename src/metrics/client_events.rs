//! What live clients did about redirects, cookies, logins and held connections, which no outcome shows.

use serde::{Deserialize, Serialize};

use crate::units::text::grouped;

pub const MOST_REDIRECTS: u8 = 20;
/// For a cookie's name and value together, as in browsers.
pub const COOKIE_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientEvent {
    RedirectFollowed,
    /// It ended an attempt as a failure. `request` is absent if the scenario names no kinds.
    RedirectNotFollowed {
        request: Option<String>,
        why: Unfollowed,
    },
    CookieRefused(CookieFault),
    LoggedInAgain,
    /// A connection that a client held ended, with the cause.
    ConnectionLost(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unfollowed {
    NotAsked,
    OtherOrigin,
    TooMany,
    NoLocation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CookieFault {
    OtherDomain,
    NeedsTls,
    TooLong,
    Malformed,
}

impl ClientEvent {
    /// A clause that says that it happened so many times.
    pub(super) fn note(&self, count: u64) -> String {
        let counted =
            |noun| format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" });
        match self {
            Self::RedirectFollowed => {
                format!("the clients followed {}, each a further request", counted("redirect"))
            }
            Self::RedirectNotFollowed { request, why } => {
                let of = request.as_ref().map(|name| format!(" of `{name}`")).unwrap_or_default();
                let why = match (why, request) {
                    (Unfollowed::NotAsked, None) => ". To follow redirects, add -L".into(),
                    (Unfollowed::NotAsked, Some(name)) => {
                        format!(". To follow it, set requests.{name}.follow_redirects = true")
                    }
                    (Unfollowed::OtherOrigin, _) => {
                        " to another scheme, host or port, which is never followed".into()
                    }
                    (Unfollowed::TooMany, _) => format!(" after {MOST_REDIRECTS} others"),
                    (Unfollowed::NoLocation, _) => " with no valid Location".into(),
                };
                format!("{}{of} failed on a redirect{why}", counted("attempt"))
            }
            Self::CookieRefused(fault) => {
                let why = match fault {
                    CookieFault::OtherDomain => {
                        "for a Domain that is not the target's. Use that name, with --resolve"
                            .into()
                    }
                    CookieFault::NeedsTls => "for being Secure, over http://".into(),
                    CookieFault::TooLong => format!("for being over {COOKIE_BYTES} bytes"),
                    CookieFault::Malformed => "for not being in the form name=value".into(),
                };
                format!("the clients refused {}, {why}", counted("cookie"))
            }
            Self::ConnectionLost(why) => {
                format!("the clients lost {}: {why}", counted("connection"))
            }
            Self::LoggedInAgain => {
                format!("the clients went back to their first_request {}", counted("time"))
            }
        }
    }
}
