//! Records the clients' side of a trial. Memory follows bins and clients, never attempts.

use super::call_log::{CallLog, tick_length};
use super::calls::{Calls, Parts};
use super::latency::{Latencies, Latency, LatencyCounts};
use super::per_client::{ClientSummary, Fairness, most_throttled, most_throttled_of};
use super::segment_recorder::{OpenBin, SegmentRecorder};
use super::stretch::StretchRecorder;
use super::{ClientFrame, ClientStats, GroupStats, Plan, Recording, Segment, Series, Sharding};
use crate::model::clients::{Call, Clients, GroupState, Observer};
use crate::policy::outcome::{CallResult, Outcome};
use crate::policy::reply::Reply;
use crate::policy::retry::GiveUp;
use crate::units::Nanos;

/// One attempt. It has no end if the run stopped first.
#[derive(Clone, Copy, Debug)]
pub struct AttemptRow {
    pub group: u8,
    pub client: u32,
    pub call: u32,
    pub attempt: u32,
    pub sent: Nanos,
    pub end: Option<(Nanos, Outcome)>,
}

/// Takes every attempt, for `--attempts`.
pub type AttemptLog = Box<dyn FnMut(&AttemptRow) + Send>;

pub struct ClientRecorder {
    plan: Plan,
    next_mark: Nanos,
    /// When the call logs' tick ends. Only a shard marks that.
    tick_end: Nanos,
    bin_start: Nanos,
    bin: OpenBin,
    series: Series,
    attempt_latency: Vec<(Outcome, LatencyCounts)>,
    parts: Vec<PartRecorder>,
    /// Each part's place, by group and then by kind.
    places: Vec<u16>,
    kinds: usize,
    /// Only where there are several groups, and one kind.
    group_bins: Vec<OpenBin>,
    /// Only where there are several kinds.
    segments: Vec<SegmentRecorder>,
    stretches: Vec<StretchRecorder>,
    return_step: Nanos,
    returns: Vec<u32>,
    peak_attempts: u64,
    peak_retries: u64,
    tenths_ended: u64,
    log: Option<AttemptLog>,
    /// Whether it has a log, segments or stretches, which most runs do not.
    has_details: bool,
}

/// One group's calls of one kind.
struct PartRecorder {
    latency: LatencyCounts,
    last_success: Option<Nanos>,
    oldest_open: Nanos,
    calls: CallLog,
}

impl AttemptRow {
    #[inline]
    fn of(call: &Call, sent: Nanos, end: Option<(Nanos, Outcome)>) -> Self {
        Self {
            group: call.group,
            client: call.client,
            call: call.number,
            attempt: call.attempts,
            sent,
            end,
        }
    }
}

impl Observer for ClientRecorder {
    #[inline]
    fn attempt_ended(&mut self, call: &Call, sent: Nanos, now: Nanos, outcome: Outcome) {
        self.attempt_latency(outcome, now - sent);
        self.in_detail(move |it| {
            it.log
                .iter_mut()
                .for_each(|log| log(&AttemptRow::of(call, sent, Some((now, outcome)))));
            it.by_kind(call, SegmentRecorder::attempt_ended);
            it.stretches.iter_mut().for_each(|it| it.attempt_ended(call, outcome));
        });
    }

    #[inline]
    fn call_arrived(&mut self, call: &Call) {
        self.part(call.group, call.kind).calls.arrived(call.due);
        self.in_detail(move |it| {
            it.by_kind(call, SegmentRecorder::call_arrived);
            it.stretches.iter_mut().for_each(|it| it.call_arrived(call));
        });
    }

    #[inline(always)]
    fn call_ended(&mut self, call: &Call, now: Nanos, result: CallResult) {
        self.part(call.group, call.kind).calls.ended(call.due, now, result);
        if result.is_success() {
            self.success_of(call.group, call.kind, call.due, now);
        }
        self.in_detail(move |it| {
            if result.is_success() {
                it.by_kind(call, |it| it.succeeded(now - call.due));
            }
            it.stretches.iter_mut().for_each(|it| it.call_ended(call, now, result));
        });
    }

    #[inline]
    fn attempt_sent(&mut self, call: &Call) {
        self.in_detail(move |it| it.by_kind(call, |it| it.attempt_sent(call)));
    }

