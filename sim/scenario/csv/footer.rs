//! Rows that sum up the others: totals, averages and the like.

use std::collections::BTreeSet;

use crate::units::format::counted;

const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "sum", "grand total"];
/// These make a summary at either end of a label, as in `Average latency`.
const LEADING: [&str; 8] =
    ["total", "totals", "subtotal", "average", "avg", "mean", "median", "percentile"];
/// These do so only alone, or as in `Count of requests`.
#[rustfmt::skip]
const ALONE: [&str; 29] = [
    "sum", "count", "n", "min", "minimum", "max", "maximum", "std", "stdev", "stddev", "std dev",
    "standard deviation", "variance", "range", "all", "overall", "aggregated", "summary", "rows",
    "sd", "mode", "first", "last", "samples", "records", "number", "summe", "gesamt", "mittelwert",
];

/// A spreadsheet's errors also start with `#`, but stand for a figure.
pub fn is_comment(first: &str) -> bool {
    let is_error = first.ends_with(['!', '?']) && !first.contains(' ');
    (first.starts_with('#') && !is_error) || first.starts_with("```")
}

/// Whether a row that starts so is a comment or a total, wherever it stands.
pub fn is_aside(first: &str) -> bool {
    let first = first.trim_end_matches(':');
    is_comment(first) || TOTALS.iter().any(|it| first.eq_ignore_ascii_case(it))
}

/// Whether a row with this label sums up the others, if it comes after them all.
pub fn is_summary(label: &str) -> bool {
    let is_any = |words: &[&str], text: &str| words.iter().any(|it| text.eq_ignore_ascii_case(it));
    // The `(3 rows)` of a database's shell.
    let label = label.trim_start_matches(|c: char| c.is_ascii_digit() || "( ".contains(c));
    let name = label.split(['(', ')', ':']).next().unwrap_or(label).trim().trim_end_matches('.');
    let ends = [name.split(' ').next(), name.rsplit(' ').next()];
    let percentile = name.strip_prefix(['p', 'P']).and_then(|it| it.parse::<f64>().ok());
    !name.contains('/')
        && (ends.into_iter().flatten().any(|word| is_any(&LEADING, word))
            || is_any(&ALONE, name.split(" of ").next().unwrap_or(name))
            || percentile
                .is_some_and(|it| [50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 999.0].contains(&it)))
}

/// The rows of one file whose labels are those of summaries.
#[derive(Clone, Debug, Default)]
pub struct Summaries {
    /// How many were left out, and the line and label of the first.
    left_out: Option<(u64, u64, String)>,
    /// The labels of those that stood among the data, and so were read.
    read: BTreeSet<String>,
    /// The first of those that is capitalised, as a spreadsheet would write it.
    doubtful: Option<(u64, String)>,
}

impl Summaries {
    pub fn leave_out(&mut self, line: u64, label: &str) {
        self.left_out.get_or_insert_with(|| (0, line, label.to_owned())).0 += 1;
    }

    pub fn read(&mut self, line: u64, label: String) {
        if self.doubtful.is_none() && label.starts_with(char::is_uppercase) {
            self.doubtful = Some((line, label.clone()));
        }
        self.read.insert(label);
    }

    pub fn has_read(&self, label: &str) -> bool {
        self.read.contains(label)
    }

    /// A sentence with a space before it, or nothing.
    pub fn note(&self) -> String {
        self.left_out.as_ref().map_or_else(String::new, |(rows, line, label)| {
            let rows = counted(*rows as f64, "summary row");
            format!(" Left out {rows}, from row {line} (`{label}`).")
        })
    }

    pub fn warning(&self, name: &str) -> Option<String> {
        self.doubtful.as_ref().map(|(line, label)| {
            format!(
                "{name} has `{label}` in row {line}, which is read as data since it is not in a \
                 footer. If it sums up other rows, delete it or begin it with `#`."
            )
        })
    }
}
