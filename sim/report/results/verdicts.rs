//! The part of a report that says which mitigations work, or which variants meet the goal.

use std::cmp::Reverse;

use super::figures::{figure, figure_in, headline, tone};
use crate::report::document::{Block, Document, Text, Tone};
use crate::report::escape;
use crate::study::explain::{Harm, State, caveats, words};
use crate::study::{FATES, GoalCheck, Outcome, Report, Status, Verdict};
use crate::units::OrderBy;
use crate::units::format::{count, counted};

/// What works removes this much of the leading harm.
const NEARLY_ALL: f64 = 0.9;

/// Each mitigation beside the baseline.
pub struct Verdicts<'a> {
    report: &'a Report,
    baseline: State<'a>,
    leading: Option<Harm>,
}

impl<'a> Verdicts<'a> {
    pub fn new(report: &'a Report, baseline: &'a Outcome) -> Verdicts<'a> {
        let baseline = State::of(baseline);
        let leading = match baseline.harms().into_iter().next() {
            Some(harm @ Harm::Unfinished(..)) => Some(harm),
            Some(harm) if report.diagnosis().is_none_or(|it| it.excess_of_bill < 0.5) => Some(harm),
            _ => report.is_bill_harm().then_some(Harm::Bill),
        };
        Verdicts { report, baseline, leading }
    }

    /// The variants that meet the goal, the best first, and then those that miss it.
    pub fn against_goal(&self, document: &mut Document) {
        // With no finished baseline there are no verdicts, but the goal still ranks the others.
        let is_ranked = |it: &&Outcome| {
            it.stopped.is_none()
                && (it.verdict != Verdict::WhatIf || self.baseline.outcome.stopped.is_some())
        };
        let ranked =
            ranked(self.report).into_iter().chain(self.report.variants.first()).filter(is_ranked);
        let mut all: Vec<_> = ranked.filter_map(|it| Some((it, it.goal.as_ref()?))).collect();
        // Among equals, changing nothing is best.
        all.order_by_key(|(it, _)| it.verdict != Verdict::Baseline);
        all.order_by(|a, b| {
            distance(a.1).partial_cmp(&distance(b.1)).expect("figures are numbers")
        });
        let terms = |is_met: bool, tone: Tone| {
            let alike = all.iter().filter(|it| it.1.met == is_met);
            Block::Terms(
                alike.map(|&(it, goal)| (tone.of(&it.name), self.standing(it, goal))).collect(),
            )
        };
        if all.first().is_some_and(|it| !it.1.met) {
            document.section("Nothing meets the goal", [terms(false, Tone::Bad)]);
        } else {
            document.section("What meets the goal", [terms(true, Tone::Good)]);
            document.section("What misses the goal", [terms(false, Tone::Bad)]);
        }
    }

    /// With a goal, only those that are not ranked are left to tell of.
    pub fn sections(&self, document: &mut Document) {
        const HEADINGS: [&str; 7] = [
            "What works",
            "What helps",
            "What works at a price",
            "What chance could explain",
            "What only looks like a fix",
            "What if (not ranked)",
            "Stopped before the end (not ranked)",
        ];
        let section = |it: &Outcome| match it.verdict {
            Verdict::Better if self.works(it) => 0,
            Verdict::Better => 1,
            Verdict::TradeOff => 2,
            Verdict::NoEffect if it.unconfirmed.iter().any(|metric| is_gain(it, metric)) => 3,
            Verdict::NoEffect | Verdict::Worse | Verdict::Baseline => 4,
            Verdict::WhatIf => 5,
            Verdict::Stopped => 6,
        };
        let mut terms = HEADINGS.map(|_| Vec::<(Text, String)>::new());
        for it in ranked(self.report) {
            terms[section(it)]
                .push((tone(it.verdict).of(&it.name), described(it, [self.effect(it)])));
        }
        let first = if self.baseline.outcome.goal.is_some() { 5 } else { 0 };
        for (heading, terms) in HEADINGS.into_iter().zip(terms).skip(first) {
            document.section(heading, [Block::Terms(terms)]);
        }
    }

    fn works(&self, outcome: &Outcome) -> bool {
        let left = 1.0 - NEARLY_ALL;
        match &self.leading {
            Some(Harm::Bill) => {
                let excess =
                    self.report.diagnosis().map(|it| it.excess_of_bill).filter(|&it| it > 0.0);
                outcome.improved.iter().any(|it| it == "cost")
                    && gain(self.report, outcome, "cost") >= NEARLY_ALL * excess.unwrap_or(1.0)
            }
            Some(harm) => harm.overall(&State::of(outcome)) <= left * harm.overall(&self.baseline),
            None => outcome.improved.iter().any(|it| gain(self.report, outcome, it) >= NEARLY_ALL),
        }
    }

    fn standing(&self, outcome: &Outcome, goal: &GoalCheck) -> String {
        let missed = goal.require.iter().filter(|it| it.status == Status::Missed);
        let missed = missed.map(|it| {
            let seeds = match self.report.seeds {
                1 => String::new(),
                all => format!(
                    " on {} of {}",
                    count((all - it.held) as f64),
                    counted(all as f64, "seed")
                ),
            };
            format!("misses {}{seeds}: {}", it.condition, it.sides())
        });
        let score = goal.objective.iter().map(|it| {
            let projected =
                if self.report.projected && it.expression == "cost" { "projected " } else { "" };
            let value = figure_in(it.dimension, &it.expression, it.value);
            format!("{projected}{} {value}", it.expression)
        });
        let standing = missed.chain(score).collect::<Vec<_>>().join("; ");
        let effect = if outcome.verdict == Verdict::Baseline {
            "as it is".to_owned()
        } else {
            self.effect(outcome)
        };
        described(outcome, [standing, effect])
    }

    fn effect(&self, outcome: &Outcome) -> String {
        let effect = match &outcome.stopped {
            Some(stop) if self.report.seeds > 1 => {
                let seeds = counted(stop.seeds as f64, "seed");
                format!("on {seeds}, first on {}: {}", stop.seed, stop.reason)
            }
            Some(stop) => stop.reason.clone(),
            None if self.baseline.outcome.stopped.is_some() => {
                "there is no finished baseline to compare with".to_owned()
            }
            None => change(self.report, outcome),
        };
        let caveats = match outcome.verdict {
            Verdict::Better | Verdict::TradeOff => {
                caveats(&self.baseline, &State::of(outcome), self.leading.as_ref())
            }
            _ => Vec::new(),
        };
        [vec![effect], caveats].concat().join("; ")
    }
}

