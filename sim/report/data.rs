//! JSON and CSV, which are unrounded.

use serde::Serialize;

use super::escape;

/// One cell of a CSV file.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Text(String),
    /// A null is an empty cell.
    Number(Option<f64>),
    /// A seed, which a float might not hold.
    Whole(u64),
}

impl From<&str> for Datum {
    fn from(text: &str) -> Datum {
        Datum::Text(text.to_owned())
    }
}

impl From<Option<f64>> for Datum {
    fn from(number: Option<f64>) -> Datum {
        Datum::Number(number)
    }
}

/// The first row is the header, and every row is as long as it.
pub fn csv(rows: impl IntoIterator<Item: IntoIterator<Item = Datum>>) -> String {
    write_rows(&mut rows.into_iter().map(|row| row.into_iter().collect()))
}

fn write_rows(rows: &mut dyn Iterator<Item = Vec<Datum>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        let cells = row.into_iter().map(|datum| match datum {
            Datum::Text(text) => escape::spreadsheet(&text),
            Datum::Number(number) => number.map(|number| number.to_string()).unwrap_or_default(),
            Datum::Whole(number) => number.to_string(),
        });
        writer.write_record(cells).expect("rows are of one length");
    }
    let bytes = writer.into_inner().expect("memory takes every write");
    String::from_utf8(bytes).expect("every cell is text")
}

/// Indented, and safe to print on a terminal or inside a `<script>`.
pub fn json(value: &impl Serialize) -> String {
    inert(&serde_json::to_string_pretty(value).expect("a result's keys are text")) + "\n"
}

/// As [`json`], on one line.
pub(super) fn json_line(value: &impl Serialize) -> String {
    inert(&serde_json::to_string(value).expect("a result's keys are text"))
}

/// What is replaced here can stand only inside a string.
fn inert(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for (at, c) in json.char_indices() {
        let opens_tag = c == '<' && !json[at + 1..].starts_with([' ', '=']);
        if opens_tag || (c != '\n' && escape::steers(c)) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
