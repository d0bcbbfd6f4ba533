//! Amounts in cells, with units as scenarios and dashboards write them: `1.5 MB`, `1.2K ops/s`.

use super::number::{Flaw, Mark, is_missing, normalised};
use crate::units::{Dimension, Quantity, Span};

/// What monitoring tools call the things that they count.
#[rustfmt::skip]
const NOUNS: [&str; 24] = [
    "request", "req", "operation", "op", "query", "queries", "message", "msg", "event", "evt",
    "count", "c", "item", "job", "call", "hit", "record", "rec", "row", "rd", "wr", "io", "p", "tx",
];
/// How `rps`, `qpm` and their like begin.
const INITIALS: [&str; 9] = ["r", "req", "q", "t", "o", "c", "e", "w", "io"];
#[rustfmt::skip]
const MULTIPLES: [(&str, f64); 9] = [
    ("", 1.0), ("Mil", 1e6), ("Bil", 1e9), ("Tri", 1e12),
    ("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9), ("B", 1e9),
];

/// A cell in base units. A bare number is so many `unit`s; `whole` says that it has no fraction.
pub fn amount(
    cell: &str,
    mark: Mark,
    (unit, dimension): (Option<f64>, Dimension),
    whole: bool,
) -> Result<Option<f64>, Flaw> {
    let (value, found) = match cell.parse::<u32>() {
        Ok(number) => (number.into(), Dimension::COUNT),
        Err(_) if is_missing(cell) => return Ok(None),
        Err(_) => {
            let is_bare = cell.ends_with(|c: char| c.is_ascii_digit());
            quantity(&normalised(cell, mark, whole && is_bare)?)?
        }
    };
    let value = match (found, dimension) {
        (Dimension::COUNT, _) if !cell.contains('%') => {
            value
                * unit.ok_or_else(|| {
                    format!("`{cell}` has no unit: give one, as in `unit = \"ms\"`")
                })?
        }
        (Dimension::RATE, Dimension::COUNT) => {
            return Err(format!("`{cell}` is a rate, not a count: use `rows = \"rates\"`").into());
        }
        _ if found == dimension && found != Dimension::COUNT => value,
        _ => return Err(format!("`{cell}` is not {}", dimension.noun()).into()),
    };
    if value > 1e18 { Err(format!("`{cell}` is too large").into()) } else { Ok(Some(value)) }
}

/// A number with a decimal point and any unit, in base units.
pub fn quantity(text: &str) -> Result<(f64, Dimension), String> {
    match text.parse::<Quantity>() {
        Ok(quantity) => Ok((quantity.value(), quantity.dimension())),
        Err(reason) => traffic(text).ok_or(reason),
    }
}

/// A unit alone, such as `ms` or `/min`, or a multiple of one.
pub fn unit(text: &str) -> Result<(f64, Dimension), String> {
    let text = text.trim();
    let number = if text.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1 " };
    let unit = quantity(&format!("{number}{text}")).ok().filter(|(value, _)| *value > 0.0);
    unit.ok_or_else(|| format!("`{text}` is not a unit such as \"ms\", \"KB\" or \"/min\""))
}

fn traffic(text: &str) -> Option<(f64, Dimension)> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let (number, unit) = (number.parse::<f64>().ok()?, unit.replace(" per ", "/"));
    let (scale, seconds) = match unit.split_once('/') {
        None => items(unit.trim())?,
        Some((things, per)) => {
            let things = things.trim();
            // Any plural will do, unless it may hide a multiple.
            let is_plural = things.len() > 4
                && things.ends_with('s')
                && things.bytes().all(|it| it.is_ascii_lowercase())
                && !things.starts_with('k');
            let (scale, None) = items(things).or(is_plural.then_some((1.0, None)))? else {
                return None;
            };
            (scale, Some(period(per.trim())?))
        }
    };
    Some(match seconds {
        Some(seconds) => (number * scale / seconds, Dimension::RATE),
        None => (number * scale, Dimension::COUNT),
    })
}

/// A word for items, such as `Mil`, `K req` or `rpm`: how many it means, and in how many seconds.
pub fn items(word: &str) -> Option<(f64, Option<f64>)> {
    MULTIPLES.into_iter().find_map(|(prefix, scale)| {
        let rest = word.strip_prefix(prefix)?.trim_start().to_lowercase();
        // `ops` is a noun, though it looks like an abbreviation.
        if is_noun(&rest) || rest.is_empty() {
            return Some((scale, None));
        }
        let periods = [("ps", 1.0), ("pm", 60.0), ("ph", 3600.0)].into_iter();
        let mut abbreviated = periods.filter_map(|(end, it)| Some((rest.strip_suffix(end)?, it)));
        let seconds = abbreviated.find(|(start, _)| INITIALS.contains(start)).map(|(_, it)| it);
        seconds.or((rest == "hz").then_some(1.0)).map(|seconds| (scale, Some(seconds)))
    })
}

pub fn is_noun(lower: &str) -> bool {
    NOUNS.contains(&lower) || lower.strip_suffix('s').is_some_and(|it| NOUNS.contains(&it))
}

/// `min` or `5m`, in seconds.
pub fn period(text: &str) -> Option<f64> {
    let span = text.parse::<Span>().or_else(|_| format!("1{text}").parse());
    let is_named = text.ends_with(char::is_alphabetic);
    span.ok().filter(|span| is_named && *span > Span::ZERO).map(Span::as_seconds)
}
