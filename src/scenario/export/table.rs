//! Any CSV with a column of times: a column for each series, or a row for each time and label.

use indexmap::IndexMap;

use super::{
    Cell, Export, ExportError, Place, Result, Series, Source, clock, names_instance, number,
};

/// How far down the header may be, below titles and Excel's `sep=`.
const MOST_ROWS_ABOVE: usize = 50;
/// Columns that tell rows apart though they hold numbers.
const NUMERIC_LABELS: [&str; 6] = ["seed", "code", "status", "status_code", "quantile", "le"];

#[derive(Clone)]
struct Row {
    line: u64,
    fields: Vec<String>,
}

impl Row {
    fn field(&self, column: usize) -> &str {
        self.fields.get(column).map_or("", String::as_str)
    }
}

/// Where the table is in a file.
struct Layout {
    delimiter: u8,
    /// Made up, if the file has none.
    header: Row,
    /// The rows above it.
    above: Vec<Row>,
    /// The line of the first row that has a number.
    first_line: u64,
    time: usize,
}

impl Layout {
    fn of(text: &str) -> Result<Self> {
        // A comma is the likeliest to be inside a field, so it is tried last.
        let tops = b"\t;|,".map(|it| (it, Vec::from_iter(rows(text, it).take(MOST_ROWS_ABOVE))));
        let is_all_times =
            |row: &Row| row.fields.len() > 3 && row.fields[1..].iter().all(|it| is_moment(it));
        let headed = || tops.iter().find_map(|(it, top)| Self::headed(*it, top));
        let bare = || tops.iter().find_map(|(it, top)| Self::bare(*it, top));
        headed().or_else(bare).ok_or_else(|| {
            match tops.iter().any(|(_, top)| top.iter().any(is_all_times)) {
                true => ExportError::Transposed,
                false => ExportError::NoTimeColumn,
            }
        })
    }

    fn headed(delimiter: u8, top: &[Row]) -> Option<Self> {
        (1..top.len()).find_map(|first| {
            let at = top[..first].iter().rposition(|row| row.fields.len() > 1)?;
            let (header, above) = (top[at].clone(), top[..at].to_vec());
            let time = time_column(&header, &top[first])?;
            Some(Self { delimiter, header, above, first_line: top[first].line, time })
        })
    }

    fn bare(delimiter: u8, top: &[Row]) -> Option<Self> {
        let first = top.iter().find(|row| row.fields.len() > 1 && is_moment(row.field(0)))?;
        // A decimal comma, or one in a date, would make a column more.
        let widest = top.iter().map(|row| row.fields.len()).max()?;
        let width = if delimiter == b',' { first.fields.len() } else { widest };
        let header =
            Row { line: 0, fields: (1..=width).map(|it| format!("column {it}")).collect() };
        (!is_moment(first.field(1))).then(|| Self {
            delimiter,
            header,
            above: vec![],
            first_line: first.line,
            time: 0,
        })
    }

    /// What further rows of headings say of a column.
    fn headings(&self, column: usize) -> impl Iterator<Item = (String, String)> {
        let is_heading = |row: &&Row| {
            row.fields.len() == self.header.fields.len()
                && !["StatusCode", "Messages"].contains(&row.field(0))
        };
        let headings = self.above.iter().filter(is_heading);
        headings.map(move |row| ("series".into(), row.field(column).into()))
    }

    /// CloudWatch's console puts these above its table.
    fn source(&self) -> Source {
        let mut names = self.above.iter().chain([&self.header]).map(|row| row.field(0));
        match names.any(|name| ["StatusCode", "Full label"].contains(&name)) {
            true => Source::CloudWatch,
            false => Source::Csv,
        }
    }
}

