//! From a tally to a report.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::outline::{Outline, Role};
use super::sample::Sample;
use super::verdict::{Difference, Figures, differences, verdict};
use super::{Tally, Totals, doubts};
use crate::study::{Interval, Outcome, Report, Stop, Verdict, Worst};

/// A study of which some seeds, or all, have run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partial {
    pub outline: Outline,
    pub tally: Tally,
}

impl Partial {
    pub fn merged(self, other: Partial) -> Partial {
        Partial { outline: self.outline, tally: self.tally.merged(other.tally) }
    }

    /// Why a run stopped, if any did, even of a variant that is only read.
    pub fn stop(&self) -> Option<&String> {
        let mut stops = self.tally.totals.iter().filter_map(|totals| totals.stopped.first.as_ref());
        stops.next().map(|(_, (reason, _))| reason)
    }

    /// Every seed must have run.
    pub fn report(self) -> Report {
        let Outline { heading: mut report, roles, shown } = self.outline;
        let pairs = roles.iter().zip(&self.tally.totals);
        let all: Vec<Figures> = pairs.map(|(role, totals)| Figures { role, totals }).collect();
        let warnings = doubts::warnings(&report, &all, shown);
        report.warnings.extend(warnings);
        let rankings: Vec<_> = (0..shown).map(|index| rank(&all, index, report.seeds)).collect();

        for ((role, totals), (verdict, differences)) in
            roles.into_iter().zip(self.tally.totals).zip(rankings)
        {
            let names = |better| {
                let alike = differences.iter().filter(move |it| it.better == better);
                alike.map(|it| it.metric.to_owned()).collect()
            };
            let outcome = outcome(role, totals, report.seeds);
            report.variants.push(Outcome {
                verdict,
                improved: names(true),
                worsened: names(false),
                ..outcome
            });
        }
        report
    }
}

/// A what-if has no verdict, but its differences are still given.
fn rank(all: &[Figures], index: usize, seeds: u64) -> (Verdict, Vec<Difference>) {
    let (variant, baseline) = (all[index], all[0]);
    let mut differences = differences(variant, baseline, seeds);
    differences.retain(|difference| difference.sure && variant.finished() && baseline.finished());
    let verdict = if !variant.finished() {
        Verdict::Stopped
    } else if index == 0 {
        Verdict::Baseline
    } else if variant.role.what_if || !baseline.finished() {
        Verdict::WhatIf
    } else {
        verdict(differences.iter())
    };
    (verdict, differences)
}

fn outcome(role: Role, totals: Totals, seeds: u64) -> Outcome {
    let names = || role.metrics.keys().cloned();
    let intervals = |samples: &[Sample]| -> IndexMap<String, Option<Interval>> {
        names().zip(samples.iter().map(Sample::interval)).take_while(|_| seeds > 1).collect()
    };
    let metrics = match &totals.stopped.first {
        Some((_, (_, partial))) if totals.stopped.seeds == seeds => partial.clone(),
        _ => totals.metrics.iter().map(Sample::mean).collect(),
    };
    let stops = totals.stopped.seeds;
    let checks = totals.judging.into_iter().zip(&role.expectations);
    let worst = totals.worst.filter(|_| seeds > 1).map(|(_, seed)| seed.0);
    let (timeline, series) = totals.story.unwrap_or_default();
    Outcome {
        name: role.name.clone(),
        about: role.about.clone(),
        fingerprint: format!("{:016x}", totals.fingerprint),
        events: totals.events,
        stopped: totals.stopped.first.map(|(seed, (reason, _))| Stop {
            reason,
            seed,
            seeds: stops,
        }),
        intervals: intervals(&totals.metrics),
        deltas: intervals(&totals.deltas),
        expectations: checks.map(|(judging, it)| judging.check(it, seeds, stops == 0)).collect(),
        worst: worst.map(|seed| Worst { seed, replay: role.replay_on(seed) }),
        timeline,
        series,
        plan: role.plan,
        metrics: role.metrics.into_keys().zip(metrics).collect(),
        ..Outcome::default()
    }
}
