//! What is concluded of each group's calls of each kind, and from that of groups, kinds and the run.
//!
//! Each part is also judged by some longer values of `within`, so that saved runs can be held to one.

use std::ops::Add;

use super::call_log::CallLog;
use super::harm::{Harm, HarmLog};
use super::health::{self, Subject};
use super::health_summary::{Health, Judgement, Undecided, covered};
use super::kinds::Segment;
use super::objective::{LEAST_WITHIN, Objective, longer_withins};
use super::plan::Plan;
use super::trial::{GroupStats, ServerStats, Trial};
use crate::model::settings::Priority;
use crate::units::Nanos;

impl Judgement {
    fn of(subject: Subject, complete: bool) -> Self {
        let Subject { log, within, .. } = subject;
        let missed: u64 = log.ticks(within).map(|tick| tick.misses.calls).sum();
        let (overdue, cut_off) = log.open_since(Nanos::ZERO, within);
        let (health, unhealthy) = match health::judge(subject, cut_off) {
            _ if !complete => (Err(Undecided::CutOff), Vec::new()),
            Ok((health, unhealthy)) => (Ok(health), unhealthy),
            Err(why) => (Err(why), Vec::new()),
        };
        let overdue_since = |time| Harm::of_failures(log.open_since(time, Nanos::ZERO).0.calls);
        // A connected client counts whether or not its call is overdue.
        let reconnecting = |ended: HarmLog| {
            let young = log.young(within).filter(|_| subject.objective.handshakes);
            let end = subject.plan.duration;
            young
                .map(|it| ended.of_waits(it.calls, end - it.first_due))
                .fold(ended.of_all(), Add::add)
        };
        Self {
            within,
            cut_off,
            on_time: log.ended - missed,
            health,
            unhealthy,
            harm: log.harm.map(|ended| reconnecting(ended) + Harm::of_failures(overdue.calls)),
            last_tenth: log.harm.map(|it| it.of_last_tenth() + overdue_since(it.last_tenth_begins)),
        }
    }
}

/// One group's calls of one kind, with all that its share in a conclusion depends on.
struct Part<'a> {
    group: usize,
    kind: usize,
    priority: Priority,
    objective: &'a Objective,
    judgement: &'a Judgement,
    /// Only where they count as lost calls.
    duplicates: u64,
}

impl Trial {
    /// Draws the conclusions from the call logs, which it uses up. Only a whole trial has a health.
    pub fn judge(&mut self, plan: &Plan) {
        self.judge_by(plan, 0);
    }

    /// The same for a trial that is to be saved, and so may be compared with others.
    pub fn judge_for_saving(&mut self, plan: &Plan) {
        self.judge_by(plan, usize::MAX);
    }

    fn judge_by(&mut self, plan: &Plan, longer: usize) {
        let (logs, clients) = (std::mem::take(&mut self.clients.logs), &self.clients);
        if logs.is_empty() {
            return;
        }
        let limits = self.server.iter().flat_map(|server| &server.limits);
        let cycle = plan.cycles.longest(limits.map(|limit| limit.refused).sum());
        let all_stats = if plan.segments.is_empty() { &clients.groups } else { &clients.segments };
        let judge = |((part, stats), log): ((Segment, &GroupStats), &CallLog)| {
            let (objective, own) = (&part.objective, part.objective.within.unwrap_or(LEAST_WITHIN));
            let group_calls = clients.groups[part.group].tally.calls;
            let by = |within| {
                let subject = Subject { plan, objective, within, log, stats, group_calls, cycle };
                Judgement::of(subject, self.complete)
            };
            let withins = [own].into_iter().chain(longer_withins(own).take(longer));
            let mut all = Vec::from_iter(withins.map(by));
            all.dedup_by(|next, kept| Judgement { within: kept.within, ..next.clone() } == *kept);
            all
        };
        self.clients.judgements = plan.each_part().zip(all_stats).zip(&logs).map(judge).collect();
        self.conclude(plan);
    }

    /// Fills in the figures that the plan's objectives give, from the judgements.
    pub(super) fn conclude(&mut self, plan: &Plan) {
        let (clients, segments) = (&mut self.clients, Vec::from_iter(plan.each_part()));
        let parts = segments.iter().zip(&clients.judgements).filter_map(|(it, judgements)| {
            let duplicates = |server: &ServerStats| server.duplicates_of(it.group, it.kind);
            let counted = self.server.as_ref().filter(|_| it.objective.counts_duplicates);
            let within = it.objective.within.unwrap_or(LEAST_WITHIN);
            Some(Part {
                group: it.group,
                kind: it.kind,
                priority: plan.kinds.get(it.kind).map_or(Priority::Normal, |kind| kind.priority),
                objective: &it.objective,
                judgement: judgements.iter().rfind(|it| it.within <= within)?,
                duplicates: counted.map_or(0, duplicates),
            })
        });
        let parts = Vec::from_iter(parts);
        let some =
            |is_in: &dyn Fn(&Part) -> bool| Vec::from_iter(parts.iter().filter(|it| is_in(it)));
        let alike = |_| 1.0;
        clients.all.conclude(some(&|_| true), Harm::weight);
        if let Some(judged) = &mut clients.judged {
            judged.conclude(some(&|it| it.objective.judged), Harm::weight);
        }
        for (kind, stats) in clients.kinds.iter_mut().enumerate() {
            stats.conclude(some(&|it| it.kind == kind), alike);
        }
        for (group, stats) in clients.groups.iter_mut().enumerate() {
            stats.conclude(some(&|it| it.group == group), alike);
        }
        for (stats, part) in clients.segments.iter_mut().zip(&parts) {
            stats.conclude(vec![part], alike);
        }
    }
}

impl GroupStats {
    /// Takes its counts from its parts. Its harm and health leave out those that are not judged,
    /// unless none is.
    fn conclude(&mut self, mut parts: Vec<&Part>, weight: fn(Priority) -> f64) {
        if parts.is_empty() {
            return;
        }
        self.cut_off = parts.iter().map(|part| part.judgement.cut_off).sum();
        self.on_time = Some(parts.iter().map(|part| part.judgement.on_time).sum());
        if parts.iter().any(|part| part.objective.judged) {
            parts.retain(|part| part.objective.judged);
        }
        self.within = parts.iter().map(|it| it.objective.within.unwrap_or(LEAST_WITHIN)).max();
        let total = |harm: &dyn Fn(&Part) -> Option<Harm>| {
            let add = |sum, part: &&Part| {
                // A connected client counts once, so the calls by which it catches up only add harm.
                let leads_to_it = |it: &&Part| it.group == part.group && it.objective.handshakes;
                let mut harm = harm(part)?;
                if !part.objective.handshakes && parts.iter().any(leads_to_it) {
                    harm.calls = 0.0;
                }
                Some(sum + harm.weighed(weight(part.priority)))
            };
            parts.iter().try_fold(Harm::default(), add)
        };
        self.harm =
            total(&|it| Some(it.judgement.harm? + Harm { lost: it.duplicates as f64, calls: 0.0 }));
        self.last_tenth_harm = total(&|it| it.judgement.last_tenth);
        let all = || parts.iter().map(|part| part.judgement);
        let may_yet_fail = all().any(|it| it.health == Err(Undecided::CutOff));
        let unhealthy = covered(all().flat_map(|it| it.unhealthy.clone()).collect());
        self.health = (all().filter_map(|it| it.health.ok()).reduce(Health::worse))
            .filter(|worst| !(may_yet_fail && worst.recovered()))
            .map(|worst| worst.unhealthy_in(&unhealthy));
    }
}
