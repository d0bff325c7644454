//! The `{{hidden_…}}` that stands for a request's text wherever a scenario is saved or written.
//!
//! Each text gets its stand-in as it is read, named after the place where it was written. So
//! variants that send different text still differ, and nothing is derived from the text itself.

use std::sync::LazyLock;

use fancy_regex::Regex;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;

use super::section::{RequestPart, Shape};
use super::template;
use super::tree::{Node, Value};
use crate::units::Secret;

const PREFIX: &str = "hidden_";

/// What may stand around a `{{NAME}}` and be no secret: a field's name, or a scheme of authentication.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let value = r"(?:[A-Za-z0-9_.\[\]-]+=|^(?i:bearer|basic|token) )?\{\{[^{}]+\}\}";
    Regex::new(&format!(r#"{value}|"[A-Za-z0-9_.-]+" *:"#)).expect("the pattern is valid")
});

pub fn is_hidden(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Whether a `PATH=VALUE` sets a request's text, however else it may be mistaken.
pub fn is_assigned_in(assignment: &str) -> bool {
    let key = Regex::new(
        r#"^['"]?(?:requests?|clients?)\b.*\b(?:headers?\b|(?:body|path|send)['"]? *[=:])"#,
    );
    key.expect("the pattern is valid").is_match(assignment.trim()).unwrap_or(true)
}

/// The stand-ins in a text, each once.
pub fn names_in(text: &str) -> IndexSet<String> {
    template::names_in(text).filter(|name| is_hidden(name)).collect()
}

/// Turns the requests' text in a valid tree into secrets. `origin` starts their names.
pub fn hide(tree: &mut Node, shape: Shape, origin: &str) {
    StandIns::default().walk(tree, shape, origin);
}

/// The same for a preset, whose text is public and so stands for itself.
pub fn publish(tree: &mut Node, shape: Shape) {
    StandIns { is_public: true, ..StandIns::default() }.walk(tree, shape, "");
}

/// Puts a text back where its stand-in is, as if it were written there.
pub fn restore(tree: &mut Node, name: &str, original: &Secret) {
    if let Value::Secret { text, .. } = &mut tree.value {
        *text = text.expose().replace(&format!("{{{{{name}}}}}"), original.expose()).into();
    }
    if let Value::List(items) = &mut tree.value {
        items.iter_mut().for_each(|item| restore(item, name, original));
    }
    tree.entries_mut().iter_mut().for_each(|entry| restore(&mut entry.node, name, original));
}

/// One name for each different text.
#[derive(Default)]
struct StandIns {
    by_text: IndexMap<Secret, String>,
    taken: FxHashSet<String>,
    is_public: bool,
}

impl StandIns {
    fn walk(&mut self, node: &mut Node, shape: Shape, place: &str) {
        if let Shape::Secret(part) = shape {
            return self.hide(node, part, place);
        }
        for entry in node.entries_mut() {
            let Some(inner) = shape.inner(&entry.key) else { continue };
            match (shape, inner) {
                (Shape::Named(_), _)
                | (_, Shape::Secret(RequestPart::Body | RequestPart::Messages)) => {
                    self.walk(&mut entry.node, inner, &format!("{place}_{}", entry.key))
                }
                _ => self.walk(&mut entry.node, inner, place),
            }
        }
    }

    fn hide(&mut self, node: &mut Node, part: RequestPart, place: &str) {
        if let Some(text) = node.scalar().filter(|_| !node.is_none()) {
            let shown = match part {
                _ if self.is_public => text.into(),
                RequestPart::Path => self.path(text.trim(), place),
                RequestPart::Headers | RequestPart::Body | RequestPart::Messages => {
                    self.whole(text, place)
                }
            };
            node.value = Value::Secret { text: text.into(), shown };
        }
        if let Value::List(items) = &mut node.value {
            items.iter_mut().for_each(|item| self.hide(item, part, place));
        }
        for entry in node.entries_mut() {
            self.hide(&mut entry.node, part, &format!("{place}_{}", entry.key));
        }
    }

    /// A route's words stay, since `serve` tells kinds apart by them.
    fn path(&mut self, text: &str, place: &str) -> String {
        let (path, query) = text.split_once('?').map_or((text, None), |it| (it.0, Some(it.1)));
        let step = |step: &str| match is_words(&FRAME.replace_all(step, "-")) {
            true => step.into(),
            false => self.stand_in(step, &format!("{place}_path")),
        };
        let path = Vec::from_iter(path.split('/').map(step)).join("/");
        match query {
            Some(query) => format!("{path}?{}", self.whole(query, &format!("{place}_query"))),
            None => path,
        }
    }

    /// A text stays if all its values are `{{NAME}}`s, as in `Bearer {{token}}`.
    fn whole(&mut self, text: &str, place: &str) -> String {
        let is_punctuation = |c: char| c.is_whitespace() || "{}[]\",;&".contains(c);
        let is_bare = || FRAME.replace_all(text, "").chars().all(is_punctuation);
        match text.chars().all(is_punctuation) || text.contains("{{") && is_bare() {
            true => text.into(),
            false => self.stand_in(text, place),
        }
    }

    fn stand_in(&mut self, text: &str, place: &str) -> String {
        let name = self.by_text.entry(text.into()).or_insert_with(|| {
            let place = place.trim_start_matches('_').to_lowercase();
            let first =
                PREFIX.to_string() + &place.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let name = match self.taken.contains(&first) {
                true => format!("{first}_{}", self.taken.len() + 1),
                false => first,
            };
            self.taken.insert(name.clone());
            name
        });
        format!("{{{{{name}}}}}")
    }
}

/// Whether a step of a path reads like `order-items`, `sendMessage`, `v1` or `2024`, as no token does.
fn is_words(step: &str) -> bool {
    let is_word = |word: &str| {
        let mut humps = word.split(|c: char| c.is_ascii_uppercase()).skip(1);
        word.len() <= 3
            || word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_digit())
            || word.len() <= 20
                && word.bytes().all(|byte| byte.is_ascii_alphabetic())
                && humps.all(|hump| hump.len() >= 2)
    };
    step.split(['-', '_', '.']).all(is_word)
}
