//! The server and location that a request starts at: the one asked for, or the only one with limits.

use std::collections::{BTreeMap, HashSet};
use std::ptr;

use super::directive::Directive;
use super::error::{Error, Result};
use super::regex::Regexes;
use super::scope::{Scope, form, written};
use super::servers::{self, Endpoint, Listener, Servers, listeners};

/// Where a request starts.
#[derive(Debug)]
pub struct EntryPoint<'a> {
    /// It has a location if that is settled, rather than to be found from the path.
    pub scope: Scope<'a>,
    pub listener: Listener<'a>,
    /// The name that the server was asked for by.
    pub host: Option<String>,
    /// The path and the query. Unknown for a regular expression or a name.
    pub target: Option<String>,
    /// Whether the path only stands for any in its location.
    pub any_path: bool,
}

pub fn entry<'a>(
    http: &'a Directive,
    servers: &Servers<'a>,
    server: Option<&str>,
    location: Option<&str>,
) -> Result<EntryPoint<'a>> {
    let wanted = server.map(str::to_lowercase);
    let scope = choose_server(http, servers, wanted.as_deref())?;
    let (host, port) =
        name_and_port(wanted.as_deref().filter(|it| !it.starts_with('#')).unwrap_or_default());
    let is_asked = |it: &Listener| port.is_none_or(|port| port == it.endpoint.port);
    let listener =
        listeners(scope.server()).into_iter().min_by_key(|it| (!is_asked(it), !servers.is_tls(it)));
    let (listener, host) =
        (listener.expect("a server listens"), Some(host.to_string()).filter(|it| !it.is_empty()));
    let scope = match location.map(str::trim) {
        Some(target) if target.starts_with('/') => {
            let target = target.split('#').next().map(String::from);
            return Ok(EntryPoint { scope, listener, host, target, any_path: false });
        }
        Some(text) => location_written(&scope, text)?,
        None => only_limited_location(scope)?,
    };
    let (modifier, text) = scope.location().map_or(("", "/"), form);
    let target =
        (!modifier.starts_with('~') && text.starts_with('/')).then(|| text.replace('%', "%25"));
    Ok(EntryPoint { scope, listener, host, target, any_path: modifier != "=" })
}

fn location_written<'a>(server: &Scope<'a>, text: &str) -> Result<Scope<'a>> {
    let bare = |text: &str| text.replace([' ', '"', '\''], "");
    let wanted = bare(text.strip_prefix("location").unwrap_or(text));
    let locations = server.locations();
    let options = locations.iter().map(location_option).collect();
    let found = locations.into_iter().find(|scope| bare(&written(scope.innermost())) == wanted);
    found.ok_or(Error::Choose("--location takes a path such as /api/users, or one of", options))
}

/// The first of each limiter's lines in force, which stands for its whole block.
fn limit_lines<'a>(scope: &Scope<'a>) -> [Option<&'a Directive>; 2] {
    ["limit_req", "limit_conn"].map(|name| scope.setting(name))
}

