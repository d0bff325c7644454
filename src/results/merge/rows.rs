//! The shards' rows: their bins, read side by side so that memory does not follow the run's length,
//! and their attempts.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::metrics::{BIN_STEPS, BinMerger, ClientBin, Plan, Run, Series, VariantId};
use crate::results::folder::Folder;
use crate::results::ordered::TrialOrder;
use crate::results::read::{Problem, ReadError};
use crate::results::rows::escape_formula;
use crate::results::shard::SavedBin;
use crate::results::{ATTEMPTS, attempts};

/// Rows that are merged before they are written.
const ROWS_AT_ONCE: usize = 256;

/// One shard's bins of one trial.
pub struct BinReader {
    path: PathBuf,
    lines: BufReader<File>,
    read: u64,
    /// Those that its totals cover.
    rows: u64,
}

impl BinReader {
    pub fn open(path: PathBuf, rows: u64) -> Result<Self, ReadError> {
        let file = File::open(&path).map_err(|why| ReadError::new(&path, why))?;
        Ok(Self { path, lines: BufReader::new(file), read: 0, rows })
    }

    fn next(&mut self, line: &mut String, parts: usize) -> Result<Vec<ClientBin>, Problem> {
        line.clear();
        self.read += 1;
        if self.lines.read_line(line)? == 0 {
            return Err(Problem::Malformed("the file ends early. Was it copied whole?"));
        }
        let saved: Vec<SavedBin<Vec<(u16, u32)>>> = serde_json::from_str(line)?;
        if saved.len() != parts || saved.iter().flat_map(|it| &it.3).any(|it| it.0 >= BIN_STEPS) {
            return Err(Problem::Malformed("it is not a bin of this run"));
        }
        let bin = |SavedBin(tally, in_flight, waiting, steps, connected)| ClientBin {
            connected,
            tally,
            in_flight,
            waiting,
            steps,
            ..ClientBin::default()
        };
        Ok(saved.into_iter().map(bin).collect())
    }
}

/// The next rows of the merged trial. There are none once every shard has run out.
pub fn next_rows(shards: &mut [BinReader], plan: &Plan) -> Result<Series, ReadError> {
    let (mut rows, mut line) = (Series::default(), String::new());
    let count = plan.parts().len();
    let has_parts = count > 1 || !plan.segments.is_empty();
    let mut all = BinMerger::default();
    let mut parts = Vec::from_iter((0..count).filter(|_| has_parts).map(|_| BinMerger::default()));
    while rows.clients.len() < ROWS_AT_ONCE && shards.iter().any(|it| it.read < it.rows) {
        for shard in shards.iter_mut().filter(|it| it.read < it.rows) {
            let bins = shard.next(&mut line, count).map_err(|why| {
                ReadError::new(&shard.path, Problem::Line(shard.read, Box::new(why)))
            })?;
            bins.iter().for_each(|bin| all.add(bin));
            parts.iter_mut().zip(&bins).for_each(|(sum, bin)| sum.add(bin));
        }
        rows.clients.push(all.take());
        let of_parts = if plan.segments.is_empty() { &mut rows.groups } else { &mut rows.segments };
        of_parts.extend(has_parts.then(|| parts.iter_mut().map(BinMerger::take).collect()));
    }
    Ok(rows)
}

/// The attempts of each trial that a shard saw to its end.
pub type AttemptCounts = BTreeMap<TrialOrder, u64>;

/// Adds one shard's `attempts.csv` to the merged run's, if it has a row for each attempt `made`.
pub fn copy_attempts(
    shard: &Path,
    made: &AttemptCounts,
    run: &Run,
    to: &Folder,
) -> Result<(), ReadError> {
    let path = shard.join(ATTEMPTS);
    let names = Vec::from_iter(run.variants.iter().map(|it| escape_formula(&it.name)));
    let copy = || -> Result<(), Problem> {
        let mut reader = csv::ReaderBuilder::new().flexible(true).from_reader(whole_lines(&path)?);
        let (mut row, mut writer) = (csv::StringRecord::new(), to.attempt_copier());
        let mut copied = AttemptCounts::new();
        while reader.read_record(&mut row)? {
            let is_whole = row.len() == attempts::COLUMNS.len();
            let number = names.iter().position(|name| is_whole && *name == row[0]);
            let order = number.and_then(|number| Some((VariantId(number), row[1].parse().ok()?)));
            let order = order.ok_or(Problem::Malformed("a row is not of this run"))?;
            *copied.entry(order).or_default() += 1;
            writer(order, &row);
        }
        match made.iter().all(|(trial, count)| copied.get(trial).unwrap_or(&0) == count) {
            true => Ok(()),
            false => Err(Problem::Malformed(
                "it does not have one row for each attempt. Was it copied whole?",
            )),
        }
    };
    copy().map_err(|why| ReadError::new(&path, why))
}

/// A file up to its last line break. A kill or a bad copy can leave `20` of a last `200`.
fn whole_lines(path: &Path) -> io::Result<impl Read> {
    const LONGEST_ROW: u64 = 64 << 10;
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LONGEST_ROW)))?;
    file.read_to_end(&mut tail)?;
    file.rewind()?;
    let kept = tail.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
    Ok(file.take(start + kept as u64))
}
