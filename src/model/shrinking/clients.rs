//! Fewer clients, each of which does what a real one does.

use std::sync::Arc;

use super::amounts::{Divisors, Rounding, burst, count, shrink_call};
use crate::model::settings::{Arrival, Settings, Trace, TraceRequest};
use crate::policy::throttle::ThrottleRule;

/// Each real trace with its copy, since every phase has the same ones.
pub type Traces = Vec<(Arc<Trace>, Arc<Trace>)>;

/// Returns, for each group, the divisor of one client's load. It is 1 unless the group is too small
/// to divide, and NaN where the copy's clients are unlike the real ones.
pub fn shrink(
    settings: &mut Settings,
    divisor: f64,
    traces: &mut Traces,
    rounding: &Rounding,
) -> Vec<f64> {
    let all = settings.client_count() as f64 / divisor;
    let mut per_client = Vec::new();
    for group in &mut settings.groups {
        let exact = f64::from(group.count) / divisor;
        group.count = count(group.count, divisor);
        let each = match &mut group.arrival {
            Arrival::Poisson { per_second } | Arrival::Constant { per_second } => {
                *per_second /= divisor;
                f64::from(group.count.max(1)) / exact.max(1.0 / divisor)
            }
            Arrival::Trace(trace) => {
                if !traces.iter().any(|known| Arc::ptr_eq(&known.0, trace)) {
                    let thinned = thinned(trace, divisor as usize, group.count);
                    traces.push((Arc::clone(trace), Arc::new(thinned)));
                }
                let known = traces.iter().find(|known| Arc::ptr_eq(&known.0, trace));
                *trace = Arc::clone(&known.expect("it was just added").1);
                f64::NAN
            }
            // The load follows from the number of clients.
            _ => {
                rounding.note(all, all + f64::from(group.count) - exact);
                1.0
            }
        };
        let divisors = Divisors { shared: divisor, each: if each.is_nan() { 1.0 } else { each } };
        shrink_call(&mut group.call, divisors);
        if let Some(cap) = &mut group.in_flight {
            rounding.cap(&mut cap.max, divisors.of(cap.scope));
        }
        if let Some(throttle) = &mut group.throttle {
            let divisor = divisors.of(throttle.scope);
            match &mut throttle.rule {
                ThrottleRule::Rate { gap, burst: calls } => {
                    (*gap, *calls) = (gap.scaled(divisor), burst(*calls, divisor));
                }
                ThrottleRule::CostRate { per_second, burst } => {
                    (*per_second, *burst) = (*per_second / divisor, count(*burst, divisor));
                }
                ThrottleRule::Adaptive { .. } => {}
            }
        }
        per_client.push(each);
    }
    per_client
}

/// Every so-manieth call. A copy is only simulated, so it needs no keys or paths.
fn thinned(trace: &Trace, every: usize, clients: u32) -> Trace {
    let calls = trace.calls.iter().step_by(every).map(|(at, client)| (*at, client % clients));
    let kinds = trace.request_of.iter().step_by(every).map(|it| trace.requests[*it as usize].kind);
    let requests: Vec<_> = kinds.map(|kind| TraceRequest { kind, line: None }).collect();
    let request_of = (0..requests.len() as u32).collect();
    Trace { calls: calls.collect(), requests, request_of, ..Trace::default() }
}
