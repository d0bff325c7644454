//! The types that a key can be declared with.

use std::marker::PhantomData;

use strum::{VariantArray, VariantNames};

use super::canonical::{self, normalized};
use super::error::Result;
use super::field::{KeyType, Keys};
use super::section::Shape;
use super::tree::{Entry, Node, Value};
use crate::policy::outcome::Pattern;
use crate::units::parse_number;
use crate::units::text::{grouped, printable};
pub(crate) use crate::units::{
    Amount, Bytes, Cost, Count, Dist, Factor, Nanos, Offset, Rate, Share, Size,
};

/// Makes key types, each from a line: `Type(shape) -> Value = |entry| reader;`.
macro_rules! key_types {
    ($($type:ident($shape:expr) -> $value:ty = |$entry:ident| $read:expr;)+) => {$(
        impl $crate::scenario::field::KeyType for $type {
            type Value = $value;
            const SHAPE: $crate::scenario::section::Shape = {
                use $crate::scenario::section::Shape;
                $shape
            };

            fn read($entry: &$crate::scenario::tree::Entry) -> Result<$value> {
                $read
            }
        }
    )+};
}

/// Declares enums for [`Choice`] that only a reader needs. Files name the variants in snake case.
macro_rules! choices {
    ($($name:ident { $($variants:tt)+ })+) => {$(
        #[derive(Clone, Copy, PartialEq, strum::VariantArray, strum::VariantNames, strum::AsRefStr)]
        #[strum(serialize_all = "snake_case")]
        pub(in crate::scenario) enum $name { $($variants)+ }
    )+};
}
pub(super) use {choices, key_types};

/// A count above zero.
pub struct AtLeastOne;
/// A count up to one of the stated bounds.
pub struct OneTo<const MOST: u32>;
/// The status of a refusal.
pub struct Status;
/// A share of at most the whole.
pub struct Fraction;
/// A duration above zero.
pub struct NonZeroTime;
/// A [`NonZeroTime`], or `"unlimited"`, which it is if it is left out.
pub struct TimeLimit;
/// One variant of an enum that derives strum's `VariantArray` and `VariantNames`.
pub struct Choice<E>(PhantomData<E>);
/// One value stands for a list of one, or of several between commas.
pub struct List<T>(PhantomData<T>);
/// A table whose keys are the user's. It reads as the entries that were not removed.
pub struct Map;
/// A table keyed by outcome, narrowest pattern first.
pub struct ByOutcome<T>(PhantomData<T>);
/// A table with its own declaration. If it is left out, its keys have their defaults.
pub struct Table<K>(PhantomData<K>);
/// At most so many tables, each under a name of the user's.
pub struct Named<K, const MOST: usize>(PhantomData<K>);

key_types! {
    String(Shape::Text) -> Self = |entry| entry.node.text().map(String::from);
    Node(Shape::Text) -> Self = |entry| Ok(entry.node.clone());
    bool(Shape::Flag) -> Self = |entry| entry.node.read(canonical::flag);
    f64(Shape::Number) -> Self = |entry| entry.node.read(parse_number);
    Size(Shape::Size) -> Self = |entry| entry.node.read(str::parse);
    Amount(Shape::Amount) -> Self = |entry| entry.node.read(str::parse);
    Nanos(Shape::Duration) -> Self = |entry| entry.node.read(str::parse);
    Dist(Shape::Dist) -> Self = |entry| entry.node.read(str::parse);
    Rate(Shape::Rate) -> Self = |entry| entry.node.read(str::parse);
    Cost(Shape::Form(&[])) -> Self = |entry| entry.node.read(str::parse);
    Factor(Shape::Form(&[])) -> Self = |entry| entry.node.read(str::parse);
    Offset(Shape::Form(&[])) -> Self = |entry| entry.node.read(str::parse);
    Bytes(Shape::Form(&[])) -> Self = |entry| entry.node.read(str::parse);
    Pattern(Shape::Form(&[])) -> Self = |entry| entry.node.read(str::parse);
    Count(Shape::Count) -> u32 = |entry| entry.node.read(str::parse).map(|Count(count)| count);
    Share(Shape::Share) -> f64 = |entry| entry.node.read(str::parse).map(|Share(share)| share);
    AtLeastOne(Shape::Count) -> u32 = |entry| checked::<Count>(entry, |n| *n > 0, "be at least 1");
    NonZeroTime(Shape::Duration) -> Nanos = |entry| checked::<Nanos>(entry, |time| !time.is_zero(), "be above zero");
    Fraction(Shape::Share) -> f64 = |entry| checked::<Share>(entry, |share| *share <= 1.0, "be at most 100%");
    Status(Shape::Status) -> u16 = |entry| {
        checked::<Count>(entry, |n| (400..600).contains(n), "be from 400 to 599").map(|n| n as u16)
    };
}

