//! Workers that take items only when they poll. An idle poller has no events: its empty polls are
//! counted by arithmetic.

use super::{Compute, Replica, Worker};
use crate::engine::context::Context;
use crate::engine::protocol::ReplicaId;
use crate::plan::PollWhen;
use crate::units::*;

#[derive(Clone, Debug, Default)]
pub(super) struct Polls {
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

    /// The worker leaves its queue. Returns the empty polls that it made there.
    pub fn bank(&mut self, now: Time) -> u64 {
        let total = self.empty(now);
        total - std::mem::replace(&mut self.banked, total)
    }

    /// Counts the ticks before `now`.
    fn catch_up(&mut self, now: Time) {
        (self.empty, self.since) = (self.empty(now), self.since.max(now));
    }
}

impl Replica {
    #[inline(always)]
    pub(super) fn would_poll(&self) -> bool {
        self.held < self.poll_room && (self.batch_size.is_none() || self.running < self.width)
    }
}

impl Worker {
    /// Whether any of its replicas would poll at a tick.
    pub fn is_polling(&self) -> bool {
        self.polls.pollers > 0
    }
}

impl Compute {
    /// Workers poll in order of name, so one that comes before the last to poll has had this
    /// instant's turn.
    fn next_turn(&self, now: Time, id: WorkerId) -> Time {
        let (polled, rank) = self.last_poll;
        now + Span((polled == now && self.workers[id].rank < rank).into())
    }

    /// A rebalance or a pull has its turn, so the workers before it have had this instant's poll.
    pub fn pass_turn(&mut self, now: Time, rank: u32) {
        self.last_poll = self.last_poll.max((now, rank));
    }

    pub fn pass_turn_of(&mut self, now: Time, id: WorkerId) {
        self.pass_turn(now, self.workers[id].rank + 1);
    }

    /// Call when the interval may have changed.
    pub fn reconfigure_polls(&mut self, cx: &mut Context, id: WorkerId) {
        let (turn, worker) = (self.next_turn(cx.now, id), &mut self.workers[id]);
        if worker.polls.interval != worker.spec.poll {
            worker.polls.catch_up(turn);
            worker.polls.interval = worker.spec.poll;
            cx.calendar.set(&mut worker.poll_timer, Time::NEVER);
        }
    }

    /// Call when a replica's room may have changed. One with none does not poll.
    #[inline(always)]
    pub fn count_poller(&mut self, now: Time, id: ReplicaId) {
        let replica = &mut self.replicas[id];
        let (is_polling, worker) = (replica.would_poll(), replica.worker);
        if std::mem::replace(&mut replica.is_polling, is_polling) != is_polling {
            let (turn, polls) = (self.next_turn(now, worker), &mut self.workers[worker].polls);
            polls.catch_up(turn);
            polls.pollers = if is_polling { polls.pollers + 1 } else { polls.pollers - 1 };
        }
    }

    /// Wakes the queue's pollers at their next tick.
    #[inline(never)]
    pub fn arm_pollers(&mut self, cx: &mut Context, queue: QueueId) {
        for &id in &self.consumers[queue].workers {
            let (turn, worker) = (self.next_turn(cx.now, id), &mut self.workers[id]);
            if let Some(interval) = worker.spec.poll {
                cx.calendar.set_by(
                    &mut worker.poll_timer,
                    turn.max(worker.polls.since).round_up(interval),
                );
            }
        }
    }

    /// Counts a tick as empty for every replica, and returns their indices in order of turn.
    pub fn begin_tick(&mut self, now: Time, id: WorkerId) -> impl Iterator<Item = usize> + use<> {
        let worker = &mut self.workers[id];
        self.last_poll = (now, worker.rank);
        worker.polls.catch_up(now + Span(1));
        (worker.polls.turn..worker.replicas.len()).chain(0..worker.polls.turn)
    }

    /// The replica of this index has taken something at the tick.
    pub fn note_fruitful_poll(&mut self, id: WorkerId, index: usize) {
        let polls = &mut self.workers[id].polls;
        (polls.empty, polls.turn) = (polls.empty - 1, index + 1);
    }

    /// Whether a replica polls between ticks, having just run out of work.
    #[inline(always)]
    pub fn polls_at_once(&self, id: ReplicaId) -> bool {
        let replica = &self.replicas[id];
        replica.is_polling
            && replica.held == 0
            && self.workers[replica.worker].spec.poll_when == PollWhen::Idle
    }

    pub fn note_empty_poll(&mut self, id: ReplicaId) {
        self.workers[self.replicas[id].worker].polls.empty += 1;
    }

    /// The most that a replica can take in one poll.
    pub fn poll_size(&self, id: ReplicaId) -> u64 {
        let replica = &self.replicas[id];
        let batch = self.workers[replica.worker].spec.batch.count.unwrap_or(UNLIMITED);
        replica.appetite(replica.poll_room).min(batch)
    }

    pub fn empty_polls(&self, now: Time, queue: QueueId) -> u64 {
        let consumers = &self.consumers[queue];
        let polls = consumers.workers.iter().map(|&id| &self.workers[id].polls);
        consumers.empty_polls + polls.map(|it| it.empty(now) - it.banked).sum::<u64>()
    }
}
