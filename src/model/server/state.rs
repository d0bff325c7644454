//! All that the server holds. The files beside this one are its behaviour.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::admitted::Admitted;
use super::capacity::Capacities;
use super::connections::Connections;
use super::deploy_state::Deploys;
use super::edge::{Call, Edge, EdgeId, EdgeKind};
use super::effects::Effects;
use super::fleet::Fleet;
use super::job::{Job, Loaded};
use super::limits::{Chains, Limits};
use super::miss_share::MissShare;
use super::tally::{QueueWaits, ServerTally, ServiceTally, WorkerTime};
use crate::model::caller::Caller;
use crate::model::settings::{EdgeSpec, Role, ServiceSpec, Settings, Trigger};
use crate::model::slab::{Handle, Slab};
use crate::model::timeline::{Cursor, ServiceAction, Timeline};
use crate::model::timeouts::{BATCH, TimeoutQueue};
use crate::model::timer_wheel::{TieBreak, TimerWheel};
use crate::policy::autoscale::{Autoscaler, Reading};
use crate::policy::cache::Cache;
use crate::policy::coalesce::Loads;
use crate::policy::reply::{Layer, Reply};
use crate::policy::spread::{Capacity, Spreader};
use crate::units::{Id, KeyedRng, Nanos, Purpose, ServiceId, Share};

#[derive(Debug)]
pub struct Server {
    pub(super) settings: Arc<Settings>,
    pub(super) cursor: Cursor,
    pub(super) rng: KeyedRng,
    pub(super) timers: Timers,
    pub(super) queue_timeouts: TimeoutQueue,
    pub(super) call_timeouts: TimeoutQueue,
    pub(super) services: Vec<Service>,
    /// Service by service: the balancer's edge, then those of its `uses`.
    pub(super) edges: Vec<Edge>,
    pub(super) limits: Limits,
    pub(super) jobs: Slab<Job>,
    pub(super) calls: Slab<Call>,
    pub(super) dependencies: Slab<Dependencies>,
    /// Replies on the network: to clients, by ticket, and by job, to services and for handshakes.
    pub(super) to_clients: Slab<(Handle, Reply)>,
    pub(super) to_services: Slab<(Handle, Reply)>,
    /// The jobs that waited for a load, and its failure, until they go on.
    pub(super) ended_loads: Slab<(Vec<Handle>, Option<Reply>)>,
    pub(super) outputs: Vec<Output>,
    /// Present if a real server does the backend's work.
    pub(super) upstream: Option<Vec<UpstreamCommand>>,
    /// The backend's.
    pub(super) effects: Effects,
    pub(super) connections: Connections,
    /// The actions at time zero, where they must wait until the clients' connections are adopted.
    pub(super) first_actions: Vec<(ServiceId, ServiceAction)>,
    pub(super) maintenance_ends: Nanos,
    /// With the instances that work now. Worked out when first asked for.
    pub(super) capacities: Option<Capacities>,
    /// Attempts from clients.
    pub(super) received: u64,
}

#[derive(Debug)]
pub struct Service {
    pub spec: ServiceSpec,
    pub chains: Chains,
    pub balancer_edge: EdgeId,
    /// The edge along which it passes requests on, unless they go straight to an instance.
    pub proxy_edge: Option<EdgeId>,
    /// The edges of its `uses`.
    pub uses: Range<EdgeId>,
    pub fleet: Fleet,
    pub scaling: Option<Scaling>,
    pub deploys: Deploys,
    pub cache: Cache,
    pub miss_share: MissShare,
    pub loads: Loads<Handle>,
    pub rng: KeyedRng,
    pub spreader: Spreader,
    /// What `"spread"` paces its callers at.
    pub planned_capacity: Option<Capacity>,
    /// Whether it is the backend, and under maintenance.
    pub closed: bool,
    pub shedding_until: Nanos,
    pub below_health_line: bool,
    pub can_crash: bool,
    /// Whether a cache miss is loaded from a dependency.
    pub loads_misses: bool,
    pub tally: ServerTally,
    pub replies: ServiceTally,
    pub queue_waits: QueueWaits,
    pub admitted: Admitted,
    /// Requests that found a worker at once, not yet added to `queue_waits`.
    pub unqueued: u64,
}

