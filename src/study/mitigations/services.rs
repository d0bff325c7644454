//! Mitigations within a service: its queue, its fleet, its deploys, its cache and its balancer.

use super::declaration::Unit::{Count, Percent, Seconds, SecondsFrom};
use super::declaration::{Declaration, declare};
use super::evidence::Evidence;
use crate::model::settings::{Abandoned, FleetSpec, ServiceSpec};
use crate::model::timeline::{Action, ServiceAction};
use crate::policy::autoscale::ScaleMetric;
use crate::policy::balance::Balance;
use crate::policy::coalesce::Coalesce;
use crate::policy::queue::Order;
use crate::scenario::Variant;
use crate::units::{Dist, Nanos, ServiceId};

pub(super) fn declared(seen: &Evidence) -> Vec<Declaration> {
    let mut all = Vec::new();
    for (at, service) in seen.services() {
        all.extend(cache(service).into_iter().chain(deploys(seen, at, service)));
        if seen.is_troubled(at) {
            let parts = [queue, fleet, balancer].map(|part| part(seen, at, service));
            all.extend(parts.concat());
        }
    }
    all
}

fn queue(seen: &Evidence, at: ServiceId, service: &ServiceSpec) -> Vec<Declaration> {
    let FleetSpec { queue, work, workers, crash_above, .. } = &service.fleet;
    let declare = |name, what| declare(&service.keys(), name, what);
    let of_queue = |name, what| declare(name, what).when(workers.limit().is_some());
    let (workers, own) = (f64::from(workers.0), f64::from(queue.places.0));
    // A full queue must leave a request time to be served, and must not crash the instance.
    let wait = seen.tightest_timeout(at) / 2.0;
    let places =
        (wait * workers / seen.worker_time(at)).min(0.8 * (f64::from(crash_above.0) - workers));
    let (kinds, tally) = (&seen.settings.kinds, seen.stats(at).tally);
    let callers_leave = seen.stats(ServiceId::ENTRY).tally.abandoned + tally.abandoned > 0;
    // Whoever waits at an inner service may be holding a worker further out.
    let least = if at == seen.settings.backend_id() { 0.0 } else { workers.min(places) };
    vec![
        of_queue("short-queue", "keep the queue short, and refuse the rest").tune(
            "queue",
            Count,
            &[places, places / 5.0, least],
            1.0..=0.9 * own,
        ),
        of_queue("long-queue", "let more requests wait").when(tally.refused > 0).tune(
            "queue",
            Count,
            &[places.max(4.0 * own)],
            1.1 * own + 1.0..=1e6,
        ),
        of_queue("short-queue-wait", "refuse a request that has waited too long").tune(
            "queue_timeout",
            Seconds,
            &[wait],
            0.01..=0.9 * queue.timeout.secs(),
        ),
        of_queue("long-queue-wait", "let requests wait longer").raise(
            "queue_timeout",
            Seconds,
            queue.timeout.secs(),
        ),
        of_queue("lifo", "serve the newest request first while the queue stands")
            .when(queue.order == Order::Fifo)
            .set("queue_policy", "adaptive_lifo"),
        of_queue("fifo", "serve the oldest request first")
            .when(queue.order == Order::Lifo || queue.codel_target.is_some())
            .set("queue_policy", "fifo"),
        of_queue("priority-queue", "serve the most important requests first")
            .when(
                queue.order != Order::Priority
                    && kinds.iter().any(|it| it.priority != kinds[0].priority),
            )
            .set("queue_policy", "priority"),
        of_queue("skip-abandoned", "skip queued work whose caller has left")
            .when(tally.abandoned > 0 && work.abandoned == Abandoned::Serve)
            .set("abandoned", "skip"),
        declare("cancel-abandoned", "cancel work as soon as its caller leaves")
            .when(callers_leave && work.abandoned != Abandoned::Cancel)
            .set("abandoned", "cancel")
            .also_jointly(),
        declare("pass-deadlines", "pass deadlines down, and skip work whose caller has left")
            .when(callers_leave && seen.variant.plan.graph.has_dependencies())
            .when(work.abandoned == Abandoned::Serve)
            .set_some("pass_deadline", (!service.uses.is_empty()).then_some(true))
            .set("abandoned", "skip")
            .also_jointly(),
    ]
}

