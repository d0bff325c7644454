//! What the live generator knows of itself: whether it kept up, and why attempts got no reply.
//! Its own faults are never counted against the server.

use serde::{Deserialize, Serialize};

use super::client_events::ClientEvent;
use super::latency::Latency;
use crate::policy::outcome::Outcome;
use crate::units::Nanos;
use crate::units::text::{grouped, seconds};

/// Later than this, waves are wider than the scenario says.
const LATENESS_LIMIT: Nanos = Nanos::from_millis(50);
/// Less than this is the ordinary delay of timers and of the scheduler.
const NOISE: Nanos = Nanos::from_millis(10);
/// A stall this long makes calls late by itself, under the default objective.
const LONG_STALL: Nanos = Nanos::SECOND;
const MOST_CAUSES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Generator {
    /// From when a send was due to when it left.
    pub lateness_p50_ms: f64,
    pub lateness_p99_ms: f64,
    pub lateness_max_ms: f64,
    /// How late the built-in server's timers fired.
    pub server_lag_p99_ms: f64,
    pub server_lag_max_ms: f64,
    pub stalls: Stalls,
    /// Connections that a full listen queue dropped.
    pub listen_overflows: u64,
    pub local_errors: u64,
    /// What the first local error was, and what to change.
    pub local_error: Option<String>,
    /// Requests sent again within one attempt, because their connection was closing or an HTTP/2
    /// server had not processed them.
    #[serde(alias = "unprocessed_resends")]
    pub resent: u64,
    /// Why attempts got no whole reply.
    pub causes: Vec<Cause>,
    /// Each with its count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<(ClientEvent, u64)>,
    pub http2: bool,
    /// TCP and any handshakes.
    pub connect_p99_ms: Option<f64>,
    /// Attempts that timed out before their connection was made.
    pub connects_unanswered: u64,
    /// Kept-alive connections that were not open by time 0.
    pub preconnects_missed: u64,
    pub connections_opened: u64,
    pub connections_open: u64,
    pub connections_peak: u64,
    pub descriptor_limit: u64,
    /// Whether it is a sum of shards. The peak and the limit above are then the busiest shard's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merged: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    /// An outcome's name. Absent for attempts that were still open at the end.
    outcome: Option<String>,
    why: String,
    attempts: u64,
}

/// Times when attempts were due or in flight and the generator did not run, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stalls {
    longest: Nanos,
    total: Nanos,
    /// The time that the run has covered.
    pub elapsed: Nanos,
    /// The least time that a group allows for a call to be on time, if any says.
    pub within: Option<Nanos>,
    timeouts: Suspects,
    other_failures: Suspects,
}

/// Failed attempts, and those of them that the generator may have caused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Suspects {
    all: u64,
    suspect: u64,
}

impl Suspects {
    fn count(&mut self, suspect: bool) {
        (self.all, self.suspect) = (self.all + 1, self.suspect + u64::from(suspect));
    }

    /// Among many failures, some fall in a hiccup by chance.
    fn matter(self) -> bool {
        self.suspect > self.all / 100
    }
}

impl Stalls {
    #[inline]
    pub fn record(&mut self, stall: Nanos) {
        if stall > LATENESS_LIMIT {
            (self.longest, self.total) = (self.longest.max(stall), self.total + stall);
        }
    }

    /// Of the time that an attempt was `allowed`, it `lost` some to a late send, or to a stall that
    /// was still going on when it timed out.
    pub fn count_timeout(&mut self, lost: Nanos, allowed: Nanos) {
        self.timeouts.count(lost > allowed.scaled(0.1).clamp(NOISE, LATENESS_LIMIT));
    }

    /// Attempts that leave `late` come in a bunch, which a server may well refuse.
    pub fn count_failure(&mut self, late: Nanos) {
        self.other_failures.count(late > LATENESS_LIMIT);
    }

    fn is_long(&self) -> bool {
        self.longest >= self.within.unwrap_or(LONG_STALL).clamp(LATENESS_LIMIT, LONG_STALL)
    }

