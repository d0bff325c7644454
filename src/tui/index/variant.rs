//! Queries on one variant's data, up to the playback position.

use std::borrow::Cow;
use std::ops::{Deref, Range};

use super::{Bands, Distribution, Load, RunIndex, Traffic, VariantIndex};
use crate::engine::live::{TrialStage, VariantSnapshot};
use crate::metrics::{ClientBin, ClientFrame, FleetFrame, Height, ServiceBin, VariantRun, Wave};
use crate::model::server::ServerState;
use crate::policy::outcome::Outcome;
use crate::units::Nanos;

pub struct VariantView<'a> {
    pub number: usize,
    variant: &'a VariantRun,
    pub now: Nanos,
    /// Whether `now` is as far as the variant has got.
    pub is_latest: bool,
    index: &'a VariantIndex,
    snapshot: Option<&'a VariantSnapshot>,
}

impl Deref for VariantView<'_> {
    type Target = VariantRun;

    fn deref(&self) -> &VariantRun {
        self.variant
    }
}

/// Retries that are due in a span of time.
#[derive(Default)]
pub struct Returns {
    pub count: f64,
    pub per_second: f64,
}

impl<'a> VariantView<'a> {
    /// Variant `number` as it stood at `head`, or as it stands.
    pub(super) fn new(run: &'a RunIndex, number: usize, head: Option<Nanos>) -> Self {
        let (variant, index) = (&run.run.variants[number], &run.indexes[number]);
        let (bin, end) = (variant.plan.bin, variant.recorded());
        let now = head.filter(|head| *head < end).map_or(end, |head| bin.times(head.0 / bin.0));
        Self {
            number,
            variant,
            now,
            is_latest: now == end,
            index,
            snapshot: run.snapshots.get(number),
        }
    }

    /// Why there is nothing to show, if there is not.
    pub fn empty_reason(&self) -> Option<&'static str> {
        match self.snapshot.map(|snapshot| snapshot.stage) {
            _ if !self.series.clients.is_empty() => None,
            Some(TrialStage::Running) => None,
            Some(TrialStage::Waiting) => Some("waiting to start"),
            Some(TrialStage::Pausing) => Some("pausing, to let the server settle"),
            Some(TrialStage::Connecting) => Some("opening connections"),
            _ => Some("did not start"),
        }
    }

    pub fn so_far(&self) -> Range<Nanos> {
        Nanos::ZERO..self.now
    }

    fn bins(&self, span: &Range<Nanos>) -> Range<usize> {
        let bins = self.plan.bins_in(span);
        bins.start..bins.end.min(self.plan.bins_in(&self.so_far()).end)
    }

    /// The time that the figures for `span` really cover; `None` if it is still to come.
    pub fn recorded_part(&self, span: &Range<Nanos>) -> Option<Range<Nanos>> {
        let (bins, start) = (self.bins(span), |bin| self.plan.bin.times(bin as u64));
        (!bins.is_empty()).then(|| start(bins.start)..start(bins.end).min(self.now))
    }

    /// A count in one bin, as a rate.
    pub fn per_second(&self, count: f64) -> f64 {
        count / self.plan.bin.secs()
    }

    pub fn traffic(&self, span: &Range<Nanos>) -> Traffic {
        self.index.traffic.over(&self.variant.series.clients, self.bins(span))
    }

    pub fn load(&self, span: &Range<Nanos>) -> Load {
        self.index.load.over(&self.variant.series.server, self.bins(span))
    }

    pub fn bands(&self, span: &Range<Nanos>) -> Bands {
        self.index.bands.over(&self.variant.series.clients, self.bins(span))
    }

    /// The services' rows for each bin of `span`.
    pub fn services(&self, span: &Range<Nanos>) -> &'a [Vec<ServiceBin>] {
        let (all, bins) = (&self.variant.series.services, self.bins(span));
        all.get(bins.start..bins.end.min(all.len())).unwrap_or_default()
    }

    fn last_bin<T>(&self, bins: &'a [T], by: Nanos) -> Option<&'a T> {
        bins[..self.bins(&(Nanos::ZERO..by)).end.min(bins.len())].last()
    }

    pub fn clients_at(&self, time: Nanos) -> Option<&'a ClientBin> {
        self.last_bin(&self.variant.series.clients, time)
    }

    pub fn has_connected_clients(&self) -> bool {
        self.plan.objectives.iter().any(|objective| objective.handshakes)
    }

    pub fn server_at(&self, time: Nanos) -> Option<&'a ServerState> {
        self.last_bin(&self.variant.series.server, time)
    }

    fn snapshot_at(&self, time: Nanos) -> Option<&'a VariantSnapshot> {
        self.snapshot.filter(|snapshot| time >= self.now && snapshot.stage == TrialStage::Running)
    }

    /// The last frame kept by `time`. Frames are rarer than bins, so it says when it was taken.
    pub fn client_frame(&self, time: Nanos) -> Option<&'a ClientFrame> {
        let kept =
            last_by(&self.variant.series.client_frames, |frame| frame.at <= time.min(self.now));
        self.snapshot_at(time).map(|snapshot| &snapshot.clients).or(kept)
    }

    pub fn fleet_frame(&self, time: Nanos) -> Option<&'a FleetFrame> {
        let kept =
            last_by(&self.variant.series.fleet_frames, |frame| frame.at <= time.min(self.now));
        self.snapshot_at(time).map(|snapshot| &snapshot.fleet).or(kept)
    }

    /// The retries that sleeping clients have scheduled within `span`: how many, and their rate
    /// at its peak or on average.
    pub fn returns(&self, span: &Range<Nanos>, height: Height) -> Returns {
        let Some(frame) = self.client_frame(self.now).filter(|_| span.end > self.now) else {
            return Returns::default();
        };
        let step = self.plan.return_step();
        let from_time = |time: Nanos| time.0.div_ceil(step.0);
        let end = from_time(span.end);
        let cells = from_time(span.start).min(end - 1).max(from_time(self.now))..end;
        let first = frame.returns.partition_point(|cell| u64::from(cell.0) < cells.start);
        let within = frame.returns[first..].iter().take_while(|cell| u64::from(cell.0) < end);
        let (count, peak) = within.fold((0.0, 0f64), |(count, peak), cell| {
            (count + f64::from(cell.1), peak.max(cell.1.into()))
        });
        let typical = match height {
            Height::Peak => peak,
            Height::Mean => count / end.saturating_sub(cells.start).max(1) as f64,
        };
        Returns { count, per_second: typical / step.secs() }
    }

    pub fn waves(&self) -> &'a [Wave] {
        &self.index.waves[..self.index.waves.partition_point(|wave| wave.end <= self.now)]
    }

    /// The latency of the calls that have succeeded. Before the end, only the bands can tell.
    pub fn calls(&self) -> Cow<'a, Distribution> {
        match self.is_latest {
            true => Cow::Borrowed(
                self.index.calls.get_or_init(|| Distribution::of(&self.variant.latency.calls)),
            ),
            false => Cow::Owned(Distribution::of_bands(&self.bands(&self.so_far()))),
        }
    }

    /// The latency of attempts by outcome. It is not kept over time, so it is always the latest.
    pub fn attempts(&self) -> &'a [(Outcome, Distribution)] {
        self.index.attempts.get_or_init(|| {
            let all = self.variant.latency.attempts.iter();
            all.map(|(outcome, latency)| (*outcome, Distribution::of(latency))).collect()
        })
    }
}

fn last_by<T>(sorted: &[T], is_early: impl Fn(&T) -> bool) -> Option<&T> {
    sorted[..sorted.partition_point(is_early)].last()
}
