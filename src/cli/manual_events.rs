//! Turns a key press during a live run into a timeline event, and keeps a scenario that replays it.

use super::common::ResolvedScenario;
use crate::engine::live::TrialStage;
use crate::engine::lock;
use crate::metrics::VariantId;
use crate::model::settings::{Arrival, Settings};
use crate::policy::refusal::RetryAfter;
use crate::results::Folder;
use crate::scenario::refusers::refusers;
use crate::scenario::{Overrides, Patch, Setting, Variant};
use crate::session::Session;
use crate::tui::ManualEvent;
use crate::units::{Id, Nanos};

const REPLAY: &str = "replay.toml";

pub struct EventInjector<'a> {
    pub resolved: &'a ResolvedScenario,
    pub session: &'a Session,
    pub folder: &'a Folder,
    /// Each variant's, with the events injected so far.
    pub overrides: Vec<Overrides>,
    /// The number in the name of the last of them.
    pub last_number: u32,
    pub jittered: bool,
}

impl EventInjector<'_> {
    pub fn inject(&mut self, kind: ManualEvent) -> Result<String, String> {
        if self.session.shard.is_some() {
            return Err("the other shards would not get it".into());
        }
        let live = lock(&self.session.live);
        let visible = live.run.visibility();
        match kind == ManualEvent::Burst {
            true if !visible.calls => {
                return Err("herdsim cannot send a burst from your clients".into());
            }
            false if !visible.server => return Err("herdsim cannot change a real target".into()),
            true | false => {}
        }
        if live.round.0 > 1
            || live.snapshots.iter().any(|snapshot| snapshot.stage == TrialStage::Done)
        {
            return Err("too late: every variant must get the same events".into());
        }
        drop(live);
        let at = self.session.control.earliest_event_time().ok_or("the run has not started")?;
        let before = lock(&self.session.variants).clone();
        let (name, done) = self.describe(kind, settings_at(&before[0], at));
        // A scenario that is itself a replay already has events with such names.
        let is_taken = |number: &u32| {
            let mut marks = before.iter().flat_map(|variant| &variant.plan.marks);
            marks.any(|mark| mark.name == format!("{name}-{number}"))
        };
        let number = (self.last_number + 1..u32::MAX).find(|it| !is_taken(it)).unwrap_or_default();
        let name = format!("{name}-{number}");

        let (mut overrides, mut after) = (Vec::new(), Vec::new());
        for (variant, earlier) in before.iter().zip(&self.overrides) {
            let event = self.event(&name, kind, variant, at, settings_at(&before[0], at));
            let amended = Patch::of("event made by hand", &event).and_then(|event| {
                let amended = earlier.then(event);
                let changed = self.resolved.scenario.variant(&variant.name, &amended)?;
                after.push(changed.judged_by(&variant.idle));
                Ok(amended)
            });
            overrides.push(amended.map_err(|error| error.message().to_string())?);
        }
        for (id, variant) in VariantId::enumerate(&after) {
            self.session.control.replace_timeline(id, &variant.timeline);
        }
        for (shown, variant) in lock(&self.session.live).run.variants.iter_mut().zip(&after) {
            let rows_per_bin = shown.plan.rows_per_bin;
            (shown.plan, shown.scenario) = (variant.plan.clone(), variant.stored());
            shown.plan.set_rows_per_bin(rows_per_bin);
        }
        let names = after.iter().map(|variant| variant.name.as_str());
        let replay = self.resolved.scenario.to_toml(&Vec::from_iter(names.zip(&overrides)));
        (*lock(&self.session.variants), self.overrides) = (after, overrides);
        self.last_number = number;
        self.jittered ^= kind == ManualEvent::ToggleJitter;
        let replay = replay.map_err(|error| error.message().to_string())?;
        self.folder.write(REPLAY, replay.as_bytes()).map_err(|error| error.to_string())?;
        Ok(format!("{done} at {at}"))
    }

    /// The event's name, and what to tell the user.
    fn describe(&self, kind: ManualEvent, baseline: &Settings) -> (&'static str, String) {
        let backend = &baseline.backend().fleet;
        match kind {
            ManualEvent::Kill => (
                "kill",
                format!("{} of {} backends down", down_after_kill(baseline), backend.count),
            ),
            ManualEvent::Revive => ("revive", "all backends up".into()),
            ManualEvent::ToggleStall if backend.stalled => {
                ("resume", "backends working again".into())
            }
            ManualEvent::ToggleStall => ("stall", "backends stalled".into()),
            ManualEvent::Burst => ("burst", "a burst of calls".into()),
            ManualEvent::DropConnections => ("drop", "connections dropped".into()),
            ManualEvent::ToggleJitter if self.jittered => ("fix-hint", "Retry-After fixed".into()),
            ManualEvent::ToggleJitter => ("jitter-hint", "Retry-After jittered".into()),
        }
    }

    /// The event's settings for one variant.
    fn event(
        &self,
        name: &str,
        kind: ManualEvent,
        variant: &Variant,
        at: Nanos,
        baseline: &Settings,
    ) -> Vec<Setting> {
        let settings = settings_at(variant, at);
        let mut event = Vec::new();
        let mut set = |path: &[&str], value: toml_edit::Value| {
            event.push(Setting::new(&[&["events", name], path].concat(), value));
        };
        set(&["at"], at.to_string().into());
        match kind {
            ManualEvent::Kill => {
                set(&["set", "backend", "down"], i64::from(down_after_kill(settings)).into());
            }
            ManualEvent::Revive => set(&["set", "backend", "down"], 0.into()),
            ManualEvent::ToggleStall => {
                set(&["set", "backend", "stalled"], (!baseline.backend().fleet.stalled).into());
            }
            ManualEvent::DropConnections => set(&["drop_connections"], true.into()),
            ManualEvent::Burst => {
                set(&["over"], "250ms".into());
                for group in &settings.groups {
                    let calls = match group.arrival {
                        Arrival::Poisson { per_second } | Arrival::Constant { per_second } => {
                            group.count.max(per_second as u32)
                        }
                        // They call only when they lose their connections.
                        Arrival::Connected => {
                            set(&["drop_connections"], true.into());
                            continue;
                        }
                        _ => group.count,
                    };
                    set(&["burst", &group.name], i64::from(calls).into());
                }
            }
            ManualEvent::ToggleJitter => {
                set(&["fault"], false.into());
                for refuser in refusers(settings).iter().filter(|it| it.waiting_helps()) {
                    let fixed = match refuser.refusal.retry_after {
                        RetryAfter::Between(low, _) => low.ceil_secs().max(1),
                        _ => 5,
                    };
                    let hint = match self.jittered {
                        true => format!("{fixed}s"),
                        false => format!("{fixed}s..{}s", 2 * fixed + 1),
                    };
                    set(&[&["set"], &refuser.keys[..], &["retry_after"]].concat(), hint.into());
                }
            }
        }
        event
    }
}

fn settings_at(variant: &Variant, at: Nanos) -> &Settings {
    let phases = &variant.timeline.phases;
    &phases[phases.partition_point(|phase| phase.at <= at) - 1].settings
}

fn down_after_kill(settings: &Settings) -> u32 {
    (settings.backend().fleet.down + (settings.backend().fleet.count / 10).max(1))
        .min(settings.backend().fleet.count)
}
