//! How long the system takes to come back after a fault.

use super::observe::Task;
use crate::engine::Engine;
use crate::plan::DeadLetter;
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
    /// Queues whose copies no item waits for.
    sidings: Option<Vec<QueueId>>,
}

/// The system as it was when the present trouble began.
#[derive(Clone, Copy)]
struct Usual {
    at: Time,
    load: u64,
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
        let load = self.copies_owed();
        let (most, recovery) = (self.ledger.live(), &mut self.control.recovery);
        let is_troubled = recovery.under_way > 0 || recovery.is_awaited();
        // A system that has only just started has no usual load.
        if !is_troubled || recovery.usual.is_none_or(|usual| usual.at == Time::ZERO) {
            recovery.usual = Some(Usual { at: self.now, load, relapse: 2 * most + 10 });
        }
        recovery.under_way += u64::from(will_end);
        (recovery.fault_ended, recovery.recovered) = (None, None);
    }

    /// A fault is over: it `has_ended`, or took no time.
    pub(super) fn await_recovery(&mut self, has_ended: bool) {
        let recovery = &mut self.control.recovery;
        recovery.under_way -= u64::from(has_ended);
        (recovery.fault_ended, recovery.recovered) = (Some(self.now), None);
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
        let (load, recovery) = (self.copies_owed(), &mut self.control.recovery);
        let (usual, ended) = recovery.usual.zip(recovery.fault_ended)?;
        if self.now != recovery.next_look {
            return None;
        }
        recovery.recovered.take_if(|_| load > usual.relapse && usual.at > Time::ZERO);
        recovery.next_look = self.now + (self.now - ended);
        Some(recovery.next_look).filter(|&next| next - ended <= usual.at - Time::ZERO)
    }

    fn is_back_to_usual(&mut self) -> bool {
        Some(self.copies_owed()) <= self.control.recovery.usual.map(|usual| usual.load)
            && self.workers.iter().all(|worker| worker.up >= worker.wanted)
            && self.hosts.iter().all(|host| !host.group.is_restarting())
    }

    /// The copies in the system, less those in optional queues and dead letters.
    fn copies_owed(&mut self) -> u64 {
        let sidings = self.control.recovery.sidings.get_or_insert_with(|| {
            let mut is_siding: List<QueueId, _> =
                self.queues.iter().map(|it| it.spec.optional).collect();
            for queue in self.queues.iter() {
                if let Some(DeadLetter::Queue(id)) = queue.spec.dead_letter {
                    is_siding[id] |= !self.queues[id].spec.redrive;
                }
            }
            is_siding.ids().filter(|&id| is_siding[id]).collect()
        });
        self.ledger.copies() - sidings.iter().map(|&id| self.queues[id].holding()).sum::<u64>()
    }

    /// Harm in the last twentieth of the time since the fault is taken to be still going on.
    pub(super) fn time_to_recover(&self) -> Option<Span> {
        let (ended, recovered) =
            self.control.recovery.fault_ended.zip(self.control.recovery.recovered)?;
        let last_harm = self.ledger.harm.last;
        let is_over = last_harm <= ended || (self.now - last_harm).0 > (self.now - ended).0 / 20;
        is_over.then(|| recovered.max(last_harm) - ended)
    }
}
