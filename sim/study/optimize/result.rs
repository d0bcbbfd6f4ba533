//! What an optimisation found.

use std::cmp::Ordering;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::record::Record;
use super::space::{Point, neighbours};
use crate::study::json::whole_numbers;
use crate::study::{Check, GoalCheck, Label, Saved, Score, Status};
use crate::units::OrderBy;

/// The best choice that meets `[goal]`. Figures are in seconds, bytes and dollars.
#[derive(Clone, Debug, Serialize)]
pub struct OptimizeReport {
    /// The scenario, the seeds and the warnings.
    #[serde(flatten)]
    pub label: Label,
    /// Whether any choice meets the goal. If none does, the rest is about the nearest miss.
    pub met: bool,
    /// By path: a number, or else the text that `--set` takes.
    #[serde(serialize_with = "whole_numbers")]
    pub values: IndexMap<String, Value>,
    /// The mitigations to apply together.
    pub mitigations: Vec<String>,
    /// Every metric of that choice, as `sim run` gives it on the study's seeds.
    #[serde(serialize_with = "whole_numbers")]
    pub metrics: IndexMap<String, Option<f64>>,
    /// How many runs it took.
    pub runs: u64,
    /// The first and the last of the fresh seeds on which it met the goal.
    pub confirmed_on: Option<[u64; 2]>,
    /// Whether every choice was tried.
    pub exhaustive: bool,
    /// The choice in full.
    #[serde(serialize_with = "whole_numbers")]
    pub best: Choice,
    /// The scenario as it stands, if that is one of the choices.
    #[serde(serialize_with = "whole_numbers")]
    pub present: Option<Choice>,
    /// Choices with a better objective that miss the goal: the next best, and those one step away.
    #[serde(serialize_with = "whole_numbers")]
    pub cheaper: Vec<Choice>,
    /// Others that are as good, with the fewest changes first. They have had fewer seeds.
    #[serde(serialize_with = "whole_numbers")]
    pub equals: Vec<Choice>,
    /// Every choice that gave a result, in the order in which it was tried.
    #[serde(serialize_with = "whole_numbers")]
    pub tried: Vec<Choice>,
    /// The scenario with the best choice, if that meets the goal.
    #[serde(skip)]
    pub saved: Option<Saved>,
}

/// One set of values or of mitigations, and how it fared.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Choice {
    /// By path, as `--set` takes them.
    pub values: IndexMap<String, String>,
    /// Those that are applied together.
    pub mitigations: Vec<String>,
    /// How many seeds it ran on.
    pub seeds: u64,
    /// Each requirement on its worst seed, and the objective on the study's seeds or, if it never
    /// ran on those, on the hard seed that it did.
    pub goal: GoalCheck,
    /// Why a run stopped, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
}

impl Record<'_> {
    /// `None` if it was not tried, or the scenario refuses it.
    pub fn choice(&self, point: &Point) -> Option<Choice> {
        let (problem, entry) = (self.problem, self.entries.get(point)?);
        let (worst, trials) = (entry.worst()?, || entry.trials.values());
        let check = |at: usize| {
            let is_held = |it: &&Check| it.status == Status::Held;
            let closest = trials().min_by(|a, b| a.margins[at].total_cmp(&b.margins[at]));
            let held = trials().map(|trial| &trial.checks[at]).filter(is_held).count() as u64;
            Check { held, ..closest.unwrap_or(worst).checks[at].clone() }
        };
        let objective = problem.goal.objective.as_ref().map(|it| Score {
            expression: it.text.clone(),
            maximize: it.maximize,
            value: self.objective(point, &self.scored_on(point)),
            dimension: it.dimension,
        });
        let require = (0..worst.checks.len()).map(check).collect();
        Some(Choice {
            values: problem
                .values(point)
                .map(|(dial, it)| (dial.name.clone(), dial.texts[it].clone()))
                .collect(),
            mitigations: problem.mitigations(point),
            seeds: entry.trials.len() as u64,
            goal: GoalCheck { met: entry.is_met(), require, objective },
            stopped: worst.stopped.clone(),
        })
    }

    /// The fewer changes come first, and then the smaller.
    pub fn by_changes(&self, a: &Point, b: &Point) -> Ordering {
        let size = || self.problem.distance(a).total_cmp(&self.problem.distance(b));
        self.entries[a].changes.cmp(&self.entries[b].changes).then_with(size)
    }

    /// The others that meet the goal and are as good as this one, with the fewest changes first.
    /// One that only adds mitigations to another of them is left out.
    pub fn equals(&self, point: &Point) -> Vec<Point> {
        let (own, tolerance) = (&self.entries[point], self.problem.tolerance());
        let equal =
            self.entries.iter().filter(|(_, it)| it.is_met() && it.is_as_good_as(own, tolerance));
        let mut equal: Vec<_> = equal.collect();
        equal.order_by(|a, b| self.by_changes(a.0, b.0).then(a.1.compare(b.1)));
        let adds_to = |more: &Point, less: &Point| {
            self.problem.vary.is_empty()
                && more != less
                && more.iter().zip(less).all(|(a, b)| a >= b)
        };
        let is_listed = |it: &&Point| *it != point && !equal.iter().any(|less| adds_to(it, less.0));
        equal.iter().map(|it| it.0).filter(is_listed).cloned().collect()
    }

    /// What misses the goal with a better score: the next best, and those one step away.
    pub fn cheaper(&self, point: &Point) -> Vec<Point> {
        let (own, tolerance) = (&self.entries[point], self.problem.tolerance());
        let mut cheaper: Vec<_> = self.entries.iter().collect();
        cheaper.retain(|(_, it)| !it.is_met() && !own.is_as_good_as(it, tolerance));
        cheaper
            .order_by(|a, b| b.1.score.total_cmp(&a.1.score).then(a.1.changes.cmp(&b.1.changes)));
        let steps = neighbours(&self.problem.dials, point);
        let ranked = cheaper.into_iter().map(|(point, _)| point).enumerate();
        ranked
            .filter(|(rank, it)| *rank == 0 || steps.contains(it))
            .map(|it| it.1.clone())
            .collect()
    }
}
