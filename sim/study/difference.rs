//! Which differences between two scenarios' results are more than chance.

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::run_set::RunSet;
use super::verdict::chance::{Evidence, LOOKS};
use super::verdict::{HEADLINE, Paired};
use super::{Outcome, Report, Result, Study};
use crate::engine::Run;
use crate::units::Dimension;

/// By variant, the metrics whose change other seeds bear out.
pub type Confirmed = IndexMap<String, IndexSet<String>>;

/// One metric that differs between the two reports.
struct Change<'a> {
    metric: &'a String,
    /// The sign of the difference, which is zero where one side is null.
    direction: f64,
    is_count: bool,
    paired: Paired,
    evidence: Evidence,
}

#[doc(hidden)]
impl Study {
    /// Runs both studies seed by seed, until it is clear which of the differences between their
    /// `reports` hold. `is_main` picks the metrics that are worth more seeds.
    pub fn confirm_changes(
        studies: [&Study; 2],
        reports: [&Report; 2],
        is_main: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Confirmed> {
        let variant = |after: &Outcome| -> Result<(String, IndexSet<String>)> {
            let before = reports[0].variant(&after.name);
            let mut changes = before.map_or(Vec::new(), |it| changes(reports[1], it, after));
            if !changes.is_empty() {
                let [old, new] =
                    studies.map(|it| it.run_set_of(&after.name, |it| it.expectations.clear()));
                settle([&old?, &new?], &mut changes, is_main)?;
            }
            // Throughput is a count of items too, under another name.
            let evidence = |it: &Change| {
                let completed =
                    it.metric.strip_suffix("throughput").map(|it| format!("{it}completed"));
                let count = completed.and_then(|name| changes.iter().find(|it| *it.metric == name));
                count.unwrap_or(it).evidence
            };
            let confirmed = changes.iter().filter(|it| evidence(it) == Evidence::Confirmed);
            Ok((after.name.clone(), confirmed.map(|it| it.metric.clone()).collect()))
        };
        let variants: Vec<_> =
            reports[1].variants.par_iter().map(variant).collect::<Result<_>>()?;
        Ok(variants.into_iter().collect())
    }
}

fn changes<'a>(report: &Report, before: &'a Outcome, after: &'a Outcome) -> Vec<Change<'a>> {
    let metrics: IndexSet<&String> = after.metrics.keys().chain(before.metrics.keys()).collect();
    let change = |metric: &'a String| {
        let [old, new] = [before, after].map(|side| side.metric(metric));
        (old != new).then(|| Change {
            metric,
            direction: old.zip(new).map_or(0.0, |(old, new)| (new - old).signum()),
            is_count: report.dimension(metric) == Dimension::COUNT,
            paired: Paired::default(),
            evidence: Evidence::Open,
        })
    };
    metrics.into_iter().filter_map(change).collect()
}

fn settle(
    sets: [&RunSet; 2],
    changes: &mut [Change],
    is_main: &dyn Fn(&str) -> bool,
) -> Result<()> {
    let asked = sets[1].study.seeds;
    let looks = [asked.max(LOOKS[0])].into_iter().chain(LOOKS.into_iter().filter(|&it| it > asked));
    let (mut done, mut outcomes) = (0, IndexSet::new());
    for seeds in looks.collect::<IndexSet<u64>>() {
        // In batches, so that memory does not grow with the seeds.
        for first in (done..seeds).step_by(64) {
            let offsets: Vec<u64> = (first..seeds.min(first + 64)).collect();
            let pair = |&offset: &u64| -> Result<[Run; 2]> {
                let run = |set: &RunSet| -> Result<Run> {
                    Ok(set.round(set.study.first_seed().wrapping_add(offset))?.runs.swap_remove(0))
                };
                let (old, new) = rayon::join(|| run(sets[0]), || run(sets[1]));
                Ok([old?, new?])
            };
            for runs in offsets.par_iter().map(pair).collect::<Result<Vec<_>>>()? {
                outcomes
                    .extend((outcomes.len() < 2).then(|| runs.each_ref().map(|it| it.fingerprint)));
                changes.iter_mut().for_each(|change| change.record(&runs));
            }
        }
        done = seeds;
        changes.iter_mut().for_each(|change| change.look(outcomes.len() > 1));
        if !changes.iter().any(|it| it.evidence == Evidence::Open && is_main(it.metric)) {
            break;
        }
    }
    Ok(())
}

impl Change<'_> {
    /// Where a side is null, what is compared is whether it is.
    fn record(&mut self, runs: &[Run; 2]) {
        match runs.each_ref().map(|run| run.metrics.get(self.metric)) {
            values if self.direction == 0.0 => {
                self.paired.add(values.map(|it| it.is_some().into()))
            }
            [Some(old), Some(new)] => {
                self.is_count &= old.fract() == 0.0 && new.fract() == 0.0;
                self.paired.add([old, new]);
            }
            _ => {}
        }
    }

    fn look(&mut self, is_noisy: bool) {
        // Such as a number of replicas. Items can agree on a few seeds by luck.
        let is_setting = self.paired.is_constant() && !HEADLINE.contains(&self.metric.as_str());
        let is_noisy = is_noisy && !is_setting && self.direction != 0.0;
        if self.evidence == Evidence::Open {
            self.evidence = match self.direction * self.paired.mean_change() < 0.0 {
                true => Evidence::Chance,
                false => Evidence::of(&self.paired, self.is_count && is_noisy),
            };
        }
    }
}
