//! `herdsim merge`.

use std::path::PathBuf;

use super::common::{self, OutputArgs};
use super::exit::{CommandResult, Exit};
use crate::engine::live::sizing;
use crate::results::{Folder, Shards};

/// Make one run of the folders that its shards wrote
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  herdsim merge shard-1 shard-2 shard-3 --out whole")]
pub struct Args {
    /// The folder of each `run --shard`, in any order
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Write the results to exactly this folder [default: results/<scenario>-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    screen: super::common::ScreenArgs,
}

pub fn main(args: &Args) -> CommandResult {
    let shards = Shards::open(&args.dirs)?;
    // A file of every shard is open at once.
    sizing::descriptor_limit();
    let mut run = shards.empty_run();
    let folder = Folder::create(args.out.as_deref(), &run, shards.have_attempts())?;
    if let Err(error) = shards.merge(&mut run, &folder) {
        folder.discard();
        return Err(error.into());
    }
    common::conclude(&mut run, shards.expectations(), shards.seeds(), &folder);
    let output = OutputArgs { out: None, attempts: false, no_tui: true, screen: args.screen };
    Ok(match output.print_results(&run, &folder)? {
        Exit::Done if !run.info.complete => Exit::Failed,
        exit => exit,
    })
}
