//! The listener, and the connections that are open, kept within bounds.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use socket2::{Domain, SockRef, Socket, Type};
use tokio::task::AbortHandle;

use super::peer::Peer;
use crate::model::slab::{Handle, Slab};
use crate::units::{Nanos, Share};

/// The default of 128 drops SYNs under a herd, which adds false one-second waits.
const BACKLOG: i32 = 4096;
/// A connection that is new, or has just been answered, is probably about to send.
const IN_USE_FOR: Nanos = Nanos::from_millis(250);

pub fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit it.
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Connections that this listener's full queue has dropped. Other listeners' do not count.
#[cfg(target_os = "linux")]
pub fn overflows(listener: SockRef) -> u64 {
    use std::os::fd::AsRawFd;
    let mut counters = [0u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut length = size_of_val(&counters) as libc::socklen_t;
    // SAFETY: the descriptor is open, and the pointer and length describe `counters`.
    unsafe {
        libc::getsockopt(
            listener.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            counters.as_mut_ptr().cast(),
            &raw mut length,
        )
    };
    counters[libc::SK_MEMINFO_DROPS as usize].into()
}

#[cfg(not(target_os = "linux"))]
pub fn overflows(_: SockRef) -> u64 {
    0
}

#[derive(Debug, Default)]
pub struct Connections {
    open: Slab<Option<(Rc<Peer>, AbortHandle)>>,
    pub opened: u64,
    pub peak: u64,
}

impl Connections {
    /// `spawn` starts the task that serves it, which must call [`Self::closed`] if it ends.
    pub fn add(
        &mut self,
        address: IpAddr,
        now: Nanos,
        spawn: impl FnOnce(Rc<Peer>) -> AbortHandle,
    ) {
        let handle = self.open.insert(None);
        let peer = Rc::new(Peer::new(handle, address, now));
        self.open[handle] = Some((Rc::clone(&peer), spawn(peer)));
        self.opened += 1;
        self.peak = self.peak.max(self.count() as u64);
    }

    pub fn closed(&mut self, handle: Handle) {
        self.open.discard(handle).and_then(Option::take);
    }

    pub fn peer(&self, socket: Handle) -> Option<&Peer> {
        Some(&self.open.get(socket)?.as_ref()?.0)
    }

    pub fn count(&self) -> usize {
        self.open.count()
    }

    /// Closes those that have been idle, or slow to send or to read, since `time` or before.
    pub fn close_idle_since(&mut self, time: Nanos) {
        let idle =
            self.peers().filter(|(_, it)| it.idle_since.get().min(it.unread_since.get()) <= time);
        self.close(
            Vec::from_iter(idle.map(|(handle, _)| handle)),
            "the client had stopped sending or reading",
        );
    }

    /// Of those that no instance holds. The model resets its share of the requests itself.
    pub fn close_share(&mut self, share: Share, why: &'static str) {
        let open = self.peers().filter(|(_, peer)| {
            peer.held.get().is_none()
                && (share == Share::ALL || peer.idle_since.get() != Nanos::NEVER)
        });
        self.close(Vec::from_iter(share.evenly_of(open.map(|(handle, _)| handle))), why);
    }

    /// Closes up to a twentieth, those idle longest first. False if all are in use.
    pub fn make_room(&mut self, now: Nanos) -> bool {
        let times = self.peers().map(|(handle, peer)| (peer.idle_since.get(), handle));
        let mut idle: Vec<_> = times.filter(|(since, _)| *since + IN_USE_FOR <= now).collect();
        idle.sort_unstable();
        let oldest = idle.iter().take(self.count().div_ceil(20)).map(|aged| aged.1);
        self.close(oldest, "its connection was needed for another");
        !idle.is_empty()
    }

    fn peers(&self) -> impl Iterator<Item = (Handle, &Peer)> {
        self.open.iter().filter_map(|(handle, open)| Some((handle, &*open.as_ref()?.0)))
    }

    pub fn close(&mut self, handles: impl IntoIterator<Item = Handle>, why: &'static str) {
        let closed = handles.into_iter().filter_map(|handle| self.open.discard(handle)?.take());
        for (peer, task) in closed {
            peer.closed_by.set(Some(why));
            task.abort();
        }
    }
}
