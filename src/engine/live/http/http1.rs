//! One HTTP/1.1 exchange. Replies are read through the stack, so a connection owns no buffer.

use std::future::poll_fn;
use std::io::{self, Cursor, ErrorKind};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use super::failure::{Delivery, Failure};
use super::framing::{Framing, ReplySink};
use super::request::{Header, Request};
use crate::policy::outcome::Outcome;

/// Bodies up to this size leave in one write with their head.
const SMALL_BODY: usize = 16 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {
    fn tcp(&self) -> &TcpStream;
}

impl Stream for TcpStream {
    fn tcp(&self) -> &TcpStream {
        self
    }
}

impl Stream for TlsStream<TcpStream> {
    fn tcp(&self) -> &TcpStream {
        self.get_ref().0
    }
}

/// True if the connection can be used again.
///
/// It reads while it writes, since a server may answer before it has read the body, and then read
/// no more (RFC 9112 section 9.5).
pub async fn exchange(
    stream: &mut impl Stream,
    request: &Request,
    extra: &[Header],
    sink: &mut impl ReplySink,
) -> Result<bool, Failure> {
    let (mut unwritten, mut written, mut is_sent) = (Some(on_the_wire(request, extra)), 0, false);
    let head_only = request.method == http::Method::HEAD;
    let mut framing = if head_only { Framing::head_only() } else { Framing::default() };
    poll_fn(|context| {
        if let Some(bytes) = &mut unwritten
            && let Poll::Ready(result) = poll_write_all(stream, context, bytes, &mut written)
        {
            (is_sent, unwritten) = (result.is_ok(), None);
        }
        while !ready!(poll_reply(stream, context, &mut framing, sink, written))? {}
        let reusable = framing.keeps_alive() && !request.closes;
        Poll::Ready(Ok(reusable && is_sent))
    })
    .await
}

/// Reads once, when so much of the request has been `written`. True if the reply is then whole.
#[inline]
pub fn poll_reply(
    stream: &mut (impl Stream + ?Sized),
    context: &mut Context,
    framing: &mut Framing,
    sink: &mut impl ReplySink,
    written: usize,
) -> Poll<Result<bool, Failure>> {
    let mut space = [MaybeUninit::uninit(); 16 << 10];
    let mut buffer = ReadBuf::uninit(&mut space);
    let error = match ready!(Pin::new(&mut *stream).poll_read(context, &mut buffer)) {
        Ok(()) if buffer.filled().is_empty() => ErrorKind::UnexpectedEof.into(),
        Err(error) => error,
        Ok(()) => {
            let whole = framing.feed(buffer.filled(), sink);
            return Poll::Ready(whole.map_err(|why| Failure::new(Outcome::ProtocolError, why)));
        }
    };
    // Many servers close TLS without saying so first.
    let closed = error.kind() == ErrorKind::UnexpectedEof;
    if closed && framing.ends_at_close() {
        return Poll::Ready(Ok(true));
    }
    let mut failure = Failure::broken(&error, framing.progress());
    // A server's FIN acknowledges all that it had received. A reset proves nothing.
    if failure.delivery == Delivery::Unanswered
        && (written == 0 || closed && unacknowledged(stream.tcp()) >= written)
    {
        failure.delivery = Delivery::NotReceived;
    }
    Poll::Ready(Err(failure))
}

/// Writes all the `bytes` and flushes them, counting those that have left in `written`.
#[inline]
pub fn poll_write_all(
    stream: &mut (impl Stream + ?Sized),
    context: &mut Context,
    bytes: &mut impl Buf,
    written: &mut usize,
) -> Poll<io::Result<()>> {
    while bytes.has_remaining() {
        let length = ready!(Pin::new(&mut *stream).poll_write(context, bytes.chunk()))?;
        if length == 0 {
            return Poll::Ready(Err(ErrorKind::WriteZero.into()));
        }
        bytes.advance(length);
        *written += length;
    }
    Pin::new(stream).poll_flush(context)
}

fn on_the_wire<'a>(request: &'a Request, extra: &[Header]) -> impl Buf + use<'a> {
    let small = if request.body.len() <= SMALL_BODY { request.body.len() } else { 0 };
    let (with_head, body) = request.body.split_at(small);
    Cursor::new(request.bytes(extra, with_head)).chain(body)
}

/// Bytes written that the peer has not acknowledged.
#[cfg(target_os = "linux")]
fn unacknowledged(tcp: &TcpStream) -> usize {
    use std::os::fd::AsRawFd;
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and this request writes one `int`.
    unsafe { libc::ioctl(tcp.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes.try_into().unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn unacknowledged(_: &TcpStream) -> usize {
    0
}
