//! The charts over time. They show each variant's first seed, on axes that all variants share.

use std::ops::Range;

use super::axis::Axis;
use super::canvas::{Canvas, Plot, Step};
use super::events::Events;
use super::{Chart, line_style, observed};
use crate::metrics::{
    CAPACITY_HEADROOM, Height, Metric, Observed, Run, Scope, Stack, VariantId, VariantRun,
};
use crate::model::clients::{ClientTally, OutcomeClass};
use crate::model::server::ServerState;
use crate::report::{table, words};
use crate::study::Comparison;
use crate::units::text::{rounded, seconds};
use crate::units::{Id, Nanos};

const CAPACITY: &str = "line thin dashed ink";
/// So that a lone spike is wide enough to see.
const COLUMN_PIXELS: f64 = 1.5;
/// A lone spike this many times as high as all else would flatten the chart.
const SPIKE: f64 = 3.0;

/// From the bottom of the stack up.
const OUTCOMES: [(&str, OutcomeClass); 7] = [
    ("area c2", OutcomeClass::Success),
    ("area c1", OutcomeClass::Http429),
    ("area c3", OutcomeClass::Http503),
    ("area c6", OutcomeClass::Other5xx),
    ("area c5", OutcomeClass::OtherStatus),
    ("area c4", OutcomeClass::Timeout),
    ("area c0", OutcomeClass::Connection),
];

/// The variants of a run that a chart shows. The baseline is the first.
pub struct Shown<'a> {
    whole: &'a Run,
    places: Vec<VariantId>,
    variants: Vec<&'a VariantRun>,
}

impl<'a> Shown<'a> {
    pub fn all(run: &'a Run) -> Self {
        Self::some(run, VariantId::all(run.variants.len()))
    }

    pub fn some(run: &'a Run, places: impl Iterator<Item = VariantId>) -> Self {
        let places: Vec<VariantId> = places.collect();
        Self { whole: run, variants: places.iter().map(|at| &run.variants[*at]).collect(), places }
    }

    /// The first of these columns that was observed.
    fn observed(&self, columns: &[&str]) -> Option<&'a Observed> {
        columns
            .iter()
            .find_map(|name| self.whole.info.observed.iter().find(|it| it.column.name() == *name))
    }
}

/// A variant's series cut into columns of whole bins.
pub(super) struct Columns<'a> {
    variant: &'a VariantRun,
    bins: usize,
}

impl<'a> Columns<'a> {
    /// Columns that are wide enough to see, and last no less than `least`.
    pub fn new(run: &Run, variant: &'a VariantRun, pixels: f64, least: Nanos) -> Self {
        let seconds = (run.recorded().secs() / pixels * COLUMN_PIXELS).max(least.secs());
        Self { variant, bins: ((seconds / variant.plan.bin.secs() - 1e-9).ceil() as usize).max(1) }
    }

    pub fn steps(&self, value: impl Fn(Range<usize>) -> Option<f64>) -> impl Iterator<Item = Step> {
        let (count, bin) = (self.variant.series.clients.len(), self.variant.plan.bin);
        (0..count).step_by(self.bins).filter_map(move |start| {
            let end = count.min(start + self.bins);
            let time = |index: usize| bin.times(index as u64).secs();
            Some(Step { from: time(start), to: time(end), value: value(start..end)? })
        })
    }

    /// The rate at which each column's lowest `depth` layers end.
    fn peaks<const N: usize>(
        &self,
        layers: fn(&ClientTally) -> [u64; N],
        depth: usize,
    ) -> impl Iterator<Item = Step> {
        self.steps(move |bins| {
            let stack =
                Stack::of(self.variant.series.clients[bins].iter().map(|bin| layers(&bin.tally)));
            Some(
                stack.layers(Height::Peak)[..depth].iter().sum::<f64>()
                    / self.variant.plan.bin.secs(),
            )
        })
    }

