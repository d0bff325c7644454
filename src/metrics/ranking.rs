//! Which variant is best. Getting calls done comes first, so dropping them never buys a win.

use serde_json::Value;

use super::figures::Figures;
use super::run::{Engine, Run, VariantRun};

/// Variants whose calls differ by under this share were given the same work.
const SAME_CALLS: f64 = 0.005;
/// So were those with the same arrivals whose calls are within this many standard deviations.
const CHANCE: f64 = 6.0;

/// A column on which variants are judged.
#[derive(Debug, PartialEq)]
pub struct Criterion {
    pub column: &'static str,
    pub higher_is_better: bool,
    /// A gap matters when it passes both this and `relative` of the larger value; for success,
    /// of the larger share of failures, so that 99.9% beats 99% but 52% is level with 51%.
    absolute: f64,
    relative: f64,
}

const fn higher(column: &'static str, absolute: f64, relative: f64) -> Criterion {
    Criterion { column, higher_is_better: true, absolute, relative }
}

const fn lower(column: &'static str, absolute: f64, relative: f64) -> Criterion {
    Criterion { column, higher_is_better: false, absolute, relative }
}

/// Most important first: a later one decides only among variants level on all before it.
static CRITERIA: [Criterion; 10] = [
    higher("success_share", 0.005, 0.1),
    // A closed loop can keep its share high by making few calls.
    higher("goodput_per_s", 0.0, 0.05),
    // Giving up is the quickest way to look recovered.
    lower("gave_up_share", 0.02, 0.25),
    higher("recovered", 0.25, 0.0),
    lower("recovery_s", 1.0, 0.1),
    lower("call_p99_ms", 5.0, 0.1),
    lower("amplification", 0.0, 0.05),
    lower("backend_amplification", 0.0, 0.1),
    lower("duplicate_effects", 0.5, 0.25),
    lower("peak_attempts_per_s", 0.0, 0.25),
];

impl Criterion {
    /// Whether `a` is better than `b` by enough to matter.
    pub fn favours(&self, a: &Figures, b: &Figures) -> bool {
        let value = |figures: &Figures| match self.column {
            // Calls in a queue that only grows are lost too.
            "gave_up_share" if figures.get("falling_behind") > Some(0.5) => {
                figures.get("success_share").map(|share| 1.0 - share)
            }
            column => figures.get(column),
        };
        let (Some(a), Some(b)) = (value(a), value(b)) else { return false };
        // A call takes under one attempt only where calls are refused or held back: no merit.
        let least = if self.column.ends_with("amplification") { 1.0 } else { 0.0 };
        let (a, b) = (a.max(least), b.max(least));
        let gain = if self.higher_is_better { a - b } else { b - a };
        let size = if self.column == "success_share" { 1.0 - a.min(b) } else { a.max(b) };
        gain > self.absolute.max(self.relative * size)
    }

    /// The same, and the seeds, if there are several, agree.
    pub fn clearly_favours(&self, a: &Figures, b: &Figures) -> bool {
        self.favours(a, b) && a.less(b, self.column).is_some_and(|d| d.is_clear() != Some(false))
    }
}

