//! The graph of services from left to right, with each edge's amplification and each service's load.

use super::canvas::{Area, Canvas, fitted, text_width};
use super::{Chart, WIDTH};
use crate::metrics::{Figures, GraphEdgeId, GraphServiceId, Metric, Run, Scope, VariantRun};
use crate::model::clients::ClientTally;
use crate::report::{table, words};
use crate::study::Comparison;
use crate::units::Id;

pub(super) const BUSY: &str = "c2";
pub(super) const WASTED: &str = "c4";
pub(super) const WAITING: &str = "c1";

const MOST_VARIANTS: usize = 12;
const MARGIN: f64 = 8.0;
const HEADING: f64 = 34.0;
/// The width of a service's box, and of the clients' or a hop's.
const WIDE: f64 = 150.0;
const NARROW: f64 = 76.0;
/// Between columns, and between the boxes of one.
const ACROSS: (f64, f64) = (58.0, 120.0);
const DOWN: f64 = 12.0;
/// From this amplification an edge stands out.
const RETRIED: f64 = 1.1;

/// What stands in a column.
enum Node<'a> {
    /// The clients, or a hop.
    Plain(&'a str),
    Service(GraphServiceId),
    /// Keeps room for an edge that passes the column.
    Passing,
}

struct Placed<'a> {
    node: Node<'a>,
    column: usize,
    area: Area,
}

struct Link {
    /// The nodes that it goes through, both ends included.
    through: Vec<usize>,
    amplification: Option<f64>,
    /// Whether a request can do without it.
    dashed: bool,
}

pub fn draw(run: &Run, comparison: &Comparison) -> Chart {
    let subtitle = "Over the whole run. An edge shows its attempts for each call, and a service what its workers' time went on.";
    let mut canvas = Canvas::new("graph.svg", "The graph of services", subtitle);
    let areas = [
        (BUSY, "own work"),
        (WASTED, "wasted work"),
        (WAITING, "waiting for a dependency"),
        ("rule", "idle"),
    ];
    let areas = areas.map(|(class, name)| (format!("area {class}"), name.to_string()));
    let mut edges = run.variants.iter().flat_map(|variant| &variant.plan.graph.edges);
    let dashed = edges.any(|edge| edge.optional || edge.at_startup);
    let dashed = dashed.then(|| ("line dashed faint".into(), "optional, or at start-up".into()));
    canvas.legend(areas.into_iter().chain(dashed));
    for (number, variant) in run.with_services().take(MOST_VARIANTS) {
        let (mut nodes, links) = connect(run, variant);
        let (width, height) = place(&mut nodes, &links);
        canvas.drawing(width, height, |canvas| {
            canvas.text(
                MARGIN,
                HEADING - 10.0,
                "heading",
                &fitted(&table::marked_name(run, variant), WIDTH / 2.0),
            );
            links.iter().for_each(|link| draw_link(canvas, link, &nodes));
            links.iter().for_each(|link| label_link(canvas, link, &nodes));
            for placed in &nodes {
                draw_node(canvas, placed, variant, &comparison.figures[number]);
            }
        });
    }
    if run.with_services().count() > MOST_VARIANTS {
        canvas.remark(&format!("Only the first {MOST_VARIANTS} variants are drawn."));
    }
    canvas.finish()
}