    /// A rate over the whole of each column.
    fn means(&self, count: impl Fn(usize) -> u64) -> Vec<Step> {
        let total = |bins: Range<usize>| Some(bins.map(&count).sum::<u64>() as f64);
        let end = self.variant.recorded().secs();
        let least = self.variant.plan.bin.secs();
        let rate = |step: Step| step.value / (step.to.min(end) - step.from).max(least);
        self.steps(total).map(|step| Step { value: rate(step), ..step }).collect()
    }

    /// The lowest capacity in each column, so that a short outage survives.
    fn capacity(&self) -> impl Iterator<Item = Step> {
        self.steps(|bins| {
            let states = self.variant.series.server.get(bins)?;
            states.iter().filter_map(|state| state.capacity).reduce(f64::min)
        })
    }
}

fn capacities(run: &Shown) -> impl Iterator<Item = f64> {
    run.variants.iter().flat_map(|it| &it.series.server).filter_map(|state| state.capacity)
}

/// An axis for traffic up to `peak`, with room for the capacity if it is near.
fn rate_axis(run: &Shown, title: &str, peak: f64) -> Axis {
    let near = capacities(run).filter(|capacity| *capacity <= CAPACITY_HEADROOM * peak);
    Axis::up_to(title, near.fold(peak, f64::max))
}

fn capacity_legend(run: &Shown, peak: f64) -> Option<(String, String)> {
    let name = match capacities(run).reduce(f64::max)? {
        most if most <= CAPACITY_HEADROOM * peak => "capacity".into(),
        most => format!("capacity (up to {}/s, above the scale)", rounded(most)),
    };
    Some((CAPACITY.into(), name))
}

fn draw_capacity(canvas: &mut Canvas, plot: &Plot, columns: &Columns) {
    let top = plot.y_axis.range().1;
    canvas.trace(plot, CAPACITY, columns.capacity().filter(|step| step.value <= top));
}

pub(super) fn first_seed(run: &Run) -> &'static str {
    if run.variants.iter().any(|it| it.trials.len() + it.checks.len() > 1) {
        " First seed."
    } else {
        ""
    }
}

/// The highest rate outside the few percent of the time around the very highest.
fn highest_but_one_spike(rates: &[f64]) -> f64 {
    let top = rates.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |it| it.0);
    let others =
        rates.iter().enumerate().filter(|it| it.0.abs_diff(top) > rates.len().div_ceil(50));
    others.map(|it| *it.1).fold(0.0, f64::max)
}

