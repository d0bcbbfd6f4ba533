//! What faults and rules did, errors that need no other cause, and a system that stays down.

use std::cmp::Reverse;
use std::ops::Range;

use super::evidence::Evidence;
use super::finding::{Finding, Mechanism};
use super::wiring::steps;
use super::words::{list, times};
use crate::metric::*;
use crate::plan::{Change, Kind, Origin, Part, Setting, Trigger, Value, Verb, Work};
use crate::units::format::{self, figures, share};
use crate::units::*;

/// Each action of a fault or rule, in the past tense, with its targets.
fn actions(it: &Trigger) -> [(&'static str, &[Part]); 8] {
    [
        ("killed", &it.kill),
        ("paused", &it.pause),
        ("froze", &it.freeze),
        ("purged", &it.purge),
        ("cut off", &it.cut),
        ("slowed", &it.slow),
        ("caused errors in", &it.error),
        ("caused duplicates in", &it.duplicate),
    ]
}

/// `fault.x killed worker.a and set queue.b.capacity to 5`.
pub(super) fn deed(e: &Evidence, id: TriggerId) -> String {
    let trigger = &e.plan.triggers[id];
    let acts = actions(trigger).into_iter().filter(|(_, targets)| !targets.is_empty());
    let acts = acts.map(|(verb, targets)| {
        format!("{verb} {}", list(targets.iter().map(|&it| e.plan.path(it))))
    });
    let mut acts: Vec<String> = acts.collect();
    if !trigger.changes.is_empty() {
        let mut plan = e.plan.clone();
        let changes = trigger.changes.iter().map(|change| assignment(&mut plan, change));
        acts.push(format!("set {}", list(changes)));
    }
    format!("{} {}", e.path(id), if acts.is_empty() { "fired".to_owned() } else { list(acts) })
}

fn assignment(plan: &mut crate::plan::Plan, change: &Change) -> String {
    let key = plan.keys(change.part).keys()[change.field.0];
    let path = plan.path(change.part);
    let path = [&path, key.group, key.names[0]].into_iter().filter(|word| !word.is_empty());
    let path = path.collect::<Vec<_>>().join(".");
    let Setting::Value(value) = &change.to else { return path };
    let value = match value {
        Value::Flag(flag) => flag.to_string(),
        Value::Count(UNLIMITED) => "unlimited".to_owned(),
        Value::Count(count) => format::count(*count as f64),
        Value::Number(number) => figures(*number),
        Value::Share(share) => share.to_string(),
        Value::Span(span) => span.to_string(),
        Value::Bytes(bytes) => bytes.to_string(),
        Value::Dist(Dist::Fixed(size)) if key.kind == Kind::BytesDist => Bytes(*size).to_string(),
        Value::Dist(Dist::Fixed(time))
        | Value::Work(Work { time: Dist::Fixed(time), each: None }) => Span(*time).to_string(),
        Value::Rate(rate) => rate.to_string(),
        Value::Bandwidth(speed) => speed.to_string(),
        _ => return path,
    };
    format!("{path} to {value}")
}

/// The fault or rule that acted longest on a worker, its queue or their hosts during a span.
pub(super) fn fault_on(
    e: &Evidence,
    id: WorkerId,
    span: &Range<Time>,
) -> Option<(TriggerId, String)> {
    let worker = &e.plan.workers[id];
    let hosts = [worker.host, e.plan.queues[worker.consume].host].into_iter().flatten();
    let mut parts = vec![Part::Worker(id), Part::Queue(worker.consume)];
    parts.extend(hosts.map(Part::Host));
    let own_steps: Vec<Part> = steps(e.plan, id).map(|(id, _)| Part::Step(id)).collect();
    let hits = |trigger: &Trigger| {
        let targets = actions(trigger).into_iter().flat_map(|(_, targets)| targets);
        let set = trigger.changes.iter().map(|change| &change.part);
        let set = set.filter(|_| trigger.origin == Origin::Fault);
        targets.chain(set).any(|part| parts.contains(part) || own_steps.contains(part))
    };
    // What strikes only as the span ends is not why it began.
    let middle = span.start + (span.end - span.start).scaled(0.5);
    let during = |id| e.active(id).is_some_and(|on| on.start <= middle && on.end >= span.start);
    let overlap = |id| e.active(id).map(|on| on.end.min(span.end) - on.start.max(span.start));
    let acting = e.plan.triggers.ids().filter(|&id| hits(&e.plan.triggers[id]) && during(id));
    let trigger = acting.min_by_key(|&id| Reverse(overlap(id)))?;
    Some((trigger, deed(e, trigger)))
}

/// The faults that hit something, for when no mechanism stands between them and the harm.
pub fn blows(e: &Evidence) -> Vec<Finding> {
    let faults = e.plan.triggers.ids().filter(|&id| e.plan.triggers[id].origin == Origin::Fault);
    let harmed = [ItemStat::Lost, ItemStat::Failed, ItemStat::Duplicates].map(|it| e.total(it));
    let finding = |id: TriggerId| {
        let text = format!("At {}, {}.", e.active(id)?.start, deed(e, id));
        let reach = e.get(id, TriggerStat::Hits).min(harmed.iter().sum());
        Some(Finding::new(Mechanism::Fault, e.path(id), reach, text))
    };
    Evidence::top(faults, |id| e.get(id, TriggerStat::Hits))
        .into_iter()
        .filter_map(finding)
        .collect()
}

/// Steps that fail of their own accord, and calls that outlast their caller's patience.
pub fn errors(e: &Evidence) -> Vec<Finding> {
    let own = |id: StepId| match e.plan.steps[id].verb {
        Verb::Call => e.get(id, StepStat::Timeouts),
        _ => e.get(id, StepStat::Errors),
    };
    let of_step = |id: StepId| {
        let step = &e.plan.steps[id];
        let how = match step.verb {
            Verb::Call => format!("passed its {} timeout", e.plan.routes[step.route].timeout),
            Verb::Fail => format!("failed with the code {}", e.plan.codes[step.code]),
            Verb::Acquire => format!("could not get {}", e.path(step.resource)),
            _ => "failed".to_owned(),
        };
        let text = format!("{} {how} {}.", e.path(id), times(own(id)));
        Finding::new(Mechanism::Errors, e.path(id), own(id), text)
    };
    let of_source = |id: SourceId| {
        let (late, limit) =
            (e.get(id, ItemStat::Timeouts), e.plan.routes[e.plan.sources[id].route].timeout);
        let text = format!("{} passed its {limit} timeout {}.", e.path(id), times(late));
        Finding::new(Mechanism::Errors, e.path(id), late, text)
    };
    let steps = Evidence::top(e.plan.steps.ids(), own).into_iter().map(of_step);
    let sources = Evidence::top(e.plan.sources.ids(), |id| e.get(id, ItemStat::Timeouts));
    steps.chain(sources.into_iter().map(of_source)).collect()
}

/// Says so if every disturbance is over, and the end of the run is still far worse than the start.
pub fn stays_down(e: &Evidence) -> Option<String> {
    let disturbing = e
        .plan
        .triggers
        .entries()
        .filter(|(_, it)| it.origin == Origin::Fault || it.lasts.is_some());
    let faults = disturbing.filter_map(|(id, _)| Some((e.active(id)?, e.path(id))));
    let surges = e
        .plan
        .sources
        .entries()
        .filter(|(_, it)| it.start > Span::ZERO && it.stop < e.plan.duration);
    let surges = surges.map(|(id, it)| (Time::ZERO + it.start..Time::ZERO + it.stop, e.path(id)));
    let triggers: Vec<_> = faults.chain(surges).collect();
    let began = triggers.iter().map(|(span, _)| span.start).min()?;
    let (last, name) = triggers.iter().max_by_key(|(span, _)| span.end)?;

    let end = e.end().min(e.plan.measured.end);
    let calm = end - last.end;
    let success = |span: Range<Time>| {
        let rate = |stat| e.rate(Metric::Items(None, stat), &span);
        Some(rate(ItemStat::Completed)? / rate(ItemStat::Offered).filter(|&rate| rate > 0.0)?)
    };
    let before = success(Time::ZERO..began).filter(|_| began > Time::ZERO).unwrap_or(1.0).min(1.0);
    let after = success(last.end + calm.scaled(0.75)..end)?;
    (calm >= (end - e.plan.measured.start).scaled(0.1) && after < 0.75 * before).then(|| {
        format!(
            "It stays down after its trigger has gone: {name} ended at {}, yet {calm} later it \
             completes {} of what arrives, against {} before. The failure sustains itself \
             (it is metastable).",
            last.end,
            share(after),
            share(before)
        )
    })
}
