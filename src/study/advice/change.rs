//! A change to ship: one mitigation or a few, among the settings that the user may change.

use crate::scenario::Setting;
use crate::study::mitigations::Mitigation;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change(pub Vec<Mitigation>);

impl Change {
    pub fn name(&self) -> String {
        Vec::from_iter(self.0.iter().map(|it| it.name)).join("+")
    }

    pub fn settings(&self) -> Vec<Setting> {
        self.0.iter().flat_map(Mitigation::settings).collect()
    }

    pub fn needs_clients(&self) -> bool {
        self.0.iter().any(Mitigation::needs_clients)
    }

    pub fn adds_capacity(&self) -> bool {
        self.0.iter().any(|it| it.adds_capacity)
    }

    /// Nothing if the two set the same thing.
    pub(super) fn and(&self, other: &Mitigation) -> Option<Self> {
        let (ours, theirs) = (self.settings(), other.settings());
        let clash = ours.iter().any(|a| theirs.iter().any(|b| a.path() == b.path()));
        (!clash).then(|| Self(self.0.iter().chain([other]).cloned().collect()))
    }

    /// With the number of one part so many values higher.
    pub(super) fn moved(&self, part: usize, steps: isize) -> Self {
        let mut moved = self.clone();
        moved.0[part] = self.0[part].moved(steps);
        moved
    }

    pub(super) fn without(&self, part: usize) -> Self {
        Self([&self.0[..part], &self.0[part + 1..]].concat())
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| a.is_like(b))
    }
}

/// The settings that the user may change, by the keys of their paths.
#[derive(Clone, Debug, Default)]
pub(in crate::study) struct Ownership {
    pub only: Vec<Vec<String>>,
    pub keep: Vec<Vec<String>>,
}

impl Ownership {
    pub fn allows(&self, mitigation: &Mitigation) -> bool {
        mitigation.settings().iter().map(Setting::keys).all(|keys| {
            (self.only.is_empty() || self.only.iter().any(|path| keys.starts_with(path)))
                && !self.keep.iter().any(|path| keys.starts_with(path) || path.starts_with(&keys))
        })
    }
}
