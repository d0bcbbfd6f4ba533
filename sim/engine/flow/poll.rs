//! Workers that take items only when they poll. An idle poller has no events: its empty polls are
//! counted by arithmetic.

use super::ReplicaId;
use crate::engine::Engine;
use crate::units::*;

#[derive(Debug, Default)]
pub struct Polls {
    /// The polls made before `since`.
    made: u64,
    since: Time,
    interval: Option<Span>,
    pollers: u64,
    fruitful: u64,
    /// The earliest time for the next tick.
    not_before: Time,
}

impl Polls {
    fn total(&self, now: Time) -> u64 {
        let ticks = |Span(interval)| now.0.div_ceil(interval) - self.since.0.div_ceil(interval);
        self.made.saturating_add(self.interval.map_or(0, ticks).saturating_mul(self.pollers))
    }

    pub fn empty(&self, now: Time) -> u64 {
        self.total(now).saturating_sub(self.fruitful)
    }
}

impl Engine<'_> {
    /// Call when the interval or the number of replicas that are up has changed.
    pub(super) fn count_polls(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        let polls = &mut worker.polls;
        (polls.made, polls.since) = (polls.total(self.now), self.now);
        if polls.interval != worker.spec.poll {
            self.calendar.set(&mut worker.poll_timer, Time::NEVER);
        }
        (polls.interval, polls.pollers) = (worker.spec.poll, worker.up);
    }

    /// Wakes the queue's pollers at their next tick, if there is anything to take.
    #[inline(always)]
    pub(super) fn arm_polls(&mut self, id: QueueId) {
        if self.queues[id].is_polled && self.queues[id].depth.level() > 0 {
            self.arm_pollers(id);
        }
    }

    #[inline(never)]
    fn arm_pollers(&mut self, id: QueueId) {
        for &consumer in &self.queues[id].consumers {
            let worker = &mut self.workers[consumer];
            if let Some(interval) = worker.spec.poll {
                let tick = self.now.max(worker.polls.not_before).round_up(interval);
                self.calendar.set_by(&mut worker.poll_timer, tick);
            }
        }
    }

    pub(in crate::engine) fn on_poll(&mut self, id: WorkerId) {
        self.workers[id].polls.not_before = self.now + Span(1);
        let queue = self.workers[id].spec.consume;
        let mut took_any = false;
        for index in 0..self.workers[id].replicas.len() {
            if !self.queues[queue].backlog.has_next() {
                break;
            }
            took_any |= self.poll(self.workers[id].replicas[index]);
        }
        // Replicas that could take nothing will ask again when they can.
        if took_any {
            self.arm_polls(queue);
        }
    }

    /// A poll between ticks, by a replica that has just run out of work.
    pub(super) fn poll_again(&mut self, id: ReplicaId) {
        self.workers[self.replicas[id].worker].polls.made += 1;
        self.poll(id);
    }

    fn poll(&mut self, id: ReplicaId) -> bool {
        let replica = &self.replicas[id];
        let (worker, queue) = (replica.worker, replica.queue);
        let spec = &self.workers[worker].spec;
        if replica.width == 0 || replica.is_draining || !self.queues[queue].is_giving {
            return false;
        }
        let room = spec.prefetch_limit().unwrap_or(spec.concurrency.max(spec.batch.unwrap_or(0)));
        let most = room.saturating_sub(replica.held).min(spec.batch.unwrap_or(UNLIMITED));
        let mut taken = 0;
        while taken < most
            && let Some(message) = self.take(queue)
        {
            self.deliver(queue, id, message, taken == 0);
            taken += 1;
        }
        self.workers[worker].polls.fruitful += u64::from(taken > 0);
        taken > 0
    }
}
