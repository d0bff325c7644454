//! Trace files: a CSV of arrival times, client keys and perhaps requests, as people and spreadsheets save it.

use std::borrow::Cow;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::model::settings::{Trace, TraceRequest};
use crate::units::{Nanos, parse_number};

const TIME: &str = "t_ms";
const KEY: &str = "key";
const KIND: &str = "request";
const METHOD: &str = "method";
const PATH: &str = "path";

/// The methods that change nothing on a server (RFC 9110 section 9.2.1), but for TRACE.
pub const SAFE_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];

/// How a group plays a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Playback {
    pub speed: f64,
    /// In capitals. Rows with any other are left out.
    pub methods: Option<Vec<String>>,
    /// The kinds that rows may name. Where there are none, that column is not read.
    pub kinds: Vec<String>,
}

impl Default for Playback {
    fn default() -> Self {
        Self { speed: 1.0, methods: None, kinds: Vec::new() }
    }
}

/// One call: its time, and the numbers of its client and of its request.
type Row = (Nanos, u32, u32);

/// It quotes nothing from the file: in a row whose columns have slipped, any field may be a key.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("no header with the columns `{TIME}` and `{KEY}`")]
    NoHeader,
    #[error("the header must have exactly one column `{0}`")]
    Column(&'static str),
    #[error("line {0}: more fields than the header has; is there an unquoted comma?")]
    ExtraFields(u64),
    #[error("line {0}: the comma in `{TIME}` could mean thousands or decimals: write 1500 or 1.5")]
    Comma(u64),
    #[error("line {0}: `{TIME}` is not a number of milliseconds, zero or more")]
    Time(u64),
    #[error("line {0}: `{KIND}` is none of the scenario's kinds of request")]
    Kind(u64),
    #[error(transparent)]
    Csv(#[from] csv::Error),
}

pub fn parse(text: &str) -> Result<Trace, TraceError> {
    play(text, &Playback::default())
}

pub fn play(text: &str, playback: &Playback) -> Result<Trace, TraceError> {
    let is = |field: &str, column: &str| {
        field.trim().trim_matches('"').replace([' ', '-'], "_").eq_ignore_ascii_case(column)
    };
    let mut skipped_bytes = 0;
    let mut lines = text.split_inclusive(['\n', '\r']).take(200);
    let delimiter = loop {
        let line = lines.next().ok_or(TraceError::NoHeader)?;
        let has = |delimiter, column| line.split(char::from(delimiter)).any(|it| is(it, column));
        if let Some(&delimiter) = b",;\t|".iter().find(|it| has(**it, TIME) && has(**it, KEY)) {
            break delimiter;
        }
        skipped_bytes += line.len();
    };
    let lines_above = text[..skipped_bytes].matches('\n').count() as u64;

    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .flexible(true)
        .from_reader(&text.as_bytes()[skipped_bytes..]);
    let header = reader.headers()?.clone();
    let column = |name| {
        let mut found = (0..header.len()).filter(|index| is(&header[*index], name));
        found.next().filter(|_| found.next().is_none()).ok_or(TraceError::Column(name))
    };
    let (time_column, key_column) = (column(TIME)?, column(KEY)?);
    let optional = |name| header.iter().any(|it| is(it, name)).then(|| column(name)).transpose();
    let kind_column = if playback.kinds.is_empty() { None } else { optional(KIND)? };
    let path_column = optional(PATH)?;
    let method_column = path_column.and(optional(METHOD)?);
    let (mut requests, mut left_out) = (IndexSet::<TraceRequest, FxBuildHasher>::default(), 0);

    let (mut calls, mut keys) = (Vec::new(), IndexSet::<String, FxBuildHasher>::default());
    let mut row = csv::StringRecord::new();
    while reader.read_record(&mut row)? {
        let field = |index: usize| row.get(index).unwrap_or_default().trim();
        // A spreadsheet's `#N/A` is a lost time, not a comment.
        let comment = field(0).starts_with('#') && (row.len() == 1 || field(0).starts_with("# "));
        if comment || row.iter().all(|field| field.trim().is_empty()) || row == header {
            continue;
        }
        let line = lines_above + row.position().map_or(0, csv::Position::line);
        if row.iter().skip(header.len()).any(|extra| !extra.trim().is_empty()) {
            return Err(TraceError::ExtraFields(line));
        }
        let time = field(time_column);
        let millis = parse_number(time).map_err(|_| match time.contains(',') {
            true => TraceError::Comma(line),
            false => TraceError::Time(line),
        })?;
        let mut request = 0;
        if kind_column.or(path_column).is_some() {
            let kind = |at| playback.kinds.iter().position(|kind| kind == field(at));
            let kind = kind_column.map(|at| kind(at).ok_or(TraceError::Kind(line))).transpose()?;
            let path = path_column.map(field).filter(|path| !path.is_empty());
            let method = method_column.map(field).filter(|it| !it.is_empty()).unwrap_or("GET");
            let line = path.map(|path| (method.to_uppercase(), path.into()));
            if let (Some((method, _)), Some(methods)) = (&line, &playback.methods)
                && !methods.contains(method)
            {
                left_out += 1;
                continue;
            }
            request = requests.insert_full(TraceRequest { kind: kind.map(|it| it as u8), line }).0;
        }
        // A key pasted from a page may have a no-break space.
        let key = match field(key_column) {
            key if key.is_ascii() => Cow::from(key),
            key => key.replace('\u{a0}', " ").into(),
        };
        let client = keys.get_index_of(&*key).unwrap_or_else(|| keys.insert_full(key.into()).0);
        let at = Nanos::MILLISECOND.scaled(millis / playback.speed);
        calls.push((at, client as u32, request as u32));
    }
    let trace = in_order(calls, keys.into_iter().collect(), requests.into_iter().collect());
    Ok(Trace { left_out, ..trace })
}

/// Sorts by time, and numbers clients as they first call, so that the rows' order does not matter.
/// Those with no key come last.
fn in_order(mut calls: Vec<Row>, mut old_keys: Vec<String>, requests: Vec<TraceRequest>) -> Trace {
    calls.sort_by_key(|call| call.0);
    let (mut keys, mut renumbered) = (Vec::new(), vec![None; old_keys.len()]);
    let empty = old_keys.iter().position(String::is_empty);
    let mut keyless = 0;
    for (_, client, _) in &mut calls {
        let old = *client as usize;
        *client = match empty == Some(old) {
            true => {
                keyless += 1;
                old_keys.len() as u32 + keyless - 2
            }
            false => *renumbered[old].get_or_insert_with(|| {
                keys.push(std::mem::take(&mut old_keys[old]).into());
                keys.len() as u32 - 1
            }),
        };
    }
    let request_of = calls.iter().filter(|_| !requests.is_empty()).map(|call| call.2).collect();
    let calls = calls.into_iter().map(|(at, client, _)| (at, client)).collect();
    Trace { calls, keys, keyless, requests, request_of, left_out: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_as_the_clean_one() {
        let clean = Trace {
            calls: vec![(Nanos::ZERO, 0), (Nanos(1_500_000), 1), (Nanos::from_millis(20), 0)],
            keys: vec!["a".into(), "b".into()],
            ..Trace::default()
        };
        for text in [
            "t_ms,key\n0,a\n1.5,b\n20,a",
            "Key;T_MS\r\na;0\r\nb;1.5\r\na;20\r\n",
            "Traffic on Monday\n\nt_ms\tkey\tnote\n1.5\tb\t/x\n\t\t\n20\ta\t/y\n0\ta\t/z\n",
            "\"t_ms\", \"key\"\n0, a\n\n1.5, b\n20 ,a \n",
        ] {
            assert_eq!(parse(text).unwrap(), clean, "{text:?}");
        }
    }

    #[test]
    fn a_no_break_space_makes_no_new_client() {
        assert_eq!(parse("t_ms,key\n0,a\u{a0}b\n1,a b").unwrap().keys, ["a b".into()]);
    }

    #[test]
    fn a_comment_is_skipped_but_a_spreadsheet_error_is_not() {
        assert_eq!(parse("t_ms,key\n#lunch\n# so, on\n1,a").unwrap().calls.len(), 1);
        assert!(matches!(parse("t_ms,key\n#N/A,a\n1,a"), Err(TraceError::Time(2))));
    }

    #[test]
    fn an_ambiguous_number_names_its_line() {
        assert!(matches!(parse("title\nt_ms;key\n1;a\n1,500;b\n"), Err(TraceError::Comma(4))));
    }
}
