//! The messages between a trial's threads and their coordinator. Nothing here ever blocks a sender.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use tokio::sync::mpsc::UnboundedReceiver;

use super::clock::Clock;
use crate::engine::live::state::TrialStage;
use crate::metrics::{
    ClientFrame, ClientStats, FleetFrame, Generator, Latencies, Series, ServerStats,
};
use crate::model::timeline::Timeline;
use crate::units::{Nanos, Share};

/// How often each half reports.
pub const REPORT_EVERY: Nanos = Nanos::from_millis(100);

#[derive(Clone, Debug)]
pub enum Command {
    Start(Clock),
    /// An event made by hand has changed what is still to come.
    Replace(Arc<Timeline>),
    /// From the server to its clients.
    ConnectionsDropped(Share),
    Stop,
}

#[derive(Debug)]
pub struct ClientReport {
    pub series: Series,
    pub frame: ClientFrame,
    /// Costly, so not in every report.
    pub stats: Option<(ClientStats, Latencies, Generator)>,
}

#[derive(Debug)]
pub struct ServerReport {
    pub series: Series,
    pub frame: FleetFrame,
    pub stats: ServerStats,
    pub health: ServerHealth,
}

/// The built-in server's part of the generator's health.
#[derive(Clone, Debug, Default)]
pub struct ServerHealth {
    pub lag_p99_ms: f64,
    pub lag_max_ms: f64,
    pub listen_overflows: u64,
    pub accept_errors: u64,
    pub accept_error: Option<String>,
}

impl ServerHealth {
    pub fn note_accept_error(&mut self, why: String) {
        self.accept_errors += 1;
        self.accept_error.get_or_insert(why);
    }
}

#[derive(Debug)]
pub enum Report {
    /// What the clients are doing before the start.
    Stage(TrialStage),
    /// The half is set up, and waits for [`Command::Start`].
    Ready,
    Clients(Box<ClientReport>),
    Server(Box<ServerReport>),
    Halted(String),
    /// The thread has ended, in good order or not.
    Exited,
}

/// One half's end of the channel.
#[derive(Debug)]
pub struct Channel {
    pub commands: UnboundedReceiver<Command>,
    pub trial: usize,
    pub reports: Sender<(usize, Report)>,
}

impl Channel {
    pub fn report(&self, report: Report) {
        // The coordinator outlives every thread.
        _ = self.reports.send((self.trial, report));
    }

    /// Reports ready and waits for the clock; `None` if the run is stopped first.
    pub async fn start(&mut self) -> Option<Clock> {
        self.report(Report::Ready);
        match self.commands.recv().await {
            Some(Command::Start(clock)) => Some(clock),
            _ => None,
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.report(Report::Exited);
    }
}
