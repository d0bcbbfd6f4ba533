//! Which of a scenario's numbers matter: each is moved a little, alone, and the result compared.

use serde::{Deserialize, Serialize};

use super::axis::Setting;
use super::error::refuse;
use super::tally::outline::overrides;
use super::{Point, Result, Study, Sweep, SweepReport};
use crate::plan::Kind;
use crate::scenario::Leaf;
use crate::units::OrderBy;

/// How far each number is moved, down and up. A count moves by at least one.
const NUDGE: f64 = 0.1;

/// With no metric named, the first of these that is not zero stands for the result.
const HEADLINES: [&str; 5] = ["cost", "lost", "failed", "dead_lettered", "latency.p99"];

/// A scenario's numbers, ranked by how far a small change in each moves one result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sensitivity {
    /// The one whose numbers were moved.
    pub variant: String,
    /// The result that the numbers are ranked by.
    pub metric: String,
    /// Its value with every number as written.
    pub result: Option<f64>,
    /// The most influential first.
    pub numbers: Vec<Influence>,
    /// Numbers that could not be moved by a share of themselves, such as zero.
    pub untried: Vec<String>,
}

/// What moving one number does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Influence {
    /// The number's key.
    pub path: String,
    /// As `--set` takes it.
    pub value: String,
    /// Moved downwards. `None` where the key cannot go that way.
    pub lower: Option<Nudge>,
    /// The same, upwards.
    pub higher: Option<Nudge>,
    /// From the lowest result to the highest. Null if one of them is null, or its run stopped.
    pub swing: Option<f64>,
    /// The variants whose verdict changes.
    pub flips: Vec<String>,
    /// Variants whose verdicts cannot be compared, because the nudge replaces what they set.
    pub undone: Vec<String>,
}

/// One number, moved one way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nudge {
    /// As `--set` takes it.
    pub value: String,
    /// [`Sensitivity::metric`] at that value.
    pub result: Option<f64>,
    /// Its position among the sweep's points.
    pub point: usize,
}

impl Study {
    /// Moves each number of the baseline, or of the one chosen mitigation, by a tenth each way.
    pub fn sensitivity(&self) -> Result<Sweep> {
        let variant = self.subject()?.to_owned();
        let mut points = vec![Point::default()];
        let (mut numbers, mut untried) = (Vec::new(), Vec::new());
        for leaf in self.scenario.leaves(&variant)? {
            match self.influence(&leaf, &mut points) {
                Some(influence) => numbers.push(influence),
                None => untried.push(leaf.path),
            }
        }
        if numbers.is_empty() {
            refuse!("{}: `{variant}` has no number to move", self.scenario.origin());
        }
        let ranking =
            Sensitivity { variant, metric: String::new(), result: None, numbers, untried };
        Ok(Sweep::new(self, points, vec!["--sensitivity".to_owned()])?.ranking(ranking))
    }

    /// Adds the points that will measure it.
    fn influence(&self, leaf: &Leaf, points: &mut Vec<Point>) -> Option<Influence> {
        let value = leaf.value.filter(|&value| value != 0.0)?;
        let least = if matches!(leaf.kind, Kind::Count | Kind::Limit) { 1.0 } else { 0.0 };
        let step = (value * NUDGE).max(least);
        let [lower, higher] = [value - step, value + step].map(|target| {
            // Six figures hide the binary fraction in 110% of 0.1. Zero would switch a thing off.
            let target = format!("{target:.5e}").parse().ok().filter(|&target| target > 0.0)?;
            let setting = Setting::near(leaf, target).ok().filter(|it| it.number != value)?;
            let set = [(leaf.path.clone(), setting.text.clone())].into();
            let point = Point { set, ..Point::default() };
            self.scenario.set_all(point.assignments()).ok()?;
            points.push(point);
            Some(Nudge { value: setting.text, result: None, point: points.len() - 1 })
        });
        let undone = self.scenario.variants().iter().filter(|it| overrides(it, &leaf.path));
        (lower.is_some() || higher.is_some()).then_some(Influence {
            path: leaf.path.clone(),
            value: Setting::near(leaf, value).ok()?.text,
            lower,
            higher,
            swing: None,
            flips: Vec::new(),
            undone: undone.map(|variant| variant.name.clone()).collect(),
        })
    }
}

impl Sensitivity {
    pub(super) fn ranked(mut self, sweep: &SweepReport) -> Sensitivity {
        let read = |point: &Point, metric: &str| {
            point.variant(&self.variant).filter(|it| it.stopped.is_none())?.metric(metric)
        };
        let centre = &sweep.points[0];
        let headline =
            HEADLINES.into_iter().find(|it| read(centre, it).is_some_and(|it| it != 0.0));
        self.metric = headline.filter(|_| !sweep.chosen).unwrap_or(&sweep.shown[0]).to_owned();
        self.result = read(centre, &self.metric);

        for number in &mut self.numbers {
            let mut results = vec![self.result];
            for nudge in [&mut number.lower, &mut number.higher].into_iter().flatten() {
                let point = &sweep.points[nudge.point];
                nudge.result = read(point, &self.metric);
                results.push(nudge.result);
                for (before, after) in centre.variants.iter().zip(&point.variants) {
                    let known =
                        [&number.flips, &number.undone].iter().any(|it| it.contains(&after.name));
                    if before.verdict != after.verdict && !known {
                        number.flips.push(after.name.clone());
                    }
                }
            }
            number.swing = results.into_iter().collect::<Option<Vec<f64>>>().map(|mut results| {
                results.order_by(f64::total_cmp);
                results[results.len() - 1] - results[0]
            });
        }
        // A number that takes the result away altogether matters most.
        let weight = |number: &Influence| number.swing.unwrap_or(f64::INFINITY);
        self.numbers.order_by(|a, b| weight(b).total_cmp(&weight(a)));
        self
    }
}
