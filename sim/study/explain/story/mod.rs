//! The whole explanation of one run, and the trace of its items.

mod bill;
mod census;
mod follow;
mod losses;
mod timeline;

use std::sync::Arc;

use serde::Serialize;

pub use census::item_name;
pub use follow::{Subject, Whom};
pub use timeline::TurningPoint;

use super::finding::findings;
use super::{Evidence, Finding, cause, harm, stays_down};
use crate::plan::{Origin, Part, Plan};
use crate::scenario::Variant;
use crate::study::cast::{Actor, Cast};
use crate::study::{FORMAT, Outcome, Report, Result, Shard, Study, Watch};
use crate::units::TriggerId;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub format: u32,
    pub scenario: String,
    pub variant: String,
    pub seed: u64,
    /// Whether nothing went wrong.
    pub healthy: bool,
    pub harm: Vec<String>,
    pub cause: Option<Finding>,
    /// The other loops and bottlenecks.
    pub findings: Vec<Finding>,
    pub stays_down: Option<String>,
    pub timeline: Vec<TurningPoint>,
    pub losses: Vec<String>,
    pub bill: Vec<String>,
    pub faults: Vec<Removal>,
    /// The run itself, then the same run without each of `faults`.
    #[serde(skip)]
    pub report: Report,
}

/// The same seed with one fault taken out.
#[derive(Clone, Debug, Serialize)]
pub struct Removal {
    pub fault: String,
    /// Whether a ranked metric is better without it.
    pub mattered: bool,
    pub improved: Vec<String>,
    pub worsened: Vec<String>,
}

#[doc(hidden)]
impl Study {
    /// Explains the named mitigation, or else the baseline.
    pub fn explain(&self) -> Result<Explanation> {
        let subject = self.one_run()?;
        let without = faults(subject.plan()).map(|id| without(&subject.variant, id));
        let variants = [subject.variant.clone()].into_iter().chain(without);
        let actors = variants.map(|variant| Actor { variant, runner: None }).collect();
        let study = self.clone().watching(Watch::Charts);
        let mut report = Cast::new(&study, actors, Vec::new())?.play(Shard::WHOLE)?.report();
        report.replay = self.arguments("explain");

        let outcome = &report.variants[0];
        let e = Evidence::of(outcome).expect("a fresh outcome has its plan");
        let faults: Vec<Removal> = report.variants[1..].iter().map(Removal::of).collect();
        let mut harm = harm(outcome);
        if harm.is_empty() && faults.iter().any(|fault| fault.mattered) {
            harm.push("Every item was safe, but a fault made the run slower or dearer.".to_owned());
        }
        let cause = cause(&e, &harm);
        let healthy = harm.is_empty() && cause.is_none() && outcome.stopped.is_none();
        let all = if healthy { Vec::new() } else { findings(&e) };
        Ok(Explanation {
            format: FORMAT,
            scenario: report.scenario.clone(),
            variant: outcome.name.clone(),
            seed: report.seed,
            healthy,
            harm,
            stays_down: stays_down(&e),
            timeline: timeline::timeline(&e),
            losses: losses::losses(&e),
            bill: bill::meters(&e).into_iter().chain(bill::handful(&e, &all, &subject)).collect(),
            findings: all
                .into_iter()
                .filter(|it| it.is_structural() && Some(it) != cause.as_ref())
                .collect(),
            cause,
            faults,
            report,
        })
    }

    /// About how many runs [`explain`](Self::explain) takes.
    pub fn runs_to_explain(&self) -> u64 {
        self.one_run().map_or(0, |subject| 2 + faults(subject.plan()).count() as u64)
    }
}

fn faults(plan: &Plan) -> impl Iterator<Item = TriggerId> {
    let faults = plan.triggers.entries().filter(|(_, it)| it.origin == Origin::Fault && it.enabled);
    faults.map(|(id, _)| id)
}

/// The fault keeps its place, so every other draw stays as it was.
fn without(variant: &Variant, fault: TriggerId) -> Variant {
    let mut plan = Plan::clone(&variant.plan);
    (plan.triggers[fault].enabled, plan.triggers[fault].count) = (false, 0);
    let name = plan.path(Part::Trigger(fault));
    Variant {
        name: format!("without {name}"),
        what_if: false,
        plan: Arc::new(plan),
        ..variant.clone()
    }
}

impl Removal {
    fn of(outcome: &Outcome) -> Removal {
        Removal {
            fault: outcome.name.trim_start_matches("without ").to_owned(),
            mattered: !outcome.improved.is_empty(),
            improved: outcome.improved.clone(),
            worsened: outcome.worsened.clone(),
        }
    }
}
