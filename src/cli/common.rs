//! What the commands share: choosing variants, and ending a run or a study.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::exit::{BadInput, CommandResult, Exit, notify, notify_once, print};
use super::progress::ProgressDisplay;
use super::signals;
use crate::engine::host;
use crate::metrics::expect::Expectation;
use crate::metrics::{Engine, Plan, Run, RunInfo};
use crate::model::settings::Arrival;
use crate::report::document::{Detail, HTML};
use crate::report::format::{Format, Results};
use crate::report::grid::WIDTH;
use crate::report::notes;
use crate::report::sentences::Clause;
use crate::results::{Folder, FolderError};
use crate::scenario::lint::{Lint, no_effect};
use crate::scenario::{Overrides, Scenario, Variant, bounds, hidden};
use crate::study::{StudyInput, StudyRunner};
use crate::units::text::grouped;

#[derive(Debug, clap::Args)]
pub struct ScenarioArgs {
    /// A scenario file, or the name of a built-in one (see `herdsim list`)
    pub scenario: String,
    /// Only this variant; repeat it for several. The first is the baseline
    #[arg(long = "variant", value_name = "NAME")]
    pub variants: Vec<String>,
    /// Change a setting after the variant, such as limits.edge.rate=300/s; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    pub set: Vec<String>,
    /// The seed, in place of the scenario's
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

#[derive(Debug, clap::Args)]
pub struct OutputArgs {
    /// Write the results to exactly this folder [default: results/<scenario>-<time>]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also write attempts.csv, with a row for every attempt
    #[arg(long)]
    pub attempts: bool,
    /// Plain progress lines, even on a terminal
    #[arg(long)]
    pub no_tui: bool,
    #[command(flatten)]
    pub screen: ScreenArgs,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct ScreenArgs {
    /// How to print the table
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Print the other tables too
    #[arg(long)]
    pub details: bool,
}

impl ScreenArgs {
    pub fn detail(self) -> Detail {
        if self.details { Detail::All } else { Detail::Screen }
    }

    /// Prints the answer, and then to standard error what qualifies it.
    pub fn print(self, results: &Results) -> io::Result<()> {
        print(&results.render(self.format))?;
        let run = results.run;
        // The screen has the cautions, and a table for a script does not.
        let is_prose = matches!(self.format, Format::Text | Format::Markdown);
        let cautions = if is_prose { Vec::new() } else { notes::cautions(run) };
        notify("");
        let notes = [cautions, notes::remarks(run), notes::warnings(run), run.info.missed.clone()];
        notes.iter().flatten().for_each(notify_once);
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub struct SeedsArg {
    /// Repeat each variant with this many seeds, counting up from the first [default: one, with a
    /// few more simulated to check the verdict]
    #[arg(long, value_name = "N", value_parser = seed_count())]
    seeds: Option<u32>,
}

impl SeedsArg {
    pub fn count(&self) -> u32 {
        self.seeds.unwrap_or(1)
    }

    /// Whether to check a verdict on further seeds.
    pub fn wants_checks(&self) -> bool {
        self.seeds.is_none()
    }
}

pub fn seed_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(bounds::SEEDS))
}

/// A `PATH=VALUES` to vary, whose values go into the results.
pub fn varied(text: &str) -> Result<String, &'static str> {
    match hidden::is_assigned_in(text) {
        true => Err("a simulation does not depend on a request's path, headers or body"),
        false => Ok(text.into()),
    }
}

/// A scenario with the command line applied.
pub struct ResolvedScenario {
    pub scenario: Scenario,
    pub overrides: Overrides,
    pub variants: Vec<Variant>,
}

impl ScenarioArgs {
    pub fn resolve(&self) -> anyhow::Result<ResolvedScenario> {
        self.apply_to(Scenario::load(&self.scenario)?)
    }

