//! Where in a graph of services an outage is sustained.
//!
//! It reads the last tenth of the run. From the backend it follows the edge that holds or fails
//! most requests, until it reaches a service whose trouble is its own. Every finding is a measured
//! figure, and where no one edge stands out it stops rather than guess.

use crate::metrics::{Ending, Graph, Period, Plan, ServiceLoad, Trial, VariantRun};
use crate::units::Nanos;

/// Workers that are in use for this share of their time have no room left.
const FULL: f64 = 0.9;
/// An edge stands out with this share of what its service waits for, or fails by.
const MOST: f64 = 2.0 / 3.0;
/// From this share of its requests lost, a service or an edge is in trouble.
const LOSSY: f64 = 0.01;
/// With under this share of its instances up, a service is short of them.
const FEW_UP: f64 = 0.5;

/// One step on the way from the backend to the trouble. Edges go by their place in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Its workers spend this share of their time waiting: all or mostly along one edge, or neither.
    Blocked {
        edge: Option<usize>,
        only: bool,
    },
    /// This share of its calls along an edge fail or are dropped.
    CallsFail {
        edge: usize,
    },
    /// This share of the requests in it wait for their dependencies: all or mostly along one edge.
    Calling {
        edge: usize,
        only: bool,
    },
    /// Only this share of its instances are up, and others call along an edge in order to start.
    Starting {
        edge: usize,
    },
    /// So many of its calls along an edge wait for a connection.
    PoolFull {
        edge: usize,
    },
    /// Its workers spend this share of their time on its own work.
    Busy,
    /// This share of its work is for callers that have left.
    Wasting,
    /// Only this share of its instances are up.
    Down,
    /// So many requests are queued, and its workers do nothing.
    Stalled,
    /// Its requests take so many seconds on average.
    Takes,
    /// It refuses, or fails, this share of the requests that it answers or loses.
    Refuses,
    Fails,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub service: usize,
    pub finding: Finding,
    pub figure: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub seed: u64,
    /// How much of the end of the run it describes.
    pub length: Nanos,
    pub steps: Vec<Step>,
    /// The service on the way with the longest queue, and the requests in it.
    pub queue: Option<(usize, f64)>,
}

impl Diagnosis {
    /// Of the first seed that ends in trouble, if all that do, checks included, lead to the same.
    pub fn of(variant: &VariantRun) -> Option<Self> {
        let ends_badly = |trial: &&Trial| {
            trial.clients.all.health.is_some_and(|health| health.ending >= Ending::Breaching)
        };
        let of = |trial| Self::of_trial(&variant.plan, trial);
        let first = of(variant.trials.iter().find(ends_badly)?)?;
        let mut all = variant.trials.iter().chain(&variant.checks).filter(ends_badly);
        all.all(|trial| of(trial).is_some_and(|other| other.is_like(&first))).then_some(first)
    }

    /// Whether both end at the same service, with the same trouble.
    pub fn is_like(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            let last = it.steps.iter().rfind(|step| step.finding != Finding::Wasting);
            last.map(|step| (step.service, std::mem::discriminant(&step.finding)))
        });
        ours == theirs
    }

    fn of_trial(plan: &Plan, trial: &Trial) -> Option<Self> {
        let (graph, tenth) = (&plan.graph, trial.server.as_ref()?.last_tenth.as_ref()?);
        if (tenth.services.len(), tenth.edges.len()) != (graph.services.len(), graph.edges.len()) {
            return None;
        }
        let within = plan.judged_parts().filter_map(|part| part.1.within).max()?.secs();
        let search = Search { graph, tenth, within };
        let mut steps = Vec::new();
        // The clients' trouble may be in front of the backend, or their own.
        if search.is_troubled(tenth.services.first()?) {
            search.follow(0, &mut steps);
        }
        let queues = steps.iter().map(|it| (it.service, tenth.services[it.service].queued));
        let queue = queues.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 >= 1.0);
        (!steps.is_empty()).then_some(Self { seed: trial.seed, length: tenth.length, steps, queue })
    }
}

struct Search<'a> {
    graph: &'a Graph,
    tenth: &'a Period,
    /// The longest that a judged call may take, in seconds.
    within: f64,
}

/// The requests that a service answered or lost, and those of them that did not succeed.
fn ended_and_lost(load: &ServiceLoad) -> (f64, f64) {
    let tally = load.stats.tally;
    let lost = tally.refused + tally.failed + tally.abandoned;
    ((tally.succeeded + lost) as f64, lost as f64)
}

