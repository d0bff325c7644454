//! One connection to a target before any load, to choose its addresses and to find mistakes early.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::connect::{Connection, SocketOptions};
use super::failure::Failure;
use super::resolve::CHECK_TIMEOUT;
use super::target::Target;
use crate::policy::outcome::Outcome;

/// Beyond a few round trips, how long the other addresses have once one has answered.
const OTHERS_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error("cannot connect to {0} at {1}: {2}")]
    Connect(String, std::net::SocketAddr, Failure),
    #[error("TLS with {0} failed: {1}")]
    Tls(String, Failure),
    #[error("{0} does not speak HTTP/2: {1}. Leave out --http2")]
    NotHttp2(String, Failure),
    #[error(transparent)]
    Runtime(#[from] std::io::Error),
}

impl Target {
    /// Connects once, sending no request, and settles on the first address that answers.
    pub fn check(&mut self) -> Result<(), CheckError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let deadline = Instant::now() + CHECK_TIMEOUT;
        loop {
            let started = Instant::now();
            // Half of what is left is kept for the other addresses.
            let allowed = (deadline - started) / if self.spares.is_empty() { 1 } else { 2 };
            let opened = runtime.block_on(async {
                tokio::time::timeout(
                    allowed,
                    Connection::open(self, self.address, SocketOptions::default()),
                )
                .await
            });
            let failure = match opened {
                Ok(Ok(_)) => {
                    self.connect_time = started.elapsed();
                    return Ok(());
                }
                Ok(Err(failure)) => failure,
                Err(_) => Failure::new(
                    Outcome::Timeout,
                    format!("no answer in {} s", CHECK_TIMEOUT.as_secs()),
                ),
            };
            let shown = self.shown.clone();
            return Err(match failure.outcome {
                Outcome::TlsError => CheckError::Tls(shown, failure),
                Outcome::ProtocolError | Outcome::Reset => CheckError::NotHttp2(shown, failure),
                _ if self.spares.is_empty() => CheckError::Connect(shown, self.address, failure),
                _ => {
                    self.address = self.spares.remove(0);
                    continue;
                }
            });
        }
    }

    /// The same, and then keeps each other address that answers too. Those of the other IP version
    /// are left out, since they are mostly the same servers again.
    pub fn check_all(&mut self) -> Result<(), CheckError> {
        self.check()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (target, mut opening) = (Arc::new(self.clone()), JoinSet::new());
        let allowed = OTHERS_TIMEOUT + 4 * self.connect_time;
        for address in self.of_same_version(self.spares.clone()) {
            let target = Arc::clone(&target);
            let open = async move {
                let opened = Connection::open(&target, address, SocketOptions::default());
                tokio::time::timeout(allowed, opened).await.ok()?.ok().map(|_| address)
            };
            opening.spawn_on(open, runtime.handle());
        }
        let answered = runtime.block_on(opening.join_all());
        self.spares.retain(|address| answered.contains(&Some(*address)));
        Ok(())
    }
}
