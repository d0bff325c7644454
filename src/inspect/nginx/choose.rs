//! Which server and location to import: the one asked for, or the only one with limits.

use std::collections::HashSet;
use std::ptr;

use super::pattern;
use super::scope::{Scope, form, written};
use super::syntax::Directive;

const MOST_LISTED: usize = 30;

/// Where a request starts.
#[derive(Debug)]
pub struct Entry<'a> {
    pub scope: Scope<'a>,
    /// Unknown for a regular expression or a name.
    pub path: Option<String>,
    /// Whether the location is settled, rather than to be found from the path.
    pub settled: bool,
}

pub fn entry<'a>(
    http: &'a Directive,
    server: Option<&str>,
    location: Option<&str>,
) -> Result<Entry<'a>, String> {
    let scope = choose_server(http, server)?;
    match location.map(str::trim) {
        Some(path) if path.starts_with('/') => {
            let path = path.split(['?', '#']).next().map(String::from);
            Ok(Entry { scope, path, settled: false })
        }
        Some(text) => {
            let bare = |text: &str| text.replace([' ', '"', '\''], "");
            let wanted = bare(text.strip_prefix("location").unwrap_or(text));
            let locations = scope.locations();
            match locations.iter().find(|scope| bare(&written(scope.innermost())) == wanted) {
                Some(scope) => Ok(settled(scope.clone())),
                None => Err(listed(
                    "--location takes a path such as /api/users, or one of",
                    locations.iter().map(location_option),
                )),
            }
        }
        None => only_limited_location(scope),
    }
}

fn settled(scope: Scope<'_>) -> Entry<'_> {
    let (modifier, text) = form(scope.innermost());
    let path = (!modifier.starts_with('~') && text.starts_with('/')).then(|| text.to_string());
    Entry { scope, path, settled: true }
}

fn limit_lines<'a>(scope: &Scope<'a>) -> Vec<&'a Directive> {
    [scope.inherited("limit_req"), scope.inherited("limit_conn")].concat()
}

fn only_limited_location(server: Scope<'_>) -> Result<Entry<'_>, String> {
    let mut limited = server.locations();
    limited.retain(|scope| !limit_lines(scope).is_empty());
    // Locations that only inherit the same lines are one choice, best shown by the plainest.
    limited.sort_by_key(|scope| {
        let location = scope.innermost();
        let helper = ["internal", "return"].iter().any(|name| location.first(name).is_some());
        (helper || location.arg(0).starts_with('@'), written(location) != "/")
    });
    let Some(first) = limited.first() else {
        return Ok(Entry { scope: server, path: Some("/".into()), settled: false });
    };
    let lines = |scope| limit_lines(scope).into_iter().map(ptr::from_ref).collect::<Vec<_>>();
    if limited.iter().all(|scope| lines(scope) == lines(first)) {
        return Ok(settled(first.clone()));
    }
    Err(listed("locations differ in their limits. Choose one", limited.iter().map(location_option)))
}

fn location_option(scope: &Scope) -> String {
    let location = scope.innermost();
    let keyword = if form(location).0.is_empty() { "location " } else { "" };
    format!("--location '{keyword}{}'  ({})", written(location), location.place)
}

fn choose_server<'a>(http: &'a Directive, wanted: Option<&str>) -> Result<Scope<'a>, String> {
    let all: Vec<&Directive> = http.all("server").collect();
    let options = |servers: &[&Directive]| -> Vec<String> {
        let chosen: HashSet<_> = servers.iter().map(|server| ptr::from_ref(*server)).collect();
        let option = |(index, server): (usize, &&Directive)| {
            chosen
                .contains(&ptr::from_ref(*server))
                .then(|| format!("--server '#{}'  {}", index + 1, describe(server)))
        };
        all.iter().enumerate().filter_map(option).collect()
    };
    let mut servers = match wanted {
        Some(wanted) => asked_for(&all, &wanted.to_lowercase()),
        None => all.clone(),
    };
    if servers.is_empty() {
        return Err(listed("no server has that name or port. Choose one", options(&all)));
    }
    let answers = |server: &Directive| server.first("return").is_none();
    let limits =
        |block: &Directive| block.first("limit_req").or(block.first("limit_conn")).is_some();
    let all_limited = limits(http);
    let limited = |server: &Directive| {
        let locations = || Scope::of_server(http, server).locations();
        all_limited || limits(server) || locations().iter().any(|scope| limits(scope.innermost()))
    };
    for keep in [&limited as &dyn Fn(&Directive) -> bool, &answers] {
        if servers.iter().any(|server| keep(server)) {
            servers.retain(|server| keep(server));
        }
    }
    match servers[..] {
        [only] => Ok(Scope::of_server(http, only)),
        _ => Err(listed(
            "there are several servers. Choose one, or give NAME:PORT",
            options(&servers),
        )),
    }
}

