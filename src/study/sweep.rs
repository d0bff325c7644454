//! A sweep: every variant at every value of one or two settings.

use super::finding::Outcome;
use super::range::{MOST_VALUES, Range, split_list};
use super::{StudyError, StudyInput, StudyRunner};
use crate::metrics::{EventMark, Figures, Metric, Plan, VariantRun, Visibility};
use crate::results::rows::Rows;
use crate::scenario::tree::Node;
use crate::scenario::{Variant, keys_of};
use crate::units::Nanos;
use crate::units::text::printable;

/// Variants times values, and that times seeds, at most.
const MOST_POINTS: usize = 5_000;
const MOST_TRIALS: usize = 100_000;
/// Points that are held resolved at once.
const BATCH: usize = 256;

/// A setting and the values that it takes.
#[derive(Clone, Debug)]
pub struct Dimension {
    pub path: String,
    pub values: Vec<String>,
}

/// One variant at one value of each setting, over the seeds.
#[derive(Debug)]
pub struct Point {
    pub variant: String,
    pub values: Vec<String>,
    /// Empty if a backlog outgrew memory: figures from part of a run would mislead.
    pub figures: Figures,
    pub plan: Plan,
    pub outcome: Outcome,
    pub halted: bool,
    pub misses: Vec<String>,
}

/// The points of a study so far, with a row for each of their trials.
#[derive(Debug)]
pub struct StudyResults {
    pub points: Vec<Point>,
    pub rows: Rows,
}

impl StudyResults {
    pub(super) fn new(paths: &[&str]) -> Self {
        let columns = ["variant"].iter().chain(paths).chain(&["seed", "expectations_met"]);
        let rows = Rows::with_header(columns.copied().chain(Metric::all().map(|it| it.name())));
        Self { points: Vec::new(), rows }
    }

    pub(super) fn add(&mut self, variant: &Variant, values: Vec<String>, run: &VariantRun) {
        let mut misses = Vec::new();
        for trial in &run.trials {
            let before = misses.len();
            misses.extend(
                variant.expect.iter().filter_map(|it| it.miss(Visibility::FULL, &run.plan, trial)),
            );
            values.iter().fold(self.rows.text(&run.name), |rows, value| rows.text(value));
            let met = (!variant.expect.is_empty()).then_some(misses.len() == before);
            let cells = Metric::all().map(|metric| metric.read(Visibility::FULL, &run.plan, trial));
            cells.fold(self.rows.count(trial.seed).maybe(met), Rows::figure).end();
        }
        misses.truncate(1);
        let halted = run.trials.iter().any(|trial| !trial.complete);
        let figures = if halted { Figures::default() } else { Figures::of(Visibility::FULL, run) };
        let outcome = super::verdict::outcome(run, &figures);
        let (variant, plan) = (run.name.clone(), run.plan.clone());
        self.points.push(Point { variant, values, figures, plan, outcome, halted, misses });
    }
}

impl Point {
    pub fn recovers(&self) -> bool {
        self.outcome.recovery.is_healthy()
    }
}

/// An event that gives a setting its own value for good, so that the setting acts only until then.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub path: String,
    pub event: String,
    pub at: Nanos,
}

impl Replacement {
    pub(super) fn of(variant: &Variant, path: &str) -> Option<Self> {
        let keys = keys_of(path).ok()?;
        let sets_it = |mark: &&EventMark| {
            let path =
                ["events", &mark.name, "set"].into_iter().chain(keys.iter().map(String::as_str));
            path.into_iter().try_fold(&variant.tree, Node::get).is_some()
        };
        let plan = &variant.plan;
        let lasting = plan
            .marks
            .iter()
            .filter(|it| it.at < plan.duration && it.until.is_none_or(|it| it >= plan.duration));
        let first = lasting.filter(sets_it).min_by_key(|mark| mark.at)?;
        Some(Self { path: path.into(), event: first.name.clone(), at: first.at })
    }
}

#[derive(Debug)]
pub struct Sweep {
    pub dimensions: Vec<Dimension>,
    pub variants: Vec<String>,
    pub replaced: Option<Replacement>,
    /// By variant, then by the first setting, then by the second.
    pub results: StudyResults,
}