/// A run's variants, ready to be judged. They are named by their place in the run.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub figures: Vec<Figures>,
    /// The most variants that faced the same work. Empty unless the run is whole and valid.
    pub contenders: Vec<usize>,
    /// The settings of measurement in which they differ, each with the columns that it voids.
    pub measured_apart: Vec<(&'static str, &'static [&'static str])>,
}

impl Comparison {
    pub fn of(run: &Run) -> Self {
        let engine = run.info.engine;
        let figures: Vec<_> = run.variants.iter().map(|one| Figures::of(engine, one)).collect();
        let same_work = |a: usize, b: usize| {
            let calls = |index: usize| figures[index].get("calls").unwrap_or(0.0);
            let (gap, most) = ((calls(a) - calls(b)).abs(), calls(a).max(calls(b)));
            let (first, second) = (&run.variants[a], &run.variants[b]);
            let explained = || gap <= CHANCE * most.sqrt() || has_closed_loop(first);
            first.plan.duration == second.plan.duration
                && first.plan.fault_end().is_some() == second.plan.fault_end().is_some()
                && (gap <= SAME_CALLS * most || (explained() && demand(first) == demand(second)))
        };
        let all = || (0..figures.len()).filter(|one| figures[*one].get("calls") > Some(0.0));
        let peers = all().map(|one| all().filter(|other| same_work(one, *other)).collect());
        let largest = peers.rev().max_by_key(Vec::len);
        let sound = engine != Engine::Serve && run.info.complete && run.is_valid();
        let contenders: Vec<usize> = largest.filter(|_| sound).unwrap_or_default();
        let plans = || contenders.iter().map(|one| &run.variants[*one].plan);
        let mut measured_apart: Vec<(_, &[_])> = Vec::new();
        if plans().zip(plans().skip(1)).any(|(a, b)| a.bin != b.bin) {
            measured_apart.push(("bin", &["peak_attempts_per_s"]));
        }
        if plans().zip(plans().skip(1)).any(|(a, b)| a.recovery != b.recovery) {
            measured_apart.push(("recovery", &["recovered", "recovery_s"]));
        }
        Self { contenders, figures, measured_apart }
    }

    /// Those that mean the same for every contender, most important first.
    pub fn criteria(&self) -> impl Iterator<Item = &'static Criterion> {
        let is_void = |column| self.measured_apart.iter().any(|apart| apart.1.contains(column));
        CRITERIA.iter().filter(move |criterion| !is_void(&criterion.column))
    }

    /// Whether `a` gets more calls done than `b`, by enough to matter.
    pub fn gets_more_done(&self, a: usize, b: usize) -> bool {
        CRITERIA[..2].iter().any(|criterion| criterion.favours(&self.figures[a], &self.figures[b]))
    }

    /// The criterion on which `a` clearly beats `b`, unless `b` leads on a weightier one.
    pub fn decisive(&self, a: usize, b: usize) -> Option<&'static Criterion> {
        let (a, b) = (&self.figures[a], &self.figures[b]);
        (self.criteria().take_while(|criterion| !criterion.favours(b, a)))
            .find(|criterion| criterion.clearly_favours(a, b))
    }

    /// The best of some variants, with those that it does not clearly beat, in the order given.
    pub fn leaders(&self, among: &[usize]) -> Vec<usize> {
        let mut level = among.to_vec();
        for criterion in self.criteria() {
            let rivals: Vec<&Figures> = level.iter().map(|one| &self.figures[*one]).collect();
            level.retain(|one| !rivals.iter().any(|it| criterion.favours(it, &self.figures[*one])));
        }
        let unbeaten = |one: &usize| self.decisive(level[0], *one).is_none();
        among.iter().copied().filter(unbeaten).collect()
    }

    /// The contenders in tiers, best first.
    pub fn tiers(&self) -> Vec<Vec<usize>> {
        let (mut rest, mut tiers) = (self.contenders.clone(), Vec::new());
        while !rest.is_empty() {
            let leaders = self.leaders(&rest);
            rest.retain(|one| !leaders.contains(one));
            tiers.push(leaders);
        }
        tiers
    }
}

fn members(table: &Value) -> impl Iterator<Item = &Value> {
    table.as_object().into_iter().flat_map(|table| table.values())
}

/// In a closed loop the number of calls depends on how the server does.
fn has_closed_loop(variant: &VariantRun) -> bool {
    members(&variant.scenario["clients"]).any(|group| group["arrival"] == "loop")
}

/// The settings that say how much work the clients bring.
fn demand(variant: &VariantRun) -> Vec<(&str, &Value)> {
    const KEYS: [&str; 8] =
        ["count", "arrival", "start", "until", "rate", "every", "think", "file"];

    fn of_groups(settings: &Value) -> impl Iterator<Item = (&str, &Value)> {
        members(&settings["clients"])
            .flat_map(|group| KEYS.into_iter().filter_map(|key| Some((key, group.get(key)?))))
    }
    let adds_calls =
        |event: &&Value| event.get("burst").is_some() || of_groups(&event["set"]).next().is_some();
    let events = members(&variant.scenario["events"]).filter(adds_calls);
    of_groups(&variant.scenario).chain(events.map(|event| ("event", event))).collect()
}
