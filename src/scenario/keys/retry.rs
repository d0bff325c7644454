//! `retry`: what is retried and after how long, for clients, hops, balancers and edges alike.

use strum::VariantNames;

use super::budget::{BudgetKeys, Owner, budget};
use crate::model::settings::CallPolicy;
use crate::policy::backoff::{Backoff, Curve, Jitter};
use crate::policy::hint::{AboveMax, Fallback, Fractions, HintReader};
use crate::policy::outcome::{OutcomeSet, Pattern};
use crate::policy::reply::HintHeader;
use crate::policy::retry::{AfterHint, OnHint, RetryPolicy, Rule};
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::{Field, Keys, keys};
use crate::scenario::key_types::*;
use crate::scenario::tree::Entry;
use crate::units::text::grouped;

keys! {
    /// The keys of anything that calls another layer. A table that has them gets its preset.
    RetryingKeys("retrying", Role::Plain) {
        preset: String, "A real client's behaviour, such as `\"openai-python\"`. Other keys override it";
        retry: Table<RetryKeys>, "The retry policy. Without one, nothing is retried";
        budget: Table<BudgetKeys>, "A retry budget. When it refuses a retry, the call ends at once";
    }
    RetryKeys("retry", Role::Plain) {
        rule: RuleKeys;
        from_start: bool = "false", "Whether a wait counts from the start of the attempt that failed, as in gRPC, rather than from its end";
        when: ByOutcome<Table<RuleKeys>>, "Any of the keys above for one outcome in `on`, as in `when.429`, `when.5xx` or `when.timeout`. The narrowest match applies";
    }
    RuleKeys("rule", Role::ForOutcome) {
        max_attempts: Size, "The most attempts for one call, the first included, or `\"unlimited\"`. Required";
        on: List<Pattern> = "429, 5xx, timeout, connection", "What is retried: statuses, `\"4xx\"`, `\"5xx\"`, `\"timeout\"`, `\"connection\"`, or its kinds `\"reset\"` and `\"connect_error\"`";
        except: List<Pattern>, "Outcomes in `on` that are not retried after all";
        needs_hint: List<Pattern>, "Outcomes in `on` that are retried only with a hint";
        reads_body: bool = "false", "Whether the client stops retrying at a spend limit, or at a call too large for a limit, which only the reply's body reveals";
        backoff: Choice<CurveKind> = "exponential", "The wait before retry n. In the order of the choices, it is `base` × `factor`^(n−1), `base` × n^`power`, `base`, nothing, or the nth of `waits`";
        base: Nanos = "100ms", "The first wait";
        waits: List<Dist>, "For a `list`: the waits in order, such as `[\"2s\", \"10s\", \"30s\"]`. The last repeats";
        factor: f64 = "2", "How much an `exponential` backoff grows with each retry";
        power: f64 = "2", "The exponent of a `polynomial` backoff";
        cap: TimeLimit, "The longest backoff";
        cap_after_jitter: bool = "false", "Whether `cap` applies after the jitter, rather than before it";
        floor: Nanos = "0s", "The shortest backoff, after jitter";
        immediate_first: bool = "false", "Whether the first retry goes without a wait";
        jitter: Jitter = "none", "How the backoff is made random. It can also be a range of multipliers, such as `\"0.75..1\"`. `decorrelated` and `polly` replace the `backoff` curve";
        jitter_once: bool = "false", "Whether one draw of the multiplier serves all of a call's waits. A connected client keeps its draw, and uses it for `reconnect` too";
        add_jitter: Dist = "0s", "A time that is added to the backoff, such as `\"0s..1s\"`";
        on_hint: Choice<OnHint> = "exact", "What a hint does. With `exact` it replaces the backoff and its jitter. With `floor` or `ceiling` it bounds the backoff, and with `base` it is the backoff's base. Required if there is jitter";
        hint_jitter: Dist = "0s", "A time that is added to a wait that follows a hint";
        hint_factor: Factor = "1", "A multiplier for the hint, or a range of them such as `\"1..1.5\"`";
        hint_headers: List<HintHeader> = "retry-after-ms, retry-after", "The headers that the client reads hints from, in order of preference";
        hint_on: List<Pattern>, "The statuses on which hints are read. By default they are read on all";
        hint_dates: bool = "true", "Whether the client understands a `Retry-After` that is a date, in any of HTTP's three forms";
        hint_fractions: Choice<Fractions> = "read", "What the client makes of a hint with a fraction, such as `1.5`";
        max_hint: TimeLimit, "The longest hint that the client obeys";
        above_max_hint: Choice<AboveMax> = "clamp", "What the client does with a hint above `max_hint`";
        max_hint_extra: TimeLimit, "With `on_hint = \"floor\"`, the most by which a hint can lengthen the backoff";
        zero_hint: Choice<Fallback> = "now", "What the client does with a hint of 0";
        past_hint: Choice<Fallback> = "now", "What the client does with a date in the past";
        negative_hint: Choice<Fallback> = "backoff", "What the client does with a negative hint";
        unreadable_hint: Choice<Fallback> = "backoff", "What the client does with a hint that it cannot read";
        after_hint: Choice<AfterHint> = "advance", "What a hinted wait does to n, the place on the backoff curve. `draw` advances it, and also the memory of a `polly` or `decorrelated` jitter";
    }
}

