//! The clients' open connections: who may use each next, and a count of them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use tokio::sync::OnceCell;

use crate::engine::live::http::{Ask, Connection, Failure, Http2, MOST_STREAMS};
use crate::policy::keyed::Keyed;
use crate::units::Nanos;

/// A connection used this lately is checked with no system call. Idle limits are longer, and the
/// turn of a closed loop with thousands of clients is shorter.
const JUST_USED: Nanos = Nanos::from_millis(500);

/// Descriptors that all trials' connections hold.
static DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

#[derive(Debug, Default)]
pub struct ConnectionStats {
    pub open: AtomicU64,
    pub opened: AtomicU64,
    pub peak: AtomicU64,
    /// Descriptors that a connection takes: two if the server is in this process.
    pub cost: u64,
    /// Descriptors that connections may take. The rest are kept for writing the results.
    pub allowance: u64,
}

/// Counts one socket for as long as it is held.
#[derive(Debug)]
pub struct SocketPermit {
    stats: Arc<ConnectionStats>,
    /// From then on its connection takes no more requests.
    pub expires: Option<Instant>,
}

impl SocketPermit {
    /// `None` if there is no descriptor to spare.
    pub fn reserve(stats: &Arc<ConnectionStats>) -> Option<Self> {
        let permit = Self { stats: Arc::clone(stats), expires: None };
        let open = stats.open.fetch_add(1, Relaxed) + 1;
        (DESCRIPTORS.fetch_add(stats.cost, Relaxed) + stats.cost <= stats.allowance).then(|| {
            stats.peak.fetch_max(open, Relaxed);
            permit
        })
    }

    fn has_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= Instant::now())
    }
}

impl Drop for SocketPermit {
    fn drop(&mut self) {
        self.stats.open.fetch_sub(1, Relaxed);
        DESCRIPTORS.fetch_sub(self.stats.cost, Relaxed);
    }
}

/// An HTTP/2 connection, shared from before it is open. Each attempt that has a stream on it, or
/// waits for it to open, holds one reference, and the pool holds another.
pub type Multiplexed = Arc<OnceCell<Result<(Http2, SocketPermit), Failure>>>;

/// An HTTP/1.1 connection, or one stream's share of an HTTP/2 connection.
pub struct Lease {
    pub connection: Connection,
    hold: Hold,
}

enum Hold {
    Socket(SocketPermit),
    Stream(Multiplexed),
}

impl Lease {
    pub fn of_socket(connection: Connection, permit: SocketPermit) -> Self {
        Self { connection, hold: Hold::Socket(permit) }
    }

    pub fn of_stream(connection: Http2, shared: Multiplexed) -> Self {
        Self { connection: Connection::Http2(connection), hold: Hold::Stream(shared) }
    }
}

/// Who may use a connection next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Group(u8),
    Client(u32),
    Nobody,
}

struct ByOwner<T> {
    of_groups: Keyed<Vec<T>>,
    of_clients: Keyed<Vec<T>>,
}

impl<T> ByOwner<T> {
    fn new() -> Self {
        Self { of_groups: Keyed::default(), of_clients: Keyed::default() }
    }

    fn of(&mut self, owner: Owner) -> Option<&mut Vec<T>> {
        match owner {
            Owner::Group(group) => Some(self.of_groups.at(group.into())),
            Owner::Client(client) => Some(self.of_clients.at(client.into())),
            Owner::Nobody => None,
        }
    }

    fn add(&mut self, owner: Owner, item: T) {
        if let Some(items) = self.of(owner) {
            // Most clients only ever have one.
            items.reserve_exact(usize::from(items.capacity() == 0));
            items.push(item);
        }
    }
}

pub struct Pool {
    /// HTTP/1.1 connections, each with the time at which it fell idle.
    idle: ByOwner<(Lease, Nanos)>,
    multiplexed: ByOwner<Multiplexed>,
    /// What the latest HTTP/2 connection was allowed.
    pub stream_limit: usize,
}

impl Default for Pool {
    fn default() -> Self {
        Self { idle: ByOwner::new(), multiplexed: ByOwner::new(), stream_limit: MOST_STREAMS }
    }
}

impl Pool {
    /// The most recently used, since it is the least likely to have been closed.
    pub fn take_idle(&mut self, owner: Owner, now: Nanos) -> Option<Lease> {
        let idle = self.idle.of(owner)?;
        std::iter::from_fn(|| idle.pop()).find_map(|(mut lease, since)| {
            // The clock stands at zero until the run starts.
            let is_fresh = !since.is_zero() && now - since < JUST_USED;
            let ask = if is_fresh { Ask::Reactor } else { Ask::Kernel };
            let expired = matches!(&lease.hold, Hold::Socket(permit) if permit.has_expired());
            (!expired && lease.connection.is_usable(ask)).then_some(lease)
        })
    }

    /// A stream on an HTTP/2 connection that is open and has room.
    pub fn take_stream(&mut self, owner: Owner) -> Option<Lease> {
        let (limit, all) = (self.stream_limit, self.multiplexed.of(owner)?);
        loop {
            let place =
                all.iter().rposition(|it| Arc::strong_count(it) <= limit && it.initialized())?;
            if let Some(Ok((connection, permit))) = all[place].get()
                && !permit.has_expired()
            {
                let mut lease = Lease::of_stream(connection.clone(), Arc::clone(&all[place]));
                if lease.connection.is_usable(Ask::Kernel) {
                    return Some(lease);
                }
            }
            all.swap_remove(place);
        }
    }

    /// An HTTP/2 connection that is still to be opened, and how many now wait for it.
    pub fn join_opening(&mut self, owner: Owner) -> (Multiplexed, usize) {
        let has_room =
            |it: &&Multiplexed| !it.initialized() && Arc::strong_count(it) <= self.stream_limit;
        if let Some(opening) = self.multiplexed.of(owner).and_then(|all| all.iter().rfind(has_room))
        {
            let waiting = Arc::strong_count(opening);
            return (Arc::clone(opening), waiting);
        }
        let opening = Multiplexed::default();
        self.multiplexed.add(owner, Arc::clone(&opening));
        (opening, 1)
    }

    /// Gives back a connection that can be used again.
    pub fn put(&mut self, owner: Owner, lease: Lease, now: Nanos) {
        if let Hold::Socket(_) = lease.hold {
            self.idle.add(owner, (lease, now));
        }
    }

    /// Puts no further request on this connection. Those that are on it may finish.
    pub fn retire(&mut self, owner: Owner, lease: Lease) {
        if let (Hold::Stream(shared), Some(all)) = (&lease.hold, self.multiplexed.of(owner)) {
            all.retain(|other| !Arc::ptr_eq(other, shared));
        }
    }
}
