//! Observed durations or sizes: one column of a file.

use std::path::Path;
use std::sync::Arc;

use super::clock;
use super::columns::{amount, unit_in, usual_mark};
use super::number::{Mark, proven_mark};
use super::sheet::Sheet;
use crate::units::{Bytes, Dimension, Quantity, Span};

const MOST_SAMPLES: usize = 50_000_000;

/// In nanoseconds or bytes, sorted so that the order of the rows cannot matter.
pub fn samples(
    path: &Path,
    column: Option<&str>,
    unit: Option<&str>,
    dimension: Dimension,
) -> Result<Arc<[u64]>, String> {
    let sheet = Sheet::open(path)?;
    let mut series = sheet.figures();
    series.retain(|&column| !clock::is_moment(sheet.first(column)));
    let column = match (column, &series[..]) {
        (Some(name), _) => sheet.column(name)?,
        (None, &[only]) => only,
        _ => {
            return Err(
                sheet.flaw(None, &format!("choose one of {} with `column`", sheet.list(series)))
            );
        }
    };
    if sheet.header.is_empty() && sheet.delimiter == b',' && sheet.width() > 1 && series.len() > 1 {
        return Err(
            sheet.flaw(None, "its commas may divide columns or mark decimals: add a header")
        );
    }
    let unit = match (unit, dimension) {
        (Some(unit), _) => {
            Some(Quantity::of(&format!("1{}", unit.trim_start_matches('1')), dimension)?.value())
        }
        (None, Dimension::TIME) => unit_in(sheet.title(column)).map(Span::as_seconds),
        (None, _) => Some(unit_in(sheet.title(column)).map_or(1.0, |Bytes(bytes)| bytes as f64)),
    };
    let proven = sheet.sample.iter().find_map(|row| proven_mark(row.get(column)?));
    let mark = proven.map_or(usual_mark(&sheet), Mark::Known);
    let scale = if dimension == Dimension::TIME { 1e9 } else { 1.0 };

    let (mut rows, mut samples) = (sheet.rows(None)?, Vec::new());
    while rows.advance()? {
        let cell = rows.cell(column);
        if unit.is_none() && cell.ends_with(|c: char| c.is_ascii_digit()) {
            return Err(
                rows.flaw(&format!("`{cell}` has no unit: give one, as in `unit = \"ms\"`"))
            );
        }
        let value = amount(&cell, mark, unit.unwrap_or(1.0), dimension)
            .map_err(|it| rows.flaw(&it.reason()))?;
        samples.extend(value.map(|value| (value * scale).round() as u64));
        if samples.len() > MOST_SAMPLES {
            return Err(rows.flaw("a file may have at most 50 million samples"));
        }
    }
    samples.sort_unstable();
    Ok(samples.into())
}
