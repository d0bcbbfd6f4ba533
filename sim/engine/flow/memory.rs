//! Charges memory to replicas and hosts, and acts at their limits.

use super::transfer::Milestone;
use super::{Death, Link, ReplicaId, SlotId};
use crate::engine::clock::Action;
use crate::engine::{Engine, StageId};
use crate::model::gauge::Peak;
use crate::model::memory::{Limit, Memory};
use crate::model::pipe::{self, Volume};
use crate::plan::{AtLimit, Part};
use crate::units::*;

/// Something with a memory limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    Replica(ReplicaId),
    Host(HostId),
}

/// An account's memory, with all that is needed to judge it.
struct Books<'a> {
    memory: &'a mut Memory,
    peak: &'a mut Peak,
    limit: Limit,
    links: &'a List<LinkId, Link>,
    now: Time,
}

impl Books<'_> {
    /// Finds the memory in use, and notes it if it is a peak.
    #[inline(always)]
    fn measure(&mut self) -> Volume {
        let used = used(self.memory, self.links, self.now);
        self.peak.note(self.limit.clamp(pipe::bytes(used)).0);
        used
    }
}

#[inline(always)]
fn used(memory: &Memory, links: &List<LinkId, Link>, now: Time) -> Volume {
    memory.used(|(link, direction)| links[link].pipes[direction as usize].volume(now))
}

