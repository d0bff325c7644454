//! A handshake that succeeds leaves its connection on the instance that served it, until one side
//! closes it. The balancer counts it as open all that time.

use super::job::{Job, JobState, NOWHERE, Parent, Stage};
use super::state::{Output, Server, Service, Timer};
use crate::model::slab::Handle;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::{Nanos, Purpose, Share};

/// Closed connections that the engine is told of in one step, so that outputs stay few.
const REPORTED_AT_ONCE: usize = 1024;
/// A connection that exists at the start is taken to have been renewed for this many lifetimes.
const LIFETIMES_BEFORE: f64 = 8.0;

impl Server {
    /// Takes on a connection that exists when the run begins. The instances get them in turn, and
    /// they are of every age. `None` if no instance has room.
    pub fn adopt(&mut self, now: Nanos, client: u32) -> Option<Handle> {
        let Service { spec, fleet, .. } = &self.services[self.settings.backend_id()];
        let (count, first) = (spec.fleet.count, self.connections.next_to_adopt);
        let room = u64::from(fleet.alive) * u64::from(spec.fleet.max_connections.0);
        if self.connections.count() as u64 >= room {
            return None;
        }
        let mut in_turn = (first..first + count).map(|index| index % count);
        let instance = in_turn.find(|index| fleet.instances[*index as usize].alive)?;
        self.connections.next_to_adopt = instance + 1;
        let mut rng = self.rng.on(Purpose::Connection).with(client.into());
        let left = spec.fleet.connection_lifetime.map(|lifetime| {
            let (age, mut lived) =
                (lifetime.mean().scaled(LIFETIMES_BEFORE + rng.unit()), Nanos::ZERO);
            while lived <= age {
                rng = rng.with(lived.0);
                lived += lifetime.sample(rng);
            }
            lived - age
        });
        Some(self.hold(client, instance, left.map(|left| now + left)))
    }

    /// A connection has been closed by its client. One that is closed already is ignored.
    pub fn hang_up(&mut self, _now: Nanos, connection: Handle) {
        self.release(connection);
    }

    /// A handshake has succeeded. Its job stays while the reply travels, as its client may yet leave.
    #[inline(never)]
    pub(super) fn end_handshake(&mut self, id: Handle, reply: &Reply, now: Nanos) {
        if self.settings.latency.is_zero() {
            return self.connect_client(id, *reply, now);
        }
        let job = &mut self.jobs[id];
        (job.state, job.stage, job.counted) = (JobState::Moving, Stage::Front, false);
        let delay = self.settings.latency.sample(job.request.rng.on(Purpose::Inbound));
        self.timers.set(now + delay, Timer::ReachedService(self.to_services.insert((id, *reply))));
    }

    /// The reply to a handshake reaches its client.
    pub(super) fn connect_client(&mut self, id: Handle, reply: Reply, now: Nanos) {
        let Some(&mut Job { parent: Parent::Client(ticket), request, instance, .. }) =
            self.jobs.discard(id)
        else {
            return;
        };
        let Service { spec, fleet, .. } = &self.services[self.settings.backend_id()];
        // The instance may have stopped, or filled up, while the reply was on its way.
        let can_hold = instance < spec.fleet.count
            && fleet.instances[instance as usize].alive
            && self.connections.of(instance).len() < spec.fleet.max_connections.0 as usize;
        let output = if request.handshake && can_hold {
            let rng = request.rng.on(Purpose::Connection);
            let ends = spec.fleet.connection_lifetime.map(|lifetime| now + lifetime.sample(rng));
            let connection = self.hold(request.client, instance, ends);
            Output::Connected { ticket, reply, connection }
        } else {
            Output::Reply { ticket, reply: Reply::new(Outcome::Reset) }
        };
        self.outputs.push(output);
    }

    /// Closes a connection from the server's side.
    pub(super) fn close(&mut self, connection: Handle, now: Nanos) {
        let Some(client) = self.release(connection) else { return };
        if self.connections.closed.is_empty() {
            self.timers.set(now, Timer::Closed);
        }
        self.connections.closed.push((connection, client));
    }

    pub(super) fn close_all_of(&mut self, instance: u32, now: Nanos) {
        while let Some(&connection) = self.connections.of(instance).last() {
            self.close(connection, now);
        }
    }

    /// Each instance loses the same share.
    pub(super) fn close_share(&mut self, share: Share, now: Nanos) {
        for connection in Vec::from_iter(share.evenly_of(self.connections.iter())) {
            self.close(connection, now);
        }
    }

    pub(super) fn end_lifetimes(&mut self, now: Nanos) {
        while let Some(connection) = self.connections.pop_ended(now) {
            self.close(connection, now);
        }
        self.connections.next_end.take_if(|set| *set <= now);
        self.watch_lifetimes();
    }

    pub(super) fn report_closed(&mut self, now: Nanos) {
        let closed = &mut self.connections.closed;
        let batch = closed.drain(closed.len().saturating_sub(REPORTED_AT_ONCE)..);
        self.outputs
            .extend(batch.map(|(connection, client)| Output::Disconnected { connection, client }));
        // Each of them becomes a sleeping call, which needs the room.
        if closed.len() < closed.capacity() / 2 {
            closed.shrink_to(closed.len().max(REPORTED_AT_ONCE));
        }
        if !closed.is_empty() {
            self.timers.set(now, Timer::Closed);
        }
    }

    fn hold(&mut self, client: u32, instance: u32, ends: Option<Nanos>) -> Handle {
        let connection = self.connections.open(client, instance);
        self.services[self.settings.backend_id()].fleet.balancer.opened(instance);
        if let Some(at) = ends {
            self.connections.end_at(connection, at);
            self.watch_lifetimes();
        }
        connection
    }

    /// Keeps a timer set for the first lifetime to end.
    fn watch_lifetimes(&mut self) {
        let Some(first) = self.connections.first_end() else { return };
        if self.connections.next_end.is_none_or(|set| first < set) {
            self.connections.next_end = Some(first);
            self.timers.set(first, Timer::LifetimeOver);
        }
    }

    /// Gives its client, if it was still open.
    fn release(&mut self, connection: Handle) -> Option<u32> {
        let held = self.connections.remove(connection)?;
        if held.instance != NOWHERE {
            self.services[self.settings.backend_id()].fleet.balancer.closed(held.instance);
        }
        Some(held.client)
    }
}
