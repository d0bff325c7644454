//! `herdsim sweep`.

use std::path::PathBuf;

use super::common::{self, ScenarioArgs, StudyFolder};
use super::exit::{BadInput, CommandResult, print};
use crate::metrics::Metric;
use crate::report::document::{Detail, Document};
use crate::report::sweep;
use crate::report::words::counted;
use crate::scenario::ScenarioError;
use crate::study::breaking_point::{BreakingPoint, Criterion};
use crate::study::sweep::Sweep;

const CSV: &str = "sweep.csv";

/// Simulate a scenario across the values of one or two settings, or find the value at which it fails
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("question").required(true), after_help = "Examples:
  herdsim sweep fixed-vs-jittered --vary limits.edge.rate=100/s..500/s
  herdsim sweep metastable-outage --find-limit clients.app.rate")]
pub struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// A setting and its values: A,B,C or LOW..HIGH or LOW..HIGH:STEP. Give two for a heat map
    #[arg(long, value_name = "PATH=VALUES", group = "question", value_parser = common::varied)]
    vary: Vec<String>,
    /// Search for the value at which recovery or an expectation fails, near the present one or within PATH=LOW..HIGH
    #[arg(long, value_name = "PATH", group = "question", value_parser = common::varied)]
    find_limit: Option<String>,
    /// What must hold for --find-limit
    #[arg(long, value_enum, default_value_t, conflicts_with = "vary")]
    test: Criterion,
    /// Chart this summary column in place of the usual ones; may be repeated
    #[arg(long = "figure", value_name = "COLUMN")]
    figures: Vec<String>,
    /// Seeds at each point
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = common::seed_count())]
    seeds: u32,
    /// Write the results to exactly this folder [default: results/<scenario>-sweep-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn main(args: &Args) -> CommandResult {
    let resolved = args.scenario.resolve_with_clients()?;
    let (input, variants) = (resolved.input(), &resolved.variants);
    let figures = args.figures.iter().map(|name| metric(name)).collect::<Result<Vec<_>, _>>()?;
    if args.vary.len() == 2 && figures.len() > 1 {
        return Err(BadInput("a heat map shows one --figure".into()).into());
    }
    let mut runner = common::runner("sweeping", args.seeds)?;
    let claim = || {
        StudyFolder::claim(args.out.as_deref(), &format!("{}-sweep", resolved.scenario.name), CSV)
    };
    let (folder, ran, report, results) = if let Some(question) = &args.find_limit {
        let mut breaking_point = BreakingPoint::plan(input, variants, question, args.test)?;
        let (folder, ran) = (claim()?, breaking_point.run(input, &mut runner));
        let report = (!breaking_point.results.points.is_empty())
            .then(|| sweep::of_breaking_point(&breaking_point, &figures));
        (folder, ran, report, breaking_point.results)
    } else {
        let mut sweep = Sweep::plan(input, variants, &args.vary, args.seeds)?;
        let (folder, ran) = (claim()?, sweep.run(input, &mut runner));
        let report = (!sweep.results.points.is_empty()).then(|| sweep::of_sweep(&sweep, &figures));
        (folder, ran, report, sweep.results)
    };
    drop(runner);
    if let Some(report) = report {
        let (name, seeds) = (&resolved.scenario.name, counted(args.seeds as usize, "seed"));
        let report = Document {
            title: resolved.scenario.title.clone(),
            tagline: format!("simulated, {seeds} a point"),
            about: format!("{name} · simulated in virtual time · {seeds} at each point"),
            ..report
        };
        let (text, files) = (report.text(Detail::Screen), report.files());
        let written = folder.write(CSV, &results.rows.into_bytes());
        print(&text)?;
        written?;
        folder.finish(files)?;
    }
    ran?;
    Ok(common::done_unless_signalled())
}

fn metric(name: &str) -> Result<Metric, ScenarioError> {
    Metric::named(name).ok_or_else(|| {
        ScenarioError::new(format!("`{name}` is not a summary column"))
            .suggest(name, Metric::all().map(Metric::name))
    })
}
