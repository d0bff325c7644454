//! The upstream's side: sends what the model lets through, and tells the model how it went.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, Sender};
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{interval, sleep, timeout};

use super::exchange::Exchange;
use super::outgoing::Outgoing;
use super::received::Received;
use super::state::{Answer, Piece, Proxy, Rest};
use crate::engine::live::http::{Ask, Connection, Delivery, Failure, SocketOptions};
use crate::engine::live::server::identifier::ClientIdentifier;
use crate::engine::live::server::upgraded::Tunnel;
use crate::model::server::{Server, UpstreamCommand};
use crate::model::slab::Handle;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Reply;
use crate::units::Nanos;

const SWEEP_EVERY: Duration = Duration::from_millis(250);
const NO_DESCRIPTOR: &str = "no descriptor was left for the upstream. Raise `ulimit -n`.";

/// Carries out the model's commands, with a task for each request that it sends.
pub async fn obey<D: ClientIdentifier>(proxy: Rc<Proxy<D>>) {
    let mut commands = Vec::new();
    // By the slot of its job. Commands come in order, so a slot's task is its latest job's.
    let mut tasks: Vec<Option<AbortHandle>> = Vec::new();
    loop {
        poll_fn(|cx| proxy.context.driver.borrow_mut().poll_upstream(cx.waker(), &mut commands))
            .await;
        for command in commands.drain(..) {
            match command {
                UpstreamCommand::Send { job, call, delay, slowdown } => {
                    let request = proxy.requests.borrow_mut().begin_try(call);
                    let forward = Forward { proxy: Rc::clone(&proxy), job, call };
                    tasks.resize(tasks.len().max(job.slot() + 1), None);
                    let task = spawn_local(async move {
                        if !delay.is_zero() {
                            Box::pin(sleep(delay.into())).await;
                        }
                        forward.run(request, slowdown).await
                    });
                    tasks[job.slot()] = Some(task.abort_handle());
                }
                UpstreamCommand::Cancel { job } => {
                    tasks.get(job.slot()).into_iter().flatten().for_each(AbortHandle::abort)
                }
            }
        }
    }
}

/// Lets go of old connections and of requests that will never be sent.
pub async fn sweep<D: ClientIdentifier>(proxy: Rc<Proxy<D>>) {
    let mut ticks = interval(SWEEP_EVERY);
    loop {
        ticks.tick().await;
        let driver = proxy.context.driver.borrow();
        proxy.idle.borrow_mut().close_old(driver.clock.now());
        proxy.requests.borrow_mut().sweep(&driver.server);
    }
}

/// One try at the upstream, which holds a worker in the model until it ends.
struct Forward<D> {
    proxy: Rc<Proxy<D>>,
    job: Handle,
    call: u32,
}

impl<D: ClientIdentifier> Forward<D> {
    async fn run(&self, request: Option<Rc<Outgoing>>, slowdown: f64) {
        let Some(request) = request else { return self.not_sent(None) };
        let Ok(descriptor) = Arc::clone(&self.proxy.descriptors).try_acquire_owned() else {
            return self.not_sent(Some(Failure::new(Outcome::LocalError, NO_DESCRIPTOR)));
        };
        let clock = self.proxy.context.driver.borrow().clock;
        let started = (slowdown > 1.0).then(|| clock.now());
        let mut exchange = match self.begin(&request).await {
            Ok(Some(exchange)) => exchange,
            Ok(None) => return self.not_sent(None),
            Err(failure) if failure.outcome == Outcome::LocalError => {
                return self.not_sent(Some(failure));
            }
            Err(failure) => {
                self.end(Reply::new(failure.outcome), Some(Err(failure)));
                return;
            }
        };
        if let Some(started) = started {
            Box::pin(sleep((clock.now() - started).scaled(slowdown - 1.0).into())).await;
        }
        let reply = exchange.received.reply(clock);
        let headers = std::mem::take(&mut exchange.received.headers);
        let body = take_body(&mut exchange);
        let Received { needs_rewriting, is_event_stream, .. } = exchange.received;
        let mut answer =
            Answer { headers, body, needs_rewriting, is_event_stream, rest: Rest::Nothing };
        if exchange.received.status == Some(101) {
            let (upstream, unread) = (exchange.connection, std::mem::take(&mut answer.body));
            answer.rest =
                Rest::Tunnel(Box::new(Tunnel { upstream, unread, _descriptor: descriptor }));
            self.end(reply, Some(Ok(answer)));
            return;
        }
        if exchange.whole {
            let now = self.end(reply, Some(Ok(answer)));
            return self.release(exchange, now);
        }
        let (sender, rest) = mpsc::channel(1);
        let is_held = request.handshake.is_some() && is_event_stream && reply.outcome.is_success();
        // A connection that is held takes no worker, and may be silent for as long as it likes.
        if is_held {
            self.end(reply, Some(Ok(Answer { rest: Rest::Events(rest), ..answer })));
        } else {
            let answer = Answer { rest: Rest::Body(rest), ..answer };
            self.tell(Some(Ok(answer)), |server, now| server.upstream_began(now, self.job, reply));
        }
        let limit = if is_held { Nanos::NEVER } else { self.proxy.upstream.timeout };
        Box::pin(self.stream(exchange, &request, reply, sender, limit)).await;
    }