impl Dimension {
    /// Reads `PATH=A,B,C` or `PATH=LOW..HIGH`.
    fn parse(text: &str, input: StudyInput, variant: &str) -> Result<Self, StudyError> {
        let (path, values) =
            text.split_once('=').ok_or_else(|| StudyError::NoValues(text.into()))?;
        let values = match split_list(values)[..] {
            [range] if range.contains("..") && !range.starts_with(['"', '{', '[']) => {
                let range = Range::parse(range)?;
                range.values(input.is_whole(variant, path, &range.form, range.low))
            }
            ref list => list.iter().map(|value| printable(value)).collect(),
        };
        let repeated = |(index, value): &(usize, &String)| values[..*index].contains(value);
        if values.len() > MOST_VALUES + 1 {
            Err(StudyError::TooManyValues(path.into()))
        } else if let Some((_, value)) = values.iter().enumerate().find(repeated) {
            Err(StudyError::RepeatedValue { path: path.into(), value: value.clone() })
        } else {
            Ok(Self { path: printable(path.trim()), values })
        }
    }
}

impl Sweep {
    /// Checks the size and every point, so that no mistake waits for its turn to run.
    pub fn plan(
        input: StudyInput,
        variants: &[Variant],
        vary: &[String],
        seeds: u32,
    ) -> Result<Self, StudyError> {
        let parse = |text: &String| Dimension::parse(text, input, &variants[0].name);
        let dimensions: Vec<_> = vary.iter().map(parse).collect::<Result<_, _>>()?;
        let paths: Vec<&str> = dimensions.iter().map(|it| it.path.as_str()).collect();
        if !matches!(paths[..], [_] | [_, _]) || paths.get(1) == paths.first() {
            return Err(StudyError::Dimensions);
        }
        let results = StudyResults::new(&paths);
        let replaced =
            variants.iter().find_map(|it| paths.iter().find_map(|path| Replacement::of(it, path)));
        let variants = variants.iter().map(|variant| variant.name.clone()).collect();
        let sweep = Self { dimensions, variants, replaced, results };
        for (size, most, what) in [
            (sweep.size(), MOST_POINTS, "points"),
            (sweep.size() * seeds as usize, MOST_TRIALS, "trials"),
        ] {
            if size > most {
                return Err(StudyError::TooLarge { size, most, what });
            }
        }
        (0..sweep.size()).try_for_each(|point| sweep.resolve(input, point).map(drop))?;
        Ok(sweep)
    }

    pub fn size(&self) -> usize {
        self.variants.len() * self.points_per_variant()
    }

    fn points_per_variant(&self) -> usize {
        self.dimensions.iter().map(|dimension| dimension.values.len()).product()
    }

    /// The points that have run, a slice for each variant that has any.
    pub fn by_variant(&self) -> std::slice::Chunks<'_, Point> {
        self.results.points.chunks(self.points_per_variant())
    }

    pub fn run(&mut self, input: StudyInput, runner: &mut StudyRunner) -> Result<(), StudyError> {
        runner.plan(self.size());
        for first in (0..self.size()).step_by(BATCH) {
            if runner.is_stopped() {
                break;
            }
            let batch = (first..self.size().min(first + BATCH)).map(|at| self.resolve(input, at));
            let variants: Vec<_> = batch.collect::<Result<_, _>>()?;
            runner.simulate(&variants, |index, run| {
                let values = self.values_at(first + index);
                self.results.add(&variants[index], values, &run);
            })?;
        }
        Ok(())
    }

    fn values_at(&self, point: usize) -> Vec<String> {
        let mut stride = self.points_per_variant();
        let value = |Dimension { values, .. }: &Dimension| {
            stride /= values.len();
            values[point / stride % values.len()].clone()
        };
        self.dimensions.iter().map(value).collect()
    }

    fn resolve(&self, input: StudyInput, point: usize) -> Result<Variant, StudyError> {
        let values = self.dimensions.iter().zip(self.values_at(point));
        let assignments: Vec<_> =
            values.map(|(it, value)| format!("{}={value}", it.path)).collect();
        Ok(input.with(&self.variants[point / self.points_per_variant()], &assignments)?)
    }
}
