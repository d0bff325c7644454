//! An autoscaler reads a fleet's utilisation, and later adds or removes instances.
//!
//! Its count is written into the server's own copy of the settings, as an event's would be.

use std::collections::VecDeque;
use std::sync::Arc;

use super::state::{Scaling, Server, Service, Timer};
use crate::policy::autoscale::{Autoscaler, Reading, ScaleMetric};
use crate::units::{Id, Nanos, ServiceId};

impl Server {
    /// Carries the autoscalers' counts into new settings, unless those set a new `count`.
    pub(super) fn keep_scaled_counts(&mut self) {
        for (index, service) in ServiceId::enumerate(&self.services) {
            let (old, new) = (&service.spec.fleet, &self.settings.services[index].fleet);
            if let (Some(before), Some(after)) = (&old.autoscale, &new.autoscale)
                && before.initial == after.initial
                && old.count != new.count
            {
                Arc::make_mut(&mut self.settings).services[index].fleet.count = old.count;
            }
        }
    }

    pub(super) fn start_autoscalers(&mut self, now: Nanos) {
        for (Service { spec, fleet, scaling, .. }, service) in
            self.services.iter_mut().zip((0..).map(ServiceId))
        {
            if let (Some(autoscale), None) = (&spec.fleet.autoscale, &*scaling) {
                *scaling = Some(Scaling {
                    autoscaler: Autoscaler::new(spec.fleet.count, now),
                    since: (now, fleet.worker_time(now)),
                    readings: VecDeque::new(),
                });
                self.timers.set(now + autoscale.every, Timer::Measure { service });
            }
        }
    }

    pub(super) fn measure(&mut self, service: ServiceId, now: Nanos) {
        let Service { spec, fleet, scaling, .. } = &mut self.services[service];
        let (Some(autoscale), Some(state)) = (&spec.fleet.autoscale, scaling.as_mut()) else {
            *scaling = None;
            return;
        };
        let (began, before) = std::mem::replace(&mut state.since, (now, fleet.worker_time(now)));
        let time = state.since.1 - before;
        let used = match autoscale.metric {
            ScaleMetric::Cpu => time.busy,
            ScaleMetric::Workers => time.busy + time.blocked,
        };
        let provisioned = time.provisioned.unwrap_or(0.0);
        state.readings.push_back(Reading {
            utilisation: (used / provisioned).min(1.0),
            instances: provisioned / f64::from(spec.fleet.workers.0) / (now - began).secs(),
        });
        self.timers.set(now + autoscale.metric_age, Timer::Scale { service });
        self.timers.set(now + autoscale.every, Timer::Measure { service });
    }

    pub(super) fn scale(&mut self, service: ServiceId, now: Nanos) {
        let Service { spec, fleet, scaling, .. } = &mut self.services[service];
        let (Some(autoscale), Some(state)) = (&spec.fleet.autoscale, scaling) else { return };
        let Some(reading) = state.readings.pop_front() else { return };
        let count = spec.fleet.count;
        let wanted = state.autoscaler.decide(autoscale, reading, count, fleet.alive, now);
        if wanted == count {
            return;
        }
        fleet.instances.resize_with(fleet.instances.len().max(wanted as usize), Default::default);
        let ready_at = now + autoscale.start_delay;
        for instance in count..wanted {
            fleet.instances[instance as usize].start_afresh(ready_at);
            self.timers.set(ready_at, Timer::Restarted { service, instance });
        }
        Arc::make_mut(&mut self.settings).services[service].fleet.count = wanted;
        self.apply_settings(now);
    }
}
