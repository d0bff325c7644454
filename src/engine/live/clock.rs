//! The real clock, as the model is told it.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::units::Nanos;

/// Time 0 is a whole second of the wall clock, so that dates mean the same in both engines.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Instant,
    /// The Unix time of time 0.
    pub epoch: u64,
}

/// The present, also as the time since 1970.
fn now() -> (Instant, Duration) {
    (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

impl Clock {
    /// A clock that starts at the first whole second that leaves threads time to hear of it.
    pub fn starting_soon() -> Self {
        let (now, unix) = now();
        let epoch = (unix + Duration::from_millis(30)).as_secs() + 1;
        Self { origin: now + (Duration::from_secs(epoch) - unix), epoch }
    }

    /// A clock that starts at this Unix time, or else how long ago that was.
    pub fn starting_at(epoch: u64) -> Result<Self, Duration> {
        let ((now, unix), start) = (now(), Duration::from_secs(epoch));
        let wait = start.checked_sub(unix).ok_or_else(|| unix - start)?;
        Ok(Self { origin: now + wait, epoch })
    }

    /// Zero once it has started.
    pub fn time_to_start(&self) -> Duration {
        self.origin.saturating_duration_since(Instant::now())
    }

    /// A clock that reads zero for as long as any run can be got ready.
    pub fn stopped() -> Self {
        Self { origin: Instant::now() + Duration::from_secs(86_400), epoch: 0 }
    }

    pub fn is_stopped(&self) -> bool {
        self.epoch == 0
    }

    /// Zero until it starts.
    #[inline]
    pub fn now(&self) -> Nanos {
        Instant::now().saturating_duration_since(self.origin).into()
    }

    pub fn instant(&self, at: Nanos) -> tokio::time::Instant {
        (self.origin + Duration::from(at)).into()
    }
}