    pub fn apply_to(&self, scenario: Scenario) -> anyhow::Result<ResolvedScenario> {
        let seed = self.seed.map(|seed| format!("seed=\"{seed}\""));
        let overrides = Overrides::parse(self.set.iter().chain(&seed))?;
        let variants = scenario.resolve(&self.variants, &overrides)?;
        Ok(ResolvedScenario { scenario, overrides, variants })
    }

    /// For commands that simulate the clients.
    pub fn resolve_with_clients(&self) -> anyhow::Result<ResolvedScenario> {
        self.resolve()?.with_clients(Plan::bins)
    }
}

impl ResolvedScenario {
    /// Refuses a scenario whose clients cannot be run. `kept` gives the bins that stay in memory.
    pub fn with_clients(self, kept: fn(&Plan) -> u64) -> anyhow::Result<Self> {
        let bins: u64 = self.variants.iter().map(|it| it.plan.with_parts(kept(&it.plan))).sum();
        if !host::series_fit(bins) {
            let why = format!(
                "{} bins over all variants do not fit in this host's memory",
                grouped(bins)
            );
            return Err(BadInput(format!("{why}. Set a longer `bin`")).into());
        }
        match self.variants.iter().find(|variant| variant.settings().groups.is_empty()) {
            Some(variant) => Err(BadInput(format!(
                "variant `{}` has no clients. Add a group, such as [clients.app] with arrival = \"once\"",
                variant.name
            ))
            .into()),
            None => Ok(self),
        }
    }

    pub fn input(&self) -> StudyInput<'_> {
        StudyInput {
            scenario: &self.scenario,
            overrides: &self.overrides,
            idle: &self.variants[0].idle,
        }
    }

    /// A run with no trials yet.
    pub fn empty_run(&self, engine: Engine) -> Run {
        let info = RunInfo {
            program_version: env!("CARGO_PKG_VERSION").into(),
            engine,
            scenario: self.scenario.name.clone(),
            title: self.scenario.title.clone(),
            target: None,
            upstream: None,
            started: (engine != Engine::Sim).then(|| format!("{:.0}", jiff::Timestamp::now())),
            complete: false,
            unsaved: None,
            notes: Vec::new(),
            author_notes: self.variants[0].notes.clone(),
            observed: self.variants[0].observed.to_vec(),
            missed: Vec::new(),
            warnings: Vec::new(),
        };
        Run { info, variants: self.variants.iter().map(Variant::empty_run).collect() }
    }
}

/// Settings that can have no effect, and rows that name no client.
pub fn lint_notes(variants: &[Variant]) -> Vec<String> {
    let lints = variants.iter().map(|variant| {
        let describe = |lint: Lint| Clause::Named(format!("{} {}", lint.keys.join("."), lint.problem));
        let keyless = variant.settings().groups.iter().filter_map(|group| match &group.arrival {
            Arrival::Trace(trace) if trace.keyless > 0 => Some(format!(
                "the trace of clients.{} has an empty key in {} of its rows, each of which is a client of its own",
                group.name,
                grouped(trace.keyless.into())
            )),
            _ => None,
        });
        (variant.name.as_str(), no_effect(variant).into_iter().map(describe).chain(keyless.map(Clause::Prose)).collect())
    });
    notes::once_each(lints.collect())
}

/// Writes every file of a run that has ended. A failure is reported after the table.
pub fn save(run: &mut Run, variants: &[Variant], seeds: u32, folder: &Folder) {
    if run.visibility().calls {
        run.info.notes.extend(lint_notes(variants));
    }
    conclude(run, variants.iter().map(|variant| variant.expect.as_slice()), seeds, folder);
}

