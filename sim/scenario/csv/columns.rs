//! Which column of a replay file is which, and what one row says.

use std::hash::Hasher;
use std::str::FromStr;

use fnv::FnvHasher;

use super::clock::{self, Clock, DateOrder};
use super::number::{Flaw, Mark, is_missing, normalised, proven_mark};
use super::sheet::{Rows, Sheet, TIME_HEADERS, plain};
use crate::units::{Bytes, Dimension, Quantity, Rate, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Events,
    Counts,
    Rates,
}

/// A source's `replay` keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub rows: RowKind,
    pub time: Option<String>,
    pub value: Option<String>,
    pub size: Option<String>,
    pub key: Option<String>,
    pub dates: Option<DateOrder>,
    pub decimal: Option<char>,
    pub bucket: Option<Span>,
    /// The source's own `size` and `keys` come before a column that only looks like them.
    pub has_own_size: bool,
    pub has_own_keys: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub time: i128,
    /// One for an event; items, or items per second, for a bucket.
    pub value: f64,
    pub size: Option<Bytes>,
    pub key: Option<u32>,
    /// Whether its value or its size is missing.
    pub blank: bool,
    pub line: u64,
}

#[derive(Clone, Debug)]
pub struct Columns {
    pub kind: RowKind,
    /// Where the date has a column apart from the time of day.
    date: Option<usize>,
    pub time: usize,
    /// With what a bare number in it is multiplied by.
    value: Option<(usize, f64)>,
    size: Option<(usize, f64)>,
    key: Option<usize>,
    pub clock: Clock,
}

/// The unit that ends a header, as in `size (KB)` or `time_ms`.
pub fn unit_in<T: FromStr>(header: &str) -> Option<T> {
    let word = header.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty())?;
    format!("1{word}").parse().ok().filter(|_| word.starts_with(char::is_alphabetic))
}

pub fn usual_mark(sheet: &Sheet) -> Mark {
    Mark::Usual(if sheet.delimiter == b';' { ',' } else { '.' })
}

impl Columns {
    pub fn choose(sheet: &Sheet, options: &Options) -> Result<Columns, String> {
        let named =
            |name: &Option<String>| name.as_deref().map(|name| sheet.column(name)).transpose();
        let headed =
            |names: &[&str]| sheet.header.iter().position(|it| names.contains(&&*plain(it)));
        let events = options.rows == RowKind::Events;
        let (date, time) = match named(&options.time)? {
            Some(time) => (date_beside(sheet, time), time),
            None => time_columns(sheet)?,
        };
        let sized =
            |title: &String| title.to_lowercase().starts_with("size") || plain(title) == "bytes";
        let likely_size = sheet.header.iter().position(sized).filter(|_| !options.has_own_size);
        let size = named(&options.size)?.or(likely_size.filter(|_| events));
        let likely_key = headed(&["key"]).filter(|_| !(events && options.has_own_keys));
        let key = named(&options.key)?.or(likely_key);
        let value = match named(&options.value)? {
            None if !events => Some(only_series(sheet, &[date, Some(time), size, key])?),
            Some(_) if events => {
                return Err("`value` is for `rows = \"counts\"` or `rows = \"rates\"`".to_owned());
            }
            value => value,
        };
        let first = [date.map_or("", |date| sheet.first(date)), sheet.first(time)].join(" ");
        let style = Clock::style_of(sheet.title(time), first.trim());
        let style = style.map_err(|reason| sheet.flaw(sheet.first_line(), &reason))?;
        let mark = options.decimal.map_or(usual_mark(sheet), Mark::Known);
        let per_second =
            |it| if options.rows == RowKind::Rates { rate_unit(sheet.title(it)) } else { 1.0 };
        let in_bytes =
            |column| unit_in::<Bytes>(sheet.title(column)).map_or(1.0, |unit| unit.0 as f64);
        Ok(Columns {
            kind: options.rows,
            date,
            time,
            value: value.map(|column| (column, per_second(column))),
            size: size.map(|column| (column, in_bytes(column))),
            key,
            clock: Clock { style, order: options.dates, mark },
        })
    }

    /// Looks through the file for cells that settle its decimal mark and its order of dates.
    pub fn survey(&mut self, sheet: &Sheet) -> Result<(), String> {
        let numeric = matches!(self.clock.style, clock::Style::Number(_) | clock::Style::Duration);
        let numbers = [self.value, self.size, Some((self.time, 1.0)).filter(|_| numeric)];
        let mut rows = sheet.rows(Some(self.time))?;
        while rows.advance()? {
            if let Mark::Usual(_) = self.clock.mark {
                let proven = numbers
                    .iter()
                    .flatten()
                    .find_map(|(column, _)| proven_mark(&rows.cell(*column)));
                self.clock.mark = proven.map_or(self.clock.mark, Mark::Known);
            }
            let date = || clock::proven_order(&rows.cell(self.date.unwrap_or(self.time)));
            self.clock.order = self.clock.order.or_else(date);
        }
        Ok(())
    }

