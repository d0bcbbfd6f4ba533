//! One beginning of a fault or rule: what it has done, and how much work has met that.

use super::agenda::Due;
use super::ramp::Ramp;
use super::{Control, KeyId};
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::limit::Mover;
use crate::kernel::{Map, Purpose};
use crate::plan::{Firing, Part};
use crate::units::*;

#[derive(Clone)]
pub(super) struct Active {
    pub trigger: TriggerId,
    /// Whether it has no end.
    pub stays: bool,
    /// The parts that it has laid effects on.
    affected: Vec<Part>,
    pub keys: Vec<KeyId>,
    pub ramp: Ramp,
    /// The parts that it bears on, with their activity when it began to.
    exposed: Map<Part, u64>,
}

impl Control {
    /// `None` if the trigger is disabled. Once the firing has acted, call [`settle`](Self::settle).
    pub fn begin(&mut self, cx: &mut Context, id: TriggerId) -> Option<Firing> {
        let firing = self.next_firing();
        let trigger = Some(&mut self.triggers[id]).filter(|it| it.spec().enabled)?;
        let spec = trigger.spec();
        let lasts =
            spec.lasts.as_ref().map(|it| trigger.draw(Purpose::Length, trigger.began.count, it));
        let (stays, ramp) = (lasts.is_none(), Ramp::new(cx.now, spec.over));
        trigger.began.note(cx.now);
        cx.trace_part(Part::Trigger(id), TraceEvent::Began);
        cx.hop(Mover::Part(Part::Trigger(id)), Part::Trigger(id));
        lasts.inspect(|&length| self.agenda.add(cx.now + length, id, Due::End(firing)));
        let (affected, keys, exposed) = Default::default();
        self.active.insert(firing, Active { trigger: id, stays, affected, keys, ramp, exposed });
        Some(firing)
    }

    /// Forgets a firing that has nothing left to do.
    pub fn settle(&mut self, firing: Firing) {
        if self.active.get(&firing).is_some_and(|it| it.stays && it.ramp.is_over()) {
            self.active.swap_remove(&firing);
        }
    }

    pub fn trigger_of(&self, firing: Firing) -> TriggerId {
        self.active[&firing].trigger
    }

    pub fn note_effect(&mut self, firing: Firing, part: Part) {
        self.active[&firing].affected.push(part);
    }

    pub fn affected(&self, firing: Firing) -> &[Part] {
        &self.active[&firing].affected
    }

    pub fn keys_of(&self, firing: Firing) -> &[KeyId] {
        &self.active[&firing].keys
    }

    /// Starts counting the work that meets a firing at this part, from this much activity.
    pub fn expose(&mut self, firing: Firing, part: Part, baseline: u64) {
        let Active { trigger, stays, exposed, .. } = &mut self.active[&firing];
        if *stays { &mut self.triggers[*trigger].lasting } else { exposed }
            .entry(part)
            .or_insert(baseline);
    }

    /// The work that has met a firing that will end.
    pub fn exposure(&self, firing: Firing, activity: impl Fn(Part) -> u64) -> u64 {
        met(&self.active[&firing].exposed, &activity)
    }

    /// Its effects and overrides are gone, and `exposure` met them.
    pub fn end(&mut self, cx: &mut Context, firing: Firing, exposure: u64) {
        let id = self.trigger_of(firing);
        self.active.swap_remove(&firing);
        let trigger = &mut self.triggers[id];
        trigger.hits += if trigger.began.last < cx.now { exposure } else { 0 };
        trigger.ended.note(cx.now);
        cx.trace_part(Part::Trigger(id), TraceEvent::Ended);
    }

    pub fn hits(&self, id: TriggerId, activity: impl Fn(Part) -> u64) -> u64 {
        let trigger = &self.triggers[id];
        let exposed = self.active.values().filter(|it| it.trigger == id).map(|it| &it.exposed);
        trigger.hits + exposed.chain([&trigger.lasting]).map(|it| met(it, &activity)).sum::<u64>()
    }
}

fn met(exposed: &Map<Part, u64>, activity: &impl Fn(Part) -> u64) -> u64 {
    exposed.iter().map(|(&part, &baseline)| activity(part).saturating_sub(baseline)).sum()
}