/// The main chart.
pub fn attempts(run: &Shown, comparison: &Comparison) -> Chart {
    let by_outcome = |tally: &ClientTally| OUTCOMES.map(|it| it.1.count(tally));
    let tallies = || {
        run.variants.iter().flat_map(|it| it.series.clients.iter().map(move |bin| (it, bin.tally)))
    };
    let seen = run.observed(&["attempts", "received", "calls", "failures", "succeeded"]);
    let rates = |variant: &&VariantRun| {
        let rate = |tally| {
            by_outcome(tally).iter().sum::<u64>().max(tally.attempts) as f64
                / variant.plan.bin.secs()
        };
        Vec::from_iter(variant.series.clients.iter().map(|bin| rate(&bin.tally)))
    };
    let rates = Vec::from_iter(run.variants.iter().map(rates));
    let highest = rates.iter().flatten().copied().fold(0.0, f64::max);
    let but_a_spike = rates.iter().map(|it| highest_but_one_spike(it)).fold(0.0, f64::max);
    let is_cut = but_a_spike > 0.0 && highest > SPIKE * but_a_spike;
    let peak =
        seen.map_or(0.0, observed::peak).max(if is_cut { 1.5 * but_a_spike } else { highest });
    let total: ClientTally = tallies().map(|(_, tally)| tally).sum();
    let shown = OUTCOMES.iter().filter(|outcome| outcome.1.count(&total) > 0);
    let subtitle = format!(
        "Counted when they end. A bar is as tall as its busiest {}, and its colours are shares of all its attempts.{}",
        run.variants[0].plan.bin,
        first_seed(run.whole)
    );
    let mut canvas = Canvas::new("attempts.svg", "Attempts by outcome", &subtitle);
    if highest > peak {
        canvas.remark(&format!("One spike goes above the scale, to {}/s.", words::about(highest)));
    }
    let names = shown.map(|it| (it.0, it.1.name())).chain([("area sent", "sent, not yet ended")]);
    canvas.legend(
        names
            .map(|it| (it.0.into(), it.1.into()))
            .chain(capacity_legend(run, peak))
            .chain(seen.into_iter().flat_map(observed::legend)),
    );
    let (x_axis, y_axis) = (&Axis::of_run(run.whole), &rate_axis(run, "attempts/s", peak));
    let events = Events::introduce(&mut canvas, &run.variants, x_axis, run.variants.len());
    let areas = canvas.panels(run.variants.len());
    for ((variant, figures), area) in
        run.variants.iter().zip(run.places.iter().map(|at| &comparison.figures[*at])).zip(areas)
    {
        let plot = Plot { area, x_axis, y_axis };
        let judged = figures.at(&Scope::Judged);
        let both = judged.get(Metric::Success).zip(judged.get(Metric::Amplification));
        let remark = both.map_or(String::new(), |(success, attempts)| {
            let retries = (attempts >= 1.05)
                .then(|| format!(", {} attempts per call", words::about(attempts)));
            format!("{} succeed{}", words::share(success), retries.unwrap_or_default())
        });
        canvas.axes(&plot, &table::marked_name(run.whole, variant), &remark);
        let columns = Columns::new(run.whole, variant, area.width, Nanos::ZERO);
        // A capacity near the floor goes behind, where it cannot hide the smallest bars.
        let is_low = columns.capacity().all(|step| y_axis.place(step.value) < 0.1);
        if is_low {
            draw_capacity(&mut canvas, &plot, &columns);
        }
        canvas.fill(&plot, "area sent", columns.peaks(|it| [it.attempts], 1));
        for (layer, (class, outcome)) in OUTCOMES.iter().enumerate().rev() {
            if variant.series.clients.iter().any(|bin| outcome.count(&bin.tally) > 0) {
                canvas.fill(&plot, class, columns.peaks(by_outcome, layer + 1));
            }
        }
        if !is_low {
            draw_capacity(&mut canvas, &plot, &columns);
        }
        events.draw(&mut canvas, &plot, &[variant]);
        if let Some(seen) = seen.filter(|_| std::ptr::eq(*variant, run.variants[0])) {
            observed::draw(&mut canvas, &plot, seen, variant);
        }
    }
    canvas.finish()
}

