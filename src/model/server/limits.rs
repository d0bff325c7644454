//! The chain of limits at each service, applied in order.
//!
//! A limit keeps its state while events change its numbers, and while they take it away.

use std::mem::discriminant;

use rustc_hash::FxHashMap;

use super::capacity::Part;
use super::demand::Demand;
use super::job::{HeldPermit, Job, Stage};
use super::tally::{LimitCount, ServerTally};
use crate::model::request::{NONE, Request};
use crate::model::settings::{Priority, ServiceSpec, Settings};
use crate::policy::limit::{
    AnyLimiter, Decision, Ended, LimitKey, LimitSpec, Permit, Properties, Query, StateKey, Unit,
};
use crate::policy::nginx;
use crate::policy::outcome::Outcome;
use crate::policy::refusal::{HintFormat, RetryAfter};
use crate::policy::reply::{
    Dialect, ErrorCode, ErrorSource, Hint, HintForm, HintHeader, Layer, Quota, Reply,
};
use crate::policy::spread::Spreader;
use crate::units::{Nanos, Purpose, ServiceId};

#[derive(Debug)]
struct Limit {
    spec: LimitSpec,
    properties: Properties,
    limiter: AnyLimiter,
    service: ServiceId,
    layer: Layer,
    /// How long a request that it admits takes, on average.
    latency: Nanos,
    /// By kind of request. Empty unless it sheds by priority.
    priorities: Vec<Priority>,
    spreaders: FxHashMap<u64, Spreader>,
    count: LimitCount,
}

/// One place in a chain.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    limit: u16,
    /// Some steps are committed together, once all have admitted a request. This many of them
    /// come after this one.
    together: u16,
    /// If it is the last of such steps, how many they are.
    commits: u16,
}

/// How a job fares in a chain.
#[derive(Debug)]
pub enum Admission {
    Admitted,
    /// It waits, and then goes on from step `next`.
    Delayed {
        until: Nanos,
        next: u16,
    },
    Refused(Denial),
}

/// A limit's refusal, before it is made into a reply.
#[derive(Clone, Copy, Debug)]
pub struct Denial {
    limit: u16,
    key: u64,
    reset_after: Nanos,
}

/// A service's shared limits, and those that each of its instances keeps.
#[derive(Debug, Default)]
pub struct Chains {
    pub front: Vec<Step>,
    pub instance: Vec<Step>,
}

/// The limits of all services.
#[derive(Debug, Default)]
pub struct Limits {
    limits: Vec<Limit>,
}

impl Limits {
    pub fn configure(
        &mut self,
        settings: &Settings,
        index: ServiceId,
        demand: &Demand,
        now: Nanos,
    ) -> Chains {
        let service = &settings.services[index];
        let mut chain = |per_replica| {
            let specs = service.limits.iter().filter(|spec| spec.per_replica == per_replica);
            let specs = nginx::in_order(specs);
            let mut charged = 0;
            let step = |(place, spec): (usize, &&LimitSpec)| {
                let id = self.find_or_add(service, index, spec);
                let limit = &mut self.limits[id];
                (limit.spec, limit.properties) = ((*spec).clone(), spec.rule.properties(spec.key));
                limit.latency = demand.latency(service, index, spec.kinds.as_deref());
                let kinds = settings.kinds.iter().filter(|_| spec.shed_by_priority);
                limit.priorities = kinds.map(|kind| kind.priority).collect();
                limit.limiter.configure(&spec.rule, now);
                let left = nginx::charged_together(&specs[place..]) as u16;
                charged += u16::from(left > 0);
                let commits = if left == 1 { std::mem::take(&mut charged) } else { 0 };
                Step { limit: id as u16, together: left.saturating_sub(1), commits }
            };
            specs.iter().enumerate().map(step).collect()
        };
        Chains { front: chain(false), instance: chain(true) }
    }

