//! Replicas that take items only when they poll.

use crate::engine::{ReplicaId, System};
use crate::units::*;

impl System<'_> {
    /// Wakes the queue's pollers at their next tick, if there is anything to take.
    #[inline(always)]
    pub(super) fn arm_pollers(&mut self, id: QueueId) {
        if self.broker[id].awaits_poll() {
            self.compute.arm_pollers(&mut self.cx, id);
        }
    }

    pub(super) fn on_poll(&mut self, id: WorkerId) {
        let (queue, mut is_fruitful) = (self.compute[id].spec().consume, false);
        for index in self.compute.begin_tick(self.cx.now, id) {
            if !self.broker[queue].has_next() {
                break;
            }
            if self.poll(self.compute[id].replicas()[index]) > 0 {
                self.compute.note_fruitful_poll(id, index);
                is_fruitful = true;
            }
        }
        // Replicas that could take nothing will ask again when they can.
        if is_fruitful {
            self.arm_pollers(queue);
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
        let (queue, most, mut taken) = (self.compute[id].queue(), self.compute.poll_size(id), 0);
        while taken < most
            && self.broker[queue].is_giving()
            && let Some(message) = self.take(queue)
        {
            self.deliver(queue, id, message, taken == 0);
            taken += 1;
        }
        self.compute.count_poller(self.cx.now, id);
        taken
    }
}
