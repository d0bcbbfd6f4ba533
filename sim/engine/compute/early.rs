//! Deliveries that a replica keeps until they are due. They take no slot and no room.

use super::{Compute, Replica};
use crate::engine::context::Context;
use crate::engine::protocol::{Delivery, ReplicaId};
use crate::units::*;

impl Replica {
    pub fn take_early(&mut self) -> Vec<Delivery> {
        self.early.extract(|_| true)
    }
}

impl Compute {
    /// The replicas that are working take turns.
    pub fn next_keeper(&mut self, queue: QueueId) -> Option<ReplicaId> {
        let consumers = &mut self.consumers[queue];
        let lists = || consumers.workers.iter().map(|&id| &self.workers[id].replicas);
        let count: usize = lists().map(Vec::len).sum();
        let nth = |mut nth: usize| {
            lists().find_map(|list| {
                list.get(nth).or_else(|| {
                    nth -= list.len();
                    None
                })
            })
        };
        let mut turns = (0..count).map(|step| (consumers.keeper + step) % count);
        let (turn, &keeper) = turns.find_map(|turn| {
            Some((
                turn,
                nth(turn).filter(|&&it| {
                    self.replicas[it].is_working() && !self.replicas[it].is_draining()
                })?,
            ))
        })?;
        consumers.keeper = turn + 1;
        Some(keeper)
    }

    pub fn keep_early(&mut self, cx: &mut Context, id: ReplicaId, delivery: Delivery) {
        let (replica, due) = (&mut self.replicas[id], delivery.message.since);
        let booking = replica.early.insert(due, delivery);
        self.workers[replica.worker].early.push(&mut cx.calendar, due, (id, booking));
    }

    pub fn on_early_due(
        &mut self,
        cx: &mut Context,
        worker: WorkerId,
    ) -> Option<(ReplicaId, Delivery)> {
        let (id, booking) = self.workers[worker].early.fire(&mut cx.calendar, cx.now, |_| true)?;
        Some((id, self.replicas[id].early.remove(booking)?))
    }

    pub fn early_deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.replicas.iter().flat_map(|it| it.early.iter())
    }
}
