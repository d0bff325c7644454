//! When a group's clients call of their own accord: once, on a timer, in a loop or in a burst.

use super::call::{Call, Wait};
use crate::model::agenda::Agenda;
use crate::model::settings::{Arrival, GroupSpec};
use crate::units::{Dice, Nanos, Purpose};

/// Keys a client's first call apart from an open loop's numbered calls.
const BY_CLIENT: u64 = 1 << 40;

/// One group's source of calls, but for those of an open loop.
#[derive(Debug)]
pub struct Source {
    group: u8,
    dice: Dice,
    extras: u64,
}

impl Source {
    pub fn new(group: u8, spec: &GroupSpec, seed: Dice, agenda: &mut Agenda<Call>) -> Self {
        let source = Self { group, dice: seed.named(&spec.name), extras: 0 };
        if let Arrival::Once { within }
        | Arrival::Periodic { within, .. }
        | Arrival::Loop { within, .. } = spec.arrival
        {
            for client in 0..spec.count {
                let dice = source.dice.with(BY_CLIENT + u64::from(client));
                source.plan(spec, client, dice, spread(spec.start, within, dice), agenda);
            }
        }
        source
    }

    /// Sees to it that the call after this one will be made.
    #[inline]
    pub fn arrive(&self, spec: &GroupSpec, call: &mut Call, agenda: &mut Agenda<Call>) {
        match spec.arrival {
            Arrival::Loop { .. } => call.looping = true,
            Arrival::Periodic { within, every } => {
                let dice = call.dice.on(Purpose::Think);
                let period = spec.start + (call.due - spec.start).next_multiple(every);
                self.plan(spec, call.client, dice, spread(period, within, dice), agenda);
            }
            _ => {}
        }
    }

    /// Plans a closed loop's next call, now that `ended` is over.
    pub fn think(&self, spec: &GroupSpec, ended: &Call, now: Nanos, agenda: &mut Agenda<Call>) {
        if let Arrival::Loop { think, .. } = spec.arrival {
            let dice = ended.dice.on(Purpose::Think);
            self.plan(
                spec,
                ended.client,
                dice,
                now + think.sample(dice.on(Purpose::Arrival)),
                agenda,
            );
        }
    }

    /// Plans `calls` extra calls, going round the group's clients.
    pub fn burst(
        &mut self,
        spec: &GroupSpec,
        calls: u32,
        from: Nanos,
        within: Nanos,
        agenda: &mut Agenda<Call>,
    ) {
        for _ in 0..if spec.count > 0 { calls } else { 0 } {
            let dice = self.dice.on(Purpose::Extra).with(self.extras);
            let (client, due) =
                ((self.extras % u64::from(spec.count)) as u32, spread(from, within, dice));
            agenda.push(due, Call::new(self.group, client, dice, due, Wait::Extra));
            self.extras += 1;
        }
    }

    /// Randomness that belongs to one client for the whole run.
    pub fn client_dice(&self, client: u32) -> Dice {
        self.dice.on(Purpose::Identity).with(client.into())
    }

    #[inline]
    fn plan(
        &self,
        spec: &GroupSpec,
        client: u32,
        dice: Dice,
        due: Nanos,
        agenda: &mut Agenda<Call>,
    ) {
        if due < spec.until {
            agenda.push(due, Call::new(self.group, client, dice, due, Wait::Arrival));
        }
    }
}

/// A uniform time in `[from, from + within)`.
fn spread(from: Nanos, within: Nanos, dice: Dice) -> Nanos {
    from + Nanos(dice.on(Purpose::Arrival).below(within.0))
}
