//! Findings in words. Nothing here judges a figure or looks at the run.

use super::words::{self, about, called, list, name, share, time, whose};
use crate::metrics::{Column, Metric, Scope};
use crate::study::Mismatch;
use crate::study::changes::{Caveat, Change};
use crate::study::diagnosis::{Diagnosis, Queue, Root, State};
use crate::study::finding::{Caution, Connected, Exclusion, Failure, Outcome, Withheld};
use crate::study::recovery::Recovery;
use crate::units::Nanos;

const AT_ONCE: f64 = 0.5;

pub fn withheld(reason: Withheld) -> &'static str {
    match reason {
        Withheld::NoCalls => "The server sees requests, and cannot tell a retry from a first try.",
        Withheld::NotValid => {
            "The run is not valid: the load generator fell behind or failed, so the figures describe it as much as the server."
        }
        Withheld::Partial => "The run is partial, and the figures cover only the time that it ran.",
        Withheld::NothingSent => {
            "No call had its time. Check the clients' `start` and `rate` against the run's `duration`."
        }
        Withheld::NoHarm => {
            "A run that an older herdsim saved has no harm to be ranked by. Run it again."
        }
    }
}

/// A clause, such as "70% of calls fail".
pub fn calls(outcome: &Outcome) -> String {
    match outcome.connected {
        Some(connected) if connected.all => connections(connected),
        Some(connected) => format!("{}; {}", lost_and_late(outcome), connections(connected)),
        None => lost_and_late(outcome),
    }
}

fn connections(it: Connected) -> String {
    let lost = it.mean_offline_s.map_or("no connection is lost".into(), |offline| {
        let times = about(it.disconnects);
        format!("clients are cut off {times} times, for {} on average", time(offline))
    });
    match () {
        () if it.stranded > 0.0 => {
            format!("{lost}, and {} clients give up for good", about(it.stranded))
        }
        () if it.connected_share < 1.0 => {
            format!(
                "{lost}, and {} of clients are offline at the end",
                share(1.0 - it.connected_share)
            )
        }
        () => lost,
    }
}

fn lost_and_late(outcome: &Outcome) -> String {
    let fail = if outcome.calls_hang { "fail or are still waiting at the end" } else { "fail" };
    let late = outcome.late_share.map(|late| match outcome.within_s {
        Some(within) => format!("{} take over {}", share(late), time(within)),
        None => format!("{} are late", share(late)),
    });
    match (outcome.success_share, late) {
        (None, _) => "no call ends before the run does".into(),
        (Some(1.0), None) => "every call succeeds".into(),
        (Some(1.0), Some(late)) => format!("every call succeeds, but {late}"),
        (Some(0.0), _) => format!("all calls {fail}"),
        (Some(success), None) => format!("{} of calls {fail}", share(1.0 - success)),
        (Some(success), Some(late)) => {
            format!("{} of calls {fail}, and another {late}", share(1.0 - success))
        }
    }
}

/// Completes "it …".
pub fn recovery(recovery: &Recovery) -> String {
    match recovery {
        Recovery::Unknown => "has too few finished calls to judge its health".into(),
        Recovery::NoTrouble => "stays healthy".into(),
        Recovery::Recovers { seconds, fault_has_ended, after_fault, earlier_s, after_fix } => {
            let soon = match (*seconds < AT_ONCE && *fault_has_ended, after_fault) {
                (true, None) => "as soon as the fault ends".into(),
                (true, Some(_)) => "as soon as the last fault ends".into(),
                (false, None) => how_soon(*seconds),
                (false, Some(_)) => how_soon(*seconds) + " after the last fault",
            };
            let earlier =
                earlier_s.map(|it| format!(" (and in {} after an earlier one)", time(it)));
            let when = soon + &earlier.unwrap_or_default();
            let fix = after_fix.iter().map(|fix| format!(", but only after a fix ({fix})"));
            format!("recovers {when}{}", String::from_iter(fix))
        }
        Recovery::CatchesUp => "is in trouble again and again, but catches up each time".into(),
        Recovery::FallsBehind => "is healthy so far, but its backlog is still growing".into(),
        Recovery::InSomeSeeds { recovered, seeds } => {
            format!("ends healthy in only {recovered} of {seeds} seeds")
        }
        Recovery::Except { parts, sheddable } => match (list(parts.iter().map(whose)), sheddable) {
            (parts, true) => format!("ends healthy except for {parts}"),
            (parts, false) => format!("leaves {parts} unhealthy at the end"),
        },
        Recovery::Draining => "is still working off a backlog when the run ends".into(),
        Recovery::Never => "does not recover".into(),
    }
}

