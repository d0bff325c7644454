//! `herdsim fit`.

use std::path::PathBuf;

use super::common::{self, ScenarioArgs, StudyFolder};
use super::exit::{CommandResult, Exit, print};
use crate::metrics::Engine;
use crate::report::document::{Block, Detail};
use crate::report::fit as report;
use crate::study::fit::{Conclusion, Question};
use crate::units::Share;
use crate::units::text::printable;

const CSV: &str = "fit.csv";
const FITTED: &str = "fitted.toml";

/// Find the settings under which the first variant repeats the scenario's [observed] series
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  herdsim fit incident.toml --vary clients.app.rate=30/s..300/s --vary events.stall.at=5s..60s",
    mut_arg("variants", |arg| arg.help("Only this variant; repeat it for several. The first is fitted"))
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// A setting that is not known, and the range that it must lie in; may be repeated
    #[arg(long, value_name = "PATH=LOW..HIGH", required = true, value_parser = common::varied)]
    vary: Vec<String>,
    /// How far off a model that fits may be, on top of chance
    #[arg(long, value_name = "SHARE", default_value = "10%", value_parser = tolerance)]
    tolerance: f64,
    /// Multiplies the length of the search
    #[arg(long, value_name = "TIMES", default_value = "1", value_parser = effort)]
    effort: f64,
    /// Seeds for each variant, where they are ranked under several fits
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..=1000))]
    seeds: u32,
    /// Write the results to exactly this folder [default: results/<scenario>-fit-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the other tables too
    #[arg(long)]
    details: bool,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().map(|Share(share)| share);
    share.filter(|share| (0.001..=1.0).contains(share)).ok_or("give a share from 0.1% to 100%")
}

fn effort(text: &str) -> Result<f64, &'static str> {
    let times = text.parse().ok().filter(|times| (0.1..=20.0).contains(times));
    times.ok_or("give a number from 0.1 to 20")
}

pub fn main(args: &Args) -> CommandResult {
    let resolved = args.scenario.resolve_with_clients()?;
    let (input, variants) = (resolved.input(), &resolved.variants);
    let question = Question::new(input, variants, &args.vary, args.tolerance, args.effort)?;
    let mut runner = common::runner("fitting", args.seeds)?;
    let name = format!("{}-fit", resolved.scenario.name);
    let folder = StudyFolder::claim(args.out.as_deref(), &name, CSV)?;
    let empty = resolved.empty_run(Engine::Sim);
    let fit = question.answer(&empty, &mut runner);
    drop(runner);
    let Some(fit) = fit? else {
        return Ok(common::done_unless_signalled());
    };

    let kept: Vec<_> = variants.iter().map(|it| (it.name.as_str(), input.overrides)).collect();
    let fitted = report::preface(&fit) + &fit.scenario.to_toml(&kept)?;
    let written = (folder.write(FITTED, fitted.as_bytes()))
        .and_then(|()| folder.write(CSV, &report::estimates_csv(&fit)))
        .and_then(|()| folder.write("candidates.csv", &report::candidates_csv(&fit)));
    let mut document = report::document(&fit, &empty.info);
    let files = document.files();
    let path = printable(&folder.path().join(FITTED).to_string_lossy());
    document.blocks.insert(1, Block::Code(format!("Model:  {path}\n")));
    print(&document.text(if args.details { Detail::All } else { Detail::Screen }))?;
    written?;
    folder.finish(files)?;
    Ok(match fit.conclusion {
        Conclusion::NothingFits(_) => Exit::ExpectationMissed,
        Conclusion::Fits | Conclusion::Stopped => common::done_unless_signalled(),
    })
}