    pub fn read(&self, rows: &Rows) -> Result<Row, Flaw> {
        let time = match self.date {
            Some(date) => self.clock.read(&format!("{} {}", rows.cell(date), rows.cell(self.time))),
            None => self.clock.read(&rows.cell(self.time)),
        }?;
        let dimension =
            if self.kind == RowKind::Rates { Dimension::RATE } else { Dimension::COUNT };
        let value = match self.value {
            Some((column, unit)) => amount(&rows.cell(column), self.clock.mark, unit, dimension)?,
            None => Some(1.0),
        };
        let (mut blank, value) = (value.is_none(), value.unwrap_or(0.0));
        if self.kind == RowKind::Counts && value.fract() != 0.0 {
            let fix = "for averages per second, use `rows = \"rates\"`";
            return Err(format!("a count must be whole, not {value}: {fix}").into());
        }
        let size = self.size.map(|(column, unit)| {
            amount(&rows.cell(column), self.clock.mark, unit, Dimension::BYTES)
        });
        let size = size.transpose()?.flatten().map(|bytes| Bytes(bytes.round() as u64));
        blank |= self.size.is_some() && size.is_none();
        let key = self.key.and_then(|column| key(&rows.cell(column)));
        Ok(Row { time, value, size, key, blank, line: rows.line() })
    }
}

/// A cell in base units. A bare number is so many `unit`s.
pub fn amount(
    cell: &str,
    mark: Mark,
    unit: f64,
    dimension: Dimension,
) -> Result<Option<f64>, Flaw> {
    if let Ok(whole) = cell.parse::<u32>() {
        return Ok(Some(f64::from(whole) * unit));
    }
    if is_missing(cell) {
        return Ok(None);
    }
    let bare = cell.ends_with(|c: char| c.is_ascii_digit());
    let whole = bare && unit == 1.0 && matches!(dimension, Dimension::COUNT | Dimension::BYTES);
    let text = normalised(cell, mark, whole)?;
    let quantity: Quantity = text.parse()?;
    let value = match quantity.dimension() {
        Dimension::COUNT if !text.contains('%') => quantity.value() * unit,
        found if found == dimension => quantity.value(),
        _ => return Err(format!("`{cell}` is not {}", dimension.noun()).into()),
    };
    if value > 1e18 { Err(format!("`{cell}` is too large").into()) } else { Ok(Some(value)) }
}

/// A whole number is the key itself, as a source's `keys` would count it. Other text is hashed.
fn key(cell: &str) -> Option<u32> {
    let hashed = |_| {
        let mut hasher = FnvHasher::default();
        hasher.write(cell.as_bytes());
        (hasher.finish() ^ (hasher.finish() >> 32)) as u32
    };
    (!cell.is_empty()).then(|| cell.parse().unwrap_or_else(hashed))
}

/// Rates are per second, unless the header says otherwise: `requests/min`, `per hour`, `rpm`.
fn rate_unit(header: &str) -> f64 {
    let words = plain(&header.replace('/', " per ")).replace("rpm", "per min");
    let period = words.rsplit_once("per ").and_then(|(_, rest)| rest.split(' ').next());
    period.and_then(|period| format!("1/{period}").parse().ok()).map_or(1.0, |Rate(rate)| rate)
}

/// The one column of dates, if `time` has only times of day.
fn date_beside(sheet: &Sheet, time: usize) -> Option<usize> {
    let cell = sheet.first(time);
    let dates: Vec<usize> =
        (0..sheet.width()).filter(|&it| clock::has_date(sheet.first(it))).collect();
    (clock::is_moment(cell) && !clock::has_date(cell) && dates.len() == 1).then(|| dates[0])
}

fn time_columns(sheet: &Sheet) -> Result<(Option<usize>, usize), String> {
    let figures = sheet.figures();
    let those = |test: &dyn Fn(usize) -> bool| -> Vec<usize> {
        figures.iter().copied().filter(|&it| test(it)).collect()
    };
    let moments = those(&|column| clock::is_moment(sheet.first(column)));
    if let [one, other] = moments[..]
        && let Some(time) =
            [one, other].into_iter().find(|&time| date_beside(sheet, time).is_some())
    {
        return Ok((date_beside(sheet, time), time));
    }
    let title = |column| plain(sheet.title(column));
    let exact = those(&|column| TIME_HEADERS.contains(&&*title(column)));
    let leading = those(&|column| {
        title(column).split(' ').next().is_some_and(|it| TIME_HEADERS.contains(&it))
    });
    let first = those(&|column| column == figures[0] && figures.len() <= 2);
    match [exact, moments, leading, first].iter().find(|found| !found.is_empty()).map(Vec::as_slice)
    {
        Some(&[time]) => Ok((None, time)),
        _ => Err(sheet.flaw(
            None,
            &format!("say which of {} is the time, with `time`", sheet.list(figures.clone())),
        )),
    }
}

fn only_series(sheet: &Sheet, taken: &[Option<usize>]) -> Result<usize, String> {
    let is_series =
        |column: &usize| !taken.contains(&Some(*column)) && !clock::is_moment(sheet.first(*column));
    let series: Vec<usize> = sheet.figures().into_iter().filter(is_series).collect();
    match series[..] {
        [only] => Ok(only),
        [] => Err(sheet.flaw(
            None,
            "there is no column of values: for one item a row, use `rows = \"events\"`",
        )),
        _ => Err(sheet.flaw(
            None,
            &format!("there are several series: choose one of {} with `value`", sheet.list(series)),
        )),
    }
}
