//! `uses.NAME`: an edge from a service to one that it calls.

use strum::VariantNames;

use super::budget::Owner;
use super::protection::{BreakerKeys, breaker};
use super::requests::Kinds;
use super::retry::{RetryingKeys, bounded_call_policy};
use crate::model::settings::{CallPolicy, EdgeSpec, OnFailure, Trigger};
use crate::scenario::bounds;
use crate::scenario::error::Result;
use crate::scenario::field::{KeyType, keys};
use crate::scenario::key_types::*;
use crate::scenario::tree::{Entry, Node};
use crate::units::ServiceId;

pub type Uses = Named<EdgeKeys, { bounds::EDGES }>;

keys! {
    EdgeKeys("edge", Role::Plain) {
        to: String, "The service that it calls. By default, the one with the name of this table";
        on: Choice<On> = "request", "What leads to the call: any request, one that misses the cache, or the start of an instance";
        requests: List<Node>, "The kinds of request that need it. By default all do";
        request: Node, "`startup`: the kind of request that it sends. By default it has none";
        share: Fraction = "100%", "The share of those requests that need it. A retry needs what its first try needed";
        times: OneTo<{ bounds::COPIES }> = "1", "Repeats, one after another. A failure ends them";
        fanout: OneTo<{ bounds::COPIES }> = "1", "Copies at once. Each is balanced and retried on its own, and all are waited for";
        parallel: bool = "false", "Whether it starts together with the entry before it";
        pool: Size = "unlimited", "Connections for each calling instance. One is held for one try, and waited for in order";
        pool_timeout: TimeLimit, "How long a call waits for a connection. It then fails, and is not retried";
        latency: Dist = "0s", "The one-way delay";
        timeout: TimeLimit, "How long it waits for one try, from when that is sent";
        deadline: TimeLimit, "How long a call may take, with its tries and all its waits";
        on_failure: OnFailure = "500", "What the caller does when the call fails. It answers with this status; or with `pass` relays the status and the hints; or with `ignore` goes on";
        breaker: Table<BreakerKeys>, "A circuit breaker";
        retrying: RetryingKeys;
    }
}

choices! {
    On { Request, CacheMiss, Startup }
    FailureKind { Pass, Ignore }
}

key_types! {
    OnFailure(Shape::Form(FailureKind::VARIANTS)) -> Self = |entry| on_failure(entry);
}

/// `services` are the names of all that can be called.
pub fn edge(keys: &EdgeKeys, services: &[(String, ServiceId)], kinds: &Kinds) -> Result<EdgeSpec> {
    let name = keys.table.name.clone();
    let to = keys.to.optional()?.unwrap_or_else(|| name.clone());
    let (_, to) = *services.iter().find(|service| service.0 == to).ok_or_else(|| {
        let error = keys.to.error(format!("there is no service named `{to}`"));
        match &services[1..] {
            [] => error.help(format!("declare it, with a table [services.{to}]")),
            others => error.suggest(&to, others.iter().map(|service| service.0.as_str())),
        }
    })?;
    let on = match keys.on.get()? {
        On::Request => Trigger::Request,
        On::CacheMiss => Trigger::CacheMiss,
        On::Startup => Trigger::Startup(kinds.one(&keys.request)?),
    };
    match on {
        Trigger::Startup(_) => {
            let must = "be left out of a start-up call, which no request leads to";
            keys.requests.require(!keys.requests.is_set(), must)?
        }
        Trigger::Request | Trigger::CacheMiss => {
            let must =
                "be left out, unless on = \"startup\". `requests` lists the kinds that need a call";
            keys.request.require(!keys.request.is_set(), must)?
        }
    }
    let call = CallPolicy {
        breaker: keys.breaker.map(|keys| breaker(keys, Owner::Service))?,
        ..bounded_call_policy(&keys.retrying, &keys.timeout, &keys.deadline, Owner::Service)?
    };
    Ok(EdgeSpec {
        name,
        on,
        kinds: kinds.some(&keys.requests)?,
        share: keys.share.get()?,
        times: keys.times.get()?,
        fanout: keys.fanout.get()?,
        parallel: keys.parallel.get()?,
        pool: keys.pool.checked(|pool| pool.0 > 0, "be at least 1")?,
        pool_timeout: keys.pool_timeout.get()?,
        latency: keys.latency.get()?,
        on_failure: keys.on_failure.get()?,
        ..EdgeSpec::proxy(to, call)
    })
}

fn on_failure(entry: &Entry) -> Result<OnFailure> {
    let text = entry.node.text()?;
    Ok(match variant_named(text) {
        Some(FailureKind::Pass) => OnFailure::Pass,
        Some(FailureKind::Ignore) => OnFailure::Ignore,
        None if text.trim().starts_with(|c: char| c.is_ascii_digit()) => {
            OnFailure::Status(Status::read(entry)?)
        }
        None => {
            let error =
                entry.node.place.error(format!("`{text}` is not a status or one of the choices"));
            return Err(error.help("use \"pass\", \"ignore\" or a status such as 503"));
        }
    })
}
