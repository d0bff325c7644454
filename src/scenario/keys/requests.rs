//! `[requests.NAME]`: the kinds of request, and the keys by which other tables name them.

use super::http::{self, HttpKeys, HttpSpec};
use super::recovery::RecoveryKeys;
use super::stream::MessageKeys;
use crate::model::settings::{KindSpec, Priority};
use crate::scenario::bounds;
use crate::scenario::error::{Place, Result};
use crate::scenario::field::{Field, KeyType, keys};
use crate::scenario::key_types::*;
use crate::scenario::section::Shape;
use crate::scenario::tree::{Entry, Node};

/// How far from 100% a mix may be, so that three times 33.3% will do.
const MIX_SLACK: f64 = 0.00101;

keys! {
    RequestKeys("request", Role::Plain) {
        priority: Choice<Priority> = "normal", "How much it matters, to a `priority` queue and to a limit with `shed_by_priority`. A verdict weighs `critical` kinds first and `sheddable` ones last";
        cost: Cost = "1", "What a call spends of a limit or a throttle with `unit = \"cost\"`, such as its tokens: a whole number, a range such as `\"200..900\"`, or `\"lognormal(800, 6000)\"`";
        then: Node, "The kind of call that the client makes at once when one of this kind succeeds";
        recovery: Table<RecoveryKeys>, "What counts as healthy for calls of this kind, where that is not as for their group";
        http: HttpKeys;
        messages: MessageKeys;
    }
    MixKeys("mix", Role::Plain) {
        request: Node, "The kind of all its calls";
        mix: Shares, "The kinds of its calls, such as `{ browse = \"95%\", checkout = \"5%\" }`. With several kinds, this or `request` is required";
        first_request: Node, "The kind of each client's calls until one has succeeded, with any that it leads to by `then`. It is for a login";
    }
}

pub type Requests = Named<RequestKeys, { bounds::KINDS }>;

/// A share for each of some names.
pub struct Shares;

impl KeyType for Shares {
    type Value = Vec<Entry>;
    const SHAPE: Shape = Shape::Shares;

    fn read(entry: &Entry) -> Result<Vec<Entry>> {
        Map::read(entry)
    }
}

/// What each kind sends to a real server. A scenario that declares none has one.
pub fn http_specs(key: &Field<Requests>) -> Result<Vec<HttpSpec>> {
    match &key.get()?[..] {
        [] => Ok(vec![HttpSpec::default()]),
        tables => tables.iter().map(|keys| http::spec(&keys.http)).collect(),
    }
}

/// The kinds that a scenario declares, which may be none.
pub struct Kinds(pub Vec<KindSpec>);

impl Kinds {
    pub fn read(key: &Field<Requests>) -> Result<Self> {
        let tables = key.get()?;
        let kind = |keys: &RequestKeys| {
            Ok(KindSpec {
                name: keys.table.name.clone(),
                priority: keys.priority.get()?,
                cost: keys.cost.get()?,
                then: None,
            })
        };
        let mut kinds = Self(tables.iter().map(kind).collect::<Result<_>>()?);
        for (number, keys) in tables.iter().enumerate() {
            kinds.0[number].then = kinds.one(&keys.then)?;
            // The kinds before this one had no cycle, so a new one passes through it.
            let next = |kind: &usize| kinds.0[*kind].then.map(usize::from);
            let chain: Vec<_> =
                std::iter::successors(Some(number), next).take(number + 2).collect();
            if let Some(length) = chain[1..].iter().position(|kind| *kind == number) {
                let names = chain[..length + 2].iter().map(|kind| kinds.0[*kind].name.as_str());
                let message = format!("`then` never ends: {}", Vec::from_iter(names).join(" → "));
                let help =
                    "end the chain. For clients that go round for ever, use arrival = \"loop\"";
                return Err(keys.then.error(message).help(help));
            }
        }
        Ok(kinds)
    }

    pub fn number(&self, name: &str, place: &Place) -> Result<u8> {
        let number = self.0.iter().position(|kind| kind.name == name).ok_or_else(|| {
            let error = place.error(format!("there is no kind of request named `{name}`"));
            match self.0.is_empty() {
                true => error.help(format!("declare it, with a table [requests.{name}]")),
                false => error.suggest(name, self.0.iter().map(|kind| kind.name.as_str())),
            }
        })?;
        Ok(number as u8)
    }

    /// The kind that a key names, if it is written.
    pub fn one(&self, key: &Field<Node>) -> Result<Option<u8>> {
        key.map(|name| self.number(name.text()?, &name.place))
    }

    /// The kinds that a key lists, if it is written.
    pub fn some(&self, key: &Field<List<Node>>) -> Result<Option<Vec<u8>>> {
        key.map(|names| names.iter().map(|name| self.number(name.text()?, &name.place)).collect())
    }

    /// A group's kinds with their shares, in the order of declaration.
    pub fn mix(&self, keys: &MixKeys) -> Result<Vec<(u8, f64)>> {
        let entries = match (self.one(&keys.request)?, keys.mix.optional()?) {
            (None, Some(entries)) => entries,
            (Some(only), None) => return Ok(vec![(only, 1.0)]),
            (None, None) if self.0.len() <= 1 => return Ok(vec![(0, 1.0)]),
            (None, None) => {
                let help = format!("add request = \"{}\", or a `mix`", self.0[0].name);
                return Err(keys
                    .table
                    .place
                    .error("say which kinds of request this group makes")
                    .help(help));
            }
            (Some(_), Some(_)) => {
                let error = keys.request.error("a group has `request` or `mix`, not both");
                return Err(error.help("remove one, or set it to \"none\""));
            }
        };
        let share = |entry: &Entry| {
            Ok((self.number(&entry.key, &entry.key_place)?, Fraction::read(entry)?))
        };
        let mut mix = entries.iter().map(share).collect::<Result<Vec<_>>>()?;
        let total: f64 = mix.iter().map(|(_, share)| share).sum();
        if (total - 1.0).abs() > MIX_SLACK {
            let error = keys
                .mix
                .error(format!("the shares of `mix` add up to {}, not 100%", Share(total.abs())));
            return Err(
                error.help("a change keeps the shares that it does not name: give them \"0%\"")
            );
        }
        mix.retain(|(_, share)| *share > 0.0);
        mix.sort_by_key(|(kind, _)| *kind);
        Ok(mix.into_iter().map(|(kind, share)| (kind, share / total)).collect())
    }

    pub fn into_specs(self) -> Vec<KindSpec> {
        if self.0.is_empty() { vec![KindSpec::default()] } else { self.0 }
    }
}
