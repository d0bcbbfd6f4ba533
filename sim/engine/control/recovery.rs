//! How long the system takes to come back after a fault.

use super::observe::Task;
use crate::engine::Engine;
use crate::model::ledger::Cover;
use crate::units::*;

/// The first look for a relapse. Each of the others comes twice as long after the fault.
const FIRST_LOOK: Span = Span(1_000_000);

#[derive(Default)]
pub struct Recovery {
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

impl Recovery {
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.fault_ended.is_some() && self.recovered.is_none()
    }
}

impl Engine<'_> {
    /// A fault begins. If an earlier one has not been got over, they are one trouble.
    pub(super) fn note_fault(&mut self, will_end: bool) {
        let pending = self.ledger.pending();
        let (most, recovery) = (self.ledger.live(), &mut self.control.recovery);
        let is_troubled = recovery.under_way > 0 || recovery.is_awaited();
        // A system that has only just started has no usual load.
        if !is_troubled || recovery.usual.is_none_or(|usual| usual.at == Time::ZERO) {
            recovery.usual = Some(Usual { at: self.now, pending, relapse: 2 * most + 10 });
        }
        recovery.under_way += u64::from(will_end);
        (recovery.fault_ended, recovery.recovered) = (None, None);
    }

    /// A fault is over: it `has_ended`, or took no time.
    pub(super) fn await_recovery(&mut self, has_ended: bool) {
        let recovery = &mut self.control.recovery;
        recovery.under_way -= u64::from(has_ended);
        if recovery.under_way > 0 {
            return;
        }
        (recovery.fault_ended, recovery.recovered) = (Some(self.now), None);
        let mut closed = self.sources.entries().filter(|(_, it)| it.spec.clients.is_some());
        let is_closed = closed.any(|(id, _)| !self.absent.contains(&crate::plan::Part::Source(id)));
        recovery.stalled_at = is_closed.then_some(self.ledger.digest);
        recovery.next_look = self.now + FIRST_LOOK;
        self.control.observer.add(recovery.next_look, Task::Relapse);
    }

    #[inline(always)]
    pub(super) fn look_for_recovery(&mut self) {
        if self.control.recovery.is_awaited() && self.is_back_to_usual() {
            self.control.recovery.recovered = Some(self.now);
        }
    }

    /// A backlog may build only once the fault is over, as after a cache is emptied. That is looked
    /// for over as long a time as the usual load was seen. Returns when to look again.
    pub(super) fn look_for_relapse(&mut self) -> Option<Time> {
        let (pending, recovery) = (self.ledger.pending(), &mut self.control.recovery);
        let (usual, ended) = recovery.usual.zip(recovery.fault_ended)?;
        if self.now != recovery.next_look {
            return None;
        }
        recovery.recovered.take_if(|_| pending > usual.relapse && usual.at > Time::ZERO);
        recovery.next_look = self.now + (self.now - ended);
        Some(recovery.next_look).filter(|&next| next - ended <= usual.at - Time::ZERO)
    }

    fn is_back_to_usual(&self) -> bool {
        let (recovery, pending) = (&self.control.recovery, self.ledger.pending());
        recovery.usual.is_some_and(|usual| pending <= usual.pending)
            && (pending == 0 || recovery.stalled_at != Some(self.ledger.digest))
            && self.workers.iter().all(|worker| worker.up >= worker.wanted)
            && self.hosts.iter().all(|host| !host.group.is_restarting())
    }

    /// Harm in the last twentieth of the time since the fault is taken to be still going on, and a
    /// client that has waited for half that time to be stuck.
    pub(super) fn time_to_recover(&mut self) -> Option<Span> {
        let (ended, recovered) =
            self.control.recovery.fault_ended.zip(self.control.recovery.recovered)?;
        let last_harm = self.ledger.harm.last;
        let is_over = last_harm <= ended || (self.now - last_harm).0 > (self.now - ended).0 / 20;
        let is_stuck = self.control.recovery.stalled_at.is_some()
            && self.ledger.oldest_pending(Cover::All, None) < Time(ended.0.midpoint(self.now.0));
        (is_over && !is_stuck).then(|| recovered.max(last_harm) - ended)
    }
}