choices! {
    CurveKind { Exponential, Polynomial, Constant, None, List }
    JitterKind { None, Full, Equal, Decorrelated, Polly }
}

key_types! {
    Jitter(Shape::Form(JitterKind::VARIANTS)) -> Self = |entry| jitter(entry);
    HintHeader(Shape::Choice(&HEADER_NAMES)) -> Self = |entry| Ok(Self::ALL[choose(entry, &HEADER_NAMES)?].1);
}

const HEADER_NAMES: [&str; HintHeader::ALL.len()] = {
    let (mut names, mut next) = ([""; HintHeader::ALL.len()], 0);
    while next < names.len() {
        names[next] = HintHeader::ALL[next].0;
        next += 1;
    }
    names
};

/// A policy with no breaker. Each table words its own `timeout` and `deadline`.
pub fn call_policy(
    keys: &RetryingKeys,
    timeout: &Field<TimeLimit>,
    deadline: &Field<TimeLimit>,
    owner: Owner,
) -> Result<CallPolicy> {
    // The preset's own keys are in the table by now.
    keys.preset.optional()?;
    let retry = keys.retry.written().map(|entry| policy(RetryKeys::root(&entry.node)));
    Ok(CallPolicy {
        timeout: timeout.get()?,
        deadline: deadline.get()?,
        retry: retry.transpose()?,
        budget: keys.budget.map(|keys| budget(keys, owner))?,
        breaker: None,
    })
}

/// For a caller inside the server, whose tries cannot be unlimited.
pub fn bounded_call_policy(
    keys: &RetryingKeys,
    timeout: &Field<TimeLimit>,
    deadline: &Field<TimeLimit>,
    owner: Owner,
) -> Result<CallPolicy> {
    let call = call_policy(keys, timeout, deadline, owner)?;
    let most = bounds::PROXY_ATTEMPTS;
    if call.max_attempts() > most {
        let message = format!("a hop, a balancer or a service can make at most {most} attempts");
        return Err(keys.retry.get()?.rule.max_attempts.error(message));
    }
    Ok(call)
}

fn policy(keys: RetryKeys) -> Result<RetryPolicy> {
    let default = rule(&keys.rule)?;
    let exceptions = keys.when.get()?.into_iter();
    let when = exceptions.map(|(outcome, own)| Ok((outcome, rule(&own.table.over(&keys.table))?)));
    Ok(RetryPolicy {
        default,
        when: when.collect::<Result<_>>()?,
        from_start: keys.from_start.get()?,
    })
}

