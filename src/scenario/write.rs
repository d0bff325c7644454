//! Writes a scenario with overrides worked in.
//!
//! A variant is written as the difference between the file and the settings that were run, so
//! reading it back gives those settings again. Text that may be secret is written as its stand-in.

use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, Item, Table};

use super::error::Result;
use super::hidden;
use super::patch::Patch;
use super::tree::{Node, REPLACE, Value};
use super::{Overrides, Scenario};

impl Scenario {
    /// The scenario with only these variants, each with its overrides. It reads the same from
    /// any folder.
    pub fn to_toml(&self, variants: &[(&str, &Overrides)]) -> Result<String> {
        let mut base = self.tree.clone();
        if variants.iter().any(|(_, overrides)| self.drops_expectations(overrides)) {
            base.remove("expect");
        }
        let mut patches = Vec::new();
        for (name, overrides) in variants {
            let mut patch = Patch::between(&base, &self.merged(name, overrides)?);
            make_paths_absolute(&mut patch.0, &self.reader.traces.folder);
            patches.push((*name, patch));
        }
        make_paths_absolute(&mut base, &self.reader.traces.folder);
        let mut file = with_headers(&base);
        file["variants"] = variant_tables(&patches);
        Ok(document(file))
    }

    /// The first variant with these overrides, as a scenario of its own.
    pub fn with_overrides_to_toml(&self, overrides: &Overrides) -> Result<String> {
        let mut tree = self.merged(&self.variants[0].0, overrides)?;
        make_paths_absolute(&mut tree, &self.reader.traces.folder);
        Ok(document(with_headers(&tree)))
    }

    /// One variant as a scenario of its own, with a new variant for each of some overrides of it.
    /// The first's are worked into the scenario.
    pub fn forks_to_toml(&self, variant: &str, forks: &[(&str, &Overrides)]) -> Result<String> {
        let mut trees = Vec::new();
        for (name, overrides) in forks {
            let mut tree = self.merged(variant, overrides)?;
            make_paths_absolute(&mut tree, &self.reader.traces.folder);
            trees.push((*name, tree));
        }
        let patches = trees.iter().map(|(name, tree)| (*name, Patch::between(&trees[0].1, tree)));
        let mut file = with_headers(&trees[0].1);
        file["variants"] = variant_tables(&Vec::from_iter(patches));
        Ok(document(file))
    }
}

/// The file's text, after a comment that says what to pass for its stand-ins.
fn document(file: Table) -> String {
    let text = DocumentMut::from(file).to_string();
    let options =
        hidden::names_in(&text).into_iter().map(|name| format!("#   --var {name}=TEXT\n"));
    match String::from_iter(options).as_str() {
        "" => text,
        options => format!(
            "# Text of requests is left out, since it may be secret. A simulation needs none of it.\n\
             # With --target, pass each as it was first written:\n{options}\n{text}"
        ),
    }
}

fn with_headers(tree: &Node) -> Table {
    let mut file = dotted(tree);
    file.iter_mut().for_each(|(_, section)| give_headers(section));
    file
}

fn variant_tables(patches: &[(&str, Patch)]) -> Item {
    let mut all: Table = patches.iter().map(|(name, patch)| (*name, dotted(&patch.0))).collect();
    all.set_implicit(true);
    all.into()
}

/// Turns `backend.count` into `[backend]`, and `clients.app.count` into `[clients.app]`.
fn give_headers(section: &mut Item) {
    let Some(table) = section.as_table_mut() else { return };
    table.set_dotted(false);
    // TOML puts values before headers, and limits and hops must keep their order.
    if table.iter().all(|(_, item)| item.is_table()) {
        table.set_implicit(true);
        let inner = table.iter_mut().filter_map(|(_, item)| item.as_table_mut());
        inner.for_each(|inner| inner.set_dotted(false));
    }
}

/// A table whose inner tables are written as dotted keys, in order.
fn dotted(node: &Node) -> Table {
    let marker = node.replaces.then(|| (REPLACE, toml_edit::value(true)));
    let entries = node.entries().iter().map(|entry| {
        let mut table = dotted(&entry.node);
        table.set_dotted(true);
        let item = if table.is_empty() { value(&entry.node).into() } else { Item::Table(table) };
        (entry.key.as_str(), item)
    });
    marker.into_iter().chain(entries).collect()
}

fn value(node: &Node) -> toml_edit::Value {
    match &node.value {
        Value::Text(text) | Value::Secret { shown: text, .. } => text.into(),
        Value::Bare(text) => text.parse().unwrap_or_else(|_| text.into()),
        Value::List(items) => items.iter().map(value).collect(),
        Value::Table(entries) => {
            InlineTable::from_iter(entries.iter().map(|it| (&it.key, value(&it.node)))).into()
        }
    }
}

fn make_paths_absolute(table: &mut Node, folder: &Path) {
    for entry in table.entries_mut() {
        let is_path = entry.key == "file" && !entry.node.is_none();
        match &mut entry.node.value {
            Value::Text(path) if is_path => {
                if let Ok(whole) = std::path::absolute(folder.join(&*path)) {
                    *path = whole.to_string_lossy().into();
                }
            }
            _ => make_paths_absolute(&mut entry.node, folder),
        }
    }
}
