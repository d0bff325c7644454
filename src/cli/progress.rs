//! Progress on standard error: a bar on a terminal, plain lines elsewhere, nothing for quick work.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::exit::notify;

const QUIET_FOR: Duration = Duration::from_secs(1);
const LINE_EVERY: Duration = Duration::from_secs(5);

pub struct ProgressDisplay {
    label: &'static str,
    total: u64,
    /// When the work was first seen, and how much was done then. A study that plans more work
    /// falls back, and is timed afresh from there.
    since: (Instant, u64),
    done: u64,
    next_update: Instant,
    bar: Option<ProgressBar>,
}

impl ProgressDisplay {
    pub fn new(label: &'static str, total: u64) -> Self {
        let (now, total) = (Instant::now(), total.max(1));
        Self { label, total, since: (now, 0), done: 0, next_update: now + QUIET_FOR, bar: None }
    }

    pub fn show(&mut self, done: u64) {
        let now = Instant::now();
        if done < std::mem::replace(&mut self.done, done) {
            self.since = (now, done);
        }
        if now < self.next_update {
            return;
        }
        let state = self.state(now);
        if stderr().is_terminal() {
            let style = || {
                ProgressStyle::with_template("{prefix} {wide_bar} {msg}")
                    .expect("the template is valid")
            };
            let bar = self.bar.get_or_insert_with(|| {
                ProgressBar::new(self.total).with_style(style()).with_prefix(self.label)
            });
            bar.set_message(state);
            bar.set_position(done);
        } else {
            notify(format_args!("{}: {state}", self.label));
            self.next_update = now + LINE_EVERY;
        }
    }

    /// Such as `12%, about 3 minutes left`.
    fn state(&self, now: Instant) -> String {
        let percent = format!("{:.0}%", self.done as f64 / self.total as f64 * 100.0);
        let (made, left) = (self.done - self.since.1, self.total.saturating_sub(self.done));
        let seconds = (now - self.since.0).as_secs_f64() * left as f64 / made as f64;
        match Duration::try_from_secs_f64(seconds) {
            Ok(time) if time >= QUIET_FOR => {
                format!("{percent}, about {} left", HumanDuration(time))
            }
            _ => percent,
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_pace_so_far() {
        let mut display = ProgressDisplay::new("", 1000);
        let later = display.since.0 + Duration::from_secs(20);
        assert_eq!(display.state(later), "0%");
        display.done = 100;
        assert_eq!(display.state(later), "10%, about 3 minutes left");
    }
}
