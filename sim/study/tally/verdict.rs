//! Whether a mitigation is better than the baseline.

use super::Totals;
use super::outline::Role;
use super::sample::Sample;
use crate::metric::Operator;
use crate::study::Verdict;

/// The metrics that verdicts compare.
pub const RANKED: [&str; 8] = [
    "cost",
    "completed",
    "failed",
    "lost",
    "dead_lettered",
    "pending",
    "duplicates",
    "latency.p99",
];

/// A variant's figures by name.
#[derive(Clone, Copy)]
pub struct Figures<'a> {
    pub role: &'a Role,
    pub totals: &'a Totals,
}

impl<'a> Figures<'a> {
    pub fn sample(self, metric: &str) -> Option<&'a Sample> {
        Some(&self.totals.metrics[self.role.position(metric)?])
    }

    pub fn mean(self, metric: &str) -> Option<f64> {
        self.sample(metric)?.mean()
    }

    pub fn finished(self) -> bool {
        self.totals.stopped.first.is_none()
    }
}

/// A difference from the baseline that is large enough to matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    pub metric: &'static str,
    pub better: bool,
    /// False if its paired interval includes zero.
    pub sure: bool,
}

pub fn differences(variant: Figures, baseline: Figures, seeds: u64) -> Vec<Difference> {
    let compare = |metric| {
        // Padding a short run with idle time would make any percentile bill look free.
        let measure = if metric == "cost" { "cost.unpadded" } else { metric };
        Some(Difference { metric, ..difference(measure, variant, baseline, seeds)? })
    };
    RANKED.into_iter().filter_map(compare).collect()
}

pub fn difference(
    metric: &'static str,
    variant: Figures,
    baseline: Figures,
    seeds: u64,
) -> Option<Difference> {
    let threshold = match metric {
        "completed" | "pending" => baseline.mean("offered")? / 1000.0,
        "latency.p99" => baseline.mean(metric)? / 10.0,
        _ => baseline.mean(metric)?.abs() / 100.0,
    };
    let paired = &variant.totals.deltas[variant.role.position(metric)?];
    let change = paired.mean()?;
    let sure = seeds == 1 || paired.interval().is_some_and(|[low, high]| low > 0.0 || high < 0.0);
    let matters = Operator::Greater.apply(change.abs(), threshold) == Some(1.0);
    matters.then_some(Difference {
        metric,
        better: (change > 0.0) == (metric == "completed"),
        sure,
    })
}

pub fn verdict<'a>(differences: impl Iterator<Item = &'a Difference> + Clone) -> Verdict {
    let any = |better| differences.clone().any(|difference| difference.better == better);
    match (any(true), any(false)) {
        (true, false) => Verdict::Better,
        (true, true) => Verdict::TradeOff,
        (false, true) => Verdict::Worse,
        (false, false) => Verdict::NoEffect,
    }
}
