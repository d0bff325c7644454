//! A caller that leaves before even an idle service can answer.

use super::warning::{Lint, LintKind};
use crate::model::settings::{CallPolicy, EdgeSpec, OnFailure, Settings, Trigger};
use crate::scenario::variant::Variant;
use crate::units::text::seconds;
use crate::units::{Dist, Nanos, ServiceId};

/// Lower bounds on a time: it always takes `least`, and `usual` at least half of the time.
#[derive(Clone, Copy, Default)]
struct Takes {
    least: Nanos,
    usual: Nanos,
}

impl Takes {
    fn of(time: Dist, factor: f64) -> Self {
        let (least, usual) = match time {
            Dist::Fixed(time) => (time, time),
            Dist::Uniform(low, _) => (low, time.mean()),
            Dist::Exponential { mean } => (Nanos::ZERO, mean.scaled(std::f64::consts::LN_2)),
            Dist::LogNormal { median, .. } => (Nanos::ZERO, median),
        };
        Self { least: least.scaled(factor), usual: usual.scaled(factor) }
    }

    /// Medians do not add, so only one of the two counts with its own.
    fn then(self, next: Self) -> Self {
        let usual = (self.usual + next.least).max(self.least + next.usual);
        Self { least: self.least + next.least, usual }
    }

    fn beside(self, other: Self) -> Self {
        Self { least: self.least.max(other.least), usual: self.usual.max(other.usual) }
    }

    fn over_network(self, one_way: Dist) -> Self {
        self.then(Self::of(one_way, 1.0)).then(Self::of(one_way, 1.0))
    }

    /// A caller that cuts slow tries short and tries again may beat the median.
    fn under(self, caller: &CallPolicy) -> Self {
        let hedges = caller.timeout != Nanos::NEVER && caller.retry.is_some();
        if hedges { Self { usual: self.least, ..self } } else { self }
    }
}

pub fn lints(variant: &Variant) -> Vec<Lint> {
    let settings = variant.settings();
    let kinds_of_groups =
        Vec::from_iter((0..settings.groups.len()).map(|group| variant.timeline.kinds_of(group)));
    let order = settings.callees_first().unwrap_or_default();
    let mut lints = Vec::new();
    for (kind, spec) in (0..=u8::MAX).zip(&settings.kinds) {
        let times = times_at_instances(settings, &order, kind);
        let request = match settings.kinds.len() {
            1 => "a request".into(),
            _ => format!("`{}`", spec.name),
        };
        let mut check = |keys: &[&str], caller: &CallPolicy, takes: Takes| {
            lints.extend(too_short(keys, caller, takes, &request));
        };
        let mut reached = vec![false; settings.services.len()];
        for (group, kinds) in settings.groups.iter().zip(&kinds_of_groups) {
            if kinds.contains(&kind) {
                reached[ServiceId::ENTRY] = true;
                let takes = times[ServiceId::ENTRY]
                    .under(&settings.services[ServiceId::ENTRY].balancer.call);
                check(&["clients", &group.name], &group.call, takes.over_network(settings.latency));
            }
        }
        for &at in order.iter().rev() {
            let service = &settings.services[at];
            if !reached[at] {
                continue;
            }
            let balancer = [service.front_keys(), vec!["balancer"]].concat();
            check(&balancer, &service.balancer.call, times[at]);
            let is_used = |edge: &&EdgeSpec| {
                edge.carries(kind) && edge.share > 0.0 && !matches!(edge.on, Trigger::Startup(_))
            };
            for edge in service.uses.iter().filter(is_used) {
                reached[edge.to] = true;
                check(&service.edge_keys(edge), &edge.call, one_try(settings, &times, edge));
            }
        }
    }
    lints
}

/// For each service, what an idle instance takes to serve a request, with all that it cannot skip.
fn times_at_instances(settings: &Settings, callees_first: &[ServiceId], kind: u8) -> Vec<Takes> {
    let mut times = vec![Takes::default(); settings.services.len()];
    for &at in callees_first {
        let service = &settings.services[at];
        let along = |edge: &EdgeSpec| {
            let is_needed = edge.on == Trigger::Request
                && edge.carries(kind)
                && edge.share == 1.0
                && edge.on_failure != OnFailure::Ignore;
            let repeats = if is_needed { edge.times as usize } else { 0 };
            let each = one_try(settings, &times, edge).under(&edge.call);
            std::iter::repeat_n(each, repeats).fold(Takes::default(), Takes::then)
        };
        let together = service.uses.chunk_by(|_, next| next.parallel);
        let steps = together.filter_map(|edges| edges.iter().map(along).reduce(Takes::beside));
        let work = service.fleet.work_for(kind);
        let slowdown = work.slowdown * service.fleet.degraded.slowdown.min(1.0);
        times[at] = steps.fold(Takes::of(work.service, slowdown), Takes::then);
    }
    times
}

fn one_try(settings: &Settings, times: &[Takes], edge: &EdgeSpec) -> Takes {
    let to = edge.to;
    times[to].under(&settings.services[to].balancer.call).over_network(edge.latency)
}

fn too_short(keys: &[&str], caller: &CallPolicy, takes: Takes, request: &str) -> Option<Lint> {
    let (wait, key) = (caller.timeout, "timeout");
    let (wait, key) =
        if caller.deadline < wait { (caller.deadline, "deadline") } else { (wait, key) };
    let takes = match wait {
        _ if takes.least > wait => format!("always takes at least {}", seconds(takes.least.secs())),
        _ if takes.usual > wait => {
            format!("takes at least {} half of the time", seconds(takes.usual.secs()))
        }
        _ => return None,
    };
    let problem = format!("has a {key} of {wait}, but even with no load {request} {takes}");
    Some(Lint::new(
        LintKind::TimeoutBelowService,
        keys,
        problem,
        "allow more than the service's p99",
    ))
}