    #[inline]
    fn attempt_failed(&mut self, call: &Call, reply: &Reply, backed_off: bool) {
        self.in_detail(move |it| it.by_kind(call, |it| it.attempt_failed(reply, backed_off)));
    }

    #[inline]
    fn gave_up(&mut self, call: &Call, reason: GiveUp) {
        self.in_detail(move |it| it.by_kind(call, |it| it.gave_up(call, reason)));
    }

    #[inline]
    fn retry_scheduled(&mut self, at: Nanos) {
        if let Some(count) = self.returns.get_mut((at.0 / self.return_step.0) as usize) {
            *count = count.saturating_add(1);
        }
    }
}

impl ClientRecorder {
    pub fn new(plan: &Plan, log: Option<AttemptLog>) -> Self {
        let part = |part: Segment| PartRecorder {
            latency: LatencyCounts::default(),
            last_success: None,
            oldest_open: Nanos::ZERO,
            calls: CallLog::new(&part.objective, plan.duration),
        };
        let (groups, kinds) = (plan.groups.len(), plan.kinds.len().max(1));
        let mut places = Vec::from_iter((0..groups * kinds).map(|place| (place / kinds) as u16));
        for (segment, place) in plan.segments.iter().zip(0..) {
            places[segment.group * kinds + segment.kind] = place;
        }
        let group_bins = if groups > 1 && plan.segments.is_empty() { groups } else { 0 };
        let tick_end = plan.sharding.as_ref().map_or(Nanos::NEVER, |_| tick_length(plan.duration));
        Self {
            plan: plan.clone(),
            next_mark: plan.bin_end(Nanos::ZERO).min(end_of_tenth(plan, 1)).min(tick_end),
            tick_end,
            bin_start: Nanos::ZERO,
            bin: OpenBin::new(plan),
            series: Series::default(),
            attempt_latency: Vec::new(),
            parts: plan.each_part().map(part).collect(),
            places,
            kinds,
            group_bins: (0..group_bins).map(|_| OpenBin::new(plan)).collect(),
            segments: plan.segments.iter().map(|it| SegmentRecorder::new(plan, it)).collect(),
            stretches: plan.stretches.iter().map(|it| StretchRecorder::new(*it, plan)).collect(),
            return_step: plan.return_step(),
            returns: vec![0; plan.duration.0.div_ceil(plan.return_step().0) as usize],
            peak_attempts: 0,
            peak_retries: 0,
            tenths_ended: 0,
            has_details: log.is_some() || !plan.segments.is_empty() || !plan.stretches.is_empty(),
            log: match &plan.sharding {
                Some(sharding) => log.map(|log| with_client_numbers(log, sharding.clone())),
                None => log,
            },
        }
    }

    /// Keeps the work on details out of the way of a run that has none.
    #[inline(always)]
    fn in_detail(&mut self, record: impl FnOnce(&mut Self)) {
        #[inline(never)]
        fn apart(recorder: &mut ClientRecorder, record: impl FnOnce(&mut ClientRecorder)) {
            record(recorder);
        }
        if self.has_details {
            apart(self, record);
        }
    }

    #[inline(always)]
    fn place(&self, group: u8, kind: u8) -> usize {
        self.places[usize::from(group) * self.kinds + usize::from(kind)].into()
    }

    #[inline(always)]
    fn part(&mut self, group: u8, kind: u8) -> &mut PartRecorder {
        let place = self.place(group, kind);
        &mut self.parts[place]
    }

    #[inline(always)]
    fn by_kind(&mut self, call: &Call, record: impl FnOnce(&mut SegmentRecorder)) {
        let place = self.place(call.group, call.kind);
        if let Some(segment) = self.segments.get_mut(place) {
            record(segment);
        }
    }

    /// When [`Self::mark`] must next be called, before anything that happens at that time.
    #[inline]
    pub fn next_mark(&self) -> Nanos {
        self.next_mark
    }

    #[inline]
    pub fn attempt(&mut self, row: &AttemptRow) {
        if let Some((now, outcome)) = row.end {
            self.attempt_latency(outcome, now - row.sent);
        }
        if let Some(log) = &mut self.log {
            log(row);
        }
    }

    #[inline(always)]
    fn attempt_latency(&mut self, outcome: Outcome, latency: Nanos) {
        match self.attempt_latency.iter_mut().find(|known| known.0 == outcome) {
            Some((_, counts)) => counts.record(latency),
            None => self.first_of(outcome).record(latency),
        };
    }