fn fleet(seen: &Evidence, at: ServiceId, service: &ServiceSpec) -> Vec<Declaration> {
    let FleetSpec { count, workers, work, autoscale, .. } = &service.fleet;
    let declare = |name, what| declare(&service.keys(), name, what);
    let (count, time) = (f64::from(*count), seen.stats(at).time);
    let usual = seen.usual_load(at) / count;
    let mut all = vec![
        declare("fewer-threads", "give each instance fewer workers")
            .when(!work.contention.is_zero())
            .tune("workers", Count, &[usual, 4.0 * usual], 1.0..=f64::from(workers.0) - 1.0),
        declare("more-threads", "give each instance more workers")
            .raise("workers", Count, workers.0.into())
            .adds_capacity(true),
    ];
    all.extend(seen.settings.has_connected_clients().then(|| {
        let own = service.fleet.max_connections.0.into();
        declare("more-connections", "let each instance hold more connections")
            .raise("max_connections", Count, own)
            .adds_capacity(true)
    }));
    if let Some(Dist::Fixed(lifetime)) = service.fleet.connection_lifetime {
        let (own, declaration) =
            (lifetime.secs(), declare("jittered-lifetime", "vary each connection's life"));
        all.push(declaration.tune(
            "connection_lifetime",
            SecondsFrom(lifetime.ceil_secs()),
            &[own],
            1.0..=own,
        ));
    }
    let Some(scaler) = autoscale else {
        all.push(
            declare("more-instances", "run more instances")
                .tune("count", Count, &[2.0 * count, 4.0 * count], count + 1.0..=8.0 * count)
                .adds_capacity(true),
        );
        return all;
    };
    let (min, max) = (f64::from(scaler.min), f64::from(scaler.max));
    all.extend([
        declare("higher-max", "let the autoscaler add more instances").raise(
            "autoscale.max",
            Count,
            max,
        ),
        declare("higher-min", "keep more instances running").tune(
            "autoscale.min",
            Count,
            &[count],
            min + 1.0..=max,
        ),
        declare("scale-sooner", "scale up at a lower load").tune(
            "autoscale.target",
            Percent,
            &[60.0 * scaler.target],
            20.0..=90.0 * scaler.target,
        ),
        declare("scale-on-workers", "scale on busy workers, not on CPU")
            .when(scaler.metric == ScaleMetric::Cpu && time.blocked > 0.0)
            .set("autoscale.metric", "workers"),
    ]);
    all
}

fn deploys(seen: &Evidence, at: ServiceId, service: &ServiceSpec) -> Vec<Declaration> {
    let (Variant { plan, timeline, tree, .. }, mut all) = (seen.variant, Vec::new());
    for event in &plan.marks {
        let key =
            |key| ["events", &event.name, key].iter().try_fold(tree, |node, key| node.get(key));
        let is_ours =
            key("service").and_then(|it| it.scalar()).unwrap_or("backend") == service.name;
        let actions =
            timeline.phases.iter().filter(|it| it.at == event.at).flat_map(|it| &it.actions);
        let mut deploys = actions.filter_map(|action| match action {
            Action::OnService(on, ServiceAction::Deploy(it)) if *on == at => Some(it),
            _ => None,
        });
        let Some(deploy) = deploys.next().filter(|_| is_ours && key("deploy").is_some()) else {
            continue;
        };
        let declare = |name, what| declare(&["events", &event.name, "deploy"], name, what);
        let (count, batch) = (service.fleet.count, deploy.batch_size(service.fleet.count));
        let each = (plan.duration - event.at).secs() / f64::from(count.div_ceil(batch));
        let longer = |declaration: Declaration, key, own: Nanos| {
            declaration.tune(
                key,
                Seconds,
                &[each / 8.0, each / 2.0],
                (1.1 * own.secs()).max(1.0)..=each,
            )
        };
        all.extend([
            longer(declare("long-drain", "drain each instance for longer"), "drain", deploy.drain),
            longer(
                declare("long-pause", "wait longer between batches").when(batch < count),
                "pause",
                deploy.pause,
            ),
            declare("small-batches", "replace fewer instances at a time").lower(
                "batch",
                Count,
                batch.into(),
            ),
            declare("surge", "start the new instances before the old ones drain")
                .when(!deploy.surge)
                .set("surge", true),
        ]);
    }
    all
}

