//! The methods and paths that a trace's rows carry.

use http::Method;

use crate::engine::live::http::{Request, RequestParts};
use crate::model::settings::{Arrival, GroupSpec, Trace};
use crate::scenario::template::check_path;
use crate::units::text::seconds;

fn method(text: &str) -> Option<Method> {
    text.parse().ok().filter(|method| method != Method::CONNECT)
}

pub fn has_paths(group: &GroupSpec) -> bool {
    matches!(&group.arrival, Arrival::Trace(it) if it.requests.iter().any(|it| it.line.is_some()))
}

/// Refuses a trace with a row that cannot be sent. It names the row by its time, and quotes nothing.
pub fn check(group: &GroupSpec) -> Result<(), String> {
    let Arrival::Trace(trace) = &group.arrival else { return Ok(()) };
    for (row, (at, _)) in trace.calls.iter().enumerate() {
        let Some((verb, path)) = line(trace, row) else { continue };
        let checked = check_path(path).map_err(|why| format!("its path {why}"));
        let unfit = || "its method is not one that can fetch a URL".to_string();
        checked.and(method(verb).ok_or_else(unfit)).map_err(|why| {
            format!(
                "the trace of `{}` has a call at {} that cannot be sent: {why}",
                group.name,
                seconds(at.secs())
            )
        })?;
    }
    Ok(())
}

fn line(trace: &Trace, row: usize) -> Option<(&str, &str)> {
    trace.request(row)?.line.as_ref().map(|(method, path)| (method.as_str(), path.expose()))
}

/// The request of a row's kind, with the row's own method and path if it has them.
#[cold]
pub fn request(
    group: &GroupSpec,
    row: u32,
    target: &RequestParts,
    of_kind: &Request,
) -> Option<Request> {
    let Arrival::Trace(trace) = &group.arrival else { return None };
    let (verb, path) = line(trace, row as usize)?;
    Some(of_kind.aimed_at(method(verb)?, &target.joined(path)))
}
