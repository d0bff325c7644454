//! `--before`: the user's command, which sets a real server up for one variant and seed.

use std::io::{self, Read, Seek, SeekFrom};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System};

use crate::units::Secret;

/// How much of a failed command's output is shown.
const OUTPUT_BYTES: u64 = 2000;
/// How long a command that is stopped has to clean up.
const GRACE: Duration = Duration::from_secs(2);

/// Why a run could not go on to a variant.
#[derive(Clone, Debug)]
pub struct SetupFailure {
    pub why: String,
    /// The end of what the command wrote. It may hold a secret, so no result has it.
    pub output: String,
}

impl From<io::Error> for SetupFailure {
    fn from(error: io::Error) -> Self {
        Self { why: format!("--before could not be run: {error}"), output: String::new() }
    }
}

/// Waits for the command, unless the run is stopped first.
pub fn run(
    command: &Secret,
    variant: &str,
    seed: u64,
    stop: &AtomicBool,
) -> Result<(), SetupFailure> {
    // A file, since a server that the command starts would hold a pipe open, or die of its closing.
    let mut output = tempfile::tempfile()?;
    let mut child = Command::new("sh")
        .args(["-c", command.expose()])
        .env("HERDSIM_VARIANT", variant)
        .env("HERDSIM_SEED", seed.to_string())
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()?;
    let status = loop {
        match child.try_wait()? {
            _ if stop.load(Relaxed) => {
                end_all(Pid::from_u32(child.id()));
                return Ok(child.kill().and_then(|()| child.wait()).map(drop)?);
            }
            Some(status) if status.success() => return Ok(()),
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    let mut end = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
    output.take(OUTPUT_BYTES).read_to_end(&mut end)?;
    Err(SetupFailure {
        why: format!("--before failed ({status})"),
        output: String::from_utf8_lossy(&end).trim().into(),
    })
}

/// Ends a process and all that it has started. A process group would be simpler, but would keep
/// `ssh` and `sudo` from asking for a password on the terminal.
fn end_all(shell: Pid) {
    let Ok(mut system) = System::new() else { return };
    let mut family = vec![shell];
    let limit = Instant::now() + GRACE;
    signal_all(&mut system, &mut family, Signal::Term);
    while Instant::now() < limit && !family.is_empty() {
        std::thread::sleep(Duration::from_millis(20));
        update(&mut system, &mut family);
    }
    signal_all(&mut system, &mut family, Signal::Kill);
}

/// They are stopped first, so that none starts another unseen.
fn signal_all(system: &mut System, family: &mut Vec<Pid>, signal: Signal) {
    let send = |system: &System, all: &[Pid], signal| {
        all.iter().filter_map(|pid| system.process(*pid)).for_each(|it| _ = it.kill_with(signal));
    };
    let mut stopped = Vec::new();
    // Another user's process cannot be stopped, and may go on starting others.
    for _ in 0..20 {
        update(system, family);
        if *family == stopped {
            break;
        }
        send(system, family, Signal::Stop);
        stopped.clone_from(family);
    }
    send(system, &stopped, signal);
    send(system, &stopped, Signal::Continue);
}

/// Adds the family's descendants to it, and drops those that have ended.
fn update(system: &mut System, family: &mut Vec<Pid>) {
    let nothing_else = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, nothing_else);
    family
        .retain(|pid| system.process(*pid).is_some_and(|it| it.status() != ProcessStatus::Zombie));
    loop {
        let is_new = |(pid, process): &(&Pid, &sysinfo::Process)| {
            process.parent().is_some_and(|parent| family.contains(&parent))
                && process.status() != ProcessStatus::Zombie
                && !family.contains(pid)
        };
        match system.processes().iter().find(is_new) {
            Some((pid, _)) => family.push(*pid),
            None => return,
        }
    }
}
