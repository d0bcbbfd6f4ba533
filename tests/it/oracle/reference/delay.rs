//! Items that are not yet due, in the broker or in a consumer.

use super::clock::Event;
use super::delivery::Progress;
use super::queue::{Place, QueueId};
use super::{Action, Sim, select};

impl Sim {
    pub fn delay(&mut self, id: usize) {
        self.mark("an item is delayed");
        let message = &mut self.messages[id];
        message.accepted =
            message.accepted.next_multiple_of(self.spec.queues[&message.queue.name].due_check);
        self.messages[id].place = Place::Delayed(self.next_serial());
        self.at(self.messages[id].accepted, Event::Due(id));
        if self.has_early(self.messages[id].queue) {
            self.later(Action::GiveOut(self.messages[id].queue));
        }
    }

    /// One that a consumer is to keep is fetched only after those that wait.
    pub fn delay_in_turn(&mut self, id: usize) {
        let queue = self.messages[id].queue;
        let is_ordered = self.spec.queues[&queue.name].partitions.is_some();
        if !self.has_keepers(queue) || is_ordered || self.waiting(queue).is_empty() {
            return self.delay(id);
        }
        self.mark("a delayed item waits in line");
        self.messages[id].due = std::mem::replace(&mut self.messages[id].accepted, self.now);
        self.wait_in_line(id, false);
    }

    /// For one that has been taken. If it is not due, it is delayed.
    pub fn is_due(&mut self, id: usize) -> bool {
        let due = std::mem::take(&mut self.messages[id].due);
        if due > self.now {
            self.messages[id].accepted = due;
            self.delay(id);
        }
        due <= self.now
    }

    /// The first to be due first.
    pub fn delayed(&self, queue: QueueId) -> Vec<usize> {
        let mut delayed =
            select(&self.messages, |it| matches!(it.place, Place::Delayed(_)) && it.queue == queue);
        delayed.sort_by_key(|&it| self.timer(Event::Due(it)));
        delayed
    }

    /// Whether it has items for its consumers to keep until they are due.
    pub fn has_early(&self, queue: QueueId) -> bool {
        self.has_keepers(queue) && !self.delayed(queue).is_empty() && self.gives_out(queue)
    }

    fn has_keepers(&self, queue: QueueId) -> bool {
        self.spec.queues[&queue.name].delays_in_consumer
            && !self.is_forwarding(queue)
            && !self.is_grouped(queue)
    }

    /// The replicas that are working, and not stopping, take turns.
    pub fn deliver_early(&mut self, queue: QueueId) {
        while queue.member.is_none() && self.has_early(queue) {
            let of = |worker| select(&self.replicas, |it| it.worker == worker);
            let replicas: Vec<_> = self.consumers(queue.name).into_iter().flat_map(of).collect();
            let mut turns = (0..replicas.len())
                .map(|it| (self.queues[&queue].next_keeper + it) % replicas.len());
            let can_keep = |id: usize| self.is_working(id) && self.replicas[id].stopping.is_none();
            let Some(turn) = turns.find(|&it| can_keep(replicas[it])) else { return };
            self.mark("a consumer keeps an item until it is due");
            self.queues.get_mut(&queue).unwrap().next_keeper = turn + 1;
            let message = self.delayed(queue)[0];
            self.remove(message);
            let (id, due) =
                (self.hand_out(message, replicas[turn], true), self.messages[message].accepted);
            self.deliveries[id].progress = Progress::Early(due, self.next_serial());
            self.at(due, Event::EarlyDue(id));
            self.take_base_memory(replicas[turn]);
        }
    }

    /// One whose lease has run out has no claim on its partition.
    pub fn fall_due(&mut self, id: usize) {
        if !matches!(self.deliveries[id].progress, Progress::Early(..)) {
            return;
        }
        self.deliveries[id].progress = Progress::AwaitsPartition(self.next_serial());
        self.take_base_memory(self.deliveries[id].replica);
        if self.deliveries[id].is_stale { self.assign(id) } else { self.enter_partition(id) }
    }
}
