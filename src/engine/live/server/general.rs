//! Serves a connection with hyper, which takes any request however it comes.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Request, StatusCode, Version};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use socket2::SockRef;
use tokio::io::{AsyncRead, ReadBuf, join};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;

use super::answerer::{Answerer, Role};
use super::head::Head;
use super::identifier::ClientIdentifier;
use super::inbound::{HEAD_BYTES, Inbound};
use super::message::{Body, HangUp, Response, Stream};
use super::peer::Peer;
use super::upgraded::Upgraded;
use crate::policy::outcome::Outcome;
use crate::units::Nanos;

/// A body that states a length up to this is read whole first, so that it can be sent again.
const HELD_BODY: u64 = 64 << 10;
/// The longest body that is read only to be thrown away.
const BODY_BYTES: u64 = 16 << 20;

struct Connection<'a, D> {
    inbound: RefCell<Inbound<ReadHalf<'a>>>,
    answerer: &'a Answerer<D>,
    peer: &'a Rc<Peer>,
}

/// `unread` has already been read from the stream.
pub async fn serve<D: ClientIdentifier>(
    stream: &mut TcpStream,
    unread: Vec<u8>,
    answerer: &Answerer<D>,
    peer: &Rc<Peer>,
) {
    if let Some((upgraded, unread)) = Box::pin(serve_http(stream, unread, answerer, peer)).await {
        upgraded.serve(stream, unread).await;
    }
}

/// After a 101, it gives what takes over, and the bytes that have come for that.
async fn serve_http<D: ClientIdentifier>(
    stream: &mut TcpStream,
    unread: Vec<u8>,
    answerer: &Answerer<D>,
    peer: &Rc<Peer>,
) -> Option<(Upgraded, Vec<u8>)> {
    let (reader, writer) = stream.split();
    let connection = &Connection { inbound: Inbound::new(reader, &unread).into(), answerer, peer };
    drop(unread);
    let upgraded = Cell::new(None);
    let service = service_fn(|request: Request<Incoming>| async {
        let is_http_1_0 = request.version() == Version::HTTP_10;
        let response = connection.answer(request).await?;
        // HTTP/1.0 has no chunks, so only a reset tells an answer that broke off from a whole one.
        if is_http_1_0 && matches!(response.body, Body::Streamed(_)) && !response.headers.has_length
        {
            connection.set_linger(Some(Duration::ZERO));
        }
        for_hyper(response, &upgraded)
    });
    let mut http = http1::Builder::new();
    // Most replies are small, so one buffer and one plain write beat a vectored one.
    http.max_buf_size(HEAD_BYTES).writev(false).header_read_timeout(None);
    let refuse = |status, why| answerer.count(&Head::default(), peer, Outcome::Status(status), why);
    let mut serving = http.serve_connection(TokioIo::new(join(connection, writer)), service);
    match (&mut serving).await {
        Ok(()) => connection.set_linger(None),
        Err(error) if error.is_parse_too_large() => {
            refuse(431, "herdsim takes a head of at most 32 KiB and 100 headers")
        }
        Err(error) if error.is_parse() => {
            refuse(400, "herdsim could not read the request as HTTP/1.1 without TLS")
        }
        Err(_) => {}
    }
    let unread = [&serving.into_parts().read_buf[..], &connection.inbound.borrow().unread].concat();
    Some((upgraded.take()?, unread))
}

impl<D> AsyncRead for &Connection<'_, D> {
    /// A client that is still sending a body is not idle, however slow it is.
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.inbound.borrow_mut().poll_read(cx, buffer))?;
        if self.peer.idle_since.get() != Nanos::NEVER {
            self.peer.idle_since.set(self.answerer.context.driver.borrow().clock.now());
        }
        Poll::Ready(Ok(()))
    }
}

impl<D: ClientIdentifier> Connection<'_, D> {
    /// At zero, closing the connection in any way resets it, even by the end of this process.
    fn set_linger(&self, time: Option<Duration>) {
        _ = SockRef::from(self.inbound.borrow().socket.as_ref()).set_linger(time);
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response, HangUp> {
        let Self { answerer, peer, .. } = *self;
        let (parts, mut body) = request.into_parts();
        let target = self.inbound.borrow_mut().targets.pop_front().flatten();
        let mut arrival = Arrival { answerer, peer, parts, target, is_counted: false };
        let is_held = body.size_hint().exact().is_some_and(|length| length <= HELD_BODY);
        let is_streamed = !is_held && matches!(answerer.role, Role::Proxy(_));
        let mut held = is_held.then(Vec::new);
        if !is_streamed && !read(&mut body, held.as_mut()).await? {
            let why = "herdsim takes a body of at most 16 MiB";
            return Ok(arrival.take(|head| answerer.refuse(head, peer, 413, why)));
        }
        let mut begun = arrival.take(|head| {
            let head = Head { body: held.as_deref(), ..*head };
            answerer.begin(&head, is_streamed.then_some(body), peer)
        });
        drop((arrival, held));
        poll_fn(|cx| begun.poll_response(cx, peer)).await
    }
}

/// A request whose body is still coming. It is in the results even if that never ends.
struct Arrival<'a, D: ClientIdentifier> {
    answerer: &'a Answerer<D>,
    peer: &'a Rc<Peer>,
    parts: Parts,
    /// If hyper was shown another.
    target: Option<String>,
    is_counted: bool,
}

impl<D: ClientIdentifier> Arrival<'_, D> {
    fn take<T>(&mut self, count: impl FnOnce(&Head) -> T) -> T {
        self.is_counted = true;
        Head::of_parts(&self.parts, self.target.as_deref(), count)
    }
}

impl<D: ClientIdentifier> Drop for Arrival<'_, D> {
    fn drop(&mut self) {
        let Self { answerer, peer, is_counted: false, .. } = *self else { return };
        let (outcome, why) = match peer.closed_by.get() {
            Some(why) => (Outcome::Reset, why),
            None => (Outcome::Timeout, "the client's body broke off"),
        };
        self.take(|head| answerer.count(head, peer, outcome, why));
    }
}

/// Reads a body to its end. False if it is too long.
async fn read(body: &mut Incoming, mut held: Option<&mut Vec<u8>>) -> Result<bool, HangUp> {
    // Before the first read, which would invite a client that asked to go on.
    if body.size_hint().lower() > BODY_BYTES {
        return Ok(false);
    }
    let mut received = 0;
    while received <= BODY_BYTES && !body.is_end_stream() {
        let Some(frame) = body.frame().await else { break };
        let bytes = frame.map_err(|_| HangUp)?.into_data().unwrap_or_default();
        received += bytes.len() as u64;
        held.iter_mut().for_each(|held| held.extend_from_slice(&bytes));
    }
    Ok(received <= BODY_BYTES)
}

fn for_hyper(
    response: Response,
    upgraded: &Cell<Option<Upgraded>>,
) -> Result<http::Response<Either<Full<Bytes>, Stream>>, HangUp> {
    let mut converted = http::Response::new(match response.body {
        Body::Whole(bytes) => Either::Left(Full::from(bytes)),
        Body::Streamed(stream) => Either::Right(stream),
        Body::Upgraded(next) => {
            upgraded.set(Some(next));
            Either::Left(Full::default())
        }
    });
    *converted.status_mut() = StatusCode::from_u16(response.status).map_err(|_| HangUp)?;
    for (name, value) in response.headers.iter() {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            converted.headers_mut().try_append(name, value).map_err(|_| HangUp)?;
        }
    }
    Ok(converted)
}
