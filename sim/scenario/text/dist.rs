//! How to tell a distribution, such as `{ median = "400ms", p99 = "4s" }`, from a table of keys.

use std::sync::Arc;

use super::node::{Data, Node, Table};

/// The keys that say which distribution a table is.
pub const FAMILIES: [&str; 7] =
    ["exponential", "uniform", "median", "p50", "pareto", "weighted", "samples"];

/// A log-normal's upper percentile, and how many standard deviations above the median it lies.
pub const TAILS: [(&str, f64); 4] = [
    ("p90", 1.281_551_565_544_600_4),
    ("p95", 1.644_853_626_951_472_7),
    ("p99", 2.326_347_874_040_841),
    ("p999", 3.090_232_306_167_813_6),
];

pub fn is_distribution(table: &Table) -> bool {
    let mut marks = FAMILIES.into_iter().chain(TAILS.map(|(name, _)| name));
    marks.any(|key| table.get(key).is_some_and(|node| node.as_table().is_none()))
}

/// Whether this key of a distribution is one number.
pub fn is_parameter(key: &str) -> bool {
    ["exponential", "median", "p50", "pareto", "shape", "max"].contains(&key)
        || TAILS.iter().any(|it| it.0 == key)
}

/// The key of a table such as `{ p99 = "5s" }`, which is only a part of a distribution.
pub fn lone_parameter(node: &Node) -> Option<&str> {
    let (key, _) = node.as_table().filter(|table| table.len() == 1)?.first()?;
    (is_parameter(key) && key != "exponential").then_some(key)
}

/// A distribution is replaced whole, but one parameter alone, such as `work.p99`, changes in place.
pub fn patched(old: &Node, new: &Node) -> Option<Node> {
    let (table, patch) = (old.as_table()?, new.as_table()?);
    let lone = patch.len() == 1 && patch.keys().all(|key| table.contains_key(key));
    (lone && is_distribution(table)).then(|| {
        let mut table = table.clone();
        table.extend(patch.clone());
        new.with(Data::Table(Arc::new(table)))
    })
}
