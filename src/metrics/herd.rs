//! The figures that need a trial's whole series: its waves, and the capacity that it left unused.

use serde::{Deserialize, Serialize};

use super::{Plan, Series, wave_period, waves};
use crate::units::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HerdStats {
    pub waves: u64,
    pub wave_period: Option<Nanos>,
    /// The median wave's peak, in attempts a second.
    pub wave_height: Option<f64>,
    /// Only in formats 1 and 2, whose services have no [`super::PeakLoad`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_load: Option<f64>,
    /// The share of capacity that went unused while calls were waiting to retry.
    pub idle_while_waiting: Option<f64>,
}

impl HerdStats {
    pub fn measure(plan: &Plan, series: &Series) -> Self {
        let waves = waves(plan, series);
        let mut heights: Vec<f64> = waves.iter().map(|wave| wave.peak_per_s).collect();
        heights.sort_by(f64::total_cmp);
        let (mut room, mut used, mut was_waiting) = (0.0, 0.0, false);
        for (clients, server) in series.clients.iter().zip(&series.server) {
            if let Some(capacity) = server.capacity.filter(|capacity| *capacity > 0.0)
                && (was_waiting || clients.waiting > 0)
            {
                room += capacity * plan.bin.secs();
                used += server.tally.served as f64;
            }
            was_waiting = clients.waiting > 0;
        }
        Self {
            waves: waves.len() as u64,
            wave_period: wave_period(&waves),
            wave_height: heights.get(heights.len() / 2).copied(),
            peak_load: None,
            idle_while_waiting: (room > 0.0).then(|| (1.0 - used / room).max(0.0)),
        }
    }
}
