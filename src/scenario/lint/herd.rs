//! Hints that send many clients back together.

use std::cell::LazyCell;

use super::contract::can_refuse;
use super::rehearsal::{Rehearsal, Wave};
use super::warning::{Lint, LintKind};
use crate::model::settings::{GroupSpec, Settings, Strip};
use crate::policy::limit::LimitRule;
use crate::policy::outcome::Outcome;
use crate::policy::refusal::RetryAfter;
use crate::policy::reply::{ErrorCode, ErrorSource, Layer};
use crate::policy::retry::OnHint;
use crate::scenario::refusers::{Part, Refuser, refusers};
use crate::scenario::variant::Variant;
use crate::units::text::grouped;
use crate::units::{Id, ServiceId};

const REMEDY: &str = "set retry_after to a range or \"spread\", or give the clients hint_jitter";

pub fn lints(variant: &Variant) -> Vec<Lint> {
    let rehearsal = LazyCell::new(|| Rehearsal::of(variant));
    let (mut lints, mut judged) = (Vec::new(), Vec::new());
    for settings in variant.timeline.settings() {
        for refuser in refusers(settings).iter().filter(|it| can_refuse(it, settings)) {
            let Some((kind, hint)) = unspread_hint(refuser, settings) else { continue };
            if judged.contains(&refuser.keys) {
                continue;
            }
            judged.push(refuser.keys.clone());
            let path = refuser.keys.join(".");
            // Two limits can word their refusals alike.
            let has_refused = |calls| {
                !rehearsal.limits.iter().any(|limit| limit.path == path && limit.refused < calls)
            };
            let wave = rehearsal.wave(&sources(refuser, settings));
            let (kind, problem, remedy) = match wave.filter(|it| has_refused(it.calls)) {
                Some(Wave { calls, at, within }) => {
                    let calls = grouped(calls);
                    (
                        kind,
                        format!("{hint}, which sends {calls} calls back within {within}, at {at}"),
                        REMEDY,
                    )
                }
                None if rehearsal.is_whole => continue,
                None => {
                    let problem =
                        "has a hint with no spread, in a run too large to try for a herd here";
                    (LintKind::NotChecked, problem.into(), "`herdsim sim` shows any waves")
                }
            };
            lints.push(Lint::new(kind, &refuser.keys, problem, remedy));
        }
    }
    lints
}

/// What a refuser tells its clients, if that is the same for all and some of them obey it exactly.
fn unspread_hint(refuser: &Refuser, settings: &Settings) -> Option<(LintKind, String)> {
    let limit = if let Part::Limit(limit) = refuser.part { Some(limit) } else { None };
    let confined = limit.and_then(|limit| limit.groups.as_ref());
    let mut met =
        settings.groups.iter().zip(0..).filter(|it| confined.is_none_or(|to| to.contains(&it.1)));
    let is_stripped = |keys: &[&str]| {
        let mut in_front = settings.hops().iter().take_while(|hop| !keys.starts_with(&hop.keys()));
        in_front.any(|hop| hop.uses[0].strip.contains(&Strip::RetryAfter))
    };
    if !met.any(|it| obeys_exactly(it.0, refuser.refusal.status)) || is_stripped(&refuser.keys) {
        return None;
    }
    let has_date = refuser.part == Part::Maintenance
        || limit.is_some_and(|it| matches!(it.rule, LimitRule::Quota(_)));
    Some(match refuser.refusal.retry_after {
        RetryAfter::Between(low, high) if low == high => {
            (LintKind::ConstantHint, format!("tells every client to wait exactly {low}"))
        }
        RetryAfter::AtReset if has_date => {
            (LintKind::SharedDate, "gives every client the same time to return".into())
        }
        RetryAfter::AtReset if refuser.waiting_helps() => {
            (LintKind::ConstantHint, "has an automatic Retry-After with no spread".into())
        }
        _ => return None,
    })
}

fn obeys_exactly(group: &GroupSpec, status: u16) -> bool {
    let outcome = Outcome::Status(status);
    group.call.retry.as_ref().filter(|policy| policy.retries(outcome)).is_some_and(|policy| {
        let rule = policy.rule(outcome);
        let jittered = !rule.hint_jitter.is_zero() || rule.hint_factor.low < rule.hint_factor.high;
        rule.max_attempts.0 > 1
            && matches!(rule.on_hint, OnHint::Exact | OnHint::Floor)
            && !jittered
    })
}

fn sources(refuser: &Refuser, settings: &Settings) -> Vec<ErrorSource> {
    let one = |code, layer| vec![ErrorSource { code, layer }];
    match refuser.part {
        Part::Maintenance => one(ErrorCode::Maintenance, Layer::Origin),
        Part::Backend => one(ErrorCode::Overloaded, Layer::Backend),
        Part::Balancer => [ErrorCode::Overloaded, ErrorCode::NoHealthyBackend]
            .map(|code| ErrorSource { code, layer: Layer::Balancer })
            .into(),
        Part::Limit(limit) => {
            let hop = settings.hops().iter().position(|hop| refuser.keys.starts_with(&hop.keys()));
            let own = if limit.per_replica { Layer::Backend } else { Layer::Origin };
            let layer = hop.map_or(own, |at| Layer::Service(ServiceId::new(at)));
            one(limit.rule.properties(limit.key).code, layer)
        }
    }
}
