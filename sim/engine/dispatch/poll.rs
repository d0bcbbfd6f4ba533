//! Replicas that take items only when they poll.

use crate::engine::{ReplicaId, System};
use crate::units::*;

impl System<'_> {
    /// Wakes the queue's pollers at their next tick, if there is anything to take.
    #[inline(always)]
    pub(super) fn arm_pollers(&mut self, id: QueueId) {
        if self.broker[id].awaits_poll() {
            self.compute.arm_pollers(&mut self.cx, id);
            if self.broker[id].is_pulled() {
                self.arm_pullers(id);
            }
        }
    }

    pub(super) fn on_poll(&mut self, id: WorkerId) {
        let (queues, mut is_fruitful) = (self.compute[id].spec().queues.clone(), false);
        for index in self.compute.begin_tick(self.cx.now, id) {
            if !queues.iter().any(|&it| self.broker[it].has_next()) {
                break;
            }
            if self.poll(self.compute[id].replicas()[index]) > 0 {
                self.compute.note_fruitful_poll(id, index);
                is_fruitful = true;
            }
        }
        // Replicas with no room will ask again when they have some.
        let is_offering = |&it: &QueueId| self.broker[it].has_next() && self.broker[it].is_giving();
        if is_fruitful || self.compute[id].is_polling() && queues.iter().any(is_offering) {
            let waiting = queues.iter().filter(|&&it| self.broker[it].awaits_poll());
            waiting.for_each(|&it| self.compute.arm_pollers(&mut self.cx, it));
        }
    }

    /// A poll between ticks, by a replica that has just run out of work.
    #[inline(never)]
    pub(super) fn poll_again(&mut self, id: ReplicaId) {
        if self.poll(id) == 0 {
            self.compute.note_empty_poll(id);
        }
    }

    /// Returns how many copies it took.
    fn poll(&mut self, id: ReplicaId) -> u64 {
        let taken = self.take_for(id, self.compute.poll_size(id));
        if taken > 0 && self.compute[id].is_gathering() {
            self.start_batch(id);
        }
        self.compute.count_poller(self.cx.now, id);
        taken
    }
}
