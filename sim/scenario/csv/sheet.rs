//! A CSV file's rows, whatever its encoding, its delimiter and the lines above its header.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::clock;
use crate::scenario::limits;
use crate::scenario::text::file;

/// How much of the file its layout is judged by.
const SAMPLE_BYTES: u64 = 1 << 16;
/// A longer row is not traffic, and would otherwise be read into memory whole.
const LONGEST_ROW: u64 = 1 << 20;

/// The headers that always mean time, as [`plain`] gives them.
pub const TIME_HEADERS: [&str; 8] =
    ["time", "timestamp", "datetime", "date time", "date", "ts", "t", "epoch"];

#[derive(Clone, Debug)]
pub struct Sheet {
    pub path: PathBuf,
    pub delimiter: u8,
    line_end: u8,
    /// Empty if the file has none.
    pub header: Vec<String>,
    /// The first rows of data.
    pub sample: Vec<Vec<String>>,
    /// How many records come before the data.
    preamble: usize,
}

/// A header in lower case, with spaces for its punctuation.
pub fn plain(header: &str) -> String {
    let lower = header.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// Whether a cell holds a figure or a time, as against a label.
pub fn is_data(cell: &str) -> bool {
    let figure =
        cell.trim_start_matches(['-', '+', '.', ',']).starts_with(|c: char| c.is_ascii_digit());
    let letters = cell.chars().filter(|c| c.is_alphabetic()).count();
    (figure && (letters == 0 || cell.parse::<crate::units::Quantity>().is_ok()))
        || clock::is_moment(cell)
}

fn reader<R: Read>(delimiter: u8, line_end: u8, bytes: R) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).terminator(Terminator::Any(line_end));
    builder.has_headers(false).flexible(true).buffer_capacity(1 << 16).from_reader(bytes)
}

fn text(cell: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(cell) {
        Ok(cell) => Cow::Borrowed(cell.trim().trim_matches('"')),
        Err(_) => Cow::Owned(String::from_utf8_lossy(cell).trim().to_owned()),
    }
}

