//! Workers that take items only when they poll. An idle poller has no events: its empty polls are
//! counted by arithmetic.

use super::{ReplicaId, Worker};
use crate::engine::Engine;
use crate::units::*;

#[derive(Debug, Default)]
pub struct Polls {
    /// The empty polls before `since`.
    empty: u64,
    /// Those that have been booked to queues that the worker has left.
    banked: u64,
    /// No tick before this is still to come.
    since: Time,
    interval: Option<Span>,
    /// Replicas that would poll at a tick.
    pollers: u64,
    /// The replica that polls first: the one after the last to take anything.
    turn: usize,
}

impl Polls {
    pub fn empty(&self, now: Time) -> u64 {
        let ticks = |Span(it)| now.0.div_ceil(it).saturating_sub(self.since.0.div_ceil(it));
        self.empty.saturating_add(self.interval.map_or(0, ticks).saturating_mul(self.pollers))
    }

    /// The empty polls of the worker's present queue.
    pub fn unbanked(&self, now: Time) -> u64 {
        self.empty(now) - self.banked
    }

    /// The worker leaves its queue. Returns the empty polls that it made there.
    pub fn bank(&mut self, now: Time) -> u64 {
        let made = self.unbanked(now);
        self.banked += made;
        made
    }

    /// Counts the ticks before `now`.
    fn catch_up(&mut self, now: Time) {
        (self.empty, self.since) = (self.empty(now), self.since.max(now));
    }
}

/// Workers poll in order of name, so one that comes before the last to poll has had this instant's turn.
fn next_turn(now: Time, (polled, last): (Time, u32), rank: u32) -> Time {
    now + Span((polled == now && rank < last).into())
}

impl Engine<'_> {
    /// Call when the interval may have changed.
    pub(super) fn sync_polls(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        if worker.polls.interval != worker.spec.poll {
            worker.polls.catch_up(next_turn(self.now, self.last_poll, worker.rank));
            worker.polls.interval = worker.spec.poll;
            self.calendar.set(&mut worker.poll_timer, Time::NEVER);
        }
    }

    /// Call when a replica's room may have changed. One with none does not poll.
    #[inline(always)]
    pub(super) fn count_poller(&mut self, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let is_polling = replica.held < replica.poll_room;
        if std::mem::replace(&mut replica.is_polling, is_polling) != is_polling {
            let Worker { polls, rank, .. } = &mut self.workers[replica.worker];
            polls.catch_up(next_turn(self.now, self.last_poll, *rank));
            polls.pollers = if is_polling { polls.pollers + 1 } else { polls.pollers - 1 };
        }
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
                let turn = next_turn(self.now, self.last_poll, worker.rank);
                let tick = turn.max(worker.polls.since).round_up(interval);
                self.calendar.set_by(&mut worker.poll_timer, tick);
            }
        }
    }

    pub(in crate::engine) fn on_poll(&mut self, id: WorkerId) {
        self.last_poll = (self.now, self.workers[id].rank);
        self.workers[id].polls.catch_up(self.now + Span(1));
        let queue = self.workers[id].spec.consume;
        let (first, count) = (self.workers[id].polls.turn, self.workers[id].replicas.len());
        let mut fruitful = 0;
        for index in (first..count).chain(0..first) {
            if !self.queues[queue].backlog.has_next() {
                break;
            }
            if self.poll(self.workers[id].replicas[index]) {
                self.workers[id].polls.turn = index + 1;
                fruitful += 1;
            }
        }
        self.workers[id].polls.empty -= fruitful;
        // Replicas that could take nothing will ask again when they can.
        if fruitful > 0 {
            self.arm_polls(queue);
        }
    }

    /// A poll between ticks, by a replica that has just run out of work.
    pub(super) fn poll_again(&mut self, id: ReplicaId) {
        if self.replicas[id].is_polling && !self.poll(id) {
            self.workers[self.replicas[id].worker].polls.empty += 1;
        }
    }

    /// Says whether it took anything.
    fn poll(&mut self, id: ReplicaId) -> bool {
        let replica = &self.replicas[id];
        let (queue, batch) = (replica.queue, self.workers[replica.worker].spec.batch);
        let most = replica.poll_room.saturating_sub(replica.held).min(batch.unwrap_or(UNLIMITED));
        let mut taken = 0;
        while taken < most
            && self.queues[queue].is_giving
            && let Some(message) = self.take(queue)
        {
            self.deliver(queue, id, message, taken == 0);
            taken += 1;
        }
        self.count_poller(id);
        taken > 0
    }
}
