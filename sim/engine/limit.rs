//! Stops a run that would never end or would not fit in memory.

use super::context::Context;
use super::event::Action;
use super::{Item, Limits, ReplicaId, StageId};
use crate::kernel::Map;
use crate::plan::Part;
use crate::units::Bytes;
use crate::units::{Time, format};

/// All items and replicas together may make this many times the hops that one may.
const CROWD: u64 = 100;

/// The memory that a run may take for each item that `max_live` allows.
const BYTES_PER_ITEM: u64 = 40;

/// So many items or events take too little memory to be worth weighing.
const UNWEIGHED: u64 = 1 << 18;

/// Something that could go round and round while no time passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mover {
    Item(Item),
    Replica(ReplicaId),
    Part(Part),
}

/// Why a run was cut short.
#[derive(Clone, Debug)]
pub enum Stop {
    MaxEvents,
    /// With the part to blame, where that is known at once.
    MaxLive(Option<Part>),
    /// With the part to blame, where that is known at once.
    Memory(Option<Part>),
    Other(String),
}

#[derive(Clone, Debug, Default)]
pub struct Guard {
    pub limits: Limits,
    pub events: u64,
    pub stopped: Option<Stop>,
    /// With more live than this, the run is weighed again.
    weighed_for: u64,
    /// The count of events at which it is weighed again in any case.
    weighed_until: u64,
    /// The latest instant with a hop, and how many it has had.
    instant: Time,
    hops: u64,
    /// Kept only once `hops` is suspicious.
    by_mover: Map<Mover, u64>,
    cycle: Map<Part, ()>,
}

impl Guard {
    pub fn new(limits: Limits) -> Guard {
        Guard {
            limits,
            weighed_for: limits.max_live.min(UNWEIGHED),
            weighed_until: UNWEIGHED,
            ..Guard::default()
        }
    }

    /// Only a `max_live` above the default changes it.
    pub fn memory(&self) -> Bytes {
        Bytes(self.limits.max_live.max(Limits::default().max_live).saturating_mul(BYTES_PER_ITEM))
    }

    /// Whether enough has happened since it last said so.
    pub fn is_due_for_weighing(&mut self) -> bool {
        let is_due = self.events >= self.weighed_until;
        if is_due {
            self.weighed_until = self.events + UNWEIGHED;
        }
        is_due
    }
}

impl Context<'_> {
    #[inline(always)]
    pub fn is_stopped(&self) -> bool {
        self.guard.stopped.is_some()
    }

    #[cold]
    pub fn stop(&mut self, reason: Stop) {
        self.guard.stopped.get_or_insert(reason);
        self.defer(Action::Halt);
    }

    /// `None` if the run is past them.
    pub fn set_limits(&mut self, limits: Limits) -> Option<()> {
        (self.guard.limits, self.guard.weighed_for) =
            (limits, self.guard.weighed_for.min(limits.max_live));
        (self.guard.events < limits.max_events && self.ledger.live() <= limits.max_live)
            .then_some(())
    }

    /// For events outside the event loop, which counts its own.
    pub fn count_events(&mut self, events: u64) {
        self.guard.events += events;
        if self.guard.events > self.guard.limits.max_events {
            self.stop(Stop::MaxEvents);
        }
    }

    #[inline(always)]
    pub fn check_copies(&mut self) {
        self.check_live(self.ledger.copies());
    }

    #[inline(always)]
    pub fn check_live(&mut self, count: u64) {
        if count > self.guard.weighed_for {
            self.note_growth(count);
        }
    }

    #[cold]
    #[inline(never)]
    fn note_growth(&mut self, count: u64) {
        if count > self.guard.limits.max_live {
            return self.stop(Stop::MaxLive(None));
        }
        self.guard.weighed_for = (count + count / 16).min(self.guard.limits.max_live);
        self.schedule_weighing();
    }

    #[inline(always)]
    pub fn hop_item(&mut self, stage: StageId, at: Part) {
        if self.count_hop() {
            self.suspect_loop(Mover::Item(self.ledger[stage].item()), at);
        }
    }

    /// Counts a move that may take no time, and so could be part of an endless loop.
    pub fn hop(&mut self, mover: Mover, at: Part) {
        if self.count_hop() {
            self.suspect_loop(mover, at);
        }
    }

    /// Says whether this instant has had suspiciously many.
    #[inline(always)]
    fn count_hop(&mut self) -> bool {
        self.check_live(self.ledger.live());
        let guard = &mut self.guard;
        let same_instant = std::mem::replace(&mut guard.instant, self.now) == self.now;
        guard.hops = if same_instant { guard.hops + 1 } else { 1 };
        guard.hops > guard.limits.max_hops
    }

    #[cold]
    fn suspect_loop(&mut self, mover: Mover, at: Part) {
        let Guard { limits: Limits { max_hops: most, .. }, hops, .. } = self.guard;
        let Guard { by_mover, cycle, .. } = &mut self.guard;
        if hops == most + 1 {
            by_mover.clear();
            cycle.clear();
        }
        let count = by_mover.entry(mover).or_default();
        *count += 1;
        let left = most.saturating_sub(*count).min(most.saturating_mul(CROWD).saturating_sub(hops));
        // The cycle is named from the last hops alone.
        if left <= most / 100 {
            cycle.insert(at, ());
        }
        if left == 0 {
            let mut cycle: Vec<_> = cycle
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .map(|part| self.plan.path(self.front(part)))
                .collect();
            cycle.sort();
            cycle.dedup();
            self.stop(Stop::Other(format!(
                "a loop that takes no time, or a fan-out that keeps growing, made over {} hops at \
                 one instant, in the cycle through {}; give it some work, a backoff or a limit",
                format::count(most as f64),
                cycle.join(", ")
            )));
        }
    }
}
