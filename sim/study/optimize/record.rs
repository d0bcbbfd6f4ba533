//! Every choice that has been tried, and how it fared on each seed that it ran on.

use std::cmp::Ordering;

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::Optimization;
use super::space::Point;
use super::trial::Trial;
use crate::engine::Run;
use crate::scenario::BASELINE;
use crate::study::{Error, Result};

/// A choice must hold on this many of the latest hard seeds. Those before them were milder.
const HARDEST: usize = 4;

#[derive(Default)]
pub struct Entry {
    /// By offset from the first seed. Empty if the scenario refuses this choice.
    pub trials: IndexMap<u64, Trial>,
    /// The objective's mean on the study's seeds, turned so that lower is better.
    pub score: f64,
    /// How many mitigations it applies, and how many paths it changes.
    pub changes: (usize, usize),
}

pub struct Record<'a> {
    pub problem: &'a Optimization,
    pub entries: IndexMap<Point, Entry>,
    /// The offsets of the seeds that were the hardest of many for some choice. Each has what to add
    /// to a score on it, to give about the score on the study's seeds.
    pub hard_seeds: IndexMap<u64, f64>,
    baselines: IndexMap<u64, Run>,
    pub runs: u64,
    /// The first reason that a choice gave no result.
    pub failure: Option<String>,
}

impl Entry {
    /// On every seed that it has run on.
    pub fn is_met(&self) -> bool {
        !self.trials.is_empty() && self.trials.values().all(Trial::is_met)
    }

    /// Whether every seed has given the same run.
    pub fn is_constant(&self) -> bool {
        let runs = || self.trials.values().map(|it| (it.fingerprint, &it.margins));
        runs().zip(runs().skip(1)).all(|(a, b)| a == b)
    }

    /// The first of those that are furthest from the goal.
    pub fn worst(&self) -> Option<&Trial> {
        self.trials.values().min_by(|a, b| b.shortfall().total_cmp(&a.shortfall()))
    }

    pub fn is_as_good_as(&self, other: &Entry, tolerance: f64) -> bool {
        self.score == other.score || self.score - other.score <= tolerance * other.score.abs()
    }

    /// The better comes first: the nearer to the goal, the lower score, and the fewer changes.
    pub fn compare(&self, other: &Entry) -> Ordering {
        let shortfall = |it: &Entry| it.worst().map_or(f64::INFINITY, Trial::shortfall);
        shortfall(self)
            .total_cmp(&shortfall(other))
            .then(self.score.total_cmp(&other.score))
            .then(self.changes.cmp(&other.changes))
    }
}

impl<'a> Record<'a> {
    pub fn new(problem: &'a Optimization) -> Record<'a> {
        let (entries, hard_seeds, baselines) = Default::default();
        Record { problem, entries, hard_seeds, baselines, runs: 0, failure: None }
    }

    pub fn is_better(&self, point: &Point, than: &Point) -> bool {
        self.entries[point].compare(&self.entries[than]).is_lt()
    }

    /// The best so far, once it has run on the hard seeds and the study's.
    pub fn best(&mut self) -> Result<Point> {
        loop {
            let (point, runs) = (self.leader().clone(), self.runs);
            self.harden(&point)?;
            if self.runs == runs {
                return Ok(point);
            }
        }
    }

    /// The best on the seeds that each has run on.
    pub fn leader(&self) -> &Point {
        self.entries.iter().min_by(|a, b| a.1.compare(b.1)).expect("some were tried").0
    }

    /// How much of the budget is left. A choice's runs on the study's seeds count as one.
    pub fn left(&self) -> u64 {
        let is_counted = |seed: &&u64| !(1..self.problem.study.seeds).contains(seed);
        let spent = |entry: &Entry| entry.trials.keys().filter(is_counted).count().max(1) as u64;
        self.problem.budget().saturating_sub(self.entries.values().map(spent).sum())
    }

    /// The seeds that a choice has yet to hold on, with the latest hard one first.
    pub fn seeds_left(&self, point: &Point) -> impl Iterator<Item = u64> {
        let entry = self.entries.get(point);
        let seeds = self.hard_seeds.keys().rev().take(HARDEST).copied().chain([0]);
        seeds.filter(move |seed| entry.is_none_or(|it| !it.trials.contains_key(seed)))
    }

    /// Its trials on the seeds that choices share. The worst on the study's seeds stands for them.
    pub fn shared_trials<'b>(&'b self, entry: &'b Entry) -> impl Iterator<Item = (u64, &'b Trial)> {
        let own = (0..self.problem.study.seeds).filter_map(|seed| entry.trials.get(&seed));
        let worst = own.min_by(|a, b| b.shortfall().total_cmp(&a.shortfall()));
        let hard = self.hard_seeds.keys().filter_map(|seed| Some((*seed, entry.trials.get(seed)?)));
        worst.map(|it| (0, it)).into_iter().chain(hard)
    }

    /// Runs points on the study's seeds.
    pub fn try_all(&mut self, points: &[Point]) -> Result<()> {
        self.try_on(points.iter().map(|point| (point.clone(), 0)).collect())
    }

    /// Runs each point on its seed. One that holds on the study's first goes on to the others.
    pub fn try_on(&mut self, tasks: IndexMap<Point, u64>) -> Result<()> {
        self.keep_baselines(
            (0..self.problem.study.seeds).chain(tasks.values().copied()).collect(),
        )?;
        self.run_each(tasks.iter().map(|(point, &seed)| (point, vec![seed])).collect())?;
        let hopeful = tasks.into_iter().filter(|it| it.1 == 0 && self.entries[&it.0].is_met());
        let others = Vec::from_iter(1..self.problem.study.seeds);
        self.run(&Vec::from_iter(hopeful.map(|it| it.0)), &others)
    }