/// The same for a run that has all its notes, given each variant's expectations.
pub fn conclude<'a>(
    run: &mut Run,
    expectations: impl Iterator<Item = &'a [Expectation]>,
    seeds: u32,
    folder: &Folder,
) {
    let all_ran = run.variants.iter().all(|variant| variant.trials.len() == seeds as usize);
    run.info.complete = all_ran && run.trials().all(|(_, trial)| trial.complete);
    let visibility = run.visibility();
    for (expect, results) in expectations.zip(&run.variants).filter(|_| run.info.complete) {
        let misses =
            expect.iter().filter_map(|it| it.report(visibility, &results.plan, &results.trials));
        let within =
            if run.variants.len() > 1 { format!("in {}, ", results.name) } else { String::new() };
        run.info.missed.extend(misses.map(|miss| format!("MISSED: {within}{miss}.")));
    }
    run.info.warnings = notes::all(run);
    folder.defer(folder.finish(run));
    let files = Results::of(run, Detail::Screen).report().files();
    files.iter().for_each(|(name, text)| folder.defer(folder.write(name, text.as_bytes())));
}

impl OutputArgs {
    /// Prints the table and what qualifies it, and picks the exit code.
    pub fn print_results(&self, run: &Run, folder: &Folder) -> CommandResult {
        self.screen.print(&Results::of(run, self.screen.detail()))?;
        if let Some(error) = folder.take_failure() {
            return Err(error.into());
        }
        print_report_path(folder.path(), if self.screen.details { "" } else { MORE });
        Ok(match signals::received() {
            Some(signal) if !run.info.complete => Exit::Signal(signal),
            _ if !run.is_valid() => Exit::NotValid,
            _ if run.trials().any(|(_, trial)| trial.halted.is_some()) => Exit::Failed,
            _ if !run.info.missed.is_empty() => Exit::ExpectationMissed,
            _ => Exit::Done,
        })
    }
}

/// `-` as a path that can be opened.
pub(super) fn or_stdin(file: &Path) -> PathBuf {
    if file == Path::new("-") { "/dev/stdin".into() } else { file.into() }
}

const MORE: &str = "More: --details";

/// The other files are beside the report. `hint` follows if the line has room.
fn print_report_path(folder: &Path, hint: &str) {
    let line = format!("Report: {}", folder.join(HTML).display());
    let hint = WIDTH
        .checked_sub(line.chars().count())
        .filter(|room| *room > hint.len() + 1)
        .map(|room| format!("{hint:>room$}"));
    notify(format!("{line}{}", hint.unwrap_or_default()).trim_end());
}

/// A study's simulations, with a progress bar until it is dropped.
pub fn runner(label: &'static str, seeds: u32) -> io::Result<StudyRunner<'static>> {
    const STEPS: u64 = 1_000_000;
    let mut progress = ProgressDisplay::new(label, STEPS);
    Ok(StudyRunner::new(seeds, signals::stop_flag()?, move |done| {
        progress.show((done * STEPS as f64) as u64)
    }))
}

pub fn done_unless_signalled() -> Exit {
    signals::received().map_or(Exit::Done, Exit::Signal)
}

/// The folder of a study or a comparison. It is given back if nothing is written to it.
pub struct StudyFolder {
    path: PathBuf,
    marker: &'static str,
}

impl StudyFolder {
    pub fn claim(
        out: Option<&Path>,
        name: &str,
        marker: &'static str,
    ) -> Result<Self, FolderError> {
        Ok(Self { path: Folder::claim(out, name, marker)?, marker })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), FolderError> {
        Folder::replace(self.path.join(name), bytes)
    }

    /// Writes the report, and says where it is.
    pub fn finish(self, files: Vec<(&str, String)>) -> Result<(), FolderError> {
        files.iter().try_for_each(|(name, text)| self.write(name, text.as_bytes()))?;
        notify("");
        print_report_path(&self.path, "");
        Ok(())
    }
}

impl Drop for StudyFolder {
    fn drop(&mut self) {
        let marker = self.path.join(self.marker);
        if fs::metadata(&marker).is_ok_and(|file| file.len() == 0) {
            drop(fs::remove_file(marker).and_then(|()| fs::remove_dir(&self.path)));
        }
    }
}
