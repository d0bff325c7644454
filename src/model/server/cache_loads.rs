//! A job's use of the cache: it hits, loads its key, or waits for another job's load.

use super::job::{CacheUse, Job, JobState, Loaded, Parent};
use super::state::{Dependencies, Server, Service, Timer};
use crate::model::settings::Trigger;
use crate::model::slab::{Handle, sweep_before_growing};
use crate::policy::cache::Entry;
use crate::policy::coalesce::Coalesce;
use crate::policy::reply::Reply;
use crate::units::{Id, Nanos, Purpose};

impl Server {
    /// Looks up a job's key as its service begins, and returns the time that this adds.
    #[inline]
    pub(super) fn look_up(&mut self, id: Handle, now: Nanos) -> Nanos {
        let Job { service, instance, request, .. } = self.jobs[id];
        let Service { spec, cache, loads, tally, .. } = &mut self.services[service];
        let Some(spec) = &spec.fleet.cache else { return Nanos::ZERO };
        // Clients' calls are numbered as they come.
        cache.prefetch(spec, request.call.wrapping_add(16));
        let key = cache.key(spec, request.call);
        let (entry, load) = (cache.look_up(spec, key, now), spec.coalesce.load(key, instance));
        let cache_use = match entry {
            Entry::Fresh => {
                tally.cache_hits += 1;
                return Nanos::ZERO;
            }
            Entry::Missing if spec.coalesce == Coalesce::None => CacheUse::Loads,
            Entry::Missing | Entry::Stale => match loads.start(load) {
                None => CacheUse::LoadsForAll,
                Some(_) if entry == Entry::Stale => {
                    tally.cache_stale += 1;
                    return Nanos::ZERO;
                }
                Some(waiters) => {
                    tally.cache_coalesced += 1;
                    sweep_before_growing(waiters, |id| self.jobs.contains(*id));
                    waiters.push(id);
                    self.jobs[id].cache = CacheUse::Waits;
                    return Nanos::ZERO;
                }
            },
        };
        tally.cache_misses += 1;
        let job = &mut self.jobs[id];
        (job.cache, job.load) = (cache_use, load);
        spec.miss.sample(request.rng.on(Purpose::CacheMiss))
    }

    /// Whether any caller waits for the load that a job makes for all.
    pub(super) fn has_waiters(&self, job: &Job) -> bool {
        let waits = |id: &Handle| self.jobs.get(*id).is_some_and(|it| it.parent != Parent::Gone);
        self.services[job.service].loads.waiters(job.load).iter().rev().any(waits)
    }

    /// Ends a shared load once its job has made all the calls that the miss needs.
    #[cold]
    pub(super) fn end_load_if_done(&mut self, id: Handle, dependencies: Handle, now: Nanos) {
        let dependencies = &self.dependencies[dependencies];
        let end = self.services[self.jobs[id].service].uses.end;
        let to_come = &self.edges[dependencies.next_edge.index()..end.index()];
        let Dependencies { failure, loaded, .. } = *dependencies;
        if failure.is_some() || to_come.iter().all(|edge| edge.spec.on != Trigger::CacheMiss) {
            self.end_load(id, failure, loaded, now);
        }
    }

    /// Stores the value of a shared load, and hands its result to those that wait.
    #[cold]
    pub(super) fn end_load(
        &mut self,
        id: Handle,
        failure: Option<Reply>,
        loaded: Loaded,
        now: Nanos,
    ) {
        let fills = loaded == Loaded::Value && failure.is_none() && self.has_caller(&self.jobs[id]);
        let job = &mut self.jobs[id];
        job.cache = CacheUse::Hit;
        let Service { spec, cache, loads, .. } = &mut self.services[job.service];
        if let Some(spec) = spec.fleet.cache.as_ref().filter(|_| fills) {
            cache.fill(spec, job.load.key, now);
        }
        let waiters = loads.end(job.load);
        if !waiters.is_empty() {
            self.timers.set(now, Timer::Loaded(self.ended_loads.insert((waiters, failure))));
        }
    }

    pub(super) fn release_waiters(&mut self, load: Handle, now: Nanos) {
        let Some((waiters, failure)) = self.ended_loads.discard(load).map(std::mem::take) else {
            return;
        };
        for id in waiters {
            let Some(job) = self.jobs.get_mut(id) else { continue };
            job.cache = CacheUse::Hit;
            let (service, instance) = (job.service, job.instance);
            match (job.state, failure) {
                (JobState::Serving { .. } | JobState::Calling(_), Some(mut reply)) => {
                    self.complete(id, &mut reply, Loaded::Nothing, now)
                }
                (JobState::Calling(handle), None) => self.start_branches(id, handle, now),
                // It is still on its own work, or has been answered.
                _ => continue,
            }
            self.start_work(service, instance, now);
        }
    }
}