    fn fault(&self) -> Option<String> {
        let (longest, total) = (seconds(self.longest.secs()), seconds(self.total.secs()));
        let of = |it: Suspects| format!("{} of {}", grouped(it.suspect), grouped(it.all));
        if self.is_long() {
            Some(format!(
                "the generator stalled for {longest} while attempts were due or in flight"
            ))
        } else if self.total > self.elapsed.scaled(0.1).max(LONG_STALL.scaled(0.5)) {
            Some(format!("the generator stalled for {total} in all, over a tenth of the run"))
        } else if self.timeouts.matter() {
            Some(format!("stalls of the generator may have caused {} timeouts", of(self.timeouts)))
        } else if self.other_failures.matter() {
            let failures = of(self.other_failures);
            Some(format!("{failures} failed attempts left late, in a bunch, after a stall"))
        } else {
            None
        }
    }
}

impl Generator {
    pub fn set_timings(&mut self, lateness: &Latency, connect_time: &Latency) {
        [self.lateness_p50_ms, self.lateness_p99_ms, self.lateness_max_ms] =
            [0.5, 0.99, 1.0].map(|quantile| lateness.quantile_ms(quantile).unwrap_or(0.0));
        self.connect_p99_ms = connect_time.quantile_ms(0.99);
    }

    /// Adds a shard's counts. Its timings come from the merged histograms.
    pub(super) fn add_shard(&mut self, shard: &Self) {
        self.add_counts(shard);
        (self.merged, self.http2) = (true, shard.http2);
        self.stalls.longest = self.stalls.longest.max(shard.stalls.longest);
        self.local_error = self.local_error.take().or_else(|| shard.local_error.clone());
        // The shards' peaks need not come at the same time, so their sum is no peak.
        if shard.connections_peak >= self.connections_peak {
            (self.connections_peak, self.descriptor_limit) =
                (shard.connections_peak, shard.descriptor_limit);
        }
    }

    fn add_counts(&mut self, more: &Self) {
        more.causes.iter().for_each(|cause| self.add_cause(cause.clone()));
        more.events.iter().for_each(|(event, count)| self.count_event(event.clone(), *count));
        self.resent += more.resent;
        self.connects_unanswered += more.connects_unanswered;
        self.preconnects_missed += more.preconnects_missed;
        self.local_errors += more.local_errors;
        self.connections_opened += more.connections_opened;
        self.connections_open += more.connections_open;
    }

    /// Counts an attempt that got no whole reply. It has no outcome if the run ended first.
    pub fn count_cause(&mut self, outcome: Option<Outcome>, why: &str) {
        self.add_cause(Cause {
            outcome: outcome.map(|it| it.to_string()),
            why: why.into(),
            attempts: 1,
        });
    }

    pub fn count_event(&mut self, event: ClientEvent, count: u64) {
        match self.events.iter_mut().find(|known| known.0 == event) {
            Some(known) => known.1 += count,
            None if count > 0 => self.events.push((event, count)),
            None => {}
        }
    }

    fn add_cause(&mut self, cause: Cause) {
        let is_same = |known: &Cause| known.outcome == cause.outcome && known.why == cause.why;
        match self.causes.iter().position(is_same) {
            Some(place) => self.causes[place].attempts += cause.attempts,
            None if self.causes.len() < MOST_CAUSES => self.causes.push(cause),
            None => {}
        }
    }

