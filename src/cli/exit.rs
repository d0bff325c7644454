//! How a command ends: its exit code, and its error printed once.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::redact::redacted;
use crate::engine::lock;
use crate::engine::sim::Refusal;
use crate::results::{FolderError, MergeError, ReadError};
use crate::scenario::ScenarioError;
use crate::study::StudyError;
use crate::units::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    ExpectationMissed,
    BadInput,
    NotValid,
    Failed,
    Signal(u8),
}

pub type CommandResult = anyhow::Result<Exit>;

/// A mistake on the command line, or in a file other than a scenario.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Prints data. A reader that has gone, as `head` does, is no failure.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error)
            if error.kind() != ErrorKind::BrokenPipe && super::signals::received().is_none() =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}

/// Prints a line to standard error. There is nowhere to report a failure to do so.
pub fn notify(line: impl std::fmt::Display) {
    _ = writeln!(io::stderr(), "{line}");
}

/// The same for a line that may be due both before and after a run.
pub fn notify_once(line: &String) {
    static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&PRINTED).insert(line.clone()) {
        notify(line);
    }
}

/// Prints help, or a mistake in the arguments.
pub fn usage(error: &clap::Error) -> ExitCode {
    let (text, safe) = (error.to_string(), redacted(&error.to_string()));
    if safe == text {
        error.exit();
    }
    notify(safe.trim_end());
    exit_code(Ok(Exit::BadInput))
}

/// Does `work`, and says `line` if that takes long enough for the user to wonder.
pub fn notify_if_slow<T>(line: &str, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout) {
                notify(printable(line));
            }
        });
        work()
    })
}

pub fn exit_code(outcome: CommandResult) -> ExitCode {
    let exit = outcome.unwrap_or_else(|error| {
        if error.is::<ScenarioError>()
            || matches!(error.downcast_ref(), Some(StudyError::Scenario(_)))
        {
            notify(redacted(&error.to_string()));
            return Exit::BadInput;
        }
        let lines: Vec<String> =
            redacted(&format!("error: {error:#}")).lines().map(printable).collect();
        notify(lines.join("\n"));
        let bad_input = error.is::<BadInput>()
            || error.is::<Refusal>()
            || error.is::<StudyError>()
            || error.is::<ReadError>()
            || error.is::<MergeError>()
            || matches!(error.downcast_ref(), Some(FolderError::Taken(_)));
        if bad_input { Exit::BadInput } else { Exit::Failed }
    });
    ExitCode::from(match exit {
        Exit::Done => 0,
        Exit::ExpectationMissed => 1,
        Exit::BadInput => 2,
        Exit::NotValid => 3,
        Exit::Failed => 4,
        Exit::Signal(number) => 128 + number,
    })
}
