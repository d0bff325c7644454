//! What a reader must know before trusting the table.

use super::words::{list, quoted, whose};
use crate::metrics::{Edge, Generator, Rules, Run, Scope, Trial, VariantRun};
use crate::policy::outcome::Outcome;
use crate::units::text::{grouped, percent, seconds};

/// All of it, the gravest first.
pub fn all(run: &Run) -> Vec<String> {
    [warnings(run), run.info.missed.clone(), remarks(run)].concat()
}

fn trial_name(variant: &VariantRun, trial: &Trial) -> String {
    match variant.trials.len() {
        1 => variant.name.clone(),
        _ => format!("{} (seed {})", variant.name, trial.seed),
    }
}

/// Why the run is not valid.
pub fn faults(run: &Run) -> Vec<String> {
    let of = |(variant, trial): (_, &Trial)| {
        let name = trial_name(variant, trial);
        trial.faults().into_iter().map(move |fault| format!("NOT VALID: in {name}, {fault}"))
    };
    run.trials().flat_map(of).collect()
}

/// Why the run is not valid, not whole or not current.
pub fn warnings(run: &Run) -> Vec<String> {
    let mut warnings = faults(run);
    for (variant, trial) in run.trials() {
        let name = trial_name(variant, trial);
        let is_merged = trial.generator.as_ref().is_some_and(|generator| generator.merged);
        if let Some(why) = trial.halted.as_ref().filter(|_| is_merged) {
            warnings.push(format!("PARTIAL: in {name}, {why}. The figures are of what is there."));
        } else if !trial.complete {
            let why = trial.halted.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            let (elapsed, duration) =
                (seconds(trial.clients.elapsed.secs()), seconds(variant.plan.duration.secs()));
            warnings.push(format!("PARTIAL: {name} stopped at {elapsed} of {duration}{why}."));
        }
    }
    let not_run = run.variants.iter().filter(|variant| variant.trials.is_empty());
    warnings.extend(not_run.map(|variant| format!("PARTIAL: {} has no results.", variant.name)));
    warnings.extend(run.info.unsaved.iter().map(|why| {
        format!("PARTIAL: not all of this run was saved ({why}), so charts and percentiles may be missing or stop early.")
    }));
    let old = run.variants.iter().filter(|variant| variant.plan.rules == Rules::Format1);
    let old = list(old.map(|variant| variant.name.as_str()));
    warnings.extend((!old.is_empty()).then(|| format!(
        "FORMAT 1: the figures of {old} are as saved, under an older rule. It judged recovery by \
         attempts whatever their latency, and availability by 5xx alone. Run the scenario again to \
         judge it by calls on time."
    )));
    warnings
}

/// Settings that had no effect, and effects that the table hides. Each is said once.
pub fn remarks(run: &Run) -> Vec<String> {
    let of = |variant: &VariantRun| {
        // `serve` does not run the scenario's clients.
        let backoffs = if run.visibility().calls { idle_backoffs(variant) } else { Vec::new() };
        let health =
            [unwell_without_fault(run, variant), growing_backlog(variant), fault_timing(variant)]
                .concat();
        let unseen = |it: (f64, String)| format!("{}, which no figure of the clients shows", it.1);
        let ignored = ignored_failures(variant).into_iter().map(unseen).collect();
        let server = [limit_remarks(variant), lost_instances(variant), ignored].concat();
        [backoffs, long_bins(variant), server, odd_outcomes(variant), health].concat()
    };
    let remarks = run.variants.iter().map(|variant| (variant.name.as_str(), of(variant)));
    [run.info.notes.clone(), once_each(remarks.collect())].concat()
}

/// Turns each variant's remarks into sentences that name all the variants they hold for.
pub fn once_each(variants: Vec<(&str, Vec<String>)>) -> Vec<String> {
    let mut told: Vec<(&String, Vec<&str>)> = Vec::new();
    for (name, remark) in variants.iter().flat_map(|(name, all)| all.iter().map(|it| (*name, it))) {
        match told.iter_mut().find(|known| known.0 == remark) {
            Some((_, names)) => names.push(name),
            None => told.push((remark, vec![name])),
        }
    }
    let sentence = |(remark, names): (&String, Vec<&str>)| match names.len() {
        all @ 2.. if all == variants.len() => format!("In every variant, {remark}."),
        _ => format!("In {}, {remark}.", list(names)),
    };
    told.into_iter().map(sentence).collect()
}

