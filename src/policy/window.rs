//! An exact count of the events in the last stretch of time.

use std::collections::VecDeque;

use crate::units::Nanos;

/// Counts events in `(now - span, now]`. With a span of `Nanos::NEVER` it keeps only the count.
#[derive(Clone, Debug, Default)]
pub struct Window {
    times: VecDeque<Nanos>,
    /// Events before this have left the window, even if an event has since made it longer.
    kept_from: Nanos,
    forever: u64,
}

impl Window {
    #[inline]
    pub fn add(&mut self, now: Nanos, span: Nanos) {
        if span == Nanos::NEVER {
            self.forever += 1;
            return;
        }
        self.slide(now, span);
        // The oldest events are far away in memory, so they are left until their room is needed.
        if self.times.len() == self.times.capacity() {
            self.drop_old();
        }
        self.times.push_back(now);
    }

    #[inline]
    pub fn count(&mut self, now: Nanos, span: Nanos) -> u64 {
        self.slide(now, span);
        self.drop_old();
        self.times.len() as u64 + if span == Nanos::NEVER { self.forever } else { 0 }
    }

    /// The time of the event that had `skip` older ones before it at the last count.
    pub fn oldest(&self, skip: u64) -> Option<Nanos> {
        self.times.get(skip as usize).copied()
    }

    #[inline]
    fn slide(&mut self, now: Nanos, span: Nanos) {
        self.kept_from = self.kept_from.max(now + Nanos(1) - span);
    }

    #[inline]
    fn drop_old(&mut self) {
        while self.times.pop_front_if(|time| *time < self.kept_from).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_span_does_not_bring_back_what_has_left() {
        let mut window = Window::default();
        for second in 0..100 {
            window.add(Nanos::from_secs(second), Nanos::from_secs(10));
        }
        assert_eq!(window.count(Nanos::from_secs(99), Nanos::from_secs(50)), 10);
        assert_eq!(window.count(Nanos::from_secs(140), Nanos::from_secs(50)), 9);
    }
}
