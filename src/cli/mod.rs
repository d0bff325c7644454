//! The commands, one to a file. Data goes to standard output, and messages to standard error.

mod advise;
mod audit;
mod check;
mod common;
mod compare;
mod completions;
mod conduct;
mod exit;
mod fit;
mod import;
mod import_log;
mod list;
mod live;
mod manual_events;
mod memory;
mod merge;
mod new;
mod one_line;
mod probe;
mod progress;
mod redact;
mod run;
mod schema;
mod serve;
mod shard;
mod signals;
mod sim;
mod sweep;
mod target;
mod values;
mod view;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use self::memory::OrExit;

/// Rehearse a thundering herd, and find out which fix to ship.
#[derive(Debug, Parser)]
#[command(version, after_help = "Example:\n  herdsim run fixed-vs-jittered")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Sim(sim::Args),
    View(view::Args),
    Compare(compare::Args),
    Merge(merge::Args),
    Sweep(sweep::Args),
    Fit(fit::Args),
    Advise(advise::Args),
    Audit(audit::Args),
    Serve(serve::Args),
    Probe(probe::Args),
    Import(import::Args),
    List(list::Args),
    New(new::Args),
    Check(check::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::usage(&error),
    };
    let result = match cli.command {
        Command::Run(args) => run::main(&args),
        Command::Serve(args) => serve::main(&args),
        Command::Schema(args) => schema::main(&args),
        Command::Completions(args) => completions::main(&args),
        Command::Sim(args) => sim::main(&args),
        Command::View(args) => view::main(&args),
        Command::Compare(args) => compare::main(&args),
        Command::Merge(args) => merge::main(&args),
        Command::Sweep(args) => sweep::main(&args),
        Command::Fit(args) => fit::main(&args),
        Command::Advise(args) => advise::main(&args),
        Command::Audit(args) => audit::main(&args),
        Command::Probe(args) => probe::main(&args),
        Command::Import(args) => import::main(&args),
        Command::List(args) => list::main(&args),
        Command::New(args) => new::main(&args),
        Command::Check(args) => check::main(&args),
    };
    exit::exit_code(result)
}
