//! Charges memory to replicas and hosts, and acts at their limits.

use super::transfer::Milestone;
use super::{Death, ReplicaId, SlotId};
use crate::engine::clock::Action;
use crate::engine::{Engine, StageId};
use crate::model::memory::Memory;
use crate::model::pipe::{self, Volume};
use crate::plan::{AtLimit, Part};
use crate::units::*;

/// Something with a memory limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    Replica(ReplicaId),
    Host(HostId),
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
        let host = self.workers[self.replicas[id].worker].spec.host.map(Account::Host);
        for account in [Account::Replica(id)].into_iter().chain(host) {
            self.change_account(account, grows, &change);
        }
    }

    pub(super) fn charge_queue(&mut self, id: QueueId, stage: StageId) {
        let spec = &self.queues[id].spec;
        let bytes = self.ledger[stage].size + spec.overhead;
        if let Some(host) = spec.host {
            self.change_account(Account::Host(host), true, |memory| memory.charge(bytes));
        }
    }

    pub(super) fn refund_queue(&mut self, id: QueueId, stage: StageId) {
        let spec = &self.queues[id].spec;
        let bytes = self.ledger[stage].size + spec.overhead;
        if let Some(host) = spec.host {
            self.change_account(Account::Host(host), false, |memory| memory.refund(bytes));
        }
    }

    pub(super) fn change_account(
        &mut self,
        account: Account,
        grows: bool,
        change: impl Fn(&mut Memory),
    ) {
        if self.memory(account).is_growing() {
            self.note_memory_peak(account);
        }
        change(self.memory(account));
        self.review(account, grows);
    }

    /// Acts if the account is past its limit, and otherwise marks when its buffers will be.
    pub(super) fn review(&mut self, account: Account, has_grown: bool) {
        let (used, limit) = (self.note_memory_peak(account), self.limit(account));
        let mut allowance = limit.and_then(|limit| self.memory(account).allowance(used, limit));
        match account {
            Account::Host(host) if self.hosts[host].spec.at_limit == AtLimit::Block => {
                self.set_alarm(host, limit.is_some_and(|limit| used >= pipe::volume(limit)));
                allowance = allowance.filter(|&allowance| allowance > 0);
            }
            _ if has_grown && limit.is_some_and(|limit| pipe::bytes(used) > limit) => {
                self.doom(account)
            }
            _ => {}
        }
        self.mark_growth(account, allowance);
    }

    fn mark_growth(&mut self, account: Account, allowance: Option<Volume>) {
        let now = self.now;
        for position in 0..self.memory(account).growth.len() {
            let growth = &mut self.memory(account).growth[position];
            let (pipe_id, old, is_growing) = (growth.pipe, growth.mark.take(), growth.is_growing());
            let allowance = allowance.filter(|_| is_growing);
            if old.is_none() && allowance.is_none() {
                continue;
            }
            let pipe = self.pipe(pipe_id);
            let (volume, what) = (pipe.volume(now), Milestone::MemoryLimit(account));
            old.inspect(|&mark| pipe.unmark(mark));
            let mark = allowance.map(|more| pipe.mark(volume + more, true, what));
            self.memory(account).growth[position].mark = mark;
            self.arm_pipe(pipe_id);
        }
    }

    /// A buffer has used up its allowance, and is still growing.
    pub(super) fn reach_limit(&mut self, account: Account) {
        let is_full = self.limit(account).is_some_and(|it| self.used(account) >= pipe::volume(it));
        let blocks =
            matches!(account, Account::Host(id) if self.hosts[id].spec.at_limit == AtLimit::Block);
        if is_full && !blocks {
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

    fn limit(&self, account: Account) -> Option<Bytes> {
        let limit = match account {
            Account::Replica(replica) => self.workers[self.replicas[replica].worker].spec.memory,
            Account::Host(host) if self.hosts[host].spec.enabled => self.hosts[host].spec.memory,
            Account::Host(_) => Bytes::UNLIMITED,
        };
        (limit != Bytes::UNLIMITED).then_some(limit)
    }

    fn memory(&mut self, account: Account) -> &mut Memory {
        match account {
            Account::Replica(replica) => &mut self.replicas[replica].memory,
            Account::Host(host) => &mut self.hosts[host].memory,
        }
    }

    pub(super) fn used(&self, account: Account) -> Volume {
        let memory = match account {
            Account::Replica(replica) => &self.replicas[replica].memory,
            Account::Host(host) => &self.hosts[host].memory,
        };
        memory.used(|(link, direction)| self.links[link].pipes[direction as usize].volume(self.now))
    }

    /// The memory in use. What is killed at its limit never gets any further.
    pub(in crate::engine) fn memory_level(&self, account: Account) -> Bytes {
        self.clamp_memory(account, self.used(account))
    }

    fn clamp_memory(&self, account: Account, used: Volume) -> Bytes {
        let blocks =
            matches!(account, Account::Host(id) if self.hosts[id].spec.at_limit == AtLimit::Block);
        pipe::bytes(used).min(self.limit(account).filter(|_| !blocks).unwrap_or(Bytes::UNLIMITED))
    }

    fn note_memory_peak(&mut self, account: Account) -> Volume {
        let used = self.used(account);
        let Bytes(level) = self.clamp_memory(account, used);
        match account {
            Account::Replica(id) => {
                self.workers[self.replicas[id].worker].counts.memory_peak.note(level)
            }
            Account::Host(id) => self.hosts[id].memory_peak.note(level),
        }
        used
    }
}
