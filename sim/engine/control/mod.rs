//! Faults, rules, deployments and autoscalers: when they act, and the values that they put in force.

mod agenda;
mod autoscaler;
mod firing;
mod ramp;
mod settings;
mod trigger;

use std::collections::{BTreeMap, BTreeSet};

use agenda::Agenda;
use autoscaler::Autoscaler;
use firing::Active;
pub use settings::KeyId;
use settings::Settings;
pub use trigger::{Trigger, Turn};

use super::index_by;
use super::setup::Setup;
use crate::kernel::Map;
use crate::kernel::Watched;
use crate::plan::{Firing, History, Part};
use crate::units::*;

#[derive(Clone)]
pub struct Control {
    triggers: Watched<TriggerId, Trigger>,
    agenda: Agenda,
    autoscalers: BTreeMap<WorkerId, Autoscaler>,
    /// When each of those next looks.
    looks: BTreeSet<(Time, WorkerId)>,
    /// How many have their `when` watched, and how many of those can change with time alone.
    watched: usize,
    drifting: usize,
    last_firing: Firing,
    /// The firings that will end, or are still ramping.
    active: Map<Firing, Active>,
    settings: Settings,
    /// Parts whose keys or faults have changed at this instant.
    touched: BTreeSet<Part>,
    /// About changes that could not be made just as they were written.
    warnings: Map<String, ()>,
}

index_by!(Control: TriggerId => triggers: Trigger);

impl Control {
    pub fn new(setup: &Setup) -> Control {
        Control {
            triggers: setup.plan.triggers.ids().map(|id| Trigger::new(setup, id)).collect(),
            agenda: Agenda::default(),
            autoscalers: BTreeMap::new(),
            looks: BTreeSet::new(),
            watched: 0,
            drifting: 0,
            last_firing: Firing::default(),
            active: Map::default(),
            settings: Settings::new(setup.plan),
            touched: BTreeSet::new(),
            warnings: Map::default(),
        }
    }

    pub fn next_time(&self) -> Time {
        self.agenda.next_time().min(self.looks.first().map_or(Time::NEVER, |&(due, _)| due))
    }

    pub fn next_firing(&mut self) -> Firing {
        self.last_firing.0 += 1;
        self.last_firing
    }

    pub fn watch_triggers(&mut self) {
        self.triggers.watch();
    }

    #[inline(always)]
    pub fn next_changed(&mut self) -> Option<TriggerId> {
        self.triggers.next_changed()
    }

    pub fn is_watching(&self) -> bool {
        self.watched > 0
    }

    /// Whether a watched condition can change between events.
    pub fn conditions_drift(&self) -> bool {
        self.drifting > 0
    }

    pub fn touch(&mut self, part: Part) {
        self.touched.insert(part);
    }

    pub fn touched(&self) -> impl Iterator<Item = Part> {
        self.touched.iter().copied()
    }

    /// The next part that is to be reconfigured.
    pub fn take_touched(&mut self) -> Option<Part> {
        self.touched.pop_first()
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.insert(warning, ());
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.keys().cloned()
    }

    pub fn history(&self) -> &History {
        &self.settings.history
    }
}
