//! Which variants fit together in this host's descriptors, memory and cores.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;

use crate::engine::host::BacklogGuard;
use crate::engine::sim::{self, Simulated, Watch};
use crate::metrics::{Record, VariantId};
use crate::model::settings::{Arrival, Connection, GroupSpec};
use crate::scenario::Variant;
use crate::units::text::grouped;
use crate::units::{Id, Nanos};

/// For files, the terminal and signals.
const PROCESS_DESCRIPTORS: u64 = 32;
/// For a trial's listener and its two reactors.
const TRIAL_DESCRIPTORS: u64 = 16;

/// Requests that the built-in server may have yet to read. Beyond that, sending would only open
/// connections that slow it further; the wait counts as lateness.
pub const UNREAD_LIMIT: u64 = 128;
/// Attempts a second that one core can both send and serve, in bursts, without falling behind.
const ATTEMPTS_PER_CORE: f64 = 20_000.0;
/// The time over which variants' bursts are added up.
const LOAD_WINDOW: Nanos = Nanos::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    #[error(
        "variant `{variant}` needs about {} connections at once, which is {} descriptors, and this host allows {}. \
         Raise the hard limit (`ulimit -n {descriptors}`), use fewer clients, or use `sim`",
        grouped(*.connections), grouped(*.descriptors), grouped(*.limit)
    )]
    Descriptors { variant: String, connections: u64, descriptors: u64, limit: u64 },
    #[error(
        "variant `{variant}` needs more memory than this host has free. Use fewer clients or connections"
    )]
    Memory { variant: String },
}

/// Raises the descriptor limit as far as it goes, and returns it.
pub fn descriptor_limit() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        let limit = rlimit::increase_nofile_limit(1 << 20).unwrap_or(256);
        grow_descriptor_table(limit.min(1 << 17));
        limit
    });
    *LIMIT
}

/// Linux stalls a threaded process for some milliseconds each time that its table doubles, which
/// would be in the middle of the first wave. It never shrinks, so one high descriptor does it now.
#[cfg(target_os = "linux")]
fn grow_descriptor_table(size: u64) {
    // SAFETY: this copies standard error to a descriptor that was free, and closes only the copy.
    unsafe {
        let copy = libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD_CLOEXEC, size as libc::c_int - 1);
        if copy >= 0 {
            libc::close(copy);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn grow_descriptor_table(_: u64) {}

/// The descriptors that are left for connections when this many trials run at once.
pub fn for_connections(trials: usize) -> u64 {
    descriptor_limit().saturating_sub(PROCESS_DESCRIPTORS + TRIAL_DESCRIPTORS * trials as u64)
}

/// Whether each client has at most one attempt out at a time.
fn is_serial(group: &GroupSpec) -> bool {
    matches!(group.arrival, Arrival::Once { .. } | Arrival::Loop { .. })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Each against a built-in server of its own, as many at once as fit.
    Together,
    InTurn,
    /// In turn, against a real server.
    AtTarget,
}

/// What some variants take of the host when they run together.
#[derive(Clone, Debug, Default)]
struct Resources {
    connections: u64,
    descriptors: u64,
    bytes: u64,
    /// Connections whose far end is in this process too.
    served: u64,
    /// Attempts in each window that has any.
    load: FxHashMap<u64, f64>,
}

impl Resources {
    /// Against a real server only the least is known. The built-in one is simulated first.
    fn of(variant: &Variant, layout: Layout, stop: &AtomicBool) -> Self {
        let groups = &variant.settings().groups;
        let clients_where = |test: fn(&&GroupSpec) -> bool| -> u64 {
            groups.iter().filter(test).map(|group| u64::from(group.slots())).sum()
        };
        let own = clients_where(|group| {
            group.connection == Connection::PerClient || group.handshake_kind().is_some()
        });
        let bytes = variant.bytes_needed();
        if layout == Layout::AtTarget {
            let descriptors = own + TRIAL_DESCRIPTORS;
            return Self { connections: own, descriptors, bytes, ..Self::default() };
        }
        let serial =
            clients_where(|group| is_serial(group) && group.connection != Connection::PerClient);
        // The rehearsal must not keep more bins than the run will.
        let mut rehearsed = variant.clone();
        let bin = variant.plan.bin.times(variant.plan.bins().div_ceil(variant.plan.live_bins()));
        rehearsed.plan.bin = bin;
        // A loop with no delay cannot be simulated; live, all its clients are in flight.
        let Simulated { record, most_in_flight: in_flight } =
            sim::simulate(&rehearsed, variant.seed, None, &Watch::new(stop, 1))
                .unwrap_or(Simulated { record: Record::default(), most_in_flight: serial });
        let with_margin = in_flight + in_flight / 16 + UNREAD_LIMIT;
        // A handshake in flight stands in for the connection that its client has lost.
        let is_counted = |group: &GroupSpec| {
            let kind =
                group.handshake_kind().map(|kind| &variant.settings().kinds[usize::from(kind)]);
            is_serial(group) || kind.is_some_and(|kind| kind.then.is_none())
        };
        let connections =
            own + if groups.iter().all(is_counted) { with_margin.min(serial) } else { with_margin };
        let mut load = FxHashMap::default();
        for (index, counted) in
            (0..).zip(&record.series.clients).filter(|(_, counted)| counted.tally.attempts > 0)
        {
            // A bin longer than a window gives its mean.
            let share = (LOAD_WINDOW.secs() / bin.secs()).min(1.0);
            *load.entry(bin.times(index).0 / LOAD_WINDOW.0).or_default() +=
                counted.tally.attempts as f64 * share;
        }
        let descriptors = 2 * connections + TRIAL_DESCRIPTORS;
        Self { connections, descriptors, bytes, served: connections, load }
    }

    fn plus(mut self, other: &Self) -> Self {
        self.descriptors += other.descriptors;
        self.bytes += other.bytes;
        self.served += other.served;
        for (window, attempts) in &other.load {
            *self.load.entry(*window).or_default() += attempts;
        }
        self
    }

    fn keeps_up(&self, cores: usize) -> bool {
        let most = ATTEMPTS_PER_CORE * cores as f64 * LOAD_WINDOW.secs();
        self.load.values().all(|attempts| *attempts <= most)
    }
}

/// Splits the variants into batches that run one after another.
pub fn batches(
    variants: &[Variant],
    layout: Layout,
    stop: &AtomicBool,
) -> Result<Vec<Vec<VariantId>>, TooLarge> {
    let (limit, guard) = (descriptor_limit(), BacklogGuard::shared_by(1));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut batches: Vec<Vec<VariantId>> = Vec::new();
    let mut taken = Resources::default();
    for (variant_id, variant) in VariantId::enumerate(variants) {
        let needs = Resources::of(variant, layout, stop);
        let (variant, descriptors) =
            (variant.name.clone(), needs.descriptors + PROCESS_DESCRIPTORS);
        if descriptors > limit {
            let connections = needs.connections;
            return Err(TooLarge::Descriptors { variant, connections, descriptors, limit });
        }
        if !guard.fits(needs.bytes, needs.served) {
            return Err(TooLarge::Memory { variant });
        }
        taken = taken.plus(&needs);
        let fits = taken.descriptors + PROCESS_DESCRIPTORS <= limit
            && guard.fits(taken.bytes, taken.served)
            && taken.keeps_up(cores);
        match batches.last_mut() {
            Some(batch) if fits && layout == Layout::Together => batch.push(variant_id),
            _ => {
                batches.push(vec![variant_id]);
                taken = needs;
            }
        }
    }
    Ok(batches)
}
