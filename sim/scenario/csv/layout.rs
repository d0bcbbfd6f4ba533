//! Which rows of a file are its header and its data.

use super::number::{is_missing, split_unit};
use super::{cell, clock, footer};

/// The headers that always mean time, as [`plain`] gives them.
pub const TIME_HEADERS: [&str; 8] =
    ["time", "timestamp", "datetime", "date time", "date", "ts", "t", "epoch"];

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
    // Whichever of its marks is the decimal one, the unit is the same.
    let has_unit = || cell::quantity(cell).or_else(|_| cell::unit(split_unit(cell).1)).is_ok();
    (figure && (letters == 0 || has_unit())) || clock::is_moment(cell)
}

/// Positions among a file's rows.
pub struct Layout {
    pub header: Option<usize>,
    /// A row of units below the header.
    pub units: Option<usize>,
    pub data: usize,
}

pub fn lay_out(rows: &[Vec<String>]) -> Option<Layout> {
    let typical = typical(rows)?;
    let figures: Vec<usize> = (0..typical.len()).filter(|&it| is_data(&typical[it])).collect();
    let any_figure = |row: &[String], test: fn(&str) -> bool| {
        figures.iter().any(|&column| row.get(column).is_some_and(|cell| test(cell)))
    };
    let starts_data = |row: &Vec<String>| {
        row.get(figures[0]).is_some_and(|it| is_data(it)) && row.len() * 2 > typical.len()
    };
    let above = &rows[..rows.iter().position(starts_data)?];
    let names_time = |row: &Vec<String>| {
        row.len() >= typical.len() && row.iter().any(|it| TIME_HEADERS.contains(&&*plain(it)))
    };
    let is_label = |row: &Vec<String>| !any_figure(row, is_data);
    // A row with nothing where the figures are is data with its figures missing.
    let may_be_header = |row: &Vec<String>| {
        any_figure(row, |cell| !is_missing(cell)) && (is_label(row) || names_time(row))
    };
    let named = above.iter().rposition(|row| names_time(row) && is_label(row));
    let Some(mut header) = named.or_else(|| above.iter().rposition(may_be_header)) else {
        return Some(Layout { header: None, units: None, data: 0 });
    };
    let heads = |row: &Vec<String>| may_be_header(row) && row.len() >= above[header].len();
    let is_bad_data = |row: &Vec<String>| {
        any_figure(row, is_spoilt) && !any_figure(row, |it| !is_missing(it) && !is_spoilt(it))
    };
    if header > 0
        && heads(&above[header - 1])
        && (are_units(&above[header]) || is_bad_data(&above[header]))
    {
        header -= 1;
    }
    let is_remark = |row: &&Vec<String>| {
        is_label(row) && !is_bad_data(row) && (figures.len() > 1 || are_units(row))
    };
    let remarks = above[header + 1..].iter().take_while(is_remark).count();
    let units = (header + 1..=header + remarks).find(|&it| may_be_header(&above[it]));
    Some(Layout { header: Some(header), units, data: header + 1 + remarks })
}

/// Whether a cell is a figure gone wrong, which must not pass for a header: `#DIV/0!`, `about 20`.
fn is_spoilt(cell: &str) -> bool {
    let is_infinite = cell.parse::<f64>().is_ok_and(f64::is_infinite);
    let last = cell.rsplit([' ', '~', '<', '>']).next().unwrap_or(cell);
    let is_figure = last.starts_with(char::is_numeric) && !last.contains(char::is_alphabetic);
    is_infinite || is_figure || (cell.starts_with('#') && cell.ends_with(['!', '?']))
}

fn are_units(row: &[String]) -> bool {
    let is_unit = |cell: &str| cell::unit(cell.trim_matches(['(', ')', '[', ']'])).is_ok();
    row.iter().all(|cell| is_missing(cell) || (is_unit(cell) && !is_data(cell)))
}

/// A row from the middle of the data, away from titles and totals.
pub fn typical(rows: &[Vec<String>]) -> Option<&Vec<String>> {
    let figures = |row: &Vec<String>| row.iter().filter(|cell| is_data(cell)).count();
    let is_aside = |row: &Vec<String>| footer::is_aside(&row[0]) || footer::is_summary(&row[0]);
    let mut rows: Vec<_> = rows.iter().filter(|row| figures(row) > 0).collect();
    if !rows.iter().all(|row| is_aside(row)) {
        rows.retain(|row| !is_aside(row));
    }
    rows[rows.len() / 2..].iter().take(9).copied().max_by_key(|row| figures(row))
}

pub fn is_blank(mut cells: impl Iterator<Item: AsRef<[u8]>>) -> bool {
    cells.all(|cell| cell.as_ref().trim_ascii().is_empty())
}
