//! A trace from access logs, which are streamed.
//!
//! A log may hold credentials in any field, so no message quotes it, and a key that is not an
//! address is written as a label.

mod escapes;
mod fields;
mod fit;
mod format;
mod format_error;
mod guess;
mod input;
mod named;
mod pattern;
mod time;
mod trace;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::str::FromStr;

use self::escapes::Escapes;
use self::fields::{Field, Fields, ip};
use self::fit::Fit;
use self::format::Format;
use self::format_error::FormatError;
use self::guess::{Mixture, Resemblance};
use self::input::{Line, Lines};
pub use self::named::DEFAULT as DEFAULT_FORMAT;
pub(crate) use self::time::Time;
pub(crate) use self::trace::Calls;
pub use self::trace::Placing;
use crate::scenario::bounds;
use crate::scenario::template::check_path;
use crate::scenario::trace::SAFE_METHODS;
use crate::units::text::grouped;

/// With 50 bytes a row, the trace stays within what a scenario reads.
const MAX_CALLS: u64 = bounds::TRACE_BYTES / 50;
const MAX_ADDRESS_BYTES: usize = 255;
/// The key of all calls that have neither the chosen key nor an address.
pub const UNKNOWN: &str = "unknown";

/// What tells one client from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Address,
    ForwardedFor,
    User,
    /// Any variable of the format, by its name.
    Variable(String),
}

impl Key {
    fn variable(&self) -> &str {
        match self {
            Self::Address => "remote_addr",
            Self::ForwardedFor => "http_x_forwarded_for",
            Self::User => "remote_user",
            Self::Variable(name) => name,
        }
    }
}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        Ok(match (text.as_str(), pattern::split_name(text.trim_start_matches('$'))) {
            ("address", _) | (_, Some(("remote_addr", ""))) => Self::Address,
            ("forwarded-for", _) | (_, Some(("http_x_forwarded_for", ""))) => Self::ForwardedFor,
            ("user", _) | (_, Some(("remote_user", ""))) => Self::User,
            (_, Some((name, ""))) => Self::Variable(name.into()),
            _ => {
                return Err(
                    "give address, forwarded-for, user, or a variable such as '$http_x_api_key'",
                );
            }
        })
    }
}

/// How much of each request a trace gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    /// With the method.
    Path,
    /// The query too, though it may hold credentials.
    Query,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Each is a name, or an nginx `log_format` string.
    pub formats: Vec<String>,
    pub key: Key,
    /// Whether keys that may be credentials are written as they are.
    pub keep_keys: bool,
    pub path: Option<String>,
    /// Unix times; the end is left out.
    pub window: std::ops::Range<i64>,
    pub skip_refused: bool,
    pub keep: Keep,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("cannot read {0}: {1}")]
    Read(String, io::Error),
    #[error(
        "over {} calls, or 512 MiB of paths. Take a part, with --from, --until or --path",
        grouped(MAX_CALLS)
    )]
    TooManyCalls,
    #[error("{0} does not fit the log format. {1}")]
    OtherFormat(String, Resemblance),
    #[error("{0} mixes layouts. Give one format for each{1}")]
    Mixed(String, Mixture),
    #[error(
        "{0} mixes layouts, and only some fit. Beside --log-format for those, give one for each other{1}"
    )]
    PartlyOther(String, Mixture),
    #[error("the lines of {0} start with two addresses, and either could be the client. {1}")]
    TwoAddresses(String, Resemblance),
}

/// Why a line was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Skip {
    #[error("not in the log format")]
    Misfit,
    #[error("not an HTTP request")]
    NotHttp,
    #[error("over 64 KiB long")]
    TooLong,
    #[error("an address over {MAX_ADDRESS_BYTES} bytes")]
    LongAddress,
    #[error("a request that could leave the target's path, or that fetches no URL")]
    NotReplayable,
    #[error("a URL that the server cut short")]
    CutShort,
}

