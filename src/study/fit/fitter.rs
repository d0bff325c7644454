//! The stages of a fit: a search on the smallest copy of the system, and a check at full size.
//! Where the copy proves unlike the real system, a larger one takes over.

use super::Question;
use super::curve::Target;
use super::finalists::{Choice, Finalist, Luck, missed_by};
use super::misses::{Stretch, missed};
use super::search::{Found, Search};
use super::trials::{Bounds, Position, Trial, Trials, is_within};
use crate::metrics::Record;
use crate::study::StudyRunner;
use crate::study::smaller::Scale;

/// Simulations in a round, below which nothing can be learnt from them.
const LEAST_ROUND: usize = 30;
/// Corrections for a copy's bias, each of which costs a run at full size.
const MOST_CORRECTIONS: usize = 3;
/// A bias under this share of each range needs no correction.
const SMALL_BIAS: f64 = 0.15;
/// The scenario's own values are run at full size too, if they were this near on the copy.
const RIVAL: f64 = 1.25;
/// Further rounds of closing in on the data, before the model is blamed.
const SECOND_LOOK: usize = 6;

#[derive(Debug)]
pub struct Outcome {
    pub best: Position,
    /// Absent if the search was stopped.
    pub judged: Option<Judged>,
    /// Every simulation of the last search, and whether it fits.
    pub candidates: Vec<(Trial, bool)>,
    pub scale: Scale,
    pub simulations: usize,
}

#[derive(Debug)]
pub struct Judged {
    pub ranges: Vec<Bounds>,
    pub missed: Vec<Stretch>,
    /// The best values' run at full size, if the search was on a copy.
    pub record: Option<Record>,
    /// Known only from a search at full size, since chance plays a larger part in a copy.
    pub luck: Option<Luck>,
}

/// `None` if nothing could be simulated, or it was stopped at once.
pub fn fit<'a>(
    question: &'a Question<'a>,
    target: &'a Target<'a>,
    runner: &mut StudyRunner,
) -> Option<Outcome> {
    let mut trials = Trials::new(question, target, runner);
    let round = ((50 + 20 * question.unknowns.len()) as f64 * question.effort) as usize;
    let mut so_far = None;
    for scale in question.copies().into_iter().chain([Scale::FULL]) {
        trials.scale = scale;
        let mut search = Search::new(question, target, round.max(LEAST_ROUND));
        let found = look(&mut search, &mut trials);
        let answer = found.as_ref().and_then(|found| match scale {
            Scale::FULL => {
                let (best, ranges) = (found.choice.best.clone(), found.ranges.clone());
                let luck = best.luck().filter(|_| best.missed.is_empty());
                Some((best.position, Judged { ranges, missed: best.missed, record: None, luck }))
            }
            _ => confirm(&search, found, &mut trials),
        });
        let best = found.as_ref().map(|found| &found.choice.best);
        let nearest = search.nearest().first().map(|it| it.position.clone());
        so_far = best.map(|it| it.position.clone()).or(nearest).or(so_far);
        if answer.is_some() || scale == Scale::FULL || trials.go_on().is_none() {
            let (position, judged) = answer.unzip();
            let candidates = candidates(&search, best, judged.as_ref());
            let (best, simulations) = (position.or(so_far)?, trials.count);
            let judged = judged.map(|it| it.holding(&best));
            return Some(Outcome { best, judged, candidates, scale, simulations });
        }
    }
    None
}

impl Judged {
    fn holding(mut self, best: &Position) -> Self {
        for (range, at) in self.ranges.iter_mut().zip(best) {
            *range = (range.0.min(*at), range.1.max(*at));
        }
        self
    }
}

/// One fits if it lies in the ranges, and is no further off than luck takes the best values.
fn candidates(
    search: &Search,
    best: Option<&Finalist>,
    judged: Option<&Judged>,
) -> Vec<(Trial, bool)> {
    let limit = best.iter().flat_map(|it| &it.trials).map(|it| it.distance).fold(0.0, f64::max);
    let ranges = judged.filter(|it| it.missed.is_empty()).map(|it| &it.ranges);
    let fits = |trial: &Trial| {
        trial.distance <= limit && ranges.is_some_and(|it| is_within(&trial.position, it))
    };
    search.all().map(|it| (it.clone(), fits(it))).collect()
}

/// Searches, and before it blames the model looks again.
fn look(search: &mut Search, trials: &mut Trials) -> Option<Found> {
    let at_full_size = if trials.scale == Scale::FULL { 0 } else { 2 * trials.scale.0 as usize };
    trials.runner.plan(search.planned() + at_full_size);
    let Found { ranges, choice } = search.run(search.everywhere(), trials)?;
    if choice.best.missed.is_empty() {
        return Some(Found { ranges, choice });
    }
    trials.runner.plan(search.planned() / 3 + at_full_size);
    search.close_in(SECOND_LOOK, trials);
    let choice = Choice::among(choice.best.position, &search.nearest(), &ranges, trials)?;
    if !choice.best.missed.is_empty() || is_within(&choice.best.position, &ranges) {
        return Some(Found { ranges, choice });
    }
    // The ranges had closed in on the wrong place.
    trials.runner.plan(search.planned() + at_full_size);
    let again = search.run(search.around_nearest(), trials)?;
    Some(if again.choice.best.missed.is_empty() { again } else { Found { choice, ..again } })
}

/// Runs the best values at full size. The search then reads that run as it read the data, and how
/// far it is out is the copy's bias, by which the values and their ranges are corrected.
/// `None` if the copy is too unlike the real system.
fn confirm(search: &Search, found: &Found, trials: &mut Trials) -> Option<(Position, Judged)> {
    let (Choice { best, start }, target) = (&found.choice, trials.target);
    let of_copy: Vec<Position> = best.trials.iter().map(|it| search.reading(&it.curve)).collect();
    let (mut position, mut ranges) = (best.position.clone(), found.ranges.clone());
    let mut runs: Vec<(Trial, Record)> = Vec::new();
    for _ in 0..=MOST_CORRECTIONS {
        let Some(run) = trials.at_full_size(&position) else { break };
        let (reading, mut is_small) = (search.reading(&run.0.curve), true);
        runs.push(run);
        for (at, (low, high)) in found.ranges.iter().enumerate() {
            let aim = of_copy.iter().map(|it| it[at]).sum::<f64>() / of_copy.len() as f64;
            let bias = reading[at] - aim;
            is_small &= bias.abs() <= SMALL_BIAS * (high - low);
            position[at] = (position[at] - bias).clamp(0.0, 1.0);
            let moved = position[at] - best.position[at];
            ranges[at] = (low.min(low + moved).max(0.0), high.max(high + moved).min(1.0));
        }
        if is_small {
            break;
        }
    }
    let is_rival =
        |it: &&Finalist| it.position != best.position && it.distance <= RIVAL * best.distance;
    runs.extend(start.iter().filter(is_rival).filter_map(|it| trials.at_full_size(&it.position)));
    trials.go_on()?;
    let (real, record) = runs.into_iter().min_by(|a, b| a.0.distance.total_cmp(&b.0.distance))?;
    let copies = search.nearest().into_iter().chain(&best.trials).map(|it| &it.curve);
    let is_alike = missed(target, &real.curve, &Vec::from_iter(copies)).is_empty();
    let fits_alone = missed(target, &target.curve, &[&real.curve]).is_empty();
    let missed = missed_by(target, best.trials.iter().chain([&real]));
    (fits_alone || is_alike)
        .then_some((real.position, Judged { ranges, missed, record: Some(record), luck: None }))
}
