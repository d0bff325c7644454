//! A balancer that judges its instances by how their requests end.

use super::job::{NOWHERE, Parent};
use super::state::{Server, Service, Timer};
use crate::model::slab::Handle;
use crate::policy::balance::Balance;
use crate::policy::outcome::Outcome;
use crate::policy::outlier::{OutlierRule, OutlierSpec, OutlierState, smooth_round_robin};
use crate::units::{Nanos, ServiceId};

impl Server {
    /// Picks an instance for a job. nginx never tries one server twice for one request.
    #[inline(never)]
    pub(super) fn pick_and_watch(
        &mut self,
        id: Handle,
        service_id: ServiceId,
        now: Nanos,
    ) -> Option<u32> {
        let job = &mut self.jobs[id];
        let Service { spec, fleet, .. } = &mut self.services[service_id];
        // If none is picked, the failure is held against none.
        let last = std::mem::replace(&mut job.instance, NOWHERE);
        let (balancer, count) = (&spec.balancer, spec.fleet.count);
        let picked = match (&balancer.outlier, job.parent) {
            (Some(OutlierSpec { rule: OutlierRule::Nginx, .. }), Parent::Call(call)) => {
                let tried = &mut self.calls[call].tried;
                let bit = |instance: u32| 1u64.checked_shl(instance).unwrap_or(0);
                let is_untried = |instance: &u32| *instance != last && *tried & bit(*instance) == 0;
                let is_plain =
                    balancer.policy == Balance::RoundRobin && balancer.slow_start.is_zero();
                let picked = if is_plain && count <= u64::BITS {
                    let rotation = fleet.balancer.rotation();
                    let states =
                        (0..count).zip(fleet.instances.iter_mut().map(|it| &mut it.outlier));
                    let is_in_use = |instance: &u32| rotation.binary_search(instance).is_ok();
                    smooth_round_robin(states.filter(|it| is_in_use(&it.0) && is_untried(&it.0)))?
                } else {
                    let first = fleet.pick(balancer, last, job.request.rng, now);
                    std::iter::successors(first, |it| Some(fleet.balancer.after(*it)))
                        .take(fleet.balancer.rotation().len())
                        .find(is_untried)?
                };
                *tried |= bit(picked);
                picked
            }
            _ => fleet.pick(balancer, last, job.request.rng, now)?,
        };
        self.judge(service_id, picked, now, |state, spec, may_eject| {
            state.picked(spec, may_eject, now)
        });
        Some(picked)
    }

    /// Hears how one of the balancer's tries has ended, and whether another follows.
    #[inline(never)]
    pub(super) fn watch_try(
        &mut self,
        service_id: ServiceId,
        index: u32,
        outcome: Outcome,
        is_retried: bool,
        now: Nanos,
    ) {
        let ejected = self.judge(service_id, index, now, |state, spec, may_eject| {
            match spec.is_failure(outcome, is_retried) {
                true => state.failed(spec, may_eject, now),
                false => state.succeeded(spec),
            }
        });
        self.services[service_id].tally.ejections += u64::from(ejected);
        self.watch_health(service_id, now);
    }

    /// Tells the rule of something that happened to an instance. True if that takes it out.
    fn judge(
        &mut self,
        service_id: ServiceId,
        index: u32,
        now: Nanos,
        tell: impl FnOnce(&mut OutlierState, &OutlierSpec, bool),
    ) -> bool {
        let Service { spec, fleet, .. } = &mut self.services[service_id];
        let Some(outlier) = spec.balancer.outlier.as_ref().filter(|_| index < spec.fleet.count)
        else {
            return false;
        };
        let instance = &mut fleet.instances[index as usize];
        let others_out = fleet.ejected - u32::from(instance.ejected);
        let before = instance.outlier.out_until;
        tell(&mut instance.outlier, outlier, outlier.may_eject(others_out, spec.fleet.count));
        let until = instance.outlier.out_until;
        if until != before && until > now {
            self.timers.set(until, Timer::EjectionOver { service: service_id, instance: index });
        }
        until != before && self.update_ejection(service_id, index, now)
    }

    /// Takes an instance out or brings it back, as the rule has it. True if it goes out.
    pub(super) fn update_ejection(
        &mut self,
        service_id: ServiceId,
        index: u32,
        now: Nanos,
    ) -> bool {
        let Service { spec, fleet, .. } = &mut self.services[service_id];
        let (instance, count) = (&fleet.instances[index as usize], spec.fleet.count);
        let is_watched = spec.balancer.outlier.is_some() && index < count;
        let out = is_watched && now < instance.outlier.out_until;
        if out == instance.ejected {
            return false;
        }
        fleet.set_ejected(index, out, &spec.balancer, count);
        out
    }
}