    /// What happened on the wire that the table does not show, over all of a variant's trials. The
    /// commonest cause of failure comes first.
    pub fn notes<'a>(trials: impl Iterator<Item = &'a Self>) -> Vec<String> {
        let mut sum = Self::default();
        trials.for_each(|trial| sum.add_counts(trial));
        sum.causes.sort_by_key(|cause| std::cmp::Reverse(cause.attempts));
        let counted = |count: u64, noun: &str| {
            format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
        };
        let causes = sum.causes.iter().map(|Cause { outcome, why, attempts }| {
            let end = outcome.as_ref().map(|outcome| format!("ended in {outcome}"));
            let end = end.as_deref().unwrap_or("had not ended when the run did");
            format!("{} {end}: {why}", counted(*attempts, "attempt"))
        });
        let others = [
            (
                sum.connects_unanswered,
                "attempt",
                "timed out while connecting, and never reached the server",
            ),
            (
                sum.resent,
                "request",
                "had to be sent again, because a kept-alive connection was closing or a stream was refused (the `resent` column)",
            ),
            (
                sum.preconnects_missed,
                "connection",
                "could not be opened before the start, so the first attempts had to open their own",
            ),
        ];
        let others = others.into_iter().filter(|other| other.0 > 0);
        causes
            .chain(sum.events.iter().map(|(event, count)| event.note(*count)))
            .chain(others.map(|(count, noun, what)| format!("{} {what}", counted(count, noun))))
            .collect()
    }

    /// What makes the run's numbers untrustworthy, each with what to change. Empty if nothing.
    pub fn faults(&self) -> Vec<String> {
        // Each shard is judged on its own, since many that kept up could hide one that did not.
        if self.merged {
            return Vec::new();
        }
        let advice = "Try --sequential, fewer clients, a longer `within`, or `sim`, which cannot fall behind.";
        let (mut faults, limit_ms) = (Vec::new(), LATENESS_LIMIT.millis());
        for (what, p99) in [
            ("sends left", self.lateness_p99_ms),
            ("the built-in server ran", self.server_lag_p99_ms),
        ] {
            if p99 > limit_ms {
                let late = seconds(p99 / 1e3);
                faults.push(format!(
                    "{what} {late} late at p99, over the {limit_ms} ms allowed. {advice}"
                ));
            }
        }
        let server_stall = (self.server_lag_max_ms >= LONG_STALL.millis()).then(|| {
            format!("the built-in server stalled for {}", seconds(self.server_lag_max_ms / 1e3))
        });
        // A long stall is worth naming even if it has also made the p99 late.
        if faults.is_empty() || self.stalls.is_long() {
            faults.extend(self.stalls.fault().or(server_stall).map(|stall| {
                format!("{stall}. Run it on a host that is not busy, throttled or suspended.")
            }));
        }
        if self.local_errors > 0 {
            let cause = self.local_error.as_deref().unwrap_or_default();
            faults.push(format!(
                "{} socket errors on this host: {cause}",
                grouped(self.local_errors)
            ));
        }
        if self.listen_overflows > 0 {
            faults.push(format!(
                "a full listen queue dropped {} connections, which adds false one-second waits. \
                 Raise net.core.somaxconn, or use a longer `within`.",
                grouped(self.listen_overflows)
            ));
        }
        faults
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_valid(run_s: u64, happen: impl Fn(&mut Stalls)) -> bool {
        let mut stalls = Stalls { elapsed: Nanos::from_secs(run_s), ..Stalls::default() };
        happen(&mut stalls);
        Generator { stalls, ..Generator::default() }.faults().is_empty()
    }

    #[test]
    fn a_stall_spoils_a_run_only_if_it_could_have_changed_an_outcome() {
        let ms = Nanos::from_millis;
        assert!(is_valid(8, |stalls| stalls.record(ms(400))));
        assert!(!is_valid(8, |stalls| {
            stalls.within = Some(ms(300));
            stalls.record(ms(400));
        }));
        assert!(!is_valid(600, |stalls| stalls.record(ms(1000))));
        assert!(!is_valid(8, |stalls| (0..3).for_each(|_| stalls.record(ms(400)))));

        assert!(is_valid(8, |stalls| stalls.count_timeout(ms(30), ms(1000))));
        assert!(!is_valid(8, |stalls| stalls.count_timeout(ms(30), ms(100))));
        assert!(!is_valid(8, |stalls| stalls.count_failure(ms(60))));
        let among = |on_time| {
            is_valid(8, |stalls| {
                stalls.count_timeout(ms(500), ms(1000));
                (0..on_time).for_each(|_| stalls.count_timeout(ms(0), ms(1000)));
            })
        };
        assert!(!among(50) && among(200));
    }
}
