//! A cursor over a file's rows of data.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::Read;

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::clock::is_moment;
use super::footer::{Summaries, is_aside, is_comment, is_summary};
use super::layout::{is_blank, is_data};
use super::sheet::Sheet;
use crate::scenario::text::file;

/// A longer row is not traffic, and would otherwise be read into memory whole.
const LONGEST_ROW: u64 = 1 << 20;
const LONGEST_FOOTER: usize = 100;

pub fn reader<R: Read>(delimiter: u8, line_end: u8, bytes: R) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).terminator(Terminator::Any(line_end));
    builder.has_headers(false).flexible(true).buffer_capacity(1 << 16).from_reader(bytes)
}

pub fn text(cell: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(cell) {
        Ok(cell) => Cow::Borrowed(cell.trim().trim_matches('"')),
        Err(_) => Cow::Owned(String::from_utf8_lossy(cell).trim().to_owned()),
    }
}

pub struct Rows {
    reader: csv::Reader<std::io::Take<Box<dyn Read + Send>>>,
    record: ByteRecord,
    line: u64,
    sheet: Sheet,
    time: Option<usize>,
    /// Rows that were read to see whether a footer had begun, with their lines and labels.
    ahead: VecDeque<(ByteRecord, u64, Option<String>)>,
    has_data: bool,
    summaries: Summaries,
}

impl Rows {
    /// A row that has a date or a time of day in the column `time` is data, whatever its label.
    pub fn of(sheet: &Sheet, time: Option<usize>) -> Result<Rows, String> {
        let file = file::open(&sheet.path).map_err(|error| sheet.flaw(None, &error.to_string()))?;
        // One more line end, which a quote that is left open will swallow.
        let bytes: Box<dyn Read + Send> =
            Box::new(file.chain(std::io::repeat(sheet.line_end).take(1)));
        let mut rows = Rows {
            reader: reader(sheet.delimiter, sheet.line_end, bytes.take(0)),
            record: ByteRecord::new(),
            line: 0,
            sheet: sheet.clone(),
            time,
            ahead: VecDeque::new(),
            has_data: false,
            summaries: Summaries::default(),
        };
        for _ in 0..sheet.preamble {
            rows.read()?;
        }
        Ok(rows)
    }

    fn read(&mut self) -> Result<bool, String> {
        let unclosed = self.record.as_slice().last() == Some(&self.sheet.line_end);
        let previous = self.record.position().map(csv::Position::line);
        self.reader.get_mut().set_limit(LONGEST_ROW);
        let more = self
            .reader
            .read_byte_record(&mut self.record)
            .map_err(|it| self.flaw(&it.to_string()))?;
        let position = self.reader.position();
        self.line =
            if self.sheet.line_end == b'\n' { position.line() - 1 } else { position.record() };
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
        if self.ahead.is_empty() && !self.find_data()? {
            for (_, line, label) in self.ahead.drain(..) {
                self.summaries.leave_out(line, &label.unwrap_or_default());
            }
            self.sheet.summaries.get_or_init(|| self.summaries.clone());
            return Ok(false);
        }
        if let Some((record, line, label)) = self.ahead.pop_front() {
            (self.record, self.line) = (record, line);
            label.into_iter().for_each(|label| self.summaries.read(line, label));
        }
        let width = self.sheet.header.len();
        if width > 0 && !is_blank(self.record.iter().skip(width)) {
            let reason = "the row has more cells than the header: quote numbers that have commas";
            return Err(self.flaw(reason));
        }
        Ok(true)
    }

    /// Reads on to a row that is surely data, and keeps in `ahead` any that may be a footer.
    fn find_data(&mut self) -> Result<bool, String> {
        while self.read()? {
            let starts_with_digit = self.record.as_slice().first().is_some_and(u8::is_ascii_digit);
            if !starts_with_digit && self.is_filler() {
                continue;
            }
            let is_timed =
                self.time == Some(0) && self.record[0].first().is_some_and(u8::is_ascii_digit);
            let label = if is_timed { None } else { self.summary_label() };
            let lacks_time = || self.time.map(|it| !is_data(&self.cell(it)));
            if let Some(label) = &label
                && lacks_time().unwrap_or_else(|| is_aside(&self.cell(0)))
            {
                self.summaries.leave_out(self.line, label);
                continue;
            }
            // A footer names each figure once, so a label that recurs is an ordinary name.
            let may_be_footer = label.as_ref().is_some_and(|label| {
                let is_held = self.ahead.iter().any(|(.., held)| held.as_ref() == Some(label));
                self.has_data && !is_held && !self.summaries.has_read(label)
            });
            self.has_data = true;
            if label.is_some() || !self.ahead.is_empty() {
                self.ahead.push_back((self.record.clone(), self.line, label));
            }
            if !may_be_footer || self.ahead.len() > LONGEST_FOOTER {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A blank row, a comment, or the header again where files were joined end to end.
    fn is_filler(&self) -> bool {
        let header = &self.sheet.header;
        let is_comment = is_comment(&self.cell(0));
        is_blank(self.record.iter())
            || (is_comment && self.time.is_none_or(|it| !is_data(&self.cell(it))))
            || (!header.is_empty() && (0..header.len()).all(|it| self.cell(it) == header[it]))
    }

    fn summary_label(&self) -> Option<String> {
        let is_label = |cell: &&[u8]| cell.iter().any(u8::is_ascii_alphabetic);
        let label = text(self.record.iter().find(is_label)?);
        let is_dated = || self.time.is_some_and(|it| is_moment(&self.cell(it)));
        (is_summary(&label) && !is_data(&label) && !is_dated()).then(|| label.into_owned())
    }

    pub fn cell(&self, column: usize) -> Cow<'_, str> {
        text(self.record.get(column).unwrap_or_default())
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn flaw(&self, reason: &str) -> String {
        self.sheet.flaw(Some(self.line), reason)
    }
}
