//! The keys of a table of `[observed]`.

use std::sync::LazyLock;

use super::vocabulary::{Entry, Form, Vocabulary};
use crate::plan::Kind;

pub const ROWS: &[&str] = &["events", "counts", "rates", "counter"];
pub const DATES: &[&str] = &["day-first", "month-first"];
pub const DECIMALS: &[&str] = &["point", "comma"];

#[rustfmt::skip]
const KEYS: &[(&str, Form, &str)] = &[
    ("metric", Form::Text, "The metric or expression that was measured. Required."),
    ("value", Form::Amount, "What it was over the whole run."),
    ("file", Form::Text, "In place of `value`: a CSV file of what it was over time, relative to the scenario."),
    ("column", Form::Text, "The column of values; by default the one named after the metric, or the only one."),
    ("time", Form::Text, "The column of times. Needed only if `sim` cannot tell."),
    ("start", Form::Text, "The simulated time of the earliest row, or the date or time of day at which the simulation starts."),
    ("rows", Form::Value(Kind::Word(ROWS)), "For a total or a rate: whether a row is one item, the amount in a bucket, the rate in a bucket, or a running total. By default a row is a value of the metric."),
    ("unit", Form::Texts, "The unit of plain numbers whose header has none: for values (`ms`, `/min`, `MB`, `%`) or times. With two durations, the last is for the values."),
    ("bucket", Form::Value(Kind::Span), "The time that one row covers. The default is the usual gap between rows."),
    ("dates", Form::Value(Kind::Word(DATES)), "How to read a date such as 01/02/2024."),
    ("decimal", Form::Value(Kind::Word(DECIMALS)), "The decimal mark. Needed only if the file is ambiguous."),
    ("about", Form::Text, "Where the measurement came from, for whoever reads the file."),
];

pub static OBSERVED: LazyLock<Vocabulary> = LazyLock::new(|| {
    let entry = |&(path, form, about): &(&str, _, _)| {
        (path.to_owned(), Entry { path: path.to_owned(), about, form, slot: None })
    };
    Vocabulary { noun: "a measurement".to_owned(), entries: KEYS.iter().map(entry).collect() }
});
