//! What the header of a column of counts or rates says: a unit, a query, or only a name.

use super::cell;
use super::header::{self, Says};
use crate::units::Dimension;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// The rate that a bare 1 stands for, before any [`scale`].
pub fn rate(title: &str) -> Says {
    let title = without_labels(title);
    query(&title.to_lowercase()).unwrap_or_else(|| phrase(&title))
}

/// How many items a bare 1 stands for: `requests (thousands)`, `kreq/s`.
pub fn scale(title: &str) -> f64 {
    let title = without_routes(&without_labels(title)).0;
    let spelled = |word: &str| match word.to_lowercase().trim_start_matches(['x', '×', ' ']) {
        "thousand" | "thousands" | "1000" | "1,000" | "1000s" | "000s" | "'000" | "k" => Some(1e3),
        "million" | "millions" | "mil" => Some(1e6),
        _ => (word == "M").then_some(1e6),
    };
    let starts = header::bracketed(&title).filter_map(|it| it.split('/').next());
    let alone = starts.filter(|it| *it != "1000").find_map(spelled);
    let words: Vec<&str> = title.split(|c: char| !c.is_alphanumeric()).collect();
    let named = words.iter().filter(|word| word.len() > 6).find_map(|word| spelled(word));
    // `kreq`, `Mops` or `k req`.
    let pairs = words.windows(2).filter(|it| it[0].len() == 1).map(<[_]>::concat);
    let prefixed = words.iter().map(|it| it.to_string()).chain(pairs).find_map(|word| {
        let is_prefixed = word.len() > 3 && word.starts_with(['k', 'K', 'M']);
        cell::items(&word).map(|(scale, _)| scale).filter(|scale| is_prefixed && *scale > 1.0)
    });
    alone.or(named).or(prefixed).unwrap_or(1.0)
}

/// Whether it is a query that counts over a window, which gives fractions.
pub fn is_increase(title: &str) -> bool {
    let functions = ["increase(", "delta(", "count_over_time(", "sum_over_time(", "as_count("];
    functions.iter().any(|function| title.to_lowercase().contains(function))
}

/// Whether it is named as a running total is, by Prometheus or in words.
pub fn is_cumulative(title: &str) -> bool {
    let title = without_labels(title).to_lowercase();
    let is_counter = |name: &str| {
        ["_total", "_seconds_count", "_bucket"].iter().any(|suffix| name.ends_with(suffix))
    };
    title.split(['(', ')', ' ']).any(is_counter)
        || ["cumul", "running total", "running_total", "counter", "so far", "to date"]
            .iter()
            .any(|words| title.contains(words))
}

/// Prometheus writes a series' labels in braces, and they may hold anything.
fn without_labels(title: &str) -> String {
    match (title.find('{'), title.rfind('}')) {
        (Some(start), Some(end)) if start < end => {
            format!("{}{}", &title[..start], &title[end + 1..])
        }
        _ => title.to_owned(),
    }
}

/// `rate(x[5m])` is per second, and `increase(x[5m])` per five minutes.
fn query(title: &str) -> Option<Says> {
    let window = title.split_once('[').and_then(|(_, rest)| rest.split([']', ':']).next());
    let seconds = if is_increase(title) {
        let Some(seconds) = window.and_then(cell::period) else { return Some(Says::Unclear) };
        seconds
    } else if title.contains("as_rate(") || (title.contains("rate(") && window.is_some()) {
        1.0
    } else {
        return None;
    };
    let is_numeric = |c: char| c.is_ascii_digit() || " .".contains(c);
    let after = |sign: char| {
        let rest = title.rsplit_once(sign)?.1;
        rest[..rest.len() - rest.trim_start_matches(is_numeric).len()].trim().parse::<f64>().ok()
    };
    let leading = || title.split_once('*')?.0.trim().parse::<f64>().ok();
    let converted =
        seconds * after('*').or_else(leading).unwrap_or(1.0) / after('/').unwrap_or(1.0);
    // Other arithmetic scales the traffic, and leaves its unit alone.
    let is_conversion = [1.0, 60.0, 3600.0, 86_400.0].contains(&converted);
    Some(Says::Unit(1.0 / if is_conversion { converted } else { seconds }))
}

/// `requests/min`, `per 5 minutes`, `reqPerHour`, `QPM`.
fn phrase(title: &str) -> Says {
    let (title, mut is_unclear) = without_routes(title);
    let spaced = title.replace('/', " per ");
    let words: Vec<String> = header::words(&spaced).iter().map(|it| it.to_lowercase()).collect();
    let mut periods = Vec::new();
    for (at, word) in words.iter().enumerate() {
        periods.extend(cell::items(word).and_then(|(_, seconds)| seconds));
        let run_on = word.rsplit_once("per").map(|(_, rest)| rest).filter(|it| it.len() > 2);
        periods.extend(run_on.and_then(cell::period));
        if ["per", "a", "an", "each"].contains(&&**word) {
            let next = words.get(at + 1).filter(|it| !["w", "y"].contains(&&***it));
            let two = words.get(at + 1..at + 3).filter(|it| it[0].parse::<u32>().is_ok());
            periods
                .extend(two.map(<[_]>::concat).as_ref().or(next).and_then(|it| cell::period(it)));
            let size = at.checked_sub(1).and_then(|before| cell::unit(&words[before]).ok());
            if size.is_some_and(|(_, found)| found == Dimension::BYTES) && word == "per" {
                return Says::Unclear;
            }
        }
        is_unclear |= ["minutely", "hourly", "daily"].contains(&&**word);
    }
    // `requests_min` may be a minimum.
    let last = words.last().filter(|it| it.len() > 1 && it.starts_with(char::is_alphabetic));
    let is_window = words.iter().rev().nth(1).is_some_and(|it| it.parse::<u32>().is_ok());
    is_unclear |= !is_window && last.and_then(|it| cell::period(it)).is_some_and(|it| it >= 60.0);
    match Says::all(periods.into_iter().map(|seconds| Says::Unit(1.0 / seconds))) {
        Says::Nothing if is_unclear => Says::Unclear,
        says => says,
    }
}

/// Drops each path, such as `/calendar/week`, and says whether one of them may have been a unit.
fn without_routes(title: &str) -> (String, bool) {
    let (mut kept, mut is_unclear, mut previous) = (Vec::new(), false, "");
    for token in title.split_whitespace() {
        let is_route = token.split_once('/').is_some_and(|(stem, rest)| {
            let noun = |text: &str| {
                header::words(text).last().is_some_and(|it| cell::is_noun(&it.to_lowercase()))
            };
            let has_method = METHODS.contains(&previous) || METHODS.contains(&stem);
            let is_nested = rest.contains('/');
            if has_method || stem.ends_with(['=', ':', '"', '\'']) || is_nested && !noun(stem) {
                return true;
            }
            // `/min` alone, `example.com/day` and `calendar/week` could be either.
            let is_page = stem.chars().all(char::is_lowercase) && !stem.ends_with('s');
            let seconds = cell::period(rest).unwrap_or(1.0);
            let is_path = match stem {
                "" => !rest.is_empty() && !noun(previous),
                _ if noun(stem) => false,
                "api" => true,
                _ => stem.trim_end_matches('.').contains('.') || (is_page && seconds >= 86_400.0),
            };
            is_unclear |= is_path && seconds != 1.0;
            is_path
        });
        kept.extend((!is_route).then_some(token));
        previous = token;
    }
    (kept.join(" "), is_unclear)
}
