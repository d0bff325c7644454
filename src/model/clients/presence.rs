//! Which of a connected group's clients hold their connection, and how long each has been without.

use serde::{Deserialize, Serialize};

use crate::units::Nanos;

/// The connected clients of a group, or of several, up to a moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConnectionTally {
    pub clients: u64,
    /// Those that hold a connection now.
    pub connected: u64,
    /// Those that have given up.
    pub stranded: u64,
    pub disconnects: u64,
    /// Summed over clients.
    pub offline_s: f64,
}

impl ConnectionTally {
    /// Of the groups that have one.
    pub fn sum(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self {
            clients: a.clients + b.clients,
            connected: a.connected + b.connected,
            stranded: a.stranded + b.stranded,
            disconnects: a.disconnects + b.disconnects,
            offline_s: a.offline_s + b.offline_s,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Connected,
    /// Its call is open.
    Reconnecting,
    Stranded,
}

#[derive(Debug)]
pub struct Presence {
    statuses: Vec<Status>,
    /// Each client's time offline, over its calls that have succeeded.
    offline: Vec<Nanos>,
    tally: ConnectionTally,
    changed: Nanos,
}

impl Presence {
    pub(super) fn new(clients: u32) -> Self {
        let (all, count) = (clients.into(), clients as usize);
        Self {
            statuses: vec![Status::Connected; count],
            offline: vec![Nanos::ZERO; count],
            tally: ConnectionTally { clients: all, connected: all, ..ConnectionTally::default() },
            changed: Nanos::ZERO,
        }
    }

    /// By slot: each client's status, and its time offline until it last got back.
    pub fn clients(&self) -> impl Iterator<Item = (Status, Nanos)> {
        self.statuses.iter().copied().zip(self.offline.iter().copied())
    }

    pub(super) fn connected(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.statuses).filter(|it| *it.1 == Status::Connected).map(|it| it.0)
    }

    /// Its time offline runs up to `now`, or to the last change if that is later.
    pub(super) fn tally(&self, now: Nanos) -> ConnectionTally {
        let ConnectionTally { clients, connected, offline_s, .. } = self.tally;
        let more = (clients - connected) as f64 * (now - self.changed).secs();
        ConnectionTally { offline_s: offline_s + more, ..self.tally }
    }

    /// False if the client held no connection.
    pub(super) fn lose(&mut self, client: u32, now: Nanos) -> bool {
        if self.statuses.get(client as usize) != Some(&Status::Connected) {
            return false;
        }
        self.set(client, Status::Reconnecting, now);
        self.tally.connected -= 1;
        self.tally.disconnects += 1;
        true
    }

    pub(super) fn regain(&mut self, client: u32, lost: Nanos, now: Nanos) {
        self.set(client, Status::Connected, now);
        self.tally.connected += 1;
        self.offline[client as usize] += now - lost;
    }

    pub(super) fn strand(&mut self, client: u32, now: Nanos) {
        self.set(client, Status::Stranded, now);
        self.tally.stranded += 1;
    }

    fn set(&mut self, client: u32, status: Status, now: Nanos) {
        (self.tally, self.changed) = (self.tally(now), self.changed.max(now));
        self.statuses[client as usize] = status;
    }
}