fn how_soon(seconds: f64) -> String {
    if seconds < AT_ONCE { "at once".into() } else { format!("in {}", time(seconds)) }
}

/// The same, under the heading "recovers".
pub fn recovery_cell(recovery: &Recovery) -> String {
    match recovery {
        Recovery::Unknown => words::NOTHING.into(),
        Recovery::NoTrouble => "no trouble".into(),
        Recovery::Recovers { after_fix: Some(_), .. } => "if fixed by hand".into(),
        Recovery::Recovers { seconds, earlier_s, .. } => {
            earlier_s.map_or(how_soon(*seconds), |it| format!("in up to {}", time(it)))
        }
        Recovery::CatchesUp => "after each peak".into(),
        Recovery::FallsBehind => "falls behind".into(),
        Recovery::InSomeSeeds { recovered, seeds } => format!("{recovered} of {seeds} seeds"),
        Recovery::Except { parts, .. } => match &parts[..] {
            [only] if whose(only).len() <= 10 => format!("not for {}", whose(only)),
            _ => "only for some".into(),
        },
        Recovery::Draining => "still draining".into(),
        Recovery::Never => "no".into(),
    }
}

/// A sentence without its subject's name.
pub fn outcome(outcome: &Outcome) -> String {
    format!("{}. It {}.", capitalised(&calls(outcome)), recovery(&outcome.recovery))
}

/// A sentence for each figure. Parts that come to the same value share one.
pub fn changes<'a>(changes: impl IntoIterator<Item = &'a Change>, baseline: &str) -> Vec<String> {
    let key = |it: &'a Change| {
        (&it.variant, &it.against, it.column.metric, it.caveat, value(it, it.value))
    };
    let mut groups = Vec::<Vec<&Change>>::new();
    for change in changes {
        match groups
            .iter_mut()
            .find(|it| key(it[0]) == key(change) && change.column.metric != Metric::FleetTime)
        {
            Some(group) => group.push(change),
            None => groups.push(vec![change]),
        }
    }
    groups.iter().map(|group| format!("{}.", capitalised(&change(group, baseline)))).collect()
}

fn value(change: &Change, value: f64) -> String {
    match change.column.metric {
        Metric::Success => share(1.0 - value),
        Metric::RecoveryTime => time((value * 10.0).round() / 10.0),
        metric => words::roughly(metric, value),
    }
}

/// What a figure is called, and whether that is a plural.
fn subject(change: &Change) -> (&'static str, bool) {
    match change.column.metric {
        _ if change.caveat == Some(Caveat::CallsHang) => {
            ("calls that fail or are still waiting at the end", true)
        }
        _ if matches!(change.caveat, Some(Caveat::FewSucceed | Caveat::MoreSucceed)) => {
            ("the p99 latency of the calls that succeed", false)
        }
        Metric::Success => ("failed calls", true),
        Metric::CallP99 => ("the p99 latency", false),
        Metric::Amplification => ("attempts per call", true),
        Metric::BackendAmplification => ("requests to the backend per call", true),
        Metric::Goodput => ("successful calls", true),
        Metric::DuplicateEffects => ("writes that are done twice", true),
        Metric::OptionalLost => ("failed calls to an optional dependency", true),
        Metric::Stranded => ("clients that give up for good", true),
        Metric::ConnectionSkew => ("the fullest instance's connections over the mean", true),
        Metric::RecoveryTime => ("the time to recover", false),
        Metric::ServiceReceived => ("requests", true),
        Metric::ServiceAmplification => ("attempts per request", true),
        Metric::LastTenthHarm => ("harm at the end of the run", false),
        other => (other.label(), false),
    }
}

