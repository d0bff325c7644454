//! `herdsim advise`.

use std::path::PathBuf;

use super::common::{self, ResolvedScenario, ScenarioArgs, StudyFolder};
use super::exit::{BadInput, CommandResult, print};
use crate::metrics::Engine;
use crate::report::document::Detail;
use crate::report::{advice as report, format, page};
use crate::study::StudyError;
use crate::study::advice::{Advice, Question, Tuning};

const CSV: &str = "advice.csv";

/// Search for the change that removes the most harm, and write it as a scenario
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  herdsim advise metastable-outage --keep clients",
    mut_arg("variants", |arg| arg.help("The variant to improve [default: the first]"))
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// Change only what lies under this path, such as clients or services.db; may be repeated
    #[arg(long, value_name = "PATH")]
    only: Vec<String>,
    /// Leave alone what lies under this path; may be repeated
    #[arg(long, value_name = "PATH")]
    keep: Vec<String>,
    /// Seeds that confirm the advice [default: 3 to 48, by their cost]
    #[arg(long, value_name = "N", value_parser = common::seed_count())]
    seeds: Option<u32>,
    /// Try only the usual values of each mitigation, which is quicker
    #[arg(long)]
    no_tune: bool,
    /// Search a large system as it is, not on a smaller copy, which takes far longer
    #[arg(long)]
    full_size: bool,
    /// Print the other tables too, with all that was tried
    #[arg(long)]
    details: bool,
    /// Write the results to exactly this folder [default: results/<scenario>-advice-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn main(args: &Args) -> CommandResult {
    let resolved = resolve_one(&args.scenario)?;
    let question = Question {
        only: args.only.clone(),
        keep: args.keep.clone(),
        tuning: if args.no_tune { Tuning::UsualValues } else { Tuning::Tuned },
        seeds: args.seeds,
        full_size: args.full_size,
    };
    let name = format!("{}-advice", resolved.scenario.name);
    let folder = StudyFolder::claim(args.out.as_deref(), &name, CSV)?;
    let (info, mut runner) =
        (resolved.empty_run(Engine::Sim).info, common::runner("trying mitigations", 1)?);
    let advice =
        Advice::search(resolved.input(), &resolved.variants[0], info, &question, &mut runner);
    drop(runner);
    if let Some(advice) = unless_stopped(advice)? {
        let csv = format::as_csv(&advice.run);
        let files = [(CSV, &csv), (report::SCENARIO, &advice.toml)];
        let written = files.iter().try_for_each(|(name, text)| folder.write(name, text.as_bytes()));
        let detail = if args.details { Detail::All } else { Detail::Screen };
        print(&report::document(&advice, page::details).text(detail))?;
        written?;
        folder.finish(report::document(&advice, page::full).files())?;
    }
    Ok(common::done_unless_signalled())
}

pub(super) fn resolve_one(args: &ScenarioArgs) -> anyhow::Result<ResolvedScenario> {
    if args.variants.len() > 1 {
        return Err(BadInput("this command takes one variant: give --variant once".into()).into());
    }
    args.resolve_with_clients()
}

/// A study that was stopped before it had any result has not failed.
pub(super) fn unless_stopped<T>(result: Result<T, StudyError>) -> Result<Option<T>, StudyError> {
    match result {
        Err(StudyError::Stopped) => Ok(None),
        result => result.map(Some),
    }
}
