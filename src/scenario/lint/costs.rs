//! Calls that cost more than a limit's whole allowance.

use super::warning::{Lint, LintKind};
use crate::model::server::Demand;
use crate::model::settings::Settings;
use crate::policy::limit::Unit;
use crate::units::Nanos;
use crate::units::text::{grouped, percent};

/// A lognormal has no largest value, so a tail thinner than this is let pass.
const RARE: f64 = 0.001;

pub fn lints(settings: &Settings) -> Vec<Lint> {
    let demand =
        std::cell::LazyCell::new(|| Demand::with_misses(settings, Nanos::ZERO, |_, _| 1.0));
    let mut lints = Vec::new();
    for (at, service) in settings.services() {
        for limit in service.limits.iter().filter(|it| it.unit == Unit::Cost && !it.dry_run) {
            let includes =
                |some: &Option<Vec<u8>>, one| some.as_ref().is_none_or(|it| it.contains(&one));
            let groups = settings.groups.iter().zip(0..).filter(|it| includes(&limit.groups, it.1));
            let made = groups.flat_map(|(group, _)| settings.steps_of(group).map(|step| step.0));
            let met = made
                .filter(|kind| includes(&limit.kinds, *kind) && demand.requests(at, *kind) > 0.0);
            let allowance = limit.rule.properties(limit.key).allowance.0;
            let kinds = met.map(|kind| &settings.kinds[usize::from(kind)]);
            let shares = kinds.map(|kind| (kind, kind.cost.share_above(allowance)));
            let worst = shares.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 >= RARE);
            lints.extend(worst.map(|(kind, share)| {
                let problem = format!(
                    "allows at most {} at once, and {} of `{}` calls cost more, so no retry can get them in",
                    grouped(allowance.into()),
                    percent(share),
                    kind.name
                );
                let remedy = "raise its `burst` or `limit`, or split the large calls";
                Lint::new(LintKind::NeverFits, &service.limit_keys(limit), problem, remedy)
            }));
        }
    }
    lints
}
