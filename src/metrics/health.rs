//! Whether a client group got what its objective promises, judged by an error budget.
//!
//! The budget is a token bucket. Every call that ends adds the share of calls that may miss, and
//! one that failed or was late takes a token. If it finds none, it is a breach.

use std::ops::Range;

use super::call_log::{CallLog, Misses, Tick};
use super::health_summary::{Ending, Health, Undecided, covered};
use super::objective::{FEW_CALLS, Objective};
use super::plan::Plan;
use super::trial::GroupStats;
use crate::model::clients::ConnectionTally;
use crate::units::Nanos;

/// The bucket holds what this many average seconds add to it.
const BUCKET_SECONDS: f64 = 5.0;
/// Of the calls after the last breach, this share must be on time.
const SERVING_SHARE: f64 = 0.9;
/// Recovery ends with this share of the breaches, so that one straggler does not move it.
const BREACHES_TIMED: f64 = 0.99;
/// A spell of trouble that has passed is forgiven if it took under this share of the whole run's
/// budget. A busy queue overflows now and then, and that does not undo a recovery.
const BLIP: f64 = 0.1;
/// Fewer open calls than this are no backlog, unless they are overdue.
const LEAST_BACKLOG: f64 = 20.0;
/// A lull is as long as the last one if it is at least this share of it.
const LIKE_LULL: f64 = 0.8;
/// A fall in the share of misses is no chance beyond this many standard errors.
const SURE_FALL: f64 = 3.0;

/// The calls to be judged, and what they are judged by.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub plan: &'a Plan,
    pub objective: &'a Objective,
    pub within: Nanos,
    pub log: &'a CallLog,
    pub stats: &'a GroupStats,
    /// Those of their group, of every kind.
    pub group_calls: u64,
    /// How long the system takes to meet again whatever its steady state brings.
    pub cycle: Nanos,
}

/// Their health and their unhealthy seconds.
pub(super) fn judge(
    subject: Subject,
    cut_off: u64,
) -> Result<(Health, Vec<Range<u64>>), Undecided> {
    let Subject { plan, objective, within, log, stats, group_calls, cycle } = subject;
    // A kind has only its share of the group's calls to show a recovery with.
    let proof = (FEW_CALLS * log.due).div_ceil(group_calls.max(1));
    ErrorBudget { plan, objective, within, log, stats, cut_off, proof, cycle }.health()
}

/// The breaches of one tick.
struct Breaches {
    count: u64,
    tick: Tick,
    /// When the first of the misses that emptied the bucket was due.
    trouble_began: Nanos,
}

/// The misses since the bucket was last full.
struct Spell {
    earlier_breaches: usize,
    tokens: f64,
    began: Nanos,
}

impl Spell {
    fn after(earlier_breaches: usize) -> Self {
        Self { earlier_breaches, tokens: 0.0, began: Nanos::NEVER }
    }
}

struct ErrorBudget<'a> {
    plan: &'a Plan,
    objective: &'a Objective,
    within: Nanos,
    log: &'a CallLog,
    stats: &'a GroupStats,
    cut_off: u64,
    /// The calls that it takes, after the last breach, to show a recovery.
    proof: u64,
    cycle: Nanos,
}

