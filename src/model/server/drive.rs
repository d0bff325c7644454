//! What an engine calls: it hands the server requests and the time, and takes its replies.

use std::sync::Arc;

use super::job::{Job, JobState, Parent};
use super::state::{Output, Server, Timer};
use crate::model::request::Request;
use crate::model::slab::Handle;
use crate::model::timeline::Timeline;
use crate::policy::health::Check;
use crate::units::{KeyedRng, Nanos, Purpose, ServiceId, Share};

impl Server {
    /// When [`Self::step`] next has something to do.
    #[inline]
    pub fn next_wake(&self) -> Nanos {
        let timeouts = self.queue_timeouts.next().min(self.call_timeouts.next());
        self.timers.next().min(self.cursor.next()).min(timeouts)
    }

    /// Does one thing that is due at `now`, which must be [`Self::next_wake`].
    #[inline(always)]
    pub fn step(&mut self, now: Nanos) {
        if self.cursor.next() <= now {
            self.enter_phase(now);
        } else if self.timers.next() <= now {
            if let Some(timer) = self.timers.pop() {
                self.fire(timer, now);
            }
        } else if self.queue_timeouts.next() <= now {
            self.time_out_of_queue(now);
        } else {
            self.time_out_attempt(now);
        }
    }

    /// Takes a request, with nothing due before `now`. Its reply will carry `ticket`.
    #[inline(always)]
    pub fn accept(&mut self, now: Nanos, request: Request, ticket: Handle) -> Handle {
        self.received += 1;
        let (id, _) = self.jobs.open(&request, Parent::Client(ticket), ServiceId::ENTRY);
        if self.settings.latency.is_zero() {
            self.enter(id, now);
        } else {
            self.timers.set(now + self.outbound_delay(request.rng), Timer::Arrived(id));
        }
        id
    }

    /// The client of a request that [`Self::accept`] took has closed its connection.
    #[inline]
    pub fn abandon(&mut self, now: Nanos, id: Handle) {
        let Some(Job { request, .. }) = self.jobs.get_mut(id) else { return };
        // However late the server hears of it, there is no connection left to hold.
        request.handshake = false;
        let rng = request.rng;
        match self.outbound_delay(rng) {
            Nanos::ZERO => self.depart(id, now),
            delay => self.timers.set(now + delay, Timer::Departed(id)),
        }
    }

    /// Hands over, in order, all that the server has asked for since the last time.
    #[inline]
    pub fn drain_outputs(&mut self, take: impl FnMut(&Output)) {
        self.outputs.iter().for_each(take);
        self.outputs.clear();
    }

    /// Switches to a timeline that differs only in what is still to come.
    pub fn replace_timeline(&mut self, timeline: Arc<Timeline>) {
        self.cursor.replace(timeline);
    }

    /// Wipes what the limits know of a client, so that its number can go to another.
    pub fn forget_client(&mut self, client: u32) {
        let replicas = |service: ServiceId| self.services[service].fleet.instances.len() as u32;
        self.limits.forget(client, replicas);
    }

    #[inline]
    fn outbound_delay(&self, rng: KeyedRng) -> Nanos {
        self.settings.latency.sample(rng.on(Purpose::Outbound))
    }

    #[inline(always)]
    fn fire(&mut self, timer: Timer, now: Nanos) {
        match timer {
            Timer::Served(id) => {
                // A job that was answered early is still there while its reply travels.
                if let Some(&Job { service, instance, state: JobState::Serving { .. }, .. }) =
                    self.jobs.get(id)
                {
                    self.end_own_work(id, now);
                    self.start_work(service, instance, now);
                }
            }
            Timer::Arrived(id) if self.jobs.contains(id) => self.enter(id, now),
            Timer::Attempt(id) if self.calls.contains(id) => self.attempt(id, now),
            Timer::Starting(id) if self.jobs.contains(id) => {
                self.call_dependencies(id, Nanos::ZERO, now)
            }
            Timer::Arrived(_) | Timer::Attempt(_) | Timer::Starting(_) => {}
            Timer::Departed(id) => self.depart(id, now),
            Timer::ReachedClient(id) => {
                if let Some(&mut (ticket, reply)) = self.to_clients.discard(id) {
                    self.outputs.push(Output::Reply { ticket, reply });
                }
            }
            Timer::ReachedService(id) => {
                let Some(&mut (job, mut reply)) = self.to_services.discard(id) else { return };
                match self.jobs.get(job) {
                    Some(&Job { parent: Parent::Call(call), instance, .. }) => {
                        self.jobs.discard(job);
                        self.attempt_ended(call, &mut reply, instance, now);
                    }
                    _ => self.connect_client(job, reply, now),
                }
            }
            Timer::DelayOver(id) => self.resume(id, now),
            Timer::PoolTimeout { call, attempts } => self.time_out_of_pool(call, attempts, now),
            Timer::Answered { job, branch } => self.go_on(job, branch, now),
            Timer::OverheadDone { service, instance, generation } => {
                if self.services[service].fleet.end_overhead(instance, generation, now) {
                    self.start_work(service, instance, now);
                }
            }
            Timer::HealthCheck { service, instance } => self.check_health(service, instance, now),
            Timer::Restarted { service, instance } => {
                self.settle(service, instance..instance + 1, now);
                self.watch_health(service, now);
            }
            Timer::Loaded(load) => self.release_waiters(load, now),
            Timer::ProbeTimeout(id) => self.end_probe(id, Check::Failed, now),
            Timer::EjectionOver { service, instance } => {
                self.update_ejection(service, instance, now);
                self.watch_health(service, now);
            }
            Timer::Measure { service } => self.measure(service, now),
            Timer::Scale { service } => self.scale(service, now),
            Timer::DropConnections { service } => self.drop_connections(service, Share::ALL, now),
            Timer::FirstActions => {
                for (service, action) in std::mem::take(&mut self.first_actions) {
                    self.act(service, action, now);
                }
            }
            Timer::Deploy { service } => self.continue_deploy(service, now),
            Timer::Replacement { service, instance } => {
                self.start_replacement(service, instance, now)
            }
            Timer::LifetimeOver => self.end_lifetimes(now),
            Timer::Closed => self.report_closed(now),
        }
    }
}
