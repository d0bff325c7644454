//! The parts that can refuse a request up to the backend, each with its path in the file.

use crate::model::settings::Settings;
use crate::policy::limit::{LimitRule, LimitSpec};
use crate::policy::refusal::RefusalSpec;

#[derive(Debug)]
pub struct Refuser<'a> {
    pub keys: Vec<&'a str>,
    pub refusal: &'a RefusalSpec,
    pub part: Part<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part<'a> {
    Limit(&'a LimitSpec),
    Maintenance,
    Balancer,
    Backend,
}

impl Refuser<'_> {
    pub fn waiting_helps(&self) -> bool {
        !matches!(self.part, Part::Limit(LimitSpec { rule: LimitRule::Spend { .. }, .. }))
    }
}

/// The limits that are in force, then maintenance, the balancer and the backend.
/// `fail_first` is a fault, whose wording is not there to be improved.
pub fn refusers(settings: &Settings) -> Vec<Refuser<'_>> {
    let limits = settings.services[..=settings.hops().len()]
        .iter()
        .flat_map(|service| service.limits.iter().map(|limit| (service.limit_keys(limit), limit)));
    let limits = limits
        .filter(|(_, limit)| !limit.dry_run && !matches!(limit.rule, LimitRule::FailFirst(_)));
    let others = [
        ("maintenance", &settings.maintenance.refusal, Part::Maintenance),
        ("balancer", &settings.backend().balancer.refusal, Part::Balancer),
        ("backend", &settings.backend().fleet.refusal, Part::Backend),
    ];
    limits
        .map(|(keys, limit)| Refuser { keys, refusal: &limit.refusal, part: Part::Limit(limit) })
        .chain(others.map(|(name, refusal, part)| Refuser { keys: vec![name], refusal, part }))
        .collect()
}
