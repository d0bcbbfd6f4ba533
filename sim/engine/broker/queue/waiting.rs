//! Copies while they wait in a queue, and the ways that they leave the line.

use super::Queue;
use super::delivery::identity;
use crate::engine::TraceEvent;
use crate::engine::context::Context;
use crate::engine::event::Action;
use crate::engine::protocol::Delivery;
use crate::engine::protocol::ReplicaId;
use crate::model::backlog::{Label, Message};
use crate::model::ledger::Fate;
use crate::model::ledger::StageId;
use crate::plan::{DeadLetter, OnDrop, Order, Overflow, Part, PriorityFirst};
use crate::units::*;
use std::hint::black_box;

impl Queue {
    #[inline(always)]
    pub fn note_send(&mut self) {
        self.counts.sends += 1;
    }

    /// For a queue that may not be simple.
    #[inline(always)]
    pub fn note_accepted(&mut self, cx: &Context, stage: StageId) {
        self.note_send();
        if self.is_metered {
            self.bill_send(cx.ledger[stage].size);
            if cx.now > Time::ZERO && self.spec.throttle.count != UNLIMITED {
                self.quota.spend(cx.now, &self.spec.throttle);
            }
        }
    }

    /// Has a new copy wait in a queue that [`accepts`](Self::accepts) it.
    #[inline(always)]
    pub fn push_simple<const LIMITS: bool>(
        &mut self,
        cx: &mut Context,
        message: Message,
        size: Bytes,
    ) {
        self.add_to_depth(cx.now, size);
        self.peak.note(self.depth.level());
        self.backlog.push(message, None);
        if LIMITS {
            self.note_age(cx, cx.now);
        }
    }

    /// Has a new copy wait. Once any [overflow](Self::pop_overflow) has gone, call
    /// [`note_waiting`](Self::note_waiting).
    #[inline(always)]
    pub fn push(&mut self, cx: &Context, message: Message) {
        if message.deliveries != 0 || { message.since } != cx.now {
            self.push_again(cx, message);
        } else {
            let label = self.backlog.is_in_lines().then(|| self.label(cx, &message));
            self.backlog.push(message, label);
        }
        self.change_family_depth(1);
        self.add_to_depth(cx.now, cx.ledger[message.stage].size);
    }

    /// For a copy that was sent anew, or a dead letter that has kept its age.
    #[cold]
    fn push_again(&mut self, cx: &Context, message: Message) {
        let label = self.label(cx, &message);
        if { message.since } < cx.now {
            return self.backlog.restore(message, label);
        }
        self.backlog.push(message, Some(label));
        self.has_resent = true;
        self.choose_path();
    }

    /// Puts a copy back at the front.
    pub fn requeue(&mut self, cx: &mut Context, message: Message) {
        self.restore(cx, message);
        cx.trace(message.stage, Part::Queue(self.id), TraceEvent::Requeued);
        cx.defer(Action::Wake(self.id));
    }

    /// Has a copy wait that the queue, or another of its family, has had before.
    pub fn restore(&mut self, cx: &mut Context, message: Message) {
        self.backlog.restore(message, self.label(cx, &message));
        self.change_family_depth(1);
        self.add_to_depth(cx.now, cx.ledger[message.stage].size);
        self.note_waiting(cx, message.since);
    }

    /// Takes out the waiting copy that `is_wanted`, if it is of this stage and no older than `from`.
    pub fn remove(
        &mut self,
        cx: &mut Context,
        (stage, from): (StageId, Time),
        is_wanted: impl Fn(&Message) -> bool,
    ) -> Option<Message> {
        let message = self.backlog.remove(
            from,
            self.label(cx, &Message::new(from, stage, 0)).line,
            is_wanted,
        )?;
        self.note_gone(cx, message.stage);
        Some(message)
    }

    pub fn note_cancelled(&mut self) {
        self.counts.cancelled += 1;
    }

    /// Whether it would give out some copy before one that had come at this time.
    pub fn has_ahead_of(&self, time: Time) -> bool {
        let is_ahead = match self.spec.order {
            Order::Lifo => self.backlog.newest() > Some(time),
            Order::Fifo | Order::Priority => {
                self.backlog.oldest().is_some_and(|since| since < time)
            }
        };
        is_ahead && self.is_giving() && self.has_next()
    }