pub fn parse(text: &str) -> Result<Export> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let layout = Layout::of(text)?;
    let Layout { delimiter, ref header, time, first_line, .. } = layout;
    let is_in_table = |row: &Row| {
        row.line > header.line
            && row.fields != header.fields
            && (row.line >= first_line || clock::is_time(row.field(time)))
    };
    let mut rows: Vec<Row> = rows(text, delimiter).filter(is_in_table).collect();
    // Totals and remarks below the table.
    while rows.last().is_some_and(|row| !is_timed(row.field(time))) {
        rows.pop();
    }
    if let Some(row) = rows.iter().find(|row| row.fields.len() > header.fields.len()) {
        return Err(ExportError::ExtraFields(row.line));
    }
    let times: Vec<_> = rows.iter().map(|row| (row.line, row.field(time))).collect();
    let (clock, times) = clock::column(header.field(time), &times)?;

    let is_label = |column: &usize| {
        let mut cells = rows.iter().map(|row| row.field(*column));
        NUMERIC_LABELS.contains(&header.field(*column).to_lowercase().as_str())
            || !cells.any(number::starts_as_number)
    };
    let is_used = |column: &usize| rows.iter().any(|row| !number::is_gap(row.field(*column)));
    let others = (0..header.fields.len()).filter(|column| *column != time).filter(is_used);
    let (mut labels, values): (Vec<_>, Vec<_>) = others.partition(is_label);
    // Where every row has a time of its own, text is only a remark, unless instances take turns.
    if rustc_hash::FxHashSet::from_iter(&times).len() == times.len() {
        labels.retain(|label| names_instance(header.field(*label)));
    }
    let mut series = IndexMap::<(usize, Vec<&str>), Vec<Cell>>::new();
    for (row, time) in rows.iter().zip(times) {
        for &column in &values {
            let cell = Cell { time, place: Place::Line(row.line), text: row.field(column).into() };
            let key = (column, labels.iter().map(|label| row.field(*label)).collect());
            series.entry(key).or_default().push(cell);
        }
    }
    let named = |((column, key), cells): ((usize, Vec<&str>), _)| Series {
        name: header.field(column).into(),
        labels: (labels.iter().zip(key))
            .map(|(label, value)| (header.field(*label).into(), value.into()))
            .chain(layout.headings(column))
            .collect(),
        cells,
    };
    let series = series.into_iter().map(named).collect();
    Ok(Export {
        source: layout.source(),
        clock,
        commas_divide: delimiter == b',',
        is_own: is_own(header),
        series,
    })
}

/// The rows that hold anything, with their fields trimmed and no empty ones at the end.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    // The reader's own count of lines is that of any empty ones before the row.
    let (mut counted, mut line) = (0, 1);
    let row = move |record: csv::StringRecord| {
        let from = record.position()?.byte() as usize;
        let start = text.len() - text[from..].trim_start_matches(['\r', '\n']).len();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count() as u64;
        let plain = |field: &str| {
            let spaced = field.replace(['\u{a0}', '\u{202f}'], " ").replace('−', "-");
            spaced.trim().trim_start_matches('\'').to_string()
        };
        let mut fields: Vec<String> = record.iter().map(plain).collect();
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        let is_comment = fields.first()?.starts_with("# ");
        (!is_comment).then_some(Row { line, fields })
    };
    reader.from_reader(text.as_bytes()).into_records().map_while(|it| it.ok()).filter_map(row)
}

fn is_own(header: &Row) -> bool {
    header.field(0) == "variant" && header.field(1) == "seed"
}

fn is_moment(text: &str) -> bool {
    clock::is_time(text) || clock::unix_time(text).is_some()
}

fn is_timed(text: &str) -> bool {
    number::starts_as_number(text) || clock::is_time(text)
}

/// The column of times, if one row is a header and the other the first below it.
fn time_column(header: &Row, first: &Row) -> Option<usize> {
    let headed = || (0..header.fields.len()).filter(|at| !is_timed(header.field(*at)));
    let is_dated = |at: &usize| clock::is_time(first.field(*at));
    let is_counted = |at: &usize| {
        clock::names_time(header.field(*at)) && number::plain_number(first.field(*at)).is_some()
    };
    let is_unix = |at: &usize| *at == 0 && clock::unix_time(first.field(0)).is_some();
    let is_header = header.fields.len() > 1
        && first.fields.len() > 1
        && !header.fields.iter().any(|it| is_moment(it));
    let column =
        headed().find(is_dated).filter(|_| !is_own(header)).or_else(|| headed().find(is_counted));
    column.or_else(|| headed().find(is_unix)).filter(|_| is_header)
}
