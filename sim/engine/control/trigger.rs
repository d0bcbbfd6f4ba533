//! When a fault or rule is set off, and when it begins.

use std::sync::Arc;

use super::Control;
use super::agenda::Due;
use crate::engine::context::Context;
use crate::engine::effect::Cause;
use crate::engine::setup::Setup;
use crate::kernel::{Lineage, Map, Purpose, Site};
use crate::metric::{Expr, MomentKind};
use crate::model::gauge::Occurrences;
use crate::model::pace::rescale;
use crate::plan::{self, Firing, Keyed, Part};
use crate::units::*;

#[derive(Clone)]
pub struct Trigger {
    id: TriggerId,
    /// A firing holds on to these while it may be changing them.
    spec: Arc<plan::Trigger>,
    site: Site,
    ticks: u64,
    /// When the next is due, and the gap of `every` that ends then.
    next_tick: Time,
    gap: Option<Span>,
    /// Times that it has been set off, some of which may still be in their `delay`.
    set_off: u64,
    /// Since when its condition has held.
    holding_since: Time,
    /// Whether its `when` counts at every instant, and not only at its ticks.
    is_watched: bool,
    pub(super) began: Occurrences,
    pub(super) ended: Occurrences,
    /// Not counting work that has met effects which still last.
    pub(super) hits: u64,
    /// Parts that it has changed for good, with their activity at the time.
    pub(super) lasting: Map<Part, u64>,
}

/// What the agenda has come to that needs the rest of the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Turn {
    /// Its conditions are to be [checked](Control::check_at_tick).
    Check(TriggerId),
    Begin(TriggerId),
    Ramp(Firing),
    End(Firing),
}

impl Trigger {
    pub(super) fn new(setup: &Setup, id: TriggerId) -> Trigger {
        Trigger {
            id,
            spec: Arc::new(setup.plan.triggers[id].clone()),
            site: setup.site(Part::Trigger(id)),
            ticks: 0,
            next_tick: Time::NEVER,
            gap: None,
            set_off: 0,
            holding_since: Time::NEVER,
            is_watched: false,
            began: Occurrences::default(),
            ended: Occurrences::default(),
            hits: 0,
            lasting: Map::default(),
        }
    }

    #[inline(always)]
    pub fn spec(&self) -> &Arc<plan::Trigger> {
        &self.spec
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        Arc::make_mut(&mut self.spec) as &mut plan::Trigger
    }

    pub fn cause(&self) -> Cause {
        (self.id, self.site)
    }

    /// For the draws of its latest firing.
    pub fn lineage(&self) -> Lineage {
        Lineage::nth(self.site.draw(Purpose::Pick, Lineage::nth(self.began.count)).bits())
    }

    /// Whether its conditions held when last looked at.
    #[inline(always)]
    pub fn is_holding(&self) -> bool {
        self.holding_since != Time::NEVER
    }

    pub fn is_watched(&self) -> bool {
        self.is_watched
    }

    pub fn began(&self) -> Occurrences {
        self.began
    }

    pub fn add_hits(&mut self, hits: u64) {
        self.hits += hits;
    }

    pub fn moments(&self) -> Vec<(MomentKind, Occurrences)> {
        vec![(MomentKind::Began, self.began), (MomentKind::Ended, self.ended)]
    }

    fn note_condition(&mut self, now: Time, holds: bool) {
        self.holding_since = if holds { self.holding_since.min(now) } else { Time::NEVER };
    }

    /// The gap to its next tick, if it is to have one.
    fn wanted_gap(&self) -> Option<Span> {
        let every = self.spec.every.as_ref().filter(|_| self.set_off < self.spec.count)?;
        Some(self.draw(Purpose::Gap, self.ticks, every).max(Span(self.ticks.min(1))))
    }

    fn wants_watching(&self) -> bool {
        self.spec.every.is_none() && !self.spec.when.is_empty()
    }

    pub(super) fn draw(&self, purpose: Purpose, nth: u64, dist: &Dist) -> Span {
        self.site.draw(purpose, Lineage::nth(nth)).span(dist)
    }
}

impl Control {
    /// Its times are on the run's clock, so one that is added late has missed some.
    pub fn attach(&mut self, cx: &mut Context, id: TriggerId) {
        let trigger = &mut self.triggers[id];
        let at = trigger.spec.at.as_ref().map(|at| trigger.draw(Purpose::Gap, 0, at));
        trigger.gap = trigger.wanted_gap().filter(|_| at.is_none());
        let mut due = Time::ZERO + at.or(trigger.gap).unwrap_or_default();
        while due < cx.now && !cx.is_stopped() {
            cx.count_events(1);
            trigger.ticks += 1;
            trigger.gap = trigger.wanted_gap();
            let Some(gap) = trigger.gap else { return self.schedule(cx, id) };
            due = due + gap;
        }
        self.arm_tick(id, due.max(cx.now));
    }

