//! The TUI's state machine: it takes time and key presses, and draws into a cell buffer.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;

use super::EventHandler;
use super::controls::{Controls, View};
use super::index::RunIndex;
use super::keys::{self, Action};
use super::playback::{Playback, RunState};
use super::theme::Theme;
use super::views::{self, ViewContext};
use super::window::{Extent, Window};
use crate::engine::live::LiveState;
use crate::metrics::Run;
use crate::units::Nanos;

const MESSAGE_LASTS: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    Quit,
    /// By Ctrl-C.
    Interrupted,
}

pub struct Screen {
    index: RunIndex,
    state: RunState,
    theme: Theme,
    controls: Controls,
    window: Window,
    playback: Playback,
    /// The result of the last manual event, and how much longer it shows.
    message: Option<(Result<String, String>, Duration)>,
    /// The width of the last time axis drawn, by whose columns the cursor moves.
    columns: u16,
    stale: bool,
}

/// When most of the baseline's attempts failed, if it was ever unhealthy.
fn worst_moment(run: &Run) -> Option<Nanos> {
    let (bins, bin) = (&run.variants[0].series.clients, run.variants[0].plan.bin);
    let per_second = Nanos::SECOND.0.div_ceil(bin.0) as usize;
    let failed =
        bins.chunks(per_second).map(|it| it.iter().map(|it| it.tally.failed()).sum::<u64>());
    // With no failures, trouble shows as calls that are kept open.
    let open = bins.chunks(per_second).map(|it| it.iter().map(|it| it.open_calls()).max());
    let (second, _) = failed.zip(open).enumerate().rev().max_by_key(|it| it.1)?;
    let within = bins.iter().enumerate().skip(second * per_second).take(per_second).rev();
    let (place, _) = within.max_by_key(|(_, it)| it.tally.failed())?;
    let is_troubled = run.variants[0].trials.first()?.clients.all.health?.unhealthy_seconds > 0;
    is_troubled.then(|| bin.times(place as u64) + bin.scaled(0.5))
}

impl Screen {
    pub fn saved(run: Run, speed: Option<f64>, theme: Theme) -> Self {
        let cursor = worst_moment(&run).filter(|_| speed.is_none());
        Self {
            index: RunIndex::of(run),
            state: RunState::Saved,
            theme,
            controls: Controls::default(),
            window: Window::with_cursor(cursor),
            playback: Playback::new(speed),
            message: None,
            columns: 60,
            stale: true,
        }
    }

    pub fn live(live: &LiveState, theme: Theme) -> Self {
        let mut screen =
            Self { state: RunState::Live, ..Self::saved(live.run.clone(), None, theme) };
        screen.window = screen.usual_window();
        screen.follow(live);
        screen
    }

    /// Copies what is new in the live state. It must be quick, because the caller holds the lock.
    pub fn follow(&mut self, live: &LiveState) {
        let ended = matches!(self.state, RunState::Ended { .. });
        if ended && self.index.saved == live.saved {
            return;
        }
        self.stale = true;
        match self.state {
            RunState::Paused if !live.over => return self.index.check_health(live),
            // Whoever paused is looking at something, and keeps it.
            RunState::Paused => {
                self.playback.head = Some(self.extent().now);
                self.state = RunState::Ended { explored: true };
            }
            RunState::Live if live.over => self.state = RunState::Ended { explored: false },
            _ => {}
        }
        self.index.follow(live);
    }

    /// Advances playback and the message's timer by some wall-clock time.
    pub fn advance(&mut self, real: Duration) {
        self.stale |= self.playback.playing || self.message.is_some();
        self.playback.advance(real, self.index.run.recorded());
        self.message = (self.message.take())
            .and_then(|(message, left)| Some((message, left.checked_sub(real)?)));
    }

