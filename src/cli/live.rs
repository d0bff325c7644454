//! What `run` and `serve` share: showing a session as it goes, and saving it.

use std::thread;

use super::common::{self, OutputArgs, ResolvedScenario};
use super::exit::notify;
use super::manual_events::EventInjector;
use super::{shard, signals};
use crate::engine::live::{ClientProfile, LiveState, TrialStage};
use crate::engine::lock;
use crate::metrics::Run;
use crate::results::Folder;
use crate::scenario::Overrides;
use crate::session::{Progress, Session};
use crate::tui;
use crate::units::text::{grouped, seconds};

pub struct Finished {
    pub run: Run,
    pub folder: Folder,
    /// How external clients behaved.
    pub profiles: Vec<ClientProfile>,
}

/// Runs a session to its end. `overrides` are what each variant was resolved with. `notes` are
/// printed once the folder is claimed, before the screen is taken.
pub fn run(
    session: &Session,
    resolved: &ResolvedScenario,
    overrides: Vec<Overrides>,
    output: &OutputArgs,
    notes: &[String],
) -> anyhow::Result<Finished> {
    let folder = Folder::create(output.out.as_deref(), &lock(&session.live).run, output.attempts)?;
    notes.iter().for_each(super::exit::notify_once);
    let on_screen = !output.no_tui && tui::is_available();
    let work = || {
        let _over = MarkOver(session);
        let print = |progress: Progress| print_progress(progress, session);
        let (mut run, conduct) = session.run(&folder, (!on_screen).then_some(&print))?;
        common::save(&mut run, &lock(&session.variants).clone(), session.options.seeds, &folder);
        if on_screen {
            let saved = (!folder.has_failed()).then(|| folder.path().display().to_string());
            let live = &mut *lock(&session.live);
            (live.run, live.saved) = (run.clone(), saved);
        }
        anyhow::Ok((run, conduct))
    };
    let (run, conduct) = thread::scope(|scope| {
        let working = scope.spawn(work);
        if on_screen {
            let (folder, last_number, jittered) = (&folder, 0, false);
            let mut injector =
                EventInjector { resolved, session, folder, overrides, last_number, jittered };
            match tui::watch(&session.live, session.control.stop, &mut |kind| injector.inject(kind))
            {
                Ok(tui::CloseReason::Interrupted) => signals::note_interrupt(),
                Ok(tui::CloseReason::Quit) => {}
                Err(why) => {
                    notify(format!("The screen failed ({why}); the run goes on without it."))
                }
            }
        }
        working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    Ok(Finished { run, folder, profiles: conduct })
}

/// Tells the screen that the run is over, however it ends.
struct MarkOver<'a>(&'a Session);

impl Drop for MarkOver<'_> {
    fn drop(&mut self) {
        lock(&self.0.live).over = true;
    }
}

fn print_progress(progress: Progress, session: &Session) {
    match progress {
        Progress::SettingUp(variant) => notify(format_args!("Running --before for {variant}.")),
        Progress::Pausing => {
            let pause = seconds(session.options.pause.as_secs_f64());
            notify(format_args!("Waiting {pause} for the server to settle (--pause)."));
        }
        Progress::Scheduled(epoch) => notify(format_args!("Waiting for {}.", shard::time(epoch))),
        Progress::Connecting => notify("Opening connections before the start."),
        Progress::Running => {
            // The lock is not held while printing, which may block.
            let lines = progress_lines(&lock(&session.live));
            lines.iter().for_each(notify);
        }
    }
}

fn progress_lines(live: &LiveState) -> Vec<String> {
    let variants = live.run.variants.iter();
    let width = variants.clone().map(|variant| variant.name.chars().count() + 2).max();
    let width = width.filter(|_| live.run.variants.len() > 1).unwrap_or(0);
    let running = variants.zip(&live.snapshots).filter(|it| it.1.stage == TrialStage::Running);
    Vec::from_iter(running.map(|(variant, snapshot)| {
        let totals = snapshot.clients.totals();
        let late = variant.trials.iter().any(|trial| !trial.is_valid());
        format!(
            "{:>7}  {:width$.width$}{} attempts, {} succeeded, {} failed, {} in flight, {} waiting{}",
            seconds(snapshot.clients.at.secs()),
            variant.name,
            grouped(totals.tally.attempts),
            grouped(totals.tally.succeeded),
            grouped(totals.tally.failed()),
            grouped(totals.in_flight),
            grouped(totals.waiting),
            if late { "; NOT VALID so far" } else { "" }
        )
    }))
}
