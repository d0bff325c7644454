//! Tries the usual mitigations on one variant, singly and in promising pairs, and ranks them.

use std::sync::atomic::AtomicBool;

use super::mitigations::{self, Mitigation};
use super::settings::{self, Setting};
use super::{Lab, StudyError, Subject};
use crate::engine::sim::{self, Watch};
use crate::metrics::{Comparison, Run, Series, VariantRun};
use crate::scenario::Variant;
use crate::scenario::tree::Node;

/// The best so many singles are paired, and so are the best so many of the server's own.
const PAIRED: usize = 4;
const PAIRED_ON_THE_SERVER: usize = 3;

#[derive(Debug)]
pub struct Advice {
    /// The variant as it stands, and then one for each mitigation.
    pub run: Run,
    pub comparison: Comparison,
    /// Best first. Within a tier the simpler change is first, and no change is the simplest.
    pub tiers: Vec<Vec<usize>>,
    /// Those whose backlog outgrew memory, which are not ranked.
    pub halted: Vec<String>,
    /// False if it was stopped before all were tried.
    pub finished: bool,
    mitigations: Vec<Mitigation>,
}

impl Advice {
    /// `run` says what is run, and its variants are replaced. `None` if stopped before any result.
    pub fn seek(
        subject: Subject,
        base: &Variant,
        mut run: Run,
        lab: &mut Lab,
    ) -> Result<Option<Self>, StudyError> {
        (run.variants, run.info.complete) = (Vec::new(), true);
        lab.plan(16);
        lab.simulate(std::slice::from_ref(base), |_, variant| run.variants.push(variant))?;
        let Some(baseline) = run.variants.first() else { return Ok(None) };
        if let Some(why) = baseline.trials.iter().find_map(|trial| trial.halted.as_ref()) {
            return Err(StudyError::Question(format!(
                "`{}` cannot be run to its end: {why}",
                base.name
            )));
        }
        if baseline.trials.iter().all(|trial| trial.clients.all.tally.calls == 0) {
            return Err(StudyError::Question(format!(
                "`{}` makes no calls within its duration",
                base.name
            )));
        }
        let singles = mitigations::for_variant(base, baseline);
        let comparison = Comparison::of(&run);
        let mut advice = Self {
            run,
            comparison,
            tiers: Vec::new(),
            halted: Vec::new(),
            finished: false,
            mitigations: Vec::new(),
        };
        lab.plan(singles.len() + PAIRED + PAIRED_ON_THE_SERVER);
        advice.try_out(subject, singles, lab)?;
        let pairs = advice.promising_pairs();
        lab.plan(pairs.len());
        advice.try_out(subject, pairs, lab)?;
        advice.finished = !lab.is_stopped();
        for pick in advice.picks() {
            if let Some(variant) = advice.mitigation(pick).and_then(|it| advice.fit(subject, it)) {
                let unstoppable = AtomicBool::new(false);
                let again = sim::run(&variant, variant.seed, None, &Watch::new(&unstoppable, 1))?;
                advice.run.variants[pick].series = again.series;
            }
        }
        Ok(Some(advice))
    }

    /// `None` for the variant as it stands.
    pub fn mitigation(&self, variant: usize) -> Option<&Mitigation> {
        self.mitigations.get(variant.checked_sub(1)?)
    }

    /// The best mitigation and then, if that needs the clients, the best that does not.
    /// Nothing is picked from a search that was stopped.
    pub fn picks(&self) -> Vec<usize> {
        let mut picks = Vec::from_iter([false, true].into_iter().filter_map(|it| self.pick(it)));
        picks.dedup();
        picks.retain(|_| self.finished);
        picks
    }

    /// The simplest of the best, if it clearly beats doing nothing.
    pub fn pick(&self, server_only: bool) -> Option<usize> {
        let helps = |one: &usize| {
            self.mitigation(*one).is_some_and(|it| it.server_only || !server_only)
                && self.comparison.decisive(*one, 0).is_some()
        };
        let helpful: Vec<usize> =
            self.comparison.contenders.iter().copied().filter(helps).collect();
        self.comparison.leaders(&helpful).first().copied()
    }

