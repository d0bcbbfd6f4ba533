//! Hosts and supervisors as things that take others down with them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Shared;
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::event::Event;
use crate::engine::limit::Mover;
use crate::engine::protocol::Death;
use crate::engine::setup::Setup;
use crate::kernel::{Lineage, Phase, Purpose, Site, Timer};
use crate::metric::MomentKind;
use crate::model::gauge::Occurrences;
use crate::plan::{self, Firing, Keyed, Part};
use crate::units::*;

#[derive(Clone)]
pub(super) struct Group {
    /// Its workers, and then its queues.
    members: Arc<[Part]>,
    site: Site,
    /// What holds its members down until it has restarted.
    outage: Option<Firing>,
    timer: Timer<Event>,
    /// By [`Death`].
    pub deaths: [Occurrences; 3],
}

impl Group {
    pub fn new(setup: &Setup, part: Part, members: &[Part], up: Event) -> Group {
        Group {
            members: members.into(),
            site: setup.site(part),
            outage: None,
            timer: setup.timer(part, Phase::Expiry, up),
            deaths: Default::default(),
        }
    }

    pub fn deaths(&self) -> u64 {
        self.deaths.iter().map(|deaths| deaths.count).sum()
    }

    pub fn is_restarting(&self) -> bool {
        self.outage.is_some()
    }
}

#[derive(Clone)]
pub struct Supervisor {
    spec: plan::Supervisor,
    group: Group,
    /// Itself and the supervisors under it, which all start over when it dies.
    tree: Vec<SupervisorId>,
    /// Deaths among its children within the window.
    recent: VecDeque<Time>,
    child_deaths: u64,
}

impl Supervisor {
    pub(super) fn new(setup: &Setup, id: SupervisorId) -> Supervisor {
        let (mut tree, mut members, mut visited) = (vec![id], Vec::new(), 0);
        while let Some(&next) = tree.get(visited) {
            for &child in setup.plan.supervisors[next].children.iter() {
                if let Part::Supervisor(inner) = child {
                    tree.push(inner)
                } else {
                    members.push(child)
                }
            }
            visited += 1;
        }
        members.sort_by_key(|part| part.queue().is_some());
        Supervisor {
            spec: setup.plan.supervisors[id].clone(),
            group: Group::new(setup, Part::Supervisor(id), &members, Event::SupervisorUp(id)),
            tree,
            recent: VecDeque::new(),
            child_deaths: 0,
        }
    }

    pub fn keys(&mut self) -> &mut dyn Keyed {
        &mut self.spec
    }

    pub fn restarts(&self) -> u64 {
        self.group.deaths()
    }

    pub fn child_deaths(&self) -> u64 {
        self.child_deaths
    }

    pub fn moments(&self) -> Vec<(MomentKind, Occurrences)> {
        use MomentKind::*;
        [OutOfMemory, GaveUp, Killed].into_iter().zip(self.group.deaths).collect()
    }
}

impl Shared {
    /// The workers and queues in a host or a supervisor. Any other part has none.
    pub fn members(&self, part: Part) -> Arc<[Part]> {
        match part {
            Part::Host(id) => Arc::clone(&self.hosts[id].group.members),
            Part::Supervisor(id) => Arc::clone(&self.supervisors[id].group.members),
            _ => Arc::default(),
        }
    }

    fn group(&mut self, part: Part) -> Option<(&mut Group, &Dist)> {
        match part {
            Part::Host(id) => Some(&mut self.hosts[id]).map(|it| (&mut it.group, &it.spec.restart)),
            Part::Supervisor(id) => {
                Some(&mut self.supervisors[id]).map(|it| (&mut it.group, &it.spec.restart))
            }
            _ => None,
        }
    }

    /// Takes a host or supervisor down until its restart, and returns the members that are to die
    /// with it. `None` if it is down already, or absent.
    pub fn begin_outage(
        &mut self,
        cx: &mut Context,
        part: Part,
        death: Death,
        firing: Firing,
    ) -> Option<Arc<[Part]>> {
        let (group, restart) =
            self.group(part).filter(|it| !it.0.is_restarting() && cx.is_present(part))?;
        let downtime = group.site.draw(Purpose::Delay, Lineage::nth(group.deaths())).span(restart);
        group.outage = Some(firing);
        group.deaths[death as usize].note(cx.now);
        cx.calendar.set(&mut group.timer, cx.now + downtime);
        if let Part::Supervisor(id) = part {
            for inner in self.supervisors[id].tree.clone() {
                self.supervisors[inner].recent.clear();
            }
        }
        let out_of_memory = death == Death::OutOfMemory;
        cx.trace_part(part, TraceEvent::Died { replica: None, out_of_memory });
        cx.hop(Mover::Part(part), part);
        Some(self.members(part))
    }

    /// Returns the firing that held its members down.
    pub fn end_outage(&mut self, cx: &mut Context, part: Part) -> Option<Firing> {
        let firing = self.group(part)?.0.outage.take()?;
        cx.trace_part(part, TraceEvent::Up { replica: None });
        Some(firing)
    }

    /// Counts a child's death, and returns its supervisor if that now gives up.
    pub fn note_child_death(&mut self, cx: &Context, child: Part) -> Option<SupervisorId> {
        let &id =
            self.supervisor_of.get(&child).filter(|&&id| cx.is_present(Part::Supervisor(id)))?;
        let Supervisor { spec, group, recent, child_deaths, .. } = &mut self.supervisors[id];
        *child_deaths += 1;
        if !spec.enabled || spec.max_restarts == UNLIMITED || group.is_restarting() {
            return None;
        }
        while recent.pop_front_if(|died| *died + spec.window < cx.now).is_some() {}
        recent.push_back(cx.now);
        (recent.len() as u64 > spec.max_restarts).then_some(id)
    }
}
