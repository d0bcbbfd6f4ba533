//! A copy that is out with a replica: acknowledged, given back or dead-lettered.

use super::Queue;
use crate::engine::context::Context;
use crate::engine::protocol::{Acked, Casualty, Delivery, ReplicaId};
use crate::kernel::Purpose;
use crate::model::backlog::Message;
use crate::model::ledger::{Fate, Item, StageId};
use crate::model::retry;
use crate::plan::{Ack, LateAck, OnCrash, OnFailure, Part};
use crate::units::*;

/// What others must hear of when a queue lets go of a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Release {
    /// Its [footprint](Queue::footprint).
    pub memory: Option<(QueueId, Bytes)>,
    /// For a call that nothing is left to answer: how its last copy ended.
    pub unanswered: Option<Fate>,
}

/// What a queue does about a run that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Nack {
    /// Its lease had run out, so it is nothing to the queue.
    Stale,
    /// The copy comes back when its lease runs out.
    LeftWithLease,
    GiveBack(Span),
    /// It is sent anew, to be due after this long.
    Resend(Span),
}

/// What a queue does about a holder that died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Orphan {
    LeftWithLease,
    /// The copy waits for its replica to restart.
    Reserved,
    GiveBack(Span),
    Resend,
}

/// What becomes of a copy that is given back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Return {
    BackingOff,
    Requeue,
    /// A stale holder has acknowledged it meanwhile.
    Deleted,
    Lost(Fate),
    /// It has no deliveries left.
    DeadLetter,
}

impl Queue {
    /// Gives a copy out, with a lease if the queue has them.
    #[inline(always)]
    pub fn deliver(&mut self, cx: &mut Context, holder: ReplicaId, message: Message) -> Delivery {
        let mut delivery = Delivery::new(self.id, self.count_delivery(message));
        self.in_flight += 1;
        if self.is_grouped() {
            delivery.lease = Optional::some(self.lend_to_member(cx, holder, delivery.message));
        } else if self.spec.lease != Span::FOREVER {
            delivery.lease = Optional::some(self.grant_lease(cx, holder, delivery.message, false));
        }
        delivery
    }

    #[inline(always)]
    pub(super) fn count_delivery(&mut self, mut message: Message) -> Message {
        self.counts.deliveries += 1;
        self.counts.redeliveries += u64::from(message.deliveries != 0);
        // It wraps to 2, so that a redelivery never looks like a first delivery.
        message.deliveries = message.deliveries.checked_add(1).unwrap_or(2);
        message.counted = message.counted.saturating_add(1);
        message
    }

    /// Whether a copy is acknowledged as its run starts.
    #[inline(always)]
    pub fn acks_early(&self) -> bool {
        self.spec.ack == Ack::Before
    }

    /// Lets the queue forget the copy, if it agrees.
    #[inline(always)]
    pub fn acknowledge(&mut self, cx: &mut Context, delivery: &Delivery) -> (Acked, Release) {
        let (acked, release) = match self.is_stale(delivery) {
            true => self.acknowledge_late(cx, delivery),
            false => (Acked::Accepted, self.forget(cx, delivery)),
        };
        self.counts.acks += u64::from(acked == Acked::Accepted);
        (acked, release)
    }

    #[inline(always)]
    fn forget(&mut self, cx: &Context, delivery: &Delivery) -> Release {
        self.end_lease(delivery);
        self.retire(cx, &delivery.message)
    }

    /// One that counts deletes the copy that waits.
    #[inline(never)]
    fn acknowledge_late(&mut self, cx: &mut Context, delivery: &Delivery) -> (Acked, Release) {
        if self.spec.late_ack == LateAck::Refuse || self.is_members(delivery) {
            return (Acked::Refused, self.drop_stale(delivery));
        }
        let (message, mut memory) = (&delivery.message, None);
        self.note_late_ack(message);
        let label = self.label(cx, message);
        // A copy that came back before it was due has since joined the line as a new one.
        let is_it = |it: &Message| {
            (it.stage, it.salt, it.since) == (message.stage, message.salt, message.since)
        };
        let waiting = self.backlog.withdraw(message, label).or_else(|| {
            self.has_resent.then(|| self.backlog.remove(message.since, label.line, is_it))?
        });
        if let Some(waiting) = waiting {
            self.note_gone(cx, waiting.stage);
            memory = self.retire(cx, &waiting).memory;
            cx.release(waiting.stage);
        }
        (Acked::Accepted, Release { memory, ..self.drop_stale(delivery) })
    }

    /// The queue no longer keeps this copy.
    #[inline(always)]
    pub fn retire(&mut self, cx: &Context, message: &Message) -> Release {
        Release {
            memory: self.footprint(cx, message.stage),
            unanswered: self.note_retired(message),
        }
    }

    /// Retires a copy that was destroyed while it waited.
    pub fn destroy(&mut self, cx: &Context, message: &Message) -> Release {
        self.counts.lost += 1;
        self.retire(cx, message)
    }

