//! Records the server's side of a trial.

use super::service_recorder::ServiceRecorder;
use super::{FleetFrame, Plan, Series, ServerStats};
use crate::model::server::{Server, ServerState};
use crate::units::Nanos;

/// Instances kept in a frame, at most: more than a terminal can show.
const FRAME_INSTANCES: usize = 1000;

#[derive(Debug)]
pub struct ServerRecorder {
    plan: Plan,
    next_mark: Nanos,
    bin_start: Nanos,
    at_bin_start: ServerState,
    services: ServiceRecorder,
    series: Series,
}

impl ServerRecorder {
    pub fn new(plan: &Plan) -> Self {
        Self {
            plan: plan.clone(),
            next_mark: plan.bin_end(Nanos::ZERO),
            bin_start: Nanos::ZERO,
            at_bin_start: ServerState::default(),
            services: ServiceRecorder::new(plan),
            series: Series::default(),
        }
    }

    /// When [`Self::mark`] must next be called, before anything that happens at that time.
    #[inline]
    pub fn next_mark(&self) -> Nanos {
        self.next_mark
    }

    pub fn mark(&mut self, server: &mut Server) {
        let now = self.next_mark;
        self.close_bin(server, now);
        if now.0.is_multiple_of(self.plan.frame_step().0) {
            self.series.fleet_frames.push(Self::frame(server, now));
        }
        self.next_mark =
            if now < self.plan.duration { self.plan.bin_end(now) } else { Nanos::NEVER };
    }

    pub fn frame(server: &Server, now: Nanos) -> FleetFrame {
        let all = server.instances();
        let sample: Vec<_> =
            all.iter().step_by(all.len().div_ceil(FRAME_INSTANCES).max(1)).collect();
        let runs = sample.chunk_by(|a, b| a == b).map(|run| (*run[0], run.len() as u32));
        FleetFrame { at: now, instances: runs.collect() }
    }

    /// The bins and frames closed since this was last called.
    pub fn take_series(&mut self) -> Series {
        std::mem::take(&mut self.series)
    }

    pub fn so_far(&self, server: &mut Server, now: Nanos) -> ServerStats {
        with_totals(self.services.so_far(server, now), server, now)
    }

    /// Ends the trial at `now`, with all marks up to then made.
    pub fn finish(mut self, server: &mut Server, now: Nanos) -> (ServerStats, Series) {
        if now > self.bin_start || server.state(now).tally != self.at_bin_start.tally {
            self.close_bin(server, now);
        }
        if self.series.fleet_frames.last().is_none_or(|frame| frame.at < now) {
            self.series.fleet_frames.push(Self::frame(server, now));
        }
        (with_totals(self.services.finish(server, now), server, now), self.series)
    }

    fn close_bin(&mut self, server: &mut Server, now: Nanos) {
        let state = server.state(now);
        let before = std::mem::replace(&mut self.at_bin_start, state);
        self.bin_start = now;
        self.series.services.extend(self.services.close_bin(server, now));
        self.series.server.push(ServerState {
            tally: state.tally - before.tally,
            work: state.work - before.work,
            ..state
        });
    }
}

fn with_totals(services: ServerStats, server: &mut Server, now: Nanos) -> ServerStats {
    let (layers, limits) = (server.layer_counts(), server.limit_counts());
    ServerStats {
        totals: server.state(now),
        connection_skew: server.connection_skew(),
        duplicates: server.duplicates(),
        layers,
        limits,
        ..services
    }
}
