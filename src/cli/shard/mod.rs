//! `run --shard`: one host's share of a run.

mod requests;

use jiff::Timestamp;
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};

use self::requests::ShardKey;
use super::common;
use super::exit::BadInput;
use crate::engine::live::Mode;
use crate::metrics::{Run, VariantId};
use crate::model::settings::{Arrival, Shard};
use crate::results::{Manifest, Requests, VariantManifest};
use crate::scenario::{Variant, bounds};
use crate::session::{Gap, Timetable};
use crate::units::Nanos;

const BEFORE_TIME: Nanos = Nanos::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct ShardArgs {
    /// Send only share I of N, such as 2/4. `herdsim merge` makes one run of the N folders
    #[arg(long, value_name = "I/N", requires = "start_at", help_heading = "Shards")]
    pub shard: Option<Shard>,
    /// When every shard starts, such as 2030-01-31T14:00:00Z
    #[arg(long, value_name = "TIME", requires = "shard", value_parser = start, help_heading = "Shards")]
    start_at: Option<u64>,
    /// How long the timetable allows for --before, which only the first shard runs [default: 10s]
    #[arg(long, value_name = "TIME", requires_all = ["shard", "before"], help_heading = "Shards")]
    before_time: Option<Nanos>,
    /// A random secret, the same on every shard, with which `merge` can also compare the values that they sent
    #[arg(long, value_name = "KEY", requires = "shard", help_heading = "Shards")]
    shard_key: Option<String>,
}

/// A Unix time, rounded up, since time 0 is a whole second.
fn start(text: &str) -> Result<u64, String> {
    let form = "give an RFC 3339 time with its offset, such as 2030-01-31T14:00:00Z";
    let time: Timestamp = text.trim().parse().map_err(|_| form)?;
    let epoch = time.as_second() + i64::from(time.subsec_nanosecond() > 0);
    u64::try_from(epoch).map_err(|_| "that is before 1970".into())
}

/// A Unix time as RFC 3339.
pub fn time(epoch: u64) -> String {
    Timestamp::from_second(epoch as i64).unwrap_or(Timestamp::MAX).to_string()
}

impl ShardArgs {
    /// Leaves of each variant only this shard's share.
    pub fn take_share(&self, variants: &mut [Variant]) -> Result<(), BadInput> {
        let Some(shard) = self.shard else { return Ok(()) };
        let latest = Timestamp::now().as_second().unsigned_abs() + bounds::DURATION.ceil_secs();
        if self.start_at > Some(latest) {
            return Err(BadInput("--start-at is over 30 days from now".into()));
        }
        for variant in variants {
            let refused = |why| BadInput(format!("in variant {}, {why}", variant.name));
            *variant = variant.for_shard(shard).map_err(refused)?;
        }
        Ok(())
    }

    pub fn before_time(&self) -> Nanos {
        self.before_time.unwrap_or(BEFORE_TIME)
    }

    pub fn timetable(&self, variants: &[Variant], gap: Gap) -> Option<Timetable> {
        Some(Timetable::new(self.shard?, self.start_at?, gap, variants))
    }

    /// What `merge` is to compare of the requests. Nothing, if this is no shard.
    pub fn requests(&self, mode: &Mode, variants: &[Variant]) -> Result<Requests, BadInput> {
        let (Some(_), Mode::Target { target, identity }) = (self.shard, mode) else {
            return Ok(Requests::default());
        };
        let mut requests = requests::outline(target, identity);
        // clap's own error would quote the key.
        if let Some(key) = &self.shard_key {
            let key: ShardKey = key.parse().map_err(BadInput)?;
            key.seal(&mut requests, target, identity, variants);
        }
        Ok(requests)
    }
}

/// Makes an empty run a shard's, and gives what the merge needs to know of it. The expectations
/// go there too, since they are of the whole.
pub fn manifest(
    run: &mut Run,
    variants: &mut [Variant],
    timetable: &Timetable,
    seeds: u32,
    requests: Requests,
) -> Manifest {
    let shard = timetable.shard;
    run.info.started = Some(time(timetable.slot(0, VariantId::BASELINE).epoch));
    let mut whole = run.clone();
    whole.info.notes.extend(common::lint_notes(variants));
    run.info.notes.push(format!(
        "This is shard {shard}, and its figures are of its own share. `herdsim merge` gives those \
         of the whole run, and checks any [expect]."
    ));
    let of_variant = |(variant_id, variant): (VariantId, &mut Variant)| {
        let seed = |round: u32| variant.seed.wrapping_add(round.into());
        let trials =
            (0..seeds).map(|it| (seed(it), timetable.slot(it, variant_id).epoch)).collect();
        let traces = hash_of_traces(variant);
        VariantManifest { trials, traces, expect: std::mem::take(&mut variant.expect) }
    };
    Manifest {
        shard,
        run: whole,
        requests,
        variants: (0..).map(VariantId).zip(variants).map(of_variant).collect(),
    }
}

/// Of the times, clients, kinds and methods. Keys and paths may be secrets.
fn hash_of_traces(variant: &Variant) -> u64 {
    let mut hasher = FxHasher::default();
    for group in &variant.settings().groups {
        if let Arrival::Trace(trace) = &group.arrival {
            trace.calls.iter().for_each(|(at, client)| (at.0, client).hash(&mut hasher));
            trace.request_of.hash(&mut hasher);
            for request in &trace.requests {
                (request.kind, request.line.as_ref().map(|line| &line.0)).hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}
