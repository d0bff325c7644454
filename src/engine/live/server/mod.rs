//! The server's half of a live trial: HTTP on one thread, with the model behind it.

mod accept;
mod answerer;
mod attempts;
pub mod conduct;
mod connections;
mod direct;
mod driver;
mod external;
mod general;
mod handler;
mod handshake;
mod head;
mod identifier;
mod inbound;
mod kinds;
mod message;
mod peer;
mod prometheus;
mod proxy;
mod response;
mod upgraded;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::net::TcpListener;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::spawn_local;

use self::accept::accept;
use self::answerer::{Answerer, Role};
pub use self::connections::listen;
use self::driver::ServerDriver;
pub use self::external::{ClientKey, ExternalClients};
use self::handler::ServerContext;
use self::identifier::ReportKind;
pub use self::identifier::{ClientIdentifier, OwnClients};
pub use self::proxy::Upstream;
use super::channel::{Channel, Command, REPORT_EVERY, Report, ServerHealth, ServerReport};
use super::runtime;
use super::sizing::for_connections;
use crate::engine::host::BacklogGuard;
use crate::metrics::{Series, ServerRecorder, ServerStats};
use crate::scenario::Variant;
use crate::units::Nanos;

/// An external client's connection is closed after this long of silence or without a whole head.
const IDLE_TIMEOUT: Nanos = Nanos::from_secs(75);
/// The most connections of external clients, whatever the descriptor limit and memory allow.
const MOST_CONNECTIONS: u64 = 65_536;

pub struct ServerSetup {
    pub variant: Variant,
    pub seed: u64,
    pub listener: std::net::TcpListener,
    pub metrics: Option<std::net::TcpListener>,
    /// The real server that does the backend's work, if one does.
    pub upstream: Option<Upstream>,
    /// Counts the requests read, so that the clients do not run too far ahead.
    pub received: Arc<AtomicU64>,
    /// The run's own clients, to tell when their connections are dropped.
    pub clients: Option<UnboundedSender<Command>>,
    pub guard: BacklogGuard,
}

/// Serves on this thread until it is stopped, and gives the identifier back.
pub fn run<D: ClientIdentifier>(
    setup: ServerSetup,
    identifier: D,
    mut channel: Channel,
) -> io::Result<D> {
    let ServerSetup { variant, seed, listener, metrics, upstream, received, clients, guard } =
        setup;
    let runtime = runtime::builder(1).build_local(Default::default())?;
    // Until the start, the server only takes connections.
    let driver = ServerDriver::new(&variant, seed, received, clients);
    let context = Rc::new(ServerContext {
        driver: RefCell::new(driver),
        identifier: RefCell::new(identifier),
        wake_timer: Default::default(),
    });
    let health = Rc::new(RefCell::new(ServerHealth::default()));
    runtime.block_on(async {
        // A proxied request takes a second descriptor, and buffers for a body each way.
        let (descriptors, buffers) = if upstream.is_some() { (2, 4) } else { (1, 1) };
        let room = (for_connections(1) / descriptors).min(guard.most_connections() / buffers);
        let most = match D::EXTERNAL {
            true => room.clamp(8, MOST_CONNECTIONS),
            false => u64::MAX,
        };
        let listener = Rc::new(TcpListener::from_std(listener)?);
        let role = upstream.map_or(Role::Model, |upstream| {
            let kinds = Arc::clone(&variant.http);
            let (context, health) = (Rc::clone(&context), Rc::clone(&health));
            let descriptors = for_connections(1).saturating_sub(most).max(8) as usize;
            Role::Proxy(proxy::start(upstream, kinds, context, health, descriptors))
        });
        let accepting = |listener, role| {
            let answerer = Rc::new(Answerer { context: Rc::clone(&context), role });
            accept(listener, Rc::clone(&health), most, answerer)
        };
        let mut requests = Some(accepting(Rc::clone(&listener), role));
        // An external request must wait for time 0; the run's own clients connect ahead of it.
        requests.take_if(|_| !D::EXTERNAL).map(spawn_local);
        let Some(clock) = channel.start().await else { return io::Result::Ok(()) };
        context.driver.borrow_mut().clock = clock;
        tokio::time::sleep_until(clock.instant(Nanos::ZERO)).await;
        requests.map(spawn_local);
        if let Some(metrics) = metrics {
            spawn_local(accepting(Rc::new(TcpListener::from_std(metrics)?), Role::Metrics));
        }
        let measure = |driver: &ServerDriver| ServerHealth {
            lag_p99_ms: driver.lag.quantile_ms(0.99).unwrap_or(0.0),
            lag_max_ms: driver.lag.quantile_ms(1.0).unwrap_or(0.0),
            listen_overflows: connections::overflows((&*listener).into()),
            ..health.borrow().clone()
        };
        run_timers(&context, &mut channel, guard, &measure).await;
        finish(&context, &channel, &variant, &measure);
        Ok(())
    })?;
    drop(runtime);
    Ok(Rc::into_inner(context).expect("the runtime has dropped its tasks").identifier.into_inner())
}

