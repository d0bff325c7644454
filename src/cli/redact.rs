//! Keeps secrets on the command line out of error messages.
//!
//! An error often quotes the argument that caused it, and a URL or a header in the wrong place is
//! such an argument. Every error passes through here, so no command has to remember this.

use std::net::IpAddr;
use std::path::Path;

use crate::scenario::hidden::is_assigned_in;
use crate::units::secret::{HIDDEN, without_path};

const HEADER_OPTIONS: [&str; 3] = ["-H", "--header", "--client-header"];
const AUTH_SCHEMES: [&str; 3] = ["bearer", "basic", "token"];

/// The message without the secrets in this process's arguments.
pub(super) fn redacted(message: &str) -> String {
    let mut words = Vec::new();
    for argument in std::env::args_os().skip(1) {
        let argument = argument.to_string_lossy();
        match argument.split_once('=').filter(|_| argument.starts_with("--")) {
            Some((option, value)) => words.extend([option, value].map(String::from)),
            None => words.push(argument.into()),
        }
    }
    let mut message = message.to_string();
    let mut previous = "";
    for word in &words {
        let secrets = in_var(previous, word).into_iter().chain(in_url(word));
        let secrets = secrets.chain(in_header(previous, word)).chain(in_setting(word));
        for (secret, shown) in secrets {
            message = message.replace(&secret, &shown);
        }
        previous = word;
    }
    message
}

/// A URL's credentials, path and query, with what to show in their place.
fn in_url(word: &str) -> Option<(String, String)> {
    let rest = word.split_once("://").map_or(word, |parts| parts.1);
    let (user, after) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (host, path) = after.split_at(after.find(['/', '?', '#']).unwrap_or(after.len()));
    let is_url = rest.len() < word.len()
        || user.contains(':')
        || path.contains('?') && path.contains('=')
        || has_host(word) && !Path::new(word).exists();
    let shown = match user {
        _ if !is_url => return None,
        // A `/` in the password or an `@` in the path: where one ends cannot be told.
        _ if user.contains(['/', '?']) => HIDDEN.into(),
        "" => without_path(&format!("{host}{path}").replace('#', "?")),
        _ => format!("{HIDDEN}@{}", without_path(&format!("{host}{path}").replace('#', "?"))),
    };
    (!rest.is_empty()).then(|| (rest.into(), shown))
}

/// Whether it starts with a host that no file is likely to be named like.
pub(super) fn has_host(word: &str) -> bool {
    let first = word.split(['/', '?']).next().unwrap_or_default();
    let first = first.rsplit('@').next().unwrap_or_default();
    let has_port = first.rsplit_once(':').is_some_and(|it| it.1.parse::<u16>().is_ok());
    has_port || first == "localhost" || first.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// The value of a setting that gives a request its text.
fn in_setting(word: &str) -> Option<(String, String)> {
    let (path, _) = word.split_once(['=', ':']).filter(|_| is_assigned_in(word))?;
    Some((word.into(), format!("{path}={HIDDEN}")))
}

/// The value of a `--var`, also where a space split it from its name.
fn in_var(previous: &str, word: &str) -> Option<(String, String)> {
    match word.split_once('=') {
        Some((name, value)) if previous == "--var" && value.len() >= 4 => {
            Some((word.into(), format!("{name}={HIDDEN}")))
        }
        _ if previous.ends_with('=') && word.len() >= 4 => Some((word.into(), HIDDEN.into())),
        _ => None,
    }
}

/// A header's value, also where the shell split it from its name for lack of quotes.
fn in_header(previous: &str, word: &str) -> Option<(String, String)> {
    let is_name = |name: &str| name.parse::<http::HeaderName>().is_ok();
    let is_scheme = |word: &str| AUTH_SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(word));
    let given_as_header = HEADER_OPTIONS.contains(&previous);
    let split_off = previous.rsplit(':').next().is_some_and(is_scheme) || previous.ends_with(':');
    let shown = match word.split_once(':') {
        _ if word.len() < 4 || word.starts_with('-') || Path::new(word).exists() => return None,
        Some((name, value)) if is_name(name) && (given_as_header || value.starts_with(' ')) => {
            (!value.is_empty()).then(|| format!("{name}: {HIDDEN}"))?
        }
        _ if split_off || (given_as_header && !is_name(word)) => HIDDEN.into(),
        _ => return None,
    };
    Some((word.into(), shown))
}
