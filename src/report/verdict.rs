//! A run's conclusion in plain words: who won, what that costs, and how far to trust it.

use super::tradeoff::{gains, price};
use super::words::{self, counted, list};
use crate::metrics::{Comparison, Engine, Figures, Run};
use crate::units::text::{percent, seconds};

/// Variants that get a sentence of their own, at most.
const TOLD: usize = 3;
pub const UNTESTED: &str = "With one seed the differences are untested. Try --seeds 10.";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub headline: String,
    pub details: Vec<String>,
    /// The winner's place in the run. Never set unless the run is whole and valid.
    pub winner: Option<usize>,
}

impl Verdict {
    pub fn of(run: &Run, comparison: &Comparison) -> Self {
        let judge = Judge { run, comparison };
        if let Some(verdict) = judge.withheld() {
            return verdict;
        }
        let mut verdict = match comparison.leaders(&comparison.contenders)[..] {
            _ if run.variants.len() == 1 => judge.alone(),
            _ if comparison.contenders.len() == 1 => judge.unlike(),
            [winner] => judge.won(winner),
            ref leaders => judge.tied(leaders),
        };
        verdict.details.extend(comparison.measured_apart.iter().map(|(setting, columns)| {
            format!(
                "They differ in `{setting}`, so {} cannot be compared.",
                list(columns.iter().map(|column| format!("`{column}`")))
            )
        }));
        if run.variants.iter().any(|variant| variant.trials.len() == 1) {
            verdict.details.push(match run.variants.len() {
                1 => "This is one seed. Try --seeds 10 to see how far chance moves it.".into(),
                _ => UNTESTED.into(),
            });
        }
        verdict
    }

    fn open(headline: impl Into<String>, details: Vec<String>) -> Self {
        Self { headline: headline.into(), details, winner: None }
    }
}

struct Judge<'a> {
    run: &'a Run,
    comparison: &'a Comparison,
}

