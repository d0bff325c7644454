//! Checks the keys of a freshly parsed tree, and gives its words their canonical spelling.

use super::error::{Result, ScenarioError};
use super::field::Keys;
use super::keys::file::FileKeys;
use super::section::{Key, RequestPart, Role, Section, Shape};
use super::tree::{Entry, Node, REPLACE, Value};
use super::{bounds, canonical};

/// What a tree's inner tables do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tables {
    Define,
    /// They change others, and so may hold `replace`.
    Patch,
}

/// Rejects keys that a table of this section cannot have, all the way down.
pub fn validate(node: &mut Node, section: &'static Section, tables: Tables) -> Result<()> {
    for entry in node.entries_mut() {
        let key = section.key(&entry.key).ok_or_else(|| unknown_key(entry, section))?;
        match key.shape {
            Shape::Table(inner) => {
                let within = if inner.role == Role::Deferred { Tables::Patch } else { tables };
                validate(open_table(entry, tables)?, inner, within)?;
            }
            Shape::Named(inner) => {
                for named in open_table(entry, tables)?.entries_mut() {
                    check_is_named(named, key, inner)?;
                    let within = if inner.role == Role::Variant { Tables::Patch } else { tables };
                    validate(open_table(named, tables)?, inner, within)?;
                }
            }
            Shape::Map
            | Shape::Shares
            | Shape::OutcomeMap
            | Shape::Secret(RequestPart::Headers) => drop(open_table(entry, tables)?),
            _ => {}
        }
        canonical::respell(&mut entry.node, key.shape);
    }
    Ok(())
}

fn check_is_named(named: &Entry, parent: &Key, section: &Section) -> Result<()> {
    if named.node.is_table() || named.node.is_none() || section.key(&named.key).is_none() {
        return Ok(());
    }
    let error = named.key_place.error(format!("`{}` belongs in a named table", named.key));
    Err(error.help(format!("every table has a name: write [{}.main]", parent.name)))
}

/// The entry's table, with `replace = true` moved from its keys to its flag.
fn open_table(entry: &mut Entry, tables: Tables) -> Result<&mut Node> {
    expect_table(entry)?;
    let marker =
        entry.node.get(REPLACE).and_then(Node::scalar).and_then(|it| canonical::flag(it).ok());
    if let Some(replaces) = marker.filter(|_| tables == Tables::Patch) {
        entry.node.remove(REPLACE);
        entry.node.replaces = replaces;
    }
    Ok(&mut entry.node)
}

fn expect_table(entry: &Entry) -> Result<()> {
    if let Some(extra) = entry.node.entries().get(bounds::ENTRIES) {
        return Err(extra.key_place.error(format!("`{}` has too many entries", entry.key)));
    }
    if entry.node.is_table() || entry.node.is_none() {
        return Ok(());
    }
    let error = entry.node.place.error(format!("`{}` must be a table", entry.key));
    Err(match entry.node.value {
        Value::List(_) => {
            error.help(format!("tables have names and single brackets: [{}.NAME]", entry.key))
        }
        _ => {
            error.help(format!("write {} = {{ key = value }}, or \"none\" to remove it", entry.key))
        }
    })
}

fn unknown_key(entry: &Entry, section: &'static Section) -> ScenarioError {
    let error = entry.key_place.error(format!("unknown key `{}`", entry.key));
    let one_level_down = section.keys().find_map(|key| match key.shape {
        Shape::Table(inner) => inner.key(&entry.key).map(|_| key.name),
        _ => None,
    });
    match one_level_down {
        Some(parent) => error.help(format!("did you mean `{parent}.{}`?", entry.key)),
        None if entry.key == REPLACE => error
            .help("`replace = true` belongs in a table that a variant, --set or an event changes"),
        None if entry.key.ends_with("retries") && section.key("retry").is_some() => {
            error.help("did you mean `retry.max_attempts`? It counts the first try too")
        }
        None if entry.key.ends_with("retries") && section.key("max_attempts").is_some() => {
            error.help("did you mean `max_attempts`? It counts the first try too")
        }
        None if FileKeys::SECTION.key(&entry.key).is_some() && section.role == Role::Deferred => {
            error.help("an event can change only the clients and the server")
        }
        None if FileKeys::SECTION.key(&entry.key).is_some() => {
            error.help("it belongs at the top of the file, before any table")
        }
        None => error.suggest(&entry.key, section.keys().map(|key| key.name)),
    }
}
