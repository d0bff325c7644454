//! A mitigation is one declaration: where it applies, what it sets, and what can be tuned.

use std::ops::RangeInclusive;

use toml_edit::Value;

use crate::scenario::Setting;
use crate::units::Nanos;

/// The round numbers of each decade that a setting may take.
const ROUND: [f64; 10] = [1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0];
/// Tuning stays within this factor of the usual values.
const REACH: f64 = 16.0;
/// A size or a time above this stands for no bound.
const UNBOUNDED: f64 = 1e9;

#[derive(Clone, Debug, PartialEq)]
pub struct Mitigation {
    pub name: &'static str,
    pub what: &'static str,
    /// Whether it takes more machines, or more of a limit that stands for them.
    pub adds_capacity: bool,
    fixed: Vec<Setting>,
    pub tunable: Option<Tunable>,
}

/// The one number of a mitigation that can be tuned.
#[derive(Clone, Debug, PartialEq)]
pub struct Tunable {
    /// The settings that take it.
    paths: Vec<Setting>,
    unit: Unit,
    /// In ascending order.
    pub values: Vec<f64>,
    /// The place among them of the present one.
    pub at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Count,
    Seconds,
    PerSecond,
    Percent,
    /// The width of a range of whole seconds that starts at this one.
    SecondsFrom(u64),
}

impl Mitigation {
    pub fn settings(&self) -> Vec<Setting> {
        let tuned = self.tunable.iter().flat_map(|it| it.settings(it.at));
        self.fixed.iter().cloned().chain(tuned).collect()
    }

    pub fn needs_clients(&self) -> bool {
        self.settings().iter().any(|setting| setting.path().starts_with("clients."))
    }

    /// Whether the two differ at most in the value of the number.
    pub fn is_like(&self, other: &Self) -> bool {
        let paths = |it: &Self| it.tunable.as_ref().map(|it| it.paths.clone());
        (self.name, &self.fixed) == (other.name, &other.fixed) && paths(self) == paths(other)
    }

    /// With its number so many values higher, or as near to that as it goes.
    pub fn moved(&self, steps: isize) -> Self {
        let mut moved = self.clone();
        if let Some(Tunable { at, values, .. }) = &mut moved.tunable {
            *at = at.saturating_add_signed(steps).min(values.len() - 1);
        }
        moved
    }
}

impl Tunable {
    /// With the value at this place.
    pub fn settings(&self, at: usize) -> impl Iterator<Item = Setting> {
        let number = self.values[at];
        let value: Value = match self.unit {
            Unit::Count => (number as i64).into(),
            Unit::Seconds => Nanos::from_millis((number * 1e3).round() as u64).to_string().into(),
            Unit::PerSecond => format!("{number}/s").into(),
            Unit::Percent => format!("{number}%").into(),
            Unit::SecondsFrom(low) => format!("{low}s..{}s", low + number as u64).into(),
        };
        self.paths.iter().map(move |path| path.with_value(value.clone()))
    }
}

impl Unit {
    fn rounded(self, number: f64) -> f64 {
        let two_digits: f64 = format!("{number:.1e}").parse().expect("a number reads back");
        match self {
            Self::Count | Self::Percent | Self::SecondsFrom(_) => two_digits.round().max(1.0),
            Self::Seconds => (two_digits * 1e3).round().max(1.0) / 1e3,
            Self::PerSecond => two_digits,
        }
    }
}

/// A mitigation for one table of the scenario. Its keys are dotted paths within that table.
#[derive(Clone)]
pub(super) struct Declaration {
    table: Vec<String>,
    mitigation: Mitigation,
    /// The values that the search starts from.
    usual: Vec<f64>,
    applies: bool,
    is_joint: bool,
}

pub(super) fn declare(table: &[&str], name: &'static str, what: &'static str) -> Declaration {
    Declaration {
        table: table.iter().map(ToString::to_string).collect(),
        mitigation: Mitigation { name, what, adds_capacity: false, fixed: vec![], tunable: None },
        usual: Vec::new(),
        applies: true,
        is_joint: false,
    }
}

