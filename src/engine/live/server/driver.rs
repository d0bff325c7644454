//! Drives the server's model by the real clock, and holds the requests that wait for its replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::{Duration, UNIX_EPOCH};

use super::connections::Connections;
use crate::engine::live::clock::Clock;
use crate::metrics::{Generator, Latency, ServerRecorder};
use crate::model::request::Request;
use crate::model::server::{Output, Server, UpstreamCommand};
use crate::model::slab::{Handle, Slab};
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::scenario::Variant;
use crate::units::Nanos;

#[derive(Debug, Default)]
struct Waiting {
    job: Handle,
    reply: Option<Reply>,
    waker: Option<Waker>,
}

#[derive(Debug)]
pub struct ServerDriver {
    pub server: Server,
    pub recorder: ServerRecorder,
    pub connections: Connections,
    pub clock: Clock,
    pub duration: Nanos,
    /// How late timers fire.
    pub lag: Latency,
    /// When the timer task will wake by itself.
    pub timer_wakes: Nanos,
    /// Set when the model has dropped every connection, until the clients have been told.
    pub dropped: bool,
    pub received: Arc<AtomicU64>,
    /// What happened on the way to and from an upstream.
    pub wire: Generator,
    waiting: Slab<Waiting>,
    /// The time that it has advanced to.
    now: Nanos,
    /// The `Date` header, and when it stops being right.
    date: (String, Nanos),
    /// That of the task that carries out the commands for an upstream.
    upstream_waker: Option<Waker>,
}

impl ServerDriver {
    pub fn new(variant: &Variant, seed: u64, clock: Clock, received: Arc<AtomicU64>) -> Self {
        Self {
            server: Server::new(Arc::clone(&variant.timeline), seed),
            recorder: ServerRecorder::new(&variant.plan),
            connections: Connections::default(),
            clock,
            duration: variant.plan.duration,
            lag: Latency::default(),
            timer_wakes: Nanos::ZERO,
            dropped: false,
            received,
            wire: Generator::default(),
            waiting: Slab::default(),
            upstream_waker: None,
            now: Nanos::ZERO,
            date: Default::default(),
        }
    }

    /// Does all that is due, each thing at the time it was due, and returns the time.
    /// Time stops just short of the end, so that a request sent within the run counts in it.
    pub fn advance(&mut self) -> Nanos {
        let now = self.clock.now().min(self.duration - Nanos(1));
        loop {
            let (wake, mark) = (self.server.next_wake(), self.recorder.next_mark());
            if wake.min(mark) > now {
                self.now = now;
                return now;
            }
            if mark <= wake {
                self.recorder.mark(&mut self.server);
            } else {
                self.lag.record(now - wake);
                self.server.step(wake);
                self.deliver();
            }
        }
    }

    /// Takes a request at the time that [`Self::advance`] gave, and returns its ticket.
    pub fn accept(&mut self, now: Nanos, request: Request) -> Handle {
        let ticket = self.waiting.insert(Waiting::default());
        self.waiting[ticket].job = self.server.accept(now, request, ticket);
        self.received.fetch_add(1, Relaxed);
        self.deliver();
        ticket
    }

    pub fn poll_reply(&mut self, ticket: Handle, waker: &Waker) -> Poll<Reply> {
        let waiting = &mut self.waiting[ticket];
        let Some(reply) = waiting.reply else {
            waiting.waker = Some(waker.clone());
            return Poll::Pending;
        };
        self.waiting.discard(ticket);
        Poll::Ready(reply)
    }

    /// Adds the model's next commands for the upstream to an empty list.
    pub fn poll_upstream(&mut self, waker: &Waker, list: &mut Vec<UpstreamCommand>) -> Poll<()> {
        list.extend(self.server.drain_upstream_commands());
        if list.is_empty() {
            self.upstream_waker = Some(waker.clone());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// The connection has gone before its reply. The model decides what becomes of the work.
    /// Gives the time, and the model's reset if it was the model that closed the connection.
    pub fn abandon(&mut self, ticket: Handle) -> (Nanos, Option<Reply>) {
        let now = self.advance();
        let waiting = self.waiting.discard(ticket).map(std::mem::take).unwrap_or_default();
        self.server.abandon(now, waiting.job);
        self.deliver();
        (now, waiting.reply.filter(|reply| reply.outcome == Outcome::Reset))
    }

    /// The value of `Date`, as of the last [`Self::advance`].
    #[inline]
    pub fn date(&mut self) -> &[u8] {
        if self.now >= self.date.1 {
            let time =
                UNIX_EPOCH + Duration::from_secs(self.clock.epoch) + Duration::from(self.now);
            self.date = (httpdate::fmt_http_date(time), self.now.next_multiple(Nanos::SECOND));
        }
        self.date.0.as_bytes()
    }

    /// True, once, if the timer task must wake sooner than it meant to.
    pub fn needs_timer(&mut self) -> bool {
        let sooner = self.dropped || self.server.next_wake() < self.timer_wakes;
        if sooner {
            self.timer_wakes = Nanos::ZERO;
        }
        sooner
    }

    /// Passes on all that the model has asked for.
    pub fn deliver(&mut self) {
        if self.server.has_upstream_commands() {
            self.upstream_waker.take().into_iter().for_each(Waker::wake);
        }
        self.server.drain_outputs(|output| match *output {
            Output::Reply { ticket, reply } | Output::Connected { ticket, reply, .. } => {
                let Some(waiting) = self.waiting.get_mut(ticket) else { return };
                waiting.reply = Some(reply);
                waiting.waker.take().into_iter().for_each(Waker::wake);
            }
            Output::Disconnected { .. } => {}
            Output::ConnectionsDropped(_) => {
                self.connections.close_all();
                self.dropped = true;
            }
        });
    }
}
