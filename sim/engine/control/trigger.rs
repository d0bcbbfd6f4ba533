//! Faults and rules: when they begin and end, and what they do.

use std::ops::Deref;
use std::sync::Arc;

use super::agenda::Task;
use super::ramp::Ramp;
use super::{Effect, Imposed};
use crate::engine::limit::Hopper;
use crate::engine::{Engine, Fate, Happening, Setup};
use crate::kernel::{Lineage, Map, Purpose, Site};
use crate::model::gauge::Occurrences;
use crate::model::pace::rescale;
use crate::plan::Firing;
use crate::plan::{self, Field, Key, Keyed, Origin, Parameter, Part};
use crate::units::*;

pub struct Trigger {
    pub spec: Shared,
    pub site: Site,
    ticks: u64,
    /// When the next is due, and the gap of `every` that ends then.
    next_tick: Time,
    gap: Option<Span>,
    is_watched: bool,
    /// Times that it has been set off, some of which may still be in their `delay`.
    pub(super) set_off: u64,
    /// Since when its condition has held.
    pub(super) holding_since: Time,
    pub began: Occurrences,
    pub ended: Occurrences,
    /// Not counting work that has met effects which still last.
    pub hits: u64,
    /// Parts that it has changed for good, with their activity at the time.
    pub(super) lasting: Map<Part, u64>,
}

/// A trigger's keys, which a firing holds on to while it may be changing them.
#[derive(Clone)]
pub struct Shared(Arc<plan::Trigger>);

impl Deref for Shared {
    type Target = plan::Trigger;

    fn deref(&self) -> &plan::Trigger {
        &self.0
    }
}

impl Keyed for Shared {
    fn visit(&mut self, group: &'static str, each: &mut dyn FnMut(Key, &mut dyn Parameter)) {
        Arc::make_mut(&mut self.0).visit(group, each);
    }
}

impl Trigger {
    pub fn new(setup: &Setup, id: TriggerId) -> Trigger {
        Trigger {
            spec: Shared(Arc::new(setup.plan.triggers[id].clone())),
            site: setup.site(Part::Trigger(id)),
            ticks: 0,
            next_tick: Time::NEVER,
            gap: None,
            is_watched: false,
            set_off: 0,
            holding_since: Time::NEVER,
            began: Occurrences::default(),
            ended: Occurrences::default(),
            hits: 0,
            lasting: Map::default(),
        }
    }

    pub(super) fn note_condition(&mut self, now: Time, holds: bool) {
        self.holding_since = if holds { self.holding_since.min(now) } else { Time::NEVER };
    }

    /// The gap to its next tick, if it is to have one.
    fn wanted_gap(&self) -> Option<Span> {
        let every = self.spec.every.as_ref().filter(|_| self.set_off < self.spec.count)?;
        Some(self.draw(Purpose::Gap, self.ticks, every).max(Span(self.ticks.min(1))))
    }

    fn draw(&self, purpose: Purpose, nth: u64, dist: &Dist) -> Span {
        self.site.draw(purpose, Lineage::nth(nth)).span(dist)
    }
}

/// A firing that will end, or is still ramping.
pub struct Active {
    pub trigger: TriggerId,
    pub stays: bool,
    affected: Vec<Part>,
    pub keys: Vec<(Part, Field)>,
    pub ramp: Option<Ramp>,
    /// The parts that it bears on, with their activity when it began to.
    pub exposed: Map<Part, u64>,
}