    /// Sends the request, and reads the answer's head and whatever has come with it. Absent if
    /// its body is not for this try.
    async fn begin<'a>(&self, request: &'a Outgoing) -> Result<Option<Exchange<'a>>, Failure> {
        // An error's body says what kind of error it is, and the model may want to try again.
        let enough = |received: &Received| received.status.is_some_and(|status| status < 400);
        // For a request that can be sent again, it is not worth a system call to be sure.
        let can_be_resent = request.idempotent && request.stream.is_none();
        let ask = if can_be_resent { Ask::Reactor } else { Ask::Kernel };
        let mut idle = self.proxy.idle.borrow_mut().take(ask);
        loop {
            let reused = idle.is_some();
            let connection = match idle.take() {
                Some(connection) => connection,
                None => Box::pin(self.connect()).await?,
            };
            if request.stream.is_some() {
                // A try that nobody waits for would take the body from the one that replaces it.
                let server = &mut self.proxy.context.driver.borrow_mut().server;
                if !server.awaits_upstream(self.job) {
                    return Ok(None);
                }
                server.upstream_took_body(self.job);
            }
            let mut exchange = Exchange::new(connection, request);
            let Err(failure) = exchange.read(self.proxy.upstream.timeout, enough).await else {
                return Ok(Some(exchange));
            };
            // The server may have closed it just as it was used again (RFC 9112 section 9.3.1).
            let crossed =
                reused && matches!(failure.delivery, Delivery::Unanswered | Delivery::NotReceived);
            if !(crossed && request.idempotent && request.is_intact()) {
                return Err(failure);
            }
            self.proxy.context.driver.borrow_mut().wire.resent += 1;
        }
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let (target, limit) = (&self.proxy.upstream.target, self.proxy.upstream.timeout);
        let why = || format!("no connection was made in {limit} (--upstream-timeout)");
        // `localhost` has two addresses, and an app that starts late may take either.
        let open = Connection::open_any(target, target.addresses(), SocketOptions::default());
        timeout(limit.into(), open).await.map_err(|_| Failure::new(Outcome::Timeout, why()))?
    }

    /// Ends a try that never reached the upstream, for a `shortage` of this host's or because
    /// nobody waits for it.
    #[cold]
    fn not_sent(&self, shortage: Option<Failure>) {
        if let Some(Failure { why, .. }) = shortage {
            let driver = &mut *self.proxy.context.driver.borrow_mut();
            match driver.server.awaits_upstream(self.job) {
                // Its client's outcome will count it.
                true => _ = driver.wire.local_error.get_or_insert(why.into()),
                false => self.proxy.health.borrow_mut().note_accept_error(why.into()),
            }
        }
        self.tell(None, |server, now| server.upstream_not_sent(now, self.job));
    }

    /// Passes the rest of a body on, no faster than the client takes it.
    async fn stream(
        &self,
        mut exchange: Exchange<'_>,
        request: &Outgoing,
        reply: Reply,
        client: Sender<Piece>,
        limit: Nanos,
    ) {
        let last = loop {
            let read = tokio::select! {
                biased;
                () = client.closed() => break None,
                read = exchange.read(limit, |received| !received.body.is_empty()) => read,
            };
            let body = take_body(&mut exchange);
            if read.is_ok() && exchange.whole {
                break Some(Piece::Last(body.into()));
            }
            if !body.is_empty() && client.send(Piece::More(body.into())).await.is_err() {
                break None;
            }
            if let Err(failure) = read {
                break Some(Piece::Broken(failure));
            }
        };
        request.discard_body();
        let now = match &last {
            Some(Piece::Broken(_)) => self.end(Reply::new(Outcome::Reset), None),
            Some(_) => self.end(reply, None),
            None if exchange.received.is_event_stream => self.end(reply, None),
            None => self.tell(None, |server, now| server.upstream_unread(now, self.job, reply)),
        };
        self.release(exchange, now);
        if let Some(last) = last {
            _ = client.send(last).await;
        }
    }

    fn release(&self, exchange: Exchange, now: Nanos) {
        if exchange.is_reusable() {
            self.proxy.idle.borrow_mut().put(exchange.connection, now);
        }
    }

    fn end(&self, reply: Reply, answer: Option<Result<Answer, Failure>>) -> Nanos {
        self.tell(answer, |server, now| server.upstream_ended(now, self.job, reply))
    }

    /// Leaves an answer for the client, if it still waits for this try, and then tells the model.
    fn tell(
        &self,
        answer: Option<Result<Answer, Failure>>,
        news: impl FnOnce(&mut Server, Nanos),
    ) -> Nanos {
        self.proxy.context.with_driver(|driver| {
            let now = driver.advance();
            if let Some(answer) = answer.filter(|_| driver.server.awaits_upstream(self.job)) {
                self.proxy.requests.borrow_mut().set_answer(self.call, answer);
            }
            news(&mut driver.server, now);
            driver.deliver();
            now
        })
    }
}

fn take_body(exchange: &mut Exchange) -> Vec<u8> {
    std::mem::take(&mut exchange.received.body)
}
