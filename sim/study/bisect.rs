//! The value of one number at which a condition flips.

use rayon::prelude::*;
use serde::Serialize;

use super::axis::{Range, Setting};
use super::error::refuse;
use super::explain::{Cause, Reruns, Role};
use super::json::whole_numbers;
use super::run_set::RunSet;
use super::setup::check_runs;
use super::tally::outline::heading;
use super::{Label, Result, Shard, Status, Study, Watch};
use crate::scenario::Expectation;
use crate::units::{Dimension, OrderBy};

/// A bisection that is ready to run. See [`Study::bisect`].
#[derive(Clone)]
pub struct Bisection {
    study: Study,
    vary: String,
    range: Range,
    condition: Expectation,
    tolerance: f64,
    probes: usize,
}

/// Where a condition flips, and every value that was tried.
#[derive(Clone, Debug, Serialize)]
pub struct BisectReport {
    /// The scenario, the seeds and the warnings.
    #[serde(flatten)]
    pub label: Label,
    /// The one that was judged.
    pub variant: String,
    /// The key that was varied.
    pub path: String,
    /// What the path's values measure.
    pub dimension: Dimension,
    /// As written.
    pub condition: String,
    /// What the two sides of the condition measure.
    pub condition_dimension: Dimension,
    /// At the first flip, the nearest value at which the condition is false. Null with no flip.
    #[serde(serialize_with = "whole_numbers")]
    pub good: Option<f64>,
    /// The nearest at which it is true.
    #[serde(serialize_with = "whole_numbers")]
    pub bad: Option<f64>,
    /// In ascending order.
    #[serde(serialize_with = "whole_numbers")]
    pub flips: Vec<Flip>,
    /// Every value tried, in ascending order.
    #[serde(serialize_with = "whole_numbers")]
    pub probes: Vec<Probe>,
    /// Null with no flip, and if nothing goes wrong on its true side.
    #[serde(serialize_with = "whole_numbers")]
    pub broke: Option<Breakage>,
}

/// What goes wrong a little past the first flip, on the first seed.
#[derive(Clone, Debug, Serialize)]
pub struct Breakage {
    /// The value at which it was looked into.
    pub value: f64,
    /// That value, as `--set` takes it.
    pub text: String,
    /// As sentences.
    pub harm: Vec<String>,
    /// What reruns confirmed, the strongest first.
    pub causes: Vec<Cause>,
    /// The same, as a report tells it.
    #[serde(skip)]
    pub why: Vec<String>,
}

/// Two neighbouring values on which the condition differs.
#[derive(Clone, Debug, Serialize)]
pub struct Flip {
    /// The value at which it is false.
    pub good: f64,
    /// The value at which it is true.
    pub bad: f64,
    /// Whether runs between the two stopped, so that they are further apart than was asked for.
    pub uncertain: bool,
}

/// One value that was tried.
#[derive(Clone, Debug, Serialize)]
pub struct Probe {
    /// In seconds, bytes and dollars.
    pub value: f64,
    /// As `--set` takes it.
    pub text: String,
    /// Whether the condition is true on every seed. Null if a run stopped.
    pub holds: Option<bool>,
    /// On how many seeds it is.
    pub held: u64,
    /// The left side of the comparison.
    pub left: Option<f64>,
    /// The right side.
    pub right: Option<f64>,
}

impl Study {
    /// Looks over `PATH=LOW..HIGH` for the values at which the condition `until` flips, on the
    /// baseline or on the one chosen mitigation.
    ///
    /// ```
    /// # use incident_sim::{Scenario, Study};
    /// let text = r#"
    ///     duration = "10min"
    ///     source.jobs = { every = "1s", send = "jobs" }
    ///     queue.jobs = { capacity = 1 }
    ///     worker.w = { consume = "jobs", steps = [{ work = "500ms" }] }
    /// "#;
    /// let study = Study::new(Scenario::from_toml("jobs", text)?);
    /// let tipping = study.bisect("worker.w.steps.1.work=100ms..5s", "failed > 0")?.run()?;
    /// assert!(tipping.good >= Some(0.99) && tipping.bad <= Some(1.02));
    /// # Ok::<(), incident_sim::Error>(())
    /// ```
    pub fn bisect(&self, vary: &str, until: &str) -> Result<Bisection> {
        let (scenario, condition) = self.scenario.with_condition(self.subject()?, until)?;
        if condition.has_mean() && self.seeds == 1 {
            refuse!("`{until}` takes a mean over seeds, so it needs --seeds");
        }
        let range = Range::parse(&scenario, vary)?;
        let (tolerance, probes) = (Bisection::TOLERANCE, Bisection::PROBES);
        let study = self.on(scenario);
        Ok(Bisection { study, vary: vary.to_owned(), range, condition, tolerance, probes })
    }
}

