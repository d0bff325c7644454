//! Finds the value of a setting at which a variant stops recovering, or misses an expectation.
//!
//! It steps outwards from the present value until the answer changes, and then bisects. So it
//! finds the nearest edge, and can miss a window narrower than its steps.

use super::range::{Range, ValueFormat};
use super::sweep::{Point, Replacement, StudyResults};
use super::{StudyError, StudyInput, StudyRunner};
use crate::metrics::Metric;
use crate::scenario::Variant;
use crate::scenario::tree::Node;
use crate::units::text::printable;

/// With no range given, it halves and doubles the present value this many times.
const DOUBLINGS: i32 = 5;
/// It stops when the two sides are within this share of each other.
const PRECISION: f64 = 0.01;
/// An edge at zero never meets a relative precision.
const MOST_PROBES: usize = 30;
const USUAL_PROBES: usize = 10;

/// What must hold, in every seed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Criterion {
    /// Recovery, and the expectations unless they say that it does not recover
    #[default]
    Both,
    Recovery,
    Expect,
}

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub value: f64,
    pub holds: bool,
    /// Its index in the results.
    pub point: usize,
}

/// The search in one variant.
#[derive(Debug)]
pub struct VariantSearch {
    pub variant: String,
    pub criterion: Criterion,
    pub form: ValueFormat,
    /// The scenario's own value as it is written, and its number if it is in the same form.
    pub present: Option<(String, Option<f64>)>,
    pub replaced: Option<Replacement>,
    /// In order of value.
    pub probes: Vec<Probe>,
    /// False if it was stopped first.
    pub finished: bool,
    whole: bool,
    /// Values to try until two differ, the next one last.
    outwards: Vec<f64>,
}

#[derive(Debug)]
pub struct BreakingPoint {
    pub path: String,
    pub searches: Vec<VariantSearch>,
    pub results: StudyResults,
}

impl BreakingPoint {
    /// `question` is `PATH` or `PATH=LOW..HIGH`.
    pub fn plan(
        input: StudyInput,
        variants: &[Variant],
        question: &str,
        criterion: Criterion,
    ) -> Result<Self, StudyError> {
        let (path, range) =
            question.split_once('=').map_or((question, None), |it| (it.0, Some(it.1)));
        let range = range.map(Range::parse).transpose()?;
        let path = printable(path.trim());
        let search =
            |variant| VariantSearch::plan(input, variant, &path, range.as_ref(), criterion);
        let searches = variants.iter().map(search).collect::<Result<_, _>>()?;
        Ok(Self { results: StudyResults::new(&[&path]), path, searches })
    }

    /// The variants take their steps together, to keep the cores busy.
    pub fn run(&mut self, input: StudyInput, runner: &mut StudyRunner) -> Result<(), StudyError> {
        runner.plan(self.searches.len() * USUAL_PROBES);
        while !runner.is_stopped() && self.searches.iter().any(|search| !search.finished) {
            let (mut asked, mut variants) = (Vec::new(), Vec::new());
            for search in self.searches.iter_mut().filter(|search| !search.finished) {
                let Some(value) = search.next_value() else {
                    search.finished = true;
                    continue;
                };
                variants.push(input.with(
                    &search.variant,
                    &[format!("{}={}", self.path, search.form.write(value))],
                )?);
                asked.push((search, value));
            }
            runner.simulate(&variants, |index, run| {
                let ((search, value), point) = (&mut asked[index], self.results.points.len());
                self.results.add(&variants[index], vec![search.form.write(*value)], &run);
                let holds = search.criterion.passes(&self.results.points[point]);
                let place = search.probes.partition_point(|probe| probe.value < *value);
                search.probes.insert(place, Probe { value: *value, holds, point });
            })?;
        }
        Ok(())
    }
}

impl Criterion {
    fn passes(self, point: &Point) -> bool {
        !point.halted
            && (self == Self::Expect || point.recovers())
            && (self == Self::Recovery || point.misses.is_empty())
    }
}

