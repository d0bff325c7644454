//! Turns a tree of settings into the model's, with its presets and its trace files.

use std::cell::RefCell;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::error::Result;
use super::field::Keys;
use super::keys::clients::{ClientKeys, Traces};
use super::keys::edge::EdgeKeys;
use super::keys::file::VariantKeys;
use super::keys::observed::LastRead;
use super::keys::system::{self, SystemKeys};
use super::merge::apply;
use super::section::Shape;
use super::tree::Node;
use super::validate::{Tables, validate};
use super::{hidden, library};
use crate::model::settings::Settings;

/// Loads each trace and preset once.
#[derive(Clone, Debug)]
pub struct Reader {
    pub traces: Traces,
    pub exports: LastRead,
    presets: RefCell<FxHashMap<String, Node>>,
}

impl Reader {
    /// `folder` is where relative paths start.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            traces: Traces::new(folder),
            exports: LastRead::default(),
            presets: RefCell::default(),
        }
    }

    pub fn settings(&self, tree: &Node) -> Result<Settings> {
        system::settings(&SystemKeys::root(&self.with_presets(tree)?), &self.traces)
    }

    /// A whole scenario with each preset merged in beneath the table that names it.
    pub fn with_presets(&self, tree: &Node) -> Result<Node> {
        let mut tree = tree.clone();
        self.expand(&mut tree, Shape::Table(VariantKeys::SECTION)).map(|()| tree)
    }

    fn expand(&self, table: &mut Node, shape: Shape) -> Result<()> {
        if let (Shape::Table(section), Some(name)) = (shape, table.get("preset"))
            && !name.is_none()
        {
            let preset = self.preset(name)?;
            let mut merged = preset.clone();
            // A hop takes a preset's retrying, but has no use for the rest of a client.
            for unused in preset.entries().iter().filter(|it| section.key(&it.key).is_none()) {
                merged.remove(&unused.key);
            }
            // What a preset keeps for each client, an edge keeps for each instance by default.
            if section.name == EdgeKeys::SECTION.name {
                merged.entries_mut().iter_mut().for_each(|table| drop(table.node.remove("scope")));
            }
            apply(&mut merged, table, section)?;
            *table = merged;
        }
        for entry in table.entries_mut().iter_mut().filter(|entry| entry.node.is_table()) {
            if let Some(inner) = shape.inner(&entry.key).filter(|inner| !inner.is_deferred()) {
                self.expand(&mut entry.node, inner)?;
            }
        }
        Ok(())
    }

    fn preset(&self, named: &Node) -> Result<Node> {
        let name = named.text()?;
        if let Some(tree) = self.presets.borrow().get(name) {
            return Ok(tree.clone());
        }
        let preset = library::preset(name).ok_or_else(|| {
            let all = library::presets().into_iter();
            let mut names: Vec<&str> =
                all.map(|it| if name.contains('@') { it.name } else { it.family() }).collect();
            names.dedup();
            named.place.error(format!("there is no preset `{name}`")).suggest(name, names)
        })?;
        let mut tree =
            Node::parse(&format!("preset {}", preset.name), preset.text, ClientKeys::SECTION)?;
        validate(&mut tree, ClientKeys::SECTION, Tables::Define)?;
        hidden::publish(&mut tree, Shape::Table(ClientKeys::SECTION));
        self.presets.borrow_mut().insert(name.into(), tree.clone());
        Ok(tree)
    }
}