    #[inline(always)]
    pub fn note_waiting(&mut self, cx: &mut Context, since: Time) {
        self.note_family_peak();
        if self.depth() > 0 {
            self.note_age(cx, since);
        }
    }

    #[inline(always)]
    fn note_age(&mut self, cx: &mut Context, since: Time) {
        if since + self.spec.ttl < self.next_expiry {
            self.set_ttl_timer(cx, since + self.spec.ttl);
        }
    }

    #[inline(never)]
    fn set_ttl_timer(&mut self, cx: &mut Context, due: Time) {
        self.next_expiry = due.max(cx.now);
        cx.calendar.set(&mut self.ttl_timer, self.next_expiry);
    }

    #[inline(never)]
    pub(super) fn label(&self, cx: &Context, message: &Message) -> Label {
        let item = cx.ledger[message.stage].item();
        let is_ranked = self.spec.order == Order::Priority && !self.is_grouped();
        let given = cx
            .plan
            .sources
            .get(item.source.index())
            .filter(|_| is_ranked)
            .map(|it| it.priority / self.spec.priority_step);
        let priority = match self.spec.priority_first {
            PriorityFirst::Lowest if is_ranked => !given.unwrap_or(0),
            _ => given.unwrap_or(0),
        };
        let partition = self.partition_of(cx, message).filter(|_| self.by_partition);
        Label { line: partition.unwrap_or(priority as u32), priority, ordinal: item.ordinal }
    }

    #[inline(always)]
    pub fn is_giving(&self) -> bool {
        self.is_giving && self.in_flight < self.spec.max_in_flight
    }

    /// Whether it would give this replica a copy.
    pub fn has_next_for(&self, replica: ReplicaId) -> bool {
        self.is_giving()
            && match self.is_grouped() {
                true => self.taker(replica).is_some_and(|member| self.backlog.has_next_for(member)),
                false => self.has_next(),
            }
    }

    /// In a group, the next copy of the replica's own partitions.
    pub fn pop_for(&mut self, cx: &mut Context, replica: ReplicaId) -> Option<Message> {
        if !self.is_grouped() {
            return self.pop(cx);
        }
        let message = self.backlog.pop_for(self.taker(replica)?)?;
        // A partition's records lie all over the ledger, and many reach the cache as quickly as one.
        black_box(self.backlog.upcoming().fold(0, |sum, it| sum ^ cx.ledger[it.stage].key));
        self.note_gone(cx, message.stage);
        Some(message)
    }

    #[inline(always)]
    pub fn is_pulled(&self) -> bool {
        self.is_pulled
    }

    /// Whether those that pull should do so now, since it has no room for more.
    #[inline(always)]
    pub fn must_be_pulled(&self) -> bool {
        self.is_pulled && !self.is_taking_letter && self.is_over(1, Bytes::ZERO)
    }

    /// Whether what expires or is pushed out goes to a dead-letter queue.
    pub fn dead_letters_drops(&self, ending: Fate) -> bool {
        self.spec.on_drop == OnDrop::DeadLetter
            && matches!(self.spec.dead_letter, Some(DeadLetter::Queue(_)))
            && !self.is_deleted
            && !self.dropping.contains(&ending)
    }

    /// Queues that drop into one another would pass a copy round for ever.
    pub fn begin_drop(&mut self, ending: Fate) {
        self.dropping.push(ending);
    }

    pub fn end_drop(&mut self) {
        self.dropping.pop();
    }

    /// A dead letter may come from a replica that is ending a run or pulling, so none pulls for it.
    pub fn set_taking_letter(&mut self, is_taking: bool) {
        self.is_taking_letter = is_taking;
    }

    /// Whether [`pop`](Self::pop) would give a copy.
    #[inline(always)]
    pub fn has_next(&self) -> bool {
        self.backlog.has_next()
    }

    /// Whether it has copies for consumers that poll or pull.
    #[inline(always)]
    pub fn awaits_poll(&self) -> bool {
        self.is_polled && self.depth.level() > 0
    }

    /// The next copy in its order.
    #[inline(always)]
    pub fn pop(&mut self, cx: &mut Context) -> Option<Message> {
        let message = self.backlog.pop(self.spec.order == Order::Lifo)?;
        self.note_gone(cx, message.stage);
        if self.has_resent && self.depth() == 0 {
            self.has_resent = false;
            self.choose_path();
        }
        Some(message)
    }

