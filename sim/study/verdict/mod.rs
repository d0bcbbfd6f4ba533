//! Whether a mitigation is better than the baseline.
//!
//! `comparison` sets the two side by side on each seed, like for like. `difference` finds what
//! differs by enough to matter, and `chance` whether that would hold on other seeds.

pub mod chance;
mod comparison;
pub mod cost;
mod difference;
mod times;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use comparison::{Comparison, Paired};
use difference::{Difference, Subject};

use super::Verdict;

/// The metrics that a sweep shows unless it is told otherwise.
pub const HEADLINE: [&str; 8] = [
    "cost",
    "completed",
    "failed",
    "lost",
    "dead_lettered",
    "pending",
    "duplicates",
    "latency.p99",
];

/// A verdict, with the metrics behind it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub improved: Vec<String>,
    pub worsened: Vec<String>,
    /// Those that would change the verdict, but that chance could explain.
    pub unconfirmed: Vec<String>,
    /// The verdict if they were confirmed.
    pub if_confirmed: Verdict,
    /// The baseline's figure and the variant's, as they were compared.
    pub figures: IndexMap<String, [f64; 2]>,
}

impl Judgement {
    /// `counted` are the differences that chance does not explain.
    fn new(counted: &[&Difference], all: &[Difference]) -> Judgement {
        let (verdict, grounds) = weigh(counted);
        let (if_all, all_grounds) = weigh(&all.iter().collect::<Vec<_>>());
        let unconfirmed = all_grounds.iter().copied().filter(|it| !grounds.contains(it));
        let unconfirmed: Vec<_> = unconfirmed.filter(|_| if_all != verdict).collect();
        let fates = || all.iter().filter(|it| it.subject == Subject::Fate);
        let has_moves = fates().any(|it| it.is_better);
        let moved = fates().filter(|it| has_moves && !all_grounds.contains(it));
        let shown = grounds.iter().chain(&unconfirmed).copied().chain(moved);
        let names = |of: &[&Difference], keep: &dyn Fn(&Difference) -> bool| {
            of.iter().filter(|it| keep(it)).map(|it| it.metric.clone()).collect()
        };
        Judgement {
            verdict,
            if_confirmed: if_all,
            improved: names(&grounds, &|it| it.is_better),
            worsened: names(&grounds, &|it| !it.is_better),
            unconfirmed: names(&unconfirmed, &|_| true),
            figures: shown.map(|it| (it.metric.clone(), it.figures)).collect(),
        }
    }
}

/// The verdict that these differences give, and those that it rests on.
fn weigh<'a, 'b>(differences: &[&'a Difference<'b>]) -> (Verdict, Vec<&'a Difference<'b>>) {
    let any = |subject, is_better| {
        differences.iter().any(|it| (it.subject, it.is_better) == (subject, is_better))
    };
    let has_collapsed = any(Subject::Collapse, false) && !any(Subject::ThrivingSource, true);
    let counts = |it: &&Difference| match (it.subject, it.is_better) {
        (Subject::Unfinished, _) => false,
        (Subject::Collapse, _) => !any(Subject::Completed, false),
        (_, true) if has_collapsed => false,
        // Items that only move from one fate to another are no gain, and no loss.
        (Subject::Fate, true) => any(Subject::Unfinished, true),
        (Subject::Fate, false) => {
            !any(Subject::Fate, true)
                || [true, false].iter().any(|&it| any(Subject::Unfinished, it))
        }
        _ => true,
    };
    let grounds: Vec<_> = differences.iter().copied().filter(counts).collect();
    let leans = |is_better| grounds.iter().any(|it| it.is_better == is_better);
    (Verdict::of(leans(true), leans(false)), grounds)
}
