//! A copy in a replica's hands: acknowledged, given back or dead-lettered.

use super::{Failure, LeaseId, ReplicaId};
use crate::engine::{Engine, Fate, Happening, Need};
use crate::kernel::{Purpose, mix};
use crate::model::backlog::Message;
use crate::model::ledger::Branch;
use crate::model::retry;
use crate::plan::{DeadLetter, OnCrash, Part};
use crate::units::*;

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub message: Message,
    pub queue: QueueId,
    pub lease: Optional<LeaseId>,
    /// Once it has been acknowledged: whether that was accepted.
    pub ack: Option<bool>,
    pub is_first_of_batch: bool,
}

impl Delivery {
    #[inline(always)]
    pub fn new(queue: QueueId, message: Message) -> Delivery {
        Delivery { message, queue, lease: Optional::NONE, ack: None, is_first_of_batch: true }
    }
}

impl Engine<'_> {
    #[inline(never)]
    pub(super) fn deliver(
        &mut self,
        id: QueueId,
        to: ReplicaId,
        mut message: Message,
        is_first_of_batch: bool,
    ) {
        let queue = &mut self.queues[id];
        queue.note_delivery(&mut message);
        queue.in_flight += 1;
        let is_plain = queue.is_plain;
        let replica = &mut self.replicas[to];
        replica.held += 1;
        let (worker, replica, delivery) = (replica.worker, replica.index, message.deliveries);
        self.trace(
            message.stage,
            Part::Queue(id),
            Happening::Delivered { worker, replica, delivery },
        );
        let mut delivery = Delivery { is_first_of_batch, ..Delivery::new(id, message) };
        if is_plain || self.grant_terms(to, &mut delivery) {
            self.assign(to, delivery);
        }
    }

    /// Gives a delivery its lease and its partition, and says whether it may start.
    #[inline(always)]
    fn grant_terms(&mut self, to: ReplicaId, delivery: &mut Delivery) -> bool {
        delivery.lease = self.grant_lease(to, delivery);
        let queue = &mut self.queues[delivery.queue];
        let Some(partitions) = &mut queue.partitions else { return true };
        let key = self.ledger[delivery.message.stage].key;
        if queue.by_partition {
            queue.backlog.block(partitions.of(key));
        }
        partitions.enter(key, &delivery.message, to.0, (to, *delivery))
    }

    /// Tells the queue that it may forget the item, and says whether it agreed.
    #[inline(always)]
    pub(super) fn acknowledge(&mut self, delivery: &Delivery) -> bool {
        if let Some(was_accepted) = delivery.ack {
            return was_accepted;
        }
        let is_accepted = self.queues[delivery.queue].is_plain || self.settle_terms(delivery);
        self.queues[delivery.queue].in_flight -= 1;
        self.queues[delivery.queue].counts.acks += u64::from(is_accepted);
        is_accepted
    }

    #[inline]
    fn settle_terms(&mut self, delivery: &Delivery) -> bool {
        if self.has_lost_lease(delivery) {
            return self.acknowledge_late(delivery);
        }
        self.end_lease(delivery);
        self.retire(delivery.queue, &delivery.message);
        true
    }

    /// The queue no longer keeps this message.
    #[inline(always)]
    pub(super) fn retire(&mut self, id: QueueId, message: &Message) {
        self.refund_queue(id, message.stage);
        self.retire_twin(id, message);
    }

    pub(super) fn end_flight(&mut self, id: QueueId, message: &Message) {
        self.end_keyed_flight(id, self.ledger[message.stage].key, message);
    }

    /// For when the ledger may have let go of the copy's stage.
    #[inline(always)]
    pub(super) fn end_keyed_flight(&mut self, id: QueueId, key: u32, message: &Message) {
        if self.queues[id].partitions.is_some() {
            self.leave_partition(id, key, message);
        }
    }

    /// Lets go of a delivery that the queue will not see again.
    #[inline(always)]
    pub(super) fn close(&mut self, delivery: &Delivery) {
        self.end_flight(delivery.queue, &delivery.message);
        self.ledger.release(self.now, delivery.message.stage);
    }

    /// A run ended in an error. Says whether it was for nothing.
    pub(super) fn reject(&mut self, delivery: &Delivery, failure: Failure) -> bool {
        let Delivery { message, queue: id, .. } = *delivery;
        let mut is_wasted = self.ledger.has_failed(message.stage);
        if message.is_call() {
            is_wasted |= !self.acknowledge(delivery);
            let caller = self.caller(&message);
            self.close(delivery);
            caller.inspect(|&caller| self.end_attempt(caller, Err(failure)));
            return is_wasted || caller.is_none();
        }
        if failure.is_final || delivery.ack.is_some() {
            is_wasted |= !self.acknowledge(delivery);
            self.end_flight(id, &message);
            self.drop_copy(id, message, Fate::Failed);
        } else if self.has_lost_lease(delivery) {
            self.close_stale(delivery);
        } else if !(self.queues[id].spec.redeliver_on_lease && self.wait_out_lease(delivery)) {
            self.end_lease(delivery);
            let queue = &self.queues[id];
            let lineage = self.lineage(message.stage).copy(message.salt, message.deliveries.into());
            let draw = queue.site.draw(Purpose::Backoff, lineage);
            let wait = retry::backoff(&queue.spec.redeliver, message.counted.into(), draw);
            self.give_back(id, message, wait);
        }
        is_wasted
    }

    /// A run has died with its replica. A queue that loses such items forgets it now.
    pub(super) fn forfeit(&mut self, delivery: &mut Delivery) {
        let loses = self.queues[delivery.queue].spec.on_crash == Some(OnCrash::Lose);
        if loses && delivery.ack.is_none() && !self.has_lost_lease(delivery) {
            self.queues[delivery.queue].in_flight -= 1;
            delivery.ack = Some(self.settle_terms(delivery));
        }
    }

    /// Whether a copy has used up its deliveries, or the crashes that are counted apart from them.
    fn is_spent(&self, id: QueueId, message: &Message) -> bool {
        let spec = &self.queues[id].spec;
        let crashes = message.deliveries.wrapping_sub(message.counted);
        u64::from(message.counted) >= spec.max_deliveries || u64::from(crashes) >= spec.max_crashes
    }

    /// The replica that held this delivery has died, and `will_restart` or not.
    pub(super) fn orphan(&mut self, holder: ReplicaId, mut delivery: Delivery, will_restart: bool) {
        let id = delivery.queue;
        if delivery.ack.is_some() {
            let caller = self.caller(&delivery.message);
            caller.inspect(|&caller| self.end_attempt(caller, Err(Code::CRASH.into())));
            self.end_flight(id, &delivery.message);
            return self.drop_copy(id, delivery.message, Fate::LostCrash);
        }
        if self.has_lost_lease(&delivery) {
            return self.close_stale(&delivery);
        }
        let spec = &self.queues[id].spec;
        delivery.message.counted -= u16::from(!spec.count_crashes);
        let has_more = !self.is_spent(id, &delivery.message);
        let on_crash = spec.on_crash.unwrap_or(OnCrash::WaitLease);
        // A call that will not be delivered again can be answered only by a stale holder.
        let Message { stage, salt, .. } = delivery.message;
        let is_last = !has_more || self.lapse(id, &delivery.message).is_some();
        if is_last && !self.queues[id].twins.contains_key(&(stage, salt)) {
            let caller = self.caller(&delivery.message);
            caller.inspect(|&caller| self.end_attempt(caller, Err(Code::CRASH.into())));
        }
        match on_crash {
            OnCrash::WaitLease | OnCrash::Lose if self.wait_out_lease(&delivery) => {}
            OnCrash::SameReplica if will_restart && has_more => {
                self.stop_renewing(&delivery);
                self.replicas[holder].reserved.push(delivery);
            }
            _ => {
                self.end_lease(&delivery);
                self.give_back(id, delivery.message, Span::ZERO);
            }
        }
    }

    /// A replica has restarted, or never will: the item that was kept for it moves on.
    pub(super) fn reclaim(&mut self, holder: Option<ReplicaId>, delivery: Delivery) {
        let Delivery { message, queue: id, .. } = delivery;
        if self.has_lost_lease(&delivery) {
            return self.close_stale(&delivery);
        }
        self.end_lease(&delivery);
        let is_kept = self.lapse(id, &message).is_none() && !self.was_acknowledged(id, &message);
        match holder.filter(|_| self.queues[id].is_giving && is_kept) {
            Some(replica) => {
                self.queues[id].in_flight -= 1;
                self.end_flight(id, &message);
                self.deliver(id, replica, message, true);
            }
            None => self.give_back(id, message, Span::ZERO),
        }
    }

    /// Returns an unacknowledged copy to its queue after `wait`, if it has deliveries left. Its
    /// partition stays closed meanwhile, to keep the order.
    pub(super) fn give_back(&mut self, id: QueueId, message: Message, wait: Span) {
        let is_spent = self.is_spent(id, &message);
        let (is_settled, lapse) = (self.was_acknowledged(id, &message), self.lapse(id, &message));
        if wait > Span::ZERO && !is_spent && !is_settled && lapse.is_none() {
            let queue = &mut self.queues[id];
            let due = (self.now + wait).min(message.since + queue.spec.ttl);
            return queue.redeliveries.push(&mut self.calendar, due, (message, self.now + wait));
        }
        self.hop_item(message.stage, Part::Queue(id));
        self.queues[id].in_flight -= 1;
        self.end_flight(id, &message);
        match lapse {
            _ if is_settled => {
                self.retire(id, &message);
                self.ledger.release(self.now, message.stage);
            }
            Some(ending) => {
                if ending == Fate::LostExpiry {
                    self.queues[id].counts.expired.note(self.now);
                }
                self.destroy(id, message, ending);
            }
            None if is_spent => self.dead_letter(id, message),
            None => self.requeue(id, message),
        }
    }

    pub(in crate::engine) fn on_redeliver(&mut self, id: QueueId) {
        let due = self.queues[id].redeliveries.fire(&mut self.calendar, self.now, |_| true);
        if let Some((message, until)) = due {
            self.give_back(id, message, until - self.now);
        }
    }

    /// Why the queue no longer has a message that was out with a replica.
    fn lapse(&self, id: QueueId, message: &Message) -> Option<Fate> {
        let queue = &self.queues[id];
        if queue.is_wiped || { message.since } < queue.wiped {
            return Some(Fate::LostCrash);
        }
        // One that has no deliveries left would not wait again, so its TTL does not matter.
        let has_expired = message.since + queue.spec.ttl <= self.now && !self.is_spent(id, message);
        (has_expired || queue.is_deleted).then_some(Fate::LostExpiry)
    }

    fn dead_letter(&mut self, id: QueueId, message: Message) {
        self.queues[id].counts.dead_lettered.note(self.now);
        self.retire(id, &message);
        let ending = match self.queues[id].spec.dead_letter {
            None => Some(Fate::DeadLettered),
            Some(DeadLetter::Discard) => Some(Fate::LostDiscarded),
            Some(DeadLetter::Queue(target)) => self.forward(id, target, message),
        };
        match ending {
            Some(ending) => self.drop_copy(id, message, ending),
            None => self.ledger.release(self.now, message.stage),
        }
    }

    /// Moves a dead letter to its queue, and returns the ending of the copy that it came from.
    fn forward(&mut self, from: QueueId, target: QueueId, message: Message) -> Option<Fate> {
        if let Some(ending) = self.bar_dead_letter(target, message.stage) {
            self.queues[target].counts.rejected += 1;
            return Some(ending);
        }
        let is_redriven = self.queues[target].spec.redrive && !message.is_call();
        let mut stage = message.stage;
        if !is_redriven {
            stage = self.child(stage, Branch::dead_letter(target), false, Part::Queue(from));
            self.ledger.accept(self.now, stage, Need::Optional);
        }
        let salt = mix(u64::from(message.salt) << 16 | u64::from(message.deliveries)) as u32;
        let (since, caller) = (self.now, Optional::NONE);
        let letter = Message { since, stage, caller, salt, deliveries: 0, counted: 0, ..message };
        self.accept_with_checks(target, letter);
        (!is_redriven).then_some(Fate::DeadLettered)
    }
}
