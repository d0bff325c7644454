//! `herdsim import access-log`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use super::common::or_stdin;
use super::exit::{BadInput, CommandResult, Exit, notify};
use crate::inspect::access_log::{
    DEFAULT_FORMAT, Import, Importer, Keep, Key, LogError, Options, Placing, Time, UNKNOWN,
};
use crate::scenario::bounds;
use crate::units::text::{grouped, printable};

/// Print a trace of the requests in access logs
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  \
    herdsim import access-log access.log* --path /api/ > monday.csv\n  \
    herdsim import access-log lb/*.log.gz --log-format alb > monday.csv\n  \
    herdsim import access-log api.log --log-format '$msec $remote_addr \"$request\" $status' > monday.csv")]
pub struct Args {
    /// Logs, plain or gzipped, in any order; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// An nginx log_format string, or one of combined, ingress-nginx, envoy, haproxy, alb, cloudfront, caddy and traefik. Repeat it for logs that mix layouts
    #[arg(long, value_name = "FORMAT", default_value = DEFAULT_FORMAT, allow_hyphen_values = true)]
    log_format: Vec<String>,
    /// What tells clients apart: address, forwarded-for, user, or a variable such as '$http_x_api_key'
    #[arg(long, default_value = "address")]
    key: Key,
    /// Write user names and other keys as they are, though they may be credentials, and not as labels
    #[arg(long)]
    keep_keys: bool,
    /// Write each request's method and path, for `run --target` to replay
    #[arg(long)]
    keep_paths: bool,
    /// Write its query too, though that may hold credentials
    #[arg(long, requires = "keep_paths")]
    keep_queries: bool,
    /// Where calls go within a logged second
    #[arg(long, value_enum, default_value = "random")]
    place: Placing,
    /// Only requests whose path starts with this
    #[arg(long, value_name = "PREFIX")]
    path: Option<String>,
    /// Only requests from this time on, such as 2026-03-03T14:00:00Z or as the log writes it
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Time>,
    /// Only requests before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Time>,
    /// Leave out requests answered 429 or 503, whose retries are in the log too
    #[arg(long)]
    skip_refused: bool,
}

fn time(text: &str) -> Result<Time, &'static str> {
    (Time::parse(text.trim_matches(['[', ']'])).filter(|time| time.has_zone))
        .ok_or("give a time with its zone, such as 2026-03-03T14:00:00Z")
}

pub fn main(args: &Args) -> CommandResult {
    let import = read(args).map_err(|error| BadInput(error.to_string()))?;
    for (why, skipped) in &import.tally.skipped {
        let (count, first) = (grouped(skipped.count), printable(&skipped.first));
        notify(format_args!("warning: lines left out for {why}: {count}, the first at {first}"));
    }
    let (first, last) = import.calls.span().ok_or_else(|| match import.tally.filtered {
        0 if args.log_format == [DEFAULT_FORMAT] => BadInput(
            "no line is in the common or combined format: ADDRESS - USER [TIME] \"REQUEST\" STATUS. \
             For another, give --log-format"
                .into(),
        ),
        0 => BadInput("no line holds a request in the format that --log-format gives".into()),
        all => BadInput(format!("the options leave out all {} requests", grouped(all))),
    })?;
    summary(&import, args, jiff::Timestamp::from_second(first)?, last).iter().for_each(notify);
    match import.calls.write(args.place, &mut io::stdout().lock()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Done),
    }
}

fn read(args: &Args) -> Result<Import, LogError> {
    let second = |time: Option<Time>, open| time.map_or(open, |time| time.second);
    let importer = Importer::new(Options {
        formats: args.log_format.clone(),
        key: args.key.clone(),
        keep_keys: args.keep_keys,
        path: args.path.clone(),
        window: second(args.from, i64::MIN)..second(args.until, i64::MAX),
        skip_refused: args.skip_refused,
        keep: match (args.keep_paths, args.keep_queries) {
            (false, _) => Keep::Nothing,
            (true, false) => Keep::Path,
            (true, true) => Keep::Query,
        },
    })?;
    let mut import = Import::default();
    for path in &args.files {
        let name = path.display().to_string();
        let file = File::open(or_stdin(path)).map_err(|why| LogError::Read(name.clone(), why))?;
        importer.read(&name, file, &mut import)?;
    }
    Ok(import)
}

fn summary(import: &Import, args: &Args, start: jiff::Timestamp, last: i64) -> Vec<String> {
    let Import { calls, tally } = import;
    let seconds = last.abs_diff(start.as_second()) + 1;
    let mut lines = vec![format!(
        "Calls: {}. Clients: {}. Time 0 is {start}, and the trace lasts {seconds}s.",
        grouped(calls.count()),
        grouped(calls.clients()),
    )];
    let counted = [
        (tally.filtered, "Left out by the options"),
        (tally.keyless, "Keyed by address, for lack of the chosen key"),
        (tally.unknown, &format!("Keyed as the one client `{UNKNOWN}`, for lack of an address")),
        (tally.refused, "Answered 429 or 503, so some calls are retries (see --skip-refused)"),
        (tally.queries_dropped, "Written without their query (see --keep-queries)"),
        (
            tally.not_safe,
            "Not GET, HEAD or OPTIONS, so sent to a real server only if the group's `methods` says so",
        ),
    ];
    let counted = counted.into_iter().filter(|(count, _)| *count > 0);
    lines.extend(counted.map(|(count, what)| format!("{what}: {}.", grouped(count))));
    let how = match args.place {
        Placing::Random => "at random within",
        Placing::Even => "evenly, client by client, within",
        Placing::Start => "at the start of",
    };
    let notes = [
        (tally.zoneless > 0, "The log gives no time zone, so its times are taken as UTC."),
        (
            calls.has_labels(),
            "Keys that may be credentials are written as labels. To replay the real ones, give --keep-keys.",
        ),
        (
            calls.has_whole_seconds(),
            &format!(
                "The log has whole seconds, so calls are placed {how} each. For a limit with a \
                 small burst, compare --place even and --place start."
            ),
        ),
        (
            calls.clients() == 1 && calls.count() > 1 && args.key == Key::Address,
            "warning: all calls have one address. Behind a proxy, try --key forwarded-for.",
        ),
        (
            seconds > bounds::DURATION.ceil_secs(),
            "warning: that is longer than a scenario can be. Use --from and --until.",
        ),
    ];
    lines.extend(notes.into_iter().filter(|note| note.0).map(|note| note.1.to_string()));
    lines
}
