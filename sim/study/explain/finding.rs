//! The mechanisms that can be recognised in a run, and which of them comes first.

use serde::Serialize;

use super::evidence::Evidence;
use super::harm::SLIGHT;
use super::{bottleneck, deaths, faults, loops, pressure};

/// In the order of cause before effect: each kind tends to bring on those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mechanism {
    Deadlock,
    UnreadQueue,
    FullHost,
    CrashLoop,
    Crashes,
    FanOut,
    Cycle,
    EvictionLoop,
    RedeliveryLoop,
    RetryLoop,
    Bottleneck,
    Fault,
    Errors,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub mechanism: Mechanism,
    /// The component at the root of it.
    pub component: String,
    /// How many times over a feedback loop makes the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amplification: Option<f64>,
    pub text: String,
    /// About how many items or tries it touched.
    #[serde(skip)]
    pub(super) reach: f64,
}

impl Finding {
    pub(super) fn new(
        mechanism: Mechanism,
        component: String,
        reach: f64,
        text: String,
    ) -> Finding {
        Finding { mechanism, component, amplification: None, text, reach }
    }

    /// Whether it says more than the timeline and the figures do.
    pub(super) fn is_structural(&self) -> bool {
        self.mechanism < Mechanism::Fault
    }

    pub(super) fn amplified(self, factor: f64) -> Finding {
        Finding { amplification: Some(factor), ..self }
    }
}

/// The likeliest root cause first. One stray crash is not told beside a backlog of thousands.
pub fn findings(evidence: &Evidence) -> Vec<Finding> {
    let detectors = [
        pressure::deadlocks,
        pressure::unread_queues,
        pressure::full_hosts,
        deaths::deaths,
        loops::fan_outs,
        loops::cycles,
        loops::evictions,
        loops::redeliveries,
        loops::retries,
        bottleneck::bottlenecks,
        faults::blows,
        faults::errors,
    ];
    let mut found: Vec<Finding> = detectors.iter().flat_map(|detect| detect(evidence)).collect();
    let widest = found.iter().map(|finding| finding.reach).fold(0.0, f64::max);
    found.retain(|finding| finding.reach >= SLIGHT * widest);
    found.sort_by_key(|finding| finding.mechanism);
    found
}

/// The root cause, if there was harm. A loop that doubles the work counts as harm in itself.
pub fn cause(evidence: &Evidence, harm: &[String]) -> Option<Finding> {
    let matters = |finding: &Finding| !harm.is_empty() || finding.amplification >= Some(2.0);
    let all = findings(evidence);
    let mut cause = all.iter().find(|it| matters(it))?.clone();
    // A fault alone does not say how it came to do harm.
    let how = all.iter().find(|it| it.mechanism == Mechanism::Errors);
    if let Some(how) = how.filter(|_| cause.mechanism == Mechanism::Fault) {
        cause.text = format!("{} {}", cause.text, how.text);
    }
    Some(cause)
}