    #[cold]
    fn first_of(&mut self, outcome: Outcome) -> &mut LatencyCounts {
        &mut self.attempt_latency.push_mut((outcome, LatencyCounts::default())).1
    }

    /// For a recorder that does not tell kinds apart.
    #[inline(always)]
    pub fn success(&mut self, group: u8, due: Nanos, now: Nanos) {
        self.success_of(group, 0, due, now);
    }

    #[inline(always)]
    fn success_of(&mut self, group: u8, kind: u8, due: Nanos, now: Nanos) {
        let part = self.part(group, kind);
        part.latency.record(now - due);
        part.last_success = Some(now);
        self.bin.latency.record(now - due);
        if let Some(bin) = self.group_bins.get_mut(usize::from(group)) {
            bin.latency.record(now - due);
        }
    }

    pub fn mark(&mut self, clients: &mut Clients) {
        let now = self.next_mark;
        self.mark_with(match now.0.is_multiple_of(self.plan.frame_step().0) {
            true => clients.group_states(now),
            // Only a frame shows the budgets and breakers, which are slow to look at.
            false => clients.counts().collect(),
        });
    }

    pub fn mark_with(&mut self, groups: Vec<GroupState>) {
        let now = self.next_mark;
        while end_of_tenth(&self.plan, self.tenths_ended + 1) <= now && self.tenths_ended < 10 {
            self.logs().for_each(CallLog::end_tenth);
            self.tenths_ended += 1;
        }
        if now == self.tick_end {
            self.logs().for_each(CallLog::end_tick);
            self.tick_end = now + tick_length(self.plan.duration);
        }
        if now == self.plan.bin_end(self.bin_start) {
            self.close_bin(now, &groups);
            if now.0.is_multiple_of(self.plan.frame_step().0) {
                self.series.client_frames.push(self.frame(groups, now));
            }
        }
        let tenth_end = end_of_tenth(&self.plan, self.tenths_ended + 1);
        self.next_mark = match now < self.plan.duration {
            true => self.plan.bin_end(now).min(tenth_end).min(self.tick_end),
            false => Nanos::NEVER,
        };
    }

    fn logs(&mut self) -> impl Iterator<Item = &mut CallLog> {
        self.parts.iter_mut().map(|part| &mut part.calls)
    }

    pub fn frame(&self, groups: Vec<GroupState>, now: Nanos) -> ClientFrame {
        let first = now.0.div_ceil(self.return_step.0) as usize;
        let ahead = (0..).zip(self.returns.iter().copied()).skip(first);
        ClientFrame { at: now, groups, returns: ahead.filter(|cell| cell.1 > 0).collect() }
    }

    /// The bins and frames closed since this was last called.
    pub fn take_series(&mut self) -> Series {
        std::mem::take(&mut self.series)
    }

    /// The statistics so far, without those that need a look at every client. `sizes` are the groups'.
    pub fn so_far(&self, frame: &ClientFrame, sizes: &[u64]) -> (ClientStats, Latencies) {
        let counts: Vec<GroupState> = match self.segments.is_empty() {
            true => frame.groups.clone(),
            false => self.segments.iter().map(|it| it.state(&frame.groups)).collect(),
        };
        let calls = |(state, part): (&GroupState, &PartRecorder)| Calls {
            counts: GroupStats {
                tally: state.tally,
                unfinished: state.tally.calls - state.tally.succeeded - state.tally.gave_up,
                unfinished_attempts: state.in_flight,
                last_success: part.last_success,
                oldest_open: part.oldest_open,
                connections: state.connections,
                ..GroupStats::default()
            },
            latency: Latency::from(&part.latency),
        };
        let each = Vec::from_iter(counts.iter().zip(&self.parts).map(calls));
        let parts = Parts { plan: &self.plan, parts: &each, sizes };
        let mut latency =
            Latencies { calls: parts.together(|_| true).latency, ..Latencies::default() };
        for (outcome, counts) in &self.attempt_latency {
            *latency.of_attempts(*outcome) = counts.into();
        }
        let of_group = |group| parts.together(|part| part.group == group).latency;
        let recording = self.plan.sharding.as_ref().map(|_| Recording {
            groups: (0..sizes.len()).map(of_group).collect(),
            segments: each.iter().take(self.segments.len()).map(|it| it.latency.clone()).collect(),
            stretches: self.stretches.iter().map(StretchRecorder::latency).collect(),
            ..Recording::default()
        });
        let stats = ClientStats {
            elapsed: frame.at,
            peak_attempts: self.peak_attempts,
            peak_retries: self.peak_retries,
            recording: recording.map(Box::new),
            ..parts.stats()
        };
        (stats, latency)
    }