impl Sheet {
    pub fn open(path: &Path) -> Result<Sheet, String> {
        let unreadable =
            |error: std::io::Error| format!("cannot read {}: {}", path.display(), error.kind());
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(format!("{} is not a file", path.display()));
        }
        if metadata.len() > limits::MAX_REPLAY_FILE {
            return Err(format!("{} is larger than 10 GB", path.display()));
        }
        let mut start = Vec::new();
        file::open(path)
            .and_then(|file| file.take(SAMPLE_BYTES).read_to_end(&mut start))
            .map_err(unreadable)?;
        if start.contains(&0) {
            return Err(format!("{} is not text: export it as CSV", path.display()));
        }
        if start.len() as u64 == SAMPLE_BYTES {
            start.truncate(start.iter().rposition(|byte| b"\r\n".contains(byte)).unwrap_or(0));
        }
        let line_end = if start.contains(&b'\n') { b'\n' } else { b'\r' };
        let split = |delimiter| -> Vec<Vec<String>> {
            let records = reader(delimiter, line_end, &start[..]).into_byte_records().flatten();
            records
                .map(|record| record.iter().map(|cell| text(cell).into_owned()).collect())
                .collect()
        };
        // Commas come last, since they also mark decimals.
        let divides = |&delimiter: &u8| typical(&split(delimiter)).is_some_and(|row| row.len() > 1);
        let delimiter = [b'\t', b';', b'|'].into_iter().find(divides).unwrap_or(b',');
        let mut rows = split(delimiter);
        let (header, preamble) =
            lay_out(&rows).ok_or_else(|| format!("{} has no rows of figures", path.display()))?;
        let header = header.map(|header| rows[header].clone()).unwrap_or_default();
        let sample =
            rows.split_off(preamble).into_iter().filter(|row| !is_blank(row.iter())).collect();
        Ok(Sheet { path: path.to_owned(), delimiter, line_end, header, sample, preamble })
    }

    /// A row that has a time in the column `time` is data, whatever it starts with.
    pub fn rows(&self, time: Option<usize>) -> Result<Rows, String> {
        let file = file::open(&self.path).map_err(|error| self.flaw(None, &error.to_string()))?;
        // One more line end, which a quote that is left open will swallow.
        let bytes: Box<dyn Read + Send> =
            Box::new(file.chain(std::io::repeat(self.line_end).take(1)));
        let reader = reader(self.delimiter, self.line_end, bytes.take(0));
        let sheet = Sheet { sample: Vec::new(), ..self.clone() };
        let mut rows = Rows { reader, record: ByteRecord::new(), sheet, time };
        for _ in 0..self.preamble {
            rows.read()?;
        }
        Ok(rows)
    }

    /// The line of the first row of data.
    pub fn first_line(&self) -> Option<u64> {
        let mut rows = self.rows(None).ok()?;
        rows.advance().ok()?.then(|| rows.line())
    }

    pub fn flaw(&self, line: Option<u64>, reason: &str) -> String {
        let row = line.map(|line| format!(", row {line}")).unwrap_or_default();
        format!("{}{row}: {reason}", self.path.display())
    }

    /// A column by its header, in any letter case, or by its number from 1.
    pub fn column(&self, name: &str) -> Result<usize, String> {
        let named = self.header.iter().position(|header| header == name);
        let named =
            named.or_else(|| self.header.iter().position(|header| plain(header) == plain(name)));
        let numbered =
            || name.parse::<usize>().ok()?.checked_sub(1).filter(|&it| it < self.width());
        named.or_else(numbered).ok_or_else(|| {
            self.flaw(
                None,
                &format!("there is no column `{name}`, only {}", self.list(0..self.width())),
            )
        })
    }

    pub fn width(&self) -> usize {
        typical(&self.sample).map_or(0, Vec::len).max(self.header.len())
    }

    /// The first cell of a column that is not empty.
    pub fn first(&self, column: usize) -> &str {
        let mut cells = self.sample.iter().filter_map(|row| row.get(column));
        cells.find(|cell| is_data(cell)).map_or("", String::as_str)
    }

    /// The columns that mostly hold figures or times.
    pub fn figures(&self) -> Vec<usize> {
        let mostly_data = |&column: &usize| {
            let cells = self.sample.iter().filter_map(|row| row.get(column));
            let cells: Vec<_> = cells.filter(|cell| !super::number::is_missing(cell)).collect();
            cells.iter().filter(|cell| is_data(cell)).count() * 2 >= cells.len().max(1)
        };
        (0..self.width()).filter(mostly_data).collect()
    }

    pub fn title(&self, column: usize) -> &str {
        self.header.get(column).map_or("", String::as_str)
    }

    pub fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        let name = |column| match self.title(column) {
            "" => format!("{}", column + 1),
            title => format!("`{title}`"),
        };
        columns.into_iter().map(name).collect::<Vec<_>>().join(", ")
    }
}

/// The position of the header, and of the first row of data.
fn lay_out(rows: &[Vec<String>]) -> Option<(Option<usize>, usize)> {
    let typical = typical(rows)?;
    let figures: Vec<usize> = (0..typical.len()).filter(|&it| is_data(&typical[it])).collect();
    let has_figure =
        |row: &[String], column: &usize| row.get(*column).is_some_and(|it| is_data(it));
    let starts_data =
        |row: &Vec<String>| has_figure(row, &figures[0]) && row.len() * 2 > typical.len();
    let above = &rows[..rows.iter().position(starts_data)?];
    let names_time = |row: &Vec<String>| {
        row.len() >= typical.len() && row.iter().any(|it| TIME_HEADERS.contains(&&*plain(it)))
    };
    let is_label = |row: &Vec<String>| !figures.iter().any(|column| has_figure(row, column));
    let may_be_header =
        |row: &Vec<String>| !is_blank(row.iter()) && (is_label(row) || names_time(row));
    let named = above.iter().rposition(|row| names_time(row) && is_label(row));
    let header = named.or_else(|| above.iter().rposition(may_be_header));
    let next = header.map_or(0, |header| header + 1);
    // Such as a row of units.
    let remarks = above[next..].iter().take_while(|row| figures.len() > 1 && is_label(row));
    Some((header, next + remarks.count()))
}

