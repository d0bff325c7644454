//! One request at one service.

use crate::model::request::Request;
use crate::model::slab::{Handle, Slab};
use crate::policy::coalesce::LoadId;
use crate::policy::limit::StateKey;
use crate::policy::priority::Priority;
use crate::policy::reply::{Hint, Quota};
use crate::units::{Nanos, ServiceId};

/// Stands for "no instance".
pub const NOWHERE: u32 = u32::MAX;

/// Who is waiting for the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parent {
    /// A client, by the engine's ticket.
    Client(Handle),
    /// The call of which this job is an attempt.
    Call(Handle),
    /// An instance that is not ready until this job has succeeded.
    Startup,
    /// A caller that has hung up, of which the service has not heard yet.
    Leaving,
    /// Nobody any more.
    Gone,
}

/// The part of its service that has the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The shared limits and the balancer.
    Front,
    Instance,
    Startup,
    /// A health check in an instance's queue. It is no request, and is in no tally.
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheUse {
    /// It needs no load, or none any more.
    Hit,
    Loads,
    /// Later requests for the key wait for this one, or are served the stale value.
    LoadsForAll,
    Waits,
}

/// Whether a job has ended with a value that the cache could store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loaded {
    #[default]
    Value,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// Being handled now, or on the network.
    Moving,
    /// Held back by a limit; it goes on from this step of the chain.
    Delayed {
        next: u16,
    },
    /// A hop or a balancer is making this call, and will relay its reply.
    Proxying(Handle),
    Queued {
        since: Nanos,
    },
    Serving {
        since: Nanos,
    },
    /// Its own work is done, and it waits for these dependencies.
    Calling(Handle),
    /// Waiting for an earlier attempt with the same idempotency key.
    Following,
}

/// A job's place under a limit on requests in progress.
#[derive(Clone, Copy, Debug)]
pub struct HeldPermit {
    pub limit: u16,
    pub key: StateKey,
    pub priority: Priority,
    pub since: Nanos,
}

#[derive(Debug)]
pub struct Job {
    pub request: Request,
    pub parent: Parent,
    pub state: JobState,
    /// The instance that has it or, before that, one to avoid.
    pub instance: u32,
    pub permits: Vec<HeldPermit>,
    /// The rate-limit headers for its reply.
    pub quota: Option<(Quota, Option<Hint>)>,
    pub service: ServiceId,
    pub stage: Stage,
    /// Whether its service has counted it as received, and not yet as answered or abandoned.
    pub counted: bool,
    /// Whether the balancer may try it elsewhere, and so wants the raw failure.
    pub retriable: bool,
    /// Whether its edge has a latency.
    pub remote: bool,
    pub cache: CacheUse,
    /// What it loads, if it does.
    pub load: LoadId,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            request: Request::default(),
            parent: Parent::Gone,
            state: JobState::Moving,
            instance: NOWHERE,
            permits: Vec::new(),
            quota: None,
            service: ServiceId::ENTRY,
            stage: Stage::Front,
            counted: false,
            retriable: false,
            remote: false,
            cache: CacheUse::Hit,
            load: LoadId::default(),
        }
    }
}

impl Slab<Job> {
    /// Starts a job in a used slot, whose list of permits is empty and keeps its memory.
    #[inline(always)]
    pub(super) fn open(
        &mut self,
        request: &Request,
        parent: Parent,
        service: ServiceId,
    ) -> (Handle, &mut Job) {
        let (id, job) = self.insert_reusing();
        debug_assert!(job.permits.is_empty());
        (job.request, job.parent, job.service) = (*request, parent, service);
        (job.state, job.stage, job.instance, job.quota) =
            (JobState::Moving, Stage::Front, NOWHERE, None);
        (job.counted, job.retriable, job.remote, job.cache) = (false, false, false, CacheUse::Hit);
        (id, job)
    }
}

#[inline]
pub fn is_queued(job: Option<&Job>) -> bool {
    job.is_some_and(|job| matches!(job.state, JobState::Queued { .. }))
}

#[inline]
pub fn is_awaited(attempt: Option<&Job>) -> bool {
    attempt.is_some_and(|job| matches!(job.parent, Parent::Call(_)))
}
