//! Drives the server's model by the real clock, and holds the requests that wait for its replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::{Duration, UNIX_EPOCH};

use rustc_hash::FxHashMap;
use tokio::sync::mpsc::UnboundedSender;

use super::connections::Connections;
use super::peer::Peer;
use crate::engine::live::channel::Command;
use crate::engine::live::clock::Clock;
use crate::metrics::{Generator, Latency, ServerRecorder};
use crate::model::request::Request;
use crate::model::server::{Output, Server, UpstreamCommand};
use crate::model::slab::{Handle, Slab};
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::scenario::Variant;
use crate::units::Nanos;

const DROPPED: &str = "the scenario dropped the connection";

#[derive(Debug, Default)]
struct Waiting {
    job: Handle,
    socket: Handle,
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
    pub received: Arc<AtomicU64>,
    /// What happened on the way to and from an upstream.
    pub wire: Generator,
    /// The run's own, if it has any.
    clients: Option<UnboundedSender<Command>>,
    /// The socket of each connection that the model holds.
    held: FxHashMap<Handle, Handle>,
    waiting: Slab<Waiting>,
    /// The time that it has advanced to.
    now: Nanos,
    /// The `Date` header, and when it stops being right.
    date: (String, Nanos),
    /// That of the task that carries out the commands for an upstream.
    upstream_waker: Option<Waker>,
}

impl ServerDriver {
    pub fn new(
        variant: &Variant,
        seed: u64,
        received: Arc<AtomicU64>,
        clients: Option<UnboundedSender<Command>>,
    ) -> Self {
        Self {
            server: Server::new(Arc::clone(&variant.timeline), seed),
            recorder: ServerRecorder::new(&variant.plan),
            connections: Connections::default(),
            clock: Clock::stopped(),
            duration: variant.plan.duration,
            lag: Latency::default(),
            timer_wakes: Nanos::ZERO,
            clients,
            held: FxHashMap::default(),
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
    pub fn accept(&mut self, now: Nanos, request: Request, peer: &Peer) -> Handle {
        let ticket = self.waiting.insert(Waiting { socket: peer.socket, ..Waiting::default() });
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

    /// Takes on a connection that exists when the run begins. False if no instance can.
    pub fn adopt(&mut self, client: u32, peer: &Peer) -> bool {
        peer.held.set(self.server.adopt(Nanos::ZERO, client));
        peer.held
            .get()
            .inspect(|connection| _ = self.held.insert(*connection, peer.socket))
            .is_some()
    }

    pub fn connections_held(&self) -> u64 {
        self.held.len() as u64
    }

    /// Takes a connection off its instance, if it is on one.
    pub fn release(&mut self, peer: &Peer) {
        let Some(connection) = peer.held.take() else { return };
        self.held.remove(&connection);
        // The run's own clients end first, and what they held until then is a result.
        if !self.clients.as_ref().is_some_and(UnboundedSender::is_closed) {
            self.server.hang_up(self.now, connection);
        }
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
        let sooner = self.server.next_wake() < self.timer_wakes;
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
        let mut unwanted = Vec::new();
        self.server.drain_outputs(|output| match *output {
            Output::Reply { ticket, reply } => {
                self.waiting.get_mut(ticket).into_iter().for_each(|waiting| waiting.answer(reply));
            }
            Output::Connected { ticket, reply, connection } => {
                let Some(waiting) = self.waiting.get_mut(ticket) else {
                    return unwanted.push(connection);
                };
                let Some(peer) = self.connections.peer(waiting.socket) else {
                    return unwanted.push(connection);
                };
                peer.held.set(Some(connection));
                self.held.insert(connection, peer.socket);
                waiting.answer(reply);
            }
            Output::Disconnected { connection, .. } => {
                self.connections.close(self.held.remove(&connection), DROPPED);
            }
            Output::ConnectionsDropped(share) => {
                self.connections.close_share(share, DROPPED);
                self.clients.iter().for_each(|it| _ = it.send(Command::ConnectionsDropped(share)));
            }
        });
        unwanted.into_iter().for_each(|connection| self.server.hang_up(self.now, connection));
    }
}

impl Waiting {
    #[inline]
    fn answer(&mut self, reply: Reply) {
        self.reply = Some(reply);
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}
