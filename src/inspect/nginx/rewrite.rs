//! nginx's rewrite module: `set`, `if`, `rewrite`, `break` and `return`.

use std::ops::ControlFlow;

use super::content;
use super::directive::Directive;
use super::error::Result;
use super::regex::Case;
use super::request::{End, Request, Step};

pub const REDIRECTS: [u16; 5] = [301, 302, 303, 307, 308];

/// How a block's directives leave the request.
#[derive(Clone, Copy)]
pub enum Rewritten<'a> {
    /// It stays in its location.
    Stays,
    /// Its location is to be found again.
    Moves,
    Answered(Step<'a>),
}

pub fn run<'a>(request: &mut Request<'a>, block: &'a Directive) -> Result<Rewritten<'a>> {
    let mut result = Rewritten::Stays;
    _ = run_lines(request, block, &mut result)?;
    Ok(result)
}

fn run_lines<'a>(
    request: &mut Request<'a>,
    block: &'a Directive,
    result: &mut Rewritten<'a>,
) -> Result<ControlFlow<()>> {
    for line in &block.children {
        match line.name.as_str() {
            "set" => {
                let value = request.variables.expand(line.arg(1));
                request.path_changed |= line.arg(0) == "$args";
                request.variables.set(line.arg(0), value);
            }
            name if name.starts_with("set_by_lua") => request.variables.set_unknown(line.arg(0)),
            "if" if holds(request, line)? => {
                // Only the last `if` that holds has its settings in force.
                if block.name == "location" {
                    request.enter(request.scope.at_location().inside(line));
                }
                if run_lines(request, line, result)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            "rewrite" if matches(request, line, line.arg(0), Case::Sensitive, "$uri")? => {
                request.notes.modelled(line, "followed");
                *result = rewrite(request, line)?;
                if !line.arg(2).is_empty() || matches!(result, Rewritten::Answered(_)) {
                    return Ok(ControlFlow::Break(()));
                }
            }
            "break" => {
                request.path_fits_location &= !matches!(result, Rewritten::Moves);
                *result = Rewritten::Stays;
                return Ok(ControlFlow::Break(()));
            }
            "return" => {
                *result = Rewritten::Answered(answer(request, line)?);
                return Ok(ControlFlow::Break(()));
            }
            _ => {}
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn is_url(target: &str) -> bool {
    ["http://", "https://", "$scheme"].iter().any(|start| target.starts_with(start))
}

fn answer<'a>(request: &mut Request<'a>, line: &'a Directive) -> Result<Step<'a>> {
    let status = match line.arg(0).parse() {
        Ok(status) => status,
        Err(_) if is_url(line.arg(0)) => 302,
        Err(_) => return Err(line.error("nginx would reject this: it takes a status or a URL")),
    };
    request.notes.modelled(line, format!("answers {status}"));
    if REDIRECTS.contains(&status) || status >= 400 && line.arg(1).is_empty() {
        return Ok(request.raise(line, status));
    }
    request.cause = line;
    Ok(Step::End(End::Send(status)))
}

fn rewrite<'a>(request: &mut Request<'a>, line: &'a Directive) -> Result<Rewritten<'a>> {
    let (target, flag) = (line.arg(1), line.arg(2));
    if is_url(target) || matches!(flag, "redirect" | "permanent") {
        let status = if flag == "permanent" { 301 } else { 302 };
        return Ok(Rewritten::Answered(request.raise(line, status)));
    }
    // A last `?` drops the request's own arguments.
    let dropping = target.strip_suffix('?');
    let target = dropping.unwrap_or(target);
    let (path, args) =
        target.split_once('?').map_or((target, None), |(path, args)| (path, Some(args)));
    let path = request.read(line, path);
    let old = if dropping.is_some() { "".into() } else { request.variables.get("args") };
    let args = match args.map(|args| request.variables.expand(args)) {
        Some(new) if old.text() == Some("") => new,
        Some(new) => new.followed_by("&".into()).followed_by(old),
        None => old,
    };
    request.variables.set("args", args);
    if path.text() == Some("") {
        return Ok(Rewritten::Answered(request.raise(line, 500)));
    }
    if flag != "break" {
        path.known(line)?;
    }
    request.set_path(path);
    request.path_fits_location &= flag != "break";
    Ok(if flag == "break" { Rewritten::Stays } else { Rewritten::Moves })
}

/// Tries a regular expression. Whether it matches or not, it replaces `$1` and the rest.
fn matches(
    request: &mut Request,
    line: &Directive,
    regex: &str,
    case: Case,
    subject: &str,
) -> Result<bool> {
    let subject = match line.name.as_str() {
        "if" => request.read(line, subject),
        _ => request.variables.expand(subject),
    };
    let found = request.variables.definitions.regexes.search(regex, case, subject.known(line)?);
    let found =
        found.map_err(|_| line.not_understood("cannot tell whether this expression matches"))?;
    request.variables.clear_groups();
    Ok(found.inspect(|captures| request.variables.capture(captures, &subject)).is_some())
}

fn holds<'a>(request: &mut Request<'a>, line: &'a Directive) -> Result<bool> {
    let mut words: Vec<&str> = line.args.iter().map(String::as_str).collect();
    if let Some(first) = words.first_mut() {
        *first = first.strip_prefix('(').unwrap_or(first);
    }
    match words.pop().map(|last| last.strip_suffix(')').unwrap_or(last)) {
        Some("") | None => {}
        Some(last) => words.push(last),
    }
    let verdict = match *words.strip_prefix(&[""]).unwrap_or(&words) {
        [variable] => !matches!(request.read(line, variable).known(line)?, "" | "0"),
        [variable, sign @ ("=" | "!="), other] => {
            let (left, right) = (request.read(line, variable), request.read(line, other));
            (left.known(line)? == right.known(line)?) == (sign == "=")
        }
        [variable, sign @ ("~" | "~*" | "!~" | "!~*"), regex] => {
            matches(request, line, regex, Case::of_operator(sign), variable)?
                != sign.starts_with('!')
        }
        [test, path] if matches!(test.trim_start_matches('!'), "-f" | "-d" | "-e" | "-x") => {
            content::passes_test(request, line, test.trim_start_matches('!'), path)
                != test.starts_with('!')
        }
        _ => return Err(line.not_understood("cannot read this condition")),
    };
    request.notes.modelled(line, format!("its condition is {verdict}"));
    Ok(verdict)
}
