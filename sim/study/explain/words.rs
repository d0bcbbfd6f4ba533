//! Small pieces of English.

use crate::units::format;

/// How many things a sentence names before it counts the rest.
const NAMED: usize = 4;

/// `a`, `a and b`, `a, b and c`, `a, b, c and 5 more`.
pub fn list(items: impl IntoIterator<Item: Into<String>>) -> String {
    joined(items.into_iter().map(Into::into).collect())
}

fn joined(mut items: Vec<String>) -> String {
    if items.len() > NAMED {
        let rest = items.split_off(NAMED - 1).len();
        items.push(format!("{} more", format::count(rest as f64)));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

pub fn times(count: f64) -> String {
    match count {
        1.0 => "once".to_owned(),
        2.0 => "twice".to_owned(),
        _ => format::counted(count, "time"),
    }
}

pub fn items(count: f64) -> String {
    format::counted(count, "item")
}
