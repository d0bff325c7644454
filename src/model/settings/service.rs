//! A service: its limits, its balancer, its fleet, and the edges to what it uses.

use super::edge::{EdgeSpec, Trigger};
use crate::model::caller::CallPolicy;
use crate::policy::autoscale::AutoscaleSpec;
use crate::policy::balance::Balance;
use crate::policy::cache::CacheSpec;
use crate::policy::health::HealthSpec;
use crate::policy::limit::LimitSpec;
use crate::policy::outlier::OutlierSpec;
use crate::policy::queue::QueueSpec;
use crate::policy::refusal::RefusalSpec;
use crate::policy::reply::Layer;
use crate::policy::restart::RestartBackoff;
use crate::units::{Dist, Nanos, ServiceId, Size};

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceSpec {
    pub name: String,
    pub role: Role,
    pub limits: Vec<LimitSpec>,
    pub balancer: BalancerSpec,
    pub fleet: FleetSpec,
    /// In the order in which a worker goes through them.
    pub uses: Vec<EdgeSpec>,
}

/// Where a service stands in the graph, and so in the scenario file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A proxy in front of the backend. It does no work, so requests skip its fleet.
    Hop,
    /// The first service that does work: the one that clients reach.
    Backend,
    Dependency,
}

impl ServiceSpec {
    pub fn hop(name: String, limits: Vec<LimitSpec>, upstream: EdgeSpec) -> Self {
        let (balancer, fleet) = Default::default();
        Self { name, role: Role::Hop, limits, balancer, fleet, uses: vec![upstream] }
    }

    /// What one part of it is called in a reply. Only the backend's parts have names of their own.
    #[inline]
    pub fn layer(&self, id: ServiceId, part: Layer) -> Layer {
        if self.role == Role::Backend { part } else { Layer::Service(id) }
    }

    pub fn calls_at_startup(&self) -> bool {
        self.uses.iter().any(|edge| matches!(edge.on, Trigger::Startup(_)))
    }

    /// The keys that lead to its own table in a scenario.
    pub fn keys(&self) -> Vec<&str> {
        match self.role {
            Role::Hop => vec!["hops", &self.name],
            Role::Backend => vec!["backend"],
            Role::Dependency => vec!["services", &self.name],
        }
    }

    /// The keys that lead to the table with its `limits` and `balancer`.
    pub fn front_keys(&self) -> Vec<&str> {
        if self.role == Role::Backend { Vec::new() } else { self.keys() }
    }

    pub fn limit_keys<'a>(&'a self, limit: &'a LimitSpec) -> Vec<&'a str> {
        [self.front_keys(), vec!["limits", &limit.name]].concat()
    }