impl Judge<'_> {
    fn name(&self, variant: usize) -> String {
        words::quoted(&self.run.variants[variant].name)
    }

    fn names(&self, variants: &[usize]) -> String {
        list(variants.iter().map(|variant| self.name(*variant)))
    }

    fn figures(&self, variant: usize) -> &Figures {
        &self.comparison.figures[variant]
    }

    fn withheld(&self) -> Option<Verdict> {
        let (headline, why) = match () {
            () if self.run.info.engine == Engine::Serve => (
                "No verdict: the server sees requests, not calls.",
                "It cannot tell a retry from a first try, so amplification and recovery are unknown.",
            ),
            () if !self.run.is_valid() => (
                "No verdict: the run is not valid.",
                "The load generator fell behind or failed, so the figures describe it as much as the server.",
            ),
            () if !self.run.info.complete => (
                "No verdict: the run is partial.",
                "The figures cover only the time that each variant has run.",
            ),
            () if self.comparison.contenders.is_empty() => (
                "No verdict: no calls were made.",
                "Check the clients' `start` and `rate` against the run's `duration`.",
            ),
            () => return None,
        };
        Some(Verdict::open(headline, vec![why.into()]))
    }

    fn alone(&self) -> Verdict {
        let figures = self.figures(0);
        let headline = format!("It {}.", outcome(figures));
        let attempts = figures.get("amplification").filter(|attempts| *attempts > 1.0);
        let load = attempts.map(|mean| format!("A call takes {mean:.2} attempts on average."));
        Verdict::open(
            headline,
            [load, self.waves(0), self.false_alarms()].into_iter().flatten().collect(),
        )
    }

    fn unlike(&self) -> Verdict {
        let stories = (0..self.run.variants.len()).take(2 * TOLD).map(|one| self.story(one));
        Verdict::open("No winner: the variants were given different work.", stories.collect())
    }

    fn won(&self, winner: usize) -> Verdict {
        let contenders = &self.comparison.contenders;
        let rest: Vec<usize> = contenders.iter().copied().filter(|one| *one != winner).collect();
        // The baseline is what the reader runs today; if it won, the next best is the question.
        let rival = if rest[0] < winner { rest[0] } else { self.comparison.leaders(&rest)[0] };
        let (name, figures) = (self.name(winner), self.figures(winner));
        let headline = match self.none_recovers() {
            true => format!("No variant recovers. {name} does least badly: {}.", calls(figures)),
            false => format!("{name} does best: it {}.", outcome(figures)),
        };
        let mut details = vec![gains(self.run, self.comparison, winner, rival)];
        details.push(price(self.run, self.comparison, winner, rival));
        details.extend(self.others(&[winner]));
        Verdict { headline, details, winner: Some(winner) }
    }

    fn tied(&self, leaders: &[usize]) -> Verdict {
        let names = self.names(leaders);
        let headline = match leaders.len() == self.comparison.contenders.len() {
            _ if self.none_recovers() => {
                format!("No variant recovers, and there is no clear difference between {names}.")
            }
            true => format!("There is no clear difference between {names}."),
            false => format!("{names} do best, with no clear difference between them."),
        };
        let stories = leaders.iter().take(TOLD).map(|one| self.story(*one));
        Verdict::open(headline, stories.chain(self.others(leaders)).collect())
    }

    fn none_recovers(&self) -> bool {
        self.comparison.figures.iter().all(|figures| figures.get("recovered") == Some(0.0))
    }

    /// What a reader might misread in the rest of the table.
    fn others(&self, leaders: &[usize]) -> Vec<String> {
        let (contenders, best) = (&self.comparison.contenders, leaders[0]);
        let losers = || contenders.iter().copied().filter(|one| !leaders.contains(one));
        let mut told: Vec<String> = self.waves(contenders[0]).into_iter().collect();
        let stuck: Vec<_> =
            losers().filter(|one| self.figures(*one).get("recovered") == Some(0.0)).collect();
        if !stuck.is_empty() && !self.none_recovers() {
            told.push(format!("Not recovered by the end: {}.", self.names(&stuck)));
        }
        let looks_fast = |one: &usize| {
            let ahead = |column| self.figures(*one).get(column).zip(self.figures(best).get(column));
            let is_ahead = |column| ahead(column).is_some_and(|(its, best)| its < 0.9 * best);
            self.comparison.gets_more_done(best, *one)
                && !stuck.contains(one)
                && (is_ahead("call_p99_ms") || is_ahead("recovery_s"))
        };
        told.extend(losers().filter(looks_fast).take(TOLD).map(|one| {
            let lost = 1.0 - self.figures(one).get("success_share").unwrap_or(0.0);
            let p99 = |one| self.figures(one).get("call_p99_ms");
            let looks = if p99(one) <= p99(best) { "looks fast" } else { "recovers sooner" };
            format!(
                "{} {looks}, but {} of its calls do not succeed.",
                self.name(one),
                percent(lost)
            )
        }));
        told.extend(self.false_alarms());
        let apart = (0..self.run.variants.len()).filter(|one| !contenders.contains(one));
        told.extend(apart.take(TOLD).map(|one| {
            let [its, theirs] = [one, best].map(|one| self.work(one));
            let (name, outcome) = (self.name(one), outcome(self.figures(one)));
            format!("{name} {outcome}, but is not ranked: it faced {its}, against {theirs}.")
        }));
        told
    }

    fn work(&self, variant: usize) -> String {
        let (plan, all) = (&self.run.variants[variant].plan, &self.run.variants);
        let faults = match plan.fault_end() {
            _ if all
                .iter()
                .all(|it| it.plan.fault_end().is_some() == plan.fault_end().is_some()) =>
            {
                ""
            }
            Some(_) => " with a fault",
            None => " with no fault",
        };
        let calls = words::figure(self.figures(variant), "calls");
        format!("{calls} calls in {}{faults}", seconds(plan.duration.secs()))
    }

    fn false_alarms(&self) -> Option<String> {
        let misleads = |one: &usize| {
            let figures = self.figures(*one);
            figures.get("healthy_when_paged") > Some(0.5)
                && figures.get("throttled_as_5xx") > Some(0.0)
        };
        let variants: Vec<usize> = (0..self.run.variants.len()).filter(misleads).collect();
        let names = self.names(&variants);
        (!variants.is_empty()).then(|| format!("Under {names} a rate limit answers 5xx, which would page someone for a healthy backend."))
    }

    fn story(&self, variant: usize) -> String {
        format!("{} {}.", self.name(variant), outcome(self.figures(variant)))
    }

    fn waves(&self, variant: usize) -> Option<String> {
        let figures = self.figures(variant);
        let count = figures.get("waves").filter(|count| *count >= 2.0)?.round() as usize;
        let period = Some(words::figure(figures, "wave_period_s"))
            .filter(|period| period != words::NOTHING)
            .map_or(String::new(), |period| format!(", {period} apart"));
        let load = figures.get("peak_load").map_or(String::new(), |load| {
            format!(", peaking at {} capacity", words::value("peak_load", load))
        });
        let (name, waves) = (self.name(variant), counted(count, "wave"));
        Some(format!("Under {name} the load comes in {waves}{period}{load}."))
    }
}

/// Completes "it …". Recovery ignores calls that gave up, so the two are told together.
pub fn outcome(figures: &Figures) -> String {
    format!("{}, and {}", recovery(figures), calls(figures))
}

pub fn recovery(figures: &Figures) -> String {
    match (figures.get("recovered"), figures.get("recovery_s")) {
        (Some(1.0), _) if figures.get("success_share") == Some(0.0) => "only falls silent".into(),
        (Some(1.0), _) if figures.get("unhealthy_s") == Some(0.0) => "stays healthy".into(),
        (Some(1.0), Some(0.0)) => "recovers at once".into(),
        (Some(1.0), Some(time)) => format!("recovers in {}", seconds(time)),
        (Some(0.0), _) if figures.get("falling_behind") > Some(0.5) => {
            "falls ever further behind".into()
        }
        (Some(0.0) | None, _) => "does not recover".into(),
        _ => format!("recovers in only {} seeds", words::figure(figures, "recovered")),
    }
}

fn calls(figures: &Figures) -> String {
    match figures.get("success_share") {
        Some(1.0) => "every call succeeds".into(),
        Some(share) if figures.get("gave_up") == Some(0.0) => {
            format!("{} of calls succeed (the rest are still open)", percent(share))
        }
        _ => format!("{} of calls succeed", words::figure(figures, "success_share")),
    }
}
