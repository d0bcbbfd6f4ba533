//! The values that a fit or an optimisation is free to choose.

use indexmap::IndexSet;

use super::axis::Range;
use super::error::refuse;
use super::{Report, Result, Study};
use crate::kernel::mix;
use crate::plan::Kind;
use crate::units::OrderBy;

/// The most paths in one fit or optimisation.
const MAX_PATHS: usize = 32;

/// `PATH=LOW..HIGH`.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub range: Range,
    /// Whether it takes only whole numbers.
    pub is_whole: bool,
    /// What the scenario has now, if that is one finite number.
    pub present: Option<f64>,
}

impl Study {
    /// Refuses too many paths, or the same one twice.
    pub(super) fn check_paths(vary: &[String]) -> Result<()> {
        if vary.len() > MAX_PATHS {
            refuse!("at most {MAX_PATHS} values can be varied at once");
        }
        let mut seen = IndexSet::new();
        for path in vary.iter().map(|text| text.split('=').next().unwrap_or_default().trim()) {
            if !seen.insert(path) {
                refuse!("--vary {path} is given twice");
            }
        }
        Ok(())
    }

    pub(super) fn bounds(&self, text: &str) -> Result<Bounds> {
        let range = Range::parse(&self.scenario, text)?;
        let (path, low, high) = (&range.leaf().path, &range.low.text, &range.high.text);
        let first = text.split_once('=').and_then(|(_, ends)| ends.split_once(".."));
        if first.is_some_and(|(first, _)| first.trim() != low) {
            refuse!("--vary {text}: the range is backwards; write {path}={low}..{high}");
        }
        // The variant in question must have the path, where a sweep is content if any has.
        let present = self.scenario.leaf(self.subject()?, path)?.value;
        // One end may clash with another key, which may be free too.
        let set = |value: &str| self.scenario.set(&format!("{path}={value}"));
        set(low).or_else(|error| set(high).or(Err(error)))?;
        let is_whole = matches!(range.leaf().kind, Kind::Count | Kind::Limit);
        Ok(Bounds { range, is_whole, present })
    }
}

/// The warnings of a run with the values that were found. Each was set on purpose, so it is no news
/// that a mitigation sets it too.
pub fn warnings(report: Report) -> Vec<String> {
    report.warnings.into_iter().filter(|it| !it.contains("your value overrides its own")).collect()
}

/// A Latin hypercube: each coordinate lies once in each of `count` equal parts from 0 to 1.
pub fn scatter(count: usize, dimensions: usize) -> Vec<Vec<f64>> {
    let shuffled = |dimension: usize| {
        let mut parts: Vec<usize> = (0..count).collect();
        parts.order_by_key(|&part| mix(mix(dimension as u64 + 1) ^ part as u64));
        parts
    };
    let parts: Vec<_> = (0..dimensions).map(shuffled).collect();
    let point = |at: usize| parts.iter().map(|it| (it[at] as f64 + 0.5) / count as f64).collect();
    (0..count).map(point).collect()
}
