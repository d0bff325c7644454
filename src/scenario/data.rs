//! `--data`: a CSV of values for templates, as people and spreadsheets save it.

use super::template::value_name;
use crate::units::Secret;

/// Lines that may stand above the header.
const TITLE_LINES: usize = 200;

/// It quotes nothing from the file, in which any field may be a password.
#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("no column has a name that the requests use: {0}. If it has no header, give --columns")]
    NoHeader(String),
    #[error("the header has two columns `{0}`")]
    Twice(String),
    #[error("there are no rows")]
    NoRows,
    #[error("line {0}: more fields than there are columns; is there an unquoted comma?")]
    ExtraFields(u64),
    #[error("line {0}: `{1}` is empty")]
    Empty(u64, String),
    #[error("line {0}: a quote is opened and never closed")]
    OpenQuote(u64),
    #[error(transparent)]
    Csv(#[from] csv::Error),
}

/// The columns that requests use.
#[derive(Debug)]
pub struct Data {
    pub columns: Vec<String>,
    /// The file's line for each row.
    pub lines: Vec<u64>,
    /// Row after row, in one piece, so that a request's values come from memory together.
    text: Secret,
    /// Where each value starts in it, and where the last ends.
    starts: Vec<usize>,
}

impl Data {
    /// Keeps the columns that have one of the `wanted` names. A file with no header has its
    /// columns' names `given`.
    pub fn parse(text: &str, wanted: &[String], given: &[String]) -> Result<Self, DataError> {
        let name = |field: &str| value_name(field.trim().trim_matches('"'));
        let column = |field: &str| name(field).filter(|name| wanted.contains(name));
        let found = match given {
            [] => find_header(text, |field| column(field).is_some()),
            _ => given.iter().any(|it| column(it).is_some()).then(|| find_rows(text, given.len())),
        };
        let (start, delimiter) = found.ok_or_else(|| DataError::NoHeader(wanted.join(", ")))?;
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .flexible(true)
            .has_headers(given.is_empty())
            .from_reader(&text.as_bytes()[start..]);
        let header = if given.is_empty() { reader.headers()?.clone() } else { given.into() };
        let (places, columns): (Vec<usize>, Vec<String>) =
            header.iter().enumerate().filter_map(|(at, field)| Some((at, column(field)?))).unzip();
        if let Some(at) = (0..columns.len()).find(|at| columns[..*at].contains(&columns[*at])) {
            return Err(DataError::Twice(columns[at].clone()));
        }
        let (mut lines, mut values, mut starts) = (Vec::new(), String::new(), vec![0]);
        let mut row = csv::StringRecord::new();
        let (mut line, mut counted) = (1, 0);
        while reader.read_record(&mut row)? {
            // The reader's own position is before any empty lines, and before the LF of a CRLF.
            let before = start + row.position().map_or(0, csv::Position::byte) as usize;
            let at = text.len() - text[before..].trim_start_matches(['\r', '\n']).len();
            line += text[std::mem::replace(&mut counted, at)..at].matches('\n').count() as u64;
            let comment = text[at..].starts_with("# ");
            let fields = || row.iter().map(str::trim);
            let is_header = fields().eq(header.iter().map(str::trim))
                || lines.is_empty() && fields().map(name).eq(header.iter().map(name));
            if comment || fields().all(str::is_empty) || is_header {
                continue;
            }
            if fields().skip(header.len()).any(|extra| !extra.is_empty()) {
                return Err(DataError::ExtraFields(line));
            }
            let written = &text[at..start + reader.position().byte() as usize];
            if written.trim_end().contains('\n') && written.matches('"').count() % 2 == 1 {
                return Err(DataError::OpenQuote(line));
            }
            for (place, name) in places.iter().zip(&columns) {
                // Quotes say that the spaces belong to the value, as they may to a password.
                let is_quoted =
                    |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
                let cell = row.get(*place).map(|cell| match cell.trim() {
                    bare if bare.len() < cell.len() && is_quoted(cell) => cell,
                    bare => bare,
                });
                let cell = cell.filter(|cell| !cell.is_empty());
                values += cell.ok_or_else(|| DataError::Empty(line, name.clone()))?;
                starts.push(values.len());
            }
            lines.push(line);
        }
        if lines.is_empty() {
            return Err(DataError::NoRows);
        }
        Ok(Self { columns, lines, text: values.into(), starts })
    }

    /// After the last row, they start again.
    pub fn value(&self, row: u32, column: usize) -> &str {
        let cell = row as usize % self.lines.len() * self.columns.len() + column;
        &self.text.expose()[self.starts[cell]..self.starts[cell + 1]]
    }
}

/// Where the first line with the most wanted columns starts, and what separates its fields.
fn find_header(text: &str, is_wanted: impl Fn(&str) -> bool) -> Option<(usize, u8)> {
    let (mut best, mut most, mut start) = (None, 0, 0);
    for line in text.split_inclusive(['\n', '\r']).take(TITLE_LINES) {
        for delimiter in *b",;\t|" {
            let found = line.split(char::from(delimiter)).filter(|it| is_wanted(it)).count();
            if found > most {
                (best, most) = (Some((start, delimiter)), found);
            }
        }
        start += line.len();
    }
    best
}

/// The same for the first row of a file that has so many columns and no header.
fn find_rows(text: &str, columns: usize) -> (usize, u8) {
    let start = text.find('\n').filter(|_| text.starts_with("sep=")).unwrap_or(0);
    let fits = |delimiter: &u8| {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader.delimiter(*delimiter).has_headers(false).flexible(true);
        let rows = reader.from_reader(&text.as_bytes()[start..]).into_records().flatten();
        rows.take(TITLE_LINES).any(|row| row.len() == columns)
    };
    (start, b",;\t|".iter().copied().find(fits).filter(|_| columns > 1).unwrap_or(b','))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Data, DataError> {
        Data::parse(text, &["user_name".into(), "pin".into(), "token".into()], &[])
    }

    #[test]
    fn a_file_as_people_save_it_reads_as_the_clean_one() {
        for text in [
            "user_name,pin\nann,\"0,7\"\nbob,12",
            "sep=;\r\nUser Name;PIN;note\r\nann;0,7;\r\n;;\r\nbob;12;x\r\n",
            "Users, March\n\n\"user-name\"\t\"pin\"\n# the first\n ann \t0,7\nbob\t12\n\n",
        ] {
            let data = parse(text).unwrap();
            let dealt = [0, 1, 2].map(|client| [0, 1].map(|column| data.value(client, column)));
            assert_eq!(dealt, [["ann", "0,7"], ["bob", "12"], ["ann", "0,7"]], "{text:?}");
        }
    }

    #[test]
    fn spaces_within_quotes_belong_to_the_value() {
        let data = parse("user_name, pin\n ann ,\" 0\"\"7 \"\n").unwrap();
        assert_eq!([0, 1].map(|column| data.value(0, column)), ["ann", " 0\"7 "]);
    }

    #[test]
    fn a_row_that_has_slipped_names_its_line() {
        let error = |text| parse(text).err().unwrap();
        assert!(matches!(error("title\r\npin\r\n1\r\n\r\n2,3\r\n"), DataError::ExtraFields(5)));
        assert!(matches!(error("user_name,pin\nann,1\nbob\n"), DataError::Empty(3, _)));
        assert!(matches!(error("user_name,pin\nann,\"1\nbob,2\n"), DataError::OpenQuote(2)));
        assert!(matches!(error("ann,1\nbob,2\n"), DataError::NoHeader(_)));
    }
}
