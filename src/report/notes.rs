//! What a reader must know before trusting the table.

use super::sentences::{self, Clause, capitalised};
use super::words::{list, name, time};
use crate::metrics::{Generator, Rules, Run, Trial, VariantRun};
use crate::study::cautions;
use crate::study::finding::Finding;

/// All of it, the gravest first.
pub fn all(run: &Run) -> Vec<String> {
    [warnings(run), run.info.missed.clone(), remarks(run), cautions(run)].concat()
}

/// Names a trial, as far as that is needed to tell it from the others.
fn within(run: &Run, variant: &VariantRun, trial: &Trial) -> String {
    match (run.variants.len(), variant.trials.len()) {
        (1, 1) => String::new(),
        (1, _) => format!("in seed {}, ", trial.seed),
        (_, 1) => format!("in {}, ", name(&variant.name)),
        _ => format!("in {} (seed {}), ", name(&variant.name), trial.seed),
    }
}

/// Why the run is not valid.
pub fn faults(run: &Run) -> Vec<String> {
    let of = |(variant, trial): (_, &Trial)| {
        let within = within(run, variant, trial);
        trial.faults().into_iter().map(move |fault| format!("NOT VALID: {within}{fault}"))
    };
    run.trials().flat_map(of).collect()
}

/// Why the run is not valid, not whole or not current.
pub fn warnings(run: &Run) -> Vec<String> {
    let mut warnings = faults(run);
    for (variant, trial) in run.trials() {
        let within = within(run, variant, trial);
        let is_merged = trial.generator.as_ref().is_some_and(|generator| generator.merged);
        if let Some(why) = trial.halted.as_ref().filter(|_| is_merged) {
            warnings.push(format!("PARTIAL: {within}{why}. The figures are of what is there."));
        } else if !trial.complete {
            let why = trial.halted.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            let [elapsed, duration] =
                [trial.clients.elapsed, variant.plan.duration].map(|it| time(it.secs()));
            warnings
                .push(format!("PARTIAL: {within}the run stopped at {elapsed} of {duration}{why}."));
        }
    }
    let not_run = run.variants.iter().filter(|variant| variant.trials.is_empty());
    warnings.extend(not_run.map(|variant| match run.variants.len() {
        1 => "PARTIAL: the run has no results.".into(),
        _ => format!("PARTIAL: {} has no results.", name(&variant.name)),
    }));
    warnings.extend(run.info.unsaved.iter().map(|why| {
        format!("PARTIAL: not all of this run was saved ({why}), so charts and percentiles may be missing or stop early.")
    }));
    let old = run.variants.iter().filter(|variant| variant.plan.rules == Rules::Format1);
    let old = list(old.map(|variant| name(&variant.name)));
    warnings.extend((!old.is_empty()).then(|| format!(
        "FORMAT 1: the figures of {old} are as saved, under an older rule. It judged recovery by \
         attempts whatever their latency, and availability by 5xx alone. Run the scenario again to \
         judge it by calls on time."
    )));
    warnings
}

/// What happened in running it: settings that were not applied, and why attempts got no reply.
pub fn remarks(run: &Run) -> Vec<String> {
    let of = |variant: &VariantRun| {
        let generators = variant.trials.iter().filter_map(|trial| trial.generator.as_ref());
        long_bins(variant)
            .into_iter()
            .chain(Generator::notes(generators))
            .map(Clause::Prose)
            .collect()
    };
    let remarks = run.variants.iter().map(|variant| (variant.name.as_str(), of(variant)));
    [run.info.notes.clone(), once_each(remarks.collect())].concat()
}

pub fn cautions(run: &Run) -> Vec<String> {
    let sentence = |finding| match finding {
        Finding::Caution { variants, caution, .. } => {
            Some(of_variants(run.variants.len(), &variants, &sentences::caution(&caution)))
        }
        _ => None,
    };
    cautions::of(run).into_iter().filter_map(sentence).collect()
}

/// Turns each variant's clauses into sentences that name all the variants they hold for.
pub fn once_each(variants: Vec<(&str, Vec<Clause>)>) -> Vec<String> {
    let mut by_clause: Vec<(&Clause, Vec<String>)> = Vec::new();
    for (name, clause) in variants.iter().flat_map(|(name, all)| all.iter().map(|it| (*name, it))) {
        match by_clause.iter_mut().find(|known| known.0 == clause) {
            Some((_, names)) => names.push(name.into()),
            None => by_clause.push((clause, vec![name.into()])),
        }
    }
    by_clause.iter().map(|(clause, names)| of_variants(variants.len(), names, clause)).collect()
}

/// A clause that holds for some of `all` variants, as a sentence.
pub fn of_variants(all: usize, names: &[String], clause: &Clause) -> String {
    let (Clause::Prose(words) | Clause::Named(words)) = clause;
    match clause {
        Clause::Prose(_) if all == 1 => format!("{}.", capitalised(words)),
        Clause::Named(_) if all == 1 => format!("{words}."),
        _ if names.len() == all => format!("In every variant, {words}."),
        _ => format!("In {}, {words}.", list(names.iter().map(|it| name(it)))),
    }
}

fn long_bins(variant: &VariantRun) -> Option<String> {
    let plan = &variant.plan;
    let [bin, row] = [plan.bin, plan.row()].map(|it| time(it.secs()));
    (plan.rows_per_bin > 1).then(|| format!(
        "the duration is long, so charts, waves and loads use bins of {bin}; the CSV files keep a row for every {row}"
    ))
}
