//! Steady traffic that is more than the workers or the pools can serve.

use super::warning::{Lint, LintKind};
use crate::model::server::{Capacities, Demand};
use crate::model::settings::{Arrival, GroupSpec};
use crate::policy::limit::LimitKey;
use crate::scenario::variant::Variant;
use crate::units::Nanos;
use crate::units::text::rounded;

pub fn lint(variant: &Variant) -> Option<Lint> {
    let mut settings = variant.settings().clone();
    let duration = variant.plan.duration;
    settings.groups.retain(|group| group.until >= duration && rate(group, duration) > 0.0);
    // A group that joins the others later is a surge, like an event.
    let start = settings.groups.iter().map(|group| group.start).min()?;
    settings.groups.retain(|group| group.start == start);
    if variant.timeline.phases.get(1).map_or(duration, |first_event| first_event.at) <= start {
        return None;
    }
    for service in &mut settings.services {
        // What gets past a limit that treats callers unequally is not the clients' load.
        let mut enforced = service.limits.iter().filter(|limit| !limit.dry_run);
        if enforced
            .any(|it| it.key != LimitKey::Global || it.groups.is_some() || it.kinds.is_some())
        {
            return None;
        }
        service.limits.clear();
        let fleet = &mut service.fleet;
        fleet.count = fleet.autoscale.as_ref().map_or(0, |it| it.max).max(fleet.count);
    }
    let calls = |group: &GroupSpec| {
        rate(group, duration) * settings.steps_of(group).map(|step| step.1).sum::<f64>()
    };
    let load: f64 = settings.groups.iter().map(calls).sum();
    let bottleneck = Capacities::planned(&settings, &Demand::at(&settings, start)).bottleneck?;
    (load > bottleneck.per_second * 1.01).then(|| {
        let problem = format!(
            "can serve at most {} calls a second, but the clients' steady load is {}, before any retry ({})",
            rounded(bottleneck.per_second),
            rounded(load),
            bottleneck.path(&settings),
        );
        let keys = settings.services[bottleneck.service].keys();
        Lint::new(LintKind::Overload, &keys, problem, "raise that setting or `count`, or lower the load")
    })
}

/// Calls a second that come however the server answers, or 0.
fn rate(group: &GroupSpec, duration: Nanos) -> f64 {
    match &group.arrival {
        Arrival::Poisson { per_second } | Arrival::Constant { per_second } => *per_second,
        Arrival::Periodic { every, .. } if group.start + *every < duration => {
            f64::from(group.count) / every.secs()
        }
        Arrival::Trace(trace) if group.start < duration => {
            let span = duration - group.start;
            trace.calls.partition_point(|call| call.0 < span) as f64 / span.secs()
        }
        _ => 0.0,
    }
}
