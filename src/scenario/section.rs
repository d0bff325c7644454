//! What is known about each key of a scenario file, for patches, the schema and the manual.
//!
//! These values are made by `keys!`, from the declarations in the `keys` module.

/// The kind of value that a key takes.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Text,
    Flag,
    Count,
    /// An HTTP status: a name, though it is written as a number.
    Status,
    /// A count or `"unlimited"`.
    Size,
    /// A count or a share.
    Amount,
    Number,
    Duration,
    Dist,
    Rate,
    Share,
    Choice(&'static [&'static str]),
    /// One of some words, or a value in a form of its own.
    Form(&'static [&'static str]),
    /// Items from these words, or of any kind if there are none.
    List(&'static [&'static str]),
    /// A table whose keys are the user's.
    Map,
    /// A table of shares whose keys are the user's.
    Shares,
    /// A table whose keys are outcomes, such as `429` and `5xx`.
    OutcomeMap,
    /// Text that may hold a credential.
    Secret(RequestPart),
    Table(&'static Section),
    /// Tables of one kind, each under a name of the user's.
    Named(&'static Section),
}

#[derive(Clone, Copy, Debug)]
pub enum RequestPart {
    Path,
    /// A table whose keys are the user's.
    Headers,
    Body,
    /// One, or a list of them.
    Messages,
}

#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// Empty if there is none, or if it depends on other keys.
    pub default: &'static str,
    pub meaning: &'static str,
    /// Under [`Role::Switched`]: the choices that it belongs to, by their place in the list.
    pub(super) choices: &'static [usize],
}

/// One kind of table.
#[derive(Debug)]
pub struct Section {
    /// A short name, for the schema and for messages.
    pub name: &'static str,
    pub(super) role: Role,
    pub(super) members: &'static [Member],
}

#[derive(Debug)]
pub(super) enum Member {
    Key(Key),
    /// All the keys of another section, as if they were declared here.
    Include(&'static Section),
}

/// How patches treat a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    /// It needs a `kind`, and a new one replaces the whole table.
    Kinded,
    /// It needs this key, and a new choice drops the keys that belong to the old one.
    Switched(&'static str),
    /// It is named for an outcome, and a preset may supply it later.
    ForOutcome,
    /// It is named for a kind of request, and has its parent's values unless it gives its own.
    ForKind,
    /// It is a patch to the whole file.
    Variant,
    /// It is a patch that an event applies later.
    Deferred,
}

impl Shape {
    /// The shape of the value under `key`, if this is a table of known keys or of named tables.
    pub(super) fn inner(self, key: &str) -> Option<Self> {
        match self {
            Self::Table(section) => section.key(key).map(|key| key.shape),
            Self::Named(section) => Some(Self::Table(section)),
            _ => None,
        }
    }

    /// The words that it lists.
    pub(super) const fn words(self) -> &'static [&'static str] {
        match self {
            Self::Choice(words) | Self::Form(words) | Self::List(words) => words,
            _ => &[],
        }
    }

    pub(super) fn is_deferred(self) -> bool {
        matches!(self, Self::Table(Section { role: Role::Deferred, .. }))
    }
}

impl Section {
    pub fn keys(&self) -> Box<dyn Iterator<Item = &'static Key>> {
        Box::new(self.members.iter().flat_map(|member| match member {
            Member::Key(key) => Box::new(std::iter::once(key)),
            Member::Include(section) => section.keys(),
        }))
    }

    pub fn key(&self, name: &str) -> Option<&'static Key> {
        self.members.iter().find_map(|member| match member {
            Member::Key(key) => (key.name == name).then_some(key),
            Member::Include(section) => section.key(name),
        })
    }

    /// The key without which a table of this kind means nothing.
    pub(super) fn identity(&self) -> Option<&'static str> {
        match self.role {
            Role::Kinded => Some("kind"),
            Role::Switched(key) => Some(key),
            Role::Plain | Role::ForOutcome | Role::ForKind | Role::Variant | Role::Deferred => None,
        }
    }
}
