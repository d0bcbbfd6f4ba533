//! Runs variants on seeds, in parallel. An *actor* is a variant with whatever runs it, the *cast* is
//! every actor that a study needs, and a *round* is all their runs on one seed.

use std::sync::atomic::Ordering;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::setup::{Runner, check_runs};
use super::tally::Tally;
use super::tally::outline::Outline;
use super::tally::summary::Partial;
use super::watch::{Watch, windows};
use super::{Error, Result, Shard, Study};
use crate::engine;
use crate::engine::Run;
use crate::scenario::{Expectation, Reading, Variant};

#[derive(Clone)]
pub struct Actor {
    pub variant: Variant,
    /// `None` for the engine.
    pub runner: Option<Runner>,
}

/// The variants that a study runs.
pub struct Cast<'a> {
    pub study: &'a Study,
    /// Those that are reported, then those that only an expectation reads. Each is compared with
    /// the first.
    pub actors: Vec<Actor>,
    pub shown: usize,
}

/// Every actor's run on one seed.
pub struct Round<'a> {
    actors: &'a [Actor],
    pub seed: u64,
    pub runs: Vec<Run>,
}

impl<'a> Cast<'a> {
    pub fn new(study: &'a Study, mut actors: Vec<Actor>, mut others: Vec<Actor>) -> Result<Self> {
        let shown = actors.len();
        let expectations = actors.iter().flat_map(|actor| &actor.variant.expectations);
        let comparisons = actors.iter().flat_map(|actor| &actor.variant.comparisons);
        let compared = comparisons.flat_map(|(_, expr)| expr.terms());
        let readings = expectations.flat_map(Expectation::readings).chain(compared);
        let read: IndexSet<&String> =
            readings.filter_map(|reading| reading.variant.as_ref()).collect();
        others.retain(|other| read.contains(&other.variant.name));
        actors.append(&mut others);

        let cast = Cast { study, actors, shown };
        study.check_seeds()?;
        check_runs(cast.runs())?;
        for actor in &cast.actors {
            study.scenario.check_size(&actor.variant, study.options.limits.max_events)?;
        }
        Ok(cast)
    }

    pub fn runs(&self) -> u64 {
        self.study.seeds.saturating_mul(self.actors.len() as u64)
    }

    /// Runs the seeds that belong to `shard`.
    pub fn play(&self, shard: Shard) -> Result<Partial> {
        let outline = Outline::new(self);
        let offsets = shard.share_of(self.study.seeds);
        // Short batches, so that no thread is left alone with a long one at the end.
        let batch = offsets.len().div_ceil(64 * rayon::current_num_threads()).max(1);
        let tally = offsets
            .with_max_len(batch)
            .try_fold(
                || Tally::new(&outline),
                |mut tally, offset| {
                    tally.record(&outline, self.round(self.study.first_seed() + offset)?);
                    Ok::<_, Error>(tally)
                },
            )
            .try_reduce_with(|earlier, later| Ok(earlier.merged(later)))
            .unwrap_or_else(|| Ok(Tally::new(&outline)))?;
        Ok(Partial { outline, tally })
    }

    fn round(&self, seed: u64) -> Result<Round<'_>> {
        let runs = (0..self.actors.len()).into_par_iter().map(|index| self.run(index, seed));
        let mut round = Round { actors: &self.actors, seed, runs: runs.collect::<Result<_>>()? };
        round.compare();
        Ok(round)
    }

    fn run(&self, index: usize, seed: u64) -> Result<Run> {
        let (study, actor) = (self.study, &self.actors[index]);
        let (plan, mut options) = (&actor.variant.plan, study.options.clone());
        if seed == study.first_seed() && study.watch != Watch::Nothing {
            options.series = study.watch.series(plan, index == 0);
            options.buckets = windows(&study.scenario.variants()[0].plan);
        }
        let run = match &actor.runner {
            Some(runner) => runner(plan, seed, &options),
            None => engine::run(plan, seed, &options),
        };
        match options.progress {
            Some(progress) if progress.cancelled.load(Ordering::Relaxed) => Err(Error::Cancelled),
            _ => Ok(run),
        }
    }
}

impl Round<'_> {
    /// Fills in the user's metrics that read another variant.
    fn compare(&mut self) {
        for (index, actor) in self.actors.iter().enumerate() {
            for (name, expr) in &actor.variant.comparisons {
                let value = expr.value(&mut |reading| self.read(index, reading));
                let metrics = &mut self.runs[index].metrics;
                let position = metrics.catalog.get_index_of(name).expect("every variant has it");
                metrics.values[position] = value;
            }
        }
    }

    /// A metric as actor `judged` sees it. A stopped run's figures meet no expectation.
    pub fn read(&self, judged: usize, reading: &Reading) -> Option<f64> {
        let index = match &reading.variant {
            Some(name) => self.actors.iter().position(|actor| actor.variant.name == *name)?,
            None => judged,
        };
        let finished = [judged, index].iter().all(|&index| self.runs[index].stopped.is_none());
        self.runs[index].metrics.get(&reading.metric).filter(|_| finished)
    }
}
