//! Finds when a rule's `when` comes to hold or ceases to. A rule is looked at only if something that it
//! reads has changed, or if time alone may have changed it.

use super::View;
use super::conditions::Standing;
use super::inputs::{Input, inputs};
use crate::engine::System;
use crate::kernel::{Calendar, Lookup, Phase, Timer};
use crate::plan::Part;
use crate::units::*;

#[derive(Clone, Default)]
pub struct Lookout {
    rules: List<TriggerId, Rule>,
    readers: Lookup<Input, Vec<TriggerId>>,
    /// Those that any event may change.
    restless: Vec<TriggerId>,
    /// Those that are to be looked at.
    suspects: Vec<TriggerId>,
    /// For each that time can change: until when it is known to stay as it is.
    horizons: Calendar<TriggerId>,
}

#[derive(Clone)]
struct Rule {
    is_suspect: bool,
    drifts: bool,
    is_restless: bool,
    standing: Standing,
    horizon: Timer<TriggerId>,
    /// How far ahead it looks. That grows for as long as it finds no change.
    sight: Span,
}

impl Lookout {
    pub fn new(system: &mut System) -> Lookout {
        let (plan, mut lookout) = (system.cx.plan.clone(), Lookout::default());
        for (id, spec) in plan.triggers.entries() {
            let mut all: Vec<_> = spec.when.iter().flat_map(|it| inputs(&plan, it)).collect();
            let (drifts, is_restless) =
                (all.contains(&Input::Time), all.contains(&Input::Anything));
            let (horizon, standing) = (Timer::new(Phase::Expiry, 0, id), Standing::default());
            lookout.rules.push(Rule {
                is_suspect: false,
                drifts,
                is_restless,
                standing,
                horizon,
                sight: Span::ZERO,
            });
            if is_restless {
                lookout.restless.push(id);
            } else if !spec.when.is_empty() {
                all.push(Input::Part(Part::Trigger(id)));
                for input in all {
                    lookout.readers.entry(input).or_default().push(id);
                    if let Input::Part(part) = input {
                        system.watch(part);
                    }
                }
                lookout.note(Input::Part(Part::Trigger(id)));
            }
        }
        lookout
    }

    pub fn note_part(&mut self, part: Part) {
        self.note(Input::Part(part));
    }

    pub fn note_probe(&mut self, id: ProbeId) {
        self.note(Input::Probe(id));
    }

    fn note(&mut self, input: Input) {
        for &id in self.readers.get(&input).into_iter().flatten() {
            suspect(&mut self.rules[id], id, &mut self.suspects);
        }
    }

    /// A time up to `next` by which a watched rule has changed, if nothing happens before then. Those
    /// that have changed stay among the [`suspects`](Self::suspects).
    pub fn change_by(&mut self, view: View, next: Time) -> Option<Time> {
        let Lookout { rules, restless, suspects, horizons, .. } = self;
        restless.iter().for_each(|&id| suspect(&mut rules[id], id, suspects));
        let mut has_flipped = false;
        suspects.retain(|&id| {
            let (rule, trigger) = (&mut rules[id], &view.system.control[id]);
            if trigger.is_watched() {
                rule.standing = view.standing(id, view.now);
            }
            let flips = trigger.is_watched() && rule.standing.holds != trigger.is_holding();
            has_flipped |= flips;
            rule.is_suspect = flips || rule.drifts && trigger.is_watched();
            rule.is_suspect
        });
        if has_flipped || next <= view.now {
            return has_flipped.then_some(view.now);
        }
        while let turn = horizons.next_turn()
            && turn.time < next
        {
            let id = horizons.fire(turn);
            if view.system.control[id].is_watched() {
                suspect(&mut rules[id], id, suspects);
            }
        }
        suspects.retain(|&id| {
            let rule = &mut rules[id];
            let horizon = rule.look_ahead(next, |at| view.standing(id, at));
            horizon
                .filter(|_| !rule.is_restless)
                .inspect(|&at| horizons.set(&mut rule.horizon, at));
            rule.is_suspect = horizon.is_none();
            rule.is_suspect
        });
        (!suspects.is_empty()).then_some(next)
    }

    /// When the first of them changes, given a time by which it has.
    pub fn first_change(&self, view: View, mut changed: Time) -> Time {
        let mut same = view.now;
        while changed - same > Span(1) {
            let middle = Time(same.0.midpoint(changed.0));
            let is_same = |&id: &TriggerId| view.standing(id, middle) == self.rules[id].standing;
            if self.suspects.iter().all(is_same) { same = middle } else { changed = middle }
        }
        changed
    }

    pub fn suspects(&self) -> &[TriggerId] {
        &self.suspects
    }
}

impl Rule {
    /// A time from `next` on until which it stays as it is, if there is one.
    fn look_ahead(&mut self, next: Time, standing: impl Fn(Time) -> Standing) -> Option<Time> {
        if !self.is_restless && standing(next + self.sight) == self.standing {
            let horizon = next + self.sight;
            self.sight = Span((2 * self.sight.0 + 1_000).min(Span::DAY.0));
            return Some(horizon);
        }
        self.sight.0 /= 4;
        (standing(next) == self.standing).then_some(next)
    }
}

fn suspect(rule: &mut Rule, id: TriggerId, suspects: &mut Vec<TriggerId>) {
    if !std::mem::replace(&mut rule.is_suspect, true) {
        suspects.push(id);
    }
}
