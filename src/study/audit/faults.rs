//! The usual faults, as the settings of an event, and a system under a share of its load.

use toml_edit::Value;

use crate::model::settings::{Arrival, GroupSpec, Role, ServiceSpec, Settings};
use crate::scenario::Setting;
use crate::units::{Nanos, Rate, ServiceId};

const SLOWDOWN: f64 = 10.0;
/// A spike is this many times the load.
const SPIKE: f64 = 3.0;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray, strum::Display,
)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Stall,
    Slow,
    Errors,
    LoseHalf,
    Restart,
    FlushCache,
    DropConnections,
    Deploy,
    Spike,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    /// A service's name, or `clients` for a spike.
    pub service: String,
    place: ServiceId,
}

impl Kind {
    pub fn has_length(self) -> bool {
        match self {
            Self::Stall | Self::Slow | Self::Errors | Self::LoseHalf | Self::Spike => true,
            Self::Restart | Self::FlushCache | Self::DropConnections | Self::Deploy => false,
        }
    }

    fn suits(self, system: &Settings, service: &ServiceSpec) -> bool {
        match self {
            Self::Stall | Self::Slow | Self::Errors | Self::Restart | Self::DropConnections => true,
            Self::LoseHalf => service.fleet.count > 1,
            Self::FlushCache => service.fleet.cache.is_some(),
            Self::Deploy => service.role == Role::Backend && system.has_connected_clients(),
            Self::Spike => false,
        }
    }
}

impl Fault {
    pub(super) fn all(system: &Settings) -> Vec<Self> {
        let services = system.working_services();
        let at_services = services.flat_map(|(place, service)| {
            let kinds = <Kind as strum::VariantArray>::VARIANTS
                .iter()
                .filter(|it| it.suits(system, service));
            kinds.map(move |&kind| Self { kind, service: service.name.clone(), place })
        });
        let spike = Self { kind: Kind::Spike, service: "clients".into(), place: ServiceId::ENTRY };
        at_services.chain(system.groups.iter().any(can_spike).then_some(spike)).collect()
    }

    pub(super) fn event(&self, system: &Settings, at: Nanos, length: Nanos) -> Vec<Setting> {
        let (name, service) = (self.kind.to_string(), &system.services[self.place]);
        let key =
            |keys: &[&str], value: Value| Setting::new(&[&["events", &name], keys].concat(), value);
        let set =
            |name, value| vec![key(&[vec!["set"], service.keys(), vec![name]].concat(), value)];
        let action = |name, value| {
            vec![key(&["service"], self.service.as_str().into()), key(&[name], value)]
        };
        let spike = |group: &GroupSpec| match per_second(group) {
            Some(rate) => key(&["set", "clients", &group.name, "rate"], written(SPIKE * rate)),
            None => key(&["burst", &group.name], i64::from(group.count).into()),
        };
        let effects = match self.kind {
            Kind::Stall => set("stalled", true.into()),
            Kind::Slow => set("slowdown", (SLOWDOWN * service.fleet.work.slowdown).into()),
            Kind::Errors => set("error_rate", "100%".into()),
            Kind::LoseHalf => set("down", i64::from(service.fleet.count / 2).into()),
            Kind::Restart => action("restart", "all".into()),
            Kind::FlushCache => action("flush_cache", true.into()),
            Kind::DropConnections => action("drop_connections", true.into()),
            Kind::Deploy => vec![key(&["deploy", "batch"], "25%".into())],
            Kind::Spike => system.groups.iter().filter(|it| can_spike(it)).map(spike).collect(),
        };
        let is_undone = effects.iter().any(|it| it.keys()[2] == "set");
        let times = [("at", at)].into_iter().chain(is_undone.then_some(("for", length)));
        times.map(|(name, time)| key(&[name], time.to_string().into())).chain(effects).collect()
    }
}

fn can_spike(group: &GroupSpec) -> bool {
    group.handshake_kind().is_none()
}

fn per_second(group: &GroupSpec) -> Option<f64> {
    match group.arrival {
        Arrival::Poisson { per_second } | Arrival::Constant { per_second } => Some(per_second),
        _ => None,
    }
}

fn written(per_second: f64) -> Value {
    Rate::from_per_second((per_second * 1e6).round() / 1e6).to_string().into()
}

/// Settings that multiply the load that a system starts with. A trace can only stay as it is.
pub(super) fn load(system: &Settings, share: f64) -> Option<Vec<Setting>> {
    let mut settings = Vec::new();
    for group in &system.groups {
        let (key, value) = match (&group.arrival, per_second(group)) {
            (Arrival::Trace(_), _) if share == 1.0 => continue,
            (Arrival::Trace(_), _) => return None,
            (_, Some(rate)) => ("rate", written(rate * share)),
            (_, None) => ("count", ((f64::from(group.count) * share).ceil() as i64).into()),
        };
        settings.push(Setting::new(&["clients", &group.name, key], value));
    }
    Some(settings)
}