fn described(outcome: &Outcome, lines: impl IntoIterator<Item = String>) -> String {
    let lines = [escape::plain(&outcome.about)].into_iter().chain(lines);
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// How far it is from the goal, as the share by which it misses each requirement; then its score.
fn distance(goal: &GoalCheck) -> (bool, f64, f64) {
    let share =
        |it: &crate::study::Check| it.shortfall() / it.right.map_or(1.0, f64::abs).max(1e-9);
    let score = goal
        .objective
        .as_ref()
        .and_then(|it| Some(if it.maximize { -it.value? } else { it.value? }));
    (!goal.met, goal.require.iter().map(share).sum(), score.unwrap_or(f64::INFINITY))
}

/// The mitigations, those that remove the most first. Shares are taken in tenths, so that near
/// equals keep the file's order.
pub fn ranked(report: &Report) -> Vec<&Outcome> {
    let mut mitigations: Vec<_> = report.variants.iter().skip(1).collect();
    mitigations.sort_by_cached_key(|it| {
        let gains = told(it, &it.improved)
            .into_iter()
            .map(|metric| (gain(report, it, metric) * 10.0).round() as u64);
        (it.verdict != Verdict::Better, Reverse(gains.sum::<u64>()))
    });
    mitigations
}

/// The baseline's figure and the variant's, as the verdict compared them.
fn figures(report: &Report, outcome: &Outcome, metric: &str) -> [Option<f64>; 2] {
    let plain = [&report.variants[0], outcome].map(|it| it.metric(metric));
    outcome.compared.get(metric).map_or(plain, |both| both.map(Some))
}

fn is_gain(outcome: &Outcome, metric: &str) -> bool {
    outcome
        .compared
        .get(metric)
        .is_some_and(|[from, to]| (to > from) == metric.ends_with("completed"))
}

/// The share by which a figure changed.
fn gain(report: &Report, outcome: &Outcome, metric: &str) -> f64 {
    let [from, to] = figures(report, outcome, metric).map(|it| it.unwrap_or(0.0));
    (from - to).abs() / from.max(to).max(f64::MIN_POSITIVE)
}

/// What got better, what got worse, and what may be chance.
pub fn change(report: &Report, outcome: &Outcome) -> String {
    let [gains, losses, doubts] = [&outcome.improved, &outcome.worsened, &outcome.unconfirmed]
        .map(|it| movements(report, outcome, it));
    let is_told = |it: &&String| {
        [&outcome.improved, &outcome.worsened, &outcome.unconfirmed]
            .iter()
            .any(|all| all.contains(it))
    };
    let moved: Vec<String> = outcome.compared.keys().filter(|it| !is_told(it)).cloned().collect();
    let moved = Some(movements(report, outcome, &moved)).filter(|it| !it.is_empty());
    let verdict = match (gains.is_empty(), losses.is_empty()) {
        (true, true) if outcome.unconfirmed.iter().any(|it| is_gain(outcome, it)) => None,
        (true, true) => Some("no effect".to_owned()),
        (false, true) => Some(gains),
        (true, false) => Some(format!("worse, with {losses}")),
        (false, false) => Some(format!("{gains}, but {losses}")),
    };
    let moved = moved.map(|it| format!("no more items complete ({it})"));
    let doubts = (!doubts.is_empty()).then(|| format!("{doubts} is not confirmed"));
    [verdict, moved, doubts].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// Those of the metrics that add something. The mean and the response time go without saying beside
/// the p99, and so does a source's gain beside a gain in the totals. A source that loses is named.
fn told<'a>(outcome: &Outcome, metrics: &'a [String]) -> Vec<&'a str> {
    let has = |metric: &str| metrics.iter().any(|it| it == metric);
    let has_total = metrics.iter().any(|it| !it.starts_with("source."));
    let is_implied =
        |metric: &str| match metric.strip_prefix("source.").and_then(|it| it.split_once('.')) {
            Some(_) if is_gain(outcome, metric) => has_total,
            Some((_, stat)) => has(stat) && (outcome.improved.is_empty() || !FATES.contains(&stat)),
            None => ["latency.mean", "response.p99"].contains(&metric) && has("latency.p99"),
        };
    metrics.iter().map(String::as_str).filter(|it| !is_implied(it)).collect()
}

