//! The state of an edge, and of the calls along it. A balancer's tries at its instances go along
//! an edge too, which leads from a service to itself.

use crate::model::caller::{Caller, Progress};
use crate::model::settings::{EdgeSpec, Strip};
use crate::model::slab::Handle;
use crate::policy::outcome::Outcome;
use crate::policy::queue::Queue;
use crate::policy::reply::{ErrorCode, Layer, Reply};
use crate::units::{KeyedRng, Nanos, ServiceId, id};

id! {
    /// An edge's place in the server, where each balancer has one too.
    EdgeId(u16)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// From a balancer to its instances.
    Balancer,
    /// From a hop to its upstream. It passes on the client's own request.
    Hop,
    /// From a worker to a service that it uses.
    Dependency,
}

#[derive(Debug)]
pub struct Edge {
    pub spec: EdgeSpec,
    pub kind: EdgeKind,
    /// The calling service, and what it calls itself in a reply.
    pub from: ServiceId,
    pub layer: Layer,
    /// Made from the names, so that an edge draws the same numbers in every variant.
    pub key: u64,
    pub caller: Caller,
    /// By calling instance. Only a dependency has them.
    pub pools: Vec<Pool>,
    /// Calls, and attempts, that were dropped because their result was no longer wanted.
    pub cancelled_calls: u64,
    pub cancelled_attempts: u64,
}

/// One instance's connections along one edge.
#[derive(Debug, Default)]
pub struct Pool {
    pub in_use: u32,
    /// Open, and free to be used again.
    pub idle: u32,
    pub waiting: Queue<Handle>,
}

/// One call along an edge, over all its attempts.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The job that makes it.
    pub job: Handle,
    pub state: CallState,
    pub rng: KeyedRng,
    pub deadline: Nanos,
    /// What its requests carry as `call`.
    pub number: u32,
    /// Whose budget, breaker and pool it uses: a proxy's client, or the calling instance.
    pub client: u32,
    pub attempts: u32,
    /// The instance that its last attempt went to.
    pub last_instance: u32,
    /// Under nginx's rule, a bit for each of the first 64 instances that it has tried.
    pub tried: u64,
    pub edge: EdgeId,
    /// Its place among the job's dependencies under way.
    pub branch: u16,
    pub progress: Progress,
    /// Whether a real server has taken a body that cannot be sent again.
    pub is_last_try: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallState {
    /// Before its first attempt, or between two.
    Idle,
    WaitingForPool,
    /// It has been given a connection, and is about to send.
    Connected,
    Sent {
        attempt: Handle,
        at: Nanos,
    },
}

impl Edge {
    /// Makes the end of a call into what a gateway would pass on.
    #[inline]
    pub fn relay(&self, reply: &mut Reply) {
        match reply.outcome {
            Outcome::Status(_) if self.spec.strip.is_empty() && self.spec.map_status.is_empty() => {
            }
            Outcome::Status(_) => self.rewrite(reply),
            Outcome::LocalError => {}
            Outcome::Timeout => *reply = Reply::error(504, ErrorCode::GatewayTimeout, self.layer),
            _ => *reply = Reply::error(502, ErrorCode::BadGateway, self.layer),
        }
    }

    fn rewrite(&self, reply: &mut Reply) {
        let layer = self.layer;
        for strip in &self.spec.strip {
            match strip {
                Strip::RetryAfter => reply.hints.strip_retry_after(),
                Strip::RateLimit => {
                    reply.quota = None;
                    reply.hints.strip_reset();
                }
                Strip::ErrorCode => reply.code = None,
                Strip::Server => reply.layer = layer,
            }
        }
        if let Some((_, status)) =
            self.spec.map_status.iter().find(|it| it.0.matches(reply.outcome))
        {
            match Outcome::of_status(*status) {
                Outcome::Reset => *reply = Reply::new(Outcome::Reset),
                outcome => (reply.outcome, reply.layer) = (outcome, layer),
            }
        }
    }
}
