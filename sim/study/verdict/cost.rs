//! Compares bills like with like.

use indexmap::IndexSet;

use crate::engine::Run;
use crate::metric::{Metric, Shape};
use crate::plan::{Formula, Meter, Part, Plan};
use crate::scenario::Scenario;

pub const PROJECTED: &str = "cost.projected";

/// The metric by which a scenario's bills are compared. An allowance or a fee for a whole period
/// would swamp the usage of a shorter run, and idle padding makes a percentile look free.
pub fn metric(scenario: &Scenario) -> &'static str {
    let is_uneven = |meter: &Meter| {
        meter.free > 0.0 || meter.fee.0 != 0 || meter.tiers.len() > 1 || meter.percentile.is_some()
    };
    let is_short = |plan: &Plan| {
        plan.meters.iter().any(|it| it.enabled && plan.duration < it.period && is_uneven(it))
    };
    match scenario.variants().iter().any(|variant| is_short(&variant.plan)) {
        true => PROJECTED,
        false => "cost.unpadded",
    }
}

/// Both bills. The variant's is raised by whatever it saves through moving work to components that
/// no meter prices, which are named too.
pub fn compare(metric: &str, sides: [(&Plan, &Run); 2]) -> Option<([f64; 2], IndexSet<String>)> {
    let [(_, baseline), (plan, variant)] = sides;
    let (before, after) = (baseline.metrics.get(metric)?, variant.metrics.get(metric)?);
    let change = |name: &str| {
        variant.metrics.get(name).unwrap_or(0.0) - baseline.metrics.get(name).unwrap_or(0.0)
    };
    let (mut unearned, mut takers) = (0.0, IndexSet::new());
    let priced: IndexSet<Part> = terms(plan).filter_map(component).collect();
    let bill = if metric == PROJECTED { "projected" } else { "cost" };
    for meter in plan.meters.iter().filter(|meter| meter.enabled && after < before) {
        let usage: Vec<&Metric> = meter.usage.iter().flat_map(Formula::terms).collect();
        let (mut fall, mut rise, mut risers) = (0.0, 0.0, Vec::new());
        for (name, other) in plan.catalog.iter() {
            let Some(part) = component(other) else { continue };
            if usage.contains(&other) {
                fall -= change(name).min(0.0);
            } else if !priced.contains(&part)
                && usage.iter().any(|it| is_alike(plan, it, other))
                && change(name) > 0.0
                // Any step runs more often where there is more to do over.
                && !(matches!(part, Part::Step(_)) && baseline.metrics.get(name) > Some(0.0))
            {
                rise += change(name);
                risers.push(plan.path(part));
            }
        }
        let saving = -change(&format!("meter.{}.{bill}", meter.name));
        // Less than this is the ordinary difference between two runs.
        if saving > 0.0 && fall > 0.0 && rise > 0.02 * fall {
            // Where much has moved, nothing is known of what the work now costs.
            unearned += saving * if rise >= fall / 4.0 { 1.0 } else { rise / fall };
            takers.extend(risers);
        }
    }
    Some(([before, (after + unearned).min(before.max(after))], takers))
}

fn terms(plan: &Plan) -> impl Iterator<Item = &Metric> {
    let meters = plan.meters.iter().filter(|meter| meter.enabled);
    meters.flat_map(|meter| &meter.usage).flat_map(Formula::terms)
}

/// The part whose work a metric measures, if it does.
fn component(metric: &Metric) -> Option<Part> {
    metric.stat().filter(|stat| stat.shape == Shape::Total)?;
    Some(match *metric {
        Metric::Queue(id, _) => Part::Queue(id),
        Metric::Topic(id, _) => Part::Topic(id),
        Metric::Worker(id, _) => Part::Worker(id),
        Metric::Step(id, _) => Part::Step(id),
        Metric::Link(id, _) => Part::Link(id),
        Metric::Resource(id, _) => Part::Resource(id),
        Metric::Table(id, _) => Part::Table(id),
        Metric::Webhook(id, _) => Part::Webhook(id),
        _ => return None,
    })
}

/// Whether two metrics measure the same thing of components of one kind.
fn is_alike(plan: &Plan, one: &Metric, other: &Metric) -> bool {
    let name = |metric: &Metric| metric.stat().map(|stat| stat.name);
    let is_same_verb = match (one, other) {
        (Metric::Step(a, _), Metric::Step(b, _)) => plan.steps[*a].verb == plan.steps[*b].verb,
        _ => true,
    };
    std::mem::discriminant(one) == std::mem::discriminant(other)
        && name(one) == name(other)
        && is_same_verb
}
