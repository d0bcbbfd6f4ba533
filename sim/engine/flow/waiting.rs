//! Copies while they wait in a queue, and the ways that they leave it.

use super::delivery::Delivery;
use super::{Blocker, Duty, Wait};
use crate::engine::clock::Action;
use crate::engine::{Engine, Fate, Happening, StageId};
use crate::model::backlog::{Backlog, Label, Message, RequestId};
use crate::model::partitions::{Partitions, Vacancy};
use crate::plan::{Order, Part};
use crate::units::*;

impl Engine<'_> {
    #[inline(always)]
    pub(super) fn enqueue(&mut self, id: QueueId, message: Message) {
        let label = self.queues[id].backlog.is_in_lines().then(|| self.label(id, message.stage));
        let queue = &mut self.queues[id];
        queue.backlog.push(message, label);
        queue.note_come(self.now, self.ledger[message.stage].size);
    }

    /// Puts a copy back at the front.
    pub(super) fn requeue(&mut self, id: QueueId, message: Message) {
        let label = self.label(id, message.stage);
        let queue = &mut self.queues[id];
        queue.backlog.restore(message, label);
        queue.note_come(self.now, self.ledger[message.stage].size);
        self.trace(message.stage, Part::Queue(id), Happening::Requeued);
        self.note_waiting(id, message.since);
        self.defer(Action::Wake(id));
    }

    /// Sets the timers that a newly waiting copy needs.
    pub(super) fn note_waiting(&mut self, id: QueueId, since: Time) {
        let queue = &mut self.queues[id];
        queue.peak.note(queue.depth.level());
        self.calendar.set_by(&mut queue.ttl_timer, since + queue.spec.ttl);
        self.arm_polls(id);
    }

    #[inline(never)]
    fn label(&self, id: QueueId, stage: StageId) -> Label {
        let (queue, stage) = (&self.queues[id], &self.ledger[stage]);
        let source = self.sources.get(stage.item().source.index());
        let is_ranked = queue.spec.order == Order::Priority;
        let priority = source.filter(|_| is_ranked).map_or(0, |source| source.spec.priority);
        let partitions = queue.partitions.as_ref().filter(|_| queue.by_partition);
        let line = partitions.map_or(priority.min(u32::MAX.into()) as u32, |it| it.of(stage.key));
        Label { line, priority, ordinal: stage.item().ordinal }
    }

    /// The next copy to deliver.
    #[inline(always)]
    pub(super) fn take(&mut self, id: QueueId) -> Option<Message> {
        loop {
            let queue = &mut self.queues[id];
            let message = queue.backlog.pop(queue.is_lifo())?;
            self.note_gone(id, message.stage);
            if self.queues[id].is_plain || !self.shed(id, message) {
                return Some(message);
            }
        }
    }

    #[inline(always)]
    fn note_gone(&mut self, id: QueueId, stage: StageId) {
        let queue = &mut self.queues[id];
        queue.note_gone(self.now, self.ledger[stage].size);
        if !queue.is_plain {
            self.offer_room(id);
        }
    }

    pub(super) fn offer_room(&mut self, id: QueueId) {
        if !self.queues[id].blocked.is_empty() {
            self.defer(Action::Unblock(Blocker::Queue(id)));
        }
    }

    /// Drops a copy that has just been taken, if it is not worth delivering.
    #[inline(never)]
    fn shed(&mut self, id: QueueId, message: Message) -> bool {
        let is_late = self.is_too_late(id, &message);
        if is_late {
            self.queues[id].counts.expired.note(self.now);
            self.destroy(id, message, Fate::LostExpiry);
        }
        is_late
    }

    pub(super) fn is_too_late(&self, id: QueueId, message: &Message) -> bool {
        let spec = &self.queues[id].spec;
        let has_expired = { message.since } < self.now && message.since + spec.ttl <= self.now;
        let margin = spec.min_remaining.filter(|_| message.is_call());
        has_expired
            || margin.is_some()
                && self.caller(message).is_none_or(|it| self.is_short_of_time(id, it))
    }

    /// Whether a caller will wait no longer than the queue's `min_remaining`.
    pub(super) fn is_short_of_time(&self, id: QueueId, caller: RequestId) -> bool {
        let margin = self.queues[id].spec.min_remaining;
        margin.is_some_and(|margin| self.requests[caller].deadline - self.now <= margin)
    }

    /// Gives waiting copies to replicas that have room.
    pub(in crate::engine) fn wake(&mut self, id: QueueId) {
        while self.queues[id].is_giving
            && self.queues[id].backlog.has_next()
            && self.queues[id].ready_replica(id, &mut self.replicas).is_some()
            && let Some(message) = self.take(id)
            && let Some(replica) = self.queues[id].next_replica(id, &mut self.replicas)
        {
            self.deliver(id, replica, message, true);
        }
        self.arm_polls(id);
    }

    pub(super) fn arm_ttl(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        let due = queue.backlog.oldest().map_or(Time::NEVER, |since| since + queue.spec.ttl);
        self.calendar.set(&mut queue.ttl_timer, due.max(self.now));
    }

    pub(in crate::engine) fn on_ttl(&mut self, id: QueueId) {
        let ttl = self.queues[id].spec.ttl;
        while self.queues[id].backlog.oldest().is_some_and(|since| since + ttl <= self.now) {
            self.destroy_oldest(id, Fate::LostExpiry);
            self.queues[id].counts.expired.note(self.now);
        }
        self.arm_ttl(id);
    }

    pub(in crate::engine) fn on_idle(&mut self, id: QueueId) {
        for _ in 0..self.empty_queue(id, Fate::LostExpiry) {
            self.queues[id].counts.expired.note(self.now);
        }
        self.queues[id].is_deleted = true;
        self.queues[id].counts.deleted.note(self.now);
        self.sync_queue(id);
    }

    pub(super) fn kill_queue(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if !queue.spec.durable {
            (queue.wiped, queue.is_wiped) = (self.now, queue.is_dead);
        }
        queue.counts.killed.note(self.now);
        self.trace_part(Part::Queue(id), Happening::Died { replica: None, out_of_memory: false });
        if !self.queues[id].spec.durable {
            self.empty_queue(id, Fate::LostCrash);
        }
    }

    /// Destroys every copy that waits or is backing off, and returns how many.
    pub(in crate::engine) fn empty_queue(&mut self, id: QueueId, ending: Fate) -> u64 {
        let before = self.queues[id].counts.lost;
        while self.destroy_oldest(id, ending) {}
        for (message, _) in self.queues[id].redeliveries.drain() {
            self.queues[id].in_flight -= 1;
            self.end_flight(id, &message);
            self.destroy(id, message, ending);
        }
        self.queues[id].counts.lost - before
    }

    pub(super) fn destroy_oldest(&mut self, id: QueueId, ending: Fate) -> bool {
        let Some(message) = self.queues[id].backlog.pop_oldest() else { return false };
        self.note_gone(id, message.stage);
        self.destroy(id, message, ending);
        true
    }

    /// Ends a copy that is in the queue's keeping but in none of its containers.
    pub(super) fn destroy(&mut self, id: QueueId, message: Message, ending: Fate) {
        self.queues[id].counts.lost += 1;
        self.retire(id, &message);
        self.drop_copy(id, message, ending);
    }

    /// Ends a copy that did not finish its stage, with no word to its caller.
    pub(super) fn drop_copy(&mut self, id: QueueId, message: Message, ending: Fate) {
        self.trace(message.stage, Part::Queue(id), Happening::Dropped { ending });
        if let Some(caller) = self.caller(&message) {
            if !self.leave_to_stale_holders(id, &message, ending) {
                self.forget_call(caller, ending);
            }
        } else if !message.is_call() {
            self.ledger.end_copy(message.stage, ending);
        }
        self.ledger.release(self.now, message.stage);
    }

    /// Deletes the waiting copy of a message that has been acknowledged after all.
    pub(super) fn withdraw(&mut self, id: QueueId, message: &Message) {
        let label = self.label(id, message.stage);
        if let Some(waiting) = self.queues[id].backlog.withdraw(message, label) {
            self.note_gone(id, waiting.stage);
            self.retire(id, &waiting);
            self.ledger.release(self.now, waiting.stage);
        }
    }

    /// Lets the next item of a delivery's partition go ahead.
    pub(super) fn leave_partition(&mut self, id: QueueId, key: u32, message: &Message) {
        let queue = &mut self.queues[id];
        match queue.partitions.as_mut().map_or(Vacancy::None, |it| it.leave(key, message)) {
            Vacancy::None => {}
            Vacancy::Taken((replica, delivery)) => self.assign(replica, delivery),
            Vacancy::Free(partition) if queue.by_partition => {
                if queue.backlog.unblock(partition) {
                    self.defer(Action::Wake(id));
                }
                self.offer_room(id);
            }
            Vacancy::Free(_) => {}
        }
    }

    /// Items that are out when a queue gets partitions hold them. One that has yet to start waits.
    fn fill_partitions(&mut self, id: QueueId) {
        let Some(mut partitions) = self.queues[id].partitions.take() else { return };
        let key = |message: &Message| self.ledger[message.stage].key;
        let running = self.slots.iter().filter(|it| it.wait != Wait::Free && it.duty == Duty::Run);
        let reserved = self.replicas.iter().flat_map(|it| &it.reserved);
        let held = running.map(|slot| &slot.delivery).chain(reserved);
        let held = held.filter(|it| it.queue == id && self.is_current(it)).map(|it| &it.message);
        for message in held.chain(self.queues[id].backing_off()).chain(self.abandoned(id)) {
            partitions.hold(key(message), message);
        }
        for replica in self.replicas.ids() {
            let mut prefetched = std::mem::take(&mut self.replicas[replica].prefetched);
            prefetched.retain(|it| {
                let key = self.ledger[it.message.stage].key;
                it.queue != id
                    || !self.is_current(it)
                    || partitions.enter(key, &it.message, replica.0, (replica, *it))
            });
            self.replicas[replica].prefetched = prefetched;
        }
        self.queues[id].partitions = Some(partitions);
    }

    /// Whether it is the delivery that the queue knows of, and not one whose lease ran out.
    fn is_current(&self, delivery: &Delivery) -> bool {
        delivery.ack.is_some() || !self.has_lost_lease(delivery)
    }

    /// Sorts the waiting copies anew, after a change of order or partitions.
    pub(super) fn rearrange(&mut self, id: QueueId) {
        let is_new = self.queues[id].partitions.is_none();
        let queue = &mut self.queues[id];
        let startable = match (queue.spec.partitions, queue.partitions.take()) {
            (Some(count), partitions) => {
                let partitions = partitions.unwrap_or_else(|| Partitions::new(count));
                queue.partitions.insert(partitions).resize(count)
            }
            (None, partitions) => {
                partitions.map_or_else(Vec::new, |mut it| it.unpark(0..=u32::MAX))
            }
        };
        if is_new && queue.partitions.is_some() {
            self.fill_partitions(id);
        }
        let queue = &mut self.queues[id];
        let empty = Backlog::new(queue.spec.order, queue.by_partition);
        let mut before = std::mem::replace(&mut queue.backlog, empty);
        for partition in
            queue.partitions.iter().filter(|_| queue.by_partition).flat_map(Partitions::busy)
        {
            queue.backlog.block(partition);
        }
        while let Some(message) = before.pop_oldest() {
            let label = self.label(id, message.stage);
            let backlog = &mut self.queues[id].backlog;
            match message.deliveries {
                0 => backlog.push(message, Some(label)),
                _ => backlog.restore(message, label),
            }
        }
        startable.into_iter().for_each(|(replica, delivery)| self.assign(replica, delivery));
    }
}
