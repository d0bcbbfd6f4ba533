//! Setting keys mid-run, and telling whether any work met the change.

use super::agenda::Task;
use super::trigger::Active;
use crate::engine::Engine;
use crate::kernel::Map;
use crate::model::ledger::Cover;
use crate::model::overrides::{Firing, Overrides};
use crate::model::usage::Term;
use crate::plan::{self, Field, Key, Origin, Part, Setting, Value, keys_of};
use crate::units::*;

const RAMP_STEPS: u64 = 1000;

/// Numbers on their way from one value to another.
pub struct Ramp {
    began: Time,
    over: Span,
    steps: u64,
    lines: Vec<(Part, Field, f64, f64)>,
}

/// A key that a fault or rule has come to.
pub struct Knob {
    key: Key,
    /// As its part has it.
    value: Value,
    overrides: Overrides,
}

impl Engine<'_> {
    pub(super) fn make_changes(
        &mut self,
        firing: Firing,
        spec: &plan::Trigger,
        active: &mut Active,
    ) {
        // Every formula sees the values from before this firing.
        let values: Vec<_> = spec.changes.iter().map(|change| self.value_for(change)).collect();
        let mut lines = Vec::new();
        for (change, value) in spec.changes.iter().zip(values) {
            let (Some(value), part, field) = (value, change.part, change.field) else { continue };
            let knob = self.knob(part, field);
            let (kind, from) = (knob.key.kind, knob.value.clone());
            active.keys.push((part, field));
            match from.number(kind).zip(value.number(kind)).filter(|_| spec.over > Span::ZERO) {
                Some((start, end)) => {
                    lines.push((part, field, start, end));
                    self.set_key(firing, active, (part, field), from);
                }
                None => self.set_key(firing, active, (part, field), value),
            }
        }
        if !lines.is_empty() {
            active.ramp = Some(Ramp { began: self.now, over: spec.over, steps: 0, lines });
            self.control.agenda.add(self.now, active.trigger, Task::Ramp(firing));
        }
    }

    fn value_for(&mut self, change: &plan::Change) -> Option<Value> {
        match &change.to {
            Setting::Value(value) => Some(value.clone()),
            Setting::Formula(formula) => {
                let number = formula.value(&mut |&metric| self.read(Cover::All, metric))?;
                self.numeric_value(change.part, change.field, number)
            }
        }
    }

    /// Nothing, if the key cannot take that number.
    fn numeric_value(&mut self, part: Part, field: Field, number: f64) -> Option<Value> {
        let key = self.knob(part, field).key;
        let value = Value::from_number(key.kind, number)?;
        (!key.positive || value.number(key.kind) != Some(0.0)).then_some(value)
    }

    fn knob(&mut self, part: Part, field: Field) -> &mut Knob {
        self.control.knobs.entry((part, field)).or_insert_with(|| {
            let mut found = None;
            keys_of!(self, part, spec).with(field, &mut |key, it| found = Some((key, it.get())));
            let (key, value) = found.expect("a change names a key of its part");
            Knob { key, overrides: Overrides::new(value.clone()), value }
        })
    }

    /// Each step holds the value of its own middle, so that a ramp's average is right.
    pub(super) fn step_ramp(&mut self, firing: Firing) {
        let Some(mut active) = self.control.active.swap_remove(&firing) else { return };
        if let Some(mut ramp) = active.ramp.take() {
            let share = ((ramp.steps as f64 + 0.5) / RAMP_STEPS as f64).min(1.0);
            for &(part, field, start, end) in &ramp.lines {
                let number = start * (1.0 - share) + end * share;
                if let Some(value) = self.numeric_value(part, field, number) {
                    self.set_key(firing, &mut active, (part, field), value);
                }
            }
            ramp.steps += 1;
            if ramp.steps <= RAMP_STEPS {
                let next = ramp.began + ramp.over.scaled(ramp.steps as f64 / RAMP_STEPS as f64);
                self.control.agenda.add(next, active.trigger, Task::Ramp(firing));
                active.ramp = Some(ramp);
            }
        }
        if active.ramp.is_some() || !active.stays {
            self.control.active.insert(firing, active);
        }
    }

    fn set_key(&mut self, firing: Firing, active: &mut Active, key: (Part, Field), value: Value) {
        let (part, field) = key;
        let knob = self.knob(part, field);
        knob.overrides.set(firing, active.stays, value);
        let name = knob.key.names[0];
        if !self.apply(key) {
            return;
        }
        // A scaler has done its job even if the replicas were idle.
        let trigger = &mut self.triggers[active.trigger];
        trigger.hits += u64::from(name == "replicas" && trigger.spec.origin == Origin::Rule);
        // A step that is switched off or on bears on every run, not only on those that take it.
        let decides_runs = matches!(name, "enabled" | "chance" | "done");
        match part {
            Part::Step(id) if decides_runs => {
                self.expose(active, Part::Worker(self.steps[id].spec.worker))
            }
            _ => self.expose(active, part),
        }
    }

    pub(super) fn undo_changes(&mut self, firing: Firing, active: &Active) {
        for key in &active.keys {
            self.control.knobs[key].overrides.end(firing);
            self.apply(*key);
        }
    }

    /// Gives a key the value that wins, and says whether that was a change.
    fn apply(&mut self, (part, field): (Part, Field)) -> bool {
        let knob = self.knob(part, field);
        let differs = *knob.overrides.value() != knob.value;
        if differs {
            let mut value = knob.overrides.value().clone();
            // A meter's formula may use a key, whose change is not usage.
            self.read_meters(Term::accrue);
            keys_of!(self, part, spec).with(field, &mut |_, parameter| {
                parameter.set(&value);
                value = parameter.get();
            });
            self.knob(part, field).value = value;
            self.read_meters(Term::rebase);
            self.control.touched.insert(part, ());
        }
        differs
    }

    /// Starts counting the work that meets a firing at this part, with what is there already.
    pub(super) fn expose(&mut self, active: &mut Active, part: Part) {
        let baseline = self.activity(part).saturating_sub(self.load(part));
        let exposed = if active.stays {
            &mut self.triggers[active.trigger].lasting
        } else {
            &mut active.exposed
        };
        exposed.entry(part).or_insert(baseline);
    }

    pub(super) fn exposure(&self, exposed: &Map<Part, u64>) -> u64 {
        exposed.iter().map(|(&part, &baseline)| self.activity(part).saturating_sub(baseline)).sum()
    }

    pub(super) fn hits(&self, id: TriggerId) -> u64 {
        let trigger = &self.triggers[id];
        let active = self.control.active.values().filter(|active| active.trigger == id);
        let exposed = active.map(|active| &active.exposed).chain([&trigger.lasting]);
        trigger.hits + exposed.map(|exposed| self.exposure(exposed)).sum::<u64>()
    }

    /// All the work that has come to a part.
    pub(in crate::engine) fn activity(&self, part: Part) -> u64 {
        match part {
            // One more for the work to come, which a change may keep from ever being offered.
            Part::Source(id) => self.sources[id].ordinal + 1,
            Part::Queue(id) => {
                let counts = &self.queues[id].counts;
                counts.sends
                    + counts.rejected
                    + counts.redeliveries
                    + u64::from(!self.queues[id].blocked.is_empty())
            }
            Part::Worker(id) => {
                let worker = &self.workers[id];
                let sent = self.activity(Part::Queue(worker.spec.consume));
                sent.saturating_add(worker.polls.empty(self.now))
            }
            Part::Topic(id) => self.topics[id].sends + 1,
            Part::Step(id) => self.steps[id].runs,
            Part::Route(id) => self.routes[id].attempts,
            Part::Host(id) => {
                self.hosts[id].group.members.iter().map(|&it| self.activity(it)).sum()
            }
            Part::Supervisor(id) => self.supervisors[id].child_deaths,
            Part::Link(id) => self.links[id].transfers,
            Part::Resource(id) => {
                let resource = &self.resources[id];
                resource.acquired + resource.timeouts.count + resource.waiting
            }
            Part::Table(id) => self.tables[id].reads + self.tables[id].writes,
            Part::Webhook(id) => self.webhooks[id].events + self.webhooks[id].subscribes,
            Part::Meter(_) | Part::Trigger(_) => 1,
        }
    }

    /// The share of that work which is still there.
    fn load(&self, part: Part) -> u64 {
        match part {
            Part::Source(id) => self.sources[id].has_more(self.now).into(),
            Part::Queue(id) => self.queues[id].holding(),
            Part::Worker(id) => self.load(Part::Queue(self.workers[id].spec.consume)),
            Part::Topic(id) => (!self.topics[id].spec.enabled).into(),
            Part::Host(id) => self.hosts[id].group.members.iter().map(|&it| self.load(it)).sum(),
            Part::Link(id) => self.links[id].pipes.iter().map(|pipe| pipe.transfers()).sum(),
            Part::Resource(id) => self.resources[id].waiting,
            Part::Meter(_) | Part::Trigger(_) => 1,
            Part::Step(_)
            | Part::Route(_)
            | Part::Supervisor(_)
            | Part::Table(_)
            | Part::Webhook(_) => 0,
        }
    }
}