    fn find_or_add(&mut self, service: &ServiceSpec, index: ServiceId, spec: &LimitSpec) -> usize {
        let shape =
            |spec: &LimitSpec| (discriminant(&spec.rule), spec.key, spec.unit, spec.per_replica);
        let known = self.limits.iter().position(|limit| {
            limit.service == index
                && limit.spec.name == spec.name
                && shape(&limit.spec) == shape(spec)
        });
        known.unwrap_or_else(|| {
            self.limits.push(Limit {
                spec: spec.clone(),
                properties: spec.rule.properties(spec.key),
                limiter: spec.rule.start(),
                service: index,
                layer: service
                    .layer(index, if spec.per_replica { Layer::Backend } else { Layer::Origin }),
                latency: Nanos::ZERO,
                priorities: Vec::new(),
                spreaders: FxHashMap::default(),
                count: LimitCount {
                    path: service.limit_keys(spec).join("."),
                    ..LimitCount::default()
                },
            });
            self.limits.len() - 1
        })
    }

    /// Takes a job through the chain of its stage, starting at step `from`.
    #[inline]
    pub fn admit(
        &mut self,
        chains: &Chains,
        job: &mut Job,
        from: u16,
        now: Nanos,
        tally: &mut ServerTally,
    ) -> Admission {
        let steps = if job.stage == Stage::Instance { &chains.instance } else { &chains.front };
        let mut next = usize::from(from);
        while let Some(step) = steps.get(next) {
            next += 1;
            let limit = &self.limits[usize::from(step.limit)];
            if let Some(key) = limit.state_key(&job.request, job.instance)
                && let Decision { admitted: false, reset_after, .. } =
                    self.decide(step.limit, key, job, now)
            {
                if !self.limits[usize::from(step.limit)].spec.dry_run {
                    let denial = Denial { limit: step.limit, key: key.key, reset_after };
                    return Admission::Refused(denial);
                }
                tally.dry_run_refusals += 1;
                next += usize::from(step.together);
            } else if step.commits > 0
                && let Some(delay) =
                    self.commit(&steps[next - usize::from(step.commits)..next], job, now)
            {
                tally.delayed += 1;
                return Admission::Delayed { until: now + delay, next: next as u16 };
            }
        }
        Admission::Admitted
    }

    #[inline(always)]
    fn decide(&mut self, id: u16, key: StateKey, job: &mut Job, now: Nanos) -> Decision {
        let decision = self.limits[usize::from(id)].admit(id, key, job, now);
        let limit = &self.limits[usize::from(id)];
        // Of several limits, the headers describe the one with room for the fewest such requests.
        let room = |id: u16, remaining: u32| {
            let cost = self.limits[usize::from(id)].cost(&job.request);
            cost.map_or(remaining, |cost| remaining.checked_div(cost).unwrap_or(u32::MAX))
        };
        let is_nearest =
            |shown: Quota| room(id, decision.remaining) <= room(shown.limit_id, shown.remaining);
        if let Some(dialect) = limit.spec.headers
            && job.quota.is_none_or(|(shown, _)| is_nearest(shown))
        {
            job.quota = Some(limit.headers(dialect, id, decision, now));
        }
        decision
    }

    /// Charges a job that these steps have all admitted, and gives its longest delay.
    #[inline(never)]
    fn commit(&mut self, steps: &[Step], job: &Job, now: Nanos) -> Option<Nanos> {
        steps.iter().filter_map(|step| self.limits[usize::from(step.limit)].commit(job, now)).max()
    }

    #[inline]
    pub fn refusal(&mut self, denial: Denial, request: &Request, now: Nanos) -> Reply {
        self.limits[usize::from(denial.limit)].refuse(denial, request, now)
    }

    /// Gives back the permits of a job whose work has ended in `outcome`.
    #[inline]
    pub fn complete(&mut self, job: &mut Job, outcome: Outcome, now: Nanos) {
        for held in job.permits.drain(..) {
            self.limits[usize::from(held.limit)].give_back(&held, outcome, now);
        }
    }