impl VariantSearch {
    fn plan(
        input: StudyInput,
        variant: &Variant,
        path: &str,
        range: Option<&Range>,
        criterion: Criterion,
    ) -> Result<Self, StudyError> {
        let name = &variant.name;
        let written = value_at(&variant.tree, path)?;
        let split = written.as_deref().and_then(ValueFormat::split);
        let at = |form: &ValueFormat, value: f64| {
            input.with(name, &[format!("{path}={}", form.write(value))])
        };
        let (form, mut outwards): (ValueFormat, Vec<f64>) = match (range, &split) {
            (Some(Range { low, high, form, .. }), _) => {
                at(form, *low).and(at(form, *high))?;
                // The answer speaks of the present value, so that is tried if the range has it.
                let present =
                    split.iter().filter(|(it, own)| own == form && (low..high).contains(&it));
                let values = [1.0, 0.0, 0.5, 0.25, 0.75].map(|part| low + part * (high - low));
                (form.clone(), present.map(|it| it.0).chain(values).collect())
            }
            (None, Some((present, form))) if *present > 0.0 => {
                let steps = (1..=DOUBLINGS).flat_map(|power| [-power, power]);
                let values = [0].into_iter().chain(steps).map(|power| present * 2f64.powi(power));
                (form.clone(), values.collect())
            }
            _ => {
                // A slip in the path is the likelier mistake, and has the better message.
                input
                    .scenario
                    .merged(name, &input.overrides.with_assignments([format!("{path}=1")])?)?;
                return Err(StudyError::NoStart { variant: name.clone(), path: path.into() });
            }
        };
        // Those of the variants that are tried: a built-in scenario's do not survive a change.
        let tried = outwards.iter().find_map(|value| at(&form, *value).ok());
        let expect = tried.map(|variant| variant.expect).unwrap_or_default();
        let expects_collapse =
            expect.iter().any(|it| it.column.metric == Metric::Recovered && !it.allows(1.0));
        let criterion = match criterion {
            Criterion::Both if expect.is_empty() || expects_collapse => Criterion::Recovery,
            Criterion::Expect if expect.is_empty() => {
                return Err(StudyError::NoExpectations(name.clone()));
            }
            criterion => criterion,
        };
        let whole = input.is_whole(name, path, &form, outwards[0]);
        let given = if range.is_some() { outwards.len() - 3 } else { 1 };
        outwards[given..].iter_mut().for_each(|value| *value = rounded(*value, whole));
        // A share can go no higher than all, which doubling would step over.
        outwards.extend((range.is_none() && form.write(0.0) == "0%").then_some(100.0));
        outwards.retain(|value| at(&form, *value).is_ok());
        outwards.reverse();
        let number = split.filter(|split| split.1 == form).map(|split| split.0);
        let present = written.map(|written| (printable(&written), number));
        Ok(Self {
            variant: name.clone(),
            criterion,
            form,
            present,
            replaced: Replacement::of(variant, path),
            probes: Vec::new(),
            finished: false,
            whole,
            outwards,
        })
    }

    /// The neighbours between which the answer changes, lower value first.
    pub fn edge(&self) -> Option<(Probe, Probe)> {
        self.probes.windows(2).map(|pair| (pair[0], pair[1])).find(|(a, b)| a.holds != b.holds)
    }

    fn next_value(&mut self) -> Option<f64> {
        let Some((low, high)) = self.edge() else {
            let untried = |value: &f64| self.probes.iter().all(|probe| probe.value != *value);
            return std::iter::from_fn(|| self.outwards.pop()).find(untried);
        };
        let wide =
            high.value - low.value > PRECISION * high.value && self.probes.len() < MOST_PROBES;
        Some(rounded((low.value + high.value) / 2.0, self.whole))
            .filter(|middle| wide && low.value < *middle && *middle < high.value)
    }
}

/// To three digits, since the answer is to be quoted.
fn rounded(value: f64, whole: bool) -> f64 {
    let value: f64 = format!("{value:.2e}").parse().expect("a number reads back");
    if whole { value.round() } else { value }
}

/// The scenario's text at a dotted path.
fn value_at(tree: &Node, path: &str) -> Result<Option<String>, StudyError> {
    let keys = crate::scenario::keys_of(path)?;
    Ok(keys
        .iter()
        .try_fold(tree, |node, key| node.get(key))
        .and_then(Node::scalar)
        .map(String::from))
}