    /// One that the scenario cannot take, such as `spread` with no rate, does not apply.
    fn fit(&self, subject: Subject, mitigation: &Mitigation) -> Option<Variant> {
        let assignments: Vec<_> =
            mitigation.settings.iter().map(|it| format!("{}={}", it.0, it.1)).collect();
        let variant = subject.with(&self.run.variants[0].name, &assignments).ok()?;
        Some(Variant { name: mitigation.name.clone(), ..variant })
    }

    fn try_out(
        &mut self,
        subject: Subject,
        mitigations: Vec<Mitigation>,
        lab: &mut Lab,
    ) -> Result<(), StudyError> {
        let fitted = |mitigation: Mitigation| Some((self.fit(subject, &mitigation)?, mitigation));
        let (variants, mitigations): (Vec<_>, Vec<_>) =
            mitigations.into_iter().filter_map(fitted).unzip();
        lab.simulate(&variants, |index, variant| {
            if variant.trials.iter().all(|trial| trial.complete) {
                // Only those that are picked are charted, and all together may not fit in memory.
                self.run.variants.push(VariantRun { series: Series::default(), ..variant });
                self.mitigations.push(mitigations[index].clone());
            } else {
                self.halted.push(variant.name);
            }
        })?;
        self.comparison = Comparison::of(&self.run);
        self.tiers = self.comparison.tiers();
        Ok(())
    }

    fn promising_pairs(&self) -> Vec<Mitigation> {
        let ranked = || self.tiers.iter().flatten().filter_map(|one| self.mitigation(*one));
        let best: Vec<_> = ranked().take(PAIRED).collect();
        let servers: Vec<_> =
            ranked().filter(|it| it.server_only).take(PAIRED_ON_THE_SERVER).collect();
        let all = &self.mitigations;
        let pairs = (0..all.len()).flat_map(|at| all[at + 1..].iter().map(move |b| (&all[at], b)));
        let promising = pairs
            .filter(|(a, b)| [&best, &servers].iter().any(|it| it.contains(a) && it.contains(b)));
        let mut pairs: Vec<_> = promising.filter_map(|(a, b)| a.and(b)).collect();
        pairs.sort_by_key(|pair| !pair.server_only);
        pairs
    }
}

/// Mitigations as variants to add to the scenario's file. A variant starts from the file, so
/// each repeats the changes of the one it was tried on, and those of `--set`.
pub fn as_variants(
    base: &Variant,
    set: &[String],
    mitigations: &[&Mitigation],
) -> Result<String, StudyError> {
    let source = &base.tree.place.source;
    let variants = Node::parse(&source.name, &source.text)?.remove("variants");
    let variants = variants.as_ref().map(Node::to_json).unwrap_or_default();
    let mut all = settings::flatten(&variants[&base.name]);
    for assignment in set {
        apply(&mut all, &settings::flatten(&Node::parse_assignment(assignment)?.to_json()));
    }
    all.retain(settings::has_effect);
    let table = |mut name: String, changes: &[Setting]| {
        while variants.get(&name).is_some() {
            name += "-advised";
        }
        let mut all = all.clone();
        apply(&mut all, changes);
        format!("[variants.{name}]\n{}", settings::toml(&all))
    };
    // The baseline must face the same `--set`. A file's only variant is implied until another is named.
    let baseline = match variants.get(&base.name) {
        _ if mitigations.is_empty() => None,
        None => Some(table(base.name.clone(), &[])),
        Some(_) => (!set.is_empty()).then(|| table(format!("{}-as-set", base.name), &[])),
    };
    let advised =
        mitigations.iter().map(|one| table(one.name.replace('+', "-and-"), &one.settings));
    Ok(baseline.into_iter().chain(advised).collect::<Vec<_>>().join("\n"))
}

/// Adds later settings to earlier ones, without those that they would override.
fn apply(all: &mut Vec<Setting>, later: &[Setting]) {
    let within = |path: &str, table: &str| {
        path.strip_prefix(table).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    for setting in later {
        let changes_kind = all.iter().any(|old| old.0 == setting.0 && old.1 != setting.1);
        let replaced =
            setting.0.strip_suffix(".kind").filter(|_| changes_kind).unwrap_or(&setting.0);
        all.retain(|old| !within(&old.0, replaced) && !within(&setting.0, &old.0));
    }
    all.extend_from_slice(later);
}