pub fn goodput(run: &Shown) -> Chart {
    // Averaged, since a bucket's burst puts a short bin far above any rate that can be kept up.
    let least = Nanos::SECOND.min(Nanos::from_secs_f64(run.whole.recorded().secs() / 20.0));
    let pixels = if run.variants.len() == 1 { 600.0 } else { 300.0 };
    let rates = |variant| {
        let columns = Columns::new(run.whole, variant, pixels, least);
        let useful = |bin: usize| variant.series.clients[bin].tally.succeeded;
        let wasted = |bin| {
            variant.series.server.get(bin).map_or(0, |it: &ServerState| it.tally.served_abandoned)
        };
        (columns.means(useful), columns.means(|bin| useful(bin) + wasted(bin)), columns)
    };
    let rates: Vec<_> = run.variants.iter().copied().map(rates).collect();
    let seen = run.observed(&["succeeded"]);
    let peak = rates
        .iter()
        .flat_map(|it| &it.1)
        .map(|step| step.value)
        .fold(seen.map_or(0.0, observed::peak), f64::max);
    let bins = run.variants.iter().flat_map(|it| &it.series.server);
    let wastes = bins.map(|it| it.tally.served_abandoned).any(|count| count > 0);
    let capacity = capacity_legend(run, peak);
    let width = run.variants[0].plan.bin.times(rates[0].2.bins as u64).secs();
    let mut canvas = Canvas::new(
        "goodput.svg",
        if capacity.is_some() { "Goodput against capacity" } else { "Goodput" },
        &format!(
            "Successes per second, averaged over {}.{}",
            seconds(width),
            first_seed(run.whole)
        ),
    );
    let waste = wastes.then(|| ("area c4".into(), "served after the client left".into()));
    canvas.legend(
        [("area c2".into(), "success".into())]
            .into_iter()
            .chain(waste)
            .chain(capacity)
            .chain(seen.into_iter().flat_map(observed::legend)),
    );
    let (x_axis, y_axis) = (&Axis::of_run(run.whole), &rate_axis(run, "requests/s", peak));
    let events = Events::introduce(&mut canvas, &run.variants, x_axis, run.variants.len());
    for ((useful, all, columns), area) in rates.into_iter().zip(canvas.panels(run.variants.len())) {
        let plot = Plot { area, x_axis, y_axis };
        canvas.axes(&plot, &table::marked_name(run.whole, columns.variant), "");
        if wastes {
            canvas.fill(&plot, "area c4", all);
        }
        canvas.fill(&plot, "area c2", useful);
        let fine = Columns::new(run.whole, columns.variant, area.width, Nanos::ZERO);
        draw_capacity(&mut canvas, &plot, &fine);
        events.draw(&mut canvas, &plot, &[columns.variant]);
        if let Some(seen) = seen.filter(|_| std::ptr::eq(columns.variant, run.variants[0])) {
            observed::draw(&mut canvas, &plot, seen, columns.variant);
        }
    }
    canvas.finish()
}

/// The calls still open: the herd itself, draining or not.
pub fn open_calls(run: &Shown) -> Option<Chart> {
    let open = |variant: &VariantRun, bins: Range<usize>| {
        variant.series.clients[bins].iter().map(|bin| bin.open_calls()).max()
    };
    let peak = run.variants.iter().filter_map(|it| open(it, 0..it.series.clients.len())).max();
    let peak = peak.filter(|peak| *peak > 0 && run.whole.visibility().calls)?;
    let subtitle = format!(
        "In flight or waiting to retry. A call leaves when it succeeds or gives up.{}",
        first_seed(run.whole)
    );
    let mut canvas = Canvas::new("open-calls.svg", "Calls still open", &subtitle);
    let seen = run.observed(&["in_flight", "waiting"]);
    let names = (0..)
        .map(line_style)
        .zip(run.variants.iter().copied().map(|it| table::marked_name(run.whole, it)));
    canvas.legend(names.chain(seen.into_iter().flat_map(observed::legend)));
    let (x_axis, y_axis) = (
        &Axis::of_run(run.whole),
        &Axis::up_to("calls", seen.map_or(0.0, observed::peak).max(peak as f64)),
    );
    let events = Events::introduce(&mut canvas, &run.variants, x_axis, 1);
    let plot = Plot { area: canvas.panels(1)[0], x_axis, y_axis };
    canvas.axes(&plot, "", "");
    events.draw(&mut canvas, &plot, &run.variants);
    for (index, variant) in run.variants.iter().enumerate().rev() {
        let columns = Columns::new(run.whole, variant, plot.area.width / 2.0, Nanos::ZERO);
        let steps = columns.steps(|bins| open(variant, bins).map(|calls| calls as f64));
        canvas.line(&plot, &line_style(index), steps.map(|step| (step.to, step.value)));
    }
    seen.inspect(|seen| observed::draw(&mut canvas, &plot, seen, run.variants[0]));
    Some(canvas.finish())
}