impl Engine<'_> {
    pub(super) fn hold_memory(&mut self, id: SlotId, bytes: Bytes) {
        let slot = &mut self.slots[id];
        let bytes = Bytes(bytes.0.min(u64::MAX - slot.memory.0));
        slot.memory = slot.memory + bytes;
        self.change_memory(self.slots[id].replica, true, |memory| memory.charge(bytes));
    }

    pub(super) fn release_memory(&mut self, id: SlotId) {
        let bytes = std::mem::take(&mut self.slots[id].memory);
        if bytes > Bytes::ZERO {
            self.change_memory(self.slots[id].replica, false, |memory| memory.refund(bytes));
        }
    }

    pub(super) fn set_base_memory(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let base = self.workers[replica.worker].spec.base_memory;
        let base = if replica.is_alive() { base } else { Bytes::ZERO };
        let before = std::mem::replace(&mut replica.base_memory, base);
        if base != before {
            self.change_memory(id, base > before, |memory| memory.exchange(before, base));
        }
    }

    /// Makes the same change to a replica's memory and to its host's.
    pub(super) fn change_memory(
        &mut self,
        id: ReplicaId,
        grows: bool,
        change: impl Fn(&mut Memory),
    ) {
        self.change_account(Account::Replica(id), grows, &change);
        if let Some(host) = self.workers[self.replicas[id].worker].spec.host {
            self.change_account(Account::Host(host), grows, &change);
        }
    }

    #[inline(always)]
    pub(super) fn charge_queue(&mut self, id: QueueId, stage: StageId) {
        let spec = &self.queues[id].spec;
        if let Some(host) = spec.host {
            let bytes = self.ledger[stage].size + spec.overhead;
            self.change_account(Account::Host(host), true, |memory| memory.charge(bytes));
        }
    }

    #[inline(always)]
    pub(super) fn refund_queue(&mut self, id: QueueId, stage: StageId) {
        let spec = &self.queues[id].spec;
        if let Some(host) = spec.host {
            let bytes = self.ledger[stage].size + spec.overhead;
            self.change_account(Account::Host(host), false, |memory| memory.refund(bytes));
        }
    }

    #[inline(always)]
    pub(super) fn change_account(
        &mut self,
        account: Account,
        grows: bool,
        change: impl Fn(&mut Memory),
    ) {
        let mut books = self.books(account);
        let before = books.memory.steady_below(books.limit.bytes);
        if books.memory.is_growing() {
            books.measure();
        }
        change(books.memory);
        match before.and(books.memory.steady_below(books.limit.bytes)) {
            Some(Bytes(level)) => books.peak.note(level),
            None => self.review(account, grows),
        }
    }

    /// Acts if the account is past its limit, and otherwise marks when its buffers will be.
    #[inline(never)]
    pub(super) fn review(&mut self, account: Account, has_grown: bool) {
        let mut books = self.books(account);
        let (used, limit) = (books.measure(), books.limit);
        let mut allowance = books.memory.allowance(used, limit.bytes);
        let is_marked = books.memory.growth.iter().any(|growth| growth.mark.is_some());
        match account {
            Account::Host(host) if limit.blocks => {
                self.set_alarm(host, limit.is_reached(used));
                allowance = allowance.filter(|&allowance| allowance > 0);
            }
            _ if has_grown && pipe::bytes(used) > limit.bytes => self.doom(account),
            _ => {}
        }
        if is_marked || allowance.is_some() {
            self.mark_growth(account, allowance);
        }
    }

    fn mark_growth(&mut self, account: Account, allowance: Option<Volume>) {
        let now = self.now;
        for position in 0..self.books(account).memory.growth.len() {
            let growth = &mut self.books(account).memory.growth[position];
            let (pipe_id, old, is_growing) = (growth.pipe, growth.mark.take(), growth.is_growing());
            let allowance = allowance.filter(|_| is_growing);
            if old.is_none() && allowance.is_none() {
                continue;
            }
            let pipe = self.pipe(pipe_id);
            let (volume, what) = (pipe.volume(now), Milestone::MemoryLimit(account));
            old.inspect(|&mark| pipe.marks.remove(mark));
            let mark = allowance.map(|more| pipe.marks.add(volume + more, true, what));
            self.books(account).memory.growth[position].mark = mark;
            self.arm_pipe(pipe_id);
        }
    }

    /// A buffer has used up its allowance, and is still growing.
    pub(super) fn reach_limit(&mut self, account: Account) {
        let limit = self.limit(account);
        if limit.is_reached(self.used(account)) && !limit.blocks {
            self.doom(account);
        } else {
            self.review(account, false);
        }
    }

    /// The kill comes before anything else that is waiting to happen.
    fn doom(&mut self, account: Account) {
        self.deferred.push_front(Action::OutOfMemory(account, self.deaths(account)));
    }

    pub(in crate::engine) fn out_of_memory(&mut self, account: Account, deaths: u32) {
        match account {
            _ if deaths != self.deaths(account) => {}
            Account::Replica(replica) => self.crash(replica, Death::OutOfMemory),
            Account::Host(host) => _ = self.kill_group(Part::Host(host), Death::OutOfMemory),
        }
    }

    fn deaths(&self, account: Account) -> u32 {
        match account {
            Account::Replica(replica) => self.replicas[replica].deaths,
            Account::Host(host) => self.hosts[host].group.deaths() as u32,
        }
    }

    #[inline(always)]
    fn limit(&self, account: Account) -> Limit {
        match account {
            Account::Replica(id) => {
                Limit { bytes: self.workers[self.replicas[id].worker].spec.memory, blocks: false }
            }
            Account::Host(id) => {
                let spec = &self.hosts[id].spec;
                let bytes = if spec.enabled { spec.memory } else { Bytes::UNLIMITED };
                Limit { bytes, blocks: spec.at_limit == AtLimit::Block }
            }
        }
    }

    #[inline(always)]
    fn books(&mut self, account: Account) -> Books<'_> {
        let limit = self.limit(account);
        let (memory, peak) = match account {
            Account::Replica(id) => {
                let replica = &mut self.replicas[id];
                (&mut replica.memory, &mut self.workers[replica.worker].counts.memory_peak)
            }
            Account::Host(id) => {
                let host = &mut self.hosts[id];
                (&mut host.memory, &mut host.memory_peak)
            }
        };
        Books { memory, peak, limit, links: &self.links, now: self.now }
    }

    pub(super) fn used(&self, account: Account) -> Volume {
        let memory = match account {
            Account::Replica(replica) => &self.replicas[replica].memory,
            Account::Host(host) => &self.hosts[host].memory,
        };
        used(memory, &self.links, self.now)
    }

    pub(in crate::engine) fn memory_level(&self, account: Account) -> Bytes {
        self.limit(account).clamp(pipe::bytes(self.used(account)))
    }
}