fn rule(keys: &RuleKeys) -> Result<Rule> {
    let max_attempts = keys.max_attempts.get()?;
    if max_attempts.0 == 0 {
        let error = keys.max_attempts.error("`max_attempts` includes the first try");
        return Err(error.help("use 1 for no retries, or \"unlimited\""));
    }
    keys.max_attempts.require(
        max_attempts.limit().is_none_or(|attempts| attempts <= bounds::ATTEMPTS),
        &format!("be at most {}, or \"unlimited\"", grouped(bounds::ATTEMPTS.into())),
    )?;
    let backoff = backoff(keys)?;
    if backoff.is_jittered() && !keys.on_hint.is_set() {
        let why = "`on_hint` is required beside jitter";
        return Err(if keys.jitter.is_set() { keys.jitter.error(why) } else { keys.add_jitter.error(why) }
            .note("by default a server's Retry-After replaces the backoff, jitter and all")
            .help("add on_hint = \"ignore\" or \"base\" to keep the jitter, or \"exact\" to obey the server"));
    }
    Ok(Rule {
        max_attempts,
        on: keys.on.get()?,
        retried: OutcomeSet::new(&keys.on.get()?, &keys.except.get()?),
        needs_hint: keys.needs_hint.get()?,
        reads_body: keys.reads_body.get()?,
        backoff,
        on_hint: keys.on_hint.get()?,
        hints: HintReader {
            headers: keys.hint_headers.get()?,
            on: keys.hint_on.optional()?,
            dates: keys.hint_dates.get()?,
            fractions: keys.hint_fractions.get()?,
            max: keys.max_hint.get()?,
            above_max: keys.above_max_hint.get()?,
            zero: keys.zero_hint.get()?,
            past: keys.past_hint.get()?,
            negative: keys.negative_hint.get()?,
            unreadable: keys.unreadable_hint.get()?,
        },
        hint_factor: keys.hint_factor.get()?,
        hint_jitter: keys.hint_jitter.get()?,
        max_hint_extra: keys.max_hint_extra.get()?,
        after_hint: keys.after_hint.get()?,
    })
}

fn backoff(keys: &RuleKeys) -> Result<Backoff> {
    let (factor, power) = (keys.factor.get()?, keys.power.get()?);
    let waits = keys.waits.get()?;
    // A list of waits needs no word of its own.
    let unsaid = !keys.backoff.is_set() && !waits.is_empty();
    let curve = match if unsaid { CurveKind::List } else { keys.backoff.get()? } {
        CurveKind::Exponential => Curve::Exponential { factor },
        CurveKind::Polynomial => Curve::Polynomial { power },
        CurveKind::Constant => Curve::Constant,
        CurveKind::None => Curve::None,
        CurveKind::List => Curve::Listed,
    };
    keys.waits.require(curve != Curve::Listed || !waits.is_empty(), "list at least one wait")?;
    let jitter = keys.jitter.get()?;
    Ok(Backoff {
        curve,
        base: keys.base.get()?,
        waits: if curve == Curve::Listed { waits } else { Vec::new() },
        jitter_once: keys.jitter_once.get()?,
        cap: keys.cap.get()?,
        cap_after_jitter: keys.cap_after_jitter.get()?,
        floor: keys.floor.get()?,
        jitter: if curve == Curve::None { Jitter::None } else { jitter },
        added: keys.add_jitter.get()?,
        immediate_first: keys.immediate_first.get()?,
    })
}

fn jitter(entry: &Entry) -> Result<Jitter> {
    let text = entry.node.text()?;
    Ok(match (variant_named(text), text.parse::<Factor>()) {
        (Some(JitterKind::None), _) => Jitter::None,
        (Some(JitterKind::Full), _) => Jitter::Times(Factor { low: 0.0, high: 1.0 }),
        (Some(JitterKind::Equal), _) => Jitter::Times(Factor { low: 0.5, high: 1.0 }),
        (Some(JitterKind::Decorrelated), _) => Jitter::Decorrelated,
        (Some(JitterKind::Polly), _) => Jitter::Polly,
        (None, Ok(range)) if range.low < range.high => Jitter::Times(range),
        (None, _) => {
            let kinds = JitterKind::VARIANTS.join("\", \"");
            let error = entry.node.place.error(format!("`{text}` is not a kind of jitter"));
            return Err(error.help(format!("use \"{kinds}\" or a range such as \"0.75..1\"")));
        }
    })
}
