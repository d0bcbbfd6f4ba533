//! Charges memory to replicas and hosts, and acts at their limits.

use super::link::Milestone;
use super::{Link, Shared};
use crate::engine::context::Context;
use crate::engine::protocol::{Account, ReplicaId};
use crate::model::gauge::Peak;
use crate::model::memory::{Limit, Memory};
use crate::model::pipe::{self, Volume};
use crate::plan;
use crate::units::*;

/// What a worker's replicas have in common.
#[derive(Clone)]
pub(super) struct WorkerMemory {
    limit: Bytes,
    host: Option<HostId>,
    peak: Peak,
}

impl WorkerMemory {
    pub fn new(spec: &plan::Worker) -> WorkerMemory {
        WorkerMemory { limit: spec.memory, host: spec.host, peak: Peak::default() }
    }
}

#[derive(Clone)]
pub(super) struct ReplicaMemory {
    worker: WorkerId,
    memory: Memory,
    base: Bytes,
    deaths: u32,
}

/// An account's memory, with all that is needed to judge it.
struct Books<'a> {
    memory: &'a mut Memory,
    peak: &'a mut Peak,
    limit: Limit,
    links: &'a List<LinkId, Link>,
}

impl Books<'_> {
    /// Finds the memory in use, and notes it if it is a peak.
    #[inline(always)]
    fn measure(&mut self, now: Time) -> Volume {
        let used = used(self.memory, self.links, now);
        self.peak.note(self.limit.clamp(pipe::bytes(used)).0);
        used
    }
}

#[inline(always)]
fn used(memory: &Memory, links: &List<LinkId, Link>, now: Time) -> Volume {
    memory.used(|(link, direction)| links[link].pipes[direction as usize].volume(now))
}

impl Shared {
    /// Opens a replica's account, unless it has one.
    pub fn open_account(&mut self, id: ReplicaId, worker: WorkerId) {
        if id.index() == self.replicas.len() {
            self.replicas.push(ReplicaMemory {
                worker,
                memory: Memory::default(),
                base: Bytes::ZERO,
                deaths: 0,
            });
        }
    }

    /// For each of a worker's replicas. It kills none until that is [reviewed](Self::review).
    pub fn set_memory_limit(&mut self, worker: WorkerId, limit: Bytes) {
        self.workers[worker].limit = limit;
    }

    pub fn set_base_memory(&mut self, cx: &mut Context, id: ReplicaId, base: Bytes) {
        let before = std::mem::replace(&mut self.replicas[id].base, base);
        if base != before {
            self.change_memory(cx, id, base > before, |memory| memory.exchange(before, base));
        }
    }

    pub fn charge(&mut self, cx: &mut Context, id: ReplicaId, bytes: Bytes) {
        self.change_memory(cx, id, true, |memory| memory.charge(bytes));
    }

    pub fn refund(&mut self, cx: &mut Context, id: ReplicaId, bytes: Bytes) {
        self.change_memory(cx, id, false, |memory| memory.refund(bytes));
    }

    #[inline(never)]
    pub fn charge_host(&mut self, cx: &mut Context, id: HostId, bytes: Bytes) {
        self.change_account(cx, Account::Host(id), true, |memory| memory.charge(bytes));
    }

    #[inline(never)]
    pub fn refund_host(&mut self, cx: &mut Context, id: HostId, bytes: Bytes) {
        self.change_account(cx, Account::Host(id), false, |memory| memory.refund(bytes));
    }

    /// Makes the same change to a replica's memory and to its host's.
    #[inline(always)]
    pub(super) fn change_memory(
        &mut self,
        cx: &mut Context,
        id: ReplicaId,
        grows: bool,
        change: impl Fn(&mut Memory),
    ) {
        self.change_account(cx, Account::Replica(id), grows, &change);
        if let Some(host) = self.workers[self.replicas[id].worker].host {
            self.change_account(cx, Account::Host(host), grows, &change);
        }
    }

    #[inline(always)]
    pub(super) fn change_account(
        &mut self,
        cx: &mut Context,
        account: Account,
        grows: bool,
        change: impl Fn(&mut Memory),
    ) {
        let mut books = self.books(account);
        let before = books.memory.steady_below(books.limit.bytes);
        if books.memory.is_growing() {
            books.measure(cx.now);
        }
        change(books.memory);
        match before.and(books.memory.steady_below(books.limit.bytes)) {
            Some(Bytes(level)) => books.peak.note(level),
            None => self.review(cx, account, grows),
        }
    }

