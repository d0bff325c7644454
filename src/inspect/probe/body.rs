//! What a refusal's body reveals: its error code, or whose stock page it is.

use serde_json::Value;

use crate::policy::reply::ErrorCode::{
    self, ConcurrencyLimited, NoHealthyBackend, Overloaded, QuotaExceeded, RateLimited, SpendLimit,
};

/// Codes of OpenAI, Anthropic, AWS and the IETF's problem types, beside herdsim's own and spend limits.
const CODES: [(&str, ErrorCode); 10] = [
    ("rate_limit_error", RateLimited),
    ("rate_limited", RateLimited),
    ("slow_down", RateLimited),
    ("too_many_requests", RateLimited),
    ("ThrottlingException", RateLimited),
    ("abnormal-usage-detected", RateLimited),
    ("quota-exceeded", QuotaExceeded),
    ("server_is_overloaded", Overloaded),
    ("overloaded_error", Overloaded),
    ("temporary-reduced-capacity", Overloaded),
];

/// The most specific first: Anthropic's spend limit has the type of a rate limit.
const PLACES: [&str; 8] = [
    "/error/details/error_code",
    "/error/code",
    "/error/type",
    "/code",
    "/error_code",
    "/error",
    "/type",
    "/__type",
];

/// For bodies that have only a sentence. A spend limit comes first, since no retry cures it.
const PHRASES: [(&str, ErrorCode); 9] = [
    ("spend limit", SpendLimit),
    ("api usage limits", SpendLimit),
    ("credit balance", SpendLimit),
    ("secondary rate limit", RateLimited),
    ("rate limit exceeded", RateLimited),
    ("local_rate_limited", RateLimited),
    ("error code: 1015", RateLimited),
    ("no healthy upstream", NoHealthyBackend),
    ("reset reason: overflow", ConcurrencyLimited),
];

const PAGES: [(&str, &str); 9] = [
    ("<center>nginx", NGINX),
    ("<center>openresty", NGINX),
    ("no server is available to handle this request", HAPROXY),
    ("the server didn't respond in time", HAPROXY),
    ("the server returned an invalid or incomplete response", HAPROXY),
    ("you have sent too many requests in a given amount of time", HAPROXY),
    ("no healthy upstream", "Envoy"),
    ("upstream connect error or disconnect/reset before headers", "Envoy"),
    ("error code: 1015", "Cloudflare"),
];

pub const NGINX: &str = "nginx";
pub const HAPROXY: &str = "HAProxy";

/// The code or phrase that was recognised, with its meaning.
pub fn code(body: &[u8]) -> Option<(&'static str, ErrorCode)> {
    // A saved reply may have a shell's prompt after it.
    let json = serde_json::Deserializer::from_slice(body).into_iter::<Value>().next();
    let json = json.and_then(Result::ok).unwrap_or_default();
    let known = |place: &&str| {
        let written = json.pointer(place)?.as_str()?.rsplit(['#', '/']).next()?;
        let own = ErrorCode::ALL.iter().map(|(code, name, _)| (*name, *code));
        let spend = || Some((ErrorCode::spend_code_in(&written.to_lowercase())?, SpendLimit));
        own.chain(CODES).find(|(name, _)| name.eq_ignore_ascii_case(written)).or_else(spend)
    };
    PLACES.iter().find_map(known).or_else(|| find(body, PHRASES))
}

/// The product whose built-in error page this is.
pub fn stock_page(body: &[u8]) -> Option<&'static str> {
    find(body, PAGES).map(|page| page.1)
}

fn find<T, const N: usize>(
    body: &[u8],
    table: [(&'static str, T); N],
) -> Option<(&'static str, T)> {
    let text = String::from_utf8_lossy(body).to_lowercase();
    table.into_iter().find(|(phrase, _)| text.contains(phrase))
}
