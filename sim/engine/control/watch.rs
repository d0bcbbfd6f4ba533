//! Conditions that are checked at every instant: `when` rules, and recovery from a fault.

use super::trigger::Task;
use crate::engine::Engine;
use crate::metric::*;
use crate::units::{Span, Time, TriggerId};

#[derive(Default)]
pub struct Watchers {
    rules: Vec<TriggerId>,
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
}

impl Engine<'_> {
    pub(super) fn start_watching(&mut self, id: TriggerId) {
        let mut terms = self.triggers[id].spec.when.iter().flat_map(Expr::terms);
        self.control.watchers.drifts |= terms.any(|&metric| self.drifts(metric));
        self.control.watchers.rules.push(id);
    }

    /// Whether events must be taken one instant at a time.
    pub(in crate::engine) fn is_watching(&self) -> bool {
        let watchers = &self.control.watchers;
        !watchers.rules.is_empty() || watchers.awaits_recovery() || self.tracer.is_some()
    }

    /// Looks at the conditions, now that this instant is over and nothing happens before `next`.
    /// Says whether one changed; time has then moved to when it did.
    pub(in crate::engine) fn watch(&mut self, next: Time) -> bool {
        if self.control.watchers.awaits_recovery() && self.is_back_to_usual() {
            self.control.watchers.recovered = Some(self.now);
        }
        if !self.has_flipped() {
            let now = self.now;
            let drifted = self.control.watchers.drifts && next > now && self.has_flipped_by(next);
            if !drifted {
                self.now = now;
                return false;
            }
            let (mut same, mut flipped) = (now, next);
            while flipped - same > Span(1) {
                let middle = Time(same.0.midpoint(flipped.0));
                if self.has_flipped_by(middle) { flipped = middle } else { same = middle }
            }
            self.now = flipped;
        }
        for id in self.control.watchers.rules.clone() {
            let holds = self.condition_holds(id);
            let trigger = &mut self.triggers[id];
            if holds && trigger.holding_since == Time::NEVER {
                self.control.agenda.add(self.now + trigger.spec.window, id, Task::Held(self.now));
            }
            trigger.holding_since =
                if holds { trigger.holding_since.min(self.now) } else { Time::NEVER };
        }
        true
    }

    fn has_flipped(&mut self) -> bool {
        (0..self.control.watchers.rules.len()).any(|position| {
            let id = self.control.watchers.rules[position];
            self.condition_holds(id) != (self.triggers[id].holding_since != Time::NEVER)
        })
    }

    fn has_flipped_by(&mut self, time: Time) -> bool {
        self.now = time;
        self.has_flipped()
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
        (watchers.fault_ended, watchers.recovered) = (None, None);
    }

    pub(super) fn await_recovery(&mut self) {
        (self.control.watchers.fault_ended, self.control.watchers.recovered) =
            (Some(self.now), None);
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
