//! When each of a shard's trials starts. The shards never talk, so each works this out from what
//! they all know: the scenario and the command line.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::engine::live::PRECONNECT_TIMEOUT;
use crate::metrics::VariantId;
use crate::model::settings::{Connection, GroupSpec, Shard};
use crate::scenario::Variant;
use crate::units::Id;
use crate::units::text::seconds;

/// For a trial's last sends and its files, and again for the next trial's first connections.
const MARGIN: Duration = Duration::from_secs(1);
/// The connections that a shard is expected to open in a second.
const CONNECTIONS_PER_SECOND: u64 = 500;

/// What comes between two trials, in this order, before connections are opened.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    /// The time allowed for `--before`; zero without it.
    pub before: Duration,
    pub pause: Duration,
    /// Whether `--source` gives every client a connection of its own.
    pub has_sources: bool,
}

#[derive(Clone, Debug)]
pub struct Timetable {
    pub shard: Shard,
    /// The Unix time of the first trial's time 0.
    start: u64,
    gap: Gap,
    connecting: Duration,
    /// Each variant's duration.
    durations: Vec<Duration>,
}

/// One trial's times.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// The Unix time of its time 0.
    pub epoch: u64,
    /// When the trial before it is over on every shard. `None` for the first.
    pub free_at: Option<SystemTime>,
    set_up_by: SystemTime,
    pub connect_at: SystemTime,
}

impl Timetable {
    pub fn new(shard: Shard, start: u64, gap: Gap, variants: &[Variant]) -> Self {
        let has_own = |group: &&GroupSpec| match group.connection {
            _ if group.handshake_kind().is_some() => true,
            Connection::PerClient => true,
            Connection::Pooled => gap.has_sources,
            Connection::PerAttempt => false,
        };
        let connections = |variant: &Variant| -> u64 {
            variant.settings().groups.iter().filter(has_own).map(|it| u64::from(it.count)).sum()
        };
        let each = variants.iter().map(connections).max().unwrap_or(0) / u64::from(shard.count());
        let connecting = MARGIN + Duration::from_secs(each / CONNECTIONS_PER_SECOND);
        let durations = variants.iter().map(|variant| variant.plan.duration.into()).collect();
        Self { shard, start, gap, connecting: connecting.min(PRECONNECT_TIMEOUT), durations }
    }

    fn lead(&self) -> Duration {
        self.gap.before + self.gap.pause + self.connecting
    }

    /// Whole seconds from the start of a seed's first variant to that of the variant at this place.
    fn offset(&self, variant_id: VariantId) -> u64 {
        let step = |duration: &Duration| (*duration + MARGIN + self.lead()).as_secs_f64().ceil();
        self.durations[..variant_id.index()].iter().map(|duration| step(duration) as u64).sum()
    }

    /// `round` counts the seeds from 0.
    pub fn slot(&self, round: u32, variant_id: VariantId) -> Slot {
        let rounds = u64::from(round) * self.offset(VariantId::new(self.durations.len()));
        let epoch = self.start + rounds + self.offset(variant_id);
        let start = UNIX_EPOCH + Duration::from_secs(epoch);
        Slot {
            epoch,
            free_at: ((round, variant_id) != (0, VariantId::BASELINE)).then(|| start - self.lead()),
            set_up_by: start - self.connecting - self.gap.pause,
            connect_at: start - self.connecting,
        }
    }

    /// The Unix time at which the last of so many seeds ends, in whole seconds.
    pub fn end(&self, seeds: u32) -> u64 {
        let last = VariantId::new(self.durations.len() - 1);
        self.slot(seeds - 1, last).epoch + self.durations[last].as_secs_f64().ceil() as u64
    }
}

impl Slot {
    /// The fault of a `--before` that ended at `ended`, if the other shards did not wait that long.
    pub fn overrun(&self, ended: SystemTime) -> Option<String> {
        let over = seconds(ended.duration_since(self.set_up_by).ok()?.as_secs_f64());
        let option =
            if self.free_at.is_some() { "longer --before-time" } else { "later --start-at" };
        Some(format!("--before ended {over} too late for the pause after it. Give a {option}."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{Overrides, Scenario};

    #[test]
    fn trials_follow_one_another_with_room_for_all_that_comes_between() {
        let text = "duration = '10s'
            clients.a = { arrival = 'once', count = 4000, connection = 'per_client' }
            variants = { long = {}, short.duration = '2.5s' }";
        let scenario = Scenario::parse("test.toml", text, "".into()).unwrap();
        let variants = scenario.resolve(&[], &Overrides::default()).unwrap();
        let [before, pause] = [7, 5].map(Duration::from_secs);
        let gap = Gap { before, pause, has_sources: false };
        let timetable = Timetable::new("3/4".parse().unwrap(), 1000, gap, &variants);
        // 1 s to end, 7 s for the command, 5 s of pause, and 1 s + 1,000 / 500 to connect.
        let starts =
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|it| timetable.slot(it.0, VariantId(it.1)).epoch);
        assert_eq!((starts, timetable.end(2)), ([1000, 1026, 1045, 1071], 1074));
        let (second, at) =
            (timetable.slot(0, VariantId(1)), |time| UNIX_EPOCH + Duration::from_secs(time));
        assert_eq!((second.free_at, second.connect_at), (Some(at(1011)), at(1023)));
        assert_eq!(second.overrun(at(1017)), None);
        assert!(second.overrun(at(1020)).unwrap().starts_with("--before ended 2"));
    }
}
