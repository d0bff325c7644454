//! Tells the server which client sent a request: one of the run's own, or an external one.

use std::rc::Rc;

use super::driver::ServerDriver;
use super::head::Head;
use super::peer::Peer;
use crate::engine::live::channel::ClientReport;
use crate::engine::live::http::IDEMPOTENCY_KEY;
use crate::engine::live::tag;
use crate::model::request::Request;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportKind {
    Interim,
    Final,
}

pub trait ClientIdentifier: 'static {
    /// What it remembers of a request until the reply.
    type Record;

    /// Whether the clients are external, so that their connections may be idle, slow or too many.
    const EXTERNAL: bool;

    /// Says who a request is from. `None` rejects it without counting it.
    fn identify(
        &mut self,
        head: &Head,
        peer: &Rc<Peer>,
        driver: &mut ServerDriver,
        now: Nanos,
    ) -> Option<(Request, Self::Record)>;

    /// The request has its reply, or its client has left without one.
    fn finish(&mut self, _record: Self::Record, _reply: Option<&Reply>, _now: Nanos) {}

    /// A request has ended without reaching the model.
    fn turned_away(&mut self, _: &Head, _: &Rc<Peer>, _: Outcome, _: &mut ServerDriver) {}

    /// How many requests have ended in each way, where it counts them.
    fn outcomes(&self) -> Vec<(Outcome, u64)> {
        Vec::new()
    }

    /// The clients' side as the server sees it, where nothing else records it.
    fn report(&mut self, _: &ServerDriver, _now: Nanos, _: ReportKind) -> Option<ClientReport> {
        None
    }
}

/// The clients of this run, which say who they are in a header.
#[derive(Debug)]
pub struct OwnClients {
    pub clients: u64,
    pub groups: usize,
}

impl ClientIdentifier for OwnClients {
    type Record = ();

    const EXTERNAL: bool = false;

    fn identify(
        &mut self,
        head: &Head,
        _: &Rc<Peer>,
        _: &mut ServerDriver,
        _: Nanos,
    ) -> Option<(Request, ())> {
        let request = tag::read(head.header(tag::HEADER)?, head.header(IDEMPOTENCY_KEY).is_some())?;
        (u64::from(request.client) < self.clients && usize::from(request.group) < self.groups)
            .then_some((request, ()))
    }
}
