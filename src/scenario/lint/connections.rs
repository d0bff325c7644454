//! Scenarios that mean to drop long-lived connections and cannot, and deploys that do not end.

use super::warning::{Lint, LintKind};
use crate::model::settings::{Arrival, Connection, GroupSpec};
use crate::model::timeline::{Action, ServiceAction};
use crate::scenario::variant::Variant;
use crate::units::Size;

const REMEDY: &str = "set arrival = \"connected\" for clients that hold a WebSocket or a stream";

pub fn lints(variant: &Variant) -> Vec<Lint> {
    let mut lints = unfinished_deploys(variant);
    let settings = variant.settings();
    if !settings.has_connected_clients() && !settings.groups.is_empty() {
        let fleet = &settings.backend().fleet;
        if fleet.max_connections != Size::UNLIMITED || fleet.connection_lifetime.is_some() {
            let problem = "bounds the connections that it holds, but no client holds one";
            lints.push(Lint::new(LintKind::NoEffect, &["backend"], problem, REMEDY));
        }
    }
    if stops_instances(variant) && !drops_connections(variant) {
        for group in settings.groups.iter().filter(|group| means_to_hold(group)) {
            let problem = "holds no connection, so no client reconnects when an instance stops";
            lints.push(Lint::new(LintKind::NoEffect, &["clients", &group.name], problem, REMEDY));
        }
    }
    let count = settings.backend().fleet.count;
    let is_partial =
        |it: &ServiceAction| matches!(it, ServiceAction::Restart(some) if some.of(count) < count);
    if settings.has_connected_clients() && on_backend(variant).filter(is_partial).count() > 1 {
        let problem =
            "has its last instances restarted again and again, while the others keep their clients";
        lints.push(Lint::new(
            LintKind::NoEffect,
            &["backend"],
            problem,
            "use one `deploy` to restart each in turn",
        ));
    }
    lints
}

/// Whether it is written as clients that stay connected, with an arrival that does not.
fn means_to_hold(group: &GroupSpec) -> bool {
    match group.arrival {
        Arrival::Connected => false,
        Arrival::Once { .. } if group.connection == Connection::PerClient => true,
        _ => group.reconnect.is_some(),
    }
}

fn on_backend(variant: &Variant) -> impl Iterator<Item = ServiceAction> {
    let backend = variant.settings().backend_id();
    let actions = variant.timeline.phases.iter().flat_map(|phase| &phase.actions);
    actions.filter_map(move |action| match *action {
        Action::OnService(service, action) if service == backend => Some(action),
        _ => None,
    })
}

fn stops_instances(variant: &Variant) -> bool {
    let down = variant.settings().backend().fleet.down;
    on_backend(variant).any(|it| matches!(it, ServiceAction::Restart(_) | ServiceAction::Deploy(_)))
        || variant.timeline.settings().any(|it| it.backend().fleet.down > down)
}

fn drops_connections(variant: &Variant) -> bool {
    let mut sheds =
        variant.timeline.settings().filter_map(|it| it.backend().balancer.shed.as_ref());
    on_backend(variant).any(|it| matches!(it, ServiceAction::DropConnections(_)))
        || sheds.any(|shed| shed.drop_connections)
}

/// A slow deploy would look good for the clients that it has not reached yet.
fn unfinished_deploys(variant: &Variant) -> Vec<Lint> {
    let (duration, mut lints) = (variant.plan.duration, Vec::new());
    for phase in variant.timeline.phases.iter().filter(|phase| phase.at < duration) {
        for action in &phase.actions {
            let Action::OnService(service, ServiceAction::Deploy(deploy)) = action else {
                continue;
            };
            let service = &phase.settings.services[*service];
            let ends = phase.at + deploy.length(&service.fleet);
            if ends >= duration {
                let problem =
                    format!("has a deploy that lasts until {ends}, after the run has ended");
                lints.push(Lint::new(
                    LintKind::NoEffect,
                    &service.keys(),
                    problem,
                    "lengthen `duration`",
                ));
            }
        }
    }
    lints
}
