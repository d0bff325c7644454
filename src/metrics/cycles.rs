//! What can bring trouble again and again with no fault: a quota's window, or a cron job.

use serde::{Deserialize, Serialize};

use super::objective::FEW_CALLS;
use crate::model::settings::{Arrival, GroupSpec};
use crate::model::timeline::Timeline;
use crate::policy::limit::{LimitRule, LimitSpec};
use crate::units::Nanos;

/// The longest of each that comes round within the run, or else zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycles {
    window: Nanos,
    period: Nanos,
    /// Whether some clients all call once. Such a herd is a fault that no event marks.
    pub has_herd: bool,
}

impl Cycles {
    pub fn of(timeline: &Timeline, duration: Nanos) -> Self {
        let Some(settings) = timeline.settings().last() else { return Self::default() };
        let is_herd = |it: &GroupSpec| {
            matches!(it.arrival, Arrival::Once { .. }) && u64::from(it.count) >= FEW_CALLS
        };
        if settings.groups.iter().any(is_herd) {
            return Self { has_herd: true, ..Self::default() };
        }
        let window = |limit: &LimitSpec| match &limit.rule {
            LimitRule::Quota(quota) => quota.window,
            LimitRule::SlidingWindow(quota) => quota.window,
            _ => Nanos::ZERO,
        };
        let period = |group: &GroupSpec| match group.arrival {
            Arrival::Periodic { every, .. } if u64::from(group.count) >= FEW_CALLS => every,
            _ => Nanos::ZERO,
        };
        let goes_on = settings.groups.iter().filter(|group| group.until >= duration);
        let comes_round = |length: &Nanos| *length < duration;
        Self {
            has_herd: false,
            window: settings.all_limits().map(window).filter(comes_round).max().unwrap_or_default(),
            period: goes_on.map(period).filter(comes_round).max().unwrap_or_default(),
        }
    }

    /// Whether a stretch of this length holds too few rounds for its place in them not to matter.
    pub fn are_long_for(self, stretch: Nanos) -> bool {
        self.window.max(self.period).times(3) > stretch
    }

    /// A window counts only if the limits refused any request.
    pub(super) fn longest(self, refused: u64) -> Nanos {
        if refused > 0 { self.window.max(self.period) } else { self.period }
    }
}
