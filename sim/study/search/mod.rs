//! The smallest set of faults that breaks an expectation.

mod aim;
mod draft;
mod file;
mod rerun;
mod result;
mod rng;
mod space;
mod trial;

use std::ops::RangeInclusive;

use rayon::prelude::*;

pub use file::Fault;
pub(super) use file::moved;
pub use result::{Coverage, Finding, Halt, SearchReport, Tried};

use crate::scenario::{Scenario, Variant};
use crate::study::error::refuse;
use crate::study::merge::Work;
use crate::study::setup::check_runs;
use crate::study::{Piece, Result, Shard, Study};
use crate::units::Span;
use aim::{Moments, Scope};
use draft::Draft;
use file::Template;
use rng::SearchRng;
use space::Space;
use trial::Trial;

/// A search that is ready to run. See [`Study::search`].
#[derive(Clone)]
pub struct FaultSearch {
    study: Study,
    schedules: u64,
    /// The variants whose expectations are judged.
    searched: Vec<String>,
    space: Space,
    template: Template,
}

impl Study {
    /// Tries up to this many schedules of faults, within the scenario's `[search]`, on the chosen
    /// mitigations or else on every variant. With several seeds, schedules take them in turn.
    ///
    /// ```
    /// # use incident_sim::{Scenario, Study};
    /// let text = r#"
    ///     duration = "10min"
    ///     source.jobs = { every = "1s", send = "jobs" }
    ///     queue.jobs = { ack = "before" }
    ///     worker.w = { consume = "jobs", steps = [{ work = "500ms" }] }
    ///     search.faults = ["kill", "pause"]
    ///     expect.all = ["lost == 0"]
    /// "#;
    /// let study = Study::new(Scenario::from_toml("jobs", text)?);
    /// let found = study.search(100)?.run()?.found.expect("a kill loses the job in hand");
    /// assert_eq!((&*found.faults[0].kind, &*found.faults[0].target), ("kill", "worker.w"));
    /// # Ok::<(), incident_sim::Error>(())
    /// ```
    pub fn search(&self, schedules: u64) -> Result<FaultSearch> {
        let (scenario, origin) = (&self.scenario, self.scenario.origin());
        let chosen = |variant: &&Variant| self.only.is_empty() || self.only.contains(&variant.name);
        let judged = |variant: &&Variant| variant.expectations.iter().any(|it| !it.has_mean());
        let searched: Vec<&Variant> =
            scenario.variants().iter().filter(chosen).filter(judged).collect();
        if searched.is_empty() {
            refuse!(
                "{origin}: there is no expectation to break; add one, such as \
                 `all = [\"lost == 0\"]` under [expect]"
            );
        }
        let space = Space::new(scenario.search(), &scenario.variants()[0].plan, &searched);
        if space.actions.is_empty() {
            refuse!("{origin}: none of the `faults` in [search] applies to any of its `targets`");
        }
        if schedules == 0 {
            refuse!("a search needs at least one run");
        }
        self.check_seeds()?;
        let search = FaultSearch {
            study: self.clone(),
            schedules,
            searched: searched.iter().map(|variant| variant.name.clone()).collect(),
            space,
            template: Template::new(scenario.text())?,
        };
        check_runs(search.runs())?;
        Ok(search)
    }
}

impl FaultSearch {
    /// How many busy instants to aim at.
    const INSTANTS: usize = 512;

    /// About how many runs it takes, if it finds nothing.
    pub fn runs(&self) -> u64 {
        self.schedules.saturating_mul(self.searched.len() as u64)
    }

    /// Tries schedules until one breaks something, and shrinks that one.
    pub fn run(&self) -> Result<SearchReport> {
        Ok(self.with_checkpoints()?.explore(Shard::WHOLE)?.concluded())
    }

    /// Tries one share of the schedules, for [`merge`](super::merge).
    pub fn run_shard(&self, shard: Shard) -> Result<Piece> {
        Piece::new(
            shard,
            std::slice::from_ref(&self.study),
            Work::Search(self.with_checkpoints()?.explore(shard)?),
        )
    }

    fn explore(&self, shard: Shard) -> Result<SearchReport> {
        let seeds: Vec<u64> =
            (0..self.study.seeds.min(self.schedules)).map(|it| self.seed(it)).collect();
        let breaks_alone = |&seed: &u64| self.if_breaks(seed, &[], seed);
        if let Some(seed) = seeds.par_iter().find_map_first(breaks_alone) {
            return Ok(self.report(0, Some(self.finding(seed?, Vec::new())?), None));
        }
        let usual = self.scenario_with(&[])?;
        let moments: Vec<Moments> =
            seeds.par_iter().map(|&seed| self.usual_moments(&usual, seed)).collect();
        let draft =
            |number: u64| self.draft(number, &moments[(number % self.study.seeds) as usize]);

        let mut coverage = self.no_coverage();
        let numbers: Vec<u64> = shard.share_of(self.schedules).collect();
        for batch in batches(&numbers) {
            let trials = batch.par_iter().with_max_len(1).map(|&number| {
                let faults = draft(number)?.faults();
                Ok((number, self.trial(self.seed(number), &faults)?, faults))
            });
            for (number, trial, faults) in trials.collect::<Result<Vec<_>>>()? {
                if trial.broke() {
                    let seed = self.seed(number);
                    let finding = self.finding(seed, self.shrink(seed, draft(number)?)?)?;
                    return Ok(self.report(number + 1, Some(finding), None));
                }
                self.cover(&mut coverage, number, &faults, &trial);
            }
        }
        Ok(self.report(self.schedules, None, Some(coverage)))
    }

