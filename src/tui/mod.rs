//! The terminal interface.
//!
//! A [`Screen`] turns a run and the keys pressed into cells, and does no I/O. It draws from its own
//! copy of the run, and the terminal is written from another thread, so nothing that happens to
//! the terminal can hold up the load.

mod controls;
mod index;
mod keys;
mod manual_event;
mod paint;
mod playback;
mod screen;
mod terminal;
mod theme;
mod views;
mod window;

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use manual_event::ManualEvent;
pub(crate) use playback::SPEEDS;
pub use screen::{CloseReason, Screen};
use terminal::Terminal;
pub(crate) use terminal::is_available;
pub use theme::Theme;

use crate::engine::live::LiveState;
use crate::engine::lock;
use crate::metrics::Run;

/// As often as a live run's state changes.
const FRAME: Duration = Duration::from_millis(100);
/// How soon to try again when the terminal has not yet taken the last frame.
const RETRY: Duration = Duration::from_millis(25);

/// Applies a manual event, and returns a few words on what it did or why it could not.
pub type EventHandler<'a> = &'a mut dyn FnMut(ManualEvent) -> Result<String, String>;

/// Shows a live run until the user quits or `stop` is raised. Quitting raises `stop`.
pub fn watch(
    live: &Mutex<LiveState>,
    stop: &AtomicBool,
    inject: EventHandler,
) -> io::Result<CloseReason> {
    let live = || lock(live);
    let screen = Screen::live(&live(), Theme::from_env());
    show(screen, stop, inject, |screen| screen.follow(&live()))
}

/// Shows a run that has ended, as [`watch`] does: whole, or played from its start at `speed`.
pub fn replay(run: Run, speed: Option<f64>, stop: &AtomicBool) -> io::Result<CloseReason> {
    let screen = Screen::saved(run, speed, Theme::from_env());
    show(screen, stop, &mut |_| Err("this run has ended".into()), |_| {})
}

fn show(
    mut screen: Screen,
    stop: &AtomicBool,
    inject: EventHandler,
    refresh: impl Fn(&mut Screen),
) -> io::Result<CloseReason> {
    let mut terminal = Terminal::open()?;
    let mut last_tick = Instant::now();
    let exit = loop {
        if stop.load(Ordering::Relaxed) || terminal.is_gone() {
            break CloseReason::Quit;
        }
        let now = Instant::now();
        screen.advance(now - std::mem::replace(&mut last_tick, now));
        let ready = terminal.is_ready();
        if ready {
            refresh(&mut screen);
            if terminal.fit() | screen.is_stale() {
                terminal.draw(|cells| screen.draw(cells))?;
            }
        }
        let mut keys = terminal.keys(if ready { FRAME } else { RETRY });
        if let Some(exit) = keys.find_map(|key| screen.press(key, inject)) {
            break exit;
        }
    };
    stop.store(true, Ordering::Relaxed);
    Ok(exit)
}