    /// Runs a choice on the seeds that it has yet to hold on, until it misses.
    pub fn harden(&mut self, point: &Point) -> Result<()> {
        for seed in Vec::from_iter(self.seeds_left(point)) {
            if self.entries[point].is_met() {
                self.try_on([(point.clone(), seed)].into())?;
            }
        }
        Ok(())
    }

    /// `point` has run on that seed and on the study's.
    pub fn add_hard_seed(&mut self, point: &Point, seed: u64) {
        let shift = self.entries[point].score - self.score(point, &[seed]);
        // Its bill on that seed may not have been compared with the baseline's.
        let is_known = shift.is_finite() && self.baselines.is_empty();
        self.hard_seeds.insert(seed, if is_known { shift } else { 0.0 });
    }

    /// The seeds that its score is from: the study's, or else the hard one that it ran on first.
    pub fn scored_on(&self, point: &Point) -> Vec<u64> {
        let trials = &self.entries[point].trials;
        match trials.keys().next().filter(|_| !trials.contains_key(&0)) {
            Some(&seed) => vec![seed],
            None => (0..self.problem.study.seeds).collect(),
        }
    }

    fn rescore(&mut self, point: &Point) {
        let seeds = self.scored_on(point);
        let score = self.score(point, &seeds) + self.hard_seeds.get(&seeds[0]).unwrap_or(&0.0);
        // Scores that are equal but for rounding must tie.
        self.entries[point].score = format!("{score:.9e}").parse().expect("a number reads back");
    }

    /// The mean of the objective on those of these seeds that a point has run on. With no
    /// objective, it is how far the point is from the scenario.
    pub fn score(&self, point: &Point, seeds: &[u64]) -> f64 {
        let Some(objective) = &self.problem.goal.objective else {
            return self.problem.distance(point);
        };
        let sign = if objective.maximize { -1.0 } else { 1.0 };
        self.objective(point, seeds).map_or(f64::INFINITY, |mean| sign * mean)
    }

    pub fn objective(&self, point: &Point, seeds: &[u64]) -> Option<f64> {
        let trials = seeds.iter().filter_map(|seed| self.entries[point].trials.get(seed));
        let values: Vec<f64> = trials.map(|trial| trial.objective).collect::<Option<_>>()?;
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    /// A mitigation's bill is compared with the baseline's on the same seed.
    pub fn keep_baselines(&mut self, seeds: IndexSet<u64>) -> Result<()> {
        let (study, goal) = (&self.problem.study, &self.problem.goal);
        let mut readings = goal.objective.iter().flat_map(|it| it.expr.terms());
        if !self.problem.vary.is_empty() || !readings.any(|it| it.metric == "cost") {
            return Ok(());
        }
        let seeds = seeds.iter().map(|&offset| study.first_seed().wrapping_add(offset));
        let seeds: Vec<u64> = seeds.filter(|it| !self.baselines.contains_key(it)).collect();
        if seeds.is_empty() {
            return Ok(());
        }
        let set = study.run_set_of(BASELINE, |_| {})?;
        let runs = seeds.par_iter().map(|&seed| Ok((seed, set.run_one(0, seed)?)));
        self.baselines.extend(runs.collect::<Result<Vec<_>>>()?);
        self.runs += seeds.len() as u64;
        Ok(())
    }

    /// Runs each of these points on those of the seeds that it lacks.
    pub fn run(&mut self, points: &[Point], seeds: &[u64]) -> Result<()> {
        self.run_each(points.iter().map(|point| (point, seeds.to_vec())).collect())
    }

    fn run_each(&mut self, mut tasks: Vec<(&Point, Vec<u64>)>) -> Result<()> {
        for (point, seeds) in &mut tasks {
            let new = || Entry { changes: self.problem.changes(point), ..Entry::default() };
            let entry = self.entries.entry(point.clone()).or_insert_with(new);
            seeds.retain(|seed| !entry.trials.contains_key(seed));
        }
        tasks.retain(|(_, seeds)| !seeds.is_empty());
        let attempts = tasks.par_iter().with_max_len(1).map(|it| self.trials(it.0, &it.1));
        let attempts: Vec<_> = attempts.collect();
        for (&(point, _), attempt) in tasks.iter().zip(attempts) {
            let failure = match attempt {
                Ok((trials, runs)) => {
                    let stopped = trials.iter().find_map(|(_, trial)| trial.stopped.clone());
                    self.entries[point].trials.extend(trials);
                    self.runs += runs;
                    stopped
                }
                Err(Error::Input(error)) => Some(error.message()),
                Err(error) => return Err(error),
            };
            self.failure = self.failure.take().or(failure);
            self.rescore(point);
        }
        Ok(())
    }

    /// Also gives how many runs they took, since a goal may read other variants.
    fn trials(&self, point: &Point, seeds: &[u64]) -> Result<(Vec<(u64, Trial)>, u64)> {
        let (study, variant) = self.problem.study_at(point)?;
        let set = study.run_set_of(&variant, |variant| {
            variant.expectations.clear();
            variant.comparisons.clear();
        })?;
        let trial = |&offset: &u64| {
            Ok((
                offset,
                Trial::run(&set, study.first_seed().wrapping_add(offset), &self.baselines)?,
            ))
        };
        let runs = (seeds.len() * set.runners.len()) as u64;
        Ok((seeds.par_iter().map(trial).collect::<Result<_>>()?, runs))
    }
}
