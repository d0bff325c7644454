//! Refusals that go against the contract of 429, 503 and Retry-After.

use super::warning::{Lint, LintKind};
use crate::model::settings::{Settings, Strip};
use crate::policy::limit::{LimitKey, Permit};
use crate::policy::outcome::Outcome;
use crate::policy::refusal::RetryAfter;
use crate::scenario::refusers::{Part, Refuser, refusers};
use crate::units::{Nanos, Size};

pub fn lints(settings: &Settings, maintenance_ends: bool) -> Vec<Lint> {
    let refusers = refusers(settings);
    let active = refusers.iter().filter(|refuser| can_refuse(refuser, settings));
    let found = active.flat_map(|it| [wrong_status(it), missing_hint(it, maintenance_ends)]);
    found.flatten().chain(rewriting_hops(settings)).collect()
}

pub fn can_refuse(refuser: &Refuser, settings: &Settings) -> bool {
    let (backend, queue) = (&settings.backend().fleet, &settings.backend().fleet.queue);
    let queues = backend.workers != Size::UNLIMITED || backend.stalled;
    let bounded = queue.places != Size::UNLIMITED
        || queue.timeout != Nanos::NEVER
        || queue.codel_target.is_some();
    match refuser.part {
        Part::Maintenance => settings.maintenance.active,
        Part::Balancer => {
            settings.backend().balancer.shed.is_some() || backend.down >= backend.count
        }
        Part::Backend => queues && bounded,
        Part::Limit(_) => true,
    }
}

fn wrong_status(refuser: &Refuser) -> Option<Lint> {
    let Part::Limit(limit) = refuser.part else { return None };
    let status = refuser.refusal.status;
    // A cap on everyone's concurrency is the server's capacity, for which 503 is right.
    let about_capacity =
        limit.rule.properties(limit.key).permit != Permit::None && limit.key == LimitKey::Global;
    (status >= 500 && !about_capacity).then(|| {
        let problem = format!("answers {status} to a client's own pace, which counts against availability and pages someone");
        Lint::new(LintKind::Limiter5xx, &refuser.keys, problem, "set status = 429")
    })
}

fn missing_hint(refuser: &Refuser, maintenance_ends: bool) -> Option<Lint> {
    let silent = match refuser.refusal.retry_after {
        RetryAfter::None => refuser.waiting_helps() && refuser.refusal.status != 444,
        RetryAfter::AtReset => refuser.part == Part::Maintenance && !maintenance_ends,
        _ => false,
    };
    let problem = "sends no Retry-After when it refuses, so clients must guess when to return";
    silent.then(|| {
        Lint::new(LintKind::NoHint, &refuser.keys, problem, "set retry_after, such as \"5s..11s\"")
    })
}

fn rewriting_hops(settings: &Settings) -> impl Iterator<Item = Lint> {
    settings.hops().iter().flat_map(|hop| {
        let keys = ["hops", &hop.name];
        let mapped = hop.uses[0].map_status.iter().find(|map| map.0.matches(Outcome::Status(429)));
        let disguises = mapped.filter(|map| map.1 >= 500).map(|(_, status)| {
            let problem =
                format!("turns 429 into {status}, so throttling counts against availability");
            Lint::new(LintKind::Limiter5xx, &keys, problem, "leave 429 out of map_status")
        });
        let strips = hop.uses[0].strip.contains(&Strip::RetryAfter).then(|| {
            Lint::new(
                LintKind::NoHint,
                &keys,
                "drops Retry-After, so clients guess",
                "leave retry_after out of strip",
            )
        });
        disguises.into_iter().chain(strips)
    })
}