/// The nodes in their columns, and the links between them.
fn connect<'a>(run: &Run, variant: &'a VariantRun) -> (Vec<Placed<'a>>, Vec<Link>) {
    let graph = &variant.plan.graph;
    let placed = |node, column| {
        let (width, height) = match node {
            Node::Plain(_) => (NARROW, 30.0),
            Node::Service(_) => (WIDE, 70.0),
            Node::Passing => (WIDE, 4.0),
        };
        Placed { node, column, area: Area { left: 0.0, top: 0.0, width, height } }
    };
    let front = ["clients"].into_iter().chain(graph.hops.iter().map(String::as_str));
    let mut nodes: Vec<_> =
        front.zip(0..).map(|(name, at)| placed(Node::Plain(name), at)).collect();
    let first = nodes.len();
    nodes.extend(
        (0..)
            .map(GraphServiceId)
            .zip(graph.depths())
            .map(|(at, depth)| placed(Node::Service(at), first + depth)),
    );

    // A layer's count is of the attempts that the one before it sent.
    let reached = |layer: Option<usize>| -> u64 {
        let each = variant.trials.iter().filter_map(|trial| match layer {
            None => Some(trial.clients.all.tally.calls),
            Some(layer) => Some(trial.server.as_ref()?.layers.get(layer)?.attempts),
        });
        each.sum()
    };
    let ratio = |attempts: u64, calls: u64| (calls > 0).then(|| attempts as f64 / calls as f64);
    let in_front = |at: usize| Link {
        through: vec![at, at + 1],
        amplification: ratio(reached(Some(at)), reached(at.checked_sub(1))),
        dashed: false,
    };
    let mut links: Vec<_> = (0..first).map(in_front).collect();
    let ends = |at: GraphEdgeId| (graph.edges[at].from, graph.edges[at].to);
    for number in GraphEdgeId::all(graph.edges.len()) {
        // Edges that join the same two services are drawn as one.
        let alike = Vec::from_iter(
            GraphEdgeId::all(graph.edges.len()).filter(|at| ends(*at) == ends(number)),
        );
        if alike[0] != number {
            continue;
        }
        let (from, to) = (first + ends(number).0.index(), first + ends(number).1.index());
        let mut through = vec![from];
        for column in nodes[from].column + 1..nodes[to].column {
            through.push(nodes.len());
            nodes.push(placed(Node::Passing, column));
        }
        through.push(to);
        let tally: ClientTally = alike.iter().map(|at| run.edge_totals(variant, *at).tally).sum();
        let dashed =
            alike.iter().all(|at| graph.edges[*at].optional || graph.edges[*at].at_startup);
        links.push(Link { through, amplification: ratio(tally.attempts, tally.calls), dashed });
    }
    (nodes, links)
}

/// Orders each column by where its nodes' callers stand, and gives the size of the whole.
fn place(nodes: &mut [Placed], links: &[Link]) -> (f64, f64) {
    let mut columns = vec![Vec::new(); nodes.iter().map(|it| it.column + 1).max().unwrap_or(0)];
    (0..nodes.len()).for_each(|at| columns[nodes[at].column].push(at));
    let size = |column: &Vec<usize>| {
        let areas = column.iter().map(|at| nodes[*at].area);
        areas.fold((0f64, 0.0), |size, it| (size.0.max(it.width), size.1 + it.height + DOWN))
    };
    let sizes: Vec<_> = columns.iter().map(size).collect();
    let (boxes, tallest) =
        sizes.iter().fold((0.0, 0f64), |all, it| (all.0 + it.0, all.1.max(it.1)));
    let across =
        ((WIDTH - 2.0 * MARGIN - boxes) / (columns.len() - 1) as f64).clamp(ACROSS.0, ACROSS.1);
    let mut left = MARGIN;
    for (column, (width, height)) in columns.iter_mut().zip(sizes) {
        let pull = |node: &usize| {
            let steps = links.iter().flat_map(|link| link.through.windows(2));
            let callers = steps.filter(|step| step[1] == *node).map(|step| middle(&nodes[step[0]]));
            let (sum, count) = callers.fold((0.0, 0.0), |all, y| (all.0 + y, all.1 + 1.0));
            (sum / f64::max(count, 1.0)) as u32
        };
        column.sort_by_cached_key(pull);
        let mut top = HEADING + (tallest - height) / 2.0;
        for area in column.iter().copied() {
            let area = &mut nodes[area].area;
            (area.left, area.top) = (left, top);
            top += area.height + DOWN;
        }
        left += width + across;
    }
    (left - across + MARGIN, HEADING + tallest)
}

fn middle(placed: &Placed) -> f64 {
    placed.area.top + placed.area.height / 2.0
}

