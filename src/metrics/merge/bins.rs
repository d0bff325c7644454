//! The shards' bins and frames. Their levels add up because all are read at the same instants.

use std::collections::BTreeMap;

use crate::metrics::bands::BinLatency;
use crate::metrics::plan::Sharding;
use crate::metrics::series::{ClientBin, ClientFrame};
use crate::model::clients::GroupState;

/// Adds up one bin after another.
#[derive(Debug, Default)]
pub struct BinMerger {
    state: GroupState,
    connected: Option<u64>,
    latency: BinLatency,
}

impl BinMerger {
    pub fn add(&mut self, bin: &ClientBin) {
        self.state.tally = self.state.tally + bin.tally;
        self.state.in_flight += bin.in_flight;
        self.state.waiting += bin.waiting;
        self.connected = self.connected.into_iter().chain(bin.connected).reduce(|a, b| a + b);
        bin.steps.iter().for_each(|&(step, calls)| self.latency.add(step, calls));
    }

    /// Gives the sum, and starts the next.
    pub fn take(&mut self) -> ClientBin {
        let GroupState { tally, in_flight, waiting, .. } = std::mem::take(&mut self.state);
        ClientBin {
            tally,
            in_flight,
            waiting,
            connected: self.connected.take(),
            ..self.latency.take()
        }
    }
}

/// Adds up the frames of one shard after another. It keeps those that every shard took.
#[derive(Clone, Debug, Default)]
pub struct FrameMerger {
    frames: Option<Vec<ClientFrame>>,
    /// Each group's, over the shards so far.
    clients: Vec<u64>,
}

impl FrameMerger {
    pub fn add(&mut self, sharding: &Sharding, frames: Vec<ClientFrame>) {
        let own = sharding.slots();
        let Some(merged) = &mut self.frames else {
            return (self.frames, self.clients) = (Some(frames), own);
        };
        merged.truncate(merged.iter().zip(&frames).take_while(|it| it.0.at == it.1.at).count());
        for (sum, frame) in merged.iter_mut().zip(frames) {
            add_frame(sum, frame, self.clients.iter().copied().zip(own.iter().copied()));
        }
        self.clients.iter_mut().zip(own).for_each(|(sum, more)| *sum += more);
    }

    pub fn finish(self) -> Vec<ClientFrame> {
        self.frames.unwrap_or_default()
    }
}

/// `clients` are those of each group in the sum so far, and in the frame.
fn add_frame(sum: &mut ClientFrame, frame: ClientFrame, clients: impl Iterator<Item = (u64, u64)>) {
    for ((sum, more), (before, own)) in sum.groups.iter_mut().zip(frame.groups).zip(clients) {
        let weight = own as f64 / (before + own).max(1) as f64;
        let share = |a: Option<f64>, b: Option<f64>| a.zip(b).map(|(a, b)| a + (b - a) * weight);
        *sum = GroupState {
            budget_level: share(sum.budget_level, more.budget_level),
            breakers_open: share(sum.breakers_open, more.breakers_open),
            ..[*sum, more].into_iter().sum()
        };
    }
    let mut returns = BTreeMap::from_iter(std::mem::take(&mut sum.returns));
    for (cell, count) in frame.returns {
        returns.entry(cell).and_modify(|sum| *sum = sum.saturating_add(count)).or_insert(count);
    }
    sum.returns = returns.into_iter().collect();
}
