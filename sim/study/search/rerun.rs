//! A schedule's run starts from a copy of the run with no faults, taken shortly before its first.

use rayon::prelude::*;

use super::{Fault, FaultSearch};
use crate::engine::Checkpoints;
use crate::scenario::Scenario;
use crate::study::Result;
use crate::study::run_set::CHECKPOINTS;
use crate::units::{Bytes, Time};

/// How many copies are taken of each run.
const COPIES: u64 = 16;

impl FaultSearch {
    pub(super) fn with_checkpoints(&self) -> Result<FaultSearch> {
        let (mut search, scenario) = (self.clone(), self.scenario_with(&[])?);
        // With a seed for nearly every schedule, no copy would be used twice.
        let seeds = (0..self.study.seeds).filter(|_| self.schedules / 4 >= self.study.seeds);
        let study = self.study.on(scenario);
        let set = self.run_set(&study)?;
        let runs = Vec::from_iter(
            seeds.flat_map(|it| (0..set.runners.len()).map(move |index| (index, it))),
        );
        let memory = Bytes(CHECKPOINTS.0 / runs.len().max(1) as u64);
        let (from, until) = (self.space.bounds.at.start().0, self.space.bounds.at.end().0);
        let record = |&(index, number): &(usize, u64)| {
            let (plan, seed) = (&set.runners[index].variant.plan, self.seed(number));
            let times = (0..COPIES).map(|nth| Time(from + (until - from) / COPIES * nth));
            Checkpoints::record(plan, seed, &set.options(index, seed), times, memory)
        };
        search.study.checkpoints = runs.par_iter().map(record).collect::<Vec<_>>().into();
        Ok(search)
    }

    /// Faults that begin as the run ends make up the number, so that all plans have the same parts.
    pub(super) fn scenario_with(&self, faults: &[Fault]) -> Result<Scenario> {
        let end = self.study.scenario.variants().iter().map(|it| it.plan.duration).max();
        let idle = self.space.idle(end.unwrap_or_default());
        let mut all = faults.to_vec();
        all.resize(all.len().max(self.space.bounds.count as usize), idle);
        Ok(self.study.scenario.with_text(&self.template.text(&all))?)
    }
}
