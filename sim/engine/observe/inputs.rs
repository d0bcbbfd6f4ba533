//! What can change the value of a condition.

use super::read::namesakes;
use crate::metric::{
    HostStat, ItemStat, Metric, QueueStat, RunStat, StepStat, TriggerStat, WorkerStat,
};
use crate::plan::{Formula, Part, Plan, Window};
use crate::units::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Part(Part),
    /// One of its windows opening or closing.
    Probe(ProbeId),
    /// The passing of time, in one direction until something else changes.
    Time,
    /// Any event at all.
    Anything,
}

/// With repeats.
pub(super) fn inputs(plan: &Plan, condition: &Formula) -> Vec<Input> {
    let of_comparison = |comparison: &Formula| {
        let mut inputs = Vec::new();
        comparison.terms().into_iter().for_each(|&metric| add(plan, metric, &mut inputs));
        // Two terms that move with time can take their sum one way and then back.
        if inputs.iter().filter(|&&it| it == Input::Time).count() > 1 {
            inputs.push(Input::Anything);
        }
        inputs
    };
    condition.comparisons().into_iter().flat_map(of_comparison).collect()
}

fn add(plan: &Plan, metric: Metric, inputs: &mut Vec<Input>) {
    let parts = match metric {
        Metric::Custom(id) => {
            return plan.custom[id]
                .formula
                .terms()
                .into_iter()
                .for_each(|&it| add(plan, it, inputs));
        }
        Metric::Probe(id) => {
            inputs.push(Input::Probe(id));
            return match plan.probes[id].window {
                Window::Recent(_) | Window::Sliding { .. } => {}
                Window::Between(..) => add(plan, plan.probes[id].metric, inputs),
                // It is the higher of two values, of which one may rise as the other falls.
                Window::Peak(_) if plan.drifts(metric) => {
                    inputs.extend([Input::Time, Input::Anything])
                }
                Window::Peak(_) => add(plan, plan.probes[id].metric, inputs),
            };
        }
        _ => parts(plan, metric),
    };
    inputs.extend(
        parts.map_or(vec![Input::Anything], |parts| parts.into_iter().map(Input::Part).collect()),
    );
    inputs.extend(plan.drifts(metric).then_some(Input::Time));
}

/// The parts whose records a metric is read from, unless it takes others too.
fn parts(plan: &Plan, metric: Metric) -> Option<Vec<Part>> {
    Some(match metric {
        Metric::Items(Some(id), ItemStat::Attempts | ItemStat::Timeouts) => {
            vec![Part::Route(plan.sources[id].route)]
        }
        Metric::Items(Some(id), _) => vec![Part::Source(id)],
        Metric::Run(RunStat::Elapsed) => Vec::new(),
        Metric::Queue(_, QueueStat::EmptyPolls | QueueStat::Requests)
        | Metric::Worker(_, WorkerStat::MemoryMax) => return None,
        Metric::Queue(id, _) => vec![Part::Queue(id)],
        Metric::Worker(id, _) | Metric::WorkerErrors(id, _) => vec![Part::Worker(id)],
        Metric::Operation(id, _) => vec![Part::Worker(plan.operations[id].worker)],
        Metric::Step(id, StepStat::Runs | StepStat::Errors) => {
            namesakes(plan, id).map(Part::Step).collect()
        }
        Metric::Step(id, _) => {
            let routed =
                namesakes(plan, id).map(|it| &plan.steps[it]).filter(|it| it.verb.is_routed());
            routed.map(|it| Part::Route(it.route)).collect()
        }
        Metric::Host(_, HostStat::Memory | HostStat::MemoryMax) if !plan.links.is_empty() => {
            return None;
        }
        Metric::Host(id, _) => vec![Part::Host(id)],
        Metric::Resource(id, _) => vec![Part::Resource(id)],
        Metric::Table(id, _) => vec![Part::Table(id)],
        Metric::Webhook(id, _) => vec![Part::Webhook(id), Part::Route(plan.webhooks[id].route)],
        Metric::Trigger(id, TriggerStat::Fired | TriggerStat::First) => vec![Part::Trigger(id)],
        Metric::Items(None, _)
        | Metric::Run(_)
        | Metric::Topic(..)
        | Metric::Supervisor(..)
        | Metric::Link(..)
        | Metric::Meter(..)
        | Metric::Trigger(..)
        | Metric::Probe(_)
        | Metric::Custom(_) => return None,
    })
}
