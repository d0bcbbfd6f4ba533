//! Deaths that spread: from a host or supervisor to all in it, and from a child to its supervisor.

use crate::engine::System;
use crate::engine::effect::{Effect, Imposed};
use crate::engine::protocol::{Account, Death, ReplicaId};
use crate::plan::Part;
use crate::units::*;

impl System<'_> {
    /// Kills a replica, and holds that against its supervisor.
    pub(super) fn crash(&mut self, id: ReplicaId, death: Death) {
        if self.compute[id].is_alive() {
            self.kill_replica(id, death);
            self.tell_supervisor(Part::Worker(self.compute[id].worker()));
        }
    }

    /// Does nothing if the account's owner has died since it had `deaths`.
    pub(super) fn oom_kill(&mut self, account: Account, deaths: u32) {
        match account {
            _ if deaths != self.shared.deaths(account) => {}
            Account::Replica(replica) => self.crash(replica, Death::OutOfMemory),
            Account::Host(host) => _ = self.kill_group(Part::Host(host), Death::OutOfMemory),
        }
    }

    /// Kills something on behalf of a fault, and returns how many things died.
    pub(super) fn kill(&mut self, part: Part, replicas: u64) -> u64 {
        let (Part::Worker(_) | Part::Queue(_)) = part else {
            return self.kill_group(part, Death::Killed);
        };
        let deaths = self.kill_together(&[part], replicas, Death::Killed);
        (0..deaths).for_each(|_| self.tell_supervisor(part));
        deaths
    }

    /// Kills queues, and the first replicas of workers. Returns how many things died.
    fn kill_together(&mut self, parts: &[Part], replicas: u64, death: Death) -> u64 {
        let workers =
            parts.iter().filter_map(|&it| if let Part::Worker(id) = it { Some(id) } else { None });
        let victims =
            workers.flat_map(|id| self.compute[id].replicas().iter().take(replicas as usize));
        let victims: Vec<_> = victims.copied().filter(|&id| self.compute[id].is_alive()).collect();
        // None may start a run between their deaths.
        victims.iter().for_each(|&id| self.compute[id].halt());
        victims.iter().for_each(|&id| self.kill_replica(id, death));
        let present = parts.iter().filter(|&&part| self.cx.is_present(part));
        let queues: Vec<_> = present.filter_map(Part::queue).collect();
        queues.iter().for_each(|&id| self.kill_queue(id));
        (victims.len() + queues.len()) as u64
    }

    /// Takes down a host or supervisor and all in it until its restart, and returns how many things
    /// died.
    fn kill_group(&mut self, part: Part, death: Death) -> u64 {
        let firing = self.control.next_firing();
        let Some(members) = self.shared.begin_outage(&mut self.cx, part, death, firing) else {
            return 0;
        };
        self.add_effect(
            part,
            Imposed { firing, cause: None, replicas: UNLIMITED, effect: Effect::Down },
        );
        self.reach(part).into_iter().for_each(|part| self.reconfigure(part));
        let death = if death == Death::OutOfMemory { death } else { Death::Killed };
        let deaths = self.kill_together(&members, UNLIMITED, death);
        self.tell_supervisor(part);
        deaths.max(1)
    }

    pub(super) fn end_outage(&mut self, part: Part) {
        if let Some(firing) = self.shared.end_outage(&mut self.cx, part) {
            self.remove_effects(part, firing);
            self.reach(part).into_iter().rev().for_each(|part| self.reconfigure(part));
        }
    }

    fn tell_supervisor(&mut self, child: Part) {
        if let Some(id) = self.shared.note_child_death(&self.cx, child) {
            self.kill_group(Part::Supervisor(id), Death::Crashed);
        }
    }
}
