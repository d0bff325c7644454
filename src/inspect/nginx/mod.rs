//! A scenario from an nginx configuration.
//!
//! Concrete requests are taken through the configuration as nginx would take them. Whatever is
//! assumed of them is noted, and whatever cannot be told is an error.

mod client;
mod content;
mod directive;
mod entry_point;
mod error;
mod handling;
mod limits;
mod loader;
mod lua;
mod notes;
mod phases;
mod proxy;
mod refusal;
mod regex;
mod request;
mod rewrite;
mod sampling;
mod scenario;
mod scope;
mod servers;
mod syntax;
mod tables;
mod template;
mod unmodelled;
mod upstream;
mod value;
mod variables;
mod zones;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

pub use self::error::Error;
use self::error::Result;
use self::handling::Handling;
use self::notes::Notes;
pub(crate) use self::notes::{Note, NoteKind};
use self::request::Files;
use self::sampling::{Sample, Sampler};
pub use self::scenario::Traffic;
use self::servers::Servers;
use self::variables::Definitions;

#[derive(Debug, Default)]
pub struct Options<'a> {
    pub server: Option<&'a str>,
    pub location: Option<&'a str>,
    /// Values for nginx's variables and for `${TEMPLATES}`.
    pub variables: &'a [(String, String)],
    /// Directives to leave out, by name or as `FILE:LINE`.
    pub ignored: &'a [String],
    /// Files that exist, and files or folders that do not, by path under the document root.
    pub existing: &'a [String],
    pub missing: &'a [String],
    pub traffic: Traffic,
}

#[derive(Debug)]
pub struct Import {
    pub scenario: String,
    /// The server and the locations that the request went through.
    pub route: String,
    pub limited: bool,
    pub notes: Vec<Note>,
    /// Directives on the way that do not bear on the result.
    pub ignored: BTreeSet<String>,
}

pub fn import(files: &[PathBuf], options: &Options) -> Result<Import> {
    let notes = Notes::default();
    let config = loader::load(files, options.variables, options.ignored, &notes)?;
    let (servers, definitions) =
        (Servers::new(&config.http), Definitions::new(&config.http, options.variables));
    let entry = entry_point::entry(&config.http, &servers, options.server, options.location)?;
    // What is missing from the server may be the cause of any later error.
    unmodelled::check(entry.scope.blocks())?;
    let server = entry_point::describe(entry.scope.server());
    let files = Files { existing: options.existing, missing: options.missing, ..Files::default() };
    let sampler = Sampler {
        entry,
        servers: &servers,
        definitions: &definitions,
        given: options.variables,
        files,
    };
    let Sample { handling, evaluator } = sampler.evaluate()?;
    unmodelled::check(&evaluator.blocks)?;
    check_fits_scenario(&handling, &evaluator.notes)?;
    notes.absorb(evaluator.notes);
    handling.limits().for_each(|limit| limits::explain(limit, options.traffic.clients, &notes));

    let in_force: Vec<_> = handling.limits().map(|limit| limit.source.line).collect();
    zones::note_problems(&config.http, &in_force, &notes);
    let ignored = unmodelled::note_omissions(&config, &evaluator.blocks, &notes);
    let mut locations: Vec<_> = handling.route.iter().filter_map(scope::Scope::location).collect();
    locations.dedup_by_key(|location| &location.place);
    let title = match locations.first() {
        Some(location) => format!("nginx, location {}", scope::written(location)),
        None => "nginx".into(),
    };
    let stops =
        locations.iter().map(|it| format!("location {} ({})", scope::written(it), it.place));
    let route = [server].into_iter().chain(stops).collect::<Vec<_>>().join(", then ");
    let notes = notes.sorted();
    Ok(Import {
        scenario: scenario::write(&handling, &title, &options.traffic, &notes),
        route,
        limited: handling.failure().is_none() && !handling.layers.is_empty(),
        notes,
        ignored,
    })
}

/// A scenario has requests that succeed unless a limit refuses them, or that all get one refusal.
fn check_fits_scenario(handling: &Handling, notes: &Notes) -> Result<()> {
    let mut zones = HashSet::new();
    if let Some(limit) =
        handling.limits().find(|it| !zones.insert(std::ptr::from_ref(it.source.zone)))
    {
        return Err(limit.source.line.not_understood("the request draws on this zone twice"));
    }
    // A hop answers 502 when a connection behind it closes, and a disguised refusal needs a hop.
    let is_disguised = handling.limits().any(|limit| limit.refusal.status < 300);
    let mut behind_hop = handling.layers.iter().skip(usize::from(!is_disguised)).flatten();
    if let Some(limit) = behind_hop.find(|limit| limit.refusal.status == refusal::CLOSE) {
        let why = "this closes the connection, which a scenario cannot show beside the request's other limits";
        return Err(limit.source.line.not_understood(why));
    }
    let Some(reply) = handling.failure() else { return Ok(()) };
    let assumed: BTreeSet<String> = (notes.sorted().into_iter())
        .filter_map(|note| (note.kind == NoteKind::Assumed).then_some(note.text))
        .collect();
    // A request that is turned away for what it was assumed to be like is not the one to rehearse.
    let is_refusal =
        matches!(reply.status, 429 | 500..600) || reply.status >= 400 && assumed.is_empty();
    if is_refusal && handling.limits().all(|limit| limit.refusal == reply) {
        return Ok(());
    }
    Err(Error::NoSuccess {
        at: handling.cause.at(),
        status: reply.status,
        assumed: Vec::from_iter(assumed),
    })
}