impl Declaration {
    pub fn when(self, condition: bool) -> Self {
        Self { applies: self.applies && condition, ..self }
    }

    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        self.set_some(key, Some(value))
    }

    pub fn set_some(mut self, key: &str, value: Option<impl Into<Value>>) -> Self {
        let setting = value.map(|value| self.setting(key, value));
        self.mitigation.fixed.extend(setting);
        self
    }

    /// It does not apply if no value lies within `bounds`.
    pub fn tune(
        mut self,
        key: &str,
        unit: Unit,
        usual: &[f64],
        bounds: RangeInclusive<f64>,
    ) -> Self {
        let (low, high) = bounds.into_inner();
        let usual = usual.iter().filter(|it| it.is_finite() && **it > 0.0);
        self.usual = usual.map(|it| unit.rounded(it.min(high).max(low))).collect();
        let is_near =
            |value: &f64| self.usual.iter().any(|it| (value / it).ln().abs() <= REACH.ln());
        let round = (-3..9).flat_map(|power| ROUND.map(|it| unit.rounded(it * 10f64.powi(power))));
        let mut values: Vec<f64> = round.filter(is_near).chain(self.usual.clone()).collect();
        values.retain(|value| (low..=high).contains(value));
        values.sort_by(f64::total_cmp);
        values.dedup();
        self.applies &= !values.is_empty();
        self.mitigation.tunable =
            Some(Tunable { paths: vec![self.setting(key, 0)], unit, values, at: 0 });
        self
    }

    /// Tunes a setting upwards from the scenario's own value, if that is a bound at all.
    pub fn raise(self, key: &str, unit: Unit, own: f64) -> Self {
        let most = if unit == Unit::Percent { 100.0 } else { REACH * own };
        self.when(own < UNBOUNDED).tune(key, unit, &[4.0 * own], 1.1 * own..=most)
    }

    pub fn lower(self, key: &str, unit: Unit, own: f64) -> Self {
        self.when(own < UNBOUNDED).tune(key, unit, &[own / 3.0], 0.0..=0.9 * own)
    }

    pub fn adds_capacity(mut self, condition: bool) -> Self {
        self.mitigation.adds_capacity = condition;
        self
    }

    /// It is also tried at once in all the tables that it applies to, the clients' and the rest apart.
    pub fn also_jointly(self) -> Self {
        Self { is_joint: true, ..self }
    }

    fn setting(&self, key: &str, value: impl Into<Value>) -> Setting {
        let keys: Vec<&str> = self.table.iter().map(String::as_str).chain(key.split('.')).collect();
        Setting::new(&keys, value)
    }

    fn join(&mut self, Self { mitigation: other, .. }: &Self) {
        self.mitigation.fixed.extend_from_slice(&other.fixed);
        if let Some((ours, theirs)) = self.mitigation.tunable.as_mut().zip(other.tunable.as_ref()) {
            ours.paths.extend_from_slice(&theirs.paths);
            ours.values.retain(|value| theirs.values.contains(value));
        }
    }

    fn at_usual_values(self) -> Vec<Mitigation> {
        let Some(tunable) = &self.mitigation.tunable else { return vec![self.mitigation] };
        let nearest = |usual: &f64| {
            let distance = |at: &usize| (tunable.values[*at] / usual).ln().abs();
            (0..tunable.values.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)))
        };
        let places = self.usual.iter().filter_map(nearest);
        places.map(|at| self.mitigation.moved(at as isize)).collect()
    }
}

/// Each of those that apply, once for each of its usual values.
pub(super) fn mitigations(mut declared: Vec<Declaration>) -> Vec<Mitigation> {
    declared.retain(|it| it.applies);
    let key = |it: &Declaration| (it.mitigation.name, it.table.starts_with(&["clients".into()]));
    let mut joint: Vec<Declaration> = Vec::new();
    for one in declared.iter().filter(|it| it.is_joint) {
        match joint.iter_mut().find(|it| key(it) == key(one)) {
            Some(all) => all.join(one),
            None => joint.push(one.clone()),
        }
    }
    let mut all = Vec::new();
    for one in declared.into_iter().chain(joint).flat_map(Declaration::at_usual_values) {
        all.extend((!all.contains(&one)).then_some(one));
    }
    all
}
