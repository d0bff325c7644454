//! What must hold of health in any scenario. The scenarios are drawn under fixed seeds.

use herdsim::metrics::{Health, Trial};
use herdsim::units::KeyedRng;

use crate::slow_judge::{self, Call, Setting};
use crate::support::{figure, simulate, simulate_attempts, variant};

const SCENARIOS: u64 = 300;

struct Draw(KeyedRng);

impl Draw {
    fn between(&mut self, low: u64, high: u64) -> u64 {
        low + self.0.below(high - low + 1)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.below(choices.len() as u64) as usize].clone()
    }

    /// One group at a server good for 100 a second, and how many tries its calls make.
    fn scenario(&mut self) -> (String, u32) {
        let (duration, tries) = (self.between(20, 60), self.pick(&[1, 1, 2, 5]));
        let (rate, count) = (self.between(1, 130), self.between(5, 1500));
        let arrival = self.pick(&[
            format!("arrival = 'poisson', rate = '{rate}/s'"),
            format!("arrival = 'poisson', rate = '{}/s'", rate / 20 + 1),
            format!("arrival = 'poisson', rate = '{rate}/s', until = '{}s'", duration / 2),
            format!("arrival = 'once', count = {count}, within = '3s'"),
            format!("arrival = 'periodic', count = {}, every = '7s', within = '1s'", count / 3),
        ]);
        let timeout = self.pick(&["none", "300ms", "2s", "10s"]);
        let queue = self.pick(&["unlimited", "unlimited", "10", "200"]);
        let order = self.pick(&["fifo", "fifo", "lifo"]);
        let errors = self.pick(&["0%", "0%", "0.3%", "5%"]);
        let fault =
            self.pick(&["stalled = true", "down = 1", "error_rate = '100%'", "slowdown = 3"]);
        let (at, lasting) = (self.between(1, duration - 1), self.between(1, 10));
        let event = self.pick(&[
            String::new(),
            format!("events.fault = {{ at = '{at}s', set.backend.{fault} }}"),
            format!(
                "events.fault = {{ at = '{}s', for = '{lasting}s', set.backend.{fault} }}",
                at / 3
            ),
            format!("events.fault = {{ at = '{at}s', for = '{lasting}s', set.backend.{fault} }}"),
        ]);
        let retry = format!(
            "max_attempts = {tries}, on = ['5xx', 'timeout', 'connection'], jitter = 'full', on_hint = 'ignore'"
        );
        let text = format!(
            "duration = '{duration}s'
            clients.app = {{ {arrival}, timeout = '{timeout}', retry = {{ {retry} }} }}
            backend = {{ workers = 4, service = 'exp(40ms)', queue = '{queue}', queue_policy = '{order}', error_rate = '{errors}' }}
            {event}"
        );
        (text, tries)
    }
}

fn draws() -> impl Iterator<Item = (u64, Draw)> {
    (1..=SCENARIOS).map(|seed| (seed, Draw(KeyedRng::new(seed))))
}

fn health(trial: &Trial) -> Health {
    trial.clients.all.health.unwrap()
}

