//! Where in a graph of services the trouble was at its worst.
//!
//! From the backend it follows the edge that holds or fails most requests, until it reaches a
//! service whose trouble is its own. Where no one edge stands out it stops rather than guess.

use std::cmp::Reverse;
use std::mem::discriminant;

use serde::Serialize;

use crate::metrics::{
    Graph, GraphEdgeId, GraphServiceId, Period, Plan, Scope, ServiceLoad, Trial, VariantRun,
};
use crate::units::Id;

/// Workers that are in use for this share of their time have no room left.
const FULL: f64 = 0.9;
/// An edge stands out with this share of what its service waits for, or fails by.
const MOST: f64 = 2.0 / 3.0;
/// From this share of its requests lost, a service or an edge is in trouble.
const LOSSY: f64 = 0.01;
/// A service is down, stalled or working if it is so for over this share of the time.
const HALF: f64 = 0.5;
/// Fewer than this are no pile.
const LEAST_QUEUE: u32 = 10;

/// Every figure is of one seed, between the two times.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    pub seed: u64,
    pub from_s: f64,
    pub to_s: f64,
    /// The fault with which the stretch begins, if there is just one.
    pub fault: Option<String>,
    pub fault_at_s: Option<f64>,
    /// Whether the run has faults besides, which may make trouble of their own.
    pub has_other_faults: bool,
    /// Whether most of the requests that were lost, if any were, were lost between them.
    pub has_most_losses: bool,
    /// Absent if no one service stands out.
    pub root: Option<Root>,
    /// The longest on the way from the backend to the root.
    pub queue: Option<Queue>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Root {
    pub service: String,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum State {
    /// Its workers are full of its own work, some of which is for callers that have left.
    Busy {
        busy_share: f64,
        wasted_share: f64,
        received_per_s: f64,
        capacity_per_s: Option<f64>,
    },
    /// Most of its work is for callers that have left, and requests queue behind it.
    Wasting {
        wasted_share: f64,
    },
    /// Its workers are held by several dependencies.
    Blocked {
        blocked_share: f64,
    },
    /// Most of its calls to another service wait for a connection, though that service has room.
    PoolFull {
        pool: String,
        waiting_share: f64,
    },
    Down {
        up_share: f64,
    },
    /// For this share of the time, it starts no work.
    Stalled {
        share: f64,
    },
    Refuses {
        share: f64,
    },
    Fails {
        share: f64,
    },
    /// Most requests that wait or fail do so on calls to it, and no one state of its own says why.
    WaitedFor,
    /// Its callers wait for it, though it has room.
    Slow {
        mean_s: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Queue {
    pub service: String,
    /// The most that waited at once.
    pub requests: u32,
    /// The service to which most of them waited for a connection, if not for a worker.
    pub pool: Option<String>,
    /// Whether nearly all of them waited at one of several instances.
    pub at_one_instance: bool,
}

impl Diagnosis {
    /// Of the first seed in trouble that leads to the same root as most such seeds do.
    pub fn of(variant: &VariantRun) -> Option<Self> {
        let is_troubled =
            |it: &&Trial| it.clients.all.health.is_some_and(|it| it.unhealthy_seconds > 0);
        let troubled = variant.trials.iter().chain(&variant.checks).filter(is_troubled);
        let all = Vec::from_iter(troubled.take(50).map(|it| Self::of_trial(&variant.plan, it)));
        let root =
            |it: &Self| it.root.as_ref().map(|it| (it.service.clone(), discriminant(&it.state)));
        let is_usual = |one: &&Self| {
            all.iter().flatten().filter(|it| root(it) == root(one)).count() * 2 > all.len()
        };
        all.iter().flatten().find(is_usual).cloned()
    }

    fn of_trial(plan: &Plan, trial: &Trial) -> Option<Self> {
        let (graph, server) = (&plan.graph, trial.server.as_ref()?);
        let (worst, judged) = (server.worst.as_ref()?, Scope::Judged.calls(plan, trial)?);
        let (health, within) = (judged.health?, judged.within?);
        let is_felt =
            health.first_breach.is_none_or(|it| it <= worst.from + worst.length + within.times(5))
                && (!health.recovered() || health.last_breach >= Some(worst.from));
        let whole = Period::of_whole_run(server, plan.duration);
        let fits = |it: &Period| {
            [it.services.len(), it.edges.len()] == [graph.services.len(), graph.edges.len()]
        };
        if !is_felt || !fits(worst) || !fits(&whole) {
            return None;
        }
        let [lost, all_lost] =
            [worst, &whole].map(|it| it.services.first().map_or(0.0, |it| ended_and_lost(it).1));
        // Attempts may fail before they reach the backend, or while it is idle.
        let late = judged.tally.succeeded.saturating_sub(judged.on_time?);
        if 2.0 * all_lost < judged.tally.failed() as f64 && late < judged.tally.failed() {
            return None;
        }
        let of =
            |period| Self::of_period(Search { graph, period, within: within.secs() }, trial.seed);
        let fault =
            plan.fault_at(worst.from, within).filter(|it| it.at < worst.from + worst.length);
        let (fault, fault_at_s) = fault.map(|it| (it.name.clone(), it.at.secs())).unzip();
        let has_other_faults = plan.faults().count() > 1;
        let found = Self { fault, fault_at_s, has_other_faults, ..of(worst)? };
        match found.root.as_ref().map(|root| &root.state) {
            _ if 2.0 * lost >= all_lost => Some(found),
            // Steady losses are at their worst only by chance.
            Some(State::Refuses { .. } | State::Fails { .. }) => {
                // Those that begin with a fault are not steady, and the whole run would hide when.
                let is_steady = plan.faults().all(|it| health.first_breach < Some(it.at));
                Some(Self { has_other_faults, ..of(&whole).filter(|_| is_steady)? })
            }
            _ => Some(Self { has_most_losses: false, ..found }),
        }
    }

    fn of_period(search: Search, seed: u64) -> Option<Self> {
        let Search { graph, period, .. } = search;
        // The clients' trouble may be in front of the backend, or their own.
        let Trace { path, state } = search
            .trace()
            .filter(|_| search.is_troubled(&period.services[GraphServiceId::BACKEND]))?;
        let state = state.or((path.len() > 1).then_some(State::WaitedFor));
        let root = Root::of(graph, *path.last()?, state);
        let queue = search.longest_queue(&path);
        let (from_s, to_s) = (period.from.secs(), (period.from + period.length).secs());
        (root.is_some() || queue.is_some()).then_some(Self {
            seed,
            has_most_losses: true,
            fault: None,
            fault_at_s: None,
            has_other_faults: false,
            from_s,
            to_s,
            root,
            queue,
        })
    }
}

impl Root {
    fn of(graph: &Graph, service: GraphServiceId, state: Option<State>) -> Option<Self> {
        Some(Self { service: graph.services[service].name.clone(), state: state? })
    }
}

enum Step {
    /// These edges, each with its part in the trouble; or if they lead apart, this state.
    Along(Vec<(GraphEdgeId, f64)>, Option<State>),
    Own(State),
}

/// The services from one to the root of its trouble, and the state of that.
#[derive(Clone)]
struct Trace {
    path: Vec<GraphServiceId>,
    state: Option<State>,
}

struct Search<'a> {
    graph: &'a Graph,
    period: &'a Period,
    /// The longest that a judged call may take, in seconds.
    within: f64,
}

/// The requests that a service answered or lost, and those of them that did not succeed.
fn ended_and_lost(load: &ServiceLoad) -> (f64, f64) {
    let tally = load.stats.tally;
    ((tally.succeeded + tally.lost()) as f64, tally.lost() as f64)
}

impl Search<'_> {
    /// It loses requests or, by Little's law, holds them for about as long as a call may take.
    fn is_troubled(&self, load: &ServiceLoad) -> bool {
        let (ended, lost) = ended_and_lost(load);
        lost > LOSSY * ended || 2.0 * load.backlog * self.period.length.secs() > self.within * ended
    }

    /// From the backend. Several edges may lead to one root, as to a database that all services use.
    fn trace(&self) -> Option<Trace> {
        let (depths, mut traces) =
            (self.graph.depths(), vec![None::<Trace>; self.graph.services.len()]);
        let mut callees_first = Vec::from_iter(GraphServiceId::all(traces.len()));
        callees_first.sort_by_key(|service| Reverse(depths[*service]));
        for service in callees_first {
            let here = |state| Trace { path: vec![service], state };
            let trace = match self.examine(service) {
                Some(Step::Along(edges, otherwise)) => {
                    let onward = |edge: GraphEdgeId| traces[self.graph.edges[edge].to].as_ref();
                    let root = |edge| onward(edge).and_then(|it| it.path.last());
                    let to_the_same =
                        |edge| edges.iter().filter(move |it| root(it.0) == root(edge));
                    let total: f64 = edges.iter().map(|it| it.1).sum();
                    let main = edges.iter().filter(|it| {
                        it.1 > 0.0 && to_the_same(it.0).map(|it| it.1).sum::<f64>() >= MOST * total
                    });
                    match main
                        .max_by(|a, b| a.1.total_cmp(&b.1))
                        .and_then(|it| Some((it.0, onward(it.0)?)))
                    {
                        Some((edge, next)) if let Some(pool) = self.full_pool(edge, next) => {
                            here(Some(pool))
                        }
                        Some((_, next)) => Trace {
                            path: [&[service], &next.path[..]].concat(),
                            state: next.state.clone(),
                        },
                        None => here(otherwise),
                    }
                }
                Some(Step::Own(state)) => here(Some(state)),
                None => here(None),
            };
            traces[service] = Some(trace);
        }
        traces.into_iter().next()?
    }

    /// A full pool is only a symptom if what lies beyond it is in trouble itself.
    fn full_pool(&self, edge: GraphEdgeId, beyond: &Trace) -> Option<State> {
        let (load, to) = (&self.period.edges[edge], self.graph.edges[edge].to);
        let has_room = matches!(beyond.state, None | Some(State::Slow { .. }))
            && self.period.services[to].queued < 1.0;
        let (pool, waiting_share) =
            (self.graph.services[to].name.clone(), load.pool_waiting / load.open);
        (has_room && load.pool_waiting >= 1.0 && waiting_share >= MOST)
            .then_some(State::PoolFull { pool, waiting_share })
    }

    fn longest_queue(&self, path: &[GraphServiceId]) -> Option<Queue> {
        let at = *path.iter().max_by_key(|at| self.period.services[**at].peak_queue)?;
        let (load, name) =
            (&self.period.services[at], |at: GraphServiceId| self.graph.services[at].name.clone());
        let pools =
            self.graph.edges_from(at).map(|it| (it.1.to, self.period.edges[it.0].pool_waiting));
        let pool = dominant(pools).filter(|_| load.pool_waiting >= MOST * load.waiting());
        let (requests, pool) = (load.peak_queue, pool.map(|it| name(it.0)));
        // A short queue is at one instance by chance.
        let at_one_instance = load.queued_at_one >= (FULL * load.waiting()).max(LEAST_QUEUE.into());
        let queue = Queue { service: name(at), requests, pool, at_one_instance };
        (requests >= LEAST_QUEUE).then_some(queue)
    }

    fn examine(&self, service: GraphServiceId) -> Option<Step> {
        let (load, loads) = (&self.period.services[service], &self.period.edges);
        let (stats, (ended, lost), length) =
            (&load.stats, ended_and_lost(load), self.period.length.secs());
        let edges = |at_startup: bool| {
            self.graph.edges_from(service).filter(move |it| it.1.at_startup == at_startup)
        };
        if load.up < HALF {
            let calls = |edge: GraphEdgeId| loads[edge].open + loads[edge].stats.lost() as f64;
            let starting = dominant(edges(true).map(|it| (it.0, calls(it.0))));
            let is_held = |it: &(GraphEdgeId, f64)| {
                self.is_troubled(&self.period.services[self.graph.edges[it.0].to])
            };
            let down = Step::Own(State::Down { up_share: load.up });
            return Some(starting.filter(is_held).map_or(down, |it| Step::Along(vec![it], None)));
        }
        if load.stalled > HALF {
            return Some(Step::Own(State::Stalled { share: load.stalled }));
        }
        let [busy, blocked] = [stats.time.busy, stats.time.blocked]
            .map(|time| stats.share_of_workers(time).number().unwrap_or(0.0));
        // The copies of a fan-out keep one request waiting between them.
        let waiting = edges(false).map(|(at, it)| (at, loads[at].open / f64::from(it.fanout)));
        if busy + blocked >= FULL && busy < blocked {
            return Some(Step::Along(
                waiting.collect(),
                Some(State::Blocked { blocked_share: blocked }),
            ));
        }
        if busy + blocked >= FULL {
            return Some(Step::Own(State::Busy {
                busy_share: busy,
                wasted_share: stats.wasted_share().number().unwrap_or(0.0),
                received_per_s: stats.tally.received as f64 / length,
                capacity_per_s: load.capacity,
            }));
        }
        let is_most_of_the_loss = |requests: f64| lost > LOSSY * ended && requests > lost / 2.0;
        let required = edges(false).filter(|it| !it.1.optional);
        let failing = Vec::from_iter(required.map(|it| (it.0, loads[it.0].stats.lost() as f64)));
        let [refused, failed] = [stats.tally.refused, stats.tally.failed].map(|it| it as f64);
        // Those that are queued wait for the ones that have begun.
        let begun = load.backlog - load.queued;
        let calling = begun - stats.time.busy / length;
        let wasted_share = stats.wasted_share().number().unwrap_or(0.0);
        Some(match () {
            () if is_most_of_the_loss(failing.iter().map(|it| it.1).sum()) => {
                Step::Along(failing, None)
            }
            () if is_most_of_the_loss(refused) => {
                Step::Own(State::Refuses { share: refused / ended })
            }
            () if is_most_of_the_loss(failed) => Step::Own(State::Fails { share: failed / ended }),
            () if calling >= 1.0 && calling >= MOST * begun => Step::Along(waiting.collect(), None),
            () if wasted_share > MOST
                && busy > HALF
                && (self.is_troubled(load) || load.queued >= 1.0)
                && load.peak_queue >= LEAST_QUEUE =>
            {
                Step::Own(State::Wasting { wasted_share })
            }
            () => Step::Own(State::Slow { mean_s: self.own_time(service)? }),
        })
    }

    /// The mean seconds of its own work on a request, where that is most of what the request takes,
    /// and much of what a call may.
    fn own_time(&self, service: GraphServiceId) -> Option<f64> {
        let (load, length) = (&self.period.services[service], self.period.length.secs());
        let (received, (ended, _)) = (load.stats.tally.received as f64, ended_and_lost(load));
        let is_level = received > 0.0 && (received - ended).abs() <= (1.0 - FULL) * received;
        let is_own = load.stats.time.busy >= MOST * load.backlog * length;
        let mean = load.stats.time.busy / received;
        (is_level && is_own && 4.0 * mean > self.within).then_some(mean)
    }
}

/// The one that has most of the total, if any does.
fn dominant<T>(amounts: impl Iterator<Item = (T, f64)> + Clone) -> Option<(T, f64)> {
    let total: f64 = amounts.clone().map(|it| it.1).sum();
    amounts.into_iter().find(|it| it.1 > 0.0 && it.1 >= MOST * total)
}
