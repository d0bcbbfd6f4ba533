//! Conditions that are checked at every instant: `when` rules, and recovery from a fault.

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
    /// Whether there is a rule, or a recovery to wait for.
    is_watching: bool,
    /// Whether a condition can change between events.
    pub drifts: bool,
    /// The copies in the system when the first fault began.
    usual_load: Option<u64>,
    /// When the latest fault ended, and when the load was next back to usual.
    fault_ended: Option<Time>,
    recovered: Option<Time>,
}

impl Watchers {
    fn awaits_recovery(&self) -> bool {
        self.fault_ended.is_some() && self.recovered.is_none()
    }

    fn set_recovery(&mut self, fault_ended: Option<Time>, recovered: Option<Time>) {
        (self.fault_ended, self.recovered) = (fault_ended, recovered);
        self.is_watching = !self.rules.is_empty() || self.awaits_recovery();
    }
}

impl Engine<'_> {
    pub(super) fn start_watching(&mut self, id: TriggerId) {
        let conditions = self.triggers[id].spec.when.clone();
        let drifts = conditions.iter().flat_map(Expr::terms).any(|&metric| self.drifts(metric));
        let watchers = &mut self.control.watchers;
        watchers.rules.push((id, conditions));
        watchers.drifts |= drifts;
        watchers.is_watching = true;
    }

    #[inline(always)]
    pub(in crate::engine) fn is_watching(&self) -> bool {
        self.control.watchers.is_watching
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
        let Some(mut flipped) = self.look(next) else { return false };
        let mut same = self.now;
        while flipped - same > Span(1) {
            let middle = Time(same.0.midpoint(flipped.0));
            if self.has_flipped_by(middle) { flipped = middle } else { same = middle }
        }
        self.now = flipped;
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
        if self.control.watchers.awaits_recovery() && self.is_back_to_usual() {
            self.control.watchers.set_recovery(self.control.watchers.fault_ended, Some(self.now));
        }
        if self.control.watchers.rules.is_empty() {
            None
        } else if self.has_flipped_by(self.now) {
            Some(self.now)
        } else {
            let drifts = self.control.watchers.drifts && next > self.now;
            (drifts && self.has_flipped_by(next)).then_some(next)
        }
    }

    fn has_flipped_by(&mut self, time: Time) -> bool {
        let now = std::mem::replace(&mut self.now, time);
        let mut rules = std::mem::take(&mut self.control.watchers.rules);
        let has_flipped = rules.iter().any(|(id, conditions)| {
            self.all_hold(*id, conditions) != (self.triggers[*id].holding_since != Time::NEVER)
        });
        std::mem::swap(&mut self.control.watchers.rules, &mut rules);
        self.now = now;
        has_flipped
    }

    #[inline(always)]
    pub(super) fn all_hold(&mut self, id: TriggerId, conditions: &[Formula]) -> bool {
        self.triggers[id].spec.enabled
            && conditions
                .iter()
                .all(|condition| condition.holds(&mut |&it| self.read(Cover::All, it)))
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
            | Metric::Run(RunStat::Cost | RunStat::CostUnpadded | RunStat::Elapsed)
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

    pub(super) fn note_fault(&mut self) {
        let watchers = &mut self.control.watchers;
        watchers.usual_load.get_or_insert(self.ledger.copies());
        watchers.set_recovery(None, None);
    }

    pub(super) fn await_recovery(&mut self) {
        self.control.watchers.set_recovery(Some(self.now), None);
    }

    fn is_back_to_usual(&self) -> bool {
        self.control.watchers.usual_load >= Some(self.ledger.copies())
            && self.workers.iter().all(|worker| worker.up >= worker.wanted)
            && self.hosts.iter().all(|host| !host.group.is_restarting())
    }

    /// Harm in the last twentieth of the time since the fault is taken to be still going on.
    pub(super) fn time_to_recover(&self) -> Option<Span> {
        let (ended, recovered) =
            self.control.watchers.fault_ended.zip(self.control.watchers.recovered)?;
        let last_harm = self.ledger.harm.last;
        let is_over = last_harm <= ended || (self.now - last_harm).0 > (self.now - ended).0 / 20;
        is_over.then(|| recovered.max(last_harm) - ended)
    }
}