impl Engine<'_> {
    /// Its times are on the run's clock, so one that is added late has missed some.
    pub(in crate::engine) fn start_trigger(&mut self, id: TriggerId) {
        let trigger = &mut self.triggers[id];
        let at = trigger.spec.at.as_ref().map(|at| trigger.draw(Purpose::Gap, 0, at));
        trigger.gap = trigger.wanted_gap().filter(|_| at.is_none());
        let mut due = Time::ZERO + at.or(trigger.gap).unwrap_or_default();
        while due < self.now && self.events < self.options.limits.max_events {
            (trigger.ticks, self.events) = (trigger.ticks + 1, self.events + 1);
            trigger.gap = trigger.wanted_gap();
            let Some(gap) = trigger.gap else { return self.schedule(id) };
            due = due + gap;
        }
        self.arm_tick(id, due.max(self.now));
    }

    /// Takes up a change to a trigger's own keys.
    pub(in crate::engine) fn sync_trigger(&mut self, id: TriggerId) {
        self.revise_effects(id);
        let trigger = &self.triggers[id];
        let awaits_at = trigger.ticks == 0 && trigger.gap.is_none();
        match (trigger.gap, trigger.wanted_gap()) {
            (old, new) if awaits_at || old == new => {}
            (Some(old), Some(new)) => {
                let due = rescale(self.now, trigger.next_tick, new.0 as f64 / old.0 as f64);
                self.triggers[id].gap = Some(new);
                self.arm_tick(id, due);
            }
            _ => self.schedule(id),
        }
    }

    /// Sets the next tick or, with no `every`, has its condition watched.
    fn schedule(&mut self, id: TriggerId) {
        let trigger = &mut self.triggers[id];
        (trigger.next_tick, trigger.gap) = (Time::NEVER, trigger.wanted_gap());
        let is_watched = trigger.spec.every.is_none() && !trigger.spec.when.is_empty();
        if std::mem::replace(&mut trigger.is_watched, is_watched) != is_watched {
            self.set_watching(id, is_watched);
        }
        if let Some(gap) = self.triggers[id].gap {
            self.arm_tick(id, self.now + gap);
        }
    }

    /// Gives the effects that are under way the trigger's present `factor`, `share` and `code`.
    fn revise_effects(&mut self, id: TriggerId) {
        let spec = self.triggers[id].spec.clone();
        for part in self.queues.ids().map(Part::Queue).chain(self.workers.ids().map(Part::Worker)) {
            if self.effects(part).is_some_and(|effects| effects.revise(id, &spec)) {
                self.sync(part);
            }
        }
    }

    fn arm_tick(&mut self, id: TriggerId, due: Time) {
        self.triggers[id].next_tick = due;
        self.control.agenda.add(due, id, Task::Tick);
    }

    pub(super) fn run_agenda(&mut self) {
        while self.stopped.is_none()
            && let Some((id, task)) = self.control.agenda.pop(self.now)
        {
            self.events += 1;
            if self.events > self.options.limits.max_events {
                return self.stop_for_events();
            }
            match task {
                Task::End(firing) => self.end_firing(firing),
                Task::Ramp(firing) => self.step_ramp(firing),
                Task::Tick if self.triggers[id].next_tick == self.now => self.tick(id),
                Task::Held(since) if since == self.triggers[id].holding_since => self.set_off(id),
                Task::Tick | Task::Held(_) => {}
                Task::Begin => self.begin(id),
            }
        }
    }

    fn tick(&mut self, id: TriggerId) {
        self.triggers[id].ticks += 1;
        self.schedule(id);
        if self.triggers[id].is_watched {
            return;
        }
        let spec = self.triggers[id].spec.clone();
        let holds = self.all_hold(id, &spec.when);
        let trigger = &mut self.triggers[id];
        trigger.note_condition(self.now, holds);
        if holds && (spec.when.is_empty() || self.now - trigger.holding_since >= spec.window) {
            self.set_off(id);
        }
    }

    fn set_off(&mut self, id: TriggerId) {
        let trigger = &mut self.triggers[id];
        if trigger.set_off < trigger.spec.count {
            let delay = trigger.draw(Purpose::Delay, trigger.set_off, &trigger.spec.delay);
            trigger.set_off += 1;
            self.control.agenda.add(self.now + delay, id, Task::Begin);
        }
    }

    fn begin(&mut self, id: TriggerId) {
        let (now, firing) = (self.now, self.next_firing());
        let trigger = &mut self.triggers[id];
        let spec = trigger.spec.clone();
        if !spec.enabled {
            return;
        }
        let lasts =
            spec.lasts.as_ref().map(|it| trigger.draw(Purpose::Length, trigger.began.count, it));
        trigger.began.note(now);
        self.trace_part(Part::Trigger(id), Happening::Began);
        self.hop(Hopper::Part(Part::Trigger(id)), Part::Trigger(id));
        self.note_beginning(&spec, lasts.is_some());

        let (keys, exposed) = (Vec::new(), Map::default());
        let mut active = Active {
            trigger: id,
            stays: lasts.is_none(),
            affected: Vec::new(),
            keys,
            ramp: None,
            exposed,
        };
        self.make_changes(firing, &spec, &mut active);
        for &part in &spec.adds {
            self.attach(part);
            self.control.touched.insert(part, ());
        }
        self.lay_effects(firing, &spec, &mut active);
        let is_momentary = active.affected.is_empty() && active.keys.is_empty();
        if !(spec.kill.is_empty() && spec.purge.is_empty()) {
            self.sync_touched();
            let mut killed = 0;
            for &part in spec.kill.iter() {
                match self.kill(part, spec.replicas) {
                    // It was down already, and is now kept down.
                    0 if !active.stays => self.expose(&mut active, part),
                    deaths => killed += deaths,
                }
            }
            let purged: u64 = spec.purge.iter().map(|&part| self.purge(part)).sum();
            self.triggers[id].hits += killed + purged;
        }
        match lasts {
            Some(length) => self.control.agenda.add(now + length, id, Task::End(firing)),
            None if is_momentary && spec.origin == Origin::Fault => self.await_recovery(false),
            None => {}
        }
        if lasts.is_some() || active.ramp.is_some() {
            self.control.active.insert(firing, active);
        }
    }

    fn note_beginning(&mut self, spec: &plan::Trigger, will_end: bool) {
        let trouble = self.control.trouble.min(self.ledger.harm.first);
        if spec.origin == Origin::Fault {
            self.control.trouble = trouble.min(self.now);
            self.note_fault(will_end);
        } else if !spec.when.is_empty() && trouble <= self.now {
            self.control.time_to_detect.get_or_insert(self.now - trouble);
        }
    }

    fn lay_effects(&mut self, firing: Firing, spec: &plan::Trigger, active: &mut Active) {
        let held_down = if active.stays { &[][..] } else { &spec.kill };
        let effects = [
            (held_down, Effect::Down),
            (&spec.pause, Effect::Paused),
            (&spec.freeze, Effect::Frozen),
            (&spec.cut, Effect::Cut),
            (&spec.slow, Effect::Slow(spec.factor)),
            (&spec.error, Effect::Errors(spec.share, spec.code)),
            (&spec.duplicate, Effect::Duplicates(spec.share)),
        ];
        for (parts, effect) in effects {
            for &part in parts {
                let imposed = Imposed {
                    firing,
                    trigger: Some(active.trigger),
                    replicas: spec.replicas,
                    effect,
                };
                self.add_effect(part, imposed);
                active.affected.push(part);
                self.touch(part);
                // The others count their own hits.
                if matches!(effect, Effect::Paused | Effect::Frozen | Effect::Cut | Effect::Slow(_))
                {
                    self.expose(active, part);
                }
            }
        }
    }

    fn touch(&mut self, part: Part) {
        for part in self.reach(part) {
            self.control.touched.insert(part, ());
        }
    }

    /// Returns how much there was to lose.
    fn purge(&mut self, part: Part) -> u64 {
        match part {
            Part::Queue(id) => self.empty_queue(id, Fate::LostPurge),
            Part::Worker(id) => self.empty_queue(self.workers[id].spec.consume, Fate::LostPurge),
            Part::Table(id) => self.tables[id].rows.clear(self.now),
            Part::Webhook(id) => {
                let before = self.webhooks[id].subscriptions.total();
                self.webhooks[id].subscriptions.clear();
                before
            }
            _ => 0,
        }
    }

    fn end_firing(&mut self, firing: Firing) {
        let Some(active) = self.control.active.swap_remove(&firing) else { return };
        let id = active.trigger;
        for &part in &active.affected {
            self.remove_effects(part, firing);
            self.touch(part);
        }
        self.undo_changes(firing, &active);
        if self.triggers[id].began.last < self.now {
            self.triggers[id].hits += self.exposure(&active.exposed);
        }
        self.triggers[id].ended.note(self.now);
        self.trace_part(Part::Trigger(id), Happening::Ended);
        if self.triggers[id].spec.origin == Origin::Fault {
            self.await_recovery(true);
        }
    }
}
