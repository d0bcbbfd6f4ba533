//! The two commonest moves, each made in one stroke: a copy goes straight to an idle slot, and a
//! slot that has finished takes the next copy.
//!
//! They apply where the queue is plain and the replica has no prefetch, timeout or fault upon it,
//! and come to the same as the steps in `delivery` and `slot`, less those that would cancel out.
//! A traced run takes every step, so the test that tracing changes no result holds the two together.

use super::delivery::Delivery;
use super::{Duty, ReplicaId, SlotId};
use crate::engine::Engine;
use crate::engine::clock::Action;
use crate::model::backlog::Message;
use crate::units::*;

impl Engine<'_> {
    /// Delivers a copy from a plain queue and starts its run.
    #[inline(always)]
    pub(super) fn hand_over(&mut self, queue_id: QueueId, to: ReplicaId, mut message: Message) {
        let replica = &mut self.replicas[to];
        let Some(id) = replica.free_slots.pop_if(|_| replica.held < replica.routine_room) else {
            return self.deliver(queue_id, to, message, true);
        };
        let (queue, worker) = (&mut self.queues[queue_id], &mut self.workers[replica.worker]);
        queue.note_delivery(&mut message);
        replica.held += 1;
        replica.running += 1;
        worker.counts.runs += 1;
        worker.counts.busy.rise(self.now);
        let slot = &mut self.slots[id];
        slot.delivery = Delivery { ack: queue.early_ack(), ..Delivery::new(queue_id, message) };
        slot.begin(worker.spec.steps, &self.ledger[message.stage], &self.origins);
        if !slot.begin_work(&mut self.steps, self.now, &mut self.slot_timers) {
            self.defer(Action::Run(id));
        }
    }

    /// A run has passed its last step.
    #[inline(always)]
    pub(super) fn turn_over(&mut self, id: SlotId) {
        let (now, mut slot) = (self.now, &mut self.slots[id]);
        if !slot.holds_nothing() && slot.duty == Duty::Run {
            self.let_go(id);
            slot = &mut self.slots[id];
        }
        let (replica_id, queue_id, worker_id) = (slot.replica, slot.delivery.queue, slot.worker);
        let (replica, queue) = (&mut self.replicas[replica_id], &mut self.queues[queue_id]);
        let is_routine = (1..=replica.routine_room).contains(&replica.held)
            && replica.queue == queue_id
            && queue.is_routine
            && !queue.backlog.has_returned();
        if !is_routine {
            slot.program.start = slot.program.end;
            return self.finish_run(id);
        }
        let (done, worker) = (slot.delivery.message, &mut self.workers[worker_id]);
        queue.counts.acks += u64::from(slot.delivery.ack.is_none());
        queue.in_flight -= u64::from(slot.delivery.ack.is_none());
        worker.counts.finished += 1;
        let mut is_under_way = true;
        if let Some(fresh) = queue.backlog.pop_fresh(queue.is_lifo()) {
            let mut next = Message { deliveries: 0, counted: 0, ..fresh };
            let stage = &self.ledger[next.stage];
            queue.note_gone(now, stage.size);
            queue.note_delivery(&mut next);
            worker.counts.runs += 1;
            slot.delivery = Delivery { ack: queue.early_ack(), ..Delivery::new(queue_id, next) };
            slot.begin(worker.spec.steps, stage, &self.origins);
            is_under_way = slot.begin_work(&mut self.steps, now, &mut self.slot_timers);
        } else {
            slot.free();
            replica.held -= 1;
            replica.running -= 1;
            replica.free_slots.push(id);
            replica.list(replica_id, &mut queue.ready);
            worker.counts.busy.fall(now);
        }
        let is_call = done.is_call();
        if is_call || !self.ledger.finish_alone(now, done.stage) {
            self.credit(id, worker_id, done, true);
        }
        if !is_under_way {
            self.defer(Action::Run(id));
        }
    }
}