/// The servers that `NAME`, `NAME:PORT`, `PORT` or `#N` may mean.
fn asked_for<'a>(all: &[&'a Directive], wanted: &str) -> Vec<&'a Directive> {
    if let Some(number) = wanted.strip_prefix('#') {
        let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        return index.and_then(|index| all.get(index)).copied().into_iter().collect();
    }
    let (name, port) = match wanted.rsplit_once(':') {
        Some((name, port)) => (name, Some(port)),
        None if wanted.parse::<u16>().is_ok() => ("", Some(wanted)),
        None => (wanted, None),
    };
    let mut servers = all.to_vec();
    servers.retain(|server| port.is_none_or(|port| ports(server).contains(&port)));
    if name.is_empty() {
        return servers;
    }
    // Names compete only among servers on one port.
    let rank = |server: &Directive| names(server).filter_map(|one| name_rank(one, name)).max();
    let wins = |server: &&Directive| {
        let rivals = |on: &str| {
            let best = (servers.iter().rev().filter(|rival| ports(rival).contains(&on)))
                .max_by_key(|rival| rank(rival));
            port.is_none_or(|port| port == on) && best.is_some_and(|best| ptr::eq(*best, *server))
        };
        rank(server).is_some() && ports(server).into_iter().any(rivals)
    };
    servers.iter().copied().filter(wins).collect()
}

/// nginx prefers an exact name, then the longest `*.x`, the longest `x.*`, and an expression.
fn name_rank(pattern: &str, name: &str) -> Option<(u8, usize)> {
    if let Some(regex) = pattern.strip_prefix('~') {
        return pattern::search(regex, true, name).ok()?.map(|_| (0, 0));
    }
    let pattern = pattern.to_lowercase();
    let suffix = pattern.trim_start_matches('*');
    match pattern.strip_suffix('*') {
        _ if pattern == name || pattern.strip_prefix('.') == Some(name) => Some((3, 0)),
        _ if suffix.starts_with('.') && name.ends_with(suffix) => Some((2, suffix.len())),
        Some(prefix) if name.starts_with(prefix) => Some((1, prefix.len())),
        _ => None,
    }
}

pub fn names(server: &Directive) -> impl Iterator<Item = &str> {
    server.all("server_name").flat_map(|line| &line.args).map(String::as_str)
}

fn ports(server: &Directive) -> Vec<&str> {
    let port = |listen| {
        let last = Directive::arg(listen, 0).rsplit(':').next();
        last.filter(|port| port.parse::<u16>().is_ok()).unwrap_or("80")
    };
    let mut ports: Vec<&str> = server.all("listen").map(port).collect();
    ports.dedup();
    if ports.is_empty() { vec!["80"] } else { ports }
}

pub fn describe(server: &Directive) -> String {
    if server.first("server_name").is_some_and(|name| name.place.line == 0)
        && server.first("listen").is_none()
    {
        return "outside any server block".into();
    }
    let name = names(server).next().filter(|name| !name.is_empty()).unwrap_or("unnamed");
    format!("{name} on port {} ({})", ports(server).join(", "), server.place)
}

fn listed(heading: &str, options: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = options.into_iter().collect();
    if lines.len() > MOST_LISTED {
        let more = lines.split_off(MOST_LISTED).len();
        lines.push(format!("and {more} more"));
    }
    format!("{heading}:\n  {}", lines.join("\n  "))
}
