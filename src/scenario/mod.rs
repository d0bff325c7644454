//! Scenario files: reading them, overriding them, and resolving them into variants.
//!
//! Every mistake is found here, before anything runs, and points at the line that caused it.

pub mod bounds;
mod canonical;
pub(crate) mod data;
mod error;
mod expect;
pub(crate) mod export;
mod facts;
mod field;
mod footprint;
pub(crate) mod hidden;
mod key_types;
pub mod keys;
pub mod library;
pub mod lint;
mod merge;
mod observed_rate;
mod patch;
mod quotable;
mod ramp;
mod reader;
pub(crate) mod refusers;
pub mod schema;
mod section;
pub(crate) mod template;
pub(crate) mod text;
mod timeline;
pub mod trace;
pub(crate) mod tree;
mod validate;
mod variant;
mod workload;
mod write;

use std::path::{Path, PathBuf};

pub use error::ScenarioError;
pub(crate) use keys::stream::{Protocol, StreamSpec};
pub use patch::{Patch, Setting};
pub(crate) use variant::IdleLatency;
pub use variant::Variant;
pub(crate) use workload::Workload;

use self::error::Result;
use self::field::Keys;
use self::keys::file::{FileKeys, VariantKeys};
use self::reader::Reader;
use self::tree::Node;
use self::validate::{Tables, validate};
use crate::metrics::Plan;
use crate::units::Secret;
use crate::units::text::printable;

/// The variant of a scenario that names none.
pub const BASE: &str = "base";

#[derive(Clone, Debug)]
pub struct Scenario {
    /// The file's name without its ending, or a built-in scenario's.
    pub name: String,
    pub title: String,
    built_in: bool,
    /// Without its variants.
    tree: Node,
    variants: Vec<(String, Patch)>,
    reader: Reader,
}

/// Patches that apply in turn after the variant: `--set`, then a mitigation or a key press.
#[derive(Clone, Debug, Default)]
pub struct Overrides(Vec<Patch>);

impl Overrides {
    /// Reads `PATH=VALUE` assignments, which act as one patch.
    pub fn parse<S: AsRef<str>>(assignments: impl IntoIterator<Item = S>) -> Result<Self> {
        Self::default().with_assignments(assignments)
    }

    /// These, with more assignments in their last patch. A sweep's point so acts as one change
    /// with `--set`, and a varied `kind` keeps the keys that were set for it.
    pub fn with_assignments<S: AsRef<str>>(
        &self,
        assignments: impl IntoIterator<Item = S>,
    ) -> Result<Self> {
        let mut patches = self.0.clone();
        let mut last = patches.pop().map_or_else(|| Patch::parse("--set", ""), Ok)?;
        assignments.into_iter().try_for_each(|one| last.assign(one.as_ref()))?;
        Ok(Self(patches).then(last))
    }

    /// These patches, and then another.
    pub fn then(&self, patch: Patch) -> Self {
        Self(self.0.iter().cloned().chain([patch]).collect())
    }

    /// The top-level keys that they change.
    fn changed_keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|patch| patch.0.entries()).map(|entry| entry.key.as_str())
    }
}

/// A stored scenario in which values that mean the same, such as `"2m"` and `"120s"`, are equal.
pub fn comparable(scenario: &serde_json::Value) -> serde_json::Value {
    canonical::by_meaning(scenario, keys::Shape::Table(VariantKeys::SECTION))
}

/// The keys of a dotted path.
pub fn keys_of(path: &str) -> Result<Vec<String>> {
    let tree = Node::parse_assignment(&format!("{path}=0"), VariantKeys::SECTION)?;
    let keys = std::iter::successors(tree.entries().first(), |key| key.node.entries().first());
    Ok(keys.map(|entry| entry.key.clone()).collect())
}

impl Scenario {
    /// Opens a file or, if there is none at that path, the built-in scenario of that name.
    pub fn load(path: &str) -> Result<Self> {
        let file = Path::new(path);
        if let Some(built_in) = library::scenario(path).filter(|_| !file.is_file()) {
            return Ok(Self {
                built_in: true,
                ..Self::parse(path, built_in.text, PathBuf::new())?
            });
        }
        if !file.exists() {
            let error =
                ScenarioError::new(format!("`{path}` is neither a file nor a built-in scenario"));
            let with_ending = format!("{path}.toml");
            return Err(match Path::new(&with_ending).is_file() {
                true => error.help(format!("did you mean `{with_ending}`?")),
                false => {
                    error.suggest(path, library::scenarios().iter().map(|scenario| scenario.name))
                }
            });
        }
        let text = text::read(file, bounds::FILE_BYTES).map_err(ScenarioError::new)?;
        Self::parse(path, &text, file.parent().map(Path::to_path_buf).unwrap_or_default())
    }