/// A clause. Against the baseline a figure rises or falls, and against another it only differs.
fn change(group: &[&Change], baseline: &str) -> String {
    let first @ Change { column: Column { scope, metric }, against, .. } = group[0];
    let other = called(against);
    if *metric == Metric::FleetTime {
        let times = first.value / first.other_value;
        let more = if times < 2.0 {
            format!("{} more workers", share(times - 1.0))
        } else {
            format!("{} times the workers", about(times))
        };
        let than =
            if against == baseline { String::new() } else { format!(", compared with {other}") };
        return format!("it takes {more} at {}{than}", whose(scope));
    }
    let whose = match scope {
        Scope::Run | Scope::Judged => String::new(),
        Scope::Service(_) => {
            format!("at {}, ", list(group.iter().map(|it| whose(&it.column.scope))))
        }
        _ => format!("for {}, ", list(group.iter().map(|it| whose(&it.column.scope)))),
    };
    let mut before = Vec::from_iter(group.iter().map(|it| it.other_value));
    before.sort_by(|a, b| if *metric == Metric::Success { b.total_cmp(a) } else { a.total_cmp(b) });
    let mut ends = vec![value(first, before[0]), value(first, before[before.len() - 1])];
    ends.dedup();
    let ((subject, is_plural), before, after) =
        (subject(first), ends.join("–").replace("%–", "–"), value(first, first.value));
    if against != baseline {
        let is = if is_plural { "are" } else { "is" };
        return format!("{whose}{subject} {is} {after}, against {before} with {other}");
    }
    let rises = (first.value > first.other_value) != (*metric == Metric::Success);
    let (verb, ending) = (if rises { "rise" } else { "fall" }, if is_plural { "" } else { "s" });
    format!("{whose}{subject} {verb}{ending} from {before} to {after}")
}

/// A clause that holds the variant against the other by name.
pub fn contrast(it: &Change) -> String {
    change(&[it], "")
}

/// What puts a winner ahead of a variant whose harm is no different.
pub fn tie(it: &Change) -> String {
    let ((subject, _), [ours, theirs]) =
        (subject(it), [it.value, it.other_value].map(|figure| value(it, figure)));
    let whose = match &it.column.scope {
        Scope::Run | Scope::Judged => String::new(),
        Scope::Service(name) => format!(" at {name}"),
        part => format!(" for {}", whose(part)),
    };
    let other = called(&it.against);
    format!(
        "Overall harm shows no clear difference from {other}, which loses on {subject}{whose}: {theirs} against {ours}."
    )
}

pub fn exclusion(variant: &str, reason: &Exclusion) -> String {
    let why = match reason {
        Exclusion::Misses { expectation } => format!("it misses the expectation {expectation}"),
        Exclusion::LessWork(work) => format!("it gets less done ({})", contrast(work)),
        Exclusion::NotComparable { other, mismatch } => match (mismatch, name(other)) {
            (Mismatch::Rules, other) => format!(
                "it and {other} were saved under different rules, so run the older one again"
            ),
            (Mismatch::Objective, other) => format!(
                "its harm is measured by another `patience` or `judged` than that of {other}"
            ),
            (Mismatch::Repeat, other) => format!("it sent exactly what {other} did"),
            (Mismatch::Faults, other) => {
                format!("it meets other faults than {other} does")
            }
            (Mismatch::Work, other) => format!("it was given other work than {other}"),
        },
    };
    let is = if matches!(reason, Exclusion::NotComparable { .. }) {
        "is not ranked"
    } else {
        "is left out"
    };
    format!("{} {is}: {why}.", name(variant))
}