    fn seed(&self, number: u64) -> u64 {
        self.study.first_seed() + number % self.study.seeds
    }

    /// Busy instants in each variant that is searched.
    fn moments(
        &self,
        scenario: &Scenario,
        seed: u64,
        within: &RangeInclusive<Span>,
        mut look: impl FnMut(&Scope) -> Moments,
    ) -> Moments {
        let mut all = Moments::new();
        for variant in scenario.variants().iter().filter(|it| self.searched.contains(&it.name)) {
            let found = look(&Scope {
                study: &self.study,
                plan: &variant.plan,
                seed,
                within: within.clone(),
            });
            found.into_iter().for_each(|(path, times)| all.entry(path).or_default().extend(times));
        }
        all
    }

    fn usual_moments(&self, usual: &Scenario, seed: u64) -> Moments {
        let mut rng = SearchRng::new(seed, u64::MAX);
        let look = |scope: &Scope| aim::moments(scope, |_| true, FaultSearch::INSTANTS, &mut rng);
        self.moments(usual, seed, &self.space.bounds.at, look)
    }

    /// Each action is tried alone first, so that a pair is not blamed where one fault would do.
    /// A purge loses items by design and would hide anything subtler, so it waits for the last third.
    fn draft<'a>(&'a self, number: u64, moments: &'a Moments) -> Result<Draft<'a>> {
        let Space { actions, bounds, .. } = &self.space;
        let subtle = actions.partition_point(|action| action.kind != "purge");
        let late = subtle == 0 || number >= self.schedules - self.schedules / 3;
        let count = if late { actions.len() } else { subtle } as u64;
        let (actions, most) = match (number % count) as u32 {
            only if number < (self.schedules / 3).clamp(count, 16 * count) => (only..only + 1, 1),
            _ => (0..count as u32, bounds.count as usize),
        };
        let mut rng = SearchRng::new(self.study.first_seed(), number);
        let mut draft = Draft::new(&self.space, moments, actions, most, &mut rng);

        // A fault moves the work about, so the usual moments would miss a rerun after a restart.
        if let Some((first, target, within)) = draft.aftermath().filter(|_| rng.roll(0..2) == 0) {
            let scenario = self.scenario_with(&[first])?;
            let look = |scope: &Scope| aim::moments(scope, |path| path == target, 1, &mut rng);
            if let Some(times) =
                self.moments(&scenario, self.seed(number), &within, look).get(target)
            {
                draft.aim_second(times[number as usize % times.len()]);
            }
        }
        Ok(draft)
    }

    fn finding(&self, seed: u64, faults: Vec<Fault>) -> Result<Finding> {
        let misses = self.trial(seed, &faults)?.misses;
        let file = Template::new(&self.study.scenario.standalone())?.with_seed(seed).text(&faults);
        Ok(Finding { seed, faults, misses, file, origin: self.study.scenario.origin().into() })
    }

    fn no_coverage(&self) -> Coverage {
        let Space { actions, bounds, .. } = &self.space;
        let untried = |action: &space::Action| Tried {
            kind: action.kind.to_owned(),
            target: action.target.clone(),
            tried: 0,
            bit: 0,
        };
        Coverage {
            at: [bounds.at.start(), bounds.at.end()].map(|it| it.as_seconds()),
            lasts: [bounds.lasts.start(), bounds.lasts.end()].map(|it| it.as_seconds()),
            schedules: vec![0; bounds.count as usize],
            stopped: 0,
            first_stop: None,
            faults: actions.iter().map(untried).collect(),
        }
    }

    fn cover(&self, coverage: &mut Coverage, number: u64, faults: &[Fault], trial: &Trial) {
        coverage.schedules[faults.len() - 1] += 1;
        if let Some(reason) = trial.stopped.clone() {
            coverage.stopped += 1;
            let faults = faults.to_vec();
            coverage.first_stop.get_or_insert(Halt { schedule: number + 1, faults, reason });
        }
        for (fault, &bit) in faults.iter().zip(&trial.bit) {
            let action = self.space.actions.iter().position(|action| {
                (action.kind, &action.target, &action.variant)
                    == (&fault.kind, &fault.target, &fault.variant)
            });
            let tried = &mut coverage.faults[action.expect("a fault is one of the actions")];
            tried.tried += 1;
            tried.bit += u64::from(bit);
        }
    }

    fn report(
        &self,
        runs: u64,
        found: Option<Finding>,
        coverage: Option<Coverage>,
    ) -> SearchReport {
        let (study, scenario) = (&self.study, &self.study.scenario);
        let mut warnings = scenario.warnings().to_vec();
        let variants = scenario.variants().iter().filter(|it| self.searched.contains(&it.name));
        if variants.flat_map(|variant| &variant.expectations).any(|it| it.has_mean()) {
            warnings.push("each schedule runs on one seed, so mean(...) is not judged".to_owned());
        }
        let flags = vec!["--runs".to_owned(), self.schedules.to_string()];
        SearchReport {
            label: study.label("search", flags, warnings),
            variants: self.searched.clone(),
            runs,
            found,
            coverage,
        }
    }
}

/// Schedules to run side by side. Small at first, since most findings come early.
fn batches(mut numbers: &[u64]) -> impl Iterator<Item = &[u64]> {
    (1..).map_while(move |round: usize| {
        let size = (round.min(64) * rayon::current_num_threads()).min(numbers.len());
        numbers.split_off(..size).filter(|batch| !batch.is_empty())
    })
}
