//! `herdsim compare`.

use std::path::{Path, PathBuf};

use super::common::{ScreenArgs, StudyFolder};
use super::exit::{BadInput, CommandResult, Exit, notify};
use crate::metrics::{Engine, Run, RunInfo, VariantId};
use crate::report::document::HTML;
use crate::report::format::{self, Format, Results};
use crate::report::{answer, page, regression};
use crate::results;
use crate::scenario::bounds;
use crate::study::finding::Finding;
use crate::study::regression::{Gate, Namesakes, Tolerance};
use crate::units::text::printable;

/// Put saved runs side by side, live or simulated, with the settings that differ
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  herdsim compare results/before results/after --out results/both\n  herdsim compare results/main results/branch --fail-if-worse"
)]
pub struct Args {
    /// Folders that `run` or `sim` wrote. The first one's first variant is the baseline
    #[arg(required = true, value_name = "DIR")]
    runs: Vec<PathBuf>,
    /// Only the variants of this name; may be repeated
    #[arg(long = "variant", value_name = "NAME")]
    variants: Vec<String>,
    #[command(flatten)]
    screen: ScreenArgs,
    /// Exit 1 if a variant is clearly worse than its namesake in the first run
    #[arg(long)]
    fail_if_worse: bool,
    /// How much worse it may be: a share such as 20%, or for one column call_p99_ms=50ms; may be
    /// repeated [default: about a tenth]
    #[arg(long, value_name = "AMOUNT", requires = "fail_if_worse")]
    tolerance: Vec<Tolerance>,
    /// Also write a report and compare.csv to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn main(args: &Args) -> CommandResult {
    let mut runs: Vec<Run> =
        args.runs.iter().map(|path| results::open(path)).collect::<Result<_, _>>()?;
    keep_only(&mut runs, &args.variants)?;
    let labels = labels(&args.runs);
    let source = |(label, run)| format!("{label}: {}", page::about(run));
    let sources: Vec<String> = labels.iter().zip(&runs).map(source).collect();
    let pairs = namesakes(&runs);
    let run = joined(runs, &labels)?;
    let mut results = Results::of(&run, args.screen.detail());
    results.screen.answer.push(answer::differences(&run, &results.verdict));
    // The figures of a run that is not valid are no evidence, and it has its own exit code.
    let gate = (args.fail_if_worse && run.is_valid())
        .then(|| Gate::judge(&run, &results.comparison, &pairs, &args.tolerance))
        .transpose()
        .map_err(|why| BadInput(why.to_string()))?;
    let failures = gate.as_ref().map(regression::failures).unwrap_or_default();
    if let Some(gate) = gate {
        results.screen.answer.splice(..0, regression::statements(&run, &gate));
        results.verdict.findings.splice(..0, gate.regressions.into_iter().map(Finding::Worse));
    }
    results.screen.answer.retain(|statement| !statement.sentences.is_empty());
    let folder =
        args.out.as_deref().map(|out| StudyFolder::claim(Some(out), "", HTML)).transpose()?;

    args.screen.print(&results)?;
    // A job that sends the table to its summary needs the reason in its log too.
    if args.screen.format != Format::Text {
        failures.iter().for_each(|failure| notify(format_args!("WORSE: {failure}")));
    }
    if let Some(folder) = folder {
        let mut document = results.report();
        document.about = sources.join("; ");
        folder.write("compare.csv", format::as_csv(&run).as_bytes())?;
        folder.finish(document.files())?;
    }
    Ok(match () {
        () if !run.is_valid() => Exit::NotValid,
        () if !failures.is_empty() => Exit::ExpectationMissed,
        () => Exit::Done,
    })
}

/// Each variant of the first run with each later one of its name, by their places among all.
fn namesakes(runs: &[Run]) -> Vec<Namesakes> {
    let all = runs.iter().flat_map(|run| &run.variants).enumerate();
    let first = |name: &str| runs[0].variants.iter().position(|variant| variant.name == name);
    let later = all.skip(runs[0].variants.len());
    later
        .filter_map(|(place, variant)| {
            Some(Namesakes { earlier: VariantId(first(&variant.name)?), later: VariantId(place) })
        })
        .collect()
}

fn keep_only(runs: &mut [Run], names: &[String]) -> Result<(), BadInput> {
    let known =
        |name: &&String| runs.iter().flat_map(|run| &run.variants).any(|it| it.name == **name);
    if let Some(name) = names.iter().find(|name| !known(name)) {
        return Err(BadInput(format!("none of these runs has a variant `{name}`")));
    }
    for run in runs.iter_mut().filter(|_| !names.is_empty()) {
        run.variants.retain(|variant| names.contains(&variant.name));
        for variant in &mut run.variants {
            variant.same_as.take_if(|name| !names.contains(name));
        }
    }
    Ok(())
}

/// The folders' names, or their numbers if the names are long or not all different.
fn labels(paths: &[PathBuf]) -> Vec<String> {
    const LONGEST: usize = 14;
    let name = |path: &Path| {
        let folder = path.parent().filter(|_| path.is_file()).unwrap_or(path);
        printable(&folder.file_name().unwrap_or_default().to_string_lossy())
    };
    let names: Vec<String> = paths.iter().map(|path| name(path)).collect();
    let serves = |(at, name): (usize, &String)| {
        (1..=LONGEST).contains(&name.len()) && !names[..at].contains(name)
    };
    match names.iter().enumerate().all(serves) {
        true => names,
        false => (1..=paths.len()).map(|number| format!("run{number}")).collect(),
    }
}

/// One run with the variants of all.
fn joined(runs: Vec<Run>, labels: &[String]) -> Result<Run, BadInput> {
    let info = RunInfo { notes: Vec::new(), missed: Vec::new(), ..runs[0].info.clone() };
    let mut all = Run { info, variants: Vec::new() };
    let several = runs.len() > 1;
    if runs.iter().any(|run| run.visibility().calls != all.visibility().calls) {
        let why = "`serve` counts requests where `run` and `sim` count calls, so its results compare only with each other";
        return Err(BadInput(why.into()));
    }
    for (Run { info, variants }, label) in runs.into_iter().zip(labels) {
        all.info.complete &= info.complete;
        all.info.unsaved = all.info.unsaved.take().or(info.unsaved.clone());
        if info.engine == Engine::Live {
            all.info.engine = Engine::Live;
        }
        if info.title != all.info.title {
            all.info.title = "Saved runs compared".into();
        }
        let own = |note: &String| if several { format!("{label}: {note}") } else { note.clone() };
        all.info.notes.extend(info.notes.iter().map(own));
        for mut variant in variants {
            if several {
                variant.same_as = variant.same_as.map(|name| format!("{label}/{name}"));
                variant.name = format!("{label}/{}", variant.name);
            }
            // So that they are listed with the other settings that differ.
            if let Some(settings) = variant.scenario.as_object_mut().filter(|_| several) {
                settings.insert("engine".into(), serde_json::json!(info.engine));
                settings.extend(info.target.clone().map(|target| ("target".into(), target.into())));
                settings.extend(info.upstream.clone().map(|url| ("upstream".into(), url.into())));
            }
            all.variants.push(variant);
        }
    }
    match all.variants.len() {
        ..=bounds::VARIANTS => {
            if several {
                all.judge_alike();
            }
            Ok(all)
        }
        count => Err(BadInput(format!(
            "{count} variants in all; the limit is {}. Choose some with --variant",
            bounds::VARIANTS
        ))),
    }
}