    /// Whether a frame drawn now could differ from the last.
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    pub fn press(&mut self, key: KeyEvent, on_event: EventHandler) -> Option<CloseReason> {
        self.stale = true;
        let action = keys::action(key);
        match action {
            Some(Action::Interrupt) => return Some(CloseReason::Interrupted),
            Some(Action::Quit) => return Some(CloseReason::Quit),
            _ if std::mem::take(&mut self.controls.help) => return None,
            _ => {}
        }
        if let RunState::Ended { explored } = &mut self.state {
            let any_key = action.is_none() || matches!(key.code, KeyCode::Char(' ') | KeyCode::Esc);
            if key.code == KeyCode::Enter || any_key && !*explored {
                return Some(CloseReason::Quit);
            }
            *explored = true;
        }
        self.act(action?, on_event);
        None
    }

    fn act(&mut self, action: Action, on_event: EventHandler) {
        let (extent, is_live) = (self.extent(), self.state.is_live());
        match action {
            Action::Quit | Action::Interrupt => {}
            Action::Help => self.controls.help = true,
            Action::Back => self.window = self.usual_window(),
            Action::Show(view) => self.controls.view = view,
            Action::CycleView(steps) => {
                self.controls.view = self.controls.view.cycled(steps, View::of(&self.index.run))
            }
            Action::Select(steps) => self.controls.select(steps, self.index.run.variants.len()),
            Action::Flip(toggle) => self.controls.toggle(toggle),
            Action::Ascii => self.theme.ascii ^= true,
            Action::MoveCursor(steps) => self.window.move_cursor(steps, extent, self.columns),
            Action::Pan(quarters) => self.window.pan(quarters, extent),
            Action::Zoom(factor) => self.window.zoom(factor, extent),
            Action::PlayOrPause => self.play_or_pause(),
            Action::ScaleSpeed(_) if is_live => {
                self.show_message(Err("a live run has one speed".into()))
            }
            Action::ScaleSpeed(factor) => self.playback.scale_speed(factor),
            Action::Rewind if is_live => self.window.pan(i64::MIN, extent),
            Action::Rewind => {
                self.playback.play(Some(Default::default()));
                self.window.follow();
            }
            Action::SkipToEnd => {
                self.playback.skip_to_end();
                self.window.follow();
                if is_live {
                    self.state = RunState::Live;
                }
            }
            Action::Inject(event) if is_live => self.show_message(on_event(event)),
            Action::Inject(_) => {
                self.show_message(Err("only a live run takes injected events".into()))
            }
        }
    }

    fn play_or_pause(&mut self) {
        match self.state {
            RunState::Live => self.state = RunState::Paused,
            RunState::Paused => self.state = RunState::Live,
            _ if self.playback.playing => self.playback.playing = false,
            _ => {
                self.playback.play(self.window.cursor);
                self.window.follow();
            }
        }
    }

    fn show_message(&mut self, message: Result<String, String>) {
        self.message = Some((message, MESSAGE_LASTS));
    }

    fn usual_window(&self) -> Window {
        if self.state.is_live() {
            Window::for_live_run(self.extent().duration)
        } else {
            Window::default()
        }
    }

    fn extent(&self) -> Extent {
        self.index.extent(self.playback.head)
    }

    /// Draws on blank cells.
    pub fn draw(&mut self, cells: &mut Buffer) {
        self.index.reindex();
        let ctx = ViewContext {
            index: &self.index,
            variants: self.index.variants(self.playback.head),
            visible: self.index.run.visibility(),
            extent: self.extent(),
            state: self.state,
            playback: &self.playback,
            window: &self.window,
            controls: &self.controls,
            message: self.message.as_ref().map(|message| &message.0),
            ascii: self.theme.ascii,
        };
        let layout = views::draw(&ctx, cells);
        self.columns = layout.columns.unwrap_or(self.columns);
        self.controls.scroll = self.controls.scroll.min(layout.hidden_lines);
        self.theme.apply(cells);
        self.stale = false;
    }
}