/// A service's autoscaler at work.
#[derive(Debug)]
pub struct Scaling {
    pub autoscaler: Autoscaler,
    /// When the period that is being measured began, and the workers' time up to then.
    pub since: (Nanos, WorkerTime),
    /// On their way to the autoscaler.
    pub readings: VecDeque<Reading>,
}

/// How far a job has got with the services that it uses.
#[derive(Debug, Default)]
pub struct Dependencies {
    pub own_work: Nanos,
    pub holds_worker: bool,
    /// The first edge that it has not looked at yet.
    pub next_edge: EdgeId,
    /// The edges that it is on now.
    pub branches: Vec<Branch>,
    pub open_branches: u16,
    /// Their calls, some of which have ended.
    pub calls: Vec<Handle>,
    /// The job's reply, once a call that it cannot do without has failed.
    pub failure: Option<Reply>,
    /// Nothing, once a call made for a cache miss has failed.
    pub loaded: Loaded,
}

/// One job's use of one edge.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub edge: EdgeId,
    pub repeats: u32,
    pub open_calls: u32,
    pub failed: bool,
}

/// What the server asks an engine to do.
#[derive(Clone, Copy, Debug)]
pub enum Output {
    /// Answer the request that came with this ticket. A `Reset` outcome closes its connection.
    Reply { ticket: Handle, reply: Reply },
    /// The same for a handshake that has succeeded. Its connection is to stay open.
    Connected { ticket: Handle, reply: Reply, connection: Handle },
    /// Close such a connection.
    Disconnected { connection: Handle, client: u32 },
    /// Close this share of all other connections, and tell the clients.
    ConnectionsDropped(Share),
}

/// What the server asks of an engine that has a real server behind it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UpstreamCommand {
    /// Send the request that came with this `call` after `delay`, and stretch its wait by `slowdown`.
    Send { job: Handle, call: u32, delay: Nanos, slowdown: f64 },
    /// The job has ended, so hang up.
    Cancel { job: Handle },
}

/// A timer may outlive the job or the call that it was set for.
#[derive(Clone, Copy, Debug)]
pub enum Timer {
    Arrived(Handle),
    Departed(Handle),
    ReachedClient(Handle),
    ReachedService(Handle),
    DelayOver(Handle),
    Served(Handle),
    Attempt(Handle),
    PoolTimeout { call: Handle, attempts: u32 },
    Answered { job: Handle, branch: u16 },
    Starting(Handle),
    Loaded(Handle),
    ProbeTimeout(Handle),
    EjectionOver { service: ServiceId, instance: u32 },
    Measure { service: ServiceId },
    Scale { service: ServiceId },
    OverheadDone { service: ServiceId, instance: u32, generation: u32 },
    HealthCheck { service: ServiceId, instance: u32 },
    Restarted { service: ServiceId, instance: u32 },
    DropConnections { service: ServiceId },
    FirstActions,
    Deploy { service: ServiceId },
    Replacement { service: ServiceId, instance: u32 },
    LifetimeOver,
    Closed,
}

/// A timer and the order in which it was set, which settles ties.
#[derive(Clone, Copy, Debug)]
struct Numbered(u64, Timer);

impl TieBreak for Numbered {
    #[inline]
    fn tie(&self) -> u64 {
        self.0
    }
}

#[derive(Debug, Default)]
pub struct Timers {
    wheel: TimerWheel<Numbered>,
    set: u64,
    /// How many of the next timers have been looked ahead at.
    looked_at: usize,
}

impl Timers {
    #[inline(always)]
    pub fn set(&mut self, at: Nanos, timer: Timer) {
        self.set += 1;
        self.wheel.push(at, Numbered(self.set, timer));
    }

    #[inline]
    pub fn next(&self) -> Nanos {
        self.wheel.next()
    }