/// The server itself if no location has limits.
fn only_limited_location(server: Scope<'_>) -> Result<Scope<'_>> {
    let mut limited = server.locations();
    limited.retain(|scope| limit_lines(scope) != [None; 2]);
    // Locations that only inherit the same lines are one choice, best shown by the plainest.
    limited.sort_by_cached_key(|scope| {
        let location = scope.innermost();
        let helper = ["internal", "return"].iter().any(|name| location.first(name).is_some());
        (helper || location.arg(0).starts_with('@'), written(location) != "/")
    });
    let Some(first) = limited.first() else { return Ok(server) };
    if limited.iter().all(|scope| limit_lines(scope) == limit_lines(first)) {
        return Ok(first.clone());
    }
    let options = limited.iter().map(location_option).collect();
    Err(Error::Choose("locations differ in their limits. Choose one", options))
}

fn location_option(scope: &Scope) -> String {
    let location = scope.innermost();
    let keyword = if form(location).0.is_empty() { "location " } else { "" };
    format!("--location '{keyword}{}'  ({})", written(location), location.place)
}

fn choose_server<'a>(
    http: &'a Directive,
    index: &Servers<'a>,
    wanted: Option<&str>,
) -> Result<Scope<'a>> {
    let all: Vec<&Directive> = http.all("server").collect();
    let ask = |heading, among: &[&Directive]| {
        // Both lists are in the file's order.
        let mut among = among.iter().peekable();
        let listed = (1..).zip(&all).filter(|(_, server)| among.next_if_eq(server).is_some());
        let options = listed.map(|(number, it)| format!("--server '#{number}'  {}", describe(it)));
        Err(Error::Choose(heading, options.collect()))
    };
    let mut servers = wanted.map_or(all.clone(), |wanted| asked_for(&all, wanted));
    if servers.is_empty() {
        return ask("no server has that name or port. Choose one", &all);
    }
    let answers = |server: &Directive| server.first("return").is_none();
    let limited = |server: &Directive| Scope::of_server(http, server).has_limits();
    for keep in [&limited as &dyn Fn(&Directive) -> bool, &answers] {
        if servers.iter().any(|server| keep(server)) {
            servers.retain(|server| keep(server));
        }
    }
    match servers[..] {
        [only] if wanted.is_none() && all.len() > 1 && is_proxied_to(http, index, only) => {
            let why =
                "the server with limits stands behind another. Choose the one that clients reach";
            ask(why, &all)
        }
        [only] => Ok(Scope::of_server(http, only)),
        _ => ask("there are several servers. Choose one, or give NAME:PORT", &servers),
    }
}

/// Whether this nginx passes requests to a server of its own.
fn is_proxied_to(http: &Directive, index: &Servers, server: &Directive) -> bool {
    let members = http.all("upstream").flat_map(|group| group.all("server"));
    let passes = http.descendants().into_iter().filter(|line| line.name == "proxy_pass");
    let addresses = members.chain(passes).filter_map(|line| {
        let address = line.arg(0).rsplit("://").next()?;
        if address.starts_with("unix:") { Some(address) } else { address.split('/').next() }
    });
    let reached: HashSet<_> = addresses.map(|it| Endpoint::parse(it, "80")).collect();
    let groups: HashSet<_> = reached.into_iter().map(|it| index.at(it).as_ptr()).collect();
    listeners(server)
        .iter()
        .map(|it| index.at(it.endpoint))
        .any(|it| !it.is_empty() && groups.contains(&it.as_ptr()))
}

fn name_and_port(wanted: &str) -> (&str, Option<&str>) {
    match wanted.rsplit_once(':') {
        Some((name, port)) => (name, Some(port)),
        None if wanted.parse::<u16>().is_ok() => ("", Some(wanted)),
        None => (wanted, None),
    }
}

/// The servers that `NAME`, `NAME:PORT`, `PORT` or `#N` may mean.
fn asked_for<'a>(all: &[&'a Directive], wanted: &str) -> Vec<&'a Directive> {
    if let Some(number) = wanted.strip_prefix('#') {
        let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        return index.and_then(|index| all.get(index)).copied().into_iter().collect();
    }
    let (name, port) = name_and_port(wanted);
    // Names compete only among servers on one port.
    let mut by_port: BTreeMap<&str, Vec<Listener>> = BTreeMap::new();
    for listener in all.iter().flat_map(|server| listeners(server)) {
        by_port.entry(listener.endpoint.port).or_default().push(listener);
    }
    by_port.retain(|on, _| port.is_none_or(|port| port == *on));
    let regexes = Regexes::default();
    let winners = by_port.into_values().flat_map(|rivals| match name {
        "" => rivals,
        _ => Vec::from_iter(servers::named(&rivals, name, &regexes)),
    });
    let winners: HashSet<_> = winners.map(|it| ptr::from_ref(it.server)).collect();
    all.iter().copied().filter(|server| winners.contains(&ptr::from_ref(*server))).collect()
}

pub fn describe(server: &Directive) -> String {
    if servers::is_implied(server) {
        return "outside any server block".into();
    }
    let name = servers::names(server).next().filter(|name| !name.is_empty()).unwrap_or("unnamed");
    let mut ports: Vec<&str> = listeners(server).iter().map(|it| it.endpoint.port).collect();
    ports.dedup();
    format!("{name} on port {} ({})", ports.join(", "), server.place)
}