/// Lines left out for one reason.
#[derive(Debug)]
pub struct Skipped {
    pub count: u64,
    /// The file and line of the first.
    pub first: String,
}

/// Counts for the summary.
#[derive(Debug, Default)]
pub struct Tally {
    pub skipped: BTreeMap<Skip, Skipped>,
    /// Requests left out by the options.
    pub filtered: u64,
    /// Calls kept that were answered 429 or 503.
    pub refused: u64,
    /// Calls that lack the chosen key, and go by their address.
    pub keyless: u64,
    /// Calls that lack an address too.
    pub unknown: u64,
    /// Calls whose time has no zone.
    pub zoneless: u64,
    /// Calls kept with a method that is not safe.
    pub not_safe: u64,
    /// Calls kept without their query.
    pub queries_dropped: u64,
}

#[derive(Debug)]
pub struct Importer {
    options: Options,
    format: Format,
    has_requests: bool,
}

/// What logs have given so far.
#[derive(Debug, Default)]
pub struct Import {
    pub calls: Calls,
    pub tally: Tally,
}

impl Importer {
    /// Checks that the format has all that the options need.
    pub fn new(options: Options) -> Result<Self, LogError> {
        let format = Format::any_of(&options.formats, options.key.variable())?;
        Self::with_format(options, format)
    }

    fn with_format(options: Options, format: Format) -> Result<Self, LogError> {
        let key = options.key.variable();
        let variables = format.variables();
        let has = |fields: &[Field]| variables.iter().any(|(_, field)| fields.contains(field));
        let has_requests = has(&[Field::Request, Field::Target]);
        let has_lines = has(&[Field::Request]) || has(&[Field::Method]) && has(&[Field::Target]);
        let has_queries = has(&[Field::Request, Field::Query])
            || variables.iter().any(|(name, _)| *name == "request_uri");
        let has_key = match options.key {
            Key::Address => has(&[Field::Address, Field::ForwardedFor]),
            Key::ForwardedFor => has(&[Field::ForwardedFor]),
            Key::User | Key::Variable(_) => variables.iter().any(|(name, _)| *name == key),
        };
        let needs = [
            (has(&[Field::Time]), "time_local, $time_iso8601 or $msec", "a trace"),
            (has_key, key, "--key"),
            (has_requests || options.path.is_none(), "request or $request_uri", "--path"),
            (has(&[Field::Status]) || !options.skip_refused, "status", "--skip-refused"),
            (
                has_lines || options.keep == Keep::Nothing,
                "request, or $request_method with $request_uri",
                "--keep-paths",
            ),
            (has_queries || options.keep != Keep::Query, "request_uri or $args", "--keep-queries"),
        ];
        if let Some((_, variable, user)) = needs.into_iter().find(|need| !need.0) {
            return Err(FormatError::Lacks(format!("${variable}"), user).into());
        }
        Ok(Self { options, format, has_requests })
    }