impl Bisection {
    /// The default [`tolerance`](Self::tolerance).
    pub const TOLERANCE: f64 = 0.01;
    /// The default number of [`probes`](Self::probes).
    pub const PROBES: usize = 17;

    /// How far past a flip its cause is looked for, as a share of the value.
    const PAST: f64 = 0.1;

    /// How close `good` and `bad` must be, as a share of the smaller.
    pub fn tolerance(self, tolerance: f64) -> Bisection {
        Bisection { tolerance, ..self }
    }

    /// How many values to try across the range first. Two flips between neighbours go unseen.
    pub fn probes(self, probes: usize) -> Bisection {
        Bisection { probes: probes.max(2), ..self }
    }

    /// About how many runs it takes, if there is one flip.
    pub fn runs(&self) -> u64 {
        let each = self.run_set(&self.study).map_or(0, |set| set.runs());
        each.saturating_mul((self.probes as u64).saturating_add(4)).saturating_add(7)
    }

    /// Tries the values, in parallel.
    pub fn run(&self) -> Result<BisectReport> {
        check_runs(self.runs())?;
        // What is wrong with either end is found before anything runs.
        let low_end = self.at(&self.range.low)?;
        let mut warnings = heading(&self.run_set(&low_end)?).warnings;
        self.run_set(&self.at(&self.range.high)?)?;

        let mut probes = Vec::new();
        let mut next = self.range.spread(self.probes)?;
        while !next.is_empty() {
            let tried = next.into_par_iter().with_max_len(1).map(|setting| self.probe(setting));
            probes.append(&mut tried.collect::<Result<Vec<_>>>()?);
            probes.order_by(|a, b| a.value.total_cmp(&b.value));
            let middles = probes.windows(2).map(|pair| self.middle(&pair[0], &pair[1]));
            next = middles.filter_map(Result::transpose).collect::<Result<_>>()?;
        }
        warnings.extend(self.warnings(&probes));
        self.report(probes, warnings)
    }

    fn at(&self, setting: &Setting) -> Result<Study> {
        self.study.clone().set(&format!("{}={}", self.range.leaf().path, setting.text))
    }

