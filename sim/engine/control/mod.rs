//! What stands outside the flow of items: faults, rules, meters and readings.

mod agenda;
mod billing;
mod census;
mod change;
mod deadlock;
mod effect;
mod finish;
mod observe;
mod ramp;
mod read;
mod recovery;
mod trigger;
mod watch;

pub(super) use effect::{Effect, Effects, Imposed};
pub(super) use trigger::Trigger;

use super::Engine;
use crate::kernel::Map;
pub(super) use crate::model::meter::Meter;
use crate::plan::Firing;
use crate::plan::{Field, History, Part};
use crate::units::{List, SourceId, Span, SupervisorId, Time};

pub struct Control {
    agenda: agenda::Agenda,
    observer: observe::Observer,
    watchers: watch::Watchers,
    recovery: recovery::Recovery,
    firings: Firing,
    active: Map<Firing, trigger::Active>,
    knobs: Map<(Part, Field), change::Knob>,
    history: History,
    /// About changes that could not be made just as they were written.
    warnings: Map<String, ()>,
    /// Parts whose keys or faults have changed at this instant.
    touched: Map<Part, ()>,
    pub supervisors: Map<Part, Vec<SupervisorId>>,
    /// When the first fault began or replica died.
    pub trouble: Time,
    time_to_detect: Option<Span>,
    /// When each source's oldest pending item was born, as the audit at the end of the run found.
    oldest: Option<List<SourceId, Time>>,
    pub progress: u64,
}

impl Default for Control {
    fn default() -> Self {
        Control {
            agenda: Default::default(),
            observer: Default::default(),
            watchers: Default::default(),
            recovery: Default::default(),
            firings: Firing::default(),
            active: Map::default(),
            knobs: Map::default(),
            history: History::default(),
            warnings: Map::default(),
            touched: Map::default(),
            supervisors: Map::default(),
            trouble: Time::NEVER,
            time_to_detect: None,
            oldest: None,
            progress: 0,
        }
    }
}

impl Engine<'_> {
    pub(super) fn next_control(&self) -> Time {
        self.control.observer.next_time().min(self.control.agenda.next_time())
    }

    /// Takes the readings due now, and then lets faults and rules act. No event is due before
    /// `quiet_until`.
    pub(super) fn run_control(&mut self, quiet_until: Time) {
        let is_predictable = !self.control.watchers.drifts;
        let quiet_until = quiet_until.min(self.control.agenda.next_time());
        self.observe(if is_predictable { quiet_until } else { self.now });
        if self.control.agenda.next_time() == self.now {
            self.run_agenda();
            self.sync_touched();
        }
    }

    /// Parts are synced once all have been changed, so a change undone at once has no effect.
    fn sync_touched(&mut self) {
        if self.control.touched.is_empty() {
            return;
        }
        let mut touched = std::mem::take(&mut self.control.touched);
        touched.sort_unstable_keys();
        touched.drain(..).for_each(|(part, ())| self.sync(part));
        self.control.touched = touched;
    }

    pub(super) fn next_firing(&mut self) -> Firing {
        self.control.firings.0 += 1;
        self.control.firings
    }
}