    /// Acts if the account is past its limit, and otherwise marks when its buffers will be.
    #[inline(never)]
    pub fn review(&mut self, cx: &mut Context, account: Account, has_grown: bool) {
        let mut books = self.books(account);
        let (used, limit) = (books.measure(cx.now), books.limit);
        let mut allowance = books.memory.allowance(used, limit.bytes);
        let is_marked = books.memory.growth.iter().any(|growth| growth.mark.is_some());
        match account {
            Account::Host(host) if limit.blocks => {
                self.set_alarm(cx, host, limit.is_reached(used));
                allowance = allowance.filter(|&allowance| allowance > 0);
            }
            _ if has_grown && pipe::bytes(used) > limit.bytes => {
                cx.schedule_oom_kill(account, self.deaths(account))
            }
            _ => {}
        }
        if is_marked || allowance.is_some() {
            self.mark_growth(cx, account, allowance);
        }
    }

    fn mark_growth(&mut self, cx: &mut Context, account: Account, allowance: Option<Volume>) {
        for position in 0..self.books(account).memory.growth.len() {
            let growth = &mut self.books(account).memory.growth[position];
            let (pipe_id, old, is_growing) = (growth.pipe, growth.mark.take(), growth.is_growing());
            let allowance = allowance.filter(|_| is_growing);
            if old.is_none() && allowance.is_none() {
                continue;
            }
            let pipe = self.pipe(pipe_id);
            let (volume, what) = (pipe.volume(cx.now), Milestone::MemoryLimit(account));
            old.inspect(|&mark| pipe.marks.remove(mark));
            let mark = allowance.map(|more| pipe.marks.add(volume + more, true, what));
            self.books(account).memory.growth[position].mark = mark;
            self.arm_pipe(cx, pipe_id);
        }
    }

    /// A buffer has used up its allowance, and is still growing.
    pub(super) fn reach_limit(&mut self, cx: &mut Context, account: Account) {
        let limit = self.limit(account);
        if limit.is_reached(self.used(cx.now, account)) && !limit.blocks {
            cx.schedule_oom_kill(account, self.deaths(account));
        } else {
            self.review(cx, account, false);
        }
    }

    /// Calls off any kill that was scheduled for the life that has ended.
    pub fn note_death(&mut self, id: ReplicaId) {
        self.replicas[id].deaths = self.replicas[id].deaths.wrapping_add(1);
    }

    pub fn deaths(&self, account: Account) -> u32 {
        match account {
            Account::Replica(replica) => self.replicas[replica].deaths,
            Account::Host(host) => {
                (self.hosts[host].kills() + self.hosts[host].evictions.count) as u32
            }
        }
    }

    #[inline(always)]
    fn limit(&self, account: Account) -> Limit {
        match account {
            Account::Replica(id) => {
                Limit { bytes: self.workers[self.replicas[id].worker].limit, blocks: false }
            }
            Account::Host(id) => self.hosts[id].limit(),
        }
    }

    #[inline(always)]
    fn books(&mut self, account: Account) -> Books<'_> {
        let limit = self.limit(account);
        let (memory, peak) = match account {
            Account::Replica(id) => {
                let replica = &mut self.replicas[id];
                (&mut replica.memory, &mut self.workers[replica.worker].peak)
            }
            Account::Host(id) => {
                let host = &mut self.hosts[id];
                (&mut host.memory, &mut host.memory_peak)
            }
        };
        Books { memory, peak, limit, links: &self.links }
    }

    pub fn used(&self, now: Time, account: Account) -> Volume {
        let memory = match account {
            Account::Replica(replica) => &self.replicas[replica].memory,
            Account::Host(host) => &self.hosts[host].memory,
        };
        used(memory, &self.links, now)
    }

    pub(super) fn memory_level(&self, now: Time, account: Account) -> Bytes {
        self.limit(account).clamp(pipe::bytes(self.used(now, account)))
    }

    /// The peak of a worker's replicas, and the highest level among them now.
    pub fn worker_memory(
        &self,
        now: Time,
        worker: WorkerId,
        replicas: &[ReplicaId],
    ) -> (&Peak, u64) {
        let levels = replicas.iter().map(|&it| self.memory_level(now, Account::Replica(it)).0);
        (&self.workers[worker].peak, levels.max().unwrap_or(0))
    }

    /// The most that one of them has ever used. Only a transfer makes memory grow unnoticed.
    pub fn most_memory(&self, now: Time, worker: WorkerId, replicas: &[ReplicaId]) -> u64 {
        let replicas = if self.has_transfers() { replicas } else { &[] };
        let growing = replicas.iter().filter(|&&it| self.replicas[it].memory.is_growing());
        let levels = growing.map(|&it| self.memory_level(now, Account::Replica(it)).0);
        levels.fold(self.workers[worker].peak.overall(), u64::max)
    }
}
