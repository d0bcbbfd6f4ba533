//! What can be said of a plan's traffic without running it.

use indexmap::{IndexMap, IndexSet};

use crate::plan::*;
use crate::scenario::{Error, Result, Scenario, Variant};
use crate::units::OrderBy;
use crate::units::format::{count, figures};
use crate::units::*;

/// The changes that triggers make, by the part that they change.
pub struct Settings<'a>(IndexMap<Part, Vec<(&'a Trigger, &'a Change)>>);

impl<'a> Settings<'a> {
    pub fn of(plan: &'a Plan) -> Settings<'a> {
        let mut by_part: IndexMap<Part, Vec<_>> = IndexMap::new();
        for trigger in plan.triggers.iter() {
            trigger
                .changes
                .iter()
                .for_each(|it| by_part.entry(it.part).or_default().push((trigger, it)));
        }
        Settings(by_part)
    }

    pub fn on(&self, part: Part) -> impl Iterator<Item = (&'a Trigger, &'a Change)> {
        self.0.get(&part).into_iter().flatten().copied()
    }

    /// The components that a part's keys come to name mid-run.
    fn targets(&self, part: Part) -> Vec<Part> {
        let named = self.on(part).map(|(_, change)| match &change.to {
            Setting::Value(Value::Parts(parts)) => parts.to_vec(),
            Setting::Value(Value::Targets(parts)) => parts.to_vec(),
            Setting::Value(Value::Consume(queues)) => {
                queues.iter().copied().map(Part::Queue).collect()
            }
            Setting::Value(Value::Part(part)) => vec![*part],
            Setting::Value(Value::DeadLetter(DeadLetter::Queue(id))) => vec![Part::Queue(*id)],
            _ => Vec::new(),
        });
        named.flatten().collect()
    }
}

/// Every part that items can get to from these, at any time in the run.
pub fn reached(
    plan: &Plan,
    settings: &Settings,
    from: impl Iterator<Item = Part>,
) -> IndexSet<Part> {
    let mut onward: IndexMap<Part, Vec<Part>> = IndexMap::new();
    let mut join = |from, to| onward.entry(from).or_default().push(to);
    plan.all_wires().iter().filter(|wire| wire.carries).for_each(|wire| join(wire.from, wire.to));
    for (id, worker) in plan.workers.entries() {
        worker.serving_steps().for_each(|step| join(Part::Worker(id), Part::Step(step)));
    }
    for &part in settings.0.keys() {
        for named in settings.targets(part) {
            match part {
                Part::Worker(_) => join(named, part),
                Part::Route(id) => join(plan.routes[id].owner, named),
                Part::Topic(_) | Part::Queue(_) => join(part, named),
                _ => {}
            }
        }
    }
    let mut reached: IndexSet<Part> = from.collect();
    let mut next = 0;
    while let Some(part) = reached.get_index(next) {
        reached.extend(onward.get(part).into_iter().flatten().copied());
        next += 1;
    }
    reached
}

#[doc(hidden)]
impl Scenario {
    /// Refuses a variant whose sources alone would pass the limit on events.
    pub fn check_size(&self, variant: &Variant, max_events: u64) -> Result<()> {
        let items = variant.estimated_items();
        if items <= max_events as f64 {
            return Ok(());
        }
        let (origin, name, items, most) =
            (self.origin(), &variant.name, figures(items), count(max_events as f64));
        let message = format!(
            "{origin}: the sources of `{name}` offer about {items} items, more than the limit of {most} events in a run"
        );
        Err(Error::new(message).help("shorten `duration`, lower a rate or raise --max-events"))
    }
}

impl Variant {
    /// About how many items its sources offer, each of which is at least one event.
    pub fn estimated_items(&self) -> f64 {
        let settings = Settings::of(&self.plan);
        self.plan.sources.ids().map(|id| traffic(&self.plan, &settings, id).items).sum()
    }
}

/// What a source offers in a run.
#[derive(Default)]
pub struct Traffic {
    pub items: f64,
    /// The most in a second, on average.
    pub peak: f64,
}

/// Follows the changes to a source that come at set times, each at its mean time.
pub fn traffic(plan: &Plan, settings: &Settings, id: SourceId) -> Traffic {
    let mut source = plan.sources[id].clone();
    let (start, end) = (source.start.0, source.stop.min(plan.duration).0);
    let (mut total, mut since) = (Traffic::default(), 0);
    let mut offer_until = |source: &Source, at: u64| {
        let span = at.min(end).saturating_sub(std::mem::replace(&mut since, at).max(start));
        if source.enabled && span > 0 {
            let items = (total.items + offered(source, Span(span))).min(source.count as f64);
            if items > total.items {
                total = Traffic { items, peak: total.peak.max(highest_rate(source)) };
            }
        }
    };
    let mut keys: IndexMap<Field, Overrides> = IndexMap::new();
    for (at, firing, change, value) in timetable(settings.on(Part::Source(id))) {
        offer_until(&source, at);
        let field = change.field;
        let overrides = keys.entry(field).or_insert_with(|| Overrides::new(source.get(field)));
        let parameters = change.parameters.clone();
        match value.cloned() {
            Some(value) => overrides.push(firing, false, Override { value, parameters }),
            None => overrides.end(firing),
        }
        source.set(field, &overrides.in_force().value);
    }
    offer_until(&source, end);
    total
}

/// When each change that is made once begins, with its value, and when it ends, with none.
fn timetable<'a>(
    changes: impl Iterator<Item = (&'a Trigger, &'a Change)>,
) -> Vec<(u64, Firing, &'a Change, Option<&'a Value>)> {
    let mean = |span: &Dist| span.mean() as u64;
    let begins = |it: &Trigger| it.at.as_ref().map_or(0, mean).saturating_add(mean(&it.delay));
    let is_once = |it: &Trigger| it.enabled && it.every.is_none() && it.when.is_empty();
    let mut changes: Vec<_> = changes.filter(|(it, _)| is_once(it) && it.count > 0).collect();
    changes.order_by_key(|(trigger, _)| begins(trigger));
    let mut timetable = Vec::new();
    for (firing, (trigger, change)) in (0..).map(Firing).zip(changes) {
        let Setting::Value(value) = &change.to else { continue };
        let ends = begins(trigger).saturating_add(trigger.lasts.as_ref().map_or(u64::MAX, mean));
        timetable
            .extend([(begins(trigger), firing, change, Some(value)), (ends, firing, change, None)]);
    }
    timetable.order_by_key(|&(at, ..)| at);
    timetable
}

fn highest_rate(source: &Source) -> f64 {
    let curve = source.curve.as_ref().map_or(1.0, |it| it.iter().copied().fold(0.0, f64::max));
    let replayed = source.replay.as_ref().map(|it| it.totals().peak * source.scale);
    replayed.unwrap_or_else(|| source.nominal_rate() * curve)
}

fn offered(source: &Source, span: Span) -> f64 {
    let seconds = span.as_seconds();
    if let Some(replay) = &source.replay {
        let totals = replay.totals();
        return totals.items as f64 * source.scale * (seconds / totals.span.as_seconds()).min(1.0);
    }
    if let Some(clients) = source.population() {
        // How fast they go depends on the system, so this assumes a second for each outcome.
        return clients as f64 * (seconds / (1.0 + source.think.mean() / 1e9)).ceil();
    }
    let curve = source.curve.as_ref().map_or(1.0, |it| it.iter().sum::<f64>() / it.len() as f64);
    let on = |every: &Dist| (source.burst_for.mean() / every.mean()).min(1.0);
    let items =
        source.nominal_rate() * curve * source.burst_every.as_ref().map_or(1.0, on) * seconds;
    // The first tick comes at once.
    if source.every.is_some() { items.max(source.batch as f64) } else { items }
}
