//! Hosts and supervisors: things that take others down with them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Account, Blocker, Death};
use crate::engine::clock::{Action, Event};
use crate::engine::control::{Effect, Effects, Imposed};
use crate::engine::limit::Hopper;
use crate::engine::{Engine, Happening, Setup};
use crate::kernel::{Epoch, Lineage, Map, Phase, Purpose, Site, Timer};
use crate::model::backlog::RequestId;
use crate::model::gauge::{Gauge, Occurrences, Peak};
use crate::model::memory::Memory;
use crate::plan::Firing;
use crate::plan::{self, AtLimit, Part};
use crate::units::*;

pub struct Group {
    /// Its workers, and then its queues.
    pub members: Arc<[Part]>,
    site: Site,
    /// What holds its members down until it has restarted.
    outage: Option<Firing>,
    timer: Timer<Event>,
    /// By [`Death`].
    pub deaths: [Occurrences; 3],
}

impl Group {
    fn new(setup: &Setup, part: Part, up: Event) -> Group {
        Group {
            members: Arc::new([]),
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

pub struct Host {
    pub spec: plan::Host,
    pub effects: Effects,
    pub group: Group,
    pub memory: Memory,
    pub memory_peak: Peak,
    /// These two are as last synced.
    base_memory: Bytes,
    limit: Bytes,
    /// While it is full: the hosts that it blocks.
    alarm: Option<Arc<[Part]>>,
    /// How many alarms block it.
    alarms: u64,
    pub blocked_time: Gauge,
    pub blocks: Occurrences,
    pub unblocks: Occurrences,
    pub blocked: VecDeque<(RequestId, Epoch)>,
}

impl Host {
    pub fn new(setup: &Setup, id: HostId) -> Host {
        Host {
            spec: setup.plan.hosts[id].clone(),
            effects: Effects::default(),
            group: Group::new(setup, Part::Host(id), Event::HostUp(id)),
            memory: Memory::default(),
            memory_peak: Peak::default(),
            base_memory: Bytes::ZERO,
            limit: Bytes::UNLIMITED,
            alarm: None,
            alarms: 0,
            blocked_time: Gauge::default(),
            blocks: Occurrences::default(),
            unblocks: Occurrences::default(),
            blocked: VecDeque::new(),
        }
    }

    fn blocks(&self, own: HostId) -> Arc<[Part]> {
        self.spec.blocks.clone().unwrap_or_else(|| Arc::new([Part::Host(own)]))
    }

    pub fn has_alarm(&self) -> bool {
        self.alarm.is_some()
    }

    pub fn is_blocked(&self) -> bool {
        self.alarms > 0
    }

    pub fn stalls_connections(&self) -> bool {
        let stalls = [Effect::Down, Effect::Cut, Effect::Frozen];
        self.is_blocked() || stalls.into_iter().any(|effect| self.effects.has(effect))
    }
}

pub struct Supervisor {
    pub spec: plan::Supervisor,
    pub group: Group,
    /// Itself and the supervisors under it, which all start over when it dies.
    tree: Arc<[SupervisorId]>,
    /// Deaths among its children within the window.
    recent: VecDeque<Time>,
    pub child_deaths: u64,
}

impl Supervisor {
    pub fn new(setup: &Setup, id: SupervisorId) -> Supervisor {
        Supervisor {
            spec: setup.plan.supervisors[id].clone(),
            group: Group::new(setup, Part::Supervisor(id), Event::SupervisorUp(id)),
            tree: Arc::new([]),
            recent: VecDeque::new(),
            child_deaths: 0,
        }
    }
}

impl Engine<'_> {
    pub(in crate::engine) fn gather_groups(&mut self) {
        let mut residents: Map<HostId, Vec<Part>> = Map::default();
        let workers = self.plan.workers.entries().map(|(id, it)| (it.host, Part::Worker(id)));
        let queues = self.plan.queues.entries().map(|(id, it)| (it.host, Part::Queue(id)));
        for (host, part) in workers.chain(queues) {
            host.inspect(|&host| residents.entry(host).or_default().push(part));
        }
        for (host, members) in residents {
            self.hosts[host].group.members = members.into();
        }
        for (id, supervisor) in self.plan.supervisors.entries() {
            let mut tree: Map<Part, ()> = supervisor.children.iter().map(|&it| (it, ())).collect();
            for &child in tree.keys() {
                self.control.supervisors.entry(child).or_default().push(id);
            }
            let (mut supervisors, mut visited) = (vec![id], 0);
            while let Some((&part, _)) = tree.get_index(visited) {
                if let Part::Supervisor(inner) = part {
                    supervisors.push(inner);
                    tree.extend(self.plan.supervisors[inner].children.iter().map(|&it| (it, ())));
                }
                visited += 1;
            }
            let workers = tree.keys().filter(|part| matches!(part, Part::Worker(_)));
            let queues = tree.keys().filter(|part| matches!(part, Part::Queue(_)));
            self.supervisors[id].group.members = workers.chain(queues).copied().collect();
            self.supervisors[id].tree = supervisors.into();
        }
    }

    pub(in crate::engine) fn group(&mut self, part: Part) -> Option<&mut Group> {
        match part {
            Part::Host(id) => Some(&mut self.hosts[id].group),
            Part::Supervisor(id) => Some(&mut self.supervisors[id].group),
            _ => None,
        }
    }

    pub(in crate::engine) fn sync_host(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        let base = host.spec.base_memory;
        let before = std::mem::replace(&mut host.base_memory, base);
        // What survived a kill may be over the limit still; only a new limit kills again.
        let kills = host.spec.enabled && host.spec.at_limit == AtLimit::Kill;
        let limit = if kills { host.spec.memory } else { Bytes::UNLIMITED };
        let is_tighter = std::mem::replace(&mut host.limit, limit) > limit;
        if host.spec.at_limit == AtLimit::Kill || host.alarm != Some(host.blocks(id)) {
            self.set_alarm(id, false);
        }
        self.change_account(Account::Host(id), false, |it| it.exchange(before, base));
        self.review(Account::Host(id), is_tighter || base > before);
        self.defer(Action::Unblock(Blocker::Host(id)));
    }

    pub(super) fn set_alarm(&mut self, id: HostId, is_on: bool) {
        let host = &mut self.hosts[id];
        if host.alarm.is_some() == is_on {
            return;
        }
        let targets = host.alarm.take().unwrap_or_else(|| host.blocks(id));
        for target in targets.iter() {
            let Part::Host(target) = *target else { continue };
            let host = &mut self.hosts[target];
            host.alarms = if is_on { host.alarms + 1 } else { host.alarms - 1 };
            if host.alarms == u64::from(is_on) {
                host.blocked_time.set(self.now, host.alarms);
                if is_on { &mut host.blocks } else { &mut host.unblocks }.note(self.now);
                self.defer(Action::Unblock(Blocker::Host(target)));
            }
        }
        self.hosts[id].alarm = is_on.then_some(targets);
    }

    /// Kills something on behalf of a fault, and returns how many things died.
    pub(in crate::engine) fn kill(&mut self, part: Part, replicas: u64) -> u64 {
        self.halt_replicas(part, replicas);
        let deaths = match part {
            Part::Worker(_) | Part::Queue(_) => self.kill_member(part, replicas, Death::Killed),
            _ => return self.kill_group(part, Death::Killed),
        };
        (0..deaths).for_each(|_| self.blame(part));
        deaths
    }

    /// Replicas that die together start nothing between their deaths.
    fn halt_replicas(&mut self, part: Part, count: u64) {
        let Part::Worker(id) = part else { return };
        for &replica in self.workers[id].replicas.iter().take(count as usize) {
            let replica = &mut self.replicas[replica];
            (replica.room, replica.routine_room, replica.width) = (0, 0, 0);
        }
    }

    fn kill_member(&mut self, part: Part, replicas: u64, death: Death) -> u64 {
        match part {
            _ if self.absent.contains(&part) => 0,
            Part::Worker(id) => {
                let count = self.workers[id].replicas.len().min(replicas as usize);
                let kill =
                    |&index: &usize| self.kill_replica(self.workers[id].replicas[index], death);
                (0..count).filter(kill).count() as u64
            }
            Part::Queue(id) => {
                self.kill_queue(id);
                1
            }
            _ => 0,
        }
    }

    /// Takes down a host or supervisor and all in it until its restart, and returns how many things
    /// died.
    pub(super) fn kill_group(&mut self, part: Part, death: Death) -> u64 {
        let restart = match part {
            _ if self.absent.contains(&part) => return 0,
            Part::Host(id) => self.hosts[id].spec.restart.clone(),
            Part::Supervisor(id) => self.supervisors[id].spec.restart.clone(),
            _ => return 0,
        };
        let (now, firing) = (self.now, self.next_firing());
        let Some(group) = self.group(part).filter(|group| group.outage.is_none()) else { return 0 };
        let downtime = group.site.draw(Purpose::Delay, Lineage::nth(group.deaths())).span(&restart);
        group.outage = Some(firing);
        group.deaths[death as usize].note(now);
        let members = Arc::clone(&group.members);
        match part {
            Part::Host(id) => self.calendar.set(&mut self.hosts[id].group.timer, now + downtime),
            Part::Supervisor(id) => {
                for inner in Arc::clone(&self.supervisors[id].tree).iter() {
                    self.supervisors[*inner].recent.clear();
                }
                self.calendar.set(&mut self.supervisors[id].group.timer, now + downtime);
            }
            _ => {}
        }
        self.trace_part(
            part,
            Happening::Died { replica: None, out_of_memory: death == Death::OutOfMemory },
        );
        self.hop(Hopper::Part(part), part);
        self.impose(
            part,
            Imposed { firing, trigger: None, replicas: UNLIMITED, effect: Effect::Down },
        );
        let death = if death == Death::OutOfMemory { death } else { Death::Killed };
        members.iter().for_each(|&it| self.halt_replicas(it, UNLIMITED));
        let deaths: u64 = members.iter().map(|&it| self.kill_member(it, UNLIMITED, death)).sum();
        self.blame(part);
        deaths.max(1)
    }

    pub(in crate::engine) fn end_outage(&mut self, part: Part) {
        if let Some(firing) = self.group(part).and_then(|group| group.outage.take()) {
            self.trace_part(part, Happening::Up { replica: None });
            self.lift(part, firing);
        }
    }

    /// Counts a child's death against its supervisors.
    pub(super) fn blame(&mut self, child: Part) {
        for id in self.control.supervisors.get(&child).cloned().unwrap_or_default() {
            if self.absent.contains(&Part::Supervisor(id)) {
                continue;
            }
            let Supervisor { spec, group, recent, child_deaths, .. } = &mut self.supervisors[id];
            *child_deaths += 1;
            if !spec.enabled || spec.max_restarts == UNLIMITED || group.is_restarting() {
                continue;
            }
            while recent.pop_front_if(|died| *died + spec.window < self.now).is_some() {}
            recent.push_back(self.now);
            if recent.len() as u64 > spec.max_restarts {
                self.kill_group(Part::Supervisor(id), Death::Crashed);
            }
        }
    }
}