fn cache(service: &ServiceSpec) -> Vec<Declaration> {
    let Some(cache) = &service.fleet.cache else { return Vec::new() };
    let declare = |name, what| declare(&[service.keys(), vec!["cache"]].concat(), name, what);
    let expires = cache.ttl != Nanos::NEVER;
    vec![
        declare("load-once", "load each missing key once for all requests")
            .when(cache.coalesce != Coalesce::Service)
            .set("coalesce", "service"),
        declare("serve-stale", "serve an expired value while one request reloads it")
            .when(expires && cache.stale_for < cache.ttl)
            .set("stale_for", cache.ttl.to_string()),
        declare("jittered-ttl", "vary each cache entry's life")
            .when(expires && cache.keys > 1)
            .tune("ttl_jitter", Percent, &[25.0], 110.0 * cache.ttl_jitter..=80.0),
    ]
}

fn balancer(seen: &Evidence, at: ServiceId, service: &ServiceSpec) -> Vec<Declaration> {
    let (balancer, table) = (&service.balancer, [service.front_keys(), vec!["balancer"]].concat());
    let declare = |name, what| declare(&table, name, what);
    let among_many = |name, what| declare(name, what).when(service.fleet.count > 1);
    let mut phases = seen.variant.timeline.settings();
    let some_are_ill = phases.any(|it| it.services[at].fleet.degraded.count > 0);
    let eject = |name, what| {
        let declaration = among_many(name, what).when(some_are_ill && balancer.outlier.is_none());
        declaration.set("outlier.max_ejected", "50%")
    };
    let slow = seen.slow_latency(at);
    let mut all = vec![
        among_many("least-connections", "send each request to the least busy instance")
            .when(balancer.policy != Balance::LeastConnections)
            .set("policy", "least_connections"),
        among_many("round-robin", "send requests to each instance in turn")
            .when(balancer.policy != Balance::RoundRobin)
            .set("policy", "round_robin"),
        eject("eject-failing", "stop using an instance that keeps failing"),
        eject("eject-slow", "stop using an instance that keeps timing out").tune(
            "timeout",
            Seconds,
            &[1.2 * slow],
            slow..=seen.tightest_timeout(at),
        ),
        among_many("health-checks", "check each instance's health")
            .when(some_are_ill && balancer.health.is_none())
            .set("health_check.interval", "1s"),
        declare("no-shedding", "stop the balancer from refusing everything")
            .when(balancer.shed.is_some())
            .set("shed", "none"),
    ];
    all.extend(balancer.outlier.iter().flat_map(|outlier| {
        let most = 100.0 * outlier.max_ejected;
        [
            declare("eject-fewer", "eject less of the fleet").lower(
                "outlier.max_ejected",
                Percent,
                most,
            ),
            declare("eject-more", "eject more of the fleet").raise(
                "outlier.max_ejected",
                Percent,
                most,
            ),
            declare("eject-later", "eject only after more failures").raise(
                "outlier.failures",
                Count,
                outlier.failures.into(),
            ),
        ]
    }));
    all.extend(balancer.health.iter().flat_map(|health| {
        [
            declare("probe-apart", "answer health checks outside the request queue")
                .when(health.timeout != Nanos::NEVER)
                .set("health_check.timeout", "unlimited"),
            declare("faster-checks", "check health more often").tune(
                "health_check.interval",
                Seconds,
                &[1.0],
                0.5..=0.9 * health.interval.secs(),
            ),
            declare("restart-later", "restart an instance only after more failed checks").raise(
                "health_check.restart_after",
                Count,
                health.restart_after.unwrap_or(0).into(),
            ),
            declare("ignore-backlog", "do not fail a check for being busy")
                .when(health.max_backlog.limit().is_some())
                .set("health_check.max_backlog", "unlimited"),
            among_many("fail-open", "use all instances when most fail their checks")
                .when(health.panic_below < 0.5)
                .set("health_check.panic_below", "50%"),
            among_many("slow-start", "give a new instance its share slowly")
                .when(balancer.slow_start.is_zero())
                .set("slow_start", "30s"),
        ]
    }));
    all
}