    /// For before each timer. Gives the next batch of them, if the last has been used up.
    #[inline]
    pub fn look_ahead(&mut self) -> Option<[Option<Timer>; BATCH]> {
        if self.looked_at > 1 {
            self.looked_at -= 1;
            return None;
        }
        let (mut timers, mut count) = ([None; BATCH], 0);
        self.wheel.look_ahead(BATCH, |numbered| {
            timers[count] = Some(numbered.1);
            count += 1;
        });
        self.looked_at = BATCH;
        // So few would not repay the work of a batch.
        (count >= BATCH / 2).then_some(timers)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Timer> {
        self.wheel.pop().map(|numbered| numbered.1)
    }
}

impl Server {
    pub fn new(timeline: Arc<Timeline>, seed: u64) -> Self {
        let (settings, rng) = (Arc::clone(timeline.initial()), KeyedRng::new(seed));
        let (mut services, mut edges) = (Vec::new(), Vec::new());
        for (index, spec) in ServiceId::enumerate(&settings.services) {
            let balancer_edge = EdgeId::new(edges.len());
            edges.extend(edges_of(spec, index));
            let crashes = |it: &Settings| {
                let ServiceSpec { fleet, balancer, .. } = &it.services[index];
                fleet.crash_above.limit().is_some()
                    || balancer.health.as_ref().is_some_and(|it| it.restart_after.is_some())
            };
            services.push(Service {
                spec: spec.clone(),
                chains: Chains::default(),
                balancer_edge,
                proxy_edge: None,
                uses: balancer_edge.next()..EdgeId::new(edges.len()),
                fleet: Fleet::default(),
                scaling: None,
                deploys: Deploys::default(),
                cache: Cache::default(),
                miss_share: MissShare::default(),
                loads: Loads::default(),
                rng: if spec.role == Role::Backend { rng } else { rng.named(&spec.name) },
                spreader: Spreader::default(),
                planned_capacity: None,
                closed: false,
                shedding_until: Nanos::ZERO,
                below_health_line: false,
                can_crash: timeline.settings().any(crashes),
                loads_misses: spec.uses.iter().any(|edge| edge.on == Trigger::CacheMiss),
                tally: ServerTally::default(),
                replies: ServiceTally::default(),
                queue_waits: QueueWaits::default(),
                admitted: Admitted::new(settings.kinds.len()),
                unqueued: 0,
            });
        }
        let mut server = Self {
            settings,
            cursor: Cursor::new(timeline),
            rng,
            timers: Timers::default(),
            queue_timeouts: TimeoutQueue::new(2 * services.len()),
            call_timeouts: TimeoutQueue::new(edges.len()),
            services,
            edges,
            limits: Limits::default(),
            jobs: Slab::default(),
            calls: Slab::default(),
            dependencies: Slab::default(),
            to_clients: Slab::default(),
            to_services: Slab::default(),
            ended_loads: Slab::default(),
            outputs: Vec::new(),
            upstream: None,
            effects: Effects::default(),
            connections: Connections::default(),
            first_actions: Vec::new(),
            maintenance_ends: Nanos::NEVER,
            capacities: None,
            received: 0,
        };
        server.enter_phase(Nanos::ZERO);
        server
    }
}

/// The edges of a service, that of its balancer first.
pub fn edge_specs(spec: &ServiceSpec, index: ServiceId) -> impl Iterator<Item = EdgeSpec> {
    let balancer = EdgeSpec::proxy(index, spec.balancer.call.clone());
    std::iter::once(balancer).chain(spec.uses.iter().cloned())
}

fn edges_of(spec: &ServiceSpec, index: ServiceId) -> impl Iterator<Item = Edge> {
    edge_specs(spec, index).enumerate().map(move |(place, own)| {
        let (kind, part) = match (place, spec.role) {
            (0, _) => (EdgeKind::Balancer, Layer::Balancer),
            (_, Role::Hop) => (EdgeKind::Hop, Layer::Origin),
            (_, Role::Backend | Role::Dependency) => (EdgeKind::Dependency, Layer::Backend),
        };
        Edge {
            key: KeyedRng::new(0).named(&spec.name).on(Purpose::Edge).named(&own.name).0,
            spec: own,
            kind,
            from: index,
            layer: spec.layer(index, part),
            caller: Caller::default(),
            pools: Vec::new(),
            cancelled_calls: 0,
            cancelled_attempts: 0,
        }
    })
}
