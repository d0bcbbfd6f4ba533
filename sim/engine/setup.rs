//! What each part needs in order to be built: its keys, its draws and its timers.

use super::event::Event;
use crate::kernel::{Lane, Map, Phase, Site, Timer};
use crate::plan::{Part, Plan};

pub struct Setup<'a> {
    pub plan: &'a Plan,
    seed: u64,
    /// Each name's place in alphabetical order, which breaks ties in time.
    ranks: Map<(&'a str, &'static str), ()>,
}

impl<'a> Setup<'a> {
    pub fn new(plan: &'a Plan, seed: u64) -> Self {
        let names = plan.components().map(|part| plan.section_and_name(part));
        let mut ranks: Map<_, _> = names.map(|(section, name)| ((name, section), ())).collect();
        ranks.sort_unstable_keys();
        Setup { plan, seed, ranks }
    }

    pub fn site(&self, part: Part) -> Site {
        Site::new(self.seed, &self.plan.path(part))
    }

    pub fn rank(&self, part: Part) -> u32 {
        let (section, name) = self.plan.section_and_name(part);
        let place = self.ranks.get_index_of(&(name, section)).unwrap_or_default() as u32;
        // A component's own timers come before those of its sends and calls.
        2 * place + u32::from(matches!(part, Part::Route(_)))
    }

    pub fn timer(&self, part: Part, phase: Phase, event: Event) -> Timer<Event> {
        Timer::new(phase, self.rank(part), event)
    }

    pub fn lane<T: Copy>(&self, part: Part, phase: Phase, event: Event) -> Lane<T, Event> {
        Lane::new(self.timer(part, phase, event))
    }
}
