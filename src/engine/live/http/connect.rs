//! Opening a connection, telling whether an idle one is still open, and sending on it.

use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::failure::Failure;
use super::framing::ReplySink;
use super::http1;
use super::http2::Http2;
use super::request::{Header, Request};
use super::target::Target;
use super::tls::NO_HTTP2;
use crate::policy::outcome::Outcome;

/// An idle one holds no buffers and no task, but for TLS's and HTTP/2's own.
pub enum Connection {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
    Http2(Http2),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SocketOptions {
    pub source: Option<IpAddr>,
    /// Whether closing it leaves no port in TIME_WAIT.
    pub closes_abruptly: bool,
}

/// Who is to say whether an idle connection is still open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    /// Only it knows for sure.
    Kernel,
    /// It may be behind, but its word saves a system call.
    Reactor,
}

impl Connection {
    pub async fn open(
        target: &Target,
        address: SocketAddr,
        options: SocketOptions,
    ) -> Result<Self, Failure> {
        let stream = tcp(address, options)
            .await
            .map_err(|error| Failure::of_io(&error, Outcome::ConnectError))?;
        if target.tls.is_none() && !target.http2 {
            return Ok(Self::Plain(stream));
        }
        // Boxed, so that plain connections do not carry a handshake's state.
        Box::pin(Self::handshake(target, stream)).await
    }

    /// As real clients do, it goes on to a name's next address if one takes no connection.
    pub async fn open_any(
        target: &Target,
        addresses: impl Iterator<Item = SocketAddr>,
        options: SocketOptions,
    ) -> Result<Self, Failure> {
        let mut addresses = addresses.peekable();
        loop {
            let address = addresses.next().expect("a target has an address");
            match Self::open(target, address, options).await {
                Err(why) if why.outcome == Outcome::ConnectError && addresses.peek().is_some() => {}
                opened => return opened,
            }
        }
    }

    /// Its bytes, for a caller that speaks HTTP/1.1 itself.
    pub fn stream(&mut self) -> &mut dyn http1::Stream {
        match self {
            Self::Plain(stream) => stream,
            Self::Tls(stream) => &mut **stream,
            Self::Http2(_) => unreachable!("such a caller never asks for HTTP/2"),
        }
    }

    async fn handshake(target: &Target, stream: TcpStream) -> Result<Self, Failure> {
        let Some((config, name)) = &target.tls else {
            return Ok(Self::Http2(Http2::open(stream).await?));
        };
        let secured = TlsConnector::from(config.clone()).connect(name.clone(), stream).await;
        let stream = secured.map_err(|error| Failure::of_io(&error, Outcome::TlsError))?;
        match (target.http2, stream.get_ref().1.alpn_protocol()) {
            (false, _) => Ok(Self::Tls(Box::new(stream))),
            (true, Some(b"h2")) => Ok(Self::Http2(Http2::open(stream).await?)),
            (true, _) => Err(Failure::new(Outcome::TlsError, NO_HTTP2)),
        }
    }

    /// False if the server has closed it, or sent something, while it was idle.
    pub fn is_usable(&mut self, ask: Ask) -> bool {
        let is_quiet = |tcp: &TcpStream| {
            ask == Ask::Reactor && tcp.try_io(Interest::READABLE, || Ok(())).is_err()
        };
        let would_block = |error: io::Error| error.kind() == ErrorKind::WouldBlock;
        match self {
            Self::Plain(tcp) => {
                is_quiet(tcp) || (&*SockRef::from(&*tcp)).read(&mut [0]).is_err_and(would_block)
            }
            Self::Tls(stream) => {
                let (tcp, tls) = stream.get_mut();
                // Session tickets may have come. After data or a closure alert it wants no more.
                while tls.wants_read() {
                    if is_quiet(tcp) {
                        return true;
                    }
                    match tls.read_tls(&mut &*SockRef::from(&*tcp)) {
                        Ok(1..) if tls.process_new_packets().is_ok() => {}
                        read => return read.is_err_and(would_block),
                    }
                }
                false
            }
            Self::Http2(connection) => connection.is_usable(),
        }
    }

    /// Sends a request with `extra` headers. True if the connection can be used again.
    pub async fn exchange(
        &mut self,
        request: &Request,
        extra: &[Header],
        sink: &mut impl ReplySink,
    ) -> Result<bool, Failure> {
        match self {
            Self::Plain(stream) => http1::exchange(stream, request, extra, sink).await,
            Self::Tls(stream) => http1::exchange(&mut **stream, request, extra, sink).await,
            Self::Http2(connection) => {
                Box::pin(connection.exchange(request, extra, sink)).await.map(|()| true)
            }
        }
    }
}

impl Drop for Connection {
    /// RFC 9112 section 9.8 asks for a closure alert. Without one, servers log an error.
    fn drop(&mut self) {
        if let Self::Tls(stream) = self {
            let (tcp, tls) = stream.get_mut();
            tls.send_close_notify();
            _ = tls.write_tls(&mut &*SockRef::from(&*tcp));
        }
    }
}

async fn tcp(address: SocketAddr, options: SocketOptions) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_nodelay(true)?;
    if options.closes_abruptly {
        SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
    }
    if let Some(source) = options.source {
        defer_port_choice(&socket);
        socket.bind(SocketAddr::new(source, 0))?;
    }
    socket.connect(address).await
}

/// Lets `connect` choose the port: a plain `bind` must find one that no connection at all uses.
#[cfg(target_os = "linux")]
fn defer_port_choice(socket: &TcpSocket) {
    use std::os::fd::AsRawFd;
    let on: libc::c_int = 1;
    // SAFETY: the descriptor is open, and the pointer and length describe `on`.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_IP,
            libc::IP_BIND_ADDRESS_NO_PORT,
            (&raw const on).cast(),
            size_of_val(&on) as _,
        );
    }
}

#[cfg(not(target_os = "linux"))]
fn defer_port_choice(_: &TcpSocket) {}
