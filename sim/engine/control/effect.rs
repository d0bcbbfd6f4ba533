//! What a fault or an outage does to a component for as long as it lasts.

use std::sync::Arc;

use crate::engine::Engine;
use crate::plan::Firing;
use crate::plan::{Part, Trigger};
use crate::units::{Code, Share, TriggerId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It may not restart.
    Down,
    Paused,
    Frozen,
    Cut,
    Slow(f64),
    Errors(Share, Code),
    Duplicates(Share),
}

#[derive(Clone, Copy, Debug)]
pub struct Imposed {
    pub firing: Firing,
    pub trigger: Option<TriggerId>,
    /// How many of a worker's replicas it covers, from the first.
    pub replicas: u64,
    pub effect: Effect,
}

#[derive(Debug, Default)]
pub struct Effects(Vec<Imposed>);

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.has_on(effect, 0)
    }

    pub fn has_on(&self, effect: Effect, replica: u64) -> bool {
        self.on(replica).any(|imposed| imposed.effect == effect)
    }

    pub fn is_slowed(&self) -> bool {
        self.0.iter().any(|imposed| matches!(imposed.effect, Effect::Slow(_)))
    }

    pub fn slowdown(&self, replica: u64) -> f64 {
        let factor = |it: &Imposed| if let Effect::Slow(factor) = it.effect { factor } else { 1.0 };
        self.on(replica).map(factor).product()
    }

    pub fn errors(&self, replica: u64) -> impl Iterator<Item = (TriggerId, Share, Code)> {
        self.on(replica).filter_map(|imposed| match imposed.effect {
            Effect::Errors(share, code) => Some((imposed.trigger?, share, code)),
            _ => None,
        })
    }

    /// Overlapping firings of one fault act as one.
    pub fn duplicates(&self) -> impl Iterator<Item = (TriggerId, Share)> {
        let all = || {
            self.on(0).filter_map(|imposed| match imposed.effect {
                Effect::Duplicates(share) => Some((imposed.trigger?, share)),
                _ => None,
            })
        };
        let is_first = move |&(nth, (trigger, _)): &_| all().take(nth).all(|it| it.0 != trigger);
        all().enumerate().filter(is_first).map(|(_, it)| it)
    }

    /// Takes a trigger's present values, and says whether they were new.
    pub fn revise(&mut self, trigger: TriggerId, spec: &Trigger) -> bool {
        let mut has_changed = false;
        for imposed in self.0.iter_mut().filter(|it| it.trigger == Some(trigger)) {
            let effect = match imposed.effect {
                Effect::Slow(_) => Effect::Slow(spec.factor),
                Effect::Errors(..) => Effect::Errors(spec.share, spec.code),
                Effect::Duplicates(_) => Effect::Duplicates(spec.share),
                other => other,
            };
            has_changed |= std::mem::replace(&mut imposed.effect, effect) != effect;
        }
        has_changed
    }

    fn on(&self, replica: u64) -> impl Iterator<Item = &Imposed> {
        self.0.iter().filter(move |imposed| replica < imposed.replicas)
    }
}

impl Engine<'_> {
    /// Lays an effect on a part and on all that is in it, from this moment.
    pub(in crate::engine) fn impose(&mut self, part: Part, imposed: Imposed) {
        self.add_effect(part, imposed);
        self.reach(part).into_iter().for_each(|part| self.sync(part));
    }

    pub(in crate::engine) fn lift(&mut self, part: Part, firing: Firing) {
        self.remove_effects(part, firing);
        self.reach(part).into_iter().rev().for_each(|part| self.sync(part));
    }

    /// As [`impose`](Self::impose), but it takes hold only once the parts are synced.
    pub(super) fn add_effect(&mut self, part: Part, imposed: Imposed) {
        for target in self.reach(part) {
            // A queue on a frozen host can no more be reached than one that is cut off.
            let is_unreachable =
                imposed.effect == Effect::Frozen && matches!(target, Part::Queue(_));
            let effect = if is_unreachable { Effect::Cut } else { imposed.effect };
            if let Some(effects) = self.effects(target) {
                effects.0.push(Imposed { effect, ..imposed });
            }
        }
    }

    pub(super) fn remove_effects(&mut self, part: Part, firing: Firing) {
        for target in self.reach(part) {
            if let Some(effects) = self.effects(target) {
                effects.0.retain(|imposed| imposed.firing != firing);
            }
        }
    }

    /// A part, and what is in it.
    pub(super) fn reach(&mut self, part: Part) -> Vec<Part> {
        let members = self.group(part).map(|group| Arc::clone(&group.members));
        [part]
            .into_iter()
            .chain(members.iter().flat_map(|members| members.iter().copied()))
            .collect()
    }

    pub(super) fn effects(&mut self, part: Part) -> Option<&mut Effects> {
        match part {
            Part::Source(id) => Some(&mut self.sources[id].effects),
            Part::Queue(id) => Some(&mut self.queues[id].effects),
            Part::Worker(id) => Some(&mut self.workers[id].effects),
            Part::Host(id) => Some(&mut self.hosts[id].effects),
            Part::Link(id) => Some(&mut self.links[id].effects),
            _ => None,
        }
    }
}