impl Search<'_> {
    /// Whether, by Little's law, what is `held` stays for longer than a call may take.
    fn is_slow(&self, held: f64, ended: f64) -> bool {
        held >= 1.0 && held * self.tenth.length.secs() > self.within * ended
    }

    /// The mean seconds of a request, by Little's law. That holds only while about as many end as
    /// arrive, and a request that is abandoned stays on after it has been counted as ended.
    fn time_taken(&self, service: usize) -> Option<f64> {
        let (load, length) = (&self.tenth.services[service], self.tenth.length.secs());
        // A backlog is only sampled, but the time of a service's own work is exact.
        let held = match self.graph.edges_from(service).next() {
            None => load.stats.time.busy + load.queued * length,
            Some(_) => load.backlog * length,
        };
        let (tally, (ended, _)) = (load.stats.tally, ended_and_lost(load));
        let (received, answered) = (tally.received as f64, ended - tally.abandoned as f64);
        let is_level = received > 0.0 && (received - answered).abs() <= (1.0 - FULL) * received;
        is_level.then(|| held / received)
    }

    fn is_troubled(&self, load: &ServiceLoad) -> bool {
        let (ended, lost) = ended_and_lost(load);
        lost > LOSSY * ended || self.is_slow(load.backlog, ended)
    }

    fn follow(&self, service: usize, steps: &mut Vec<Step>) {
        let Some((finding, figure)) = self.examine(service) else { return };
        steps.push(Step { service, finding, figure });
        match finding {
            Finding::Blocked { edge: Some(edge), .. }
            | Finding::CallsFail { edge }
            | Finding::Calling { edge, .. }
            | Finding::Starting { edge } => {
                let (known, load) = (steps.len(), &self.tenth.edges[edge]);
                self.follow(self.graph.edges[edge].to, steps);
                // A full pool is only a symptom if what lies beneath it is in trouble itself.
                let has_room = steps[known..].last().is_none_or(|it| it.finding == Finding::Takes);
                let is_full = load.pool_waiting >= f64::max(1.0, (1.0 - MOST) * load.open);
                if has_room && is_full {
                    let finding = Finding::PoolFull { edge };
                    steps.insert(known, Step { service, finding, figure: load.pool_waiting });
                }
            }
            Finding::Busy => {
                let wasted = self.tenth.services[service].stats.wasted_share().number();
                let wasted = wasted.filter(|share| *share >= 0.25);
                steps.extend(wasted.map(|figure| Step {
                    service,
                    finding: Finding::Wasting,
                    figure,
                }));
            }
            Finding::Blocked { edge: None, .. }
            | Finding::PoolFull { .. }
            | Finding::Wasting
            | Finding::Down
            | Finding::Stalled
            | Finding::Takes
            | Finding::Refuses
            | Finding::Fails => {}
        }
    }

    fn examine(&self, service: usize) -> Option<(Finding, f64)> {
        let (load, loads) = (&self.tenth.services[service], &self.tenth.edges);
        let (stats, (ended, lost)) = (&load.stats, ended_and_lost(load));
        let edges = |at_startup: bool| {
            self.graph.edges_from(service).filter(move |it| it.1.at_startup == at_startup)
        };
        if load.up < FEW_UP {
            let calls = |edge: usize| loads[edge].open + loads[edge].stats.lost() as f64;
            let starting = standing_out(edges(true).map(|it| (it.0, calls(it.0))));
            return Some((
                starting.map_or(Finding::Down, |it| Finding::Starting { edge: it.0 }),
                load.up,
            ));
        }
        let [busy, blocked] = [stats.time.busy, stats.time.blocked]
            .map(|time| stats.share_of_workers(time).number().unwrap_or(0.0));
        // The copies of a fan-out keep one request waiting between them.
        let waiting = edges(false).map(|(at, it)| (at, loads[at].open / f64::from(it.fanout)));
        let waited_for = standing_out(waiting).map(|it| it.0);
        let in_use = |at: usize| loads[at].open > 0.0 || loads[at].stats.tally.calls > 0;
        let only = edges(false).filter(|it| in_use(it.0)).count() == 1;
        if busy + blocked >= FULL {
            return Some(match busy >= blocked {
                true => (Finding::Busy, busy),
                false => (Finding::Blocked { edge: waited_for, only }, blocked),
            });
        }
        if load.queued >= 1.0 && stats.time.busy + stats.time.blocked == 0.0 {
            return Some((Finding::Stalled, load.queued));
        }
        let required = edges(false).filter(|it| !it.1.optional);
        let failing = standing_out(required.map(|it| (it.0, loads[it.0].stats.lost() as f64)));
        if let Some((edge, calls)) =
            failing.filter(|it| lost > LOSSY * ended && it.1 >= MOST * lost)
        {
            return Some((Finding::CallsFail { edge }, calls / loads[edge].stats.ended() as f64));
        }
        let own = [(Finding::Refuses, stats.tally.refused), (Finding::Fails, stats.tally.failed)];
        let own = own.into_iter().find(|it| lost > LOSSY * ended && it.1 as f64 >= MOST * lost);
        if let Some((finding, requests)) = own {
            return Some((finding, requests as f64 / ended));
        }
        // Nothing is full or failing here, so what matters is where its requests spend their time.
        // Those that are queued wait for the ones that have begun.
        let begun = load.backlog - load.queued;
        let calling = begun - stats.time.busy / self.tenth.length.secs();
        match waited_for.filter(|_| calling >= 1.0 && calling >= MOST * begun) {
            Some(edge) => Some((Finding::Calling { edge, only }, calling / load.backlog)),
            None => self.time_taken(service).map(|seconds| (Finding::Takes, seconds)),
        }
    }
}

/// The one that has most of the total, if any does.
fn standing_out(amounts: impl Iterator<Item = (usize, f64)> + Clone) -> Option<(usize, f64)> {
    let total: f64 = amounts.clone().map(|it| it.1).sum();
    amounts.into_iter().find(|it| it.1 > 0.0 && it.1 >= MOST * total)
}