fn draw_link(canvas: &mut Canvas, link: &Link, nodes: &[Placed]) {
    let (mut path, mut tip) = (String::new(), (0.0, 0.0));
    for step in link.through.windows(2) {
        let (from, to) = (&nodes[step[0]], &nodes[step[1]]);
        let (x, y, start) = (from.area.left + from.area.width, middle(from), path.is_empty());
        tip = (to.area.left, middle(to));
        let (bend, end) = ((x + tip.0) / 2.0, tip.0 - 6.0);
        path += &format!("{}{x:.0} {y:.0}", if start { 'M' } else { 'L' });
        path += &format!("C{bend:.0} {y:.0} {bend:.0} {0:.0} {end:.0} {0:.0}", tip.1);
    }
    let colour = if link.amplification >= Some(RETRIED) { "c3" } else { "faint" };
    canvas.path(&format!("line {colour}{}", if link.dashed { " dashed" } else { "" }), &path);
    canvas.path(&format!("area {colour}"), &format!("M{:.0} {:.0}l-8 -4v8z", tip.0, tip.1));
}

fn label_link(canvas: &mut Canvas, link: &Link, nodes: &[Placed]) {
    let Some(amplification) = link.amplification else { return };
    let (from, to) = (&nodes[link.through[0]], &nodes[link.through[1]]);
    let (x, y) = match to.node {
        Node::Passing => (to.area.left + to.area.width / 2.0, middle(to)),
        Node::Plain(_) | Node::Service(_) => (
            (from.area.left + from.area.width + to.area.left) / 2.0 - 2.0,
            (middle(from) + middle(to)) / 2.0,
        ),
    };
    let text = words::value(Metric::Amplification, amplification);
    let width = text_width(&text);
    canvas.shade("blank", Area { left: x - width / 2.0, top: y - 7.0, width, height: 14.0 }, 1.0);
    canvas.text(x, y + 4.0, "middle value", &text);
}

fn draw_node(canvas: &mut Canvas, placed: &Placed, variant: &VariantRun, figures: &Figures) {
    let Area { left, top, width, height } = placed.area;
    let outline = format!("M{left:.1} {top:.1}h{width}v{height}h-{width}z");
    let service = match placed.node {
        Node::Passing => return,
        Node::Plain(name) => {
            canvas.path("line thin faint", &outline);
            return canvas.text(
                left + width / 2.0,
                top + 19.0,
                "middle value",
                &fitted(name, width - 4.0),
            );
        }
        Node::Service(service) => service,
    };
    let graph = &variant.plan.graph;
    let name = &graph.services[service].name;
    let figures = figures.at(&Scope::Service(name.clone()));
    let (inner, room) = (left + 7.0, width - 14.0);
    let is_bottleneck = graph.bottleneck.as_ref().is_some_and(|it| it.service == Some(service));
    canvas.path(if is_bottleneck { "line ink" } else { "line thin faint" }, &outline);
    let mark = if is_bottleneck { "bottleneck" } else { "" };
    canvas.text(inner, top + 17.0, "heading", &fitted(name, room - text_width(mark)));
    canvas.text(inner + room, top + 17.0, "end", mark);
    let phrase = |metric: Metric| {
        let share =
            figures.get(metric).filter(|share| *share >= 0.005 || metric == Metric::BusyShare)?;
        Some(format!("{:.0}% {}", share * 100.0, metric.label()))
    };
    let [busy, waiting] = [Metric::BusyShare, Metric::BlockedShare].map(phrase);
    let load = Vec::from_iter(busy.into_iter().chain(waiting)).join(", ");
    canvas.text(
        inner,
        top + 47.0,
        "value",
        if load.is_empty() { "unlimited workers" } else { &load },
    );
    canvas.text(
        inner,
        top + 62.0,
        "",
        &format!("queue p99 {}", words::figure(figures, Metric::QueueP99)),
    );
    let [busy, waiting, wasted] =
        [Metric::BusyShare, Metric::BlockedShare, Metric::ServiceWastedShare]
            .map(|metric| figures.get(metric).unwrap_or(0.0));
    let layers =
        [("rule", 1.0), (WAITING, busy + waiting), (WASTED, busy), (BUSY, busy * (1.0 - wasted))];
    for (class, share) in layers.into_iter().filter(|_| !load.is_empty()) {
        let width = room * share.min(1.0);
        canvas.shade(class, Area { left: inner, top: top + 24.0, width, height: 9.0 }, 1.0);
    }
}