fn long_bins(variant: &VariantRun) -> Vec<String> {
    let plan = &variant.plan;
    let [bin, row] = [plan.bin, plan.row()].map(|time| seconds(time.secs()));
    Vec::from_iter((plan.rows_per_bin > 1).then(|| format!(
        "its duration is long, so charts, waves and loads use bins of {bin}; the CSV files keep a row for every {row}"
    )))
}

fn idle_backoffs(variant: &VariantRun) -> Vec<String> {
    let idle = |(group, name): (usize, &String)| {
        let settings = &variant.scenario["clients"][name];
        let written = ["backoff", "base", "factor", "cap", "jitter"]
            .iter()
            .any(|key| settings["retry"].get(key).is_some_and(|value| value != "none"));
        let tallies = || {
            variant
                .trials
                .iter()
                .filter_map(|trial| trial.clients.groups.get(group))
                .map(|stats| stats.tally)
        };
        let why = if tallies().any(|tally| tally.retries > 0) {
            "Retry-After set every wait"
        } else {
            "nothing was retried"
        };
        (written && tallies().count() > 0 && tallies().all(|tally| tally.backoffs == 0))
            .then(|| (why, format!("clients.{name}")))
    };
    let mut idle: Vec<_> = variant.plan.groups.iter().enumerate().filter_map(idle).collect();
    idle.sort_by_key(|group| group.0);
    let remark = |groups: &[(&str, String)]| {
        format!(
            "the backoff of {} never applied: {}",
            list(groups.iter().map(|it| &it.1)),
            groups[0].0
        )
    };
    idle.chunk_by(|a, b| a.0 == b.0).map(remark).collect()
}

fn limit_remarks(variant: &VariantRun) -> Vec<String> {
    let all = || {
        variant
            .trials
            .iter()
            .filter_map(|trial| trial.server.as_ref())
            .flat_map(|server| &server.limits)
    };
    let mut remarks = Vec::new();
    for limit in variant
        .trials
        .iter()
        .take(1)
        .filter_map(|trial| trial.server.as_ref())
        .flat_map(|server| &server.limits)
    {
        if all().filter(|other| other.path == limit.path).all(|other| other.refused == 0) {
            remarks.push(format!("{} never refused a request", limit.path));
        }
        if limit.evictions > 0 {
            remarks.push(format!(
                "the zone of {} was full for {} new keys",
                limit.path,
                grouped(limit.evictions)
            ));
        }
    }
    remarks.dedup();
    remarks
}

/// What the probes and the balancer did to the backend, which no table shows.
fn lost_instances(variant: &VariantRun) -> Vec<String> {
    let Some(server) = variant.trials.first().and_then(|trial| trial.server.as_ref()) else {
        return Vec::new();
    };
    let seed = if variant.trials.len() > 1 { " in the first seed" } else { "" };
    let counts = [
        ("liveness probes restarted", server.totals.tally.liveness_restarts),
        ("the balancer ejected", server.totals.tally.ejections),
    ];
    let remark = |(what, times): (&str, u64)| {
        let times = if times == 1 { "once".into() } else { format!("{} times", grouped(times)) };
        format!("{what} an instance of the backend {times}{seed}")
    };
    counts.into_iter().filter(|count| count.1 > 0).map(remark).collect()
}

/// A call succeeds without an optional dependency, so no figure of the clients shows what they lost.
/// Each clause comes with the share that was lost.
pub fn ignored_failures(variant: &VariantRun) -> Vec<(f64, String)> {
    let graph = &variant.plan.graph;
    let remark = |(number, edge): (usize, &Edge)| {
        let stats = variant.edge_totals(number);
        let [from, to] = [edge.from, edge.to].map(|at| quoted(&graph.services[at].name));
        (edge.optional && stats.tally.gave_up > 0).then(|| {
            let share = stats.tally.gave_up as f64 / stats.ended() as f64;
            (share, format!("{from} went on without {} of its calls to {to}", percent(share)))
        })
    };
    graph.edges.iter().enumerate().filter_map(remark).collect()
}

