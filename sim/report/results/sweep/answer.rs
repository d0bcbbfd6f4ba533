//! What a sweep comes to, in a few sentences and a row for each variant.

use indexmap::IndexMap;

use super::finished;
use super::page::extent;
use crate::report::document::{Block, Table, Text, Tone};
use crate::report::results::figures::{figure_in, tone};
use crate::study::explain::words::list;
use crate::study::{Axis, Outcome, Point, SweepReport, Verdict};
use crate::units::OrderBy;
use crate::units::format::{count, counted};

impl SweepReport {
    /// The first of the `metrics` stands for the result.
    pub(super) fn answer(&self, metrics: &[&str]) -> Vec<Block> {
        let Some(&metric) = metrics.first() else { return Vec::new() };
        let sentences = [self.on_goal(), self.range(metric), self.swings(metric), self.winners()];
        let sentences = sentences.into_iter().flatten().map(Text::from).collect();
        vec![Block::List(sentences), Block::Table(self.standings(metric))]
    }

    /// Among equals, the first.
    pub(super) fn most_often_better(&self) -> Option<&str> {
        let wins = |name: &&str| self.times(name, |it| it.verdict == Verdict::Better);
        self.variant_names().skip(1).min_by_key(|name| std::cmp::Reverse(wins(name)))
    }

    fn times(&self, variant: &str, test: impl Fn(&Outcome) -> bool) -> usize {
        self.points.iter().filter_map(|it| it.variant(variant)).filter(|it| test(it)).count()
    }

    fn on_goal(&self) -> Option<String> {
        self.outcomes().find(|it| it.goal.is_some())?;
        let all = self.points.iter().flat_map(|at| at.variants.iter().map(move |it| (at, it)));
        let met = all.filter(|(_, it)| meets_goal(it) && it.verdict != Verdict::WhatIf);
        let scored = met.clone().filter_map(|(at, it)| {
            let score = it.goal.as_ref()?.objective.as_ref()?;
            Some((if score.maximize { -score.value? } else { score.value? }, score, at, it))
        });
        Some(match (scored.min_by(|a, b| a.0.total_cmp(&b.0)), met.clone().next()) {
            (Some((_, score, at, it)), _) => format!(
                "The best that meets the goal is {} at {}, with {} {}.",
                it.name,
                place(at),
                score.expression,
                figure_in(score.dimension, &score.expression, score.value)
            ),
            (_, Some((at, it))) => {
                format!("The first to meet the goal is {} at {}.", it.name, place(at))
            }
            _ => "Nothing meets the goal at any point.".to_owned(),
        })
    }

    fn range(&self, metric: &str) -> Option<String> {
        let first = self.variant_names().next()?;
        let all = self.points.iter().filter_map(|it| Some((finished(it, first, metric)?, it)));
        let lowest = all.clone().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let highest = all.min_by(|a, b| b.0.total_cmp(&a.0))?;
        let [low, high] = [lowest.0, highest.0].map(|it| self.figure(metric, Some(it)));
        Some(match low == high {
            true => format!("In {first}, {metric} is {low} wherever it has a value."),
            false => format!(
                "In {first}, {metric} goes from {low} at {} to {high} at {}.",
                place(lowest.1),
                place(highest.1)
            ),
        })
    }

    /// Which key matters: the most that each moves the result while the others stay as they are.
    fn swings(&self, metric: &str) -> Option<String> {
        let first = self.variant_names().next()?;
        let swing = |axis: &Axis| {
            let mut lines = IndexMap::<Vec<&String>, Vec<f64>>::new();
            for point in &self.points {
                let others = point.set.iter().filter(|it| *it.0 != axis.path).map(|it| it.1);
                lines.entry(others.collect()).or_default().extend(finished(point, first, metric));
            }
            let extents = lines.into_values().filter_map(|line| extent(line.into_iter()));
            extents.map(|[low, high]| high - low).fold(0.0, f64::max)
        };
        let mut swings: Vec<_> = self.axes.iter().map(|axis| (swing(axis), &axis.path)).collect();
        swings.order_by(|a, b| b.0.total_cmp(&a.0));
        let clauses = swings.iter().map(|&(swing, path)| match swing {
            0.0 => format!("{path} does not move it"),
            _ => format!("{path} moves it by up to {}", self.figure(metric, Some(swing))),
        });
        let clauses = clauses.collect::<Vec<_>>().join("; ");
        (swings.len() > 1 && swings[0].0 > 0.0).then(|| format!("Changed alone, {clauses}."))
    }

    fn winners(&self) -> Option<String> {
        let best = self.most_often_better()?;
        let wins = |name| self.times(name, |it| it.verdict == Verdict::Better);
        let most = wins(best);
        let names = list(self.variant_names().filter(|name| wins(name) == most));
        Some(match most {
            0 => "No mitigation is simply better than the baseline at any point.".to_owned(),
            _ if most == self.points.len() => {
                format!("Better than the baseline at every point: {names}.")
            }
            _ => format!(
                "Most often better than the baseline, at {} of {}: {names}.",
                count(most as f64),
                counted(self.points.len() as f64, "point")
            ),
        })
    }

    /// At how many points each variant had each verdict. Empty with only one variant.
    fn standings(&self, metric: &str) -> Table {
        use Verdict::*;
        let verdicts = [Better, TradeOff, NoEffect, Worse, Stopped];
        let verdicts = verdicts.into_iter().filter(|&it| self.outcomes().any(|o| o.verdict == it));
        let verdicts: Vec<Verdict> = verdicts.collect();
        let has_goal = self.outcomes().any(|it| it.goal.is_some());
        let headers =
            ["variant".to_owned(), format!("lowest {metric}"), format!("highest {metric}")];
        let counted = has_goal.then_some("meets the goal").into_iter();
        let counted =
            counted.chain(verdicts.iter().map(|it| it.word())).map(|it| format!("{it} at"));
        let mut table = Table::new(1, headers.into_iter().chain(counted));
        let points = |times: usize, tone: Tone| match times {
            0 => Text::default(),
            _ => tone.of(format!("{} of {}", count(times as f64), count(self.points.len() as f64))),
        };
        for name in self.variant_names().filter(|_| self.points[0].variants.len() > 1) {
            let ends = extent(self.points.iter().filter_map(|it| finished(it, name, metric)));
            let mut row = vec![Tone::Strong.of(name)];
            row.extend([0, 1].map(|end| self.figure(metric, ends.map(|it| it[end])).into()));
            row.extend(has_goal.then(|| points(self.times(name, meets_goal), Tone::Good)));
            row.extend(
                verdicts.iter().map(|&it| points(self.times(name, |o| o.verdict == it), tone(it))),
            );
            table.row(row);
        }
        table
    }
}

fn meets_goal(outcome: &Outcome) -> bool {
    outcome.stopped.is_none() && outcome.goal.as_ref().is_some_and(|goal| goal.met)
}

fn place(point: &Point) -> String {
    list(point.set.iter().map(|(path, value)| format!("{path} = {value}")))
}
