//! `serve --upstream`: a reverse proxy with the model in front.
//!
//! The model decides which requests are sent, and when. Each that is sent has a task of its own,
//! since work may go on after its client has left. A real answer goes back through the model as a
//! `Reply`, while its headers and body wait here for the client.

mod body;
mod exchange;
mod forward;
mod hop_by_hop;
mod outgoing;
mod received;
mod relay;
mod rewrite;
mod state;
mod upstream;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::spawn_local;

pub use self::relay::Relayed;
pub use self::state::Proxy;
pub use self::upstream::Upstream;
use super::handler::ServerContext;
use super::identifier::ClientIdentifier;
use crate::engine::live::channel::ServerHealth;
use crate::scenario::keys::http::HttpSpec;

/// Puts the upstream behind the model, for as long as this thread's runtime lasts.
pub fn start<D: ClientIdentifier>(
    upstream: Upstream,
    kinds: Arc<[HttpSpec]>,
    context: Rc<ServerContext<D>>,
    health: Rc<RefCell<ServerHealth>>,
    descriptors: usize,
) -> Rc<Proxy<D>> {
    context.driver.borrow_mut().server.use_upstream();
    let (idle, requests) = Default::default();
    let descriptors = Arc::new(Semaphore::new(descriptors));
    let proxy = Rc::new(Proxy { context, upstream, kinds, health, descriptors, idle, requests });
    spawn_local(forward::obey(Rc::clone(&proxy)));
    spawn_local(forward::sweep(Rc::clone(&proxy)));
    proxy
}
