//! The real program in a real pseudo-terminal: keys, resizing, quitting and signals.
//!
//! Tests wait for what they expect to see. Time only bounds a failure.
#![cfg(unix)]

mod support;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use herdsim::engine::live::LiveState;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(90);
const HERDSIM: &str = env!("CARGO_BIN_EXE_herdsim");
/// A starved host makes a live run not valid, which is no fault of the screen's.
const DONE_OR_NOT_VALID: [u32; 2] = [0, 3];

const SCENARIO: &str = r#"
title = "A small herd"
duration = "120s"

[clients.app]
arrival = "constant"
rate = "20/s"

[backend]
count = 10
workers = 1
service = "5ms"

[variants.first]

[variants.second]
backend.service = "10ms"
"#;

struct Session {
    /// Both are dropped to hang up.
    terminal: Option<(Box<dyn MasterPty + Send>, File)>,
    child: Box<dyn Child + Send + Sync>,
    parser: vt100::Parser,
    folder: TempDir,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn side(cells: u16) -> NonZeroU16 {
    cells.try_into().unwrap()
}

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("small.toml"), SCENARIO).unwrap();
    folder
}

fn simulated() -> TempDir {
    let folder = folder();
    support::herdsim(folder.path()).args(["sim", "small.toml", "--out", "out"]).assert().success();
    folder
}

impl Session {
    fn start(folder: TempDir, program: &Path, args: &str, env: &[(&str, &str)]) -> Self {
        let pair = portable_pty::native_pty_system().openpty(size(80, 24)).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args.split(' '));
        command.cwd(folder.path());
        command.env_clear();
        [("TERM", "xterm-256color")].iter().chain(env).for_each(|pair| command.env(pair.0, pair.1));
        let child = pair.slave.spawn_command(command).unwrap();
        // SAFETY: the descriptor is open for as long as `pair.master` lives.
        let ours = unsafe { BorrowedFd::borrow_raw(pair.master.as_raw_fd().unwrap()) };
        let file = File::from(ours.try_clone_to_owned().unwrap());
        let parser = vt100::Parser::new(side(24), side(80), 0);
        Self { terminal: Some((pair.master, file)), child, parser, folder }
    }

    fn herdsim(folder: TempDir, args: &str) -> Self {
        Self::start(folder, Path::new(HERDSIM), args, &[])
    }

    /// A live run in which something has happened.
    fn live() -> Self {
        let mut session = Self::herdsim(folder(), "run small.toml --out out");
        session.until("a bar", |session| session.shown().matches('⣿').count() > 4);
        session
    }

    fn shown(&self) -> String {
        self.parser.screen().contents()
    }

    /// Takes what the program has written, and says whether there was any.
    fn read(&mut self) -> bool {
        let Some((_, file)) = &mut self.terminal else { return false };
        let mut wanted = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let mut bytes = [0; 1 << 14];
        // SAFETY: it is given one valid `pollfd`.
        let ready = unsafe { libc::poll(&raw mut wanted, 1, 20) } > 0;
        let count = if ready { file.read(&mut bytes).unwrap_or(0) } else { 0 };
        self.parser.process(&bytes[..count]);
        count > 0
    }

    #[track_caller]
    fn wait(&mut self, what: &str, reading: bool, mut holds: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            assert!(Instant::now() < deadline, "waited for {what} on\n{}", self.shown());
            if !(reading && self.read()) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }

    #[track_caller]
    fn until(&mut self, what: &str, holds: impl FnMut(&mut Self) -> bool) {
        self.wait(what, true, holds);
    }

    #[track_caller]
    fn see(&mut self, words: &str) {
        self.until(words, |session| session.shown().contains(words));
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.terminal.as_mut().unwrap().1.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.parser.set_size(side(rows), side(columns));
        self.terminal.as_ref().unwrap().0.resize(size(columns, rows)).unwrap();
        self
    }

    fn signal(&self, signal: i32) {
        // SAFETY: `kill` touches no memory, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(self.child.process_id().unwrap() as i32, signal) }, 0);
    }

    fn echoes(&self) -> bool {
        let modes = self.terminal.as_ref().unwrap().0.get_termios().unwrap();
        modes.local_flags.bits() & libc::ECHO != 0
    }

    /// Waits for the exit code, and checks that the terminal is as it was found.
    #[track_caller]
    fn exit(&mut self) -> u32 {
        self.until("the exit", |session| session.child.try_wait().unwrap().is_some());
        while self.read() {}
        if self.terminal.is_some() {
            let screen = self.parser.screen();
            assert!(!screen.alternate_screen() && !screen.hide_cursor() && self.echoes());
        }
        self.child.wait().unwrap().exit_code()
    }

    /// The attempts in the saved summary of the first variant, once there is one.
    fn saved_attempts(&self) -> u64 {
        let rows = support::read_csv(&self.folder.path().join("out/summary.csv"));
        rows[0]["attempts"].parse().unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(libc::SIGKILL);
            _ = self.child.wait();
        }
    }
}