    /// Closes the last bin, which ends with `frame`.
    pub fn close(&mut self, frame: &ClientFrame) {
        if frame.at > self.bin_start || frame.totals().tally != self.bin.at_start {
            self.close_bin(frame.at, &frame.groups);
        }
        if self.series.client_frames.last().is_none_or(|last| last.at < frame.at) {
            self.series.client_frames.push(frame.clone());
        }
    }

    /// Ends the trial at `now`, with all marks up to then made.
    pub fn finish(mut self, mut clients: Clients, now: Nanos) -> (ClientStats, Latencies, Series) {
        let frame = self.frame(clients.group_states(now), now);
        self.close(&frame);
        clients
            .in_flight()
            .for_each(|(call, sent)| self.attempt(&AttemptRow::of(call, sent, None)));
        let mut open = vec![0; self.plan.groups.len()];
        for call in clients.open_calls() {
            open[usize::from(call.group)] += 1;
            let part = self.part(call.group, call.kind);
            part.oldest_open = part.oldest_open.max(now - call.due);
            part.calls.left_open(call.due, now);
        }
        for (segment, part) in self.plan.each_part().zip(&mut self.parts) {
            let presence = clients.presence(segment.group).filter(|_| segment.objective.handshakes);
            if let Some((harm, presence)) = part.calls.harm.as_mut().zip(presence) {
                harm.count_by_client(presence);
            }
        }
        let settings = clients.settings().clone();
        let sizes: Vec<u64> = settings.groups.iter().map(|group| group.slots().into()).collect();
        let (mut stats, latency) = self.so_far(&frame, &sizes);
        stats.stretches = self.stretches.iter().map(StretchRecorder::finish).collect();
        stats.logs = self.parts.into_iter().map(|part| part.calls).collect();
        // Counted where they really are, so that a lost call cannot hide in a subtraction.
        stats.all.unfinished = open.iter().sum();
        stats.groups.iter_mut().zip(open).for_each(|(group, open)| group.unfinished = open);
        let records = clients.finish();
        for (group, records) in stats.groups.iter_mut().zip(&records) {
            group.fairness = Fairness::of(records.iter()).index();
        }
        stats.all.fairness = match stats.groups.as_slice() {
            [only] => only.fairness,
            _ => Fairness::of(records.iter().flatten()).index(),
        };
        let groups = || settings.groups.iter().map(|spec| spec.share).zip(&records);
        let candidates = groups().map(|(share, records)| most_throttled_of(share, records));
        stats.most_throttled = most_throttled(&self.plan.groups, candidates);
        if let Some(recording) = &mut stats.recording {
            recording.clients = groups().map(|it| ClientSummary::of(it.0, it.1)).collect();
            recording.logs.clone_from(&stats.logs);
        }
        (stats, latency, self.series)
    }

    fn close_bin(&mut self, now: Nanos, groups: &[GroupState]) {
        let bin = self.bin.close(&groups.iter().copied().sum());
        self.bin_start = now;
        self.peak_attempts = self.peak_attempts.max(bin.tally.attempts);
        self.peak_retries = self.peak_retries.max(bin.tally.retries);
        self.series.clients.push(bin);
        let of_groups = self.group_bins.iter_mut().zip(groups).map(|(bin, state)| bin.close(state));
        let of_groups = Vec::from_iter(of_groups);
        let of_segments = Vec::from_iter(self.segments.iter_mut().map(|it| it.close_bin(groups)));
        self.series.segments.extend((!of_segments.is_empty()).then_some(of_segments));
        self.series.groups.extend((!of_groups.is_empty()).then_some(of_groups));
    }
}

/// A shard's model knows its clients by slot.
fn with_client_numbers(mut log: AttemptLog, sharding: Sharding) -> AttemptLog {
    Box::new(move |row| {
        let client = sharding.groups[usize::from(row.group)].share.client(row.client);
        log(&AttemptRow { client, ..*row })
    })
}

fn end_of_tenth(plan: &Plan, tenth: u64) -> Nanos {
    Nanos((plan.duration.0 * tenth).div_ceil(10))
}