/// `lost 120 → 0, cost $5.00 → $9.00`.
pub fn movements(report: &Report, outcome: &Outcome, metrics: &[String]) -> String {
    let movement = |metric: &str| {
        let both = figures(report, outcome, metric);
        let plain = [&report.variants[0], outcome].map(|it| it.metric(metric));
        let is_as_shown = both.iter().zip(plain).all(|(it, plain)| {
            it.zip(plain).is_some_and(|(it, plain)| (it - plain).abs() <= 0.05 * plain)
        });
        let is_padded = [&report.variants[0], outcome]
            .iter()
            .any(|it| it.metric("cost") != it.metric("cost.unpadded"));
        let label = match metric {
            "cost" if report.projected || is_padded => "projected cost",
            "latency.p99" => "p99",
            "latency.mean" => "mean latency",
            "response.p99" => "response p99",
            "dead_lettered" => "dead-lettered",
            "out_of_order" => "out of order",
            _ => metric,
        };
        let is_time = metric.contains("latency.") || metric.contains("response.");
        let [from, to] = if is_as_shown && metric != "cost" { plain } else { both }
            .map(|it| figure(report, metric, it));
        let basis = if is_time && !is_as_shown { " like for like" } else { "" };
        format!("{label} {from} → {to}{basis}")
    };
    let (of_sources, mut totals): (Vec<&str>, Vec<&str>) =
        told(outcome, metrics).into_iter().partition(|it| it.starts_with("source."));
    totals
        .order_by_key(|&metric| headline(report).position(|it| it == metric).unwrap_or(usize::MAX));
    let of_sources =
        Some(words::list(of_sources.into_iter().map(movement))).filter(|it| !it.is_empty());
    totals.into_iter().map(movement).chain(of_sources).collect::<Vec<_>>().join(", ")
}
