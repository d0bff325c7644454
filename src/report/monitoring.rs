//! What dashboards and alerts would have said of a run, and where they would have misled.

use std::ops::Range;

use super::document::Document;
use super::grid::Grid;
use super::table;
use super::words::{self, list};
use crate::metrics::Metric::{self, *};
use crate::metrics::{Run, VariantRun};
use crate::study::Comparison;
use crate::units::Nanos;
use crate::units::text::{grouped, percent, seconds};

const COLUMNS: [Metric; 7] = [
    Availability,
    ErrorShare,
    ThrottledShare,
    HintedShare,
    PeakUnavailable,
    Paged,
    HealthyWhenPaged,
];
/// Rows for each variant, at most.
const CLIENTS_SHOWN: usize = 3;
const BURSTS_SHOWN: usize = 5;
/// A pause this long ends a burst of 503s.
const PAUSE: Nanos = Nanos::from_secs(2);
/// How long before a burst a change is still listed with it.
const LEAD: Nanos = Nanos::from_secs(5);

pub fn add_to(document: &mut Document, run: &Run, comparison: &Comparison) {
    document.heading("What monitoring would have said");
    document.table(
        "Availability and the alert",
        "These are shares of attempts. 5xx, timeouts and connection errors count against availability, \
         and 429s do not. The alert is “over 1% of a minute's attempts are unavailable”, and a \
         shorter run is taken for a whole minute.",
        table::columns(run, comparison, &COLUMNS).without_empty_columns(),
    );
    document.table(
        "The most throttled clients",
        "From the first seed. One client throttled 60% of the time matters; everyone at 0.1% does not.",
        throttled_clients(run),
    );
    document.table(
        "Bursts of 503",
        "The largest few in the first seed, with what changed during each or in the 5 s before.",
        bursts(run),
    );
}

fn throttled_clients(run: &Run) -> Option<Grid> {
    let mut grid = Grid::new(&["variant", "group", "client"], ["attempts", "throttled", "share"]);
    for variant in &run.variants {
        let clients = variant.trials.iter().take(1).flat_map(|it| &it.clients.most_throttled);
        for client in clients.take(CLIENTS_SHOWN) {
            let (attempts, throttled) = (client.attempts, client.throttled);
            let share = percent(f64::from(throttled) / f64::from(attempts));
            let cells = [grouped(attempts.into()), grouped(throttled.into()), share];
            grid.push(&[words::name(&variant.name), &client.group, &client.client], cells);
        }
    }
    (!grid.rows.is_empty()).then_some(grid)
}

fn bursts(run: &Run) -> Option<Grid> {
    let mut grid = Grid::new(&["variant", "when", "what changed around then"], ["503s"]);
    for variant in &run.variants {
        let (bin, mut bursts) = (variant.plan.bin, Vec::<(Range<usize>, u64)>::new());
        let counts = variant.series.clients.iter().map(|bin| bin.tally.http_503).enumerate();
        for (index, count) in counts.filter(|bin| bin.1 > 0) {
            match bursts.last_mut() {
                Some((bins, total)) if bin.times((index - bins.end) as u64) < PAUSE => {
                    (bins.end, *total) = (index + 1, *total + count);
                }
                _ => bursts.push((index..index + 1, count)),
            }
        }
        bursts.sort_by_key(|burst| std::cmp::Reverse(burst.1));
        let smaller = bursts.split_off(BURSTS_SHOWN.min(bursts.len()));
        bursts.sort_by_key(|burst| burst.0.start);
        for (bins, count) in bursts {
            let [from, to] =
                [bins.start, bins.end].map(|index| seconds(bin.times(index as u64).secs()));
            let (when, changes) = (format!("{from} to {to}"), changes_around(variant, bins));
            grid.push(&[words::name(&variant.name), &when, &changes], [grouped(count)]);
        }
        if !smaller.is_empty() {
            let total = grouped(smaller.iter().map(|burst| burst.1).sum());
            let rest = words::counted(smaller.len(), "smaller burst");
            grid.push(&[words::name(&variant.name), &rest, ""], [total]);
        }
    }
    (!grid.rows.is_empty()).then_some(grid)
}

/// The events and the changes of health around a burst.
fn changes_around(variant: &VariantRun, bins: Range<usize>) -> String {
    let (plan, states) = (&variant.plan, &variant.series.server);
    let times = plan.bin.times(bins.start as u64) - LEAD..plan.bin.times(bins.end as u64);
    let overlaps = |at, until: Option<_>| at < times.end && until.unwrap_or(at) >= times.start;
    let events = plan.marks.iter().filter(|mark| overlaps(mark.at, mark.until));
    let mut changes: Vec<_> =
        events.map(|mark| format!("{} at {}", mark.name, seconds(mark.at.secs()))).collect();
    let first = ((times.start.0 / plan.bin.0) as usize).saturating_sub(1);
    let healthy = || states.iter().take(bins.end).skip(first).map(|state| state.backends_healthy);
    match healthy().min().zip(healthy().max()) {
        Some((least, most)) if least < most => {
            changes.push(format!("healthy backends moved between {most} and {least}"))
        }
        Some((steady, _)) => changes.push(format!("healthy backends steady at {steady}")),
        None => {}
    }
    list(changes)
}