    /// Gives back the permits that last only as long as the caller waits.
    pub fn caller_left(&mut self, job: &mut Job, now: Nanos) {
        job.permits.retain(|held| {
            let limit = &mut self.limits[usize::from(held.limit)];
            let ends = limit.properties.permit == Permit::UntilCallerLeaves;
            if ends {
                limit.give_back(held, Outcome::Reset, now);
            }
            !ends
        });
    }

    pub fn prefetch(&self, clients: &[u32]) {
        let by_client = self.limits.iter().filter(|limit| limit.spec.key == LimitKey::Client);
        by_client.for_each(|limit| limit.limiter.prefetch(clients));
    }

    pub fn forget(&mut self, client: u32, replicas: impl Fn(ServiceId) -> u32) {
        for limit in self.limits.iter_mut().filter(|limit| limit.spec.key == LimitKey::Client) {
            for replica in 0..if limit.spec.per_replica { replicas(limit.service) } else { 1 } {
                let key = limit.spec.state_key(0, client, replica);
                limit.limiter.forget(key);
                limit.spreaders.remove(&key.key);
            }
        }
    }

    /// Where the first limit of a service that moves stands now.
    pub fn level(&self, chains: &Chains) -> Option<f64> {
        let mut steps = chains.front.iter().chain(&chains.instance);
        steps.find_map(|step| self.limits[usize::from(step.limit)].limiter.level())
    }

    pub fn name(&self, id: u16) -> &str {
        &self.limits[usize::from(id)].spec.name
    }

    pub fn evictions(&self, service: ServiceId) -> u64 {
        let own = self.limits.iter().filter(|limit| limit.service == service);
        own.map(|limit| limit.count.evictions).sum()
    }

    /// The requests that the limits of one part of a service have refused or delayed.
    pub fn held_up(&self, service: ServiceId, part: Part) -> u64 {
        let own = self.limits.iter().filter(|limit| {
            (limit.service, Part::of_limit(&limit.spec)) == (service, part) && !limit.spec.dry_run
        });
        own.map(|limit| limit.count.refused + limit.count.delayed).sum()
    }

    pub fn counts(&self) -> impl Iterator<Item = &LimitCount> {
        self.limits.iter().map(|limit| &limit.count)
    }
}

impl Limit {
    /// Whose allowance the request draws on, if the limit applies to it.
    #[inline(always)]
    fn state_key(&self, request: &Request, replica: u32) -> Option<StateKey> {
        let spec = &self.spec;
        let leaves_out =
            |some: &Option<Vec<u8>>, one| some.as_ref().is_some_and(|it| !it.contains(one));
        // A start-up call belongs to no client.
        let has_no_key = spec.key != LimitKey::Global
            && (request.group == NONE
                || (request.keyless
                    && spec.key == LimitKey::Client
                    && self.properties.skips_empty_key));
        let exempt = leaves_out(&spec.groups, &request.group)
            || leaves_out(&spec.kinds, &request.kind)
            || has_no_key;
        (!exempt).then(|| spec.state_key(request.group, request.client, replica))
    }

    #[inline(always)]
    fn admit(&mut self, id: u16, key: StateKey, job: &mut Job, now: Nanos) -> Decision {
        let has_headers = self.spec.headers.is_some();
        let hints_at_reset =
            matches!(self.spec.refusal.retry_after, RetryAfter::AtReset | RetryAfter::Spread);
        let priority =
            self.priorities.get(usize::from(job.request.kind)).copied().unwrap_or_default();
        let cost = self.cost(&job.request);
        let mut decision = self.limiter.admit(Query {
            cost,
            priority,
            attempt: job.request.attempt,
            key,
            now,
            detail_if_admitted: has_headers,
            detail_if_refused: has_headers || hints_at_reset,
        });
        self.count.seen += 1;
        self.count.refused += u64::from(!decision.admitted);
        self.count.evictions += u64::from(decision.evictions);
        if decision.admitted && self.properties.permit != Permit::None {
            job.permits.push(HeldPermit { limit: id, key, priority, since: now });
        }
        if let Some(cost) = cost {
            self.count_cost(cost, &mut decision);
        }
        decision
    }

