//! Runs one schedule, and shrinks one that breaks something.

use crate::study::Study;
use rayon::prelude::*;

use super::draft::Draft;
use super::{Fault, FaultSearch};
use crate::scenario::Variant;
use crate::study::run_set::{RunSet, VariantRunner};
use crate::study::{Check, Result, Shard};
use crate::units::OrderBy;

/// What one schedule did.
pub struct Trial {
    /// The limit that cut a run short. What depends on that run is unknown, and no miss.
    pub stopped: Option<String>,
    pub misses: Vec<(String, Check)>,
    /// For each fault, whether it met any work.
    pub bit: Vec<bool>,
}

impl Trial {
    pub fn broke(&self) -> bool {
        !self.misses.is_empty()
    }
}

impl FaultSearch {
    pub(super) fn trial(&self, seed: u64, faults: &[Fault]) -> Result<Trial> {
        let scenario = self.scenario_with(faults)?;
        // Many faults set off a retry with no wait. A small system is seen to spin long before the
        // usual limit, which would otherwise take most of the search's time.
        let items = scenario.variants().iter().map(Variant::estimated_items).fold(0.0, f64::max);
        let mut limits = self.study.options.limits;
        limits.max_hops = limits.max_hops.min((20_000.0 + 10.0 * items) as _);
        let study = self.study.on(scenario).seed(seed).seeds(1).limits(limits);
        let partial = self.run_set(&study)?.run(Shard::WHOLE)?;
        let stopped = partial.stop().cloned();
        let report = partial.report();
        let misses = report
            .misses()
            .filter(|(_, check)| stopped.is_none() || check.left.and(check.right).is_some());
        let bit = |position| {
            let hits = format!("fault.{}.hits", self.template.name(position));
            report.variants.iter().any(|variant| variant.metric(&hits) > Some(0.0))
        };
        Ok(Trial {
            misses: misses.map(|(variant, check)| (variant.name.clone(), check.clone())).collect(),
            bit: (0..faults.len()).map(bit).collect(),
            stopped,
        })
    }

    pub(super) fn run_set<'a>(&self, study: &'a Study) -> Result<RunSet<'a>> {
        let is_searched = |runner: &VariantRunner| self.searched.contains(&runner.variant.name);
        let (searched, others) = study.runners()?.into_iter().partition(is_searched);
        RunSet::new(study, searched, others)
    }

    /// For searches that end at the first schedule to break something, or at the first error.
    pub(super) fn if_breaks<T>(&self, seed: u64, faults: &[Fault], answer: T) -> Option<Result<T>> {
        self.trial(seed, faults).map(|trial| trial.broke().then_some(answer)).transpose()
    }

    /// proptest makes one pass over the faults. Single steps follow until none is left, which also
    /// changes kinds and rounds times.
    pub(super) fn shrink(&self, seed: u64, mut draft: Draft) -> Result<Vec<Fault>> {
        let mut best = draft.faults();
        let mut moved = draft.genes.simplify();
        while moved {
            let faults = draft.faults();
            moved = if faults == best || self.trial(seed, &faults)?.broke() {
                best = faults;
                draft.genes.simplify()
            } else {
                draft.genes.complicate()
            };
        }
        let breaks = |faults: Vec<Fault>| self.if_breaks(seed, &faults, faults.clone());
        while let Some(simpler) = self.space.simpler(&best).into_par_iter().find_map_first(breaks) {
            best = simpler?;
        }
        best.order_by(|a, b| a.at.total_cmp(&b.at));
        Ok(best)
    }
}