    /// Retires a copy that has used up its deliveries.
    pub fn dead_letter(&mut self, cx: &Context, message: &Message) -> Release {
        self.counts.dead_lettered.note(cx.now);
        self.retire(cx, message)
    }

    /// Whether an item whose run has failed goes no further, as if its error were final.
    pub fn fails_at_once(&self, delivery: &Delivery) -> bool {
        match self.spec.on_error {
            Some(OnFailure::Fail) => true,
            Some(OnFailure::Resend) => delivery.ack == Some(Acked::Refused),
            Some(OnFailure::Redeliver) | None => delivery.ack.is_some(),
        }
    }

    /// Whether an item whose run fails comes back to the front.
    pub fn will_redeliver(&self, delivery: &Delivery) -> bool {
        !self.fails_at_once(delivery)
            && self.spec.on_error != Some(OnFailure::Resend)
            && !delivery.message.is_call()
            && !self.is_stale(delivery)
            && !self.is_spent(&delivery.message)
    }

    /// A run has failed. Its replica has renewed nothing since `frozen_since`.
    pub fn nack(&mut self, cx: &Context, delivery: &Delivery, frozen_since: Time) -> Nack {
        if self.is_stale(delivery) {
            return Nack::Stale;
        }
        let is_resent =
            self.spec.on_error == Some(OnFailure::Resend) && self.can_resend(cx, &delivery.message);
        let waits_out_lease = self.spec.redeliver_on_lease
            && delivery.ack.is_none()
            && delivery.lease.get().is_some();
        if waits_out_lease && !is_resent && !self.is_members(delivery) {
            self.leave_with_lease(delivery, cx.now.min(frozen_since));
            return Nack::LeftWithLease;
        }
        if delivery.ack.is_none() {
            self.end_lease(delivery);
        }
        let message = delivery.message;
        let wait = match self.spec.lease {
            lease if waits_out_lease && lease != Span::FOREVER => lease,
            _ => self.backoff(cx, &message),
        };
        if is_resent && !self.was_acknowledged(&message) {
            Nack::Resend(wait)
        } else {
            Nack::GiveBack(wait)
        }
    }

    fn can_resend(&self, cx: &Context, message: &Message) -> bool {
        !self.is_spent(message) && self.loss(cx, message).is_none()
    }

    fn backoff(&self, cx: &Context, message: &Message) -> Span {
        let (item, nth) = (cx.lineage(message.stage), u32::from(message.deliveries));
        let draw = |back| {
            self.site.draw(Purpose::Backoff, item.copy(message.salt, nth.wrapping_sub(back)))
        };
        retry::backoff(&self.spec.redeliver, message.counted.into(), draw)
    }

    pub fn loses_unstarted(&self) -> bool {
        self.spec.on_crash == Some(OnCrash::LoseAll)
    }

    fn on_crash(&self, casualty: Casualty) -> OnCrash {
        let own = self.spec.on_slot_crash.filter(|_| casualty == Casualty::Slot);
        own.or(self.spec.on_crash).unwrap_or(OnCrash::WaitLease)
    }

    /// Whether it is a call that ends with the replica that it was given to.
    pub fn is_committed(&self, message: &Message) -> bool {
        message.is_call() && (self.is_member() || self.spec.direct_calls)
    }

    /// A run has died. A queue that loses such items forgets it now, and so does any if it was a
    /// committed call.
    pub fn on_run_died(
        &mut self,
        cx: &Context,
        delivery: &mut Delivery,
        casualty: Casualty,
    ) -> Release {
        let loses = matches!(self.on_crash(casualty), OnCrash::Lose | OnCrash::LoseAll)
            || self.is_committed(&delivery.message);
        if !loses || delivery.ack.is_some() || self.is_stale(delivery) {
            return Release::default();
        }
        delivery.ack = Some(Acked::Accepted);
        self.forget(cx, delivery)
    }

    /// Whether a run that its replica gives up can be put back. A call that it has let go of
    /// cannot, and one that was committed to that replica ends with it.
    pub fn takes_back(&self, delivery: &Delivery) -> bool {
        match delivery.ack {
            None => !self.is_committed(&delivery.message),
            Some(acked) => {
                acked == Acked::Accepted
                    && !delivery.message.is_call()
                    && !self.is_wiped
                    && self.is_bound()
            }
        }
    }

    /// Another queue of its family keeps the copy now.
    pub fn note_moved(&mut self, message: &Message) {
        self.note_retired(message);
    }

