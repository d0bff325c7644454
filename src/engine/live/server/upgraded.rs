//! A connection after its 101. Its messages are never looked at.

use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, copy, split};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::engine::live::http::{Connection, websocket};

pub enum Upgraded {
    /// The built-in server answers pings and closes, and nothing else.
    Silent,
    Tunnel(Box<Tunnel>),
}

/// The upstream's end of a WebSocket.
pub struct Tunnel {
    pub upstream: Connection,
    /// What came with its 101.
    pub unread: Vec<u8>,
    pub _descriptor: OwnedSemaphorePermit,
}

impl Upgraded {
    /// Until either side closes. `unread` has already come from the client.
    pub async fn serve(self, client: &mut TcpStream, unread: Vec<u8>) {
        match self {
            Self::Silent => {
                let mut socket = websocket(client, unread, Role::Server).await;
                while let Some(Ok(_)) = socket.next().await {}
            }
            Self::Tunnel(mut tunnel) => {
                let (from_client, mut to_client) = client.split();
                let (from_upstream, mut to_upstream) = split(tunnel.upstream.stream());
                let mut from_client = unread.as_slice().chain(from_client);
                let mut from_upstream = tunnel.unread.as_slice().chain(from_upstream);
                tokio::select! {
                    _ = copy(&mut from_client, &mut to_upstream) => {}
                    _ = copy(&mut from_upstream, &mut to_client) => {}
                }
            }
        }
    }
}
