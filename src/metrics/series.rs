//! One trial over time: a row for each bin, and a few frames of finer detail.

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::service_stats::ServiceBin;
use crate::model::clients::{ClientTally, GroupState};
use crate::model::server::{InstanceState, ServerState};
use crate::units::Nanos;

/// The clients' counts within one bin, and their levels at its end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientBin {
    /// Calls and attempts count when they are due; outcomes when they end.
    pub tally: ClientTally,
    pub in_flight: u64,
    pub waiting: u64,
    /// The clients that hold a connection. Absent where none is of a connected group.
    pub connected: Option<u64>,
    pub call_p50_ms: Option<f32>,
    pub call_p99_ms: Option<f32>,
    /// Successful calls by latency band; see [`super::band_range_ms`].
    pub bands: Vec<(u8, u32)>,
    /// On a shard, the same calls in the finer steps that the percentiles come from.
    pub steps: Vec<(u16, u32)>,
}

impl ClientBin {
    pub fn open_calls(&self) -> u64 {
        self.in_flight + self.waiting
    }

    pub fn add_to_band(&mut self, band: u8, calls: u32) {
        match self.bands.binary_search_by_key(&band, |known| known.0) {
            Ok(place) => self.bands[place].1 = self.bands[place].1.saturating_add(calls),
            Err(place) => self.bands.insert(place, (band, calls)),
        }
    }
}

/// The clients at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClientFrame {
    pub at: Nanos,
    pub groups: Vec<GroupState>,
    /// Retries that sleeping calls have scheduled within the run, as (cell, count). Cell `n`
    /// starts at `n` times [`super::Plan::return_step`].
    pub returns: Vec<(u32, u32)>,
}

impl ClientFrame {
    /// The counts of all groups together.
    pub fn totals(&self) -> GroupState {
        self.groups.iter().copied().sum()
    }
}

/// The backend instances at one moment; an even sample of them in a very large fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FleetFrame {
    pub at: Nanos,
    /// Runs of neighbours in the same state.
    pub instances: Vec<(InstanceState, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub clients: Vec<ClientBin>,
    /// Where there are several groups, each bin's row for each. Kept only until they are written.
    pub groups: Vec<Vec<ClientBin>>,
    /// Where there are several kinds, a row for each of the plan's segments takes their place.
    pub segments: Vec<Vec<ClientBin>>,
    /// Where the backend has dependencies, each bin's row for each service.
    pub services: Vec<Vec<ServiceBin>>,
    /// Counts within each bin and levels at its end. Empty against a real target.
    pub server: Vec<ServerState>,
    pub client_frames: Vec<ClientFrame>,
    pub fleet_frames: Vec<FleetFrame>,
}

impl Series {
    /// The calls of each kind that came due in a bin. `None` where kinds were not told apart.
    pub fn calls_by_kind(&self, plan: &Plan, bin: usize) -> Option<Vec<u64>> {
        if plan.segments.is_empty() {
            return Some(vec![self.clients.get(bin)?.tally.calls]);
        }
        let mut calls = vec![0; plan.kinds.len()];
        for (segment, row) in plan.segments.iter().zip(self.segments.get(bin)?) {
            calls[segment.kind] += row.tally.calls;
        }
        Some(calls)
    }

    /// Takes out the first rows, and no frames.
    pub fn take_rows(&mut self, count: usize) -> Self {
        fn front<T>(rows: &mut Vec<T>, count: usize) -> Vec<T> {
            rows.drain(..count.min(rows.len())).collect()
        }
        Self {
            clients: front(&mut self.clients, count),
            groups: front(&mut self.groups, count),
            segments: front(&mut self.segments, count),
            services: front(&mut self.services, count),
            server: front(&mut self.server, count),
            ..Self::default()
        }
    }

    /// Adds what has been recorded since.
    pub fn append(&mut self, mut later: Self) {
        fn join<T>(earlier: &mut Vec<T>, later: &mut Vec<T>) {
            if earlier.is_empty() { std::mem::swap(earlier, later) } else { earlier.append(later) }
        }
        join(&mut self.clients, &mut later.clients);
        join(&mut self.groups, &mut later.groups);
        join(&mut self.segments, &mut later.segments);
        join(&mut self.services, &mut later.services);
        join(&mut self.server, &mut later.server);
        join(&mut self.client_frames, &mut later.client_frames);
        join(&mut self.fleet_frames, &mut later.fleet_frames);
    }
}