/// Clauses. `moment` words a time of the run, which lasts `duration`.
pub fn trouble(
    diagnosis: &Diagnosis,
    duration: Nanos,
    moment: impl Fn(f64) -> String,
) -> Vec<String> {
    let Diagnosis { from_s, to_s, .. } = *diagnosis;
    let ends_early = to_s < 0.98 * duration.secs();
    let is_all = diagnosis.has_most_losses && !diagnosis.has_other_faults;
    // Without a fault to open it, a stretch may owe its ends to chance.
    let when = match &diagnosis.fault {
        None if from_s == 0.0 && !ends_early => "over the run as a whole".into(),
        None => "at its worst".into(),
        Some(fault) => {
            // The stretch is cut at whole steps, the first of which may begin before its fault.
            let fault_at_s = diagnosis.fault_at_s.unwrap_or_default();
            let from_s = from_s.max(fault_at_s);
            // A queue can outlast the losses, so the stretch does not say when those end.
            let is_loss =
                |it: &Root| matches!(it.state, State::Refuses { .. } | State::Fails { .. });
            let times = match ends_early {
                _ if diagnosis.queue.is_some() && diagnosis.root.as_ref().is_some_and(is_loss) => {
                    format!("starting at {}", moment(from_s))
                }
                false => format!("from {} on", moment(from_s)),
                // Requests met the fault only briefly, which does not show how long it lasted.
                true if to_s - from_s < from_s - fault_at_s => format!("at {}", moment(from_s)),
                // Rounding its two ends would change its length.
                true if to_s < 1.25 * from_s => {
                    format!("for {} from {}", time(to_s - from_s), moment(from_s))
                }
                true => format!("from {} to {}", moment(from_s), moment(to_s)),
            };
            format!("{}{times} ({fault})", if is_all { "" } else { "at its worst, " })
        }
    };
    let root = |Root { service, state }: &Root| match *state {
        State::Busy { busy_share, wasted_share, received_per_s, capacity_per_s } => {
            let [busy, wasted] =
                [busy_share, wasted_share].map(|it| share((it * 100.0).round() / 100.0));
            let waste = (wasted_share > 0.5)
                .then(|| format!(", {wasted} of that on requests whose callers have left"));
            let load = capacity_per_s.filter(|it| received_per_s > 1.1 * it).map(|capacity| {
                format!(
                    ": on average it gets {} requests a second, and can serve {}",
                    about(received_per_s),
                    about(capacity)
                )
            });
            format!("{service} is {busy} busy{}", String::from_iter(waste.into_iter().chain(load)))
        }
        State::Wasting { wasted_share } => {
            format!(
                "{} of the work of {service} is for callers that have left",
                share(wasted_share)
            )
        }
        State::Blocked { blocked_share } => {
            format!(
                "the workers of {service} spend {} of their time waiting for its dependencies",
                share(blocked_share)
            )
        }
        State::Down { up_share: 0.0 } => format!("every instance of {service} is down"),
        State::Down { up_share } => {
            format!("the instances of {service} are down {} of the time", share(1.0 - up_share))
        }
        State::PoolFull { ref pool, waiting_share } => format!(
            "the pool from {service} to {pool} is too small: {} of the calls under way wait for a connection",
            share(waiting_share)
        ),
        State::WaitedFor => {
            format!("most requests that wait or fail do so on calls that lead to {service}")
        }
        State::Stalled { share: 1.0 } => format!("{service} is stalled"),
        State::Stalled { share: part } => {
            format!("{service} is stalled {} of the time", share(part))
        }
        State::Refuses { share: refused } => {
            format!("{service} refuses {} of its requests", loosely(refused))
        }
        State::Fails { share: failed } => {
            format!("{service} fails {} of its requests", loosely(failed))
        }
        State::Slow { .. } => format!("{service} is slow, though it has workers to spare"),
    };
    let queue = |Queue { service, requests, pool, at_one_instance }: &Queue| {
        // It is counted only at the end of each bin.
        let step = 10_u32.pow(requests.ilog10().saturating_sub(1));
        let requests = format!("at least {}", about(f64::from(requests - requests % step)));
        match pool {
            Some(to) => format!(
                "calls pile up in {service}, {requests} deep, waiting for a connection to {to}"
            ),
            None if *at_one_instance => {
                format!("requests pile up at just one instance of {service}, {requests} deep")
            }
            None => format!("requests pile up at {service}, {requests} deep"),
        }
    };
    let mut clauses =
        Vec::from_iter(diagnosis.root.iter().map(root).chain(diagnosis.queue.iter().map(queue)));
    clauses.iter_mut().take(1).for_each(|first| *first = format!("{when}, {first}"));
    clauses
}

/// The share is that of one seed, between blurred times, so a figure would claim too much.
fn loosely(part: f64) -> &'static str {
    match part {
        0.95.. => "nearly all",
        0.6.. => "most",
        0.4.. => "about half",
        _ => "some",
    }
}