/// Fires the model's timers and reports, until told to stop or, with no clients of its own, the end.
async fn run_timers<D: ClientIdentifier>(
    context: &ServerContext<D>,
    channel: &mut Channel,
    guard: BacklogGuard,
    measure: &impl Fn(&ServerDriver) -> ServerHealth,
) {
    let mut next_report = Nanos::ZERO;
    loop {
        let wake = {
            let driver = &mut *context.driver.borrow_mut();
            let (now, real) = (driver.advance(), driver.clock.now());
            if D::EXTERNAL && real >= driver.duration {
                return;
            }
            if real >= next_report {
                next_report = real.next_multiple(REPORT_EVERY);
                if D::EXTERNAL
                    && now > IDLE_TIMEOUT
                    && next_report.0.is_multiple_of(Nanos::SECOND.0)
                {
                    driver.connections.close_idle_since(now - IDLE_TIMEOUT);
                }
                if let Some(why) = guard.check(&Default::default(), driver.server.held()) {
                    channel.report(Report::Halted(why));
                }
                let recorded = (
                    driver.recorder.so_far(&mut driver.server, now),
                    driver.recorder.take_series(),
                );
                report(
                    context,
                    channel,
                    driver,
                    recorded,
                    measure(driver),
                    now,
                    ReportKind::Interim,
                );
            }
            let next_timer = Some(driver.server.next_wake()).filter(|wake| *wake < driver.duration);
            driver.timer_wakes = next_timer.unwrap_or(Nanos::NEVER).min(next_report);
            driver.clock.instant(driver.timer_wakes)
        };
        tokio::select! {
            biased;
            command = channel.commands.recv() => match command {
                Some(Command::Replace(timeline)) => context.driver.borrow_mut().server.replace_timeline(timeline),
                _ => return,
            },
            () = context.wake_timer.notified() => {}
            () = tokio::time::sleep_until(wake) => {}
        }
    }
}

fn finish<D: ClientIdentifier>(
    context: &ServerContext<D>,
    channel: &Channel,
    variant: &Variant,
    measure: &impl Fn(&ServerDriver) -> ServerHealth,
) {
    let driver = &mut *context.driver.borrow_mut();
    let end = driver.advance() + Nanos(1);
    let mut recorder = std::mem::replace(&mut driver.recorder, ServerRecorder::new(&variant.plan));
    if recorder.next_mark() == end {
        recorder.mark(&mut driver.server);
    }
    let recorded = recorder.finish(&mut driver.server, end);
    report(context, channel, driver, recorded, measure(driver), end, ReportKind::Final);
}

fn report<D: ClientIdentifier>(
    context: &ServerContext<D>,
    channel: &Channel,
    driver: &ServerDriver,
    (stats, series): (ServerStats, Series),
    health: ServerHealth,
    now: Nanos,
    kind: ReportKind,
) {
    let frame = ServerRecorder::frame(&driver.server, now);
    channel.report(Report::Server(Box::new(ServerReport { series, frame, stats, health })));
    if let Some(clients) = context.identifier.borrow_mut().report(driver, now, kind) {
        channel.report(Report::Clients(Box::new(clients)));
    }
}
