//! `herdsim sim`.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::common::{self, OutputArgs, ScenarioArgs, SeedsArg};
use super::exit::{CommandResult, notify};
use super::progress::ProgressDisplay;
use super::{signals, view};
use crate::engine::parallel;
use crate::engine::sim::{self, Refusal, Watch};
use crate::metrics::{Engine, Record, VariantId};
use crate::results::{Folder, TrialKey};
use crate::study::checks;
use crate::tui;

const SAVE_EVERY: Duration = Duration::from_secs(1);

/// Run a scenario in virtual time: exact, repeatable and fast
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  herdsim sim fixed-vs-jittered --seeds 10 --set limits.edge.rate=300/s"
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    seeds: SeedsArg,
    #[command(flatten)]
    output: OutputArgs,
    /// Then explore the result on screen, as `view` does
    #[arg(long, conflicts_with = "no_tui")]
    tui: bool,
}

pub fn main(args: &Args) -> CommandResult {
    let resolved = args.scenario.resolve_with_clients()?;
    let (variants, seeds) = (&resolved.variants, args.seeds.count() as usize);
    let mut run = resolved.empty_run(Engine::Sim);
    let stop = signals::stop_flag()?;
    let folder = Folder::create(args.output.out.as_deref(), &run, args.output.attempts)?;

    // Seed by seed, so that a run stopped early still compares like with like.
    let trials = variants.len() * seeds;
    let watch = Watch::new(stop, trials);
    let millis: u64 = variants.iter().map(|variant| variant.plan.duration.0 / 1_000_000).sum();
    let mut progress = ProgressDisplay::new("simulating", millis * seeds as u64);
    let mut next_save = Instant::now() + SAVE_EVERY;
    let mut take = |result: Result<Option<(VariantId, Record)>, Refusal>| -> anyhow::Result<()> {
        if let Some((variant_id, record)) = result? {
            run.variants[variant_id].add(record);
        }
        let now = Instant::now();
        if now >= next_save {
            // A failure here stops nothing: the last save meets it again, or makes up for it.
            drop(folder.save(&run));
            // With thousands of seeds a save is slow, and must not become the work.
            next_save = now + SAVE_EVERY.max(now.elapsed() * 20);
        }
        Ok(())
    };
    let simulated = parallel::in_order(
        trials,
        |index| -> Result<_, Refusal> {
            let (variant_id, round) = (VariantId(index % variants.len()), index / variants.len());
            let (variant, seed) =
                (&variants[variant_id], variants[variant_id].seed.wrapping_add(round as u64));
            if stop.load(Ordering::Relaxed) {
                return Ok(None);
            }
            let record =
                sim::run(variant, seed, folder.attempt_log(variant_id, variant, seed), &watch)?;
            folder.append_rows(&TrialKey::of(variant_id, variant, seed, None), &record.series, 0);
            Ok(Some((variant_id, record)))
        },
        |_, result| take(result).inspect_err(|_| stop.store(true, Ordering::Relaxed)),
        || progress.show(watch.progress.load(Ordering::Relaxed)),
    );
    drop(progress);
    if let Err(error) = simulated {
        if error.is::<Refusal>() {
            folder.discard();
        }
        return Err(error);
    }
    if args.seeds.wants_checks() {
        checks::add_to(&mut run, variants, stop);
    }
    common::save(&mut run, variants, args.seeds.count(), &folder);
    if args.tui && !tui::is_available() {
        notify("There is no terminal, so --tui shows nothing.");
    } else if args.tui && !stop.load(Ordering::Relaxed) {
        view::show(run.clone(), None)?;
    }
    args.output.print_results(&run, &folder)
}
