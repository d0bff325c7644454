//! Clients lose their connections, and come back.

use super::call::{Call, CallNumbers, Wait};
use super::group::Group;
use super::tally::Observer;
use crate::model::caller::Progress;
use crate::model::request::Request;
use crate::model::settings::{Connection, GroupSpec};
use crate::model::timer_wheel::TimerWheel;
use crate::units::{Amount, Dist, Nanos, Purpose, Share};

impl Group {
    /// The handshake of a connection that exists when the run begins.
    pub fn opening_request(&self, spec: &GroupSpec, index: u8, client: u32) -> Request {
        Request {
            rng: self.source.client_rng(spec, spec.share.slot_of(client - self.first_client)),
            client,
            group: index,
            kind: spec.mix[0].0,
            new_connection: true,
            handshake: true,
            ..Request::default()
        }
    }

    /// A connected client's call comes due, and sleeps until its first attempt.
    pub fn lose_connection(
        &mut self,
        (spec, index): (&GroupSpec, u8),
        client: u32,
        now: Nanos,
        (numbers, timers): (&mut CallNumbers, &mut TimerWheel<Call>),
        observer: &mut impl Observer,
    ) {
        if !self.presence.as_mut().is_some_and(|presence| presence.lose(client, now)) {
            return;
        }
        // Keyed by the client's own count of losses, so that it draws alike in every variant.
        let (own, losses) = (self.source.client_rng(spec, client), self.losses.at(client.into()));
        *losses += 1;
        let rng = own.on(Purpose::Connection).with((*losses).into());
        let mut call = Call::new(index, client, rng, now, Wait::Offline);
        (call.kind, call.number) = (spec.mix[0].0, numbers.take());
        let mut draw = rng.on(Purpose::Arrival);
        if spec.call.retry.as_ref().is_some_and(|retry| retry.default.backoff.jitter_once) {
            draw = own.on(Purpose::Jitter);
            call.progress = Progress::with_jitter(draw);
        }
        self.caller.tally.calls += 1;
        *self.open_calls.at(client.into()) += 1;
        observer.call_arrived(&call);
        let delay = spec.reconnect.unwrap_or(Dist::ZERO).sample(draw);
        timers.push(now + delay.min(spec.call.deadline), call);
    }

    /// The server has closed a share of the connections that are not held, for the `drops`th time.
    /// The idle clients that it hit call again, if the group has `reconnect`.
    pub fn lose_idle_connections(
        &mut self,
        (spec, index): (&GroupSpec, u8),
        share: Share,
        drops: u64,
        now: Nanos,
        timers: &mut TimerWheel<Call>,
    ) {
        let calls_again = self.presence.is_none() && (spec.start..spec.until).contains(&now);
        let delay = spec.reconnect.filter(|_| calls_again);
        if spec.connection == Connection::Pooled {
            let idle = self.idle_connections.at(0);
            *idle -= Amount::Share(share).of(*idle);
        }
        if delay.is_none() && spec.connection != Connection::PerClient {
            return;
        }
        for client in share.evenly_of(0..spec.slots()) {
            if spec.connection == Connection::PerClient {
                self.idle_connections.forget(client.into());
            }
            let Some(delay) = delay.filter(|_| *self.open_calls.at(client.into()) == 0) else {
                continue;
            };
            *self.open_calls.at(client.into()) = 1;
            let rng = self.source.client_rng(spec, client).on(Purpose::Connection).with(drops);
            let due = now + delay.sample(rng.on(Purpose::Arrival));
            let kind = self.first_kind(spec, client).or(spec.reconnect_kind);
            let kind = kind.unwrap_or_else(|| spec.draw_kind(rng));
            timers.push(due, Call { kind, ..Call::new(index, client, rng, due, Wait::Reconnect) });
        }
    }
}
