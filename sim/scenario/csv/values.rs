//! The column of counts, rates or running totals, held against what the scenario says it is.

use super::cell::{self, amount};
use super::columns::Row;
use super::counter::{Likeness, Trend};
use super::header::{self, Says};
use super::layout::plain;
use super::number::{Flaw, Mark, doubt, split_unit};
use super::options::{Options, RowKind};
use super::series;
use super::sheet::Sheet;
use crate::units::format::count;
use crate::units::{Dimension, Span};

#[derive(Clone, Debug)]
pub struct Values {
    pub column: usize,
    kind: RowKind,
    /// The items that a bare 1 stands for.
    scale: f64,
    /// One over the time that they come in, if the header or the scenario says.
    rate: Option<f64>,
    is_increase: bool,
    /// Whether its cells carry their own rate, as `10 ops/s` does.
    has_units: bool,
}

impl Values {
    pub fn new(sheet: &Sheet, column: usize, options: &Options) -> Result<Values, String> {
        let (heading, kind) = (sheet.heading(column), options.rows);
        let (_, first) = split_unit(sheet.first(column));
        let has_units = cell::unit(first).is_ok_and(|(_, found)| found == Dimension::RATE);
        let is_increase = series::is_increase(&heading);
        let says = match series::rate(&heading) {
            Says::Unclear if kind != RowKind::Rates || has_units => Says::Nothing,
            says => says,
        };
        let flaw = |reason: String| sheet.flaw(None, &reason);
        let rate = says.settle(&heading, options.units.rate, Dimension::RATE).map_err(flaw)?;
        if kind == RowKind::Counter && (rate.is_some() || is_increase) {
            let fix = if is_increase { "counts" } else { "rates" };
            return Err(flaw(format!(
                "`{heading}` is not a running total: use `rows = \"{fix}\"`"
            )));
        }
        if let Says::Unit(titled) = series::rate(&sheet.caption)
            && (kind, rate, has_units) == (RowKind::Rates, None, false)
            && titled != 1.0
        {
            let unit = header::name(titled, Dimension::RATE);
            return Err(flaw(format!(
                "the title says `{unit}`, but the header `{heading}` has no unit: give \
                 `unit = \"{unit}\"` or `unit = \"/s\"`"
            )));
        }
        Ok(Values { column, kind, scale: series::scale(&heading), rate, is_increase, has_units })
    }

    pub fn read(&self, cell: &str, mark: Mark) -> Result<Option<f64>, Flaw> {
        if self.kind == RowKind::Rates {
            let unit = self.scale * self.rate.unwrap_or(1.0);
            return amount(cell, mark, (Some(unit), Dimension::RATE), false);
        }
        let whole = self.scale == 1.0 && !self.is_increase;
        let items = amount(cell, mark, (Some(self.scale), Dimension::COUNT), whole)?;
        // Until another row shows that counts have fractions, `1.234` may be a thousand or more.
        let has_fraction = whole && items.is_some_and(|items| items.fract() != 0.0);
        let is_decimal = || cell.bytes().all(|it| it.is_ascii_digit() || b".,".contains(&it));
        if has_fraction && matches!(mark, Mark::Usual(_)) && is_decimal() {
            return Err(doubt(cell));
        }
        Ok(items)
    }

    /// Refuses counts over another time than their bucket, and a counter that is read as anything
    /// else. Gives a warning for what is only doubtful.
    pub fn check(
        &self,
        sheet: &Sheet,
        rows: &[Row],
        bucket: Span,
    ) -> Result<Option<String>, String> {
        let (heading, column) = (sheet.heading(self.column), sheet.list([self.column]));
        let own = if self.kind == RowKind::Rates { 1.0 } else { 1.0 / bucket.as_seconds() };
        let [own_unit, stated] =
            [own, self.rate.unwrap_or(own)].map(|it| header::name(it, Dimension::RATE));
        if self.kind == RowKind::Counts && self.rate.is_some_and(|it| (it / own - 1.0).abs() > 0.05)
        {
            let reason = format!(
                "{column} is in items{stated}, but `rows = \"counts\"` would read it as the items \
                 in each {bucket}: use `rows = \"rates\"`"
            );
            return Err(sheet.flaw(None, &reason));
        }
        if self.kind == RowKind::Counter
            || self.rate.is_some()
            || self.is_increase
            || self.has_units
        {
            return Ok(None);
        }
        let otherwise = format!("if not, say so with `unit = \"{own_unit}\"`");
        let counter = format!(
            "{column} never falls as traffic does. If it is a running total, use \
             `rows = \"counter\"`; {otherwise}"
        );
        match Trend::of(rows).likeness(series::is_cumulative(&heading)) {
            Likeness::Likely => Err(sheet.flaw(None, &counter)),
            Likeness::Possible => Ok(Some(counter)),
            Likeness::Unlike if bucket == Span::SECOND => Ok(None),
            Likeness::Unlike => {
                Ok(self.other_kind(&heading, rows).map(|it| format!("{column} {it}; {otherwise}")))
            }
        }
    }

    /// Why counts may be rates, or rates counts.
    fn other_kind(&self, heading: &str, rows: &[Row]) -> Option<String> {
        let name = plain(heading);
        let is_named = |word: &str| name.rsplit(' ').next() == Some(word);
        if self.kind == RowKind::Rates {
            let fix = "If it holds the items in each bucket, use `rows = \"counts\"`";
            return is_named("count").then(|| format!("is read as items per second. {fix}"));
        }
        let is_fraction =
            |row: &&Row| self.scale == 1.0 && (row.value - row.value.round()).abs() > 1e-6;
        let fraction =
            rows.iter().find(is_fraction).map(|it| format!("has a fraction in row {}", it.line));
        let sign =
            fraction.or_else(|| is_named("rate").then(|| "is named as a rate".to_owned()))?;
        Some(format!("{sign}, but is read as counts. If it is per second, use `rows = \"rates\"`"))
    }

    pub fn describe(&self, sheet: &Sheet) -> String {
        let column = sheet.list([self.column]);
        let times =
            if self.scale == 1.0 { String::new() } else { format!(" times {}", count(self.scale)) };
        let unit = header::name(self.rate.unwrap_or(1.0), Dimension::RATE);
        match self.kind {
            RowKind::Rates if self.has_units => format!("rates from {column} in its cells' units"),
            RowKind::Rates => format!("rates from {column}{times} in items{unit}"),
            RowKind::Counter => format!("counts from the rises of {column}{times}"),
            _ => format!("counts from {column}{times}"),
        }
    }
}
