//! Which column of a replay file is which, and what one row says.

use std::hash::Hasher;

use fnv::FnvHasher;

use super::cell::amount;
use super::choice::{TimeColumns, only_series};
use super::clock::{self, Clock, Style};
use super::header::{self, Says};
use super::layout::plain;
use super::number::{Flaw, Mark, proven_mark};
use super::options::{Options, RowKind};
use super::rows::Rows;
use super::series;
use super::sheet::Sheet;
use super::values::Values;
use crate::units::{Bytes, Dimension, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub time: i128,
    /// Zero unless the row itself says how long it lasts.
    pub length: Span,
    /// One for an event; items, or items per second, for a bucket.
    pub value: f64,
    pub size: Option<Bytes>,
    pub key: Option<u32>,
    /// Whether its value is missing.
    pub is_missing: bool,
    /// Whether its value or its size is.
    pub blank: bool,
    pub line: u64,
}

#[derive(Clone, Debug)]
pub struct Columns {
    pub kind: RowKind,
    pub time: TimeColumns,
    pub values: Option<Values>,
    /// With the bytes that a bare 1 stands for.
    size: Option<(usize, f64)>,
    key: Option<usize>,
    pub clock: Clock,
}

impl Columns {
    pub fn choose(sheet: &Sheet, options: &Options) -> Result<Columns, String> {
        let named =
            |name: &Option<String>| name.as_deref().map(|name| sheet.column(name)).transpose();
        let (events, units) = (options.rows == RowKind::Events, options.units);
        let time = TimeColumns::choose(sheet, named(&options.time)?)?;
        let sized =
            |title: &String| title.to_lowercase().starts_with("size") || plain(title) == "bytes";
        let likely_size = sheet.header.iter().position(sized).filter(|_| !options.has_own_size);
        let size = named(&options.size)?.or(likely_size.filter(|_| events));
        let likely_key = sheet.header.iter().position(|title| plain(title) == "key");
        let key = named(&options.key)?.or(likely_key.filter(|_| !(events && options.has_own_keys)));
        let value = match named(&options.value)? {
            None if !events => {
                Some(only_series(sheet, &time.all().chain(size).chain(key).collect::<Vec<_>>())?)
            }
            Some(_) if events => return Err("`value` is not for `rows = \"events\"`".to_owned()),
            value => value,
        };
        if units.rate.is_some() && matches!(options.rows, RowKind::Events | RowKind::Counter) {
            return Err("`unit` has a rate, which is for `rows = \"rates\"` or `\"counts\"`".into());
        }
        if units.size.is_some() && size.is_none() {
            return Err("`unit` has a size, but no column of sizes is named with `size`".into());
        }
        let in_bytes = |column| sheet.unit(column, units.size, Dimension::BYTES);
        let bytes = size.map(in_bytes).transpose()?.flatten().unwrap_or(1.0);

        let first = [time.date.map_or("", |date| sheet.first(date)), sheet.first(time.main)];
        let numbers: Vec<usize> = value.into_iter().chain(size).collect();
        let mark = options.decimal.map_or_else(|| sheet.mark(&numbers), Mark::Known);
        let clock = Clock::new(&sheet.heading(time.main), first.join(" ").trim(), units.time, mark);
        let mut clock = clock.map_err(|reason| sheet.flaw(sheet.first_line(), &reason))?;
        clock.order = options.dates;
        Ok(Columns {
            kind: options.rows,
            time,
            values: value.map(|column| Values::new(sheet, column, options)).transpose()?,
            size: size.map(|column| (column, bytes)),
            key,
            clock,
        })
    }

    /// Looks through the file for cells that settle its decimal mark and its order of dates.
    pub fn survey(&mut self, sheet: &Sheet) -> Result<(), String> {
        let numeric = matches!(self.clock.style, Style::Number(_) | Style::Duration);
        let numbers = [
            self.values.as_ref().map(|values| values.column),
            self.size.map(|(column, _)| column),
            Some(self.time.main).filter(|_| numeric),
        ];
        let mut rows = Rows::of(sheet, Some(self.time.main))?;
        while rows.advance()? {
            if let Mark::Usual(_) = self.clock.mark {
                let proven = numbers.iter().flatten().find_map(|&it| proven_mark(&rows.cell(it)));
                self.clock.mark = proven.map_or(self.clock.mark, Mark::Known);
            }
            let date = || clock::proven_order(&rows.cell(self.time.date.unwrap_or(self.time.main)));
            self.clock.order = self.clock.order.or_else(date);
        }
        Ok(())
    }

    pub fn read(&self, rows: &Rows) -> Result<Row, Flaw> {
        let (time, mark) = (self.read_time(rows)?, self.clock.mark);
        let value = match &self.values {
            Some(values) => values.read(&rows.cell(values.column), mark)?,
            None => Some(1.0),
        };
        let size = self.size.map(|(column, unit)| {
            amount(&rows.cell(column), mark, (Some(unit), Dimension::BYTES), unit == 1.0)
        });
        let size = size.transpose()?.flatten().map(|bytes| Bytes(bytes.round() as u64));
        Ok(Row {
            time,
            length: Span::ZERO,
            value: value.unwrap_or(0.0),
            size,
            key: self.key.and_then(|column| key(&rows.cell(column))),
            is_missing: value.is_none(),
            blank: value.is_none() || (self.size.is_some() && size.is_none()),
            line: rows.line(),
        })
    }

    fn read_time(&self, rows: &Rows) -> Result<i128, Flaw> {
        let main = rows.cell(self.time.main);
        let mut time = match self.time.date {
            Some(date) => self.clock.read(&format!("{} {main}", rows.cell(date))),
            None => self.clock.read(&main),
        }?;
        for &(column, unit) in &self.time.parts {
            let cell = rows.cell(column);
            let part =
                cell.parse::<u8>().map_err(|_| format!("`{cell}` is not an hour or a minute"));
            time += i128::from(part?) * unit;
        }
        Ok(time)
    }

    /// A warning if a file of events has one more column, headed as counts or rates are.
    pub fn ignored_values(&self, sheet: &Sheet) -> Option<String> {
        let used = self.time.all().chain(self.size.map(|(column, _)| column)).chain(self.key);
        let column = only_series(sheet, &used.collect::<Vec<_>>()).ok()?;
        let heading = sheet.heading(column);
        let rows = match series::rate(&heading) {
            Says::Unit(_) => "rates",
            _ if ["count", "requests"].contains(&&*plain(&heading)) => "counts",
            _ => return None,
        };
        Some(format!(
            "each row is one item, whatever `{heading}` says. To replay that column, use `rows = \"{rows}\"`"
        ))
    }

    /// How each column was read, as in "times from `t` in s, sizes from `kb` in KB".
    pub fn describe(&self, sheet: &Sheet) -> String {
        let from = |what: &str, column: usize| format!("{what} from {}", sheet.list([column]));
        let mut times = format!(
            "Times from {}",
            self.time.all().map(|it| sheet.list([it])).collect::<Vec<_>>().join(" and ")
        );
        if let Style::Number(nanos) = self.clock.style {
            times += &format!(" in {}", header::name(nanos as f64 / 1e9, Dimension::TIME));
        }
        let sizes = self.size.map(|(column, unit)| {
            format!("{} in {}", from("sizes", column), header::name(unit, Dimension::BYTES))
        });
        let values = self.values.as_ref().map(|values| values.describe(sheet));
        let parts = [Some(times), values, sizes, self.key.map(|column| from("keys", column))];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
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
