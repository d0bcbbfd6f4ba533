//! The workers that take from each queue, and which replica's turn it is.

use std::collections::VecDeque;

use super::{Compute, Replica};
use crate::engine::effect::Effect;
use crate::engine::protocol::{Demand, ReplicaId};
use crate::units::*;

#[derive(Default)]
pub(super) struct Consumers {
    /// Replicas that had room when last seen, in the order of their turns.
    ready: VecDeque<ReplicaId>,
    pub workers: Vec<WorkerId>,
    /// By workers that have left.
    pub empty_polls: u64,
}

impl Consumers {
    /// Puts a replica at the back of the line, unless it is in it.
    #[inline(always)]
    pub fn list(&mut self, id: ReplicaId, replica: &mut Replica) {
        if !std::mem::replace(&mut replica.is_listed, true) {
            self.ready.push_back(id);
        }
    }

    pub fn unlist(&mut self, id: ReplicaId, replica: &mut Replica) {
        replica.is_listed = false;
        self.ready.retain(|&other| other != id);
    }

    #[inline(always)]
    fn first(&mut self, replicas: &mut List<ReplicaId, Replica>) -> Option<ReplicaId> {
        loop {
            let candidate = *self.ready.front()?;
            let replica = &mut replicas[candidate];
            if replica.has_room() {
                return Some(candidate);
            }
            replica.is_listed = false;
            self.ready.pop_front();
        }
    }
}

impl Compute {
    /// Whether a replica has room for a copy from this queue.
    #[inline(always)]
    pub fn has_taker(&mut self, queue: QueueId) -> bool {
        self.consumers[queue].first(&mut self.replicas).is_some()
    }

    /// The replica that must take the next copy. Those with room take turns, and one that fills up
    /// joins again at the back, however it came by its copies.
    #[inline(always)]
    pub fn next_taker(&mut self, queue: QueueId) -> Option<ReplicaId> {
        let consumers = &mut self.consumers[queue];
        let taker = consumers.first(&mut self.replicas)?;
        let (replica, ready) = (&mut self.replicas[taker], &mut consumers.ready);
        replica.is_listed = replica.held + 1 < replica.room;
        if !replica.is_listed {
            ready.pop_front();
        } else if ready.len() > 1 {
            ready.pop_front();
            ready.push_back(taker);
        }
        Some(taker)
    }

    #[inline(always)]
    pub fn list_if_ready(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        if replica.has_room() {
            self.consumers[replica.queue].list(id, replica);
        }
    }

    /// `owner` is the worker whose mailbox the queue is.
    pub fn demand(&self, queue: QueueId, owner: Option<WorkerId>) -> Demand {
        let workers = || self.consumers[queue].workers.iter().map(|&id| &self.workers[id]);
        let owner = owner.map(|id| &self.workers[id]);
        Demand {
            is_polled: workers().any(|it| it.spec.poll.is_some()),
            is_prefetched: workers().any(|it| it.spec.prefetch_limit().is_some()),
            has_live_consumer: workers().any(|it| it.alive > 0),
            is_owner_dead: owner.is_some_and(|it| it.is_dead),
            is_owner_cut_off: owner
                .is_some_and(|it| it.effects.has_on(Effect::Cut, it.wanted.saturating_sub(1))),
        }
    }

    /// Makes a worker a consumer of the queue that its keys name. `activity` is the change that
    /// this makes to the activity of its queue, which is no work of its own.
    pub fn join_queue(&mut self, now: Time, id: WorkerId, activity: u64) {
        let worker = &mut self.workers[id];
        worker.counts.activity = worker.counts.activity.wrapping_sub(activity);
        if let Some(former) = worker.queue.replace(worker.spec.consume) {
            self.consumers[former].empty_polls += worker.polls.bank(now);
            self.consumers[former].workers.retain(|&other| other != id);
        }
        self.consumers[worker.spec.consume].workers.push(id);
    }

    /// Whether every replica in service for this queue is up, and has no free slot.
    pub fn are_consumers_full(&self, queue: QueueId) -> bool {
        let workers = self.consumers[queue].workers.iter().map(|&id| &self.workers[id]);
        let mut replicas = workers.flat_map(|it| it.replicas.iter().take(it.wanted as usize));
        replicas.all(|&id| (1..=self.replicas[id].running).contains(&self.replicas[id].width))
    }
}