/// A row from the middle of the data, away from titles and totals.
fn typical(rows: &[Vec<String>]) -> Option<&Vec<String>> {
    let figures = |row: &Vec<String>| row.iter().filter(|cell| is_data(cell)).count();
    let mut rows: Vec<_> = rows.iter().filter(|row| figures(row) > 0).collect();
    if !rows.iter().all(|row| is_aside(&row[0])) {
        rows.retain(|row| !is_aside(&row[0]));
    }
    rows[rows.len() / 2..].iter().take(9).copied().max_by_key(|row| figures(row))
}

fn is_blank(mut cells: impl Iterator<Item: AsRef<[u8]>>) -> bool {
    cells.all(|cell| cell.as_ref().trim_ascii().is_empty())
}

/// Whether a row that starts so is a comment or a total.
fn is_aside(first: &str) -> bool {
    let first = first.trim_end_matches(':');
    first.starts_with('#')
        || ["total", "totals", "sum", "grand total"].iter().any(|it| first.eq_ignore_ascii_case(it))
}

/// A cursor over the rows of data.
pub struct Rows {
    reader: csv::Reader<std::io::Take<Box<dyn Read + Send>>>,
    record: ByteRecord,
    sheet: Sheet,
    time: Option<usize>,
}

impl Rows {
    fn read(&mut self) -> Result<bool, String> {
        let unclosed = self.record.as_slice().last() == Some(&self.sheet.line_end);
        let previous = self.record.position().map(csv::Position::line);
        self.reader.get_mut().set_limit(LONGEST_ROW);
        let more = self
            .reader
            .read_byte_record(&mut self.record)
            .map_err(|it| self.flaw(&it.to_string()))?;
        if self.reader.get_ref().limit() == 0 {
            let line = self.record.position().map(csv::Position::line);
            return Err(self
                .sheet
                .flaw(line, "a quote is left open, or the row is over 1 MB long"));
        }
        if unclosed && !more {
            return Err(self.sheet.flaw(previous, "a quote is left open"));
        }
        Ok(more)
    }

    /// Moves to the next row that has data.
    pub fn advance(&mut self) -> Result<bool, String> {
        while self.read()? {
            let header = &self.sheet.header;
            let starts_with_digit = self.record.as_slice().first().is_some_and(u8::is_ascii_digit);
            // Files joined end to end repeat their header.
            let repeats =
                || !header.is_empty() && (0..header.len()).all(|it| self.cell(it) == header[it]);
            let aside =
                || is_aside(&self.cell(0)) && self.time.is_none_or(|it| !is_data(&self.cell(it)));
            if !starts_with_digit && (is_blank(self.record.iter()) || aside() || repeats()) {
                continue;
            }
            if !header.is_empty() && !is_blank(self.record.iter().skip(header.len())) {
                return Err(self.flaw(
                    "the row has more cells than the header: quote numbers that have commas",
                ));
            }
            return Ok(true);
        }
        Ok(false)
    }

    pub fn cell(&self, column: usize) -> Cow<'_, str> {
        text(self.record.get(column).unwrap_or_default())
    }

    pub fn line(&self) -> u64 {
        let position = self.reader.position();
        if self.sheet.line_end == b'\n' { position.line() - 1 } else { position.record() }
    }

    pub fn flaw(&self, reason: &str) -> String {
        self.sheet.flaw(Some(self.line()), reason)
    }
}