    /// Takes a trigger from another plan in place of one that has yet to do anything.
    pub fn replace(&mut self, cx: &mut Context, setup: &Setup, id: TriggerId) {
        self.agenda.forget(id);
        self.triggers[id] = Trigger::new(setup, id);
        self.attach(cx, id);
    }

    /// Takes up a change to a trigger's own keys.
    pub fn reconfigure(&mut self, cx: &Context, id: TriggerId) {
        let trigger = &mut self.triggers[id];
        let awaits_at = trigger.ticks == 0 && trigger.gap.is_none();
        match (trigger.gap, trigger.wanted_gap()) {
            (old, new) if awaits_at || old == new => {}
            (Some(old), Some(new)) => {
                let due = rescale(cx.now, trigger.next_tick, new.0 as f64 / old.0 as f64);
                trigger.gap = Some(new);
                self.arm_tick(id, due);
            }
            _ => self.schedule(cx, id),
        }
    }

    /// Sets the next tick or, with no `every`, has its condition watched.
    fn schedule(&mut self, cx: &Context, id: TriggerId) {
        let trigger = &mut self.triggers[id];
        (trigger.next_tick, trigger.gap) = (Time::NEVER, trigger.wanted_gap());
        if trigger.wants_watching() != trigger.is_watched {
            trigger.is_watched ^= true;
            let drifts =
                trigger.spec.when.iter().flat_map(Expr::terms).any(|&it| cx.plan.drifts(it));
            let by = if trigger.is_watched { 1 } else { -1 };
            self.watched = self.watched.wrapping_add_signed(by);
            self.drifting = self.drifting.wrapping_add_signed(by * isize::from(drifts));
            if trigger.is_watched {
                trigger.holding_since = Time::NEVER;
            }
        }
        self.triggers[id].gap.inspect(|&gap| self.arm_tick(id, cx.now + gap));
    }

    fn arm_tick(&mut self, id: TriggerId, due: Time) {
        self.triggers[id].next_tick = due;
        self.agenda.add(due, id, Due::Tick);
    }

    /// Goes through what is due now, as far as the next thing that it cannot do alone.
    pub fn next_turn(&mut self, cx: &mut Context) -> Option<Turn> {
        while !cx.is_stopped() {
            let (id, what) = self.agenda.pop(cx.now)?;
            cx.count_events(1);
            match what {
                _ if cx.is_stopped() => {}
                Due::Begin => return Some(Turn::Begin(id)),
                Due::Ramp(firing) => return Some(Turn::Ramp(firing)),
                Due::End(firing) => return Some(Turn::End(firing)),
                Due::Tick if self.triggers[id].next_tick == cx.now => {
                    self.triggers[id].ticks += 1;
                    self.schedule(cx, id);
                    if !self.triggers[id].wants_watching() {
                        return Some(Turn::Check(id));
                    }
                }
                Due::Held(since) if since == self.triggers[id].holding_since => {
                    self.set_off(cx.now, id)
                }
                Due::Tick | Due::Held(_) => {}
            }
        }
        None
    }

    pub fn check_at_tick(&mut self, now: Time, id: TriggerId, holds: bool) {
        let trigger = &mut self.triggers[id];
        trigger.note_condition(now, holds);
        if holds
            && (trigger.spec.when.is_empty() || now - trigger.holding_since >= trigger.spec.window)
        {
            self.set_off(now, id);
        }
    }

    /// Notes how a watched trigger's conditions stand.
    pub fn note_condition(&mut self, now: Time, id: TriggerId, holds: bool) {
        let trigger = &mut self.triggers[id];
        if holds && !trigger.is_holding() {
            self.agenda.add(now + trigger.spec.window, id, Due::Held(now));
        }
        trigger.note_condition(now, holds);
    }

    fn set_off(&mut self, now: Time, id: TriggerId) {
        let trigger = &mut self.triggers[id];
        if trigger.set_off < trigger.spec.count {
            let delay = trigger.draw(Purpose::Delay, trigger.set_off, &trigger.spec.delay);
            trigger.set_off += 1;
            self.agenda.add(now + delay, id, Due::Begin);
        }
    }
}
