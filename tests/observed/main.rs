//! `[observed]` and `fit`.

mod exports;
mod fitting;
#[path = "../support/mod.rs"]
mod support;

use std::fs;

use tempfile::TempDir;

/// A folder that holds these files.
fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// Runs a command there, and returns all that it said on one line.
fn said(folder: &TempDir, command: &str, code: i32) -> String {
    let done = support::herdsim(folder.path()).args(command.split(' ')).assert().code(code);
    let said = [&done.get_output().stdout[..], &done.get_output().stderr].concat();
    String::from_utf8(said).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}