#[test]
fn health_and_harm_are_what_a_judge_of_every_call_finds() {
    let (mut recovered, mut timed_apart) = (0, 0);
    for (seed, mut draw) in draws() {
        let (text, tries) = draw.scenario();
        let variant = variant(&text, &[]);
        let (record, attempts) = simulate_attempts(&variant, seed);
        let (calls, ours) = (slow_judge::calls(&attempts, tries), &record.trial.clients.all);
        let (plan, within) = (&variant.plan, ours.within.unwrap().secs());
        let fault = plan.faults().next().map(|it| (it.at.secs(), plan.end_of(it).secs()));
        let is_cron = text.contains("periodic") && ours.clients >= 10;
        let (duration, cycle) = (plan.duration.secs(), if is_cron { 7.0 } else { 0.0 });
        let judged = slow_judge::judge(&calls, Setting { within, duration, fault, cycle });
        let time = ours.health.and_then(|health| health.recovery_time).map(|time| time.secs());
        assert!((figure(&variant, &record, "harm_share") - judged.harm).abs() < 1e-6, "{text}");
        assert_eq!(
            (ours.cut_off, ours.on_time, time.is_some()),
            (judged.cut_off as u64, Some(judged.on_time as u64), judged.recovery.is_some()),
            "seed {seed}: {text}"
        );
        let succeeded =
            calls.iter().filter(|call| call.end.is_some_and(|end| end.1)).count() as f64;
        let share = figure(&variant, &record, "success_share");
        assert!((share - succeeded / (calls.len() - judged.cut_off) as f64).abs() < 1e-9, "{text}");

        let last = |ok: bool| {
            let ends = calls.iter().filter_map(|call: &Call| call.end).filter(|end| end.1 == ok);
            ends.map(|end| end.0).reduce(f64::max)
        };
        assert!(last(true) >= last(false) || share >= 0.99 || time.is_none(), "{text}");
        recovered += u64::from(time.is_some());
        timed_apart +=
            u64::from(time.zip(judged.recovery).is_some_and(|it| (it.0 - it.1).abs() > 0.02));
    }
    assert!((SCENARIOS / 4..SCENARIOS * 3 / 4).contains(&recovered), "{recovered}");
    assert_eq!(timed_apart, 0);
}

#[test]
fn neither_the_bin_nor_a_healthy_group_apart_changes_the_conclusion() {
    for (seed, mut draw) in draws().step_by(3) {
        let (text, _) = draw.scenario();
        let health_with =
            |set: &[&str]| simulate(&variant(&text, set), seed).trial.clients.all.health;
        assert_eq!(
            health_with(&[]),
            health_with(&[draw.pick(&["bin=7ms", "bin=1s", "bin=1m"])]),
            "{text}"
        );

        // With workers to spare, a limit on one group is a path of its own.
        let limit = "limits.app={kind='token_bucket', rate='60/s', burst=20, groups=['app']}";
        let alone = ["events=none", "backend={workers='unlimited', error_rate='0%'}", limit];
        let other =
            format!("clients.other={{arrival='poisson', rate='{}/s'}}", draw.between(1, 500));
        assert_eq!(health_with(&alone), health_with(&[&alone[..], &[&other]].concat()), "{text}");
    }
}

#[test]
fn a_lasting_overload_is_never_healthy() {
    for (seed, mut draw) in draws().step_by(3) {
        let (workers, percent) = (draw.between(2, 6), draw.pick(&[110, 110, 130, 300]));
        let text = format!(
            "duration = '90s'
            clients.app = {{ arrival = '{}', rate = '{}/s', timeout = '{}', retry.max_attempts = {} }}
            backend = {{ workers = {workers}, service = '{}', queue = '{}', queue_policy = '{}', abandoned = '{}' }}",
            draw.pick(&["poisson", "constant"]),
            workers * percent / 2,
            draw.pick(&["none", "500ms", "30s"]),
            draw.between(1, 3),
            draw.pick(&["20ms", "exp(20ms)"]),
            draw.pick(&["unlimited", "0", "20"]),
            draw.pick(&["fifo", "lifo"]),
            draw.pick(&["serve", "skip", "cancel"]),
        );
        assert!(!health(&simulate(&variant(&text, &[]), seed).trial).recovered(), "{text}");
    }
}

#[test]
fn a_stall_recovers_in_the_time_that_its_backlog_needs_to_drain() {
    for (seed, mut draw) in draws().step_by(6) {
        let (rate, stall) = (draw.between(30, 80) as f64, draw.between(5, 15) as f64);
        let text = format!(
            "duration = '100s'
            clients.app = {{ arrival = 'constant', rate = '{rate}/s' }}
            backend = {{ workers = 1, service = '10ms' }}
            events.stall = {{ at = '5s', for = '{stall}s', set.backend.stalled = true }}"
        );
        // The call served t seconds after the stall has waited stall − t × (100 − rate) / rate.
        // That is a second at the t below, and 99% of the breaches are over a hundredth sooner.
        let expected = 0.99 * (stall - 1.0) * rate / (100.0 - rate);
        let time =
            health(&simulate(&variant(&text, &[]), seed).trial).recovery_time.unwrap().secs();
        assert!((time - expected).abs() < 0.1 + 0.002 * expected, "{time} for {expected}: {text}");
    }
}