impl ErrorBudget<'_> {
    fn health(&self) -> Result<(Health, Vec<Range<u64>>), Undecided> {
        let (breaches, end) = (self.breaches(), self.plan.duration);
        let overdue = self.log.open_since(Nanos::ZERO, self.within).0;
        let breached: u64 = breaches.iter().map(|it| it.count).sum();
        let (waiting, last) = (self.tokens_for(overdue) as f64, breaches.last().map(|it| &it.tick));
        let stuck = waiting > self.capacity()
            && waiting > self.objective.waiting * (waiting + breached as f64);
        let breaching = last.is_some_and(|tick| tick.at > end.scaled(0.9));
        let recurrences = self.recurrences(&breaches);
        let is_calm = !breaching && recurrences.is_none() && !self.may_come_again(&breaches);
        let by_client = self.ending_by_client(overdue.calls, is_calm);
        let stuck = by_client.map_or(stuck, |ending| ending == Ok(Ending::Stuck));
        let by_call = || {
            Ok(match () {
                () if stuck => Ending::Stuck,
                // With most calls neither on time nor late yet, a collapse would look like health.
                () if last.is_none() && self.cut_off * 2 >= self.log.due => {
                    return Err(if self.log.due < FEW_CALLS {
                        Undecided::TooFew
                    } else {
                        Undecided::CutOff
                    });
                }
                () if is_calm && self.is_serving(last) && self.has_settled() => Ending::Serving,
                () if self.has_drained() => Ending::Drained,
                () if breaching => Ending::Breaching,
                () if recurrences.is_some() => Ending::Recurring,
                () if last.is_some_and(|tick| self.has_too_few_after(tick)) => {
                    return Err(Undecided::TooFew);
                }
                () => Ending::Unproven,
            })
        };
        let ending = by_client.unwrap_or_else(by_call)?;
        let seconds = |misses: Misses, until: Nanos| {
            (misses.first_due + self.within).min(until).0 / Nanos::SECOND.0
                ..(until.0 / Nanos::SECOND.0 + 1).min(end.ceil_secs())
        };
        let unhealthy: Vec<_> = (breaches.iter().map(|it| seconds(it.tick.misses, it.tick.at)))
            .chain(stuck.then(|| seconds(overdue, end)))
            .chain(last.filter(|_| ending == Ending::Stranded).map(|it| seconds(it.misses, end)))
            .collect();
        let unhealthy = covered(unhealthy);
        let began = breaches.first().map(|first| first.trouble_began);
        let from = self.plan.fault_end().or(began).unwrap_or_default();
        let time = (ending <= Ending::Drained).then(|| recovery_time(&breaches, from..end));
        let calms = self.plan.calms().map(|calm| recovery_time(&breaches, calm));
        let health = Health {
            ending,
            recovery_time: time,
            slowest_recovery: time.map(|last| calms.fold(last, Nanos::max)),
            recurrences: recurrences.filter(|_| ending <= Ending::Recurring),
            falling_behind: self.is_falling_behind(overdue),
            unhealthy_seconds: 0,
            first_breach: breaches.first().map(|it| it.tick.at),
            last_breach: last.map(|tick| tick.at),
        };
        Ok((health.unhealthy_in(&unhealthy), unhealthy))
    }

    /// Connected clients make no calls while all is well, so it is they that are counted. `None`
    /// for other calls, and where enough are connected but there is trouble of late.
    fn ending_by_client(&self, overdue: u64, is_calm: bool) -> Option<Result<Ending, Undecided>> {
        let ConnectionTally { clients, stranded, .. } = self.stats.connections?;
        let is_too_many = |offline| {
            !is_at_least(clients.saturating_sub(offline), self.objective.success, clients)
        };
        match is_too_many(stranded + overdue) {
            true => Some(Ok(if stranded > overdue { Ending::Stranded } else { Ending::Stuck })),
            false if !is_calm => None,
            // Most of them may be in a storm that has only just begun.
            false if self.cut_off * 2 >= clients.max(1) => Some(Err(Undecided::CutOff)),
            false => Some(Ok(Ending::Serving)),
        }
    }

    /// The bucket's size. The floor shrinks for a small group, or it could hide all its failures.
    fn capacity(&self) -> f64 {
        let calls = self.log.due as f64;
        let per_second = (1.0 - self.objective.success) * calls / self.plan.duration.secs();
        (BUCKET_SECONDS * per_second).max((FEW_CALLS as f64).min(calls * (1.0 - SERVING_SHARE)))
    }

    /// A closed loop's client makes no calls while it waits, so a slow call answers for those too.
    fn tokens_for(&self, misses: Misses) -> u64 {
        let client_seconds = self.stats.clients as f64 * self.plan.duration.secs();
        let held_back = misses.waited * self.log.due as f64 / client_seconds;
        misses.calls.max(if self.objective.closed_loop { held_back as u64 } else { 0 })
    }

    fn breaches(&self) -> Vec<Breaches> {
        let (capacity, earned) = (self.capacity(), 1.0 - self.objective.success);
        let (mut level, mut ended, mut breaches) = (capacity, 0, Vec::new());
        let (mut spell, mut run_budget) = (Spell::after(0), earned * self.log.due as f64);
        for tick in self.log.ticks(self.within).map(Some).chain([None]) {
            level +=
                earned * tick.map_or(self.log.ended, |it| it.first).saturating_sub(ended) as f64;
            if level >= capacity {
                if breaches.len() > spell.earlier_breaches && spell.tokens <= BLIP * run_budget {
                    breaches.truncate(spell.earlier_breaches);
                    run_budget -= spell.tokens;
                }
                (level, spell) = (capacity, Spell::after(breaches.len()));
            }
            let Some(tick) = tick else { break };
            level += earned * (tick.last - tick.first) as f64;
            let wanted = self.tokens_for(tick.misses);
            let granted = wanted.min((level + 1e-9) as u64);
            (level, ended) = ((level - granted as f64).min(capacity), tick.last);
            spell.tokens += wanted as f64;
            spell.began = spell.began.min(tick.misses.first_due);
            if granted < wanted {
                breaches.push(Breaches {
                    count: wanted - granted,
                    tick,
                    trouble_began: spell.began,
                });
            }
        }
        breaches
    }

    /// Whether the calls that came due after the last breach show that it works.
    fn is_serving(&self, last_breach: Option<&Tick>) -> bool {
        let (from, due_before, ended_before) =
            last_breach.map_or((Nanos::ZERO, 0, 0), |tick| (tick.at, tick.due, tick.last));
        let (overdue, cut_off) = self.log.open_since(from, self.within);
        let calls = (self.log.due - due_before).saturating_sub(cut_off);
        let later = self.log.ticks(self.within).filter(|tick| tick.last > ended_before);
        let missed = overdue.calls + later.map(|tick| tick.misses.calls).sum::<u64>();
        let unanswered = self.log.open_since(self.stats.last_success.unwrap_or(from), self.within);
        // The budget forgives the first few calls of an outage that the end of the run cuts short.
        let ends_badly = self.log.ends_in_failure || unanswered.0.calls > 0;
        (calls >= self.proof || last_breach.is_none())
            && is_at_least(
                calls.saturating_sub(missed),
                SERVING_SHARE.min(self.objective.success),
                calls,
            )
            && (!ends_badly || self.enough_succeeded())
    }

    /// Whether the calls since the last fault meet the objective, or have clearly come to meet it.
    /// The bucket of a small group would otherwise hide errors that never stop.
    fn has_settled(&self) -> bool {
        // The calls that a fault delayed can show a fall, but are not errors that never stop.
        let due_from = [Nanos::ZERO, self.plan.fault_end().unwrap_or_default()];
        due_from.into_iter().any(|from| self.has_settled_for(from))
    }

    fn has_settled_for(&self, due_from: Nanos) -> bool {
        let tenths =
            (self.plan.fault_end().unwrap_or_default().0 * 10).div_ceil(self.plan.duration.0);
        let earlier =
            self.log.by_tenth.iter().take(tenths as usize).next_back().map_or(0, |it| it.1);
        let is_later = |it: &Tick| it.first > earlier && it.misses.first_due >= due_from;
        let ticks = || self.log.ticks(self.within).filter(is_later);
        let (calls, missed) = (self.log.ended - earlier, ticks().map(|it| it.misses.calls).sum());
        let meets = |missed: u64, calls: u64| {
            is_at_least(calls.saturating_sub(missed), self.objective.success, calls)
        };
        let (share, mut so_far) = (missed as f64 / calls as f64, 0);
        let ends_the_trouble = |tick: Tick| {
            so_far += tick.misses.calls;
            let (before, after) = (tick.last - earlier, self.log.ended.saturating_sub(tick.last));
            let fall = so_far as f64 / before as f64 - (missed - so_far) as f64 / after as f64;
            let variance = share * (1.0 - share) * (1.0 / before as f64 + 1.0 / after as f64);
            meets(missed - so_far, after) && fall > SURE_FALL * variance.sqrt()
        };
        missed < 2 || meets(missed, calls) || ticks().any(ends_the_trouble)
    }

    /// Whether trouble began with no fault to explain it, and the run ends before a quota or a cron
    /// job could have brought it again.
    fn may_come_again(&self, breaches: &[Breaches]) -> bool {
        let is_unexplained = |it: &Breaches| !self.plan.is_in_fault(it.trouble_began, self.within);
        breaches.last().is_some_and(|last| self.plan.duration - last.tick.at < self.cycle)
            && breaches.iter().any(is_unexplained)
    }

    /// Whether its calls are too rare to show a recovery in the time left, and none says otherwise.
    fn has_too_few_after(&self, last_breach: &Tick) -> bool {
        let left = (self.plan.duration - last_breach.at).secs() / self.plan.duration.secs();
        (self.log.due as f64 * left) < FEW_CALLS as f64
            && !self.log.ends_in_failure
            && self.log.ticks(self.within).all(|tick| tick.last <= last_breach.last)
    }

    fn has_drained(&self) -> bool {
        let goes_on = self.objective.closed_loop && self.log.ended < self.log.due;
        !goes_on && self.log.last_due + self.within <= self.plan.duration && self.enough_succeeded()
    }

    fn enough_succeeded(&self) -> bool {
        let calls = self.log.due - self.cut_off;
        is_at_least(self.stats.tally.succeeded, self.objective.success, calls)
    }

    /// A quota or a cron job brings trouble again and again, and a run may happen to end in between.
    fn recurrences(&self, breaches: &[Breaches]) -> Option<u64> {
        let fault_end = self.plan.fault_end();
        let last_lull = self.plan.duration - breaches.last()?.tick.at;
        let later = breaches.iter().filter(|it| Some(it.tick.at) >= fault_end);
        let times = later.map(|it| (it.tick.at, it.tick.due));
        // With no fault, the time before the first trouble is a lull too.
        let times: Vec<_> =
            fault_end.is_none().then_some((Nanos::ZERO, 0)).into_iter().chain(times).collect();
        // The waves of one herd bring no new calls.
        let is_lull = |pair: &[(Nanos, u64)]| {
            pair[1].0 - pair[0].0 >= last_lull.scaled(LIKE_LULL).max(self.within)
                && pair[1].1 > pair[0].1
        };
        let lulls = times.windows(2).filter(|pair| is_lull(pair)).count() as u64;
        let first_counts = fault_end.is_none() && is_lull(&times[..2]);
        (lulls >= 2).then_some(lulls + u64::from(!first_counts))
    }

    /// Whether many calls are open, and their wait has been growing up to the end.
    fn is_falling_behind(&self, overdue: Misses) -> bool {
        // By Little's law, in tenths of the run.
        let wait = |tenth: usize| {
            let [(_, before), (due, ended)] =
                [tenth - 1, tenth].map(|it| self.log.by_tenth[it - 1]);
            (due - ended) as f64 / (ended - before).max(1) as f64
        };
        let open = (self.log.due - self.log.ended) as f64;
        let is_many = overdue.calls as f64 > self.capacity()
            || open >= (self.objective.waiting * self.log.due as f64).max(LEAST_BACKLOG);
        // A burst that has only just come is not a trend.
        let is_rising = || wait(10) > wait(9).max(wait(8)) && wait(9) >= wait(10) / 3.0;
        self.log.by_tenth.len() == 10
            && is_many
            && is_rising()
            && (5..10).any(|earlier| wait(10) >= 1.5 * wait(earlier))
    }
}

/// From the start of a time with no fault until nearly all of its breaches have happened.
fn recovery_time(breaches: &[Breaches], calm: Range<Nanos>) -> Nanos {
    let place = |time| breaches.partition_point(|it| it.tick.at < time);
    let later = &breaches[place(calm.start)..place(calm.end)];
    let (all, mut seen) = (later.iter().map(|it| it.count).sum(), 0);
    let last_timed = later.iter().find(|it| {
        seen += it.count;
        is_at_least(seen, BREACHES_TIMED, all)
    });
    last_timed.map_or(Nanos::ZERO, |it| it.tick.at - calm.start)
}

fn is_at_least(part: u64, share: f64, whole: u64) -> bool {
    part as f64 >= share * whole as f64 - 1e-9
}
