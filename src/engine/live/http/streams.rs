//! What both ends of a WebSocket, or of a stream of server-sent events, share.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

const MESSAGE_BYTES: usize = 1 << 20;
pub const MESSAGE_TOO_LONG: &str = "the server sent a message of over 1 MiB";
/// Every idle connection holds this much, so it is small.
const READ_BYTES: usize = 256;

/// Takes over a connection after its 101. `unread` came with the handshake.
pub async fn websocket<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    unread: Vec<u8>,
    role: Role,
) -> WebSocketStream<S> {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BYTES)
        .max_frame_size(Some(MESSAGE_BYTES))
        .max_message_size(Some(MESSAGE_BYTES));
    WebSocketStream::from_partially_read(stream, unread, role, Some(config)).await
}

/// Whether a `Content-Type` or an `Accept` starts with that of server-sent events.
pub fn is_event_stream(value: &[u8]) -> bool {
    let media = value.split(|byte| b";,".contains(byte)).next().unwrap_or_default();
    media.trim_ascii().eq_ignore_ascii_case(EVENT_STREAM.as_bytes())
}

pub const EVENT_STREAM: &str = "text/event-stream";
