//! The one HTTP client: herds and `probe` both send through it. It leaves it to its caller
//! whether a request is sent again, or a redirect is followed.

mod check;
mod connect;
mod encoding;
mod failure;
mod fetch;
mod framing;
mod http1;
mod http2;
mod list;
mod parts;
mod request;
mod resolve;
mod site;
mod streams;
mod target;
mod template;
mod tls;

pub use check::CheckError;
pub use connect::{Ask, Connection, SocketOptions};
pub use encoding::Encoding;
pub use failure::{Delivery, Failure, ReplyProgress};
pub use fetch::{Fetched, fetch};
pub use framing::{Framing, ReplySink};
pub use http1::{Stream, poll_reply, poll_write_all};
pub use http2::{Http2, MOST_STREAMS};
pub use list::{items, says_close};
pub use parts::{Body, RequestOptions, RequestParts};
pub use request::{Header, IDEMPOTENCY_KEY, Request};
pub use resolve::{CHECK_TIMEOUT, HostOverride};
pub use site::Site;
pub use streams::{EVENT_STREAM, MESSAGE_TOO_LONG, is_event_stream, websocket};
pub use target::{Target, TargetOptions};
pub use template::{Gap, MessageTemplate, RequestTemplate, number_of};
pub use tls::TlsOptions;
