//! The smallest set of faults that breaks an expectation.

mod aim;
mod dice;
mod file;
mod result;
mod space;

use rayon::prelude::*;

pub use file::Fault;
pub use result::{Coverage, Finding, SearchReport, Tried};

use super::cast::{Actor, Cast};
use super::error::refuse;
use super::merge::Work;
use super::setup::check_runs;
use super::{Check, FORMAT, Piece, Result, Shard, Study};
use crate::scenario::Variant;
use aim::Moments;
use dice::Dice;
use file::Template;
use space::{Draft, Space};

/// A search that is ready to run. See [`Study::search`].
pub struct FaultSearch {
    study: Study,
    schedules: u64,
    /// The variants whose expectations are judged.
    searched: Vec<String>,
    space: Space,
    template: Template,
}

/// What one schedule did.
struct Trial {
    stopped: bool,
    /// Empty if it stopped.
    misses: Vec<(String, Check)>,
    /// For each fault, whether it met any work.
    bit: Vec<bool>,
}

impl Study {
    /// Tries up to this many schedules of faults, within the scenario's `[search]`, on the chosen
    /// mitigations or else on every variant. With several seeds, schedules take them in turn.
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
    /// How many schedules to run side by side, for each thread, before looking for a finding.
    const BATCH: usize = 16;

    /// About how many runs it takes, if it finds nothing.
    pub fn runs(&self) -> u64 {
        self.schedules.saturating_mul(self.searched.len() as u64)
    }

    pub fn run(&self) -> Result<SearchReport> {
        Ok(self.explore(Shard::WHOLE)?.concluded())
    }

    /// Tries one share of the schedules, for [`merge`](super::merge).
    pub fn run_shard(&self, shard: Shard) -> Result<Piece> {
        let report = self.explore(shard)?;
        Piece::new(shard, &[&self.study], &report.replay.clone(), Work::Search(report))
    }

    fn explore(&self, shard: Shard) -> Result<SearchReport> {
        let seeds: Vec<u64> =
            (0..self.study.seeds.min(self.schedules)).map(|it| self.seed(it)).collect();
        let breaks_alone = |&seed: &u64| self.if_breaks(seed, &[], seed);
        if let Some(seed) = seeds.par_iter().find_map_first(breaks_alone) {
            return Ok(self.report(0, Some(self.finding(seed?, Vec::new(), 0)?), None));
        }
        let moments: Vec<Moments> = seeds.par_iter().map(|&seed| self.moments(seed)).collect();
        let draft =
            |number: u64| self.draft(number, &moments[(number % self.study.seeds) as usize]);

        let mut coverage = self.no_coverage();
        let numbers: Vec<u64> = shard.share_of(self.schedules).collect();
        for batch in numbers.chunks(FaultSearch::BATCH * rayon::current_num_threads()) {
            let trials = batch.par_iter().with_max_len(1).map(|&number| {
                let faults = draft(number).faults();
                Ok((number, self.trial(self.seed(number), &faults)?, faults))
            });
            for (number, trial, faults) in trials.collect::<Result<Vec<_>>>()? {
                if trial.broke() {
                    let (seed, before) = (self.seed(number), faults.len());
                    let finding = self.finding(seed, self.shrink(seed, draft(number))?, before)?;
                    return Ok(self.report(number + 1, Some(finding), None));
                }
                self.cover(&mut coverage, &faults, &trial);
            }
        }
        Ok(self.report(self.schedules, None, Some(coverage)))
    }

    fn seed(&self, number: u64) -> u64 {
        self.study.first_seed() + number % self.study.seeds
    }

    fn moments(&self, seed: u64) -> Moments {
        let mut all = Moments::new();
        for variant in
            self.study.scenario.variants().iter().filter(|it| self.searched.contains(&it.name))
        {
            let found =
                aim::moments(&variant.plan, seed, &self.space.bounds.at, &self.study.options);
            found.into_iter().for_each(|(path, times)| all.entry(path).or_default().extend(times));
        }
        all
    }

    /// Each action is tried alone first, so that a pair is not blamed where one fault would do.
    fn draft<'a>(&'a self, number: u64, moments: &'a Moments) -> Draft<'a> {
        let actions = self.space.actions.len() as u64;
        let singles = (self.schedules / 3).clamp(actions, 16 * actions);
        let only = (number < singles).then_some((number % actions) as u32);
        self.space.draft(only, moments, &mut Dice::new(self.study.first_seed(), number))
    }

    fn trial(&self, seed: u64, faults: &[Fault]) -> Result<Trial> {
        let scenario = self.study.scenario.with_text(&self.template.text(faults))?;
        let study = self.study.on(scenario).seed(seed).seeds(1);
        let is_searched = |actor: &Actor| self.searched.contains(&actor.variant.name);
        let (searched, others) = study.actors()?.into_iter().partition(is_searched);
        let partial = Cast::new(&study, searched, others)?.play(Shard::WHOLE)?;
        let stopped = !partial.finished();
        let report = partial.report();
        let misses = report.misses().filter(|_| !stopped);
        let bit = |position| {
            let hits = format!("fault.{}.hits", self.template.name(position));
            report.variants.iter().any(|variant| variant.metric(&hits) > Some(0.0))
        };
        Ok(Trial {
            stopped,
            misses: misses.map(|(variant, check)| (variant.name.clone(), check.clone())).collect(),
            bit: (0..faults.len()).map(bit).collect(),
        })
    }

    /// For searches that end at the first schedule to break something, or at the first error.
    fn if_breaks<T>(&self, seed: u64, faults: &[Fault], answer: T) -> Option<Result<T>> {
        self.trial(seed, faults).map(|trial| trial.broke().then_some(answer)).transpose()
    }

    /// proptest makes one pass over the faults. Single steps follow until none is left, which also
    /// changes kinds and rounds times.
    fn shrink(&self, seed: u64, mut draft: Draft) -> Result<Vec<Fault>> {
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
        best.sort_by(|a, b| a.at.total_cmp(&b.at));
        Ok(best)
    }

    fn finding(&self, seed: u64, faults: Vec<Fault>, shrunk_from: usize) -> Result<Finding> {
        let misses = self.trial(seed, &faults)?.misses;
        let file = Template::new(&self.study.scenario.standalone())?.with_seed(seed).text(&faults);
        Ok(Finding {
            seed,
            faults,
            shrunk_from,
            misses,
            file,
            origin: self.study.scenario.origin().into(),
        })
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
            faults: actions.iter().map(untried).collect(),
        }
    }

    fn cover(&self, coverage: &mut Coverage, faults: &[Fault], trial: &Trial) {
        coverage.schedules[faults.len() - 1] += 1;
        coverage.stopped += u64::from(trial.stopped);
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
            format: FORMAT,
            scenario: scenario.name().to_owned(),
            title: scenario.title().to_owned(),
            seed: study.first_seed(),
            seeds: study.seeds,
            replay: [study.arguments("search"), flags].concat(),
            warnings,
            variants: self.searched.clone(),
            runs,
            found,
            coverage,
        }
    }
}

impl Trial {
    fn broke(&self) -> bool {
        !self.misses.is_empty()
    }
}
