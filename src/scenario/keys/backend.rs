//! `[backend]`, and the same keys of any service: its instances, their queues and their cache.

use super::autoscale::{AutoscaleKeys, autoscale};
use super::edge::Uses;
use super::refusal::{RefusalKeys, refusal};
use super::requests::Kinds;
use crate::model::settings::{Abandoned, CacheSpec, Degraded, FleetSpec, WorkSpec};
use crate::policy::coalesce::Coalesce;
use crate::policy::queue::{Order, QueueSpec};
use crate::policy::refusal::RefusalSpec;
use crate::policy::restart::RestartBackoff;
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::{Field, keys};
use crate::scenario::key_types::*;

keys! {
    BackendKeys("backend", Role::Plain) {
        count: OneTo<{ bounds::BACKENDS }> = "1", "The number of instances";
        autoscale: Table<AutoscaleKeys>, "An autoscaler, which starts from `count`";
        workers: Size = "unlimited", "Requests that one instance serves at once";
        queue: Size = "unlimited", "Requests that can wait at one instance. A full queue refuses new ones";
        queue_policy: Choice<QueuePolicy> = "fifo", "The order in which the queue is served, and whether CoDel limits the wait. Under `priority`, an arrival at a full queue displaces a less important request";
        queue_timeout: TimeLimit, "A request that has waited this long is refused";
        queue_target: NonZeroTime = "5ms", "How long CoDel lets a request wait in a standing queue";
        queue_interval: NonZeroTime = "100ms", "How long a queue goes without being empty before it counts as standing";
        work: WorkKeys;
        requests: Named<WorkKeys, { bounds::KINDS }>, "Any of the keys from `service` to here, for one kind of request, as in `requests.search.service`";
        uses: Uses, "The services that it calls, in order";
        refusal_cost: Nanos = "0s", "Worker time for each refusal by a limit or a queue, taken ahead of the queue";
        connection_cost: Nanos = "0s", "Worker time for each new connection";
        max_connections: Size = "unlimited", "The backend's only. Connections that one instance takes, held or in use by a request. A handshake beyond them is refused, as by a full queue";
        connection_lifetime: Dist, "The backend's only. How long an instance holds a connection before it closes it";
        down: Amount = "0", "Instances that are dead";
        degraded: Table<DegradedKeys>, "Some instances in worse condition than the rest";
        crash_above: Size = "unlimited", "An instance crashes when it would hold more requests than this";
        restart_delay: NonZeroTime = "5s", "How long a crash or a restart keeps it down";
        restart_backoff: Nanos = "0s", "A wait that is added to the second crash in a row, and doubles with each further one. Kubernetes has 10 s";
        restart_backoff_max: NonZeroTime = "5m", "The longest such wait. An instance that has run for twice as long starts with a clean record";
        cache: Table<CacheKeys>, "A shared cache that fills only on success";
        stall: StallKey;
        refusal: RefusalKeys;
    }
    WorkKeys("work", Role::ForKind) {
        service: Dist = "0s", "The time that a worker spends on a request";
        delay: Dist = "0s", "With `--upstream`, where `service` adds no time: how long a worker waits before it sends a request on";
        contention: Nanos = "0s", "Time added to `service` for each request that is then in service at the instance, this one included";
        faults: FaultKeys;
        abandoned: Choice<Abandoned> = "serve", "What becomes of work whose direct caller has left. `serve` does it anyway, dependencies and all; `skip` drops it when it leaves the queue; and `cancel` drops it at once, and hangs up on its dependencies";
        holds_worker: bool = "true", "Whether the worker waits for the dependencies, as a thread does. `false` frees it, as in an event loop";
        pass_deadline: bool = "false", "Whether tries at dependencies time out no later than this service's own caller does. None starts after that";
    }
    StallKey("stall", Role::Plain) {
        stalled: bool = "false", "Whether work is stalled, so that no new work starts and the queues fill";
    }
    FaultKeys("faults", Role::Plain) {
        error_rate: Fraction = "0%", "The share of requests that are answered with 500 after service";
        slowdown: f64 = "1", "A multiplier for the service time";
    }
    DegradedKeys("degraded", Role::Plain) {
        count: Amount = "0", "How many instances are degraded";
        stall: StallKey;
        faults: FaultKeys;
    }
    CacheKeys("cache", Role::Plain) {
        keys: OneTo<{ bounds::CACHE_KEYS }>, "The number of entries. Each call wants one of them, at random. Required";
        skew: f64 = "0", "The exponent of Zipf's law for their popularity. At 0 all are alike, and at 1 the nth is wanted 1/n as often as the first";
        miss: Dist, "The time that a miss adds to service. Required, unless a miss calls a dependency";
        ttl: TimeLimit, "How long an entry lasts";
        ttl_jitter: Fraction = "0%", "Each entry lasts up to this share of `ttl` less or more, at random";
        coalesce: Choice<Coalesce> = "none", "Among which requests one load of a key is shared. The others wait for its result, and share its failure";
        stale_for: Nanos = "0s", "For this long after an entry expires, one request loads it again and the others are served the old value";
        warm: bool = "true", "Whether it is full at the start";
    }
}

choices! {
    QueuePolicy { Fifo, Lifo, AdaptiveLifo, Codel, CodelAdaptiveLifo, Priority }
}

