//! Asks for memory before it is needed, a batch at a time so that the waits for it overlap. With
//! many clients or a large backlog, those waits are most of the work. No result depends on this.

use super::edge::{CallState, EdgeKind};
use super::job::{Job, JobState, Parent};
use super::state::{Server, Timer};
use crate::model::slab::{ENTRIES_IN_CACHE, Handle};
use crate::model::timeouts::BATCH;
use crate::units::{Nanos, prefetch};

/// How many calls away from a job others are prefetched.
const DEPTH: usize = 8;

type Batch<T> = [Option<T>; BATCH];

impl Server {
    /// Prefetches what the limits and the proxies know of some clients.
    pub fn prefetch_clients(&self, clients: &[u32]) {
        self.limits.prefetch(clients);
        let proxies = self.edges.iter().filter(|edge| edge.kind != EdgeKind::Dependency);
        proxies
            .filter(|it| it.spec.call.budget.is_some())
            .for_each(|it| it.caller.prefetch(clients));
    }

    /// Prefetches the jobs of clients that may soon leave, and those that they were passed on as.
    pub fn prefetch_departures(&self, ids: Batch<Handle>) {
        let mut jobs = ids.map(|id| self.jobs.prefetch(id?));
        for _ in 0..DEPTH {
            let calls = jobs.map(|job| match job?.state {
                JobState::Proxying(call) => self.calls.prefetch(call),
                _ => None,
            });
            if calls.iter().all(Option::is_none) {
                break;
            }
            jobs = calls.map(|call| match call?.state {
                CallState::Sent { attempt, .. } => self.jobs.prefetch(attempt),
                _ => None,
            });
        }
    }

    /// For before each step. Now and then it prefetches the jobs of the next steps, and gives
    /// `replies` the tickets that they may answer.
    #[inline(always)]
    pub fn prefetch(&mut self, now: Nanos, replies: impl FnOnce(Batch<Handle>)) {
        if self.jobs.count() + self.to_clients.count() > ENTRIES_IN_CACHE
            && let Some(tickets) = self.prefetch_batch(now)
        {
            replies(tickets);
        }
    }

    #[inline(never)]
    fn prefetch_batch(&mut self, now: Nanos) -> Option<Batch<Handle>> {
        if self.timers.next() > now {
            let is_queue = self.queue_timeouts.next() <= now;
            let timeouts =
                if is_queue { &mut self.queue_timeouts } else { &mut self.call_timeouts };
            let jobs = timeouts.look_ahead()?.map(|id| self.jobs.prefetch(id?));
            return Some(self.prefetch_callers(jobs, [None; BATCH]));
        }
        let timers = self.timers.look_ahead()?;
        let calls = timers.map(|timer| match timer? {
            Timer::Attempt(call) => self.calls.prefetch(call),
            _ => None,
        });
        let jobs: Batch<&Job> = std::array::from_fn(|place| match timers[place]? {
            Timer::Attempt(_) => self.jobs.prefetch(calls[place]?.job),
            Timer::Arrived(job)
            | Timer::Departed(job)
            | Timer::DelayOver(job)
            | Timer::Served(job)
            | Timer::Answered { job, .. } => self.jobs.prefetch(job),
            _ => None,
        });
        let replies = timers.map(|timer| match timer? {
            Timer::ReachedClient(reply) => self.to_clients.prefetch(reply),
            _ => None,
        });
        // The end of a job's work frees a worker for the queue.
        for job in jobs.iter().flatten().filter(|job| matches!(job.state, JobState::Serving { .. }))
        {
            let instances = &self.services[job.service].fleet.instances;
            let next = instances[job.instance as usize].queue.oldest();
            next.into_iter().for_each(|id| _ = self.jobs.prefetch(*id));
        }
        Some(self.prefetch_callers(jobs, replies.map(|reply| Some(reply?.0))))
    }

    /// Adds to `tickets` those of the clients at the top.
    fn prefetch_callers<'a>(
        &'a self,
        mut jobs: Batch<&'a Job>,
        mut tickets: Batch<Handle>,
    ) -> Batch<Handle> {
        self.limits.prefetch(&jobs.map(|job| job.map_or(0, |job| job.request.client)));
        for _ in 0..DEPTH {
            let mut calls = [None; BATCH];
            for ((job, call), ticket) in jobs.iter().zip(&mut calls).zip(&mut tickets) {
                let Some(job) = job else { continue };
                job.permits.iter().for_each(prefetch);
                if let JobState::Calling(dependencies) = job.state {
                    self.dependencies.prefetch(dependencies);
                }
                match job.parent {
                    Parent::Call(id) => *call = self.calls.prefetch(id),
                    Parent::Client(id) => *ticket = Some(id),
                    Parent::Startup | Parent::Leaving | Parent::Gone => {}
                }
            }
            if calls.iter().all(Option::is_none) {
                break;
            }
            jobs = calls.map(|call| self.jobs.prefetch(call?.job));
        }
        tickets
    }
}