/// A value of another type that passes a test, or else the error "`key` must ...".
pub fn checked<T: KeyType>(
    entry: &Entry,
    test: fn(&T::Value) -> bool,
    must: &str,
) -> Result<T::Value> {
    let refusal = || entry.node.place.error(format!("`{}` must {must}", entry.key));
    Some(T::read(entry)?).filter(test).ok_or_else(refusal)
}

/// The place of the entry's word among `words`.
pub fn choose(entry: &Entry, words: &[&str]) -> Result<usize> {
    let given = entry.node.text()?;
    canonical::position(words, given).ok_or_else(|| {
        let error = entry.node.place.error(format!("`{given}` is not one of the choices here"));
        error.suggest(given, words.iter().copied())
    })
}

/// The variant that the text names, for a key that takes other forms too.
pub fn variant_named<E: VariantArray + VariantNames + Copy>(text: &str) -> Option<E> {
    canonical::position(<E as VariantNames>::VARIANTS, text)
        .map(|at| <E as VariantArray>::VARIANTS[at])
}

impl<const MOST: u32> KeyType for OneTo<MOST> {
    type Value = u32;
    const SHAPE: Shape = Shape::Count;

    fn read(entry: &Entry) -> Result<u32> {
        checked::<AtLeastOne>(
            entry,
            |n| *n <= MOST,
            &format!("be at most {}", grouped(MOST.into())),
        )
    }
}

impl KeyType for TimeLimit {
    type Value = Nanos;
    const SHAPE: Shape = Shape::Duration;
    const OPTIONAL: bool = true;

    fn read(entry: &Entry) -> Result<Nanos> {
        match normalized(entry.node.text()?).as_str() {
            "" | "unlimited" | "never" => Ok(Nanos::NEVER),
            _ => NonZeroTime::read(entry),
        }
    }
}

impl<E: VariantArray + VariantNames + Copy> KeyType for Choice<E> {
    type Value = E;
    const SHAPE: Shape = Shape::Choice(<E as VariantNames>::VARIANTS);

    fn read(entry: &Entry) -> Result<E> {
        choose(entry, Self::SHAPE.words()).map(|at| <E as VariantArray>::VARIANTS[at])
    }
}

impl<T: KeyType> KeyType for List<T> {
    type Value = Vec<T::Value>;
    const SHAPE: Shape = Shape::List(T::SHAPE.words());
    const OPTIONAL: bool = true;

    fn read(entry: &Entry) -> Result<Self::Value> {
        let items = match &entry.node.value {
            Value::List(items) => items.clone(),
            Value::Table(_) | Value::Secret { .. } => vec![entry.node.clone()],
            Value::Text(text) | Value::Bare(text) => {
                let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
                items
                    .map(|it| Node::new(Value::Text(it.into()), entry.node.place.clone()))
                    .collect()
            }
        };
        items.into_iter().map(|node| T::read(&entry.with(node))).collect()
    }
}

impl KeyType for Map {
    type Value = Vec<Entry>;
    const SHAPE: Shape = Shape::Map;
    const OPTIONAL: bool = true;

    fn read(entry: &Entry) -> Result<Vec<Entry>> {
        Ok(entry.node.entries().iter().filter(|entry| !entry.node.is_none()).cloned().collect())
    }
}

impl<T: KeyType> KeyType for ByOutcome<T> {
    type Value = Vec<(Pattern, T::Value)>;
    const SHAPE: Shape = if let Shape::Table(section) = T::SHAPE {
        Shape::Named(section)
    } else {
        Shape::OutcomeMap
    };
    const OPTIONAL: bool = true;

    fn read(entry: &Entry) -> Result<Self::Value> {
        let read = |entry: &Entry| {
            let pattern = entry.key.parse::<Pattern>().map_err(|why| entry.key_place.error(why))?;
            Ok((pattern, T::read(entry)?))
        };
        let mut all = Map::read(entry)?.iter().map(read).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|keyed| keyed.0);
        Ok(all)
    }
}

impl<K: Keys> KeyType for Table<K> {
    type Value = K;
    const SHAPE: Shape = Shape::Table(K::SECTION);
    const OPTIONAL: bool = true;

    fn read(entry: &Entry) -> Result<K> {
        Ok(K::open(&entry.key, &entry.node, &entry.key_place))
    }
}

impl<K: Keys, const MOST: usize> KeyType for Named<K, MOST> {
    type Value = Vec<K>;
    const SHAPE: Shape = Shape::Named(K::SECTION);
    const OPTIONAL: bool = true;

    fn read(parent: &Entry) -> Result<Vec<K>> {
        let entries = Map::read(parent)?;
        if let Some(extra) = entries.get(MOST) {
            return Err(extra
                .key_place
                .error(format!("too many {}: the limit is {MOST}", parent.key)));
        }
        let is_unfit =
            |name: &str| name.trim().is_empty() || name.len() > 100 || name != printable(name);
        match entries.iter().find(|entry| is_unfit(&entry.key)) {
            Some(entry) => Err(entry.key_place.error("a name needs 1 to 100 printable characters")),
            None => entries.iter().map(Table::read).collect(),
        }
    }
}