/// A clause.
pub fn failures(failure: Failure, part: f64, limit: Option<&str>, all_by_limit: bool) -> String {
    let from = if all_by_limit { " from" } else { ", mostly from" };
    let (some, from) = (share(part), String::from_iter(limit.map(|it| format!("{from} {it}"))));
    match failure {
        Failure::Status(status) if part == 1.0 => format!("every reply is {status}{from}"),
        Failure::Status(status) => format!("{some} of attempts get {status}{from}"),
        Failure::OtherStatus => format!("{some} of attempts get a 3xx or 4xx other than 429{from}"),
        Failure::ServerError => format!("{some} of attempts get a 5xx other than 503{from}"),
        Failure::Timeout => format!("{some} of attempts time out"),
        Failure::Connection => format!("{some} of attempts fail on their connection{from}"),
        Failure::Breaker => format!("the clients' own circuit breaker stops {some} of calls"),
        Failure::ClientLimit => format!("the clients' own limit stops {some} of calls"),
    }
}

/// A clause.
pub fn waves(period_s: Option<f64>) -> String {
    let period = period_s.map(|it| format!(", {} apart", time(it)));
    format!("the load comes in waves{}", period.unwrap_or_default())
}

/// A clause.
pub fn figure(column: &Column, value: f64) -> String {
    let times = if value.round() == 1.0 {
        "once".into()
    } else {
        format!("{} times", about(value.round()))
    };
    match column.metric {
        Metric::Amplification => format!("clients send {} attempts per call", about(value)),
        Metric::BackendAmplification => {
            format!("proxies retry, so the backend gets {} requests per call", about(value))
        }
        Metric::DuplicateEffects => {
            format!("retries repeat {} of the writes", about(value.round()))
        }
        Metric::LivenessRestarts => format!("liveness probes restart an instance {times}"),
        Metric::Ejections => format!("the balancer ejects an instance {times}"),
        metric => format!("{} is {}", words::label(column), words::roughly(metric, value)),
    }
}

/// Of those whom a variant leaves unhealthy, by their share of successes.
pub fn left_failing(scope: &Scope, success: f64, in_baseline: Option<f64>) -> String {
    let still = if in_baseline.is_some_and(|it| it <= success) { " still" } else { "" };
    let before = in_baseline.map(|it| format!(" ({} in the baseline)", share(1.0 - it)));
    let (whose, failed) = (whose(scope), share(1.0 - success));
    format!("For {whose}, {failed} of calls{still} fail{}.", before.unwrap_or_default())
}

/// Words that may open a sentence.
#[derive(Debug, PartialEq, Eq)]
pub enum Clause {
    Prose(String),
    /// It begins with a name or a setting, which keeps its own case.
    Named(String),
}

pub fn caution(caution: &Caution) -> Clause {
    let words = match caution {
        Caution::UnhealthyBeforeFault { parts } => format!(
            "the calls of {} are unhealthy before any fault. If that is normal, set `recovery.success` or `recovery.within`",
            list(parts.iter().map(whose))
        ),
        Caution::NoTimeToRecover { event } => {
            format!("the run ends too soon to show what follows {event}")
        }
        Caution::CutOff { share: cut_off } => {
            format!(
                "the run ends too soon for {} of the calls, which the figures leave out",
                share(*cut_off)
            )
        }
        Caution::OptionalCallsLost { service, uses, share: lost } => {
            return Clause::Named(format!(
                "{service} goes on without {} of its calls to {uses}",
                share(*lost)
            ));
        }
        Caution::FalsePage => {
            "a rate limit answers 5xx, which would page someone for a healthy backend".into()
        }
        Caution::ZoneFull { limit } => {
            format!("the zone of {limit} fills up, so it cannot track every client")
        }
        Caution::NeverFits { limit, largest, allowance } => format!(
            "some calls cost more than {limit} ever allows (up to {} against {}), so no retry can get them in",
            about(*largest),
            about(*allowance)
        ),
        Caution::LimitUnused { limit } => {
            return Clause::Named(format!("{limit} never refuses or delays a request"));
        }
        Caution::BackoffUnused { group } => {
            format!("Retry-After sets every wait of clients.{group}, so its backoff never applies")
        }
    };
    Clause::Prose(words)
}

/// For a clause that does not begin with a name of the user's.
pub fn capitalised(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
