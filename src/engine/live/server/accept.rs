//! Takes connections, as far as there is room, and starts a task for each.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::spawn_local;

use super::answerer::Answerer;
use super::handler::ServerContext;
use super::identifier::ClientIdentifier;
use super::peer::Peer;
use super::{direct, general};
use crate::engine::live::channel::ServerHealth;
use crate::engine::live::http::Failure;
use crate::policy::outcome::Outcome;

const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(10);

pub async fn accept<D: ClientIdentifier>(
    listener: Rc<TcpListener>,
    health: Rc<RefCell<ServerHealth>>,
    most: u64,
    answerer: Rc<Answerer<D>>,
) {
    let context = &answerer.context;
    loop {
        let (mut stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                let failure = Failure::of_io(&error, Outcome::Reset);
                if failure.outcome == Outcome::LocalError {
                    health.borrow_mut().note_accept_error(failure.why.into());
                    tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
                }
                continue;
            }
        };
        if context.driver.borrow().connections.count() as u64 >= most {
            wait_for_room(context, &health, most).await;
        }
        let mut driver = context.driver.borrow_mut();
        let now = driver.clock.now();
        let answerer = Rc::clone(&answerer);
        driver.connections.add(address.ip().to_canonical(), now, |peer| {
            let serve = async move {
                let open = Open { context: &answerer.context, peer: &peer };
                if let Some(unread) = direct::serve(&mut stream, &answerer, &peer).await {
                    Box::pin(general::serve(&mut stream, unread, &answerer, &peer)).await;
                }
                drop(open);
            };
            spawn_local(serve).abort_handle()
        });
    }
}

/// A connection, for as long as its task lasts.
struct Open<'a, D: ClientIdentifier> {
    context: &'a ServerContext<D>,
    peer: &'a Peer,
}

impl<D: ClientIdentifier> Drop for Open<'_, D> {
    fn drop(&mut self) {
        self.context.with_driver(|driver| {
            driver.connections.closed(self.peer.socket);
            driver.release(self.peer);
        });
    }
}

/// Closes idle connections. If there are none the newcomer waits, which is this host's fault.
async fn wait_for_room<D: ClientIdentifier>(
    context: &ServerContext<D>,
    health: &RefCell<ServerHealth>,
    most: u64,
) {
    let has_room = || {
        let driver = &mut *context.driver.borrow_mut();
        (driver.connections.count() as u64) < most
            || driver.connections.make_room(driver.clock.now())
    };
    if !has_room() {
        let why = format!(
            "all {most} connections that descriptors and memory allow were in use, so new ones had to wait. Raise `ulimit -n`."
        );
        health.borrow_mut().note_accept_error(why);
        while !has_room() {
            tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
        }
    }
    // The closed connections give their descriptors back only when their tasks run.
    tokio::task::yield_now().await;
}
