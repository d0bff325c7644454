//! The clients and the server joined with no wire between them, as a simulation runs them.

use std::sync::Arc;

use super::clients::{Clients, Command, Observer};
use super::server::{Output, Server};
use super::slab::Handle;
use super::timeline::Timeline;
use crate::units::Nanos;

pub struct System {
    pub clients: Clients,
    pub server: Server,
    /// The server's job for each attempt in flight, by the attempt's slot.
    pub jobs: Vec<Handle>,
}

impl System {
    pub fn new(timeline: &Arc<Timeline>, seed: u64, observer: &mut impl Observer) -> Self {
        let mut clients = Clients::new(Arc::clone(timeline), seed);
        let mut server = Server::new(Arc::clone(timeline), seed);
        clients.connect(|client| server.adopt(Nanos::ZERO, client).is_some(), observer);
        Self { clients, server, jobs: Vec::new() }
    }

    pub fn next_wake(&self) -> Nanos {
        self.clients.next_wake().min(self.server.next_wake())
    }

    /// Does one thing that is due at `now`, which must be [`Self::next_wake`].
    pub fn step(&mut self, now: Nanos, observer: &mut impl Observer) {
        if self.server.next_wake() == now {
            self.server.step(now);
        } else if let Some(command) = self.clients.step(now, observer) {
            self.execute(command, now);
        }
        self.deliver(now, observer);
    }

    /// Hands the server what the clients have done.
    #[inline(always)]
    pub fn execute(&mut self, command: Command, now: Nanos) {
        match command {
            Command::Send { flight, request } => {
                if flight.slot() >= self.jobs.len() {
                    self.jobs.resize(flight.slot() + 1, Handle::default());
                }
                self.jobs[flight.slot()] = self.server.accept(now, request, flight);
            }
            Command::Abandon { flight } => self.server.abandon(now, self.jobs[flight.slot()]),
            Command::Close => unreachable!("the model's server closes the connections"),
        }
    }

    /// Hands the clients what the server has done.
    #[inline(always)]
    pub fn deliver(&mut self, now: Nanos, observer: &mut impl Observer) {
        self.server.drain_outputs(|output| match output {
            Output::Reply { ticket, reply } | Output::Connected { ticket, reply, .. } => {
                self.clients.reply(now, *ticket, reply, observer)
            }
            Output::Disconnected { client, .. } => {
                self.clients.connection_lost(now, *client, observer)
            }
            Output::ConnectionsDropped(share) => self.clients.connections_dropped(now, *share),
        });
    }
}
