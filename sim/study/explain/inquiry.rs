//! What a report says went wrong, which may take reruns that have yet to be made.

use std::fmt;
use std::sync::OnceLock;

use super::{Diagnosis, Reruns, State, symptoms};
use crate::study::{Check, Report, Status, Study};
use crate::units::format::money;

/// Testing causes takes reruns, so a report that is only asserted on, or saved as JSON, makes none.
#[derive(Clone, Default)]
pub struct Inquiry {
    study: Option<Box<Study>>,
    diagnosis: OnceLock<Diagnosis>,
}

impl Inquiry {
    pub(in crate::study) fn later(study: Study) -> Inquiry {
        Inquiry { study: Some(Box::new(study)), diagnosis: OnceLock::new() }
    }
}

impl From<Diagnosis> for Inquiry {
    fn from(diagnosis: Diagnosis) -> Inquiry {
        Inquiry { study: None, diagnosis: diagnosis.into() }
    }
}

impl fmt::Debug for Inquiry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.diagnosis.fmt(f)
    }
}

impl Report {
    /// `None` for several seeds, and for a result that was read from a file.
    pub(crate) fn diagnosis(&self) -> Option<&Diagnosis> {
        let Inquiry { study, diagnosis } = &self.inquiry;
        diagnosis.get().or_else(|| {
            // Not under the lock, since a thread that waits for reruns may take up any other work.
            let found = study.as_ref()?.diagnose(self, Reruns::Few).ok()?;
            Some(diagnosis.get_or_init(|| found))
        })
    }

    /// Everything that went wrong in the first variant, as sentences. Empty if nothing did.
    pub(crate) fn harm(&self) -> Vec<String> {
        let Some(outcome) = self.variants.first() else { return Vec::new() };
        let diagnosis = self.diagnosis();
        let stop = outcome.stopped.iter().map(|it| format!("The run stopped early: {}", it.reason));
        let required = outcome.goal.iter().flat_map(|goal| &goal.require);
        let missed = required.filter(|it| it.status == Status::Missed && outcome.stopped.is_none());
        let missed =
            missed.map(|it| format!("It misses the goal {}: {}.", it.condition, it.sides()));
        let bill = self.bill().filter(|_| self.is_bill_harm());
        let tested = diagnosis.into_iter().flat_map(|it| it.harm.clone());
        stop.chain(missed).chain(bill).chain(symptoms(&State::of(outcome))).chain(tested).collect()
    }

    /// A routine bill is only a figure.
    pub(crate) fn is_bill_harm(&self) -> bool {
        let baseline = &self.variants[0];
        let mut checks =
            baseline.goal.iter().flat_map(|goal| &goal.require).chain(&baseline.expectations);
        checks.any(Check::is_overspent)
            || self.diagnosis().is_some_and(|it| it.excess_of_bill > 0.0)
    }

    /// The first variant's, if it has one.
    pub(crate) fn bill(&self) -> Option<String> {
        let outcome = &self.variants[0];
        let cost = outcome.metric("cost")?;
        let projected =
            outcome.metric(if self.projected { "cost.projected" } else { "cost.unpadded" });
        let projected = projected.filter(|&projected| projected > cost + 0.005);
        let projected =
            projected.map(|it| format!(", and would be {} if this traffic went on", money(it)));
        (cost > 0.0 || projected.is_some())
            .then(|| format!("The bill came to {}{}.", money(cost), projected.unwrap_or_default()))
    }
}