    /// The holder of a current, unacknowledged delivery has died. It was last heard from at `silent`.
    pub fn on_holder_died(
        &mut self,
        cx: &Context,
        delivery: &mut Delivery,
        silent: Time,
        casualty: Casualty,
    ) -> Orphan {
        let tried = delivery.message;
        if !self.spec.count_crashes {
            delivery.message.count_as_crash();
        }
        let will_restart = casualty == Casualty::Replica { will_restart: true };
        let policy = match casualty {
            Casualty::Slot if self.is_members(delivery) => OnCrash::Requeue,
            _ if self.is_members(delivery) => OnCrash::WaitLease,
            _ => match self.on_crash(casualty) {
                OnCrash::Backoff if self.spec.redeliver_on_lease => OnCrash::WaitLease,
                policy => policy,
            },
        };
        match policy {
            OnCrash::WaitLease | OnCrash::Lose | OnCrash::LoseAll
                if delivery.lease.get().is_some() =>
            {
                self.leave_with_lease(delivery, silent);
                Orphan::LeftWithLease
            }
            OnCrash::SameReplica if will_restart && !self.is_spent(&delivery.message) => {
                self.stop_renewing(delivery, silent);
                Orphan::Reserved
            }
            OnCrash::Resend
                if self.can_resend(cx, &delivery.message)
                    && !self.was_acknowledged(&delivery.message) =>
            {
                self.end_lease(delivery);
                Orphan::Resend
            }
            _ => {
                self.end_lease(delivery);
                let waits = policy == OnCrash::Backoff;
                Orphan::GiveBack(if waits { self.backoff(cx, &tried) } else { Span::ZERO })
            }
        }
    }

    /// Whether a copy whose holder has just died may yet be run: again, or by a stale holder.
    pub fn may_yet_run(&mut self, cx: &Context, message: &Message) -> bool {
        if !self.is_spent(message) && self.loss(cx, message).is_none() {
            return true;
        }
        self.note_given_up(message);
        self.has_stale_holders(message)
    }

    /// Whether a copy that was kept for a replica can be delivered again at once.
    pub fn can_reclaim(&self, cx: &Context, message: &Message) -> bool {
        self.is_giving
            && !self.is_grouped()
            && { message.since } <= cx.now
            && self.loss(cx, message).is_none()
            && !self.was_acknowledged(message)
    }

    /// Takes an unacknowledged copy back after `wait`. Its partition stays closed meanwhile, to keep
    /// the order.
    pub fn give_back(&mut self, cx: &mut Context, message: Message, wait: Span) -> Return {
        let outcome = match self.loss(cx, &message) {
            _ if self.was_acknowledged(&message) => Return::Deleted,
            Some(fate) => Return::Lost(fate),
            None if self.is_spent(&message) => Return::DeadLetter,
            None if wait == Span::ZERO => Return::Requeue,
            None => {
                let due = (cx.now + wait).min(message.since + self.spec.ttl);
                self.redeliveries.push(&mut cx.calendar, due, (message, cx.now + wait));
                return Return::BackingOff;
            }
        };
        cx.hop_item(message.stage, Part::Queue(self.id));
        if outcome == Return::Lost(Fate::LostExpiry) {
            self.note_expired(cx.now);
        }
        outcome
    }

    /// The copy whose backoff or TTL is over, and what is left of its backoff.
    pub fn on_redeliver(&mut self, cx: &mut Context) -> Option<(Message, Span)> {
        let (message, until) = self.redeliveries.fire(&mut cx.calendar, cx.now, |_| true)?;
        Some((message, until - cx.now))
    }

    pub(super) fn backing_off(&self) -> impl Iterator<Item = &Message> {
        self.redeliveries.iter().map(|(message, _)| message)
    }

    pub fn take_backing_off(&mut self) -> Vec<Message> {
        self.redeliveries.drain().into_iter().map(|(message, _)| message).collect()
    }

    /// Whether a copy has used up its deliveries, or the crashes that are counted apart from them.
    fn is_spent(&self, message: &Message) -> bool {
        u64::from(message.counted) >= self.spec.max_deliveries
            || u64::from(message.crashes) >= self.spec.max_crashes
    }

    /// Whether it has died, and lost its items, since the copy went out.
    pub(super) fn has_forgotten(&self, cx: &Context, message: &Message) -> bool {
        self.is_wiped
            || !self.forgotten.is_empty() && self.forgotten.contains_key(&identity(cx, message))
    }

    /// Why the queue no longer has a copy that was out with a replica.
    fn loss(&self, cx: &Context, message: &Message) -> Option<Fate> {
        if self.has_forgotten(cx, message) {
            return Some(Fate::LostCrash);
        }
        // One that has no deliveries left would not wait again, so its TTL does not matter.
        let has_expired = message.since + self.spec.ttl <= cx.now && !self.is_spent(message);
        (has_expired || self.is_deleted).then_some(Fate::LostExpiry)
    }
}

/// Tells a copy from any that its queue accepts later.
pub(super) fn identity(cx: &Context, message: &Message) -> (StageId, Item, u32, Time) {
    (message.stage, cx.ledger[message.stage].item(), message.salt, message.since)
}