/// `loads_misses` says whether a cache miss calls a dependency.
pub fn fleet(keys: &BackendKeys, kinds: &Kinds, loads_misses: bool) -> Result<FleetSpec> {
    let autoscale = keys.autoscale.map(|own| autoscale(own, keys.count.optional()?))?;
    let count = autoscale.as_ref().map_or(keys.count.get(), |it| Ok(it.initial))?;
    let instances = |key: &Field<Amount>| match key.get()?.of(count) {
        some if some <= count => Ok(some),
        some => Err(key
            .error(format!("{some} instances are more than the {count} that exist"))
            .help("raise `count`")),
    };
    let workers =
        keys.workers.checked(|it| it.0 > 0, "be at least 1; to stop work, set `stalled`")?;
    if autoscale.is_some() && workers.limit().is_none() {
        let error = keys.autoscale.error("an autoscaler needs a number of `workers` to measure");
        return Err(error.help("set `workers` to the requests that one instance serves at once"));
    }
    let degraded = |keys: DegradedKeys| {
        Ok(Degraded {
            count: instances(&keys.count)?,
            stalled: keys.stall.stalled.get()?,
            error_rate: keys.faults.error_rate.get()?,
            slowdown: slowdown(&keys.faults.slowdown)?,
        })
    };
    let general = work(&keys.work, &keys.work)?;
    let mut work_by_kind = Vec::new();
    for own in keys.requests.get()? {
        let kind = kinds.number(&own.table.name, &own.table.place)?;
        work_by_kind.resize(kinds.0.len(), general);
        work_by_kind[usize::from(kind)] = work(&own, &keys.work)?;
    }
    Ok(FleetSpec {
        count,
        autoscale,
        workers,
        queue: queue(keys)?,
        work: general,
        work_by_kind,
        down: instances(&keys.down)?,
        stalled: keys.stall.stalled.get()?,
        degraded: keys.degraded.map(degraded)?.unwrap_or(Degraded::NONE),
        refusal_cost: keys.refusal_cost.get()?,
        connection_cost: keys.connection_cost.get()?,
        max_connections: keys.max_connections.checked(|it| it.0 > 0, "be at least 1")?,
        connection_lifetime: keys.connection_lifetime.map(|lifetime| {
            let is_long = lifetime.mean() >= Nanos::SECOND;
            keys.connection_lifetime
                .require(is_long, "be at least 1s on average")
                .map(|()| lifetime)
        })?,
        crash_above: keys.crash_above.get()?,
        restart_delay: keys.restart_delay.get()?,
        restart_backoff: RestartBackoff {
            first: keys.restart_backoff.get()?,
            max: keys.restart_backoff_max.get()?,
        },
        cache: keys.cache.map(|keys| cache(keys, loads_misses))?,
        refusal: refusal(&keys.refusal, RefusalSpec::BUSY)?,
    })
}

fn work(own: &WorkKeys, general: &WorkKeys) -> Result<WorkSpec> {
    Ok(WorkSpec {
        service: own.service.or(&general.service).get()?,
        delay: own.delay.or(&general.delay).get()?,
        contention: own.contention.or(&general.contention).get()?,
        slowdown: slowdown(own.faults.slowdown.or(&general.faults.slowdown))?,
        error_rate: own.faults.error_rate.or(&general.faults.error_rate).get()?,
        abandoned: own.abandoned.or(&general.abandoned).get()?,
        holds_worker: own.holds_worker.or(&general.holds_worker).get()?,
        pass_deadline: own.pass_deadline.or(&general.pass_deadline).get()?,
    })
}

fn slowdown(key: &Field<f64>) -> Result<f64> {
    key.checked(|it| *it > 0.0, "be above zero; 1 is normal speed")
}

fn queue(keys: &BackendKeys) -> Result<QueueSpec> {
    let (order, is_codel) = match keys.queue_policy.get()? {
        QueuePolicy::Fifo => (Order::Fifo, false),
        QueuePolicy::Lifo => (Order::Lifo, false),
        QueuePolicy::AdaptiveLifo => (Order::AdaptiveLifo, false),
        QueuePolicy::Priority => (Order::Priority, false),
        QueuePolicy::Codel => (Order::Fifo, true),
        QueuePolicy::CodelAdaptiveLifo => (Order::AdaptiveLifo, true),
    };
    Ok(QueueSpec {
        codel_target: is_codel.then_some(keys.queue_target.get()?),
        places: keys.queue.get()?,
        order,
        timeout: keys.queue_timeout.get()?,
        interval: keys.queue_interval.get()?,
    })
}

fn cache(keys: CacheKeys, loads_misses: bool) -> Result<CacheSpec> {
    let (ttl, ttl_jitter, stale_for) =
        (keys.ttl.get()?, keys.ttl_jitter.get()?, keys.stale_for.get()?);
    let (expires, must) = (ttl != Nanos::NEVER, "come with a `ttl`");
    keys.ttl_jitter.require(expires || ttl_jitter == 0.0, must)?;
    keys.stale_for.require(expires || stale_for.is_zero(), must)?;
    Ok(CacheSpec {
        skew: keys.skew.checked(|skew| (0.0..=10.0).contains(skew), "be from 0 to 10")?,
        keys: keys.keys.get()?,
        miss: if loads_misses && !keys.miss.is_set() { Dist::ZERO } else { keys.miss.get()? },
        ttl,
        ttl_jitter,
        stale_for,
        coalesce: keys.coalesce.get()?,
        starts_warm: keys.warm.get()?,
    })
}
