//! Why an exchange gave no whole reply, in words, and how far its request got.

use std::borrow::Cow;
use std::io::{self, ErrorKind};

use super::tls;
use crate::policy::outcome::Outcome;

const MORE_DESCRIPTORS: &str =
    "Raise `ulimit -n`, or set a `timeout` so that fewer attempts are open at once.";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{why}")]
pub struct Failure {
    pub outcome: Outcome,
    /// It repeats nothing of the request or the reply, either of which may hold a secret.
    pub why: Cow<'static, str>,
    pub delivery: Delivery,
}

/// What is known of a failed request, which decides whether it may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The connection was found closed before the request was put on it.
    NotSent,
    /// The server closed the connection in good order, and provably before the request came.
    NotReceived,
    /// An HTTP/2 server ended the connection in good order, and says that it did not process the
    /// request (RFC 9113 section 8.7).
    Retired,
    /// An HTTP/2 server declined the request in another way, also without processing it.
    Refused,
    /// The connection closed before any byte of the reply. The server may have acted on it.
    Unanswered,
    /// Any other failure.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyProgress {
    NotBegun,
    Begun,
}

impl Failure {
    pub fn new(outcome: Outcome, why: impl Into<Cow<'static, str>>) -> Self {
        Self { outcome, why: why.into(), delivery: Delivery::Failed }
    }

    pub(super) fn with(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    pub fn no_descriptors() -> Self {
        Self::new(Outcome::LocalError, format!("no descriptor was left. {MORE_DESCRIPTORS}"))
    }

    /// Tells this host's own shortages, and TLS's errors, apart from `otherwise`.
    pub fn of_io(error: &io::Error, otherwise: Outcome) -> Self {
        if let Some(advice) = local_advice(error) {
            return Self::new(Outcome::LocalError, format!("{error}. {advice}"));
        }
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return Self::new(Outcome::TlsError, tls::explain(error));
        }
        let why = match error.kind() {
            ErrorKind::ConnectionRefused => "the connection was refused",
            ErrorKind::ConnectionReset => "the server reset the connection",
            ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof => "the server closed the connection",
            _ => return Self::new(otherwise, error.to_string()),
        };
        Self::new(otherwise, why)
    }

    /// A connection that broke during an exchange.
    pub fn broken(error: &io::Error, reply: ReplyProgress) -> Self {
        let failure = Self::of_io(error, Outcome::Reset);
        let (when, delivery) = match (failure.outcome, reply) {
            (Outcome::Reset, ReplyProgress::Begun) => {
                ("in the middle of its reply", Delivery::Failed)
            }
            (Outcome::Reset, ReplyProgress::NotBegun) => ("without a reply", Delivery::Unanswered),
            _ => return failure,
        };
        Self::new(Outcome::Reset, format!("{failure} {when}")).with(delivery)
    }
}

fn local_advice(error: &io::Error) -> Option<&'static str> {
    match (error.kind(), error.raw_os_error()) {
        (_, Some(libc::EMFILE | libc::ENFILE)) => Some(MORE_DESCRIPTORS),
        (ErrorKind::AddrNotAvailable | ErrorKind::AddrInUse, _) => Some(
            "Source ports ran out: widen net.ipv4.ip_local_port_range, use --source, or keep connections alive.",
        ),
        (ErrorKind::OutOfMemory, _) | (_, Some(libc::ENOBUFS | libc::ENOSPC)) => {
            Some("The kernel is short of memory: use fewer connections.")
        }
        _ => None,
    }
}
