//! `[limits.NAME]`: a rate limit, a quota or a concurrency cap, at a service or at a hop.

use super::clients::group_number;
use super::refusal::{RefusalKeys, refusal};
use super::requests::Kinds;
use crate::model::settings::{self, GroupSpec};
use crate::policy::limit::adaptive::{Adaptive, Algorithm};
use crate::policy::limit::aimd::Aimd;
use crate::policy::limit::concurrency::Concurrency;
use crate::policy::limit::fail_first::FailFirst;
use crate::policy::limit::fixed_window::FixedWindow;
use crate::policy::limit::gradient::Gradient;
use crate::policy::limit::nginx_conn::NginxConn;
use crate::policy::limit::nginx_req::NginxReq;
use crate::policy::limit::sliding_window::SlidingWindow;
use crate::policy::limit::spend::Spend;
use crate::policy::limit::token_bucket::TokenBucket;
use crate::policy::limit::{LimitKey, LimitKind, LimitRule, LimitSpec, Unit};
use crate::policy::nginx;
use crate::policy::reply::Dialect;
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::{Field, KeyType, keys};
use crate::scenario::key_types::*;
use crate::scenario::tree::Node;

pub type Limits = Named<LimitKeys, { bounds::LIMITS }>;

keys! {
    LimitKeys("limit", Role::Kinded) {
        kind: Choice<LimitKind>, "The algorithm. Required";
        key: Choice<LimitKey> = "global", "Who shares one allowance. Only `fail_first` takes `call`, which is its default";
        groups: List<Node>, "The client groups that it applies to, which can stand for tenants. By default it applies to all";
        requests: List<Node>, "The kinds of request that it applies to. By default it applies to all";
        per_replica: bool = "false", "Whether each instance keeps its own count, behind the balancer";
        dry_run: bool = "false", "Whether it only counts, and lets every request through at once";
        headers: Choice<Headers> = "none", "The rate-limit headers that it sends, on successes too";
        unit: Choice<Unit> = "requests", "`token_bucket`, `quota`, `sliding_window`, `spend`: whether `rate`, `burst` and `limit` count requests, or what their calls `cost`";
        rate: Rate, "`token_bucket`, `nginx_req`: the sustained rate that it admits";
        burst: f64, "`token_bucket`: its capacity, full at the start. `nginx_req`: as in nginx, by default 0";
        limit: Count, "`quota`, `sliding_window`: requests in a window. `spend`: requests in all";
        window: NonZeroTime, "`quota`: the length of its fixed windows, which start at time 0. `sliding_window`: how far back it looks";
        attempts: Count, "`fail_first`: how many attempts fail before the rest pass";
        max: Count, "`concurrency`, `nginx_conn`: the most requests in progress. `adaptive`: the highest that its limit goes, by default 200 for `aimd` and 1,000 for `gradient`";
        shed_by_priority: bool = "false", "`concurrency`, `adaptive`: whether a request is refused only when those of its own priority and above fill the limit";
        algorithm: Choice<AlgorithmKind> = "gradient", "`adaptive`: how its limit follows latency";
        min: AtLeastOne, "`adaptive`: the lowest that its limit goes, by default 20 for `aimd` and 3 for `gradient`, or `max` if that is lower";
        initial: AtLeastOne = "20", "`aimd`: the limit at the start, within `min` and `max`";
        slow_above: NonZeroTime = "5s", "`aimd`: a request that takes longer lowers the limit";
        decrease_to: Fraction = "90%", "`aimd`: the share of the limit that is left after each slow or dropped request";
        tolerance: Share = "25%", "`gradient`: how far latency may pass the unloaded latency before the limit falls";
        every: NonZeroTime = "100ms", "`gradient`: the time between updates";
        measure_every: NonZeroTime = "60s", "`gradient`: the time between measurements of the unloaded latency";
        delay: Count = "0", "`nginx_req`: requests of the burst that do not wait";
        nodelay: bool = "false", "`nginx_req`: none of the burst waits";
        zone: Bytes = "1m", "`nginx_req`, `nginx_conn`: the zone's size, which bounds the keys that it holds";
        key_bytes: AtLeastOne = "4", "`nginx_req`, `nginx_conn`: the length of a key";
        fail_open: bool = "false", "`nginx_req`, `nginx_conn`: whether a full zone lets new keys through. nginx itself never does";
        refusal: RefusalKeys;
    }
}

