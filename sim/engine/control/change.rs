//! Setting keys mid-run, and telling whether any work met the change.

use super::agenda::Task;
use super::ramp::Ramp;
use super::trigger::Active;
use crate::engine::Engine;
use crate::kernel::Map;
use crate::model::ledger::Cover;
use crate::model::usage::Term;
use crate::plan::{
    self, Field, Firing, InForce, Key, Keyed, Kind, Origin, Override, Overrides, Part, Setting,
    Value, keys_of,
};
use crate::units::*;

/// A key that a fault or rule has come to.
pub struct Knob {
    pub key: Key,
    /// As its part has it.
    pub value: Value,
    pub overrides: Overrides,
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
        let starts: Vec<_> = spec.changes.iter().map(|it| self.ramp_start(spec, it)).collect();
        let mut lines = Vec::new();
        for ((change, value), from) in spec.changes.iter().zip(values).zip(starts) {
            let (Some(value), key) = (value, (change.part, change.field)) else { continue };
            let to = Override { value, parameters: change.parameters.clone() };
            self.knob(key.0, key.1).overrides.push(firing, active.stays, to);
            active.keys.push(key);
            if let Some(from) = from.filter(|from| self.can_ramp(active.trigger, key, from)) {
                self.knob(key.0, key.1).overrides.ramp(firing, Some(from.clone()));
                lines.push((key, from));
            }
            self.set_key(active, key);
        }
        self.drop_unfit_pers(firing, active);
        if !lines.is_empty() {
            active.ramp = Some(Ramp::new(self.now, spec.over, lines));
            self.control.agenda.add(self.now, active.trigger, Task::Ramp(firing));
        }
    }

    /// A new `work` takes away a `per` that does not fit it.
    fn drop_unfit_pers(&mut self, firing: Firing, active: &mut Active) {
        for (part, field) in active.keys.clone() {
            let Part::Step(id) = part else { continue };
            if self.knob(part, field).key.kind != Kind::Work || self.steps[id].spec.per_fits() {
                continue;
            }
            let keys = self.steps[id].spec.keys();
            let per = keys.iter().position(|key| key.kind == Kind::Per).map(Field);
            if let Some(per) = per.filter(|&per| !active.keys.contains(&(part, per))) {
                let unset = Override::whole(Value::None);
                self.knob(part, per).overrides.push(firing, active.stays, unset);
                active.keys.push((part, per));
                self.set_key(active, (part, per));
            }
        }
    }

    fn value_for(&mut self, change: &plan::Change) -> Option<Value> {
        match &change.to {
            Setting::Value(value) => Some(value.clone()),
            Setting::Formula(formula) => {
                let number = formula.value(&mut |&metric| self.read(Cover::All, metric))?;
                let key = self.knob(change.part, change.field).key;
                Value::from_number(key.kind, number).filter(|value| allows(key, value))
            }
        }
    }

    pub(super) fn knob(&mut self, part: Part, field: Field) -> &mut Knob {
        self.control.knobs.entry((part, field)).or_insert_with(|| {
            let mut found = None;
            keys_of!(self, part, spec).with(field, &mut |key, it| found = Some((key, it.get())));
            let (key, value) = found.expect("a change names a key of its part");
            Knob { key, overrides: Overrides::new(value.clone()), value }
        })
    }

    /// Puts a key's overrides in force, and starts counting the work that meets the change.
    pub(super) fn set_key(&mut self, active: &mut Active, key: (Part, Field)) {
        let (part, name) = (key.0, self.knob(key.0, key.1).key.names[0]);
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
        let (InForce { value, is_misfit }, name) = (knob.overrides.in_force(), knob.key.names[0]);
        let differs = value != std::mem::replace(&mut knob.value, value.clone());
        if is_misfit {
            let path = self.plan.path(part);
            let warning = format!(
                "a change to one parameter of `{name}` of {path} did not fit the others in force; \
                 give the whole distribution"
            );
            self.control.warnings.insert(warning, ());
        }
        if differs {
            // A meter's formula may use a key, whose change is not usage.
            self.read_meters(Term::accrue);
            keys_of!(self, part, spec).set(field, &value);
            self.read_meters(Term::rebase);
            self.control.history.record(self.now, (part, field), value);
            self.control.touched.insert(part, ());
        }
        differs
    }

    pub(in crate::engine) fn warn_of_unfit_per(&mut self, id: StepId) {
        if !self.steps[id].spec.per_fits() {
            let path = self.plan.path(Part::Step(id));
            let warning = format!(
                "`per` of {path} did not fit the `work` in force, and was ignored; set both keys"
            );
            self.control.warnings.insert(warning, ());
        }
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
                counts.sends + counts.rejected + counts.redeliveries + counts.held_up
            }
            Part::Worker(id) => {
                let worker = &self.workers[id];
                let sent = worker.queue.map_or(0, |queue| self.activity(Part::Queue(queue)));
                sent.wrapping_add(worker.activity).saturating_add(worker.polls.empty(self.now))
            }
            Part::Topic(id) => self.topics[id].sends + 1,
            Part::Step(id) => self.steps[id].runs,
            Part::Route(id) => self.routes[id].attempts,
            Part::Host(id) => {
                self.hosts[id].group.members.iter().map(|&it| self.activity(it)).sum()
            }
            Part::Supervisor(id) => self.supervisors[id].child_deaths,
            Part::Link(id) => self.links[id].transfers,
            Part::Resource(id) => self.resources[id].requests,
            Part::Table(id) => self.tables[id].reads + self.tables[id].writes,
            Part::Webhook(id) => self.webhooks[id].events + self.webhooks[id].subscribes,
            Part::Meter(_) | Part::Trigger(_) => 1,
        }
    }

    /// The share of that work which is still there.
    pub(in crate::engine) fn load(&self, part: Part) -> u64 {
        match part {
            Part::Source(id) => self.sources[id].has_more(self.now).into(),
            Part::Queue(id) => self.queues[id].holding(),
            Part::Worker(id) => self.workers[id].queue.map_or(0, |it| {
                // A run whose item was acknowledged as it began is nothing to the queue.
                let (queue, busy) = (&self.queues[it], self.workers[id].counts.busy.level());
                queue.holding().max(queue.depth.level() + busy)
            }),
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

/// Whether a key can take a value that was worked out mid-run.
pub fn allows(key: Key, value: &Value) -> bool {
    !key.positive || value.number(key.kind) != Some(0.0)
}
