//! The services of a variant and the edges between them, as its results need to know them.

use serde::{Deserialize, Serialize};

use crate::model::server::Demand;
use crate::model::server::capacity::{self, Capacities};
use crate::model::settings::{CacheSpec, EdgeSpec, OnFailure, ServiceSpec, Settings, Trigger};
use crate::model::timeline::Timeline;
use crate::units::{Id, Nanos, ServiceId, id};

id! {
    /// A service's place in a [`Graph`], which leaves the hops out.
    GraphServiceId(usize)
}

impl GraphServiceId {
    pub const BACKEND: Self = Self(0);
}

id! {
    /// An edge's place in a [`Graph`].
    GraphEdgeId(usize)
}

/// Empty in a run that was saved in format 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Graph {
    /// Their names, outermost first. Each calls the next, and the last calls the backend.
    pub hops: Vec<String>,
    /// The backend, and then the rest.
    pub services: Vec<Service>,
    /// Those between services. A hop's is not among them.
    pub edges: Vec<Edge>,
    /// At the start of the run. Absent if nothing bounds the capacity.
    pub bottleneck: Option<Bottleneck>,
    /// With every cache empty, if the capacity is then lower.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cold_bottleneck: Option<Bottleneck>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    /// For each kind, the requests that one call makes of it along planned edges, with no retry.
    pub requests_per_call: Vec<f64>,
    /// Its own requests a second, at the start of the run.
    pub capacity: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub name: String,
    pub from: GraphServiceId,
    pub to: GraphServiceId,
    pub at_startup: bool,
    /// Whether its failure is ignored.
    pub optional: bool,
    pub fanout: u32,
    /// Whether the clients' calls alone decide how often it is needed. Cache misses, start-ups and
    /// events that change the graph leave that to be counted.
    pub planned: bool,
}

/// What is used up first as the clients' calls grow under their mix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bottleneck {
    /// The setting, such as `services.db.workers`.
    pub path: String,
    /// Absent if it is a hop's limit.
    pub service: Option<GraphServiceId>,
    pub calls_per_second: f64,
}

impl Graph {
    pub fn of(timeline: &Timeline) -> Self {
        let settings = timeline.initial();
        let in_graph =
            |id: ServiceId| id.index().checked_sub(settings.hops().len()).map(GraphServiceId);
        let with_misses = |share: fn(&CacheSpec) -> f64| {
            let demand = Demand::with_misses(settings, Nanos::ZERO, |_, cache| share(cache));
            Capacities::planned(settings, &demand)
        };
        let capacities = with_misses(CacheSpec::first_miss_share);
        let is_lower = |cold: &capacity::Bottleneck| {
            capacities.bottleneck.is_none_or(|warm| cold.per_second < warm.per_second)
        };
        let named = |it: capacity::Bottleneck| Bottleneck {
            path: it.path(settings),
            service: in_graph(it.service),
            calls_per_second: it.per_second,
        };
        let service = |(id, spec): (ServiceId, &ServiceSpec)| Service {
            name: spec.name.clone(),
            requests_per_call: vec![
                f64::from(u8::from(id == settings.backend_id()));
                settings.kinds.len()
            ],
            capacity: capacities.services[id].map(|it| it.per_second),
        };
        let mut graph = Self {
            hops: settings.hops().iter().map(|hop| hop.name.clone()).collect(),
            services: settings.working_services().map(service).collect(),
            edges: Vec::new(),
            bottleneck: capacities.bottleneck.map(named),
            cold_bottleneck: with_misses(|_| 1.0).bottleneck.filter(is_lower).map(named),
        };
        if !graph.has_dependencies() {
            return graph;
        }
        let phases: Vec<_> = timeline.settings().map(calls_along_edges).collect();
        for (place, (from, edge)) in edges(settings).enumerate() {
            let [from, to] = [from, edge.to].map(|it| in_graph(it).expect("no hop is called here"));
            let calls = &phases[0][place];
            let planned = calls.iter().any(|calls| *calls > 0.0)
                && phases.iter().all(|phase| phase[place] == *calls);
            let requests = graph.services[to].requests_per_call.iter_mut();
            requests.zip(calls).filter(|_| planned).for_each(|(sum, more)| *sum += more);
            graph.edges.push(Edge {
                name: edge.name.clone(),
                from,
                to,
                at_startup: matches!(edge.on, Trigger::Startup(_)),
                optional: edge.on_failure == OnFailure::Ignore,
                fanout: edge.fanout,
                planned,
            });
        }
        graph
    }

    /// Whether there is any service besides the backend.
    pub fn has_dependencies(&self) -> bool {
        self.services.len() > 1
    }

    pub fn service(&self, name: &str) -> Option<GraphServiceId> {
        self.services.iter().position(|service| service.name == name).map(GraphServiceId)
    }

    /// Where a service stands in the settings.
    pub fn in_settings(&self, service: GraphServiceId) -> ServiceId {
        ServiceId::new(self.hops.len() + service.index())
    }

    /// The edges that leave a service.
    pub fn edges_from(
        &self,
        service: GraphServiceId,
    ) -> impl Iterator<Item = (GraphEdgeId, &Edge)> + Clone {
        GraphEdgeId::enumerate(&self.edges).filter(move |edge| edge.1.from == service)
    }

    /// For each service, the most edges on any way to it. Without a cycle, that is under their number.
    pub fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.services.len()];
        for _ in 1..self.services.len() {
            for edge in &self.edges {
                depths[edge.to] = depths[edge.to].max(depths[edge.from] + 1);
            }
        }
        depths
    }

    /// Whether all its edges join its services, with no cycle. A saved run may have been edited.
    pub fn is_sound(&self) -> bool {
        let count = self.services.len();
        count <= usize::from(u8::MAX) + 1
            && self.edges.iter().all(|edge| edge.from.max(edge.to).index() < count)
            && {
                let depths = self.depths();
                self.edges.iter().all(|edge| depths[edge.from] < depths[edge.to])
            }
    }
}

fn edges(settings: &Settings) -> impl Iterator<Item = (ServiceId, &EdgeSpec)> {
    settings.working_services().flat_map(|(from, it)| it.uses.iter().map(move |edge| (from, edge)))
}

/// By edge and then by kind, the calls along it that one client's call leads to.
fn calls_along_edges(settings: &Settings) -> Vec<Vec<f64>> {
    let demand = &Demand::at(settings, Nanos::ZERO);
    let kinds = || (0..=u8::MAX).take(settings.kinds.len());
    edges(settings)
        .map(|(from, edge)| kinds().map(|kind| demand.calls(from, edge, kind)).collect())
        .collect()
}