choices! {
    AlgorithmKind { Aimd, Gradient }
    Headers { None, #[strum(serialize = "x-ratelimit")] XRateLimit, Ietf }
}

pub fn limits(
    key: &Field<Limits>,
    groups: &[GroupSpec],
    kinds: &Kinds,
    owner: settings::Role,
) -> Result<Vec<LimitSpec>> {
    key.get()?.iter().map(|keys| limit(keys, groups, kinds, owner)).collect()
}

fn limit(
    keys: &LimitKeys,
    groups: &[GroupSpec],
    kinds: &Kinds,
    owner: settings::Role,
) -> Result<LimitSpec> {
    let rule = rule(keys)?;
    let key = match rule {
        LimitRule::FailFirst(FailFirst { of_each_call: true, .. }) => LimitKey::Call,
        _ => keys.key.checked(|key| *key != LimitKey::Call, "be global, group or client")?,
    };
    let auto = rule.properties(key).refusal;
    let is_cap = matches!(rule, LimitRule::Concurrency(_) | LimitRule::Adaptive(_));
    let can_spend_cost = matches!(
        rule,
        LimitRule::TokenBucket(_)
            | LimitRule::Quota(_)
            | LimitRule::SlidingWindow(_)
            | LimitRule::Spend(_)
    );
    let spec = LimitSpec {
        name: keys.table.name.clone(),
        rule,
        key,
        unit: if can_spend_cost { keys.unit.get()? } else { Unit::Requests },
        groups: keys.groups.map(|names| group_numbers(&names, groups))?,
        kinds: kinds.some(&keys.requests)?,
        per_replica: keys.per_replica.get()?,
        shed_by_priority: is_cap && keys.shed_by_priority.get()?,
        dry_run: keys.dry_run.get()?,
        headers: match keys.headers.get()? {
            Headers::None => None,
            Headers::XRateLimit => Some(Dialect::XRateLimit),
            Headers::Ietf => Some(Dialect::Ietf),
        },
        refusal: refusal(&keys.refusal, auto)?,
    };
    let fits = owner != settings::Role::Hop || !spec.per_replica;
    keys.per_replica.require(fits, "be left out on a hop, which has no replicas")?;
    let has_allowance = !matches!(spec.rule, LimitRule::FailFirst(_));
    let must = "be left out of `fail_first`, which has no allowance to report";
    keys.headers.require(has_allowance || spec.headers.is_none(), must)?;
    keys.kind.reject_unread_keys().map(|()| spec)
}

fn group_numbers(names: &[Node], groups: &[GroupSpec]) -> Result<Vec<u8>> {
    let number = |name: &Node| group_number(groups, name.text()?, &name.place);
    let mut numbers = names.iter().map(number).collect::<Result<Vec<u8>>>()?;
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

fn rule(keys: &LimitKeys) -> Result<LimitRule> {
    let zone = || keys.zone.checked(|zone| zone.0 >= 32 << 10, "be at least 32k, as in nginx");
    Ok(match keys.kind.get()? {
        LimitKind::TokenBucket => {
            let (per_second, burst) = (keys.rate.get()?.per_second(), keys.burst.get()?);
            keys.rate.require(per_second <= 1e9, "be at most 1000000000/s")?;
            let must = "be at least 1, since it is the bucket's capacity, and at most 1e12";
            keys.burst.require((1.0..=1e12).contains(&burst), must)?;
            LimitRule::TokenBucket(TokenBucket { per_second, burst })
        }
        LimitKind::Quota => {
            LimitRule::Quota(FixedWindow { limit: keys.limit.get()?, window: keys.window.get()? })
        }
        LimitKind::SlidingWindow => LimitRule::SlidingWindow(SlidingWindow {
            limit: keys.limit.get()?,
            window: keys.window.get()?,
        }),
        LimitKind::Concurrency => LimitRule::Concurrency(Concurrency { max: keys.max.get()? }),
        LimitKind::Adaptive => LimitRule::Adaptive(adaptive(keys)?),
        LimitKind::Spend => LimitRule::Spend(Spend { limit: keys.limit.get()? }),
        LimitKind::FailFirst => {
            let of_each_call = keys.key.optional()?.is_none_or(|key| key == LimitKey::Call);
            let fits = |attempts: &u32| !of_each_call || *attempts <= 254;
            let attempts = keys.attempts.checked(fits, "be at most 254 for each call")?;
            LimitRule::FailFirst(FailFirst { attempts, of_each_call })
        }
        LimitKind::NginxReq => {
            let rate = nginx::milli_rate(keys.rate.get()?).ok_or_else(|| {
                let help = "it takes a whole number a second or a minute: \"10r/s\", \"30r/m\"";
                keys.rate.error("nginx would reject this rate").help(help)
            })?;
            let (delay, nodelay) = (keys.delay.get()?, keys.nodelay.get()?);
            keys.delay.require(delay == 0 || !nodelay, "be left out beside `nodelay`")?;
            LimitRule::NginxReq(NginxReq {
                rate,
                burst: keys.burst.written().map_or(Ok(0), Count::read)?,
                delay: if nodelay { u32::MAX } else { delay },
                capacity: nginx::req_zone_capacity(zone()?, keys.key_bytes.get()?),
                fail_open: keys.fail_open.get()?,
            })
        }
        LimitKind::NginxConn => {
            let in_range = |max: &u32| (1..=65_535).contains(max);
            let max = keys.max.checked(in_range, "be from 1 to 65535, as in nginx")?;
            let capacity = nginx::conn_zone_capacity(zone()?, keys.key_bytes.get()?);
            LimitRule::NginxConn(NginxConn { max, capacity, fail_open: keys.fail_open.get()? })
        }
    })
}

/// The defaults are those of Netflix's AIMD limit and of Envoy's gradient controller.
fn adaptive(keys: &LimitKeys) -> Result<Adaptive> {
    // The keys of both are read, so that a variant or a sweep can change `algorithm` alone.
    let aimd = Aimd {
        slow_above: keys.slow_above.get()?,
        decrease_to: keys.decrease_to.checked(|share| *share < 1.0, "be under 100%")?,
    };
    let gradient = Gradient {
        tolerance: keys.tolerance.get()?,
        every: keys.every.get()?,
        measure_every: keys.measure_every.get()?,
    };
    let initial = keys.initial.get()?;
    let (algorithm, initial, usual_min, usual_max) = match keys.algorithm.get()? {
        AlgorithmKind::Aimd => (Algorithm::Aimd(aimd), initial, 20, 200),
        AlgorithmKind::Gradient => (Algorithm::Gradient(gradient), 0, 3, 1000),
    };
    let min = keys.min.optional()?;
    let max = keys.max.optional()?.unwrap_or(min.unwrap_or(0).max(usual_max));
    keys.max.require(max >= min.unwrap_or(1), "be at least 1, and at least `min`")?;
    let min = min.unwrap_or(max.min(usual_min));
    Ok(Adaptive { min, max, initial: initial.clamp(min, max), algorithm })
}
