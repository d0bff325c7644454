//! `herdsim import`.

use std::path::{Path, PathBuf};

use super::common::or_stdin;
use super::exit::{BadInput, CommandResult, Exit, notify, print};
use super::import_log;
use crate::inspect::nginx::{self, Import, NoteKind, Traffic};
use crate::scenario::{Overrides, Scenario, bounds, text, trace};
use crate::units::text::printable;

/// Make a scenario from an nginx configuration, or a trace from an access log
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  herdsim import nginx /etc/nginx/nginx.conf > edge.toml\n  \
                        herdsim import access-log access.log > monday.csv")]
pub struct Args {
    #[command(subcommand)]
    source: Source,
}

#[derive(Debug, clap::Subcommand)]
enum Source {
    Nginx(NginxArgs),
    AccessLog(import_log::Args),
}

/// Print a scenario with the limits of one nginx server and location
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  \
    nginx -T | herdsim import nginx - --server api.example.com --location /v1/orders > edge.toml")]
struct NginxArgs {
    /// A whole configuration, the output of `nginx -T`, or fragments; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// NAME, NAME:PORT, PORT or #N [default: the only one with limits]
    #[arg(long)]
    server: Option<String>,
    /// A request's path, or a location as written, such as '~ \.php$' [default: the only one with limits]
    #[arg(long)]
    location: Option<String>,
    /// The value of a variable or a ${TEMPLATE}, such as request_method=POST; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// A file that exists on the server, by its path under the document root; may be repeated
    #[arg(long, value_name = "PATH", value_parser = under_root)]
    exists: Vec<String>,
    /// A file that does not exist, or a folder that holds only what --exists names; may be repeated
    #[arg(long, value_name = "PATH", value_parser = under_root)]
    missing: Vec<String>,
    /// Import as if a directive were not there, by its name or as FILE:LINE; may be repeated
    #[arg(long, value_name = "DIRECTIVE")]
    ignore: Vec<String>,
    /// Clients in the scenario, which the zones must have room for
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=bounds::CLIENTS))]
    clients: u64,
    /// Replay this trace in place of stand-in clients. Save the scenario in the current folder
    #[arg(long, value_name = "FILE", conflicts_with = "clients")]
    trace: Option<String>,
}

pub fn main(args: &Args) -> CommandResult {
    match &args.source {
        Source::Nginx(args) => import_nginx(args),
        Source::AccessLog(args) => import_log::main(args),
    }
}

fn import_nginx(args: &NginxArgs) -> CommandResult {
    let assignment = |text: &String| {
        let (name, value) = text.split_once('=')?;
        Some((name.trim_matches(['$', '{', '}']).to_string(), value.to_string()))
    };
    let variables: Vec<_> = (args.variables.iter().map(assignment).collect::<Option<_>>())
        .ok_or_else(|| BadInput("--var takes NAME=VALUE".into()))?;
    let options = nginx::Options {
        server: args.server.as_deref(),
        location: args.location.as_deref(),
        variables: &variables,
        ignored: &args.ignore,
        existing: &args.exists,
        missing: &args.missing,
        traffic: traffic(args).map_err(BadInput)?,
    };
    let files: Vec<PathBuf> = args.files.iter().map(|file| or_stdin(file)).collect();
    let import = nginx::import(&files, &options).map_err(|error| BadInput(error.to_string()))?;
    // A configuration can pass a scenario's bounds, and that is better told now.
    Scenario::parse("imported.toml", &import.scenario, PathBuf::new())?
        .resolve(&[], &Overrides::default())?;
    print(&import.scenario)?;
    describe_import(&import).iter().for_each(|line| notify(printable(line)));
    Ok(Exit::Done)
}

/// nginx's paths start with a slash, so one without would match nothing.
fn under_root(path: &str) -> Result<String, std::convert::Infallible> {
    Ok(format!("/{}", path.trim_start_matches("./").trim_start_matches('/')))
}

fn traffic(args: &NginxArgs) -> Result<Traffic, String> {
    let Some(file) = &args.trace else { return Ok(Traffic { clients: args.clients, trace: None }) };
    let trace = trace::parse(&text::read(Path::new(file), bounds::TRACE_BYTES)?)
        .map_err(|why| format!("{file}: {why}"))?;
    let last = trace.calls.last().map(|call| call.0).unwrap_or_default();
    Ok(Traffic { clients: trace.clients().into(), trace: Some((file.clone(), last)) })
}

fn describe_import(import: &Import) -> Vec<String> {
    let mut lines = vec![format!("Imported: {}", import.route)];
    for kind in [NoteKind::Modelled, NoteKind::Assumed, NoteKind::Approximated, NoteKind::Trap] {
        let mut notes = import.notes.iter().filter(|note| note.kind == kind).peekable();
        lines.extend(notes.peek().map(|_| format!("{}:", kind.heading())));
        lines.extend(notes.map(|note| format!("  {} {}: {}", note.place, note.subject, note.text)));
    }
    if !import.ignored.is_empty() {
        let names: Vec<&str> = import.ignored.iter().map(String::as_str).collect();
        lines.push(format!("Ignored: {}", names.join(", ")));
    }
    if !import.limited {
        let warning = "warning: no limit applies to these requests, so the scenario has none.";
        let is_assumed = import.notes.iter().any(|note| note.kind == NoteKind::Assumed);
        lines
            .push(format!("{warning}{}", if is_assumed { " Check what was assumed." } else { "" }));
    }
    lines
}
