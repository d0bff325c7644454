//! `herdsim view`.

use std::path::PathBuf;

use super::common::ScreenArgs;
use super::exit::{CommandResult, Exit, notify};
use super::signals;
use crate::metrics::Run;
use crate::report::format::{Format, Results};
use crate::{results, tui};

/// Explore a saved run on screen, or play it back
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  herdsim view results/example --speed 4")]
pub struct Args {
    /// The folder that a run or a simulation wrote
    dir: PathBuf,
    /// Play it from the start, this many times faster than it ran
    #[arg(long, value_name = "TIMES", value_parser = speed)]
    speed: Option<f64>,
}

fn speed(text: &str) -> Result<f64, String> {
    let speed = text.trim_end_matches('x').parse().ok().filter(|speed| tui::SPEEDS.contains(speed));
    speed.ok_or_else(|| "give a number from 0.001 to 1000000, such as 4 or 0.5".into())
}

pub fn main(args: &Args) -> CommandResult {
    let run = results::open(&args.dir)?;
    if !tui::is_available() {
        let screen = ScreenArgs { format: Format::Text, details: false };
        screen.print(&Results::of(&run, screen.detail()))?;
        notify("There is no terminal to explore it on, so this is the run's summary.");
        return Ok(Exit::Done);
    }
    show(run, args.speed)?;
    Ok(super::common::done_unless_signalled())
}

/// Shows a run that has ended until the user leaves.
pub fn show(run: Run, speed: Option<f64>) -> std::io::Result<()> {
    if tui::replay(run, speed, signals::stop_flag()?)? == tui::CloseReason::Interrupted {
        signals::note_interrupt();
    }
    Ok(())
}
