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

use super::{Cause, Evidence, Finding, Reruns};
use crate::plan::{Origin, Part, Plan};
use crate::scenario::Variant;
use crate::study::run_set::{RunSet, VariantRunner};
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
    /// What reruns confirmed, the strongest first.
    pub causes: Vec<Cause>,
    /// The mechanism of the first of them, and those of the rest.
    pub cause: Option<Finding>,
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
        let runners: Vec<_> =
            variants.map(|variant| VariantRunner { variant, live: None }).collect();
        let mut study = self.clone().watching(Watch::Charts);
        // Each rerun without a fault starts from where that fault would begin.
        let checkpoints =
            RunSet::new(&study, runners.clone(), Vec::new())?.checkpoints(self.first_seed());
        study.checkpoints = checkpoints.into_iter().collect();
        let set = RunSet::new(&study, runners, study.runners()?)?;
        let mut partial = set.run(Shard::WHOLE)?;
        set.confirm(&mut partial)?;
        let mut report = partial.report();
        report.replay = self.arguments("explain");
        let diagnosis = study.diagnose(&report, Reruns::All)?;
        report.inquiry = diagnosis.clone().into();

        let outcome = &report.variants[0];
        let e = Evidence::of(outcome).expect("a fresh outcome has its plan");
        let harm = report.harm();
        let (causes, mut findings) = (diagnosis.causes, diagnosis.findings);
        let handful = bill::handful(&e, &findings, &subject);
        Ok(Explanation {
            format: FORMAT,
            scenario: report.scenario.clone(),
            variant: outcome.name.clone(),
            seed: report.seed,
            healthy: harm.is_empty(),
            harm,
            stays_down: diagnosis.stays_down,
            timeline: timeline::timeline(&e, &causes),
            losses: losses::losses(&e),
            bill: bill::meters(&e).into_iter().chain(handful).collect(),
            causes,
            cause: (!findings.is_empty()).then(|| findings.remove(0)),
            findings,
            faults: report.variants[1..].iter().map(Removal::of).collect(),
            report,
        })
    }

    /// About how many runs [`explain`](Self::explain) takes.
    pub fn runs_to_explain(&self) -> u64 {
        self.one_run().map_or(0, |subject| 8 + 2 * faults(subject.plan()).count() as u64)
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
