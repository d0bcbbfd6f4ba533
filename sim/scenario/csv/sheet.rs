//! A CSV file's rows, whatever its encoding, its delimiter and the lines above its header.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::footer::Summaries;
use super::header::{self, Says};
use super::layout::{is_blank, is_data, lay_out, plain, typical};
use super::number::{Mark, is_missing, proven_mark};
use super::rows::{Rows, reader, text};
use crate::scenario::limits;
use crate::scenario::text::file;
use crate::units::Dimension;

/// How much of the file its layout is judged by.
const SAMPLE_BYTES: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub struct Sheet {
    pub path: PathBuf,
    pub delimiter: u8,
    pub line_end: u8,
    /// The text above the header.
    pub caption: String,
    /// Empty if the file has none.
    pub header: Vec<String>,
    /// The row of units below the header, if there is one.
    units: Vec<String>,
    /// The first rows of data.
    sample: Arc<[Vec<String>]>,
    /// How many records come before the data.
    pub preamble: usize,
    /// Known once its rows have been read to the end.
    pub summaries: Arc<OnceLock<Summaries>>,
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
        let has_data = |row: &&Vec<String>| row.len() > 1 && row.iter().any(|it| is_data(it));
        let divided = |rows: &[Vec<String>]| rows.iter().filter(has_data).count();
        let with_commas = divided(&split(b','));
        let divides = |&delimiter: &u8| {
            let rows = split(delimiter);
            typical(&rows).is_some_and(|row| row.len() > 1) && divided(&rows) * 2 >= with_commas
        };
        let delimiter = [b'\t', b';', b'|'].into_iter().find(divides).unwrap_or(b',');
        let mut rows = split(delimiter);
        let layout =
            lay_out(&rows).ok_or_else(|| format!("{} has no rows of figures", path.display()))?;
        let data = rows.split_off(layout.data);
        let row = |position: Option<usize>| position.map(|it| rows[it].clone()).unwrap_or_default();
        Ok(Sheet {
            path: path.to_owned(),
            delimiter,
            line_end,
            caption: rows[..layout.header.unwrap_or(0)].concat().join(" "),
            header: row(layout.header),
            units: row(layout.units),
            sample: data.into_iter().filter(|row| !is_blank(row.iter())).collect(),
            preamble: layout.data,
            summaries: Arc::default(),
        })
    }

    /// The line of the first row of data.
    pub fn first_line(&self) -> Option<u64> {
        let mut rows = Rows::of(self, None).ok()?;
        rows.advance().ok()?.then(|| rows.line())
    }

    pub fn flaw(&self, line: Option<u64>, reason: &str) -> String {
        let row = line.map(|line| format!(", row {line}")).unwrap_or_default();
        format!("{}{row}: {reason}", self.path.display())
    }

    pub fn same_time(&self, earlier: u64, line: u64) -> String {
        let causes = "several series (name their column with `key`), or a clock change";
        self.flaw(Some(line), &format!("row {earlier} has the same time: the file has {causes}"))
    }

    /// A column by its header, in any letter case, or by its number from 1.
    pub fn column(&self, name: &str) -> Result<usize, String> {
        let named = self.header.iter().position(|header| header == name);
        let named =
            named.or_else(|| self.header.iter().position(|header| plain(header) == plain(name)));
        let named = named.or_else(|| self.units.iter().position(|unit| unit == name));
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
            let cells: Vec<_> = cells.filter(|cell| !is_missing(cell)).collect();
            cells.iter().filter(|cell| is_data(cell)).count() * 2 >= cells.len().max(1)
        };
        (0..self.width()).filter(mostly_data).collect()
    }

    /// Whether a column is the untitled row numbers that pandas and R write first.
    pub fn is_index(&self, column: usize) -> bool {
        let is_untitled = column == 0 && self.header.len() > 1 && self.header[0].is_empty();
        is_untitled && ["0", "1"].contains(&self.first(0))
    }

    /// The decimal mark that the start of these columns shows, or else the delimiter's usual one.
    pub fn mark(&self, columns: &[usize]) -> Mark {
        let mut cells =
            self.sample.iter().flat_map(|row| columns.iter().filter_map(|&it| row.get(it)));
        let usual = Mark::Usual(if self.delimiter == b';' { ',' } else { '.' });
        cells.find_map(|cell| proven_mark(cell)).map_or(usual, Mark::Known)
    }

    /// A column's title, with what a row of units adds to it.
    pub fn heading(&self, column: usize) -> String {
        match self.units.get(column).map(|it| it.trim_matches(['(', ')', '[', ']'])) {
            Some(unit) if !is_missing(unit) => format!("{} ({unit})", self.title(column)),
            _ => self.title(column).to_owned(),
        }
    }

    /// The unit of a column's bare durations or sizes, from its header or the scenario's `unit`.
    pub fn unit(
        &self,
        column: usize,
        given: Option<f64>,
        dimension: Dimension,
    ) -> Result<Option<f64>, String> {
        let heading = self.heading(column);
        let has_max = self.header.iter().any(|it| plain(it).ends_with("max"));
        let says = match header::unit(&heading, dimension, has_max || given.is_some()) {
            // Durations would otherwise pass for bytes.
            Says::Nothing if header::unit(&heading, Dimension::TIME, true) != Says::Nothing => {
                Says::Unclear
            }
            // So would a unit that only the title gives.
            Says::Nothing if dimension == Dimension::BYTES => {
                match header::unit(&self.caption, dimension, true) {
                    Says::Unit(bytes) if bytes != 1.0 => Says::Unclear,
                    _ => Says::Nothing,
                }
            }
            says => says,
        };
        says.settle(&heading, given, dimension).map_err(|reason| self.flaw(None, &reason))
    }

    pub fn title(&self, column: usize) -> &str {
        self.header.get(column).map_or("", String::as_str)
    }

    pub fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        let name = |column| match self.title(column) {
            "" => format!("column {}", column + 1),
            title => format!("`{title}`"),
        };
        columns.into_iter().map(name).collect::<Vec<_>>().join(", ")
    }
}
