//! What the usual alert, "over 1% unavailable for a minute", would have made of a trial.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{ClientBin, Plan, Series};
use crate::model::clients::ClientTally;
use crate::model::server::{ServerState, ServerTally};
use crate::units::Nanos;

const THRESHOLD: f64 = 0.01;
const WINDOW: Nanos = Nanos::from_secs(60);

/// The worst window. A run shorter than a window is one window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alert {
    /// Of the attempts that ended in it, those that found the server unavailable.
    pub share: f64,
    /// The highest share of 5xx in any window.
    pub peak_5xx: f64,
    /// Absent against a real target, and where the backend may not be to blame.
    pub backend_healthy: Option<bool>,
}

pub(super) fn unavailable(tally: &ClientTally) -> u64 {
    tally.http_5xx() + tally.timeouts + tally.connection_errors()
}

/// The window in which `count` is the highest share of the attempts that ended, and that share.
fn worst(
    plan: &Plan,
    bins: &[ClientBin],
    count: fn(&ClientTally) -> u64,
) -> Option<(f64, Range<usize>)> {
    let width = (WINDOW.0.div_ceil(plan.bin.0) as usize).min(bins.len());
    let (mut errors, mut ended, mut worst) = (0, 0, None::<(f64, Range<usize>)>);
    for (index, bin) in bins.iter().enumerate() {
        errors += count(&bin.tally);
        ended += bin.tally.ended();
        let Some(start) = (index + 1).checked_sub(width) else { continue };
        let share = errors as f64 / ended as f64;
        if ended > 0 && worst.as_ref().is_none_or(|worst| share > worst.0) {
            worst = Some((share, start..start + width));
        }
        errors -= count(&bins[start].tally);
        ended -= bins[start].tally.ended();
    }
    worst
}

impl Alert {
    /// `None` if no attempt ended.
    pub fn measure(plan: &Plan, series: &Series) -> Option<Self> {
        let (share, window) = worst(plan, &series.clients, unavailable)?;
        let (peak_5xx, _) = worst(plan, &series.clients, ClientTally::http_5xx)?;
        Some(Self { share, peak_5xx, backend_healthy: backend_healthy(plan, series, window) })
    }

    pub fn paged(&self) -> bool {
        self.share > THRESHOLD
    }
}

/// Whether every instance of every service was up, and they failed too few requests to trip the alert.
fn backend_healthy(plan: &Plan, series: &Series, window: Range<usize>) -> Option<bool> {
    let states = series.server.get(window.start..window.end.min(series.server.len()))?;
    let most_up = states.iter().map(|state| state.backends_up).max()?;
    let whole =
        |state: &ServerState| state.backends_healthy >= most_up && state.capacity != Some(0.0);
    let times = plan.bin.times(window.start as u64)..=plan.bin.times(window.end as u64);
    let in_service = (series.fleet_frames.iter().filter(|frame| times.contains(&frame.at)))
        .flat_map(|frame| &frame.instances)
        .all(|(instance, _)| instance.alive && instance.healthy && !instance.stalled);

    let bins = series.services.get(window.clone()).unwrap_or_default();
    let none_lost = bins
        .windows(2)
        .flat_map(|pair| pair[0].iter().zip(&pair[1]))
        .all(|(a, b)| a.stats.peak_instances == b.stats.peak_instances);

    let server: ServerTally = states.iter().map(|state| state.tally).sum();
    let clients: ClientTally = series.clients[window].iter().map(|bin| bin.tally).sum();
    // Each side's count can only overstate errors: a hop may disguise a refusal as one, and a
    // success may still be on its way when the window ends.
    let errors = (clients.failed().saturating_sub(clients.refusals))
        .min(server.served.saturating_sub(server.served_abandoned + clients.succeeded));
    let copes = |too_late: u64| {
        let failed = errors + server.queue_full + server.queue_timeouts + too_late;
        failed as f64 <= THRESHOLD * server.backend_attempts as f64
    };
    let is_up = in_service && none_lost && states.iter().all(whole) && server.crashes == 0;
    match is_up && copes(server.served_abandoned) {
        // Timeouts that it never saw, with nothing queued, may be the network's.
        true if !copes(clients.timeouts) => states.iter().any(|it| it.queued > 0).then_some(false),
        is_well => Some(is_well),
    }
}
