//! A timeline as a smaller copy of the system runs it, with a fraction of the calls.
//!
//! Times and ratios stay, and amounts are divided: rates, clients, workers, queues, pools, limits
//! and a cache's keys. Where too few workers are left for that, each is made slower instead, so
//! that every service is as busy as the real one. Chance plays a larger part in the copy.

mod amounts;
mod cache;
mod clients;
mod services;

use std::sync::Arc;

use self::amounts::Rounding;
use self::cache::Skews;
use super::settings::Settings;
use super::timeline::{Action, Phase, ServiceAction, Timeline};
use crate::units::{Amount, Id, ServiceId};

#[derive(Debug)]
pub struct Shrunk {
    pub timeline: Timeline,
    /// The largest share by which rounding has changed an amount that bounds the load.
    pub rounding: f64,
}

impl Timeline {
    /// With one in `divisor` of the calls.
    pub fn shrunk(&self, divisor: u32) -> Shrunk {
        let (divisor, rounding) = (f64::from(divisor), Rounding::default());
        let services = ServiceId::all(self.initial().services.len());
        let merged: Vec<u32> = services.map(|it| services::merged(self, it, divisor)).collect();
        let (mut skews, mut traces) = (Skews::of(self), Vec::new());
        let mut of_phase = |phase: &Phase| {
            let mut settings = Settings::clone(&phase.settings);
            let per_client = clients::shrink(&mut settings, divisor, &mut traces, &rounding);
            services::shrink(&mut settings, &merged, divisor, &per_client, &rounding);
            let caches = settings.services.iter_mut().filter_map(|it| it.fleet.cache.as_mut());
            caches.for_each(|cache| skews.shrink(cache, divisor));
            let action = |action: &Action| match *action {
                Action::Burst { group, calls, within } => {
                    Action::Burst { group, calls: amounts::count(calls, divisor), within }
                }
                Action::OnService(service, ServiceAction::Restart(Amount::Count(count))) => {
                    let count = count.div_ceil(merged[service]);
                    Action::OnService(service, ServiceAction::Restart(Amount::Count(count)))
                }
                Action::OnService(service, ServiceAction::Deploy(mut deploy)) => {
                    if let Amount::Count(count) = &mut deploy.batch {
                        *count = count.div_ceil(merged[service]);
                    }
                    Action::OnService(service, ServiceAction::Deploy(deploy))
                }
                Action::OnService(..) => action.clone(),
            };
            let actions = phase.actions.iter().map(action).collect();
            Phase { at: phase.at, settings: Arc::new(settings), actions }
        };
        let timeline = Self { phases: self.phases.iter().map(&mut of_phase).collect() };
        Shrunk { timeline, rounding: rounding.worst() }
    }
}