    /// The keys that lead to the table with an edge's `timeout` and `retry`.
    pub fn edge_keys<'a>(&'a self, edge: &'a EdgeSpec) -> Vec<&'a str> {
        match self.role {
            Role::Hop => self.keys(),
            Role::Backend | Role::Dependency => [self.keys(), vec!["uses", &edge.name]].concat(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BalancerSpec {
    pub policy: Balance,
    pub health: Option<HealthSpec>,
    pub outlier: Option<OutlierSpec>,
    pub slow_start: Nanos,
    pub shed: Option<ShedSpec>,
    /// How it tries its instances.
    pub call: CallPolicy,
    pub refusal: RefusalSpec,
    /// The status when no backend is healthy.
    pub no_backend_status: u16,
}

/// Refusing everything for a while, once health or load crosses a line.
#[derive(Clone, Debug, PartialEq)]
pub struct ShedSpec {
    /// Trips when the healthy share falls below this.
    pub healthy_below: f64,
    /// Trips when the fleet holds more requests than this.
    pub backlog_above: Size,
    pub window: Nanos,
    /// Whether a trip on health also drops every client connection.
    pub drop_connections: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FleetSpec {
    pub count: u32,
    pub autoscale: Option<AutoscaleSpec>,
    pub workers: Size,
    pub queue: QueueSpec,
    pub work: WorkSpec,
    /// The work for each kind of request. Empty if all kinds are alike.
    pub work_by_kind: Vec<WorkSpec>,
    /// The first so many instances are dead.
    pub down: u32,
    pub stalled: bool,
    pub degraded: Degraded,
    pub refusal_cost: Nanos,
    pub connection_cost: Nanos,
    /// For each instance. Only a handshake is refused for it.
    pub max_connections: Size,
    /// How long an instance holds a connection before it closes it.
    pub connection_lifetime: Option<Dist>,
    pub crash_above: Size,
    pub restart_delay: Nanos,
    pub restart_backoff: RestartBackoff,
    pub cache: Option<CacheSpec>,
    pub refusal: RefusalSpec,
}

/// What a worker does for one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkSpec {
    pub service: Dist,
    /// Before a request goes to a real upstream.
    pub delay: Dist,
    /// Added to service for each request in service when it starts, itself included.
    pub contention: Nanos,
    pub slowdown: f64,
    pub error_rate: f64,
    pub abandoned: Abandoned,
    /// Whether the worker waits for the dependencies, as a thread does.
    pub holds_worker: bool,
    /// Whether calls to the dependencies end at the caller's deadline.
    pub pass_deadline: bool,
}

/// What becomes of work whose caller has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Abandoned {
    Serve,
    Skip,
    Cancel,
}

/// The last `count` instances have these faults on top of the fleet's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Degraded {
    pub count: u32,
    pub stalled: bool,
    pub error_rate: f64,
    pub slowdown: f64,
}

impl Degraded {
    pub const NONE: Self = Self { count: 0, stalled: false, error_rate: 0.0, slowdown: 1.0 };
}

impl FleetSpec {
    #[inline]
    pub fn work_for(&self, kind: u8) -> &WorkSpec {
        self.work_by_kind.get(usize::from(kind)).unwrap_or(&self.work)
    }

    #[inline]
    pub fn is_degraded(&self, instance: u32) -> bool {
        self.degraded.count > 0
            && match &self.autoscale {
                None => instance + self.degraded.count >= self.count,
                // The faults stay with their instances while others come and go.
                Some(AutoscaleSpec { initial, .. }) => {
                    (initial - self.degraded.count..*initial).contains(&instance)
                }
            }
    }

    pub fn is_stalled(&self, instance: u32) -> bool {
        self.stalled || (self.degraded.stalled && self.is_degraded(instance))
    }

    #[inline]
    pub fn slowdown(&self, work: &WorkSpec, instance: u32) -> f64 {
        match self.is_degraded(instance) {
            true => work.slowdown * self.degraded.slowdown,
            false => work.slowdown,
        }
    }

    #[inline]
    pub fn error_rate(&self, work: &WorkSpec, instance: u32) -> f64 {
        match self.is_degraded(instance) {
            true => 1.0 - (1.0 - work.error_rate) * (1.0 - self.degraded.error_rate),
            false => work.error_rate,
        }
    }
}

impl Default for BalancerSpec {
    fn default() -> Self {
        Self {
            policy: Balance::RoundRobin,
            health: None,
            outlier: None,
            slow_start: Nanos::ZERO,
            shed: None,
            call: CallPolicy::ONE_TRY,
            refusal: RefusalSpec::BUSY,
            no_backend_status: RefusalSpec::BUSY.status,
        }
    }
}

/// One instance that takes any load in no time.
impl Default for FleetSpec {
    fn default() -> Self {
        Self {
            count: 1,
            autoscale: None,
            workers: Size::UNLIMITED,
            queue: QueueSpec::FIFO,
            work: WorkSpec {
                service: Dist::ZERO,
                delay: Dist::ZERO,
                contention: Nanos::ZERO,
                slowdown: 1.0,
                error_rate: 0.0,
                abandoned: Abandoned::Cancel,
                holds_worker: false,
                pass_deadline: false,
            },
            work_by_kind: Vec::new(),
            down: 0,
            stalled: false,
            degraded: Degraded::NONE,
            refusal_cost: Nanos::ZERO,
            connection_cost: Nanos::ZERO,
            max_connections: Size::UNLIMITED,
            connection_lifetime: None,
            crash_above: Size::UNLIMITED,
            restart_delay: Nanos::ZERO,
            restart_backoff: RestartBackoff::default(),
            cache: None,
            refusal: RefusalSpec::BUSY,
        }
    }
}
