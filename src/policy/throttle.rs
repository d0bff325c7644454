//! Limits that a client puts on its own sending.

use super::budget::Scope;
use super::keyed::Keyed;
use super::window::Window;
use crate::units::{KeyedRng, Nanos, Purpose};

#[derive(Clone, Debug, PartialEq)]
pub enum ThrottleRule {
    /// Drops attempts locally once they exceed `k` times what the server accepts
    /// (Google's SRE book, chapter 21).
    Adaptive { k: f64, window: Nanos },
    /// Makes attempts wait their turn: one each `gap`, after a burst.
    Rate { gap: Nanos, burst: u32 },
    /// The same for their costs. One that costs more than the burst goes once all of that is there,
    /// and those after it wait out the rest.
    CostRate { per_second: f64, burst: u32 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ThrottleSpec {
    pub scope: Scope,
    pub rule: ThrottleRule,
}

#[derive(Debug, Default)]
struct History {
    requests: Window,
    accepts: Window,
}

#[derive(Debug, Default)]
pub struct Throttle {
    history: Keyed<History>,
    /// When all the turns given out so far will have been earned back.
    reserved_until: Keyed<Nanos>,
}

impl Throttle {
    /// When an attempt that is ready now may be sent, or `None` if it is dropped. A turn at or
    /// after `deadline` is not reserved, as nothing will be sent in it.
    pub fn turn(
        &mut self,
        spec: &ThrottleSpec,
        client: u32,
        cost: u32,
        now: Nanos,
        deadline: Nanos,
        rng: KeyedRng,
    ) -> Option<Nanos> {
        let key = spec.scope.key(client);
        // How long the attempt takes to earn, and how far ahead of the earnings it may go.
        let (takes, lead) = match spec.rule {
            ThrottleRule::Adaptive { k, window } => {
                let history = self.history.at(key);
                let requests = history.requests.count(now, window) as f64;
                let accepts = history.accepts.count(now, window) as f64;
                if rng.on(Purpose::Throttle).unit() < (requests - k * accepts) / (requests + 1.0) {
                    history.requests.add(now, window);
                    return None;
                }
                return Some(now);
            }
            ThrottleRule::Rate { gap, burst } => (gap, gap.times(burst.into())),
            ThrottleRule::CostRate { per_second, burst } => {
                let time = |amount: u32| Nanos::from_secs_f64(f64::from(amount) / per_second);
                (time(cost), time(burst.max(cost)))
            }
        };
        let reserved = self.reserved_until.at(key);
        let until = (*reserved).max(now) + takes;
        let turn = (until - lead).max(now);
        if turn < deadline {
            *reserved = until;
        }
        Some(turn)
    }

    pub fn prefetch(&self, clients: &[u32]) {
        self.history.prefetch_with(clients, |it| {
            it.requests.prefetch();
            it.accepts.prefetch();
        });
        self.reserved_until.prefetch(clients);
    }

    /// Attempts count when they end: one in flight has not been rejected.
    pub fn record(&mut self, spec: &ThrottleSpec, client: u32, accepted: bool, now: Nanos) {
        if let ThrottleRule::Adaptive { window, .. } = spec.rule {
            let history = self.history.at(spec.scope.key(client));
            history.requests.add(now, window);
            if accepted {
                history.accepts.add(now, window);
            }
        }
    }
}