    /// The subject alone, with the condition as its one expectation.
    fn run_set<'a>(&self, study: &'a Study) -> Result<RunSet<'a>> {
        study.run_set_of(study.subject()?, |it| it.expectations = vec![self.condition.clone()])
    }

    fn probe(&self, setting: Setting) -> Result<Probe> {
        let partial = self.run_set(&self.at(&setting)?)?.run(Shard::WHOLE)?;
        let finished = partial.stop().is_none();
        let check = partial.report().variants.remove(0).expectations.remove(0);
        Ok(Probe {
            value: setting.number,
            text: setting.text,
            holds: finished.then_some(check.status == Status::Held),
            held: check.held,
            left: check.left,
            right: check.right,
        })
    }

    /// The next value to try between two neighbours, if they disagree and are still far apart.
    fn middle(&self, low: &Probe, high: &Probe) -> Result<Option<Setting>> {
        // No share of zero is small enough, so a flip next to zero is measured against the range.
        let scale = if low.value == 0.0 { self.range.high.number * 1e-6 } else { low.value };
        if low.holds == high.holds || high.value - low.value <= self.tolerance * scale {
            return Ok(None);
        }
        self.range.between(low.value, high.value)
    }

    /// At the flip itself any slight relief would seem to be the cause, so this looks a little past it.
    fn breakage(&self, flip: &Flip, probes: &[Probe]) -> Result<Option<Breakage>> {
        let way = (flip.bad - flip.good).signum();
        let mut beyond: Vec<&Probe> =
            probes.iter().filter(|it| (it.value - flip.bad) * way >= 0.0).collect();
        beyond.order_by(|a, b| (a.value * way).total_cmp(&(b.value * way)));
        let alike = beyond.into_iter().take_while(|it| it.holds == Some(true));
        let Some(last) = alike.last() else { return Ok(None) };
        let twice = flip.bad * (1.0 + 2.0 * way * Bisection::PAST);
        let past = self.range.between(flip.bad.min(twice), flip.bad.max(twice))?;
        let setting = match past {
            Some(past) if (last.value - past.number) * way >= 0.0 => past,
            Some(_) => Setting { number: last.value, text: last.text.clone() },
            // The next whole number is further off than that.
            None => {
                let bad = probes.iter().find(|it| it.value == flip.bad).unwrap_or(last);
                Setting { number: bad.value, text: bad.text.clone() }
            }
        };
        let study = self.at(&setting)?.seeds(1).watching(Watch::Cause);
        let set = study.run_set_of(study.subject()?, |it| it.expectations.clear())?;
        let mut report = set.run(Shard::WHOLE)?.report();
        let mut diagnosis = study.diagnose(&report, Reruns::Few)?;
        let has_limit = diagnosis.causes.iter().any(|it| it.role != Role::Trigger);
        if !has_limit && !diagnosis.why.is_empty() {
            diagnosis = study.diagnose(&report, Reruns::All)?;
        }
        report.inquiry = diagnosis.clone().into();
        let Setting { number: value, text } = setting;
        let (harm, causes, why) = (report.harm(), diagnosis.causes, diagnosis.why);
        Ok((!harm.is_empty()).then_some(Breakage { value, text, harm, causes, why }))
    }

    fn warnings(&self, probes: &[Probe]) -> Vec<String> {
        let at = |matches: &dyn Fn(&Probe) -> bool, doubt: &str| {
            let mut found = probes.iter().filter(|probe| matches(probe));
            let first = &found.next()?.text;
            Some(match found.next_back() {
                Some(last) => format!("at values from {first} to {}, {doubt}", last.text),
                None => format!("at {first}, {doubt}"),
            })
        };
        let is_false = |probe: &Probe| probe.holds == Some(false);
        let warnings = [
            at(&|it| it.holds.is_none(), "a run stopped at a limit, so the answer is unknown"),
            at(
                &|it| is_false(it) && it.left.and(it.right).is_none(),
                "the condition reads a null, and is false",
            ),
            at(
                &|it| it.holds == Some(true) && it.left.and(it.right).is_none(),
                "nothing completed, so the latency counts as the worst there is",
            ),
            at(
                &|it| is_false(it) && it.held > 0,
                "the condition is true on some seeds only, which counts as false",
            ),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn report(&self, probes: Vec<Probe>, warnings: Vec<String>) -> Result<BisectReport> {
        let (study, flips) = (&self.study, flips(&probes));
        let mut flags =
            ["--vary", &self.vary, "--until", &self.condition.text].map(String::from).to_vec();
        if self.tolerance != Bisection::TOLERANCE {
            flags.extend(["--tolerance".to_owned(), format!("{}%", self.tolerance * 100.0)]);
        }
        if self.probes != Bisection::PROBES {
            flags.extend(["--probes".to_owned(), self.probes.to_string()]);
        }
        Ok(BisectReport {
            label: study.label("bisect", flags, warnings),
            variant: study.subject()?.to_owned(),
            path: self.range.leaf().path.clone(),
            dimension: self.range.leaf().dimension(),
            condition: self.condition.text.clone(),
            condition_dimension: self.condition.dimension,
            good: flips.first().map(|flip| flip.good),
            bad: flips.first().map(|flip| flip.bad),
            broke: flips.first().map_or(Ok(None), |flip| self.breakage(flip, &probes))?,
            flips,
            probes,
        })
    }
}

fn flips(probes: &[Probe]) -> Vec<Flip> {
    let known: Vec<_> = probes.iter().enumerate().filter(|(_, it)| it.holds.is_some()).collect();
    let flip = |pair: &[(usize, &Probe)]| {
        let ((before, low), (after, high)) = (pair[0], pair[1]);
        let (good, bad) = if high.holds? { (low, high) } else { (high, low) };
        let uncertain = after > before + 1;
        (low.holds != high.holds).then_some(Flip { good: good.value, bad: bad.value, uncertain })
    };
    known.windows(2).filter_map(flip).collect()
}

impl BisectReport {
    /// Whether any run hit a limit.
    pub fn stopped(&self) -> bool {
        self.probes.iter().any(|probe| probe.holds.is_none())
    }
}