    /// Whether a copy that has just been taken is not worth delivering. `deadline` gives that of
    /// its caller, if one still waits.
    #[inline(always)]
    pub fn is_too_late(
        &self,
        now: Time,
        message: &Message,
        deadline: impl FnOnce() -> Option<Time>,
    ) -> bool {
        let has_expired = { message.since } < now && message.since + self.spec.ttl <= now;
        has_expired
            || self.spec.min_remaining.is_some()
                && message.is_call()
                && deadline().is_none_or(|deadline| self.is_short_of_time(now, deadline))
    }

    /// Whether a caller will wait no longer than the queue's `min_remaining`.
    #[inline(always)]
    pub fn is_short_of_time(&self, now: Time, deadline: Time) -> bool {
        self.spec.min_remaining.is_some_and(|margin| deadline - now <= margin)
    }

    pub fn note_expired(&mut self, now: Time) {
        self.counts.expired.note(now);
    }

    pub fn pop_oldest(&mut self, cx: &mut Context) -> Option<Message> {
        let message = self.backlog.pop_oldest()?;
        self.note_gone(cx, message.stage);
        Some(message)
    }

    /// The oldest copy, if a queue that drops those is over full.
    #[inline(always)]
    pub fn pop_overflow(&mut self, cx: &mut Context) -> Option<Message> {
        if self.spec.overflow != Overflow::DropOldest || !self.is_over(0, Bytes::ZERO) {
            return None;
        }
        let message = self.pop_oldest(cx)?;
        self.counts.dropped += 1;
        self.counts.full.note(cx.now);
        Some(message)
    }

    /// The oldest copy, if its TTL has passed. Otherwise sets the timer for it.
    pub fn pop_expired(&mut self, cx: &mut Context) -> Option<Message> {
        if self.backlog.oldest().is_none_or(|since| since + self.spec.ttl > cx.now) {
            self.arm_ttl(cx);
            return None;
        }
        self.note_expired(cx.now);
        self.pop_oldest(cx)
    }

    pub(super) fn arm_ttl(&mut self, cx: &mut Context) {
        let due = self.backlog.oldest().map_or(Time::NEVER, |since| since + self.spec.ttl);
        self.set_ttl_timer(cx, due);
    }

    /// It has been idle for too long, and this many copies have gone with it.
    pub fn delete(&mut self, now: Time, copies: u64) {
        (0..copies).for_each(|_| self.note_expired(now));
        self.is_deleted = true;
        self.counts.deleted.note(now);
    }

    /// Unless it is durable, what is out with replicas will not come back.
    pub fn kill(&mut self, cx: &mut Context, held: &[Delivery]) {
        if !self.spec.durable {
            self.is_wiped = self.is_dead;
            let held = held.iter().chain(self.parked().map(|(_, delivery)| delivery));
            let out = held.filter(|it| it.queue == self.id).map(|it| &it.message);
            self.forgotten = out.chain(self.abandoned()).map(|it| (identity(cx, it), ())).collect();
            self.forget_uncommitted(cx);
        }
        if self.is_member() {
            return;
        }
        self.counts.killed.note(cx.now);
        cx.trace_part(
            Part::Queue(self.id),
            TraceEvent::Died { replica: None, out_of_memory: false },
        );
    }

    #[inline(always)]
    fn add_to_depth(&mut self, now: Time, size: Bytes) {
        self.depth.rise(now);
        self.bytes += u128::from(size.0);
    }

    #[inline(always)]
    pub(super) fn take_from_depth(&mut self, now: Time, size: Bytes) {
        self.depth.fall(now);
        self.bytes -= u128::from(size.0);
    }

    #[inline(always)]
    pub(super) fn note_gone(&mut self, cx: &mut Context, stage: StageId) {
        self.take_from_depth(cx.now, cx.ledger[stage].size);
        if !self.is_simple {
            self.change_family_depth(-1);
            if self.is_member() && self.depth() == 0 {
                // Its replica may be stopping, and have nothing else left to do.
                cx.defer(Action::Wake(self.id));
            }
            self.offer_room(cx);
        }
    }
}
