//! Settings as dotted paths and TOML values: the form in which they are compared and printed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::scenario::comparable;
use crate::scenario::keys::server_tables;
use crate::units::text::printable;

/// A dotted path and its value, both as TOML writes them.
pub type FlatSetting = (String, String);

/// A name as one part of a path.
fn key(name: &str) -> String {
    let bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if bare && !name.is_empty() { name.into() } else { printable(&Value::from(name).to_string()) }
}

/// Every value in a tree of settings, in order. JSON's values are written as TOML's are.
pub fn flatten(tree: &Value) -> Vec<FlatSetting> {
    let under = |(name, value): (&String, &Value)| match value.as_object() {
        Some(table) if table.is_empty() => vec![(key(name), "{}".into())],
        Some(_) => {
            let deeper = flatten(value).into_iter();
            deeper.map(|(path, value)| (format!("{}.{path}", key(name)), value)).collect()
        }
        None => vec![(key(name), printable(&value.to_string()))],
    };
    tree.as_object().into_iter().flatten().flat_map(under).collect()
}

pub fn toml(settings: &[FlatSetting]) -> String {
    settings.iter().map(|(path, value)| format!("{path} = {value}\n")).collect()
}

/// Whether a setting can change what happens, as a title or an expectation cannot.
fn has_effect((path, _): &FlatSetting) -> bool {
    !["title", "notes", "observed", "expect"].contains(&path.split('.').next().unwrap_or_default())
}

/// The paths at which two trees differ in meaning, with the value in each.
pub fn changes(before: &Value, after: &Value) -> Vec<(String, Option<String>, Option<String>)> {
    // A real server's settings are not known, which is not a difference.
    let is_real = before.get("target").or(after.get("target")).is_some();
    let is_known = |(path, _): &FlatSetting| {
        !is_real || !server_tables().any(|table| path.split('.').next() == Some(table))
    };
    let by_path = |tree: &Value| -> BTreeMap<_, _> {
        flatten(tree).into_iter().filter(has_effect).filter(is_known).collect()
    };
    let [old, new] = [before, after].map(|tree| by_path(&comparable(tree)));
    let [before, after] = [before, after].map(by_path);
    let paths = after.keys().chain(before.keys().filter(|path| !after.contains_key(*path)));
    // An empty table that gains a key, or is left by its last, is itself no change.
    let has_keys = |path: &String| {
        let under = format!("{path}.");
        before.keys().chain(after.keys()).any(|it| it.starts_with(&under))
    };
    let is_empty =
        |path: &String| before.get(path).or(after.get(path)).is_some_and(|it| it == "{}");
    paths
        .filter(|path| old.get(*path) != new.get(*path) && !(is_empty(path) && has_keys(path)))
        .map(|path| (path.clone(), before.get(path).cloned(), after.get(path).cloned()))
        .collect()
}

/// The same changes in few words, one item for each table that has any.
pub fn by_table(before: &Value, after: &Value) -> Vec<String> {
    let all = changes(before, after);
    let split = |path: &str| {
        path.rsplit_once('.')
            .map_or((String::new(), path.into()), |it| (it.0.into(), it.1.to_string()))
    };
    // A preset stands for all that it sets.
    let presets = Vec::from_iter(
        all.iter().filter_map(|it| it.0.strip_suffix("preset").filter(|_| it.2.is_some())),
    );
    let is_shown = |path: &str| {
        path.ends_with("preset") || !presets.iter().any(|table| path.starts_with(table))
    };
    // What lies under a table that is turned off goes without saying, and so does an event's label.
    let is_implied = |path: &str| {
        let lies_under = |table: &String| {
            path.strip_prefix(table.as_str()).is_some_and(|it| it.starts_with('.'))
        };
        all.iter().any(|it| it.2.is_some() && lies_under(&it.0))
            || path.starts_with("events.") && path.ends_with(".fault")
    };
    // A new event reads as its time and what it then sets.
    let timed = |path: &str| {
        let (event, inner) = path.strip_prefix("events.")?.split_once('.')?;
        let added = all.iter().find(|it| it.0 == format!("events.{event}.at") && it.1.is_none())?;
        let when = format!("at {}, ", added.2.as_ref()?.trim_matches('"'));
        Some((when, inner.strip_prefix("set.").unwrap_or(inner).to_string()))
    };
    let mut tables = BTreeMap::<(String, String), Vec<(String, Option<&String>)>>::new();
    for (path, _, value) in
        all.iter().filter(|change| is_shown(&change.0) && !is_implied(&change.0))
    {
        let (when, path) = timed(path).unwrap_or((String::new(), path.clone()));
        let (table, key) = split(&path);
        if when.is_empty() || path != "at" {
            tables.entry((when, table)).or_default().push((key, value.as_ref()));
        }
    }
    let kept = flatten(after);
    let describe = |when: &str, table: &str, keys: &[(String, Option<&String>)]| {
        let key = |(key, value): &(String, Option<&String>)| {
            value.map_or(format!("{key} removed"), |it| format!("{key} = {it}"))
        };
        let text = Vec::from_iter(keys.iter().map(key)).join(", ");
        let is_gone = keys.iter().all(|it| it.1.is_none())
            && !kept.iter().any(|it| it.0.starts_with(&format!("{table}.")));
        match keys.len() {
            _ if table.is_empty() => format!("{when}{text}"),
            1 => format!("{when}{table}.{text}"),
            _ if is_gone => format!("{table} removed"),
            _ => format!("{when}{table} {{ {text} }}"),
        }
    };
    tables.iter().map(|((when, table), keys)| describe(when, table, keys)).collect()
}
