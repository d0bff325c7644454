use httparse::Header;

use super::profile::Judged;
use super::*;
use crate::policy::outcome::Outcome;
use crate::policy::reply::Hint;
use crate::units::KeyedRng;

/// One request, by its call's number and its place in that call.
#[derive(Clone, Copy)]
struct Attempt {
    call: u64,
    retry: u64,
}

#[derive(Default)]
struct Sent {
    body: u64,
    key: Option<u64>,
    count: Option<u64>,
}

/// Calls start 7 ms apart and make four attempts, all refused. `wait` is in milliseconds.
fn judge(
    calls: u64,
    hint: Option<Nanos>,
    wait: impl Fn(Attempt) -> u64,
    sent: impl Fn(Attempt) -> Sent,
) -> Judged {
    let mut refusal = Reply::new(Outcome::Status(429));
    hint.inspect(|it| {
        refusal.hints.insert(Hint::new(HintHeader::RetryAfter, HintForm::Whole, *it))
    });
    let time = |&Attempt { call, retry }: &Attempt| {
        Nanos::from_millis(
            7 * call + (1..=retry).map(|retry| wait(Attempt { call, retry })).sum::<u64>(),
        )
    };
    let tries = |call| (0..4).map(move |retry| Attempt { call, retry });
    let (mut attempts, mut conduct) =
        (Vec::from_iter((0..calls).flat_map(tries)), Conduct::default());
    attempts.sort_by_key(time);
    for attempt in attempts {
        let Sent { body, key, count } = sent(attempt);
        let (body, count) = (body.to_string(), count.map(|count| count.to_string()));
        let header =
            count.as_ref().map(|it| Header { name: "X-Retry-Count", value: it.as_bytes() });
        let head =
            Head { headers: header.as_slice(), body: Some(body.as_bytes()), ..Head::default() };
        let request = conduct.arrived(&head, 0, key, time(&attempt));
        conduct.answered(request, &refusal, time(&attempt));
    }
    conduct.kinds[0].judged()
}

const HINT: Option<Nanos> = Some(Nanos::SECOND);
const BY_BODY: fn(Attempt) -> Sent = |it| Sent { body: it.call, ..Sent::default() };
const BY_KEY: fn(Attempt) -> Sent = |it| Sent { key: Some(it.call), ..Sent::default() };
const BY_COUNT: fn(Attempt) -> Sent = |it| Sent { count: Some(it.retry), ..Sent::default() };

fn draw(seed: u64, attempt: Attempt, below: u64) -> u64 {
    KeyedRng::new(seed).with(attempt.call).with(attempt.retry).below(below)
}

#[test]
fn every_retry_of_a_crowd_is_counted_and_only_a_hasty_one_is_accused() {
    for (calls, sent) in
        [2, 17, 600].into_iter().flat_map(|n| [BY_BODY, BY_KEY, BY_COUNT].map(|it| (n, it)))
    {
        let Judged { retries, unclear } = judge(calls, HINT, |it| 1000 + draw(1, it, 500), sent);
        assert_eq!((retries.count, retries.early, unclear), (3 * calls, 0, 0));
        assert_eq!((retries.keys_changed, retries.has_backoff()), (0, None));
        assert!(judge(calls, HINT, |_| 500, sent).retries.early >= 6);
    }
}

#[test]
fn requests_that_calls_may_share_are_never_judged() {
    let same = judge(20, HINT, |_| 200, |_| Sent::default());
    assert_eq!((same.retries.count, same.unclear), (0, 79));
    let drawn = judge(100, HINT, |_| 200, |it| Sent { body: draw(1, it, 2000), ..Sent::default() });
    assert!(drawn.retries.count == 0 && drawn.unclear > 0);
}

#[test]
fn a_changed_key_and_fixed_waits_are_found() {
    let sent = |it: Attempt| Sent { body: it.call, key: Some(4 * it.call + it.retry), count: None };
    let fixed = judge(10, None, |_| 500, sent).retries;
    assert_eq!(
        (fixed.keys_changed, fixed.has_backoff(), fixed.has_jitter()),
        (30, Some(false), Some(false))
    );
}

#[test]
fn chance_does_not_pass_for_a_fault() {
    let held_up = |it: Attempt| if it.retry == 1 { 900 } else { 50 << it.retry };
    assert_eq!(judge(16, None, held_up, BY_KEY).retries.has_backoff(), None);
    for (seed, calls) in (0..100).flat_map(|seed| [1, 3, 8, 16].map(|calls| (seed, calls))) {
        // The rule of OpenAI's SDK, whose jitter is only a quarter.
        let wait = |it: Attempt| (250 << it.retry) * (750 + draw(seed, it, 250)) / 1000;
        let full_jitter = |it: Attempt| draw(seed, it, 500 << it.retry);
        for judged in [judge(calls, None, wait, BY_KEY), judge(calls, None, full_jitter, BY_KEY)] {
            assert_ne!(judged.retries.has_jitter(), Some(false), "{seed} {calls}");
            assert_ne!(judged.retries.has_backoff(), Some(false), "{seed} {calls}");
        }
    }
}
