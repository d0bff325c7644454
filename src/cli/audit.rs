//! `herdsim audit`.

use std::path::PathBuf;

use super::advise::{resolve_one, unless_stopped};
use super::common::{self, ScenarioArgs, StudyFolder};
use super::exit::{CommandResult, Exit, print};
use crate::report::audit as report;
use crate::report::document::Detail;
use crate::study::audit::Audit;
use crate::units::Nanos;

const CSV: &str = "audit.csv";
/// Seeds for each cell of the map.
const MAP_SEEDS: u32 = 1;

/// Try the usual faults at every service, and rank those that the system does not come back from
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  herdsim audit shared-database --fail-if-stuck",
    mut_arg("variants", |arg| arg.help("The variant to audit [default: the first]"))
)]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// How long each fault lasts, from 1s to 1h [default: twice the clients' timeout, within 20s to 2m]
    #[arg(long = "for", value_name = "DURATION", value_parser = length)]
    length: Option<Nanos>,
    /// Exit 1 if some fault leaves the system down for good, in any seed
    #[arg(long)]
    fail_if_stuck: bool,
    /// Write the results to exactly this folder [default: results/<scenario>-audit-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn length(text: &str) -> Result<Nanos, String> {
    let length = text.parse::<Nanos>().map_err(|why| why.to_string())?;
    let is_allowed = (Nanos::SECOND..=Nanos::from_secs(3600)).contains(&length);
    is_allowed.then_some(length).ok_or_else(|| "it must be from 1s to 1h".into())
}

pub fn main(args: &Args) -> CommandResult {
    let resolved = resolve_one(&args.scenario)?;
    let name = format!("{}-audit", resolved.scenario.name);
    let folder = StudyFolder::claim(args.out.as_deref(), &name, CSV)?;
    let mut runner = common::runner("trying faults", MAP_SEEDS)?;
    let audit = Audit::run(resolved.input(), &resolved.variants[0], args.length, &mut runner);
    drop(runner);
    let Some(audit) = unless_stopped(audit)? else {
        return Ok(common::done_unless_signalled());
    };
    let files = report::scenarios(&audit).chain([(CSV.into(), report::csv(&audit))]);
    let written =
        files.into_iter().try_for_each(|(name, text)| folder.write(&name, text.as_bytes()));
    let document = report::document(&resolved.scenario.title, &audit);
    print(&document.text(Detail::Screen))?;
    written?;
    folder.finish(document.files())?;
    Ok(match common::done_unless_signalled() {
        Exit::Done if args.fail_if_stuck && audit.outcomes.iter().any(|it| it.down > 0) => {
            Exit::ExpectationMissed
        }
        exit => exit,
    })
}
