//! `when` conditions, which are checked at every instant.

use std::cmp::Ordering;

use super::agenda::Task;
use crate::engine::Engine;
use crate::metric::*;
use crate::model::ledger::Cover;
use crate::plan::Formula;
use crate::units::{Span, Time, TriggerId};

#[derive(Default)]
pub struct Watchers {
    /// Each with its conditions, all of which must hold.
    rules: Vec<(TriggerId, Vec<Formula>)>,
    /// Whether a condition can change between events.
    pub drifts: bool,
}

/// How the watched conditions stand at one time.
#[derive(Clone, Copy, Default, PartialEq)]
struct Survey {
    /// Whether a rule's conditions have come to hold, or ceased to.
    has_flipped: bool,
    /// A digest of which way each comparison leans. Two of them may pass through a span in which
    /// both hold, and that must be seen.
    leanings: u64,
}

impl Engine<'_> {
    pub(super) fn set_watching(&mut self, id: TriggerId, is_watched: bool) {
        self.control.watchers.rules.retain(|(other, _)| *other != id);
        if is_watched {
            self.triggers[id].holding_since = Time::NEVER;
            self.control.watchers.rules.push((id, self.triggers[id].spec.when.clone()));
        }
        let conditions = self.control.watchers.rules.iter().flat_map(|(_, all)| all);
        let drifts = conditions.flat_map(Expr::terms).any(|&metric| self.drifts(metric));
        self.control.watchers.drifts = drifts;
    }

    pub(in crate::engine) fn is_watching(&self) -> bool {
        !self.control.watchers.rules.is_empty() || self.control.recovery.is_awaited()
    }

    /// Whether the event loop must stop for [`watch`](Self::watch), after an event.
    #[inline(never)]
    pub(in crate::engine) fn has_news(&mut self, limit: Time) -> bool {
        let next = self.next_event();
        (next > self.now && next < limit) && self.look(next).is_some()
    }

    /// Looks at the conditions, now that this instant is over and nothing happens before `next`.
    /// Says whether one changed; time has then moved to when it did.
    pub(in crate::engine) fn watch(&mut self, next: Time) -> bool {
        let Some(mut changed) = self.look(next) else { return false };
        let (mut same, present) = (self.now, self.survey(self.now));
        while changed - same > Span(1) {
            let middle = Time(same.0.midpoint(changed.0));
            if self.survey(middle) == present { same = middle } else { changed = middle }
        }
        self.now = changed;
        let rules = std::mem::take(&mut self.control.watchers.rules);
        for (id, conditions) in &rules {
            let holds = self.all_hold(*id, conditions);
            let trigger = &mut self.triggers[*id];
            if holds && trigger.holding_since == Time::NEVER {
                self.control.agenda.add(self.now + trigger.spec.window, *id, Task::Held(self.now));
            }
            trigger.note_condition(self.now, holds);
        }
        self.control.watchers.rules = rules;
        true
    }

    /// Notes a recovery, and finds a time up to `next` by which a condition has changed.
    #[inline(always)]
    fn look(&mut self, next: Time) -> Option<Time> {
        self.look_for_recovery();
        if self.control.watchers.rules.is_empty() {
            return None;
        }
        let present = self.survey(self.now);
        if present.has_flipped {
            return Some(self.now);
        }
        let drifts = self.control.watchers.drifts && next > self.now;
        (drifts && self.survey(next) != present).then_some(next)
    }

    fn survey(&mut self, time: Time) -> Survey {
        let now = std::mem::replace(&mut self.now, time);
        let (mut rules, mut survey) =
            (std::mem::take(&mut self.control.watchers.rules), Survey::default());
        for (id, conditions) in &rules {
            let mut all_hold = self.triggers[*id].spec.enabled;
            for condition in conditions {
                let (holds, leaning) = self.weigh(condition);
                all_hold &= holds;
                let state = leaning.map_or(6, |it| 2 * (it as i8 + 1) as u64) + u64::from(holds);
                survey.leanings = survey.leanings.wrapping_mul(31).wrapping_add(state);
            }
            survey.has_flipped |= all_hold != (self.triggers[*id].holding_since != Time::NEVER);
        }
        std::mem::swap(&mut self.control.watchers.rules, &mut rules);
        self.now = now;
        survey
    }

    /// Whether a condition holds, and how its sides compare.
    #[inline(always)]
    fn weigh(&mut self, condition: &Formula) -> (bool, Option<Ordering>) {
        let read = &mut |&it: &Metric| self.read(Cover::All, it);
        let Expr::Binary(operator, sides) = condition else { return (condition.holds(read), None) };
        let Some((left, right)) = sides[0].value(read).zip(sides[1].value(read)) else {
            return (false, None);
        };
        (operator.apply(left, right).is_some_and(|it| it != 0.0), left.partial_cmp(&right))
    }

    pub(super) fn all_hold(&mut self, id: TriggerId, conditions: &[Formula]) -> bool {
        self.triggers[id].spec.enabled && conditions.iter().all(|it| self.weigh(it).0)
    }

    /// Whether a metric changes with time alone.
    pub(super) fn drifts(&self, metric: Metric) -> bool {
        match metric {
            Metric::Custom(id) => {
                self.plan.custom[id].formula.terms().iter().any(|&&it| self.drifts(it))
            }
            Metric::Probe(id) => self.drifts(self.plan.probes[id].metric),
            Metric::Worker(_, WorkerStat::MemoryMax)
            | Metric::Host(_, HostStat::Memory | HostStat::MemoryMax) => !self.links.is_empty(),
            Metric::Items(_, ItemStat::PendingOldest | ItemStat::Throughput)
            | Metric::Run(
                RunStat::Cost | RunStat::CostUnpadded | RunStat::CostProjected | RunStat::Elapsed,
            )
            | Metric::Queue(_, QueueStat::Age | QueueStat::DepthMean | QueueStat::EmptyPolls)
            | Metric::Worker(
                _,
                WorkerStat::BusyTime | WorkerStat::ReplicaTime | WorkerStat::Utilization,
            )
            | Metric::Host(_, HostStat::BlockedTime)
            | Metric::Link(_, LinkStat::Bytes | LinkStat::BytesIn | LinkStat::BytesOut)
            | Metric::Meter(..) => true,
            _ => false,
        }
    }
}
