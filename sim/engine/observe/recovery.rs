//! How long trouble takes to be noticed, and the system to come back after a fault.

use super::{Observer, Reading, View};
use crate::engine::System;
use crate::model::ledger::ItemScope;
use crate::plan::{Origin, Part, Trigger};
use crate::units::*;

/// The first look for a relapse. Each of the others comes twice as long after the fault.
const FIRST_LOOK: Span = Span(1_000_000);

#[derive(Clone, Default)]
pub(super) struct Recovery {
    first_fault: Option<Time>,
    pub time_to_detect: Option<Span>,
    usual: Option<Usual>,
    /// Faults that have begun and will end.
    under_way: u64,
    /// When the latest fault ended, and when the load was then back to usual.
    fault_ended: Option<Time>,
    recovered: Option<Time>,
    next_look: Time,
    /// With a closed population: the ledger's digest when the fault ended. Such a load is the same
    /// whether or not anything moves, so some item must come to an end as well.
    stalled_at: Option<u64>,
}

/// The system as it was when the present trouble began.
#[derive(Clone, Copy)]
struct Usual {
    at: Time,
    pending: u64,
    /// A load well beyond any that had been seen.
    relapse: u64,
}

impl Observer {
    #[inline]
    pub fn awaits_recovery(&self) -> bool {
        self.recovery.fault_ended.is_some() && self.recovery.recovered.is_none()
    }

    /// A fault that begins before an earlier one has been got over is the same trouble.
    pub fn note_beginning(&mut self, System { cx, compute, .. }: &System, spec: &Trigger) {
        let is_troubled = self.recovery.under_way > 0 || self.awaits_recovery();
        let recovery = &mut self.recovery;
        if spec.origin != Origin::Fault {
            let trouble = recovery.first_fault.unwrap_or(Time::NEVER);
            let trouble = trouble.min(compute.first_death()).min(cx.ledger.harm.first);
            if !spec.when.is_empty() && trouble <= cx.now {
                recovery.time_to_detect.get_or_insert(cx.now - trouble);
            }
            return;
        }
        recovery.first_fault.get_or_insert(cx.now);
        // A system that has only just started has no usual load.
        if !is_troubled || recovery.usual.is_none_or(|usual| usual.at == Time::ZERO) {
            let (pending, relapse) = (cx.ledger.pending(), 2 * cx.ledger.live() + 10);
            recovery.usual = Some(Usual { at: cx.now, pending, relapse });
        }
        recovery.under_way += u64::from(spec.lasts.is_some());
        (recovery.fault_ended, recovery.recovered) = (None, None);
    }

    pub fn note_fault_ended(&mut self, system: &System) {
        self.recovery.under_way -= 1;
        self.await_recovery(system);
    }

    /// A fault has ended, or took no time.
    pub fn await_recovery(&mut self, System { cx, clients, .. }: &System) {
        let recovery = &mut self.recovery;
        if recovery.under_way > 0 {
            return;
        }
        (recovery.fault_ended, recovery.recovered) = (Some(cx.now), None);
        let is_closed =
            |id: SourceId| clients[id].spec().clients.is_some() && cx.is_present(Part::Source(id));
        recovery.stalled_at = cx.plan.sources.ids().any(is_closed).then_some(cx.ledger.digest);
        recovery.next_look = cx.now + FIRST_LOOK;
        self.add(self.recovery.next_look, Reading::Relapse);
    }

    #[inline(always)]
    pub fn look_for_recovery(&mut self, system: &System) {
        if self.awaits_recovery() && self.recovery.is_back_to_usual(system) {
            self.recovery.recovered = Some(system.cx.now);
        }
    }
}

impl Recovery {
    /// A backlog may build only once the fault is over, as after a cache is emptied. That is looked
    /// for over as long a time as the usual load was seen. Returns when to look again.
    pub fn look_for_relapse(&mut self, System { cx, .. }: &System) -> Option<Time> {
        let (usual, ended) =
            self.usual.zip(self.fault_ended).filter(|_| cx.now == self.next_look)?;
        self.recovered.take_if(|_| cx.ledger.pending() > usual.relapse && usual.at > Time::ZERO);
        self.next_look = cx.now + (cx.now - ended);
        Some(self.next_look).filter(|&next| next - ended <= usual.at - Time::ZERO)
    }

    fn is_back_to_usual(&self, System { cx, compute, shared, .. }: &System) -> bool {
        let pending = cx.ledger.pending();
        self.usual.is_some_and(|usual| pending <= usual.pending)
            && (pending == 0 || self.stalled_at != Some(cx.ledger.digest))
            && cx.plan.workers.ids().all(|id| compute[id].is_all_up())
            && cx.plan.hosts.ids().all(|id| !shared[id].is_restarting())
    }
}

impl View<'_, '_> {
    /// Harm in the last twentieth of the time since the fault is taken to be still going on, and a
    /// client that has waited for half that time to be stuck.
    pub(super) fn time_to_recover(&self) -> Option<Span> {
        let (recovery, ledger) = (&self.observer.recovery, &self.system.cx.ledger);
        let (ended, recovered) = recovery.fault_ended.zip(recovery.recovered)?;
        let last_harm = ledger.harm.last;
        let is_over = last_harm <= ended || (self.now - last_harm).0 > (self.now - ended).0 / 20;
        let is_stuck = recovery.stalled_at.is_some()
            && ledger.oldest_pending(ItemScope::All, None) < Time(ended.0.midpoint(self.now.0));
        (is_over && !is_stuck).then(|| recovered.max(last_harm) - ended)
    }
}