/// Outcomes that the scenario does not explain, such as the 401 of a forgotten token, and why.
fn odd_outcomes(variant: &VariantRun) -> Vec<String> {
    let generators = || variant.trials.iter().filter_map(|trial| trial.generator.as_ref());
    let all_matter = (variant.trials.iter())
        .all(|trial| trial.server.is_none() || trial.clients.all.tally.succeeded == 0);
    let is_odd = |outcome: Outcome| match outcome {
        Outcome::Status(status) => {
            !outcome.is_success() && (all_matter || status < 500 && status != 429)
        }
        Outcome::Accepted(_) | Outcome::Rejected(_) => false,
        _ if generators().any(|generator| !generator.causes.is_empty()) => false,
        Outcome::ConnectError | Outcome::TlsError | Outcome::ProtocolError => true,
        Outcome::Timeout | Outcome::Reset | Outcome::LocalError => all_matter,
    };
    let odd = variant.latency.attempts.iter().filter(|ended| is_odd(ended.0));
    let odd = list(
        odd.map(|(outcome, latency)| format!("{} ended in {outcome}", grouped(latency.count()))),
    );
    let odd = (!odd.is_empty()).then(|| format!("of the attempts, {odd}"));
    odd.into_iter().chain(Generator::notes(generators())).collect()
}

/// The objective may ask more of a group than it ever gets.
fn unwell_without_fault(run: &Run, variant: &VariantRun) -> Vec<String> {
    let is_unwell = |variant: &VariantRun, part: &Scope| {
        let stats = part.calls(&variant.plan, variant.trials.first()?)?;
        let (health, tally) = (stats.health?, stats.tally);
        // An only group that mostly fails is plainly broken.
        let is_plain = variant.plan.groups.len() == 1 && tally.succeeded < tally.calls / 2;
        Some(match variant.plan.faults().map(|fault| fault.at).min() {
            Some(first) => health.first_breach.is_some_and(|breach| breach < first),
            None => !health.recovered() && !is_plain,
        })
    };
    let has_fault = variant.plan.faults().next().is_some();
    // With no fault, the trouble is the scenario's subject if any variant is rid of it.
    let is_told = |part: &Scope| match has_fault {
        true => is_unwell(variant, part) == Some(true),
        false => run.variants.iter().all(|variant| is_unwell(variant, part) == Some(true)),
    };
    let table = |part: Scope| match part {
        Scope::Group(name) => format!("clients.{name}"),
        Scope::Request(name) => format!("requests.{name}"),
        Scope::Segment { group, request } => format!("requests.{request} from clients.{group}"),
        Scope::Run | Scope::Judged | Scope::Service(_) => whose(&part),
    };
    let parts = list(variant.plan.judged_parts().map(|part| part.0).filter(is_told).map(table));
    let when = if has_fault { "before any fault" } else { "with no fault in the scenario" };
    let or_unjudged = match variant.plan.groups.len() {
        1 => "",
        _ => ", or `judged = false` on a group that is meant to be refused",
    };
    Vec::from_iter((!parts.is_empty()).then(|| format!(
        "the calls of {parts} are unhealthy {when}. If that is acceptable, set `recovery.success` or `recovery.within`{or_unjudged}"
    )))
}

/// A group that is healthy so far may not be in a longer run.
fn growing_backlog(variant: &VariantRun) -> Vec<String> {
    let is_growing = |group: usize| {
        let mut all = variant.trials.iter().chain(&variant.checks).peekable();
        let health = |trial: &Trial| trial.clients.groups.get(group)?.health;
        all.peek().copied().and_then(health).is_some_and(|it| it.recovered())
            && all.all(|trial| health(trial).is_some_and(|it| it.falling_behind))
    };
    let groups = variant.plan.groups.iter().enumerate().filter(|group| is_growing(group.0));
    let remark = |(_, name)| {
        format!(
            "the backlog of clients.{name} is still growing at the end, so a longer run may not be healthy"
        )
    };
    groups.map(remark).collect()
}

/// The last fault may not be the one that the reader has in mind, or may leave no time to recover.
fn fault_timing(variant: &VariantRun) -> Vec<String> {
    let plan = &variant.plan;
    let health = || variant.trials.iter().filter_map(|trial| trial.clients.all.health);
    let Some(last) = plan.faults().max_by_key(|mark| mark.fault_ends) else { return Vec::new() };
    let name = quoted(&last.name);
    let mut remarks = Vec::new();
    if plan.faults().count() > 1 && health().any(|it| it.recovered() && it.unhealthy_seconds > 0) {
        remarks.push(format!("recovery is timed from the end of event {name}; if that is no fault, give it `fault = false`"));
    }
    if last.until > Some(plan.duration.scaled(0.8)) && health().any(|it| !it.recovered()) {
        remarks.push(format!("event {name} leaves little or no time to recover before the run ends; lengthen `duration`"));
    }
    remarks
}
