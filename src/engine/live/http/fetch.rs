//! One request on a connection of its own, with the reply kept.

use std::time::Duration;

use super::connect::{Connection, SocketOptions};
use super::failure::Failure;
use super::framing::ReplySink;
use super::target::Target;
use crate::policy::outcome::Outcome;

const BODY_KEPT: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fetched {
    pub status: u16,
    /// In the order received, with names in lower case.
    pub headers: Vec<(String, Vec<u8>)>,
    /// The first 64 KiB.
    pub body: Vec<u8>,
}

impl ReplySink for Fetched {
    fn head<'a>(&mut self, status: u16, headers: impl Iterator<Item = (&'a str, &'a [u8])>) {
        self.status = status;
        self.headers = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    }

    fn body(&mut self, bytes: &[u8]) {
        self.body.extend(&bytes[..bytes.len().min(BODY_KEPT - self.body.len())]);
    }
}

/// Sends the target's request once. It needs a tokio runtime.
pub async fn fetch(target: &Target, timeout: Duration) -> Result<Fetched, Failure> {
    let exchange = async {
        let mut fetched = Fetched::default();
        let mut connection =
            Connection::open(target, target.address, SocketOptions::default()).await?;
        connection.exchange(&target.parts.request(), &[], &mut fetched).await?;
        Ok(fetched)
    };
    let timed_out = |_| {
        Err(Failure::new(
            Outcome::Timeout,
            format!("no whole reply in {} s", timeout.as_secs_f64()),
        ))
    };
    tokio::time::timeout(timeout, exchange).await.unwrap_or_else(timed_out)
}