    /// Adds one file's lines.
    pub fn read(&self, name: &str, input: impl Read, into: &mut Import) -> Result<(), LogError> {
        let failed = |error| LogError::Read(name.into(), error);
        let (mut lines, mut fit) = (Lines::new(input).map_err(failed)?, Fit::default());
        let mut announced = None;
        for number in 1_u64.. {
            let skip = |why, tally: &mut Tally| {
                let first = || Skipped { count: 0, first: format!("{name}:{number}") };
                tally.skipped.entry(why).or_insert_with(first).count += 1;
            };
            let text = match lines.next().map_err(failed)? {
                None => break,
                Some(Line::TooLong) => {
                    skip(Skip::TooLong, &mut into.tally);
                    continue;
                }
                Some(Line::Text(text)) => text,
            };
            if let Some(layout) = named::cloudfront_layout(&text)
                && self.options.formats.iter().any(|it| it.eq_ignore_ascii_case(named::CLOUDFRONT))
            {
                let format = Format::text(&layout, Escapes::Percent, self.options.key.variable())?;
                announced = Some(Self::with_format(self.options.clone(), format)?);
            }
            let reader = announced.as_ref().unwrap_or(self);
            let is_entry = |line: &&str| !line.trim().is_empty() && !line.starts_with('#');
            for line in text.lines().flat_map(|line| line.split('\r')).filter(is_entry) {
                let added = reader.format.with_fields(line, |fields| {
                    fit.fits(line, fields);
                    // HAProxy logs only so much of a request.
                    let is_cut = fields.escapes == Escapes::Hash && !line.contains(" HTTP/");
                    if is_cut && fields.path().is_some() && self.options.keep != Keep::Nothing {
                        return Err(Skip::CutShort);
                    }
                    reader.add(fields, into)
                });
                if let Err(why) = added.unwrap_or_else(|| Err(fit.misfits(line))) {
                    skip(why, &mut into.tally);
                }
            }
            if into.calls.count() > MAX_CALLS || into.calls.path_bytes() > bounds::TRACE_BYTES / 2 {
                return Err(LogError::TooManyCalls);
            }
        }
        fit.check(name)
    }

    fn add(&self, fields: &Fields, Import { calls, tally }: &mut Import) -> Result<(), Skip> {
        let options = &self.options;
        let time = fields.start().ok_or(Skip::Misfit)?;
        let path = if self.has_requests { fields.path().ok_or(Skip::NotHttp)? } else { "" };
        let refused = matches!(fields.get(Field::Status), Some("429" | "503"));
        if !options.window.contains(&time.second)
            || options.path.as_ref().is_some_and(|prefix| !path.starts_with(prefix))
            || options.skip_refused && refused
        {
            tally.filtered += 1;
            return Ok(());
        }
        let address = fields.address().or_else(|| fields.forwarded_for());
        if address.is_some_and(|address| address.len() > MAX_ADDRESS_BYTES) {
            return Err(Skip::LongAddress);
        }
        let (chosen, may_be_secret) = match options.key {
            Key::Address => (address, false),
            Key::ForwardedFor => (fields.forwarded_for(), false),
            Key::User => (fields.user(), true),
            Key::Variable(_) => (fields.key, true),
        };
        let key = chosen.or(address);
        let hidden = (may_be_secret && chosen.is_some()) || key.is_some_and(|key| !is_address(key));
        let line = match options.keep {
            Keep::Nothing => None,
            Keep::Path | Keep::Query => Some(self.line(fields, tally)?),
        };
        calls.push(time, key.unwrap_or(UNKNOWN), hidden && !options.keep_keys, line);
        tally.refused += u64::from(refused);
        tally.keyless += u64::from(chosen.is_none() && key.is_some());
        tally.unknown += u64::from(key.is_none());
        tally.zoneless += u64::from(!time.has_zone);
        Ok(())
    }

    /// A request's method and path, as a trace keeps them.
    fn line(&self, fields: &Fields, tally: &mut Tally) -> Result<(String, String), Skip> {
        let method = fields.method().ok_or(Skip::NotHttp)?;
        let path = fields.url().ok_or(Skip::NotHttp)?;
        let kept = match path.split_once('?') {
            Some((bare, _)) if self.options.keep == Keep::Path => bare,
            _ => &path,
        };
        if method == "CONNECT" || check_path(kept).is_err() {
            return Err(Skip::NotReplayable);
        }
        tally.not_safe += u64::from(!SAFE_METHODS.contains(&method));
        tally.queries_dropped += u64::from(kept.len() < path.len());
        Ok((method.into(), kept.into()))
    }
}

/// An IP address, or a host name as a resolver gives it. A token is neither.
fn is_address(key: &str) -> bool {
    let in_name = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-');
    (key.contains('.') && key.bytes().all(in_name)) || key == "localhost" || ip(key).is_some()
}