    /// `path` names the text in messages, and `folder` is where its trace files are.
    pub fn parse(path: &str, text: &str, folder: PathBuf) -> Result<Self> {
        let mut tree = Node::parse(path, text, FileKeys::SECTION)?;
        validate(&mut tree, FileKeys::SECTION, Tables::Define)?;
        hidden::hide(&mut tree, keys::Shape::Table(FileKeys::SECTION), "");
        let root = FileKeys::root(&tree);
        let name = printable(&Path::new(path).file_stem().unwrap_or_default().to_string_lossy());
        let title = printable(root.base.title.raw().map_or(Ok(&*name), |title| title.node.text())?);
        let named = root.variants.get()?;
        let mut variants: Vec<_> = named
            .into_iter()
            .map(|it| (it.table.name.clone(), Patch(it.table.node.clone())))
            .collect();
        if variants.is_empty() {
            variants.push((BASE.into(), Patch(tree.emptied())));
        }
        tree.remove("variants");
        let reader = Reader::new(folder);
        Ok(Self { name, title, built_in: false, tree, variants, reader })
    }

    /// Gives a scenario that herdsim wrote the text that `{{name}}` stands for.
    pub fn restore(&mut self, name: &str, text: &Secret) {
        let patches = self.variants.iter_mut().map(|variant| &mut variant.1.0);
        patches.chain([&mut self.tree]).for_each(|tree| hidden::restore(tree, name, text));
    }

    /// In file order; the first is the baseline.
    pub fn variant_names(&self) -> impl Iterator<Item = &str> {
        self.variants.iter().map(|variant| variant.0.as_str())
    }

    /// Resolves the variants named, in that order, or all of them if none is.
    pub fn resolve(&self, names: &[String], overrides: &Overrides) -> Result<Vec<Variant>> {
        let mut wanted: Vec<&str> = Vec::new();
        for name in names
            .iter()
            .map(String::as_str)
            .chain(self.variant_names().filter(|_| names.is_empty()))
        {
            if !wanted.contains(&name) {
                wanted.push(name);
            }
        }
        let variants = wanted.into_iter().map(|name| self.variant(name, overrides));
        let mut variants = variants.collect::<Result<Vec<_>>>()?;
        Plan::weigh_alike(variants.iter_mut().map(|variant| &mut variant.plan));
        // The tree's own settings are those before any event.
        let settings = variants.iter().map(|variant| self.reader.settings(&variant.tree));
        let idle = variant::slowest_idle_latency(&settings.collect::<Result<Vec<_>>>()?);
        Ok(variants.into_iter().map(|variant| variant.judged_by(&idle)).collect())
    }

    /// One variant on its own. The default of `recovery.within` depends on the others, so it is
    /// left open: see [`Variant::judged_by`].
    pub fn variant(&self, name: &str, overrides: &Overrides) -> Result<Variant> {
        let tree = self.merged(name, overrides)?;
        let variant = Variant::read(name, tree, &self.reader);
        let variant = variant.map_err(|error| self.in_variant(name, error))?;
        let is_keyed = variant.settings().groups.iter().any(|group| group.idempotency_key);
        Ok(variant.counting_duplicates(is_keyed || self.sets_idempotency_key()))
    }

    /// Whether any variant does, which says that doing a call's work twice matters.
    fn sets_idempotency_key(&self) -> bool {
        let trees = self.variants.iter().map(|variant| &variant.1.0).chain([&self.tree]);
        let groups = trees.filter_map(|tree| tree.get("clients")).flat_map(Node::entries);
        let mut keys = groups.filter_map(|group| group.node.get("idempotency_key")?.scalar());
        keys.any(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The scenario's own text for one variant, with the overrides applied but nothing checked.
    pub fn merged(&self, name: &str, overrides: &Overrides) -> Result<Node> {
        let (_, change) =
            self.variants.iter().find(|variant| variant.0 == name).ok_or_else(|| {
                ScenarioError::new(format!("there is no variant `{name}`"))
                    .suggest(name, self.variant_names())
            })?;
        let mut tree = self.tree.clone();
        let apply = |tree: &mut Node, patch: &Patch| {
            patch.apply(tree).map_err(|error| self.in_variant(name, error))
        };
        apply(&mut tree, change)?;
        if self.drops_expectations(overrides) {
            tree.remove("expect");
        }
        overrides.0.iter().try_for_each(|patch| apply(&mut tree, patch))?;
        Ok(tree)
    }

    /// A built-in scenario's expectations hold for its own settings, and not for changed ones.
    fn drops_expectations(&self, overrides: &Overrides) -> bool {
        let matters = |key: &str| !["seed", "title", "expect"].contains(&key);
        self.built_in && overrides.changed_keys().any(matters)
    }

    fn in_variant(&self, name: &str, error: ScenarioError) -> ScenarioError {
        if name == BASE && self.variants.len() == 1 {
            error
        } else {
            error.note(format!("in variant `{name}`"))
        }
    }
}