#[test]
fn keys_move_through_a_saved_run() {
    let mut session = Session::herdsim(simulated(), "view out");
    session.see("2,400 succeeded");
    assert!(session.parser.screen().alternate_screen() && !session.echoes());
    session.press("\t").see("attempt 200");
    session.press("3").see("10 up");
    session.press("\x1b[Z").see("attempt 200");
    session.press("?").see("send a burst");
    session.press("x1\x1b[D").see("0 retries");
    session.press("0 ").see("▶ 1x");
    session.press("]]]]]]]]]]").see("done 1024x");
    assert_eq!(session.press("q").exit(), 0);
}

#[test]
fn it_redraws_at_each_new_size() {
    let mut session = Session::herdsim(folder(), "sim small.toml --out out --tui");
    session.see("5 Compare");
    session.resize(200, 50).see("A small herd");
    session.resize(20, 5).see("too small");
    session.resize(2, 2).see("■…");
    session.resize(80, 24).see("5 Compare");
    assert_eq!(session.press("q").exit(), 0);
    assert!(session.shown().contains("Report: out/report.html"));
}

#[test]
fn the_environment_turns_off_colour_and_unicode() {
    let env = [("NO_COLOR", "1"), ("LANG", "C")];
    let mut session = Session::start(simulated(), Path::new(HERDSIM), "view out", &env);
    session.see("simulated");
    let styled = session.parser.screen().contents_formatted();
    assert!(styled.is_ascii() && !styled.contains("38;5"));
    session.press("a").see("⣿");
}

#[test]
fn q_and_ctrl_c_stop_a_run_and_keep_it() {
    for (key, codes) in [("q", DONE_OR_NOT_VALID), ("\x03", [130; 2])] {
        let mut session = Session::live();
        assert!(codes.contains(&session.press(key).exit()));
        assert!(session.saved_attempts() > 0 && session.shown().contains("PARTIAL"));
    }
}

#[test]
fn a_signal_restores_the_terminal_and_keeps_the_run() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut session = Session::live();
        session.signal(signal);
        assert_eq!(session.exit(), 128 + signal as u32);
        assert!(session.saved_attempts() > 0);
    }
}

#[test]
fn a_hang_up_ends_the_run_and_keeps_it() {
    let mut session = Session::live();
    session.terminal = None;
    assert_eq!(session.exit(), 129);
    assert!(session.saved_attempts() > 0);
}

#[test]
fn a_run_ends_and_is_saved_while_the_terminal_takes_nothing() {
    let mut session = Session::herdsim(folder(), "run small.toml --out out --set duration=3s");
    session.see("live");
    let name = session.terminal.as_ref().unwrap().0.tty_name().unwrap();
    let theirs = File::options().write(true).open(name).unwrap();
    // SAFETY: `tcflow` touches no memory.
    let flow = |action| assert_eq!(unsafe { libc::tcflow(theirs.as_raw_fd(), action) }, 0);
    flow(libc::TCOOFF);
    let out = session.folder.path().join("out");
    let is_whole =
        |_: &mut Session| herdsim::results::open(&out).is_ok_and(|run| run.info.complete);
    session.wait("the results", false, is_whole);

    flow(libc::TCOON);
    session.see("Saved out");
    assert_eq!(session.saved_attempts(), 60);
    assert!(DONE_OR_NOT_VALID.contains(&session.press("x").exit()));
}

#[test]
fn a_manual_event_changes_the_run_and_is_recorded() {
    let mut session = Session::live();
    session.press("3K").see("9 up");
    session.press("q").exit();
    let run = herdsim::results::open(&session.folder.path().join("out")).unwrap();
    assert!(run.variants.iter().all(|variant| variant.plan.marks.len() == 1));
    let replay = session.folder.path().join("out/replay.toml");
    let replay = herdsim::scenario::Scenario::load(replay.to_str().unwrap()).unwrap();
    let copies = replay.resolve(&[], &Default::default()).unwrap();
    assert!(copies.iter().map(|it| &it.plan).eq(run.variants.iter().map(|it| &it.plan)));
}

#[test]
fn without_a_terminal_view_prints_the_summary() {
    let folder = simulated();
    let output = support::herdsim(folder.path()).args(["view", "out"]).assert().success();
    let printed = String::from_utf8_lossy(&output.get_output().stdout).into_owned();
    assert!(printed.contains("second") && !printed.contains('\x1b'));
    support::herdsim(folder.path()).args(["view", "out", "--speed", "0"]).assert().code(2);
    support::herdsim(folder.path()).args(["view", "missing"]).assert().code(2);
}

/// Runs this test again inside the terminal, where its manual event panics.
#[test]
fn a_panic_is_printed_on_the_restored_screen() {
    if std::env::var_os("PANIC_ON_SCREEN").is_some() {
        let run = herdsim::results::open(Path::new("out")).unwrap();
        let live =
            LiveState { run, snapshots: Vec::new(), round: (1, 1), saved: None, over: false };
        _ = herdsim::tui::watch(&Mutex::new(live), &AtomicBool::new(false), &mut |_| {
            panic!("boom")
        });
        return;
    }
    let (program, env) = (std::env::current_exe().unwrap(), [("PANIC_ON_SCREEN", "1")]);
    let mut session = Session::start(simulated(), &program, "a_panic_is --nocapture", &env);
    session.see("5 Compare");
    assert_eq!(session.press("K").exit(), 101);
    assert!(session.shown().contains("boom"));
}
