//! Health and harm as the manual defines them, worked out from every single call of one open-loop group.

use herdsim::metrics::AttemptRow;

pub struct Call {
    pub due: f64,
    /// When it ended and whether it succeeded, unless it is still open.
    pub end: Option<(f64, bool)>,
}

/// The calls of clients that retry every failure, `tries` times in all, and never queue.
pub fn calls(attempts: &[AttemptRow], tries: u32) -> Vec<Call> {
    let call = |rows: &[AttemptRow]| {
        let last = &rows[rows.len() - 1];
        let end = last.end.map(|(at, outcome)| (at.secs(), outcome.is_success()));
        Call { due: rows[0].sent.secs(), end: end.filter(|end| end.1 || last.attempt == tries) }
    };
    attempts.chunk_by(|a, b| a.call == b.call).map(call).collect()
}

#[derive(Debug)]
pub struct Judgment {
    pub cut_off: usize,
    pub on_time: usize,
    pub harm: f64,
    /// Absent if it did not recover, or if that cannot be told.
    pub recovery: Option<f64>,
}

/// In seconds.
pub struct Setting {
    pub within: f64,
    pub duration: f64,
    /// When it begins and ends. One that outlasts the run ends as it begins.
    pub fault: Option<(f64, f64)>,
    /// The period of a cron job, or zero.
    pub cycle: f64,
}

const PATIENCE: f64 = 30.0;

/// Whether these calls, in the order that they ended, meet the objective or have come to meet it.
fn has_settled(missed: &[bool]) -> bool {
    let misses = |calls: &[bool]| calls.iter().filter(|missed| **missed).count() as f64;
    let meets = |calls: &[bool]| misses(calls) * 100.0 <= calls.len() as f64;
    let share = |calls: &[bool]| misses(calls) / calls.len() as f64;
    let falls_after = |last: usize| {
        let (before, after) = missed.split_at(last + 1);
        let sizes = 1.0 / before.len() as f64 + 1.0 / after.len() as f64;
        let error = (share(missed) * (1.0 - share(missed)) * sizes).sqrt();
        meets(after) && share(before) - share(after) > 3.0 * error
    };
    misses(missed) < 2.0
        || meets(missed)
        || (0..missed.len()).rev().filter(|at| missed[*at]).any(falls_after)
}

pub fn judge(calls: &[Call], Setting { within, duration, fault, cycle }: Setting) -> Judgment {
    let fault_end = fault.map(|fault| fault.1);
    let count = |test: &dyn Fn(&Call) -> bool| calls.iter().filter(|call| test(call)).count();
    let is_on_time = |call: &Call| call.end.is_some_and(|(at, ok)| ok && at - call.due <= within);
    let is_cut_off = |call: &Call| call.end.is_none() && duration - call.due < within;
    let is_overdue = |call: &Call| call.end.is_none() && !is_cut_off(call);
    let mut ended: Vec<_> = calls.iter().filter_map(|call| Some((call.end?, call))).collect();
    ended.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));

    let all = calls.len() as f64;
    let size = (0.05 * all / duration).max(10f64.min(all / 10.0));
    let (mut tokens, mut budget) = (size, 0.01 * all);
    // Each breach's time and when its trouble began; and the bad calls since the bucket was full.
    let (mut found, mut spell) = (Vec::new(), Vec::<&Call>::new());
    let (mut kept, mut began) = (0, f64::MAX);
    for ((at, _), call) in &ended {
        tokens += 0.01;
        if tokens >= size {
            if found.len() > kept && spell.len() as f64 <= budget / 10.0 {
                found.truncate(kept);
                budget -= spell.len() as f64;
            }
            (tokens, kept, began) = (size, found.len(), f64::MAX);
            spell.clear();
        }
        if is_on_time(call) {
            continue;
        }
        spell.push(call);
        began = began.min(call.due);
        if tokens >= 1.0 - 1e-9 {
            tokens -= 1.0;
        } else {
            found.push((*at, began));
        }
    }
    let first_trouble = found.first().map(|first| first.1);
    let mut breaches: Vec<f64> = found.iter().map(|breach| breach.0).collect();

    let (cut_off, overdue) = (count(&is_cut_off), count(&is_overdue) as f64);
    let stuck = overdue > size && overdue > 0.01 * (overdue + breaches.len() as f64);
    let last_breach = breaches.last().copied().unwrap_or(-1.0);
    let since = count(&|call| call.due > last_breach && !is_cut_off(call));
    let well_since = count(&|call| call.due > last_breach && is_on_time(call));
    let succeeded = count(&|call| call.end.is_some_and(|end| end.1));
    let enough = succeeded * 100 >= 99 * (calls.len() - cut_off);
    let last_success = ended.iter().rfind(|it| it.0.1).map_or(0.0, |it| it.0.0);
    let ends_well = ended.last().is_some_and(|it| it.0.1)
        && count(&|call| is_overdue(call) && call.due >= last_success) == 0;
    let mut times = vec![0.0; usize::from(fault_end.is_none())];
    times.extend(breaches.iter().filter(|at| Some(**at) >= fault_end));
    let is_lull = |pair: &&[f64]| {
        pair[1] - pair[0] >= within.max(0.8 * (duration - last_breach))
            && count(&|call| (pair[0]..pair[1]).contains(&call.due)) > 0
    };
    let is_explained =
        |began: f64| fault.is_some_and(|(from, to)| (from - within..=to + within).contains(&began));
    let may_come_again =
        duration - last_breach < cycle && found.iter().any(|breach| !is_explained(breach.1));
    // From the first tenth of the run that begins after the fault.
    let calm = (fault_end.unwrap_or(0.0) * 10.0 / duration - 1e-9).ceil() * duration / 10.0;
    let missed = |due_from: f64| {
        let later = ended.iter().filter(|it| it.0.0 >= calm);
        Vec::from_iter(later.map(|it| !is_on_time(it.1) && it.1.due >= due_from))
    };
    let serving = last_breach <= 0.9 * duration
        && !may_come_again
        && times.windows(2).filter(is_lull).count() < 2
        && (since >= 10 || breaches.is_empty())
        && well_since * 10 >= since * 9
        && (ends_well || enough)
        && (has_settled(&missed(0.0)) || has_settled(&missed(fault_end.unwrap_or(0.0))));
    let drained = enough && calls.iter().all(|call| call.due + within <= duration);

    let from = fault_end.or(first_trouble).unwrap_or(0.0);
    breaches.retain(|at| *at >= from);
    let timed = (breaches.len() * 99).div_ceil(100).checked_sub(1);
    let time = timed.map_or(0.0, |last| breaches[last] - from);
    let recovery = (!stuck && (serving || drained)).then_some(time);
    let harm = |call: &Call| match call.end {
        Some((at, true)) => (at - call.due) / (at - call.due + PATIENCE),
        _ => 1.0,
    };
    let lost: f64 = calls.iter().filter(|call| !is_cut_off(call)).map(harm).sum();
    Judgment { cut_off, on_time: count(&is_on_time), harm: lost / (all - cut_off as f64), recovery }
}