    /// Absent where it counts requests.
    #[inline(always)]
    fn cost(&self, request: &Request) -> Option<u32> {
        (self.spec.unit == Unit::Cost).then_some(request.cost)
    }

    fn never_fits(&self, cost: u32) -> bool {
        cost > self.properties.allowance.0
    }

    #[inline(never)]
    fn count_cost(&mut self, cost: u32, decision: &mut Decision) {
        let (never_fits, count) = (self.never_fits(cost), self.count.cost.get_or_insert_default());
        if decision.admitted {
            count.admitted += u64::from(cost);
        } else if never_fits {
            decision.reset_after = Nanos::NEVER;
            count.too_large += 1;
            if cost > count.largest {
                (count.largest, count.allowance) = (cost, self.properties.allowance.0);
            }
        }
    }

    #[inline]
    fn give_back(&mut self, held: &HeldPermit, outcome: Outcome, now: Nanos) {
        let HeldPermit { key, priority, since, .. } = *held;
        self.limiter.on_complete(Ended { key, priority, latency: now - since, outcome, now });
    }

    fn headers(
        &self,
        dialect: Dialect,
        limit_id: u16,
        Decision { remaining, reset_after, .. }: Decision,
        now: Nanos,
    ) -> (Quota, Option<Hint>) {
        let (limit, window) = self.properties.allowance;
        let window_secs = u32::try_from(window.ceil_secs()).unwrap_or(0);
        let (header, form, value) = match dialect {
            Dialect::XRateLimit => (HintHeader::XRateLimitReset, HintForm::Date, now + reset_after),
            Dialect::Ietf => (HintHeader::RateLimit, HintForm::Whole, reset_after),
        };
        let reset = (reset_after != Nanos::NEVER && !reset_after.is_zero())
            .then(|| Hint::new(header, form, value.ceil_to(Nanos::SECOND)));
        (Quota { dialect, limit_id, limit, remaining, window_secs }, reset)
    }

    /// Charges the job, and gives its delay if it has one.
    #[inline]
    fn commit(&mut self, job: &Job, now: Nanos) -> Option<Nanos> {
        let delay = self.limiter.commit(self.state_key(&job.request, job.instance)?, now);
        self.count.delayed += u64::from(!delay.is_zero());
        (!delay.is_zero() && !self.spec.dry_run).then_some(delay)
    }

    #[inline]
    fn refuse(
        &mut self,
        Denial { key, reset_after, .. }: Denial,
        request: &Request,
        now: Nanos,
    ) -> Reply {
        let (rule, refusal) = (&self.spec.rule, &self.spec.refusal);
        let cost = self.cost(request);
        let is_too_large = cost.is_some_and(|cost| self.never_fits(cost));
        let code = if is_too_large { ErrorCode::TooLarge } else { self.properties.code };
        refusal.reply(
            ErrorSource { code, layer: self.layer },
            now,
            reset_after,
            request.rng,
            || {
                rule.capacity(self.latency).map_or(Nanos::NEVER, |capacity| {
                    let spreader = self.spreaders.entry(key).or_default();
                    let rng = request.rng.on(Purpose::Hint);
                    // Unequal costs fill no whole seconds, so each gets its exact turn, rounded up later.
                    let (capacity, format) = match cost {
                        Some(cost) => (capacity.scaled(1.0 / f64::from(cost)), HintFormat::Millis),
                        None => (capacity, refusal.format),
                    };
                    spreader.reserve(capacity, format, now, reset_after, rng)
                })
            },
        )
    }
}
