//! One HTTP/1.1 exchange. Replies are read through the stack, so a connection owns no buffer.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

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
    let mut upload = Upload::new(request, extra);
    let mut framing = Framing::new(request.method == http::Method::HEAD);
    poll_fn(|context| {
        if upload.succeeded.is_none()
            && let Poll::Ready(result) = upload.poll_write(stream, context)
        {
            (upload.succeeded, upload.head) = (Some(result.is_ok()), Vec::new());
        }
        while !ready!(poll_reply(stream, context, &mut framing, sink, upload.written))? {}
        let reusable = framing.keeps_alive() && !request.closes;
        Poll::Ready(Ok(reusable && upload.succeeded == Some(true)))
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
    let mut failure = Failure::broken(&error, framing.has_begun());
    // A server's FIN acknowledges all that it had received. A reset proves nothing.
    if failure.delivery == Delivery::Unanswered
        && (written == 0 || closed && unacknowledged(stream.tcp()) >= written)
    {
        failure.delivery = Delivery::NotReceived;
    }
    Poll::Ready(Err(failure))
}

/// A request on its way out.
struct Upload<'a> {
    /// With the body, if that is small.
    head: Vec<u8>,
    body: &'a [u8],
    written: usize,
    /// Absent until the writing has ended.
    succeeded: Option<bool>,
}

impl<'a> Upload<'a> {
    fn new(request: &'a Request, extra: &[Header]) -> Self {
        let small = if request.body.len() <= SMALL_BODY { request.body.len() } else { 0 };
        let (with_head, body) = request.body.split_at(small);
        Self { head: request.bytes(extra, with_head), body, written: 0, succeeded: None }
    }

    fn poll_write(
        &mut self,
        stream: &mut impl Stream,
        context: &mut Context,
    ) -> Poll<io::Result<()>> {
        while self.written < self.head.len() + self.body.len() {
            let rest = match self.written.checked_sub(self.head.len()) {
                Some(of_body) => &self.body[of_body..],
                None => &self.head[self.written..],
            };
            match ready!(Pin::new(&mut *stream).poll_write(context, rest))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                length => self.written += length,
            }
        }
        Pin::new(stream).poll_flush(context)
    }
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
