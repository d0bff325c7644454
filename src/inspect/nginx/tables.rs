//! The blocks that define a variable by look-up: `map`, `geo` and `split_clients`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::directive::Directive;
use super::regex::{Captures, Case, Regexes, Unsupported};
use super::template;

/// The address of a peer on a Unix socket, and the start of a socket's own.
pub const SOCKET: &str = "unix:";

/// The expression that a `map` gives for `text`, with the groups of the entry that matched.
pub fn map_entry<'a>(
    map: &'a Directive,
    text: &str,
    regexes: &Regexes,
) -> Result<(&'a str, Option<Captures>), Unsupported> {
    let hostnames = map.first("hostnames").is_some_and(|line| line.args.is_empty());
    let text = if hostnames { text.strip_suffix('.').unwrap_or(text) } else { text };
    let lower = text.to_ascii_lowercase();
    let entries = || map.children.iter().filter(|it| !it.args.is_empty() && it.name != "default");
    let rank = |entry: &'a Directive| {
        let key = entry.name.strip_prefix('\\').unwrap_or(&entry.name).to_ascii_lowercase();
        let rank =
            if hostnames { host_rank(&key, &lower) } else { (key == lower).then_some((3, 0)) };
        Some((rank?, entry))
    };
    let literal = entries().filter(|entry| !entry.name.starts_with('~')).filter_map(rank);
    if let Some((_, entry)) = literal.max_by_key(|(rank, _)| *rank) {
        return Ok((entry.arg(0), None));
    }
    // nginx tries no expression on an empty value.
    for entry in entries().filter(|_| !text.is_empty()) {
        let Some(regex) = entry.name.strip_prefix('~') else { continue };
        let (case, regex) = regex
            .strip_prefix('*')
            .map_or((Case::Sensitive, regex), |rest| (Case::Insensitive, rest));
        let found = regexes.search(regex, case, text)?;
        if found.is_some() {
            return Ok((entry.arg(0), found));
        }
    }
    Ok((map.first("default").map_or("", |line| line.arg(0)), None))
}

/// How well a name fits: nginx prefers an exact one, then the longest `*.x`, then the longest `x.*`.
pub fn host_rank(pattern: &str, name: &str) -> Option<(u8, usize)> {
    let suffix = pattern.strip_prefix('*').unwrap_or(pattern);
    match pattern.strip_suffix('*') {
        _ if pattern == name || pattern.strip_prefix('.') == Some(name) => Some((3, 0)),
        _ if suffix.starts_with('.') && name.ends_with(suffix) => Some((2, suffix.len())),
        Some(prefix) if name.starts_with(prefix) => Some((1, prefix.len())),
        _ => None,
    }
}

/// The text that a `geo` gives for an address. It is never expanded.
pub fn geo_entry<'a>(geo: &'a Directive, address: &str) -> Result<&'a str, Unsupported> {
    let address = address.parse().unwrap_or(IpAddr::V4(Ipv4Addr::BROADCAST)).to_canonical();
    let mut default = "";
    // A range has no prefix length, and the last one listed wins.
    let mut found: Vec<(u8, &str)> = Vec::new();
    let length = |key: &str| match key.split_once('-') {
        Some((first, last)) => {
            let end = |text: &str| text.parse::<IpAddr>().map_err(|_| Unsupported);
            Ok((end(first)?..=end(last)?).contains(&address).then_some(0))
        }
        None => {
            let network = network(key).ok_or(Unsupported)?;
            Ok(network.contains(&address).then_some(network.prefix_len()))
        }
    };
    let mut deleted = [0; 129];
    for entry in &geo.children {
        match entry.name.as_str() {
            "ranges" | "proxy" | "proxy_recursive" => {}
            "default" => default = entry.arg(0),
            "delete" => length(entry.arg(0))?
                .into_iter()
                .for_each(|it| deleted[usize::from(it)] = found.len()),
            key => found.extend(length(key)?.map(|length| (length, entry.arg(0)))),
        }
    }
    let kept =
        found.iter().enumerate().filter(|(at, (length, _))| *at >= deleted[usize::from(*length)]);
    Ok(kept.max_by_key(|(_, (length, _))| *length).map_or(default, |(_, (_, text))| text))
}

/// An address or a CIDR range.
pub fn network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

/// Whether an `allow`, `deny` or `set_real_ip_from` covers an address. Nothing if it is unreadable.
pub fn covers(rule: &Directive, address: &str) -> Option<bool> {
    match rule.arg(0) {
        "all" => Some(true),
        SOCKET => Some(address == SOCKET),
        range => network(range)
            .map(|it| address.parse::<IpAddr>().is_ok_and(|address| it.contains(&address))),
    }
}

/// The texts that a `split_clients` may give, which are never expanded.
pub fn split_choices(split: &Directive) -> BTreeSet<String> {
    let percent = |share: &Directive| share.name.trim_end_matches('%').parse().unwrap_or(100.0);
    let rest = (split.children.iter().map(percent).sum::<f64>() < 99.999).then_some("");
    split.children.iter().map(|share| share.arg(0)).chain(rest).map(String::from).collect()
}

/// The name of a placeholder among a table's entries.
pub fn unfilled(table: &Directive) -> Option<&str> {
    let is_map = table.name == "map";
    // A map's values are expressions, in which `${NAME}` may be nginx's own.
    let words = table
        .children
        .iter()
        .flat_map(|it| [&it.name].into_iter().chain(it.args.iter().filter(move |_| !is_map)));
    words.into_iter().find_map(|word| template::placeholder(word))
}
